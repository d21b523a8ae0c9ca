"""Repeating helpers and skipping periods must change nothing."""

import random

import numpy as np
import pytest
from queued_add import add
from skipping import expression, launching, share_skipped

from npusim.kernels import flash_attention


def test_a_queued_add_runs_few_of_its_turns():
    x, y = np.random.default_rng(0).standard_normal((2, 1 << 16), np.float32)
    assert share_skipped(lambda: add(x, y, 64).tobytes()) > 0.85


@pytest.mark.parametrize("causal", [False, True])
def test_attention_repeats_its_helpers(causal):
    q, k, v = np.random.default_rng(0).standard_normal((3, 1, 4, 256, 64)).astype(np.float16)
    assert share_skipped(lambda: flash_attention(q, k, v, layout="BNSD", causal=causal).tobytes()) > 0.15


LOOPS = {
    "forwards": "move(z[i * T :], x[i * T :], queue)",
    "backwards": "move(z[(n - 1 - i) * T :], x[wide * i :], queue)",
    "every third": "move(z[i // 3 * T + i % 3 * 1024 :], x[(i >> 1) * T :], queue, 2.0 if i & 1 else 3.0)",
    "a last turn of its own": "move(z[i * T :], x, queue, 2.0 if i < n - 1 else 3.0)",
    "one odd turn": "move(z[i * T :], x, queue, 2.0 if i == 31 else 3.0)",
    "an overrun": "move(z[i * T :], x[i * 96 :], queue)",
    "an overflow": "move(z[i * T :], x[i * 50_000_000 // 50_000_000 :], queue)",
    "an inner loop": "for j in range(2):\n        at = (2 * i + j) * T\n        move(z[at:], x[at:], queue)",
    "the core's index": "move(z[i * T :], x[asc.get_block_idx() * n + i :], queue)",
}


@pytest.mark.parametrize("name", LOOPS)
def test_loops_that_repeat(name, tmp_path, monkeypatch):
    monkeypatch.setattr("npusim.asc.repeats.helpers.Reading.__init__.__defaults__", (frozenset(), 0, False))
    assert share_skipped(launching(tmp_path, f"for i in range(n):\n    {LOOPS[name]}")) > 0.3


TRAPS = {
    "a square": "for i in range(n):\n    move(z[i * T :], x[i * i :], queue)",
    "the counter as a value": "for i in range(n):\n    move(z[i * T :], x, queue, i)",
    "a sum": "s = 0\nfor i in range(n):\n    s += i\n    move(z[i * T :], x[s:], queue)\nSEEN.append(s)",
    "a kept counter": """
        last = -1
        for i in range(n):
            if i & 5 == 4:
                last = i
            move(z[i * T :], x, queue)
        SEEN.append(last)""",
    "the last turn's variables": """
        for i in range(n):
            at = i * T
            move(z[at:], x, queue)
        SEEN.extend([i, at])""",
    "a rare side effect": """
        for i in range(n):
            if i % 7 == 3:
                SEEN.append(i)
            move(z[i * T :], x, queue)""",
    "a tensor that moves on": "for i in range(n):\n    move(z, x, queue)\n    z = z[T:]",
    "zeros of both signs": "for i in range(n):\n    move(z[i * T :], x[1:], queue, 0.0 if i > 9 else -0.0)",
    "a scalar read": "for i in range(n):\n    move(z[i * T :], x, queue, x.get_value(i))",
    "a global that changes": """
        for i in range(n):
            globals()["T"] = 8 if i < 30 else 16
            move(z[i * 16 :], x, queue)""",
    "a hint": """
        for i in range(n):
            if i == 30:
                x.set_l2_cache_hint(asc.CacheMode.CACHE_MODE_DISABLE)
            move(z[i * T :], x, queue)""",
    "an atomic mode": """
        for i in range(n):
            if i % 4 == 1:
                asc.set_atomic_add()
            move(z[i // 2 * T :], x, queue)
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
            asc.set_atomic_none()""",
    "two tensors on one view": "for i in range(n):\n    twice(z[i * T :], z[i * i % 64 * T + 1024 :], x, queue)",
    "a field": "for i in range(n):\n    scaled(z[i * T :], x, queue, Pair(a=i // 9, b=i))",
    "a field that is read later": "for i in range(n):\n    scaled(z[i * T :], x, queue, Pair(a=i // 20 * 9, b=i % 3))",
    "a property": "for i in range(n):\n    summed(z[i * T :], x, queue, Summed(a=1, b=i // 9))",
    "a field that is written": """
        pair = Pair(a=0, b=0)
        for i in range(n):
            counting(z[i * T :], x, queue, pair)
        SEEN.append(pair.b)""",
    "a helper that asks for its core": "for i in range(3):\n    by_core(z[i * T :], x, queue)",
    "a property that asks for its core": "for i in range(3):\n    planned(z[i * T :], x, queue)",
    "a default that changes": "for i in range(n):\n    SHARED.a = i // 9\n    by_default(z[i * T :], x, queue)",
    "the counter as a constant": "for i in range(n):\n    halving(z[i * T :], x, queue, i)",
    "a chain of comparisons": "for i in range(n):\n    move(z[i * T :], x, queue, 2.0 if 0 <= i < 40.5 else 3.0)",
    "a table": "for i in range(n):\n    looking_up(z[i * T :], x[i // 7 :], x, queue)",
    "a table that is polled": "for i in range(3 * n):\n    looking_up(z[i * T :], x, x, queue)",
    "a table that is written": """
        for i in range(n):
            if i == 30:
                x.set_value(3, 7.5)
            looking_up(z[i * T :], x, x[1024:], queue)""",
    "signals": "for i in range(n):\n    meeting(z[i * T :], x, queue, i % 2)",
    "a fault in each call": "for i in range(n):\n    flagging(z[i * T :], x, queue)",
}
HELPERS = """
    @asc.jit
    def twice(first, second, x, queue):
        for _ in range(1):
            move(first, x, queue)
            move(second, x, queue, 2.0)

    @asc.jit
    def factor_of(pair):
        return pair.b

    @asc.jit
    def scaled(z, x, queue, pair):
        for _ in range(1):
            move(z, x, queue, factor_of(pair) if pair.a > 8 else pair.a)

    @asc.jit
    def summed(z, x, queue, pair):
        for _ in range(1):
            move(z, x, queue, pair.total)

    @asc.jit
    def counting(z, x, queue, pair):
        for _ in range(1):
            move(z, x, queue, pair.a)
            pair.b += 1

    @asc.jit
    def by_core(z, x, queue):
        for _ in range(1):
            move(z, x, queue, asc.get_block_idx())

    @asc.jit
    def planned(z, x, queue):
        for _ in range(1):
            move(z, x[PLAN.first_row :], queue)

    @asc.jit
    def by_default(z, x, queue, pair=SHARED):
        for _ in range(1):
            move(z, x, queue, pair.a)

    @asc.jit
    def halving(z, x, queue, number: asc.ConstExpr[int]):
        move(z, x, queue, number * 0.5)

    @asc.jit
    def looking_up(z, table, x, queue):
        for _ in range(1):
            move(z, x, queue, table.get_value(3))

    @asc.jit
    def meeting(z, x, queue, flag):
        for _ in range(1):
            move(z, x, queue)
            asc.cross_core_set_flag(flag, 0, asc.PipeID.PIPE_MTE3)
            asc.cross_core_wait_flag(flag)
            move(z, x, queue, 2.0)

    @asc.jit
    def flagging(z, x, queue):
        for _ in range(1):
            move(z, x, queue)
            asc.set_flag(asc.HardEvent.V_S, 7)
            asc.wait_flag(asc.HardEvent.V_S, 7)
"""


@pytest.mark.parametrize("name", TRAPS)
def test_what_only_looks_like_a_repeat(name, tmp_path):
    assert share_skipped(launching(tmp_path, TRAPS[name], HELPERS)) < 1


def random_loop(draw):
    bounds = draw.choice(["n", "5, n", "n, 0, -1", "-20, n, 2"])
    return f"""
        turn = 0
        for i in range({bounds}):
            at = {expression(draw, 2)}
            if {expression(draw, 1)} > {draw.randrange(40)}:
                move(z[1024 + i * T :], x[2048 + at :], queue)
            else:
                move(z[1024 + i * T :], x[1024 + {expression(draw, 2)} :], queue, 2.0)
            turn = {draw.choice(["turn", "1 - turn", "(turn + 1) % 3", "i % 2"])}
        SEEN.append(at)"""


def test_random_loops(tmp_path, monkeypatch):
    monkeypatch.setattr("npusim.asc.repeats.helpers.Reading.__init__.__defaults__", (frozenset(), 0, False))
    draw = random.Random(19)
    shares = [share_skipped(launching(tmp_path, random_loop(draw), n=90)) for _ in range(30)]
    assert sum(share > 0 for share in shares) >= 10
