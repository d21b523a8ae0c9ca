"""How a tiling and a configuration share out the cube core's memories."""

from collections.abc import Mapping
from enum import Enum
from typing import NamedTuple

from npusim.isa.machine import Space
from npusim.lowering.dtypes import DataType
from npusim.lowering.enums import BatchMode, IterateOrder, LayoutMode, ScheduleType
from npusim.lowering.library.matmul.configs import CubeTiling, Form, Format, Kind, MatmulConfig, Policy
from npusim.lowering.library.matmul.matrices import SIDE, bytes_in, c0_of, square_of, up

Way = Enum("Way", "GIVEN TILES BULK SHARED")
"""How a factor comes to L1: the author has put it there; a tile in each copy (Norm); several (MDL); or once for both
vector cores (IBShare)."""


class Staging(NamedTuple):
    """A factor's room in L1, in tiles."""

    way: Way
    base: int
    """A tile's outer side."""
    tile_bytes: int
    step: int
    """Along the outer axis, those that are in L1 together."""
    step_k: int
    """Along K: in one copy, or for Way.TILES and Way.SHARED, in all."""
    kept: int
    """Those that stay while they are needed."""
    buffers: int
    """Through which the others pass; each holds one copy."""
    preloads: bool = False

    @property
    def buffer_bytes(self) -> int:
        """Of one of those."""
        return self.tile_bytes * {Way.BULK: self.step * self.step_k, Way.SHARED: self.kept}.get(self.way, 1)

    @property
    def size(self) -> int:
        """In bytes."""
        return self.buffers * self.buffer_bytes + self.kept * self.tile_bytes * (self.way is Way.TILES)


class Cut(NamedTuple):
    """Products with the same cut use the same buffers."""

    a: Staging
    b: Staging
    k: int
    """Of one Mmad."""
    down_first: bool
    """Whether tiles advance along M first."""
    l0_buffers: int
    keeps_l0: bool
    sum_bytes: int
    sum_buffers: int
    unit_flag: bool
    staggered: bool
    """Whether each core starts at its own place along K."""
    folded: bool
    """Whether the tiling is a compile-time constant, which saves the scalar unit work."""


def goes_down_first(tiling: CubeTiling, kind: Kind) -> bool:
    """The configuration's order, if it has one, overrides the tiling's."""
    stated = kind.config.iterate_order
    order = tiling.iterate_order if stated in (IterateOrder.UNDEF, None) else stated
    return order == IterateOrder.ORDER_M or kind.policy is Policy.N_BUFFER_33


def doubles_l0(tiling: CubeTiling) -> bool:
    """The vendor's library doubles both L0A and L0B or neither, and takes an unset field for a yes."""
    return 1 not in (tiling.db_l0a, tiling.db_l0b)


def cut_of(tiling: CubeTiling, kind: Kind, turned: tuple[bool, bool], k: int, memory: Mapping[str, int]) -> Cut:
    """For a product whose K is `k`."""
    t, config, dtype = tiling, kind.config, kind.a.dtype
    base_k = up(t.base_k, square_of(dtype) if any(turned) else c0_of(dtype) * (1 + kind.b.sparse))
    k_tiles, down = -(-max(k, t.single_core_k) // base_k), goes_down_first(t, kind)
    sides = (kind.a, t.base_m, t.step_m, t.step_k_a, t.depth_a1), (kind.b, t.base_n, t.step_n, t.step_k_b, t.depth_b1)
    stagings = []
    for side, (form, base, *counts) in enumerate(sides):
        staging = Staging(Way.GIVEN, base, _tile_bytes(form, dtype, turned[side], base, base_k), 1, 1, 0, 0)
        step, step_k, depth = (max(count, 1) for count in counts)
        splits_squares = turned[side] and base % square_of(dtype) > 0  # so a tile cannot lie beside another
        if form.space is Space.L1:
            pass
        elif config.is_partial_output and base_k != t.base_k:  # its parts of K would not start where tiles do
            staging = staging._replace(way=Way.TILES, buffers=min(depth, 2))
        elif form.layout != LayoutMode.NONE and config.batch_mode != BatchMode.SINGLE_LARGE_THAN_L1:
            tiles = -(-(t.single_core_m, t.single_core_n)[side] // base)
            staging = _in_batch(staging, tiles, k_tiles, 0 if splits_squares and tiles > 1 else memory["L1"] // 3)
        elif config.in_bulk:
            buffers, is_whole = 1 + (depth >= 2 * step * step_k), step_k * base_k >= k
            preloads = config.do_mte2_preload == side + 1 and is_whole and buffers == 2
            step = step if is_whole and not splits_squares else 1
            staging = staging._replace(way=Way.BULK, step=step, step_k=step_k, buffers=buffers, preloads=preloads)
        else:
            staging = _in_tiles(staging._replace(step=step, step_k=k_tiles), depth, form, config)
        stagings.append(staging)
    a, b = stagings
    fits_twice = 2 * a.tile_bytes <= memory["L0A"] and 2 * b.tile_bytes <= memory["L0B"]
    is_constant = min(config.single_core_m, config.single_core_n, config.single_core_k, config.basic_k) > 0
    keeps_l0 = config.schedule_type == ScheduleType.OUTER_PRODUCT or (is_constant and not config.is_a2b2_shared)
    unit_flag = bool(config.en_unit_flag)
    sum_buffers = (1 + config.in_pairs) * (1 + (t.db_l0c == 2 and not unit_flag))
    staggered = bool(config.enable_kdim_reorder_load) and config.in_bulk and max(a.step_k, b.step_k) * base_k < k
    l0_buffers, sum_bytes = 1 + (doubles_l0(t) and fits_twice), 4 * up(t.base_m, SIDE) * up(t.base_n, SIDE)
    folded = min(config.basic_m, config.basic_n, config.basic_k) > 0
    return Cut(a, b, base_k, down, l0_buffers, keeps_l0, sum_bytes, sum_buffers, unit_flag, staggered, folded)


def _tile_bytes(form: Form, dtype: DataType, turned: bool, base: int, base_k: int) -> int:
    size = bytes_in(dtype, turned, SIDE if form.format is Format.VECTOR else base, base_k)
    return size * 5 // 8 if form.sparse else size  # half the elements, and two bits for each


def _in_tiles(staging: Staging, depth: int, form: Form, config: MatmulConfig) -> Staging:
    """Norm keeps as many tiles as it can, and if that is not all, leaves two places for the rest to pass through."""
    if form.shared and config.do_ib_share_norm:
        return staging._replace(way=Way.SHARED, kept=depth, buffers=1 + bool(config.enable_double_cache))
    passes = depth < staging.step * staging.step_k or (depth == 2 and staging.step_k == 1)
    buffers = min(depth, 2) * passes
    return staging._replace(way=Way.TILES, kept=depth - buffers, buffers=buffers)


def _in_batch(staging: Staging, tiles: int, k_tiles: int, room: int) -> Staging:
    """The depths play no part. A whole matrix comes in one copy, if two fit the room."""
    if 2 * tiles * k_tiles * staging.tile_bytes > room:
        return staging._replace(way=Way.TILES, buffers=2)
    return staging._replace(way=Way.BULK, step=tiles, step_k=k_tiles, buffers=2)
