"""Step 6: C = A @ B on the cube cores, one tile of C for each.

    GM --MTE2--> L1 --MTE1--> L0A, L0B --M--> L0C --FIX--> GM

The cube works on fractals: squares of 16 x 16 float16, each stored in one piece.
"""

import asc
import numpy as np
from asc.runtime.config import KernelType

TILE = 64
SIDE = TILE // 16  # fractals along one side of a tile
FRACTAL = 16 * 16


@asc.jit(kernel_type=KernelType.AIC_ONLY)
def matmul(a: asc.GlobalAddress, b: asc.GlobalAddress, c: asc.GlobalAddress, n: int, k: int):
    row = asc.get_block_idx() // (n // TILE) * TILE
    column = asc.get_block_idx() % (n // TILE) * TILE
    a_gm, b_gm, c_gm = asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor()
    a_gm.set_global_buffer(a + row * k)
    b_gm.set_global_buffer(b + column)
    c_gm.set_global_buffer(c + row * n + column)

    pipe = asc.TPipe()
    a_l1, b_l1 = asc.TQue(asc.TPosition.A1, 1), asc.TQue(asc.TPosition.B1, 1)
    a_l0, b_l0 = asc.TQue(asc.TPosition.A2, 1), asc.TQue(asc.TPosition.B2, 1)
    c_l0 = asc.TQue(asc.TPosition.CO1, 1)
    pipe.init_buffer(a_l1, 2, TILE * TILE * 2)
    pipe.init_buffer(b_l1, 2, TILE * TILE * 2)
    pipe.init_buffer(a_l0, 2, TILE * TILE * 2)
    pipe.init_buffer(b_l0, 2, TILE * TILE * 2)
    pipe.init_buffer(c_l0, 1, TILE * TILE * 4)

    total = c_l0.alloc_tensor(asc.float32)
    for step in range(0, k, TILE):
        a_tile, b_tile = a_l1.alloc_tensor(asc.float16), b_l1.alloc_tensor(asc.float16)
        to_l1(a_tile, a_gm[step:], k)
        to_l1(b_tile, b_gm[step * n :], n)
        a_l1.enque(a_tile)
        b_l1.enque(b_tile)

        a_tile, b_tile = a_l1.deque(asc.float16), b_l1.deque(asc.float16)
        left, right = a_l0.alloc_tensor(asc.float16), b_l0.alloc_tensor(asc.float16)
        to_l0(left, a_tile, False)
        to_l0(right, b_tile, True)  # L0B wants each fractal by columns
        a_l1.free_tensor(a_tile)
        b_l1.free_tensor(b_tile)
        a_l0.enque(left)
        b_l0.enque(right)

        left, right = a_l0.deque(asc.float16), b_l0.deque(asc.float16)
        # The first step starts from zero, and the others add to L0C. pyasc needs all three of these options.
        shape = asc.MmadParams(TILE, TILE, TILE, unit_flag=0, cmatrix_source=False, cmatrix_init_val=step == 0)
        asc.mmad(total, left, right, shape)
        a_l0.free_tensor(left)
        b_l0.free_tensor(right)
    c_l0.enque(total)

    total = c_l0.deque(asc.float32)
    asc.fixpipe(c_gm, total, asc.FixpipeParamsV220(TILE, TILE, src_stride=TILE, dst_stride=n))  # fractals to rows
    c_l0.free_tensor(total)


@asc.jit
def to_l1(tile: asc.LocalTensor, source: asc.GlobalTensor, pitch: int):
    """Cut rows that lie `pitch` apart into fractals. L1 gets them column by column."""
    asc.data_copy(tile, source, asc.Nd2NzParams(1, TILE, TILE, 0, pitch, TILE, 1, 0))


@asc.jit
def to_l0(operand: asc.LocalTensor, tile: asc.LocalTensor, transpose: bool):
    """L0A and L0B want the fractals row by row."""
    for i in range(SIDE):
        one_row = asc.LoadData2DParams(start_index=i, repeat_times=SIDE, src_stride=SIDE, if_transpose=transpose)
        asc.load_data(operand[i * SIDE * FRACTAL :], tile, one_row)


if __name__ == "__main__":
    m, n, k = 128, 192, 256
    random = np.random.default_rng(0)
    a, b = random.standard_normal((m, k)).astype(np.float16), random.standard_normal((k, n)).astype(np.float16)
    c = np.zeros((m, n), np.float32)
    matmul[(m // TILE) * (n // TILE)](a, b, c, n, k)
    np.testing.assert_allclose(c, a.astype(np.float64) @ b, atol=1e-4)
    print("matmul: correct")
