"""CreateVecIndex, which is no instruction: the scalar unit stores the first numbers, and Adds makes the rest."""

import math
from typing import Any

from npusim.isa.machine import Pipe
from npusim.lowering import scalar, vector
from npusim.lowering.core import Core
from npusim.lowering.dtypes import float32
from npusim.lowering.elementwise import with_scalar
from npusim.lowering.fields import converted, narrow
from npusim.lowering.masks import Mask
from npusim.lowering.numbers import Number, Word, rounded, word_of
from npusim.lowering.params import UnaryRepeatParams
from npusim.lowering.tensors import Tensor


def create(core: Core, dst: Tensor, first: Number, mask: Any, repeats: int | None, block: int, repeat: int) -> None:
    """The numbers from `first` on. Without `repeats`, `mask` is a count. `block` and `repeat` are strides."""
    dtype, lanes = dst.dtype, vector.lanes_of(dst.dtype, dst.dtype)
    given, start, per_block, tail = word_of(first), converted(core, first, dtype), lanes // 8, 0
    fits = math.isfinite(start.value) if dtype.is_float() else dtype.low <= given.value <= dtype.high
    if not fits and math.isfinite(given.value) and not given.origin:
        core.fault("integer-width.first-value", value=given.value, dtype=dtype)
    by_count, by_bits = repeats is None, isinstance(mask, list | tuple)
    if by_count:
        count = narrow(core, "count", mask, 31)
        mask, (repeats, tail) = min(count, lanes), divmod(count, lanes) if count > lanes else (1, 0)
    repeats = narrow(core, "the_repeats", repeats, 31 if by_count else 8)
    if not (repeats and (any(mask) if by_bits else mask) and vector.is_here(core)):
        return
    if by_bits:
        bits = sum(int(word) % (1 << 64) << 64 * i for i, word in enumerate(mask))
        _store(core, dst, start, [lane for lane in range(lanes) if bits >> lane & 1], block)
    else:
        mask = narrow(core, "the_mask", mask, 31)
        if not by_count and not per_block <= mask <= lanes:
            core.fatal("argument.index-mask", mask=mask, least=per_block, most=lanes)
        _store(core, dst, start, list(range(min(mask, per_block))), block)
        for lane in range(per_block, mask, per_block):
            _add(core, dst, lane * block, per_block * block, per_block, min(mask - lane, per_block), block)
    for number in range(1, repeats):
        _add(core, dst, number * repeat * per_block, repeat * per_block, lanes, mask, block)
    if tail:
        _add(core, dst, repeats * lanes, lanes, lanes, tail, block, waits=False)


def _store(core: Core, dst: Tensor, start: Word, lanes: list[int], block: int) -> None:
    """No flag comes before these."""
    per_block = 256 // dst.dtype.bitwidth
    for lane in lanes:
        value = rounded(start.value + lane, float32) if dst.dtype.is_float() else start.value + lane
        scalar.write(core, dst, lane // per_block * per_block * block + lane % per_block, Word(value, start.origin))
    core.flags.order(Pipe.S, Pipe.V)


def _add(core: Core, dst: Tensor, at: int, back: int, step: int, mask: Mask, block: int, waits: bool = True) -> None:
    """The lanes from element `at` on are `step` more than those `back` elements earlier."""
    with_scalar(core, "adds", dst[at:], dst[at - back :], step, mask, 1, UnaryRepeatParams(block, block, 8, 8))
    if waits:
        core.flags.barrier(Pipe.V)
