"""Matmul: C = A B + bias, tile by tile. In a mixed kernel the vector cores call it, and their cube core does it."""

from collections import deque
from collections.abc import Iterator
from operator import index
from typing import NamedTuple

from npusim.isa.machine import COUNTER_LIMIT, Pipe, Space
from npusim.lowering import mmad
from npusim.lowering.buffers import reinterpret
from npusim.lowering.core import Core
from npusim.lowering.dtypes import FLOATS, int32, uint64
from npusim.lowering.fields import converted
from npusim.lowering.library import link
from npusim.lowering.library.configs import MatmulConfig, MatmulType
from npusim.lowering.library.link import Client, Link
from npusim.lowering.library.matrices import SIDE, Matrix, up
from npusim.lowering.library.pipeline import Pipeline, Product, Store, Sum, Tile
from npusim.lowering.library.problem import Operand, Problem
from npusim.lowering.numbers import Number
from npusim.lowering.tensors import Tensor, size_of


class MatrixOffset(NamedTuple):
    """Where a tile lies in C: its first element, its row and column among the tiles, and its size."""

    offset: int
    row: int
    col: int
    height: int
    width: int


class Result(NamedTuple):
    """What an asynchronous call has put in the workspace. It is there once only `later` replies are outstanding."""

    matrix: Matrix
    rows: int
    columns: int
    later: int


class Batch(NamedTuple):
    """How many matrices A and B have, and the elements from one to the next; 0 if they lie end to end."""

    counts: tuple[int, int]
    strides: tuple[int, int]


def _on_chip(tensor: Tensor) -> bool:
    return tensor.space != Space.GM


def register(core: Core, workspace: Tensor) -> None:
    """In a mixed kernel, the cube core goes no further: it serves its vector cores until they have finished."""
    grid = core.launch.grid
    if not grid.cubes_per_block:
        core.fatal("argument.matmul-without-cube")
    if core.cube and grid.vectors_per_block:
        link.serve(core)
    if Link not in core.library:
        core.library[Link] = Link(core) if core.cube else Client(core, workspace)


class Matmul:
    """One core's object. `problem` holds what it has been told."""

    def __init__(self, core: Core, a: MatmulType, b: MatmulType, c: MatmulType, config: MatmulConfig) -> None:
        if a.dtype is not b.dtype or a.dtype not in mmad.ACCUMULATORS or a.dtype.bitwidth < 8:
            core.fatal("type.matmul-factors", a=a.dtype, b=b.dtype)
        if config.enable_mix_dual_master:
            core.refuse("dual-master")
        self.core, self.problem = core, Problem(core, (a, b, c), config)
        self._workspace: Tensor | None = None
        self._sum: Sum | None = None
        self._unread = False
        self._results: deque[Result] = deque()

    @property
    def _link(self) -> Link:
        if Link not in self.core.library:
            self.core.fatal("argument.matmul-unregistered")
        return self.core.library[Link]

    def wait(self) -> None:
        """Until the cube core has stored all that it was asked for."""
        self._link.wait()

    def end(self) -> None:
        """The same, after the last product."""
        self.wait()
        self._unread = False

    # What to multiply

    def set_factor(self, operand: Operand, source: Tensor | Number, transpose: bool) -> None:
        """A tensor in GM or UB, or a number that stands for every element."""
        dtype = operand.type.dtype
        if transpose and not operand.type.is_trans:
            self.core.fault("argument.matmul-transpose")
        if isinstance(source, Tensor) and source.dtype is not dtype:
            self.core.fatal("type.matmul-operand", tensor=source, holds=source.dtype, declared=dtype, result=False)
        operand.source = self._in_gm(source) if isinstance(source, Tensor) else converted(self.core, source, dtype)
        operand.transposed = bool(transpose)

    def _in_gm(self, tensor: Tensor) -> Tensor:
        return link.send(self._link, tensor) if _on_chip(tensor) else tensor[0:]

    def set_bias(self, tensor: Tensor) -> None:
        """A value for each column of C."""
        factors = self.problem.a.type.dtype
        if tensor.dtype.is_float() != factors.is_float() or tensor.dtype not in (*FLOATS, int32):
            self.core.fatal("type.matmul-bias", bias=tensor.dtype, factors=factors)
        if not self.problem.tiling.is_bias:
            self.core.error("argument.matmul-no-room-for-bias")
        self.problem.bias = self._in_gm(tensor)

    def set_quant_scalar(self, word: int) -> None:
        """The bits of a float32 scale, in Fixpipe's quantisation word."""
        self.problem.scale = index(word) % (1 << 64)

    def set_quant_vector(self, words: Tensor) -> None:
        """Such a word for each column."""
        if words.dtype.bitwidth != 64:
            self.core.fatal("type.matmul-scales", tensor=words, holds=words.dtype)
        self.problem.scale = reinterpret(self.core, words, uint64, named=False)

    def set_tail(self, *sizes: int) -> None:
        """This core's M, N and K, where they are not the tiling's; -1 keeps one."""
        m, n, k = (old if new == -1 else index(new) for old, new in zip(self.problem.single, sizes, strict=True))
        self.problem.single = m, n, k

    def set_workspace(self, workspace: Tensor) -> None:
        """Where asynchronous calls leave their results."""
        self._workspace = reinterpret(self.core, workspace, self.problem.c.type.dtype, named=False)

    def set_hf32(self, on: bool, ties_to_zero: bool) -> None:
        """On the cube core."""
        with self._link.request(fair=False) as pipeline:
            mmad.set_hf32_mode(pipeline.core, on)
            mmad.set_hf32_trans_mode(pipeline.core, ties_to_zero)

    # A tile at a time

    def iterate(self, adding: bool, sync: bool) -> Iterator[int]:
        """Each turn works out the next tile of C, or with `adding`, adds to the last."""
        return self._run_ahead() if not sync and isinstance(self._link, Client) else self._step(adding)

    def _step(self, adding: bool) -> Iterator[int]:
        product = self.problem.product()
        for count, tile in enumerate(self.problem.tiles()):
            self._multiply(product, tile, adding)
            yield count

    def _multiply(self, product: Product, tile: Tile, adding: bool) -> None:
        if adding and (self._sum is None or self._sum.tile[:4] != tile[:4]):
            self.core.fatal("argument.matmul-partial-sum")
        with self._link.request(fair=not (adding or self._unread)) as pipeline:
            self._sum, self._unread = pipeline.multiply(product, tile, self._sum if adding else None), True

    def _run_ahead(self) -> Iterator[int]:
        problem = self.problem
        product, work = problem.product(), problem.sequence(self._start_ahead())
        with self._link.request() as pipeline:
            for i, (tile, place) in enumerate(work):
                pipeline.store(pipeline.multiply(product, tile), place, 0, 0, problem.store(0))
                size = tile.height * up(tile.width, SIDE if place.fractal else 1)
                self._announce(Matrix(place.tensor, size), (1, size), i, len(work))
        yield from range(len(work))

    def _start_ahead(self) -> Tensor:
        if self._workspace is None:
            self.core.fatal("argument.matmul-no-workspace")
        self._link.wait()
        self._results.clear()
        return self._workspace

    def _announce(self, matrix: Matrix, shape: tuple[int, int], number: int, total: int) -> None:
        """A counter holds only so many replies, so the last stands for all the rest."""
        replies = min(total, COUNTER_LIMIT - 1)
        if number < replies - 1 or number == total - 1:
            self._link.reply()
        self._results.append(Result(matrix, *shape, max(replies - 1 - number, 0)))

    def next_result(self, tensor: Tensor | None, wait: bool = True) -> Tensor:
        """Where the next asynchronous result lies in the workspace. A tensor in UB gets a copy."""
        if not self._results:
            self.core.fatal("argument.matmul-no-result")
        result = self._results.popleft()
        self._link.wait(result.later)
        if tensor is not None:
            if not _on_chip(tensor):
                self.core.fatal("argument.matmul-result-in-gm")
            link.receive(self._link, tensor, result.matrix, result.rows, min(result.columns, size_of(tensor)), wait)
        return result.matrix.tensor

    def wait_for_result(self) -> None:
        """For the copy of a `next_result` that did not wait."""
        if not self.core.cube:
            self.core.flags.order(Pipe.MTE2, Pipe.V)

    def get_tensor_c(self, tensor: Tensor, atomic: int, dense: bool, copy: Tensor | None = None) -> None:
        """Store the current tile at its place in C, or if `dense` at the start of `tensor`.

        `copy`, in UB, gets the start of `tensor` too.
        """
        if self._results:
            self.next_result(tensor)
            return
        total, problem = self._current(False), self.problem
        corner = (0, 0) if dense else total.tile[:2]
        target = problem.target(self._destination(tensor), total.tile if dense else None)
        self._check_room(tensor, target, corner[0] + total.tile.height, corner[1] + total.tile.width)
        with self._link.request(fair=False) as pipeline:
            pipeline.store(total, target, *corner, problem.store(atomic))
            self._link.reply()
        self._collect(copy or tensor, target)
        self._unread = False

    def get_offset_c(self) -> MatrixOffset:
        """Of the current tile."""
        row, column, height, width, *_ = self._current(True).tile
        tiling, pitch = self.problem.tiling, self.problem.original[1]
        return MatrixOffset(row * pitch + column, row // tiling.base_m, column // tiling.base_n, height, width)

    def _current(self, synchronous: bool) -> Sum:
        if self._sum is None:
            self.core.fatal("argument.matmul-no-tile", synchronous=synchronous)
        return self._sum

    def _destination(self, tensor: Tensor) -> Tensor:
        if tensor.dtype is not (dtype := self.problem.c.type.dtype):
            self.core.fatal("type.matmul-operand", tensor=tensor, holds=tensor.dtype, declared=dtype, result=True)
        return self._link.mirror(tensor) if _on_chip(tensor) else tensor

    def _check_room(self, tensor: Tensor, target: Matrix, rows: int, columns: int) -> None:
        needed = (rows - 1) * target.pitch + columns if not target.fractal else columns * rows
        if _on_chip(tensor) and needed > size_of(tensor):
            self.core.fault("local-overrun.matmul-result", needed=needed, tensor=tensor, size=size_of(tensor))

    def _collect(self, tensor: Tensor, target: Matrix) -> None:
        self._link.wait()
        if _on_chip(tensor):
            link.receive(self._link, tensor, Matrix(target.tensor, size_of(tensor)), 1, size_of(tensor))

    # All of C at once

    def iterate_all(self, tensor: Tensor, atomic: int, sync: bool, dense: bool, replies: bool, idle: bool) -> None:
        """`dense` stores tile after tile; as in the vendor's library, only in a mixed kernel.

        Without `sync`, `replies` lets a later `wait` wait for it. An `idle` request computes nothing.
        """
        problem = self.problem
        target, waits = problem.target(self._destination(tensor)), sync or _on_chip(tensor)
        self._check_room(tensor, target, *problem.single[:2])
        product, how = problem.product(), problem.store(atomic)
        with self._link.request() as pipeline:
            if dense and isinstance(self._link, Client):
                for tile, place in problem.sequence(target.tensor):
                    pipeline.store(pipeline.multiply(product, tile), place, 0, 0, how)
            elif not idle:
                self._whole(pipeline, [product], target, how)
            if waits or replies:
                self._link.reply()
        if waits:
            self._collect(tensor, target)

    def _whole(self, pipeline: Pipeline, products: list[Product], c: Matrix, how: Store, adding: bool = False) -> None:
        for tile in self.problem.tiles():
            self._sum = self._sum if adding else None
            for product in products:
                self._sum = pipeline.multiply(product, tile, self._sum)
            assert self._sum is not None
            pipeline.store(self._sum, c, tile.row, tile.column, how)

    def iterate_batch(self, tensor: Tensor, batch: Batch, adding: bool, atomic: int, sync: bool, replies: bool) -> None:
        """As `iterate_all`, for each product of a batch."""
        problem, c = self.problem, self._destination(tensor)
        work, how, waits = list(problem.batch(c, *batch)), problem.store(atomic), sync or _on_chip(tensor)
        self._check_room(tensor, Matrix(c, problem.single[1]), len(work) * problem.single[0], problem.single[1])
        with self._link.request() as pipeline:
            for products, target in work:
                self._whole(pipeline, products, target, how, adding)
            if waits or replies:
                self._link.reply()
        if waits:
            self._collect(tensor, Matrix(c, 0))

    def iterate_n_batch(self, count: int, batch: Batch, sync: bool) -> None:
        """`count` batches, one after another, into the workspace."""
        problem, workspace = self.problem, self._start_ahead()
        if not problem.config.is_n_batch:
            self.core.fault("argument.matmul-not-n-batch")
        turns = [list(problem.batch(workspace, *batch, turn)) for turn in range(count)]
        with self._link.request() as pipeline:
            for turn, work in enumerate(turns):
                for products, target in work:
                    self._whole(pipeline, products, target, problem.store(0))
                first, (m, n, _) = work[0][1], problem.single
                side_by_side = first.pitch > n and not first.fractal
                shape = (m, len(work) * n) if side_by_side else (1, len(work) * m * n)
                self._announce(first if side_by_side else Matrix(first.tensor, shape[1]), shape, turn, len(turns))
        if sync:
            self._link.wait()
