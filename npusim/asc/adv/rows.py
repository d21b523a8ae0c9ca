"""Softmax and RMS normalisation, which work along each row of a matrix in UB."""

from operator import index

from npusim.asc.adv.tiling import RmsNormTiling, SoftmaxTiling
from npusim.asc.python.core import here
from npusim.asc.tensors import LocalTensor
from npusim.lowering.library import norms
from npusim.lowering.library import softmax as forms
from npusim.lowering.numbers import word_of


def softmax(
    dst: LocalTensor,
    sum: LocalTensor,
    max: LocalTensor,
    src: LocalTensor,
    tiling: SoftmaxTiling,
    temp_buffer: LocalTensor | None = None,
    reuse_source: bool = False,
    basic_block: bool = False,
    data_format_nz: bool = False,
) -> None:
    """Along the last axis of `src`'s ShapeInfo. `sum` and `max` get a block for each row, filled with its value."""
    tiled = index(tiling.src_m), index(tiling.src_k), index(tiling.split_m)
    layout = forms.Layout(src.get_shape_info()._shape, tiled, bool(basic_block), bool(data_format_nz))
    forms.softmax(here(), dst, sum, max, src, layout, temp_buffer)


def rmsnorm(
    dst: LocalTensor,
    src: LocalTensor,
    gamma: LocalTensor,
    epsilon: float,
    tiling: RmsNormTiling,
    temp_buffer: LocalTensor | None = None,
    basic_block: bool = False,
) -> None:
    """src / sqrt(mean(src^2) + epsilon) * gamma, along each row."""
    height = tiling.loop_round * tiling.main_bs_length + tiling.tail_bs_length
    sizes = map(index, (height, tiling.original_h_length, tiling.h_length, tiling.main_bs_length or height))
    fields = *sizes, word_of(tiling.reciprocal_of_h_length).value
    norms.rms_norm(here(), dst, src, gamma, epsilon, fields, temp_buffer, bool(basic_block))
