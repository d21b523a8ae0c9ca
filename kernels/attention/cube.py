"""Stages C1 and C2: the two products, cut into pieces that fit half of L0A, L0B and L0C.

Q and P lie in L1 in pieces of `depth` columns, each already in L0A's order, so that one instruction moves a piece on.
"""

from npusim import asc
from npusim.asc import GlobalTensor, LocalTensor, TQue
from npusim.kernels.arithmetic import align, ceil_div, larger, smaller
from npusim.kernels.attention.params import (
    KEY,
    KEY_ROPE,
    QUERY,
    QUERY_ROPE,
    VALUE,
    Cache,
    ConstVariant,
    Task,
    TilingData,
    locate,
    read_view,
)
from npusim.kernels.attention.sources import load_rows, load_tokens


@asc.jit
def load_queries(
    queries: LocalTensor,
    q: GlobalTensor,
    q_rope: GlobalTensor,
    views: GlobalTensor,
    task: Task,
    tiling: TilingData,
    variant: ConstVariant,
) -> None:
    """This needs no flag of its own: the one that follows the first keys covers all earlier loads."""
    load_query_columns(queries, q, QUERY, tiling.head_dim, views, task, tiling)
    if variant.rope:
        after = queries[align(tiling.head_dim, tiling.depth) * tiling.tile_rows :]
        load_query_columns(after, q_rope, QUERY_ROPE, tiling.rope_dim, views, task, tiling)


@asc.jit
def load_query_columns(
    queries: LocalTensor, q: GlobalTensor, operand: int, width: int, views: GlobalTensor, task: Task, tiling: TilingData
) -> None:
    origin, head_stride, row_stride = read_view(views, task.sequence, operand)
    first = origin + head_stride * task.head + row_stride * task.row
    for dim in range(0, width, tiling.depth):
        k = smaller(tiling.depth, width - dim)
        piece, stored = queries[dim * tiling.tile_rows :], align(k, 32 // q.dtype.sizeof())
        if task.rows == 1:  # decoding: the heads are the rows
            load_rows(piece, q[first + dim :], head_stride, 0, task.heads, k, 16, stored)
        else:
            for head in range(task.heads):
                rows = q[first + head_stride * head + dim :]
                load_rows(piece, rows, row_stride, head * task.rows, task.rows, k, 16, stored)


@asc.jit
def compute_scores(
    scores: GlobalTensor, queries: LocalTensor, k: GlobalTensor, k_rope: GlobalTensor, page_table: GlobalTensor,
    cache_indir: GlobalTensor, decoded: GlobalTensor, kv_l1: TQue, left_l0: TQue, right_l0: TQue, result_l0: TQue,
    views: GlobalTensor, task: Task, tiling: TilingData, variant: ConstVariant,
) -> None:  # fmt: skip
    """C1: scores = Q K^T."""
    head = task.head // tiling.group
    origin, stride = locate(views, task.sequence, KEY, head, 0)
    if variant.cache is not Cache.PLAIN:
        k = decoded
    if variant.rope:
        rope_origin, rope_stride = locate(views, task.sequence, KEY_ROPE, head, 0)
    for col in range(0, task.cols, tiling.span):
        n = smaller(tiling.span, task.cols - col)
        result = result_l0.alloc_tensor(asc.float32)
        for dim in range(0, tiling.head_dim, tiling.depth):
            terms = smaller(tiling.depth, tiling.head_dim - dim)
            keys = kv_l1.alloc_tensor(queries.dtype)
            load_tokens(
                keys, k[dim:], KEY, origin, stride, page_table, cache_indir, col, n, terms, align(n),
                task, tiling, variant,
            )  # fmt: skip
            move_keys(right_l0, kv_l1, keys, n, terms)
            multiply(result, queries[dim * tiling.tile_rows :], left_l0, right_l0, task.count, n, terms, dim)
        if variant.rope:
            for dim in range(0, tiling.rope_dim, tiling.depth):
                terms = smaller(tiling.depth, tiling.rope_dim - dim)
                keys = kv_l1.alloc_tensor(queries.dtype)
                extra = k_rope[rope_origin + rope_stride * (task.col + col) + dim :]
                load_rows(keys, extra, rope_stride, 0, n, terms, align(n), 0)
                move_keys(right_l0, kv_l1, keys, n, terms)
                done = align(tiling.head_dim, tiling.depth) + dim
                multiply(result, queries[done * tiling.tile_rows :], left_l0, right_l0, task.count, n, terms, done)
        store_result(scores[col:], result_l0, result, task.count, n, task.pitch)


@asc.jit
def compute_product(
    product: GlobalTensor, probs_gm: GlobalTensor, v: GlobalTensor, page_table: GlobalTensor, cache_indir: GlobalTensor,
    decoded: GlobalTensor, probs_l1: TQue, kv_l1: TQue, left_l0: TQue, right_l0: TQue, result_l0: TQue,
    views: GlobalTensor, task: Task, tiling: TilingData, variant: ConstVariant,
) -> None:  # fmt: skip
    """C2: product = P V."""
    probs = probs_l1.alloc_tensor(probs_gm.dtype)
    for col in range(0, task.cols, tiling.depth):
        terms = smaller(tiling.depth, task.cols - col)
        stored = align(terms, 32 // probs.dtype.sizeof())
        # Each band of 16 rows is a matrix of its own, which gives L0A's order.
        bands = asc.Nd2NzParams(
            ceil_div(task.count, 16), smaller(task.count, 16), terms, 16 * task.pitch, task.pitch, 16, 1, 16 * stored
        )
        asc.data_copy(probs[col * tiling.tile_rows :], probs_gm[col:], bands)
    probs_l1.enque(probs)
    probs = probs_l1.deque(probs_gm.dtype)

    origin, stride = locate(views, task.sequence, VALUE, task.head // tiling.group, 0)
    if variant.cache is not Cache.PLAIN:
        v = decoded
    for dim in range(0, tiling.value_dim, tiling.span):
        n = smaller(tiling.span, tiling.value_dim - dim)
        result = result_l0.alloc_tensor(asc.float32)
        for col in range(0, task.cols, tiling.depth):
            terms = smaller(tiling.depth, task.cols - col)
            height = align(terms)
            if probs.dtype == asc.float32:  # transposed two fractals at a time, which must lie side by side
                height = 16
            values = kv_l1.alloc_tensor(probs.dtype)
            load_tokens(
                values, v[dim:], VALUE, origin, stride, page_table, cache_indir, col, terms, n, height,
                task, tiling, variant,
            )  # fmt: skip
            move_values(right_l0, kv_l1, values, n, terms)
            multiply(result, probs[col * tiling.tile_rows :], left_l0, right_l0, task.count, n, terms, col)
        store_result(product[dim:], result_l0, result, task.count, n, tiling.value_pitch)
    probs_l1.free_tensor(probs)


@asc.jit
def move_keys(right_l0: TQue, kv_l1: TQue, loading: LocalTensor, n: int, k: int) -> None:
    """L1 to L0B. K in L1's order is K^T in L0B's, so the fractals move as they lie."""
    kv_l1.enque(loading)
    keys = kv_l1.deque(loading.dtype)
    right = right_l0.alloc_tensor(keys.dtype)
    asc.load_data(right, keys, asc.LoadData2DParams(0, ceil_div(n, 16) * ceil_div(k, 32 // keys.dtype.sizeof()), 1))
    right_l0.enque(right)
    kv_l1.free_tensor(keys)


@asc.jit
def move_values(right_l0: TQue, kv_l1: TQue, loading: LocalTensor, n: int, k: int) -> None:
    """L1 to L0B, transposing 16 keys at a time."""
    kv_l1.enque(loading)
    values = kv_l1.deque(loading.dtype)
    right = right_l0.alloc_tensor(values.dtype)
    bands, across = ceil_div(k, 16), ceil_div(n, 16)
    for band in range(bands):
        if values.dtype == asc.float32:
            squares = asc.LoadData2dTransposeParams(band * across, across, 1, 0, across - 1)
            asc.load_data_with_transpose(right[band * across * 256 :], values, squares)
        else:
            asc.load_data(right[band * across * 256 :], values, asc.LoadData2DParams(band, across, bands, 0, 0, True))
    right_l0.enque(right)
    kv_l1.free_tensor(values)


@asc.jit
def multiply(
    result: LocalTensor, piece: LocalTensor, left_l0: TQue, right_l0: TQue, m: int, n: int, k: int, done: int
) -> None:
    """Add `piece` times the matrix waiting in L0B to `result`, which holds the sum of `done` earlier terms."""
    left = left_l0.alloc_tensor(piece.dtype)
    asc.load_data(left, piece, asc.LoadData2DParams(0, ceil_div(m, 16) * ceil_div(k, 32 // piece.dtype.sizeof()), 1))
    left_l0.enque(left)
    left, right = left_l0.deque(piece.dtype), right_l0.deque(piece.dtype)
    if done > 0 and (m // 16) * (n // 16) < 10:  # the hardware orders larger products by itself
        asc.pipe_barrier(asc.PipeID.PIPE_M)
    # With one row, Mmad would read its left operand as a plain vector.
    shape = asc.MmadParams(larger(m, 2), n, k, unit_flag=0, cmatrix_source=False, cmatrix_init_val=done == 0)
    asc.mmad(result, left, right, shape)
    left_l0.free_tensor(left)
    right_l0.free_tensor(right)


@asc.jit
def store_result(dst: GlobalTensor, result_l0: TQue, computing: LocalTensor, m: int, n: int, pitch: int) -> None:
    result_l0.enque(computing)
    result = result_l0.deque(asc.float32)
    asc.fixpipe(dst, result, asc.FixpipeParamsV220(align(n), m, align(m), pitch))
    result_l0.free_tensor(result)
