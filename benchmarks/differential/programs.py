"""Writes random scalar kernels. Most of their Python is what pyasc accepts, and some is just beyond that."""

import random
import textwrap
from collections.abc import Callable

HEAD = """\
from npusim import asc
from npusim.asc.language.core.struct import Field, Struct
class Pair(Struct):
    p = Field(asc.int32)
    q = Field(asc.int32)
"""
KERNEL = """\
@asc.jit
def {name}(z: asc.GlobalAddress, r: asc.GlobalAddress, a: int, b: int, w: int, h: int, f: float, s: Pair,
           c: asc.ConstExpr[int]):
    out, real = asc.GlobalTensor(), asc.GlobalTensor()
    out.set_global_buffer(z)
    real.set_global_buffer(r)
{body}
"""
TYPES = {"a": "int32", "b": "int32", "w": "int64", "h": "int16", "f": "float32", "c": "constant"}
"""Of the kernel's numbers. `out` holds int64, and `real` float32."""
SLOTS = 8
INTEGERS = "int32", "int32", "int32", "int64", "int16", "int8"
COMPARISONS = "<", "<=", ">", ">=", "==", "!="


class Writer:
    """Of one kernel. A type is one of pyasc's, or "bool", or "constant" for an integer that Python works out."""

    def __init__(self, rng: random.Random, name: str) -> None:
        self.rng, self.name, self.names = rng, name, dict(TYPES)
        self.helpers: list[str] = []
        self.places = ["s.p", "s.q"]
        """Fields and elements that hold an int32."""
        self.in_helper, self.made = False, 0

    def program(self) -> str:
        body = self.block(2, self.rng.randint(1, 3))
        changed = [name for name in self.names if any(line.lstrip().startswith(name) for line in body)]
        for slot, name in enumerate([*changed, *self.places[2:]][: SLOTS - 2]):
            body.append(f"{'real' if 'float' in self.names.get(name, '') else 'out'}.set_value({slot + 2}, {name})")
        kernel = KERNEL.format(name=self.name, body=textwrap.indent("\n".join(body), "    "))
        return "".join([HEAD, *self.helpers, kernel])

    def pick(self, *choices: str | Callable[[], str]) -> str:
        choice = self.rng.choice(choices)
        return choice if isinstance(choice, str) else choice()

    def rarely(self) -> bool:
        return self.rng.random() < 0.06

    def any_type(self) -> str:
        return self.pick(
            *INTEGERS, "float32", "float32", "float16", "bool", "constant", "uint32" if self.rarely() else "int32"
        )

    def fresh(self, prefix: str) -> str:
        self.made += 1
        return f"{prefix}{self.made}"

    def literal(self, kind: str) -> str:
        if kind.startswith("float"):
            return self.pick("0.5", "0.1", "-2.25", "3", "0.0", "1e-7", "1000.0", "1e39" if self.rarely() else "1.0")
        if self.rarely():
            return self.pick("True", "200", "70000", "2147483647", "-2147483648", "4294967296", "2.0")
        return self.pick("0", "1", "1", "2", "3", "5", "8", "-1", "-7")

    def operand(self, kind: str, depth: int) -> str:
        """What goes with a run-time number of this type."""
        if self.rarely():
            return self.value(self.any_type(), depth)
        return self.pick(lambda: self.literal(kind), lambda: self.value(kind, depth), lambda: self.value(kind, depth))

    def value(self, kind: str, depth: int) -> str:
        if kind == "bool":
            return self.condition(depth)
        if depth <= 0 or self.rng.random() < 0.25:
            return self.leaf(kind)
        depth -= 1
        if kind == "constant":
            sign = self.pick("+", "-", "*", "//", "%")
            return f"({self.value(kind, depth)} {sign} {self.pick('2', '3', '-2')})"
        return self.pick(
            *[lambda: self.arithmetic(kind, depth)] * 6,
            lambda: f"({self.value(kind, depth)} if {self.test(depth)} else {self.branch(kind, depth)})",
            lambda: (
                f"asc.number({self.value(self.any_type() if self.rarely() else self.near(kind), depth)}, asc.{kind})"
            ),
            lambda: f"(-{self.value(kind, depth)})" if "int" in kind else self.leaf(kind),
            lambda: self.call(kind, depth),
        )

    def near(self, kind: str) -> str:
        """A type that pyasc converts to this one."""
        if kind.startswith("float"):
            return self.pick("float32", "float16", kind.replace("float", "int"))
        return self.pick(*INTEGERS, "bool", "constant", "float32" if kind == "int32" else "int32")

    def branch(self, kind: str, depth: int) -> str:
        return self.pick(
            lambda: self.value(kind, depth), lambda: self.value("constant" if kind == "int32" else kind, 1)
        )

    def leaf(self, kind: str) -> str:
        known = [name for name, found in self.names.items() if found == kind]
        if kind == "constant":
            return self.pick(*known, self.literal("int32"))
        if not self.in_helper and self.rng.random() < 0.2:
            slot = self.rng.randrange(2)
            known = {
                "int32": self.places,
                "int64": [f"out.get_value({slot})"],
                "float32": [f"real.get_value({slot})"],
            }.get(kind, known)
        if known and not self.rarely():
            return self.pick(*known)
        source = self.literal(kind) if self.rng.random() < 0.4 else self.leaf("float32" if "float" in kind else "int32")
        return f"asc.number({source}, asc.{kind})"

    def arithmetic(self, kind: str, depth: int) -> str:
        signs = ["+", "-", "*", "/", "//"] + ["+", "-", "%", "&", "|", "^", "<<", ">>", "ceildiv"] * ("int" in kind)
        sign, left, right = self.pick(*signs), self.value(kind, depth), self.operand(kind, depth)
        if sign in ("/", "//", "%", "ceildiv", "<<", ">>") and self.rng.random() < 0.7:
            right = self.pick("1", "2", "3", "4", "2" if sign[0] in "<>" else "-3")
        elif self.rng.random() < 0.25:
            left, right = self.literal(kind), left
        if sign == "ceildiv":
            return self.pick(f"asc.ceildiv({left}, {right})", f"{self.value(kind, depth)}.ceildiv({right})")
        return f"({left} {sign} {right})"

    def condition(self, depth: int) -> str:
        kind, known = self.pick(*INTEGERS, "float32"), [name for name, found in self.names.items() if found == "bool"]
        compared = f"({self.value(kind, depth - 1)} {self.pick(*COMPARISONS)} {self.operand(kind, depth - 1)})"
        if depth <= 0 or self.rng.random() < 0.5:
            return self.pick(compared, compared, *known)
        return self.pick(
            lambda: f"({self.test(depth - 1)} {self.pick('and', 'or')} {compared})",
            lambda: f"({compared} {self.pick('and', 'or')} {self.test(depth - 1)})",
            lambda: f"({compared} {self.pick('&', '|', '^', '+', '*', '-', *COMPARISONS)} {self.operand('bool', 0)})",
            lambda: f"(not {self.test(depth - 1)})",
        )

    def test(self, depth: int) -> str:
        if self.rng.random() < 0.8:
            return self.condition(depth)
        return self.pick(lambda: self.value(self.any_type(), depth), lambda: f"({self.value('constant', 1)} > 1)")

    def call(self, kind: str, depth: int) -> str:
        """Of a new helper."""
        if self.in_helper:
            return self.leaf(kind)
        name, outer, given = self.fresh("helper"), self.names, {"x": "int32", "y": self.pick("float32", kind)}
        arguments = ", ".join(self.pick(self.value(each, depth), self.value(each, 0)) for each in given.values())
        constant = self.value("constant", 1)
        self.names, self.in_helper = (
            given | {"f": "float32", "k": "constant" if self.rng.random() < 0.5 else "int32"},
            True,
        )
        last = "k: asc.ConstExpr[int]" if self.names["k"] == "constant" else "k = 1" if self.rarely() else "k"
        body = [*self.block(1, self.rng.randrange(2)), f"return {self.branch(kind, 1)}"]
        self.names, self.in_helper = outer, False
        self.helpers.append(
            f"@asc.jit\ndef {name}(x, y, f, {last}):\n" + textwrap.indent("\n".join(body), "    ") + "\n"
        )
        return f"{name}({arguments}, f, {constant})"

    def block(self, depth: int, count: int) -> list[str]:
        return [line for _ in range(count) for line in self.statement(depth).split("\n")]

    def inner(self, depth: int, **names: str) -> str:
        outer, places = self.names, list(self.places)
        self.names = outer | names
        text = textwrap.indent("\n".join(self.block(depth - 1, self.rng.randint(1, 3))), "    ")
        self.names, self.places = self.names if self.rarely() else outer, places
        return text

    def statement(self, depth: int) -> str:
        simple = [self.assignment] * 4 + [self.definition, self.exchange] + [self.store] * 3 * (not self.in_helper)
        return self.pick(*simple, *[lambda: self.choice(depth), lambda: self.loop(depth)] * 3 * (depth > 0))

    def assignment(self) -> str:
        name = self.pick(*(name for name, kind in self.names.items() if kind != "constant" or self.rarely()))
        kind = self.any_type() if self.rarely() else self.names[name]
        update = f"{name} {self.pick('+', '-', '*')}= {self.operand(kind, 1)}"
        return self.pick(lambda: f"{name} = {self.value(kind, 2)}", lambda: f"{name} = {self.value(kind, 0)}", update)

    def definition(self) -> str:
        name, kind = self.fresh("v"), self.any_type()
        if not self.in_helper and self.rng.random() < 0.4:
            x, y = self.operand("int32", 0), self.operand("int32", 0)
            made = self.pick(f"asc.array(asc.int32, [{x}, {y}])", f"[{x}, {y}]", f"Pair(p={x}, q={y})", "s")
            self.places += [f"{name}.p", f"{name}.q"] if made[0] in "Ps" else [f"{name}[0]", f"{name}[1]"]
            return f"{name} = {made}"
        text = f"{name} = {self.value(kind, 2)}"
        self.names = self.names | {name: kind}
        return text

    def exchange(self) -> str:
        x, y = (self.pick(*(name for name, kind in self.names.items() if kind == "int32")) for _ in range(2))
        return f"{x}, {y} = {self.pick(y, self.value('int32', 1))}, {self.pick(x, f'{x} + {y}')}"

    def store(self) -> str:
        slot = self.pick("0", "1", lambda: f"{self.value(self.pick('int32', 'int64'), 1)} & 1")
        return self.pick(
            lambda: f"out.set_value({slot}, {self.value(self.pick(*INTEGERS, 'bool', 'constant'), 2)})",
            lambda: f"out[{self.pick('0', '1', slot)}:].set_value({slot}, {self.value('int32', 2)})",
            lambda: f"real.set_value({slot}, {self.value('float32', 2)})",
            lambda: f"{self.pick(*self.places)} = {self.operand('int32', 1)}",
            lambda: f"out.set_global_buffer(z + {self.pick('1', '2 + -1', '(a & 1) + 1 + -1', '1 + ((b & 1) - 1)')})",
        )

    def choice(self, depth: int) -> str:
        text = f"if {self.test(1)}:\n{self.inner(depth)}"
        return text + self.pick(
            "", lambda: f"\nelse:\n{self.inner(depth)}", lambda: f"\nelif {self.test(0)}:\n{self.inner(depth)}"
        )

    def loop(self, depth: int) -> str:
        counter = self.pick(*self.names) if self.rarely() else self.fresh("i")
        if self.rng.random() < 0.2:
            turns = f"asc.static_range({self.pick('2', '1, 3', '2, 0, -1')})"
            return f"for {counter} in {turns}:\n{self.inner(depth, **{counter: 'constant'})}"
        stop = self.pick(
            "3", "1", "0", lambda: f"{self.value(self.pick(*INTEGERS), 1)} % 4", lambda: f"{self.leaf('int32')} & 3"
        )
        bounds = self.pick(stop, stop, f"-1, {stop}", f"-2, {stop}, 2", "c, c + 2")
        return f"for {counter} in range({bounds}):\n{self.inner(depth, **{counter: 'int32'})}"


def program(seed: int) -> str:
    """A module whose kernel is called k and the seed."""
    return Writer(random.Random(seed), f"k{seed}").program()
