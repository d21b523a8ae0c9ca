"""The text of a function, as long as it is that of the code which Python imported."""

import ast
import dis
import functools
import linecache
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

from npusim.errors import InputError

# What differs when a notebook compiles a cell statement by statement.
PLUMBING = {"PUSH_NULL", "EXTENDED_ARG", "NOP", "RESUME"}


class Edited(InputError):
    """A file no longer holds the code that was imported from it."""


def read(function: FunctionType) -> str:
    """The whole of its file, as that is now; empty if there is none."""
    linecache.checkcache(function.__code__.co_filename)
    return "".join(linecache.getlines(function.__code__.co_filename, function.__globals__))


def find_definition(function: FunctionType, source: str) -> ast.FunctionDef | None:
    """None if it has no source, or no `def`. Raises Edited if `source` is not what the function was made from."""
    code = function.__code__
    if not source or code.co_name == "<lambda>":
        return None
    definition, compiled = _functions(source).get((code.co_name, code.co_firstlineno), (None, None))
    if definition is None or not (compiled is None or _agree(code, compiled, definition)):
        raise Edited(
            f"{code.co_filename} has been edited since `{code.co_name}` was imported from it: "
            "reload the module, or start again"
        )
    return definition


@functools.lru_cache(maxsize=64)
def _functions(source: str) -> dict[tuple[str, int], tuple[ast.FunctionDef, CodeType | None]]:
    try:
        tree = ast.parse(source)
        module = compile(tree, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except SyntaxError:
        return {}
    codes = {(code.co_name, code.co_firstlineno): code for code in _nested(module)}
    functions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
    found = {(f.name, min([f.lineno, *(node.lineno for node in f.decorator_list)])): f for f in functions}
    return {key: (definition, codes.get(key)) for key, definition in found.items()}


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _agree(imported: CodeType, compiled: CodeType, definition: ast.FunctionDef) -> bool:
    if imported == compiled:
        return True
    rewritten = set[int]()  # pytest puts its own code in the place of each assertion
    if any("@pytest_ar" in code.co_names for code in _nested(imported)):
        asserts = (node for node in ast.walk(definition) if isinstance(node, ast.Assert))
        rewritten = {line for node in asserts for line in range(node.lineno, (node.end_lineno or 0) + 1)}
    return _steps(imported, rewritten) == _steps(compiled, rewritten)


def _steps(function: CodeType, rewritten: set[int]) -> set[tuple[Any, ...]]:
    """What is done at each place in the text."""
    steps = set()
    for code in _nested(function):
        for step in dis.get_instructions(code):
            jumps, value = step.opcode in dis.hasjrel, step.argval
            if not (place := step.positions) or place.lineno in {None, *rewritten} or step.opname in PLUMBING:
                continue
            if rewritten and (jumps or value is None):  # these move with the assertions
                continue
            operand = "" if jumps or isinstance(value, CodeType) else repr(value)
            steps.add((place.lineno, place.col_offset, step.opname.replace("METHOD", "ATTR"), operand))
    return steps
