"""Integer helpers, for kernels and for host code alike."""

from npusim import asc


@asc.jit
def ceil_div(a: int, b: int) -> int:
    """a / b rounded up, or 0 if b is 0."""
    return 0 if b == 0 else (a + b - 1) // b


@asc.jit
def align(a: int, b: int = 16) -> int:
    """a rounded up to a multiple of b, or 0 if b is 0."""
    return 0 if b == 0 else (a + b - 1) // b * b


# pyasc has no min and max.
@asc.jit
def smaller(a: int, b: int) -> int:
    return a if a < b else b


@asc.jit
def larger(a: int, b: int) -> int:
    return a if a > b else b
