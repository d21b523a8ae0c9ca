"""How a matrix product is cut: between the cores, and then into tiles that fit L0."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

from npusim.lowering.library.matmul.matrices import SIDE, up

NARROW = 128  # a C with no more columns is cut along N first, as the vendor's tiler does and its samples assume
UNEVEN = 1.5  # a cut with tails must be this much quicker than one without, since not every kernel handles them


@dataclass
class Axis:
    """What the author has asked of M, N or K."""

    size: int = -1
    single: int = -1
    """One core's share, if it is fixed."""
    singles: tuple[float, float] = (1, math.inf)
    align: int = 1
    base: int = -1
    """A tile's, if it is fixed."""
    bases: tuple[float, float] = (1, math.inf)


def _shares(axis: Axis, unit: int, most: int) -> set[int]:
    unit = math.lcm(unit, axis.align)
    shares = {min(up(-(-axis.size // parts), unit), axis.size) for parts in range(1, most + 1)}
    least = min(max(axis.singles[0], axis.base - SIDE + 1), axis.size)
    return {share for share in shares if least <= share <= axis.singles[1]}


def is_one_tile(axes: list[Axis]) -> bool:
    """Whether the result fits a tile of the usual size, and the author's ranges let one core have all of it."""
    return axes[0].size <= 128 and axes[1].size <= 256 and all(axis.size <= axis.singles[1] for axis in axes)


def between_cores(axes: list[Axis], cores: int, c0: int, split_k: bool) -> tuple[int, ...] | None:
    """Each core's share of M, N and K. None if no cut keeps to the author's ranges."""

    def parts(shares: tuple[int, ...]) -> int:
        return math.prod(-(-axis.size // share) for axis, share in zip(axes, shares, strict=True))

    def cost(shares: tuple[int, ...]) -> tuple[float, ...]:
        (m, n, k), pairs = shares, list(zip(axes, shares, strict=True))
        tails = any(axis.size % share or (axis.base > 0 and share % axis.base) for axis, share in pairs)
        # Mixed kernels are launched with half the count, which would drop an odd core.
        return (
            parts(shares) % 2 > cores % 2,
            m * n * k * (UNEVEN if tails else 1),
            -k,
            n * (axes[1].size <= NARROW),
            m + n,
            m,
        )

    unit = max(SIDE, c0)
    choices = [_shares(axes[0], unit, cores), _shares(axes[1], unit, cores), _shares(axes[2], unit, cores**split_k)]
    return min((shares for shares in itertools.product(*choices) if parts(shares) <= cores), key=cost, default=None)


def _bases(axis: Axis, single: int, unit: int, usual: int) -> list[int]:
    """The best first: large, but no larger than `usual`; and dividing the core's share, unless that is tiny."""
    if axis.base > 0:
        return [axis.base]
    whole, (least, most) = up(single, unit), axis.bases
    sizes = [size for size in range(unit, min(max(whole, int(least)), 4096) + 1, unit) if least <= size <= most]
    return sorted(sizes, key=lambda size: size - usual if size > usual else -size * (4 if whole % size == 0 else 1))


def into_tiles(
    axes: list[Axis], singles: tuple[int, ...], unit: int, columns: int, fits: Callable[[int, int, int, int], bool]
) -> tuple[int, int, int, int] | None:
    """The sizes of one Mmad, and the buffers of L0A and L0B: two where that can be. None if nothing `fits`."""
    depths = _bases(axes[2], singles[2], unit, 256)
    for m, n in itertools.product(_bases(axes[0], singles[0], SIDE, 128), _bases(axes[1], singles[1], SIDE, columns)):
        for copies, k in itertools.product((2, 1), depths) if depths and fits(m, n, min(depths), 1) else ():
            if fits(m, n, k, copies):
                return m, n, k, copies
    return None
