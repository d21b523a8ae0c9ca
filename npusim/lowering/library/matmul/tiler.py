"""The tiler. Its tilings keep to the vendor's rules, but they are ours and not those that the vendor's would choose."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

from npusim.lowering.dtypes import DataType
from npusim.lowering.library.matmul import partition
from npusim.lowering.library.matmul.configs import CubeTiling
from npusim.lowering.library.matmul.matrices import SIDE, bytes_in, c0_of, square_of, up
from npusim.lowering.library.matmul.partition import Axis
from npusim.lowering.library.matmul.requests import FACTORS, Refusal, Request

N_BUFFERS = 3


def tiling_for(request: Request) -> CubeTiling:
    """Raises Refusal if there is none."""
    if (dtype := FACTORS.get(request.factor)) is None:
        raise Refusal(f"the cube cannot multiply {request.factor}")
    axes = [replace(axis, size=size) for axis, size in zip(request.axes, request.sizes(), strict=True)]
    if min(sizes := [axis.size for axis in axes]) <= 0:
        raise Refusal(f"M, N and K are {sizes}, and the shape must be set first")
    singles, cores = _between_cores(request, axes, dtype)
    for name, axis, single, unit in zip("mn", axes, singles, (SIDE, square_of(dtype)), strict=False):
        if axis.base > up(single, unit):
            raise Refusal(f"base_{name} is fixed at {axis.base}, but a core's part has only {single}")
    m, n, k, copies = _into_tiles(request, axes, singles, dtype)
    fields = dict.fromkeys(("batch_m", "batch_n", "single_batch_m", "single_batch_n", "db_l0c"), 1)
    fields |= dict(zip(("m", "n", "k_a", "k_b"), (*sizes, sizes[2]), strict=True))
    fields |= {f"single_core_{name}": size for name, size in zip("mnk", singles, strict=True)}
    fields |= {"used_core_num": cores, "base_m": m, "base_n": n, "base_k": k, "db_l0a": copies, "db_l0b": copies}
    fields |= {"share_l0c_size": 4 * m * n * (1 + (request.schedule == "OUTER_PRODUCT"))}
    request.last = CubeTiling(**fields | _in_l1(request, (m, n, k), singles, dtype) | request.fields)
    return request.last


def _between_cores(request: Request, axes: list[Axis], dtype: DataType) -> tuple[tuple[int, ...], int]:
    if any(axis.single > 0 for axis in axes):
        return tuple(axis.single if axis.single > 0 else axis.size for axis in axes), request.cores
    cores = request.cores
    if request.fields.get("batch_num") and not request.split_k and partition.is_one_tile(axes):
        cores = 1
    if request.schedule == "N_BUFFER_33":
        for axis, usual in ((axes[0], 128), (axes[2], 4 * c0_of(dtype))):
            most = N_BUFFERS * (axis.base if axis.base > 0 else usual)
            axis.singles = axis.singles[0], min(axis.singles[1], most)
    if (singles := partition.between_cores(axes, cores, c0_of(dtype), request.split_k)) is None:
        raise Refusal(f"no cut of {[axis.size for axis in axes]} between {cores} cores keeps to what was asked")
    return singles, math.prod(-(-axis.size // single) for axis, single in zip(axes, singles, strict=True))


def _tile_bytes(dtype: DataType, outer: int, k: int) -> int:
    """Whether or not the kernel transposes it."""
    return bytes_in(dtype, True, outer, k)


def _room(request: Request, n: int, singles: Sequence[int], dtype: DataType) -> int:
    """The bytes of L1 that are left for tiles."""
    given = sum(_tile_bytes(dtype, singles[side], singles[2]) for side in (0, 1) if request.places[side] == "TSCM")
    return request.memory["L1"] - given - n * (4 * request.fields.get("is_bias", 0) + 8 * request.has_scales)


def _least_steps(request: Request, bases: Sequence[int], singles: Sequence[int]) -> tuple[int, int, int]:
    """The tiles along M, N and K that the schedule needs in L1."""
    if request.schedule == "N_BUFFER_33":
        return -(-singles[0] // bases[0]), 1, -(-singles[2] // bases[2])
    if request.schedule == "OUTER_PRODUCT":
        return (2, 1, 1) if request.fields.get("iterate_order") else (1, 2, 1)
    return 1, 1, 1


def _into_tiles(request: Request, axes: list[Axis], singles: tuple[int, ...], dtype: DataType) -> tuple[int, ...]:
    memory, is_outer = request.memory, request.schedule == "OUTER_PRODUCT"

    def fits(m: int, n: int, k: int, copies: int) -> bool:
        a, b = _tile_bytes(dtype, m, k), _tile_bytes(dtype, n, k)
        along_m, along_n, along_k = _least_steps(request, (m, n, k), singles)
        in_l1 = [
            size * (place != "TSCM") for size, place in zip((a * along_m, b * along_n), request.places, strict=False)
        ]
        return (
            4 * m * n * (1 + is_outer) <= memory["L0C"]
            and copies * a <= memory["L0A"]
            and copies * b <= memory["L0B"]
            and 4 * n * request.fields.get("is_bias", 0) <= memory["BT"]
            and sum(in_l1) * along_k <= _room(request, n, singles, dtype)
        )

    least = {"N_BUFFER_33": (singles[0] / N_BUFFERS, 0, singles[2] / N_BUFFERS)}.get(request.schedule, (0, 0, 0))
    for axis, size in zip(axes, (0, 0, singles[2]) if is_outer and request.in_bulk else least, strict=True):
        axis.bases = max(axis.bases[0], size), axis.bases[1]
        if 0 < axis.base < size:
            raise Refusal(f"a tile's side is fixed at {axis.base}, too short for the schedule {request.schedule}")
    columns = 256 if (request.places[2] == "GM" or "batch_num" in request.fields) and not is_outer else 128
    for depth in (axes[2], replace(axes[2], base=-1)):  # the vendor's tiler does not keep to a fixed K at all
        if found := partition.into_tiles(
            [*axes[:2], depth], singles, square_of(dtype) << request.sparse, columns, fits
        ):
            return found
    raise Refusal("no tile of the sizes asked for fits L1, L0A, L0B, L0C and the bias table")


def _in_l1(request: Request, bases: tuple[int, ...], singles: Sequence[int], dtype: DataType) -> dict[str, int]:
    """All of A and B if they fit, or all of the smaller; or else as much of K as fits twice.

    The numbers of copies along K divide one another.
    """
    room, least = _room(request, bases[1], singles, dtype), _least_steps(request, bases, singles)
    sizes = [_tile_bytes(dtype, bases[side], bases[2]) * (request.places[side] != "TSCM") for side in (0, 1)]
    tiles = [max(-(-single // base), step) for single, base, step in zip(singles, bases, least, strict=True)]
    lengths = sorted({tiles[2], *(1 << i for i in range(tiles[2].bit_length()))}, reverse=True)
    pairs = [pair for pair in itertools.product(lengths, lengths) if min(pair) >= least[2]]
    pairs = [(a, b) for a, b in pairs if -(-tiles[2] // min(a, b)) % -(-tiles[2] // max(a, b)) == 0]
    pairs.sort(key=lambda pair: (-min(pair), -max(pair)))
    is_n_buffer = request.schedule == "N_BUFFER_33"
    choices: list[tuple[Sequence[int], ...]] = [
        ((tiles[0], 1 if is_n_buffer else tiles[1]), pairs[0], (1, 1 + is_n_buffer))
    ]
    if request.schedule == "INNER_PRODUCT":
        way = 1 if tiles[0] * sizes[0] < tiles[1] * sizes[1] else -1
        kept = [pair for pair in pairs if pair[::way][0] == tiles[2] and min(pair) >= min(tiles[2], 2)]
        choices += [((tiles[way < 0], 1)[::way], pair, (1, 2)[::way]) for pair in kept]
    choices += [(least[:2], pair, buffers) for buffers in ((2, 2), (1, 1)) for pair in pairs]
    for steps, steps_k, buffers in choices:
        depths = [math.prod(counts) for counts in zip(steps, steps_k, buffers, strict=True)]
        if (used := depths[0] * sizes[0] + depths[1] * sizes[1]) <= room:
            names = "step_m", "step_n", "step_k_a", "step_k_b", "depth_a1", "depth_b1", "share_l1_size"
            rows = bases[1] * (4 * request.fields.get("is_bias", 0) + 8 * request.has_scales)
            return dict(zip(names, (*steps, *steps_k, *depths, used + rows), strict=True))
    raise AssertionError("the least choice fits, since the tile does")
