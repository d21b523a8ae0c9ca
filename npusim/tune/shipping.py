"""The user's function as bytes that another process or machine can run, although it lacks the user's files."""

import functools
import inspect
import io
import linecache
import pickle
import sys
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import cloudpickle

from npusim import asc
from npusim.asc.compiler import JITFunction
from npusim.errors import InputError


class Parcel(NamedTuple):
    contents: bytes
    sources: dict[str, list[str]]
    """The lines of the user's files, which `jit` and the findings need."""
    facts: tuple[str, ...]
    """The plain values that the user's functions use, as far as they tell one job from another."""


def pack(thing: Any) -> Parcel:
    registered = cloudpickle.list_registry_pickle_by_value()
    modules = [module for name, module in sys.modules.copy().items() if _is_users(module) and name not in registered]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        pickler = _Pickler(file := io.BytesIO())
        pickler.dump(thing)
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(f"cannot send the function to a worker: {error}; with --jobs 0 it runs here") from None
    finally:
        for module in {module.__name__: module for module in modules}.values():
            cloudpickle.unregister_pickle_by_value(module)
    return Parcel(file.getvalue(), pickler.sources, tuple(sorted(pickler.facts)))


def unpack(parcel: Parcel) -> Any:
    for name, lines in parcel.sources.items():
        linecache.cache[name] = sum(map(len, lines)), None, lines, name
    return pickle.loads(parcel.contents)


def _is_users(module: ModuleType | None) -> bool:
    """Whether it is not installed, so that a worker may lack it."""
    if not isinstance(module, ModuleType):
        return False
    name, file = vars(module).get("__name__", ""), str(vars(module).get("__file__"))
    if name.partition(".")[0] in {"npusim", *sys.stdlib_module_names} or sys.modules.get(name) is not module:
        return False
    return file.endswith(".py") and not {"site-packages", "dist-packages"} & set(Path(file).parts)


def _travels(function: FunctionType) -> bool:
    module = sys.modules.get(function.__module__)
    return module is None or function.__module__ == "__main__" or _is_users(module) or "<" in function.__qualname__


def _kernel(function: FunctionType, options: dict[str, Any]) -> JITFunction:
    return asc.jit(**options)(function)


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.sources: dict[str, list[str]] = {}
        self.facts: set[str] = set()

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, JITFunction):
            return (_kernel, (thing.fn, thing.options)) if _travels(thing.fn) else thing.fn.__qualname__
        if isinstance(thing, functools.partial):
            self.facts.add(_summary([*thing.args, *thing.keywords.items()]))
        elif isinstance(thing, FunctionType):
            self.facts.add(thing.__qualname__)
            if _travels(thing):
                self.sources[thing.__code__.co_filename] = linecache.getlines(
                    thing.__code__.co_filename, thing.__globals__
                )
                used = inspect.getclosurevars(thing)
                self.facts.add(_summary([thing.__defaults__, *used.nonlocals.items(), *used.globals.items()]))
        return super().reducer_override(thing)


def _summary(value: Any) -> str:
    """Text that is the same in every run of a program, even if it fills its tensors at random."""
    if isinstance(value, tuple | list | dict):
        return str([_summary(item) for item in (value.items() if isinstance(value, dict) else value)])
    if isinstance(value, int | float | str | type):
        return repr(value)
    if hasattr(value, "__dataclass_fields__"):
        return _summary(vars(value))
    return (
        type(value).__name__
        if isinstance(value, ModuleType)
        else f"{getattr(value, 'shape', '')}{getattr(value, 'dtype', '')}"
    )
