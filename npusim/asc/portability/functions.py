"""Follows pyasc from a kernel into the functions that it calls."""

import ast
import copy
import dataclasses
import inspect
import linecache
from types import FunctionType
from typing import Any

from npusim.asc import rewrite
from npusim.asc.portability import language, rules
from npusim.asc.portability.expressions import BUILTINS
from npusim.asc.portability.rules import Broken
from npusim.asc.portability.state import Helper, Jitted, Line, Walk, is_jitted
from npusim.asc.portability.statements import Statements
from npusim.asc.portability.values import UNKNOWN, Abstract, Instance, Number, differ, is_constant

MOST_PLAIN_CALLS = 8  # inside one another


def walk_kernel(walk: Walk, kernel: Jitted, arguments: dict[str, Any]) -> None:
    frame = Function(walk, kernel.fn, arguments, plain=False)
    frame.is_kernel, frame.known = True, set()
    for parameter in ast.walk(kernel.definition.args) if kernel.definition else ():
        if isinstance(parameter, ast.arg) and parameter.arg not in arguments:
            frame.report(parameter, rules.KERNEL_DEFAULT, parameter.arg)
    frame.translate(kernel)


def _bind(function: Any, args: list[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    bound = language.signature(function).bind(*args, **kwargs)
    bound.apply_defaults()
    return dict(bound.arguments)


class Function(Statements):
    known: set[str]
    """The helpers whose result types pyasc can look up from here."""
    depth = 0

    def translate(self, jitted: Jitted) -> None:
        if (definition := jitted.definition) is None:
            self.result = UNKNOWN
            return
        if any(isinstance(hint, str) for name, hint in jitted.fn.__annotations__.items() if name != "return"):
            self.report(definition, rules.LAZY_ANNOTATIONS)
        self.block(definition.body)

    def call_authored(self, node: ast.Call, callee: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if isinstance(callee, type):
            return self.construct(node, callee, args, kwargs)
        if is_jitted(callee):
            if not self.plain:
                return self.call_helper(node, callee, _bind(callee.fn, args, kwargs))
            callee = callee.fn  # called from plain code, a jit function is plain code too
        elif self.is_global(node.func) and callee not in BUILTINS and not self.plain:
            raise Broken(rules.PLAIN_FUNCTION, ast.unparse(node.func))
        return self.call_plain(callee, args, kwargs) if isinstance(callee, FunctionType) else UNKNOWN

    def is_global(self, node: ast.expr) -> bool:
        """pyasc checks the functions that it finds through globals, but not those that come in an argument."""
        if isinstance(node, ast.Attribute):
            return self.is_global(node.value)
        return isinstance(node, ast.Name) and node.id not in self.names

    def construct(self, node: ast.Call, cls: type, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if isinstance(cls.__new__, FunctionType):
            return self.call_plain(cls.__new__, [cls, *args], kwargs)
        instance = Instance(cls)
        if dataclasses.is_dataclass(cls) and not hasattr(cls, "__post_init__"):
            fields = language.signature(cls).bind(*args, **kwargs).arguments
            for field in dataclasses.fields(cls):
                default = UNKNOWN if field.default is dataclasses.MISSING else field.default
                self.walk.store(instance, field.name, fields.get(field.name, default))
        elif isinstance(initialise := inspect.getattr_static(cls, "__init__"), FunctionType):
            self.call_plain(initialise, [instance, *args], kwargs)
        elif initialise is not object.__init__:
            return UNKNOWN
        return instance

    def call_plain(self, function: FunctionType, args: list[Any], kwargs: dict[str, Any]) -> Any:
        definition = rewrite.find_definition(function, "".join(linecache.getlines(function.__code__.co_filename)))
        if definition is None or self.depth >= MOST_PLAIN_CALLS:
            return UNKNOWN
        frame = Function(self.walk, function, _bind(function, args, kwargs), plain=True)
        frame.depth = self.depth + 1
        frame.block(definition.body)
        return frame.result

    def call_helper(self, node: ast.Call, callee: Jitted, arguments: dict[str, Any]) -> Any:
        """pyasc translates a helper at its first call, and from then on finds it by its name."""
        name = callee.fn.__name__
        for key, value in arguments.items():
            if key not in callee.constants:
                value = Number() if value is UNKNOWN and callee.fn.__annotations__.get(key) in (int, float) else value
                arguments[key] = copy.copy(value) if isinstance(value, Number) else self.crossing(node, value)
            elif isinstance(value, Number):
                arguments[key] = self.report(node, rules.NEEDS_CONSTANT, f"the ConstExpr `{key}`")
        if (first := self.walk.helpers.get(name)) is None:
            first = self.walk.helpers[name] = Helper(callee, arguments, self.line(node))
            frame = Function(self.walk, callee.fn, dict(arguments), plain=False)
            frame.known = self.known or set()  # pyasc shares its table only once that has an entry
            frame.translate(callee)
            first.result, first.finished = frame.result, True
            self.known.add(name)
        else:
            self.compare_calls(first, callee, arguments, self.line(node))
        return _fresh(first.result) if first.function is callee and first.finished else UNKNOWN

    def compare_calls(self, first: Helper, callee: Jitted, arguments: dict[str, Any], line: Line) -> None:
        name, report = callee.fn.__name__, self.walk.report
        if first.function.fn.__code__ is not callee.fn.__code__:
            return report(rules.SAME_NAME, name, line, first.line)
        if not first.finished:
            return report(rules.RECURSION, name, line)
        if name not in self.known:
            report(rules.HELPER_LOST, name, line, first.line)
        for key, value in arguments.items():
            old = first.arguments[key]
            if key not in callee.constants:
                if differ(old, value):
                    report(rules.HELPER_TYPES, name, line, first.line)
            elif is_constant([old, value]) and old is not value and old != value:
                report(rules.FIRST_CONSTANT, f"{key}={old!r}, not {value!r}", line, first.line)


def _fresh(result: Any) -> Any:
    """Each call gives values of its own."""
    if isinstance(result, tuple):
        return tuple(map(_fresh, result))
    return copy.copy(result) if isinstance(result, Abstract) and result is not UNKNOWN else result
