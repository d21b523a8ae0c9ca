"""LoadData 3D: a window of a feature map in L1, unrolled for a convolution. With a 1 x 1 filter it loads a matrix."""

from collections.abc import Sequence
from typing import Any

from npusim.isa.machine import BLOCK, Pipe, Space
from npusim.isa.records import WINDOW, Arrangement, Op
from npusim.lowering import vector
from npusim.lowering.core import Core
from npusim.lowering.dtypes import DataType, int4, int8
from npusim.lowering.fields import encode, narrow
from npusim.lowering.loads import FROM_L1, SQUARE_TYPES
from npusim.lowering.memo import remembered
from npusim.lowering.moves import route
from npusim.lowering.numbers import Number
from npusim.lowering.params import LoadData3DParamsV2, LoadData3DParamsV2Pro, LoadDataRepeatParam
from npusim.lowering.ranges import within
from npusim.lowering.state import FeatureMap
from npusim.lowering.tensors import Tensor, places

RANGES = {
    **dict.fromkeys(("l1_h", "l1_w", "m_start_pt"), (0, 32767)),
    **dict.fromkeys(("stride_w", "stride_h"), (1, 63)),
}
SPARE_CHANNELS = {4: (0, 8, 16, 32), 8: (0, 4, 8, 16), 16: (0, 4, 8), 32: (0, 4)}  # past whole blocks, by type's bits
LEAST_BOUNDARY = 1024


@remembered
def set_fmatrix(core: Core, height: int, width: int, padding: Sequence[int], right: bool = False) -> None:
    """Describe the map. A load reads the `right` register if it has `f_matrix_ctrl`."""
    sides = tuple(narrow(core, "a_padding", side, 8) for side in padding)
    height, width = within(core, RANGES, l1_h=narrow(core, "l1_h", height, 16), l1_w=narrow(core, "l1_w", width, 16))
    core.set(**{"right_map" if right else "feature_map": FeatureMap(sides, height, width)})


@remembered
def set_padding_value(core: Core, value: Number, dtype: DataType) -> None:
    """The register takes its bits, whatever type the load has."""
    core.set(map_padding=encode(core, value, int8 if dtype is int4 else dtype)[0])


@remembered
def set_repeat(core: Core, params: LoadDataRepeatParam) -> None:
    """For all later 3D loads."""
    repeats, stride, mode = params._read(core)
    if mode > 1:
        core.fatal("argument.repeat-mode", mode=mode)
    core.set(load_repeat=(repeats, stride, mode))


@remembered
def set_boundary(core: Core, boundary: int) -> None:
    """The address in L1 at which loads wrap round; 0 for none."""
    if 0 < (boundary := narrow(core, "boundary", boundary, 32)) < LEAST_BOUNDARY:
        core.error("argument.below-range", field="boundary", value=boundary, least=LEAST_BOUNDARY)
    core.set(map_boundary=boundary)


def _unpacked(core: Core, params: LoadData3DParamsV2Pro) -> LoadData3DParamsV2:
    channels, transpose, wider, taller, right_matrix, window, taps = params._read(core)
    fields: Any = (), 0, 0, channels, *[window >> 16 * i & 0xFFFF for i in range(4)]
    fields += *[taps >> 8 * i & 0xFF for i in range(6)], transpose, 0, wider, taller, right_matrix
    return LoadData3DParamsV2(*fields)


@remembered
def load_3d(
    core: Core,
    dst: Tensor,
    src: Tensor,
    params: LoadData3DParamsV2 | LoadData3DParamsV2Pro,
    sets_map: bool = True,
    sets_padding: bool = True,
) -> None:
    """The map and the padding value come from the registers, which the first form may set beforehand."""
    if route(core, dst, src, FROM_L1, "load_3d") is None:
        return
    if isinstance(params, LoadData3DParamsV2Pro):
        params, sets_map, sets_padding = _unpacked(core, params), False, False
    height, width, channels, k, m, k_start, m_start, *taps, transpose, wider, taller, right_matrix = params._read(core)
    mode = Arrangement.ZN if dst.space == Space.L0B else Arrangement(transpose)
    allowed = [dtype for dtype in SQUARE_TYPES if dtype.bitwidth >= 16 or not mode]
    dtype = vector.require(core, "such_load_3d", allowed, dst)
    if sets_map:
        set_fmatrix(core, height, width, params.pad_list)
    if sets_padding:
        set_padding_value(core, params.pad_value, dtype)
    if (feature_map := core.registers.right_map if right_matrix else core.registers.feature_map) is None:
        core.fatal("undefined.feature-map", right=bool(right_matrix))
    (left, right, top, bottom), height, width = feature_map
    stride_w, stride_h, filter_w, filter_h, dilation_w, dilation_h = taps
    filter_w, filter_h, c0 = filter_w + 256 * wider, filter_h + 256 * taller, 256 // dtype.bitwidth
    m, k = _repeated(core, m, k, c0)
    if not (height and width and channels and k and m and filter_w and filter_h):
        return
    stride_w, stride_h, m_start = within(core, RANGES, stride_w=stride_w, stride_h=stride_h, m_start_pt=m_start)
    if not (stride_w and stride_h):
        return
    if not (dilation_w and dilation_h):
        core.note("portability.manual-or-library", point="zero-dilation")
    _check_map(core, src, channels, height * width, filter_w * filter_h)
    across = (left + width + right - dilation_w * (filter_w - 1) - 1) // stride_w + 1
    down = (top + height + bottom - dilation_h * (filter_h - 1) - 1) // stride_h + 1
    rows, columns = max(across, 0) * max(down, 0), channels * filter_w * filter_h
    _check_window(core, "m", m_start, m, rows, 1 if dtype.bitwidth == 32 else 16)
    _check_window(core, "k", k_start, k, columns, c0)
    if k_start % c0:
        core.fatal("alignment.window", start=k_start, unit=c0)
    padding = core.registers.map_padding
    if any(padding) and any(feature_map.padding) and len(padding) not in (8, max(dtype.bitwidth // 8, 1)):
        core.warn("type.map-padding", bits=8 * len(padding), dtype=dtype)
    window = height, width, m_start, m, k_start // c0, -(-k // c0)
    shape = filter_h, filter_w, stride_h, stride_w, dilation_h, dilation_w, top, left, across, rows
    kind = Op.LOAD_WINDOW, Pipe.MTE1, 0, mode, dtype.code, dtype.code
    core.emit(Pipe.MTE1, WINDOW.pack(*kind, *places(dst, src), *window, *shape, padding))


def _repeated(core: Core, m: int, k: int, c0: int) -> tuple[int, int]:
    """Repeats that touch make one larger window."""
    repeats, stride, along_k = core.registers.load_repeat
    if repeats > 1 and stride * (c0 if along_k else 16) != (k if along_k else m):
        core.refuse("load-with-gaps")
    return (m, k * repeats) if along_k else (m * repeats, k)


def _check_map(core: Core, src: Tensor, channels: int, pixels: int, taps: int) -> None:
    c0, spare = 256 // src.dtype.bitwidth, SPARE_CHANNELS[src.dtype.bitwidth]
    if channels % c0 not in spare:
        core.error("granularity.channels", channels=channels, unit=c0, spare=spare)
    if channels % c0 and taps > 1:
        core.refuse("packed-channels")
    if 0 < core.registers.map_boundary < src.address + -(-channels // c0) * pixels * BLOCK:
        core.refuse("wrapping-load")


def _check_window(core: Core, axis: str, start: int, extension: int, size: int, unit: int) -> None:
    if start >= size or start + extension > size + -size % max(unit, 16):
        core.fatal("local-overrun.window", axis=axis, start=start, end=start + extension, size=size)
    if extension % unit and start + extension < size:
        core.error("granularity.window", axis=axis, extension=extension, unit=unit)
    elif extension % unit:
        core.note("portability.manual-or-library", point="window-at-edge")
