"""Broken: eight ones, then eight twos. It is right as Python, but pyasc would translate it to sixteen ones."""

import asc
import numpy as np


@asc.jit
def fill(tile: asc.LocalTensor, value: asc.ConstExpr[float]):
    asc.duplicate(tile, value, 8)


@asc.jit
def steps(z: asc.GlobalAddress):
    z_gm = asc.GlobalTensor()
    z_gm.set_global_buffer(z)
    tile = asc.LocalTensor(asc.float32, asc.TPosition.VECOUT, 0, 16)

    fill(tile, 1.0)
    fill(tile[8:], 2.0)
    asc.set_flag(asc.HardEvent.V_MTE3, 0)
    asc.wait_flag(asc.HardEvent.V_MTE3, 0)
    asc.data_copy(z_gm, tile, 16)


if __name__ == "__main__":
    z = np.zeros(16, np.float32)
    steps[1](z)
    np.testing.assert_array_equal(z, [1] * 8 + [2] * 8)
