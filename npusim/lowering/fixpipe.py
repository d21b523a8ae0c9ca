"""A product leaves L0C, converted on the way. DataCopy is the bare instruction; Fixpipe first loads its registers."""

import numpy as np

from npusim.isa.machine import BLOCK, Pipe, Space
from npusim.isa.records import FIXPIPE, Op, Quant, Step
from npusim.lowering import scratch
from npusim.lowering.atomics import store_mode
from npusim.lowering.core import Core
from npusim.lowering.dtypes import bfloat16, float16, float32, int8, int32, uint8, uint64
from npusim.lowering.enums import CO2Layout, QuantModes
from npusim.lowering.fields import narrow
from npusim.lowering.memo import remembered
from npusim.lowering.mmad import unit_flag
from npusim.lowering.params import DataCopyCO12DstParams, FixpipeParamsV220
from npusim.lowering.ranges import within
from npusim.lowering.tensors import Tensor, places, tensor_of

BYTES = (int8, uint8)
# How each mode converts, from which type, and to which.
CONVERSIONS = {
    QuantModes.F322F16: (Quant.ROUND, float32, (float16,)),
    QuantModes.F322BF16: (Quant.ROUND, float32, (bfloat16,)),
    **dict.fromkeys((QuantModes.DEQF16, QuantModes.VDEQF16), (Quant.SCALE, int32, (float16,))),
    **dict.fromkeys((QuantModes.REQ8, QuantModes.VREQ8), (Quant.SCALE, int32, BYTES)),
    **dict.fromkeys((QuantModes.QF322B8_PRE, QuantModes.VQF322B8_PRE), (Quant.SCALE, float32, BYTES)),
}
ONE_SCALE = QuantModes.DEQF16, QuantModes.REQ8, QuantModes.QF322B8_PRE
SCALE_PER_COLUMN = QuantModes.VDEQF16, QuantModes.VREQ8, QuantModes.VQF322B8_PRE
RANGES = {
    "n_size": (0, 4095),
    "m_size": (0, 8192),  # for rows; fractals have all 16 bits
    "dst_stride": (1, (1 << 32) - 1),
    "nd_num": (0, 4095),
    "src_nd_stride": (1, 512),  # this and the next count only between several matrices
    "dst_nd_stride": (1, 65535),
}
MOST_WORDS = 256  # that Fixpipe puts in its buffer at a time


@remembered
def set_pre_quant_flag(core: Core, word: int) -> None:
    """The quantisation word of the modes with one scale."""
    core.set(quant_word=narrow(core, "deq_scalar", word, 64))


@remembered
def set_nz2nd_flag(core: Core, nd_num: int, src_nd_stride: int, dst_nd_stride: int) -> None:
    """How many matrices a row-major store moves, and their strides."""
    given = {"nd_num": nd_num, "src_nd_stride": src_nd_stride, "dst_nd_stride": dst_nd_stride}
    held = {name: narrow(core, name, value, 16) for name, value in given.items()}
    core.set(row_matrices=tuple(within(core, RANGES, **held) if held["nd_num"] > 1 else held.values()))


@remembered
def set_config(core: Core, words: Tensor | None, clear_unit_flags: bool = False) -> None:
    """Where in Fixpipe's buffer the modes with a scale for each column find their words."""
    if words is not None and (words.space is not Space.FB or words.dtype is not uint64):
        core.fatal("argument.quant-table", tensor=words)
    core.set(quant_table=words and (words.view, words.address))
    if clear_unit_flags and core.cube:
        core.mark(Step.CLEAR_UNIT_FLAGS, pipe=Pipe.FIX)


@remembered
def copy_out(core: Core, dst: Tensor, src: Tensor, params: DataCopyCO12DstParams) -> None:
    """DataCopy from L0C. It takes the registers as they are, and does not wait for the store before it."""
    if _is_ours(core, dst, src, params):
        _store(core, dst, src, params, None)


@remembered
def fixpipe(
    core: Core, dst: Tensor, src: Tensor, params: FixpipeParamsV220, layout: CO2Layout, words: Tensor | None = None
) -> None:
    """`words` has a quantisation word for each column."""
    columns, rows, src_rows, dst_stride, word, *matrices, relu, flag, split = params._read(core)
    if layout == CO2Layout.COLUMN_MAJOR:
        core.fatal("argument.column-major")
    mode, row_major = params.quant_pre, layout == CO2Layout.ROW_MAJOR
    store = DataCopyCO12DstParams(columns, rows, dst_stride, src_rows, mode, relu, bool(split), row_major, flag)
    if not _is_ours(core, dst, src, store):
        return
    if words is not None:
        if mode not in SCALE_PER_COLUMN:
            core.fault("argument.needless-words", mode=QuantModes(mode))
            return
        if words.space != Space.L1 or words.dtype is not uint64:
            core.fatal("argument.quant-words", mode=QuantModes(mode))
        _overwrite_table(core, min(columns, MOST_WORDS))
    if row_major and dst.space is Space.GM:
        set_nz2nd_flag(core, *matrices)
    if mode in ONE_SCALE:
        core.set(quant_word=word)
    if dst.space is Space.GM or words is not None:
        core.flags.barrier(Pipe.FIX)
    _store(core, dst, src, store, words)


def _overwrite_table(core: Core, count: int) -> None:
    """The library passes the words through the start of Fixpipe's buffer, and points the register there."""
    core.set(quant_table=None)
    if count and scratch.owner(core, 0, length := 8 * count + -8 * count % 128, Space.FB):
        scratch.clobber(core, scratch.unnamed(core, "library scratch", 0, length, uint64, Space.FB), length, Pipe.FIX)


def _is_ours(core: Core, dst: Tensor, src: Tensor, params: DataCopyCO12DstParams) -> bool:
    """Checks the route and the types. False on a vector core."""
    if src.space != Space.L0C or dst.space not in (Space.GM, Space.L1):
        core.fatal("argument.fixpipe-route", src=src.space, dst=dst.space)
    mode = params.quant_pre if isinstance(params.quant_pre, str) else QuantModes(params.quant_pre)
    _, source, targets = CONVERSIONS.get(mode, (Quant.NONE, src.dtype, (src.dtype,)))
    if isinstance(mode, str) or src.dtype is not source or dst.dtype not in targets or source not in (float32, int32):
        fits = [other for other, (_, a, b) in CONVERSIONS.items() if a is src.dtype and dst.dtype in b]
        core.fatal("type.quant-mode", mode=mode, src=src.dtype, dst=dst.dtype, fits=fits)
    if dst.space is Space.L1 and mode == QuantModes.NoQuant:
        core.fatal("type.fixpipe-to-l1", dtype=dst.dtype)
    return core.has(Pipe.FIX, Space.L0C)


def _store(core: Core, dst: Tensor, src: Tensor, params: DataCopyCO12DstParams, words: Tensor | None) -> None:
    columns, rows, dst_stride, src_rows, relu, split, row_major, flag, clips, combines = params._read(core)
    if not (columns and rows):
        return
    columns, dst_stride = within(core, RANGES, n_size=columns, dst_stride=dst_stride)
    for field, value, most in (("relu_pre", relu, 1), ("clip_relu_pre", clips, 0), ("elt_wise_op", combines, 0)):
        if value > most:
            core.error("argument.later-chips", field=field, value=value)
    if split and (row_major or dst.dtype is not float32):
        core.error("argument.channel-split")
    if row_major and dst.space is Space.L1:
        core.fault("argument.rows-in-l1")
        row_major = False
    size, mode = dst.dtype.sizeof(), QuantModes(params.quant_pre)
    if row_major:
        if core.registers.row_matrices is None:
            core.fatal("undefined.fixpipe-register", field="nz2nd_en", setter="set_fixpipe_nz2nd_flag")
        (matrices, src_matrix, dst_matrix), (rows,) = core.registers.row_matrices, within(core, RANGES, m_size=rows)
        group, target = columns, (dst_matrix * size, dst_stride * size, 0)
    else:
        matrices, src_matrix, group = 1, 0, 32 if size == 1 else 8 if split and size == 4 else 16
        target = 0, group * size, dst_stride * BLOCK
        if columns % min(group, 16):
            core.error("granularity.fixpipe", columns=columns, unit=min(group, 16))
    if matrices:
        word = _word(core) if mode in ONE_SCALE else 0
        words = words or _table(core, mode) if mode in SCALE_PER_COLUMN else None
        quant = CONVERSIONS[mode][0] if mode in CONVERSIONS else Quant.NONE
        kind = Op.FIXPIPE, Pipe.FIX, store_mode(core, dst)[0], quant, dst.dtype.code, src.dtype.code
        shape = dst.bypass_l2, matrices, rows, columns, src_rows, group, src_matrix * 1024, *target
        extras = bool(relu), unit_flag(core, flag), word.to_bytes(8, "little")
        core.emit(Pipe.FIX, FIXPIPE.pack(*kind, *places(dst, src, None, words), *shape, *extras))


def _word(core: Core) -> int:
    if (word := core.registers.quant_word) is None:
        core.fatal("undefined.fixpipe-register", field="quant_pre", setter="set_fix_pipe_pre_quant_flag")
    exponent, mantissa = word >> 23 & 0xFF, word & (1 << 23) - 1
    if exponent == 0xFF or (mantissa and not exponent):
        core.error("argument.quant-scale", scale=float(np.uint32(word & 0xFFFFFFFF).view(np.float32)))
    return word


def _table(core: Core, mode: QuantModes) -> Tensor:
    if core.registers.quant_table is None:
        core.fatal("argument.quant-words", mode=mode)
    view, address = core.registers.quant_table
    table = tensor_of(view)
    table.address = address
    return table
