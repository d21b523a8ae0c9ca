import numpy as np
import pytest
from oracle.memory import bits_of
from rig import FLOATS, Rig

from npusim import asc

pytestmark = pytest.mark.parametrize("dtype", FLOATS)


def cases(name, dtype, count=10, size=8192):
    """Half have tame values, since one NaN hides all else in its group."""
    for seed in range(count):
        rig = Rig(name, dtype, seed)
        tame = rig.random.integers(-300, 300, size * 8 // bits_of(dtype)) * 0.37
        yield rig, rig.tensor(dtype, 8192), rig.tensor(dtype, tame if seed % 2 else size), 2048 // bits_of(dtype)


@pytest.mark.parametrize("name", ["block_reduce_sum", "block_reduce_max", "block_reduce_min", "pair_reduce_sum"])
def test_by_block_and_pair(name, dtype):
    for rig, dst, src, lanes in cases(name, dtype):
        getattr(rig, name)(dst, src, rig.pick(1, 3, 18), rig.mask(lanes), rig.between(1, 3), *rig.strides())
        rig.check(dst)


def test_sum_by_repeat(dtype):
    for rig, dst, src, lanes in cases("sum", dtype):
        mask, repeats, pitch, (block, repeat) = rig.mask(lanes), rig.pick(1, 3, 18), rig.between(1, 3), rig.strides()
        rig.whole_reduce_sum(dst[rig.between(0, 9) :], src, mask, repeats, pitch, block, repeat)
        rig.repeat_reduce_sum(dst[100:], src, repeats, mask, 0, block, pitch, repeat)
        rig.check(dst)


@pytest.mark.parametrize("order", asc.ReduceOrder)
@pytest.mark.parametrize("name", ["whole_reduce_max", "whole_reduce_min"])
def test_extreme_by_repeat(name, order, dtype):
    for rig, dst, src, lanes in cases((name, int(order)), dtype, 6):
        getattr(rig, name)(dst, src, rig.mask(lanes), rig.pick(1, 3, 18), rig.between(1, 3), *rig.strides(), order)
        rig.check(dst)


@pytest.mark.parametrize("name", ["reduce_sum", "reduce_max", "reduce_min"])
def test_whole_tensor(name, dtype):
    for rig, dst, src, lanes in cases(name, dtype, 14, 300 * 256):
        repeats, named = rig.pick(1, 2, 70, 290), {} if name == "reduce_sum" else {"cal_index": rig.pick(True, False)}
        extent = rig.pick((rig.between(1, repeats * lanes),), (rig.mask(lanes), repeats, rig.pick(8, 8, 4)))
        getattr(rig, name)(dst, src, rig.tensor(dtype), *extent, **named)
        rig.check(dst)


def test_reducing_in_place(dtype):
    for rig, _, x, lanes in cases("in place", dtype, 2):
        rig.block_reduce_max(x, x, 24, lanes, 1, 1, 8)
        rig.check(x)


def test_ties_give_the_lowest_index(dtype):
    rig = Rig()
    dst, src = rig.tensor(dtype, 32), rig.tensor(dtype, np.isin(np.arange(512), [300, 301, 500]))
    rig.reduce_max(dst, src, rig.tensor(dtype), 512, cal_index=True)
    outcome = rig.run()
    assert (outcome[dst][0], outcome[dst.as_type(f"uint{bits_of(dtype)}")][1]) == (1, 300)
