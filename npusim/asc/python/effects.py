"""What a kernel's source can do besides issuing instructions, which decides whether a part of it may be skipped.

A statement is *repeatable* if all it does follows from local values, the core's registers, flags and queues. Any other
has an *effect*, and the rewriter counts each time that one runs. It is *foreign* if it runs code that is not ours.
It *escapes* if it may do more than change the core's own objects and issue records; those are counted too.
"""

import ast
import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import Enum
from types import FunctionType, ModuleType
from typing import Any, TypeVar

from npusim.asc.python import sources
from npusim.asc.python.assumptions import ABSENT, is_ours
from npusim.asc.python.names import Names
from npusim.lowering.dtypes import DataType
from npusim.lowering.params import Params

F = TypeVar("F", bound=Callable[..., Any])
METHODS = {"cast", "ceildiv", "logical_and", "logical_or", "sizeof", "is_float", "is_int", "is_signed", "is_unsigned"}
"""The repeatable methods of numbers and types; `repeatable_method` adds the others."""
CONTAINED_METHODS = {"set_value", "set_global_buffer", "init_buffer"}
OUR_OTHER_METHODS = CONTAINED_METHODS | {"get_size"}
REWRITTEN = object()  # the last constant of each function that the rewriter has made
PLAIN_NODES = (
    *(ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr, ast.If, ast.For, ast.Return, ast.Pass, ast.Assert),
    *(ast.Break, ast.Continue, ast.Constant, ast.Tuple, ast.List, ast.Slice, ast.Starred, ast.keyword),
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp),
    *(ast.operator, ast.unaryop, ast.boolop, ast.cmpop, ast.expr_context),
)
_FUNCTIONS: set[Any] = {len, range}
_CONTAINED: set[Any] = set()
_VECTOR_FAMILIES = "bytemasks casts elementwise fills gathers reductions selection sorting transposes".split()
_CONTAINED_MODULES = {f"npusim.asc.{name}" for name in (*_VECTOR_FAMILIES, "adv.maths", "adv.pairs", "adv.rows")}


def repeatable(function: F) -> F:
    """Marks a call of the language whose records and result follow from its arguments, registers, flags and queues."""
    _FUNCTIONS.add(function)
    return function


def repeatable_method(method: F) -> F:
    """The same for a method. It is known by its name alone, so only objects that have a key may be given it."""
    METHODS.add(method.__name__)
    return method


def contained(kind: F) -> F:
    """Marks a class of the language: making one has an effect, but does not escape."""
    _CONTAINED.add(kind)
    return kind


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

    __slots__ = ("effects", "entered", "escapes", "leads")

    def __init__(self) -> None:
        self.effects = self.escapes = self.leads = 0
        self.entered: set[Traits] = set()


LEDGER = Ledger()
PER_CORE = Traits()
"""Entered by each call that asks which core makes it. A property may do so too, and its source is not surveyed."""


def survey(statements: list[ast.stmt], names: Names) -> Traits:
    """Also sets `has_effect` and `escapes` on each statement, for its own expressions."""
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
    def __init__(self, names: Names, is_plain: bool = False) -> None:
        self.names, self.is_plain, self.traits = names, is_plain, Traits()
        self.weight, self.escapes = 1, False

    def block(self, statements: list[ast.stmt], weight: int) -> None:
        for statement in statements:
            self.weight, self.escapes = weight, False
            vars(statement).update(has_effect=not self.visit(statement), escapes=self.escapes)
            inner = [part for part in ast.iter_child_nodes(statement) if isinstance(part, ast.stmt)]
            self.block(inner, 4 if isinstance(statement, ast.For) else weight)

    def parts(self, node: ast.AST) -> bool:
        hint = getattr(node, "annotation", None)
        parts = [part for part in ast.iter_child_nodes(node) if not isinstance(part, ast.stmt) and part is not hint]
        return all([*map(self.visit, parts)])

    def foreign(self) -> bool:
        self.traits.foreign = self.escapes = True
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
            self.escapes |= not known and node.attr not in CONTAINED_METHODS
            return self.visit(node.value) & known
        callee = self.names.resolve(node)
        if is_helper(callee):
            self.traits.helpers.append(callee)
            return callee.definition is not None or self.foreign()
        if isinstance(callee, type) and (issubclass(callee, Params) or is_plain_struct(callee)):
            return True
        if callee is ABSENT or not (is_ours(callee) or callee is len or callee is range):
            self.traits.foreign = True
            self.escapes |= not self.is_contained(callee)
            return False
        is_contained = callee in _CONTAINED or getattr(callee, "__module__", "") in _CONTAINED_MODULES
        self.escapes |= not (callee in _FUNCTIONS or is_contained)
        return callee in _FUNCTIONS

    def is_contained(self, callee: Any) -> bool:
        """Whether it is plain Python that only calls the language: a function, or a class with just a `__new__`."""
        if type(callee) is type and callee.__bases__ == (object,) and _code_of(callee) == ["__new__"]:
            callee = self.names.assumptions.read(callee, "__new__")
        if type(callee) is not FunctionType or callee.__defaults__ or callee.__kwdefaults__:
            return False
        used = [*map(callee.__globals__.get, callee.__code__.co_names)]
        if self.is_plain or not any(map(is_ours, used)):  # a library's source is not worth reading
            return False
        with contextlib.suppress(sources.Edited):
            if definition := sources.find_definition(callee, sources.read(callee)):
                inner = _Surveyor(Names(callee, self.names.assumptions), is_plain=True)
                inner.block(definition.body, 1)
                escapes = any(getattr(node, "escapes", False) for node in ast.walk(definition))
                return not (escapes or inner.traits.outer or inner.traits.helpers)
        return False


def _code_of(kind: type) -> list[str]:
    own = [vars(base).items() for base in kind.__mro__[:-1] if not is_ours(base)]
    code = [name for parts in own for name, part in parts if hasattr(part, "__get__")]
    return [name for name in code if name not in ("__dict__", "__weakref__")]


def is_plain_struct(kind: Any) -> bool:
    """Its author has given it fields, and no code."""
    return isinstance(kind, type) and hasattr(kind, "struct_fields") and not _code_of(kind)


def with_helpers(traits: Traits, that_have_run: bool = False) -> Iterator[Traits]:
    """These, and those of all the helpers that can be reached from them."""
    seen, waiting = {traits}, [traits]
    while waiting:
        yield (current := waiting.pop())
        found = {helper.traits for helper in current.helpers if helper.has_run or not that_have_run} - seen
        seen |= found
        waiting += found
