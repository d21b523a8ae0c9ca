"""A conversion as a list of strided moves, and the fastest way that NumPy has to make them.

Describing a conversion apart from running it lets one description fill an array, a mapped file or a kernel's output.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

Move = tuple[np.ndarray, np.ndarray | None]  # a view of the output, and its source of the same shape (None: zeros)

_PIECE_BYTES = 4 << 20  # one thread's task, and one step of a progress bar
_MAX_THREADS = 8  # more only queue for the memory bus


class Conversion(NamedTuple):
    source: np.ndarray
    shape: tuple[int, ...]
    moves: Callable[[np.ndarray], Iterable[Move]]  # of the output, whose every element they write once
    view: np.ndarray | None = None  # the result, where the source's memory already is the result

    def result(self) -> np.ndarray:
        if self.view is not None:
            return self.view
        out = np.empty(self.shape, self.source.dtype)
        self.fill(out)
        return out

    def fill(self, out: np.ndarray, advance: Callable[[int], object] = lambda nbytes: None) -> None:
        """Write the result into a contiguous array, telling `advance` of the bytes as they are done."""
        tasks = _tasks(self.moves(out))
        if out.nbytes <= _PIECE_BYTES:
            for task in tasks:
                advance(_copy(task))
            return
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        with ThreadPoolExecutor(min(cores, _MAX_THREADS)) as pool:
            for nbytes in pool.map(_copy, tasks):
                advance(nbytes)


def rearranged(source: np.ndarray, arranged: np.ndarray, shape: tuple[int, ...]) -> Conversion:
    """The conversion whose result holds the elements of `arranged`, a view of `source`, in their order."""
    view = arranged.reshape(shape) if arranged.flags.c_contiguous else None
    return Conversion(source, shape, lambda out: [(out.reshape(arranged.shape), arranged)], view)


def _pieces(dst: np.ndarray, src: np.ndarray | None) -> Iterator[Move]:
    if dst.nbytes <= _PIECE_BYTES or dst.size == 1:
        yield dst, src
        return
    axis = max(range(dst.ndim), key=lambda axis: dst.strides[axis] * (dst.shape[axis] > 1))
    step = max(1, dst.shape[axis] * _PIECE_BYTES // dst.nbytes)
    for start in range(0, dst.shape[axis], step):
        index = (slice(None),) * axis + (slice(start, start + step),)
        yield from _pieces(dst[index], None if src is None else src[index])


def _tasks(moves: Iterable[Move]) -> Iterator[list[Move]]:
    task, nbytes = [], 0
    for move in moves:
        for piece in _pieces(*move):
            task.append(piece)
            nbytes += piece[0].nbytes
            if nbytes >= _PIECE_BYTES // 2:
                yield task
                task, nbytes = [], 0
    yield task


def _copy(task: list[Move]) -> int:
    for dst, src in task:
        if src is None:
            dst.view(f"u{dst.itemsize}" if dst.itemsize in (1, 2, 4, 8) else dst.dtype)[...] = 0
        elif dst.size and dst.strides[-1] == src.strides[-1] == dst.itemsize:
            row = f"V{dst.shape[-1] * dst.itemsize}"  # whole rows as elements spare NumPy its outer loop
            dst.view(row)[...] = src.view(row)
        else:
            dst[...] = src
    return sum(dst.nbytes for dst, _ in task)
