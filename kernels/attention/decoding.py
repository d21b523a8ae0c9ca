"""The stage before C1 for a cache of int8 or fp8: the vector cores widen it, with its scales if it has any."""

from npusim import asc
from npusim.asc import GlobalTensor, LocalTensor, TQue
from npusim.kernels.arithmetic import align, larger, smaller
from npusim.kernels.attention.params import KEY, KEY_SCALES, LANES, Cache, ConstVariant, Task, TilingData, locate
from npusim.kernels.attention.rows import spread
from npusim.kernels.attention.sources import find_token


@asc.jit
def decode_cache(
    decoded: GlobalTensor, cache: GlobalTensor, scales: GlobalTensor, offsets: GlobalTensor, operand: int,
    page_table: GlobalTensor, cache_indir: GlobalTensor, scores_in: TQue, extras_in: TQue, results_out: TQue,
    scratch: LocalTensor, views: GlobalTensor, task: Task, tiling: TilingData, variant: ConstVariant,
) -> None:  # fmt: skip
    """Widen a task's one-byte keys or values to the queries' type. Without scales, that is exact."""
    origin, stride = locate(views, task.sequence, operand, task.head // tiling.group, 0)
    pitch = align(tiling.head_dim, 32)
    step = tiling.slice // 2 // pitch
    for col in range(0, task.cols, step):
        first, tokens = task.col + col, smaller(step, task.cols - col)
        raw = extras_in.alloc_tensor(asc.int8)
        for run in range(first // tiling.run, (first + tokens - 1) // tiling.run + 1):
            start, end = larger(run * tiling.run, first), smaller((run + 1) * tiling.run, first + tokens)
            at = find_token(operand, origin, stride, page_table, cache_indir, task.sequence, start, tiling, variant)
            length = end - start
            if variant.fractal:
                strips = asc.DataCopyParams(pitch // 32, length, tiling.page_size - length, tokens - length)
                asc.data_copy(raw[(start - first) * 32 :], cache[at:], strips)
            else:
                rows = asc.DataCopyExtParams(length, tiling.head_dim, stride - tiling.head_dim, 0, 0)
                asc.data_copy_pad(raw[(start - first) * pitch :], cache[at:], rows, asc.DataCopyPadExtParams(asc.int8))
        extras_in.enque(raw)
        raw = extras_in.deque(asc.int8)

        count = tokens * pitch
        wide = results_out.alloc_tensor(decoded.dtype)
        halves = scratch.reinterpret_cast(asc.float16)
        if wide.dtype == asc.float16:
            halves = wide
        if variant.fractal:  # each repeat gathers a token's blocks from four strips
            by_token = asc.UnaryRepeatParams(1, tokens, pitch // 16, 1)
            for lane in range(0, pitch, 2 * LANES):
                lanes = smaller(2 * LANES, pitch - lane)
                asc.cast(halves[lane:], raw[lane * tokens :], asc.RoundMode.CAST_NONE, lanes, tokens, by_token)
        else:
            asc.cast(halves, raw, asc.RoundMode.CAST_NONE, count)
        extras_in.free_tensor(raw)
        floats = scratch[tiling.slice // 2 :]
        if variant.cache is Cache.FP8:
            decode_fp8(halves, floats.reinterpret_cast(asc.float16), count)
        if variant.cache_scales:
            asc.cast(floats, halves, asc.RoundMode.CAST_NONE, count)
            view = operand - KEY + KEY_SCALES
            if variant.cache_offsets:
                apply_table(floats, offsets, True, view, first, tokens, page_table, scores_in, views, task, tiling)
            apply_table(floats, scales, False, view, first, tokens, page_table, scores_in, views, task, tiling)
            asc.cast(wide, floats, asc.RoundMode.CAST_RINT, count)
        elif wide.dtype != asc.float16:  # no instruction goes from float16 straight to bfloat16
            asc.cast(floats, halves, asc.RoundMode.CAST_NONE, count)
            asc.cast(wide, floats, asc.RoundMode.CAST_RINT, count)
        results_out.enque(wide)
        wide = results_out.deque(decoded.dtype)
        asc.data_copy(decoded[col * pitch :], wide, count)
        results_out.free_tensor(wide)


@asc.jit
def apply_table(
    x: LocalTensor, table: GlobalTensor, adds: bool, view: int, first: int, tokens: int, page_table: GlobalTensor,
    scores_in: TQue, views: GlobalTensor, task: Task, tiling: TilingData,
) -> None:  # fmt: skip
    """Add offsets to the float32 keys or values from `first` on, or multiply them by scales."""
    origin, stride = locate(views, task.sequence, view, task.head // tiling.group, 0)
    pitch = align(tiling.head_dim, 32)
    if stride == 0:
        by_channel = load_table(scores_in, table[origin:], tiling.head_dim)
        combine(x, by_channel, adds, 1, tokens, pitch)
        scores_in.free_tensor(by_channel)
    else:
        for run in range(first // tiling.run, (first + tokens - 1) // tiling.run + 1):
            start, end = larger(run * tiling.run, first), smaller((run + 1) * tiling.run, first + tokens)
            at = origin + start
            if tiling.scale_page_stride > 0:
                page = page_table.get_value(task.sequence * tiling.max_pages + run)
                at = origin + tiling.scale_page_stride * page + start % tiling.page_size
            by_token = load_table(scores_in, table[at:], end - start)
            blocks = by_token[align(tokens, 8) :]
            spread(blocks, by_token, end - start)
            combine(x[(start - first) * pitch :], blocks, adds, 0, end - start, pitch)
            scores_in.free_tensor(by_token)


@asc.jit
def load_table(queue: TQue, src: GlobalTensor, count: int) -> LocalTensor:
    """The caller frees the tensor."""
    loading = queue.alloc_tensor(asc.float32)
    asc.data_copy_pad(loading, src, asc.DataCopyExtParams(1, 4 * count, 0, 0, 0), asc.DataCopyPadExtParams(asc.float32))
    queue.enque(loading)
    return queue.deque(asc.float32)


@asc.jit
def combine(x: LocalTensor, values: LocalTensor, adds: bool, along: int, rows: int, pitch: int) -> None:
    """`values` has one for each column if `along` is 1, and a spread one for each row if it is 0."""
    strides = asc.BinaryRepeatParams(1, 1, along, pitch // 8, pitch // 8, 1 - along)
    for col in range(0, pitch, LANES):
        columns, lanes = x[col:], smaller(LANES, pitch - col)
        if adds:
            asc.add(columns, columns, values[col * along :], lanes, rows, strides)
        else:
            asc.mul(columns, columns, values[col * along :], lanes, rows, strides)


@asc.jit
def decode_fp8(x: LocalTensor, spare: LocalTensor, count: int) -> None:
    """Turn e4m3 bytes, read as signed integers into float16 `x`, into their values. The 910B has no fp8 cast.

    Seven places to the left and without the doubled sign bit, s eeee mmm is a float16 of 1/256 the value, even when
    subnormal.
    """
    shifted, bits = spare.reinterpret_cast(asc.int16), x.reinterpret_cast(asc.int16)
    asc.muls(x, x, 128.0, count)
    asc.cast(shifted, x, asc.RoundMode.CAST_RINT, count)
    asc.duplicate(bits, -0x4001, count)
    asc.bitwise_and(bits, bits, shifted, count)
    # Only the NaN code, which would read as 480, overflows here, and infinity times 0 restores it.
    asc.muls(spare, x, 35008.0, count)
    asc.muls(x, x, 256.0, count)
    asc.axpy(x, spare, 0.0, count)
