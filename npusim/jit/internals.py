"""All that we use of numba and llvmlite beyond their public interface. A new numba may break this file alone."""

import functools
import gc
import operator
import pickle
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numba
from numba import types
from numba.core import ccallback, cgutils, codegen, compiler, event, serialize, sigutils
from numba.extending import intrinsic

from npusim.jit.cache import Entry

__all__ = ["cgutils", "compile_callback", "compile_entry", "compile_helper", "cpu_features", "event", "set_attribute"]

# Without numba's runtime nothing allocates, and arrays pass between functions free of reference counts.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False}


class _Unoptimised(codegen.JITCodeLibrary):
    """Code that is only ever linked into its callers, and optimised there."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _extreme(beats: Callable[[Any, Any], Any]) -> Any:
    """`min` or `max` of numbers. numba would compile its own afresh for each combination of types."""

    def typer(typing: Any, *values: Any) -> Any:
        kind = typing.unify_types(*map(types.unliteral, values))

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            test = context.get_function(beats, types.boolean(kind, kind))
            given = zip(cgutils.unpack_tuple(builder, args[0]), signature.args[0], strict=True)
            numbers = [context.cast(builder, number, own, kind) for number, own in given]
            return functools.reduce(lambda best, new: builder.select(test(builder, (new, best)), new, best), numbers)

        return kind(types.StarArgTuple.from_types(values)), generate

    return intrinsic(typer)


_BUILT_INS = {"min": _extreme(operator.lt), "max": _extreme(operator.gt)}
_NEEDLESS_PASSES = "InlineClosureLikes", "NopythonRewrites", "WithLifting"  # for code with no closures or arrays


class _Lean(compiler.Compiler):
    """Does less on the way to the same code, which shortens the first run."""

    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes[:] = [each for each in pipeline.passes if each[0].__name__ not in _NEEDLESS_PASSES]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, func: Any) -> Any:
        twin = FunctionType(func.__code__, _BUILT_INS | func.__globals__, None, func.__defaults__, func.__closure__)
        twin.__qualname__, collects = func.__qualname__, gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(twin)
        finally:
            if collects:
                gc.enable()


class _Helper(_Lean):
    """numba would make machine code for every helper on its own, which takes a third of the first run."""

    def compile_extra(self, func: Callable[..., Any]) -> Any:
        state, key = self.state, object().__sizeof__  # numba wants a built-in function, and one of its own for each
        state.library, state.flags.no_compile = _Unoptimised(state.targetctx.codegen(), func.__qualname__), True
        result = super().compile_extra(func)
        state.targetctx.insert_user_function(key, result.fndesc, [result.library])
        return result._replace(entry_point=key)


class _Cache:
    """Stands where numba expects its own cache of one function."""

    cache_path = None

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def _entry(self, signature: Any, context: Any) -> Entry:
        arguments = tuple(sigutils.normalize_signature(signature)[0])
        return Entry(self._function, (arguments, context.codegen().magic_tuple()))

    def load_overload(self, signature: Any, context: Any) -> Any:
        data = self._entry(signature, context).load()
        return None if data is None else compiler.CompileResult._rebuild(context, *pickle.loads(data))

    def save_overload(self, signature: Any, result: Any) -> None:
        if not result.library.has_dynamic_globals:  # they are addresses in this process
            self._entry(signature, result.target_context).save(serialize.dumps(result._reduce()))


def compile_helper(function: Callable[..., Any], *, inline: bool) -> Any:
    """A dispatcher that only other numba functions can call."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "pipeline_class": _Helper}
    return numba.njit(forceinline=inline, **_OPTIONS, **options)(function)


def compile_entry(function: Callable[..., Any]) -> Any:
    """A cached dispatcher that Python can call."""
    dispatcher = numba.njit(no_cfunc_wrapper=True, pipeline_class=_Lean, **_OPTIONS)(function)
    dispatcher._cache = _Cache(function)
    return dispatcher


def compile_callback(function: Callable[..., Any], signature: Any) -> Any:
    """A cached C function, with its `address`."""
    compiled = ccallback.CFunc(function, sigutils.normalize_signature(signature), {}, _OPTIONS, _Lean)
    compiled._cache = _Cache(function)
    compiled.compile()
    return compiled


def cpu_features() -> set[str]:
    """The features that code is compiled for, as LLVM names them."""
    chosen = numba.config.CPU_FEATURES
    return set((codegen.get_host_cpu_features() if chosen is None else chosen).split(","))


def set_attribute(function: Any, attribute: str) -> None:
    """Give an LLVM function an attribute that llvmlite does not know, and would refuse."""
    set.add(function.attributes, attribute)
