"""Softmax and RMS normalisation, which work along each row of a matrix in UB."""

from npusim.asc.adv.tiling import RmsNormTiling, SoftmaxTiling
from npusim.asc.python.core import here
from npusim.asc.tensors import LocalTensor
from npusim.lowering.library import rows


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
    shapes = src.get_shape_info()._shape, (tiling.src_m, tiling.src_k)
    rows.softmax(here(), dst, sum, max, src, *shapes, temp_buffer, data_format_nz)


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
    rows.rmsnorm(here(), dst, src, gamma, epsilon, tiling, temp_buffer)
