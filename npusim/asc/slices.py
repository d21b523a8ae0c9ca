"""The slice form of DataCopy, as the rows that the vendor's library moves for it."""

import itertools
import math
from collections.abc import Iterator, Sequence

from npusim.asc.params import SliceInfo
from npusim.asc.tensors import Tensor
from npusim.isa.machine import BLOCK, Space
from npusim.runtime.core import Core

MOST_DIMENSIONS = 8


def rows(
    core: Core, dst: Tensor, src: Tensor, dst_slices: Sequence[SliceInfo], src_slices: Sequence[SliceInfo], rank: int
) -> Iterator[tuple[Tensor, Tensor, int, int, tuple[int, int]]]:
    """For each copy: its destination, source, rows, bytes in a row, and the pitches of destination and source."""
    if not 1 <= rank <= min(len(dst_slices), len(src_slices), MOST_DIMENSIONS):
        core.fatal("argument", f"dim_value is {rank}", f"give 1 to {MOST_DIMENSIONS}, and a SliceInfo for each")
    targets, dst_runs, dst_pitch = _side(core, dst, dst_slices[:rank])
    sources, src_runs, src_pitch = _side(core, src, src_slices[:rank])
    if (len(targets), dst_runs) != (len(sources), src_runs):
        message = f"the source slice has {_describe(sources, src_runs)}, the other {_describe(targets, dst_runs)}"
        core.fatal("argument", message, "make the two slices pick alike")
    for target, source in zip(targets, sources, strict=True):
        yield dst[target:], src[source:], *src_runs, (dst_pitch, src_pitch)


def _describe(lines: list[int], runs: tuple[int, int]) -> str:
    return f"{len(lines)} x {runs[0]} runs of {runs[1]} B"


def _side(core: Core, tensor: Tensor, slices: Sequence[SliceInfo]) -> tuple[list[int], tuple[int, int], int]:
    """The element at which each line starts; how many runs a line has and their bytes; and the pitch of the runs."""
    size, pitch, picks = tensor.dtype.sizeof(), 1, []
    for dimension, info in enumerate(slices):
        start, end, gap, burst, extent = info._read(core)
        extent = extent or tensor.get_shape_info().shape(dimension)
        run = burst if dimension else burst * BLOCK // size
        if not run or (dimension and run > 1) or not start <= end < extent or (end - start + 1 + gap) % (run + gap):
            message = f"dimension {dimension} of `{tensor.view.name}` has no slice {info}"
            fix = "end a run at end_index, inside the shape; burst_len counts blocks in dimension 0, and is 1 in others"
            core.fatal("argument", message, fix)
        picks.append(range(start * pitch, (end + 1) * pitch, (run + gap) * pitch))
        pitch *= extent
    runs = picks[0]
    if tensor.space == Space.UB and runs.step * size % BLOCK and len(runs) > 1:
        core.fatal("alignment", f"the runs in `{tensor.view.name}` are not whole blocks apart", "round stride up")
    if math.prod(map(len, picks)) * BLOCK > core.launch.device.chip.memory["UB"]:
        core.fatal("capacity", f"the slice of `{tensor.view.name}` is larger than UB", "move it in several parts")
    lines = [runs.start + sum(offsets) for offsets in itertools.product(*reversed(picks[1:]))]
    return lines, (len(runs), int(slices[0].burst_len) * BLOCK), runs.step * size
