"""Follows pyasc through the expressions of one function."""

import ast
import builtins
import copy
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from npusim.asc.launching.portability import language, operators, rules
from npusim.asc.launching.portability.rules import Broken, Rule
from npusim.asc.launching.portability.state import BINDING, Line, Walk, is_jitted
from npusim.asc.launching.portability.values import (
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
from npusim.asc.python.assumptions import ABSENT, is_ours, snapshot
from npusim.asc.python.sources import Edited
from npusim.check.faults import phrase
from npusim.lowering.dtypes import DataType

BUILTINS = (dict, float, int, isinstance, issubclass, len, list, range, repr, str, tuple, type)
"""All that pyasc offers."""
PURE_BUILTINS = (abs, all, any, bool, divmod, max, min, round, sum)
LIST_CHANGES = ("append", "clear", "extend", "insert", "pop", "remove", "reverse", "sort")
MISSING_BUILTINS = {"min": rules.EXTREME, "max": rules.EXTREME, "print": rules.DEBUGGING, "breakpoint": rules.DEBUGGING}
SYNTAX = {
    **dict.fromkeys(("ListComp", "SetComp", "DictComp", "GeneratorExp"), phrase("comprehension")),
    "FunctionDef": phrase("nested-function"),
    "ClassDef": phrase("of-class", name="class"),
    "Dict": phrase("of-class", name="dict"),
    "Set": phrase("of-class", name="set"),
    "Starred": phrase("unpacked-value", stars="*"),
    "NamedExpr": phrase("quoted", text=":="),
    "ImportFrom": phrase("quoted", text="import"),
    "Delete": phrase("quoted", text="del"),
}


def names_in(nodes: Iterable[ast.AST], context: type) -> set[str]:
    """Those that the nodes load, or store."""
    parts = (part for node in nodes for part in ast.walk(node))
    return {part.id for part in parts if isinstance(part, ast.Name) and isinstance(part.ctx, context)}


class Expressions(ast.NodeVisitor, ABC):
    """Each `visit` gives the node's value. `plain` code is that which pyasc runs as Python, and does not translate."""

    def __init__(self, walk: Walk, function: FunctionType, arguments: dict[str, Any], plain: bool) -> None:
        self.walk, self.function, self.plain = walk, function, plain
        self.names = arguments
        self.forgotten: set[str] = set()
        self.past_counters: dict[str, Any] = {}
        """What a loop left in a name that it took over as its counter."""
        self.untouched: set[str] = set()
        """The ConstExpr parameters that have not been assigned to. pyasc keeps them with the globals."""
        self.shadowed: dict[str, ast.AST] = {}
        """Those of them that a run-time block has assigned to, and where."""
        self.outer_regions = len(walk.regions)

    @abstractmethod
    def call_authored(self, node: ast.Call, callee: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        """The value of a call of the author's own function or class."""

    @abstractmethod
    def call_blindly(self, callee: Any) -> Abstract:
        """The value of a call that we cannot follow."""

    def look_aside(self, node: ast.AST) -> None:
        """Note which calls of the language `node` may make, where the walk cannot follow it."""
        frame = copy.copy(self)
        frame.walk = self.walk.step_aside()
        frame.names = self.names | dict.fromkeys(names_in([node], ast.Store), UNKNOWN)
        for call in ast.walk(node):
            if isinstance(call, ast.Call):
                frame.visit(call)

    def line(self, node: ast.AST) -> Line:
        """Where a node of this function stands."""
        return Line(self.function.__code__, getattr(node, "lineno", 0))

    def report(self, node: ast.AST, rule: Rule, subject: object = "", value: Any = UNKNOWN) -> Any:
        """Gives the `value` with which the walk goes on."""
        if not self.plain or rule in rules.EVEN_IN_PLAIN_CODE:
            self.walk.report(rule, subject, self.line(node))
        return value

    def visit(self, node: ast.AST) -> Any:
        """Reports a rule that the node breaks, and goes on."""
        try:
            return super().visit(node)
        except Broken as broken:
            return self.report(node, *broken.args)
        except Edited:
            raise
        except Exception:  # a constant that cannot be worked out: if the kernel gets there, it fails with the cause
            return UNKNOWN

    def checked(self, node: ast.AST, otherwise: Any, function: Callable[..., Any], *args: Any) -> Any:
        """What `function` gives. If it finds a broken rule, that is reported, and the node goes on with `otherwise`."""
        try:
            return function(*args)
        except Broken as broken:
            return self.report(node, broken.args[0], broken.args[1], otherwise)

    def generic_visit(self, node: ast.AST) -> Any:
        """pyasc refuses every node that has no visitor here."""
        kind = type(node).__name__
        self.look_aside(node)
        raise Broken(rules.SYNTAX, SYNTAX.get(kind, phrase("quoted", text=kind.lower())))

    def decide(self, test: ast.expr) -> bool | Abstract:
        """A condition's truth, if it is known while pyasc translates."""
        value = self.visit(test)
        if isinstance(value, Number) and self.plain:
            return self.report(test, rules.PLAIN_BRANCH)
        if isinstance(value, Number):
            return self.checked(test, Number(BIT), operators.convert, value, BIT)
        if value is UNKNOWN:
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
        self.walk.lists[id(items)] = items, next(self.walk.clock)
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
            if self.past_counters.get(name, ABSENT) is self.names[name]:
                self.report(node, rules.REUSED_COUNTER, name)
            if name in self.shadowed and name in self.untouched:
                self.report(self.shadowed[name], rules.LOST_CONSTANT, name)
            return self.names[name]
        if name in self.forgotten:
            raise Broken(rules.OUT_OF_SCOPE, name)
        if name in code.co_varnames or name in code.co_cellvars:
            return UNKNOWN
        read = self.walk.assumptions.read
        value = read(self.function.__globals__, name)
        if name in code.co_freevars:
            own = read((self.function.__closure__ or ())[code.co_freevars.index(name)], "cell_contents")
            if value is ABSENT or snapshot(own) != snapshot(value):
                rule = rules.CLOSURE if value is ABSENT else rules.HIDDEN_CLOSURE
                raise Broken(rule, name, UNKNOWN if own is ABSENT else own)
        if value is not ABSENT:
            return value
        if self.walk.regions and not hasattr(builtins, name):  # elsewhere Python itself will stop at it
            raise Broken(rules.UNKNOWN_NAME, name)
        if getattr(builtins, name) not in BUILTINS:
            pure = getattr(builtins, name) if getattr(builtins, name) in PURE_BUILTINS else UNKNOWN
            raise Broken(MISSING_BUILTINS.get(name, rules.BUILTIN), name, pure)
        return getattr(builtins, name)

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        owner, name = self.visit(node.value), node.attr
        if isinstance(owner, Number):
            return (DataType(owner.dtype) if owner.dtype else UNKNOWN) if name == "dtype" else Method(owner, name)
        if self.walk.holds(owner, name):
            return self.walk.load(owner, name)
        if isinstance(owner, Handle | Instance):
            member = self.walk.assumptions.read(owner.cls, name)
            if isinstance(member, FunctionType) or is_jitted(member):
                return Method(owner, member)
            return language.field(owner, name) if isinstance(owner, Handle) else UNKNOWN
        if isinstance(owner, Abstract):
            return UNKNOWN
        value = getattr(owner, name)
        if isinstance(owner, ModuleType | type):
            self.walk.assumptions.read(owner, name)
        elif not is_ours(owner):  # its own attributes are in the snapshot of wherever it came from
            self.walk.assumptions.read(type(owner), name)
        if inspect.ismodule(owner):
            if name in language.ADDITIONS and is_ours(owner):
                self.report(node, rules.ADDITION, name)
            return value
        if isinstance(value, MethodType) and not is_ours(owner):
            return Method(value.__self__, value.__func__)
        if is_jitted(value) and inspect.getattr_static(type(owner), name, None) is value:
            return Method(owner, value)
        return value if callable(value) else self.walk.load(owner, name, value)

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        owner, index = self.visit(node.value), self.visit(node.slice)
        if isinstance(owner, Handle):
            self.walk.use(owner)
            self.checked(node, None, operators.refuse_numpy, getattr(index, "start", index))
            return language.element(owner)
        if isinstance(owner, Abstract) or id(owner) in self.walk.opaque or index is UNKNOWN:
            return UNKNOWN
        if isinstance(index, Number):
            raise Broken(rules.NEEDS_CONSTANT, phrase("index-into", owner=describe(owner)))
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
        if is_constant(values):
            return all(map(operators.in_python, node.ops, values, values[1:]))
        return Number(BIT) if any(isinstance(value, Number) for value in values) else UNKNOWN

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        """pyasc makes a run-time number of it, even where the condition is a constant."""
        choice = self.decide(node.test)
        if self.plain and choice is UNKNOWN:
            self.look_aside(node)
        if self.plain:
            return UNKNOWN if choice is UNKNOWN else self.visit(node.body if choice else node.orelse)
        both = self.visit(node.body), self.visit(node.orelse)
        a, b = (at_run_time(operators.literal(value)) for value in both)
        if not all(isinstance(value, Number) or value is UNKNOWN for value in (a, b)) or differ(a, b):
            raise Broken(rules.CHOICE, "", both[not choice] if isinstance(choice, bool) else UNKNOWN)
        dtype, known = getattr(a, "dtype", "") or getattr(b, "dtype", ""), getattr(choice, "folded", choice)
        kept = a if a is b else (b, a)[known] if isinstance(known, int) else None
        return Number(dtype, kept.folded, kept) if isinstance(kept, Number) else Number(dtype)

    def visit_Call(self, node: ast.Call) -> Any:
        callee, args = self.visit(node.func), list(map(self.visit, node.args))
        kwargs = {keyword.arg or "": self.visit(keyword.value) for keyword in node.keywords}
        if "" in kwargs:
            self.report(node, rules.SYNTAX, phrase("unpacked-value", stars="**"))
        if "" in kwargs or any(isinstance(argument, ast.Starred) for argument in node.args):
            return self.call_blindly(callee)
        if isinstance(callee, Handle):
            callee = Method(callee, callee.cls.__call__)
        if isinstance(callee, Method):
            if isinstance(callee.owner, Number):
                return language.number_method(callee.owner, callee.function, [*args, *kwargs.values()])
            if is_jitted(callee.function) and not is_ours(callee.function):
                if next(iter(callee.function.fn.__code__.co_varnames), "") == "self":
                    self.report(node, rules.JIT_METHOD, callee.function.fn.__name__)
                    return self.call_blindly(callee)
            else:
                args = [callee.owner, *args]
            callee = callee.function
        if isinstance(callee, Abstract):
            return UNKNOWN
        owner = getattr(callee, "__self__", None)
        if isinstance(owner, list | dict):
            self.walk.opaque[id(owner)] = owner
            made = self.walk.lists.get(id(owner))
            if made and callee.__name__ in LIST_CHANGES and any(made[1] < each.start for each in self.walk.regions):
                raise Broken(rules.STALE_PLACE, ast.unparse(getattr(node.func, "value", node.func)))
            return UNKNOWN
        is_numpy_type = isinstance(callee, type) and issubclass(callee, np.number)
        if (
            callee in BUILTINS + PURE_BUILTINS
            or is_numpy_type
            or isinstance(owner, DataType | int | float | str | tuple)
        ):
            return self._call_pure(callee, args, kwargs)
        if is_ours(callee) or (isinstance(callee, type) and issubclass(callee, language.Struct)):
            return self._call_language(node, callee, args, kwargs)
        return self.call_authored(node, callee, args, kwargs)

    def _call_pure(self, callee: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if callee in (int, float) and isinstance(args[0], Number):
            raise Broken(rules.PYTHON_CAST, callee.__name__)
        if self.plain and callee in (all, any, bool, max, min):
            parts = args[0] if len(args) == 1 and isinstance(args[0], tuple | list) else args
            if any(isinstance(part, Number) for part in parts):
                raise Broken(rules.PLAIN_BRANCH, "")
        if any(id(value) in self.walk.opaque for value in args):
            return UNKNOWN
        return callee(*args, **kwargs) if callee is len or is_constant([*args, *kwargs.values()]) else UNKNOWN

    def _call_language(self, node: ast.Call, callee: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        self.walk.calls.add(callee.__name__)
        if callee.__name__ in language.CUBE_ONLY and not self.walk.has_kernel_type:
            self.report(node, rules.VECTOR_ONLY)
        if callee.__name__ != "set_global_buffer":
            self.walk.use(*args, *kwargs.values())
        elif isinstance(node.func, ast.Attribute):
            is_own = self.plain or len(self.walk.regions) > self.outer_regions  # a helper binds a copy of its own
            self.walk.store(args[0], BINDING, None, (ast.unparse(node.func.value), self.line(node)) if is_own else None)
        self.checked(node, None, language.check, callee, args, kwargs)
        return language.result(callee, args, kwargs)
