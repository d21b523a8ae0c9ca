"""Vector operations on the rows of a float32 matrix in UB.

A value for each row is *spread* when it fills a 32-byte block. With a block stride of 0, an instruction then applies
it across the row, one repeat for each row.
"""

from npusim import asc
from npusim.asc import LocalTensor
from npusim.kernels.arithmetic import ceil_div, larger, smaller
from npusim.kernels.attention.params import LANES

RAMP_BYTES = 9 * LANES * 4


@asc.jit
def work_floats(slice_size: int, share: int) -> int:
    """Room for a slice's block results and two values for each row, or for four spread values."""
    return larger(slice_size // 8 + 9 * share, 32 * share)


@asc.jit
def spread(dst: LocalTensor, values: LocalTensor, rows: int) -> None:
    asc.brcb(dst, values, ceil_div(rows, 8), asc.BrcbRepeatParams(1, 8))


@asc.jit
def subtract_from_rows(x: LocalTensor, spread_values: LocalTensor, blocks: LocalTensor, rows: int, pitch: int) -> None:
    """With a copy of a row's block for each of its repeats, one long instruction does the work of many short ones."""
    across = pitch // LANES
    for lane in range(0, 8 * across, LANES):
        lanes = smaller(LANES, 8 * across - lane)
        asc.adds(blocks[lane:], spread_values, 0.0, lanes, rows, asc.UnaryRepeatParams(1, 0, across, 1))
    asc.sub(x, x, blocks, LANES, rows * across, asc.BinaryRepeatParams(1, 1, 0, 8, 8, 1))


@asc.jit
def scale_rows(x: LocalTensor, spread_values: LocalTensor, rows: int, pitch: int) -> None:
    strides = asc.BinaryRepeatParams(1, 1, 0, pitch // 8, pitch // 8, 1)
    for col in range(0, pitch, LANES):
        columns = x[col:]
        asc.mul(columns, columns, spread_values, smaller(LANES, pitch - col), rows, strides)


@asc.jit
def max_of_rows(dst: LocalTensor, x: LocalTensor, blocks: LocalTensor, rows: int, pitch: int) -> None:
    """Blocks first, since reducing a whole repeat takes seven times as long. `pitch` is 1 to 16 repeats."""
    across = pitch // LANES
    asc.block_reduce_max(blocks, x, rows * across, LANES, 1, 1, 8)
    if across > 8:
        strides = asc.BinaryRepeatParams(1, 1, 1, across, across, across)
        asc.max(blocks, blocks, blocks[LANES:], across * 8 - LANES, rows, strides)
    asc.whole_reduce_max(dst, blocks, smaller(across * 8, LANES), rows, 1, 1, across, asc.ReduceOrder.ORDER_ONLY_VALUE)


@asc.jit
def sum_of_rows(dst: LocalTensor, x: LocalTensor, blocks: LocalTensor, rows: int, pitch: int) -> None:
    across = pitch // LANES
    asc.block_reduce_sum(blocks, x, rows * across, LANES, 1, 1, 8)
    if across > 8:
        strides = asc.BinaryRepeatParams(1, 1, 1, across, across, across)
        asc.add(blocks, blocks, blocks[LANES:], across * 8 - LANES, rows, strides)
    asc.whole_reduce_sum(dst, blocks, smaller(across * 8, LANES), rows, 1, 1, across)


@asc.jit
def fill_ramp(ramp: LocalTensor) -> None:
    """0 to 63 as column numbers, then the same spread, as row numbers."""
    for lane in range(8):
        ramp.set_value(lane, asc.number(lane, asc.float32))
    asc.adds(ramp[8:], ramp, 8.0, 8)
    asc.adds(ramp[16:], ramp, 16.0, 16)
    asc.adds(ramp[32:], ramp, 32.0, 32)
    spread(ramp[LANES:], ramp, LANES)


@asc.jit
def narrow(dst: LocalTensor, x: LocalTensor, count: int) -> None:
    """Round float32 to the type of `dst`."""
    if dst.dtype == asc.float32:
        asc.data_copy(dst, x, count)
    else:
        asc.cast(dst, x, asc.RoundMode.CAST_RINT, count)
