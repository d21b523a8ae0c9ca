"""One tile of a matrix product on a cube core: GM to L1 in slabs of k, L1 to L0 in steps, Mmad, and Fixpipe.

Both operands are described alike, as `outer` (m or n) by k. L0A holds its fractals outer-major and L0B k-major.
"""

from dataclasses import dataclass

from npusim import asc
from npusim.asc import GlobalTensor, LocalTensor, TQue
from npusim.kernels.arithmetic import align, ceil_div, larger, smaller

KEEP, FLIP = 2, 3  # unit flags


@dataclass(frozen=True)
class Storage:
    """How an operand lies in GM."""

    pitch: int
    along_k: bool
    """Whether its rows run along k, as in a plain A or a transposed B."""
    fractal: bool = False
    """In NZ, with `pitch` rows in each column of fractals."""


@dataclass(frozen=True)
class Product:
    a: Storage
    b: Storage
    c_pitch: int
    rows: int
    columns: int
    slab: int
    step: int
    unit_flag: bool = False


# Those with a Storage are not jit functions, because pyasc builds each of those for one constant only.
def load_slab(
    dst: LocalTensor, src: GlobalTensor, storage: Storage, first: int, outer: int, start: int, k: int
) -> None:
    """GM to L1: `outer` rows or columns from `first`, and k terms from `start`."""
    pitch = asc.number(storage.pitch, asc.int64)
    if storage.along_k:
        asc.data_copy(
            dst, src[pitch * first + start :], asc.Nd2NzParams(1, outer, k, 0, storage.pitch, align(outer), 1, 0)
        )
    elif storage.fractal:
        columns = asc.DataCopyParams(ceil_div(outer, 16), align(k), storage.pitch - align(k), 0)
        asc.data_copy(dst, src[pitch * first + start * 16 :], columns)
    elif src.dtype == asc.float32:
        load_bands(dst, src[pitch * start + first :], storage.pitch, outer, k)
    else:
        asc.data_copy(dst, src[pitch * start + first :], asc.Nd2NzParams(1, k, outer, 0, storage.pitch, align(k), 1, 0))


@asc.jit
def load_bands(dst: LocalTensor, src: GlobalTensor, pitch: int, outer: int, k: int) -> None:
    """float32 is transposed two fractals at a time, which must lie side by side: so 16 terms make a matrix."""
    for band in range(0, k, 16):
        shape = asc.Nd2NzParams(1, smaller(16, k - band), outer, 0, pitch, 16, 1, 0)
        asc.data_copy(dst[band * align(outer) :], src[band * pitch :], shape)


def load_step(
    dst: LocalTensor, slab: LocalTensor, storage: Storage, left: bool, outer: int, depth: int, start: int, k: int
) -> None:
    """L1 to L0A (`left`) or L0B: k terms from `start`, of a slab that has `depth`."""
    width = 32 // slab.dtype.sizeof()
    across, deep = (outer + 15) // 16, (k + width - 1) // width
    # Fractals from one k to the next, and from one outer to the next.
    k_stride, gap = (1, deep - 1) if left else (across, 0)
    if storage.along_k:
        if left:
            gather_left(dst, slab[start * across * 16 :], across, deep)
        else:
            asc.load_data(dst, slab[start * across * 16 :], asc.LoadData2DParams(0, across * deep, 1))
    elif slab.dtype == asc.float32:
        turn_pairs(dst, slab[start * across * 16 :], across, (k + 15) // 16, k_stride, gap)
    else:
        turn_fractals(dst, slab[start * 16 :], across, deep, (depth + 15) // 16, k_stride, gap)


@asc.jit
def gather_left(dst: LocalTensor, src: LocalTensor, across: int, deep: int) -> None:
    fractal = 512 // src.dtype.sizeof()
    if across < deep:
        for i in range(across):
            asc.load_data(dst[i * deep * fractal :], src, asc.LoadData2DParams(i, deep, across))
    else:
        for i in range(deep):
            asc.load_data(dst[i * fractal :], src, asc.LoadData2DParams(i * across, across, 1, 0, deep - 1))


@asc.jit
def turn_fractals(
    dst: LocalTensor, src: LocalTensor, across: int, deep: int, stride: int, k_stride: int, gap: int
) -> None:
    for i in range(deep):
        asc.load_data(dst[i * k_stride * 256 :], src, asc.LoadData2DParams(i, across, stride, 0, gap, True))


@asc.jit
def turn_pairs(dst: LocalTensor, src: LocalTensor, across: int, bands: int, k_stride: int, gap: int) -> None:
    for i in range(bands):
        squares = asc.LoadData2dTransposeParams(i * across, across, 1, gap, k_stride - 1)
        asc.load_data_with_transpose(dst[i * k_stride * 256 :], src, squares)


@asc.jit
def multiply_slab(
    total: LocalTensor, a_slab: LocalTensor, b_slab: LocalTensor, a_l0: TQue, b_l0: TQue,
    m: int, n: int, depth: int, first: bool, last: bool, product: asc.ConstExpr[Product],
) -> None:  # fmt: skip
    """Add the product of two slabs in L1 to `total`, which starts from zero if they are the `first`."""
    for start in range(0, depth, product.step):
        k = smaller(product.step, depth - start)
        left, right = a_l0.alloc_tensor(a_slab.dtype), b_l0.alloc_tensor(a_slab.dtype)
        load_step(left, a_slab, product.a, True, m, depth, start, k)
        load_step(right, b_slab, product.b, False, n, depth, start, k)
        a_l0.enque(left)
        b_l0.enque(right)
        left, right = a_l0.deque(a_slab.dtype), b_l0.deque(a_slab.dtype)
        if (m // 16) * (n // 16) < 10:  # the hardware orders larger products by itself
            asc.pipe_barrier(asc.PipeID.PIPE_M)
        flag = 0
        if product.unit_flag:
            flag = FLIP if last and start + k == depth else KEEP
        # With one row, Mmad would read its left operand as a plain vector.
        shape = asc.MmadParams(
            larger(m, 2), n, k, unit_flag=flag, cmatrix_source=False, cmatrix_init_val=first and start == 0
        )
        asc.mmad(total, left, right, shape)
        a_l0.free_tensor(left)
        b_l0.free_tensor(right)


@asc.jit
def accumulate(
    total: LocalTensor, a: GlobalTensor, b: GlobalTensor, l1: TQue, a_l0: TQue, b_l0: TQue,
    row: int, column: int, m: int, n: int, start: int, depth: int, first: bool, last: bool,
    product: asc.ConstExpr[Product],
) -> None:  # fmt: skip
    """Add terms `start` to `start + depth` of the tile at (row, column) to `total`."""
    slabs = l1.alloc_tensor(a.dtype)
    load_slab(slabs, a, product.a, row, m, start, depth)
    load_slab(slabs[product.rows * product.slab :], b, product.b, column, n, start, depth)
    l1.enque(slabs)
    slabs = l1.deque(a.dtype)
    multiply_slab(total, slabs, slabs[product.rows * product.slab :], a_l0, b_l0, m, n, depth, first, last, product)
    l1.free_tensor(slabs)


@asc.jit
def store(
    c: GlobalTensor, total: LocalTensor, row: int, column: int, m: int, n: int, product: asc.ConstExpr[Product]
) -> None:
    rounding = asc.QuantModes.NoQuant
    if c.dtype != asc.float32:
        rounding = asc.QuantModes.F322F16 if c.dtype == asc.float16 else asc.QuantModes.F322BF16
    shape = asc.FixpipeParamsV220(n, m, align(m), product.c_pitch, rounding, unit_flag=FLIP if product.unit_flag else 0)
    asc.fixpipe(c[asc.number(row, asc.int64) * product.c_pitch + column :], total, shape)
