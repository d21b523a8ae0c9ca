"""Launches from other threads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from twins import gm, kernel, load, noise, store, ub, zeros

import npusim
from npusim import asc
from npusim.runtime import current_device


@kernel
def scale(x, z, factor):
    tile = ub(0, 64)
    for start in range(0, 64 * 200, 64):
        load(tile, gm(x)[start:], 64)
        asc.muls(tile, tile, factor, 64)
        store(gm(z)[start:], tile, 64)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)


def scaled(factor):
    x, z = noise(64 * 200), zeros(64 * 200)
    run = scale[1](x, z, float(factor))
    np.testing.assert_array_equal(z, x * np.float32(factor))
    return run


def test_the_default_device_serves_a_pool_that_is_older_than_it():
    with ThreadPoolExecutor(1) as pool:
        before = pool.submit(current_device).result()
        with npusim.Device("910B4").as_default() as device:
            run = pool.submit(scaled, 2).result()
        assert device.runs == [run] and run.chip.name == "Ascend910B4"
        assert pool.submit(current_device).result() is before


def test_threads_launch_at_once_on_one_device():
    def inside(factor):
        with device:
            return scaled(factor)

    device = npusim.Device()
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(inside, range(12)))
    assert set(device.runs) == set(runs) and len({run.time_us for run in runs}) == 1


def test_a_threads_own_device_comes_first_and_reports_to_the_default():
    def on_its_own():
        with npusim.Device("910B2"):
            return scaled(3)

    seen = []
    with npusim.Device("910B4", on_run=seen.append).as_default(), ThreadPoolExecutor(1) as pool:
        run = pool.submit(on_its_own).result()
    assert seen == [run] and run.chip.name == "Ascend910B2"
