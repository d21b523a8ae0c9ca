"""Findings as data and text, silencing them, and asking where an element came from."""

import json
import pickle

import numpy as np
import pytest
from twins import E, V, gm, kernel, load, noise, order, store, ub, zeros

import npusim
from npusim import asc


@pytest.fixture(autouse=True)
def device():
    """These kernels call plain helpers, which pyasc would refuse."""
    with npusim.Device(ignore="portability") as device:
        yield device


@kernel
def hasty(x, z):
    x_local, z_local, at = ub(0, 256), ub(1024, 256), 256 * asc.get_block_idx()
    asc.data_copy(x_local, gm(x)[at:], 256)
    asc.abs(z_local, x_local, 256)
    store(gm(z)[at:], z_local, 256)


def test_a_finding_reads_like_a_compilers(device):
    with pytest.raises(npusim.KernelError) as error:
        hasty[4](noise(1024), zeros(1024))
    (finding,) = error.value.findings
    line = finding.line
    assert str(finding).splitlines() == [
        "error[race]: `x_local` is read before the load that writes it has finished (vector core 0, and 3 more times)",
        f"  test_findings.py:{line}  asc.abs(z_local, x_local, 256)           V reads x_local[0:256]",
        f"  test_findings.py:{line - 1}  asc.data_copy(x_local, gm(x)[at:], 256)  MTE2 writes x_local[0:256]",
        f"  fix: after line {line - 1}, add asc.set_flag(asc.HardEvent.MTE2_V, 0) and "
        "asc.wait_flag(asc.HardEvent.MTE2_V, 0)",
    ]
    assert device.runs[-1].findings == [finding] == pickle.loads(pickle.dumps(error.value)).findings
    (data,) = json.loads(json.dumps(device.runs[-1].to_json()))["findings"]
    assert (data["kind"], data["severity"], data["file"], data["line"]) == ("race", "error", __file__, line)
    assert data["related"][0]["line"] == line - 1


@pytest.mark.parametrize("options", [{"ignore": ["race", "portability"]}, {"check": False}])
def test_a_device_silences_a_kind(options):
    with npusim.Device(**options):
        assert not hasty[1](noise(256), zeros(256)).findings


def test_an_unknown_kind_is_refused():
    with pytest.raises(npusim.InputError, match="'races'"):
        npusim.Device(ignore=["races"])


def test_a_comment_silences_one_kind_on_one_line():
    @kernel
    def k(x):
        tile, out = ub(0, 64), ub(256, 128)
        asc.data_copy(tile, gm(x), 64)
        asc.abs(out, tile, 64)  # npusim: ignore[overlap, race]
        asc.abs(out[64:], tile, 64)  # npusim: ignore[overlap]

    with npusim.Device(keep_going=True, ignore="portability"):
        assert [finding.source[:16] for finding in k[1](noise(64)).findings] == ["asc.abs(out[64:]"]


def test_timing_only_still_finds_races():
    tensor = npusim.placeholder(256, np.float32)
    with npusim.Device(values=False), pytest.raises(npusim.KernelError, match="race"):
        hasty[1](tensor, npusim.placeholder(256, np.float32))


def test_a_huge_placeholder_costs_nothing():
    @kernel
    def k(z):
        tile = ub(0, 8)
        asc.duplicate(tile, 1.0, 8)
        store(gm(z), tile, 8)

    assert not k[1](npusim.output(npusim.placeholder(1 << 38, np.float32))).findings


@kernel
def two_halves(x, z):
    tile = ub(0, 128)
    load(tile, gm(x), 128)
    asc.exp(tile, tile, 64)
    asc.sqrt(tile[64:], tile[64:], 64)
    asc.pipe_barrier(V)
    order(E.V_MTE3)
    asc.data_copy(gm(z), tile, 128)


@pytest.mark.parametrize("z", [zeros((2, 64)), zeros((3, 64))[1:]], ids=["plain", "part"])
def test_producers_lists_only_what_went_into_an_element(z):
    run = two_halves[1](noise(128), z)
    for producers in (run.producers(z, (1, 5)), run.producers("z", 69)):
        assert [line.source.split("(")[0] for line in producers.lines] == ["asc.data_copy", "asc.sqrt", "asc.data_copy"]
        assert (producers.element, producers.instructions, producers.inputs) == ("z[69]", 3, ("x[69]",))
    assert str(run.producers("x", 0)) == "no instruction wrote x[0]"


@pytest.mark.parametrize(
    ("tensor", "index", "says"), [("y", 0, "x, z"), ("z", 128, "no element 128"), (zeros(4), 0, "no part of")]
)
def test_producers_refuses_what_is_not_there(tensor, index, says):
    x, z = noise(128), zeros(128)
    with pytest.raises(npusim.InputError, match=says):
        two_halves[1](x, z).producers(tensor, index)
