"""Recompiles a kernel so that its run-time arithmetic is the device's. File, lines and names stay the author's.

An expression is *constant* if pyasc would work it out in Python while translating; those are left alone. Each other
operation becomes a quick test for two small ints, with `scalars.operate` for all the rest.
"""

import ast
import builtins
import copy
import functools
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from enum import Enum, EnumType
from itertools import compress
from types import CellType, CodeType, FunctionType
from typing import Any

from npusim.asc.python import effects, loops, scalars, turns
from npusim.asc.python.assumptions import ABSENT, Assumptions, read_now
from npusim.asc.python.scalars import SMALL

# Names that no author can write, for what the new code needs.
HELPERS = {
    ".type": type,
    ".int": int,
    ".Scalar": scalars.Scalar,
    ".without_drift": scalars.without_drift,
    ".operate": scalars.operate,
    ".update": scalars.update,
    ".logical": scalars.logical,
    ".ceildiv": scalars.ceildiv_at_run_time,
    ".boxed": scalars.boxed,
    ".step": scalars.loop_step,
    ".range": loops.range,
    ".timed": loops.timed,
    ".Watch": loops.Watch,
    ".ledger": effects.LEDGER,
}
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
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    cells |= {name: CellType(helper) for name, helper in (HELPERS | {".long_range": long_range}).items()}
    inner = copy.deepcopy(definition)
    rewriter = _Rewriter(function, definition, cells, set(constants), at_run_time, assumptions)
    traits = effects.survey(inner.body, rewriter)
    effects.note_defaults(traits, function)
    start, inner.body = _start(inner.body[0]), rewriter.block(inner.body)
    entry = [_without_drift(name) for name in sorted(constants & rewriter.locals)]
    if traits.attributes or traits.outer:
        cells[".traits"] = CellType(traits)
        enter = ast.Attribute(ast.Attribute(_load(".ledger"), "entered", ast.Load()), "add", ast.Load())
        entry.append(ast.Expr(ast.Call(enter, [_load(".traits")], [])))
    inner.body[:0] = [ast.copy_location(statement, start) for statement in entry]
    vars(inner).update(name=".kernel", decorator_list=[], type_params=[])  # those of `def f[T]` are among the cells
    outer = ast.parse("def outer(): pass").body[0]
    assert isinstance(outer, ast.FunctionDef)
    outer.args.args, outer.body = [ast.arg(name) for name in cells], [inner]
    module = compile(ast.fix_missing_locations(ast.Module([outer], [])), code.co_filename, "exec", dont_inherit=True)
    new = _code_named(_code_named(module, "outer"), ".kernel").replace(
        co_name=code.co_name, co_qualname=code.co_qualname
    )
    result = FunctionType(
        new, function.__globals__, None, function.__defaults__, tuple(cells[n] for n in new.co_freevars)
    )
    result.__kwdefaults__ = function.__kwdefaults__
    return result, traits


def _code_named(parent: CodeType, name: str) -> CodeType:
    return next(code for code in parent.co_consts if isinstance(code, CodeType) and code.co_name == name)


def _start(statement: ast.stmt) -> ast.stmt:
    """The place of what we put before a statement, so that a debugger stops at no other line."""
    line, column = statement.lineno, statement.col_offset
    return ast.Pass(lineno=line, col_offset=column, end_lineno=line, end_col_offset=column)


def _load(name: str) -> ast.expr:
    return ast.Name(name, ast.Load())


def _call(helper: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(_load(helper), list(arguments), [])


def _without_drift(name: str) -> ast.stmt:
    """Python does the arithmetic of a ConstExpr parameter, even one that was given a loop's counter."""
    is_boxed = ast.Compare(_call(".type", _load(name)), [ast.Is()], [_load(".Scalar")])
    return ast.If(is_boxed, [ast.Assign([ast.Name(name, ast.Store())], _call(".without_drift", _load(name)))], [])


def _between(low: int, value: ast.expr, high: int) -> ast.expr:
    return ast.Compare(ast.Constant(low), [ast.LtE(), ast.LtE()], [value, ast.Constant(high)])


def _assigned(nodes: Iterable[ast.AST]) -> set[str]:
    names = (part for node in nodes for part in ast.walk(node) if isinstance(part, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


class _Rewriter(ast.NodeTransformer):
    def __init__(
        self,
        function: FunctionType,
        definition: ast.FunctionDef,
        cells: dict[str, CellType],
        constants: set[str],
        at_run_time: Callable[[Any], bool],
        assumptions: Assumptions,
    ) -> None:
        self.read, self.definition = assumptions.read, definition
        self.globals, self.cells, self.at_run_time = function.__globals__, cells, at_run_time
        self.locals = {*function.__code__.co_varnames, *function.__code__.co_cellvars}
        self.constants = constants
        """The local names that are constant at this point."""
        self.depth = 0
        self.nested = False
        self.in_place: ast.expr | None = None
        """The operation of the last augmented assignment."""

    def resolve(self, node: ast.expr) -> Any:
        """The object behind a global name or its attributes."""
        if isinstance(node, ast.Attribute):
            base = self.resolve(node.value)
            return ABSENT if base is ABSENT or type(base) is dict else self.read(base, node.attr)
        if not isinstance(node, ast.Name) or node.id in self.locals:
            return ABSENT
        if node.id in self.cells:
            return self.read(self.cells[node.id], "cell_contents")
        value = self.read(self.globals, node.id)
        return getattr(builtins, node.id, ABSENT) if value is ABSENT else value

    def reader(self, node: ast.Name) -> Callable[[], Any]:
        """What gives the value that a global name has then."""
        if node.id in self.cells:
            return functools.partial(read_now, self.cells[node.id], "cell_contents")
        return functools.partial(self.globals.get, node.id, ABSENT)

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
        for statement in statements:
            if getattr(statement, "has_effect", False):
                count = ast.AugAssign(
                    ast.Attribute(_load(".ledger"), "effects", ast.Store()), ast.Add(), ast.Constant(1)
                )
                block.append(ast.copy_location(count, _start(statement)))
            parts = self.visit(statement)
            block += parts if isinstance(parts, list) else [parts]
        return block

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
                setattr(node.target, field, ast.copy_location(_load(name), part))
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
        self.constants = (taken & self.constants | (taken | self.constants) & unset - before) - changed
        return node

    def visit_For(self, node: ast.For) -> ast.AST:
        callee = ast.unparse(node.iter.func) if isinstance(node.iter, ast.Call) else ""
        unrolled = self.constant(node.iter) and callee.rpartition(".")[2] != "range"
        is_scalar, body = False, None
        if isinstance(node.iter, ast.Call) and self.resolve(node.iter.func) in (range, loops.range):
            inside = (part for statement in node.body for part in ast.walk(statement))
            is_scalar = not unrolled and not any(isinstance(part, ast.Call | ast.Break | ast.Return) for part in inside)
            if not (unrolled or self.nested or node.iter.keywords) and callee.rpartition(".")[2] == "range":
                body = turns.body_of(node, self.definition, self)
            steps = node.iter.args[2:]
            node.iter.args[2:] = [s if self.constant(s) else ast.copy_location(_call(".step", s), s) for s in steps]
        node.iter = self.visit(node.iter)
        if isinstance(node.iter, ast.Call) and body:
            self.cells[name := f".body{node.lineno}"] = CellType(body)
            node.iter.func = ast.copy_location(_load(".long_range"), node.iter.func)
            node.iter.args.insert(0, ast.copy_location(_load(name), node.iter.func))
        elif isinstance(node.iter, ast.Call) and callee == "range" and "range" not in self.locals:
            node.iter.func = ast.copy_location(_load(".range"), node.iter.func)
        if is_scalar:
            node.iter = ast.copy_location(_call(".timed", node.iter), node.iter)
        self.bind(node.target, unrolled)
        if unrolled:  # a dry run finds the names that stop being constant on the way round
            before = set(self.constants)
            self.block(copy.deepcopy(node.body))
            self.constants &= before
        else:
            self.constants -= _assigned(node.body)
        entering = set(self.constants)
        node.body, node.orelse = self.block(node.body), self.block(node.orelse)
        self.constants &= entering
        return node

    def visit_While(self, node: ast.While) -> list[ast.stmt]:
        self.constants -= _assigned(node.body)
        entering, watch = set(self.constants), f".watch{node.lineno}"
        turn = ast.copy_location(_call(watch), node.test)
        node.test = ast.copy_location(ast.BoolOp(ast.And(), [turn, self.visit(node.test)]), node.test)
        node.body, node.orelse = self.block(node.body), self.block(node.orelse)
        self.constants &= entering
        return [ast.copy_location(ast.Assign([ast.Name(watch, ast.Store())], _call(".Watch")), node.test), node]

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
                return ast.copy_location(_load(name), node)
        box = node.attr in NUMBER_METHODS and isinstance(node.ctx, ast.Load) and not self.constant(node.value)
        self.generic_visit(node)
        if box:
            node.value = ast.copy_location(_call(".boxed", node.value), node.value)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if self.resolve(node.func) is scalars.ceildiv and len(node.args) == 2 and not self.constant(node):
            node.args.append(ast.Constant(self.constant(node.args[0])))
            node.func = ast.copy_location(_load(".ceildiv"), node.func)
        is_helper = effects.is_helper(self.resolve(node.func))
        self.generic_visit(node)
        if is_helper:
            node.func = ast.copy_location(ast.Attribute(node.func, "_direct", ast.Load()), node.func)
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        if self.constant(node.values[0]):
            return self.generic_visit(node)
        deciding = ast.Constant(isinstance(node.op, ast.Or))
        values = map(self.visit, node.values)
        return functools.reduce(lambda a, b: ast.copy_location(_call(".logical", deciding, a, b), node), values)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        return self.operation(node, node.op, node.left, node.right)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.USub) and not self.constant(node):
            return self.operation(node, ast.Mult(), node.operand, ast.Constant(-1))
        return self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        return (
            self.operation(node, node.ops[0], node.left, node.comparators[0])
            if len(node.ops) == 1
            else self.generic_visit(node)
        )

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
            return ast.copy_location(_call(helper, ast.Constant(name), *operands, left_is_constant), node)
        types = []
        for i, operand in enumerate(operands):
            if not isinstance(operand, ast.Name | ast.Constant):
                operands[i] = _load(f".{self.depth}.{i}")
                operand = ast.NamedExpr(ast.Name(f".{self.depth}.{i}", ast.Store()), operand)
            if not (isinstance(operand, ast.Constant) and type(operand.value) is int):
                types.append(_call(".type", operand))
        a, b = operands
        tests: list[ast.expr] = [ast.Compare(types[0], [ast.Is()] * len(types), [*types[1:], _load(".int")])]
        quick: ast.expr
        if isinstance(op, ast.cmpop | ast.Div | ast.FloorDiv | ast.Mod | ast.RShift):  # the result would not show it
            tests += [_between(-SMALL, operand, SMALL) for operand in compress(operands, may_be_wide)]
        if isinstance(op, ast.cmpop):
            quick = ast.Compare(a, [op], [b])
        elif name in ("truediv", "floordiv", "mod"):
            tests.append(ast.Compare(a, [ast.GtE(), ast.Lt()], [ast.Constant(0), b]))
            quick = ast.BinOp(a, ast.Mod() if name == "mod" else ast.FloorDiv(), b)
        else:
            tests += [_between(0, b, 31)] * name.endswith("shift")
            tests.append(_between(-SMALL, ast.NamedExpr(ast.Name(".result", ast.Store()), ast.BinOp(a, op, b)), SMALL))
            quick = _load(".result")
        slow = _call(helper, ast.Constant(name), a, b, left_is_constant)
        return ast.copy_location(ast.IfExp(ast.BoolOp(ast.And(), tests) if tests[1:] else tests[0], quick, slow), node)
