"""Step 2: z = 2x for any length. The last core gets a ragged tail, and some cores get nothing."""

import asc
import numpy as np

CORES = 8
TILE = 1024  # the most that one core takes


@asc.jit
def twice(x: asc.GlobalAddress, z: asc.GlobalAddress, length: int):
    start = asc.get_block_idx() * TILE
    left = length - start
    count = TILE if left > TILE else left  # pyasc has no min()

    if count > 0:
        x_gm, z_gm = asc.GlobalTensor(), asc.GlobalTensor()
        x_gm.set_global_buffer(x + start)
        z_gm.set_global_buffer(z + start)
        tile = asc.LocalTensor(x.dtype, asc.TPosition.VECIN, 0, TILE)

        # data_copy moves whole blocks of 32 bytes and drops the rest. data_copy_pad moves exactly the bytes asked for.
        one_row = asc.DataCopyExtParams(block_count=1, block_len=count * x.dtype.sizeof())
        asc.data_copy_pad(tile, x_gm, one_row, asc.DataCopyPadExtParams(x.dtype))
        asc.set_flag(asc.HardEvent.MTE2_V, 0)

        asc.wait_flag(asc.HardEvent.MTE2_V, 0)
        asc.muls(tile, tile, 2.0, count)
        asc.set_flag(asc.HardEvent.V_MTE3, 0)

        asc.wait_flag(asc.HardEvent.V_MTE3, 0)
        asc.data_copy_pad(z_gm, tile, one_row)


if __name__ == "__main__":
    for length in (1, TILE - 1, TILE + 1, 5003):  # kernels break just beside the multiples of their tile
        x = np.random.default_rng(0).standard_normal(length, dtype=np.float32)
        z = np.zeros_like(x)
        twice[CORES](x, z, length)
        np.testing.assert_array_equal(z, 2 * x)
    print("tails: correct")
