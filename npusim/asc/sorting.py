"""Sorting, largest first. Results are entries of 8 bytes: the score in the low bytes, its index in the high four."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, overload

from npusim.asc.python import scalars
from npusim.asc.python.core import here
from npusim.asc.tensors import LocalTensor
from npusim.lowering import (
    sorting,
)
from npusim.lowering.dtypes import DataType, float32, uint16, uint32
from npusim.lowering.params import MrgSort4Info


@dataclass(slots=True)
class MrgSortSrcList:
    """The lists of a merge."""

    dtype: DataType
    src1: LocalTensor
    src2: LocalTensor
    src3: LocalTensor | None = None
    src4: LocalTensor | None = None


def get_sort_len(elem_count: int, dtype: DataType = float32) -> Any:
    """The elements of `dtype` that so many entries take."""
    return scalars.number(elem_count, uint32) * (sorting.ENTRY // dtype.sizeof())


def get_sort_offset(elem_offset: int, dtype: DataType = float32) -> Any:
    """Where an entry starts, in elements of `dtype`."""
    return get_sort_len(elem_offset, dtype)


def sort32(dst: LocalTensor, src0: LocalTensor, src1: LocalTensor, repeat_time: int) -> None:
    """Each repeat sorts 32 scores from `src0`, with their indices from `src1`."""
    sorting.sort32(here(), dst, src0, src1, repeat_time)


@overload
def mrg_sort(dst: LocalTensor, sort_list: MrgSortSrcList, params: MrgSort4Info) -> None: ...
@overload
def mrg_sort(
    dst: LocalTensor,
    sort_list: MrgSortSrcList,
    element_count_list: Sequence[int],
    sorted_num: list[int],
    valid_bit: int,
    repeat_time: int,
    is_exhausted_suspension: bool = False,
) -> None: ...
def mrg_sort(  # type: ignore[misc]
    dst: LocalTensor,
    sort_list: MrgSortSrcList,
    element_count_list: Any = None,
    sorted_num: Any = None,
    valid_bit: int = 15,
    repeat_time: int = 1,
    is_exhausted_suspension: bool = False,
    *,
    params: Any = None,
) -> None:
    """Merge two, three or four sorted lists."""
    if not isinstance(params := params or element_count_list, MrgSort4Info):
        params = MrgSort4Info(params, is_exhausted_suspension, valid_bit, repeat_time)
    taken = sorting.mrg_sort(here(), dst, [sort_list.src1, sort_list.src2, sort_list.src3, sort_list.src4], params)
    if params.if_exhausted_suspension and isinstance(sorted_num, list):
        sorted_num[:] = taken


def get_mrg_sort_result() -> tuple[Any, ...]:
    """How many entries the last merge took from each list. Only one with suspension counts them."""
    if (taken := here().entries_merged) is None:
        return (scalars.undefined(uint16, "counts-before-merge"),) * 4
    return tuple(scalars.number(count, uint16) for count in taken)


def sort(
    dst: LocalTensor,
    concat: LocalTensor,
    index: LocalTensor,
    tmp: LocalTensor,
    repeat_time: int,
    is_full_sort: bool = False,
) -> None:
    """Sort each 32 scores; with `is_full_sort`, go on to merge them all, passing through `tmp`."""
    sorting.sort(here(), dst, concat, index, tmp, repeat_time, is_full_sort)
