"""Follows pyasc through the statements of one function. Like pyasc, it skips a branch that constants rule out."""

import ast
from abc import ABC
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from npusim.asc.launching.portability import language, operators, rules
from npusim.asc.launching.portability.expressions import Expressions, names_in
from npusim.asc.launching.portability.rules import Broken
from npusim.asc.launching.portability.state import BINDING, Region
from npusim.asc.launching.portability.values import UNKNOWN, Abstract, Handle, Number, at_run_time, describe, differ
from npusim.asc.python import loops
from npusim.check.faults import phrase

LEAST_UNROLLED = 8  # turns of a static_range, even when the walk has none to spare


class Statements(Expressions, ABC):
    """Adds statements, and the scopes that pyasc gives run-time branches and loops."""

    is_kernel = False
    returned = may_go_on = False
    result: Any = None

    def block(self, statements: list[ast.stmt]) -> None:
        """Go through statements, until one returns."""
        for statement in statements:
            if not self.returned:
                self.visit(statement)
            elif self.may_go_on:
                self.look_aside(statement)

    def bind(self, name: str, value: Any, node: ast.AST) -> None:
        """Give a name its value, and note where."""
        self.names[name], self.untouched = value, self.untouched - {name}
        for region in self.walk.regions[self.outer_regions :][-1:]:
            region.assigned[name] = node

    def give_up(self, node: ast.AST) -> None:
        """Nothing can be said of what this statement assigns or returns."""
        self.look_aside(node)
        for name in names_in([node], ast.Store):
            self.bind(name, UNKNOWN, node)
        if any(isinstance(part, ast.Return) for part in ast.walk(node)) and not isinstance(node, ast.FunctionDef):
            self.returned, self.may_go_on, self.result = True, True, UNKNOWN

    def generic_visit(self, node: ast.AST) -> Any:
        """pyasc refuses every statement that has no visitor here."""
        if isinstance(node, ast.stmt):
            self.give_up(node)
        return super().generic_visit(node)

    def visit_Pass(self, node: ast.Pass) -> None:
        pass

    def visit_Expr(self, node: ast.Expr) -> None:
        self.visit(node.value)

    def visit_Break(self, node: ast.Break | ast.Continue) -> None:
        raise Broken(rules.LOOP_EXIT, type(node).__name__.lower())

    visit_Continue = visit_Break

    def visit_Assert(self, node: ast.Assert) -> None:
        if isinstance(self.visit(node.test), Number):
            raise Broken(rules.NEEDS_CONSTANT, phrase("assertion"))

    def visit_Assign(self, node: ast.Assign | ast.AnnAssign) -> None:
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        value = node.value and self.visit(node.value)
        if len(targets) > 1:
            self.report(node, rules.SYNTAX, phrase("quoted", text="a = b = c"))
        for target in targets:
            self.assign(target, value)

    visit_AnnAssign = visit_Assign

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        value = self.visit(ast.copy_location(ast.BinOp(node.target, node.op, node.value), node))
        if isinstance(node.target, ast.Attribute) and not self.plain:
            raise Broken(rules.ATTRIBUTE_UPDATE, "")
        self.assign(node.target, value)

    def assign(self, target: ast.expr, value: Any) -> None:
        """To a name, a tuple, an attribute or an item."""
        match target:
            case ast.Name(id=name):
                self.bind(name, value, target)
            case ast.Tuple(elts=parts) if self.plain or all(isinstance(part, ast.Name) for part in parts):
                known = isinstance(value, tuple | list) and len(value) == len(parts)
                for index, part in enumerate(parts):
                    self.assign(part, value[index] if known else UNKNOWN)
            case ast.Attribute() | ast.Subscript():
                owner = self.visit(target.value)
                key = target.attr if isinstance(target, ast.Attribute) else self.visit(target.slice)
                if isinstance(owner, Handle):
                    language.assign_field(owner, key, value)
                elif isinstance(key, Number) and owner is not UNKNOWN:
                    raise Broken(rules.NEEDS_CONSTANT, phrase("index-into", owner=describe(owner)))
                elif owner is not UNKNOWN:
                    self.walk.store(owner, key, value, (ast.unparse(target), self.line(target)))
            case _:
                self.give_up(target)
                raise Broken(rules.SYNTAX, phrase("unpacking"))

    def visit_Return(self, node: ast.Return) -> None:
        value = node.value and self.visit(node.value)
        if len(self.walk.regions) > self.outer_regions:
            self.result = UNKNOWN
            raise Broken(rules.EARLY_RETURN, "")
        self.returned = True
        if self.is_kernel and value is not None and value is not UNKNOWN:
            raise Broken(rules.KERNEL_RESULT, "")
        if self.plain or value is None:
            self.result = value
            return
        values = tuple(self.crossing(node, part) for part in (value if isinstance(value, tuple | list) else [value]))
        self.result = values[0] if len(values) == 1 else values

    def crossing(self, node: ast.AST, value: Any) -> Abstract:
        """A value that goes into a jit helper, or comes out of it."""
        self.walk.use(value)
        value = self.checked(node, UNKNOWN, operators.literal, value)
        return at_run_time(value) or self.report(node, rules.HELPER_VALUE, describe(value))

    def visit_If(self, node: ast.If) -> None:
        choice = self.decide(node.test)
        if isinstance(choice, bool):
            self.block(node.body if choice else node.orelse)
        elif choice is UNKNOWN:
            self.give_up(node)
        else:
            self.leave(*(self.scoped(body, loop=False) for body in (node.body, node.orelse)))

    def visit_For(self, node: ast.For) -> None:
        callee = self.visit(node.iter.func) if isinstance(node.iter, ast.Call) else None
        if self.plain or callee is UNKNOWN:
            return self.give_up(node)
        if callee not in (range, loops.range, loops.static_range) or not isinstance(node.target, ast.Name):
            self.give_up(node)
            raise Broken(rules.LOOP_FORM, "")
        if node.orelse:
            self.report(node, rules.SYNTAX, phrase("loop-else"))
        assert isinstance(node.iter, ast.Call)
        bounds = list(map(self.visit, node.iter.args))
        if callee is loops.static_range and ast.unparse(node.iter.func) != "range":
            return self.unroll(node, node.target.id, bounds)
        for bound in bounds:
            self.checked(node, None, operators.convert, bound, "int32")
        if len(bounds) == 3 and isinstance(bounds[2], int) and bounds[2] < 0:
            self.report(node, rules.BACKWARDS)
        self.leave(self.scoped(node.body, loop=True, counter=node.target))
        if isinstance(value := self.names.get(node.target.id), Number):
            self.past_counters[node.target.id] = value

    def unroll(self, node: ast.For, counter: str, bounds: list[Any]) -> None:
        """Go through a loop over static_range."""
        if not all(isinstance(bound, int) for bound in bounds):
            self.give_up(node)
            if any(isinstance(bound, Number) for bound in bounds):
                raise Broken(rules.NEEDS_CONSTANT, "static_range")
            return
        for done, turn in enumerate(range(*bounds)):
            if done >= LEAST_UNROLLED and not self.walk.spare_turns:
                self.look_aside(node)
                for name in names_in([node], ast.Store) & self.names.keys():
                    if not isinstance(self.names[name], Abstract):
                        self.bind(name, UNKNOWN, node)
                return
            self.walk.spare_turns -= done >= LEAST_UNROLLED
            self.bind(counter, turn, node)
            self.block(node.body)

    def visit_While(self, node: ast.While) -> None:
        if self.decide(node.test) is UNKNOWN and self.plain:
            return self.give_up(node)
        if changed := names_in([node.test], ast.Load) & names_in(node.body, ast.Store):
            self.report(node, rules.STALE_CONDITION, min(changed))
        if node.orelse:
            self.report(node, rules.SYNTAX, phrase("loop-else"))
        self.leave(self.scoped(node.body, loop=True))

    def visit_With(self, node: ast.With) -> None:
        """In the language, only `with matmul.iterate() as count`, which is a loop."""
        if len(node.items) > 1:
            self.report(node, rules.SYNTAX, phrase("several-items"))
        self.visit(node.items[0].context_expr)
        counter = node.items[0].optional_vars
        region, _ = self.scoped(node.body, loop=True, counter=counter)
        for name in sorted(region.assigned.keys() & region.entry.keys() & region.read):
            self.report(region.assigned[name], rules.LOST_IN_WITH, name)
        self.forgotten |= region.assigned.keys() - region.entry.keys()

    @contextmanager
    def region(self, loop: bool) -> Iterator[Region]:
        """The scope of a run-time branch or loop."""
        region = Region(loop, next(self.walk.clock), self.names)
        self.names, untouched = dict(self.names), self.untouched
        self.walk.regions.append(region)
        try:
            yield region
        finally:
            self.walk.regions.pop()
            self.names, self.untouched = region.entry, untouched

    def scoped(
        self, body: list[ast.stmt], loop: bool, counter: ast.expr | None = None
    ) -> tuple[Region, dict[str, Any]]:
        """Walk a run-time block. Gives the names as they are at its end."""
        changing = [self.names.get(name) for name in self.changed_by(body)] if loop else []
        folded = {value: value.folded for value in changing if isinstance(value, Number)}
        for value in folded:  # it has that value only in the first turn
            value.folded = None
        with self.region(loop) as region:
            if isinstance(counter, ast.Name):
                region.counter = counter.id, Number("int32")
                self.bind(*region.counter, counter)
            self.block(body)
            for value, before in folded.items():
                value.folded = before
            return region, self.names

    def changed_by(self, body: list[ast.stmt]) -> set[str]:
        """The names that a loop assigns to, other than under an `if n:` that pyasc takes for false from the start."""
        names = set[str]()
        for statement in body:
            own = names_in([statement], ast.Store)
            if isinstance(statement, ast.If) and isinstance(test := statement.test, ast.Name):
                start = getattr(self.names.get(test.id), "folded", None)
                if start and not start % 2:
                    own -= {test.id} - names_in(statement.orelse, ast.Store)
            names |= own
        return names

    def leave(self, *blocks: tuple[Region, dict[str, Any]]) -> None:
        """Carry out of run-time blocks the names that they changed, and forget those that they made."""
        carried = {}
        for region, final in blocks:
            for name, node in region.assigned.items():
                if name not in region.entry:
                    self.forgotten.add(name)
                    continue
                if name in self.untouched:
                    self.shadowed[name] = node
                    if region.loop and name in region.read:
                        self.report(node, rules.LOST_CONSTANT, name)
                    continue
                new = final[name]
                on_every_path = not region.loop and all(name in other.assigned for other, _ in blocks)
                self.check_change(region, name, new, on_every_path)
                value = at_run_time(new) or UNKNOWN
                carried[name] = Number(value.dtype) if isinstance(value, Number) else value, node
        for name, (value, node) in carried.items():
            self.bind(name, value, node)
            if self.walk.holds(value, BINDING):  # a tensor that is carried out takes its binding along
                self.walk.store(value, BINDING, None)

    def check_change(self, region: Region, name: str, new: Any, on_every_path: bool) -> None:
        """Whether pyasc can carry a name's new value out of a region."""
        node, old = region.assigned[name], region.entry[name]
        if old is UNKNOWN or new is UNKNOWN:
            return
        if isinstance(old, int | float) and (isinstance(new, Number) or not on_every_path):
            self.report(node, rules.CHANGED_CONSTANT, name)
        elif isinstance(old, Number) and isinstance(new, int | float):
            self.report(node, rules.RUN_TIME_TO_CONSTANT, name)
        elif at_run_time(old) is None or at_run_time(new) is None or differ(at_run_time(old), at_run_time(new)):
            self.report(node, rules.RETYPED, name)
        elif region.counter and new is region.counter[1] and name != region.counter[0]:
            self.report(node, rules.KEPT_COUNTER, region.counter[0])
        elif region.loop:  # pyasc replaces every use of the value at the loop's start, under whatever name
            self.check_copy(region, name, new)
            for other in sorted(region.read - {name}):
                if other in region.assigned and isinstance(new, Number) and region.entry.get(other) is new:
                    self.report(node, rules.STALE_COPY, other)
                if region.entry.get(other) is old:
                    self.report(node, rules.SHARED_START, phrase("two-names", name=name, other=other))

    def check_copy(self, region: Region, name: str, new: Any) -> None:
        """At the end of a turn the generated code assigns the loop's variables one by one, in the order of a set."""
        starts = {id(region.entry[other]): other for other in region.assigned if other in region.entry}
        while isinstance(new, Number) and id(new) not in starts and (new := new.same_as):
            if starts.get(id(new), name) != name:
                self.report(region.assigned[name], rules.UNORDERED_COPY, starts[id(new)])
