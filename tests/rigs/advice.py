"""Follows a finding's fix to the letter, where it is a line to add."""

import ast
import gc
import re
import tempfile
from contextlib import ExitStack
from pathlib import Path
from types import CodeType, FunctionType

from npusim import asc
from npusim.asc.launching.compiler import _COMPILED, JITFunction

CALL = r"asc\.\w+\([^()]*\)"
AFTER = re.compile(rf"after line (\d+)(?: of (\S+))?, add ({CALL})(?: and ({CALL}))?$")
FIRST = re.compile(rf"call ({CALL}) first\b")
LAST = re.compile(rf"add ({CALL}) before the end|call ({CALL})(?: and ({CALL}))? on every path")


def edit_for(finding, kernel):
    """The file, the line, whether the statements go before it, and the statements; None if the fix is no such line."""
    if after := AFTER.match(finding.fix):
        files = [place.file for place in (finding, *finding.related) if Path(place.file).name == after[2]]
        return files[0] if after[2] else finding.file, int(after[1]), False, list(filter(None, after.groups()[2:]))
    if first := FIRST.match(finding.fix):
        return finding.file, finding.line, True, [first[1]]
    if last := LAST.match(finding.fix):
        code = kernel.fn.__code__
        return code.co_filename, -code.co_firstlineno, False, list(filter(None, last.groups()))
    return None


def _edited(text, line, before, statements):
    """Every line keeps its number. A negative line stands for the end of the function that starts there."""
    nodes, lines = list(ast.walk(ast.parse(text))), text.split("\n")
    if line < 0:
        functions = [node for node in nodes if isinstance(node, ast.FunctionDef) and node.lineno >= -line]
        last = min(functions, key=lambda node: node.lineno).body[-1]
        assert not lines[last.end_lineno], "a blank line must follow the kernel"
        lines[last.end_lineno] = " " * last.col_offset + "; ".join(statements)
        return "\n".join(lines)
    simple = (
        n for n in nodes if isinstance(n, ast.stmt) and not hasattr(n, "body") and n.lineno <= line <= n.end_lineno
    )
    node = next(simple)
    row, column = (node.lineno - 1, node.col_offset) if before else (node.end_lineno - 1, node.end_col_offset)
    added = "; ".join([*statements, ""] if before else ["", *statements])
    lines[row] = lines[row][:column] + added + lines[row][column:]
    return "\n".join(lines)


def _codes(code):
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _become(jitted, kind, state):
    _COMPILED.discard(jitted)
    jitted.__class__, jitted.__dict__ = kind, state


class Mending(ExitStack):
    """Inside it, the functions of the edited files have their new code."""

    def __init__(self):
        super().__init__()
        self._count = 0
        self._folder = Path(self.enter_context(tempfile.TemporaryDirectory()))

    def apply(self, file, *edit):
        self._count += 1
        path = self._folder / str(self._count) / Path(file).name
        path.parent.mkdir()
        path.write_text(_edited(Path(file).read_text(), *edit))
        codes = {(c.co_qualname, c.co_firstlineno): c for c in _codes(compile(path.read_text(), str(path), "exec"))}
        for function in [f for f in gc.get_objects() if type(f) is FunctionType and f.__code__.co_filename == file]:
            old = function.__code__
            new = codes.get((old.co_qualname, old.co_firstlineno))
            if new and new.co_freevars == old.co_freevars and not old.co_name.startswith("test_"):
                function.__code__ = new
                self.callback(setattr, function, "__code__", old)
        for jitted in [f for f in gc.get_objects() if issubclass(type(f), JITFunction)]:
            if jitted.fn.__code__.co_filename == str(path):  # it has read the old source
                self.callback(_become, jitted, type(jitted), vars(jitted))
                _become(jitted, JITFunction, vars(asc.jit(jitted.fn, **jitted.options)))
