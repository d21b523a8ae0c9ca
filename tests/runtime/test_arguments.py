"""Host arrays as a kernel's arguments."""

import numpy as np
from twins import E, gm, kernel, load, noise, order, store, ub, zeros

from npusim import asc


@kernel
def double(x, z):
    tile = ub(0, 64)
    load(tile, gm(x), 64)
    asc.muls(tile, tile, 2.0, 64)
    store(gm(z), tile, 64)


def test_arrays_with_gaps_are_read_and_written_in_order():
    x, z = noise(128), zeros(128)
    double[1](x[::2], z[1::2])
    np.testing.assert_array_equal(z[1::2], 2 * x[::2])
    assert not z[::2].any()


def test_an_input_with_gaps_does_not_undo_an_output_that_it_overlaps():
    x = noise(128)
    expected = np.concatenate([2 * x[::2], x[64:]])
    double[1](x[::2], x[:64])
    np.testing.assert_array_equal(x, expected)


def test_one_array_with_gaps_under_two_names_is_one_tensor():
    @kernel
    def k(first, second, z):
        tile, other = ub(0, 64), ub(256, 64)
        asc.duplicate(tile, 5.0, 64)
        store(gm(first), tile, 64)
        order(E.MTE3_MTE2)
        load(other, gm(second), 64)
        store(gm(z), other, 64)

    x, z = zeros(128), zeros(64)
    k[1](x[::2], x[::2], z)
    assert (z == 5).all()
    assert (x[::2] == 5).all()
