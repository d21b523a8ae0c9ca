"""`jit`, and launching a kernel."""

import functools
import inspect
import linecache
import operator
import struct
import traceback
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import TYPE_CHECKING, Annotated, Any, TypeVar, overload

import numpy as np

from npusim.asc import rewrite
from npusim.asc.dtypes import DataType, float32, int8, int32
from npusim.asc.runtime.config import KernelType
from npusim.asc.scalars import number
from npusim.asc.structs import Struct
from npusim.asc.tensors import GlobalAddress
from npusim.errors import InputError
from npusim.runtime import Run, current_device
from npusim.runtime.arguments import as_argument, is_tensor
from npusim.runtime.core import CURRENT, Core
from npusim.runtime.faults import Effect
from npusim.runtime.launch import Grid, Launch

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

        unwrap = staticmethod(lambda value: value)


MOST_BLOCKS = 65535
# Cube cores and vector cores in a block, and whether cross-core flags work.
BLOCKS = {
    None: (0, 1, None),
    KernelType.AIV_ONLY: (0, 1, False),
    KernelType.AIC_ONLY: (1, 0, False),
    KernelType.MIX_AIV_HARD_SYNC: (0, 1, True),
    KernelType.MIX_AIC_HARD_SYNC: (1, 0, True),
    KernelType.MIX_AIV_1_0: (0, 1, True),
    KernelType.MIX_AIC_1_0: (1, 0, True),
    KernelType.MIX_AIC_1_1: (1, 1, True),
    KernelType.MIX_AIC_1_2: (1, 2, True),
}
OPTIONS = {"kernel_type", "auto_sync", "insert_sync", "matmul_cube_only"}
# These steer pyasc's compiler and change nothing that a kernel does.
OPTIONS |= {"always_compile", "auto_sync_log", "bisheng_options", "capture_exceptions", "debug", "ir_multithreading"}
OPTIONS |= {"opt_level", "print_ir_before_all", "run_passes", "strip_loc", "verify_sync"}


class JITFunction:
    """Call it from a kernel as a helper, or launch it as `kernel[blocks](...)`."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        if not isinstance(function, FunctionType):
            raise InputError(f"asc.jit takes a function, not {type(function).__name__}")
        if unknown := options.keys() - OPTIONS:
            raise InputError(f"asc.jit has no option {min(unknown)!r}")
        functools.update_wrapper(self, function)
        self.fn, self.options = function, options
        self._source = "".join(linecache.getlines(function.__code__.co_filename, function.__globals__))
        self._signature = inspect.signature(function)
        self._constants = {name for name, hint in function.__annotations__.items() if "ConstExpr" in str(hint)}

    @functools.cached_property
    def _compiled(self) -> FunctionType:
        """Made on first use, when the globals that the function names exist."""
        definition = rewrite.find_definition(self.fn, self._source)
        compiled = rewrite.recompile(self.fn, definition, self._constants, _at_run_time) if definition else self.fn
        # From now on a call goes straight to the function, with no frame of ours between.
        self.__class__ = type("JITFunction", (JITFunction,), {"__call__": staticmethod(compiled)})
        return compiled

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._compiled(*args, **kwargs)

    def __getitem__(self, where: int | tuple[Any, ...]) -> Callable[..., Run]:
        """`kernel[blocks]` or `kernel[blocks, stream]`."""
        blocks = where[0] if isinstance(where, tuple) and where else where
        if not isinstance(blocks, int | np.integer) or not 1 <= blocks <= MOST_BLOCKS:
            raise InputError(f"a launch has 1 to {MOST_BLOCKS} blocks, not {blocks!r}")
        return functools.partial(self._launch, operator.index(blocks))

    def _launch(self, blocks: int, /, *args: Any, **kwargs: Any) -> Run:
        name = self.fn.__name__
        options = self.options | {
            key: kwargs.pop(key) for key in (kwargs.keys() & OPTIONS) - self._signature.parameters.keys()
        }
        if CURRENT.get(None):
            raise InputError(f"a kernel cannot launch {name}: call it as a helper, without [...]")
        if options.get("kernel_type") not in BLOCKS:
            raise InputError(f"kernel_type must be a KernelType, not {options['kernel_type']!r}")
        if options.get("insert_sync"):
            raise InputError("npusim does not support insert_sync: write the kernel's queues or flags out")
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise InputError(f"cannot launch {name}: {error}") from None
        bound.apply_defaults()
        values = {key: value for key, value in bound.arguments.items() if key not in self._constants}
        tensors = {key: as_argument(value) for key, value in values.items() if is_tensor(value)}
        numbers = {
            key: _number_type(key, v) for key, v in values.items() if not (key in tensors or isinstance(v, Struct))
        }
        grid = Grid(blocks, *BLOCKS[options.get("kernel_type")], auto_sync=options.get("auto_sync", True) is not False)
        launch, compiled = Launch(current_device(), name, self.fn.__code__, grid, tensors), self._compiled
        if compiled is self.fn:
            message = "this kernel's source cannot be found, so its integers behave as in Python, not as on the device"
            launch.fault("portability", message, "put the kernel in a file, as pyasc needs too", [], severity="note")

        def run_core(core: Core) -> None:
            for key, value in values.items():
                if key in tensors:
                    bound.arguments[key] = GlobalAddress(launch.arguments[key], launch.arguments[key].start)
                else:
                    bound.arguments[key] = number(value, numbers[key]) if key in numbers else value.create_local()
            try:
                compiled(*bound.args, **bound.kwargs)
            except (TypeError, AttributeError, KeyError, struct.error) as error:
                _blame_call(core, error)
                raise

        return launch.run(run_core)


def _blame_call(core: Core, error: Exception) -> None:
    """An instruction that chokes on its arguments is the caller's fault, so name the author's line, not ours."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    if Path(frames[-1].f_code.co_filename).is_relative_to(Path(__file__).parent) and len(frames) > 2:
        ours = next(frame for frame in frames[1:] if frame.f_globals.get("__name__", "").startswith("npusim.asc"))
        core.site = core.site_of_traceback(error.__traceback__)
        message = f"the arguments do not fit this call: {error}"
        core.fault(
            "argument", message, f"check their order and types against `{ours.f_code.co_name}`", effect=Effect.FATAL
        )


def _number_type(name: str, value: Any) -> DataType:
    if isinstance(value, bool | np.bool_):
        return int8
    if isinstance(value, np.integer | np.floating):
        return DataType(value.dtype.name)
    if isinstance(value, int | float):
        return int32 if isinstance(value, int) else float32
    raise InputError(
        f"`{name}` is a {type(value).__name__}: a kernel takes arrays, numbers and structs, "
        "and anything else only through a parameter annotated asc.ConstExpr"
    )


def _at_run_time(callee: Any) -> bool:
    ours = str(getattr(callee, "__module__", "")).startswith("npusim.asc")
    pure = callee in (ceildiv, ConstExpr, DataType) or isinstance(getattr(callee, "__self__", None), DataType)
    return isinstance(callee, JITFunction) or (ours and not pure)


@overload
def jit(function: Callable[..., Any], /) -> JITFunction: ...
@overload
def jit(**options: Any) -> Callable[[Callable[..., Any]], JITFunction]: ...
def jit(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Make a kernel, or a helper for kernels. Options can also be given at the launch."""
    return functools.partial(JITFunction, options=options) if function is None else JITFunction(function, options)


def ceildiv(x: Any, y: Any) -> Any:
    return (x + y - 1) // y


def static_assert(test: Any, message: str | None = None) -> None:
    if not test:
        raise AssertionError(message or "a static assertion failed")
