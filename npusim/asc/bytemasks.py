"""SelectWithBytesMask and DropOut, built from basic instructions as in Ascend C. pyasc has neither."""

from npusim.asc import elementwise, scalars, vector
from npusim.asc.casts import cast
from npusim.asc.dtypes import FLOATS, float16, float32, int16, uint8, uint16
from npusim.asc.enums import CMPMODE, RoundMode, SelMode
from npusim.asc.gathers import ALL, gather_mask
from npusim.asc.params import GatherMaskParams, Params, params
from npusim.asc.selection import compare_scalar, select
from npusim.asc.spreading import duplicate
from npusim.asc.tensors import LocalTensor
from npusim.isa.machine import BLOCK, Pipe, Space
from npusim.runtime.core import Core, here

LANES = 128  # of float16 in a repeat
# How a mask of each width becomes float16, so that it can be compared with 0.
AS_HALF = {8: (uint8, RoundMode.CAST_NONE), 16: (int16, RoundMode.CAST_NONE), 32: (float32, RoundMode.CAST_ODD)}
BYTES_PADDED, BYTES, BITS, BITS_PADDED = range(1, 5)


@params("III")
class SelectWithBytesMaskShapeInfo(Params):
    first_axis: int = 0
    src_last_axis: int = 0
    mask_last_axis: int = 0


@params("III")
class DropOutShapeInfo(Params):
    first_axis: int = 0
    src_last_axis: int = 0
    mask_last_axis: int = 0


def _compact(core: Core, dst: LocalTensor, mask: LocalTensor, rows: int, kept: int, pitch: int) -> None:
    """Close up rows of `kept` bytes that lie `pitch` bytes apart."""
    if kept % 2 or pitch % BLOCK:
        message = (
            f"mask rows of {kept} B in {pitch} B cannot be closed up: they move in pairs of bytes, from whole blocks"
        )
        core.fault("granularity", message, "pad the source rows, and give mask rows a multiple of 32 B")
    shape = GatherMaskParams(1, rows, pitch // BLOCK, 0)
    gather_mask(dst.reinterpret_cast(uint16), mask.reinterpret_cast(uint16), ALL, True, kept // 2, shape)
    core.flags.barrier(Pipe.V)


def _room(core: Core, work: LocalTensor, bytes_each: float, unit: int) -> int:
    """How many elements can pass through `work` at once."""
    if (count := int(int(work.get_length()) / bytes_each) // unit * unit) < unit:
        fix = f"give it at least {round(bytes_each * unit)} B"
        core.fatal("local-overrun", f"`{work.view.name}` is too small for the work", fix)
    return count


def select_with_bytes_mask(
    dst: LocalTensor,
    src0: LocalTensor | float,
    src1: LocalTensor | float,
    mask: LocalTensor,
    shared_tmp_buffer: LocalTensor,
    info: SelectWithBytesMaskShapeInfo,
    is_reuse_mask: bool = True,
) -> None:
    """A mask element of 0 takes `src0`, and any other `src1`. One of the two is a scalar.

    Mask rows that are longer than the source's are closed up in place, unless `is_reuse_mask` is false.
    """
    core, swapped = here(), not isinstance(src0, LocalTensor)
    src, scalar = (src1, src0) if swapped else (src0, src1)
    if not isinstance(src, LocalTensor) or isinstance(scalar, LocalTensor):
        raise TypeError("one source must be a tensor, and the other a scalar")
    vector.require(core, "select_with_bytes_mask", FLOATS, dst, src)
    rows, columns, mask_columns = info._read(core)
    total, size, work = src.get_size(), mask.dtype.sizeof(), shared_tmp_buffer.reinterpret_cast(uint8)
    if total != rows * columns or mask.get_size() != rows * mask_columns or mask_columns < columns:
        message = f"{total} values and {mask.get_size()} mask elements do not fit {info}"
        core.fatal("argument", message, "give both tensors their exact sizes with set_size")
    if not core.has(Pipe.V, Space.UB):
        return
    core.flags.barrier(Pipe.V)
    if mask_columns > columns:
        closed = mask if is_reuse_mask else work.reinterpret_cast(mask.dtype)
        _compact(core, closed, mask, rows, columns * size, mask_columns * size)
        mask, work = closed, work if is_reuse_mask else work[total * size + -(total * size) % BLOCK :]
    as_type, rounding = AS_HALF[mask.dtype.bitwidth]
    step, mask = _room(core, work, 2 + 1 / 8, 2 * LANES), mask.reinterpret_cast(as_type)
    halves, bits = work.reinterpret_cast(float16), work[2 * step :]
    for first in range(0, total, step):
        count = min(step, total - first)
        if count % LANES:  # compare takes whole repeats
            duplicate(halves[count - count % LANES :], 0, LANES)
            core.flags.barrier(Pipe.V)
        cast(halves, mask[first:], rounding, count)
        core.flags.barrier(Pipe.V)
        compare_scalar(bits, halves, 0, CMPMODE.NE if swapped else CMPMODE.EQ, count + -count % LANES)
        select(dst[first:], bits, src[first:], scalar, SelMode.VSEL_TENSOR_SCALAR_MODE, count)
        core.flags.barrier(Pipe.V)


def drop_out(
    dst: LocalTensor,
    src: LocalTensor,
    mask: LocalTensor,
    shared_tmp_buffer: LocalTensor,
    keep_prob: float,
    info: DropOutShapeInfo,
    drop_out_mode: int = 0,
) -> None:
    """Keep what the mask marks, times `1 / keep_prob`.

    Modes 1 and 2 have a byte for each value, and 3 and 4 a bit; 1 and 4 have padded rows, which are closed up in
    place. Mode 0 guesses from the shape, and takes short rows of bits for bytes.
    """
    core = here()
    dtype = vector.require(core, "drop_out", FLOATS, dst, src)
    vector.require(core, "drop_out with a mask", (uint8,), mask)
    rows, columns, mask_columns = info._read(core)
    guess = {mask_columns: BYTES, 8 * mask_columns: BITS}.get(
        columns, BYTES_PADDED if columns < mask_columns else BITS_PADDED
    )
    mode, total = drop_out_mode or guess, rows * columns
    if mode not in (BYTES_PADDED, BYTES, BITS, BITS_PADDED):
        core.fatal("argument", f"drop_out_mode is {mode}", "use 0 to 4")
    if not core.has(Pipe.V, Space.UB):
        return
    if mode in (BYTES_PADDED, BITS_PADDED):
        _compact(core, mask, mask, rows, columns if mode == BYTES_PADDED else -(-columns // 8), mask_columns)
    if mode in (BITS, BITS_PADDED):
        select(dst, mask, src, 0, SelMode.VSEL_TENSOR_SCALAR_MODE, total)
    else:
        _multiply_by_bytes(core, dst, src, mask, shared_tmp_buffer.reinterpret_cast(uint8), total)
    core.flags.barrier(Pipe.V)
    elementwise.muls(dst, dst, scalars.number(scalars.operate("truediv", 1.0, keep_prob, False), dtype), total)
    core.flags.barrier(Pipe.V)


def _multiply_by_bytes(
    core: Core, dst: LocalTensor, src: LocalTensor, mask: LocalTensor, work: LocalTensor, total: int
) -> None:
    step = _room(core, work, 2 if dst.dtype is float16 else 6, BLOCK)
    halves = work.reinterpret_cast(float16)
    factors = halves if dst.dtype is float16 else work[2 * step :].reinterpret_cast(float32)
    for first in range(0, total, step):
        count = min(step, total - first)
        cast(halves, mask[first:], RoundMode.CAST_NONE, count)
        core.flags.barrier(Pipe.V)
        if factors is not halves:
            cast(factors, halves, RoundMode.CAST_NONE, count)
            core.flags.barrier(Pipe.V)
        elementwise.mul(dst[first:], factors, src[first:], count)
        core.flags.barrier(Pipe.V)
