"""The host's tiling step: tile and buffer sizes that fit the chip."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from npusim.chips import Chip
from npusim.errors import InputError
from npusim.kernels.arithmetic import align
from npusim.kernels.attention import params
from npusim.kernels.attention.params import LANES, Cache
from npusim.kernels.attention.problem import Problem
from npusim.kernels.attention.rows import RAMP_BYTES, work_floats

SELECT_SCRATCH = 8192  # the top of UB belongs to the library
RESERVED = 256  # bytes of UB and of L1, in a mixed kernel
SLICES = (12288, 8192, 6144, 4096, 2048)  # an instruction has at most 255 repeats
USUAL_ROW = 1024  # bytes in a row of P
USUAL_HEIGHTS = (128, 96, 64, 32)
T = TypeVar("T")


@dataclass(frozen=True)
class Tiling:
    """How attention is cut up. What is None is chosen to suit the shapes and the chip.

    rows, cols: queries and keys of a tile. Grouped heads with few queries share the rows of one.
    ahead: tasks by which the first product leads the second.
    kv_buffers: panels of K and V that L1 holds.
    vector_buffers: buffers of each UB queue.
    splits: into how many parts the longest run of keys is divided between cores.
    cores: the most cube cores to use.
    """

    rows: int | None = None
    cols: int | None = None
    ahead: int = 3
    kv_buffers: int = 3
    vector_buffers: int = 2
    splits: int | None = None
    cores: int | None = None

    def __post_init__(self) -> None:
        for name, allowed in _ALLOWED.items():
            value = getattr(self, name)
            if not (value is None and getattr(Tiling, name) is None) and value not in allowed:
                steps = f", a multiple of {allowed.step}" if allowed.step > 1 else ""
                raise InputError(f"a tiling's {name} must be {allowed[0]} to {allowed[-1]}{steps}, not {value!r}")
            object.__setattr__(self, name, value and int(value))

    def __str__(self) -> str:
        """As `tile=` and `--tile` take it."""
        text = ",".join(f"{name}={value}" for name, value in vars(self).items() if value is not None)
        return re.sub(r"^rows=(\d+),cols=", r"\1x", text)

    @classmethod
    def of(cls, tile: "Tile") -> "Tiling":
        """From any form that `tile=` takes, such as "128x512" or "rows=128,cols=512". None leaves all open."""
        if tile is None or isinstance(tile, Tiling):
            return tile or cls()
        if isinstance(tile, str):
            text = re.sub(r"^(\d+)[x×,](\d+)", r"rows=\1,cols=\2", tile.replace(" ", "").lower())
            settings = [re.fullmatch(rf"({'|'.join(_ALLOWED)})=(\d{{1,9}})", item) for item in text.split(",")]
            if all(settings):
                return cls(**{match[1]: int(match[2]) for match in settings if match})
        if isinstance(tile, tuple | list) and len(tile) == 2:
            return cls(*tile)
        raise InputError(f"a tile is queries by keys, such as 128x512 or 128x512,ahead=3, not {tile!r}")


Tile = Tiling | Sequence[int] | str | None
_ALLOWED = {
    "rows": range(16, 257, 16),
    "cols": range(16, 1025, 16),
    "ahead": range(1, 8),  # a cross-core counter holds 15
    "kv_buffers": range(1, 5),  # with Q and P, the six event ids that a kernel may use
    "vector_buffers": range(1, 4),
    "splits": range(1, 1025),
    "cores": range(1, 1 << 16),
}


@dataclass(frozen=True)
class CubeSizes:
    """These and VectorSizes are fields of TilingData."""

    span: int
    depth: int
    query_bytes: int
    probs_bytes: int
    kv_buffers: int
    kv_bytes: int
    key_panel: int
    key_pitch: int
    value_panel: int


@dataclass(frozen=True)
class VectorSizes:
    share: int
    slice: int
    vector_buffers: int
    result_buffers: int
    extras_bytes: int
    scratch_bytes: int


@dataclass(frozen=True)
class Sizes:
    rows: int
    cols: int
    ahead: int
    cube: CubeSizes
    vector: VectorSizes


class Shortage(InputError):
    """A tile does not fit a memory."""


def tiles(problem: Problem, tiling: Tiling) -> tuple[list[int], list[int]]:
    """The rows and the columns to choose from, largest first. A tile is never larger than the problem."""
    queries, keys = problem.longest
    needed_rows, needed_cols = align(max(queries * problem.heads // problem.kv_heads, 1)), align(max(keys, 1))
    heights = {min(rows, needed_rows) for rows in ([tiling.rows] if tiling.rows else USUAL_HEIGHTS)}
    usual = [size // problem.dtype.itemsize for size in (2 * USUAL_ROW, USUAL_ROW, USUAL_ROW // 2, USUAL_ROW // 4)]
    widths = {min(cols, needed_cols) for cols in ([tiling.cols] if tiling.cols else usual)}
    return sorted(heights, reverse=True), sorted(widths, reverse=True)


def fit(problem: Problem, rows: int, cols: int, tiling: Tiling, chip: Chip) -> Sizes:
    """The largest buffers that a tile leaves room for."""

    def first_within(memory: str, choices: Iterable[tuple[T, int]]) -> T:
        for sizes, needed in choices:
            if needed + RESERVED <= chip.memory[memory]:
                return sizes
        dims = f"head sizes {problem.head_dim} and {problem.value_dim} in {problem.dtype}"
        room = f"{needed + RESERVED:,} bytes of {memory}, which has {chip.memory[memory]:,}"
        raise Shortage(f"a tile of {rows}x{cols} with {dims} needs {room}: choose a smaller one")

    cube = first_within("L1", _cube_choices(problem, rows, cols, tiling))
    return Sizes(rows, cols, tiling.ahead, cube, first_within("UB", _vector_choices(problem, rows, cols, tiling)))


def _cube_choices(problem: Problem, rows: int, cols: int, tiling: Tiling) -> Iterator[tuple[CubeSizes, int]]:
    """From the largest panels down, each with the bytes of L1 that run_cube then reserves."""
    itemsize, widest = problem.dtype.itemsize, 128 if rows <= 128 else 64  # a piece fills at most half of each L0
    depth, key_pitch = 2 * widest // itemsize, align(problem.head_dim)
    query_bytes = rows * (align(problem.head_dim, depth) + align(problem.rope_dim, depth)) * itemsize
    probs_bytes = rows * align(cols, depth) * itemsize
    key_bytes = (key_pitch + align(problem.rope_dim)) * itemsize
    for budget in (131072, 65536, 32768, 16384):
        span = min(widest, max(budget // key_bytes // 16, 1) * 16)
        value_bytes = min(span, align(problem.value_dim)) * itemsize
        key_panel = min(align(cols, span), max(budget // key_bytes // span, 1) * span)
        value_panel = min(align(cols, depth), max(budget // value_bytes // depth, 1) * depth)
        kv_bytes = max(key_panel * key_bytes, value_panel * value_bytes)
        panels = tiling.kv_buffers, kv_bytes, key_panel, key_pitch, value_panel
        needed = query_bytes + probs_bytes + tiling.kv_buffers * kv_bytes
        yield CubeSizes(span, depth, query_bytes, probs_bytes, *panels), needed


def _vector_choices(problem: Problem, rows: int, cols: int, tiling: Tiling) -> Iterator[tuple[VectorSizes, int]]:
    """From the largest slices down, each with the bytes of UB that run_vector then needs."""
    variant, buffers, share = problem.variant, tiling.vector_buffers, rows // 2
    pitch, value_pitch = align(cols, LANES), align(problem.value_dim)
    quantised = variant.cache is not Cache.PLAIN
    extra_itemsize = problem.operands[params.BIAS].data.dtype.itemsize if variant.bias else int(variant.reads_bytes)
    scratch_itemsize = 4 if variant.changes_scores or quantised else 3 * variant.reads_bytes
    selects = variant.band or variant.reads_bytes or variant.stats or variant.lse or variant.score_change is not None
    fixed = 4 * share * (value_pitch + 3 * (tiling.ahead + 1)) + RAMP_BYTES * variant.needs_ramp
    fixed += SELECT_SCRATCH * selects
    enough = SLICES[0] if quantised or variant.expands_bits else align(share * max(pitch, value_pitch), SLICES[-1])
    for wanted in SLICES:
        size = max(min(wanted, enough), 8 * pitch)
        for result_buffers in (buffers, 1):
            sizes = VectorSizes(share, size, buffers, result_buffers, size * extra_itemsize, size * scratch_itemsize)
            queues = buffers * (4 * size + sizes.extras_bytes) + result_buffers * size * problem.dtype.itemsize
            yield sizes, queues + sizes.scratch_bytes + 4 * work_floats(size, share) + fixed
