"""XNNPACK's QD8Attention: int8 projections around flash attention."""

import numpy as np

from npusim.errors import InputError
from npusim.kernels.attention.flash import flash_attention
from npusim.kernels.attention.operands import Tensor, new_output, tensor
from npusim.kernels.attention.tiling import Tile
from npusim.kernels.quantized import quantize, quantized_linear
from npusim.runtime.arguments import Argument
from npusim.tensors import without_gradient

_FLOAT32, _INT8 = [np.dtype(np.float32)], [np.dtype(np.int8)]


def qd8_attention(
    x: Tensor, wq: Tensor, wq_scale: Tensor, wk: Tensor, wk_scale: Tensor, wv: Tensor, wv_scale: Tensor,
    wo: Tensor, wo_scale: Tensor, *, tile: Tile = None,
) -> Tensor:  # fmt: skip
    """A whole attention block on float32 x [batch, tokens, features], with one key/value head and no score scale.

    Weights are int8 [outputs, inputs], with a float32 scale for each output. The head size is wk's number of outputs.
    """
    tokens = tensor(x, "x", _FLOAT32, [3])
    batch, length, features = tokens.shape
    query, key = _layer("wq", wq, wq_scale, None, features), _layer("wk", wk, wk_scale, None, features)
    width, head_dim = query[0].shape[0], key[0].shape[0]
    if not (features and head_dim and width) or width % head_dim:
        raise InputError(f"the {width} outputs of wq must be whole heads of wk's size, {head_dim}, from some features")
    value, output = _layer("wv", wv, wv_scale, head_dim, features), _layer("wo", wo, wo_scale, features, width)
    out, result = new_output(tokens.shape, np.float32, x)
    if not batch * length:
        return result

    quantized, projected = quantize(tokens), []
    for weights, scales in (query, key, value):
        target, values = new_output((batch, length, weights.shape[0]), np.float32, tokens)
        quantized_linear(target, quantized, weights, scales)
        projected.append(values)
    attended = flash_attention(*projected, layout="BSH", heads=width // head_dim, scale=1.0, tile=tile)
    quantized_linear(out, quantize(tensor(attended, "y", _FLOAT32)), *output)
    return without_gradient(result, "qd8_attention", x, wq_scale, wk_scale, wv_scale, wo_scale)


def _layer(name: str, weights: Tensor, scales: Tensor, outputs: int | None, inputs: int) -> tuple[Argument, Argument]:
    matrix, factors = tensor(weights, name, _INT8, [2]), tensor(scales, f"{name}_scale", _FLOAT32)
    shape = (matrix.shape[0] if outputs is None else outputs, inputs)
    if matrix.shape != shape or factors.shape != shape[:1]:
        given = f"{matrix.shape} and {factors.shape}"
        raise InputError(f"{name} and {name}_scale must have the shapes {shape} and {shape[:1]}, not {given}")
    return matrix, factors
