"""The life of a TPipe, and the memory that the library keeps for itself."""

import numpy as np
import pytest
from twins import ALL, FIXED, POS, assert_twins, f32, findings, gm, kernel, noise, ub, zeros

import npusim
from npusim import asc


@kernel
def two_stages(x, z, fixed: FIXED):
    pipe, queue = asc.TPipe(), asc.TQueBind(POS.VECIN, POS.VECOUT, 1)
    for stage in range(2):
        if stage and fixed:
            pipe.init()
        pipe.init_buffer(queue, 1, 256)  # fault
        tile = queue.alloc_tensor(f32)
        asc.data_copy(tile, gm(x + stage * 64), 64)
        queue.enque(tile)
        tile = queue.deque(f32)
        asc.data_copy(gm(z + stage * 64), tile, 64)
        queue.free_tensor(tile)
        pipe.destroy()


def test_a_destroyed_pipe_works_again_after_init():
    x, z = noise(128), zeros(128)
    assert_twins(two_stages, "queue", x, z, says="pipe.init()")
    np.testing.assert_array_equal(z, x)


@kernel
def select_beside(x, address: asc.ConstExpr[int]):
    kept, chosen, bits = ub(address, 64), ub(0, 64), ub(256, 16, asc.uint16)
    asc.data_copy(kept, gm(x), 64)
    asc.duplicate(bits, 0, 16)
    asc.pipe_barrier(ALL)
    asc.select(chosen, bits, kept, -1.0, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, 64)


@pytest.mark.parametrize(("kib", "address", "hit"), [(192, 184, True), (256, 184, False), (256, 248, True)])
def test_the_librarys_scratch_is_the_top_of_the_chips_own_ub(empty_folder, kib, address, hit):
    (empty_folder / "chip.toml").write_text(f'extends = "Ascend910B1"\nmemory.UB = {kib << 10}\n')
    with npusim.Device("chip.toml", keep_going=True):
        run = select_beside[1](noise(64), address << 10)
    assert ("overlap" in [finding.kind for finding in run.findings]) == hit


@kernel
def reading_the_clock(z):
    start = asc.get_system_cycle()
    asc.duplicate(ub(0, 64), 0.0, 64)
    gm(z).set_value(0, asc.get_system_cycle() - start)


def test_the_system_cycle_grows_and_is_said_to_be_no_time():
    z = zeros(1, np.int64)
    run = reading_the_clock[1](z)
    assert z[0] > 0 and any("not times" in finding.message for finding in run.findings)
    assert not findings(reading_the_clock, z)
