"""Compares a launch that may skip Python with one under a debugger's trace, where every line runs."""

import importlib.util
import sys
import textwrap

import numpy as np
import pytest

import npusim
from npusim.asc.python.core import PythonCore
from npusim.isa.records import ANY, FLAG, OPERANDS, Op

TABLE = np.arange(1024, dtype=np.int32) * 37 % 101 - 3
PRELUDE = """
from dataclasses import dataclass
from npusim import asc
from npusim.asc.language.core.struct import Field, Struct
from npusim.asc.runtime.config import KernelType
from npusim.kernels.arithmetic import larger, smaller

T = 8
SEEN = []

class Pair(Struct):
    a = Field(asc.int32)
    b = Field(asc.int32)

class Summed(Pair):
    @property
    def total(self):
        return self.a + self.b

@dataclass(frozen=True)
class Plan:
    rows: int

    @property
    def first_row(self):
        return asc.get_block_idx() * self.rows

PLAN, SHARED = Plan(8), Pair(a=0, b=0)

@asc.jit
def move(dst, src, queue, factor=1.0):
    tile = queue.alloc_tensor(asc.float32)
    asc.data_copy(tile, src, T)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.muls(tile, tile, factor, T)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    queue.enque(tile)
    tile = queue.deque(asc.float32)
    asc.data_copy(dst, tile, T)
    queue.free_tensor(tile)

{helpers}

@asc.jit(kernel_type=KernelType.{kind})
def kernel(x_address, z_address, table_address, n: int, wide):
    if asc.ascend_is_aic():
        return
    x, z, table = asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor()
    table.set_global_buffer(table_address)
    x.set_global_buffer(x_address)
    z.set_global_buffer(z_address)
    z = z[asc.get_block_idx() * 4096 :]  # on one view, so that the cores share what they learn
    pipe, queue = asc.TPipe(), asc.TQueBind(asc.TPosition.VECIN, asc.TPosition.VECOUT, 1)
    pipe.init_buffer(queue, 2, 64)
{body}
"""


def outcome(work, traced):
    """All that a user could see of a launch, and how many records were issued without their Python."""
    skipped, emit = [0], PythonCore.emit_whole

    def counting(core, batch):
        skipped[0] += len(batch) // 128
        emit(core, batch)

    before = sys.gettrace()
    with pytest.MonkeyPatch.context() as patch, npusim.Device(keep_going=True) as device:
        patch.setattr(PythonCore, "emit_whole", counting)
        sys.settrace((lambda *_: None) if traced else None)
        try:
            result = work()
        finally:
            sys.settrace(before)
    run = device.runs[-1]
    records = np.frombuffer(bytearray(run._stream.records().tobytes()), FLAG.dtype)
    operands, has_step = records.view(ANY.dtype), np.isin(records["op"], (Op.SET_FLAG, Op.WAIT_FLAG, Op.MARK))
    sites = np.array([hash(site.locations) >> 33 for site in run._stream.sites])  # their numbers may differ
    views = np.array([hash((v.buffer.id, v.start, v.dtype, sites[v.site_id])) >> 33 for v in run._stream.views])
    records["site"] = sites[records["site"]]
    records["buffer_view"][has_step] = views[records["buffer_view"][has_step]]
    for name in OPERANDS:
        operands[f"{name}_view"] = views[operands[f"{name}_view"]]
    return (records.tobytes(), [*map(str, run.findings)], run.time_us, result), skipped[0]


def share_skipped(work):
    (truth, none), (quick, skipped) = outcome(work, traced=True), outcome(work, traced=False)
    assert none == 0
    assert quick[1:] == truth[1:]
    assert quick[0] == truth[0]
    return skipped * 128 / len(truth[0])


def launching(folder, body, helpers="", n=60, cores=2, table=TABLE):
    """A body that calls `meet` gets a mixed kernel, whose vector cores come in pairs."""
    kind, blocks = ("MIX_AIC_1_2", cores // 2) if "meet()" in body else ("MIX_AIV_1_0", cores)
    file = folder / f"k{len([*folder.iterdir()])}.py"
    parts = {"helpers": textwrap.dedent(helpers), "body": textwrap.indent(textwrap.dedent(body), "    ")}
    file.write_text(PRELUDE.format(**parts, kind=kind))
    module = importlib.util.module_from_spec(spec := importlib.util.spec_from_file_location(file.stem, file))
    spec.loader.exec_module(module)

    def work():
        module.SEEN.clear()
        module.T, module.SHARED.a = 8, 0
        x, z = np.arange(4096, dtype=np.float32), np.zeros(4096 * cores, np.float32)
        module.kernel[blocks](x, z, table.copy(), n, np.int64(16))
        return z.tobytes(), [(type(value), repr(value)) for value in module.SEEN]

    return work


def expression(draw, depth, leaves=("i", "i", "i", "n", "wide", "turn", "1", "3")):
    if not depth or draw.random() < 0.15:
        return draw.choice(leaves)
    a, b = expression(draw, depth - 1, leaves), expression(draw, depth - 1, leaves)
    small = draw.choice([1, 2, 3, 4, 7, 8])
    forms = [f"({a} + {b})", f"({a} - {b})", f"({a} * {b})", f"({a} * {small})", f"(-{a})", f"({a} * 40000000)"]
    forms += [f"({a} {operator} {small})" for operator in ("//", "%", "&", ">>", "<<", "|")]
    forms += [f"({a} if {a} {draw.choice(['<', '>=', '==', '!='])} {b} else {small})"]
    forms += [f"{name}({a}, {b})" for name in ("smaller", "larger")]
    forms += [f"asc.number({a}, asc.{draw.choice(['int8', 'uint8', 'int64', 'uint32'])})", f"asc.ceildiv({a}, {small})"]
    return draw.choice(forms)
