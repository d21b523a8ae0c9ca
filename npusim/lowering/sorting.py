"""Sorting, largest first. Results are entries of 8 bytes: the score in the low bytes, its index in the high four."""

from collections.abc import Sequence
from typing import Any

from npusim.isa.machine import Pipe
from npusim.isa.records import MERGE, Op
from npusim.lowering import copies, masks, scratch, vector
from npusim.lowering.core import Core
from npusim.lowering.dtypes import FLOATS, uint32
from npusim.lowering.fields import at_most, narrow
from npusim.lowering.memo import remembered
from npusim.lowering.params import MrgSort4Info
from npusim.lowering.tensors import Tensor, places

ENTRY = 8  # bytes


@remembered
def sort32(core: Core, dst: Tensor, scores: Tensor, indices: Tensor, repeats: int, remark: bool = True) -> None:
    """Each repeat sorts 32 scores, with their indices. TopK makes no `remark`: its page asks for 32 B only."""
    vector.require(core, "sort32", FLOATS, dst, scores)
    vector.require(core, "sort32_indices", (uint32,), indices)
    uneven = dst.address % 256 or scores.address % (32 * scores.dtype.sizeof()) or indices.address % 128
    if uneven and remark and not core.cube:
        core.note("portability.manual-or-library", point="sort-alignment")
    shape = masks.whole_repeats(core, repeats), (1, 1, 1, 8, scores.dtype.sizeof(), 4)
    vector.emit(core, (Op.SORT, 0, 0), dst, scores, indices, shape)


def mrg_sort(core: Core, dst: Tensor, sources: Sequence[Tensor | None], params: MrgSort4Info) -> list[int]:
    """Merge two, three or four sorted lists. Returns how many entries came from each of four."""
    suspends, valid, repeats = params._read(core)
    lists: Any = list(sources[: valid.bit_count()])
    if valid not in (3, 7, 15) or None in lists:
        core.fatal("argument.valid-bit", valid=valid)
    vector.require(core, "mrg_sort", FLOATS, dst, *lists)
    given = params.element_lengths[: len(lists)]
    lengths = [at_most(core, "a_length", narrow(core, "a_length", length, 16), 4095) for length in given]
    end_to_end = [t.address - lists[0].address for t in lists] == [ENTRY * lengths[0] * i for i in range(4)]
    if repeats > 1 and (suspends or not end_to_end or len(set(lengths)) > 1):
        core.fatal("argument.repeated-merge")
    taken = _merge(core, dst, lists, lengths, repeats, suspends)
    core.entries_merged = taken if suspends else None
    return taken


def _merge(
    core: Core, dst: Tensor, lists: list[Tensor], lengths: list[int], repeats: int, suspends: int = 0
) -> list[int]:
    absent = [0] * (4 - len(lists))
    if not (vector.is_here(core) and repeats and any(lengths)):
        return [0] * 4
    if any(tensor.address % ENTRY for tensor in lists):
        core.fatal("alignment.merge")
    src = scratch.spanning(core, [(tensor, ENTRY * n) for tensor, n in zip(lists, lengths, strict=True)])
    shape, code = (repeats, *[t.address - src.address for t in lists], *absent, *lengths, *absent), dst.dtype.code
    core.emit(Pipe.V, MERGE.pack(Op.MERGE, Pipe.V, 0, 0, code, code, *places(dst, src), *shape, suspends, 0))
    taken = int(vector.result(core, MERGE)["taken"]) if suspends else 0
    return [taken >> 16 * i & 0xFFFF for i in range(4)] if taken else lengths + absent


def sort(
    core: Core,
    dst: Tensor,
    scores: Tensor,
    indices: Tensor,
    work: Tensor,
    repeats: int,
    full: bool,
    remark: bool = True,
) -> None:
    """Sort each 32 scores; if `full`, go on to merge them all, passing through `work`."""
    sort32(core, dst, scores, indices, repeats, remark)
    step, run, total = ENTRY // dst.dtype.sizeof(), 32, 32 * narrow(core, "the_repeats", repeats, 8)
    while full and total and not core.cube:
        core.flags.barrier(Pipe.V)
        copies.copy_count(core, work, dst, total * step)
        core.flags.barrier(Pipe.V)
        if run >= total:  # the library copies the finished result too
            break
        groups, rest = divmod(total, 4 * run)
        if groups:
            _merge(core, dst, [work[i * run * step :] for i in range(4)], [run] * 4, groups)
        if rest > run:
            starts = range(total - rest, total, run)
            lists, lengths = [work[i * step :] for i in starts], [min(run, total - i) for i in starts]
            _merge(core, dst[starts[0] * step :], lists, lengths, 1)
        run *= 4
