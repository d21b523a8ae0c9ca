"""The float32 sums of the gradients, and the last step: add up those of all cores, scale and round.

A tile's queries have dQ and then its rope columns, one matrix after the other; its keys have dK, dV and dK's rope
columns. Each core that meets them has a copy of these, and the copies lie side by side.
"""

from npusim import asc
from npusim.asc import GlobalTensor, LocalTensor, TQue
from npusim.kernels.arithmetic import align
from npusim.kernels.attention.output import load_floats
from npusim.kernels.attention.params import LOW_HALF, QUERY_ROPE, TASK_WORDS, VALUE, TilingData, locate, read_task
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
    gradient: GlobalTensor, operand: int, sums: GlobalTensor, tiles_in: TQue, tiles_out: TQue, total: LocalTensor,
    d_views: GlobalTensor, tasks: GlobalTensor, starts: GlobalTensor, tiling: TilingData,
) -> None:  # fmt: skip
    """All vector cores take turns at the strips starts[0] to starts[1]. A strip's `cols` counts its copies."""
    width = tiling.value_dim if operand == VALUE else tiling.head_dim if operand < QUERY_ROPE else tiling.rope_dim
    factor = tiling.out_scale if operand == VALUE else tiling.scale
    size, cores, begin = gradient.dtype.sizeof(), 2 * asc.get_block_num(), starts.get_value(0)
    for index in range(begin + (asc.get_block_idx() + cores - begin % cores) % cores, starts.get_value(1), cores):
        strip = read_task(tasks, index, 0, 1)
        first, step = read_sums(tasks, index)
        count = sums_size(strip.rows, width)
        if strip.cols == 0:  # these rows have no visible score
            asc.duplicate(total, 0.0, count)
        for copy in range(strip.cols):
            part = load_floats(tiles_in, sums[first + step * copy :], count)
            if copy == 0:
                asc.muls(total, part, factor, count)
            else:
                asc.axpy(total, part, factor, count)
            tiles_in.free_tensor(part)

        result = tiles_out.alloc_tensor(gradient.dtype)
        narrow(result, total, count)
        tiles_out.enque(result)
        result = tiles_out.deque(gradient.dtype)
        at, stride = locate(d_views, strip.sequence, operand, strip.head, strip.row)
        spare_blocks = (align(width) - width) * size // 32
        shape = asc.DataCopyExtParams(strip.rows, width * size, spare_blocks, (stride - width) * size, 0)
        asc.data_copy_pad(gradient[at:], result, shape)
        tiles_out.free_tensor(result)
