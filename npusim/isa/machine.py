"""The parts of an AI Core, and the element types that it knows."""

from enum import IntEnum

import numpy as np

BLOCK = 32  # bytes; the unit of UB and L1
REPEAT = 256  # bytes that the vector unit covers at once
FRACTAL = 512  # bytes; the unit of L0A and L0B
INDEX_SHARE = 4  # bytes of L0B for each byte of sparse indices
CACHE_LINE = 64  # bytes; the unit of the scalar unit's cache of GM
MOST_ROWS = 4095  # of one copy
EVENT_IDS = 8  # flags for each pair of pipes
CROSS_FLAGS = 16  # cross-core counters in each core
COUNTER_LIMIT = 15  # the most that such a counter holds


class Pipe(IntEnum):
    """The units of a core, each of which runs its own instructions in order."""

    S = 0
    V = 1
    M = 2
    MTE1 = 3
    MTE2 = 4
    MTE3 = 5
    FIX = 6
    ALL = 7  # only in a barrier


class Space(IntEnum):
    """Global memory, and the memories on the chip."""

    GM = 0
    UB = 1
    L1 = 2
    L0A = 3
    L0B = 4
    L0C = 5
    BT = 6
    FB = 7
    INDEX = 8  # two bits for each byte of L0B, for 4:2 sparsity; no kernel can address it


PIPES = len(Pipe)
SPACES = len(Space)
VECTOR_PIPES = frozenset({Pipe.S, Pipe.V, Pipe.MTE2, Pipe.MTE3, Pipe.ALL})
CUBE_PIPES = frozenset(Pipe) - {Pipe.V}
ALIGNMENT = np.array([1, 32, 32, 512, 512, 64, 64, 128, 128])  # of an operand, by Space

ROUTES = {
    (Space.GM, Space.UB): Pipe.MTE2,
    (Space.GM, Space.L1): Pipe.MTE2,
    (Space.GM, Space.L0A): Pipe.MTE2,
    (Space.GM, Space.L0B): Pipe.MTE2,
    (Space.UB, Space.GM): Pipe.MTE3,
    (Space.L1, Space.GM): Pipe.MTE3,
    (Space.UB, Space.UB): Pipe.V,
    (Space.L1, Space.L0A): Pipe.MTE1,
    (Space.L1, Space.L0B): Pipe.MTE1,
    (Space.L1, Space.BT): Pipe.MTE1,
    (Space.L1, Space.INDEX): Pipe.MTE1,
    (Space.L0C, Space.GM): Pipe.FIX,
    (Space.L0C, Space.L1): Pipe.FIX,
    (Space.L1, Space.FB): Pipe.FIX,
}


class Type(IntEnum):
    """Named as in NumPy and ml_dtypes. The types from FLOAT16 on are floating-point."""

    INT4 = 0
    INT8 = 1
    UINT8 = 2
    INT16 = 3
    UINT16 = 4
    INT32 = 5
    UINT32 = 6
    INT64 = 7
    UINT64 = 8
    FLOAT16 = 9
    BFLOAT16 = 10
    FLOAT32 = 11
    FLOAT64 = 12


BITS = np.array([4, 8, 8, 16, 16, 32, 32, 64, 64, 16, 16, 32, 64])  # by Type
