"""Broken: the sum of 40 numbers. On a card the answer depends on which kernel ran before."""

import asc
import numpy as np

LANES = 64


@asc.jit
def total(x: asc.GlobalAddress, z: asc.GlobalAddress, count: int):
    x_gm, z_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    z_gm.set_global_buffer(z)
    row = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, LANES)
    result = asc.LocalTensor(asc.float32, asc.TPosition.VECOUT, LANES * 4, 8)

    asc.data_copy(row, x_gm, count)
    asc.set_flag(asc.HardEvent.MTE2_V, 0)
    asc.wait_flag(asc.HardEvent.MTE2_V, 0)
    asc.whole_reduce_sum(result, row, LANES, 1, 1, 1, 8)
    asc.set_flag(asc.HardEvent.V_MTE3, 0)
    asc.wait_flag(asc.HardEvent.V_MTE3, 0)
    asc.data_copy_pad(z_gm, result, asc.DataCopyExtParams(block_count=1, block_len=4))


if __name__ == "__main__":
    x = np.arange(40, dtype=np.float32)
    z = np.zeros(1, np.float32)
    total[1](x, z, len(x))
    np.testing.assert_array_equal(z, x.sum())
    print("repaired")
