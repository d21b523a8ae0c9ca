"""What the host tells the kernel: the variant it is built for, its sizes, and the tables of tasks and views."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from npusim import asc
from npusim.asc.language.core.struct import Field, Struct
from npusim.kernels.arithmetic import larger, smaller

LANES = 64  # float32 values in one vector repeat
FLT_MAX = 3.4028234663852886e38

# Cross-core flags. Each says that one more task's slot in a GM workspace is full.
SCORES_READY, PROBS_READY, PRODUCT_READY, CACHE_READY = 0, 1, 2, 3
WITHIN_BLOCK = 2  # the flag mode between a cube core and its two vector cores

# The view table has, for each sequence and operand, an origin, a head stride and a row stride.
QUERY, KEY, VALUE, OUT, STATS, BIAS, MASK, DROPOUT, SLOPES, QUERY_ROPE, KEY_ROPE = range(11)
BAND = 11  # no operand, but (left, right, prefix): row i sees left <= j - i <= right, and j < prefix
SHORT_BIAS = 12  # nor this: (rows missing from the top of the bias, keys, 0)
KEY_SCALES, VALUE_SCALES = 13, 14  # of an int8 cache; a row stride of 0 says that they go by channel
VIEWS = 15

# A row of the task table. The kernel reads it as 64-bit words, since every scalar load stalls its core.
TASK_ROW = np.dtype(
    [(name, "<i4") for name in ("sequence", "head", "row", "col")]
    + [(name, "<i2") for name in ("heads", "rows", "cols", "flags")]
    + [("part", "<i8")]
)
TASK_WORDS, LOW_HALF, LOW_QUARTER = TASK_ROW.itemsize // 8, 0x7FFFFFFF, 0x7FFF
FIRST, LAST, MASKED = 1, 2, 4


class Mask(Enum):
    NONE = 0
    BYTES = 1  # a byte for each score, 1 hides
    DRAFT = 2  # a byte for each score, 1 shows
    BITS = 3  # a bit for each score, 1 shows
    COMPRESSED = 4  # the band, cut from the operator's constant triangle


class Dropout(Enum):
    NONE = 0
    ALIGNED = 1  # every row starts on a byte, so the bits are used as they are
    EXPANDED = 2


class Distance(Enum):
    """What a head's slope multiplies."""

    NONE = 0
    SIGNED = 1
    ABSOLUTE = 2
    ROOT = 3


class Cache(Enum):
    PLAIN = 0
    INT8 = 1
    FP8 = 2


@dataclass(frozen=True)
class Variant:
    """The parts that a kernel is built from. These are compile-time constants, so an unused part costs nothing."""

    # Where K and V come from.
    cache: Cache = Cache.PLAIN
    paged: bool = False
    fractal: bool = False  # a page holds strips of 32 bytes, each with all its tokens
    beams: bool = False
    rope: bool = False
    values_are_keys: bool = False  # as in MLA, whose second product then finds them in L2
    cache_scales: bool = False
    cache_offsets: bool = False
    # How scores change.
    query_scales: bool = False  # `slopes` then holds a factor for each query
    bias: bool = False
    short_bias: bool = False
    distance: Distance = Distance.NONE
    soft_cap: bool = False
    score_change: Callable[..., None] | None = None
    # What is visible.
    band: bool = False
    prefix: bool = False
    mask: Mask = Mask.NONE
    dropout: Dropout = Dropout.NONE
    # How a row ends.
    sink: bool = False
    zero_empty_rows: bool = True
    stats: bool = False
    lse: bool = False
    split: bool = False

    # pyasc refuses `or` between constants, so the kernel asks these.
    @cached_property
    def scattered(self) -> bool:
        return self.paged or self.beams

    @cached_property
    def fractal_values(self) -> bool:
        return self.fractal and self.cache is Cache.PLAIN

    @cached_property
    def changes_scores(self) -> bool:
        adds = self.bias or self.distance is not Distance.NONE
        return adds or self.query_scales or self.soft_cap or self.score_change is not None

    @cached_property
    def hides_scores(self) -> bool:
        return self.band or self.mask is not Mask.NONE

    @cached_property
    def expands_bits(self) -> bool:
        return self.mask is Mask.BITS or self.dropout is Dropout.EXPANDED

    @cached_property
    def reads_bytes(self) -> bool:
        return self.cache is not Cache.PLAIN or self.mask is not Mask.NONE or self.dropout is not Dropout.NONE

    @cached_property
    def loads_extras(self) -> bool:
        return self.bias or self.reads_bytes

    @cached_property
    def needs_scratch(self) -> bool:
        return self.changes_scores or self.reads_bytes

    @cached_property
    def needs_last_max(self) -> bool:
        return self.sink or self.stats or self.lse

    @cached_property
    def needs_ramp(self) -> bool:
        return self.band or self.distance is not Distance.NONE


if TYPE_CHECKING:
    ConstVariant = Variant
else:
    ConstVariant = asc.ConstExpr[Variant]


class TilingData(Struct):
    """Sizes in elements, unless named as bytes."""

    group = Field(asc.int32)  # query heads for each key/value head
    head_dim = Field(asc.int32)
    rope_dim = Field(asc.int32)
    value_dim = Field(asc.int32)
    value_pitch = Field(asc.int32)

    tile_rows = Field(asc.int32)
    tile_pitch = Field(asc.int32)
    ahead = Field(asc.int32)  # tasks by which the first product leads the second
    # Cube cores: one Mmad makes `span` columns from `depth` terms.
    span = Field(asc.int32)
    depth = Field(asc.int32)
    query_bytes = Field(asc.int32)
    probs_bytes = Field(asc.int32)
    kv_buffers = Field(asc.int32)
    kv_bytes = Field(asc.int32)
    key_panel = Field(asc.int32)  # keys in one buffer of L1, with all their columns
    key_pitch = Field(asc.int32)
    value_panel = Field(asc.int32)  # likewise values, with `span` of their columns
    # Vector cores: each owns up to `share` rows of a tile, and works on `slice` scores at a time.
    share = Field(asc.int32)
    slice = Field(asc.int32)
    vector_buffers = Field(asc.int32)
    result_buffers = Field(asc.int32)
    extras_bytes = Field(asc.int32)
    scratch_bytes = Field(asc.int32)

    cache_slot = Field(asc.int32)  # room for one tile of decoded keys or values; 0 for a plain cache
    run = Field(asc.int32)  # tokens that are sure to lie at one stride in the cache
    page_size = Field(asc.int32)
    max_pages = Field(asc.int32)
    page_lists = Field(asc.int32)  # for each sequence: 2 if the values have pages of their own, else 1
    history = Field(asc.int32)  # row length of cache_indir
    page_stride = Field(asc.int64)
    value_page_stride = Field(asc.int64)
    rope_page_stride = Field(asc.int64)
    scale_page_stride = Field(asc.int64)  # 0 unless the tokens' scales lie in pages too
    bit_count = Field(asc.int64)
    mask_size = Field(asc.int64)

    scale = Field(asc.float32)
    bias_scale = Field(asc.float32)
    slope_scale = Field(asc.float32)
    distance_shift = Field(asc.int32)
    cap = Field(asc.float32)
    cap_scale = Field(asc.float32)
    out_scale = Field(asc.float32)
    empty_lse = Field(asc.float32)  # of a row that sees nothing


class Task(Struct):
    """One tile of scores: `rows` queries of each of `heads` heads, stacked head by head, against `cols` keys."""

    sequence = Field(asc.int32)
    head = Field(asc.int32)
    heads = Field(asc.int32)
    row = Field(asc.int32)
    rows = Field(asc.int32)
    col = Field(asc.int32)
    cols = Field(asc.int32)
    flags = Field(asc.int32)  # FIRST or LAST tile of these queries; MASKED if some score may be hidden
    pitch = Field(asc.int32)  # cols in whole repeats
    start = Field(asc.int32)  # this core works on `count` of the stacked rows, from `start`
    count = Field(asc.int32)


class Block(Struct):
    """The float32 scores of one head that lie in UB: [rows, pitch], for queries from `row` and keys from `col`."""

    sequence = Field(asc.int32)
    head = Field(asc.int32)
    row = Field(asc.int32)
    rows = Field(asc.int32)
    col = Field(asc.int32)
    cols = Field(asc.int32)
    pitch = Field(asc.int32)


@asc.jit
def read_task(tasks: asc.GlobalTensor, index: int, sharer: int, sharers: int) -> Task:
    """A task as one of the `sharers` cores that divide its rows sees it."""
    at = index * TASK_WORDS
    owner, corner, shape = tasks.get_value(at), tasks.get_value(at + 1), tasks.get_value(at + 2)
    stack, keys = asc.number(shape & LOW_HALF, asc.int32), asc.number(shape >> 32, asc.int32)
    heads, rows, cols = stack & LOW_QUARTER, stack >> 16, keys & LOW_QUARTER
    share = (heads * rows + sharers - 1) // sharers
    return Task(
        sequence=owner & LOW_HALF,
        head=owner >> 32,
        heads=heads,
        row=corner & LOW_HALF,
        rows=rows,
        col=corner >> 32,
        cols=cols,
        flags=keys >> 16,
        pitch=(cols + LANES - 1) // LANES * LANES,
        start=sharer * share,
        count=smaller(share, heads * rows - sharer * share),
    )


@asc.jit
def read_part(tasks: asc.GlobalTensor, index: int) -> int:
    """Where a task's partial result goes if its keys were split over cores, else -1."""
    return asc.number(tasks.get_value(index * TASK_WORDS + 3), asc.int32)


@asc.jit
def heads_among(task: Task, top: int, rows: int) -> tuple[int, int]:
    """The range of the task's heads that `rows` of this core's rows, from `top`, belong to."""
    return (task.start + top) // task.rows, (task.start + top + rows - 1) // task.rows + 1


@asc.jit
def block_of(task: Task, head: int, top: int, rows: int) -> tuple[Block, int]:
    """One head's part of those rows, and how many of them come before it."""
    first = larger(task.start + top, head * task.rows)
    end = smaller(task.start + top + rows, (head + 1) * task.rows)
    block = Block(
        sequence=task.sequence,
        head=task.head + head,
        row=task.row + first - head * task.rows,
        rows=end - first,
        col=task.col,
        cols=task.cols,
        pitch=task.pitch,
    )
    return block, first - task.start - top


@asc.jit
def read_view(views: asc.GlobalTensor, sequence: int, operand: int) -> tuple[int, int, int]:
    at = (sequence * VIEWS + operand) * 3
    return views.get_value(at), views.get_value(at + 1), views.get_value(at + 2)


@asc.jit
def locate(views: asc.GlobalTensor, sequence: int, operand: int, head: int, row: int) -> tuple[int, int]:
    """The offset of a row and the stride to the next, both in 64 bits. Every layout comes down to this."""
    origin, head_stride, row_stride = read_view(views, sequence, operand)
    return origin + head_stride * head + row_stride * row, row_stride
