"""A fully connected layer on int8: dynamic quantisation of each token, and the product with its way back to float32."""

from typing import NamedTuple

import numpy as np

from npusim import asc
from npusim.asc import GlobalAddress, GlobalTensor, LocalTensor, TQue
from npusim.asc.runtime.config import KernelType
from npusim.errors import InputError
from npusim.kernels.arithmetic import align, ceil_div, smaller
from npusim.kernels.binding import bind
from npusim.runtime import current_device
from npusim.runtime.arguments import Argument, as_argument, output, placeholder, workspace
from npusim.runtime.transfers import packed

LANES = 64
GROUP, PIECE = 16, 512  # quantising takes so many tokens by so many features at a time
ROWS, COLS, DEPTH = 64, 128, 256  # a tile of the product, and the terms of one Mmad
SLOT = (ROWS + 1) * COLS
PRODUCT_READY, SLOT_FREE, WITHIN_BLOCK = 0, 1, 2
MAX_FEATURES = 65535  # Nd2Nz's row stride; sums stay inside int32 too


class Quantized(NamedTuple):
    codes: Argument
    """int8 [tokens + 1, features]. The last row is all 1, so that the cube also sums each row of the weights."""
    zero_points: Argument
    steps: Argument
    """Like the zero points, one for each token, repeated to fill a block."""


def quantize(x: Argument) -> Quantized:
    features = x.shape[-1]
    tokens = x.size // features
    if features > MAX_FEATURES:
        raise InputError(f"a quantised layer takes at most {MAX_FEATURES:,} inputs, not {features:,}")
    make = placeholder if x.array is None else np.zeros
    shapes = [((tokens + 1, features), np.int8), ((tokens, 8), np.int32), ((tokens, 8), np.float32)]
    result = [make(shape, dtype) for shape, dtype in shapes]
    cores = min(ceil_div(tokens, GROUP), current_device().chip.vector_cores)
    quantize_tokens[cores](packed(x), *map(output, result), tokens, features)
    return Quantized(*map(as_argument, result))


def quantized_linear(out: Argument, x: Quantized, weights: Argument, scales: Argument) -> None:
    tokens, (outputs, features) = x.steps.shape[0], weights.shape
    cores = min(ceil_div(tokens, ROWS) * ceil_div(outputs, COLS), current_device().chip.cube_cores)
    slots = workspace(np.empty(cores * 2 * SLOT, np.int32))
    int8_linear[cores](out, *x, packed(weights), packed(scales), slots, tokens, features, outputs)


@asc.jit(kernel_type=KernelType.AIV_ONLY)
def quantize_tokens(
    x: GlobalAddress, codes: GlobalAddress, zero_points: GlobalAddress, steps: GlobalAddress, tokens: int, features: int
) -> None:
    """Map each token's range, widened to hold 0, onto -128 to 127."""
    x_gm, codes_gm, zero_points_gm, steps_gm = bind(x), bind(codes), bind(zero_points), bind(steps)
    pipe, first = asc.TPipe(), asc.get_block_idx()
    groups = ceil_div(tokens, GROUP)
    x_in, codes_out = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    extremes, per_token, narrowed = (
        asc.TBuf(asc.TPosition.VECCALC), asc.TBuf(asc.TPosition.VECCALC), asc.TBuf(asc.TPosition.VECCALC),
    )  # fmt: skip
    pipe.init_buffer(x_in, 2, GROUP * PIECE * 4)
    pipe.init_buffer(codes_out, 2, GROUP * PIECE)
    pipe.init_buffer(extremes, 2 * GROUP * LANES * 4)
    pipe.init_buffer(per_token, 6 * GROUP * 32)
    pipe.init_buffer(narrowed, GROUP * PIECE * 2)
    lows, values, halves = extremes.get(asc.float32), per_token.get(asc.float32), narrowed.get(asc.float16)
    highs = lows[GROUP * LANES :]
    ratio, zero, low, high = values, values[8 * GROUP :], values[16 * GROUP :], values[24 * GROUP :]
    spare = values[32 * GROUP :]

    for group in range(first, groups, asc.get_block_num()):
        rows = smaller(GROUP, tokens - group * GROUP)
        start = asc.number(group, asc.int64) * GROUP * features
        asc.duplicate(lows, 0.0, 2 * GROUP * LANES)
        for col in range(0, features, PIECE):
            cols = smaller(PIECE, features - col)
            piece = load_piece(x_in, x_gm[start + col :], rows, cols, features)
            strides = asc.BinaryRepeatParams(1, 1, 1, 8, 8, align(cols, LANES) // 8)
            for lane in range(0, cols, LANES):
                asc.min(lows, lows, piece[lane:], smaller(LANES, cols - lane), rows, strides)
                asc.max(highs, highs, piece[lane:], smaller(LANES, cols - lane), rows, strides)
            x_in.free_tensor(piece)
        asc.whole_reduce_min(spare, lows, LANES, GROUP, 1, 1, 8, asc.ReduceOrder.ORDER_ONLY_VALUE)
        asc.whole_reduce_max(spare[GROUP:], highs, LANES, GROUP, 1, 1, 8, asc.ReduceOrder.ORDER_ONLY_VALUE)
        asc.brcb(low, spare, 2 * GROUP // 8, asc.BrcbRepeatParams(1, 8))  # fills `high` too
        choose_mapping(ratio, zero, low, high, spare)
        store_mapping(zero_points_gm[8 * GROUP * group :], steps_gm[8 * GROUP * group :], ratio, zero, codes_out, rows)

        for col in range(0, features, PIECE):
            cols = smaller(PIECE, features - col)
            pitch = align(cols, LANES)
            piece = load_piece(x_in, x_gm[start + col :], rows, cols, features)
            by_row = asc.BinaryRepeatParams(1, 1, 0, pitch // 8, pitch // 8, 1)
            for lane in range(0, cols, LANES):
                asc.mul(piece[lane:], piece[lane:], ratio, LANES, rows, by_row)
            asc.cast(piece, piece, asc.RoundMode.CAST_RINT, rows * pitch)
            for lane in range(0, cols, LANES):
                asc.add(piece[lane:], piece[lane:], zero, LANES, rows, by_row)
            asc.cast(halves, piece, asc.RoundMode.CAST_NONE, rows * pitch)
            x_in.free_tensor(piece)
            store_codes(codes_gm[start + col :], halves, codes_out, rows, cols, features)

    if first == 0:
        asc.duplicate(halves, 1.0, PIECE)
        for col in range(0, features, PIECE):
            ones = codes_gm[asc.number(tokens, asc.int64) * features + col :]
            store_codes(ones, halves, codes_out, 1, smaller(PIECE, features - col), features)


@asc.jit
def choose_mapping(
    ratio: LocalTensor, zero: LocalTensor, low: LocalTensor, high: LocalTensor, spare: LocalTensor
) -> None:
    """The factor and the zero point of each token, in XNNPACK's order of operations. Overwrites `low` and `high`."""
    count, bits = 8 * GROUP, spare[8 * GROUP :].reinterpret_cast(asc.uint8)
    asc.sub(spare, high, low, count)
    asc.compare_scalar(bits, spare, 0.0, asc.CMPMODE.GT, count)
    asc.select(spare, bits, spare, 255.0, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, count)
    asc.duplicate(ratio, 255.0, count)
    asc.div(ratio, ratio, spare, count)
    asc.mul(low, low, ratio, count)
    asc.mul(high, high, ratio, count)
    asc.adds(spare, low, -128.0, count)
    asc.adds(zero, high, 127.0, count)
    asc.add(spare, spare, zero, count)
    asc.compare_scalar(bits, spare, 0.0, asc.CMPMODE.GT, count)
    asc.muls(low, low, -1.0, 2 * count)
    asc.adds(low, low, -128.0, count)
    asc.adds(high, high, 127.0, count)
    asc.select(zero, bits, low, high, asc.SelMode.VSEL_TENSOR_TENSOR_MODE, count)
    asc.maxs(zero, zero, -128.0, count)
    asc.mins(zero, zero, 127.0, count)
    asc.cast(zero, zero, asc.RoundMode.CAST_RINT, count)


@asc.jit
def store_mapping(
    zero_points: GlobalTensor, steps: GlobalTensor, ratio: LocalTensor, zero: LocalTensor, queue: TQue, rows: int
) -> None:
    both = queue.alloc_tensor(asc.float32)
    asc.duplicate(both, 1.0, 8 * rows)
    asc.div(both, both, ratio, 8 * rows)
    asc.cast(both[8 * GROUP :].reinterpret_cast(asc.int32), zero, asc.RoundMode.CAST_RINT, 8 * rows)
    queue.enque(both)
    both = queue.deque(asc.float32)
    asc.data_copy(steps, both, 8 * rows)
    asc.data_copy(zero_points, both[8 * GROUP :].reinterpret_cast(asc.int32), 8 * rows)
    queue.free_tensor(both)


@asc.jit
def load_piece(queue: TQue, src: GlobalTensor, rows: int, cols: int, stride: int) -> LocalTensor:
    """Float32 rows, each padded to whole repeats. The caller frees the tensor."""
    loading = queue.alloc_tensor(asc.float32)
    shape = asc.DataCopyExtParams(rows, cols * 4, (stride - cols) * 4, (align(cols, LANES) - align(cols, 8)) // 8, 0)
    asc.data_copy_pad(loading, src, shape, asc.DataCopyPadExtParams(asc.float32))
    queue.enque(loading)
    return queue.deque(asc.float32)


@asc.jit
def store_codes(dst: GlobalTensor, halves: LocalTensor, queue: TQue, rows: int, cols: int, stride: int) -> None:
    pitch = align(cols, LANES)
    codes = queue.alloc_tensor(asc.int8)
    asc.cast(codes, halves, asc.RoundMode.CAST_RINT, rows * pitch)  # saturates
    queue.enque(codes)
    codes = queue.deque(asc.int8)
    asc.data_copy_pad(dst, codes, asc.DataCopyExtParams(rows, cols, (pitch - align(cols, 32)) // 32, stride - cols, 0))
    queue.free_tensor(codes)


@asc.jit(kernel_type=KernelType.MIX_AIC_1_2)
def int8_linear(
    out: GlobalAddress, codes: GlobalAddress, zero_points: GlobalAddress, steps: GlobalAddress, weights: GlobalAddress,
    scales: GlobalAddress, sums_workspace: GlobalAddress, tokens: int, features: int, outputs: int,
) -> None:  # fmt: skip
    """out = (codes W^T - zero point * row sums of W) * step * scale. Tiles pass through two slots in GM."""
    pipe, tiles = asc.TPipe(), ceil_div(tokens, ROWS) * ceil_div(outputs, COLS)
    if asc.ascend_is_aic():
        multiply_tiles(pipe, bind(sums_workspace), bind(codes), bind(weights), tiles, tokens, features, outputs)
    else:
        dequantize_tiles(
            pipe, bind(out), bind(sums_workspace), bind(zero_points), bind(steps), bind(scales), tiles, tokens, outputs
        )


@asc.jit
def multiply_tiles(
    pipe: asc.TPipe,
    sums: GlobalTensor,
    codes: GlobalTensor,
    weights: GlobalTensor,
    tiles: int,
    tokens: int,
    features: int,
    outputs: int,
) -> None:
    codes_l1, weights_l1 = asc.TQue(asc.TPosition.A1, 1), asc.TQue(asc.TPosition.B1, 1)
    left_l0, right_l0 = asc.TQue(asc.TPosition.A2, 1), asc.TQue(asc.TPosition.B2, 1)
    result_l0 = asc.TQue(asc.TPosition.CO1, 1)
    pipe.init_buffer(codes_l1, 2, (ROWS + 16) * DEPTH)
    pipe.init_buffer(weights_l1, 2, COLS * DEPTH)
    pipe.init_buffer(left_l0, 2, (ROWS + 16) * DEPTH)
    pipe.init_buffer(right_l0, 2, COLS * DEPTH)
    pipe.init_buffer(result_l0, 2, (ROWS + 16) * COLS * 4)
    core, cores, across = asc.get_block_idx(), asc.get_block_num(), ceil_div(outputs, COLS)
    stride = asc.number(features, asc.int64)

    for tile in range(core, tiles, cores):
        row, col = tile // across * ROWS, tile % across * COLS
        rows, n = smaller(ROWS, tokens - row), smaller(COLS, outputs - col)
        height = align(rows + 1)
        result = result_l0.alloc_tensor(asc.int32)
        for term in range(0, features, DEPTH):
            k = smaller(DEPTH, features - term)
            a, b = codes_l1.alloc_tensor(asc.int8), weights_l1.alloc_tensor(asc.int8)
            asc.data_copy(a, codes[stride * row + term :], asc.Nd2NzParams(1, rows, k, 0, features, height, 1, 0))
            ones = codes[stride * tokens + term :]
            asc.data_copy(a[32 * rows :], ones, asc.Nd2NzParams(1, 1, k, 0, features, height, 1, 0))
            asc.data_copy(b, weights[stride * col + term :], asc.Nd2NzParams(1, n, k, 0, features, align(n), 1, 0))
            codes_l1.enque(a)
            weights_l1.enque(b)

            a, b, deep = codes_l1.deque(asc.int8), weights_l1.deque(asc.int8), ceil_div(k, 32)
            left, right = left_l0.alloc_tensor(asc.int8), right_l0.alloc_tensor(asc.int8)
            for band in range(height // 16):
                asc.load_data(left[band * deep * 512 :], a, asc.LoadData2DParams(band, deep, height // 16))
            asc.load_data(right, b, asc.LoadData2DParams(0, deep * ceil_div(n, 16), 1))
            codes_l1.free_tensor(a)
            weights_l1.free_tensor(b)
            left_l0.enque(left)
            right_l0.enque(right)

            left, right = left_l0.deque(asc.int8), right_l0.deque(asc.int8)
            if term > 0 and ((rows + 1) // 16) * (n // 16) < 10:  # the hardware orders larger products by itself
                asc.pipe_barrier(asc.PipeID.PIPE_M)
            shape = asc.MmadParams(rows + 1, n, k, unit_flag=0, cmatrix_source=False, cmatrix_init_val=term == 0)
            asc.mmad(result, left, right, shape)
            left_l0.free_tensor(left)
            right_l0.free_tensor(right)

        result_l0.enque(result)
        done = result_l0.deque(asc.int32)
        if tile >= 2 * cores:
            asc.cross_core_wait_flag(SLOT_FREE, WITHIN_BLOCK, asc.PipeID.PIPE_FIX)
        slot = sums[(2 * core + tile // cores % 2) * SLOT :]
        asc.fixpipe(slot, done, asc.FixpipeParamsV220(align(n), rows + 1, height, COLS))
        result_l0.free_tensor(done)
        asc.cross_core_set_flag(PRODUCT_READY, WITHIN_BLOCK, asc.PipeID.PIPE_FIX)


@asc.jit
def dequantize_tiles(
    pipe: asc.TPipe, out: GlobalTensor, sums: GlobalTensor, zero_points: GlobalTensor, steps: GlobalTensor,
    scales: GlobalTensor, tiles: int, tokens: int, outputs: int,
) -> None:  # fmt: skip
    half = ROWS // 2
    whole_in, floats_in = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECIN, 1)
    results_out, offsets = asc.TQue(asc.TPosition.VECOUT, 1), asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(whole_in, 2, ((half + 1) * COLS + half * 8) * 4)  # sums, the weights' sums, zero points
    pipe.init_buffer(floats_in, 2, (COLS + half * 8) * 4)  # scales, steps
    pipe.init_buffer(results_out, 2, half * COLS * 4)
    pipe.init_buffer(offsets, half * COLS * 4)
    offset = offsets.get(asc.int32)
    core, side = asc.get_block_idx() // 2, asc.get_block_idx() % 2
    cores, across = asc.get_block_num(), ceil_div(outputs, COLS)

    for tile in range(core, tiles, cores):
        top, col = tile // across * ROWS, tile % across * COLS
        tile_rows, n = smaller(ROWS, tokens - top), smaller(COLS, outputs - col)
        row, rows = top + side * half, smaller(half, tile_rows - side * half)
        slot = sums[(2 * core + tile // cores % 2) * SLOT :]
        asc.cross_core_wait_flag(PRODUCT_READY, WITHIN_BLOCK, asc.PipeID.PIPE_MTE2)
        if rows > 0:
            whole, floats = whole_in.alloc_tensor(asc.int32), floats_in.alloc_tensor(asc.float32)
            asc.data_copy(whole, slot[side * half * COLS :], rows * COLS)
            asc.data_copy(whole[half * COLS :], slot[tile_rows * COLS :], COLS)
            asc.data_copy(whole[(half + 1) * COLS :], zero_points[8 * row :], 8 * rows)
            exact = asc.DataCopyExtParams(1, n * 4, 0, 0, 0)
            asc.data_copy_pad(floats, scales[col:], exact, asc.DataCopyPadExtParams(asc.float32))
            asc.data_copy(floats[COLS:], steps[8 * row :], 8 * rows)
            whole_in.enque(whole)
            floats_in.enque(floats)

            whole, floats = whole_in.deque(asc.int32), floats_in.deque(asc.float32)
            result, step = results_out.alloc_tensor(asc.float32), COLS // 8
            for lane in range(0, n, LANES):
                outer = asc.BinaryRepeatParams(1, 1, 0, step, 0, 1)
                asc.mul(offset[lane:], whole[half * COLS + lane :], whole[(half + 1) * COLS :], LANES, rows, outer)
            asc.sub(whole, whole, offset, rows * COLS)
            asc.cast(result, whole, asc.RoundMode.CAST_RINT, rows * COLS)
            for lane in range(0, n, LANES):
                strip = result[lane:]
                asc.mul(strip, strip, floats[COLS:], LANES, rows, asc.BinaryRepeatParams(1, 1, 0, step, step, 1))
                asc.mul(strip, strip, floats[lane:], LANES, rows, asc.BinaryRepeatParams(1, 1, 1, step, step, 0))
            whole_in.free_tensor(whole)
            floats_in.free_tensor(floats)

            results_out.enque(result)
            result = results_out.deque(asc.float32)
            shape = asc.DataCopyExtParams(rows, n * 4, (COLS - align(n, 8)) // 8, (outputs - n) * 4, 0)
            asc.data_copy_pad(out[asc.number(row, asc.int64) * outputs + col :], result, shape)
            results_out.free_tensor(result)
        if tile + 2 * cores < tiles:
            asc.cross_core_set_flag(SLOT_FREE, WITHIN_BLOCK, asc.PipeID.PIPE_MTE2)
