"""Where pyasc keeps its element types."""

from npusim.lowering import dtypes
from npusim.lowering.dtypes import DataType

__all__ = ["DataType", "KnownTypes"]


class KnownTypes:
    """The element types, as the members of one class."""

    int8, int16, int32, int64 = dtypes.int8, dtypes.int16, dtypes.int32, dtypes.int64
    uint8, uint16, uint32, uint64 = dtypes.uint8, dtypes.uint16, dtypes.uint32, dtypes.uint64
    float16, float32, float64 = dtypes.float16, dtypes.float32, dtypes.float64
    bool_, int_, half, float_, double = int8, int32, float16, float32, float64
