"""TopK."""

from npusim.isa.machine import Pipe
from npusim.lowering import scalar, sorting, vector
from npusim.lowering.core import Core
from npusim.lowering.dtypes import FLOATS, float16, int32, uint32
from npusim.lowering.fills import fill
from npusim.lowering.gathers import EVEN, FIRST_OF_FOUR, ODD
from npusim.lowering.library import sizes
from npusim.lowering.library.temporaries import Temp, keep_apart, library, require, working
from npusim.lowering.library.unit import MOST_REPEATS, Grid, aligned, per_block, pieces
from npusim.lowering.tensors import Tensor

RUN, LONGEST = 32, 4096  # scores that one repeat sorts, and that a row may have


@library
def top_k(
    core: Core,
    values: Tensor,
    indices: Tensor,
    src: Tensor,
    labels: Tensor | None,
    finished: Tensor | None,
    k: int,
    shape: tuple[int, int, int],
    tiled: tuple[int, int],
    small: bool,
    largest: bool,
    temp: Temp,
) -> None:
    """The k largest or smallest of each row, in order. `shape` is the rows, their pitch and their length.

    `labels` replace the positions, and a `finished` row gets its length for every index. `tiled` is the elements and
    the padded k that the tiling is for. The `small` mode is for rows of 32, and does not pad its results to blocks.
    """
    name, (height, pitch, width) = "top_k", shape
    dtype = vector.require(core, name, FLOATS, values, src)
    holds = height > 0 and 1 <= k <= width <= pitch <= (RUN if small else LONGEST) and pitch % RUN == 0
    require(
        core,
        name,
        holds and not (small and finished),
        "argument.library-top-k",
        k=k,
        width=width,
        pitch=pitch,
        small=small,
    )
    require(
        core,
        name,
        tiled == (height * pitch, aligned(k, 8)),
        "argument.library-top-k-tiling",
        tiled=tiled,
        given=(height * pitch, k),
    )
    outs = [Grid(tensor, k if small else aligned(k, per_block(tensor.dtype))) for tensor in (values, indices)]
    spans = [(out.tensor, height * out.pitch) for out in outs]
    keep_apart(core, name, spans[0], (src, height * pitch))
    least, entry = sizes.top_k(height, pitch, labels is not None, small, largest).least, 8 // dtype.sizeof()
    with working(core, name, temp, least, *spans, (src, height * pitch)) as work:
        work.used, step = least, min(height, MOST_REPEATS) if small else 1
        pairs, spare, negated = (work.take(step * pitch * entry, dtype) for _ in range(3))
        if (order := labels) is None:
            fill(core, "create_vec_index", order := work.take(step * pitch, int32), 0, pitch)
            work.barrier()
            if step > 1:
                work.each("move", step - 1, pitch, Grid(order[pitch:], pitch), Grid(order, 0))
        if finished is not None:
            core.flags.order(Pipe.V, Pipe.S)
        for first, rows in pieces(height, step):
            scores, count = src[first * pitch :], rows * pitch
            scores = scores if largest else work.do("muls", count, negated, scores, -1)
            numbers = work.view(order[first * pitch if small and labels is not None else 0 :], uint32)
            sorting.sort(core, pairs, scores, numbers, spare, count // RUN, not small, remark=False)
            work.barrier()
            best, places = (out.at(first).tensor for out in outs)
            work.pack(rows, k * entry, best, Grid(pairs, pitch * entry), FIRST_OF_FOUR if dtype is float16 else EVEN)
            work.pack(rows, 2 * k, places, Grid(work.view(pairs, int32), 2 * pitch), ODD)
            if not largest:
                work.do("muls", rows * k, best, best, -1)
            if finished is not None and scalar.read_address(core, finished, first):
                work.do("fill", k, places, width)
