"""Where in the author's source an instruction came from. Only the frame is looked at until someone asks."""

import ast
import functools
import io
import itertools
import linecache
import os
import weakref
from pathlib import Path
from types import CodeType

from npusim.isa.stream import Location, Site, Stream

_OURS = tuple(str(Path(__file__).parents[2] / layer) + os.sep for layer in ("asc", "lowering", "runtime"))
_SOURCES: dict[int, list[str]] = {}  # by the identity of the code: equal code may have other comments


def keep_source(code: CodeType, source: str) -> None:
    """Findings in `code` quote this text of its file, and obey its comments, whatever becomes of the file."""
    if id(code) not in _SOURCES:
        weakref.finalize(code, _SOURCES.pop, id(code))
    _SOURCES[id(code)] = _split(source)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            keep_source(constant, source)


@functools.lru_cache(maxsize=64)
def _split(source: str) -> list[str]:
    return io.StringIO(source).readlines()


def source_lines(code: CodeType) -> list[str]:
    """Those of its whole file."""
    return _SOURCES.get(id(code)) or linecache.getlines(code.co_filename)


class CallSite(Site):
    """A place in the bytecode of a function, and that of its caller. The root has neither."""

    def __init__(self, stream: Stream, caller: "CallSite | None", code: CodeType | None, offset: int) -> None:
        self.stream, self.caller, self.code, self.offset = stream, caller, code, offset
        self.callees: dict[int, Calls] = {}  # by the identity of their code, which is slow to hash
        stream.add_site(self)

    @property
    def _authored(self) -> bool:
        return self.code is not None and not self.code.co_filename.startswith(_OURS)

    @functools.cached_property
    def _position(self) -> tuple[int | None, ...]:
        assert self.code is not None
        return next(itertools.islice(self.code.co_positions(), max(self.offset, 0) // 2, None))

    @functools.cached_property
    def locations(self) -> tuple[Location, ...]:
        callers = self.caller.locations if self.caller else ()
        if self.code is None or not self._authored:
            return callers
        file, first, last = self.code.co_filename, self._position[0] or self.code.co_firstlineno, self._position[1]
        lines = source_lines(self.code)[first - 1 : (last or first) if self.offset > 0 else first]
        return Location(file, first, " ".join(map(str.strip, lines))), *callers

    @functools.cached_property
    def subject(self) -> str:
        name, returned = "", True
        if self.code is not None and self._authored:
            names = _subjects("".join(source_lines(self.code)))
            name, returned = names.get(self._position[1::2], ("", False))
        return (self.caller.subject if returned and self.caller else "") or name


class Calls(dict[int, int]):
    """The numbers of the sites in one function, called from one place, by their offset in its bytecode."""

    def __init__(self, caller: CallSite, code: CodeType) -> None:
        self.caller, self.code = caller, code

    def __missing__(self, offset: int) -> int:
        self[offset] = CallSite(self.caller.stream, self.caller, self.code, offset).id
        return self[offset]


@functools.lru_cache(maxsize=64)
def _subjects(source: str) -> dict[tuple[int | None, ...], tuple[str, bool]]:
    """By where each call in a file ends: the name that goes with it, and whether that is returned to a caller."""
    names: dict[tuple[int | None, ...], tuple[str, bool]] = {}

    def name(call: ast.expr | None, subject: ast.expr | None, returned: set[str], keep: bool = True) -> None:
        if isinstance(call, ast.Tuple) and isinstance(subject, ast.Tuple):
            for pair in zip(call.elts, subject.elts, strict=False):
                name(*pair, returned)
        elif isinstance(call, ast.Call):
            text = ast.unparse(subject) if subject else ""
            names[call.end_lineno, call.end_col_offset] = text * (keep or text not in returned), text in returned

    try:
        functions = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef)]
    except SyntaxError:  # the file has changed since it was imported
        return names
    for function in functions:
        nodes = list(ast.walk(function))
        returned = {n.value.id for n in nodes if isinstance(n, ast.Return) and isinstance(n.value, ast.Name)}
        for node in nodes:
            match node:
                case ast.Assign(targets=[target, *_], value=value) | ast.AnnAssign(target=target, value=value):
                    name(value, target, returned)
                case ast.Return(value=value):
                    name(value, None, {""})
                case ast.Call(func=ast.Attribute(attr="set_global_buffer", value=target)):
                    name(node, target, returned, keep=False)  # the argument's name says more than a helper's
                case ast.Call(func=ast.Attribute(attr="init_buffer" | "init_buf_pool"), args=args, keywords=keywords):
                    owners = [keyword.value for keyword in keywords if keyword.arg in ("que", "buf", "buf_pool")]
                    name(node, next(iter(args + owners), None), returned)
    return names
