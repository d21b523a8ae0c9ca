"""Step 4: z = exp(x), tile by tile, through queues. With two buffers in each queue, the three pipes overlap."""

import asc
import numpy as np

TILE = 4096


@asc.jit
def exp(x: asc.GlobalAddress, z: asc.GlobalAddress, tiles: int, buffers: asc.ConstExpr[int]):
    x_gm, z_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    z_gm.set_global_buffer(z)

    # The pipe places the buffers in UB, and the queues set and wait for the flags.
    pipe = asc.TPipe()
    loaded = asc.TQue(asc.TPosition.VECIN, 1)
    computed = asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(loaded, buffers, TILE * x.dtype.sizeof())
    pipe.init_buffer(computed, buffers, TILE * z.dtype.sizeof())

    for i in range(asc.get_block_idx(), tiles, asc.get_block_num()):
        x_local = loaded.alloc_tensor(x.dtype)  # MTE2 waits until V has finished with this buffer
        asc.data_copy(x_local, x_gm[i * TILE :], TILE)
        loaded.enque(x_local)

        x_local = loaded.deque(x.dtype)  # V waits for the load
        z_local = computed.alloc_tensor(z.dtype)  # V waits until MTE3 has finished with this buffer
        asc.exp(z_local, x_local, TILE)
        loaded.free_tensor(x_local)
        computed.enque(z_local)

        z_local = computed.deque(z.dtype)  # MTE3 waits for the result
        asc.data_copy(z_gm[i * TILE :], z_local, TILE)
        computed.free_tensor(z_local)


if __name__ == "__main__":
    x = np.random.default_rng(0).standard_normal(32 * TILE, dtype=np.float32)
    for buffers in (1, 2):
        z = np.zeros_like(x)
        exp[2](x, z, len(x) // TILE, buffers)
        np.testing.assert_allclose(z, np.exp(x), rtol=1e-6)
    print("double buffering: correct")
