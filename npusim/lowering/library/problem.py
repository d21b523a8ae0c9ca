"""What a Matmul has been told so far: its types, sizes and tensors, and the tiles that follow from them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from operator import index
from typing import Any

from npusim.lowering.core import Core
from npusim.lowering.enums import CubeFormat, IterateOrder
from npusim.lowering.library import batches
from npusim.lowering.library.batches import Axes
from npusim.lowering.library.configs import CubeTiling, MatmulConfig, MatmulType
from npusim.lowering.library.matrices import SIDE, Factor, Matrix, square_of, up
from npusim.lowering.library.pipeline import Cut, Product, Store, Tile
from npusim.lowering.tensors import Tensor


@dataclass
class Operand:
    type: MatmulType
    source: Any = None
    """A tensor in GM, or a number."""
    transposed: bool = False


class Problem:
    def __init__(self, core: Core, types: tuple[MatmulType, MatmulType, MatmulType], config: MatmulConfig) -> None:
        self.core, self.config = core, config
        self.a, self.b, self.c = map(Operand, types)
        self.bias: Tensor | None = None
        self.scale: int | Tensor | None = None
        self._tiling: CubeTiling | None = None
        self.single = 0, 0, 0
        self.original: tuple[int, ...] = (0,) * 5

    @property
    def tiling(self) -> CubeTiling:
        if self._tiling is None:
            self.core.fatal("argument.matmul-no-tiling")
        return self._tiling

    def set_tiling(self, fields: Mapping[str, int]) -> None:
        """From the fields of a TCubeTiling."""
        sizes = {name: index(value) for name, value in fields.items()}
        for name in ("base_m", "base_n", "base_k", "single_core_m", "single_core_n", "single_core_k"):
            if sizes[name] <= 0:
                self.core.fatal("argument.matmul-tiling", field=name, value=sizes[name])
        t = self._tiling = CubeTiling(**sizes)
        self.single = t.single_core_m, t.single_core_n, t.single_core_k
        self.original = t.m, t.n, t.k_a, t.k_b, 0

    def tiles(self) -> list[Tile]:
        """In the order of `iterate`: along one axis first, by groups of `step_*` tiles of the other."""
        t, (m, n, k) = self.tiling, self.single
        rows, columns = range(0, m, t.base_m), range(0, n, t.base_n)
        order = self.config.iterate_order
        if (t.iterate_order if order in (IterateOrder.UNDEF, None) else order) == IterateOrder.ORDER_M:
            corners = [(row, column) for group in _groups(columns, t.step_n) for row in rows for column in group]
        else:
            corners = [(row, column) for group in _groups(rows, t.step_m) for column in columns for row in group]
        depth = t.base_k if self.config.is_partial_output else max(k, 1)
        return [
            Tile(row, column, min(t.base_m, m - row), min(t.base_n, n - column), first, min(depth, k - first))
            for row, column in corners
            for first in range(0, k, depth)
        ]

    def product(self, sizes: tuple[int, ...] | None = None) -> Product:
        """`sizes` are M, N and the K of A and of B, of the whole matrices."""
        t, (m, n, k_a, k_b, *_) = self.tiling, sizes or self.original
        a, b = (
            self._factor(self.a, "a", m, k_a, self.a.transposed),
            self._factor(self.b, "b", n, k_b, not self.b.transposed),
        )
        steps = max(t.step_k_a, 1), max(t.step_k_b, 1)
        doubled = t.depth_a1 >= 2 * steps[0], t.depth_b1 >= 2 * steps[1]
        step = up(t.base_k, square_of(a.dtype)) if a.turned or b.turned else up(t.base_k, 32 // a.dtype.sizeof())
        return Product(a, b, self.bias, Cut(t.base_m, t.base_n, step, steps, doubled))

    def _factor(self, operand: Operand, name: str, outer: int, k: int, turned: bool) -> Factor:
        dtype = operand.type.dtype
        if operand.source is None:
            self.core.fatal("argument.matmul-no-factor", matrix=name)
        if not isinstance(operand.source, Tensor):
            return Factor(dtype, operand.source, False)
        if operand.type.format == CubeFormat.NZ:
            return Factor(
                dtype, Matrix(operand.source, up(k, square_of(dtype)) if turned else up(outer, SIDE), True), turned
            )
        return Factor(dtype, Matrix(operand.source, outer if turned else k), turned)

    def target(self, tensor: Tensor, tile: Tile | None = None) -> Matrix:
        """C; or given a tile, a matrix of just its size."""
        rows, columns = (tile.height, tile.width) if tile else (self.original[0], self.original[4] or self.original[1])
        fractal = self.c.type.format == CubeFormat.NZ
        return Matrix(tensor, rows if fractal else columns, fractal)

    def sequence(self, tensor: Tensor) -> list[tuple[Tile, Matrix]]:
        """Each tile, and its place if they are stored one after another, with room for a whole one each."""
        size = self.tiling.base_m * self.tiling.base_n
        return [(tile, self.target(tensor[i * size :], tile)) for i, tile in enumerate(self.tiles())]

    def store(self, atomic: Any) -> Store:
        if index(atomic) not in range(4):
            self.core.fatal("argument.matmul-atomic", value=atomic)
        return Store(index(atomic), self.scale, bool(self.config.is_enable_channel_split))

    def batch(
        self, c: Tensor, counts: tuple[int, int], strides: tuple[int, int], turn: int = 0
    ) -> Iterator[tuple[list[Product], Matrix]]:
        """For each matrix of C in the `turn`-th batch: the products that add up to it, and where it lies."""
        (m, n, k), count = self.single, max(counts)
        if min(counts) < 1 or count % min(counts):
            self.core.fatal("argument.matmul-batches", counts=counts)
        whole, (a, b, axes) = self.product((m, n, k, k)), (Axes.of(self.tiling, name) for name in "abc")
        layout = self.c.type.layout
        group = batches.summed(a, b, axes, self.a.type.layout)

        def member(factor: Factor, side: int, number: int) -> Factor:
            own, other, kind = ((a, b, self.a.type), (b, a, self.b.type))[side]
            factor = replace(factor, source=replace(factor.source, pitch=own.pitch(kind.layout) or factor.source.pitch))
            outer = (m, n)[side]
            stride = strides[side] or (factor.elements(outer, k) if factor.source.fractal else outer * k)
            number = batches.source_of(number, own, other, kind.layout, count // counts[side])
            return factor.shifted(own.offset(kind.layout, number, stride))

        for first in range(turn * count, (turn + 1) * count, group):
            number = first // group
            bias = whole.bias and whole.bias[number * n * bool(self.config.is_bias_batch) :]
            members = range(first, min(first + group, (turn + 1) * count))
            products = [Product(member(whole.a, 0, i), member(whole.b, 1, i), bias, whole.cut) for i in members]
            target = self.target(c, Tile(0, 0, m, n, 0, k))
            size = up(n, SIDE) * m if target.fractal else m * n
            yield (
                products,
                Matrix(c[axes.offset(layout, number, size) :], axes.pitch(layout) or target.pitch, target.fractal),
            )


def _groups(starts: range, size: int) -> list[range]:
    return [starts[i : i + max(size, 1)] for i in range(0, len(starts), max(size, 1))]
