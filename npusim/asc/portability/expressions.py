"""Follows pyasc through the expressions of one function."""

import ast
import builtins
import inspect
from abc import ABC, abstractmethod
from types import FunctionType, MethodType
from typing import Any

from npusim.asc.dtypes import DataType
from npusim.asc.portability import language, operators, rules
from npusim.asc.portability.rules import Broken, Rule
from npusim.asc.portability.state import Line, Walk, is_jitted
from npusim.asc.portability.values import (
    BIT,
    UNKNOWN,
    Abstract,
    Handle,
    Instance,
    Method,
    Number,
    at_run_time,
    describe,
    differ,
    is_constant,
)

BUILTINS = (dict, float, int, isinstance, issubclass, len, list, range, repr, str, tuple, type)
"""All that pyasc offers."""
MISSING_BUILTINS = {"min": rules.EXTREME, "max": rules.EXTREME, "print": rules.DEBUGGING, "breakpoint": rules.DEBUGGING}
SYNTAX = {
    **dict.fromkeys(("ListComp", "SetComp", "DictComp", "GeneratorExp"), "a comprehension"),
    **{"FunctionDef": "a nested function", "ClassDef": "a class", "Dict": "a dict", "Set": "a set"},
    **{"Starred": "`*` before a value", "NamedExpr": "`:=`", "ImportFrom": "`import`", "Delete": "`del`"},
}


class Expressions(ast.NodeVisitor, ABC):
    """Each `visit` gives the node's value. `plain` code is that which pyasc runs as Python, and does not translate."""

    def __init__(self, walk: Walk, function: FunctionType, arguments: dict[str, Any], plain: bool) -> None:
        self.walk, self.function, self.plain = walk, function, plain
        self.names = arguments
        self.forgotten: set[str] = set()
        self.outer_regions = len(walk.regions)

    @abstractmethod
    def call_authored(self, node: ast.Call, callee: Any, args: list[Any], kwargs: dict[str, Any]) -> Any: ...

    def line(self, node: ast.AST) -> Line:
        return Line(self.function.__code__.co_filename, getattr(node, "lineno", 0))

    def report(self, node: ast.AST, rule: Rule, subject: object = "") -> Abstract:
        if not self.plain or rule in rules.EVEN_IN_PLAIN_CODE:
            self.walk.report(rule, subject, self.line(node))
        return UNKNOWN

    def visit(self, node: ast.AST) -> Any:
        try:
            return super().visit(node)
        except Broken as broken:
            return self.report(node, *broken.args)
        except Exception:  # a constant that cannot be worked out: if the kernel gets there, it fails with the cause
            return UNKNOWN

    def generic_visit(self, node: ast.AST) -> Any:
        kind = type(node).__name__
        raise Broken(rules.SYNTAX, SYNTAX.get(kind, f"`{kind.lower()}`"))

    def decide(self, test: ast.expr) -> bool | Abstract:
        value = self.visit(test)
        if isinstance(value, Number) and self.plain:
            return self.report(test, rules.PLAIN_BRANCH)
        if isinstance(value, Number) or value is UNKNOWN:
            return value
        if not (value is None or isinstance(value, int | float)):
            self.report(test, rules.CONDITION, describe(value))
        return UNKNOWN if isinstance(value, Abstract) else bool(value)

    def visit_Constant(self, node: ast.Constant) -> Any:
        return node.value

    def visit_JoinedStr(self, node: ast.JoinedStr) -> Any:
        return UNKNOWN

    def visit_Tuple(self, node: ast.Tuple) -> Any:
        return tuple(map(self.visit, node.elts))

    def visit_List(self, node: ast.List) -> Any:
        items = list(map(self.visit, node.elts))
        for index, item in enumerate(items):
            self.walk.store(items, index, item)
        return items

    def visit_Slice(self, node: ast.Slice) -> Any:
        return slice(*(part and self.visit(part) for part in (node.lower, node.upper, node.step)))

    def visit_Name(self, node: ast.Name) -> Any:
        name, code = node.id, self.function.__code__
        if name in self.names:
            for region in self.walk.regions[self.outer_regions :]:
                if name not in region.assigned:
                    region.read.add(name)
            return self.names[name]
        if name in self.forgotten:
            raise Broken(rules.OUT_OF_SCOPE, name)
        if name in code.co_varnames or name in code.co_cellvars:
            return UNKNOWN
        if name in self.function.__globals__ and not (self.plain and name in code.co_freevars):
            return self.function.__globals__[name]
        if name in code.co_freevars:
            raise Broken(rules.CLOSURE, name)
        if getattr(builtins, name) not in BUILTINS:
            raise Broken(MISSING_BUILTINS.get(name, rules.BUILTIN), name)
        return getattr(builtins, name)

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        owner, name = self.visit(node.value), node.attr
        if isinstance(owner, Number):
            return (DataType(owner.dtype) if owner.dtype else UNKNOWN) if name == "dtype" else Method(owner, name)
        if self.walk.holds(owner, name):
            return self.walk.load(owner, name)
        if isinstance(owner, Handle | Instance):
            member = getattr(owner.cls, name, None)
            if isinstance(member, FunctionType) or is_jitted(member):
                return Method(owner, member)
            return language.field(owner, name) if isinstance(owner, Handle) else UNKNOWN
        if isinstance(owner, Abstract):
            return UNKNOWN
        value = getattr(owner, name)
        if inspect.ismodule(owner):
            if name in language.ADDITIONS and language.is_ours(owner):
                self.report(node, rules.ADDITION, name)
            return value
        if isinstance(value, MethodType) and not language.is_ours(owner):
            return Method(value.__self__, value.__func__)
        if is_jitted(value) and inspect.getattr_static(type(owner), name, None) is value:
            return Method(owner, value)
        return value if callable(value) else self.walk.load(owner, name, value)

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        owner, index = self.visit(node.value), self.visit(node.slice)
        if isinstance(owner, Handle):
            return language.element(owner)
        if isinstance(owner, Abstract) or id(owner) in self.walk.opaque or index is UNKNOWN:
            return UNKNOWN
        if isinstance(index, Number):
            raise Broken(rules.NEEDS_CONSTANT, f"an index into {describe(owner)}")
        return owner[index] if isinstance(index, slice) else self.walk.load(owner, index, owner[index])

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        return operators.binary(node.op, self.visit(node.left), self.visit(node.right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        return operators.unary(node.op, self.visit(node.operand))

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        return operators.logical(node.op, list(map(self.visit, node.values)))

    def visit_Compare(self, node: ast.Compare) -> Any:
        values = list(map(self.visit, (node.left, *node.comparators)))
        if len(values) == 2:
            return operators.binary(node.ops[0], *values)
        self.report(node, rules.CHAINED_COMPARISON)
        return Number(BIT) if any(isinstance(value, Number) for value in values) else UNKNOWN

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        """pyasc makes a run-time number of it, even where the condition is a constant."""
        choice = self.decide(node.test)
        if self.plain:
            return UNKNOWN if choice is UNKNOWN else self.visit(node.body if choice else node.orelse)
        a, b = at_run_time(self.visit(node.body)), at_run_time(self.visit(node.orelse))
        if not all(isinstance(value, Number) or value is UNKNOWN for value in (a, b)) or differ(a, b):
            raise Broken(rules.CHOICE, "")
        return Number(getattr(a, "dtype", "") or getattr(b, "dtype", ""))

    def visit_Call(self, node: ast.Call) -> Any:
        callee, args = self.visit(node.func), list(map(self.visit, node.args))
        kwargs = {keyword.arg or "": self.visit(keyword.value) for keyword in node.keywords}
        if "" in kwargs:
            raise Broken(rules.SYNTAX, "`**` before a value")
        if any(isinstance(argument, ast.Starred) for argument in node.args):
            return UNKNOWN
        if isinstance(callee, Handle):
            callee = Method(callee, callee.cls.__call__)
        if isinstance(callee, Method):
            if isinstance(callee.owner, Number):
                return language.number_method(callee.owner, callee.function, [*args, *kwargs.values()])
            if is_jitted(callee.function) and not language.is_ours(callee.function):
                if next(iter(callee.function.fn.__code__.co_varnames), "") == "self":
                    raise Broken(rules.JIT_METHOD, callee.function.fn.__name__)
            else:
                args = [callee.owner, *args]
            callee = callee.function
        if isinstance(callee, Abstract):
            return UNKNOWN
        owner = getattr(callee, "__self__", None)
        if isinstance(owner, list | dict):
            self.walk.opaque[id(owner)] = owner
            return UNKNOWN
        if callee in BUILTINS or isinstance(owner, DataType | int | float | str | tuple):
            return self._call_pure(callee, args, kwargs)
        if language.is_ours(callee) or (isinstance(callee, type) and issubclass(callee, language.Struct)):
            return self._call_language(node, callee, args, kwargs)
        return self.call_authored(node, callee, args, kwargs)

    def _call_pure(self, callee: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if callee in (int, float) and isinstance(args[0], Number):
            raise Broken(rules.PYTHON_CAST, callee.__name__)
        if any(id(value) in self.walk.opaque for value in args):
            return UNKNOWN
        return callee(*args, **kwargs) if callee is len or is_constant([*args, *kwargs.values()]) else UNKNOWN

    def _call_language(self, node: ast.Call, callee: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if callee.__name__ in language.CUBE_ONLY and not self.walk.has_kernel_type:
            self.report(node, rules.VECTOR_ONLY)
        try:
            language.check(callee, args, kwargs)
        except Broken as broken:
            self.report(node, *broken.args)
        return language.result(callee, args, kwargs)
