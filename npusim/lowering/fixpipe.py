"""Fixpipe: a product leaves L0C, converted on the way."""

from npusim.isa.machine import BLOCK, Pipe, Space
from npusim.isa.records import FIXPIPE, Op, Quant
from npusim.lowering.atomics import store_mode
from npusim.lowering.core import Core
from npusim.lowering.dtypes import bfloat16, float16, float32, int8, int32, uint8, uint64
from npusim.lowering.enums import CO2Layout, QuantModes
from npusim.lowering.fields import at_most, narrow
from npusim.lowering.memo import remembered
from npusim.lowering.mmad import unit_flag
from npusim.lowering.params import DataCopyCO12DstParams, FixpipeParamsV220
from npusim.lowering.tensors import Tensor, places

BYTES = (int8, uint8)
# How each mode converts, from which type, and to which.
CONVERSIONS = {
    QuantModes.F322F16: (Quant.ROUND, float32, (float16,)),
    QuantModes.F322BF16: (Quant.ROUND, float32, (bfloat16,)),
    **dict.fromkeys((QuantModes.DEQF16, QuantModes.VDEQF16), (Quant.SCALE, int32, (float16,))),
    **dict.fromkeys((QuantModes.REQ8, QuantModes.VREQ8), (Quant.SCALE, int32, BYTES)),
    **dict.fromkeys((QuantModes.QF322B8_PRE, QuantModes.VQF322B8_PRE), (Quant.SCALE, float32, BYTES)),
}


def set_pre_quant_flag(core: Core, word: int) -> None:
    """The quantisation word of `copy_out`."""
    core.set(quant_word=narrow(core, "deq_scalar", word, 64))


def copy_out(core: Core, dst: Tensor, src: Tensor, params: DataCopyCO12DstParams) -> None:
    """DataCopy from L0C: the same instruction as a Fixpipe of one matrix."""
    sizes = params.n_size, params.m_size, params.src_stride, params.dst_stride
    same = FixpipeParamsV220(*sizes, params.quant_pre, core.registers.quant_word)
    same.relu_en, same.is_channel_split = bool(params.relu_pre), params.channel_split
    fixpipe(core, dst, src, same, CO2Layout.ROW_MAJOR if params.nz2nd_en else CO2Layout.NZ)


@remembered
def fixpipe(
    core: Core, dst: Tensor, src: Tensor, params: FixpipeParamsV220, layout: CO2Layout, words: Tensor | None = None
) -> None:
    """`words` has a quantisation word for each column."""
    if src.space != Space.L0C or dst.space not in (Space.GM, Space.L1):
        core.fatal("argument.fixpipe-route", src=src.space, dst=dst.space)
    mode = QuantModes(params.quant_pre)
    quant, source, targets = CONVERSIONS.get(mode, (Quant.NONE, src.dtype, (src.dtype,)))
    if src.dtype is not source or dst.dtype not in targets or source not in (float32, int32):
        fits = [other for other, (_, a, b) in CONVERSIONS.items() if a is src.dtype and dst.dtype in b]
        core.fatal("type.quant-mode", mode=mode, src=src.dtype, dst=dst.dtype, fits=fits)
    if not mode.name.startswith("V"):
        words = None
    elif words is None or words.space != Space.L1 or words.dtype is not uint64:
        core.fatal("argument.quant-words", mode=mode)
    columns, rows, src_rows, dst_stride, word, matrices, src_matrix, dst_matrix, relu, flag, split = params._read(core)
    columns, size = at_most(core, "n_size", columns, 4095), dst.dtype.sizeof()
    if not core.has(Pipe.FIX, Space.L0C) or not (columns and rows and matrices):
        return
    if layout == CO2Layout.NZ:
        matrices, group = 1, 32 if size == 1 else 8 if split and size == 4 else 16
        target = 0, group * size, dst_stride * BLOCK
        if columns % min(group, 16):
            core.error("granularity.fixpipe", columns=columns, unit=min(group, 16))
    else:
        rows, matrices, group = at_most(core, "m_size", rows, 8192), at_most(core, "nd_num", matrices, 4095), columns
        target = dst_matrix * size, dst_stride * size, 0
    kind = Op.FIXPIPE, Pipe.FIX, store_mode(core, dst)[0], quant, dst.dtype.code, source.code
    shape = dst.bypass_l2, matrices, rows, columns, src_rows, group, src_matrix * 1024, *target
    extras = relu, unit_flag(core, flag), word.to_bytes(8, "little")
    core.flags.barrier(Pipe.FIX)
    core.emit(Pipe.FIX, FIXPIPE.pack(*kind, *places(dst, src, None, words), *shape, *extras))
