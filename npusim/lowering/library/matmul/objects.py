"""Matmul: C = A B + bias, tile by tile. In a mixed kernel the vector cores call it, and their cube core does it."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from operator import index
from typing import NamedTuple

from npusim.isa.machine import COUNTER_LIMIT, Pipe, Space
from npusim.lowering import mmad
from npusim.lowering.buffers import reinterpret
from npusim.lowering.core import Core
from npusim.lowering.dtypes import FLOATS, int32, uint64
from npusim.lowering.enums import IterateMode, LayoutMode
from npusim.lowering.fields import converted
from npusim.lowering.library.matmul import link
from npusim.lowering.library.matmul.batches import Batch
from npusim.lowering.library.matmul.configs import CubeTiling, Kind
from npusim.lowering.library.matmul.link import Absent, Client, Link, Paired, Service
from npusim.lowering.library.matmul.matrices import SIDE, Matrix, up
from npusim.lowering.library.matmul.pipeline import Pipeline, Product, Store, Sum, Tile
from npusim.lowering.library.matmul.problem import Operand, Problem
from npusim.lowering.numbers import Number
from npusim.lowering.tensors import Tensor, size_of

MOST_OBJECTS = 4
MODES = {
    "iterate": IterateMode.ITERATE_MODE_NORMAL,
    "iterate_all": IterateMode.ITERATE_MODE_ALL,
    "iterate_batch": IterateMode.ITERATE_MODE_BATCH,
    "iterate_n_batch": IterateMode.ITERATE_MODE_N_BATCH,
}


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


def register(core: Core, workspace: Tensor | None, objects: Sequence[tuple["Matmul", CubeTiling | None]]) -> bool:
    """In a mixed kernel, the cube core serves its vector cores until they have left, and then this returns True."""
    grid, kinds = core.launch.grid, [matmul.problem.kind for matmul, _ in objects]
    if not grid.cubes_per_block:
        core.fatal("argument.matmul-without-cube")
    if len(objects) > MOST_OBJECTS:
        core.fatal("argument.matmul-objects", count=len(objects), most=MOST_OBJECTS)
    modes = {(bool(kind.config.enable_mix_dual_master), kind.a.shared and kind.b.shared) for kind in kinds}
    if grid.vectors_per_block and len(modes) > 1:
        core.fatal("argument.matmul-config", conflict="mixed-modes")
    dual_master, together = min(modes)
    if not grid.vectors_per_block or dual_master:
        if grid.vectors_per_block > 1 and not together:
            core.fatal("argument.matmul-config", conflict="dual-master")
        for number, (matmul, tiling) in enumerate(objects):
            matmul.link = Paired(core, number) if grid.vectors_per_block else Link(core)
            if tiling:
                matmul.start(tiling)
        return False
    if core.cube:
        core.library[Matmul] = objects
        link.serve(core)
        for matmul, _ in objects:
            matmul.link = Absent(core)
        return True
    if Service not in core.library:
        core.library[Service] = Service(core, workspace or core.fatal("argument.matmul-no-system-workspace"))
        core.at_exit.append(lambda: leave(core))
    service = core.library[Service]
    if Matmul not in service.cube.library:  # it has greeted early: let it register too, if it ever will
        core.launch.scheduler.pause()
    served = service.cube.library.get(Matmul, objects) if not service.clients else objects
    for (matmul, own), (twin, tiling) in zip(objects, served if len(served) == len(objects) else objects, strict=True):
        matmul.link = Client(service, together)
        matmul.meet(twin)
        if tiling := tiling or own:  # the cube core's is the one that counts
            matmul.start(tiling)
    return False


def leave(core: Core) -> None:
    """A vector core needs its cube core no longer."""
    if service := core.library.pop(Service, None):
        service.leave()


class Matmul:
    """One core's object. `problem` holds what it has been told. A `direct` one is not registered: it is the cube's."""

    def __init__(self, core: Core, kind: Kind, direct: bool = False) -> None:
        self.core, self.problem, self.config = core, Problem(core, kind), kind.config
        self.link: Link | None = (Link if core.cube else Absent)(core) if direct else None
        self.batches = 1, 1
        """The counts of a batch on the cube core itself."""
        self._workspace: Tensor | None = None
        self._sums: list[Sum] = []
        self._turn: list[Tile] = []
        self._turns: Iterator[None] | None = None
        """What is left of the product that `iterate` has started. None until the operands are set again."""
        self._options: tuple[bool, Tensor | None] = False, None
        self._results: deque[Result] = deque()
        self._fresh = False
        self._unsent: set[str] = set()
        self._lost: set[str] = set()

    @property
    def _link(self) -> Link:
        if self.link is None:
            self.core.fatal("argument.matmul-unregistered")
        return self.link

    @property
    def cube(self) -> Core:
        """The core that does its work."""
        return self._link.cube

    def meet(self, twin: "Matmul") -> None:
        """A vector core's object is registered, and `twin` is the same object on the cube core."""

    def set_batch_num(self, a: int, b: int) -> None:
        """For a batch on the cube core itself."""
        self.batches = index(a), index(b)

    def start(self, tiling: CubeTiling) -> None:
        """Take a tiling. Buffers that the author lays out later lie above the part of L1 and L0C that it names."""
        core, self._workspace = self.core, None
        self.problem.set_tiling(tiling)
        is_plain = self.problem.kind.a.layout == LayoutMode.NORMAL
        self.batches = (tiling.a_layout_info_b, tiling.b_layout_info_b) if is_plain else (tiling.batch_num,) * 2
        if core.cube and core.layout:
            in_l1, in_l0c = Pipeline.of(core).starts
            own_sums = self.problem.kind.c.space is Space.L0C
            for space, end in ((Space.L1, in_l1 + tiling.share_l1_size), (Space.L0C, in_l0c + tiling.share_l0c_size)):
                if not (own_sums and space is Space.L0C):
                    core.layout.next[space] = max(core.layout.next[space], end)

    def init(self, tiling: CubeTiling) -> None:
        """Another tiling, or the first."""
        self.require("enable_init", "init")
        self.start(tiling)

    def wait(self) -> None:
        """For an asynchronous call that was asked to reply."""
        self._link.wait()

    def end(self) -> None:
        """After the last product, and before another object's first."""
        self._link.hold(False)
        if self.core.cube and self._link.computes:
            Pipeline.of(self.core).end()

    def require(self, option: str, call: str) -> None:
        """The cube core drops the messages whose code its configuration leaves out."""
        if self.link and self.link.by_message and not getattr(self.config, option):
            self.core.error("argument.matmul-left-out", call=call, option=option)

    def _told(self, call: str) -> None:
        self._unsent.add(call)
        self._lost.discard(call)

    # What to multiply

    def set_factor(self, operand: Operand, source: Tensor | Number, transpose: bool) -> None:
        """A tensor in GM, UB or L1, or a number that stands for every element."""
        dtype = operand.form.dtype
        if transpose and not operand.form.is_trans:
            self.core.fault("argument.matmul-transpose")
        if transpose and operand.name == "a" and dtype.bitwidth == 4:
            self.core.fatal("argument.matmul-config", conflict="turned-int4")
        if isinstance(source, Tensor) and source.dtype is not dtype:
            self.core.fatal("type.matmul-operand", tensor=source, holds=source.dtype, declared=dtype, result=False)
        operand.source = (
            link.send(self._link, source) if isinstance(source, Tensor) else converted(self.core, source, dtype)
        )
        operand.transposed, self._fresh = bool(transpose), True
        self._told(f"set_tensor_{operand.name}")

    def set_bias(self, tensor: Tensor) -> None:
        """A value for each column of C."""
        factors = self.problem.kind.a.dtype
        if tensor.dtype.is_float() != factors.is_float() or tensor.dtype not in (*FLOATS, int32):
            self.core.fatal("type.matmul-bias", bias=tensor.dtype, factors=factors)
        if tensor.space not in (Space.GM, Space.UB):
            self.core.fatal("argument.matmul-memory", tensor=tensor, space=tensor.space)
        if not self.config.enable_set_bias:
            self.core.error("argument.matmul-left-out", call="set_bias", option="enable_set_bias")
            return
        if not self.problem.tiling.is_bias:
            self.core.error("argument.matmul-no-room-for-bias")
        if self.config.is_partial_output:
            self.core.fatal("argument.matmul-config", conflict="partial-output")
        self.problem.bias = link.send(self._link, tensor)
        self._fresh |= not self._link.by_message
        self._told("set_bias")

    def disable_bias(self) -> None:
        """Later products have none."""
        self.problem.bias = None
        self._lost.discard("set_bias")

    def set_quant_scalar(self, word: int) -> None:
        """The bits of a float32 scale, in Fixpipe's quantisation word."""
        self.require("enable_quant_vector", "set_quant_scalar")
        self.problem.scale = index(word) % (1 << 64)

    def set_quant_vector(self, words: Tensor) -> None:
        """Such a word for each column."""
        if words.dtype.bitwidth != 64:
            self.core.fatal("type.matmul-scales", tensor=words, holds=words.dtype)
        self.require("enable_quant_vector", "set_quant_vector")
        self.problem.scale = reinterpret(self.core, link.send(self._link, words), uint64, named=False)

    def set_sparse_index(self, indices: Tensor) -> None:
        """Two bits for each element that B has kept, in fractals."""
        if not self.problem.kind.b.sparse or self._link.by_message:
            self.core.fatal("argument.matmul-config", conflict="indices")
        self.problem.indices = indices[0:]

    def set_tail(self, *sizes: int) -> None:
        """This core's M, N and K, where they are not the tiling's; -1 keeps one."""
        m, n, k = (old if new == -1 else index(new) for old, new in zip(self.problem.single, sizes, strict=True))
        if (m, n, k) != self.problem.single:
            self.require("enable_set_tail", "set_tail")
            self._told("set_tail")
        elif "set_tail" in self._lost:
            self._told("set_tail")
        self.problem.single = m, n, k

    def set_org_shape(self, *sizes: int) -> None:
        """M, N, the K of A and of B, and the N of C or 0: those of the whole matrices."""
        if (given := tuple(map(index, sizes))) != self.problem.original:
            self.require("enable_set_org_shape", "set_org_shape")
        self.problem.original = given
        if self.link and self.link.by_message:  # its message takes the place of the one that was being put together
            self._lost, self._unsent = self._lost | self._unsent, set()

    def set_workspace(self, workspace: Tensor) -> None:
        """Where asynchronous calls leave their results."""
        self._workspace = reinterpret(self.core, workspace, self.problem.kind.c.dtype, named=False)

    def set_hf32(self, on: bool, ties_to_zero: bool) -> None:
        """On the cube core."""
        if self._link.computes:
            with self._link.request(fair=False) as pipeline:
                mmad.set_hf32_mode(pipeline.core, on)
                mmad.set_hf32_trans_mode(pipeline.core, ties_to_zero)

    def _begin(self, call: str) -> int:
        """A product starts. Returns the first byte of L1 that it may use."""
        core, by_message = self.core, self._link.by_message
        if not self._fresh and (by_message or call == "iterate_all"):
            self.problem.product(0)  # it may lack more than that
            core.error("argument.matmul-spent", call=call)
        if by_message and not self.config.iterate_mode & MODES[call]:
            core.error("argument.matmul-left-out", call=call, option="iterate_mode")
        if self._lost:
            core.error("argument.matmul-late-shape", calls=sorted(self._lost))
        if by_message and "set_bias" not in self._unsent | self._lost:
            self.problem.bias = None  # each message says whether there is one
        if self.config.is_partial_output and call != "iterate":
            core.fatal("argument.matmul-config", conflict="partial-output")
        self._fresh, self._turns, self._unsent, self._lost = False, None, set(), set()
        return Pipeline.of(self._link.cube).starts[0]

    @contextmanager
    def _working(self, fair: bool = True, ends: bool = True) -> Iterator[Pipeline]:
        """A request. A cube core that serves others `ends` each whole product by itself."""
        with self._link.request(fair=fair) as pipeline:
            is_direct = type(self._link) is Link
            if is_direct and pipeline.user not in (None, self):
                self.core.warn("race.matmul-no-end")
            pipeline.user = self
            yield pipeline
            if ends and not is_direct:
                pipeline.end()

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
        work, how = problem.sequence(self._start_ahead()), problem.store(0)
        with self._working() as pipeline:
            for i, (tile, place) in enumerate(work):
                if problem.wants(tile):
                    pipeline.store(pipeline.multiply(product, tile), place, 0, 0, how)
                size = place.pitch * (up(tile.width, SIDE) if place.fractal else tile.height)
                self._announce(Matrix(place.tensor, size), (1, size), i, len(work))
        for _ in work:
            yield

    def _start_ahead(self) -> Tensor:
        if self._workspace is None:
            self.core.fatal("argument.matmul-no-workspace")
        self._link.wait(0)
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
            if tensor.space is not Space.UB:
                self.core.fatal("argument.matmul-result-in-gm")
            link.receive(self._link, tensor, result.matrix, result.rows, min(result.columns, size_of(tensor)), wait)
        return result.matrix.tensor

    def result_size(self) -> int:
        """The elements of the next one."""
        return self._results[0].rows * self._results[0].columns if self._results else 0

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
        if self._results:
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
        problem, start, workspace = self.problem, self._begin("iterate_n_batch"), self._start_ahead()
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
                    self._announce(first if side_by_side else Matrix(first.tensor, shape[1]), shape, turn, len(turns))
            if sync or replies:
                self._link.reply()
        if sync:
            self._link.wait()
