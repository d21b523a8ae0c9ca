"""What tells one job from another: its code, the values that the code can reach, and the files that it reads.

A pickle would not do, since its bytes differ from one run of a program to the next.
"""

import copyreg
import dis
import functools
import hashlib
import importlib.util
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

import npusim
from npusim import kernels, layouts
from npusim.asc.launching.compiler import JITFunction
from npusim.asc.python.sites import source_lines
from npusim.ascendc.snapshots import Snapshot, is_derived
from npusim.errors import InputError
from npusim.tensors import as_array, is_torch
from npusim.tune.pickling import is_installed, is_pickled_by_value, is_users

_PLAIN = type(None), bool, int, float, complex, str, range, type(...)
_COMPILED = ".nbi", ".nbc"
_OURS = [Path(package.__path__[0]) for package in (npusim, kernels, layouts)]


def digest(thing: Any, programs: list[Snapshot] | None = None) -> str:
    """The same in every run of a program that gives the thing the same contents.

    With `programs`, the text of its C++ does not count, and is appended there instead.
    """
    try:
        return _Digests(programs).of(thing)
    except RecursionError:
        raise InputError("the function's data is nested too deeply to be named in a results file") from None


def spelling(value: Any) -> str:
    """For a parameter: as Python writes it where that tells all, and else its digest."""
    return repr(value) if type(value) in _PLAIN else digest(value)


@functools.cache
def simulator() -> str:
    """The digest of npusim's own source."""
    files = (path for folder in _OURS for path in sorted(folder.rglob("*")) if path.suffix in (".py", ".h", ".cpp"))
    return digest([path.read_bytes() for path in files])


def file_digest(path: str) -> str:
    """Empty if there is no such file."""
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return ""


class _Digests:
    def __init__(self, programs: list[Snapshot] | None) -> None:
        self._programs = programs
        self._seen: dict[int, tuple[Any, str]] = {}  # holds each thing, so that no other takes its id

    def of(self, thing: Any) -> str:
        if type(thing) in _PLAIN:
            return repr(thing)
        if id(thing) not in self._seen:
            self._seen[id(thing)] = thing, "itself"
            total = hashlib.sha256(type(thing).__name__.encode())
            for part in self._parts(thing):
                total.update(part if isinstance(part, memoryview) else f"{self.of(part)},".encode())
            self._seen[id(thing)] = thing, total.hexdigest()
        return self._seen[id(thing)][1]

    def _parts(self, thing: Any) -> list[Any]:
        if type(thing) in (bytes, bytearray, memoryview):
            return [memoryview(bytes(thing))]
        if type(thing) in (tuple, list):
            return list(thing)
        if isinstance(thing, set | frozenset):
            return sorted(digest(item) for item in thing)
        if isinstance(thing, Mapping) and not hasattr(thing, "__dict__"):
            return list(thing.items())
        if isinstance(thing, np.ndarray) and not thing.dtype.hasobject:
            return [thing.shape, thing.strides, str(thing.dtype), thing.ravel().view(np.uint8).data]
        if is_torch(thing):
            return [as_array(thing), thing.stride(), str(thing.device)]
        if isinstance(thing, Snapshot) and self._programs is not None:
            self._programs.append(thing)
            return [thing.sources]
        if isinstance(thing, JITFunction):
            return [thing.fn, thing.options]
        if isinstance(thing, FunctionType):
            return _function_parts(thing)
        if isinstance(thing, CodeType):
            return [thing.co_code, thing.co_consts, thing.co_names, thing.co_varnames]
        if isinstance(thing, ModuleType):
            return [thing.__name__, *(_members(thing) if is_users(thing) else ())]
        if isinstance(thing, type):
            return [thing.__qualname__, *((thing.__bases__, *_members(thing)) if is_pickled_by_value(thing) else ())]
        if isinstance(thing, property | functools.cached_property):
            return [thing.fget if isinstance(thing, property) else thing.func]
        return _object_parts(thing)


def _object_parts(thing: Any) -> list[Any]:
    """What pickle would keep of it."""
    try:
        reduce = copyreg.dispatch_table.get(type(thing))
        parts = reduce(thing) if reduce else thing.__reduce_ex__(4)
    except Exception:  # it holds a lock or a file, say
        parts = ""
    if isinstance(parts, str):
        wrapped = getattr(thing, "__wrapped__", None)
        return [type(thing), parts, wrapped, None if parts else getattr(thing, "__dict__", None)]
    return [list(part) if isinstance(part, Iterator) else part for part in parts]


def _members(owner: ModuleType | type) -> list[tuple[str, Any]]:
    """Without Python's own bookkeeping."""
    named = sorted(vars(owner).items())
    return [(name, value) for name, value in named if not name.startswith("__") or isinstance(value, FunctionType)]


def _function_parts(function: FunctionType) -> list[Any]:
    parts = [function.__qualname__, function.__code__, function.__defaults__, function.__kwdefaults__]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it is still empty
            parts.append(cell.cell_contents)
    file, names = function.__code__.co_filename, function.__globals__
    if not is_pickled_by_value(function) or _is_library(file):
        return parts
    parts += ["".join(source_lines(function.__code__)), vars(function)]  # a comment can silence a finding
    codes = [function.__code__]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        for step in dis.get_instructions(code):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                parts.append(names.get(step.argval))
            elif step.opname == "IMPORT_NAME":
                parts.append(_module_digest(step.argval))
            elif step.opname == "LOAD_CONST" and isinstance(step.argval, str) and step.argval.isidentifier():
                parts.append(os.environ.get(step.argval))
    return parts


def _module_digest(name: str) -> str:
    try:
        spec = importlib.util.find_spec(name.partition(".")[0])
    except (ImportError, ValueError):
        return ""
    if spec is None or not spec.origin or _is_library(spec.origin):
        return ""
    inner = [path for folder in spec.submodule_search_locations or () for path in sorted(Path(folder).rglob("*.py"))]
    return "".join(file_digest(str(path)) for path in inner or [Path(spec.origin)])


def _is_library(file: str) -> bool:
    folders = [*_OURS, Path(os.__file__).parent, Path("/proc"), Path("/sys"), Path("/dev")]
    return is_installed(file) or any(map(Path(file).is_relative_to, folders))


_READERS: list[set[str]] = []


@contextmanager
def files_read() -> Iterator[dict[str, str]]:
    """Once the block ends, this holds the digests of the user's files that Python opened in it for reading."""
    _watch_files()
    digests: dict[str, str] = {}
    _READERS.append(paths := set[str]())
    try:
        yield digests
    finally:
        _READERS.pop()
        data = (path for path in sorted(map(_source, paths)) if not _is_library(path) and not path.endswith(_COMPILED))
        digests |= {path: file_digest(path) for path in data if not is_derived(Path(path))}


def _source(path: str) -> str:
    """An import may open only the module's bytecode."""
    with suppress(ValueError):
        return importlib.util.source_from_cache(path)
    return path


@functools.cache
def _watch_files() -> None:
    def note(event: str, details: tuple[Any, ...]) -> None:
        reads = _READERS and event == "open" and not details[2] & (os.O_WRONLY | os.O_CREAT)
        if reads and not isinstance(details[0], int):
            _READERS[-1].add(os.path.abspath(os.fsdecode(details[0])))

    sys.addaudithook(note)
