"""Sorting, largest first. Results are entries of 8 bytes: the score in the low bytes, its index in the high four."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, overload

from npusim.asc import borrowing, scalars, vector
from npusim.asc.copies import data_copy
from npusim.asc.dtypes import FLOATS, DataType, float32, uint16, uint32
from npusim.asc.params import MrgSort4Info, at_most, narrow
from npusim.asc.tensors import LocalTensor
from npusim.isa.machine import Pipe, Space
from npusim.isa.records import MERGE, Op
from npusim.runtime.core import ALL_LANES, Core, here

ENTRY = 8  # bytes


@dataclass(slots=True)
class MrgSortSrcList:
    dtype: DataType
    src1: LocalTensor
    src2: LocalTensor
    src3: LocalTensor | None = None
    src4: LocalTensor | None = None


def get_sort_len(elem_count: int, dtype: DataType = float32) -> Any:
    """The elements of `dtype` that so many entries take."""
    return scalars.number(elem_count, uint32) * (ENTRY // dtype.sizeof())


def get_sort_offset(elem_offset: int, dtype: DataType = float32) -> Any:
    return get_sort_len(elem_offset, dtype)


def sort32(dst: LocalTensor, src0: LocalTensor, src1: LocalTensor, repeat_time: int) -> None:
    """Each repeat sorts 32 scores from `src0`, with their indices from `src1`."""
    core = here()
    vector.require(core, "sort32", FLOATS, dst, src0)
    vector.require(core, "sort32 with indices", (uint32,), src1)
    extent = narrow(core, "the repeat count", repeat_time, 8), ALL_LANES, ALL_LANES, 0, 0
    vector.emit(core, (Op.SORT, 0, 0), dst, src0, src1, (extent, (1, 1, 1, 8, src0.dtype.sizeof(), 4)))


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
    core, params = here(), params or element_count_list
    if not isinstance(params, MrgSort4Info):
        params = MrgSort4Info(params, is_exhausted_suspension, valid_bit, repeat_time)
    suspends, valid, repeats = params._read(core)
    lists: Any = [sort_list.src1, sort_list.src2, sort_list.src3, sort_list.src4][: valid.bit_count()]
    if valid not in (3, 7, 15) or None in lists:
        core.fatal("argument", f"valid_bit is {valid}", "use 3, 7 or 15 for the two, three or four lists given")
    vector.require(core, "mrg_sort", FLOATS, dst, *lists)
    lengths = [
        at_most(core, "a length", narrow(core, "a length", n, 16), 4095) for n in params.element_lengths[: len(lists)]
    ]
    if repeats > 1 and (
        suspends
        or [t.address - lists[0].address for t in lists] != [ENTRY * lengths[0] * i for i in range(4)]
        or len(set(lengths)) > 1
    ):
        fix = "give four lists of one length that lie end to end, and no suspension; or merge once in each call"
        core.fatal("argument", "this merge cannot be repeated", fix)
    taken = _merge(core, dst, lists, lengths, repeats, suspends)
    core.registers["entries merged"] = tuple(scalars.number(count, uint16) for count in taken)
    if suspends and isinstance(sorted_num, list):
        sorted_num[:] = taken


def _merge(
    core: Core, dst: LocalTensor, lists: list[LocalTensor], lengths: list[int], repeats: int, suspends: int = 0
) -> list[int]:
    """Returns how many entries came from each of four lists."""
    absent = [0] * (4 - len(lists))
    if not (core.has(Pipe.V, Space.UB) and repeats and any(lengths)):
        return [0] * 4
    if any(tensor.address % ENTRY for tensor in lists):
        core.fatal("alignment", "a list to merge starts inside an entry", "start each on a multiple of 8 B")
    src = borrowing.spanning(core, [(tensor, ENTRY * n) for tensor, n in zip(lists, lengths, strict=True)])
    code, operands = dst.dtype.code, (dst.view.id, dst.address, src.view.id, src.address)
    shape = repeats, *[tensor.address - src.address for tensor in lists], *absent, *lengths, *absent
    core.emit(Pipe.V, MERGE.pack(Op.MERGE, Pipe.V, 0, 0, code, code, *operands, *shape, suspends, 0))
    taken = int(vector.result(core, MERGE)["taken"]) if suspends else 0
    return [taken >> 16 * i & 0xFFFF for i in range(4)] if taken else lengths + absent


def get_mrg_sort_result() -> tuple[Any, ...]:
    """How many entries the last merge took from each list."""
    if (taken := here().registers.get("entries merged")) is None:
        return (scalars.undefined(uint16, "reads the counts before any merge", "call asc.mrg_sort first"),) * 4
    return tuple(taken)


def sort(
    dst: LocalTensor,
    concat: LocalTensor,
    index: LocalTensor,
    tmp: LocalTensor,
    repeat_time: int,
    is_full_sort: bool = False,
) -> None:
    """Sort each 32 scores; with `is_full_sort`, go on to merge them all, passing through `tmp`."""
    sort32(dst, concat, index, repeat_time)
    core, step = here(), ENTRY // dst.dtype.sizeof()
    run, total = 32, 32 * narrow(core, "the repeat count", repeat_time, 8)
    while is_full_sort and run < total and not core.cube:
        core.flags.barrier(Pipe.V)
        data_copy(tmp, dst, total * step)
        core.flags.barrier(Pipe.V)
        groups, rest = divmod(total, 4 * run)
        if groups:
            _merge(core, dst, [tmp[i * run * step :] for i in range(4)], [run] * 4, groups)
        if rest > run:
            starts = range(total - rest, total, run)
            lists, lengths = [tmp[i * step :] for i in starts], [min(run, total - i) for i in starts]
            _merge(core, dst[starts[0] * step :], lists, lengths, 1)
        run *= 4
