"""Step 5: the softmax of each row. Reduce a row to one number, then spread that number back over the row."""

import asc
import numpy as np

CORES = 4
ROWS = 32  # for each core
COLUMNS = 64  # one row is one repeat: 8 blocks of 8 float32


@asc.jit
def softmax(x: asc.GlobalAddress, z: asc.GlobalAddress):
    count = ROWS * COLUMNS
    x_gm, z_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x + asc.get_block_idx() * count)
    z_gm.set_global_buffer(z + asc.get_block_idx() * count)

    ub = asc.LocalMemAllocator()  # places tensors one after another
    tile = ub.alloc(asc.TPosition.VECIN, asc.float32, count)
    per_row = ub.alloc(asc.TPosition.VECCALC, asc.float32, ROWS)
    spread = ub.alloc(asc.TPosition.VECCALC, asc.float32, ROWS * 8)

    asc.data_copy(tile, x_gm, count)
    asc.set_flag(asc.HardEvent.MTE2_V, 0)
    asc.wait_flag(asc.HardEvent.MTE2_V, 0)

    # brcb fills a block with each row's number. A block stride of 0 then reads that block for the whole row,
    # and a repeat stride of 1 moves on to the next row's block.
    by_row = asc.BinaryRepeatParams(src1_blk_stride=0, src1_rep_stride=1)

    # Subtract the row's maximum first, so that exp cannot overflow. (1, 1, 8: dense results from dense rows.)
    asc.whole_reduce_max(per_row, tile, COLUMNS, ROWS, 1, 1, 8, asc.ReduceOrder.ORDER_ONLY_VALUE)
    asc.brcb(spread, per_row, ROWS // 8, asc.BrcbRepeatParams())
    asc.sub(tile, tile, spread, COLUMNS, ROWS, by_row)
    asc.exp(tile, tile, count)

    asc.whole_reduce_sum(per_row, tile, COLUMNS, ROWS, 1, 1, 8)
    asc.brcb(spread, per_row, ROWS // 8, asc.BrcbRepeatParams())
    asc.div(tile, tile, spread, COLUMNS, ROWS, by_row)

    asc.set_flag(asc.HardEvent.V_MTE3, 0)
    asc.wait_flag(asc.HardEvent.V_MTE3, 0)
    asc.data_copy(z_gm, tile, count)


if __name__ == "__main__":
    x = 100 + np.random.default_rng(0).standard_normal((CORES * ROWS, COLUMNS), dtype=np.float32)
    z = np.zeros_like(x)
    softmax[CORES](x, z)

    weights = np.exp(x.astype(np.float64))
    np.testing.assert_allclose(z, weights / weights.sum(axis=1, keepdims=True), rtol=1e-5)
    print("softmax: correct")
