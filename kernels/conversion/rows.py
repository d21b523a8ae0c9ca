"""Moving rows of bytes between GM and UB. Bytes keep every element type bit for bit."""

import numpy as np

from npusim import asc
from npusim.kernels.arithmetic import align, ceil_div

BLOCK = 32


def flat_bytes(x: np.ndarray) -> np.ndarray:
    return x.reshape(-1).view(np.uint8)


@asc.jit
def load_rows(dst: asc.LocalTensor, src: asc.GlobalTensor, rows: int, width: int, ub_pitch: int, gm_pitch: int) -> None:
    """Each row's last block is filled up with zeros."""
    pieces = asc.DataCopyExtParams(rows, width, gm_pitch - width, ub_pitch // BLOCK - ceil_div(width, BLOCK), 0)
    asc.data_copy_pad(dst, src, pieces, asc.DataCopyPadExtParams(asc.uint8, True, 0, align(width, BLOCK) - width, 0))


@asc.jit
def store_rows(
    dst: asc.GlobalTensor, src: asc.LocalTensor, rows: int, width: int, ub_pitch: int, gm_pitch: int
) -> None:
    pieces = asc.DataCopyExtParams(rows, width, ub_pitch // BLOCK - ceil_div(width, BLOCK), gm_pitch - width, 0)
    asc.data_copy_pad(dst, src, pieces)
