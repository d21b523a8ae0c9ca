"""A conversion as a list of strided moves, and the fastest way that NumPy has to make them.

Describing a conversion apart from running it lets one description fill an array, a mapped file or a kernel's output.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from npusim.host import usable_cores

PIECE_BYTES = 4 << 20  # one thread's task, and one step of a progress bar
GATHER_BYTES = 1 << 20  # a gather passes through a temporary, which should stay in the cache
_SHORT_ROW_BYTES = 1024
_MAX_THREADS = 8  # more only queue for the memory bus


class Picked(NamedTuple):
    """`array[at]`, not yet read or written: many small moves at the cost of one. `at` is indices or a mask."""

    array: np.ndarray
    at: np.ndarray


# A part of the output, and what it gets: a like part of the source, zeros (None), or what a function writes.
Move = tuple[np.ndarray | Picked, np.ndarray | Picked | Callable[[np.ndarray], None] | None]


class Conversion(NamedTuple):
    source: np.ndarray
    shape: tuple[int, ...]
    dtype: np.dtype
    moves: Callable[[np.ndarray], Iterable[Move]]  # of the output, whose every element they write once
    view: np.ndarray | None = None  # the result, where the source's memory already is the result
    padded: bool = False  # whether much of the result may be zeros

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def result(self) -> np.ndarray:
        if self.view is not None:
            return self.view
        if self.padded:  # fresh pages are zero already, and those never touched cost nothing
            out = np.zeros(self.shape, self.dtype)
            self._replace(moves=lambda out: (move for move in self.moves(out) if move[1] is not None)).fill(out)
        else:
            out = np.empty(self.shape, self.dtype)
            self.fill(out)
        return out

    def fill(self, out: np.ndarray, advance: Callable[[int], object] = lambda nbytes: None) -> None:
        """Write the result into a contiguous array, telling `advance` of the bytes as they are done."""
        tasks = _tasks(self.moves(out) if out.size else [])
        threads = min(usable_cores(), _MAX_THREADS, out.nbytes // PIECE_BYTES)
        if threads <= 1:
            for task in tasks:
                advance(_run(task))
            return
        with ThreadPoolExecutor(threads) as pool:
            running = []  # a short queue: the moves of a huge file are never all in memory, and Ctrl-C is prompt
            for task in tasks:
                running.append(pool.submit(_run, task))
                if len(running) > 2 * threads:
                    advance(running.pop(0).result())
            for future in running:
                advance(future.result())


def rearranged(source: np.ndarray, arranged: np.ndarray, shape: tuple[int, ...]) -> Conversion:
    """The conversion whose result holds the elements of `arranged`, a view of `source`, in their order."""
    view = arranged.reshape(shape) if arranged.flags.c_contiguous else None
    return Conversion(source, shape, source.dtype, lambda out: [(out.reshape(arranged.shape), arranged)], view)


def _nbytes(dst: np.ndarray | Picked) -> int:
    if isinstance(dst, Picked):
        count = int(np.count_nonzero(dst.at)) if dst.at.dtype == bool else len(dst.at)
        return count * math.prod(dst.array.shape[dst.at.ndim :]) * dst.array.itemsize
    return dst.nbytes


def _pieces(dst: Any, src: Any) -> Iterator[Move]:
    """Cut a plain move along the output's outermost axes. Other moves are cut by whoever describes them."""
    if isinstance(dst, Picked) or dst.nbytes <= PIECE_BYTES or not isinstance(src, np.ndarray | None) or dst.size == 1:
        yield dst, src
        return
    axis = max(range(dst.ndim), key=lambda axis: dst.strides[axis] * (dst.shape[axis] > 1))
    step = max(1, dst.shape[axis] * PIECE_BYTES // dst.nbytes)
    for start in range(0, dst.shape[axis], step):
        index = (slice(None),) * axis + (slice(start, start + step),)
        yield from _pieces(dst[index], None if src is None else src[index])


def _tasks(moves: Iterable[Move]) -> Iterator[list[Move]]:
    task, nbytes = [], 0
    for move in moves:
        for piece in _pieces(*move):
            task.append(piece)
            nbytes += _nbytes(piece[0])
            if nbytes >= PIECE_BYTES // 2:
                yield task
                task, nbytes = [], 0
    yield task


def _bits(x: np.ndarray) -> np.ndarray:
    """Unsigned integers take NumPy's fastest loops, and no type can quieten their NaNs."""
    return x.view(f"u{x.itemsize}") if x.itemsize in (1, 2, 4, 8) else x


def _copy(dst: np.ndarray, src: np.ndarray) -> None:
    size = dst.itemsize
    row = dst.shape[-1] * size if dst.ndim > 1 and dst.strides[-1] == src.strides[-1] == size else 0
    if 0 < row <= _SHORT_ROW_BYTES and not dst.strides[-2] == src.strides[-2] == row:
        dst.view(f"V{row}")[...] = src.view(f"V{row}")  # short rows as single elements spare NumPy its outer loop
    elif dst.ndim > 1 and size <= 2 and src.strides[-2] == size and dst.shape[-2] > 4 * dst.shape[-1]:
        # A transpose into short rows. Assignment would loop along those; a ufunc can be made to take the long axis.
        np.positive(_bits(src).swapaxes(-1, -2), out=_bits(dst).swapaxes(-1, -2), order="C")
    else:
        _bits(dst)[...] = _bits(src)


def _gather(dst: np.ndarray, src: np.ndarray, at: np.ndarray) -> None:
    if dst.flags.c_contiguous and src.flags.c_contiguous and dst.size:  # `take` then needs no temporary
        indices = np.flatnonzero(at) if at.dtype == bool else at
        src.reshape(-1, *dst.shape[1:]).take(indices, axis=0, out=dst, mode="clip")
    else:
        dst[...] = src[at]


def _run(task: list[Move]) -> int:
    for dst, src in task:
        if isinstance(dst, Picked):
            _bits(dst.array)[dst.at] = (
                _bits(src) if isinstance(src, np.ndarray) else np.zeros((), _bits(dst.array).dtype)
            )
        elif isinstance(src, Picked):
            _gather(_bits(dst), _bits(src.array), src.at)
        elif src is None:
            _bits(dst)[...] = 0
        elif callable(src):
            src(dst)
        else:
            _copy(dst, src)
    return sum(_nbytes(dst) for dst, _ in task)
