"""What one turn of a loop takes over from the turns before it."""

import ast
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from npusim.asc.python.effects import Traits, survey
from npusim.asc.python.names import Names


class Body(NamedTuple):
    """That of a loop whose turns might be skipped."""

    counter: str
    inputs: list[str]
    """The variables that a turn can read before it has assigned them."""
    carried: list[str]
    """Those of them that it may assign."""
    run_time: list[str]
    """Those of them that are no constants."""
    leaves_variables: bool
    """Whether code after the loop may read a variable that its last turn has assigned."""
    traits: Traits


class Turn(dict[str, Any]):
    """In place of a loop's counter: the values that it and other variables are to have for this turn."""

    is_done = False
    """Whether its records have been issued, so that only those assignments are left."""


def body_of(loop: ast.For, function: ast.FunctionDef, names: Names, constants: set[str]) -> Body | None:
    """None for a loop that cannot repeat itself, may end early, or could leave its counter in a variable."""
    nodes = [node for statement in loop.body for node in ast.walk(statement)]
    traits = survey(loop.body, names)
    if traits.always_has_effect or not traits.calls or not isinstance(loop.target, ast.Name):
        return None
    if any(isinstance(node, ast.Break | ast.Continue | ast.Return) for node in nodes):
        return None
    inputs, certain = _flow(loop.body, {loop.target.id}, lambda node: True)
    kept = _names(loop.body, ast.Store) - (certain - inputs)
    start, end = loop.lineno, loop.end_lineno or loop.lineno
    later = [statement for statement in function.body if (statement.end_lineno or 0) >= start]
    read_later, _ = _flow(later, set(), lambda node: node.lineno > end, loop)
    if kept & read_later or _names([loop], ast.Store) & names.shared:
        return None
    own, assigned = sorted(inputs & names.locals), _names(loop.body, ast.Store)
    run_time = [name for name in own if name in assigned or name not in constants]
    carried = [name for name in own if name in assigned]
    return Body(loop.target.id, own, carried, run_time, bool(assigned & read_later), traits)


def _names(nodes: Iterable[ast.AST], context: type) -> set[str]:
    found = (part for node in nodes for part in ast.walk(node) if isinstance(part, ast.Name))
    return {name.id for name in found if isinstance(name.ctx, context)}


def _flow(
    statements: list[ast.stmt], assigned: set[str], counts: Callable[[ast.stmt], bool], without: ast.For | None = None
) -> tuple[set[str], set[str]]:
    """The names that may be read before they are assigned, and those that are sure to be assigned at the end."""
    read = set[str]()
    for statement in statements:
        if without and (statement.lineno, statement.col_offset) == (without.lineno, without.col_offset):
            read |= _names([without.iter, *without.orelse], ast.Load) - assigned
        elif isinstance(statement, ast.If | ast.For):
            head = statement.test if isinstance(statement, ast.If) else statement.iter
            counter = _names([statement.target], ast.Store) if isinstance(statement, ast.For) else set()
            inside, taken = _flow(statement.body, assigned | counter, counts, without)
            beside, other = _flow(statement.orelse, assigned, counts, without)
            read |= _names([head], ast.Load) - assigned | inside | beside
            assigned = taken & other - (counter - assigned)
        else:
            updated = [statement.target] if isinstance(statement, ast.AugAssign) else []
            read |= (_names([statement], ast.Load) | _names(updated, ast.Store)) - assigned
            if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value and counts(statement):
                targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
                assigned = assigned | _names(targets, ast.Store)
    return read, assigned
