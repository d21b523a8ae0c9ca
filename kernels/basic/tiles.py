"""What the vector kernels share: moving a tile of rows, converting it, and the cores to use."""

from npusim import asc
from npusim.asc import GlobalTensor, LocalTensor
from npusim.layouts.lengths import positive
from npusim.runtime import current_device


def block_count(cores: int | None, work: int, cube: bool = False) -> int:
    """The caller's choice, or else all the chip's cores, but no more than there are pieces of work."""
    chip = current_device().chip
    most = (chip.cube_cores if cube else chip.vector_cores) if cores is None else positive(cores, "cores")
    return min(most, work)


# These are not jit functions, because pyasc builds each of those for one element type only.
def load_rows(dst: LocalTensor, src: GlobalTensor, rows: int, columns: int, gm_pitch: int, pitch: int) -> None:
    """Pitches count elements, and that in UB is a whole number of blocks."""
    size = src.dtype.sizeof()
    shape = asc.DataCopyExtParams(rows, columns * size, (gm_pitch - columns) * size, (pitch - columns) * size // 32, 0)
    asc.data_copy_pad(dst, src, shape, asc.DataCopyPadExtParams(src.dtype, False, 0, 0, 0))


def store_rows(dst: GlobalTensor, src: LocalTensor, rows: int, columns: int, gm_pitch: int, pitch: int) -> None:
    size = src.dtype.sizeof()
    shape = asc.DataCopyExtParams(rows, columns * size, (pitch - columns) * size // 32, (gm_pitch - columns) * size, 0)
    asc.data_copy_pad(dst, src, shape)


def convert(dst: LocalTensor, src: LocalTensor, count: int) -> None:
    """As NumPy does: floats round to the nearest, and become integers by dropping their fraction."""
    if dst.dtype == src.dtype:
        asc.data_copy(dst, src, count)
    elif src.dtype.is_float() and not dst.dtype.is_float():
        asc.cast(dst, src, asc.RoundMode.CAST_TRUNC, count)
    elif dst.dtype.is_float() and dst.dtype.sizeof() <= src.dtype.sizeof():
        asc.cast(dst, src, asc.RoundMode.CAST_RINT, count)
    else:
        asc.cast(dst, src, asc.RoundMode.CAST_NONE, count)


def converted(spare: LocalTensor, x: LocalTensor, count: int) -> LocalTensor:
    """`x` in the type of `spare`, which is used only if that is another type."""
    if x.dtype == spare.dtype:
        return x
    convert(spare, x, count)
    return spare
