"""All that we use of numba and llvmlite beyond their public interface. A new numba may break this file alone."""

import pickle
from collections.abc import Callable
from typing import Any

import numba
from numba.core import ccallback, cgutils, codegen, compiler, event, serialize, sigutils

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


class _Helper(compiler.Compiler):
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
    dispatcher = numba.njit(no_cfunc_wrapper=True, **_OPTIONS)(function)
    dispatcher._cache = _Cache(function)
    return dispatcher


def compile_callback(function: Callable[..., Any], signature: Any) -> Any:
    """A cached C function, with its `address`."""
    compiled = ccallback.CFunc(function, sigutils.normalize_signature(signature), locals={}, options=_OPTIONS)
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
