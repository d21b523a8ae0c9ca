"""Calls that borrow memory around a TPipe: the UB above its buffers, and a workspace in GM to spill tensors to."""

from npusim.isa.machine import BLOCK, Pipe, Space
from npusim.lowering import buffers, copies, fills
from npusim.lowering.core import Core
from npusim.lowering.dtypes import DataType
from npusim.lowering.enums import TPosition
from npusim.lowering.numbers import Number
from npusim.lowering.params import DataCopyExtParams, DataCopyParams
from npusim.lowering.scratch import unnamed
from npusim.lowering.system import MESSAGE_BYTES
from npusim.lowering.tensors import Tensor, bytes_of, size_of

MOST_FILLED = 255 * BLOCK  # bytes of UB that `init_output` uses


def _stack(core: Core) -> tuple[int, int]:
    start, end = buffers.pipe_of(core).next[Space.UB], core.chip.memory["UB"] - MESSAGE_BYTES
    if start >= end:
        core.fatal("capacity.stack-buffer", least=MESSAGE_BYTES + BLOCK)
    return start, end


def pop_stack(core: Core, dtype: DataType) -> Tensor:
    """All the UB above the TPipe's buffers. It reserves nothing, so every call gives the same bytes."""
    start, end = _stack(core)
    if core.cube:
        return buffers.place(core, dtype, TPosition.VECCALC, start, (end - start) * 8 // dtype.bitwidth)
    whole = unnamed(core, "the stack buffer", start, end, dtype)
    return buffers.reinterpret(core, whole, dtype)


def fill_global(core: Core, dst: Tensor, count: int, value: Number, staged: Tensor, step: int) -> None:
    """By way of `step` elements of UB. Nothing waits for the stores."""
    fills.fill(core, "duplicate", staged, value, step)
    core.flags.order(Pipe.V, Pipe.MTE3)
    for start in range(0, count, step):
        copies.copy_pad(core, dst[start:], staged, DataCopyExtParams(1, bytes_of(min(step, count - start), dst.dtype)))


def init_output(core: Core, dst: Tensor, count: int, value: Number) -> None:
    """From the stack buffer."""
    if not core.cube:
        staged = pop_stack(core, dst.dtype)
        fill_global(core, dst, count, value, staged, min(size_of(staged), MOST_FILLED // dst.dtype.sizeof()))


def _rows(core: Core, size: int, offset: int, local: Tensor, extent: DataCopyParams | int, gap: str) -> DataCopyParams:
    rows = DataCopyParams(1, bytes_of(extent, local.dtype) // BLOCK) if isinstance(extent, int) else extent
    blocks = rows.block_count * rows.block_len + (rows.block_count - 1) * getattr(rows, gap)
    if (needed := bytes_of(offset, local.dtype) + blocks * BLOCK) > size:
        core.warn("global-overrun.spill", needed=needed, size=size)
    return rows


def write(core: Core, spill: Tensor, size: int, offset: int, src: Tensor, extent: DataCopyParams | int) -> None:
    """Store to the spill buffer of `size` bytes, after all loads and vector work and before any more."""
    if core.cube:
        return
    for pipe in (Pipe.V, Pipe.MTE2):
        core.flags.order(pipe, Pipe.MTE3)
    copies.copy_blocks(core, spill[offset:], src, _rows(core, size, offset, src, extent, "dst_stride"))
    for pipe in (Pipe.MTE2, Pipe.V):
        core.flags.order(Pipe.MTE3, pipe)


def read(core: Core, spill: Tensor, size: int, offset: int, dst: Tensor, extent: DataCopyParams | int) -> None:
    """Load from it, after all vector work, and before any more and any store."""
    if core.cube:
        return
    core.flags.order(Pipe.V, Pipe.MTE2)
    copies.copy_blocks(core, dst, spill[offset:], _rows(core, size, offset, dst, extent, "src_stride"))
    for pipe in (Pipe.V, Pipe.MTE3):
        core.flags.order(Pipe.MTE2, pipe)
