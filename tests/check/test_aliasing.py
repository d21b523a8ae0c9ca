"""Two live tensors in the same bytes, and the aliasing that is meant."""

import numpy as np
import pytest
from twins import ALL, FIXED, POS, assert_silent, assert_twins, f32, gm, kernel, noise, ub, zeros

from npusim import asc


def carved(offset):
    pipe, whole = asc.TPipe(), asc.TBuf(POS.VECCALC)
    pipe.init_buffer(whole, 1024)
    return whole.get_with_offset(128, 0, f32), whole.get_with_offset(128, offset, f32)


def placed(offset):
    return ub(0, 128), ub(offset, 128)


@kernel
def two_inputs(x, z, make: asc.ConstExpr, fixed: FIXED):
    left, right = make(512 if fixed else 128)
    total = ub(2048, 128)
    asc.data_copy(left, gm(x), 128)  # also
    asc.pipe_barrier(ALL)
    asc.data_copy(right, gm(x + 128), 128)  # also
    asc.pipe_barrier(ALL)
    asc.add(total, left, right, 128)  # fault
    asc.pipe_barrier(ALL)
    asc.data_copy(gm(z), total, 128)


@pytest.mark.parametrize("make", [carved, placed])
def test_an_offset_in_elements_lays_one_input_over_another(make):
    x, z = noise(256), zeros(128)
    assert_twins(two_inputs, "overlap", x, z, make, says="UB bytes 128 to 512")
    np.testing.assert_array_equal(z, x[:128] + x[128:])


@kernel
def across_pools(x, z, read_first: FIXED, fixed: FIXED):
    pipe, first, second, kept, other = asc.TPipe(), asc.TBufPool(), asc.TBufPool(), asc.TBuf(), asc.TBuf()
    pipe.init_buf_pool(first, 256)
    pipe.init_buf_pool(second, 256, None if fixed else first)
    first.init_buffer(kept, 256)
    tile = kept.get(f32)
    asc.data_copy(tile, gm(x), 64)  # also
    asc.pipe_barrier(ALL)
    if read_first:
        asc.data_copy(gm(z), tile, 64)
        asc.pipe_barrier(ALL)
    first.reset()
    second.init_buffer(other, 256)
    asc.duplicate(other.get(f32), 0.0, 64)  # also
    asc.pipe_barrier(ALL)
    asc.data_copy(gm(z), tile, 64)  # fault


@pytest.mark.parametrize("read_first", [False, True])
def test_a_tensor_is_kept_while_another_pool_has_its_bytes(read_first):
    x, z = noise(64), zeros(64)
    assert_twins(across_pools, "overlap", x, z, read_first, says="another pool")
    np.testing.assert_array_equal(z, x)


@kernel
def shifted_on_purpose(x, z):
    row, later = ub(0, 64), ub(32, 64)
    asc.duplicate(later, 0.0, 64)
    asc.pipe_barrier(ALL)
    asc.data_copy(row, gm(x), 64)
    asc.pipe_barrier(ALL)
    asc.data_copy(gm(z), later, 64)


@kernel
def in_stages(x, z):
    first, second = placed(128)
    for tile in (first, second, first):
        asc.data_copy(tile, gm(x), 128)
        asc.pipe_barrier(ALL)
        asc.data_copy(gm(z), tile, 128)
        asc.pipe_barrier(ALL)


@pytest.mark.parametrize("function", [shifted_on_purpose, in_stages])
def test_tensors_may_overlap_on_purpose(function):
    assert_silent(function, noise(128), zeros(64 if function is shifted_on_purpose else 128))
