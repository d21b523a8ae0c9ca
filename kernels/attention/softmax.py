"""Stage V1: online softmax over one tile, a slice of rows at a time."""

from npusim import asc
from npusim.asc import GlobalTensor, LocalTensor, TQue
from npusim.kernels.arithmetic import smaller
from npusim.kernels.attention.params import (
    FIRST,
    FLT_MAX,
    LANES,
    MASKED,
    ConstVariant,
    Dropout,
    Task,
    TilingData,
    block_of,
    heads_among,
)
from npusim.kernels.attention.rows import max_of_rows, narrow, spread, subtract_from_rows, sum_of_rows
from npusim.kernels.attention.scores import change_scores
from npusim.kernels.attention.visibility import drop_out, hide_padding, hide_scores


@asc.jit
def softmax(
    pipe: asc.TPipe, probs_gm: GlobalTensor, scores_gm: GlobalTensor, stats: LocalTensor, previous: LocalTensor,
    bias: GlobalTensor, slopes: GlobalTensor, mask: GlobalTensor, bits: GlobalTensor, expanded: GlobalTensor,
    scores_in: TQue, extras_in: TQue, results_out: TQue, work: LocalTensor, scratch: LocalTensor, ramp: LocalTensor,
    views: GlobalTensor, task: Task, tiling: TilingData, variant: ConstVariant,
) -> None:  # fmt: skip
    """Store P, and leave in `stats` each row's max and sum so far, and the decay of what was summed before.

    Hidden scores are -inf but the max is at least -FLT_MAX, so a row with nothing visible sums to 0, not NaN.
    """
    row_max, row_sum, decay = stats, stats[tiling.share :], stats[2 * tiling.share :]
    tile_max, spread_max, blocks = work, work[tiling.share :], work[9 * tiling.share :]

    if task.count > 0 and task.cols > 0:
        step = smaller(tiling.slice // task.pitch // 8 * 8, LANES)
        for top in range(0, task.count, step):
            rows = smaller(step, task.count - top)
            count = rows * task.pitch
            scores = scores_in.alloc_tensor(asc.float32)
            asc.data_copy(scores, scores_gm[top * task.pitch :], count)
            scores_in.enque(scores)
            scores = scores_in.deque(asc.float32)

            asc.muls(scores, scores, tiling.scale, count)
            if variant.changes_scores:
                first_head, end_head = heads_among(task, top, rows)
                for head in range(first_head, end_head):
                    block, above = block_of(task, head, top, rows)
                    part = scores[above * task.pitch :]
                    change_scores(part, bias, slopes, extras_in, scratch, ramp, views, block, tiling, variant)
            if variant.hides_scores:
                if task.flags & MASKED != 0:
                    first_head, end_head = heads_among(task, top, rows)
                    for head in range(first_head, end_head):
                        block, above = block_of(task, head, top, rows)
                        part = scores[above * task.pitch :]
                        hide_scores(part, mask, extras_in, blocks, scratch, ramp, views, block, tiling, variant)
            if task.cols < task.pitch:
                hide_padding(scores, rows, task.cols, task.pitch)

            max_of_rows(tile_max, scores, blocks, rows, task.pitch)
            if task.flags & FIRST != 0:
                asc.maxs(row_max[top:], tile_max, -FLT_MAX, rows)
            else:
                asc.max(row_max[top:], tile_max, previous[top:], rows)
            spread(spread_max, row_max[top:], rows)
            subtract_from_rows(scores, spread_max, blocks, rows, task.pitch)
            asc.exp(scores, scores, count)
            sum_of_rows(row_sum[top:], scores, blocks, rows, task.pitch)

            if variant.dropout is not Dropout.NONE:
                first_head, end_head = heads_among(task, top, rows)
                for head in range(first_head, end_head):
                    block, above = block_of(task, head, top, rows)
                    part = scores[above * task.pitch :]
                    drop_out(part, bits, expanded, extras_in, blocks, scratch, views, block, variant)

            probs = results_out.alloc_tensor(probs_gm.dtype)
            narrow(probs, scores, count)
            scores_in.free_tensor(scores)
            results_out.enque(probs)
            probs = results_out.deque(probs_gm.dtype)
            asc.data_copy(probs_gm[top * task.pitch :], probs, count)
            results_out.free_tensor(probs)

        if task.flags & FIRST == 0:
            asc.sub(decay, previous, row_max, task.count)
            asc.exp(decay, decay, task.count)
            asc.mul_add_dst(row_sum, decay, previous[tiling.share :], task.count)
    else:
        asc.duplicate(row_max, -FLT_MAX, tiling.share)
        asc.duplicate(row_sum, 0.0, tiling.share)
        # PROBS_READY also tells the cube core that earlier loads are done, and here no store stands behind them.
        loaded = pipe.fetch_event_id(asc.HardEvent.MTE2_MTE3)
        asc.set_flag(asc.HardEvent.MTE2_MTE3, loaded)
        asc.wait_flag(asc.HardEvent.MTE2_MTE3, loaded)
