"""The lowering is a function of a core's state and the call: it needs no front end, and may be remembered."""

import dataclasses

import numpy as np
import pytest

import npusim
from npusim.isa.machine import Pipe, Type
from npusim.isa.records import Function
from npusim.isa.stream import Location, Site, Stream
from npusim.lowering import buffers, casts, copies, elementwise, fixpipe, mmad, params, windows
from npusim.lowering.core import Core, Cores
from npusim.lowering.dtypes import float16, float32, int32
from npusim.lowering.enums import QuantModes, RoundMode, TPosition
from npusim.lowering.state import FeatureMap, Registers
from npusim.lowering.tensors import tensor_of
from npusim.runtime.arguments import as_argument
from npusim.runtime.launch import Grid, Launch


class Line(Site):
    subject = ""

    def __init__(self, number):
        self.number = number

    @property
    def locations(self):
        return (Location("kernel.txt", self.number, ""),)


def launch(kernel, *arrays, cube=False, **options):
    """Runs `kernel(core, *tensors)` on one core, where site n is line n."""

    class Bare(Core):
        def run(self):
            self.site = 2
            kernel(self, *map(tensor_of, self.launch.arguments.values()))
            self.finish()

    grid = Grid(1, int(cube), int(not cube), False, False)
    stream = Stream(grid.names(), "pyasc")
    for number in range(10):
        stream.add_site(Line(number))
    tensors = {f"gm{i}": as_argument(array) for i, array in enumerate(arrays)}
    with npusim.Device(keep_going=True, timing=False, **options) as device:
        return Cores(Launch(device, "bare", grid, stream, tensors)).run(Bare)


@pytest.mark.parametrize("ordered", [True, False])
def test_a_kernel_runs_with_numbered_sites_and_no_front_end(ordered):
    def double(core, x, z):
        local = buffers.place(core, float32, TPosition.VECCALC, 0, 64)
        core.site = 3
        copies.copy_count(core, local, x, 64)
        if ordered:
            core.flags.barrier(Pipe.ALL)
        core.site = 4
        elementwise.binary(core, "add", local, local, local, 64)
        core.flags.barrier(Pipe.ALL)
        core.site = 5
        copies.copy_count(core, z, local, 64)

    x, z = np.arange(64, dtype=np.float32), np.zeros(64, np.float32)
    found = [(f.kind, f.file, f.line, f.related[0].line) for f in launch(double, x, z).findings]
    assert found == [("race", "kernel.txt", 4, 3)] * (not ordered)
    assert not ordered or (z == 2 * x).all()


def vector_calls(core, gm):
    a, b = (buffers.place(core, float32, TPosition.VECCALC, 1024 * i, 256) for i in range(2))
    whole, half = buffers.reinterpret(core, a, int32), buffers.reinterpret(core, b, float16)
    rows, padding = params.DataCopyExtParams(1, 20), params.DataCopyPadExtParams(float32, False, 0, 3)
    return [
        lambda at: elementwise.binary(core, "add", a, b, b, 0, 1, params.BinaryRepeatParams(), False),
        lambda at: elementwise.unary(core, "abs", a, b, 70),
        lambda at: casts.cast(core, half, whole, RoundMode.CAST_NONE, 64),
        lambda at: copies.copy_count(core, gm[at:], a, 8),
        lambda at: copies.copy_pad(core, a, gm[at:], rows, padding),
    ]


def cube_calls(core, gm):
    l1, a, b, c = (buffers.place(core, float32, TPosition[name], 0, 4096) for name in ("A1", "A2", "B2", "CO1"))
    window = params.LoadData3DParamsV2Pro(8, ext_config=16 << 16 | 8)
    store = params.DataCopyCO12DstParams(16, 16, 16, 16, QuantModes.DEQF16, nz2nd_en=True)
    sums, halves = buffers.reinterpret(core, c, int32), buffers.reinterpret(core, gm, float16)
    return [
        lambda at: windows.load_3d(core, a, l1, window),
        lambda at: windows.load_3d(core, b, l1, dataclasses.replace(window, f_matrix_ctrl=True)),
        lambda at: mmad.mmad(core, c, a, b, params.MmadParams(16, 16, 8)),
        lambda at: fixpipe.copy_out(core, halves[at:], sums, store),
    ]


START = Registers(
    mask_low=5,
    mask_high=0,
    atomic=Function.ADD,
    atomic_site=3,
    pad_value=bytes(4),
    deq_scale=np.float32(1).tobytes(),
    hf32=True,
    quant_word=0,
    row_matrices=(1, 0, 0),
    right_map=FeatureMap((0, 0, 0, 0), 8, 8),
    feature_map=FeatureMap((0, 0, 0, 0), 8, 8),
)
OTHER = {
    "mask_low": 6,
    "mask_high": 1,
    "mask_is_count": True,
    "counter_mode": 4,
    "atomic": Function.MAX,
    "atomic_type": Type.FLOAT16,
    "atomic_site": 4,
    "scalar_atomics": (1, 0),
    "pad_value": np.float32(2).tobytes(),
    "compare_mask_used": True,
    "holds_scratch": True,
    "deq_scale": np.float32(2).tobytes(),
    "hf32": False,
    "hf32_ties_to_zero": True,
    "quant_word": 0x3F800000,
    "feature_map": FeatureMap((1, 1, 0, 0), 8, 8),
    "right_map": FeatureMap((1, 1, 0, 0), 8, 8),
    "map_padding": np.float32(-0.0).tobytes(),
    "map_boundary": 1 << 16,
    "quant_table": (None, 0),
    "row_matrices": (2, 1, 256),
    "load_repeat": (2, 1, 0),
}
UNSEEN = {
    "scalar_atomics",
    "compare_mask_used",
    "holds_scratch",
    "map_boundary",
    "quant_table",
}  # by the records and faults of the calls above


def outcome(changes, forget):
    """Each call twice from START, then twice with the changes: the records, faults and registers that result."""
    results, lowered = [], 0
    for make in (vector_calls, cube_calls):

        def kernel(core, gm, make=make):
            nonlocal lowered
            for call in make(core, gm):
                for turn, registers in enumerate([START] * 2 + [START._replace(**changes)] * 2):
                    if forget:
                        core.cores.forget()
                    core.load(registers)
                    known = core.cores.known_count
                    call(16 * turn)
                    results.append(core.registers)
                    lowered += core.cores.known_count - known
            core.load(Registers())

        run = launch(kernel, np.zeros(1024, np.float32), cube=make is cube_calls, values=False)
        assert run.finished, run.findings[0]
        results.extend([run._stream.records().tobytes(), [finding.message for finding in run.findings]])
    return results, lowered


@pytest.mark.parametrize("register", Registers._fields)
def test_a_remembered_call_follows_a_change_of_each_register(register):
    changes = {register: OTHER[register]}
    (remembered, few), (afresh, many) = outcome(changes, False), outcome(changes, True)
    assert remembered == afresh and few < many

    def issued(results):
        return [part for part in results if not isinstance(part, Registers)]

    assert (issued(remembered) == issued(outcome({}, False)[0])) == (register in UNSEEN)
