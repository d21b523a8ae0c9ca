"""LoadData 3D: a window of a feature map in L1, unrolled for a convolution. With a 1 x 1 filter it loads a matrix."""

from collections.abc import Sequence
from typing import Any

from npusim.asc import scalars, vector
from npusim.asc.dtypes import B16_B32, int4, int8, uint8
from npusim.asc.params import LoadData3DParamsV2, LoadData3DParamsV2Pro, LoadDataRepeatParam, at_most, narrow
from npusim.asc.tensors import Tensor
from npusim.asc.unsupported import refuse
from npusim.isa.machine import Pipe, Space
from npusim.isa.records import WINDOW, Arrangement, Op
from npusim.runtime.core import Core, here
from npusim.runtime.faults import Effect


def set_fmatrix(l1_h: int, l1_w: int, pad_list: Sequence[int] = (0, 0, 0, 0)) -> None:
    """Describe the map for loads with LoadData3DParamsV2Pro. Ascend C has it; pyasc does not."""
    here().registers["feature map"] = tuple(pad_list), l1_h, l1_w


def set_load_data_padding_value(pad_value: float) -> None:
    """For loads with LoadData3DParamsV2Pro; the other form brings its own."""
    here().registers["map padding"] = pad_value


def set_load_data_repeat(param: LoadDataRepeatParam) -> None:
    core = here()
    core.registers["load repeat"] = param._read(core)


def set_load_data_boundary(boundary: int) -> None:
    if boundary:
        refuse(here(), "a 3D load that wraps at a boundary")


def _unpacked(core: Core, params: LoadData3DParamsV2Pro) -> LoadData3DParamsV2:
    if "feature map" not in core.registers:
        core.fatal("undefined", "this load needs the map's size, which was never set", "call asc.set_fmatrix first")
    channels, transpose, wider, taller, right_matrix, window, taps = params._read(core)
    fields: Any = *core.registers["feature map"], channels, *[window >> 16 * i & 0xFFFF for i in range(4)]
    fields += *[taps >> 8 * i & 0xFF for i in range(6)], transpose, core.registers.get("map padding", 0)
    return LoadData3DParamsV2(*fields + (wider, taller, right_matrix))


def load_window(core: Core, dst: Tensor, src: Tensor, params: LoadData3DParamsV2 | LoadData3DParamsV2Pro) -> None:
    params = _unpacked(core, params) if isinstance(params, LoadData3DParamsV2Pro) else params
    height, width, channels, k, m, k_start, m_start, *taps, transpose, wider, taller, right_matrix = params._read(core)
    stride_w, stride_h, filter_w, filter_h, dilation_w, dilation_h = taps
    filter_w, filter_h = filter_w + 256 * wider, filter_h + 256 * taller
    height, width = at_most(core, "l1_h", height, 32767), at_most(core, "l1_w", width, 32767)
    left, right, top, bottom = (narrow(core, "a padding", padding, 8) for padding in params.pad_list)
    core.registers |= {"feature map": ((left, right, top, bottom), height, width), "map padding": params.pad_value}
    mode = Arrangement.ZN if dst.space == Space.L0B else Arrangement(transpose)
    dtype = vector.require(core, "such 3D load", B16_B32 if mode else (*B16_B32, int8, uint8, int4), dst)
    c0 = 256 // dtype.bitwidth
    m, k = _repeated(core, m, k, c0)
    if not (height and width and channels and k and m and filter_w and filter_h):
        return
    if right_matrix or not (stride_w and stride_h):
        core.fatal("argument", "this load has f_matrix_ctrl or a stride of 0", "clear the one; the others start at 1")
    if channels % c0 and filter_w * filter_h > 1:
        refuse(core, "a filter over a part of a block of channels")
    across = (left + width + right - dilation_w * (filter_w - 1) - 1) // stride_w + 1
    down = (top + height + bottom - dilation_h * (filter_h - 1) - 1) // stride_h + 1
    rows, columns = max(across, 0) * max(down, 0), channels * filter_w * filter_h
    _check_window(core, "m", m_start, m, rows, 1 if dtype.bitwidth == 32 else 16)
    _check_window(core, "k", k_start, k, columns, c0)
    if k_start % c0:
        core.fatal("alignment", f"k_start_pt is {k_start}", f"use a multiple of {c0}")
    operands = dst.view.id, dst.address, src.view.id, src.address
    window = height, width, m_start, m, k_start // c0, -(-k // c0)
    shape = filter_h, filter_w, stride_h, stride_w, dilation_h, dilation_w, top, left, across, rows
    padding, _ = scalars.encode(params.pad_value, int8 if dtype is int4 else dtype)
    kind = Op.LOAD_WINDOW, Pipe.MTE1, 0, mode, dtype.code, dtype.code
    core.emit(Pipe.MTE1, WINDOW.pack(*kind, *operands, *window, *shape, padding))


def _repeated(core: Core, m: int, k: int, c0: int) -> tuple[int, int]:
    """Repeats that touch make one larger window."""
    repeats, stride, along_k = core.registers.get("load repeat", (1, 0, 0))
    if repeats > 1 and stride * (c0 if along_k else 16) != (k if along_k else m):
        refuse(core, "a 3D load that repeats with gaps")
    return (m, k * repeats) if along_k else (m * repeats, k)


def _check_window(core: Core, axis: str, start: int, extension: int, size: int, unit: int) -> None:
    if start >= size or start + extension > size + -size % max(unit, 16):
        message = f"the window takes {axis} from {start} to {start + extension}, but the unrolled map has {size}"
        core.fatal("local-overrun", message, f"check {axis}_start_pt and {axis}_extension against the map's size")
    if extension % unit and start + extension < size:
        message = f"{axis}_extension is {extension}, but must be a multiple of {unit} unless it reaches the edge"
        core.fault("granularity", message, "round it up", effect=Effect.NONE)
