"""A copy plan, run on the simulator: whether it moves the tile and nothing else, and what it costs."""

import tempfile
from dataclasses import dataclass, replace

import numpy as np

from npusim import asc
from npusim.errors import InputError
from npusim.kernels.binding import bind
from npusim.layouts.plans import CopyPlan
from npusim.runtime import Device, Run, placeholder, workspace


@dataclass(frozen=True)
class Proof:
    passed: bool
    """The tile arrived bit for bit, no other byte of GM was written, and there was no finding."""
    time_us: float
    """What the calls add to a kernel on one core, with the rest of the chip idle."""
    run: Run


@asc.jit
def make_calls(gm: asc.GlobalTensor, ub: asc.LocalTensor, plan: asc.ConstExpr[CopyPlan]) -> None:
    for call in plan.calls:
        outer, inner = gm[call.gm_offset :], ub[call.ub_offset :]
        dst, src = (inner, outer) if plan.direction == "in" else (outer, inner)
        src_gap, dst_gap = (call.gm_gap, 0) if plan.direction == "in" else (0, call.gm_gap)
        if call.instruction == "DataCopy":
            asc.data_copy(dst, src, asc.DataCopyParams(call.block_count, call.block_len, src_gap, dst_gap))
        else:
            pieces = asc.DataCopyExtParams(call.block_count, call.block_len, src_gap, dst_gap, 0)
            padding = asc.DataCopyPadExtParams(ub.dtype, False, 0, 0, 0) if plan.direction == "in" else None
            asc.data_copy_pad(dst, src, pieces, padding)


@asc.jit  # npusim: ignore[portability]
def copy_tile(tensor: asc.GlobalAddress, image: asc.GlobalAddress, plan: asc.ConstExpr[CopyPlan]) -> None:
    """Between the tensor and `image`, which is the whole of the tile's buffer."""
    gm, image_gm, count = bind(tensor), bind(image), plan.rows * plan.ub_pitch
    ub = asc.LocalTensor(tensor.dtype, asc.TPosition.VECIN, 0, count)
    if plan.direction == "in":
        make_calls(gm, ub, plan)
    else:
        asc.data_copy(ub, image_gm, count)
    asc.set_flag(asc.HardEvent.MTE2_MTE3, 0)
    asc.wait_flag(asc.HardEvent.MTE2_MTE3, 0)
    if plan.direction == "in":
        asc.data_copy(image_gm, ub, count)
    else:
        make_calls(gm, ub, plan)


@asc.jit  # npusim: ignore[portability]
def only_calls(tensor: asc.GlobalAddress, plan: asc.ConstExpr[CopyPlan]) -> None:
    make_calls(bind(tensor), asc.LocalTensor(tensor.dtype, asc.TPosition.VECIN, 0, plan.rows * plan.ub_pitch), plan)


def prove(plan: CopyPlan, chip: str | None = None) -> Proof:
    """Run a plan on random bytes, on a device of its own. The tensor ends with the tile's last byte."""
    device, size = Device(chip, keep_going=True), plan.dtype.itemsize
    elements = plan.gm_offset + (plan.rows - 1) * plan.gm_pitch + plan.columns
    if elements * size > device.chip.gm_gib << 30:
        raise InputError(f"the tile ends at byte {elements * size:,}, but GM has {device.chip.gm_gib} GiB")
    with tempfile.TemporaryFile() as sparse:  # only the tile's own pages take up room
        tensor = np.asarray(np.memmap(sparse, f"u{size}", "w+", shape=elements))
    in_gm = np.lib.stride_tricks.as_strided(
        tensor[plan.gm_offset :], (plan.rows, plan.columns), (plan.gm_pitch * size, size)
    )
    image = np.zeros((plan.rows, plan.ub_pitch), tensor.dtype)
    in_ub = image[:, : plan.columns]
    tile = np.random.default_rng(0).integers(1, 256, (plan.rows, plan.columns * size), np.uint8).view(tensor.dtype)
    source, target = (in_gm, in_ub) if plan.direction == "in" else (in_ub, in_gm)
    source[...] = tile
    with device:  # as workspaces, since the tile is only a part of either
        run = copy_tile[1](workspace(tensor), workspace(image), plan)
    moved = run.bytes_moved.get("GM->UB" if plan.direction == "in" else "UB->GM")
    passed = np.array_equal(target, tile) and moved == plan.data_bytes and not run.findings
    with Device(chip, check=False, values=False, keep_going=True):
        nothing = replace(plan, calls=())
        busy, idle = (
            only_calls[1](placeholder(elements, tensor.dtype), calls).time_us or 0.0 for calls in (plan, nothing)
        )
    return Proof(passed, busy - idle, run)
