"""What the library's vector functions share: the rules for their operands, and their working memory."""

from npusim.asc import borrowing
from npusim.asc.dtypes import DataType
from npusim.asc.tensors import LocalTensor
from npusim.isa.machine import BLOCK, REPEAT, Space
from npusim.runtime.core import Core

MOST = 32 * 1024  # bytes of free UB that one call takes, unless it needs more
Span = tuple[LocalTensor, int]
"""So many elements from the start of a tensor."""


def keep_apart(core: Core, name: str, first: Span, second: Span, fix: str) -> None:
    (a, _), (b, _) = first, second
    ends = [tensor.address + count * tensor.dtype.sizeof() for tensor, count in (first, second)]
    if (shared := min(ends) - max(a.address, b.address)) > 0:
        names = " and ".join(dict.fromkeys(f"`{tensor.view.name}`" for tensor in (a, b)))
        core.fault("overlap", f"{name} needs distinct operands, but two share {shared:,} B of {names}", fix)


def memory(
    core: Core, name: str, temp: LocalTensor | None, operands: list[Span], dtype: DataType, least: int, wanted: int
) -> LocalTensor:
    """From `least` to about `wanted` elements: the author's `temp`, or else UB that no buffer has.

    Our working is not the vendor's, so a `temp` that is enough for theirs may be too small. It is then only spoilt.
    """
    size = dtype.sizeof()
    if temp is not None:
        length = temp.get_size() * temp.dtype.bitwidth // 8
        for operand in operands:
            keep_apart(core, name, (temp, temp.get_size()), operand, "give temp_buffer bytes of its own")
        if length >= least * size:
            return temp.reinterpret_cast(dtype)
        borrowing.spoil(core, temp, length)
    # From the top, as far as can be from buffers that are yet to be placed. The last block is the compare mask.
    end = core.launch.device.chip.memory["UB"] - REPEAT
    free = end - max((buffer.end for buffer in core.buffers if buffer.space == Space.UB), default=0)
    if free < least * size:
        message = f"{name} needs {least * size:,} B to work in, and only {max(free, 0):,} B of UB are free"
        core.fatal("capacity", message, "shrink a buffer, or pass one that is idle as temp_buffer")
    length = max(least * size, min(wanted * size, free, MOST)) // BLOCK * BLOCK
    return borrowing.borrow(core, "the library's working memory", end - length, end, dtype)


def leave(core: Core, temp: LocalTensor | None, used: int) -> None:
    """What the vendor's library leaves in `temp` is not what ours does, so no kernel may rely on it."""
    if temp is not None and (length := min(used, temp.get_size() * temp.dtype.bitwidth // 8)):
        borrowing.spoil(core, temp, length)
