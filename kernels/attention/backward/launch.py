"""From the forward's Problem and results to a launch of the gradient kernel."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from npusim.chips import Chip
from npusim.errors import InputError
from npusim.kernels.arithmetic import align
from npusim.kernels.attention import params
from npusim.kernels.attention.advice import add_findings, report_advice
from npusim.kernels.attention.backward import kernel
from npusim.kernels.attention.backward.schedule import balance, schedule, visible_tiles
from npusim.kernels.attention.launch import arguments_of, view_table
from npusim.kernels.attention.operands import Operand, Tensor, broadcast, in_layout, new_output, tensor
from npusim.kernels.attention.params import LANES
from npusim.kernels.attention.problem import Inputs, Problem
from npusim.kernels.attention.summary import SUMMARIES, Summary
from npusim.kernels.attention.tiling import RESERVED, SELECT_SCRATCH, CubeSizes, Shortage, Tile, Tiling, VectorSizes
from npusim.layouts.sequences import shape_of
from npusim.runtime import Run, current_device
from npusim.runtime.arguments import Argument, as_argument
from npusim.runtime.transfers import packed

TILES = ((256, 256), (208, 208), (192, 192), (128, 256), (128, 128), (96, 96), (64, 128), (64, 64), (32, 32), (16, 16))
SLICES = (6144, 5120, 4096, 3072, 2048)
ROW_BUFFERS = 3  # of L1: a product's two operands, and the next one's first
AHEAD = 2
RESULTS = ("out", "softmax_max", "softmax_sum")
_FORWARD_SIZES = [*CubeSizes.__annotations__, *VectorSizes.__annotations__, "cache_slot"]
_GRADIENTS = {
    params.QUERY: "dq",
    params.KEY: "dk",
    params.VALUE: "dv",
    params.QUERY_ROPE: "dq_rope",
    params.KEY_ROPE: "dk_rope",
}


class Forward(NamedTuple):
    """A call, stated for the kernels, and the tensors that hold its results once it is launched."""

    inputs: Inputs
    problem: Problem
    out: Tensor
    softmax_max: Tensor
    softmax_sum: Tensor

    @property
    def results(self) -> dict[str, Tensor]:
        """By name."""
        return {name: getattr(self, name) for name in RESULTS}


def differentiate(
    state: Callable[..., Forward], saved: dict[str, Any], d_out: Tensor, tile: Tile, names: dict[str, str]
) -> dict[str, Tensor]:
    """For autograd. `saved` holds a call's arguments and results, and `names` says which gradient is whose."""
    forward = state(**{name: value for name, value in saved.items() if name not in RESULTS})
    forward.problem.faults.clear()  # the forward has reported them
    given = {name: saved[name] for name in RESULTS} | {"d_out": d_out}
    gradients = launch_backward(forward, given, tile, with_d_bias="d_bias" in names)
    return {argument: gradients[name] for name, argument in names.items() if name in gradients}


def launch_backward(
    forward: Forward, given: dict[str, Tensor], tile: Tile = None, with_d_bias: bool = False
) -> dict[str, Tensor]:
    """The gradients by name: dq, dk and dv, and where the call has those dq_rope, dk_rope, d_sink and d_bias.

    `given` holds out, softmax_max, softmax_sum and the gradient of out, in this order, under the caller's names.
    d_bias is float32, and has an element for every score.
    """
    inputs, problem, tiling = forward.inputs, forward.problem, Tiling.of(tile)
    if problem.variant.score_change is not None:
        raise NotImplementedError("flash_attention has no gradient through a score_change: express it as a bias")
    checked = map(_like, given, given.values(), [*forward.results.values(), forward.out])
    tensors: dict[str, Any] = dict(zip([*RESULTS, "d_out"], checked, strict=True))
    findings = report_advice(problem)

    results, operands = {}, dict[int, Operand]()
    for index, name in _GRADIENTS.items():
        if index in problem.operands:
            results[name], operands[index] = _new_gradient(inputs, problem, index)
            tensors[name] = operands[index].data
    if with_d_bias:  # hidden tiles keep their zeros
        scores, results["d_bias"] = new_output(problem.scores_shape, np.float32, inputs.source)
        tensors["d_bias"] = replace(scores, role="")
        operands[params.BIAS] = broadcast(scores, "d_bias", problem.scores_shape)
    if problem.variant.sink:
        tensors["d_sink"], results["d_sink"] = new_output([problem.heads], np.float32, inputs.source)

    if problem.q_lens.any() or problem.kv_lens.any():
        tensors |= {"d_views": view_table(replace(problem, operands=operands)), "with_d_bias": with_d_bias}
        add_findings(_launch(problem, tiling, tensors), findings)
    return results


def _like(name: str, value: Tensor, result: Tensor) -> Argument:
    model = as_argument(result)
    if (argument := tensor(value, name, [model.dtype])).shape != model.shape:
        raise InputError(f"{name} must have the shape {model.shape} that the forward gives it, not {argument.shape}")
    return packed(replace(argument, role=""))


def _new_gradient(inputs: Inputs, problem: Problem, index: int) -> tuple[Tensor, Operand]:
    """In the layout of the input. Tokens past the last sequence reach no output, so theirs stays 0."""
    of_queries = index in (params.QUERY, params.QUERY_ROPE)
    x, lengths = (inputs.q, problem.q_lens) if of_queries else (inputs.k, problem.kv_lens)
    batch, heads, rows, width = x.shape
    width = {params.VALUE: problem.value_dim, params.QUERY: width, params.KEY: width}.get(index, problem.rope_dim)
    argument, result = new_output(shape_of(inputs.layout, batch, rows, heads, width), problem.dtype, inputs.source)
    if inputs.packed and lengths.sum() < rows:
        argument = replace(argument, role="")
    return result, inputs.operand(in_layout(argument, "a gradient", inputs.layout, heads), lengths)


def _launch(problem: Problem, tiling: Tiling, tensors: dict[str, Any]) -> Run:
    """The tiling's rows, cols, ahead and cores are upper limits, and its other settings are the forward's alone."""
    chip = current_device().chip
    cores = min(tiling.cores or chip.cube_cores, chip.cube_cores)
    rows, cols = _choose_tile(problem, tiling, chip, cores)
    sizes = _cube_sizes(problem, rows, cols) | _vector_sizes(problem, rows // 2, chip)
    ahead = min(tiling.ahead, AHEAD)
    work = schedule(problem, rows, cols, ahead, sizes["slice"], cores)

    in_flight = 2 * work.cores * (ahead + 1) * rows * align(cols, LANES)
    workspaces = {
        "scores_workspace": (in_flight, np.float32),
        "probs_workspace": (in_flight, problem.dtype),
        "sums_workspace": (work.sums, np.float32),
    }
    fields = dict.fromkeys(_FORWARD_SIZES, 0) | sizes
    fields |= {"tile_rows": rows, "tile_pitch": align(cols, LANES), "ahead": ahead}
    own = tensors | {"starts": work.starts, "tasks": work.tasks}
    arguments = arguments_of(kernel.flash_attention_grad, problem, fields, workspaces, own)
    run = kernel.flash_attention_grad[work.cores](*arguments)
    summary = Summary.of(problem, Tiling(rows, cols, ahead, ROW_BUFFERS, splits=1, cores=work.cores))
    terms = 3 * (problem.head_dim + problem.rope_dim) + 2 * problem.value_dim  # of the five products
    SUMMARIES[run] = replace(summary, flops_per_score=2 * problem.heads * terms)
    return run


def _choose_tile(problem: Problem, tiling: Tiling, chip: Chip, cores: int) -> tuple[int, int]:
    """Of those whose matrices fit L1, the one with the least estimated time."""
    queries, keys = problem.longest
    most_rows = min(tiling.rows or TILES[0][0], align(max(queries * problem.heads // problem.kv_heads, 1)))
    most_cols = min(tiling.cols or TILES[0][1], align(max(keys, 1)))
    cycles = {}
    for rows, cols in dict.fromkeys((min(rows, most_rows), min(cols, most_cols)) for rows, cols in TILES):
        sizes = _cube_sizes(problem, rows, cols)
        if kernel.TILE_BUFFERS * sizes["probs_bytes"] + ROW_BUFFERS * sizes["kv_bytes"] + RESERVED <= chip.memory["L1"]:
            tiles = visible_tiles(problem, rows, cols)
            cycles[rows, cols] = balance(problem, tiles, cores)[1]
            if len(tiles) > 32 * cores:  # smaller ones could not be balanced much better
                break
    if not cycles:
        raise Shortage(f"no tile of the gradient fits L1 with head sizes {problem.head_dim} and {problem.value_dim}")
    return min(cycles, key=cycles.__getitem__)


def _cube_sizes(problem: Problem, rows: int, cols: int) -> dict[str, int]:
    size, width = problem.dtype.itemsize, align(max(problem.head_dim, problem.value_dim, problem.rope_dim))
    return {"probs_bytes": rows * cols * size, "kv_bytes": max(rows, cols) * width * size, "kv_buffers": ROW_BUFFERS}


def _vector_sizes(problem: Problem, share: int, chip: Chip) -> dict[str, int]:
    """The largest slice that fits."""
    variant = problem.variant
    extra_itemsize = problem.operands[params.BIAS].data.dtype.itemsize if variant.bias else int(variant.reads_bytes)
    for size in SLICES:
        queues = 2 * size * (8 + 2 * problem.dtype.itemsize + extra_itemsize)
        others = 4 * kernel.calculation_floats(size, share) + SELECT_SCRATCH * (variant.band or variant.reads_bytes)
        if queues + others + RESERVED <= chip.memory["UB"]:
            return {"share": share, "slice": size, "extras_bytes": size * extra_itemsize}
    raise Shortage(f"the gradient needs {queues + others + RESERVED:,} bytes of UB, which has {chip.memory['UB']:,}")
