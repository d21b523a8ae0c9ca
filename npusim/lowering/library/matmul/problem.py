"""What a Matmul has been told so far: its sizes and tensors, and the tiles that follow from them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from operator import index
from typing import Any

from npusim.isa.machine import BLOCK, Space
from npusim.lowering.core import Core
from npusim.lowering.dtypes import uint64
from npusim.lowering.enums import BatchMode, LayoutMode, ScheduleType, TPosition
from npusim.lowering.library.matmul import batches, cuts, rules
from npusim.lowering.library.matmul.batches import Axes, Batch
from npusim.lowering.library.matmul.configs import CubeTiling, Form, Format, Kind, Policy
from npusim.lowering.library.matmul.matrices import SIDE, WIDEST, Factor, Matrix, Part, bytes_in, c0_of, padded, up
from npusim.lowering.library.matmul.pipeline import Product, Store, Tile
from npusim.lowering.tensors import Tensor


@dataclass
class Operand:
    """A or B."""

    name: str
    form: Form
    source: Any = None
    """A tensor in GM or L1, or a number."""
    transposed: bool = False
    fetcher: Callable[[Tensor, Part], None] | None = None


class Problem:
    """Of one object."""

    def __init__(self, core: Core, kind: Kind) -> None:
        self.core, self.kind, self.config = core, kind, kind.config
        self.report(rules.of_kind(kind))
        self.a, self.b = Operand("a", kind.a), Operand("b", kind.b)
        self.bias: Tensor | None = None
        self.indices: Tensor | None = None
        self.scale: int | Tensor | None = None
        self.storer: Callable[..., None] | None = None
        self._tiling: CubeTiling | None = None
        self.single = 0, 0, 0
        self.original: tuple[int, ...] = (0,) * 5
        self.unit = BLOCK // kind.c.dtype.sizeof() if kind.c.format is Format.ND_ALIGN else 1
        """What the rows of C are rounded up to."""

    def report(self, breaches: Iterable[rules.Breach]) -> None:
        """As faults of the current call."""
        for how, rule, fields in breaches:
            getattr(self.core, how)(rule, **fields)

    @property
    def tiling(self) -> CubeTiling:
        """There must be one by now."""
        if self._tiling is None:
            self.core.fatal("argument.matmul-no-tiling")
        return self._tiling

    def set_tiling(self, t: CubeTiling) -> None:
        """It also resets the sizes."""
        self.report(rules.of_tiling(t, self.kind, self.core.chip.memory, self.core.chip.vector_cores))
        self._tiling = t
        self.single = t.single_core_m, t.single_core_n, t.single_core_k
        self.original = t.m, t.n, t.k_a, t.k_b, 0

    def tiles(self) -> list[Tile]:
        """In the order of `iterate`: along one axis first, by groups of `step_*` tiles of the other."""
        t, (m, n, k) = self.tiling, self.single
        rows, columns = range(0, m, t.base_m), range(0, n, t.base_n)
        if cuts.goes_down_first(t, self.kind):
            corners = [(row, column) for group in _groups(columns, t.step_n) for row in rows for column in group]
        else:
            corners = [(row, column) for group in _groups(rows, t.step_m) for column in columns for row in group]
        depth = t.base_k if self.config.is_partial_output else max(k, 1)
        return [
            Tile(row, column, min(t.base_m, m - row), min(t.base_n, n - column), first, min(depth, k - first))
            for row, column in corners
            for first in range(0, k, depth)
        ]

    def turns(self) -> list[list[Tile]]:
        """The tiles of each `iterate`: one, or with the outer product, two that lie side by side."""
        turns: list[list[Tile]] = []
        axis, in_pairs = not cuts.goes_down_first(self.tiling, self.kind), self.config.schedule_type
        for tile in self.tiles():
            if in_pairs == ScheduleType.OUTER_PRODUCT and turns and [tile[axis]] == [t[axis] for t in turns[-1]]:
                turns[-1].append(tile)
            else:
                turns.append([tile])
        return turns

    def wants(self, tile: Tile) -> bool:
        """A triangular policy leaves out the tiles on one side of the diagonal."""
        ahead = tile.column // self.tiling.base_n - tile.row // self.tiling.base_m
        return {Policy.UPPER_TRIANGLE: ahead >= 0, Policy.LOWER_TRIANGLE: ahead <= 0}.get(self.kind.policy, True)

    def product(self, start: int, sizes: tuple[int, ...] | None = None) -> Product:
        """The library has L1 from byte `start`. `sizes` are M, N and the K of A and of B, of the whole matrices."""
        (m, n, k_a, k_b, *_), memory = sizes or self.original, self.core.chip.memory
        a = self._factor(self.a, self.single[0], m, k_a, self.a.transposed)
        b = self._factor(self.b, self.single[1], n, k_b, not self.b.transposed)
        cut = cuts.cut_of(self.tiling, self.kind, (a.turned, b.turned), self.single[2], memory)
        bias = self.bias.dtype if self.bias else None
        rows = [bias] if bias else []
        rows += [uint64] * (isinstance(self.scale, Tensor) and self.scale.space is Space.GM)
        given = [x.source for x in (self.a, self.b) if isinstance(x.source, Tensor) and x.source.space is Space.L1]
        end = min([memory["L1"], *(x.view.buffer.start for x in given if x.view.buffer.position == TPosition.TSCM)])
        self.report(rules.of_product(cut, self.single, rows, bias, end - start, memory["BT"]))
        return Product(a, b, self.bias, self.single, cut, self.unit)

    def _factor(self, operand: Operand, outer: int, whole: int, k: int, turned: bool) -> Factor:
        core, (name, form), dtype = self.core, (operand.name, operand.form), operand.form.dtype
        if operand.source is None:
            core.fatal("argument.matmul-no-factor", matrix=name)
        if not isinstance(operand.source, Tensor):
            return Factor(dtype, operand.source, False)
        is_given = operand.source.space is Space.L1
        if turned and dtype.bitwidth == 32 and (is_given or operand.fetcher):
            core.refuse("matmul-turned-in-l1")
        if form.space is Space.UB or (is_given and not (self.config.in_bulk and self.config.single_core_m)):
            whole, k = outer, self.single[2]  # on the chip there is only this core's part
        if is_given:
            return Factor(dtype, Matrix(operand.source, padded(dtype, turned, whole, k)[turned]), turned)
        indices = None
        if form.sparse:
            if self.indices is None:
                core.fatal("argument.matmul-no-indices")
            indices, k = Matrix(self.indices, up(whole, SIDE), True), k // 2
        rows, columns = (k, whole) if turned else (whole, k)
        if form.format is Format.NZ:
            if rows % SIDE or columns % c0_of(dtype):
                core.warn("fractal.matmul-operand", matrix=name, rows=rows, columns=columns, unit=c0_of(dtype))
            source = Matrix(operand.source, up(rows, SIDE), True)
        else:
            source = Matrix(operand.source, columns)
            if not operand.fetcher and form.format is Format.ND:
                used = (self.single[2], outer) if turned else (outer, self.single[2] >> form.sparse)
                self._check_rows(name, *used, columns, dtype.bitwidth)
        return Factor(dtype, source, turned, indices, operand.fetcher)

    def _check_rows(self, name: str, rows: int, length: int, pitch: int, bits: int) -> None:
        if bits == 4 and (pitch % 2 or length % 2):
            self.core.fatal("granularity.matmul-int4", matrix=name, length=length if length % 2 else pitch)
        if rows > 1 and length > pitch:
            self.core.warn("argument.matmul-pitch", matrix=name, length=length, pitch=pitch)
        if name != "c" and pitch > WIDEST << (bits == 4) and not self.config.intrinsics_check:
            self.core.error("argument.matmul-long-rows", matrix=name, pitch=pitch)

    def target(self, tensor: Tensor, tile: Tile | None = None) -> Matrix:
        """C; or given a tile, a matrix of just its size."""
        rows, columns = (tile.height, tile.width) if tile else (self.original[0], self.original[4] or self.original[1])
        if self.kind.c.format is Format.NZ:
            return Matrix(tensor, up(rows, SIDE if tile or self.config.is_enable_channel_split else 1), True)
        if not tile and not self.storer:
            self._check_rows("c", *self.single[:2], columns, tensor.dtype.bitwidth)
        return Matrix(tensor, up(columns, self.unit))

    def sequence(self, tensor: Tensor) -> list[tuple[Tile, Matrix]]:
        """Each tile, and its place if they are stored one after another, with room for a whole one each."""
        size = self.tiling.base_m * self.tiling.base_n
        return [(tile, self.target(tensor[i * size :], tile)) for i, tile in enumerate(self.tiles())]

    def store(self, atomic: Any) -> Store:
        """How the tiles are to leave L0C."""
        if index(atomic) not in range(4):
            self.core.fatal("argument.matmul-atomic", value=atomic)
        return Store(index(atomic), self.scale, bool(self.config.is_enable_channel_split), self.unit, self.storer)

    def batch(self, start: int, c: Tensor, batch: Batch, turn: int = 0) -> Iterator[tuple[list[Product], Matrix]]:
        """For each matrix of C in the `turn`-th batch: the products that add up to it, and where it lies."""
        (m, n, k), (counts, strides, dense), count = self.single, batch, max(batch.counts)
        if dense and (len(self.tiles()) > 1 or self.kind.c.layout in (LayoutMode.BSNGD, LayoutMode.SBNGD)):
            self.core.error("argument.matmul-config", conflict="dense-batch")
        if min(counts) < 1 or count % min(counts):
            self.core.fatal("argument.matmul-batches", counts=counts)
        whole, (a, b, axes) = self.product(start, (m, n, k, k)), (Axes.of(self.tiling, name) for name in "abc")
        layout, axes = self.kind.c.layout, axes._replace(d=up(axes.d, self.unit))
        group, sides = batches.summed(a, b, axes, self.kind.a.layout), ((a, b, self.a), (b, a, self.b))
        self._check_batch(whole, counts, self.core.chip.memory["L1"] - start)
        for (own, _, operand), factor in zip(sides, (whole.a, whole.b), strict=True):
            self._check_rows(operand.name, 1, 0, own.pitch(operand.form.layout) or 0, factor.dtype.bitwidth)

        def member(factor: Factor, side: int, number: int) -> Factor:
            own, other, operand = sides[side]
            layout, outer = operand.form.layout, (m, n)[side]
            factor = replace(factor, source=replace(factor.source, pitch=own.pitch(layout) or factor.source.pitch))
            size = outer * k
            if factor.source.fractal or factor.source.tensor.space is Space.L1:
                size = factor.source.pitch * up(outer if factor.turned else k, c0_of(factor.dtype))
            number = batches.source_of(number, own, other, layout, count // counts[side])
            return factor.shifted(own.offset(layout, number, strides[side] or size))

        for first in range(turn * count, (turn + 1) * count, group):
            number = first // group
            bias = whole.bias and whole.bias[number * n * bool(self.config.is_bias_batch) :]
            members = range(first, min(first + group, (turn + 1) * count))
            products = [replace(whole, a=member(whole.a, 0, i), b=member(whole.b, 1, i), bias=bias) for i in members]
            target = self.target(c, None if self.kind.c.format is Format.NZ and not dense else Tile(0, 0, m, n, 0, k))
            size = m * (up(n, SIDE) if target.fractal else target.pitch)
            yield (
                products,
                Matrix(c[axes.offset(layout, number, size) :], axes.pitch(layout) or target.pitch, target.fractal),
            )

    def _check_batch(self, whole: Product, counts: tuple[int, int], room: int) -> None:
        """The vendor's library brings a whole batch to L1 at once, or one product of it, as its mode says."""
        mode, factors = self.config.batch_mode, zip((whole.a, whole.b), (self.a, self.b), self.single, strict=False)
        sizes = [
            bytes_in(x.dtype, x.turned, outer, self.single[2]) * (operand.form.space is not Space.L1)
            for x, operand, outer in factors
        ]
        single = sum(sizes)
        needed = single if mode == BatchMode.BATCH_LARGE_THAN_L1 else sizes[0] * counts[0] + sizes[1] * counts[1]
        if needed > room and mode != BatchMode.SINGLE_LARGE_THAN_L1:
            better = "BATCH_LARGE_THAN_L1" if single <= room else "SINGLE_LARGE_THAN_L1"
            is_normal = self.kind.a.layout == LayoutMode.NORMAL
            self.core.error("capacity.matmul-batch", needed=needed, room=room, better=better if is_normal else None)


def _groups(starts: range, size: int) -> list[range]:
    return [starts[i : i + max(size, 1)] for i in range(0, len(starts), max(size, 1))]
