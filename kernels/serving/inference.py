"""From a serving Call to the attention kernel's Problem, and to its results."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from npusim.check.faults import fault
from npusim.errors import InputError
from npusim.kernels.attention import params
from npusim.kernels.attention.fusion import DEFAULT_SCALE
from npusim.kernels.attention.launch import largest_workspace, launch
from npusim.kernels.attention.operands import FLOATS, Operand, Strided, Tensor, in_layout, new_output, numbers, tensor
from npusim.kernels.attention.problem import Problem
from npusim.kernels.attention.tiling import Tile
from npusim.kernels.serving.call import INT8, Call
from npusim.kernels.serving.keys import Keys
from npusim.kernels.serving.masks import set_bias, set_mask
from npusim.kernels.serving.scales import set_scales, widen_query
from npusim.layouts.sequences import shape_of
from npusim.runtime.arguments import Argument, as_argument, output, placeholder
from npusim.tensors import is_torch, without_gradient

DECODE_EMPTY_LSE = -3.4e38  # what the card's branch for one query leaves for a row without keys; its other leaves +inf


def infer_attention(*, tile: Tile = None, **arguments: Any) -> tuple[Tensor, Tensor]:
    """The operator on a Call's fields, with a choice of tile, and without the rules of card_rules."""
    call = Call(**arguments)
    return run(call, problem_of(call, Keys.of(call)), tile=tile)


def problem_of(call: Call, keys: Keys) -> Problem:
    """All but the outputs."""
    sizes = call.num_heads, call.kv_heads, call.q.shape[3], keys.width(params.VALUE)
    problem = Problem(call.q_lens, keys.lengths, *sizes, call.dtype, {params.QUERY: _like_query(call, call.q)})
    keys.add_to(problem, call.packed)
    problem.use(values_are_keys=call.value is call.key)
    problem.padded_rows = 0 if call.packed or not problem.batch else call.q.shape[2]
    problem.set_scale(call.scale)
    if call.query_rope is not None:
        rope = call.by_head(call.query_rope, "query_rope", [call.dtype], "num_heads")
        problem.rope_dim = keys.width(params.KEY_ROPE)
        if rope.shape != (*call.q.shape[:3], problem.rope_dim):
            wanted = f"be like query, with key_rope's head size of {problem.rope_dim}"
            raise InputError(f"query_rope of shape {as_argument(call.query_rope).shape} must {wanted}")
        problem.operands[params.QUERY_ROPE] = _like_query(call, rope)
        problem.use(rope=True)
    if call.scale is DEFAULT_SCALE:
        usual = (problem.head_dim + problem.rope_dim) ** -0.5
        problem.faults.append(fault("argument.default-scale", severity="warning", scale="scale", usual=usual))
    if call.inner_precise not in range(4):
        raise InputError(f"inner_precise must be 0 to 3, not {call.inner_precise!r}")
    set_mask(problem, call, keys.columns)
    if call.pse_shift is not None:
        set_bias(problem, call, keys.columns)
    if call.learnable_sink is not None:
        shape = tensor(call.learnable_sink, "learnable_sink", FLOATS).shape
        if shape != (problem.heads,):
            raise InputError(f"learnable_sink needs one logit for each of {problem.heads} heads, not shape {shape}")
        problem.tensors["sink"] = numbers(call.learnable_sink, "learnable_sink")
        problem.use(sink=True)
    set_scales(problem, call, keys)
    return problem


def run(
    call: Call, problem: Problem, out: Sequence[Tensor] = (None, None), workspace: Tensor = None, tile: Tile = None
) -> tuple[Tensor, Tensor]:
    """The attention and its log-sum-exp, in the tensors of `out` where it has any."""
    result = _add_output(problem, call, params.OUT, call.out_layout, problem.value_dim, problem.dtype, out[0])
    if call.softmax_lse_flag:
        lse = _add_output(problem, call, params.STATS, "TND" if call.packed else "BNSD", 1, FLOATS[2], out[1])
        problem.constants["empty_lse"] = DECODE_EMPTY_LSE if call.decodes else np.inf
        problem.use(lse=True)
    else:
        lse = new_output([0], np.float32, call.query)[1] if out[1] is None else out[1]
    if workspace is not None:
        problem.workspace = _dense(tensor(workspace, "workspace", [np.dtype(np.uint8), INT8], [1]), "workspace")
    if call.q.data.dtype == INT8:
        widen_query(problem)
    launch(problem, tile)
    if out[0] is None:
        result = without_gradient(result, "attention for inference", *vars(call).values())
    return result, lse


def new_workspace(call: Call, problem: Problem) -> Tensor:
    """Bytes that serve the same call with any lengths."""
    size = largest_workspace(problem, call.q.shape[2])
    if is_torch(call.query):
        import torch

        return torch.empty(size, dtype=torch.uint8, device=call.query.device)
    return placeholder(size, np.uint8) if call.q.data.array is None else np.empty(size, np.uint8)


def _like_query(call: Call, x: Strided) -> Operand:
    return x.by_lengths(call.q_lens) if call.packed else x.by_batch(x.shape[0])


def _dense(x: Argument, name: str) -> Argument:
    if x.array is not None and not (x.array.flags.c_contiguous and x.array.flags.writeable):
        raise InputError(f"{name} must be contiguous and writable")
    return x


def _add_output(
    problem: Problem, call: Call, index: int, layout: str, width: int, dtype: np.dtype, given: Tensor
) -> Tensor:
    batch, heads, rows, _ = call.q.shape
    shape = shape_of(layout, batch, rows, heads, width)
    if given is None:
        target, given = new_output(shape, dtype, call.query)
    else:
        name = "out" if index == params.OUT else "the log-sum-exp in out"
        target = output(_dense(tensor(given, name, [dtype]), name))
        if target.shape != shape:
            raise InputError(f"{name} must have the shape {shape}, not {target.shape}")
    if layout == "NBSD":
        strided = Strided(target, (batch, heads, rows, width), (rows * width, batch * rows * width, width))
    else:
        strided = in_layout(target, "out", layout, heads)
    problem.operands[index] = _like_query(call, strided)
    return given
