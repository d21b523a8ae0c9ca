"""The cube core's side of a Matmul: one tile of C at a time, from GM to GM."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from npusim.isa.machine import BLOCK, Pipe, Space
from npusim.isa.records import Function, Quant, Work
from npusim.lowering import atomics, copies, loads, mmad, sparse
from npusim.lowering.buffers import reinterpret
from npusim.lowering.core import Core
from npusim.lowering.dtypes import DataType, float32, int4, int8, int16, uint32, uint64
from npusim.lowering.enums import CO2Layout, QuantModes, TPosition
from npusim.lowering.fixpipe import CONVERSIONS, fixpipe
from npusim.lowering.library.matmul.cuts import Cut
from npusim.lowering.library.matmul.feeds import FEEDS, INTO_L1
from npusim.lowering.library.matmul.matrices import SIDE, Factor, Matrix, Panel, Part, fetch_row, unpack, up
from npusim.lowering.library.matmul.slots import Ring, slots_at
from npusim.lowering.mmad import ACCUMULATORS
from npusim.lowering.params import FixpipeParamsV220, InitConstValueParams, MmadParams
from npusim.lowering.tensors import Tensor
from npusim.lowering.work import spend

ATOMICS = (None, Function.ADD, Function.MAX, Function.MIN)
INTO_L0 = Pipe.MTE1, Pipe.M
GOES_ON, LAST = 2, 3  # unit flags: of an Mmad that more will follow, and of the last one or a Fixpipe


class Tile(NamedTuple):
    """Of C, and the part of K that goes into it."""

    row: int
    column: int
    height: int
    width: int
    first_k: int
    k: int


@dataclass(frozen=True)
class Product:
    """One core's. `unit` is what the columns of C are rounded up to."""

    a: Factor
    b: Factor
    bias: Tensor | None
    sizes: tuple[int, int, int]
    cut: Cut
    unit: int = 1


@dataclass(eq=False)
class Sum:
    """A tile of C in L0C."""

    tile: Tile
    tensor: Tensor
    unread: bool = True


@dataclass(frozen=True)
class Store:
    """How a tile leaves L0C. `scale` is a quantisation word, or a tensor with one for each column of C."""

    atomic: int
    scale: int | Tensor | None
    split_channels: bool
    unit: int = 1
    storer: Callable[[Tensor, Sum, FixpipeParamsV220, Tensor | None], None] | None = None
    """The author's own, which is given what Fixpipe would be."""


class Areas:
    """The buffers of one cut. The library has L1 from byte `start`."""

    def __init__(self, core: Core, cut: Cut, start: int, sums: Ring) -> None:
        self.cut, self.sums, memory = cut, sums, core.chip.memory
        self.feeds = (
            FEEDS[cut.a.way](core, 0, cut, start),
            FEEDS[cut.b.way](core, 1, cut, start + cut.a.size),
        )
        self.l0 = [
            Ring(core, name, position, slots_at(0, memory[f"L0{name}"] // cut.l0_buffers, cut.l0_buffers), INTO_L0)
            for name, position in (("A", TPosition.A2), ("B", TPosition.B2))
        ]
        self.rings = [*self.feeds[0].rings, *self.feeds[1].rings, *self.l0, self.sums]
        self._core, self._top, self._rows = core, start + cut.a.size + cut.b.size, dict[str, Ring]()

    def row(self, name: str, dtype: DataType, position: TPosition, pipes: tuple[Pipe, Pipe]) -> Ring:
        """Room for a value for each column of a tile, which is taken when it is first needed."""
        if (key := f"{name} {dtype} {position}") not in self._rows:
            length, in_l1 = up(self.cut.b.base * dtype.sizeof(), 2 * BLOCK), position is TPosition.C1
            self._rows[key] = Ring(self._core, name, position, slots_at(self._top * in_l1, length, 1), pipes)
            self.rings.append(self._rows[key])
            self._top += length * in_l1
        return self._rows[key]


class Pipeline:
    """All the Matmul objects of a cube core share one, as they share its memories on the card."""

    def __init__(self, core: Core) -> None:
        self.core = core
        self.starts = (core.layout.next[Space.L1], core.layout.next[Space.L0C]) if core.layout else (0, 0)
        self.pipe = core.layout, core.resets
        self.user: object = None
        """The object that has worked since the last `end`."""
        self._areas: Areas | None = None
        self._cuts: dict[Cut, Areas] = {}
        self._sums: dict[tuple[range, int, bool], Ring] = {}
        core.at_exit.append(self._settle)

    @classmethod
    def of(cls, core: Core) -> "Pipeline":
        """That of a cube core, under its present TPipe."""
        if cls not in core.library or core.library[cls].pipe != (core.layout, core.resets):
            core.library[cls] = cls(core)
        return core.library[cls]

    def end(self) -> None:
        """Let every buffer be written again."""
        self.user = None
        if areas := self._areas:
            for feed in areas.feeds:
                feed.settle()
            for ring in areas.rings:
                ring.drain()
            if areas.cut.unit_flag:
                self.core.flags.order(Pipe.FIX, Pipe.M)

    def _settle(self) -> None:
        if self._areas:
            for feed in self._areas.feeds:
                feed.settle()
            for ring in self._areas.rings:
                ring.settle()

    def _arrange(self, cut: Cut) -> Areas:
        """Another cut takes the same bytes of L1. A tile stays in L0C if that is laid out as before."""
        if self._areas and self._areas.cut == cut:
            return self._areas
        if not self._cuts:
            spend(self.core, Work.MATMUL_START, 1, cut.folded)
        if cut not in self._cuts:
            place = slots_at(self.starts[1], cut.sum_bytes, cut.sum_buffers)
            sums = Ring(self.core, "C", TPosition.CO1, place, None if cut.unit_flag else (Pipe.M, Pipe.FIX))
            sums = self._sums.setdefault((place, cut.sum_bytes, cut.unit_flag), sums)
            self._cuts[cut] = Areas(self.core, cut, self.starts[0], sums)
        areas, user = self._cuts[cut], self.user
        self.end()
        for ring in self._areas.rings if self._areas else ():
            for slot in ring.slots * (ring is not areas.sums):
                slot.key = None
        self._areas, self.user = areas, user
        return areas

    def multiply(self, product: Product, tile: Tile, onto: Sum | None = None, into: Tensor | None = None) -> Sum:
        """Work out a tile, or add it `onto` an earlier one. `into` is the author's own place for it in L0C."""
        core, a, b, cut = self.core, product.a, product.b, product.cut
        areas = self._arrange(cut)
        spend(core, Work.MATMUL_TILE, 1, cut.folded)
        total = Sum(tile, into) if into else self._sum(areas, ACCUMULATORS[a.dtype], tile, onto)
        table = self._load_bias(areas, product.bias[tile.column :], tile.width) if product.bias and not onto else None
        m, n = max(tile.height, 2), min(up(tile.width, product.unit), up(tile.width, SIDE))  # one row would be a vector
        wholes = [Part(0, outer, 0, product.sizes[2]) for outer in product.sizes[:2]]
        groups = [None, tile.row // (cut.a.base * cut.a.step)]
        if cut.down_first:
            groups = [tile.column // (cut.b.base * cut.b.step), None]
        starts, is_first = self._along_k(cut, tile), True
        if table and b.indices:
            self._spread_bias(areas, total.tensor, table, m, n)
        for start in starts:
            k = min(cut.k, tile.first_k + tile.k - start)
            spend(core, Work.MATMUL_STEP, 1, cut.folded)
            parts = Part(tile.row, tile.height, start, k), Part(tile.column, tile.width, start, k)
            left = areas.feeds[0].panel(a, parts[0], wholes[0], groups[0])
            right = areas.feeds[1].panel(b, parts[1], wholes[1], groups[1])
            for first_k, length in _steps(a, start, k):
                fm = self._load(areas, 0, a, left, Part(tile.row, tile.height, first_k, length))
                weights = self._load(areas, 1, b, right, Part(tile.column, tile.width, first_k, length))
                areas.l0[0].hand_over()
                if is_first or (m // SIDE) * (n // SIDE) < 10:  # the cube orders larger products itself
                    core.flags.barrier(Pipe.M)
                ends = start == starts[-1] and first_k + length == start + k
                params = MmadParams(m, n, length, cmatrix_init_val=is_first and not (onto or table))
                params.unit_flag = cut.unit_flag * (LAST if ends else GOES_ON)
                if b.indices:
                    sparse.mmad(core, total.tensor, fm, weights, params)
                else:
                    params.cmatrix_source = bool(table and is_first)  # the form that names the bias has no int4
                    mmad.mmad(
                        core, total.tensor, fm, weights, params, table if is_first and a.dtype is not int4 else None
                    )
                is_first = False
        total.unread = True
        return total

    def _along_k(self, cut: Cut, tile: Tile) -> list[int]:
        starts = list(range(tile.first_k, tile.first_k + tile.k, cut.k))
        if not cut.staggered:
            return starts
        stride = max(cut.a.step_k, cut.b.step_k)
        first = self.core.name.block % -(-len(starts) // stride) * stride
        return starts[first:] + starts[:first]

    def _sum(self, areas: Areas, dtype: DataType, tile: Tile, onto: Sum | None) -> Sum:
        earlier = onto or areas.sums.slots[0].key
        if areas.cut.unit_flag and isinstance(earlier, Sum) and earlier.unread:
            self.core.fatal("event.matmul-unread", adding=onto is not None)
        if onto:
            self._require(onto)
            if not onto.unread:
                areas.sums.drain()
            return onto
        total = Sum(tile, areas.sums.take(dtype))
        areas.sums.slots[-1].key = total
        return total

    def _load(self, areas: Areas, side: int, factor: Factor, panel: Panel, part: Part) -> Tensor:
        ring, key = areas.l0[side], (factor, part) if areas.cut.keeps_l0 else None
        if key is None or (dst := ring.current(factor.dtype, key)) is None:
            dst = ring.take(factor.dtype, key)
            unpack(self.core, dst, panel, part, factor.turned, side == 0)
        return dst

    def _load_bias(self, areas: Areas, bias: Tensor, width: int) -> Tensor:
        dtype = float32 if bias.dtype.is_float() else bias.dtype
        ring = areas.row("bias", bias.dtype, TPosition.C1, INTO_L1)
        fetch_row(self.core, staged := ring.take(bias.dtype), bias, width)
        ring.hand_over()
        table = areas.row("bias", dtype, TPosition.C2, INTO_L0)
        copies.copy_count(self.core, dst := table.take(dtype), staged, up(width, 2 * BLOCK // bias.dtype.sizeof()))
        return dst

    def _spread_bias(self, areas: Areas, dst: Tensor, table: Tensor, m: int, n: int) -> None:
        """Our sparse Mmad takes no bias, so a dense one of zeros comes first."""
        core, zeros = self.core, [ring.take(int8) for ring in areas.l0]
        for tensor, side in zip(zeros, (m, n), strict=True):
            params = InitConstValueParams(1, -(-side // SIDE), 0, 0)
            loads.init_const_value(core, reinterpret(core, tensor, int16, named=False), params)
        areas.l0[0].hand_over()
        core.flags.barrier(Pipe.M)
        first = MmadParams(m, n, BLOCK, unit_flag=GOES_ON * areas.cut.unit_flag, cmatrix_init_val=False)
        mmad.mmad(core, dst, zeros[0], zeros[1], first, table)

    def _require(self, total: Sum) -> Areas:
        if self._areas is None or all(slot.key is not total for slot in self._areas.sums.slots):
            self.core.fatal("capacity.matmul-sum")
        return self._areas

    def store(self, total: Sum, c: Matrix, row: int, column: int, how: Store) -> None:
        """A tile, to that place of `c`."""
        core, areas, tile, dtype = self.core, self._require(total), total.tile, c.tensor.dtype
        if areas.cut.unit_flag and not total.unread:
            core.fatal("event.matmul-read-twice")
        width = min(up(tile.width, how.unit), up(tile.width, SIDE))
        params = FixpipeParamsV220(width, tile.height, up(tile.height, SIDE), c.pitch)
        params.quant_pre = self._conversion(total.tensor.dtype, dtype, how.scale)
        params.unit_flag, total.unread = LAST * areas.cut.unit_flag, False
        group = 32 if dtype.bitwidth == 8 else 8 if how.split_channels and dtype is float32 else SIDE
        if c.fractal:
            params.n_size, params.is_channel_split = up(tile.width, min(group, SIDE)), group == 8
            params.dst_stride = c.pitch * group * dtype.sizeof() // BLOCK
        words = None
        if isinstance(how.scale, int):
            params.deq_scalar = how.scale
        elif how.scale and params.quant_pre.name.startswith("V"):
            words = self._load_scales(areas, how.scale[tile.column :], tile.width)
        areas.sums.hand_over()
        if combine := ATOMICS[how.atomic]:
            atomics.set_atomic(core, combine, dtype)
        if how.storer:
            how.storer(c.at(row, column, group), total, params, words)
        else:
            layout = CO2Layout.NZ if c.fractal else CO2Layout.ROW_MAJOR
            fixpipe(core, c.at(row, column, group), total.tensor, params, layout, words)
        if combine:
            atomics.set_atomic_none(core)

    def _load_scales(self, areas: Areas, scales: Tensor, width: int) -> Tensor:
        if scales.space is Space.L1:
            return scales
        core, ring = self.core, areas.row("scales", uint64, TPosition.C1, (Pipe.MTE2, Pipe.FIX))
        words = ring.take(uint64)
        fetch_row(core, reinterpret(core, words, uint32), reinterpret(core, scales, uint32, named=False), 2 * width)
        ring.hand_over()
        return words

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


def _steps(a: Factor, first: int, k: int) -> Iterator[tuple[int, int]]:
    """A turned float32 A comes in pairs of fractals, so an odd one at the end takes an Mmad of its own."""
    odd = k % SIDE if a.turned and a.dtype is float32 and k > SIDE and k % SIDE <= SIDE // 2 else 0
    yield first, k - odd
    if odd:
        yield first + k - odd, odd
