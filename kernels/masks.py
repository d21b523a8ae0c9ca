"""Loading attention and dropout masks into UB.

The two loaders move the same bytes as the vendor's BoolCopyIn and Bit2Int8CopyIn, surprises included: docs/attention.md
lists them. Both use the 16-bit DataCopyParams, whose units are blocks for data_copy and bytes for data_copy_pad.
"""

import sys

from npusim import asc
from npusim.kernels import mask_checks
from npusim.kernels.arithmetic import align, ceil_div, smaller

BLOCK = 32
_CHECKS = mask_checks.__name__


class _checked:
    """Used as a function, since pyasc refuses a plain one. Where pyasc translates it, there is nothing to call."""

    def __init__(self, offset: int, rows: int, width: int, total: int, in_blocks: bool) -> None:
        if _CHECKS in sys.modules:
            sys.modules[_CHECKS].check_bit_rows(offset, rows, width, total, in_blocks)


@asc.jit
def bool_copy_in(
    dst: asc.LocalTensor,
    src: asc.GlobalTensor,
    src_offset: int,
    s1_size: int,
    s2_size: int,
    total_s2_size: int,
    aligned_size: int = BLOCK,
) -> None:
    """Load `s1_size` rows of `s2_size` bytes from a mask whose rows are `total_s2_size` long.

    Rows land align(s2_size, aligned_size) apart. Do not rely on their padding: it is 1 only in the last branch.
    """
    pitch = align(s2_size, aligned_size)
    dst.set_size(s1_size * pitch)
    if total_s2_size == BLOCK and aligned_size == 2 * BLOCK:
        asc.data_copy(dst, src[src_offset:], asc.DataCopyParams(s1_size, 1, 0, 1))
    elif total_s2_size % aligned_size == 0:
        gap = (total_s2_size - pitch) // BLOCK
        asc.data_copy(dst, src[src_offset:], asc.DataCopyParams(s1_size, pitch // BLOCK, gap, 0))
    else:
        rows = asc.DataCopyParams(s1_size, s2_size, total_s2_size - s2_size, 0)
        asc.data_copy_pad(
            dst, src[src_offset:], rows, asc.DataCopyPadParams(True, 0, smaller(pitch - s2_size, BLOCK), 1)
        )


@asc.jit
def bit2int8_copy_in(
    dst: asc.LocalTensor,
    src: asc.GlobalTensor,
    src_offset: int,
    batch_size: int,
    s1_base_size: int,
    s2_base_size: int,
    s2_total_size: int,
    aligned_size: int = BLOCK,
) -> None:
    """Load batch_size * s1_base_size rows of `s2_base_size` bits. The offset and the row length count bits too.

    Despite the name, the bits stay packed, and `expand_bits` unpacks them. A row that starts inside a byte, or
    that would lose its last bits, is an error.
    """
    rows = batch_size * s1_base_size
    whole_bytes = s2_base_size // 8
    dst.set_size(rows * align(whole_bytes, aligned_size))
    first = src[src_offset // 8 :]
    if s2_total_size // 8 % aligned_size == 0 and whole_bytes % aligned_size == 0:
        _checked(src_offset, rows, s2_base_size, s2_total_size, True)
        gap = (s2_total_size // 8 - whole_bytes) // BLOCK
        asc.data_copy(dst, first, asc.DataCopyParams(rows, whole_bytes // BLOCK, gap, 0))
    else:
        _checked(src_offset, rows, s2_base_size, s2_total_size, False)
        pieces = asc.DataCopyParams(rows, ceil_div(s2_base_size, 8), (s2_total_size - s2_base_size) // 8, 0)
        asc.data_copy_pad(dst, first, pieces, asc.DataCopyPadParams(True, 0, 0, 0))


@asc.jit
def expand_bits(dst: asc.LocalTensor, bits: asc.LocalTensor, scratch: asc.LocalTensor, count: int) -> None:
    """Turn `count` bits, lowest first, into bytes of 0 and 1. `scratch` holds `count` float16."""
    asc.duplicate(scratch, 1.0, count)
    asc.select(scratch, bits, scratch, 0.0, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, count)
    asc.cast(dst, scratch, asc.RoundMode.CAST_ROUND, count)
