"""Recompiling a function leaves it the function that its author wrote."""

import numpy as np
import pytest

import npusim
from npusim import asc


@asc.jit
def fill(z, i):
    tile = asc.LocalTensorAuto(asc.float32, 30_000)
    asc.duplicate(tile, 1.0, 32 // asc.float32.sizeof())
    asc.data_copy(z[i * 8 :], tile, 8)


@asc.jit
def filling(z_address):
    z = asc.GlobalTensor()
    z.set_global_buffer(z_address)
    for i in range(3):
        fill(z, i)


def test_a_helpers_first_call_is_like_the_others_and_it_is_compiled_once():
    with npusim.Device():
        assert filling[1](np.zeros(24, np.float32)).peak_bytes == {"UB": 120_000}
        compiled = fill._compiled
        filling[1](np.zeros(24, np.float32))
    assert fill._compiled is compiled


@asc.jit
def matching(position, number):
    match position:
        case asc.TPosition.VECIN if number / 2 == 3:
            return 1
        case {asc.TPosition.VECOUT: found}:
            return found
    return 0


@pytest.mark.parametrize(("position", "result"), [(asc.TPosition.VECIN, 1), ({asc.TPosition.VECOUT: 2}, 2), (None, 0)])
def test_patterns_stay_patterns(position, result):
    assert matching(position, 7) == result


@asc.jit
def counting_up(limit):
    count = 0
    while count < limit:
        count += 1
    return count


def test_the_host_can_run_a_helpers_long_loop():
    assert counting_up(1000) == 1000
