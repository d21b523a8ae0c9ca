"""What a kernel's source can do besides issuing instructions, which decides whether a part of it may be skipped.

A statement is *repeatable* if all it does follows from local values, the core's registers, flags and queues. Any other
has an *effect*, and the rewriter counts each time that one runs. It is *foreign* if it runs code that is not ours.
"""

import ast
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import Enum
from types import FunctionType, ModuleType
from typing import Any, Protocol, TypeVar

from npusim.asc.python.assumptions import ABSENT, is_ours
from npusim.lowering.dtypes import DataType
from npusim.lowering.params import Params

F = TypeVar("F", bound=Callable[..., Any])
METHODS = {"cast", "ceildiv", "logical_and", "logical_or", "sizeof", "is_float", "is_int", "is_signed", "is_unsigned"}
"""The repeatable methods of numbers and types; `repeatable_method` adds the others."""
OUR_OTHER_METHODS = {"set_value", "set_global_buffer", "init_buffer", "get_size"}
PLAIN_NODES = (
    *(ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr, ast.If, ast.For, ast.Return, ast.Pass, ast.Assert),
    *(ast.Break, ast.Continue, ast.Constant, ast.Tuple, ast.List, ast.Slice, ast.Starred, ast.keyword),
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp),
    *(ast.operator, ast.unaryop, ast.boolop, ast.cmpop, ast.expr_context),
)
_FUNCTIONS: set[Any] = {len, range}


def repeatable(function: F) -> F:
    """Marks a call of the language whose records and result follow from its arguments, registers, flags and queues."""
    _FUNCTIONS.add(function)
    return function


def repeatable_method(method: F) -> F:
    """The same for a method. It is known by its name alone, so only objects that have a key may be given it."""
    METHODS.add(method.__name__)
    return method


def is_helper(value: Any) -> bool:
    """Whether `asc.jit` made it."""
    return hasattr(type(value), "_direct")


@dataclass(eq=False)
class Traits:
    """What a function or a loop's body reads, not counting its helpers."""

    attributes: set[str] = field(default_factory=set)
    outer: dict[str, Callable[[], Any]] = field(default_factory=dict)
    """Reads each global, or variable of an enclosing function, that it uses as data."""
    helpers: list[Any] = field(default_factory=list)
    calls: int = 0
    """Of the language and of helpers; one inside a loop counts as several."""
    foreign: bool = False
    always_has_effect: bool = False


class Ledger:
    """What the rewritten functions note as they run. Cores take turns only within an effect, so one will do."""

    __slots__ = ("effects", "entered")

    def __init__(self) -> None:
        self.effects = 0
        self.entered: set[Traits] = set()


LEDGER = Ledger()
PER_CORE = Traits()
"""Entered by each call that asks which core makes it. A property may do so too, and its source is not surveyed."""


class Names(Protocol):
    """What the names of a function stand for."""

    locals: set[str]

    def resolve(self, node: ast.expr) -> Any: ...
    def reader(self, node: ast.Name) -> Callable[[], Any]: ...


def survey(statements: list[ast.stmt], names: Names) -> Traits:
    """Also sets `has_effect` on each statement whose own expressions have one."""
    surveyor = _Surveyor(names)
    surveyor.block(statements, 1)
    surveyor.traits.always_has_effect = any(getattr(statement, "has_effect", False) for statement in statements)
    return surveyor.traits


def note_defaults(traits: Traits, function: FunctionType) -> None:
    """A default that can change, such as a struct, is read like a global."""
    defaults = *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()
    if changing := tuple(d for d in defaults if not isinstance(d, int | float | str | Enum | DataType | None)):
        traits.outer["its defaults"] = lambda: changing


class _Surveyor:
    def __init__(self, names: Names) -> None:
        self.names, self.traits, self.weight = names, Traits(), 1

    def block(self, statements: list[ast.stmt], weight: int) -> None:
        for statement in statements:
            self.weight = weight
            statement.has_effect = not self.visit(statement)  # type: ignore[attr-defined]
            inner = [part for part in ast.iter_child_nodes(statement) if isinstance(part, ast.stmt)]
            self.block(inner, 4 if isinstance(statement, ast.For) else weight)

    def parts(self, node: ast.AST) -> bool:
        hint = getattr(node, "annotation", None)
        parts = [part for part in ast.iter_child_nodes(node) if not isinstance(part, ast.stmt) and part is not hint]
        return all([*map(self.visit, parts)])

    def foreign(self) -> bool:
        self.traits.foreign = True
        return False

    def visit(self, node: ast.AST) -> bool:
        """Whether it is repeatable."""
        match node:
            case ast.Call():
                return self.callee(node.func) & all([*map(self.visit, [*node.args, *node.keywords])])
            case ast.Name(id=name) if name in self.names.locals:
                return True
            case ast.Name() | ast.Attribute() if self.is_outer(node):
                return self.outer(node) if isinstance(node.ctx, ast.Load) else self.foreign()
            case ast.Attribute(attr=name, ctx=ast.Load()) if name != "address" and not name.startswith("_"):
                self.traits.attributes.add(name)
                return self.parts(node)
            case ast.Subscript(ctx=ast.Load()):
                return self.parts(node)
            case ast.Compare(ops=[_, _, *_]):  # Python works it out, and would treat a drifting number differently
                self.foreign()
            case ast.While():
                self.parts(node)
                return False
        return self.parts(node) if isinstance(node, PLAIN_NODES) else self.foreign()

    def is_outer(self, node: ast.expr) -> bool:
        """Whether it is a global, or a member of a module or a class that is one."""
        if isinstance(node, ast.Attribute):
            return isinstance(self.names.resolve(node.value), ModuleType | type)
        return True

    def outer(self, node: ast.expr) -> bool:
        member = self.names.resolve(node) if isinstance(node, ast.Attribute) else None
        if not (isinstance(member, Enum | DataType) and is_ours(type(member))):
            self.traits.outer[ast.unparse(node)] = self.reader(node)
        return True

    def reader(self, node: ast.expr) -> Callable[[], Any]:
        if isinstance(node, ast.Attribute):
            return functools.partial(getattr, self.names.resolve(node.value), node.attr, None)
        assert isinstance(node, ast.Name)
        return self.names.reader(node)

    def callee(self, node: ast.expr) -> bool:
        self.traits.calls += self.weight
        if isinstance(node, ast.Attribute) and not self.is_outer(node):
            self.traits.attributes.add(node.attr)
            known = node.attr in METHODS or (node.attr not in OUR_OTHER_METHODS and self.foreign())
            return self.visit(node.value) & known
        callee = self.names.resolve(node)
        if is_helper(callee):
            self.traits.helpers.append(callee)
            return callee.definition is not None or self.foreign()
        if isinstance(callee, type) and (issubclass(callee, Params) or _is_plain_struct(callee)):
            return True
        if callee is ABSENT or not (is_ours(callee) or callee is len or callee is range):
            return self.foreign()
        return callee in _FUNCTIONS


def _is_plain_struct(kind: type) -> bool:
    """Its author has given it fields, and no code."""
    own = [vars(base).values() for base in kind.__mro__[:-1] if not is_ours(base)]
    has_code = any(hasattr(part, "__get__") for parts in own for part in parts)
    return hasattr(kind, "struct_fields") and not has_code


def with_helpers(traits: Traits) -> Iterator[Traits]:
    """These, and those of all the helpers that can be reached from them."""
    seen, waiting = {traits}, [traits]
    while waiting:
        yield (current := waiting.pop())
        found = {helper.traits for helper in current.helpers} - seen
        seen |= found
        waiting += found
