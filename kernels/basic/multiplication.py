"""Matrix products on the cube cores: which core takes which tile, and how large the tiles are."""

import itertools
from dataclasses import dataclass

import numpy as np

from npusim import asc
from npusim.asc import GlobalAddress
from npusim.asc.runtime.config import KernelType
from npusim.errors import InputError
from npusim.kernels.arithmetic import align, ceil_div, smaller
from npusim.kernels.attention.operands import FLOATS, Tensor, new_output, tensor
from npusim.kernels.basic.product import Product, Storage, accumulate, store
from npusim.kernels.basic.tiles import block_count
from npusim.kernels.binding import bind
from npusim.runtime import current_device, placeholder
from npusim.runtime.transfers import packed
from npusim.tensors import without_gradient

BAND = 4  # rows of tiles that are worked through together, so that cores share their operands in L2
LONGEST_ROW = 65535  # elements; the most that an Nd2Nz copy can step
SIDES = (256, 128, 96, 64, 32, 16)
LOAD_BYTES = 96  # that a core can expect from GM in a cycle


@dataclass(frozen=True)
class Plan:
    tiles: int
    m: int
    n: int
    k: int
    product: Product
    totals: int
    """Tiles that L0C holds."""


@asc.jit(kernel_type=KernelType.AIC_ONLY)  # npusim: ignore[portability]
def matmul_kernel(a: GlobalAddress, b: GlobalAddress, c: GlobalAddress, plan: asc.ConstExpr[Plan]) -> None:
    a_gm, b_gm, c_gm, size = bind(a), bind(b), bind(c), a.dtype.sizeof()
    pipe, l1, c_l0 = asc.TPipe(), asc.TQue(asc.TPosition.A1, 1), asc.TQue(asc.TPosition.CO1, 1)
    a_l0, b_l0 = asc.TQue(asc.TPosition.A2, 1), asc.TQue(asc.TPosition.B2, 1)
    pipe.init_buffer(l1, 2, (plan.product.rows + plan.product.columns) * plan.product.slab * size)
    pipe.init_buffer(a_l0, 2, plan.product.rows * plan.product.step * size)
    pipe.init_buffer(b_l0, 2, plan.product.columns * plan.product.step * size)
    pipe.init_buffer(c_l0, plan.totals, plan.product.rows * plan.product.columns * 4)

    down, across = ceil_div(plan.m, plan.product.rows), ceil_div(plan.n, plan.product.columns)
    for tile in range(asc.get_block_idx(), plan.tiles, asc.get_block_num()):
        batch, top = asc.number(tile // (down * across), asc.int64), tile % (down * across) // (BAND * across) * BAND
        place, height = tile % (down * across) - top * across, smaller(BAND, down - top)
        row, column = (top + place % height) * plan.product.rows, place // height * plan.product.columns
        m, n = smaller(plan.product.rows, plan.m - row), smaller(plan.product.columns, plan.n - column)
        left, right = a_gm[batch * plan.m * plan.k :], b_gm[batch * plan.k * plan.n :]
        total = c_l0.alloc_tensor(asc.float32)
        for start in range(0, plan.k, plan.product.slab):
            depth = smaller(plan.product.slab, plan.k - start)
            accumulate(
                total, left, right, l1, a_l0, b_l0, row, column, m, n, start, depth,
                start == 0, start + depth == plan.k, plan.product,
            )  # fmt: skip
        c_l0.enque(total)
        total = c_l0.deque(asc.float32)
        store(c_gm[batch * plan.m * plan.n :], total, row, column, m, n, plan.product)
        c_l0.free_tensor(total)


def matmul(
    a: Tensor,
    b: Tensor,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    dtype: object = None,
    cores: int | None = None,
) -> Tensor:
    """a @ b on the current device, summed in float32. Both may have a leading batch axis.

    transpose_a, transpose_b: that operand is given with its last two axes swapped.
    dtype: of the result; a's by default.
    """
    left = tensor(a, "a", FLOATS, (2, 3))
    right = tensor(b, "b", (left.dtype,), (left.ndim,))
    m, k = left.shape[:-3:-1] if transpose_a else left.shape[-2:]
    terms, n = right.shape[:-3:-1] if transpose_b else right.shape[-2:]
    if terms != k or not k or left.shape[:-2] != right.shape[:-2]:
        raise InputError(f"cannot multiply a of shape {left.shape} by b of shape {right.shape}")
    if max(left.shape[-1], right.shape[-1]) > LONGEST_ROW:
        raise InputError(f"the rows of a and b can have {LONGEST_ROW:,} elements: give the longer one transposed")
    if transpose_a and left.dtype == np.float32 and k % 16:
        raise InputError(f"a transposed float32 a needs a multiple of 16 rows, not {k}")
    wanted = left.dtype if dtype is None else placeholder((), dtype).dtype
    if wanted not in FLOATS:
        raise InputError(f"the result can be {', '.join(dtype.name for dtype in FLOATS)}, not {wanted}")
    out, result = new_output((*left.shape[:-2], m, n), wanted, a)
    if out.size:
        batches, blocks = out.size // (m * n), block_count(cores, out.size, cube=True)
        plan = plan_matmul(batches, m, n, k, transpose_a, transpose_b, left.dtype.itemsize, blocks)
        matmul_kernel[min(blocks, plan.tiles)](packed(left), packed(right), out, plan)
    return without_gradient(result, "matmul", a, b)


def plan_matmul(
    batches: int, m: int, n: int, k: int, transpose_a: bool, transpose_b: bool, size: int, cores: int
) -> Plan:
    rows, columns, slab, step = choose_tiles(batches, m, n, k, size, cores)
    a, b = Storage(m if transpose_a else k, not transpose_a), Storage(k if transpose_b else n, transpose_b)
    totals = min(current_device().chip.memory["L0C"] // (rows * columns * 4), 2)
    tiles = batches * ceil_div(m, rows) * ceil_div(n, columns)
    return Plan(tiles, m, n, k, Product(a, b, n, rows, columns, slab, step), totals)


def choose_tiles(batches: int, m: int, n: int, k: int, size: int, cores: int) -> tuple[int, int, int, int]:
    """A tile's rows and columns, then the terms in a slab and in a step, that should take the fewest cycles."""
    chip = current_device().chip
    macs = chip.timing["cube"]["macs"] * 4 // size**2

    def cycles(tile: tuple[int, int]) -> float:
        rows, columns = tile
        rounds = -(-batches * -(-m // rows) * -(-n // columns) // cores)
        return rounds * (rows * columns / macs + (rows + columns) * size / LOAD_BYTES)

    tiles = [(min(rows, align(m)), min(columns, align(n))) for columns, rows in itertools.product(SIDES, repeat=2)]
    rows, columns = min((tile for tile in tiles if tile[0] * tile[1] * 4 <= chip.memory["L0C"]), key=cycles)
    step = min(chip.memory["L0A"] // (2 * rows * size), chip.memory["L0B"] // (2 * columns * size), 256)
    step = max(1 << step.bit_length() >> 1, 16)
    slab = max(min(chip.memory["L1"] // (2 * (rows + columns) * size), 1024 // size) // 128 * 128, step)
    return rows, columns, min(slab, align(k)), min(step, align(k))
