"""Host memory that passes from launch to launch, since a fresh page costs more than most of the work done on it."""

from typing import Any

import numpy as np

SMALLEST, LARGEST = 1 << 16, 1 << 25  # bytes; malloc does as well below, and lazy pages do better above
MOST_KEPT = 1 << 27
ALIGNMENT = 64
_spare: dict[int, list[np.ndarray]] = {}


class _Lease:
    """The base of every array that uses a block. When the last has gone, the block is spare."""

    def __init__(self, block: np.ndarray, size: int) -> None:
        self._block, self._spare = block, _spare
        self.__array_interface__ = block[-block.ctypes.data % ALIGNMENT :][:size].__array_interface__

    def __del__(self) -> None:
        self._spare.setdefault(len(self._block), []).append(self._block)
        if sum(size * len(blocks) for size, blocks in self._spare.copy().items()) > MOST_KEPT:
            self._spare.clear()


def _is_recycled(size: int) -> bool:
    if size > MOST_KEPT:  # so large a job needs the room more than the time
        _spare.clear()
    return SMALLEST <= size <= LARGEST


def empty(count: int, dtype: Any) -> np.ndarray:
    """As np.empty, and likely to hold an earlier launch's bytes."""
    if not _is_recycled(size := count * np.dtype(dtype).itemsize):
        return np.empty(count, dtype)
    step = 1 << size.bit_length() - 3  # so that near sizes share their blocks
    rounded = -(-size // step) * step + ALIGNMENT
    try:
        block = _spare[rounded].pop()
    except LookupError:
        block = np.empty(rounded, np.uint8)
    return np.asarray(_Lease(block, size)).view(dtype)


def zeros(count: int, dtype: Any) -> np.ndarray:
    """As np.zeros, for an array of which most will be used."""
    if not _is_recycled(count * np.dtype(dtype).itemsize):
        return np.zeros(count, dtype)
    array = empty(count, dtype)
    array.view(np.uint8).fill(0)
    return array
