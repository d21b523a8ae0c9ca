"""Broken: z = 2x, tile by tile. It is right for one tile, and on a quiet card often for more."""

import asc
import numpy as np

TILE = 1024


@asc.jit
def double(x: asc.GlobalAddress, z: asc.GlobalAddress, tiles: int):
    x_gm, z_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    z_gm.set_global_buffer(z)
    tile = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, TILE)

    for i in range(tiles):
        asc.data_copy(tile, x_gm[i * TILE :], TILE)
        asc.set_flag(asc.HardEvent.MTE2_V, 0)
        asc.wait_flag(asc.HardEvent.MTE2_V, 0)
        asc.muls(tile, tile, 2.0, TILE)
        asc.set_flag(asc.HardEvent.V_MTE3, 0)
        asc.wait_flag(asc.HardEvent.V_MTE3, 0)
        asc.data_copy(z_gm[i * TILE :], tile, TILE)


if __name__ == "__main__":
    x = np.arange(4 * TILE, dtype=np.float32)
    z = np.zeros_like(x)
    double[1](x, z, 4)
    np.testing.assert_array_equal(z, 2 * x)
    print("repaired")
