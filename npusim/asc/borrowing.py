"""Tensors over UB bytes that the author did not name: the library's scratch memory, and bare addresses."""

from collections.abc import Sequence

from npusim.asc.dtypes import DataType
from npusim.asc.enums import TPosition
from npusim.asc.tensors import LocalTensor, local_tensor
from npusim.isa.machine import Pipe, Space
from npusim.isa.records import COPY, Fill, Op
from npusim.isa.stream import Buffer
from npusim.runtime.core import Core

SCRATCH_BYTES = 8 * 1024  # at the top of UB, which the vendor's library uses


def scratch_start(core: Core) -> int:
    return core.launch.device.chip.memory["UB"] - SCRATCH_BYTES


def borrow(core: Core, name: str, start: int, end: int, dtype: DataType) -> LocalTensor:
    memories = core.launch.memories
    memories.open(core.id, Space.UB)
    buffer = memories.buffer((name, start, end), lambda number: Buffer(number, Space.UB, start, end, None, name))
    return local_tensor(memories.view(buffer, start, dtype.code, None), dtype, TPosition.VECCALC, end)


def owner(core: Core, start: int, end: int) -> Buffer | None:
    """The newest of the author's buffers that has some of these bytes."""
    return next((b for b in reversed(core.buffers) if b.space == Space.UB and b.start < end and start < b.end), None)


def scratch(core: Core, user: str, length: int, dtype: DataType) -> LocalTensor:
    """The start of the library's scratch memory, which `user` is about to overwrite."""
    start = scratch_start(core)
    end = start + length
    if hit := owner(core, start, end):
        message = f"this {user} overwrites UB bytes {start:,} to {end:,}, which belong to `{hit.name}`"
        core.warn("overlap", message, f"keep the last 8 KB of UB free for {user}", [(hit.site, "places it")])
    return borrow(core, "library scratch", start, end, dtype)


def tensor_at(core: Core, address: int, dtype: DataType) -> LocalTensor:
    if (buffer := owner(core, address, address + 1)) is None:
        core.fatal("local-overrun", f"UB address {address:,} lies in no buffer", "take addresses from get_phy_addr()")
    view = core.launch.memories.view(buffer, address, dtype.code, None)
    return local_tensor(view, dtype, TPosition.VECCALC, buffer.end)


def spanning(core: Core, pieces: Sequence[tuple[LocalTensor, int]]) -> LocalTensor:
    """One operand, at the first of several tensors, for an instruction that takes so many bytes from each."""
    first, buffers = pieces[0][0], list(dict.fromkeys(tensor.view.buffer for tensor, _ in pieces))
    if len(buffers) == 1:
        return first
    for tensor, length in pieces:
        buffer = tensor.view.buffer
        if tensor.space != Space.UB:
            core.fatal("argument", f"`{tensor.view.name}` is in {tensor.space.name}", "copy it to UB first")
        if tensor.address < buffer.start or tensor.address + length > buffer.end:
            message = f"this takes {length:,} B of `{tensor.view.name}`, which run out of `{buffer.name}`"
            core.fault("local-overrun", message, "check its offset and the lengths", [(buffer.site, "places it")])
    name = ", ".join(buffer.name for buffer in buffers)
    whole = borrow(core, name, min(b.start for b in buffers), max(b.end for b in buffers), first.dtype)
    whole.address = first.address
    return whole


def spoil(core: Core, tensor: LocalTensor, length: int) -> None:
    """The library leaves these bytes holding its own working, which no kernel may rely on."""
    code, shape = tensor.dtype.code, (0, 1, 0, 0, 0, 0, length, Fill.UNDEFINED, b"")
    core.flags.barrier(Pipe.V)
    core.emit(Pipe.V, COPY.pack(Op.COPY, Pipe.V, 0, 0, code, code, tensor.view.id, tensor.address, 0, 0, *shape))
