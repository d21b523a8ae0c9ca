"""Stages C1 and C2: the two products.

K and V pass through L1 in *panels*, as large as fit. Each Mmad takes a *piece* of `depth` terms by `span` columns,
which fills at most half of L0A and of L0B, so that the next piece can load into the other half meanwhile. Q and P lie
in L1 piece by piece, already in L0A's order.
"""

from npusim import asc
from npusim.asc import GlobalTensor, LocalTensor, TQue
from npusim.kernels.arithmetic import align, ceil_div, larger, smaller
from npusim.kernels.attention.params import (
    KEY,
    KEY_ROPE,
    PROBS_READY,
    QUERY,
    QUERY_ROPE,
    VALUE,
    WITHIN_BLOCK,
    ConstVariant,
    Task,
    TilingData,
    locate,
    read_view,
)
from npusim.kernels.attention.sources import FIELD_LIMIT, load_rows, load_scattered, load_tokens

L0_HALF = 32768  # bytes
L0_EVENT = 3  # the event id of the first half, and the next of the second: a TPipe keeps 0 to 2
AS_KEYS = 0  # no band of values: the right operand moves as it lies


@asc.jit
def load_queries(
    queries: LocalTensor, q: GlobalTensor, q_rope: GlobalTensor,
    views: GlobalTensor, task: Task, tiling: TilingData, variant: ConstVariant,
) -> None:  # fmt: skip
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
    first = q[origin + head_stride * task.head + row_stride * task.row :]
    for dim in range(0, width, tiling.depth):
        terms = smaller(tiling.depth, width - dim)
        piece, stored = queries[dim * tiling.tile_rows :], align(terms, 32 // q.dtype.sizeof())
        if task.rows == 1:  # decoding: the heads are the rows
            load_rows(piece, first[dim:], head_stride, 0, task.heads, terms, task.count, 16, stored)
        else:
            for head in range(task.heads):
                rows = first[head_stride * head + dim :]
                load_rows(piece, rows, row_stride, head * task.rows, task.rows, terms, task.count, 16, stored)


@asc.jit
def compute_scores(
    scores: GlobalTensor, queries: LocalTensor, k: GlobalTensor, k_rope: GlobalTensor,
    page_table: GlobalTensor, cache_indir: GlobalTensor, kv_l1: TQue, l0a: LocalTensor, l0b: LocalTensor, half: int,
    result_l0: TQue, views: GlobalTensor, task: Task, tiling: TilingData, variant: ConstVariant,
) -> int:  # fmt: skip
    """C1: scores = Q K^T. Like `multiply`, it takes and returns the half of L0A and L0B whose turn it is."""
    head, span, width = task.head // tiling.group, tiling.span, tiling.key_pitch
    origin, stride = locate(views, task.sequence, KEY, head, 0)
    for panel in range(0, task.cols, tiling.key_panel):
        tokens = smaller(tiling.key_panel, task.cols - panel)
        keys = kv_l1.alloc_tensor(queries.dtype)
        load_tokens(
            keys, k, KEY, origin, stride, page_table, cache_indir, panel, tokens, tiling.head_dim, span, width,
            task, tiling, variant,
        )  # fmt: skip
        if variant.rope:
            at, rope_stride = locate(views, task.sequence, KEY_ROPE, head, 0)
            rope_width = align(tiling.rope_dim)
            after = keys[tiling.key_panel * width :]
            if variant.scattered:
                load_scattered(
                    after, k_rope, KEY_ROPE, at, rope_stride, page_table, cache_indir, panel, tokens, tiling.rope_dim,
                    span, rope_width, task, tiling, variant,
                )  # fmt: skip
            else:
                rows = k_rope[at + rope_stride * (task.col + panel) :]
                load_rows(after, rows, rope_stride, 0, tokens, tiling.rope_dim, tokens, span, rope_width)
        kv_l1.enque(keys)
        keys = kv_l1.deque(queries.dtype)

        for col in range(0, tokens, span):
            n = smaller(span, tokens - col)
            result = result_l0.alloc_tensor(asc.float32)
            right = keys[col * width :]
            half = multiply(result, queries, right, AS_KEYS, l0a, l0b, half, task.count, n, tiling.head_dim, 0, tiling)
            if variant.rope:
                done = align(tiling.head_dim, tiling.depth)
                right = keys[tiling.key_panel * width + col * rope_width :]
                half = multiply(
                    result, queries, right, AS_KEYS, l0a, l0b, half, task.count, n, tiling.rope_dim, done, tiling
                )
            store_result(scores[panel + col :], result_l0, result, task.count, n, task.pitch)
        kv_l1.free_tensor(keys)
    return half


@asc.jit
def compute_product(
    product: GlobalTensor, probs_gm: GlobalTensor, v: GlobalTensor, page_table: GlobalTensor, cache_indir: GlobalTensor,
    probs_l1: TQue, kv_l1: TQue, l0a: LocalTensor, l0b: LocalTensor, half: int, result_l0: TQue,
    views: GlobalTensor, task: Task, tiling: TilingData, variant: ConstVariant,
) -> int:  # fmt: skip
    """C2: product = P V. The first values load while the vector cores are still making P."""
    probs = probs_l1.alloc_tensor(probs_gm.dtype)
    origin, stride = locate(views, task.sequence, VALUE, task.head // tiling.group, 0)
    # Bands of 16 keys are L0B's order, which float32 needs and which saves instructions. But one copy makes many
    # bands only if their distance fits its field.
    band = asc.number(16, asc.int32)
    if probs.dtype != asc.float32:
        band = band if stride < FIELD_LIMIT // 16 else tiling.depth
    if variant.fractal_values:
        band = tiling.depth

    for dim in range(0, tiling.value_dim, tiling.span):
        n, skipped = smaller(tiling.span, tiling.value_dim - dim), dim
        if variant.fractal_values:
            skipped = dim * tiling.page_size
        result = result_l0.alloc_tensor(asc.float32)
        for panel in range(0, task.cols, tiling.value_panel):
            tokens = smaller(tiling.value_panel, task.cols - panel)
            values = kv_l1.alloc_tensor(probs.dtype)
            load_tokens(
                values, v[skipped:], VALUE, origin, stride, page_table, cache_indir, panel, tokens, n, band, align(n),
                task, tiling, variant,
            )  # fmt: skip
            if dim + panel == 0:
                asc.cross_core_wait_flag(PROBS_READY, WITHIN_BLOCK, asc.PipeID.PIPE_MTE2)
                load_probs(probs, probs_gm, task, tiling)
            kv_l1.enque(values)  # its flag covers P too
            values = kv_l1.deque(probs.dtype)
            half = multiply(result, probs, values, band, l0a, l0b, half, task.count, n, tokens, panel, tiling)
            kv_l1.free_tensor(values)
        store_result(product[dim:], result_l0, result, task.count, n, tiling.value_pitch)
    probs_l1.free_tensor(probs)
    return half


@asc.jit
def load_probs(probs: LocalTensor, probs_gm: GlobalTensor, task: Task, tiling: TilingData) -> None:
    """Each band of 16 rows is a matrix of its own, which gives L0A's order."""
    bands, height = ceil_div(task.count, 16), smaller(task.count, 16)
    for col in range(0, task.cols, tiling.depth):
        terms = smaller(tiling.depth, task.cols - col)
        stored = align(terms, 32 // probs.dtype.sizeof())
        shape = asc.Nd2NzParams(bands, height, terms, 16 * task.pitch, task.pitch, 16, 1, 16 * stored)
        asc.data_copy(probs[col * tiling.tile_rows :], probs_gm[col:], shape)


@asc.jit
def multiply(
    result: LocalTensor, left_l1: LocalTensor, right_l1: LocalTensor, band: int, l0a: LocalTensor, l0b: LocalTensor,
    half: int, m: int, n: int, k: int, done: int, tiling: TilingData,
) -> int:  # fmt: skip
    """Add k more terms to the m by n `result`, which holds the sum over the first `done` columns of `left_l1`."""
    size, down, across = l0a.dtype.sizeof(), (m + 15) // 16, (n + 15) // 16
    for term in range(0, k, tiling.depth):
        terms = smaller(tiling.depth, k - term)
        deep, event = (terms * size + 31) // 32, L0_EVENT + half
        left, right = l0a[L0_HALF // size * half :], l0b[L0_HALF // size * half :]

        asc.wait_flag(asc.HardEvent.M_MTE1, event)
        asc.load_data(left, left_l1[(done + term) * tiling.tile_rows :], asc.LoadData2DParams(0, down * deep, 1))
        if band == AS_KEYS:  # K in L1's order is K^T in L0B's
            asc.load_data(right, right_l1[term * across * 16 :], asc.LoadData2DParams(0, deep * across, 1))
        else:
            transpose_values(right, right_l1[term * across * 16 :], band, ceil_div(terms, 16), across)
        asc.set_flag(asc.HardEvent.MTE1_M, event)

        asc.wait_flag(asc.HardEvent.MTE1_M, event)
        first = done + term == 0
        if not first and (m // 16) * (n // 16) < 10:  # the hardware orders larger products by itself
            asc.pipe_barrier(asc.PipeID.PIPE_M)
        # With one row, Mmad would read its left operand as a plain vector.
        shape = asc.MmadParams(larger(m, 2), n, terms, unit_flag=0, cmatrix_source=False, cmatrix_init_val=first)
        asc.mmad(result, left, right, shape)
        asc.set_flag(asc.HardEvent.M_MTE1, event)
        half = 1 - half
    return half


@asc.jit
def transpose_values(right: LocalTensor, values: LocalTensor, band: int, deep: int, across: int) -> None:
    """L1 to L0B, for `deep` by `across` squares of 16 keys and 16 columns."""
    if values.dtype == asc.float32:  # a square is two fractals, which part ways
        for row in range(deep):
            squares = asc.LoadData2dTransposeParams(row * across, across, 1, 0, across - 1)
            asc.load_data_with_transpose(right[row * across * 256 :], values, squares)
    elif band == 16:
        asc.load_data(right, values, asc.LoadData2DParams(0, deep * across, 1, 0, 0, True))
    else:
        for row in range(deep):
            asc.load_data(right[row * across * 256 :], values, asc.LoadData2DParams(row, across, deep, 0, 0, True))


@asc.jit
def store_result(dst: GlobalTensor, result_l0: TQue, computing: LocalTensor, m: int, n: int, pitch: int) -> None:
    result_l0.enque(computing)
    result = result_l0.deque(asc.float32)
    asc.fixpipe(dst, result, asc.FixpipeParamsV220(align(n), m, align(m), pitch))
    result_l0.free_tensor(result)
