"""The pieces of syntax that the rewriter puts into a kernel, and the helpers that they name."""

import ast
from typing import Any

from npusim.asc.python import effects, loops, scalars, structs, turns
from npusim.asc.python.assumptions import is_ours


def _index_for(method: Any, index: Any) -> Any:
    """Our `get_value` follows terms, and an author's does not."""
    return index if is_ours(method) else structs.pinned(index)


# Names that no author can write, for what the new code needs.
HELPERS = {
    ".type": type,
    ".int": int,
    ".isinstance": isinstance,
    ".BOXES": structs.BOXES,
    ".NameError": NameError,
    ".index_for": _index_for,
    ".Scalar": scalars.Scalar,
    ".without_drift": scalars.without_drift,
    ".pinned": structs.pinned,
    ".chosen": scalars.chosen,
    ".operate": scalars.operate,
    ".update": scalars.update,
    ".logical": scalars.logical,
    ".ceildiv": scalars.ceildiv_at_run_time,
    ".boxed": scalars.boxed,
    ".step": scalars.loop_step,
    ".range": loops.traced_range,
    ".Turn": turns.Turn,
    ".timed": loops.timed,
    ".Watch": loops.Watch,
    ".ledger": effects.LEDGER,
}


def start_of(statement: ast.stmt) -> ast.stmt:
    """The place of what we put before a statement, so that a debugger stops at no other line."""
    line, column = statement.lineno, statement.col_offset
    return ast.Pass(lineno=line, col_offset=column, end_lineno=line, end_col_offset=column)


def load(name: str) -> ast.expr:
    return ast.Name(name, ast.Load())


def call(helper: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(load(helper), list(arguments), [])


def ledger(field: str, context: ast.expr_context) -> ast.Attribute:
    return ast.Attribute(load(".ledger"), field, context)


def is_boxed(value: ast.expr) -> ast.expr:
    return ast.Compare(call(".type", value), [ast.Is()], [load(".Scalar")])


def may_hold_terms(value: ast.expr) -> ast.expr:
    return ast.BoolOp(ast.And(), [call(".isinstance", value, load(".BOXES")), ledger("leads", ast.Load())])


def as_constant(name: str) -> ast.stmt:
    """For a variable whose arithmetic Python does from here on, although it may have a drift or terms."""
    still = ast.Assign([ast.Name(name, ast.Store())], call(".pinned", call(".without_drift", load(name))))
    return ast.If(ast.BoolOp(ast.Or(), [is_boxed(load(name)), may_hold_terms(load(name))]), [still], [])


def if_bound(statement: ast.stmt) -> ast.stmt:
    return ast.Try([statement], [ast.ExceptHandler(load(".NameError"), None, [ast.Pass()])], [], [])


def count(counter: str) -> ast.stmt:
    return ast.AugAssign(ledger(counter, ast.Store()), ast.Add(), ast.Constant(1))


def take_over(body: turns.Body) -> ast.stmt:
    """The first statement of a loop whose counter may come as a Turn."""
    turn = load(body.counter)

    def assign(name: str) -> ast.stmt:
        return ast.Assign([ast.Name(name, ast.Store())], ast.Subscript(turn, ast.Constant(name), ast.Load()))

    others = [ast.If(ast.Compare(ast.Constant(name), [ast.In()], [turn]), [assign(name)], []) for name in body.run_time]
    is_turn = ast.Compare(call(".type", turn), [ast.Is()], [load(".Turn")])
    done = ast.If(ast.Attribute(turn, "is_done", ast.Load()), [assign(body.counter), ast.Continue()], [])
    return ast.If(is_turn, [*others, done, assign(body.counter)], [])


def between(low: int, value: ast.expr, high: int) -> ast.expr:
    return ast.Compare(ast.Constant(low), [ast.LtE(), ast.LtE()], [value, ast.Constant(high)])
