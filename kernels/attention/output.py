"""Stage V2: add each tile's P V to the accumulator; after the last, divide and store."""

from npusim import asc
from npusim.asc import GlobalTensor, LocalTensor, TQue
from npusim.kernels.arithmetic import align, smaller
from npusim.kernels.attention.params import (
    FIRST,
    FLT_MAX,
    LANES,
    OUT,
    STATS,
    ConstVariant,
    Task,
    TilingData,
    block_of,
    heads_among,
    locate,
)
from npusim.kernels.attention.rows import narrow, scale_rows, spread


@asc.jit
def accumulate(
    acc: LocalTensor,
    product: GlobalTensor,
    stats: LocalTensor,
    scores_in: TQue,
    work: LocalTensor,
    task: Task,
    tiling: TilingData,
) -> None:
    size = task.count * tiling.value_pitch
    if task.cols == 0:  # these queries see no key at all
        asc.duplicate(acc, 0.0, size)
    else:
        if task.flags & FIRST == 0:
            spread(work, stats[2 * tiling.share :], task.count)
            scale_rows(acc, work, task.count, tiling.value_pitch)
        for at in range(0, size, tiling.slice):
            count = smaller(tiling.slice, size - at)
            addend = load_floats(scores_in, product[at:], count)
            if task.flags & FIRST != 0:
                asc.data_copy(acc[at:], addend, count)
            else:
                asc.add(acc[at:], acc[at:], addend, count)
            scores_in.free_tensor(addend)


@asc.jit
def finish(
    out: GlobalTensor, softmax_max: GlobalTensor, softmax_sum: GlobalTensor, acc: LocalTensor, stats: LocalTensor,
    sink: GlobalTensor, results_out: TQue, work: LocalTensor, views: GlobalTensor, task: Task, tiling: TilingData,
    variant: ConstVariant,
) -> None:  # fmt: skip
    room, count, pitch = 8 * tiling.share, 8 * task.count, tiling.value_pitch
    row_max, row_sum, factor, spare = work, work[room:], work[2 * room :], work[3 * room :]
    spread(row_sum, stats[tiling.share :], task.count)
    if variant.needs_last_max:
        spread(row_max, stats, task.count)
    if variant.sink:
        join_sink(row_max, row_sum, factor, spare, sink, task, tiling)
    else:
        asc.duplicate(factor, tiling.out_scale, count)
    if variant.stats:  # the operator marks a row that saw nothing with a sum of FLT_MAX
        seen = spare.reinterpret_cast(asc.uint8)
        asc.compare_scalar(seen, row_sum, 0.0, asc.CMPMODE.NE, align(count, LANES))
        asc.select(row_sum, seen, row_sum, FLT_MAX, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, count)
    elif variant.zero_empty_rows:  # any other row's sum holds exp(0)
        asc.maxs(row_sum, row_sum, 1.0, count)
    if variant.zero_empty_rows:
        asc.div(factor, factor, row_sum, count)
    else:  # such a row is meant to give NaN
        asc.div(factor, factor, row_sum, count)  # npusim: ignore[non-finite]
    scale_rows(acc, factor, task.count, pitch)

    size, step = out.dtype.sizeof(), tiling.slice // pitch
    spare_blocks = (pitch * size - align(tiling.value_dim * size, 32)) // 32
    for top in range(0, task.count, step):
        rows = smaller(step, task.count - top)
        result = results_out.alloc_tensor(out.dtype)
        narrow(result, acc[top * pitch :], rows * pitch)
        results_out.enque(result)
        result = results_out.deque(out.dtype)
        first_head, end_head = heads_among(task, top, rows)
        for head in range(first_head, end_head):
            block, above = block_of(task, head, top, rows)
            at, stride = locate(views, task.sequence, OUT, block.head, block.row)
            gap = (stride - tiling.value_dim) * size
            shape = asc.DataCopyExtParams(block.rows, tiling.value_dim * size, spare_blocks, gap, 0)
            asc.data_copy_pad(out[at:], result[above * pitch :], shape)
        results_out.free_tensor(result)

    if variant.stats:
        store_statistic(softmax_max, row_max, 8, results_out, views, task)
        store_statistic(softmax_sum, row_sum, 8, results_out, views, task)
    if variant.lse:  # the log-sum-exp is a smooth max, and goes where that would
        seen = spare.reinterpret_cast(asc.uint8)
        asc.compare_scalar(seen, row_max, -FLT_MAX, asc.CMPMODE.NE, align(count, LANES))
        asc.ln(row_sum, row_sum, count)
        asc.add(row_max, row_max, row_sum, count)
        asc.select(row_max, seen, row_max, tiling.empty_lse, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, count)
        store_statistic(softmax_max, row_max, 1, results_out, views, task)


@asc.jit
def join_sink(
    row_max: LocalTensor,
    row_sum: LocalTensor,
    factor: LocalTensor,
    spare: LocalTensor,
    sink: GlobalTensor,
    task: Task,
    tiling: TilingData,
) -> None:
    """Add each head's sink logit to the spread statistics. It has no value, so it only shrinks the output."""
    logit, count = spare, 8 * task.count
    first_head, end_head = heads_among(task, 0, task.count)
    for head in range(first_head, end_head):
        block, above = block_of(task, head, 0, task.count)
        asc.duplicate(logit[8 * above :], sink.get_value(block.head), 8 * block.rows)
    asc.data_copy(factor, row_max, count)
    asc.max(row_max, row_max, logit, count)
    asc.sub(factor, factor, row_max, count)
    asc.exp(factor, factor, count)
    asc.sub(logit, logit, row_max, count)
    asc.exp(logit, logit, count)
    asc.fused_mul_add(row_sum, factor, logit, count)
    asc.muls(factor, factor, tiling.out_scale, count)


@asc.jit
def store_statistic(
    dst: GlobalTensor, spread_values: LocalTensor, copies: int, results_out: TQue, views: GlobalTensor, task: Task
) -> None:
    values = stage_floats(results_out, spread_values, 8 * task.count)
    first_head, end_head = heads_among(task, 0, task.count)
    for head in range(first_head, end_head):
        block, above = block_of(task, head, 0, task.count)
        at, stride = locate(views, task.sequence, STATS, block.head, block.row)
        shape = asc.DataCopyExtParams(block.rows, 4 * copies, 0, (stride - copies) * 4, 0)
        asc.data_copy_pad(dst[at:], values[8 * above :], shape)
    results_out.free_tensor(values)


@asc.jit
def load_floats(queue: TQue, src: GlobalTensor, count: int) -> LocalTensor:
    """The caller frees the tensor."""
    loading = queue.alloc_tensor(asc.float32)
    asc.data_copy(loading, src, count)
    queue.enque(loading)
    return queue.deque(asc.float32)


@asc.jit
def stage_floats(queue: TQue, src: LocalTensor, count: int) -> LocalTensor:
    """A copy that is ready to be stored. The caller frees it."""
    staging = queue.alloc_tensor(asc.float32)
    asc.data_copy(staging, src, count)
    queue.enque(staging)
    return queue.deque(asc.float32)
