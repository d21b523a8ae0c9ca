"""The float32 sums of the gradients, and stage V2: add up the cores' copies, scale and round.

A tile's queries have dQ and then its rope columns, one matrix after the other; its keys have dK, dV and dK's rope
columns. Each core that meets them has a copy of these, and the copies lie side by side.
"""

from npusim import asc
from npusim.asc import GlobalTensor, LocalTensor, TQue
from npusim.kernels.arithmetic import align
from npusim.kernels.attention.output import load_floats
from npusim.kernels.attention.params import (
    KEY,
    LOW_HALF,
    QUERY,
    QUERY_ROPE,
    TASK_WORDS,
    VALUE,
    ConstVariant,
    TilingData,
    locate,
    read_task,
)
from npusim.kernels.attention.rows import narrow

NEW_KEYS = 8  # a task's flag: its core meets these keys for the first time
UNIT = 16  # floats. The tables count in these, so that two offsets fit in a word.


@asc.jit
def sums_size(rows: int, width: int) -> int:
    return rows * align(width)


@asc.jit
def read_sums(tasks: GlobalTensor, index: int) -> tuple[int, int]:
    """For a task, where its queries' sums and its keys' lie. For a strip, its first copy and the step to the next."""
    word = tasks.get_value(index * TASK_WORDS + 3)
    return (word & LOW_HALF) * UNIT, (word >> 32) * UNIT


@asc.jit
def add_up(
    dq: GlobalTensor, dk: GlobalTensor, dv: GlobalTensor, dq_rope: GlobalTensor, dk_rope: GlobalTensor,
    sums: GlobalTensor, tiles_in: TQue, tiles_out: TQue, total: LocalTensor, d_views: GlobalTensor, tasks: GlobalTensor,
    starts: GlobalTensor, sharer: int, sharers: int, tiling: TilingData, variant: ConstVariant,
) -> None:  # fmt: skip
    """So many cores take turns at the strips of rows from starts[0] to starts[1].

    A strip's `cols` counts its copies, and its `flags` name its operand.
    """
    for index in range(starts.get_value(0) + sharer, starts.get_value(1), sharers):
        strip = read_task(tasks, index, 0, 1)
        first, step = read_sums(tasks, index)
        operand = strip.flags
        width = tiling.value_dim if operand == VALUE else tiling.head_dim if operand < QUERY_ROPE else tiling.rope_dim
        factor, count = tiling.out_scale if operand == VALUE else tiling.scale, sums_size(strip.rows, width)
        if strip.cols == 0:  # these rows have no visible score
            asc.duplicate(total, 0.0, count)
        for copy in range(strip.cols):
            part = load_floats(tiles_in, sums[first + step * copy :], count)
            if copy == 0:
                asc.muls(total, part, factor, count)
            else:
                asc.axpy(total, part, factor, count)
            tiles_in.free_tensor(part)

        result = tiles_out.alloc_tensor(dq.dtype)
        narrow(result, total, count)
        tiles_out.enque(result)
        result = tiles_out.deque(dq.dtype)
        size, spare = dq.dtype.sizeof(), align(width) - width
        at, stride = locate(d_views, strip.sequence, operand, strip.head, strip.row)
        shape = asc.DataCopyExtParams(strip.rows, width * size, spare * size // 32, (stride - width) * size, 0)
        if operand == QUERY:
            asc.data_copy_pad(dq[at:], result, shape)
        elif operand == KEY:
            asc.data_copy_pad(dk[at:], result, shape)
        elif operand == VALUE:
            asc.data_copy_pad(dv[at:], result, shape)
        elif variant.rope:
            if operand == QUERY_ROPE:
                asc.data_copy_pad(dq_rope[at:], result, shape)
            else:
                asc.data_copy_pad(dk_rope[at:], result, shape)
        tiles_out.free_tensor(result)
