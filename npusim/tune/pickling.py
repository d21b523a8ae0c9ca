"""The user's function as bytes that another process or machine can run, although it lacks the user's files."""

import io
import linecache
import marshal
import pickle
import sys
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import cloudpickle

from npusim import asc
from npusim.asc.launching.compiler import JITFunction
from npusim.asc.python.sites import source_lines
from npusim.errors import InputError


class Payload(NamedTuple):
    contents: bytes
    sources: dict[str, list[str]]
    """The lines of the user's files, which `jit` and the findings need."""


def pack(thing: Any) -> Payload:
    registered = cloudpickle.list_registry_pickle_by_value()
    modules = [module for name, module in sys.modules.copy().items() if is_users(module) and name not in registered]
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
    return Payload(file.getvalue(), pickler.sources)


def unpack(payload: Payload) -> Any:
    for name, lines in payload.sources.items():
        linecache.cache[name] = sum(map(len, lines)), None, lines, name
    return pickle.loads(payload.contents)


def is_users(module: ModuleType | None) -> bool:
    """Whether it is not installed, so that a worker may lack it."""
    if not isinstance(module, ModuleType):
        return False
    name, file = vars(module).get("__name__", ""), str(vars(module).get("__file__"))
    if name.partition(".")[0] in {"npusim", *sys.stdlib_module_names} or sys.modules.get(name) is not module:
        return False
    return file.endswith(".py") and not is_installed(file)


def is_installed(file: str) -> bool:
    """Whether the file belongs to an installed package."""
    return bool({"site-packages", "dist-packages"} & set(Path(file).parts))


def is_pickled_by_value(function: FunctionType | type) -> bool:
    """Whether it is sent whole, since a worker could not import it."""
    module = sys.modules.get(function.__module__)
    return module is None or function.__module__ == "__main__" or is_users(module) or "<" in function.__qualname__


def _kernel(function: FunctionType, options: dict[str, Any]) -> JITFunction:
    return asc.jit(**options)(function)


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.sources: dict[str, list[str]] = {}

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, JITFunction):
            if not is_pickled_by_value(thing.fn):
                return thing.fn.__qualname__
            # Only a kernel keeps its file as it was at the import, so its lines win.
            self.sources[thing.fn.__code__.co_filename] = source_lines(thing.fn.__code__)
            return _kernel, (thing.fn, thing.options)
        if isinstance(thing, CodeType):  # cloudpickle drops its file name, by which `jit` and findings get the source
            return marshal.loads, (marshal.dumps(thing),)
        if isinstance(thing, FunctionType) and is_pickled_by_value(thing):
            self.sources.setdefault(thing.__code__.co_filename, source_lines(thing.__code__))
        return super().reducer_override(thing)
