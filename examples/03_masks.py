"""Step 3: work on some lanes only, chosen by position or by value."""

import asc
import numpy as np

ROWS = 16
LANES = 64  # a vector instruction works in repeats of 256 bytes, which is 64 float32: here, one row
EVEN_LANES = 0x5555_5555_5555_5555


@asc.jit
def masks(x: asc.GlobalAddress, z: asc.GlobalAddress, width: int):
    x_gm, z_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    z_gm.set_global_buffer(z)
    count = ROWS * LANES
    tile = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, count)
    positive = asc.LocalTensor(asc.uint8, asc.TPosition.VECCALC, count * 4, count // 8)

    asc.data_copy(tile, x_gm, count)
    asc.set_flag(asc.HardEvent.MTE2_V, 0)
    asc.wait_flag(asc.HardEvent.MTE2_V, 0)

    # By value: compare makes a bit for each element, and select keeps the element where its bit is 1.
    asc.compare_scalar(positive, tile, 0.0, asc.CMPMODE.GT, count)
    asc.select(tile, positive, tile, 0.0, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, count)

    # By position: the mask picks the same lanes in every repeat, and the others keep what they held.
    dense = asc.UnaryRepeatParams()
    asc.adds(tile, tile, 1.0, mask=width, repeat_times=ROWS, repeat_params=dense)  # a number: the first lanes
    asc.muls(tile, tile, -1.0, mask=[EVEN_LANES, 0], repeat_times=ROWS, repeat_params=dense)  # a bit for each lane

    asc.set_flag(asc.HardEvent.V_MTE3, 0)
    asc.wait_flag(asc.HardEvent.V_MTE3, 0)
    asc.data_copy(z_gm, tile, count)


if __name__ == "__main__":
    x = np.random.default_rng(0).standard_normal((ROWS, LANES), dtype=np.float32)
    z = np.zeros_like(x)
    masks[1](x, z, 50)

    expected = np.where(x > 0, x, 0)
    expected[:, :50] += 1
    expected[:, ::2] *= -1
    np.testing.assert_array_equal(z, expected)
    print("masks: correct")
