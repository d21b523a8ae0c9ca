"""Broken: z = |x|, tile by tile. It is right for two tiles. With three, a card hangs."""

import asc
import numpy as np

TILE = 1024


@asc.jit
def absolute(x: asc.GlobalAddress, z: asc.GlobalAddress, tiles: int):
    x_gm, z_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    z_gm.set_global_buffer(z)
    pipe = asc.TPipe()
    loaded, computed = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(loaded, 2, TILE * 4)
    pipe.init_buffer(computed, 2, TILE * 4)

    for i in range(tiles):
        x_local = loaded.alloc_tensor(asc.float32)
        asc.data_copy(x_local, x_gm[i * TILE :], TILE)
        loaded.enque(x_local)

        x_local, z_local = loaded.deque(asc.float32), computed.alloc_tensor(asc.float32)
        asc.abs(z_local, x_local, TILE)
        computed.enque(z_local)

        z_local = computed.deque(asc.float32)
        asc.data_copy(z_gm[i * TILE :], z_local, TILE)
        computed.free_tensor(z_local)


if __name__ == "__main__":
    x = -np.arange(3 * TILE, dtype=np.float32)
    z = np.zeros_like(x)
    absolute[1](x, z, 3)
    np.testing.assert_array_equal(z, np.abs(x))
    print("repaired")
