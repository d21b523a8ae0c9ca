"""The gradient of flash attention as one mixed kernel. Read the forward's kernel.py first.

The forward kept no probabilities, only each row's max and sum, from which any tile of P can be made again. With dO for
the gradient of the output, a task is again one tile of scores:

    C1  cube    S = Q K^T and dP = dO V^T                          cube.py     sets SCORES_READY
    V1  vector  P = exp(S - max) / sum and dS = P (dP - delta)     softmax.py  sets PROBS_READY
    C2  cube    dV += P^T dO, dK += dS^T Q and dQ += dS K          cube.py     sets PRODUCT_READY
    V2  vector  scale and round each sum that is complete          sums.py

delta is the sum of P dP over a whole row, which equals that of dO O. So no tile needs another.

C2 adds to float32 sums in GM. Each core has its own for the rows that it meets, so they need no clearing, and no result
depends on which core is first. Most rows meet only one core, whose V2 takes them while they are still in L2. The others
wait until all cores have finished.

As in the forward, each core runs its first stage `ahead` tasks before its second, through ahead + 1 slots in GM.
"""

from npusim import asc
from npusim.asc import GlobalAddress
from npusim.asc.runtime.config import KernelType
from npusim.kernels.attention.backward.cube import SIDE, add_gradients, compute_tiles
from npusim.kernels.attention.backward.softmax import STATS_SLACK, differentiate_sink, differentiate_softmax
from npusim.kernels.attention.backward.sums import add_up
from npusim.kernels.attention.cube import L0_HALF
from npusim.kernels.attention.kernel import this_block, tile_slot
from npusim.kernels.attention.params import (
    LANES,
    PROBS_READY,
    PRODUCT_READY,
    SCORES_READY,
    WITHIN_BLOCK,
    ConstVariant,
    TilingData,
    read_task,
)
from npusim.kernels.attention.rows import RAMP_BYTES, fill_ramp
from npusim.kernels.attention.visibility import expand_mask
from npusim.kernels.binding import bind

TILE_BUFFERS = 2  # of L1, for P and dS


@asc.jit(kernel_type=KernelType.MIX_AIC_1_2)
def flash_attention_grad(
    q: GlobalAddress, k: GlobalAddress, v: GlobalAddress, out: GlobalAddress, d_out: GlobalAddress,
    softmax_max: GlobalAddress, softmax_sum: GlobalAddress, q_rope: GlobalAddress, k_rope: GlobalAddress,
    bias: GlobalAddress, slopes: GlobalAddress, mask: GlobalAddress, bits: GlobalAddress, sink: GlobalAddress,
    dq: GlobalAddress, dk: GlobalAddress, dv: GlobalAddress, dq_rope: GlobalAddress, dk_rope: GlobalAddress,
    d_bias: GlobalAddress, d_sink: GlobalAddress, scores_workspace: GlobalAddress, probs_workspace: GlobalAddress,
    sums_workspace: GlobalAddress, mask_workspace: GlobalAddress, starts: GlobalAddress, tasks: GlobalAddress,
    views: GlobalAddress, d_views: GlobalAddress, tiling: TilingData, variant: ConstVariant,
    with_d_bias: asc.ConstExpr[bool],
) -> None:  # fmt: skip
    """Block b does tasks starts[b] to starts[b + 1]. `d_views` finds each operand's gradient as `views` finds it."""
    pipe = asc.TPipe()
    core, cores = this_block(), asc.get_block_num()
    ranges, table, places, d_places = bind(starts), bind(tasks), bind(views), bind(d_views)
    scores_gm, probs_gm, sums = bind(scores_workspace), bind(probs_workspace), bind(sums_workspace)
    begin, end = ranges.get_value(core), ranges.get_value(core + 1)

    if asc.ascend_is_aic():
        tiles_l1, rows_l1 = asc.TQue(asc.TPosition.A1, 1), asc.TQue(asc.TPosition.A1, 1)
        l0a, l0b, l0c = asc.TQue(asc.TPosition.A2, 1), asc.TQue(asc.TPosition.B2, 1), asc.TQue(asc.TPosition.CO1, 1)
        pipe.init_buffer(tiles_l1, TILE_BUFFERS, tiling.probs_bytes)
        pipe.init_buffer(rows_l1, tiling.kv_buffers, tiling.kv_bytes)  # a tile's rows of Q, K, V or dO
        pipe.init_buffer(l0a, 2, L0_HALF)
        pipe.init_buffer(l0b, 2, L0_HALF)
        pipe.init_buffer(l0c, 2, SIDE * SIDE * 4)
        for step in range(begin, end + tiling.ahead):
            if step < end:  # C1. A slot holds two tiles: S and dP, or P and dS.
                compute_tiles(
                    scores_gm[2 * tile_slot(core, step, tiling) :], bind(q), bind(k), bind(v), bind(d_out),
                    bind(q_rope), bind(k_rope), rows_l1, l0a, l0b, l0c, places, read_task(table, step, 0, 1),
                    tiling, variant,
                )  # fmt: skip
                asc.cross_core_set_flag(SCORES_READY, WITHIN_BLOCK, asc.PipeID.PIPE_FIX)
            behind = step - tiling.ahead
            if behind >= begin:  # C2. It waits for PROBS_READY.
                add_gradients(
                    sums, probs_gm[2 * tile_slot(core, behind, tiling) :], bind(q), bind(k), bind(d_out),
                    bind(q_rope), bind(k_rope), tiles_l1, rows_l1, l0a, l0b, l0c, places, table, behind,
                    tiling, variant,
                )  # fmt: skip
                asc.cross_core_set_flag(PRODUCT_READY, WITHIN_BLOCK, asc.PipeID.PIPE_FIX)
    else:
        tiles_in, tiles_out = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
        extras_in, calculations = asc.TQue(asc.TPosition.VECIN, 1), asc.TBuf(asc.TPosition.VECCALC)
        pipe.init_buffer(tiles_in, 2, 2 * tiling.slice * 4)
        pipe.init_buffer(tiles_out, 2, 2 * tiling.slice * q.dtype.sizeof())
        if variant.loads_extras:
            pipe.init_buffer(extras_in, 2, tiling.extras_bytes)
        pipe.init_buffer(calculations, calculation_floats(tiling.slice, tiling.share) * 4)
        scratch = calculations.get(asc.float32)
        work = scratch[tiling.slice :]
        ramp = work[tiling.slice // 8 + 2 * LANES :]
        stats = ramp[RAMP_BYTES // 4 :]
        if variant.needs_ramp:
            fill_ramp(ramp)
        if variant.expands_bits:
            expand_mask(bind(mask_workspace), bind(bits), extras_in, tiles_out, scratch, tiling)
            asc.sync_all()

        side = asc.number(asc.get_sub_block_idx(), asc.int32)
        strips = ranges[cores:]  # those of task t are listed from strips[t] to strips[t + 1]
        for step in range(begin, end + tiling.ahead):
            if step < end:  # V1
                task = read_task(table, step, side, 2)
                slot = 2 * tile_slot(core, step, tiling) + task.start * task.pitch
                differentiate_softmax(
                    probs_gm[slot:], scores_gm[slot:], bind(out), bind(d_out), bind(softmax_max), bind(softmax_sum),
                    bind(bias), bind(slopes), bind(mask), bind(bits), bind(mask_workspace), bind(d_bias),
                    tiles_in, extras_in, tiles_out, stats, work, scratch, ramp, places, d_places, task,
                    tiling, variant, with_d_bias,
                )  # fmt: skip
                asc.cross_core_set_flag(PROBS_READY, WITHIN_BLOCK, asc.PipeID.PIPE_MTE3)
            behind = step - tiling.ahead
            if behind >= begin:  # V2, for the sums that this task has completed
                asc.cross_core_wait_flag(PRODUCT_READY, WITHIN_BLOCK, asc.PipeID.PIPE_MTE2)
                add_up(
                    bind(dq), bind(dk), bind(dv), bind(dq_rope), bind(dk_rope), sums, tiles_in, tiles_out, scratch,
                    d_places, table, strips[behind:], side, 2, tiling, variant,
                )  # fmt: skip

        shared = strips[strips.get_value(0) :]  # they follow the last task's
        if variant.sink:
            differentiate_sink(
                bind(d_sink), bind(sink), bind(out), bind(d_out), bind(softmax_max), bind(softmax_sum),
                tiles_in, tiles_out, stats, work, scratch, places, table, shared[2:], tiling,
            )  # fmt: skip
        asc.sync_all()
        add_up(
            bind(dq), bind(dk), bind(dv), bind(dq_rope), bind(dk_rope), sums, tiles_in, tiles_out, scratch,
            d_places, table, shared, 2 * core + side, 2 * cores, tiling, variant,
        )  # fmt: skip


@asc.jit
def calculation_floats(slice_size: int, share: int) -> int:
    """Room for a slice, its block results, the ramp, and three spread values for each row."""
    return slice_size + slice_size // 8 + 2 * LANES + RAMP_BYTES // 4 + 24 * (share + STATS_SLACK)
