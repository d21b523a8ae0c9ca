"""`jit`, and launching a kernel."""

import ast
import functools
import inspect
import operator
import weakref
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from dataclasses import dataclass, fields
from types import FunctionType
from typing import TYPE_CHECKING, Annotated, Any, TypeVar, overload

import numpy as np

from npusim.asc.launching import automatic, portability
from npusim.asc.launching.inferred import Inferred
from npusim.asc.launching.options import CodegenOptions, CompileOptions, grid_of
from npusim.asc.python import rewrite, sources, tracebacks
from npusim.asc.python.assumptions import Assumptions, is_ours
from npusim.asc.python.core import CURRENT, PythonCore, Return
from npusim.asc.python.effects import LEDGER, Traits
from npusim.asc.python.scalars import argument, ceildiv
from npusim.asc.python.sites import CallSite, keep_source
from npusim.asc.python.structs import Struct
from npusim.asc.repeats import helpers, keys, turns
from npusim.asc.repeats.cores import Crew
from npusim.asc.tensors import GlobalAddress
from npusim.check.faults import Fault
from npusim.errors import InputError
from npusim.host_lines import host_site, refusing
from npusim.isa.stream import Stream
from npusim.lowering.core import Cores
from npusim.lowering.dtypes import DataType, float32, int8, int32
from npusim.runtime import Run, current_device
from npusim.runtime.arguments import MOST_BLOCKS, as_argument, is_tensor
from npusim.runtime.device import ONE_AT_A_TIME
from npusim.runtime.launch import Launch

T = TypeVar("T")
if TYPE_CHECKING:
    ConstExpr = Annotated[T, "constant"]
else:

    class ConstExpr:
        """Marks a parameter whose value is fixed when the kernel is translated."""

        def __new__(cls, value: T) -> T:
            return value

        def __class_getitem__(cls, item: object) -> type:
            return cls

        @staticmethod
        def unwrap(value: T) -> T:
            """The value itself, since no constant is wrapped here."""
            return value


OPTIONS = {field.name for options in (CodegenOptions, CompileOptions) for field in fields(options)}


@dataclass(frozen=True)
class Call:
    """A launch as its author wrote it."""

    kernel: "JITFunction"
    blocks: int
    arguments: dict[str, Any]
    options: dict[str, Any]


AROUND_LAUNCH: ContextVar[Callable[[Call, Callable[[], Run]], Run]] = ContextVar("around_launch")
"""If set, it is given each launch, with the function that runs it."""

_COMPILED: weakref.WeakSet["JITFunction"] = weakref.WeakSet()


class JITFunction:
    """Call it from a kernel as a helper, or launch it as `kernel[blocks](...)`."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        if not isinstance(function, FunctionType):
            raise InputError(f"asc.jit takes a function, not {type(function).__name__}")
        if unknown := options.keys() - OPTIONS:
            raise InputError(f"asc.jit has no option {min(unknown)!r}")
        functools.update_wrapper(self, function)
        self.fn, self.options = function, options
        self.constants = {name for name, hint in function.__annotations__.items() if "ConstExpr" in str(hint)}
        self._source = sources.read(function)
        keep_source(function.__code__, self._source)
        self._signature = inspect.signature(function)
        self._translations: dict[Hashable, portability.Translation] = {}

    @functools.cached_property
    def definition(self) -> ast.FunctionDef | None:
        return sources.find_definition(self.fn, self._source)

    @functools.cached_property
    def _compiled(self) -> FunctionType:
        """Made on first use, when the globals that the function names exist, and again once one of those changes."""
        if self.definition is None:
            return self.fn
        self._assumptions = Assumptions(deep=False)
        compiled, self._traits = rewrite.recompile(
            self.fn, self.definition, self.constants, _at_run_time, self._assumptions, turns.turns
        )
        keep_source(compiled.__code__, self._source)
        _COMPILED.add(self)
        return compiled

    @functools.cached_property
    def _direct(self) -> Callable[..., Any]:
        """What other kernels call by its name. Every call must take the same frames, or its sites would differ."""
        return self.fn if self.definition is None else helpers.remembering(self._compiled, self.traits)

    @property
    def traits(self) -> Traits:
        """What its source reads and calls."""
        return self._compiled and self._traits

    @property
    def has_run(self) -> bool:
        """False only if it has not, in its present form."""
        return "_compiled" in vars(self)

    def _drop_if_stale(self) -> None:
        if not self._assumptions.hold():
            _COMPILED.remove(self)
            vars(self).pop("_direct", None)
            del self._compiled

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        LEDGER.escapes += 1  # its caller is plain Python, which may have changed anything since the last call
        return self._compiled(*args, **kwargs)

    def __getitem__(self, where: int | tuple[Any, ...]) -> Callable[..., Run]:
        """`kernel[blocks]` or `kernel[blocks, stream]`."""
        return functools.partial(self._launch, where[0] if isinstance(where, tuple) and where else where)

    def _launch(self, blocks: Any, /, *args: Any, **kwargs: Any) -> Run:
        try:
            with ONE_AT_A_TIME:
                with refusing(tracebacks.calling_line):
                    call = self._call(blocks, args, kwargs)
                around = AROUND_LAUNCH.get(None)
                return around(call, lambda: self._run(call)) if around else self._run(call)
        except BaseException as error:
            tracebacks.trim(error)
            raise

    def _call(self, blocks: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        name = self.fn.__name__
        if CURRENT.get(None):
            raise InputError(f"a kernel cannot launch {name}: call it as a helper, without [...]")
        if not isinstance(blocks, int | np.integer) or not 1 <= blocks <= MOST_BLOCKS:
            raise InputError(f"a launch has 1 to {MOST_BLOCKS:,} blocks, not {blocks!r}")
        given = {key: kwargs.pop(key) for key in (kwargs.keys() & OPTIONS) - self._signature.parameters.keys()}
        try:
            arguments = self._signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise InputError(f"cannot launch {name}: {error}") from None
        return Call(self, operator.index(blocks), dict(arguments), self.options | given)

    def _run(self, call: Call) -> Run:
        with refusing(tracebacks.calling_line):
            launch, crew = self._prepare(call)
        root: Any = launch.stream.sites[0]
        try:
            return Cores(launch).run(functools.partial(PythonCore, root=root, kernel=crew.run, repeats={}))
        finally:
            keys.forget_constants()
            LEDGER.entered.clear()

    def _prepare(self, call: Call) -> tuple[Launch, Crew]:
        bound = inspect.BoundArguments(self._signature, dict(call.arguments))
        bound.apply_defaults()
        values = {key: value for key, value in bound.arguments.items() if key not in self.constants}
        tensors = {key: as_argument(value) for key, value in values.items() if is_tensor(value)}
        structs = {key: value for key, value in values.items() if isinstance(value, Struct)}
        numbers = {key: _number_type(key, v) for key, v in values.items() if key not in tensors | structs}
        for function in list(_COMPILED):  # helpers are called directly, so none can look for itself
            function._drop_if_stale()
        translation = portability.translate(self, call.arguments, tensors, call.options, self._translations)
        inferred = Inferred(translation, call.options)
        grid, compiled = grid_of(call.blocks, call.options, inferred.has_matmul), self._compiled
        stream = Stream(grid.names(), "pyasc")
        for code in (None, self.fn.__code__):
            CallSite(weakref.proxy(stream), None, code, 0)  # a cycle would keep the records until a collection
        launch = Launch(current_device(), self.fn.__name__, grid, stream, tensors, stream.add_site(host_site()))
        if compiled is self.fn:
            launch.report(Fault("portability.no-source", {}, [], severity="note"))
            launch.findings.ignored |= {"integer-width", "portability"}
        portability.report(launch, self, translation.problems)

        @functools.cache
        def passed() -> tuple[tuple[Any, ...], dict[str, Any]]:
            """Made on the first core, where a number that does not fit its type can be noted."""
            bound.arguments |= {key: GlobalAddress(view, view.start) for key, view in launch.arguments.items()}
            bound.arguments |= {key: value.create_local() for key, value in structs.items()}
            bound.arguments |= {key: argument(key, values[key], dtype) for key, dtype in numbers.items()}
            return bound.args, bound.kwargs

        def run_core(core: PythonCore) -> None:
            args, kwargs = passed()
            if structs:  # each core may change its own
                args, kwargs = tuple(map(_own, args)), {key: _own(value) for key, value in kwargs.items()}
            if inferred.inserts_sync:
                automatic.insert_sync(core)
            try:
                compiled(*args, **kwargs)
            except Return:
                pass
            except Exception as error:
                tracebacks.blame_call(core, error)
                launch.exception = tracebacks.describe(error)
                raise
            inferred.confirm(core)
            core.finish()

        traits = None if compiled is self.fn or inferred.inserts_sync or inferred.is_unsure else self.traits
        return launch, Crew(run_core, traits, lambda: [*passed()[0], *passed()[1].values()])


def _own(value: Any) -> Any:
    return value._copy() if isinstance(value, Struct) else value


def _number_type(name: str, value: Any) -> DataType:
    if isinstance(value, bool | np.bool_):
        return int8
    if isinstance(value, np.integer | np.float16 | np.float32 | np.float64):
        # pyasc tests for float first, and np.float64 is one.
        return float32 if isinstance(value, float) else DataType(value.dtype.name)
    if isinstance(value, int | float):
        return int32 if isinstance(value, int) else float32
    raise InputError(
        f"`{name}` is a {type(value).__name__}: a kernel takes arrays, numbers and structs, "
        "and anything else only through a parameter annotated asc.ConstExpr"
    )


def _at_run_time(callee: Any) -> bool:
    if isinstance(callee, JITFunction):
        return True
    pure = any(callee is function for function in (ceildiv, ConstExpr, DataType))
    return is_ours(callee) and not (pure or isinstance(getattr(callee, "__self__", None), DataType))


@overload
def jit(fn: Callable[..., Any]) -> JITFunction: ...
@overload
def jit(**options: Any) -> Callable[[Callable[..., Any]], JITFunction]: ...
def jit(fn: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Make a kernel, or a helper for kernels. Options can also be given at the launch."""
    return functools.partial(JITFunction, options=options) if fn is None else JITFunction(fn, options)


def static_assert(test: Any, message: str | None = None) -> None:
    """Raises AssertionError unless `test` holds. For pyasc, `test` must be a compile-time constant."""
    if not test:
        raise AssertionError(message or "a static assertion failed")
