"""What the library's vector functions share: the rules for their operands, and their working memory."""

from npusim.isa.machine import BLOCK, REPEAT, Space
from npusim.lowering import scratch
from npusim.lowering.buffers import reinterpret
from npusim.lowering.core import Core
from npusim.lowering.dtypes import DataType
from npusim.lowering.tensors import Tensor, size_of

MOST = 32 * 1024  # bytes of free UB that one call takes, unless it needs more
Span = tuple[Tensor, int]
"""So many elements from the start of a tensor."""


def keep_apart(core: Core, name: str, first: Span, second: Span, rule: str) -> None:
    """`rule` is broken if the two share bytes."""
    (a, _), (b, _) = first, second
    ends = [tensor.address + count * tensor.dtype.sizeof() for tensor, count in (first, second)]
    if (shared := min(ends) - max(a.address, b.address)) > 0:
        core.fault(rule, call=name, shared=shared, tensors=list(dict.fromkeys((a.view.name, b.view.name))))


def memory(
    core: Core, name: str, temp: Tensor | None, operands: list[Span], dtype: DataType, least: int, wanted: int
) -> Tensor:
    """From `least` to about `wanted` elements: the author's `temp`, or else UB that no buffer has.

    Our method is not the vendor's, so a `temp` that is enough for theirs may be too small. It is then only clobbered.
    """
    size = dtype.sizeof()
    if temp is not None:
        length = size_of(temp) * temp.dtype.bitwidth // 8
        for operand in operands:
            keep_apart(core, name, (temp, size_of(temp)), operand, "overlap.library-work")
        if length >= least * size:
            return reinterpret(core, temp, dtype)
        scratch.clobber(core, temp, length)
    # From the top, as far as can be from buffers that are yet to be placed. The last block is the compare mask.
    end = core.chip.memory["UB"] - REPEAT
    free = end - max((buffer.end for buffer in core.buffers if buffer.space == Space.UB), default=0)
    if free < least * size:
        core.fatal("capacity.library-work", call=name, least=least * size, free=max(free, 0))
    length = max(least * size, min(wanted * size, free, MOST)) // BLOCK * BLOCK
    return scratch.unnamed(core, "the library's working memory", end - length, end, dtype)


def leave(core: Core, temp: Tensor | None, used: int) -> None:
    """What the vendor's library leaves in `temp` is not what ours does, so no kernel may rely on it."""
    if temp is not None and (length := min(used, size_of(temp) * temp.dtype.bitwidth // 8)):
        scratch.clobber(core, temp, length)
