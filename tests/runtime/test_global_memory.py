"""Global memory between launches: what stays undefined, what does not, and allocations that are found by address."""

import gc

import numpy as np
import pytest
from twins import gm, kernel, load, noise, store, ub, zeros

import npusim
from npusim import asc
from npusim.asc.python.core import CURRENT
from npusim.asc.tensors import GlobalAddress
from npusim.isa.machine import Type
from npusim.runtime import transfers


@kernel
def prepare(workspace, filled):
    tile = ub(0, 64)
    asc.duplicate(tile, 1.0, filled)
    asc.pipe_barrier(asc.PipeID.PIPE_V)
    asc.mins(tile, tile, 1.0, 64)  # some of the junk becomes a value that the host is likely to write
    store(gm(workspace), tile, 64)


@kernel
def move(x, z, count):
    tile = ub(0, 64)
    load(tile, gm(x), count)
    store(gm(z), tile, count)


def kinds(x, count=64):
    try:
        return [finding.kind for finding in move[1](x, zeros(count), count).errors]
    except npusim.KernelError as error:
        return [finding.kind for finding in error.findings if finding.severity == "error"]


def test_undefined_bytes_live_on_in_a_workspace_and_in_its_views():
    workspace = zeros(128)
    prepare[1](workspace[32:], 40)
    assert kinds(workspace[8:]) == []
    assert kinds(workspace[16:]) == ["undefined"]
    prepare[1](workspace[32:], 64)
    assert kinds(workspace[32:]) == []


def test_a_launch_that_only_reads_them_leaves_them_undefined():
    workspace = zeros(64)
    prepare[1](workspace, 40)
    assert [kinds(workspace, 40), kinds(workspace), kinds(workspace)] == [[], ["undefined"], ["undefined"]]


@pytest.mark.parametrize("values", [zeros(64), zeros(64) + 1, noise(64)], ids=["zeros", "ones", "noise"])
@pytest.mark.parametrize(("end", "expected"), [(64, []), (48, ["undefined"])])
def test_what_the_host_writes_between_launches_is_defined(values, end, expected):
    workspace = zeros(64)
    prepare[1](workspace, 40)
    workspace[:end] = values[:end]
    assert kinds(workspace) == expected


def test_an_address_that_passes_to_another_array_starts_clean():
    memory = bytearray(256)
    prepare[1](np.frombuffer(memory, np.float32), 40)
    gc.collect()
    assert kinds(np.frombuffer(memory, np.float32)) == []


def test_one_device_knows_nothing_of_anothers_launches():
    workspace = zeros(64)
    with npusim.Device():
        prepare[1](workspace, 40)
        with npusim.Device():
            assert kinds(workspace) == []
        assert kinds(workspace) == ["undefined"]


@asc.jit
def follow(table, count):
    """As compiled code does: each entry of the table is the address of a source, and the last that of the result."""
    total, tile = ub(0, 64), ub(256, 64)
    asc.duplicate(total, 0.0, 64)
    for i in range(count - 1):
        load(tile, gm(pointer(gm(table).get_value(i))), 64)
        asc.add(total, total, tile, 64)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    store(gm(pointer(gm(table).get_value(count - 1))), total, 64)


def pointer(address):
    launch = CURRENT.get().launch
    view, offset = launch.binding.at(int(address))
    return GlobalAddress(launch.memories.view(view.buffer, view.start, Type.FLOAT32, None), offset)


@pytest.mark.parametrize("filled", [39, 40])
def test_a_running_launch_takes_in_allocations_by_address(filled):
    with npusim.Device(keep_going=True) as device:
        addresses = [device.memory.allocate(512).address + 256 for _ in range(41)]
        for address in addresses[:filled]:
            transfers.copy(device.memory.bytes_at(address, 256), np.ones(64, np.float32).view(np.uint8))
        assert not follow[1](np.array(addresses), 41).errors
        result = zeros(64)
        transfers.copy(result.view(np.uint8), device.memory.bytes_at(addresses[-1], 256))
    assert device.runs[0].time_us
    if filled == 40:
        assert (result == 40).all() and device.verdict.outcome == "passed"
    else:
        assert "`follow`" in device.faults[0].message and device.verdict.outcome == "failed"


def test_addresses_outside_an_allocation_are_refused():
    memory = npusim.Device().memory
    address = memory.allocate(100).address
    assert address % 512 == 0 and memory.find(address + 101) is None
    with pytest.raises(npusim.InputError, match="60 B left"):
        memory.bytes_at(address + 40, 61)
    with pytest.raises(npusim.InputError, match="no allocation starts there"):
        memory.free(address + 4)
    memory.free(address)
    assert memory.find(address) is None
    with pytest.raises(npusim.InputError, match="free already"):
        memory.free(address)


def test_a_launch_without_checks_leaves_nothing_stale():
    memory = npusim.Device().memory
    on_card, result = memory.bytes_at(memory.allocate(256).address, 256).view(np.float32), zeros(64)
    with npusim.Device(check=False):
        move[1](noise(64), on_card, 64)
    transfers.copy(result, on_card)
    np.testing.assert_array_equal(result, noise(64))
