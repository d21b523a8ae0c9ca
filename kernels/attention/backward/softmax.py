"""Stage V1: make a tile's probabilities again, and the gradient of its scores, a slice of rows at a time."""

from npusim import asc
from npusim.asc import GlobalTensor, LocalTensor, TQue
from npusim.kernels.arithmetic import align, smaller
from npusim.kernels.attention.output import stage_floats
from npusim.kernels.attention.params import (
    BIAS,
    FIRST,
    LANES,
    MASKED,
    OUT,
    SCORES_READY,
    STATS,
    WITHIN_BLOCK,
    Block,
    ConstVariant,
    Dropout,
    Task,
    TilingData,
    block_of,
    heads_among,
    locate,
    read_task,
)
from npusim.kernels.attention.rows import narrow, scale_rows, spread, subtract_from_rows
from npusim.kernels.attention.scores import change_scores
from npusim.kernels.attention.visibility import drop_out, hide_padding, hide_scores

STATS_SLACK = 8  # rows: spreading writes eight at a time


@asc.jit
def differentiate_softmax(
    probs_gm: GlobalTensor, scores_gm: GlobalTensor, out: GlobalTensor, d_out: GlobalTensor, softmax_max: GlobalTensor,
    softmax_sum: GlobalTensor, bias: GlobalTensor, slopes: GlobalTensor, mask: GlobalTensor, bits: GlobalTensor,
    expanded: GlobalTensor, d_bias: GlobalTensor, tiles_in: TQue, extras_in: TQue, tiles_out: TQue, stats: LocalTensor,
    work: LocalTensor, scratch: LocalTensor, ramp: LocalTensor, views: GlobalTensor, d_views: GlobalTensor, task: Task,
    tiling: TilingData, variant: ConstVariant, with_d_bias: asc.ConstExpr[bool],
) -> None:  # fmt: skip
    """From S and dP to P and dS. Their constant factors are left to sums.py, so that small values keep their bits."""
    room, second = 8 * (tiling.share + STATS_SLACK), tiling.tile_rows * tiling.tile_pitch
    if task.flags & FIRST != 0:  # the statistics stay while these queries meet their keys
        load_statistics(stats, out, d_out, softmax_max, softmax_sum, tiles_in, work, scratch, views, task, tiling)
    asc.cross_core_wait_flag(SCORES_READY, WITHIN_BLOCK, asc.PipeID.PIPE_MTE2)

    step = smaller(tiling.slice // task.pitch, LANES)
    first_head, end_head = heads_among(task, 0, task.count)
    for head in range(first_head, end_head if task.count > 0 else first_head):
        whole, above = block_of(task, head, 0, task.count)
        for top in range(above, above + whole.rows, step):
            block, _ = block_of(task, head, top, smaller(step, task.count - top))
            rows, count, at = block.rows, block.rows * task.pitch, top * task.pitch
            scores = tiles_in.alloc_tensor(asc.float32)
            stored, gap = align(task.cols) // 8, (task.pitch - align(task.cols)) // 8  # the rest of a row is junk
            shape = asc.DataCopyParams(rows if gap > 0 else 1, stored if gap > 0 else rows * stored, gap, gap)
            asc.data_copy(scores, scores_gm[at:], shape)
            asc.data_copy(scores[tiling.slice :], scores_gm[second + at :], shape)
            tiles_in.enque(scores)
            scores = tiles_in.deque(asc.float32)
            slope = scores[tiling.slice :]  # dP, and in the end dS

            if variant.dropout is not Dropout.NONE:
                drop_out(slope, bits, expanded, extras_in, work, scratch, views, block, variant)
                asc.muls(slope, slope, tiling.out_scale, count)
            subtract_from_rows(slope, stats[2 * room + 8 * top :], work, rows, task.pitch)

            asc.muls(scores, scores, tiling.scale, count)
            if variant.changes_scores:
                change_scores(scores, bias, slopes, extras_in, scratch, ramp, views, block, tiling, variant)
            if variant.soft_cap:  # the derivative of tanh is 1 - tanh^2
                asc.muls(scratch, scores, 1.0 / tiling.cap, count)
                asc.mul(scratch, scratch, scratch, count)
                asc.mul(scratch, scratch, slope, count)
                asc.sub(slope, slope, scratch, count)
            if variant.hides_scores:
                if task.flags & MASKED != 0:
                    hide_scores(scores, mask, extras_in, work, scratch, ramp, views, block, tiling, variant)
            if task.cols < task.pitch:
                hide_padding(scores, rows, task.cols, task.pitch)
            subtract_from_rows(scores, stats[8 * top :], work, rows, task.pitch)
            asc.exp(scores, scores, count)
            scale_rows(scores, stats[room + 8 * top :], rows, task.pitch)
            asc.mul(slope, slope, scores, count)
            if variant.dropout is not Dropout.NONE:
                drop_out(scores, bits, expanded, extras_in, work, scratch, views, block, variant)
            if with_d_bias:
                store_d_bias(d_bias, slope, tiles_out, d_views, block)

            results = tiles_out.alloc_tensor(probs_gm.dtype)
            narrow(results, scores, count)
            narrow(results[tiling.slice :], slope, count)
            tiles_in.free_tensor(scores)
            tiles_out.enque(results)
            results = tiles_out.deque(probs_gm.dtype)
            asc.data_copy(probs_gm[at:], results, count)
            asc.data_copy(probs_gm[second + at :], results[tiling.slice :], count)
            tiles_out.free_tensor(results)


@asc.jit
def load_statistics(
    stats: LocalTensor, out: GlobalTensor, d_out: GlobalTensor, softmax_max: GlobalTensor, softmax_sum: GlobalTensor,
    tiles_in: TQue, work: LocalTensor, scratch: LocalTensor, views: GlobalTensor, task: Task, tiling: TilingData,
) -> None:  # fmt: skip
    """Leave in `stats` the max, 1 / sum and delta of this core's rows, all spread.

    A row that saw nothing has the max -FLT_MAX, so that its hidden scores give P = 0, not NaN.
    """
    room, width, pitch = 8 * (tiling.share + STATS_SLACK), tiling.value_dim, tiling.value_pitch
    size, step = out.dtype.sizeof(), smaller(tiling.slice // 2 // pitch, LANES)
    first_head, end_head = heads_among(task, 0, task.count)
    for head in range(first_head, end_head if task.count > 0 else first_head):
        whole, above = block_of(task, head, 0, task.count)
        for top in range(above, above + whole.rows, step):
            block, _ = block_of(task, head, top, smaller(step, task.count - top))
            rows, count = block.rows, block.rows * pitch
            loaded = tiles_in.alloc_tensor(asc.float32)
            at, stride = locate(views, task.sequence, STATS, block.head, block.row)
            shape = asc.DataCopyExtParams(rows, 32, (stride - 8) * 4, 0, 0)
            if stride == 8:  # as one row it is much faster
                shape = asc.DataCopyExtParams(1, rows * 32, 0, 0, 0)
            asc.data_copy_pad(loaded, softmax_max[at:], shape, asc.DataCopyPadExtParams(asc.float32))
            asc.data_copy_pad(loaded[8 * LANES :], softmax_sum[at:], shape, asc.DataCopyPadExtParams(asc.float32))
            at, stride = locate(views, task.sequence, OUT, block.head, block.row)
            spare_blocks = (pitch * size - align(width * size, 32)) // 32
            shape = asc.DataCopyExtParams(rows, width * size, (stride - width) * size, spare_blocks, 0)
            pair = loaded[16 * LANES :].reinterpret_cast(out.dtype)
            asc.data_copy_pad(pair, out[at:], shape, asc.DataCopyPadExtParams(out.dtype))
            asc.data_copy_pad(pair[count:], d_out[at:], shape, asc.DataCopyPadExtParams(out.dtype))
            tiles_in.enque(loaded)

            loaded = tiles_in.deque(asc.float32)
            asc.data_copy(stats[8 * top :], loaded, 8 * rows)
            asc.duplicate(work, 1.0, 8)
            asc.div(
                stats[room + 8 * top :], work, loaded[8 * LANES :], 8, rows, asc.BinaryRepeatParams(1, 1, 1, 1, 0, 1)
            )
            if out.dtype == asc.float32:
                asc.data_copy(scratch, loaded[16 * LANES :], 2 * count)
            else:
                asc.cast(scratch, loaded[16 * LANES :].reinterpret_cast(out.dtype), asc.RoundMode.CAST_NONE, 2 * count)
            tiles_in.free_tensor(loaded)
            dot_rows(work, scratch, scratch[count:], rows, width, pitch)
            spread(stats[2 * room + 8 * top :], work, rows)


@asc.jit
def dot_rows(dst: LocalTensor, x: LocalTensor, y: LocalTensor, rows: int, width: int, pitch: int) -> None:
    """The sum of x y in each row. It overwrites x."""
    strides = asc.BinaryRepeatParams(1, 1, 1, pitch // 8, pitch // 8, pitch // 8)
    for col in range(0, width, LANES):
        asc.mul(x[col:], x[col:], y[col:], smaller(LANES, width - col), rows, strides)
        if col > 0:
            asc.add(x, x, x[col:], smaller(LANES, width - col), rows, strides)
    asc.whole_reduce_sum(dst, x, smaller(LANES, width), rows, 1, 1, pitch // 8)


@asc.jit
def store_d_bias(
    d_bias: GlobalTensor, d_scores: LocalTensor, tiles_out: TQue, d_views: GlobalTensor, block: Block
) -> None:
    staged = stage_floats(tiles_out, d_scores, block.rows * block.pitch)
    at, stride = locate(d_views, block.sequence, BIAS, block.head, block.row)
    shape = asc.DataCopyExtParams(
        block.rows, block.cols * 4, (block.pitch - block.cols) // 8, (stride - block.cols) * 4, 0
    )
    asc.data_copy_pad(d_bias[at + block.col :], staged, shape)
    tiles_out.free_tensor(staged)


@asc.jit
def differentiate_sink(
    d_sink: GlobalTensor, sink: GlobalTensor, out: GlobalTensor, d_out: GlobalTensor, softmax_max: GlobalTensor,
    softmax_sum: GlobalTensor, tiles_in: TQue, tiles_out: TQue, stats: LocalTensor, work: LocalTensor,
    scratch: LocalTensor, views: GlobalTensor, tasks: GlobalTensor, starts: GlobalTensor, tiling: TilingData,
) -> None:  # fmt: skip
    """A sink is a key whose dP is 0, so its gradient is the sum of -P delta over its head's rows.

    starts[0] counts the heads, and the rows of head h are listed from starts[1 + h] to starts[2 + h].
    """
    room = 8 * (tiling.share + STATS_SLACK)
    for head in range(asc.get_block_idx(), starts.get_value(0), 2 * asc.get_block_num()):
        total = tiles_out.alloc_tensor(asc.float32)
        asc.duplicate(total, 0.0, 8 * tiling.share)
        for index in range(starts.get_value(1 + head), starts.get_value(2 + head)):
            strip = read_task(tasks, index, 0, 1)
            count = 8 * strip.rows
            load_statistics(stats, out, d_out, softmax_max, softmax_sum, tiles_in, work, scratch, views, strip, tiling)
            asc.muls(stats, stats, -1.0, count)
            asc.adds(stats, stats, sink.get_value(head), count)
            asc.exp(stats, stats, count)
            asc.mul(stats, stats, stats[room:], count)
            asc.mul_add_dst(total, stats, stats[2 * room :], count)
        asc.muls(scratch, total, -1 / 8, 8 * tiling.share)  # every row is there eight times
        asc.reduce_sum(total, scratch, work, 8 * tiling.share)
        tiles_out.enque(total)
        total = tiles_out.deque(asc.float32)
        asc.data_copy_pad(d_sink[head:], total, asc.DataCopyExtParams(1, 4, 0, 0, 0))
        tiles_out.free_tensor(total)
