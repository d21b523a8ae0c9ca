"""What the names in a function's source stand for."""

import ast
import builtins
import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any

from npusim.asc.python.assumptions import ABSENT, Assumptions, read_now


class Names:
    """Whatever is looked up joins the `assumptions`."""

    def __init__(self, function: FunctionType, assumptions: Assumptions) -> None:
        code, self.assumptions = function.__code__, assumptions
        self.globals, self.locals = function.__globals__, {*code.co_varnames, *code.co_cellvars}
        self.shared = self.locals if {"locals", "vars", "eval"} & {*code.co_names} else {*code.co_cellvars}
        """The local variables that can be read where their names do not stand."""
        self.cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))

    def resolve(self, node: ast.expr) -> Any:
        """The object behind a global name or its attributes."""
        read = self.assumptions.read
        if isinstance(node, ast.Attribute):
            base = self.resolve(node.value)
            return ABSENT if base is ABSENT or type(base) is dict else read(base, node.attr)
        if not isinstance(node, ast.Name) or node.id in self.locals:
            return ABSENT
        if node.id in self.cells:
            return read(self.cells[node.id], "cell_contents")
        value = read(self.globals, node.id)
        return getattr(builtins, node.id, ABSENT) if value is ABSENT else value

    def reader(self, node: ast.Name) -> Callable[[], Any]:
        """What gives the value that a global name has then."""
        if node.id in self.cells:
            return functools.partial(read_now, self.cells[node.id], "cell_contents")
        return functools.partial(self.globals.get, node.id, ABSENT)
