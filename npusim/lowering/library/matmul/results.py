"""The results that asynchronous calls of a Matmul leave in its workspace."""

from collections import deque
from typing import NamedTuple

from npusim.isa.machine import COUNTER_LIMIT, Space
from npusim.lowering.core import Core
from npusim.lowering.library.matmul import link
from npusim.lowering.library.matmul.link import Link
from npusim.lowering.library.matmul.matrices import Matrix
from npusim.lowering.tensors import Tensor, size_of


class Result(NamedTuple):
    """What an asynchronous call has put in the workspace. It is there once only `later` replies are outstanding."""

    matrix: Matrix
    rows: int
    columns: int
    later: int


class Results:
    """Those that have not been taken yet."""

    def __init__(self, core: Core) -> None:
        self._core, self._queue = core, deque[Result]()
        self.workspace: Tensor | None = None

    def __bool__(self) -> bool:
        return bool(self._queue)

    def start(self, through: Link) -> Tensor:
        """A call begins, and drops those of the last. Returns the workspace."""
        if self.workspace is None:
            self._core.fatal("argument.matmul-no-workspace")
        through.wait(0)
        self._queue.clear()
        return self.workspace

    def announce(self, through: Link, matrix: Matrix, shape: tuple[int, int], number: int, total: int) -> None:
        """A counter holds only so many replies, so the last stands for all the rest."""
        replies = min(total, COUNTER_LIMIT - 1)
        if number < replies - 1 or number == total - 1:
            through.reply()
        self._queue.append(Result(matrix, *shape, max(replies - 1 - number, 0)))

    def take(self, through: Link, tensor: Tensor | None, wait: bool) -> Tensor:
        """Where the next one lies. A tensor in UB gets a copy."""
        if not self._queue:
            self._core.fatal("argument.matmul-no-result")
        result = self._queue.popleft()
        through.wait(result.later)
        if tensor is not None:
            if tensor.space is not Space.UB:
                self._core.fatal("argument.matmul-result-in-gm")
            link.receive(through, tensor, result.matrix, result.rows, min(result.columns, size_of(tensor)), wait)
        return result.matrix.tensor

    def next_size(self) -> int:
        """In elements."""
        return self._queue[0].rows * self._queue[0].columns if self._queue else 0
