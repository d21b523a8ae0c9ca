"""Instruction records: opcodes, and the fields of each form.

Every record has `SIZE` bytes and is complete in itself: sticky state such as the vector mask or the atomic mode is
already resolved into its fields. Lengths, pitches and addresses are in bytes unless a comment says otherwise.
"""

import struct
from collections.abc import Callable
from enum import IntEnum, auto

import numpy as np

SIZE = 128
MODES = 8  # no record's `mode` is as high


class Op(IntEnum):
    """The kinds of record. Their numbers mean nothing: `isa.traits` says what each is."""

    COPY = 0
    ND2NZ = auto()
    LOAD_TRANSPOSED = auto()
    LOAD_WINDOW = auto()
    MMAD = auto()
    FIXPIPE = auto()
    VECTOR = auto()
    COMPARE = auto()
    REDUCE = auto()
    BRCB = auto()
    DEQUANTISE = auto()
    SORT = auto()
    MERGE = auto()
    TRANSPOSE = auto()
    TRANSPOSE_BLOCKS = auto()
    GATHER = auto()
    SCALAR_READ = auto()
    SCALAR_WRITE = auto()
    CACHE_CLEAN = auto()
    SET_FLAG = auto()
    WAIT_FLAG = auto()
    BARRIER = auto()
    CROSS_SET = auto()
    CROSS_WAIT = auto()
    MARK = auto()  # no instruction: only a step in the life of a buffer or a core


class Function(IntEnum):
    """What is done to each element. Where the second source is absent, the record's scalar stands in."""

    MOVE = 0
    ADD = auto()
    SUB = auto()
    MUL = auto()
    DIV = auto()
    MAX = auto()
    MIN = auto()
    AND = auto()
    OR = auto()
    ADD_RELU = auto()
    SUB_RELU = auto()
    LEAKY_RELU = auto()
    SHIFT_LEFT = auto()
    SHIFT_RIGHT = auto()
    SHIFT_RIGHT_ROUNDED = auto()
    EXP = auto()
    LN = auto()
    SQRT = auto()
    RSQRT = auto()
    RECIPROCAL = auto()
    ABS = auto()
    RELU = auto()
    NOT = auto()
    CAST = auto()
    CAST_SCALED = auto()
    DUPLICATE = auto()
    SELECT = auto()
    MUL_ADD_DST = auto()
    FUSED_MUL_ADD = auto()
    FUSED_MUL_ADD_RELU = auto()
    SPARSE = auto()  # of an MMAD


class Rounding(IntEnum):
    """How a cast rounds."""

    NONE = 0
    RINT = 1
    FLOOR = 2
    CEIL = 3
    ROUND = 4
    TRUNC = 5
    ODD = 6


class Comparison(IntEnum):
    """What a COMPARE tests."""

    LT = 0
    GT = 1
    EQ = 2
    LE = 3
    GE = 4
    NE = 5


class Selection(IntEnum):
    """Which bits a Select reads."""

    REUSED = 0  # the first repeat's, for every repeat
    ADVANCING = 1


class Reduction(IntEnum):
    """Which lanes make one result, and what is stored of it."""

    VALUE_INDEX = 0
    INDEX_VALUE = 1
    VALUE = 2
    INDEX = 3
    BLOCK = 4
    PAIR = 5
    TOTAL = 6  # every repeat, added in order; it needs no destination


class Gathering(IntEnum):
    """What a gather fetches, and what `src1` holds for it."""

    ELEMENTS = 0  # an offset for each
    BLOCKS = 1  # an offset for each
    PACKED = 2  # a bit for each lane; those whose bit is set are stored end to end


class Arrangement(IntEnum):
    """How a window of a feature map lands in L0."""

    ZZ = 0
    ZZ_TRANSPOSED = 1
    ZN = 2


class Hf32(IntEnum):
    """Whether an Mmad shortens its float32 operands, and where ties go."""

    OFF = 0
    TO_EVEN = 1
    TO_ZERO = 2


class Fill(IntEnum):
    """What a copy writes either side of a row."""

    VALUE = 0
    FIRST_ELEMENT = 1
    UNDEFINED = 2


class Initial(IntEnum):
    """What an Mmad adds its product to."""

    ZERO = 0
    DESTINATION = 1
    BIAS = 2


class Quant(IntEnum):
    """How a Fixpipe converts."""

    NONE = 0
    ROUND = 1
    SCALE = 2  # by the record's word, or by a word for each column from `aux`


class Step(IntEnum):
    """A step in the life of a buffer or a core, which rides on a flag or a MARK."""

    NONE = 0
    RESERVE = 1
    ALLOC = 2
    ENQUE = 3
    DEQUE = 4
    FREE = 5
    RESET = 6  # every buffer of the core's TPipe is given up
    END = 7  # the core has finished
    CLEAR_UNIT_FLAGS = 8
    WORK = 9  # the scalar unit runs code that issues nothing


class Work(IntEnum):
    """Scalar code that takes time. A chip file has the cycles of each."""

    LOOP_TURN = 0
    MATMUL_START = 1
    MATMUL_TILE = 2
    MATMUL_STEP = 3
    MATMUL_COPY = 4


_STAMP = {"site": "i", "core": "i"}
_KIND = {"op": "B", "pipe": "B", "function": "B", "mode": "B", "dtype": "B", "src_dtype": "B"}
_NUMPY = {"8s": "<u8", "30s": "S30"}
OPERANDS = ("dst", "src", "src1", "aux")
DST, SRC, SRC1, AUX = range(4)


class Form:
    """One layout of a record. `dtype` reads it, and `pack` writes all that follows the stamp, in field order.

    Each of the first `operands` operands is a view (0 for none) and an address in that view's memory.
    """

    def __init__(self, operands: int, /, **fields: str) -> None:
        layout = _STAMP | _KIND
        for name in OPERANDS[:operands]:
            layout |= {f"{name}_view": "i", name: "q"}
        layout |= {"_absent": f"{12 * (len(OPERANDS) - operands)}x"} | fields
        codes = list(layout.values())
        offsets = {name: struct.calcsize("<" + "".join(codes[:i])) for i, name in enumerate(layout)}
        del offsets["_absent"]
        self.offsets = offsets
        formats = [_NUMPY.get(layout[name], "<" + layout[name]) for name in offsets]
        self.dtype = np.dtype(
            {"names": list(offsets), "formats": formats, "offsets": list(offsets.values()), "itemsize": SIZE}
        )
        spare = SIZE - struct.calcsize("<" + "".join(codes))
        self._codes = {name: code for name, code in layout.items() if name not in _STAMP} | {"_spare": f"{spare}x"}
        self.pack = self.packer()

    def packer(self, *zeros: str) -> Callable[..., bytes]:
        """Like `pack`, but it takes no values for these fields, and is that much quicker."""
        codes = (f"{struct.calcsize(code)}x" if name in zeros else code for name, code in self._codes.items())
        return struct.Struct("<" + "".join(codes)).pack


ANY = Form(4, rest="B")  # without a field of its own, numba would take the other forms for subtypes of this one

# The forms that can reach GM start with `bypass_l2`: 1 if reads pass L2 by, 2 if writes do, or both.
TRANSFER = Form(4, bypass_l2="B")
# A copy with no source fills. `function` is MOVE, an atomic operation, or CAST into the bias table.
COPY = Form(
    2, bypass_l2="B", rows="i", length="q", dst_pitch="q", src_pitch="q", left="B", right="q", fill="B", scalar="8s"
)
ND2NZ = Form(
    2,
    bypass_l2="B",
    matrices="i",
    rows="i",
    length="i",
    src_matrix="q",
    src_pitch="q",
    dst_matrix="q",
    dst_column="q",
    dst_pitch="q",
)
# `dst_piece` is the distance between the fractals of one square.
LOAD_TRANSPOSED = Form(2, squares="i", src_pitch="q", dst_pitch="q", dst_piece="q")
# A feature map of `height` x `width` pixels, a plane of blocks for each block of channels, is unrolled into a matrix:
# a row for each of the filter's `places`, `across` to a line, and a block for each plane and tap. `rows` rows from
# `first_row`, by `blocks` blocks from `first_block`, are loaded. `mode` is an Arrangement, and `scalar` the padding.
WINDOW = Form(
    2,
    **dict.fromkeys(("height", "width", "first_row", "rows", "first_block", "blocks"), "H"),
    **dict.fromkeys(("filter_h", "filter_w", "stride_h", "stride_w", "dilation_h", "dilation_w", "top", "left"), "H"),
    across="i",
    places="q",
    scalar="8s",
)
# m, n and k count elements, and `a_fractals` the fractals in one row of A. `mode` is an Initial, and `aux` the bias.
# A SPARSE one has k / 2 rows of B, and in `aux` two bits for each of their elements, which pick its partner in A.
MMAD = Form(4, m="i", n="i", k="i", a_fractals="i", unit_flag="B", hf32="B")
# `group` columns lie together in the destination, `dst_group` bytes from the next; `src_rows` is the pitch in L0C.
FIXPIPE = Form(
    4,
    bypass_l2="B",
    matrices="H",
    rows="H",
    columns="H",
    src_rows="H",
    group="H",
    src_matrix="q",
    dst_matrix="q",
    dst_pitch="q",
    dst_group="q",
    relu="B",
    unit_flag="B",
    scalar="8s",
)
# Strides count blocks, but `dst_repeat` of a reduction counts results. Each repeat works on the lanes of the mask, and
# the last only on those below `tail`, unless that is 0. `counted` tells that the unit was in counter mode.
# `origin` is 0, or one more than the index of the read that gave an undefined scalar.
# A gather adds `scalar` to the offsets in `src1`. Once they are known, `reach` bytes from `src + first` cover them.
# A PACKED one has `first` lanes in each repeat, writes `reach` bytes, and without `src1` repeats the bits of `scalar`.
# A DEQUANTISE writes half `mode` of each block, by the word in `scalar`, or by 16 words from `aux`.
# A REDUCE leaves its total or extreme over all repeats in `scalar`, the place of that in `first`, and its own number
# in `origin` if it is undefined.
# A SORT takes 32 scores from `src` and 32 indices from `src1` in each repeat.
VECTOR = Form(
    4,
    repeats="i",
    mask_low="Q",
    mask_high="Q",
    tail="B",
    counted="B",
    dst_block="H",
    src_block="H",
    src1_block="H",
    dst_repeat="H",
    src_repeat="H",
    src1_repeat="H",
    scalar="8s",
    origin="i",
    first="q",
    reach="q",
)
# Four lists of 8-byte entries lie `start0`... bytes from `src`. It `suspends` when one runs out; `taken` is then left
# holding how many came from each, in 16 bits apiece.
MERGE = Form(
    2,
    repeats="i",
    **{f"start{i}": "i" for i in range(4)},
    **{f"length{i}": "H" for i in range(4)},
    suspends="B",
    taken="Q",
)
TRANSPOSE = Form(2, matrices="i", rows="i", columns="i")
# Sixteen blocks each side: one at the operand, and 15 more at signed 16-bit distances from it. Distances and strides
# count blocks. For bytes, bit 0 of `mode` picks the half of each source block, and bit 1 that of each destination.
BLOCKS = Form(2, repeats="B", dst_repeat="H", src_repeat="H", dst_others="30s", src_others="30s")
# A read leaves its result in `scalar`. In GM, the access goes through the cached line of `line_length` bytes at `line`.
# `cache_set` picks its place in the cache. A CACHE_CLEAN with no operand covers the whole cache.
SCALAR = Form(2, line="q", line_length="B", cache_set="H", scalar="8s", origin="i")
# A flag joins `pipe` to `peer`; `step` happens to the buffer behind `buffer_view`.
# The `event_id` of a barrier is 1 if the author asked for it, and 0 if it is part of a library call.
# With Step.WORK, `mode` is a Work that is done so many `times`, and is `folded` if compiled for constant sizes.
FLAG = Form(0, peer="B", event_id="B", step="B", buffer_view="i", times="I", folded="B")
pack_flag = FLAG.packer("function", "mode", "dtype", "src_dtype", "times", "folded")
# The sets that together raise a counter, `parties` in all, share a `signal` with the waits that they release.
# `slot` is a small number that no two live signals share.
CROSS = Form(0, flag_id="B", signal="q", parties="i", slot="i")
