"""Apply a bool mask and a bit-packed dropout mask to rows of 203, which are neither whole blocks nor whole bytes.

`bit2int8_copy_in` cannot load rows that start inside a byte. So, as the vendor's attention does, a first pass expands
all the bits into a workspace, and both masks are then loaded as bytes.
"""

import asc
import numpy as np

import npusim
from npusim.kernels import bool_copy_in, expand_bits

ROWS, COLUMNS = 20, 203
PITCH = 224  # of a row in UB: bool_copy_in rounds it up to 32
ROOM = ROWS * PITCH  # whole repeats of 128, which compare_scalar needs
KEEP_PROB = 0.8


@asc.jit
def zero_where(
    tile: asc.LocalTensor, mask: asc.GlobalTensor, value: float, flags: asc.LocalTensor, halves: asc.LocalTensor
):
    """Zero the elements whose byte in `mask` is `value`."""
    bool_copy_in(flags, mask, 0, ROWS, COLUMNS, COLUMNS)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.cast(halves, flags, asc.RoundMode.CAST_NONE, ROOM)  # bytes cannot be compared
    asc.compare_scalar(flags, halves, value, asc.CMPMODE.NE, ROOM)
    asc.select(tile, flags, tile, 0.0, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, ROOM)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)


@asc.jit
def mask_and_drop(
    x: asc.GlobalAddress,
    hidden: asc.GlobalAddress,
    kept_bits: asc.GlobalAddress,
    workspace: asc.GlobalAddress,
    z: asc.GlobalAddress,
):
    x_gm, z_gm = asc.GlobalTensor(), asc.GlobalTensor()
    hidden_gm, bits_gm, kept_gm = asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    z_gm.set_global_buffer(z)
    hidden_gm.set_global_buffer(hidden)
    bits_gm.set_global_buffer(kept_bits)
    kept_gm.set_global_buffer(workspace)
    ub = asc.LocalMemAllocator()
    tile = ub.alloc(asc.TPosition.VECIN, asc.float32, ROOM)
    flags = ub.alloc(asc.TPosition.VECIN, asc.uint8, ROOM)
    bits = ub.alloc(asc.TPosition.VECIN, asc.uint8, ROOM)
    halves = ub.alloc(asc.TPosition.VECCALC, asc.float16, ROOM)

    # The first pass takes the bits as one long row.
    count = ROWS * COLUMNS
    packed = asc.DataCopyExtParams(1, (count + 7) // 8, 0, 0, 0)
    asc.data_copy_pad(bits, bits_gm, packed, asc.DataCopyPadExtParams(asc.uint8))
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    expand_bits(flags, bits, halves, count)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy_pad(kept_gm, flags, asc.DataCopyExtParams(1, count, 0, 0, 0))
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)

    # The rows of x lie as far apart as those of the masks. The gap in UB counts blocks of 8 float32.
    gap = (PITCH - COLUMNS) // 8
    asc.data_copy_pad(
        tile, x_gm, asc.DataCopyExtParams(ROWS, 4 * COLUMNS, 0, gap, 0), asc.DataCopyPadExtParams(x.dtype)
    )
    zero_where(tile, hidden_gm, 1.0, flags, halves)
    zero_where(tile, kept_gm, 0.0, flags, halves)
    asc.muls(tile, tile, 1 / KEEP_PROB, ROOM)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy_pad(z_gm, tile, asc.DataCopyExtParams(ROWS, 4 * COLUMNS, gap, 0, 0))


if __name__ == "__main__":
    random = np.random.default_rng(0)
    x = random.standard_normal((ROWS, COLUMNS), np.float32)
    hidden, kept = random.random(x.shape) < 0.25, random.random(x.shape) < KEEP_PROB
    kept_bits = np.packbits(kept, bitorder="little")  # with no gaps between the rows
    workspace, z = np.empty(x.size, np.uint8), np.empty_like(x)

    run = mask_and_drop[1](x, hidden.view(np.uint8), kept_bits, workspace, npusim.output(z))
    run.assert_close(z, np.where(kept & ~hidden, x / KEEP_PROB, 0))
    print("ragged masks: correct")
