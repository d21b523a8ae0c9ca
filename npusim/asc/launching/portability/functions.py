"""Follows pyasc from a kernel into the functions that it calls."""

import ast
import copy
import dataclasses
import functools
import inspect
from types import FunctionType
from typing import Any

from npusim.asc.launching.portability import language, rules
from npusim.asc.launching.portability.expressions import BUILTINS
from npusim.asc.launching.portability.state import Helper, Jitted, Line, Walk, is_jitted
from npusim.asc.launching.portability.statements import Statements
from npusim.asc.launching.portability.values import (
    UNKNOWN,
    Abstract,
    Handle,
    Instance,
    Method,
    Number,
    at_run_time,
    differ,
    is_constant,
)
from npusim.asc.python import sources
from npusim.asc.python.assumptions import is_ours, snapshot
from npusim.asc.python.sites import keep_source
from npusim.check.faults import phrase

MOST_PLAIN_CALLS = 8  # inside one another
MOST_VISITS = 16  # of one function while looking aside, where every branch is taken and the paths multiply


def walk_kernel(walk: Walk, kernel: Jitted, arguments: dict[str, Any]) -> None:
    """Go through a kernel with these arguments. What is found is left in `walk`."""
    frame = Function(walk, kernel.fn, arguments, plain=False)
    frame.is_kernel, frame.known = True, set()
    for parameter in ast.walk(kernel.definition.args) if kernel.definition else ():
        if isinstance(parameter, ast.arg) and (name := parameter.arg) not in arguments:
            frame.report(parameter, rules.KERNEL_DEFAULT, name)
            default = language.signature(kernel.fn).parameters[name].default
            if default is not inspect.Parameter.empty:
                frame.names[name] = default if name in kernel.constants else at_run_time(default) or UNKNOWN
        elif isinstance(parameter, ast.arg) and isinstance(given := arguments[name], Handle):
            if reserved := language.reserved_field(given.cls):
                frame.report(parameter, rules.RESERVED_FIELD, reserved)
    frame.translate(kernel)


def _bind(function: Any, args: list[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    bound = language.signature(function).bind(*args, **kwargs)
    bound.apply_defaults()
    return dict(bound.arguments)


@functools.lru_cache(maxsize=1024)
def _definition(function: FunctionType) -> ast.FunctionDef | None:
    if (function.__module__ or "").startswith("npusim.runtime"):  # it makes no call of the language
        return None
    source = sources.read(function)
    definition = sources.find_definition(function, source)
    keep_source(function.__code__, source)
    return definition


class Function(Statements):
    """One call of a function, which can follow the calls that it makes."""

    known: set[str]
    """The helpers whose result types pyasc can look up from here."""
    depth = 0

    def translate(self, jitted: Jitted) -> None:
        """Go through the body of a jit function."""
        if (definition := jitted.definition) is None:
            self.result = UNKNOWN
            self.walk.step_aside().calls.update(jitted.fn.__code__.co_names)
            return
        if any(isinstance(hint, str) for name, hint in jitted.fn.__annotations__.items() if name != "return"):
            self.report(definition, rules.LAZY_ANNOTATIONS)
        self.untouched = set(jitted.constants)
        self.block(definition.body)

    def call_authored(self, node: ast.Call, callee: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        """The value of a call of the author's own function or class."""
        if isinstance(callee, type):
            return self.construct(node, callee, args, kwargs)
        if is_jitted(callee):
            if not self.plain:
                return self.call_helper(node, callee, _bind(callee.fn, args, kwargs))
            callee = callee.fn  # called from plain code, a jit function is plain code too
        elif self.is_global(node.func) and callee not in BUILTINS and not self.plain:
            self.report(node, rules.PLAIN_FUNCTION, ast.unparse(node.func))
            if not is_constant([*args, *kwargs.values()]):  # here its branches are run-time ones
                return self.call_blindly(callee)
        return self.call_plain(callee, args, kwargs) if isinstance(callee, FunctionType) else UNKNOWN

    def call_blindly(self, callee: Any) -> Abstract:
        """Note which calls of the language it may make, whatever its arguments."""
        function = callee.function if isinstance(callee, Method) else callee
        function, aside = function.fn if is_jitted(function) else function, self.walk.step_aside()
        if is_ours(function):
            aside.calls.add(function.__name__)
        elif isinstance(function, FunctionType) and function not in aside.seen_blindly:
            aside.seen_blindly.add(function)
            if definition := _definition(function):
                Function(aside, function, {}, plain=True).look_aside(definition)
        return UNKNOWN

    def is_global(self, node: ast.expr) -> bool:
        """pyasc checks the functions that it finds through globals, but not those that come in an argument."""
        if isinstance(node, ast.Attribute):
            return self.is_global(node.value)
        return isinstance(node, ast.Name) and node.id not in self.names

    def construct(self, node: ast.Call, cls: type, args: list[Any], kwargs: dict[str, Any]) -> Any:
        """An object of one of the author's classes."""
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
        """The value of a function that pyasc runs as Python."""
        definition = _definition(function)
        self.walk.visits[function] += self.walk.is_aside
        if definition is None or self.depth >= MOST_PLAIN_CALLS or self.walk.visits[function] > MOST_VISITS:
            return self.call_blindly(function)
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
                arguments[key] = self.report(node, rules.NEEDS_CONSTANT, phrase("constant-parameter", name=key))
        if self.walk.is_repeat and any(isinstance(value, Handle) for value in arguments.values()):
            return UNKNOWN
        if (first := self.walk.helpers.get(name)) is None:
            first = self.walk.helpers[name] = Helper(callee, arguments, self.line(node))
            frame = Function(self.walk, callee.fn, dict(arguments), plain=False)
            frame.known = self.known or set()  # pyasc shares its table only once that has an entry
            bindings = {key: value.bindings for key, value in arguments.items() if isinstance(value, Handle)}
            frame.translate(callee)
            first.result, first.finished = _fresh(frame.result, folded=False), True
            first.results[_folded(arguments)] = _fresh(frame.result)
            first.binds = tuple(key for key, count in bindings.items() if arguments[key].bindings > count)
            self.known.add(name)
        else:
            self.compare_calls(first, callee, arguments, self.line(node))
            constants = [[each.get(key) for key in callee.constants] for each in (first.arguments, arguments)]
            if first.function is not callee or snapshot(constants[0]) != snapshot(constants[1]):
                return self.call_blindly(callee)  # here it runs as it is written
        for key in first.binds:
            if isinstance(tensor := arguments[key], Handle):
                tensor.bound_in_helper = True
        return _fresh(self.result_for(first, arguments)) if first.function is callee and first.finished else UNKNOWN

    def result_for(self, helper: Helper, arguments: dict[str, Any]) -> Any:
        """pyasc inlines each call, so constants that the first lacked can break a rule too."""
        key = _folded(arguments)
        if key not in helper.results and any(value is not None for value in key) and self.walk.spare_calls:
            self.walk.spare_calls -= 1
            again = Walk(self.walk.has_kernel_type, self.walk.assumptions)
            again.is_repeat, again.spare_calls = True, 0
            frame = Function(again, helper.function.fn, {k: _fresh(v) for k, v in arguments.items()}, plain=False)
            frame.known = set()
            frame.translate(helper.function)
            for rule, subject, line, _ in again.problems.values():
                if rule in (rules.FOLDED_BIT, rules.FOLDED_TRUTH):
                    self.walk.report(rule, subject, line)
            if isinstance(frame.result, Number):
                helper.results[key] = frame.result
        return helper.results.get(key, helper.result)

    def compare_calls(self, first: Helper, callee: Jitted, arguments: dict[str, Any], line: Line) -> None:
        """pyasc reuses a helper's first translation, so a later call must agree with the first."""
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
                report(
                    rules.FIRST_CONSTANT,
                    phrase("other-constant", name=key, first=repr(old), given=repr(value)),
                    line,
                    first.line,
                )


def _folded(arguments: dict[str, Any]) -> tuple[Any, ...]:
    return tuple(value.folded if isinstance(value, Number) else None for value in arguments.values())


def _fresh(result: Any, folded: bool = True) -> Any:
    """Each call gives values of its own."""
    if type(result) is tuple:
        return tuple(_fresh(part, folded) for part in result)
    if isinstance(result, Number):
        return Number(result.dtype, result.folded if folded else None)
    return copy.copy(result) if isinstance(result, Handle) else result
