"""Where keys and values come from: strided tensors, pages, other beams, and int8 or fp8 caches."""

from npusim import asc
from npusim.asc import GlobalTensor, LocalTensor, TQue
from npusim.kernels.arithmetic import align, larger, smaller
from npusim.kernels.attention.params import KEY, Cache, ConstVariant, Task, TilingData, locate

FIELD_LIMIT, MATRIX_LIMIT = 65536, 16384  # of Nd2Nz's source strides, and of its stride between matrices in L1


@asc.jit
def find_token(
    operand: int, origin: int, stride: int, page_table: GlobalTensor, cache_indir: GlobalTensor, sequence: int,
    token: int, tiling: TilingData, variant: ConstVariant,
) -> int:  # fmt: skip
    """The offset of a key or value. With beams but no pages, each beam's cache counts as one page."""
    if variant.beams:
        sequence = cache_indir.get_value(sequence * tiling.history + token)
    if variant.paged:
        page = page_table.get_value((sequence * 2 + operand - KEY) * tiling.max_pages + token // tiling.page_size)
        return origin + tiling.page_stride * page + stride * (token % tiling.page_size)
    if variant.beams:
        return origin + tiling.page_stride * sequence + stride * token
    return origin + stride * token


@asc.jit
def load_tokens(
    dst: LocalTensor, src: GlobalTensor, operand: int, origin: int, stride: int,
    page_table: GlobalTensor, cache_indir: GlobalTensor, col: int, tokens: int, cols: int, band: int, width: int,
    task: Task, tiling: TilingData, variant: ConstVariant,
) -> None:  # fmt: skip
    """Bring `cols` columns of the task's keys or values from `col` on into L1, laid out as by `load_rows`."""
    first = task.col + col
    if variant.cache is not Cache.PLAIN:  # `src` is what decode_cache made
        pitch = align(tiling.head_dim, 32)
        load_rows(dst, src[col * pitch :], asc.number(pitch, asc.int64), 0, tokens, cols, tokens, band, width)
    elif variant.scattered:
        for run in range(first // tiling.run, (first + tokens - 1) // tiling.run + 1):
            start, end = larger(run * tiling.run, first), smaller((run + 1) * tiling.run, first + tokens)
            at = find_token(operand, origin, stride, page_table, cache_indir, task.sequence, start, tiling, variant)
            load_rows(dst, src[at:], stride, start - first, end - start, cols, tokens, band, width)
    else:
        load_rows(dst, src[origin + stride * first :], stride, 0, tokens, cols, tokens, band, width)


@asc.jit
def load_rows(
    dst: LocalTensor,
    src: GlobalTensor,
    stride: int,
    first: int,
    rows: int,
    cols: int,
    total: int,
    band: int,
    width: int,
) -> None:
    """Fill `rows` rows, from `first` on, of an L1 matrix that has `total`.

    It is kept in bands of `band` rows by `width` columns, each in Nz order. The last is only as high as it needs to be.
    """
    pitch = asc.number(stride, asc.int32) if stride < FIELD_LIMIT else 0  # with 0, rows go one by one
    at_once = (pitch > 0 and pitch * band < FIELD_LIMIT) and (first % band == 0 and band * width <= MATRIX_LIMIT)
    whole = rows // band * band if at_once else 0
    if whole > 0:
        bands = asc.Nd2NzParams(whole // band, band, cols, pitch * band, pitch, band, 1, band * width)
        asc.data_copy(dst[first * width :], src, bands)
    if whole < rows:
        run = band if pitch > 0 else 1
        for piece in range((first + whole) // run, (first + rows - 1) // run + 1):
            start, end = larger(piece * run, first), smaller((piece + 1) * run, first + rows)
            top = start // band * band
            at, height = top * width + (start - top) * (32 // dst.dtype.sizeof()), smaller(band, align(total - top))
            shape = asc.Nd2NzParams(1, end - start, cols, 0, larger(pitch, 1), height, 1, 0)
            asc.data_copy(dst[at:], src[stride * (start - first) :], shape)


@asc.jit
def decode_cache(
    decoded: GlobalTensor, cache: GlobalTensor, operand: int, page_table: GlobalTensor, cache_indir: GlobalTensor,
    extras_in: TQue, results_out: TQue, scratch: LocalTensor,
    views: GlobalTensor, task: Task, tiling: TilingData, variant: ConstVariant,
) -> None:  # fmt: skip
    """Widen a task's one-byte keys or values to the queries' type. That is exact; their scale is applied elsewhere."""
    origin, stride = locate(views, task.sequence, operand, task.head // tiling.group, 0)
    pitch = align(tiling.head_dim, 32)
    step = tiling.slice // 2 // pitch
    for col in range(0, task.cols, step):
        first, tokens = task.col + col, smaller(step, task.cols - col)
        raw = extras_in.alloc_tensor(asc.int8)
        for run in range(first // tiling.run, (first + tokens - 1) // tiling.run + 1):
            start, end = larger(run * tiling.run, first), smaller((run + 1) * tiling.run, first + tokens)
            at = find_token(operand, origin, stride, page_table, cache_indir, task.sequence, start, tiling, variant)
            rows = asc.DataCopyExtParams(end - start, tiling.head_dim, stride - tiling.head_dim, 0, 0)
            asc.data_copy_pad(raw[(start - first) * pitch :], cache[at:], rows, asc.DataCopyPadExtParams(asc.int8))
        extras_in.enque(raw)
        raw = extras_in.deque(asc.int8)

        count = tokens * pitch
        wide = results_out.alloc_tensor(decoded.dtype)
        halves = scratch.reinterpret_cast(asc.float16)
        if wide.dtype == asc.float16:
            halves = wide
        asc.cast(halves, raw, asc.RoundMode.CAST_NONE, count)
        extras_in.free_tensor(raw)
        floats = scratch[tiling.slice // 2 :]
        if variant.cache is Cache.FP8:
            decode_fp8(halves, floats.reinterpret_cast(asc.float16), count)
        if wide.dtype != asc.float16:  # no instruction goes from float16 straight to bfloat16
            asc.cast(floats, halves, asc.RoundMode.CAST_NONE, count)
            asc.cast(wide, floats, asc.RoundMode.CAST_RINT, count)
        results_out.enque(wide)
        wide = results_out.deque(decoded.dtype)
        asc.data_copy(decoded[col * pitch :], wide, count)
        results_out.free_tensor(wide)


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
