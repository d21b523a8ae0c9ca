"""A barrier that is called needless can go: the sanitizer is the judge."""

import random

import numpy as np
import pytest
from twins import ALL, FIXED, TYPES, E, V, assert_silent, findings, gm, i32, kernel, order, ub

import npusim
from npusim import asc
from npusim.timing.barriers import Barriers
from npusim.timing.causes import inquiry

FLAGS = [E.MTE2_V, E.V_MTE3, E.V_MTE2, E.MTE3_V, E.MTE3_MTE2, E.MTE2_MTE3, E.V_S, E.S_V, E.S_MTE3]


def barrier(number):
    """Each has a line of its own."""
    if number == 0:
        asc.pipe_barrier(ALL)  # 0
    elif number == 1:
        asc.pipe_barrier(ALL)  # 1
    elif number == 2:
        asc.pipe_barrier(ALL)  # 2
    elif number == 3:
        asc.pipe_barrier(V)  # 3
    else:
        asc.pipe_barrier(ALL)  # 4


def only(pairs):
    for source, target in pairs:
        asc.pipe_barrier(asc.PipeID[f"PIPE_{source}"]) if source == target else order(E[f"{source}_{target}"])


@kernel
def played(x, steps: asc.ConstExpr, narrowed: asc.ConstExpr):
    memory, local, needs = gm(x), ub(0, 1024, i32), dict(narrowed)
    calls = {
        "load": lambda a, b: asc.data_copy(local[a:], memory[b:], 64),
        "store": lambda a, b: asc.data_copy(memory[b:], local[a:], 64),
        "add": lambda a, b: asc.adds(local[a:], local[b:], 1, 64),
        "read": lambda a, b: local.get_value(a),
        "write": lambda a, b: local.set_value(a, 1),
        "flag": lambda event, _: order(event),
        "barrier": lambda number, _: only(needs[number]) if number in needs else barrier(number),
    }
    asc.duplicate(local, 0, 1024)
    order(E.V_MTE2), order(E.V_MTE3), order(E.V_S)
    for name, a, b in steps:
        calls[name](a, b)


def spare_lines(run):
    needs = Barriers(run._timeline).needs
    return [line for line in needs if not needs[line]]


def test_no_random_kernel_races_once_its_barriers_are_removed_or_narrowed():
    rng, x, dropped, kept = random.Random(0), np.zeros(1024, np.int32), 0, 0
    for _ in range(60):
        steps, places = [], rng.choice([2, 4, 16])
        for _ in range(rng.randrange(2, rng.choice([10, 60]))):
            name = rng.choice(["load", "store", "add", "add", "read", "write"])
            steps.append((name, 64 * rng.randrange(places), 64 * rng.randrange(places)))
            steps += [("flag", rng.choice(FLAGS), 0)] * rng.randrange(2) + [("barrier", 3, 0)] * rng.randrange(2)
            steps.append(("barrier", rng.choice([0, 1, 2, 4]), 0))
        with npusim.Device(ignore=["portability"]):
            run = played[1](x, tuple(steps), ())
        needs = [(int(line.source[-1]), pairs) for line, pairs in Barriers(run._timeline).needs.items()]
        spare = [(number, pairs) for number, pairs in needs if not pairs]
        for mends in (spare, needs):
            assert_silent(played, x, tuple(steps), tuple(mends))
        dropped, kept = dropped + len(spare), kept + len(needs) - len(spare)
    assert dropped > 50 and kept > 50


@kernel
def handing_over(x, flag, z, fenced: FIXED):
    data, word = ub(0, 2048, i32), ub(8192, 8, i32)
    if asc.get_block_idx() == 0:
        asc.duplicate(data, 7, 2048)
        asc.duplicate(word, 1, 8)
        order(E.V_MTE3)
        asc.data_copy(gm(x), data, 2048)
        if fenced:
            asc.pipe_barrier(ALL)
        asc.data_copy(gm(flag), word, 8)
    else:
        seen = 0
        while seen == 0:
            asc.data_copy(word, gm(flag), 8)
            order(E.MTE2_S)
            seen = word.get_value(0)
            order(E.S_MTE2)
        asc.data_copy(data, gm(x), 2048)
        order(E.MTE2_MTE3)
        asc.data_copy(gm(z), data, 2048)


def test_a_barrier_before_a_flag_in_gm_is_needed():
    def tensors():
        return [np.zeros(count, np.int32) for count in (2048, 128, 2048)]

    assert [finding.kind for finding in findings(handing_over, *tensors(), False, cores=2)] == ["cross-core-race"]
    with npusim.Device(ignore=["portability"]):
        assert spare_lines(handing_over[2](*tensors(), True)) == []


@pytest.mark.parametrize("reuses", [False, True])
def test_a_barrier_that_is_needed_once_outside_the_excerpt_does_not_go(reuses, monkeypatch):
    monkeypatch.setattr(inquiry, "EXCERPT_RECORDS", 8)
    steps = [step for at in range(0, 960, 64) for step in (("load", at, at), ("barrier", 0, 0))]
    with npusim.Device(ignore=["portability"]):
        run = played[1](np.zeros(1024, np.int32), (*steps, *[("add", 960, 896)] * reuses), ())
    [cause] = [cause for cause in run.diagnosis.causes if cause.cause == "needless-barrier"]
    assert ("use only the flag MTE2_V" if reuses else "remove") in cause.fix


@asc.jit(kernel_type=TYPES.MIX_AIV_1_0)
def meeting(x, z, stride: int, reads: FIXED):
    tile = ub(0, 2048, i32)
    asc.duplicate(tile, 7, 2048)
    order(E.V_MTE3)
    for turn in range(2):
        asc.data_copy(gm(x)[(asc.get_block_idx() + turn * stride) * 2048 :], tile, 2048)
        asc.sync_all()
    if reads:
        asc.data_copy(ub(8192, 2048, i32), gm(x)[(1 - asc.get_block_idx()) * 2048 :], 2048)


@pytest.mark.parametrize(("stride", "reads", "spare"), [(2, False, 1), (1, False, 0), (2, True, 0)])
def test_cores_need_not_meet_unless_one_reads_or_overwrites_what_another_wrote(stride, reads, spare):
    with npusim.Device(ignore=["portability"]):
        run = meeting[2](np.zeros(8192, np.int32), np.zeros(8, np.int32), stride, reads)
    assert len(spare_lines(run)) == spare
