"""The cube core's side of a Matmul: one tile of C at a time, from GM to GM."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from npusim.isa.machine import BLOCK, Pipe, Space
from npusim.isa.records import Function, Quant
from npusim.lowering import atomics, copies, mmad
from npusim.lowering.buffers import reinterpret
from npusim.lowering.core import Core
from npusim.lowering.dtypes import DataType, float32, uint32, uint64
from npusim.lowering.enums import CO2Layout, QuantModes, TPosition
from npusim.lowering.fixpipe import CONVERSIONS, fixpipe
from npusim.lowering.library import matrices
from npusim.lowering.library.matrices import SIDE, Factor, Matrix, Panel, up
from npusim.lowering.library.slots import Slots
from npusim.lowering.mmad import ACCUMULATORS
from npusim.lowering.params import FixpipeParamsV220, MmadParams, Nd2NzParams
from npusim.lowering.tensors import Tensor

VECTORS = 8192  # bytes of L1 for the bias, and twice that for the scales
ATOMICS = (None, Function.ADD, Function.MAX, Function.MIN)


class Cut(NamedTuple):
    """The sizes of one Mmad; then for A and for B, how much of K goes to L1 at once, and whether in two buffers."""

    m: int
    n: int
    k: int
    depths: tuple[int, int]
    doubled: tuple[bool, bool]


class Tile(NamedTuple):
    row: int
    column: int
    height: int
    width: int
    first_k: int
    k: int


@dataclass(frozen=True)
class Product:
    a: Factor
    b: Factor
    bias: Tensor | None
    cut: Cut


@dataclass(eq=False)
class Sum:
    """A tile of C in L0C."""

    tile: Tile
    tensor: Tensor | None = None


@dataclass(frozen=True)
class Store:
    """How a tile leaves L0C. `scale` is a quantisation word, or a tensor with one for each column of C."""

    atomic: int
    scale: int | Tensor | None
    split_channels: bool


class Pipeline:
    def __init__(self, core: Core) -> None:
        self.core, memory = core, core.chip.memory
        start = max((buffer.end for buffer in core.buffers if buffer.space == Space.L1), default=0)
        share = (memory["L1"] - start - 4 * VECTORS) // 2 // 1024 * 1024
        into_l1, into_l0 = (Pipe.MTE2, Pipe.MTE1), (Pipe.MTE1, Pipe.M)
        self.l1 = (
            Slots(core, "A", TPosition.A1, start, share, into_l1),
            Slots(core, "B", TPosition.B1, start + share, share, into_l1),
        )
        start += 2 * share
        self.bias = Slots(core, "bias", TPosition.C1, start, VECTORS, into_l1)
        self.scales = Slots(core, "scales", TPosition.C1, start + VECTORS, 2 * VECTORS, (Pipe.MTE2, Pipe.FIX))
        self.l0 = (
            Slots(core, "A", TPosition.A2, 0, memory["L0A"], into_l0),
            Slots(core, "B", TPosition.B2, 0, memory["L0B"], into_l0),
        )
        self.table = Slots(core, "bias", TPosition.C2, 0, memory["BT"], into_l0)
        self.sums = Slots(core, "C", TPosition.CO1, 0, memory["L0C"], (Pipe.M, Pipe.FIX))

    def multiply(self, product: Product, tile: Tile, onto: Sum | None = None) -> Sum:
        """Work out a tile, or add it to an earlier one."""
        a, b, cut = product.a, product.b, product.cut
        if onto:
            self._require(onto)
        total = onto or Sum(tile)
        columns = b.padded(cut.n, 1)[0]
        total.tensor = self.sums.take(ACCUMULATORS[a.dtype], up(cut.m, SIDE) * columns, total)
        table = self._load_bias(product.bias[tile.column :], tile.width, columns) if product.bias and not onto else None
        # With one row the cube would read A as a vector; and a turned int8 B has whole squares.
        m, n = max(tile.height, 2), b.padded(tile.width, 1)[0] if b.turned and b.dtype.bitwidth == 8 else tile.width
        steps = list(_steps(a, tile.k, cut.k))
        lefts, rights = self._feed(0, product, tile, steps), self._feed(1, product, tile, steps)
        for (first, k), left, right in zip(steps, lefts, rights, strict=True):
            self.l0[0].hand_over()
            if first == 0 or (m // SIDE) * (n // SIDE) < 10:  # the cube orders larger products itself
                self.core.flags.barrier(Pipe.M)
            params = MmadParams(m, n, k, cmatrix_init_val=not (first or onto or table))
            if table and not first:
                mmad.mmad(self.core, total.tensor, left, right, params, table)
                self.table.release(table)
            else:
                mmad.mmad(self.core, total.tensor, left, right, params)
            self.l0[0].release(left)
            self.l0[1].release(right)
        return total

    def _feed(self, side: int, product: Product, tile: Tile, steps: list[tuple[int, int]]) -> Iterator[Tensor]:
        """A or B in L0, for each step along K. A panel that is still in L1 is not fetched again."""
        factor, cut, l1, l0 = (product.a, product.b)[side], product.cut, self.l1[side], self.l0[side]
        first, outer, base = (tile.column, tile.width, cut.n) if side else (tile.row, tile.height, cut.m)
        room = l1.size // (2 * factor.elements(base, cut.k) * factor.dtype.sizeof())
        depth = cut.k * max(1, min(cut.depths[side], room))
        for start in range(0, tile.k, depth):
            key = factor, first, outer, tile.first_k + start, min(depth, tile.k - start)
            held, was_whole = l1.holds(key), l1.whole
            tensor = l1.take(factor.dtype, factor.elements(base, depth), key, cut.doubled[side])
            panel = Panel(factor, tensor, outer, key[-1])
            if not held or was_whole != l1.whole:
                matrices.fetch(self.core, panel, first, tile.first_k + start)
                l1.hand_over()
            inside = [(offset - start, k) for offset, k in steps if start <= offset < start + depth]
            for offset, k in inside:
                dst = l0.take(factor.dtype, factor.elements(base, cut.k))
                matrices.unpack(self.core, dst, panel, offset, k, side == 0)
                if offset == inside[-1][0]:
                    l1.release(tensor)
                yield dst

    def _load_bias(self, bias: Tensor, width: int, base: int) -> Tensor:
        unit = 64 // bias.dtype.sizeof()
        staged = self.bias.take(bias.dtype, up(base, unit), double=False)
        _load_vector(self.core, staged, bias, width)
        self.bias.hand_over()
        table = self.table.take(float32 if bias.dtype.is_float() else bias.dtype, up(base, unit), double=False)
        copies.copy_count(self.core, table, staged, up(width, unit))
        self.bias.release(staged)
        return table

    def _require(self, total: Sum) -> Tensor:
        if total.tensor is None or not self.sums.holds(total):
            self.core.fatal("capacity.matmul-sum")
        return total.tensor

    def store(self, total: Sum, c: Matrix, row: int, column: int, how: Store) -> None:
        src, tile, dtype = self._require(total), total.tile, c.tensor.dtype
        params = FixpipeParamsV220(tile.width, tile.height, up(tile.height, SIDE), c.pitch)
        params.quant_pre = self._conversion(src.dtype, dtype, how.scale)
        group = 32 if dtype.bitwidth == 8 else 8 if how.split_channels and dtype is float32 else SIDE
        if c.fractal:
            params.n_size, params.is_channel_split = up(tile.width, min(group, SIDE)), group == 8
            params.dst_stride = c.pitch * group * dtype.sizeof() // BLOCK
        core, words = self.core, None
        if isinstance(how.scale, int):
            params.deq_scalar = how.scale
        elif how.scale and params.quant_pre.name.startswith("V"):
            words = self.scales.take(uint64, up(params.n_size, SIDE))
            scales = reinterpret(core, how.scale[tile.column :], uint32, named=False)
            _load_vector(core, reinterpret(core, words, uint32), scales, 2 * tile.width)
            self.scales.hand_over()
        self.sums.hand_over()
        if combine := ATOMICS[how.atomic]:
            atomics.set_atomic(core, combine, dtype)
        fixpipe(core, c.at(row, column, group), src, params, CO2Layout.NZ if c.fractal else CO2Layout.ROW_MAJOR, words)
        if combine:
            atomics.set_atomic_none(core)
        if words:
            self.scales.release(words)
        self.sums.release(src)

    def _conversion(self, source: DataType, target: DataType, scale: int | Tensor | None) -> QuantModes:
        if source is target:
            return QuantModes.NoQuant
        for mode, (quant, takes, gives) in CONVERSIONS.items():
            if takes is source and target in gives:
                if quant != Quant.SCALE:
                    return mode
                if scale is None:
                    self.core.fatal("argument.matmul-scale", sums=source, result=target)
                return QuantModes["V" * (not isinstance(scale, int)) + mode.name.removeprefix("V")]
        self.core.fatal("type.matmul-result", sums=source, result=target)


def _steps(a: Factor, total: int, most: int) -> Iterator[tuple[int, int]]:
    """The start and length of each step along K."""
    for first in range(0, total, most):
        k = min(most, total - first)
        # A turned float32 A comes in pairs of fractals, so an odd one at the end takes a step of its own.
        odd = k % SIDE if a.turned and a.dtype is float32 and k > SIDE and k % SIDE <= SIDE // 2 else 0
        yield first, k - odd
        if odd:
            yield first + k - odd, odd


def _load_vector(core: Core, dst: Tensor, src: Tensor, count: int) -> None:
    """As a matrix of one row, so that nothing past its end is read."""
    copies.copy_nd2nz(core, dst, src, Nd2NzParams(1, 1, count, 0, count, 1, 1, 0))
