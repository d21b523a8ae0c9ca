"""How scaled scores change before the softmax: a bias, a slope times distance, a soft cap, and the caller's own."""

from npusim import asc
from npusim.asc import GlobalTensor, LocalTensor, TQue
from npusim.kernels.arithmetic import align, larger, smaller
from npusim.kernels.attention.params import (
    BIAS,
    LANES,
    SHORT_BIAS,
    SLOPES,
    Block,
    ConstVariant,
    Distance,
    TilingData,
    locate,
    read_view,
)


@asc.jit
def change_scores(
    scores: LocalTensor, bias: GlobalTensor, slopes: GlobalTensor, extras_in: TQue, scratch: LocalTensor,
    ramp: LocalTensor, views: GlobalTensor, block: Block, tiling: TilingData, variant: ConstVariant,
) -> None:  # fmt: skip
    if variant.query_scales:
        at, stride = locate(views, block.sequence, SLOPES, block.head, block.row)
        for row in range(block.rows):
            one_row = scores[row * block.pitch :]
            asc.muls(one_row, one_row, slopes.get_value(at + stride * row), block.pitch)
    if variant.bias:
        add_bias(scores, bias, extras_in, scratch, views, block, tiling, variant)
    if variant.distance is not Distance.NONE:
        add_distance(scores, slopes, scratch, ramp, views, block, tiling, variant)
    if variant.soft_cap:
        cap_scores(scores, scratch, block.rows * block.pitch, tiling)
    if variant.score_change is not None:
        variant.score_change(scores, scratch, block)


@asc.jit
def add_bias(
    scores: LocalTensor, bias: GlobalTensor, extras_in: TQue, scratch: LocalTensor,
    views: GlobalTensor, block: Block, tiling: TilingData, variant: ConstVariant,
) -> None:  # fmt: skip
    row, col, cols = block.row, block.col, block.cols
    if variant.short_bias:
        # Only the last rows are given. Earlier ones are read further down the diagonal, where the table ends sooner.
        missing, length, _ = read_view(views, block.sequence, SHORT_BIAS)
        shift = larger(asc.number(missing, asc.int32) - row, 0)
        row, col = row + shift, col + shift
        cols = larger(smaller(cols, asc.number(length, asc.int32) - col), 0)
    at, stride = locate(views, block.sequence, BIAS, block.head, row)
    size = bias.dtype.sizeof()
    rows = 1 if stride == 0 else block.rows  # one row may serve all queries
    gap = stride if stride == 0 else stride - cols

    if cols > 0:
        loaded = extras_in.alloc_tensor(bias.dtype)
        spare_blocks = (block.pitch * size - align(cols * size, 32)) // 32
        shape = asc.DataCopyExtParams(rows, cols * size, gap * size, spare_blocks, 0)
        asc.data_copy_pad(loaded, bias[at + col :], shape, asc.DataCopyPadExtParams(bias.dtype))
        extras_in.enque(loaded)
        loaded = extras_in.deque(bias.dtype)
        wide = scratch
        if bias.dtype == asc.float32:
            wide = loaded
        else:
            asc.cast(wide, loaded, asc.RoundMode.CAST_NONE, rows * block.pitch)
        if rows == block.rows:
            asc.axpy(scores, wide, tiling.bias_scale, rows * block.pitch)
        else:
            same_row = asc.UnaryRepeatParams(1, 1, block.pitch // 8, 0)
            for lane in range(0, block.pitch, LANES):
                asc.axpy(scores[lane:], wide[lane:], tiling.bias_scale, LANES, block.rows, same_row)
        extras_in.free_tensor(loaded)


@asc.jit
def add_distance(
    scores: LocalTensor, slopes: GlobalTensor, scratch: LocalTensor, ramp: LocalTensor,
    views: GlobalTensor, block: Block, tiling: TilingData, variant: ConstVariant,
) -> None:  # fmt: skip
    """ALiBi: add the head's slope times j - i, its size, or the root of that."""
    at, _ = locate(views, block.sequence, SLOPES, block.head, 0)
    slope = slopes.get_value(at) * tiling.slope_scale
    count, step = block.rows * block.pitch, block.pitch // 8
    asc.sub(scratch, ramp, ramp[LANES:], LANES, block.rows, asc.BinaryRepeatParams(1, 1, 0, step, 0, 1))
    for lane in range(LANES, block.pitch, LANES):
        further = asc.number(lane, asc.float32)
        asc.adds(scratch[lane:], scratch, further, LANES, block.rows, asc.UnaryRepeatParams(1, 1, step, step))
    asc.adds(scratch, scratch, asc.number(block.col - block.row + tiling.distance_shift, asc.float32), count)
    if variant.distance is not Distance.SIGNED:
        asc.abs(scratch, scratch, count)
    if variant.distance is Distance.ROOT:
        asc.sqrt(scratch, scratch, count)
    asc.axpy(scores, scratch, slope, count)


@asc.jit
def cap_scores(scores: LocalTensor, scratch: LocalTensor, count: int, tiling: TilingData) -> None:
    """cap * tanh(x * cap_scale), as (e - 1) / (e + 1) with e = exp(2x), kept from overflowing."""
    asc.muls(scores, scores, tiling.cap_scale * 2.0, count)
    asc.mins(scores, scores, 40.0, count)
    asc.exp(scores, scores, count)
    asc.adds(scratch, scores, 1.0, count)
    asc.adds(scores, scores, -1.0, count)
    asc.div(scores, scores, scratch, count)
    asc.muls(scores, scores, tiling.cap, count)
