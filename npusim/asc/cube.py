"""The cube path: loading fractals into L0A and L0B, Mmad, and Fixpipe."""

from collections.abc import Callable, Sequence
from typing import Any, overload

from npusim.asc.python import scalars
from npusim.asc.python.core import here
from npusim.asc.python.effects import repeatable
from npusim.asc.python.instructions import instruction
from npusim.asc.tensors import LocalTensor, Tensor
from npusim.lowering import fixpipe as stores
from npusim.lowering import (
    loads,
    sparse,
    windows,
)
from npusim.lowering import mmad as products
from npusim.lowering.core import Core
from npusim.lowering.params import (
    FixpipeConfig,
    FixpipeParamsV220,
    InitConstValueParams,
    LoadData2DParams,
    LoadData2dTransposeParams,
    LoadData3DParamsV2,
    LoadData3DParamsV2Pro,
    LoadDataRepeatParam,
    MmadParams,
)

Config = FixpipeConfig | Callable[[], FixpipeConfig]


@repeatable
def init_const_value(dst: LocalTensor, init_const_value_params: InitConstValueParams) -> None:
    """Fill L1 in blocks, or L0A or L0B in fractals."""
    loads.init_const_value(here(), dst, init_const_value_params)


@instruction
def load_data(
    core: Core, dst: LocalTensor, src: Tensor, params: LoadData2DParams | LoadData3DParamsV2 | LoadData3DParamsV2Pro
) -> None:
    """In the 2D form, repeat r moves source fractal `start_index + r * src_stride` to fractal `r * (1 + dst_gap)`."""
    if isinstance(params, LoadData2DParams):
        loads.load_2d(core, dst, src, params)
    else:
        windows.load_3d(core, dst, src, params)


@instruction
def load_data_with_transpose(core: Core, dst: LocalTensor, src: LocalTensor, params: LoadData2dTransposeParams) -> None:
    """Transposes squares of one fractal (16 bits), two (8 and 32 bits) or four (4 bits)."""
    loads.load_transposed(core, dst, src, params)


def set_fmatrix(l1_h: int, l1_w: int, pad_list: Sequence[int] = (0, 0, 0, 0)) -> None:
    """Describe the map for loads with LoadData3DParamsV2Pro. Ascend C has it; pyasc does not."""
    windows.set_fmatrix(here(), l1_h, l1_w, pad_list)


def set_load_data_padding_value(pad_value: float) -> None:
    """For loads with LoadData3DParamsV2Pro; the other form brings its own. Its own type gives its bits."""
    windows.set_padding_value(here(), pad_value, scalars.boxed(pad_value).dtype)


def set_load_data_repeat(param: LoadDataRepeatParam) -> None:
    """Have later 3D loads repeat along M or K."""
    windows.set_repeat(here(), param)


def set_load_data_boundary(boundary: int) -> None:
    """The address in L1 at which 3D loads wrap round, or 0. A load that would wrap is not supported."""
    windows.set_boundary(here(), boundary)


@instruction
def mmad(
    core: Core,
    dst: LocalTensor,
    fm: LocalTensor,
    filter: LocalTensor,
    bias: Any = None,
    params: MmadParams | None = None,
) -> None:
    """`(dst, fm, filter, params)` or `(dst, fm, filter, bias, params)`: dst = fm @ filter, plus the initial value."""
    if params is None:
        bias, params = None, bias
    products.mmad(core, dst, fm, filter, params, bias)


def load_data_with_sparse(
    dst: LocalTensor, src: LocalTensor, idx: LocalTensor, load_data_params: LoadData2DParams
) -> None:
    """Adjacent int8 fractals of a packed B into L0B, each with 128 B of `idx`, which `mmad_with_sparse` then finds.

    Only `start_index` and `repeat_times` count.
    """
    sparse.load(here(), dst, src, idx, load_data_params)


def mmad_with_sparse(dst: LocalTensor, fm: LocalTensor, filter: LocalTensor, mmad_params: MmadParams) -> None:
    """An int8 `mmad` whose `filter` has k / 2 rows: two of every four, as their indices say.

    Of four columns of `fm`, a pair's first index picks among the first three, and its second among the last three.
    """
    sparse.mmad(here(), dst, fm, filter, mmad_params)


def set_hf32_mode(hf32_mode: bool) -> None:
    """While on, mmad rounds float32 operands to a shorter format, and runs faster."""
    products.set_hf32_mode(here(), hf32_mode)


def set_hf32_trans_mode(trans_mode: bool) -> None:
    """Whether that rounding takes ties towards zero, and not to even."""
    products.set_hf32_trans_mode(here(), trans_mode)


@overload
def fixpipe(
    dst: Tensor, src: LocalTensor, params: FixpipeParamsV220, config: Config = FixpipeConfig.cfg_row_major
) -> None: ...
@overload
def fixpipe(
    dst: Tensor,
    src: LocalTensor,
    cbuf_workspace: LocalTensor,
    params: FixpipeParamsV220,
    config: Config = FixpipeConfig.cfg_row_major,
) -> None: ...
@instruction
def fixpipe(core: Core, dst: Tensor, src: LocalTensor, *rest: Any, **named: Any) -> None:
    """Move a product out of L0C, converting on the way. `cbuf_workspace` has a quantisation word for each column."""
    if "cbuf_workspace" not in named and not (rest and isinstance(rest[0], LocalTensor)):
        rest = None, *rest
    _fixpipe(core, dst, src, *rest, **named)


def _fixpipe(
    core: Core,
    dst: Tensor,
    src: Tensor,
    cbuf_workspace: LocalTensor | None,
    params: FixpipeParamsV220,
    config: Config = FixpipeConfig.cfg_row_major,
) -> None:
    stores.fixpipe(core, dst, src, params, (config() if callable(config) else config).layout, cbuf_workspace)


def set_fixpipe_nz2nd_flag(nd_num: int, src_nd_stride: int, dst_nd_stride: int) -> None:
    """The matrices that a copy with `nz2nd_en` stores. Ascend C has it; pyasc does not."""
    stores.set_nz2nd_flag(here(), nd_num, src_nd_stride, dst_nd_stride)


def set_fix_pipe_pre_quant_flag(config: int) -> None:
    """The quantisation word of copies with DataCopyCO12DstParams."""
    stores.set_pre_quant_flag(here(), config)
