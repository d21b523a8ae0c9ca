"""Matmul: C = A B + bias; a tile at a time, all at once, or in batches."""

from collections.abc import Iterator
from typing import NamedTuple

from npusim.isa.machine import Pipe, Space
from npusim.lowering.core import Core
from npusim.lowering.library.matmul import link
from npusim.lowering.library.matmul.batches import Batch
from npusim.lowering.library.matmul.configs import Kind
from npusim.lowering.library.matmul.link import Paired
from npusim.lowering.library.matmul.matrices import SIDE, Matrix, up
from npusim.lowering.library.matmul.objects import MatmulObject
from npusim.lowering.library.matmul.pipeline import Pipeline, Product, Store, Sum, Tile
from npusim.lowering.tensors import Tensor, size_of


class MatrixOffset(NamedTuple):
    """Where a tile lies in C: its first element, its row and column among the tiles, and its size."""

    offset: int
    row: int
    col: int
    height: int
    width: int


class Matmul(MatmulObject):
    """The calls that compute."""

    def __init__(self, core: Core, kind: Kind, direct: bool = False) -> None:
        super().__init__(core, kind, direct)
        self._sums: list[Sum] = []
        self._turn: list[Tile] = []
        self._turns: Iterator[None] | None = None
        """What is left of the product that `iterate` has started. None until the operands are set again."""
        self._options: tuple[bool, Tensor | None] = False, None

    def _begin(self, call: str) -> int:
        self._turns = None
        return super()._begin(call)

    # A tile at a time

    def iterate(self, adding: bool, sync: bool, into: Tensor | None = None) -> bool:
        """Work out the next tile of C, or with `adding`, add to the last. False once there are no more."""
        if isinstance(self._link, Paired) or (
            self._link.by_message and self.problem.kind.a.shared and self.problem.kind.b.shared
        ):
            self.core.fatal("argument.matmul-config", conflict="whole-only")
        if not self._link.computes:
            self._link.join()
            return False
        if (into is not None) != (self.problem.kind.c.space is Space.L0C) or (into and self._link.by_message):
            self.core.fatal("argument.matmul-config", conflict="own-sums")
        if self._fresh or self._turns is None:
            product = self.problem.product(self._begin("iterate"))
            self._turns = self._run_ahead(product) if not sync and self._link.by_message else self._step(product)
        self._options = adding, into
        return next(self._turns, False) is None

    def _step(self, product: Product) -> Iterator[None]:
        for self._turn in self.problem.turns():  # noqa: B020
            (adding, into), tiles = self._options, list(filter(self.problem.wants, self._turn))
            if adding and not into and [total.tile[:4] for total in self._sums] != [tile[:4] for tile in tiles]:
                self.core.fatal("argument.matmul-partial-sum")
            earlier = (
                [Sum(tiles[0], into)] if into and adding and tiles else self._sums if adding else [None] * len(tiles)
            )
            with self._working(fair=not adding, ends=False) as pipeline:
                self._sums = [pipeline.multiply(product, *pair, into=into) for pair in zip(tiles, earlier, strict=True)]
            self._link.hold(True)
            yield

    def _run_ahead(self, product: Product) -> Iterator[None]:
        problem = self.problem
        work, how = problem.sequence(self.results.start(self._link)), problem.store(0)
        with self._working() as pipeline:
            for i, (tile, place) in enumerate(work):
                if problem.wants(tile):
                    pipeline.store(pipeline.multiply(product, tile), place, 0, 0, how)
                size = place.pitch * (up(tile.width, SIDE) if place.fractal else tile.height)
                self.results.announce(self._link, Matrix(place.tensor, size), (1, size), i, len(work))
        for _ in work:
            yield

    def next_result(self, tensor: Tensor | None, wait: bool = True) -> Tensor:
        """Where the next asynchronous result lies in the workspace. A tensor in UB gets a copy."""
        return self.results.take(self._link, tensor, wait)

    def wait_for_result(self) -> None:
        """For the copy of a `next_result` that did not wait."""
        if not self.core.cube:
            self.core.flags.order(Pipe.MTE2, Pipe.V)

    def get_tensor_c(
        self, tensor: Tensor, atomic: int, dense: bool, copy: Tensor | None = None, sync: bool = True
    ) -> None:
        """Store the current tile at its place in C, or if `dense` at the start of `tensor`.

        `copy`, in UB, gets the start of `tensor` too.
        """
        self.require("enable_get_tensor_c", "get_tensor_c")
        if self.results:
            self.next_result(tensor)
            return
        if not self._link.computes:
            return
        self._current(False)
        problem, c, waits = self.problem, self._destination(tensor, atomic), sync or tensor.space is Space.UB
        with self._working(fair=False, ends=False) as pipeline:
            for i, total in enumerate(self._sums):
                tile, place = total.tile, c[i * problem.tiling.base_m * problem.tiling.base_n :]
                target, corner = (problem.target(place, tile), (0, 0)) if dense else (problem.target(c), tile[:2])
                self._check_room(tensor, target, corner[0] + tile.height, corner[1] + tile.width)
                pipeline.store(total, target, *corner, problem.store(atomic))
            if waits:
                self._link.reply()
        self._link.hold(False)
        if waits:
            self._collect(copy or tensor, c)

    def get_offset_c(self) -> MatrixOffset:
        """Of the current tile."""
        row, column, height, width, *_ = self._current(True)
        tiling, pitch = self.problem.tiling, self.problem.original[1]
        return MatrixOffset(row * pitch + column, row // tiling.base_m, column // tiling.base_n, height, width)

    def _current(self, synchronous: bool) -> Tile:
        if not self._turn:
            self.core.fatal("argument.matmul-no-tile", synchronous=synchronous)
        return self._turn[0]

    def _destination(self, tensor: Tensor, atomic: int) -> Tensor:
        if tensor.dtype is not (dtype := self.problem.kind.c.dtype):
            self.core.fatal("type.matmul-operand", tensor=tensor, holds=tensor.dtype, declared=dtype, result=True)
        if tensor.space is Space.GM:
            return tensor
        if atomic:
            self.core.error("argument.matmul-config", conflict="local-atomic")
        return self._link.mirror(tensor)

    def _check_room(self, tensor: Tensor, target: Matrix, rows: int, columns: int) -> None:
        needed = (rows - 1) * target.pitch + columns if not target.fractal else columns * rows
        if tensor.space is not Space.GM and needed > size_of(tensor):
            self.core.fault("local-overrun.matmul-result", needed=needed, tensor=tensor, size=size_of(tensor))

    def _collect(self, tensor: Tensor, image: Tensor) -> None:
        self._link.wait()
        if tensor.space is Space.UB:
            link.receive(self._link, tensor, Matrix(image, size_of(tensor)), 1, size_of(tensor))

    # All of C at once

    def iterate_all(self, tensor: Tensor, atomic: int, sync: bool, dense: bool, replies: bool, idle: bool) -> None:
        """`dense` stores tile after tile; as in the vendor's library, only in a mixed kernel.

        Without `sync`, `replies` lets a later `wait` wait for it. An `idle` request computes nothing.
        """
        problem, waits = self.problem, sync or tensor.space is Space.UB
        self._link.join()
        if not self._link.computes:
            if waits or replies:
                self._link.reply()
            if waits:
                self._link.wait()
            return
        idle &= self._link.by_message
        self._fresh |= idle
        start, c, how = self._begin("iterate_all"), self._destination(tensor, atomic), problem.store(atomic)
        with self._working() as pipeline:
            if idle:
                pass
            elif c.space is Space.L0C:
                self._into_l0c(pipeline, problem.product(start), c)
            elif dense and self._link.by_message:
                product = problem.product(start)
                for tile, place in problem.sequence(c):
                    if problem.wants(tile):
                        pipeline.store(pipeline.multiply(product, tile), place, 0, 0, how)
            else:
                self._check_room(tensor, target := problem.target(c), *problem.single[:2])
                self._whole(pipeline, problem.product(start), target, how)
            if waits or replies:
                self._link.reply()
        if waits:
            self._collect(tensor, c)

    def _into_l0c(self, pipeline: Pipeline, product: Product, c: Tensor) -> None:
        for tile in self.problem.tiles():
            pipeline.multiply(product, tile, into=c)
            c = c[up(tile.height, SIDE) * up(tile.width, SIDE) :]

    def _whole(self, pipeline: Pipeline, product: Product, c: Matrix, how: Store, adding: bool = False) -> None:
        for tile in filter(self.problem.wants, self.problem.tiles()):
            self._sums = [pipeline.multiply(product, tile, self._sums[0] if adding and self._sums else None)]
            pipeline.store(self._sums[0], c, tile.row, tile.column, how)

    def _each(self, pipeline: Pipeline, work: list[tuple[list[Product], Matrix]], atomic: int, adding: bool) -> None:
        """The products of a group are added up in GM, atomically, to whatever is there."""
        for products, target in work:
            for product in products:
                self._whole(pipeline, product, target, self.problem.store(atomic or len(products) > 1), adding)

    def iterate_batch(self, tensor: Tensor, batch: Batch, adding: bool, atomic: int, sync: bool, replies: bool) -> None:
        """As `iterate_all`, for each product of a batch."""
        if not self._link.computes:
            self._link.join()
            return
        problem, start, c = self.problem, self._begin("iterate_batch"), self._destination(tensor, atomic)
        work, waits = list(problem.batch(start, c, batch)), sync or tensor.space is Space.UB
        self._check_room(tensor, Matrix(c, problem.single[1]), len(work) * problem.single[0], problem.single[1])
        with self._working() as pipeline:
            self._each(pipeline, work, atomic, adding)
            if waits or replies:
                self._link.reply()
        if waits:
            self._collect(tensor, c)

    def iterate_n_batch(self, count: int, batch: Batch, adding: bool, atomic: int, sync: bool, replies: bool) -> None:
        """`count` batches, one after another, into the workspace. With `replies`, there is one for them all."""
        if not self._link.computes:
            return
        problem, start, workspace = self.problem, self._begin("iterate_n_batch"), self.results.start(self._link)
        if not self.config.is_n_batch:
            self.core.fault("argument.matmul-not-n-batch")
        turns = [list(problem.batch(start, workspace, batch, turn)) for turn in range(count)]
        with self._working() as pipeline:
            for turn, work in enumerate(turns):
                self._each(pipeline, work, atomic, adding)
                first, (m, n, _) = work[0][1], problem.single
                n = up(n, problem.unit)
                side_by_side = first.pitch > n and not first.fractal
                shape = (m, len(work) * n) if side_by_side else (1, len(work) * m * n)
                if not (sync or replies):
                    self.results.announce(
                        self._link, first if side_by_side else Matrix(first.tensor, shape[1]), shape, turn, len(turns)
                    )
            if sync or replies:
                self._link.reply()
        if sync:
            self._link.wait()
