"""Transposes between the layouts of attention, and between those of convolution. Padding that they add is 0."""

from collections.abc import Sequence

from npusim.lowering import vector
from npusim.lowering.core import Core
from npusim.lowering.dtypes import B16_B32
from npusim.lowering.library import sizes
from npusim.lowering.library.sizes import SIDE
from npusim.lowering.library.temporaries import Temp, Work, keep_apart, library, require, working
from npusim.lowering.library.unit import Grid, aligned
from npusim.lowering.tensors import Tensor

# By the number of each TransposeType: where its tiling has the batch, the heads, the sequence and a head's size; and
# the unit of that sequence.
FIELDS = {
    **dict.fromkeys((1, 2), ((1, 2, 4, 3), 1)),
    3: ((1, 2, 7, 3), SIDE),
    **dict.fromkeys((4, 5, 6), ((1, 2, 6, 3), SIDE)),
}
SWAPS, SPLITS, TO_FRACTALS, MATRIX = (1, 2), (3, 4), (2, 3, 6), 7


def _swap_heads(work: Work, dst: Tensor, src: Tensor, heads: int, length: int, size: int, fractal: bool) -> None:
    """[N, D / 16, S, 16] to [S, N, D], or to [S, D / 16, N, 16]."""
    for head in range(heads):
        for column in range(0, size, SIDE):
            place = column * heads + head * SIDE if fractal else head * size + column
            source = Grid(src[(head * size + column) * length :], SIDE)
            work.each("move", length, SIDE, Grid(dst[place:], heads * size), source)


def _recut(
    work: Work, dst: Tensor, src: Tensor, heads: int, length: int, size: int, splits: bool, fractal: bool
) -> None:
    """Split the columns of [H / 16, S, 16] into heads padded to 16, or join them. Columns move as rows."""
    apart, joined = aligned(size, SIDE), aligned(heads * size, SIDE)
    given, made = (joined, heads * apart) if splits else (heads * apart, joined)
    turned = work.transpose(given // SIDE, length, SIDE, work.take(given * length, dst.dtype), src)
    if size != apart:
        moved = work.do("fill", made * length, work.take(made * length, dst.dtype), 0)
        pitches = (apart, size) if splits else (size, apart)
        work.each("move", heads, size * length, Grid(moved, pitches[0] * length), Grid(turned, pitches[1] * length))
        turned = moved
    columns = SIDE if fractal else apart if splits else joined
    work.transpose(made // columns, columns, length, dst, turned)


@library
def transpose(core: Core, dst: Tensor, src: Tensor, kind: int, tiling: Sequence[int], temp: Temp) -> None:
    """`kind` is a number of TransposeType, and `tiling` has the first numbers of a ConfusionTransposeTiling."""
    dtype = vector.require(core, "transpose", B16_B32, dst, src)
    require(core, "transpose", kind in FIELDS or kind == MATRIX, "argument.library-transpose-type", kind=kind)
    if kind == MATRIX:
        _, height, width, *_ = tiling
        require(
            core,
            "transpose",
            min(height, width) > 0 == height % SIDE == width % SIDE,
            "argument.library-fractals",
            shape=[height, width],
        )
        keep_apart(core, "transpose", (dst, height * width), (src, height * width))
        with working(core, "transpose", temp, 0) as work:
            work.transpose(1, height, width, dst, src)
        return
    (batch, heads, length, size), splits = (tiling[field] for field in FIELDS[kind][0]), kind in SPLITS
    length *= FIELDS[kind][1]
    require(core, "transpose", min(batch, heads, length, size) > 0, "argument.library-no-rows")
    apart = heads * aligned(size, SIDE) * length
    joined = aligned(heads * size, SIDE) * length
    given, made = (joined, apart) if splits else (apart, joined)
    keep_apart(core, "transpose", (dst, batch * made), (src, batch * given))
    needs = sizes.transpose(kind, (batch, heads, length, size), dtype.sizeof())
    with working(core, "transpose", temp, needs.least, (dst, batch * made), (src, batch * given)) as work:
        work.used = needs.most
        for i in range(batch):
            operands, work.taken = (dst[i * made :], src[i * given :], heads, length, size), 0
            if kind in SWAPS:
                _swap_heads(work, *operands, kind in TO_FRACTALS)
            else:
                _recut(work, *operands, splits, kind in TO_FRACTALS)


@library
def trans_data(
    core: Core, dst: Tensor, src: Tensor, inwards: bool, weights: bool, shape: Sequence[int], temp: Temp
) -> None:
    """From NCDHW of this shape, whose H * W is padded to 16, or to it. The other is as for `sizes.trans_data`."""
    name = "trans_data"
    dtype = vector.require(core, name, [dtype for dtype in B16_B32 if dtype.bitwidth == 16], dst, src)
    images, channels, depth, h, w = shape
    require(
        core, name, min(shape) > 0, "argument.library-shape", rows=images * channels * depth, width=h * w, pitch=h * w
    )
    pixels, pitch, padded = h * w, aligned(h * w, SIDE), aligned(channels, SIDE)
    planes = depth * padded // SIDE
    stride = SIDE * (aligned(images, SIDE) if weights else 1)  # between the pixels of a plane
    plain, packed = (src, dst) if inwards else (dst, src)
    spans = (
        (plain, images * channels * depth * pitch),
        (packed, planes * pixels * (stride if weights else images * SIDE)),
    )
    keep_apart(core, name, *spans)
    with working(core, name, temp, sizes.trans_data(inwards, weights, tuple(shape)).least, *spans) as work:
        by_channel, by_pixel = (work.take(padded * pitch, dtype) for _ in range(2))
        work.do("fill", padded * pitch, by_channel if inwards else by_pixel, 0)
        if inwards and weights and images % SIDE:
            work.do("fill", spans[1][1], dst, 0)
        for image in range(images):
            for layer in range(depth):
                rows = Grid(plain[(image * channels * depth + layer) * pitch :], depth * pitch), Grid(by_channel, pitch)
                first = layer * padded // SIDE + (0 if weights else image * planes)
                if inwards:
                    work.each("move", channels, pixels, rows[1], rows[0])
                    work.transpose(padded // SIDE, SIDE, pitch, by_pixel, by_channel)
                for plane in range(padded // SIDE):
                    there = Grid(packed[(first + plane) * pixels * stride + weights * image * SIDE :], stride)
                    here = Grid(by_pixel[plane * pitch * SIDE :], SIDE)
                    work.each("move", pixels, SIDE, *((there, here) if inwards else (here, there)))
                if not inwards:
                    work.transpose(padded // SIDE, pitch, SIDE, by_channel, by_pixel)
                    work.each("move", channels, pitch, *rows)
