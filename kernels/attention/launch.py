"""From a Problem to a launch of the kernel."""

import inspect
from dataclasses import replace
from typing import Any

import numpy as np

from npusim import recycling
from npusim.errors import InputError
from npusim.kernels.arithmetic import align
from npusim.kernels.attention import kernel, params
from npusim.kernels.attention.advice import add_findings, report_advice
from npusim.kernels.attention.params import Cache, Mask, TilingData
from npusim.kernels.attention.problem import UNLIMITED, Problem
from npusim.kernels.attention.schedule import MOST_PARTS, Schedule, schedule
from npusim.kernels.attention.summary import SUMMARIES, Summary
from npusim.kernels.attention.tiling import USUAL_HEIGHTS, USUAL_ROW, Tile, Tiling
from npusim.runtime import current_device
from npusim.runtime.arguments import Argument, as_argument, is_tensor, workspace
from npusim.runtime.transfers import packed

LINE = 512  # bytes in a line of L2
_OPERAND_NAMES = {
    params.QUERY: "q",
    params.KEY: "k",
    params.VALUE: "v",
    params.OUT: "out",
    params.STATS: "softmax_max",
    params.QUERY_ROPE: "q_rope",
    params.KEY_ROPE: "k_rope",
    params.BIAS: "bias",
    params.SLOPES: "slopes",
    params.MASK: "mask",
    params.KEY_SCALES: "key_scales",
    params.VALUE_SCALES: "value_scales",
}
_CONSTANTS = {
    **{"run": UNLIMITED, "page_size": 0, "max_pages": 0, "history": 0, "page_stride": 0, "bit_count": 0},
    **{"page_lists": 1, "value_page_stride": 0, "rope_page_stride": 0, "scale_page_stride": 0, "empty_lse": 0.0},
    **{"bias_scale": 1.0, "slope_scale": 1.0, "distance_shift": 0, "cap": 0.0, "cap_scale": 0.0, "out_scale": 1.0},
}


def launch(problem: Problem, tile: Tile) -> None:
    tiling = Tiling.of(tile)
    findings = report_advice(problem)
    if problem.q_lens.any() or problem.padded_rows:
        work = schedule(problem, tiling, current_device().chip)
        run = kernel.flash_attention[work.cores](*_arguments(problem, work))
        chosen = replace(tiling, rows=work.sizes.rows, cols=work.sizes.cols, splits=work.splits, cores=work.cores)
        SUMMARIES[run] = Summary.of(problem, chosen)
        add_findings(run, findings)


def _arguments(problem: Problem, work: Schedule) -> list[Any]:
    sizes, variant = work.sizes, replace(problem.variant, split=work.parts > 0)

    ahead = int(np.clip(np.diff(work.starts[:-1]).max() - 1, 1, sizes.ahead))  # further slots would stay empty

    tile_pitch, value_pitch = align(sizes.cols, params.LANES), align(problem.value_dim)
    cache_slot = 0 if variant.cache is Cache.PLAIN else sizes.cols * align(problem.head_dim, 32)
    fields = {"tile_rows": sizes.rows, "tile_pitch": tile_pitch, "ahead": ahead, "cache_slot": cache_slot}
    rows_in_flight = work.cores * (ahead + 1) * sizes.rows
    workspaces = {
        "scores_workspace": (rows_in_flight * tile_pitch, np.float32),
        "probs_workspace": (rows_in_flight * tile_pitch, problem.dtype),
        "product_workspace": (rows_in_flight * value_pitch, np.float32),
        "cache_workspace": (work.cores * (2 * ahead + 1) * 2 * cache_slot, problem.dtype),
        "parts_workspace": (work.parts * sizes.rows * (2 + value_pitch), np.float32),
    }
    own = {"starts": work.starts, "tasks": work.tasks, "variant": variant}
    fields |= vars(sizes.cube) | vars(sizes.vector)
    return arguments_of(kernel.flash_attention, problem, fields, workspaces, own)


def arguments_of(
    function: Any, problem: Problem, fields: dict[str, int], workspaces: dict[str, tuple[int, Any]], own: dict[str, Any]
) -> list[Any]:
    """Those of the forward or the gradient kernel: the problem's, its `fields` of TilingData, and its `own`."""
    given: dict[str, Any] = {
        name: problem.operands[index].data for index, name in _OPERAND_NAMES.items() if index in problem.operands
    }
    given |= problem.tensors | {"views": view_table(problem), "variant": problem.variant} | own
    constants = _CONSTANTS | problem.constants
    expanded = int(constants["bit_count"]) + params.LANES if problem.variant.expands_bits else 0
    given |= _scratch(workspaces | {"mask_workspace": (expanded, np.uint8)}, problem.workspace)
    given["tiling"] = TilingData(
        group=problem.heads // problem.kv_heads,
        head_dim=problem.head_dim,
        rope_dim=problem.rope_dim,
        value_dim=problem.value_dim,
        value_pitch=align(problem.value_dim),
        mask_size=expanded if problem.variant.mask is Mask.BITS else given["mask"].size if "mask" in given else 0,
        **fields,
        **constants,
    )
    types = {"page_table": np.int32, "cache_indir": np.int32, "mask": np.uint8, "bits": np.uint8}
    names = inspect.signature(function.fn).parameters
    arguments = [given.get(name, np.empty(0, types.get(name, np.float32))) for name in names]
    return [packed(as_argument(value)) if is_tensor(value) else value for value in arguments]


def _scratch(sizes: dict[str, tuple[int, Any]], lent: Argument | None) -> dict[str, Argument]:
    """Fresh workspaces, or pieces of the caller's bytes."""
    if lent is not None:
        spans = [size * np.dtype(dtype).itemsize for size, dtype in sizes.values()]
        starts = np.cumsum([0, *(align(span, LINE) for span in spans)])
        if lent.size < starts[-1]:
            needs = f"workspace has {lent.size:,} bytes, but this call needs {starts[-1]:,}"
            raise InputError(f"{needs}: take it from the operator's workspace query")
        if lent.array is not None:
            pieces = zip(sizes.items(), starts, spans, strict=False)
            return {name: workspace(lent.array[at : at + span].view(dtype)) for (name, (_, dtype)), at, span in pieces}
    return {name: workspace(recycling.zeros(size, dtype)) for name, (size, dtype) in sizes.items()}


def largest_workspace(problem: Problem, queries: int) -> int:
    """Bytes that serve the default tiling for any lengths, where no sequence has over `queries` queries."""
    cores, ahead, size = current_device().chip.cube_cores, Tiling.ahead, problem.dtype.itemsize
    rows = min(align(max(queries, 1) * problem.heads // problem.kv_heads), USUAL_HEIGHTS[0])
    cols, value_pitch = 2 * USUAL_ROW // size, align(problem.value_dim)
    in_flight = (ahead + 1) * rows * (cols * (4 + size) + 4 * value_pitch)
    decoded = (2 * ahead + 1) * 2 * cols * align(problem.head_dim, 32) * size
    parts = MOST_PARTS * rows * (2 + value_pitch) * 4
    return cores * (in_flight + decoded * (problem.variant.cache is not Cache.PLAIN) + parts + 6 * LINE)


def view_table(problem: Problem) -> np.ndarray:
    views = np.zeros((problem.batch, params.VIEWS, 3), np.int64)
    for index, operand in problem.operands.items():
        for word, value in enumerate((operand.origin, operand.head_stride, operand.row_stride)):
            views[:, index, word] = value
    views[:, params.BAND] = problem.band()
    views[:, params.SHORT_BIAS, 0], views[:, params.SHORT_BIAS, 1] = problem.q_lens - problem.bias_rows, problem.kv_lens
    return views
