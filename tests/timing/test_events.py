"""The heap of events has a fixed size, whatever the kernel does."""

import pytest

import npusim
from npusim import asc
from npusim.asc.runtime.config import KernelType


@asc.jit(kernel_type=KernelType.MIX_AIV_1_0)
def barriers(count: int):
    for _ in range(count):
        asc.sync_all()


@pytest.mark.parametrize("cores", [1, 2])
def test_thousands_of_barriers_take_equally_long(cores):
    with npusim.Device():
        few, more, many = (barriers[cores](count).time_us for count in (1, 2, 5001))
    assert many - few == pytest.approx(5000 * (more - few), rel=1e-3)
