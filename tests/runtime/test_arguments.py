"""Host arrays as a kernel's arguments."""

import numpy as np
import pytest
from twins import E, gm, kernel, load, noise, order, store, ub, zeros

import npusim
from npusim import asc, kernels


@kernel
def double(x, z):
    tile = ub(0, 64)
    load(tile, gm(x), 64)
    asc.muls(tile, tile, 2.0, 64)
    store(gm(z), tile, 64)


@kernel
def double_into_first(z, x):
    double(x, z)


@pytest.mark.parametrize("view", [lambda a: a[::2], lambda a: a[:64][::-1], lambda a: a[:64].reshape(8, 8).T])
@pytest.mark.parametrize("written", [False, True])
def test_an_array_that_is_not_contiguous_is_an_error_with_no_option(view, written):
    whole = noise(128)
    with npusim.Device(check=False, keep_going=True, ignore="argument"):
        run = double[1](*((noise(64), view(whole)) if written else (view(whole), zeros(64))))
    [error] = run.errors
    assert "not contiguous" in error.message and "double[1]" in error.source
    np.testing.assert_array_equal(whole, noise(128))


@pytest.mark.parametrize(("start", "lost"), [(0, "z[0:64]"), (48, "z[48:64]")])
def test_a_result_that_a_later_argument_is_copied_over_is_an_error(start, lost):
    x = zeros(128)  # no value changes, so it is the store that counts
    with pytest.raises(npusim.KernelError) as error:
        double_into_first[1](x[:64], x[start : start + 64])
    assert f"{lost} is lost" in str(error.value)


def test_overlaps_that_pyasc_copies_back_rightly_are_silent():
    x = noise(128)
    assert not double[1](x[:64], x[:64]).errors  # the output goes back last
    np.testing.assert_array_equal(x[:64], 2 * noise(64))
    assert not double_into_first[1](x, x[64:]).errors  # the overlap is only read
    np.testing.assert_array_equal(x, noise(128)[np.r_[64:128, 64:128]] * np.repeat(np.float32([2, 1]), 64))


def test_a_store_through_one_name_does_not_show_through_another():
    @kernel
    def k(first, second, z):
        tile, other = ub(0, 64), ub(256, 64)
        asc.duplicate(tile, 5.0, 64)
        store(gm(second), tile, 64)
        order(E.MTE3_MTE2)
        load(other, gm(first), 64)
        store(gm(z), other, 64)

    x, z = zeros(64), noise(64)
    k[1](x, x, z)
    assert (x == 5).all() and not z.any()


def test_the_ready_made_kernels_take_views():
    x = noise((32, 32))
    np.testing.assert_array_equal(kernels.elementwise("add", x.T, x[:, ::-1]), x.T + x[:, ::-1])
    np.testing.assert_array_equal(kernels.transpose(x[::2]), x[::2].T)
    np.testing.assert_allclose(kernels.matmul(x.T, x.T), x.T @ x.T, rtol=1e-5)
    np.testing.assert_array_equal(kernels.softmax(x.T), kernels.softmax(x.T.copy()))
