"""Step 7: out = softmax(Q @ K.T / sqrt(D)) @ V, without ever holding all the scores.

Each block takes 64 queries, and meets the keys 64 at a time. Its cube core multiplies, and its two vector cores take 32
rows each. They share no memory but GM, so they hand tiles over there, and say so with cross-core flags:

    cube     S = Q K.T --SCORES-->                             --WEIGHTS--> P V --PRODUCT-->
    vector                         P = exp(S - maximum so far)                               out = out * decay + P V

To stay short, it waits for all pipes between stages, where steps 4 and 6 use queues.
"""

import asc
import numpy as np
from asc.runtime.config import KernelType

TILE = 64  # the queries of a block, the keys of a step, and D
ROWS = TILE // 2  # of one vector core
SIDE = TILE // 16  # fractals along one side of a tile
SCORES, WEIGHTS, PRODUCT = 0, 1, 2  # cross-core flags
IN_BLOCK = 2  # the mode of a flag between a cube core and its own vector cores

Address, Global, Local = asc.GlobalAddress, asc.GlobalTensor, asc.LocalTensor


@asc.jit(kernel_type=KernelType.MIX_AIC_1_2)
def attention(q: Address, k: Address, v: Address, out: Address, s: Address, p: Address, pv: Address, keys: int):
    rows = TILE if asc.ascend_is_aic() else ROWS
    mine = asc.get_block_idx() * rows * TILE  # vector cores count to twice the number of blocks
    q_gm, k_gm, v_gm, out_gm = Global(), Global(), Global(), Global()
    s_gm, p_gm, pv_gm = Global(), Global(), Global()
    q_gm.set_global_buffer(q + mine)
    k_gm.set_global_buffer(k)
    v_gm.set_global_buffer(v)
    out_gm.set_global_buffer(out + mine)
    s_gm.set_global_buffer(s + mine)
    p_gm.set_global_buffer(p + mine)
    pv_gm.set_global_buffer(pv + mine)

    if asc.ascend_is_aic():
        for key in range(0, keys, TILE):
            multiply(s_gm, q_gm, k_gm[key * TILE :], True)
            asc.cross_core_set_flag(SCORES, IN_BLOCK, asc.PipeID.PIPE_FIX)
            asc.cross_core_wait_flag(WEIGHTS, IN_BLOCK, asc.PipeID.PIPE_MTE2)
            multiply(pv_gm, p_gm, v_gm[key * TILE :], False)
            asc.cross_core_set_flag(PRODUCT, IN_BLOCK, asc.PipeID.PIPE_FIX)
    else:
        online_softmax(out_gm, s_gm, p_gm, pv_gm, keys)


@asc.jit
def multiply(c: Global, a: Global, b: Global, transpose_b: bool):
    """One tile of step 6: c = a @ b, or a @ b.T."""
    a_l1 = Local(asc.float16, asc.TPosition.A1, 0, TILE * TILE)
    b_l1 = Local(asc.float16, asc.TPosition.B1, TILE * TILE * 2, TILE * TILE)
    a_l0 = Local(asc.float16, asc.TPosition.A2, 0, TILE * TILE)
    b_l0 = Local(asc.float16, asc.TPosition.B2, 0, TILE * TILE)
    c_l0 = Local(asc.float32, asc.TPosition.CO1, 0, TILE * TILE)

    to_fractals = asc.Nd2NzParams(1, TILE, TILE, 0, TILE, TILE, 1, 0)
    asc.data_copy(a_l1, a, to_fractals)
    asc.data_copy(b_l1, b, to_fractals)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)

    for i in range(SIDE):
        row = i * TILE * 16
        asc.load_data(a_l0[row:], a_l1, asc.LoadData2DParams(i, SIDE, SIDE))
        if transpose_b:  # the order of b in L1 is already that of b.T in L0B
            asc.load_data(b_l0[row:], b_l1[row:], asc.LoadData2DParams(0, SIDE, 1))
        else:
            asc.load_data(b_l0[row:], b_l1, asc.LoadData2DParams(i, SIDE, SIDE, if_transpose=True))
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)

    shape = asc.MmadParams(TILE, TILE, TILE, unit_flag=0, cmatrix_source=False, cmatrix_init_val=True)
    asc.mmad(c_l0, a_l0, b_l0, shape)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.fixpipe(c, c_l0, asc.FixpipeParamsV220(TILE, TILE, src_stride=TILE, dst_stride=TILE))


@asc.jit
def online_softmax(out: Global, s: Global, p: Global, pv: Global, keys: int):
    """Step 5, a tile at a time. When a row's maximum rises, all that it has summed so far decays to match."""
    count, ub, calc = ROWS * TILE, asc.LocalMemAllocator(), asc.TPosition.VECCALC
    tile, result = ub.alloc(calc, asc.float32, count), ub.alloc(calc, asc.float32, count)
    halves = ub.alloc(calc, asc.float16, count)
    maximum, total = ub.alloc(calc, asc.float32, ROWS), ub.alloc(calc, asc.float32, ROWS)
    decay, per_row = ub.alloc(calc, asc.float32, ROWS), ub.alloc(calc, asc.float32, ROWS)
    spread = ub.alloc(calc, asc.float32, ROWS * 8)
    by_row = asc.BinaryRepeatParams(src1_blk_stride=0, src1_rep_stride=1)

    asc.duplicate(result, 0.0, count)
    asc.duplicate(total, 0.0, ROWS)
    asc.duplicate(maximum, -1e30, ROWS)
    for _ in range(0, keys, TILE):
        receive(tile, s, SCORES)
        asc.muls(tile, tile, TILE**-0.5, count)

        asc.whole_reduce_max(per_row, tile, TILE, ROWS, 1, 1, 8, asc.ReduceOrder.ORDER_ONLY_VALUE)
        asc.max(per_row, per_row, maximum, ROWS)
        asc.sub(decay, maximum, per_row, ROWS)
        asc.exp(decay, decay, ROWS)  # decay = exp(old maximum - new maximum)
        asc.max(maximum, maximum, per_row, ROWS)

        asc.brcb(spread, maximum, ROWS // 8, asc.BrcbRepeatParams())
        asc.sub(tile, tile, spread, TILE, ROWS, by_row)
        asc.exp(tile, tile, count)  # P = exp(S - maximum)
        store(p, tile, halves)
        asc.cross_core_set_flag(WEIGHTS, IN_BLOCK, asc.PipeID.PIPE_MTE3)

        asc.whole_reduce_sum(per_row, tile, TILE, ROWS, 1, 1, 8)
        asc.fused_mul_add(total, decay, per_row, ROWS)  # total = total * decay + sum of P

        receive(tile, pv, PRODUCT)
        asc.brcb(spread, decay, ROWS // 8, asc.BrcbRepeatParams())
        asc.mul(result, result, spread, TILE, ROWS, by_row)
        asc.add(result, result, tile, count)  # result = result * decay + P V

    asc.brcb(spread, total, ROWS // 8, asc.BrcbRepeatParams())
    asc.div(result, result, spread, TILE, ROWS, by_row)
    store(out, result, halves)


@asc.jit
def receive(tile: Local, source: Global, flag: int):
    asc.cross_core_wait_flag(flag, IN_BLOCK, asc.PipeID.PIPE_MTE2)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(tile, source, ROWS * TILE)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)


@asc.jit
def store(target: Global, tile: Local, halves: Local):
    asc.cast(halves, tile, asc.RoundMode.CAST_RINT, ROWS * TILE)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(target, halves, ROWS * TILE)


if __name__ == "__main__":
    queries, keys = 128, 256
    random = np.random.default_rng(0)
    q, k, v = (random.standard_normal((rows, TILE)).astype(np.float16) for rows in (queries, keys, keys))
    out = np.zeros_like(q)
    s, p, pv = (np.zeros((queries, TILE), dtype) for dtype in (np.float32, np.float16, np.float32))
    attention[queries // TILE](q, k, v, out, s, p, pv, keys)

    weights = np.exp(q.astype(np.float64) @ k.T / np.sqrt(TILE))
    np.testing.assert_allclose(out, weights / weights.sum(axis=1, keepdims=True) @ v, atol=1e-3)
    print("flash attention: correct")
