"""Tensors over UB bytes that the author did not name: the library's scratch memory, and bare addresses."""

from collections.abc import Sequence

from npusim.check.faults import mention
from npusim.isa.machine import Pipe, Space
from npusim.isa.records import COPY, Fill, Op
from npusim.isa.stream import Buffer
from npusim.lowering.core import Core
from npusim.lowering.dtypes import DataType
from npusim.lowering.state import SCRATCH_BYTES
from npusim.lowering.tensors import Tensor, places, tensor_of


def scratch_start(core: Core) -> int:
    """Where the library's scratch memory begins."""
    return core.chip.memory["UB"] - SCRATCH_BYTES


def unnamed(core: Core, label: str, start: int, end: int, dtype: DataType, space: Space = Space.UB) -> Tensor:
    """On-chip bytes in a buffer that reserves nothing."""
    memories = core.launch.memories
    memories.open(core.id, space)
    buffer = memories.buffer((label, start, end), lambda number: Buffer(number, space, start, end, None, label))
    return tensor_of(core.view(buffer, start, dtype, named=False))


def owner(core: Core, start: int, end: int, space: Space = Space.UB) -> Buffer | None:
    """The newest of the author's buffers that has some of these bytes."""
    core.impurities += 1
    return next((b for b in reversed(core.buffers) if b.space == space and b.start < end and start < b.end), None)


def take(core: Core, call: str, length: int, dtype: DataType) -> Tensor:
    """The start of the library's scratch memory, which `call` is about to overwrite."""
    start = scratch_start(core)
    if (hit := owner(core, start, end := start + length)) and hit.site_id:  # bare addresses claim all of UB
        core.warn(
            "overlap.library-scratch", mention(hit.site_id, "places-it"), call=call, start=start, end=end, owner=hit
        )
    return unnamed(core, "library scratch", start, end, dtype)


def tensor_at(core: Core, address: int, dtype: DataType) -> Tensor:
    """From a bare address in UB."""
    if (buffer := owner(core, address, address + 1)) is None:
        core.fatal("local-overrun.no-buffer", address=address)
    return tensor_of(core.view(buffer, address, dtype, named=False))


def spanning(core: Core, pieces: Sequence[tuple[Tensor, int]]) -> Tensor:
    """One operand, at the first of several tensors, for an instruction that takes so many bytes from each."""
    first, buffers = pieces[0][0], list(dict.fromkeys(tensor.view.buffer for tensor, _ in pieces))
    if len(buffers) == 1:
        return first
    for tensor, length in pieces:
        buffer = tensor.view.buffer
        if tensor.space != Space.UB:
            core.fatal("argument.not-in-ub", tensor=tensor, space=tensor.space)
        if tensor.address < buffer.start or tensor.address + length > buffer.end:
            placed = mention(buffer.site_id, "places-it")
            core.fault("local-overrun.piece", placed, length=length, tensor=tensor, buffer=buffer)
    label = ", ".join(buffer.name for buffer in buffers)
    whole = unnamed(core, label, min(b.start for b in buffers), max(b.end for b in buffers), first.dtype)
    if first.view.by_pointer:
        whole.view = core.launch.memories.view(whole.view.buffer, whole.view.start, whole.view.dtype, None, True)
    whole.address = first.address
    return whole


def clobber(core: Core, tensor: Tensor, length: int, pipe: Pipe = Pipe.V) -> None:
    """The library leaves these bytes holding its own working, which no kernel may rely on."""
    code, shape = tensor.dtype.code, (0, 1, 0, 0, 0, 0, length, Fill.UNDEFINED, b"")
    core.flags.barrier(pipe)
    core.emit(pipe, COPY.pack(Op.COPY, pipe, 0, 0, code, code, *places(tensor, None), *shape))
