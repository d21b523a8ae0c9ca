"""LoadData 3D: a window of a feature map in L1, unrolled for a convolution. With a 1 x 1 filter it loads a matrix."""

from collections.abc import Sequence
from typing import Any

from npusim.isa.machine import Pipe, Space
from npusim.isa.records import WINDOW, Arrangement, Op
from npusim.lowering import vector
from npusim.lowering.core import Core
from npusim.lowering.dtypes import B16_B32, int4, int8, uint8
from npusim.lowering.fields import at_most, encode, narrow
from npusim.lowering.loads import FROM_L1
from npusim.lowering.memo import remembered
from npusim.lowering.moves import route
from npusim.lowering.numbers import Number, word_of
from npusim.lowering.params import LoadData3DParamsV2, LoadData3DParamsV2Pro, LoadDataRepeatParam
from npusim.lowering.state import FeatureMap
from npusim.lowering.tensors import Tensor, places


def set_fmatrix(core: Core, height: int, width: int, padding: Sequence[int]) -> None:
    """Describe the map for loads with LoadData3DParamsV2Pro."""
    sides = tuple(narrow(core, "a_padding", side, 8) for side in padding)
    core.set(feature_map=FeatureMap(sides, narrow(core, "l1_h", height, 16), narrow(core, "l1_w", width, 16)))


def set_padding_value(core: Core, value: Number) -> None:
    """For loads with LoadData3DParamsV2Pro; the other form brings its own."""
    core.set(map_padding=float(word_of(value).value).hex())


def set_repeat(core: Core, params: LoadDataRepeatParam) -> None:
    """For all later 3D loads."""
    core.set(load_repeat=params._read(core))


def set_boundary(core: Core, boundary: int) -> None:
    """The address at which loads wrap round; 0 for none."""
    if boundary:
        core.refuse("wrapping-load")


def _unpacked(core: Core, params: LoadData3DParamsV2Pro) -> LoadData3DParamsV2:
    if core.registers.feature_map is None:
        core.fatal("undefined.feature-map")
    channels, transpose, wider, taller, right_matrix, window, taps = params._read(core)
    fields: Any = *core.registers.feature_map, channels, *[window >> 16 * i & 0xFFFF for i in range(4)]
    fields += *[taps >> 8 * i & 0xFF for i in range(6)], transpose, float.fromhex(core.registers.map_padding)
    return LoadData3DParamsV2(*fields + (wider, taller, right_matrix))


@remembered
def load_3d(core: Core, dst: Tensor, src: Tensor, params: LoadData3DParamsV2 | LoadData3DParamsV2Pro) -> None:
    """The first form leaves its map and its padding in the registers, from where the second takes them."""
    if route(core, dst, src, FROM_L1, "load_3d") is None:
        return
    params = _unpacked(core, params) if isinstance(params, LoadData3DParamsV2Pro) else params
    height, width, channels, k, m, k_start, m_start, *taps, transpose, wider, taller, right_matrix = params._read(core)
    stride_w, stride_h, filter_w, filter_h, dilation_w, dilation_h = taps
    filter_w, filter_h = filter_w + 256 * wider, filter_h + 256 * taller
    height, width = at_most(core, "l1_h", height, 32767), at_most(core, "l1_w", width, 32767)
    left, right, top, bottom = (narrow(core, "a_padding", padding, 8) for padding in params.pad_list)
    set_fmatrix(core, height, width, (left, right, top, bottom))
    set_padding_value(core, params.pad_value)
    mode = Arrangement.ZN if dst.space == Space.L0B else Arrangement(transpose)
    dtype = vector.require(core, "such_load_3d", B16_B32 if mode else (*B16_B32, int8, uint8, int4), dst)
    c0 = 256 // dtype.bitwidth
    m, k = _repeated(core, m, k, c0)
    if not (height and width and channels and k and m and filter_w and filter_h):
        return
    if right_matrix or not (stride_w and stride_h):
        core.fatal("argument.window")
    if channels % c0 and filter_w * filter_h > 1:
        core.refuse("packed-channels")
    across = (left + width + right - dilation_w * (filter_w - 1) - 1) // stride_w + 1
    down = (top + height + bottom - dilation_h * (filter_h - 1) - 1) // stride_h + 1
    rows, columns = max(across, 0) * max(down, 0), channels * filter_w * filter_h
    _check_window(core, "m", m_start, m, rows, 1 if dtype.bitwidth == 32 else 16)
    _check_window(core, "k", k_start, k, columns, c0)
    if k_start % c0:
        core.fatal("alignment.window", start=k_start, unit=c0)
    window = height, width, m_start, m, k_start // c0, -(-k // c0)
    shape = filter_h, filter_w, stride_h, stride_w, dilation_h, dilation_w, top, left, across, rows
    padding, _ = encode(core, params.pad_value, int8 if dtype is int4 else dtype)
    kind = Op.LOAD_WINDOW, Pipe.MTE1, 0, mode, dtype.code, dtype.code
    core.emit(Pipe.MTE1, WINDOW.pack(*kind, *places(dst, src), *window, *shape, padding))


def _repeated(core: Core, m: int, k: int, c0: int) -> tuple[int, int]:
    """Repeats that touch make one larger window."""
    repeats, stride, along_k = core.registers.load_repeat
    if repeats > 1 and stride * (c0 if along_k else 16) != (k if along_k else m):
        core.refuse("load-with-gaps")
    return (m, k * repeats) if along_k else (m * repeats, k)


def _check_window(core: Core, axis: str, start: int, extension: int, size: int, unit: int) -> None:
    if start >= size or start + extension > size + -size % max(unit, 16):
        core.fatal("local-overrun.window", axis=axis, start=start, end=start + extension, size=size)
    if extension % unit and start + extension < size:
        core.error("granularity.window", axis=axis, extension=extension, unit=unit)
