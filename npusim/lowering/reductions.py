"""Sums, maxima and minima: over pairs, blocks, repeats or a whole tensor."""

from typing import Any

from npusim.isa.machine import Pipe
from npusim.isa.records import Function, Op, Reduction
from npusim.lowering import buffers, masks, scalar, vector
from npusim.lowering.core import Core
from npusim.lowering.dtypes import FLOATS, uint16, uint32
from npusim.lowering.fields import narrow
from npusim.lowering.masks import Extent, Mask
from npusim.lowering.memo import remembered
from npusim.lowering.numbers import Word
from npusim.lowering.state import ALL_LANES
from npusim.lowering.tensors import Tensor

VALUE_LANES = 0x5555_5555_5555_5555  # where the values are among (value, index) pairs
DENSE = 1, 1, 8
STRIDES = "dst_rep_stride", "src_blk_stride", "src_rep_stride"


def _lanes(core: Core, dst: Tensor, src: Tensor) -> int:
    return 2048 // vector.require(core, "a_reduction", FLOATS, dst, src).bitwidth


def _strides(core: Core, *strides: int) -> list[int]:
    return [narrow(core, name, stride, 16) for name, stride in zip(STRIDES, strides, strict=True)]


def _emit(
    core: Core, function: Function, mode: int, dst: Tensor, src: Tensor, extent: Extent, strides: Any = DENSE
) -> None:
    dst_repeat, src_block, src_repeat = strides
    shape = extent, (0, src_block, 0, dst_repeat, src_repeat, 0)
    vector.emit(core, (Op.REDUCE, function, mode), dst, src, None, shape)


@remembered
def reduce_groups(
    core: Core,
    function: Function,
    groups: Reduction,
    dst: Tensor,
    src: Tensor,
    mask: Mask,
    repeats: int,
    dst_repeat: int,
    src_block: int,
    src_repeat: int,
    set_mask: bool = True,
) -> None:
    """One result for each pair, block or repeat. `dst_repeat` counts the results of whole repeats."""
    extent = masks.by_repeats(core, _lanes(core, dst, src), mask, repeats, set_mask)
    _emit(core, function, groups, dst, src, extent, _strides(core, dst_repeat, src_block, src_repeat))


def _through_scalar_unit(core: Core) -> None:
    """In the vendor's library the scalar unit stores the one result, between flags of its own."""
    core.flags.order(Pipe.V, Pipe.S)
    _from_scalar_unit(core)


def _from_scalar_unit(core: Core) -> None:
    core.flags.order(Pipe.S, Pipe.V)
    core.flags.order(Pipe.S, Pipe.MTE3)


def _store(core: Core, function: Function, dst: Tensor, work: Tensor) -> None:
    """`dst[0] = work[0]`, by a vector record so that the value can be traced. It leaves the mask alone."""
    core.flags.barrier(Pipe.V)
    _emit(core, function, Reduction.VALUE, dst, work, (1, 1, 0, 0, 0))
    _through_scalar_unit(core)


def _level(core: Core, function: Function, dst: Tensor, src: Tensor, count: int) -> int:
    """Reduce the `count` elements that an earlier step stored, and return how many this one stores.

    The mask of its last repeat stays in the register.
    """
    lanes, sums = _lanes(core, dst, src), function == Function.ADD
    (repeats, tail), word = (-(-count // lanes), count % lanes), ALL_LANES if sums else VALUE_LANES
    last = (1 << (tail or lanes)) - 1
    masks.load_mask(core, word & last, word & last >> 64, False)
    core.flags.barrier(Pipe.V)
    _emit(core, function, Reduction.VALUE if sums else Reduction.VALUE_INDEX, dst, src, (repeats, word, word, tail, 0))
    return repeats if sums else 2 * repeats


def _is_idle(core: Core, mask: Any, repeats: Any) -> bool:
    """The library returns before it touches the mask."""
    if mask == 0 and repeats is None:
        core.note("portability.manual-or-library", point="empty-reduction")
    return repeats == 0 or not (any(mask) if isinstance(mask, list | tuple) else mask) or not vector.is_here(core)


def reduce_sum(
    core: Core,
    dst: Tensor,
    src: Tensor,
    work: Tensor,
    mask: Mask,
    repeats: int | None = None,
    stride: int | None = None,
    set_mask: bool = True,
) -> None:
    """Into `dst[0]`. Without a stride, `mask` is a count."""
    lanes = _lanes(core, dst, src)
    if _is_idle(core, mask, None if stride is None else repeats):
        return
    if stride is None:
        _emit(core, Function.ADD, Reduction.TOTAL, dst, src, masks.by_count(core, lanes, mask, set_mask))
        _through_scalar_unit(core)
        return
    extent = masks.by_repeats(core, lanes, mask, repeats, repeat_bits=31)
    _emit(core, Function.ADD, Reduction.VALUE, work, src, extent, _strides(core, 1, 1, stride))
    left = extent[0]
    if left > 1:
        left = _level(core, Function.ADD, work, work, left)
        masks.leave_count(core, extent[0])
    while left > lanes:
        left = _level(core, Function.ADD, work, work, left)
    if left > 1:
        _level(core, Function.ADD, dst, work, left)
    else:
        _store(core, Function.ADD, dst, work)


def reduce_extreme(
    core: Core,
    function: Function,
    dst: Tensor,
    src: Tensor,
    work: Tensor,
    indexed: bool,
    mask: Mask,
    repeats: int | None = None,
    stride: int | None = None,
) -> None:
    """The maximum or minimum into `dst[0]`, and if `indexed`, its place into `dst[1]`."""
    lanes = _lanes(core, dst, src)
    if _is_idle(core, mask, None if stride is None else repeats):
        return
    if indexed and dst.address % (boundary := 2 * dst.dtype.sizeof()):
        core.warn("alignment.value-and-index", tensor=dst, boundary=boundary)
    if stride is not None:
        _extreme(core, function, dst, src, work, indexed, mask, repeats, stride)
        return
    whole, tail = divmod(narrow(core, "count", mask, 31), lanes)
    _extreme(core, function, dst, src, work, indexed, lanes if whole else tail, max(whole, 1))
    if not (whole and tail):
        return
    # The tail is reduced on its own, and then the two results together.
    words, pair = _words(core, dst), _words(core, work)
    body = _fetch(core, words, indexed)
    core.flags.order(Pipe.S, Pipe.V)  # the library relies on those reads having finished
    _extreme(core, function, dst, src[whole * lanes :], work, indexed, tail)
    rest = _fetch(core, words, indexed)
    scalar.write(core, pair, 0, body[0])
    scalar.write(core, pair, 1, rest[0])
    core.flags.order(Pipe.S, Pipe.V)
    _extreme(core, function, dst, work, work, indexed, 2)
    if indexed:
        which = _fetch(core, words, True)[1]
        _store_place(core, words, whole * lanes + rest[1].value if which.value == 1 else body[1].value, which.origin)


def _words(core: Core, tensor: Tensor) -> Tensor:
    return buffers.reinterpret(core, tensor, uint16 if tensor.dtype.bitwidth == 16 else uint32)


def _fetch(core: Core, words: Tensor, indexed: bool) -> list[Word]:
    core.flags.order(Pipe.V, Pipe.S)
    return [scalar.read(core, words, i) for i in range(1 + indexed)]


def _store_place(core: Core, words: Tensor, place: float, origin: int) -> None:
    """The place of an undefined value is undefined."""
    if place > words.dtype.high and not origin:
        core.fault("integer-width.index", place=int(place), most=words.dtype.high)
    scalar.write(core, words, 1, Word(place, origin))
    _from_scalar_unit(core)


def _extreme(
    core: Core,
    function: Function,
    dst: Tensor,
    src: Tensor,
    work: Tensor,
    indexed: bool,
    mask: Mask,
    repeats: Any = 1,
    stride: int = 8,
) -> None:
    """Each step stores (value, index) pairs. Only the search for the index needs the earlier ones kept."""
    lanes = _lanes(core, dst, src)
    extent, strides = masks.by_repeats(core, lanes, mask, repeats, repeat_bits=31), _strides(core, 1, 1, stride)
    if indexed and extent[0] <= 1:  # one instruction, with no flags
        _emit(core, function, Reduction.VALUE_INDEX, dst, src, extent, strides)
        return
    _emit(core, function, Reduction.VALUE_INDEX, work, src, extent, strides)
    levels, left = [work], 2 * extent[0]
    if not indexed:
        steps = 0
        while left > 2 or steps == 1:  # after a second step there is always a third
            left, steps = _level(core, function, work, work, left), steps + 1
        _store(core, function, dst, work)
        return
    while left > 2:
        levels.append(levels[-1][left + -left % (lanes // 8) :])
        left = _level(core, function, levels[-1], levels[-2], left)
    result, first, *later = (_words(core, tensor) for tensor in (dst, *levels))
    best, pair = _fetch(core, later[-1], False)[0], 0
    for level in reversed(later):
        pair = (pair * lanes + int(scalar.read(core, level, 2 * pair + 1).value) % lanes) // 2
    lane = scalar.read(core, first, 2 * min(pair, extent[0] - 1) + 1).value
    scalar.write(core, result, 0, best)
    _store_place(core, result, int(lane) + pair * strides[2] * lanes // 8, best.origin)
