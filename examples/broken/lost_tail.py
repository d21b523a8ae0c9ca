"""Broken: a copy of 100 float32, of which only 96 arrive."""

import asc
import numpy as np


@asc.jit
def copy(x: asc.GlobalAddress, z: asc.GlobalAddress, count: int):
    x_gm, z_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    z_gm.set_global_buffer(z)
    tile = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, 128)

    one_row = asc.DataCopyExtParams(block_count=1, block_len=count * 4)
    asc.data_copy_pad(tile, x_gm, one_row, asc.DataCopyPadExtParams(asc.float32))
    asc.set_flag(asc.HardEvent.MTE2_MTE3, 0)
    asc.wait_flag(asc.HardEvent.MTE2_MTE3, 0)
    asc.data_copy(z_gm, tile, count)


if __name__ == "__main__":
    x = np.arange(100, dtype=np.float32)
    z = np.zeros_like(x)
    copy[1](x, z, len(x))
    np.testing.assert_array_equal(z, x)
    print("repaired")
