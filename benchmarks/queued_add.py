"""z = x + y in small tiles through queues: sixteen calls for each 1 KiB, so it measures the cost of a call."""

from typing import Any

import numpy as np

from npusim import asc, output

CORES = 8


@asc.jit
def add_kernel(x: asc.GlobalAddress, y: asc.GlobalAddress, z: asc.GlobalAddress, share: int, tile: int) -> None:
    x_gm, y_gm, z_gm, first = asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor(), asc.get_block_idx() * share
    x_gm.set_global_buffer(x + first)
    y_gm.set_global_buffer(y + first)
    z_gm.set_global_buffer(z + first)
    pipe = asc.TPipe()
    x_in, y_in = asc.TQue(asc.TPosition.VECIN, 2), asc.TQue(asc.TPosition.VECIN, 2)
    z_out = asc.TQue(asc.TPosition.VECOUT, 2)
    pipe.init_buffer(x_in, 2, tile * 4)
    pipe.init_buffer(y_in, 2, tile * 4)
    pipe.init_buffer(z_out, 2, tile * 4)
    for at in range(0, share, tile):
        x_local, y_local = x_in.alloc_tensor(asc.float32), y_in.alloc_tensor(asc.float32)
        asc.data_copy(x_local, x_gm[at:], tile)
        asc.data_copy(y_local, y_gm[at:], tile)
        x_in.enque(x_local)
        y_in.enque(y_local)

        x_local, y_local = x_in.deque(asc.float32), y_in.deque(asc.float32)
        z_local = z_out.alloc_tensor(asc.float32)
        asc.add(z_local, x_local, y_local, tile)
        z_out.enque(z_local)
        x_in.free_tensor(x_local)
        y_in.free_tensor(y_local)

        z_local = z_out.deque(asc.float32)
        asc.data_copy(z_gm[at:], z_local, tile)
        z_out.free_tensor(z_local)


def add(x: np.ndarray, y: np.ndarray, tile: int, kernel: Any = add_kernel) -> np.ndarray:
    """The length is a multiple of CORES tiles."""
    z = np.empty_like(x)
    kernel[CORES](x, y, output(z), len(x) // CORES, tile)
    return z
