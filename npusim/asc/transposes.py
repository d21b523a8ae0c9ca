"""Transposing inside UB."""

from npusim.asc.python.core import here
from npusim.asc.tensors import LocalTensor
from npusim.lowering import transposes
from npusim.lowering.dtypes import DataType, float16
from npusim.lowering.params import TransDataTo5HDParams, TransposeParamsExt
from npusim.lowering.transposes import Blocks


def transpose(
    dst: LocalTensor,
    src: LocalTensor,
    shared_tmp_buffer: LocalTensor | None = None,
    params: TransposeParamsExt | None = None,
) -> None:
    """A 16 x 16 tile of a 16-bit type; or, with `params`, between NCHW and NHWC."""
    transposes.transpose(here(), dst, src, shared_tmp_buffer, params)


def trans_data_to_5hd(
    dst_list: Blocks | None = None,
    src_list: Blocks | None = None,
    params: TransDataTo5HDParams | None = None,
    dtype: DataType = float16,
    *,
    dst: LocalTensor | None = None,
    src: LocalTensor | None = None,
) -> None:
    """Transpose 16 blocks into 16 blocks, each anywhere in UB. `dtype` is that of blocks given by address."""
    targets, sources = dst_list if dst is None else dst, src_list if src is None else src
    if params is None or targets is None or sources is None:
        raise TypeError("it needs both lists and params")
    transposes.trans_data_to_5hd(here(), targets, sources, params, dtype)
