"""The enumerations of the vendor's API. Their values are pyasc's."""

from enum import IntEnum


class TPosition(IntEnum):
    """A tensor's role, which decides its memory.

    VECIN, VECOUT and VECCALC lie in UB; A1, B1, C1 and TSCM in L1; A2 in L0A, B2 in L0B, CO1 in L0C, C2 in the bias
    table, C2PIPE2GM in Fixpipe's buffer, and CO2 in GM.
    """

    GM = 0
    A1 = 1
    A2 = 2
    B1 = 3
    B2 = 4
    C1 = 5
    C2 = 6
    CO1 = 7
    CO2 = 8
    VECIN = 9
    VECOUT = 10
    VECCALC = 11
    MAX = 12
    # Ascend C has these; pyasc does not.
    C2PIPE2GM = 13
    TSCM = 14


class Hardware(IntEnum):
    """The physical memories, of which TPosition names the roles."""

    GM = 0
    UB = 1
    L1 = 2
    L0A = 3
    L0B = 4
    L0C = 5
    BIAS = 6
    FIXBUF = 7
    MAX = 8


class HardEvent(IntEnum):
    """The two pipes of a flag: with MTE2_V, MTE2 sets it and V waits for it."""

    MTE2_MTE1 = 0
    MTE1_MTE2 = 1
    MTE1_M = 2
    M_MTE1 = 3
    MTE2_V = 4
    V_MTE2 = 5
    MTE3_V = 6
    V_MTE3 = 7
    M_V = 8
    V_M = 9
    V_V = 10
    MTE3_MTE1 = 11
    MTE1_MTE3 = 12
    MTE1_V = 13
    MTE2_M = 14
    M_MTE2 = 15
    V_MTE1 = 16
    M_FIX = 17
    FIX_M = 18
    MTE3_MTE2 = 19
    MTE2_MTE3 = 20
    S_V = 21
    V_S = 22
    S_MTE2 = 23
    MTE2_S = 24
    S_MTE3 = 25
    MTE3_S = 26
    MTE2_FIX = 27
    FIX_MTE2 = 28
    FIX_S = 29
    M_S = 30
    FIX_MTE3 = 31
    MTE1_FIX = 32
    FIX_MTE1 = 33
    FIX_FIX = 34


class PipeID(IntEnum):
    """A core's pipes: scalar, vector, cube, L1 to L0, from GM, to GM, and Fixpipe. PIPE_ALL is for barriers."""

    PIPE_S = 0
    PIPE_V = 1
    PIPE_M = 2
    PIPE_MTE1 = 3
    PIPE_MTE2 = 4
    PIPE_MTE3 = 5
    PIPE_ALL = 6
    PIPE_MTE4 = 7
    PIPE_MTE5 = 8
    PIPE_V2 = 9
    PIPE_FIX = 10


class RoundMode(IntEnum):
    """How a cast rounds: RINT takes ties to even and ROUND away from zero; ODD sets the last bit if inexact."""

    CAST_NONE = 0
    CAST_RINT = 1
    CAST_FLOOR = 2
    CAST_CEIL = 3
    CAST_ROUND = 4
    CAST_TRUNC = 5
    CAST_ODD = 6


class CMPMODE(IntEnum):
    """The relation of `src0` to `src1` that sets a lane's bit."""

    LT = 0
    GT = 1
    EQ = 2
    LE = 3
    GE = 4
    NE = 5


class SelMode(IntEnum):
    """Where Select finds its bits: the same ones for each repeat, or new ones, with a scalar or a tensor for 0."""

    VSEL_CMPMASK_SPR = 0
    VSEL_TENSOR_SCALAR_MODE = 1
    VSEL_TENSOR_TENSOR_MODE = 2


class MaskMode(IntEnum):
    """Whether the mask register has a bit for each lane, or counts elements over all repeats."""

    NORMAL = 0
    COUNTER = 1


class ReduceOrder(IntEnum):
    """Which of the extreme value and its lane a reduction stores, and in which order."""

    ORDER_VALUE_INDEX = 0
    ORDER_INDEX_VALUE = 1
    ORDER_ONLY_VALUE = 2
    ORDER_ONLY_INDEX = 3


class QuantModes(IntEnum):
    """Fixpipe's conversion. A name that starts with V takes a scale for each column, not one for all."""

    NoQuant = 0
    F322F16 = 1
    F322BF16 = 2
    DEQF16 = 3
    VDEQF16 = 4
    QF322B8_PRE = 5
    VQF322B8_PRE = 6
    REQ8 = 7
    VREQ8 = 8


class CO2Layout(IntEnum):
    """The order in which Fixpipe stores: NZ keeps the fractals of L0C."""

    NZ = 0
    ROW_MAJOR = 1
    COLUMN_MAJOR = 2


class CacheLine(IntEnum):
    """How much of the scalar unit's cache is cleaned: one line of 64 B, or all."""

    SINGLE_CACHE_LINE = 0
    ENTIRE_DATA_CACHE = 1


class DcciDst(IntEnum):
    """Which lines of the scalar unit's cache are cleaned; CACHELINE_OUT means those of GM."""

    CACHELINE_ALL = 0
    CACHELINE_UB = 1
    CACHELINE_OUT = 2
    CACHELINE_ATOMIC = 3


class CacheMode(IntEnum):
    """Whether a global tensor's transfers go through L2. It changes times, never values."""

    CACHE_MODE_NORMAL = 0
    CACHE_MODE_DISABLE = 1
    CACHE_MODE_LAST = 2
    CACHE_MODE_PERSISTENT = 4


class CacheRwMode(IntEnum):
    """Whether an L2 hint holds for loads, for stores or for both."""

    READ = 1
    WRITE = 2
    RW = 3


class DataFormat(IntEnum):
    """The label in a tensor's ShapeInfo. It rearranges no bytes."""

    ND = 0
    NZ = 1
    NCHW = 2
    NC1HWC0 = 3
    NHWC = 4


class MemDsbT(IntEnum):
    """The memory whose accesses `data_sync_barrier` waits for; DDR is GM."""

    ALL = 0
    DDR = 1
    UB = 2
    SEQ = 3


class AtomicDtype(IntEnum):
    """The element type of the scalar unit's atomic store."""

    ATOMIC_NONE = 0
    ATOMIC_F32 = 1
    ATOMIC_F16 = 2
    ATOMIC_S16 = 3
    ATOMIC_S32 = 4
    ATOMIC_S8 = 5
    ATOMIC_BF16 = 6


class AtomicOp(IntEnum):
    """The operation of the scalar unit's atomic store; the 910B can only add."""

    ATOMIC_SUM = 0


class BlockMode(IntEnum):
    """The shape of a block in DataCopyEnhancedParams, which the 910B ignores."""

    BLOCK_MODE_NORMAL = 0
    BLOCK_MODE_MATRIX = 1
    BLOCK_MODE_VECTOR = 2
    BLOCK_MODE_SMALL_CHANNEL = 3
    BLOCK_MODE_DEPTHWISE = 4


class DeqScale(IntEnum):
    """The dequantisation in DataCopyEnhancedParams, which the 910B ignores."""

    DEQ_NONE = 0
    DEQ = 1
    VDEQ = 2
    DEQ8 = 3
    VDEQ8 = 4
    DEQ16 = 5
    VDEQ16 = 6


class pad_t(IntEnum):
    """The padding in DataCopyEnhancedParams, which the 910B ignores."""

    PAD_NONE = 0
    PAD_MODE1 = 1
    PAD_MODE2 = 2
    PAD_MODE3 = 3
    PAD_MODE4 = 4
    PAD_MODE5 = 5
    PAD_MODE6 = 6
    PAD_MODE7 = 7
    PAD_MODE8 = 8


class GatherMaskMode(IntEnum):
    """The variant of GatherMask; pyasc has only one."""

    DEFAULT = 0


class TransposeType(IntEnum):
    """What `transpose` does with TransposeParamsExt: a 16 x 16 square, or NCHW to or from NHWC."""

    TRANSPOSE_TYPE_NONE = 0
    TRANSPOSE_NZ2ND_0213 = 1
    TRANSPOSE_NZ2NZ_0213 = 2
    TRANSPOSE_NZ2NZ_012_WITH_N = 3
    TRANSPOSE_NZ2ND_012_WITH_N = 4
    TRANSPOSE_NZ2ND_012_WITHOUT_N = 5
    TRANSPOSE_NZ2NZ_012_WITHOUT_N = 6
    TRANSPOSE_ND2ND_ONLY = 7
    TRANSPOSE_ND_UB_GM = 8
    TRANSPOSE_GRAD_ND_UB_GM = 9
    TRANSPOSE_ND2ND_B16 = 10
    TRANSPOSE_NCHW2NHWC = 11
    TRANSPOSE_NHWC2NCHW = 12


class CubeFormat(IntEnum):
    """How a Matmul's matrix is stored: row by row, or in fractals."""

    ND = 0
    NZ = 1


class LayoutMode(IntEnum):
    """The axes of a batched Matmul's operand: batch, sequence, heads, group and head size; NORMAL is [B, M, K]."""

    NONE = 0
    NORMAL = 1
    BSNGD = 2
    SBNGD = 3
    BNGS1S2 = 4


class BatchMode(IntEnum):
    """How a Matmul's batch compares with L1, by which the vendor picks a schedule."""

    NONE = 0
    BATCH_LESS_THAN_L1 = 1
    BATCH_LARGE_THAN_L1 = 2
    SINGLE_LARGE_THAN_L1 = 3


class BatchOutMode(IntEnum):
    """Whether a batched Matmul stores its results one matrix at a time, or several."""

    SINGLE_BATCH = 0
    MULTI_BATCH = 1
    DYNAMIC = 2


class IterateMode(IntEnum):
    """Which `iterate` calls a kernel promises to keep to, so that the vendor can leave out the others' code."""

    ITERATE_MODE_NORMAL = 1
    ITERATE_MODE_ALL = 2
    ITERATE_MODE_BATCH = 4
    ITERATE_MODE_N_BATCH = 8
    ITERATE_MODE_DEFAULT = 255


class IterateOrder(IntEnum):
    """The axis of C along which a Matmul's tiles advance first."""

    ORDER_M = 0
    ORDER_N = 1
    UNDEF = 2


class ScheduleType(IntEnum):
    """The vendor's loop order inside a Matmul: along K first, or along M or N."""

    INNER_PRODUCT = 0
    OUTER_PRODUCT = 1


class MatmulConfigMode(IntEnum):
    """The vendor's template that `get_mm_config` starts from."""

    CONFIG_NORM = 1
    CONFIG_MDL = 2
    CONFIG_SPECIALMDL = 3
    CONFIG_IBSHARE = 4


class MatmulPolicy(IntEnum):
    """Which tiles of C a Matmul works out, and with which buffering."""

    MatmulPolicy = 0
    TrianUpperMatmulPolicy = 1
    TrianLowerMatmulPolicy = 2
    NBuffer33MatmulPolicy = 3
