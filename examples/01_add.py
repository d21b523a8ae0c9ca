"""Step 1: z = x + y. Copy in, compute, copy out, with a flag between each stage and the next."""

import asc
import numpy as np

CORES = 8
COUNT = 1024  # elements for each core


@asc.jit
def add(x: asc.GlobalAddress, y: asc.GlobalAddress, z: asc.GlobalAddress):
    # Every core runs this function, and finds its own part of global memory (GM).
    start = asc.get_block_idx() * COUNT
    x_gm, y_gm, z_gm = asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x + start)
    y_gm.set_global_buffer(y + start)
    z_gm.set_global_buffer(z + start)

    # The vector unit reaches only the core's own 192 KB, the unified buffer (UB). Addresses there are in bytes.
    size = COUNT * x.dtype.sizeof()
    x_local = asc.LocalTensor(x.dtype, asc.TPosition.VECIN, 0, COUNT)
    y_local = asc.LocalTensor(y.dtype, asc.TPosition.VECIN, size, COUNT)
    z_local = asc.LocalTensor(z.dtype, asc.TPosition.VECOUT, 2 * size, COUNT)

    # Three pipes run side by side: MTE2 loads, V computes and MTE3 stores. Only a flag makes one wait for another.
    asc.data_copy(x_local, x_gm, COUNT)
    asc.data_copy(y_local, y_gm, COUNT)
    asc.set_flag(asc.HardEvent.MTE2_V, 0)

    asc.wait_flag(asc.HardEvent.MTE2_V, 0)
    asc.add(z_local, x_local, y_local, COUNT)
    asc.set_flag(asc.HardEvent.V_MTE3, 0)

    asc.wait_flag(asc.HardEvent.V_MTE3, 0)
    asc.data_copy(z_gm, z_local, COUNT)


if __name__ == "__main__":
    x, y = np.random.default_rng(0).standard_normal((2, CORES * COUNT), dtype=np.float32)
    z = np.zeros_like(x)
    add[CORES](x, y, z)
    np.testing.assert_array_equal(z, x + y)
    print("add: correct")
