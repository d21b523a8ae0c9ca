"""Where keys and values come from: strided tensors, pages, other beams, and what decoding.py made of a cache."""

from npusim import asc
from npusim.asc import GlobalTensor, LocalTensor
from npusim.kernels.arithmetic import align, larger, smaller
from npusim.kernels.attention.params import KEY, VALUE, Cache, ConstVariant, Task, TilingData

FIELD_LIMIT, MATRIX_LIMIT = 65536, 16384  # of Nd2Nz's source strides, and of its stride between matrices in L1


@asc.jit
def find_token(
    operand: int, origin: int, stride: int, page_table: GlobalTensor, cache_indir: GlobalTensor, sequence: int,
    token: int, tiling: TilingData, variant: ConstVariant,
) -> int:  # fmt: skip
    """The offset of a key or value. With beams but no pages, each beam's cache counts as one page."""
    page_stride, page_list = tiling.page_stride if operand == KEY else tiling.rope_page_stride, asc.number(0, asc.int32)
    if operand == VALUE:
        page_stride, page_list = tiling.value_page_stride, tiling.page_lists - 1
    if variant.beams:
        sequence = cache_indir.get_value(sequence * tiling.history + token)
    if variant.paged:
        row = sequence * tiling.page_lists + page_list
        page = page_table.get_value(row * tiling.max_pages + token // tiling.page_size)
        return origin + page_stride * page + stride * (token % tiling.page_size)
    if variant.beams:
        return origin + page_stride * sequence + stride * token
    return origin + stride * token


@asc.jit
def load_tokens(
    dst: LocalTensor, src: GlobalTensor, operand: int, origin: int, stride: int,
    page_table: GlobalTensor, cache_indir: GlobalTensor, col: int, tokens: int, cols: int, band: int, width: int,
    task: Task, tiling: TilingData, variant: ConstVariant,
) -> None:  # fmt: skip
    """Bring `cols` columns of the task's keys or values from `col` on into L1, laid out as by `load_rows`."""
    if variant.cache is not Cache.PLAIN:  # `src` is what decode_cache made
        pitch = align(tiling.head_dim, 32)
        load_rows(dst, src[col * pitch :], asc.number(pitch, asc.int64), 0, tokens, cols, tokens, band, width)
    elif variant.scattered:
        load_scattered(
            dst, src, operand, origin, stride, page_table, cache_indir, col, tokens, cols, band, width,
            task, tiling, variant,
        )  # fmt: skip
    else:
        load_rows(dst, src[origin + stride * (task.col + col) :], stride, 0, tokens, cols, tokens, band, width)


@asc.jit
def load_scattered(
    dst: LocalTensor, src: GlobalTensor, operand: int, origin: int, stride: int,
    page_table: GlobalTensor, cache_indir: GlobalTensor, col: int, tokens: int, cols: int, band: int, width: int,
    task: Task, tiling: TilingData, variant: ConstVariant,
) -> None:  # fmt: skip
    first = task.col + col
    for run in range(first // tiling.run, (first + tokens - 1) // tiling.run + 1):
        start, end = larger(run * tiling.run, first), smaller((run + 1) * tiling.run, first + tokens)
        at = find_token(operand, origin, stride, page_table, cache_indir, task.sequence, start, tiling, variant)
        if variant.fractal:
            load_fractals(dst, src[at:], tiling.page_size, start - first, end - start, cols, tokens, band, width)
        else:
            load_rows(dst, src[at:], stride, start - first, end - start, cols, tokens, band, width)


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
def load_fractals(
    dst: LocalTensor, src: GlobalTensor, page_size: int, first: int, rows: int, cols: int, total: int, band: int,
    width: int,
) -> None:  # fmt: skip
    """As `load_rows`, from a page of 16-bit values that is in Nz order already."""
    for top in range(first // band * band, first + rows, band):
        start, end = larger(top, first), smaller(top + band, first + rows)
        count, height = end - start, smaller(band, align(total - top))
        strips = asc.DataCopyParams(cols // 16, count, page_size - count, height - count)
        asc.data_copy(dst[top * width + (start - top) * 16 :], src[(start - first) * 16 :], strips)
