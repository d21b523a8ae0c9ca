"""The host's tiling step: tile and buffer sizes that fit the chip."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from npusim.chips import Chip
from npusim.errors import InputError
from npusim.kernels.arithmetic import align
from npusim.kernels.attention import params
from npusim.kernels.attention.params import LANES, Cache, Dropout, Mask
from npusim.kernels.attention.problem import Problem
from npusim.kernels.attention.rows import RAMP_BYTES, work_floats

SELECT_SCRATCH = 8192  # the top of UB belongs to the library
RESERVED_L1 = 256


@dataclass(frozen=True)
class Tiling:
    """How attention is cut up. What is None is chosen to suit the shapes and the chip.

    rows, cols: queries and keys of a tile. Grouped heads with few queries share the rows of one.
    ahead: tasks by which the first product leads the second.
    kv_buffers: pieces of K and V that L1 holds.
    vector_buffers: buffers of each UB queue.
    splits: into how many parts the longest run of keys is divided between cores.
    cores: the most cube cores to use.
    """

    rows: int | None = None
    cols: int | None = None
    ahead: int = 2
    kv_buffers: int = 4
    vector_buffers: int = 2
    splits: int | None = None
    cores: int | None = None

    def __post_init__(self) -> None:
        for name, allowed in _ALLOWED.items():
            value = getattr(self, name)
            if value not in allowed and not (value is None and getattr(Tiling, name) is None):
                steps = f", a multiple of {allowed.step}" if allowed.step > 1 else ""
                raise InputError(f"a tiling's {name} must be {allowed[0]} to {allowed[-1]}{steps}, not {value!r}")
            object.__setattr__(self, name, value and int(value))

    @classmethod
    def of(cls, tile: "Tile") -> "Tiling":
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
class Sizes:
    """The fields of TilingData that follow from a tiling, and the tile's own width."""

    tile_rows: int
    tile_cols: int
    tile_pitch: int
    value_pitch: int
    ahead: int
    span: int
    depth: int
    query_bytes: int
    probs_bytes: int
    kv_buffers: int
    share: int
    slice: int
    vector_buffers: int
    extras_bytes: int
    scratch_bytes: int
    cache_slot: int

    def memory(self, itemsize: int) -> dict[str, int]:
        """Bytes that run_cube and run_vector reserve."""
        queues = self.vector_buffers * (self.slice * (4 + itemsize) + self.extras_bytes)
        floats = self.share * (self.value_pitch + 3 * (self.ahead + 1)) + work_floats(self.slice, self.share)
        return {
            "UB": queues + 4 * floats + self.scratch_bytes + RAMP_BYTES + SELECT_SCRATCH,
            "L1": self.query_bytes
            + self.probs_bytes
            + self.kv_buffers * self.span * self.depth * itemsize
            + RESERVED_L1,
        }


def choose_sizes(problem: Problem, tiling: Tiling, chip: Chip) -> Sizes:
    """The largest tile that fits, unless the tiling names one. A tile is never larger than the problem."""
    queries, keys = problem.longest
    needed_rows, needed_cols = align(max(queries * problem.heads // problem.kv_heads, 1)), align(max(keys, 1))
    shortage = ""
    for least_slice in (4096, 2048):  # a smaller tile costs less than very small slices do
        for rows in [tiling.rows] if tiling.rows else (128, 64, 32, 16):
            for cols in [tiling.cols] if tiling.cols else (512, 256, 128):
                tile = replace(tiling, rows=min(rows, needed_rows), cols=min(cols, needed_cols))
                for wanted_slice in (8192, least_slice):
                    sizes = _sizes(problem, tile, wanted_slice)
                    over = {m: n for m, n in sizes.memory(problem.dtype.itemsize).items() if n > chip.memory[m]}
                    if not over:
                        return sizes
                    shortage = " and ".join(
                        f"{n:,} bytes of {m}, which has {chip.memory[m]:,}" for m, n in over.items()
                    )
    dims = f"head sizes {problem.head_dim} and {problem.value_dim} in {problem.dtype}"
    raise InputError(f"a tile of {rows}x{cols} with {dims} needs {shortage}: choose a smaller one")


def _sizes(problem: Problem, tiling: Tiling, wanted_slice: int) -> Sizes:
    assert tiling.rows and tiling.cols
    variant, itemsize, rows = problem.variant, problem.dtype.itemsize, tiling.rows
    span = 128 if rows <= 128 else 64  # so that a piece fills at most half of each L0 memory
    depth = 2 * span // itemsize
    pitch = align(tiling.cols, LANES)
    slice_size = max(wanted_slice, 8 * pitch)
    quantised = variant.cache is not Cache.PLAIN
    reads_bytes = quantised or variant.mask is not Mask.NONE or variant.dropout is not Dropout.NONE
    extra_itemsize = problem.operands[params.BIAS].data.dtype.itemsize if variant.bias else int(reads_bytes)
    scratch_itemsize = 4 if variant.changes_scores or quantised else 3 * reads_bytes
    return Sizes(
        tile_rows=rows,
        tile_cols=tiling.cols,
        tile_pitch=pitch,
        value_pitch=align(problem.value_dim),
        ahead=tiling.ahead,
        span=span,
        depth=depth,
        query_bytes=rows * (align(problem.head_dim, depth) + align(problem.rope_dim, depth)) * itemsize,
        probs_bytes=rows * align(tiling.cols, depth) * itemsize,
        kv_buffers=tiling.kv_buffers,
        share=rows // 2,
        slice=slice_size,
        vector_buffers=tiling.vector_buffers,
        extras_bytes=max(slice_size * extra_itemsize, 32),
        scratch_bytes=max(slice_size * scratch_itemsize, 32),
        cache_slot=tiling.cols * align(problem.head_dim, 32) * quantised,
    )
