"""Reductions and running sums along either axis of a matrix."""

from npusim.lowering import vector
from npusim.lowering.casts import cast
from npusim.lowering.core import Core
from npusim.lowering.dtypes import FLOATS, DataType, float16, float32, int16, uint8
from npusim.lowering.enums import RoundMode
from npusim.lowering.gathers import EVEN, ODD
from npusim.lowering.library import series, sizes
from npusim.lowering.library.formulas import evaluate
from npusim.lowering.library.sizes import LANES, SIDE
from npusim.lowering.library.temporaries import Temp, Work, keep_apart, library, require, require_rows, working
from npusim.lowering.library.unit import BLOCKS, Grid, aligned, per_block, pieces
from npusim.lowering.tensors import Tensor

# The operation of each ReduceSum and its kin, and the types that it takes.
REDUCTIONS = {
    **dict.fromkeys(("sum", "mean"), ("add", (float32,))),
    **{"max": ("max", FLOATS), "min": ("min", FLOATS), "prod": ("mul", (float32,))},
    **{"any": ("max", (uint8, float32)), "all": ("min", (uint8, float32))},
}
ROWS = 224  # at a time: their results end on a block in any type


def _converted(work: Work, rows: int, width: int, src: Grid, dtype: DataType) -> Grid:
    if src.tensor.dtype is dtype:
        return src
    return work.each("move", rows, width, work.grid(rows, aligned(width, per_block(dtype)), dtype), src)


def _tree_sum(work: Work, rows: int, width: int, dst: Tensor, src: Grid) -> None:
    """Neighbours first, as the manual promises: in float16 the order shows."""
    lanes = BLOCKS * per_block(dst.dtype)
    while width > lanes:
        strips = -(-width // lanes)
        partial = work.grid(rows, aligned(strips, per_block(dst.dtype)), dst.dtype)
        for row in range(rows if rows < strips else 0):
            work.reduce("add", width // lanes, lanes, partial.at(row).tensor, Grid(src.at(row).tensor, lanes))
        for strip in range(width // lanes if rows < strips else 0, strips):
            count = min(lanes, width - strip * lanes)
            work.reduce("add", rows, count, partial.tensor[strip:], src.at(0, strip * lanes), partial.pitch)
        src, width = partial, strips
    work.reduce("add", rows, width, dst, src)


@library
def total(
    core: Core, name: str, dst: Tensor, src: Tensor, shape: tuple[int, int, int], temp: Temp, adds_in: DataType
) -> None:
    """The "sum" or the "mean" of each row. `shape` is the rows, their pitch and their length."""
    dtype, (height, pitch, width) = vector.require(core, name, FLOATS, dst, src), shape
    if adds_in not in (dtype, float32):
        vector.wrong_types(core, name, (adds_in, dtype), (float16, FLOATS), (float32, float32))
    require_rows(core, name, dtype, height, width, pitch)
    keep_apart(core, name, (dst, height), (src, height * pitch))
    size = dtype.sizeof()
    needs = sizes.total(width, size) if name == "sum" else sizes.mean(width, size, adds_in.sizeof())
    least = needs.least if adds_in is not dtype or width > BLOCKS * per_block(dtype) else 0
    with working(core, name, temp, least, (dst, height), (src, height * pitch)) as work:
        work.used, sums = least, dst if adds_in is dtype else work.take(height)
        taken = work.taken
        for first, rows in pieces(height, max(1, min(ROWS, work.free // (5 * pitch + 64)))):
            _tree_sum(
                work, rows, width, sums[first:], _converted(work, rows, width, Grid(src, pitch).at(first), adds_in)
            )
            work.taken = taken
        if name == "mean":
            work.do("muls", height, sums, sums, 1 / width)
        if sums is not dst:
            work.do("move", height, dst, sums)


def _product(work: Work, rows: int, width: int, dst: Tensor, src: Grid) -> None:
    """No instruction multiplies across lanes, so the even ones meet the odd ones."""
    src, width = work.fold_columns("mul", rows, width, src)
    left, even, odd = work.take(rows * LANES), work.take(rows * LANES // 2), work.take(rows * LANES // 2)
    work.each("move", rows, width, Grid(work.do("fill", rows * LANES, left, 1), LANES), src)
    for count in (rows * LANES >> halvings for halvings in range(1, 7)):
        halves = [work.pack(1, 2 * count, half, Grid(left, 0), pattern) for half, pattern in ((even, EVEN), (odd, ODD))]
        work.do("mul", count, dst if count == rows else left, *halves)


@library
def reduce(
    core: Core,
    kind: str,
    dst: Tensor,
    src: Tensor,
    shape: tuple[int, int],
    pattern: str,
    padded: bool,
    temp: Temp,
    reuse: bool,
) -> None:
    """One of REDUCTIONS. The pattern "AR" gives a value for each row, and "RA" one for each column."""
    name, (operation, types), (height, width), along_rows = f"reduce_{kind}", REDUCTIONS[kind], shape, pattern == "AR"
    dtype = vector.require(core, name, types, dst, src)
    pitch, results = aligned(width, per_block(dtype)), height if along_rows else width
    require_rows(core, name, dtype, height, width, pitch)
    require(core, name, padded or pitch == width, "argument.library-inner-pad", width=width)
    keep_apart(core, name, (dst, results), (src, height * pitch))
    least = sizes.reduce(kind, shape, dtype.sizeof(), along_rows, reuse).least
    with working(core, name, temp, least, (dst, results), (src, height * pitch)) as work:
        inner, x = float16 if dtype is uint8 else dtype, Grid(src, pitch)
        work.used, out = least, dst if inner is dtype else work.take(results, inner)
        taken = work.taken
        if along_rows:
            for first, rows in pieces(height, max(1, min(ROWS, work.free // (1024 + 2 * pitch * (dtype is uint8))))):
                part = _converted(work, rows, width, x.at(first), inner)
                if kind == "prod":
                    _product(work, rows, width, out[first:], part)
                else:
                    work.reduce(operation, rows, width, out[first:], part)
                work.taken = taken
        else:
            for first, columns in pieces(width, max(1, work.free // (4 * (height + 1) * 32)) * 32):
                part = _converted(work, height, columns, x.at(0, first), inner)
                work.do("move", columns, out[first:], work.fold_rows(operation, height, columns, part).tensor)
                work.taken = taken
        if kind == "mean":
            work.do("muls", results, out, out, 1 / (width if along_rows else height))
        if out is not dst:
            work.do("move", results, dst, out)
        if reuse and not (along_rows and dtype is uint8):
            work.spend((src, height * pitch))


@library
def xor_sum(core: Core, dst: Tensor, src0: Tensor, src1: Tensor, count: int, temp: Temp, reuse: bool) -> None:
    """The sum of src0 ^ src1, taken in float32 and saturated."""
    name, sources = "reduce_xor_sum", [(src0, count), (src1, count)]
    vector.require(core, name, (int16,), dst, src0, src1)
    require(core, name, count > 0, "argument.library-shape", rows=1, width=count, pitch=count)
    for source in sources:
        keep_apart(core, name, (dst, 1), source)
    with working(core, name, temp, sizes.reduce_xor_sum(count, 2, reuse).least, (dst, 1), *sources) as work:
        wide, bits = work.take(count), work.take(count, int16)
        taken = work.taken
        evaluate(work, int16, count, count, bits, (src0, src1), series.xor)
        work.taken = taken
        result = work.reduce("add", 1, count, work.take(1), Grid(work.do("move", count, wide, bits), 0))
        cast(core, dst, result, RoundMode.CAST_ROUND, 1)
        work.barrier()
        for source in sources if reuse else ():
            work.spend(source)


def _accumulate(work: Work, rows: int, width: int, sums: Tensor) -> None:
    for start in range(width, rows * width, width):
        work.do("add", width, sums[start:], sums[start - width :], sums[start:])


@library
def cum_sum(
    core: Core, dst: Tensor, last_row: Tensor | None, src: Tensor, shape: tuple[int, int], along_rows: bool, temp: Temp
) -> None:
    """Running sums, taken one after another in float32."""
    dtype, (height, width) = vector.require(core, "cum_sum", FLOATS, dst, src), shape
    require_rows(core, "cum_sum", dtype, height, width, width)
    needs = sizes.cum_sum(shape, dtype.sizeof(), along_rows)
    with working(core, "cum_sum", temp, needs.least, (dst, height * width), (src, height * width)) as work:
        work.used = needs.most
        if along_rows:
            step = max(1, min(work.room // needs.least * SIDE, height + 7, work.free // (8 * width)) // 8) * 8
            plain, turned = work.take(step * width), work.take(step * width)
            for first, rows in pieces(height, step):
                count, padded = rows * width, aligned(rows, 8)
                work.do("fill", padded * width - count, plain[count:], 0)
                work.transpose(1, padded, width, turned, work.do("move", count, plain, src[first * width :]))
                _accumulate(work, width, padded, turned)
                work.do("move", count, dst[first * width :], work.transpose(1, width, padded, plain, turned))
        else:
            sums = dst if dtype is float32 else work.take(height * width)
            _accumulate(work, height, width, work.do("move", height * width, sums, src))
            if sums is not dst:
                work.do("move", height * width, dst, sums)
        if last_row is not None:
            work.do("move", width, last_row, dst[(height - 1) * width :])
