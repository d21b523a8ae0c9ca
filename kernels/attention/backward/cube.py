"""Stages C1 and C2: the five products.

Every matrix lies whole in L1, as squares of 16 by 16 in reading order. One load thus serves a product with the matrix
and one with its transpose: on the way to L0A or L0B, only the order of the squares differs, and whether each is turned.
"""

from npusim import asc
from npusim.asc import GlobalTensor, LocalTensor, TQue
from npusim.kernels.arithmetic import align, ceil_div, larger, smaller
from npusim.kernels.attention.backward.sums import NEW_KEYS, read_sums, sums_size
from npusim.kernels.attention.cube import L0_HALF, transpose_values
from npusim.kernels.attention.params import (
    FIRST,
    KEY,
    KEY_ROPE,
    OUT,
    PROBS_READY,
    QUERY,
    QUERY_ROPE,
    VALUE,
    WITHIN_BLOCK,
    ConstVariant,
    Task,
    TilingData,
    locate,
    read_task,
)
from npusim.kernels.attention.sources import load_rows

SIDE = 128  # rows and columns of one Mmad's result
SQUARE = 256  # elements
A_B, A_BT, AT_B = range(3)  # which operand of a product is transposed


@asc.jit
def compute_tiles(
    tiles: GlobalTensor, q: GlobalTensor, k: GlobalTensor, v: GlobalTensor, d_out: GlobalTensor, q_rope: GlobalTensor,
    k_rope: GlobalTensor, rows_l1: TQue, l0a: TQue, l0b: TQue, l0c: TQue, views: GlobalTensor, task: Task,
    tiling: TilingData, variant: ConstVariant,
) -> None:  # fmt: skip
    """C1: S = Q K^T, and after it dP = dO V^T."""
    compute_tile(tiles, False, q, QUERY, k, KEY, tiling.head_dim, rows_l1, l0a, l0b, l0c, views, task, tiling)
    if variant.rope:
        compute_tile(
            tiles, True, q_rope, QUERY_ROPE, k_rope, KEY_ROPE, tiling.rope_dim, rows_l1, l0a, l0b, l0c,
            views, task, tiling,
        )  # fmt: skip
    d_probs = tiles[tiling.tile_rows * tiling.tile_pitch :]
    compute_tile(d_probs, False, d_out, OUT, v, VALUE, tiling.value_dim, rows_l1, l0a, l0b, l0c, views, task, tiling)


@asc.jit
def compute_tile(
    tile: GlobalTensor, adds: bool, left_gm: GlobalTensor, left_operand: int, right_gm: GlobalTensor,
    right_operand: int, width: int, rows_l1: TQue, l0a: TQue, l0b: TQue, l0c: TQue,
    views: GlobalTensor, task: Task, tiling: TilingData,
) -> None:  # fmt: skip
    left = load_query_rows(rows_l1, left_gm, left_operand, width, views, task)
    right = load_key_rows(rows_l1, right_gm, right_operand, width, views, task, tiling)
    multiply(tile, task.pitch, adds, A_BT, left, right, task.count, task.cols, width, l0a, l0b, l0c)
    rows_l1.free_tensor(left)
    rows_l1.free_tensor(right)


@asc.jit
def add_gradients(
    sums: GlobalTensor, tiles: GlobalTensor, q: GlobalTensor, k: GlobalTensor, d_out: GlobalTensor,
    q_rope: GlobalTensor, k_rope: GlobalTensor, tiles_l1: TQue, rows_l1: TQue, l0a: TQue, l0b: TQue, l0c: TQue,
    views: GlobalTensor, tasks: GlobalTensor, index: int, tiling: TilingData, variant: ConstVariant,
) -> None:  # fmt: skip
    """C2: dV += P^T dO, dK += dS^T Q and dQ += dS K. A core's first term of a sum overwrites it instead."""
    task = read_task(tasks, index, 0, 1)
    query_sums, key_sums = read_sums(tasks, index)
    dq, dk = sums[query_sums:], sums[key_sums:]

    right = load_query_rows(rows_l1, d_out, OUT, tiling.value_dim, views, task)
    asc.cross_core_wait_flag(PROBS_READY, WITHIN_BLOCK, asc.PipeID.PIPE_MTE2)
    probs = load_tile(tiles_l1, tiles, task)
    dv, adds = dk[sums_size(task.cols, tiling.head_dim) :], task.flags & NEW_KEYS == 0
    multiply(dv, tiling.value_pitch, adds, AT_B, probs, right, task.cols, tiling.value_dim, task.count, l0a, l0b, l0c)
    tiles_l1.free_tensor(probs)
    rows_l1.free_tensor(right)

    d_scores = load_tile(tiles_l1, tiles[tiling.tile_rows * tiling.tile_pitch :], task)
    add_query_and_key(dq, dk, d_scores, q, QUERY, k, KEY, tiling.head_dim, rows_l1, l0a, l0b, l0c, views, task, tiling)
    if variant.rope:
        add_query_and_key(
            dq[sums_size(task.count, tiling.head_dim) :], dv[sums_size(task.cols, tiling.value_dim) :], d_scores,
            q_rope, QUERY_ROPE, k_rope, KEY_ROPE, tiling.rope_dim, rows_l1, l0a, l0b, l0c, views, task, tiling,
        )  # fmt: skip
    tiles_l1.free_tensor(d_scores)


@asc.jit
def add_query_and_key(
    dq: GlobalTensor, dk: GlobalTensor, d_scores: LocalTensor, q: GlobalTensor, q_operand: int, k: GlobalTensor,
    k_operand: int, width: int, rows_l1: TQue, l0a: TQue, l0b: TQue, l0c: TQue,
    views: GlobalTensor, task: Task, tiling: TilingData,
) -> None:  # fmt: skip
    pitch, m, n = align(width), task.count, task.cols
    queries = load_query_rows(rows_l1, q, q_operand, width, views, task)
    multiply(dk, pitch, task.flags & NEW_KEYS == 0, AT_B, d_scores, queries, n, width, m, l0a, l0b, l0c)
    rows_l1.free_tensor(queries)
    keys = load_key_rows(rows_l1, k, k_operand, width, views, task, tiling)
    multiply(dq, pitch, task.flags & FIRST == 0, A_B, d_scores, keys, m, width, n, l0a, l0b, l0c)
    rows_l1.free_tensor(keys)


# The caller frees what these three return.
@asc.jit
def load_query_rows(
    queue: TQue, src: GlobalTensor, operand: int, width: int, views: GlobalTensor, task: Task
) -> LocalTensor:
    matrix = queue.alloc_tensor(src.dtype)
    for head in range(task.heads):
        at, stride = locate(views, task.sequence, operand, task.head + head, task.row)
        load_rows(matrix, src[at:], stride, head * task.rows, task.rows, width, task.count, 16, align(width))
    queue.enque(matrix)
    return queue.deque(src.dtype)


@asc.jit
def load_key_rows(
    queue: TQue, src: GlobalTensor, operand: int, width: int, views: GlobalTensor, task: Task, tiling: TilingData
) -> LocalTensor:
    at, stride = locate(views, task.sequence, operand, task.head // tiling.group, task.col)
    return load_matrix(queue, src[at:], stride, task.cols, width)


@asc.jit
def load_tile(queue: TQue, src: GlobalTensor, task: Task) -> LocalTensor:
    return load_matrix(queue, src, asc.number(task.pitch, asc.int64), task.count, task.cols)


@asc.jit
def load_matrix(queue: TQue, src: GlobalTensor, stride: int, rows: int, cols: int) -> LocalTensor:
    matrix = queue.alloc_tensor(src.dtype)
    load_rows(matrix, src, stride, 0, rows, cols, rows, 16, align(cols))
    queue.enque(matrix)
    return queue.deque(src.dtype)


@asc.jit
def multiply(
    dst: GlobalTensor, pitch: int, adds: bool, form: int, a: LocalTensor, b: LocalTensor, m: int, n: int, k: int,
    l0a: TQue, l0b: TQue, l0c: TQue,
) -> None:  # fmt: skip
    """Store an m by n product of k terms, or add it to what `dst` holds."""
    depth = L0_HALF // SIDE // a.dtype.sizeof()
    if adds:
        asc.set_atomic_add(asc.float32)
    for top in range(0, m, SIDE):
        for col in range(0, n, SIDE):
            rows, cols = smaller(SIDE, m - top), smaller(SIDE, n - col)
            result = l0c.alloc_tensor(asc.float32)
            for term in range(0, k, depth):
                terms = smaller(depth, k - term)
                left, right = l0a.alloc_tensor(a.dtype), l0b.alloc_tensor(a.dtype)
                if form == AT_B:
                    turn_into_l0a(left, a[term * align(m) + top * 16 :], align(m) // 16, rows, terms)
                else:
                    copy_into_l0a(left, a[top * align(k) + term * 16 :], align(k) // 16, rows, terms)
                if form == A_BT:
                    copy_into_l0b(right, b[col * align(k) + term * 16 :], align(k) // 16, cols, terms)
                else:
                    turn_into_l0b(right, b[term * align(n) + col * 16 :], align(n) // 16, cols, terms)
                l0a.enque(left)
                l0b.enque(right)

                left, right = l0a.deque(a.dtype), l0b.deque(a.dtype)
                if term > 0 and (rows // 16) * (cols // 16) < 10:  # the hardware orders larger products by itself
                    asc.pipe_barrier(asc.PipeID.PIPE_M)
                # With one row, Mmad would read its left operand as a plain vector.
                shape = asc.MmadParams(
                    larger(rows, 2), cols, terms, unit_flag=0, cmatrix_source=False, cmatrix_init_val=term == 0
                )
                asc.mmad(result, left, right, shape)
                l0a.free_tensor(left)
                l0b.free_tensor(right)
            l0c.enque(result)
            result = l0c.deque(asc.float32)
            asc.fixpipe(dst[top * pitch + col :], result, asc.FixpipeParamsV220(align(cols), rows, align(rows), pitch))
            l0c.free_tensor(result)
    if adds:
        asc.set_atomic_none()


# Each of these four moves a piece of a matrix that is `squares` wide. A fractal has 16 rows of 32 bytes, so a square of
# float32 is two. L0A wants the fractals row by row, and L0B those of the transpose column by column.
@asc.jit
def copy_into_l0a(dst: LocalTensor, src: LocalTensor, squares: int, rows: int, terms: int) -> None:
    size = dst.dtype.sizeof()
    deep, across = ceil_div(terms * size, 32), squares * size // 2
    if deep == across:
        asc.load_data(dst, src, asc.LoadData2DParams(0, ceil_div(rows, 16) * deep, 1))
    else:
        for row in range(ceil_div(rows, 16)):
            asc.load_data(dst[row * deep * 512 // size :], src, asc.LoadData2DParams(row * across, deep, 1))


@asc.jit
def copy_into_l0b(dst: LocalTensor, src: LocalTensor, squares: int, cols: int, terms: int) -> None:
    size, across = dst.dtype.sizeof(), ceil_div(cols, 16)
    shape = asc.LoadData2DParams(0, ceil_div(terms * size, 32), 1, 0, across - 1)
    for col in range(across):
        asc.load_data(dst[col * 512 // size :], src[col * squares * SQUARE :], shape)


@asc.jit
def turn_into_l0a(dst: LocalTensor, src: LocalTensor, squares: int, rows: int, terms: int) -> None:
    deep, down = ceil_div(terms, 16), ceil_div(rows, 16)
    if dst.dtype == asc.float32:
        fractals = ceil_div(terms, 8)
        for row in range(down):
            shape = asc.LoadData2dTransposeParams(row, deep, squares, 1, 0)
            asc.load_data_with_transpose(dst[row * fractals * 128 :], src, shape)
            if fractals % 2 == 1:  # half a square has spilt into the next row, which must overwrite it
                asc.pipe_barrier(asc.PipeID.PIPE_MTE1)
    else:
        turned = asc.LoadData2DParams(0, down, 1, 0, deep - 1, True)
        for term in range(deep):
            asc.load_data(dst[term * SQUARE :], src[term * squares * SQUARE :], turned)


@asc.jit
def turn_into_l0b(dst: LocalTensor, src: LocalTensor, squares: int, cols: int, terms: int) -> None:
    deep, across = ceil_div(terms, 16), ceil_div(cols, 16)
    if across == squares:
        transpose_values(dst, src, 16, deep, across)
    else:
        for row in range(deep):
            transpose_values(dst[row * across * SQUARE :], src[row * squares * SQUARE :], 16, 1, across)
