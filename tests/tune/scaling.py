"""A user's file: z = 2 x through a ring of buffers, with faults that can be planted."""

import os
import time
from pathlib import Path

import numpy as np

from npusim import InputError, asc, output


@asc.jit
def double(x, z, n, tile: asc.ConstExpr[int], buffers: asc.ConstExpr[int], fault: asc.ConstExpr[str]):
    x_gm, z_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    z_gm.set_global_buffer(z)
    ring = asc.LocalTensor(x.dtype, asc.TPosition.VECCALC, 0, buffers * tile)
    for slot in range(buffers):
        asc.set_flag(asc.HardEvent.MTE3_MTE2, slot)
    for first in range(asc.get_block_idx() * tile, n, asc.get_block_num() * tile):
        lap = first // tile // asc.get_block_num()
        slot, count = lap % buffers, tile if first + tile < n else n - first
        part = ring[(lap if fault == "ring" else slot) * tile :]
        piece = asc.DataCopyExtParams(1, 4 * count, 0, 0, 0)
        asc.wait_flag(asc.HardEvent.MTE3_MTE2, slot)
        asc.data_copy_pad(part, x_gm[first:], piece, asc.DataCopyPadExtParams(x.dtype, False, 0, 0, 0))
        asc.set_flag(asc.HardEvent.MTE2_V, 0)
        asc.wait_flag(asc.HardEvent.MTE2_V, 0)
        asc.add(part, part, part, count // 64 * 64 if fault == "tail" and count > 64 else count)
        asc.set_flag(asc.HardEvent.V_MTE3, 0)
        asc.wait_flag(asc.HardEvent.V_MTE3, 0)
        asc.data_copy_pad(z_gm[first:], part, piece)
        asc.set_flag(asc.HardEvent.MTE3_MTE2, slot)
    for slot in range(buffers):
        asc.wait_flag(asc.HardEvent.MTE3_MTE2, slot)


def run(n=20000, tile=200, buffers=1, cores=3, fault=""):
    x = np.arange(1, n + 1, dtype=np.float32)
    z = np.zeros_like(x)
    double[cores](x, output(z), n, tile, buffers, fault)
    return z, 2 * x


def troubled(trouble, tile=256, log=os.devnull):
    print("this must not reach the channel to the parent")
    with Path(log).open("a") as file:
        file.write(f"{trouble} {tile}\n")
    if trouble == "rejects":
        raise InputError("not with this tile")
    if trouble == "raises":
        return 1 / 0
    if trouble == "dies":
        os._exit(7)
    time.sleep({"hangs": 1000, "slow": 0.2}.get(trouble, 0))
    return run(tile=tile)
