"""Keys that were split between cores: each core saves its part, and then all of them share the joining."""

from npusim import asc
from npusim.asc import GlobalTensor, LocalTensor, TQue
from npusim.kernels.arithmetic import align, smaller
from npusim.kernels.attention.output import stage_floats
from npusim.kernels.attention.params import FLT_MAX, LANES, Task, TilingData, read_task
from npusim.kernels.attention.rows import spread


@asc.jit
def store_part(
    parts_gm: GlobalTensor,
    index: int,
    acc: LocalTensor,
    stats: LocalTensor,
    results_out: TQue,
    task: Task,
    tiling: TilingData,
) -> None:
    """Save the max, the sum and the undivided output over some of the keys."""
    part = parts_gm[part_offset(index, tiling) :]
    staged = stage_floats(results_out, stats, 2 * tiling.share)
    asc.data_copy(part, staged, 2 * tiling.share)
    results_out.free_tensor(staged)
    size = task.count * tiling.value_pitch
    for at in range(0, size, tiling.slice // 2):
        count = smaller(tiling.slice // 2, size - at)
        piece = stage_floats(results_out, acc[at:], count)
        asc.data_copy(part[2 * tiling.share + at :], piece, count)
        results_out.free_tensor(piece)


@asc.jit
def read_merge(tasks: GlobalTensor, index: int, side: int) -> Task:
    """A merge joins `cols` parts. Of each vector core's rows in them, it takes `flags` rows from row `col` on."""
    whole = read_task(tasks, index, side, 2)
    return Task(
        sequence=whole.sequence, head=whole.head, heads=whole.heads, row=whole.row, rows=whole.rows, col=whole.col,
        cols=whole.cols, flags=whole.flags, pitch=whole.pitch, start=whole.start + whole.col,
        count=smaller(whole.flags, whole.count - whole.col),
    )  # fmt: skip


@asc.jit
def merge_parts(
    acc: LocalTensor, stats: LocalTensor, parts_gm: GlobalTensor, first: int, scores_in: TQue, work: LocalTensor,
    task: Task, tiling: TilingData,
) -> None:  # fmt: skip
    """Join parts that lie at every other index from `first` into `acc` and `stats`. Each load brings many."""
    row_max, row_sum, rows, pitch = stats, stats[tiling.share :], task.count, tiling.value_pitch
    height, size = align(rows, 8), rows * pitch
    asc.duplicate(row_max, -FLT_MAX, rows)
    asc.duplicate(row_sum, 0.0, rows)
    asc.duplicate(acc, 0.0, size)
    for done in range(0, task.cols, tiling.slice // height):
        count, maxima = smaller(tiling.slice // height, task.cols - done), scores_in.alloc_tensor(asc.float32)
        load_from_parts(maxima, parts_gm[part_offset(first + 2 * done, tiling) + task.col :], count, rows, tiling)
        scores_in.enque(maxima)
        maxima = scores_in.deque(asc.float32)
        for part in range(count):
            asc.max(row_max, row_max, maxima[part * height :], rows)
        scores_in.free_tensor(maxima)

    step = tiling.slice // (2 * height + size)
    for done in range(0, task.cols, step):
        count, parts = smaller(step, task.cols - done), parts_gm[part_offset(first + 2 * done, tiling) :]
        weights = scores_in.alloc_tensor(asc.float32)
        load_from_parts(weights, parts[task.col :], count, rows, tiling)
        load_from_parts(weights[count * height :], parts[tiling.share + task.col :], count, rows, tiling)
        load_from_parts(
            weights[2 * count * height :], parts[2 * tiling.share + task.col * pitch :], count, size, tiling
        )
        scores_in.enque(weights)
        weights = scores_in.deque(asc.float32)
        for part in range(count):
            asc.sub(weights[part * height :], weights[part * height :], row_max, rows)
        asc.exp(weights, weights, count * height)
        for part in range(count):
            asc.mul_add_dst(row_sum, weights[part * height :], weights[(count + part) * height :], rows)
            spread(work, weights[part * height :], rows)
            add_weighted(acc, weights[2 * count * height + part * size :], work, rows, pitch)
        scores_in.free_tensor(weights)


@asc.jit
def load_from_parts(dst: LocalTensor, src: GlobalTensor, parts: int, floats: int, tiling: TilingData) -> None:
    """The same piece of each part, in whole blocks."""
    gap = 2 * tiling.share * (2 + tiling.value_pitch) - floats
    shape = asc.DataCopyExtParams(parts, 4 * floats, 4 * gap, 0, 0)
    asc.data_copy_pad(dst, src, shape, asc.DataCopyPadExtParams(asc.float32))


@asc.jit
def add_weighted(acc: LocalTensor, x: LocalTensor, spread_weights: LocalTensor, rows: int, pitch: int) -> None:
    """Row by row or strip by strip, whichever takes fewer instructions."""
    if pitch % LANES == 0 and rows < pitch // LANES:
        along = asc.BinaryRepeatParams(1, 1, 0, 8, 8, 0)
        for row in range(rows):
            at = row * pitch
            asc.mul_add_dst(acc[at:], x[at:], spread_weights[8 * row :], LANES, pitch // LANES, along)
    else:
        down = asc.BinaryRepeatParams(1, 1, 0, pitch // 8, pitch // 8, 1)
        for col in range(0, pitch, LANES):
            asc.mul_add_dst(acc[col:], x[col:], spread_weights, smaller(LANES, pitch - col), rows, down)


@asc.jit
def part_offset(index: int, tiling: TilingData) -> int:
    return asc.number(index, asc.int64) * (tiling.share * (2 + tiling.value_pitch))
