"""Packs a kernel, with all that it names, for a Python that has pyasc and nothing of the author's.

Importing the author's file there would run its host code and need its packages. So functions and classes travel as
source, each with the values of the globals that it uses, and what belongs to the language travels by name.
"""

import __future__

import ast
import enum
import inspect
import io
import pickle
import pkgutil
import sys
from collections.abc import Iterable
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

from npusim import asc
from npusim.asc.launching.compiler import JITFunction
from npusim.asc.python.sites import source_lines
from npusim.asc.python.structs import Struct
from npusim.errors import InputError
from npusim.export import translator

LANGUAGE = ("asc", "asc.adv", "asc.runtime.config", "asc.language.core.struct", "asc.lib.host")
EVERYWHERE = sys.stdlib_module_names | {"asc", "numpy"}  # packages that pyasc's Python has too


def pack(value: object) -> bytes:
    file = io.BytesIO()
    try:
        _Packer(file).dump(value)
    except (pickle.PicklingError, TypeError, AttributeError, OSError) as error:
        raise InputError(f"the kernel uses a value that cannot be handed to pyasc: {error}") from None
    return file.getvalue()


def _language() -> dict[int, tuple[str, str]]:
    """Where pyasc keeps each function and class of ours."""
    modules = {home: sys.modules[f"npusim.{home}"] for home in LANGUAGE if f"npusim.{home}" in sys.modules}
    members = [(home, name, getattr(module, name)) for home, module in modules.items() for name in dir(module)]
    return {id(value): (home, name) for home, name, value in reversed(members) if callable(value) and _ours(value)}


def _ours(value: Any) -> bool:
    return str(getattr(value, "__module__", "")).startswith(("npusim.asc", "npusim.lowering"))


class _Packer(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, protocol=4)
        self.language = _language()

    def reducer_override(self, value: Any) -> Any:
        if id(value) in self.language:
            return translator.look_up, self.language[id(value)]
        if isinstance(value, ModuleType):
            return pkgutil.resolve_name, (value.__name__.removeprefix("npusim."),)
        if isinstance(value, enum.Enum) and value.name in type(value).__members__:
            return getattr, (type(value), value.name)
        if isinstance(value, Struct):
            return translator.construct, (type(value), {name: getattr(value, name) for name in value.struct_fields})
        if isinstance(value, asc.DataType):
            return translator.look_up, ("asc", value.name)
        if isinstance(value, JITFunction):
            return _by_source(value.fn, value.fn.__globals__, value.options)
        if isinstance(value, FunctionType | type) and value.__module__ != translator.__name__:
            if value.__module__.partition(".")[0] not in EVERYWHERE:
                return _by_source(value, _globals_of(value), None)
        return NotImplemented


def _methods(cls: type) -> list[FunctionType]:
    """Those that the author wrote, and a dataclass or an enum did not add."""
    members = (member.fget if isinstance(member, property) else member for member in vars(cls).values())
    members = (getattr(member, "__func__", member) for member in members)
    functions = (member for member in members if isinstance(member, FunctionType))
    return [function for function in functions if function.__code__.co_qualname.startswith(cls.__qualname__ + ".")]


def _globals_of(value: FunctionType | type) -> dict[str, Any]:
    if isinstance(value, FunctionType):
        return value.__globals__ | dict(inspect.getclosurevars(value).nonlocals)
    return next((method.__globals__ for method in _methods(value)), None) or vars(sys.modules[value.__module__])


def _by_source(value: FunctionType | type, names: dict[str, Any], options: dict[str, Any] | None) -> tuple[Any, ...]:
    """What a definition needs to be made comes first. What its bodies name follows, and may lead back to it."""
    if isinstance(value, FunctionType):  # the text that was simulated, whatever the file holds by now
        lines, first = source_lines(value.__code__), value.__code__.co_firstlineno - 1
    else:
        lines, first = inspect.findsource(value)
    file, source = inspect.getfile(value), "".join(lines)
    node = translator.definition_at(source, first + 1)
    if node is None:
        raise InputError(f"{value.__qualname__} in {file} cannot be handed to pyasc: define it with def or class")
    functions = [part for part in ast.walk(node) if isinstance(part, ast.FunctionDef)]
    later = {id(part) for function in functions for line in function.body for part in ast.walk(line)}
    if options is not None:  # the options are known, so the decorator is not run again
        later |= {id(part) for decorator in node.decorator_list for part in ast.walk(decorator)}
    header = _used((part for part in ast.walk(node) if id(part) not in later), names)
    bodies = _used(ast.walk(node), names, functions[0] if node in functions else None)
    lazy = __future__.annotations.compiler_flag * (names.get("annotations") is __future__.annotations)
    return translator.define, (file, source, first + 1, lazy, header, options), bodies, None, None, translator.complete


def _used(nodes: Iterable[ast.AST], names: dict[str, Any], function: ast.FunctionDef | None = None) -> dict[str, Any]:
    """The globals that `nodes` name. Of the author's own modules, only the attributes in use are taken."""
    nodes = list(nodes)
    attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    used = {node.id for node in nodes if isinstance(node, ast.Name)}
    if function:
        used -= {node.arg for node in nodes if isinstance(node, ast.arg)}

    def trim(value: Any, seen: tuple[Any, ...]) -> Any:
        if not isinstance(value, ModuleType) or value.__name__.removeprefix("npusim.").partition(".")[0] in EVERYWHERE:
            return value
        members = {name: member for name, member in vars(value).items() if name in attributes}
        return SimpleNamespace(**{n: trim(m, (*seen, value)) for n, m in members.items() if id(m) not in map(id, seen)})

    return {name: trim(names[name], ()) for name in sorted(used & names.keys())}
