"""Element types."""

import ml_dtypes
import numpy as np

from npusim.isa.machine import BITS, Type

FIRST_FLOAT = int(Type.FLOAT16)


class DataType:
    """There is one object for each type, so types compare by identity."""

    __slots__ = ("bitwidth", "code", "high", "low", "name", "numpy")
    name: str
    code: Type
    bitwidth: int
    numpy: np.dtype
    low: int
    high: int

    def __new__(cls, name: str) -> "DataType":
        if name not in _ALL:
            raise ValueError(f"unknown element type {name!r}")
        return _ALL[name]

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return DataType, (self.name,)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return self.name

    def sizeof(self) -> int:
        """In bytes. int4 has none, and raises ValueError."""
        if self.bitwidth % 8:
            raise ValueError(f"{self.name} is not a whole number of bytes")
        return self.bitwidth // 8

    def is_float(self) -> bool:
        """True for bfloat16 too."""
        return self.code >= FIRST_FLOAT

    def is_int(self) -> bool:
        """True for signed and unsigned integers alike."""
        return self.code < FIRST_FLOAT

    def is_numeric(self) -> bool:
        """True for every type here."""
        return True

    def is_void(self) -> bool:
        """False for every type here."""
        return False

    def is_signed(self) -> bool:
        """Whether it is a signed integer: False for floats."""
        return self.low < 0

    def is_unsigned(self) -> bool:
        """Whether it is an unsigned integer: False for floats."""
        return self.is_int() and self.low == 0


def _make(code: Type) -> DataType:
    dtype = object.__new__(DataType)
    dtype.name, dtype.code, dtype.bitwidth = code.name.lower(), code, int(BITS[code])
    dtype.numpy = np.dtype(getattr(ml_dtypes, dtype.name, dtype.name))
    dtype.low = -(1 << dtype.bitwidth - 1) if dtype.name.startswith("int") else 0
    dtype.high = dtype.low + (1 << dtype.bitwidth) - 1
    return dtype


BY_CODE = [_make(code) for code in Type]
_ALL = {dtype.name: dtype for dtype in BY_CODE}
int4, int8, uint8, int16, uint16, int32, uint32, int64, uint64, float16, bfloat16, float32, float64 = BY_CODE
int_, half, float_, double = int32, float16, float32, float64

FLOATS = (float16, float32)
B16_B32 = (float16, bfloat16, int16, uint16, float32, int32, uint32)
