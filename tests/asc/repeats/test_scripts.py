"""Following the script of another core, or of another turn, must change nothing."""

import random

import numpy as np
import pytest
from skipping import expression, launching, share_skipped

import npusim
from npusim.asc.python.tracing import Rehearsal
from npusim.kernels import flash_attention

HELPERS = """
    OFFSETS, NAMED = (0, 8, 24), {0: 1.0, 1: 2.0}

    def tensor_at(address):
        tensor = asc.GlobalTensor()
        tensor.set_global_buffer(address)
        return tensor

    def half_the_index():
        return asc.get_block_idx() * 0.5

    @asc.jit
    def both(core):
        return core * T, Pair(a=core, b=odd(core))

    @asc.jit
    def odd(core):
        return 2 * core + 1

    @asc.jit
    def twice(first, second, x, queue):
        for _ in range(1):
            move(first, x, queue)
            move(second, x, queue, 2.0)

    def half_of(pair):
        return pair[0] / 2

    def half_a(pair):
        return pair.a / 2 * asc.get_block_num()

    def half_first(pair):
        return pair[0] / 2 * asc.get_block_num()

    def ratio(a, b):
        return a / b * asc.get_block_num()

    class Small(Struct):
        a = Field(asc.int8)

    class Lookup:
        def get_value(self, i):
            return (i + 1) / 2

    LOOKUP = Lookup()

    @asc.jit
    def share(core):
        return core * 4, core * 4 + 4

    @asc.jit
    def by_shape(z, x, queue, shape: asc.ConstExpr):
        move(z, x, queue, shape[0] / 2)

    @asc.jit
    def own_part(dst, src, queue):
        for _ in range(1):
            move(dst, src[asc.get_block_idx() * T :], queue)
            move(dst[1024:], src, queue)

    def steps():
        for k in range(3):
            SHARED.a = 100 * k
            yield k

    @asc.jit
    def sweep(z, x, table, queue, n, k):
        for i in range(n):
            move(z[k * 1024 + i * T :], x[8 + SHARED.a + table.get_value(i) :], queue)
            move(z[3072 + i * T :], x, queue)

    def driver(*args):
        for k in steps():
            sweep(*args, k)

    @asc.jit
    def meet():
        asc.cross_core_set_flag(0, 1, asc.PipeID.PIPE_MTE3)
        asc.cross_core_wait_flag(0)
"""


@pytest.fixture(autouse=True)
def no_repeated_helpers(monkeypatch):
    """So that the records that are counted come from scripts."""
    monkeypatch.setattr("npusim.asc.repeats.helpers.Reading.__init__.__defaults__", (frozenset(), 0, False))


def on_cores(folder, body, cores=12, n=60, **table):
    return share_skipped(launching(folder, f"core = asc.get_block_idx()\n{body}", HELPERS, n, cores, **table))


ALIKE = {
    "a slice": "move(z, x[core * T :], queue)",
    "a view": "x.set_global_buffer(x_address + core * 16)\nmove(z, x[T:], queue)",
    "views that coincide on the first core": """
for k in range(3):
    own = tensor_at(x_address + core * k)
    move(z[k * T :], own, queue)""",
    "a table": "move(z, x[8 + table.get_value(2 * core + 1) :], queue)",
    "a table with a view": "move(z, x[8 + tensor_at(table_address + core).get_value(3) :], queue)",
    "a strided loop": "for i in range(core, 48, 12):\n    move(z[i * T :], x[i:], queue)",
    "a last core of its own": "for i in range(2 if core < 11 else 1):\n    move(z[i * T :], x[core:], queue)",
    "a first core of its own": "move(z, x[core:], queue, 2.0 if core == 0 else 3.0)",
    "results of a helper": "at, pair = both(core)\nmove(z[pair.b * T :], x[at:], queue)",
    "periods from a shifted start": "for i in range(core * n, core * n + n):\n    move(z, x[i:], queue)",
    "periods with a shifted term": "for i in range(n):\n    move(z[i * T :], x[core * 100 + i * 2 :], queue)",
    "an overrun on later cores": "move(z, x[core * 400 :], queue)",
    "an overflow on later cores": "move(z, x[core * 250_000_000 // 250_000_000 :], queue)",
    "a division by zero on one core": "move(z, x[99 + 50 // (9 - core) :], queue)",
    "a pointer that moves back": "move(z, tensor_at(x_address + 64 + (9 - core)), queue)",
    "a read past the table": "move(z, x[8 + table.get_value(core * 100) * 0 :], queue)",
    "signals": "move(z, x[core:], queue)\nasc.cross_core_set_flag(0, 0, asc.PipeID.PIPE_MTE3)",
}


@pytest.mark.parametrize("name", ALIKE)
def test_cores_that_are_alike(name, tmp_path):
    assert on_cores(tmp_path, ALIKE[name]) > 0.5


UNLIKE = {
    "the index as a value": "move(z, x, queue, core)",
    "an element as a value": "move(z, x, queue, x.get_value(core))",
    "an address on the chip": """
own = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 512 + core * 32, 8)
asc.duplicate(own, 1.0, 8)""",
    "a square": "for _ in range(core * core % 5):\n    move(z, x, queue)",
    "a tuple": "move(z, x[OFFSETS[core % 3] :], queue)",
    "a dict": "move(z, x, queue, NAMED[core // 6])",
    "a struct for plain Python": "move(z, x, queue, half_a(Pair(a=core + 1, b=0)))",
    "a tuple for plain Python": "pair = core + 1, 0\nmove(z, x, queue, half_first(pair))",
    "a slice of a tuple for plain Python": "pair = 0, core + 1\nmove(z, x, queue, half_first(pair[1:]))",
    "starred arguments": "pair = core + 1, 2\nmove(z, x, queue, ratio(*pair))",
    "starred bounds": "total = 0\nfor i in range(*share(core)):\n    total += i\nmove(z, x[total:], queue)",
    "a list of tuples": "parts = [share(core + 1)]\nSEEN.append(half_of(*parts) / 3)",
    "a long tuple": "many = (core + 1,) * 40\nmove(z, x, queue, half_first(many) + half_first(many))",
    "a tuple as a ConstExpr": "by_shape(z, x, queue, (core + 1, 2))",
    "the author's get_value": "move(z, x, queue, LOOKUP.get_value(core))",
    "a field that overflows": "small = Small(a=core + 200)\nmove(z, x[128 + small.a :], queue)",
    "a variable that a branch makes constant": "k = core + 1\nif k > 100:\n    k = 100\nmove(z, x, queue, k / 2)",
    "a test of membership": "move(z, x, queue, 2.0 if core in (3, 7.0) else 1.0)",
    "a list": "move(z, x[[core, 5][core % 2] :], queue)",
    "plain Python that asks": "move(z, x, queue, half_the_index())",
    "a property that asks": "move(z, x[PLAN.first_row :], queue)",
    "host code that sees the index": "move(z, x, queue)\nSEEN.append((core, both(core)[0], both(core)[1].b))",
    "host code on one core": "move(z, x[core:], queue)\nif core == 7:\n    SEEN.append(core)",
    "a global that one core changes": "move(z, x, queue)\nif core == 7:\n    globals()['T'] = 16",
    "a fault on every core": "move(z, x, queue)\nasc.set_flag(asc.HardEvent.V_S, 0)",
    "an element that is stored": "z.set_value(core, 1.0)",
    "a table that one core writes": """
if core == 6:
    table.set_value(9, 40)
move(z, x[8 + table.get_value(core) :], queue)""",
    "a read of UB": """
tile = queue.alloc_tensor(asc.float32)
asc.data_copy(tile, x[core * T :], T)
asc.pipe_barrier(asc.PipeID.PIPE_ALL)
move(z, x, queue, tile.get_value(0))
queue.free_tensor(tile)""",
    "a wait before its set": """
asc.wait_flag(asc.HardEvent.V_MTE2, 1)
tile = queue.alloc_tensor(asc.float32)
asc.data_copy(tile, x[core * T :], T)
asc.set_flag(asc.HardEvent.V_MTE2, 1)
queue.free_tensor(tile)""",
}


@pytest.mark.parametrize("name", UNLIKE)
def test_cores_that_only_look_alike(name, tmp_path):
    assert on_cores(tmp_path, UNLIKE[name]) < 0.9


def test_a_helper_is_not_repeated_for_tensors_that_coincide_on_the_lead(tmp_path, monkeypatch):
    monkeypatch.undo()
    assert on_cores(tmp_path, "for k in range(3):\n    twice(z[k * core * T :], z[1024:], x[core:], queue)") > 0.5


def test_an_unsigned_element_is_not_taken_for_a_negative_one(tmp_path):
    table = np.arange(1024, dtype=np.uint64)
    table[7] = 2**64 - 1
    assert on_cores(tmp_path, "move(z, x[core + table.get_value(core) :], queue)", table=table) > 0.5


def test_a_repeated_helper_that_asks_for_the_index_ties_a_turn_to_its_core(tmp_path, monkeypatch):
    monkeypatch.undo()
    body = """
z.set_global_buffer(z_address)
for i in range(n):
    own_part(z[core * 4096 + i * T :], x[8 + table.get_value(i) :], queue)"""
    assert on_cores(tmp_path, body, cores=3) > 0.5


def test_a_core_whose_only_reads_are_in_scripts_writes_its_cache_back(tmp_path):
    body = """
z.set_global_buffer(z_address)
for i in range(n):
    move(z[core * 4096 + i * T :], x[8 + table.get_value(core * n + i) :], queue)
    move(z[core * 4096 + 1024 + i * T :], x, queue)"""
    assert on_cores(tmp_path, body, n=10) > 0.5


SWEEP = """
for i in range(n):
    at = 8 + table.get_value(i)
    move(z[i * T :], x[at:], queue)
    move(z[1024 + i * T :], x, queue)
"""
AROUND_LOOPS = {
    "a generator changes a global": "for k in steps():\n    sweep(z, x, table, queue, n, k)",
    "a comprehension does": "[sweep(z, x, table, queue, n, k) for k in steps()]",
    "a plain caller does": "driver(z, x, table, queue, n)",
    "a closure reads a variable": f"last = lambda: at{SWEEP}SEEN.append(last())",
    "a comprehension has its name": f"{SWEEP}ones = [1 for at in range(2)]\nSEEN.append(at)",
    "locals() has it": f"{SWEEP}SEEN.append(locals()['at'])",
}


@pytest.mark.parametrize("name", AROUND_LOOPS)
def test_host_code_around_a_loop(name, tmp_path):
    assert on_cores(tmp_path, AROUND_LOOPS[name], cores=1) < 1


def test_a_global_that_changes_while_a_script_waits(tmp_path):
    assert on_cores(tmp_path, "if core == 7:\n    SHARED.a = 8\nmeet()\nmove(z, x[SHARED.a :], queue)") < 0.9


TURNS = {
    "a table": "move(z[i * T :], x[8 + table.get_value(core * n + i) :], queue)",
    "a sum": "total += table.get_value(i) & 7\n    move(z[i * T :], x[total:], queue)",
    "a toggle and a flag": """toggle = 1 - toggle
    move(z[i * T :], x[8 + table.get_value(i) :], queue, 2.0 if toggle else 3.0 if is_first else 4.0)
    is_first = False""",
    "branches": """if table.get_value(i) % 3 == 0:
        move(z[i * T :], x[i * i :], queue)
    move(z[1024 + i * T :], x[core:], queue, 2.0)""",
    "a sum that overflows": """total += 10_000_000 * (core + 1) + table.get_value(i)
    move(z[i * T :], x[total >> 24 :], queue)""",
    "signals": "move(z[i * T :], x[8 + table.get_value(i) :], queue)\n    meet()",
    "a table that is polled": "move(z[i * T :], x[table.get_value(7) + table.get_value(7) + i * i :], queue)",
    "host code in one turn": """move(z[i * T :], x[8 + table.get_value(i) :], queue)
    if i == 40:
        print(i, core)""",
    "a variable that is left": "at = 8 + table.get_value(i)\n    move(z[i * T :], x[at:], queue)",
}


def loop(turn, after=""):
    start = "total, toggle, is_first = 0, 0, True"
    return f"{start}\nfor i in range(n):\n    {turn}\n    asc.pipe_barrier(asc.PipeID.PIPE_V)\n" + after


@pytest.mark.parametrize("name", TURNS)
def test_turns_that_are_alike(name, tmp_path, monkeypatch):
    monkeypatch.setattr("npusim.asc.repeats.turns.WORK_OF_A_SCRIPT", 0)  # these are too short for many to be learnt
    more = "    asc.pipe_barrier(asc.PipeID.PIPE_V)\n" * 4
    after = "SEEN.append((i, at, core))" if "at =" in TURNS[name] else "move(z[2048:], x[core + n :], queue)"
    assert on_cores(tmp_path, loop(TURNS[name], more + after), cores=4) > 0.4


@pytest.mark.parametrize("turns", [3, 31])
def test_a_table_that_is_written_while_a_script_waits(turns, tmp_path, monkeypatch):
    """A core that follows a script, whole or for a turn, must see what its partner has stored before their signal."""
    rehearsals, start = [], Rehearsal.__init__
    monkeypatch.setattr(Rehearsal, "__init__", lambda *args: rehearsals.append(start(*args)))
    body = f"""
for i in range({turns}):
    before = table.get_value(core + 512)
    move(z[i * T :], x[8 + before :], queue)
    if core == 9 and i == {turns - 2}:
        tile = queue.alloc_tensor(asc.int32)
        asc.duplicate(tile, 77, 16)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(table[i * 16 :], tile, 16)
        queue.free_tensor(tile)
    meet()
    move(z[1024 + i * T :], x[8 + before + table.get_value(i * 16 + core) :], queue)
"""
    assert on_cores(tmp_path, body) > 0.2
    assert rehearsals


@pytest.mark.parametrize("causal", [False, True])
def test_attention_with_long_loops(causal, monkeypatch):
    monkeypatch.undo()
    q = npusim.placeholder((1, 6, 384, 32), np.float16)

    def work():
        flash_attention(q, q, q, layout="BNSD", causal=causal, tile=(32, 64))

    assert share_skipped(work) > 0.4


def random_kernel(draw):
    leaves = ("core", "core", "n", "wide", "1", "3", "table.get_value(core)", "table.get_value(5)")
    inner = (*leaves, "i", "i", "i", "turn", "first", "table.get_value(i & 63)")
    bounds = draw.choice(
        ["3", "n", "n", "core, 50, 12", "first & 15, 40", "core + n, core, -2", "core * 2, core * 2 + n"]
    )
    return f"""
first, turn = {expression(draw, 2, leaves)}, 0
x.set_global_buffer(x_address + {draw.choice(["0", "core * 8", "(first & 255)"])})
for i in range({bounds}):
    at = {expression(draw, 2, inner)}
    if {expression(draw, 1, inner)} > {draw.randrange(40)}:
        move(z[1024 + i * T :], x[2048 + at :], queue)
    else:
        twice(z[1024 + i * T :], z[2048 + i * T :], x[1024 + {expression(draw, 2, inner)} :], queue)
    move(z[3072 + i * T :], x, queue)
    turn = {draw.choice(["turn", "1 - turn", "(turn + 1) % 3", "i % 2", "turn + core"])}
move(z, x[1024 + first % 64 :], queue)"""


def test_random_kernels(tmp_path, monkeypatch):
    monkeypatch.undo()
    draw = random.Random(23)
    shares = [on_cores(tmp_path, random_kernel(draw), cores=6, n=30) for _ in range(20)]
    assert sum(share > 0.5 for share in shares) >= 10
