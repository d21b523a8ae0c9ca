"""Recompiles a kernel so that its run-time arithmetic is the device's. File, lines and names stay the author's.

An expression is *constant* if pyasc would work it out in Python while translating; those are left alone. Each other
operation becomes a quick test for two small ints, with `scalars.operate` for all the rest.
"""

import ast
import copy
import functools
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from enum import Enum, EnumType
from itertools import compress
from types import CellType, CodeType, FunctionType
from typing import Any

from npusim.asc.python import effects, loops, scalars, turns
from npusim.asc.python.assumptions import Assumptions
from npusim.asc.python.fragments import (
    HELPERS,
    as_constant,
    between,
    call,
    count,
    if_bound,
    is_boxed,
    ledger,
    load,
    may_hold_terms,
    start_of,
    take_over,
)
from npusim.asc.python.names import Names
from npusim.asc.python.scalars import SMALL

OPERATORS: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv", ast.Mod: "mod"},
    **{
        ast.LShift: "lshift",
        ast.RShift: "rshift",
        ast.BitAnd: "and",
        ast.BitOr: "or",
        ast.BitXor: "xor",
        ast.Pow: "pow",
    },
    **{ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne"},
}
EXTREMES = {"lt": "min", "le": "min", "gt": "max", "ge": "max"}
NUMBER_METHODS = ("ceildiv", "cast", "logical_and", "logical_or", "dtype")


def recompile(
    function: FunctionType,
    definition: ast.FunctionDef,
    constants: set[str],
    at_run_time: Callable[[Any], bool],
    assumptions: Assumptions,
    long_range: Callable[..., Iterable[Any]],
) -> tuple[FunctionType, effects.Traits]:
    """`constants` names the ConstExpr parameters; `at_run_time` tells the callees whose results are not constant.

    `long_range(body, *bounds)` stands for `range` in a loop whose turns might be skipped.
    The result is good for as long as the `assumptions` hold.
    """
    code = function.__code__
    rewriter = _Rewriter(function, definition, set(constants), at_run_time, assumptions)
    cells = rewriter.cells
    cells |= {name: CellType(helper) for name, helper in (HELPERS | {".long_range": long_range}).items()}
    inner = copy.deepcopy(definition)
    traits = effects.survey(inner.body, rewriter)
    effects.note_defaults(traits, function)
    start, inner.body = start_of(inner.body[0]), rewriter.block(inner.body)
    entry = [as_constant(name) for name in sorted(constants & rewriter.locals)]
    if traits.attributes or traits.outer:
        cells[".traits"] = CellType(traits)
        enter = ast.Attribute(ledger("entered", ast.Load()), "add", ast.Load())
        entry.append(ast.Expr(ast.Call(enter, [load(".traits")], [])))
    inner.body[:0] = [ast.copy_location(statement, start) for statement in entry]
    vars(inner).update(name=".kernel", decorator_list=[], type_params=[])  # those of `def f[T]` are among the cells
    outer = ast.parse("def outer(): pass").body[0]
    assert isinstance(outer, ast.FunctionDef)
    outer.args.args, outer.body = [ast.arg(name) for name in cells], [inner]
    module = compile(ast.fix_missing_locations(ast.Module([outer], [])), code.co_filename, "exec", dont_inherit=True)
    new = _code_named(_code_named(module, "outer"), ".kernel")
    new = new.replace(co_name=code.co_name, co_qualname=code.co_qualname, co_consts=(*new.co_consts, effects.REWRITTEN))
    result = FunctionType(
        new, function.__globals__, None, function.__defaults__, tuple(cells[n] for n in new.co_freevars)
    )
    result.__kwdefaults__ = function.__kwdefaults__
    return result, traits


def _code_named(parent: CodeType, name: str) -> CodeType:
    return next(code for code in parent.co_consts if isinstance(code, CodeType) and code.co_name == name)


def _assigned(nodes: Iterable[ast.AST]) -> set[str]:
    names = (part for node in nodes for part in ast.walk(node) if isinstance(part, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


class _Rewriter(ast.NodeTransformer, Names):
    def __init__(
        self,
        function: FunctionType,
        definition: ast.FunctionDef,
        constants: set[str],
        at_run_time: Callable[[Any], bool],
        assumptions: Assumptions,
    ) -> None:
        Names.__init__(self, function, assumptions)
        self.definition, self.at_run_time = definition, at_run_time
        self.constants = constants
        """The local names that are constant at this point."""
        self.depth = 0
        self.nested = self.escapes = False
        self.in_place: ast.expr | None = None
        """The operation of the last augmented assignment."""

    def small(self, node: ast.expr) -> bool:
        value = node.value if isinstance(node, ast.Constant) else self.resolve(node)
        return type(value) is int and abs(value) <= SMALL

    def constant(self, node: ast.AST) -> bool:
        match node:
            case ast.Name(id=name):
                return name in self.constants or name not in self.locals
            case ast.Attribute(attr="dtype" | "shape") | ast.Compare(ops=[ast.Is() | ast.IsNot()]):
                return True
            case ast.Call(func=callee) if any(self.resolve(callee) is pure for pure in (len, isinstance)):
                return True
            case ast.Call(func=callee) if self.at_run_time(self.resolve(callee)):
                return False
            case ast.IfExp():  # pyasc makes a run-time number of it, even where the condition is a constant
                return False
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp() | ast.Lambda():
                with self.scope(node):
                    return all(map(self.constant, ast.iter_child_nodes(node)))
        return all(map(self.constant, ast.iter_child_nodes(node)))

    @contextmanager
    def scope(self, node: ast.AST) -> Iterator[None]:
        """pyasc has no inner scopes. Here their own names are run-time ones, unless they run over constants."""
        saved = self.nested, self.locals, self.constants
        own = _assigned([node]) | {part.arg for part in ast.walk(node) if isinstance(part, ast.arg)}
        self.nested, self.locals, self.constants = True, self.locals | own, self.constants - own
        for loop in getattr(node, "generators", ()):
            self.bind(loop.target, self.constant(loop.iter))
        yield
        self.nested, self.locals, self.constants = saved

    def block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        block: list[ast.stmt] = []
        outer = self.escapes
        for statement in statements:
            for counter, trait in (("effects", "has_effect"), ("escapes", "escapes")):
                if getattr(statement, trait, False):
                    block.append(ast.copy_location(count(counter), start_of(statement)))
            self.escapes = getattr(statement, "escapes", outer) or self.nested
            if self.escapes and isinstance(statement, ast.For | ast.While) and not self.is_over_range(statement):
                vars(statement.body[0]).update(escapes=True)  # its head runs again before each turn
            parts = self.visit(statement)
            block += parts if isinstance(parts, list) else [parts]
        self.escapes = outer
        return block

    def visit_Name(self, node: ast.Name) -> ast.AST:
        """Code that is not ours must never meet a term."""
        if self.escapes and isinstance(node.ctx, ast.Load) and not self.constant(node):
            return ast.copy_location(ast.IfExp(ledger("leads", ast.Load()), call(".pinned", node), node), node)
        return node

    def operand(self, node: ast.expr, reader: str | None = None) -> ast.expr:
        """Visit one whose taker does not follow terms; or does if the method in the variable `reader` is ours."""
        if isinstance(node, ast.Tuple):
            node.elts = [*map(self.operand, node.elts)]
            return node
        if isinstance(node, ast.Starred):
            node.value = self.operand(node.value)
            return node
        if self.escapes or isinstance(node, ast.Slice) or self.constant(node):
            return self.visit(node)
        first = value = self.visit(node)
        if not isinstance(value, ast.Name):
            first, value = ast.NamedExpr(ast.Name(".operand", ast.Store()), value), load(".operand")
        plain = call(".index_for", load(reader), value) if reader else call(".pinned", value)
        return ast.copy_location(ast.IfExp(may_hold_terms(first), plain, value), node)

    def visit_List(self, node: ast.List) -> ast.AST:
        node.elts = [*map(self.operand if isinstance(node.ctx, ast.Load) else self.visit, node.elts)]
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        node.value, node.slice = self.visit(node.value), self.operand(node.slice)
        return node

    def bind(self, target: ast.expr, constant: bool) -> None:
        if isinstance(target, ast.Subscript | ast.Attribute) and not constant:
            self.bind(target.value, False)
        elif isinstance(target, ast.Name):
            (self.constants.add if constant else self.constants.discard)(target.id)
        elif isinstance(target, ast.Tuple | ast.List):
            for part in target.elts:
                self.bind(part, constant)

    def visit_Assign(self, node: ast.Assign | ast.AnnAssign) -> ast.AST:
        bindings: list[tuple[ast.expr, bool]] = []
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            if isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple):
                bindings += zip(target.elts, map(self.constant, node.value.elts), strict=False)
            else:
                bindings.append((target, node.value is not None and self.constant(node.value)))
        self.generic_visit(node)
        for binding in bindings:
            self.bind(*binding)
        return node

    visit_AnnAssign = visit_Assign

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST | list[ast.stmt]:
        if type(node.op) not in OPERATORS or self.constant(node):
            return self.generic_visit(node)
        steps: list[ast.stmt] = []
        for field in ("value", "slice"):  # the target is written out twice, but its calls must be made once
            part = getattr(node.target, field, None)
            if part and not isinstance(part, ast.Slice) and any(isinstance(n, ast.Call) for n in ast.walk(part)):
                self.locals.add(name := f".{field}")
                steps.append(ast.copy_location(ast.Assign([ast.Name(name, ast.Store())], part), part))
                setattr(node.target, field, ast.copy_location(load(name), part))
        old = copy.deepcopy(node.target)
        old.ctx = ast.Load()
        value = ast.copy_location(ast.BinOp(old, node.op, node.value), node)
        self.in_place = value
        return self.block([*steps, ast.copy_location(ast.Assign([node.target], value), node)])

    def visit_If(self, node: ast.If) -> ast.AST:
        before, decided = set(self.constants), self.constant(node.test)
        changed = set() if decided else _assigned([node]) & before
        node.test, node.body = self.visit(node.test), self.block(node.body)
        taken, self.constants = self.constants, before
        node.orelse = self.block(node.orelse)
        unset = _assigned(node.body) ^ _assigned(node.orelse)  # a name that one branch alone gives keeps its nature
        other, self.constants = (
            self.constants,
            (taken & self.constants | (taken | self.constants) & unset - before) - changed,
        )
        for branch, own in ((node.body, taken), (node.orelse, other)):
            start = start_of(branch[0] if branch else node)
            branch[:0] = [
                ast.copy_location(if_bound(as_constant(name)), start) for name in sorted(self.constants - own)
            ]
        return node

    def is_over_range(self, loop: ast.For | ast.While) -> bool:
        turns = getattr(loop, "iter", None)
        return isinstance(turns, ast.Call) and self.resolve(turns.func) in (range, loops.range)

    def visit_For(self, node: ast.For) -> ast.AST:
        callee = ast.unparse(node.iter.func) if isinstance(node.iter, ast.Call) else ""
        unrolled = self.constant(node.iter) and callee.rpartition(".")[2] != "range"
        is_scalar, body, counts = False, None, False
        if isinstance(node.iter, ast.Call) and self.is_over_range(node):
            counts = callee.rpartition(".")[2] == "range"
            inside = (part for statement in node.body for part in ast.walk(statement))
            is_scalar = not unrolled and not any(isinstance(part, ast.Call | ast.Break | ast.Return) for part in inside)
            if counts and not (unrolled or self.nested or node.iter.keywords):
                body = turns.body_of(node, self.definition, self, self.constants)
            steps = node.iter.args[2:]
            node.iter.args[2:] = [s if self.constant(s) else ast.copy_location(call(".step", s), s) for s in steps]
        node.iter = self.generic_visit(node.iter) if counts and not is_scalar else self.visit(node.iter)  # type: ignore[assignment]
        if isinstance(node.iter, ast.Call) and body:
            self.cells[name := f".body{node.lineno}"] = CellType(body)
            node.iter.func = ast.copy_location(load(".long_range"), node.iter.func)
            node.iter.args.insert(0, ast.copy_location(load(name), node.iter.func))
        elif isinstance(node.iter, ast.Call) and (counts or (callee == "range" and "range" not in self.locals)):
            node.iter.func = ast.copy_location(load(".range"), node.iter.func)
        if is_scalar:
            node.iter = ast.copy_location(call(".timed", node.iter), node.iter)
        self.bind(node.target, unrolled)
        if unrolled:  # a dry run finds the names that stop being constant on the way round
            before = set(self.constants)
            self.block(copy.deepcopy(node.body))
            self.constants &= before
        else:
            self.constants -= _assigned(node.body)
        entering = set(self.constants)
        start, node.body, node.orelse = start_of(node.body[0]), self.block(node.body), self.block(node.orelse)
        if body:
            node.body.insert(0, ast.copy_location(take_over(body), start))
        self.constants &= entering
        return node

    def visit_While(self, node: ast.While) -> list[ast.stmt]:
        self.constants -= _assigned(node.body)
        entering, watch = set(self.constants), f".watch{node.lineno}"
        turn = ast.copy_location(call(watch), node.test)
        node.test = ast.copy_location(ast.BoolOp(ast.And(), [turn, self.visit(node.test)]), node.test)
        node.body, node.orelse = self.block(node.body), self.block(node.orelse)
        self.constants &= entering
        return [ast.copy_location(ast.Assign([ast.Name(watch, ast.Store())], call(".Watch")), node.test), node]

    def visit_With(self, node: ast.With) -> ast.AST:
        """`with matmul.iterate() as count:` is a loop."""
        match node.items:
            case [ast.withitem(ast.Call(func=ast.Attribute(attr="iterate")) as turns, count)]:
                loop = ast.For(count or ast.Name(".count", ast.Store()), turns, node.body, [])
                return self.visit_For(ast.copy_location(loop, node))
        self.constants -= _assigned(node.items)
        return self.generic_visit(node)

    def visit_match_case(self, node: ast.match_case) -> ast.AST:
        """Its pattern may hold nothing but literals and dotted names."""
        node.guard, node.body = node.guard and self.visit(node.guard), self.block(node.body)
        return node

    def visit_scope(self, node: ast.AST) -> ast.AST:
        with self.scope(node):
            return self.generic_visit(node)

    visit_FunctionDef = visit_Lambda = visit_ClassDef = visit_scope
    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_scope

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if isinstance(node.ctx, ast.Load) and isinstance(self.resolve(node.value), EnumType):
            if isinstance(member := self.resolve(node), Enum):  # looking one up takes as long as three calls
                self.cells[name := f".{ast.unparse(node)}"] = CellType(member)
                return ast.copy_location(load(name), node)
        box = node.attr in NUMBER_METHODS and isinstance(node.ctx, ast.Load) and not self.constant(node.value)
        self.generic_visit(node)
        if box:
            node.value = ast.copy_location(call(".boxed", node.value), node.value)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        callee = self.resolve(node.func)
        is_helper, reads = effects.is_helper(callee), getattr(node.func, "attr", "") == "get_value"
        is_arithmetic = any(callee is each for each in (scalars.number, scalars.loop_step))
        if callee is scalars.ceildiv and len(node.args) == 2 and not self.constant(node):
            is_arithmetic = True
            node.args.append(ast.Constant(self.constant(node.args[0])))
            node.func = ast.copy_location(load(".ceildiv"), node.func)
        reader = f".reader{node.lineno}.{node.col_offset}" if reads and not self.escapes else None
        follows = is_helper or is_arithmetic or effects.is_plain_struct(callee)
        visit = self.visit if follows else functools.partial(self.operand, reader=reader)
        node.func, node.args = self.visit(node.func), [*map(visit, node.args)]
        if reader:
            node.func = ast.copy_location(ast.NamedExpr(ast.Name(reader, ast.Store()), node.func), node.func)
        for keyword in node.keywords:
            keyword.value = visit(keyword.value)
        if is_helper and not self.nested:
            node.func = ast.copy_location(ast.Attribute(node.func, "_direct", ast.Load()), node.func)
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        if self.constant(node.values[0]):
            return self.generic_visit(node)
        deciding = ast.Constant(isinstance(node.op, ast.Or))
        values = map(self.visit, node.values)
        return functools.reduce(lambda a, b: ast.copy_location(call(".logical", deciding, a, b), node), values)

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        match node:
            case ast.IfExp(ast.Compare(ast.Name(a) as left, [op], [ast.Name(b) as right]), ast.Name(c), ast.Name(d)):
                test, is_free = OPERATORS.get(type(op), ""), not (self.escapes or self.constant(left))
                if (a, b) == (c, d) and test in EXTREMES and is_free:
                    choice = call(".chosen", ast.Constant(EXTREMES[test]), ast.Constant(test), left, right)
                    has_box = ast.BoolOp(ast.Or(), [is_boxed(left), is_boxed(right)])
                    is_traced = ast.BoolOp(ast.And(), [ledger("leads", ast.Load()), has_box])
                    self.generic_visit(node)
                    return ast.copy_location(ast.IfExp(is_traced, choice, node), node)
        return self.generic_visit(node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        return self.operation(node, node.op, node.left, node.right)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.USub) and not self.constant(node):
            return self.operation(node, ast.Mult(), node.operand, ast.Constant(-1))
        return self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        if len(node.ops) == 1 and type(node.ops[0]) in OPERATORS:
            return self.operation(node, node.ops[0], node.left, node.comparators[0])
        node.left, node.comparators = self.operand(node.left), [*map(self.operand, node.comparators)]
        return node

    def operation(self, node: ast.expr, op: ast.operator | ast.cmpop, left: ast.expr, right: ast.expr) -> ast.AST:
        if type(op) not in OPERATORS or self.constant(node):
            return self.generic_visit(node)
        name, left_is_constant = OPERATORS[type(op)], ast.Constant(self.constant(left))
        helper = ".update" if node is self.in_place else ".operate"
        may_be_wide = [self.constant(operand) and not self.small(operand) for operand in (left, right)]
        self.depth += 1
        operands = [self.visit(left), self.visit(right)]
        self.depth -= 1
        if self.nested or name == "pow":  # an inner scope cannot always have temporaries
            return ast.copy_location(call(helper, ast.Constant(name), *operands, left_is_constant), node)
        types = []
        for i, operand in enumerate(operands):
            if not isinstance(operand, ast.Name | ast.Constant):
                operands[i] = load(f".{self.depth}.{i}")
                operand = ast.NamedExpr(ast.Name(f".{self.depth}.{i}", ast.Store()), operand)
            if not (isinstance(operand, ast.Constant) and type(operand.value) is int):
                types.append(call(".type", operand))
        a, b = operands
        tests: list[ast.expr] = [ast.Compare(types[0], [ast.Is()] * len(types), [*types[1:], load(".int")])]
        quick: ast.expr
        if isinstance(op, ast.cmpop | ast.Div | ast.FloorDiv | ast.Mod | ast.RShift):  # the result would not show it
            tests += [between(-SMALL, operand, SMALL) for operand in compress(operands, may_be_wide)]
        if isinstance(op, ast.cmpop):
            quick = ast.Compare(a, [op], [b])
        elif name in ("truediv", "floordiv", "mod"):
            tests.append(ast.Compare(a, [ast.GtE(), ast.Lt()], [ast.Constant(0), b]))
            quick = ast.BinOp(a, ast.Mod() if name == "mod" else ast.FloorDiv(), b)
        else:
            tests += [between(0, b, 31)] * name.endswith("shift")
            tests.append(between(-SMALL, ast.NamedExpr(ast.Name(".result", ast.Store()), ast.BinOp(a, op, b)), SMALL))
            quick = load(".result")
        slow = call(helper, ast.Constant(name), a, b, left_is_constant)
        return ast.copy_location(ast.IfExp(ast.BoolOp(ast.And(), tests) if tests[1:] else tests[0], quick, slow), node)
