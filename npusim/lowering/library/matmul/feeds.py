"""The ways in which a factor comes to L1, and how long it stays there."""

from collections.abc import Hashable

from npusim.isa.machine import Pipe
from npusim.isa.records import Work
from npusim.lowering.core import Core
from npusim.lowering.enums import TPosition
from npusim.lowering.issuer import Flag
from npusim.lowering.library.matmul.cuts import Cut, Way
from npusim.lowering.library.matmul.matrices import Factor, Matrix, Panel, Part, fetch
from npusim.lowering.library.matmul.slots import Ring, slots_at
from npusim.lowering.tensors import Tensor
from npusim.lowering.work import spend

INTO_L1 = Pipe.MTE2, Pipe.MTE1


class Feed:
    """For a factor that the author has put in L1."""

    def __init__(self, core: Core, side: int, cut: Cut, start: int) -> None:
        self.core, self.side, self.cut, self.start = core, side, cut, start
        self.staging = (cut.a, cut.b)[side]
        self.rings: list[Ring] = []

    def panel(self, factor: Factor, tile: Part, whole: Part, group: int | None) -> Panel:
        """The part of L1 that holds a tile of the `whole` factor.

        For the factor along whose axis tiles advance first, `group` numbers the other factor's tiles in L1.
        """
        return Panel(factor.source.tensor, whole, factor.source.pitch)

    def settle(self) -> None:
        """Leave no flag set for a copy that nothing has used."""

    def _fetch(self, dst: Tensor, factor: Factor, part: Part) -> Panel:
        spend(self.core, Work.MATMUL_COPY, 1, self.cut.folded)
        return fetch(self.core, dst, factor, part)

    def _ring(self, length: int, count: int) -> Ring:
        start = self.start + sum(ring.length * len(ring.slots) for ring in self.rings)
        position = (TPosition.A1, TPosition.B1)[self.side]
        self.rings.append(Ring(self.core, "AB"[self.side], position, slots_at(start, length, count), INTO_L1))
        return self.rings[-1]


class Tiles(Feed):
    """A copy for each tile. The first ones stay until the tiles of C that need them are done."""

    def __init__(self, core: Core, side: int, cut: Cut, start: int) -> None:
        super().__init__(core, side, cut, start)
        staging = self.staging
        self.cache = self._ring(staging.tile_bytes * max(staging.kept, 1), staging.kept > 0)
        self.passing = self._ring(staging.tile_bytes, staging.buffers)
        self.panels: dict[int, Panel] = {}

    def panel(self, factor: Factor, tile: Part, whole: Part, group: int | None) -> Panel:
        staging, number, dtype = self.staging, tile.first // self.staging.base, factor.dtype
        key = (factor, number // staging.step) if group is None else (factor, number, group)
        place = (number % staging.step if group is None else 0) * staging.step_k + tile.first_k // self.cut.k
        if place >= staging.kept:
            panel = self._fetch(self.passing.take(dtype), factor, tile)
            self.passing.hand_over()
            return panel
        if (cache := self.cache.current(dtype, key)) is None:
            cache, self.panels = self.cache.take(dtype, key), {}
        if place not in self.panels:
            dst = cache[place * staging.tile_bytes * 8 // dtype.bitwidth :]
            self.panels[place] = self._fetch(dst, factor, tile)
            self.cache.hand_over()
        return self.panels[place]


class Shared(Feed):
    """All of it stays, from one product to the next, for as long as it comes from the same address."""

    def __init__(self, core: Core, side: int, cut: Cut, start: int) -> None:
        super().__init__(core, side, cut, start)
        staging = self.staging
        self.cache = self._ring(staging.buffer_bytes, staging.buffers)
        self.panels: dict[Hashable, dict[int, Panel]] = {}

    def panel(self, factor: Factor, tile: Part, whole: Part, group: int | None) -> Panel:
        staging, cache, dtype, source = self.staging, self.cache, factor.dtype, factor.source
        key = (source.tensor.view.buffer, source.tensor.address) if isinstance(source, Matrix) else source
        place = tile.first // staging.base * staging.step_k + tile.first_k // self.cut.k
        if (dst := cache.current(dtype, key)) is None:
            if cache.slots[0].key != key:
                self.panels = {slot.key: self.panels[slot.key] for slot in cache.slots[1:] if slot.key is not None}
            dst = cache.take(dtype, key)
        panels = self.panels.setdefault(key, {})
        if place not in panels or panels[place].part != tile:
            if place in panels:
                cache.drain()
            panels[place] = self._fetch(dst[place * staging.tile_bytes * 8 // dtype.bitwidth :], factor, tile)
            cache.hand_over()
        return panels[place]


class Bulk(Feed):
    """A copy for `step` by `step_k` tiles. With all of K in it, it stays until another is needed."""

    def __init__(self, core: Core, side: int, cut: Cut, start: int) -> None:
        super().__init__(core, side, cut, start)
        staging = self.staging
        self.ring = self._ring(staging.buffer_bytes, staging.buffers)
        self.sides = staging.step * staging.base, staging.step_k * cut.k
        self.current: Panel | None = None
        self.ahead: tuple[Hashable, Panel, Flag] | None = None

    def panel(self, factor: Factor, tile: Part, whole: Part, group: int | None) -> Panel:
        (outer, depth), ring = self.sides, self.ring
        first, first_k = tile.first - tile.first % outer, tile.first_k - tile.first_k % depth
        key = factor, first, first_k
        if self.current and ring.slots[-1].key == key:
            return self.current
        ahead = self.ahead
        self.settle()
        dst = ring.take(factor.dtype, key)
        part = Part(first, min(outer, whole.outer - first), first_k, min(depth, whole.k - first_k))
        if ahead and ahead[0] == key:
            self.current = ahead[1]
        else:
            if ahead:
                self.core.flags.barrier(Pipe.MTE2)
            self.current = self._fetch(dst, factor, part)
            ring.hand_over()
        if self.staging.preloads and (first := first + outer) < whole.outer:
            part = part._replace(first=first, outer=min(outer, whole.outer - first))
            panel = self._fetch(ring.claim(ring.slots[0], factor.dtype), factor, part)
            self.ahead = (factor, first, first_k), panel, self.core.flags.take(*INTO_L1)
            self.core.flags.set(self.ahead[2])
        return self.current

    def settle(self) -> None:
        if self.ahead:
            self.core.flags.wait(self.ahead[2])
            self.core.flags.release(self.ahead[2])
            self.ahead = None


FEEDS = {Way.GIVEN: Feed, Way.TILES: Tiles, Way.SHARED: Shared, Way.BULK: Bulk}
