"""The intrinsics that fill the cube unit's memories, multiply, and move the product out."""

from collections.abc import Sequence
from typing import Any

from npusim.ascendc.core import CppCore
from npusim.ascendc.dispatch import Needs, needs
from npusim.isa.machine import Space
from npusim.lowering import fixpipe, loads, mmad, params, sparse, windows
from npusim.lowering.dtypes import uint64
from npusim.lowering.enums import QuantModes
from npusim.lowering.numbers import Number
from npusim.lowering.tensors import Tensor

TABLE_UNIT = 128  # bytes, in which the register gives the place of the quantisation words
repeatable = needs(Needs.REGISTERS)


def _fields(word: int, *widths: int) -> list[int]:
    """From the lowest bit up."""
    return [word >> sum(widths[:i]) & (1 << width) - 1 for i, width in enumerate(widths)]


def _word(fields: Sequence[int], width: int) -> int:
    return sum(field << width * i for i, field in enumerate(fields))


def refuse(core: CppCore, limit: str) -> None:
    """An argument asks for what is not simulated."""
    core.refuse(limit)


@repeatable
def load(core: CppCore, dst: Tensor, src: Tensor, start: int, repeats: int, stride: int, *rest: Any) -> None:
    """Whole fractals."""
    loads.load_2d(core, dst, src, params.LoadData2DParams(start, repeats, stride, 0, *rest))


@repeatable
def load_transposed(core: CppCore, dst: Tensor, src: Tensor, *fields: int) -> None:
    """Squares of fractals."""
    loads.load_transposed(core, dst, src, params.LoadData2dTransposeParams(*fields))


def load_sparse(core: CppCore, dst: Tensor, src: Tensor, indices: Tensor, start: int, repeats: int) -> None:
    """Packed weights, and their indices."""
    sparse.load(core, dst, src, indices, params.LoadData2DParams(start, repeats))


@repeatable
def load_window(core: CppCore, dst: Tensor, src: Tensor, *fields: Any) -> None:
    """Of the feature map that the registers describe."""
    window, taps, (wider, taller, transpose, second_map, channels) = fields[:4], fields[4:10], fields[10:]
    switches = transpose, False, wider, taller, second_map
    windows.load_3d(
        core, dst, src, params.LoadData3DParamsV2Pro(channels, *switches, _word(window, 16), _word(taps, 8))
    )


@repeatable
def set_feature_map(core: CppCore, word: int, second: bool = False) -> None:
    """Its width is in the lowest bits."""
    width, height, *padding = _fields(word, 16, 16, 8, 8, 8, 8)
    windows.set_fmatrix(core, height, width, tuple(padding), second)


@repeatable
def set_second_feature_map(core: CppCore, word: int) -> None:
    """For the loads that ask for it."""
    set_feature_map(core, word, True)


@repeatable
def set_load_repeat(core: CppCore, word: int) -> None:
    """For all later loads of windows."""
    stride, repeats, mode = _fields(word, 16, 8, 1)
    windows.set_repeat(core, params.LoadDataRepeatParam(repeats, stride, mode))


@repeatable
def set_map_padding(core: CppCore, word: int) -> None:
    """A load takes as many of the low bytes as an element has."""
    core.set(map_padding=word.to_bytes(8, "little"))


@repeatable
def fill(core: CppCore, dst: Tensor, word: int, value: Number) -> None:
    """create_cbuf_matrix and its kin."""
    repeats, _, blocks, _, gap = _fields(word, 15, 1, 15, 1, 15)
    loads.init_const_value(core, dst, params.InitConstValueParams(repeats, blocks, gap, value))  # type: ignore[arg-type]


def _product(
    m: int, k: int, n: int, flag: int, from_bias: bool, from_zero: bool, aligned: bool = False
) -> params.MmadParams:
    given = params.MmadParams(m, n, k, unit_flag=flag, k_direction_align=aligned)
    given.cmatrix_source, given.cmatrix_init_val = from_bias, from_zero
    return given


@repeatable
def multiply(core: CppCore, dst: Tensor, a: Tensor, b: Tensor, *fields: Any) -> None:
    """mad. Without a last operand, a bias is read from the start of its table."""
    m, k, n, flag, aligned, from_bias, from_zero, *bias = fields
    mmad.mmad(core, dst, a, b, _product(m, k, n, flag, from_bias, from_zero, aligned), *bias)


def multiply_sparse(core: CppCore, dst: Tensor, a: Tensor, b: Tensor, *fields: Any) -> None:
    """mad_sp."""
    sparse.mmad(core, dst, a, b, _product(*fields))


@repeatable
def copy_product(
    core: CppCore, dst: Tensor, src: Tensor, n: int, m: int, dst_stride: int, src_stride: int, flag: int, *modes: Any
) -> None:
    """From L0C, with the registers as they are."""
    if not isinstance(modes[0], QuantModes | str):
        core.fatal("argument.quant-number", mode=modes[0])
    given = params.DataCopyCO12DstParams(n, m, dst_stride, src_stride, *modes)
    given.unit_flag = flag
    fixpipe.copy_out(core, dst, src, given)


@repeatable
def set_matrices(core: CppCore, word: int) -> None:
    """How many a row-major store moves, and their strides."""
    fixpipe.set_nz2nd_flag(core, *_fields(word, 16, 16, 16))


@repeatable
def set_fixpipe_config(core: CppCore, word: int) -> None:
    """Where the quantisation words of the columns are, and in the top bit, whether to clear the unit flags."""
    _, place = _fields(word, 8, 8)
    if core.cube:
        fixpipe.set_config(core, core.operands.at(place * TABLE_UNIT, uint64, Space.FB), bool(word >> 63))
