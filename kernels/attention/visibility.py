"""What a query may see: a band, byte masks, bit masks and the compressed masks; and dropout."""

import math

from npusim import asc
from npusim.asc import GlobalTensor, LocalTensor, TQue
from npusim.kernels.arithmetic import align, ceil_div, larger, smaller
from npusim.kernels.attention.params import (
    BAND,
    DROPOUT,
    LANES,
    MASK,
    Block,
    ConstVariant,
    Dropout,
    Mask,
    TilingData,
    locate,
    read_view,
)
from npusim.kernels.masks import bit2int8_copy_in, bool_copy_in, expand_bits

HIDDEN = -math.inf
OR_SCALAR = asc.SelMode.VSEL_TENSOR_SCALAR_MODE  # keep a lane whose bit is set, else take the scalar
COMPRESSED = 2048  # the side of the compressed causal mask; the prefix mask has more rows below it


@asc.jit
def hide_scores(
    scores: LocalTensor, mask: GlobalTensor, extras_in: TQue, work: LocalTensor, scratch: LocalTensor,
    ramp: LocalTensor, views: GlobalTensor, block: Block, tiling: TilingData, variant: ConstVariant,
) -> None:  # fmt: skip
    keep = work.reinterpret_cast(asc.uint8)
    if variant.band:
        left, right, _ = read_band(views, block.sequence)
        hide_outside_band(scores, work, ramp, block, left, right)
    if variant.mask is Mask.COMPRESSED:
        hide_by_windows(scores, mask, extras_in, keep, scratch, views, block, variant)
    elif variant.mask is not Mask.NONE:
        at, stride = locate(views, block.sequence, MASK, block.head, block.row)
        padded = at + block.col + stride * (block.rows - 1) + block.pitch <= tiling.mask_size
        keep_set = variant.mask is not Mask.BYTES
        load_mask_bits(keep, mask, at + block.col, stride, padded, keep_set, extras_in, scratch, block)
        asc.select(scores, keep, scores, HIDDEN, OR_SCALAR, block.rows * block.pitch)


@asc.jit
def read_band(views: GlobalTensor, sequence: int) -> tuple[int, int, int]:
    left, right, prefix = read_view(views, sequence, BAND)
    return asc.number(left, asc.int32), asc.number(right, asc.int32), asc.number(prefix, asc.int32)


@asc.jit
def hide_padding(scores: LocalTensor, rows: int, cols: int, pitch: int) -> None:
    """Overwrite the columns past the last key, which hold anything. An operand must start on a block."""
    whole = align(cols, 8)
    if cols < whole:
        asc.duplicate(scores[whole - 8 :], HIDDEN, [256 - (1 << cols % 8), 0], rows, 1, pitch // 8)
    if whole < pitch:
        asc.duplicate(scores[whole:], HIDDEN, pitch - whole, rows, 1, pitch // 8)


@asc.jit
def hide_outside_band(
    scores: LocalTensor, work: LocalTensor, ramp: LocalTensor, block: Block, left: int, right: int
) -> None:
    """Keep left <= j - i <= right without any mask, by comparing column and row numbers where an edge crosses."""
    keep, columns, row_numbers = work[LANES:].reinterpret_cast(asc.uint8), work, ramp[LANES:]
    step = block.pitch // 8
    column_by_row = asc.BinaryRepeatParams(1, 1, 0, 8, 0, 1)
    in_place = asc.BinaryRepeatParams(1, 1, 1, step, step, step)
    for lane in range(0, block.pitch, LANES):
        strip = scores[lane:]
        corner = block.col + lane - block.row  # j - i at the strip's top left
        lowest, highest = corner - block.rows + 1, corner + LANES - 1
        if lowest > right or highest < left:
            asc.duplicate(strip, HIDDEN, LANES, block.rows, 1, step)
        else:
            if highest > right:
                asc.adds(columns, ramp, asc.number(corner - right, asc.float32), LANES)
                asc.compare(keep, columns, row_numbers, asc.CMPMODE.LE, LANES, block.rows, column_by_row)
                asc.select(strip, keep, strip, HIDDEN, OR_SCALAR, LANES, block.rows, in_place)
            if lowest < left:
                asc.adds(columns, ramp, asc.number(corner - left, asc.float32), LANES)
                asc.compare(keep, columns, row_numbers, asc.CMPMODE.GE, LANES, block.rows, column_by_row)
                asc.select(strip, keep, strip, HIDDEN, OR_SCALAR, LANES, block.rows, in_place)


@asc.jit
def hide_by_windows(
    scores: LocalTensor, mask: GlobalTensor, extras_in: TQue, keep: LocalTensor, scratch: LocalTensor,
    views: GlobalTensor, block: Block, variant: ConstVariant,
) -> None:  # fmt: skip
    """Each edge of the band, and the end of a prefix, looks like some window of the compressed mask."""
    left, right, prefix = read_band(views, block.sequence)
    count, stride = block.rows * block.pitch, asc.number(COMPRESSED, asc.int64)
    reach = block.row - block.col + right
    if reach < block.cols - 1:
        load_mask_bits(keep, mask, window(reach, block), stride, True, False, extras_in, scratch, block)
        if variant.prefix:
            shown = scratch[count // 2 + LANES :].reinterpret_cast(asc.uint8)
            at = stride * COMPRESSED + COMPRESSED // 2 - larger(0, smaller(prefix - block.col, block.cols))
            load_mask_bits(shown, mask, at, stride, True, False, extras_in, scratch, block)
            words = keep.reinterpret_cast(asc.uint16)
            asc.bitwise_or(words, words, shown.reinterpret_cast(asc.uint16), count // 16)
        asc.select(scores, keep, scores, HIDDEN, OR_SCALAR, count)
    behind = block.row - block.col + left - 1
    if behind + block.rows > 0:
        load_mask_bits(keep, mask, window(behind, block), stride, True, True, extras_in, scratch, block)
        asc.select(scores, keep, scores, HIDDEN, OR_SCALAR, count)


@asc.jit
def window(reach: int, block: Block) -> int:
    """The offset of the window that is 0 up to column `reach` in its first row."""
    return asc.number(smaller(-reach, block.rows) if reach <= 0 else smaller(reach, block.cols) * COMPRESSED, asc.int64)


@asc.jit
def load_mask_bits(
    keep: LocalTensor, mask: GlobalTensor, at: int, stride: int, padded: bool, keep_set: bool,
    extras_in: TQue, scratch: LocalTensor, block: Block,
) -> None:  # fmt: skip
    """One bit for each score of the block: whether its mask byte is non-zero (`keep_set`) or else zero.

    `padded` says that the mask goes on for block.pitch bytes from the start of the block's last row.
    """
    loaded = extras_in.alloc_tensor(asc.uint8)
    # bool_copy_in has 16 bits for the gap between rows, and may round a row up past the end of the mask.
    if (stride >= block.cols and stride < 65536) and (padded or stride % 32 != 0):
        bool_copy_in(loaded[0:], mask, at, block.rows, block.cols, asc.number(stride, asc.int32), LANES)
    else:
        for row in range(block.rows):
            one_row = asc.DataCopyExtParams(1, block.cols, 0, 0, 0)
            plain = asc.DataCopyPadExtParams(asc.uint8)
            asc.data_copy_pad(loaded[row * block.pitch :], mask[at + stride * row :], one_row, plain)
    extras_in.enque(loaded)
    loaded = extras_in.deque(asc.uint8)
    halves, count = scratch.reinterpret_cast(asc.float16), block.rows * block.pitch
    asc.cast(halves, loaded, asc.RoundMode.CAST_NONE, count)
    extras_in.free_tensor(loaded)
    if keep_set:
        asc.compare_scalar(keep, halves, 0.0, asc.CMPMODE.GT, align(count, 128))  # it drops a partial repeat
    else:
        asc.compare_scalar(keep, halves, 0.0, asc.CMPMODE.EQ, align(count, 128))


@asc.jit
def drop_out(
    probs: LocalTensor, bits: GlobalTensor, expanded: GlobalTensor, extras_in: TQue, work: LocalTensor,
    scratch: LocalTensor, views: GlobalTensor, block: Block, variant: ConstVariant,
) -> None:  # fmt: skip
    """Zero the dropped probabilities. The division by keep_prob is part of the output's scale."""
    at, stride = locate(views, block.sequence, DROPOUT, block.head, block.row)
    if variant.dropout is Dropout.EXPANDED:
        keep = work.reinterpret_cast(asc.uint8)
        load_mask_bits(keep, expanded, at + block.col, stride, True, True, extras_in, scratch, block)
        asc.select(probs, keep, probs, 0.0, OR_SCALAR, block.rows * block.pitch)
    else:
        keep = extras_in.alloc_tensor(asc.uint8)
        bit2int8_copy_in(keep[0:], bits, at + block.col, 1, block.rows, block.cols, asc.number(stride, asc.int32))
        extras_in.enque(keep)
        keep = extras_in.deque(asc.uint8)
        row_bytes = align(block.cols // 8, 32)
        if row_bytes * 8 == block.pitch:
            asc.select(probs, keep, probs, 0.0, OR_SCALAR, block.rows * block.pitch)
        else:  # Select takes its bits without gaps
            for row in range(block.rows):
                one_row = probs[row * block.pitch :]
                asc.select(one_row, keep[row * row_bytes :], one_row, 0.0, OR_SCALAR, block.cols)
        extras_in.free_tensor(keep)


@asc.jit
def expand_mask(
    expanded: GlobalTensor,
    bits: GlobalTensor,
    extras_in: TQue,
    results_out: TQue,
    scratch: LocalTensor,
    tiling: TilingData,
) -> None:
    """Together with all other vector cores, unpack a bit mask whose rows need not start on bytes."""
    pieces = asc.number((tiling.bit_count + tiling.slice - 1) // tiling.slice, asc.int32)
    for piece in range(asc.get_block_idx(), pieces, 2 * asc.get_block_num()):
        first = asc.number(piece, asc.int64) * tiling.slice
        count = asc.number(tiling.bit_count - first, asc.int32) if piece == pieces - 1 else tiling.slice
        packed = extras_in.alloc_tensor(asc.uint8)
        shape = asc.DataCopyExtParams(1, ceil_div(count, 8), 0, 0, 0)
        asc.data_copy_pad(packed, bits[first // 8 :], shape, asc.DataCopyPadExtParams(asc.uint8))
        extras_in.enque(packed)
        packed = extras_in.deque(asc.uint8)
        unpacked = results_out.alloc_tensor(asc.uint8)
        expand_bits(unpacked, packed, scratch.reinterpret_cast(asc.float16), count)
        extras_in.free_tensor(packed)
        results_out.enque(unpacked)
        unpacked = results_out.deque(asc.uint8)
        asc.data_copy_pad(expanded[first:], unpacked, asc.DataCopyExtParams(1, count, 0, 0, 0))
        results_out.free_tensor(unpacked)
