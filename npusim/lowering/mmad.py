"""Mmad: the cube unit's product of L0A and L0B, in L0C."""

from npusim.isa.machine import Pipe, Space
from npusim.isa.records import MMAD, Hf32, Initial, Op
from npusim.lowering import scratch, vector
from npusim.lowering.core import Core
from npusim.lowering.dtypes import bfloat16, float16, float32, int4, int8, int32
from npusim.lowering.fields import at_most
from npusim.lowering.memo import remembered
from npusim.lowering.params import MmadParams
from npusim.lowering.tensors import Tensor, places, tensor_of

ACCUMULATORS = {float16: float32, bfloat16: float32, float32: float32, int8: int32, int4: int32}


def unit_flag(core: Core, flag: int) -> int:
    """That of an Mmad or a Fixpipe."""
    if flag not in (0, 2, 3):
        core.fatal("argument.unit-flag", flag=flag)
    return flag


def require_memories(core: Core, dst: Tensor, fm: Tensor, filter: Tensor) -> None:
    """Each operand of a product has its own."""
    for tensor, space in ((dst, Space.L0C), (fm, Space.L0A), (filter, Space.L0B)):
        if tensor.space != space:
            core.fatal("argument.mmad-memory", tensor=tensor, space=tensor.space, needed=space)


@remembered
def mmad(core: Core, dst: Tensor, fm: Tensor, filter: Tensor, params: MmadParams, bias: Tensor | None = None) -> None:
    """dst = fm @ filter, plus the initial value."""
    require_memories(core, dst, fm, filter)
    if fm.dtype is not filter.dtype or ACCUMULATORS.get(fm.dtype) is not dst.dtype:
        allowed = ((float16, bfloat16, float32), float32), ((int8, int4), int32)
        vector.wrong_types(core, "mmad", (dst.dtype, fm.dtype, filter.dtype), *allowed)
    m, n, k, is_bias, flag, from_table, clear, k_aligned = params._read(core)
    m, n, k = at_most(core, "m", m, 4095), at_most(core, "n", n, 4095), at_most(core, "k", k, 4095)
    if fm.dtype is int4 and k % 2:
        core.error("granularity.odd-k", k=k)
    if bias is not None:
        _check_bias(core, dst, fm, bias, bool(clear))
        from_table = bias.space is Space.BT
    initial = Initial.BIAS if from_table else Initial.DESTINATION
    if clear and not (is_bias and bias is None):
        initial = Initial.ZERO
    if not core.has(Pipe.M, Space.L0C) or not (m and n and k):
        return
    table = (bias or _start_of_table(core)) if initial == Initial.BIAS else None
    fractals, hf32 = -(-k * fm.dtype.bitwidth // 256), Hf32.OFF
    if fm.dtype is float32:
        fractals += fractals % 2 * k_aligned
        if core.registers.hf32:
            hf32 = Hf32.TO_ZERO if core.registers.hf32_ties_to_zero else Hf32.TO_EVEN
    kind, shape = (Op.MMAD, Pipe.M, 0, initial, dst.dtype.code, fm.dtype.code), (m, n, k, fractals)
    core.emit(Pipe.M, MMAD.pack(*kind, *places(dst, fm, filter, table), *shape, unit_flag(core, flag), hf32))


def _check_bias(core: Core, dst: Tensor, fm: Tensor, bias: Tensor, clear: bool) -> None:
    """One in L0C stands for the destination's own contents."""
    if bias.space is not Space.BT and (bias.space, bias.address) != (Space.L0C, dst.address):
        core.fatal("argument.bias-memory", tensor=bias, space=bias.space)
    if bias.dtype is not dst.dtype or fm.dtype is int4:
        core.fault("type.bias", given=bias.dtype, operands=fm.dtype, result=dst.dtype)
    if clear:
        core.error("argument.bias-ignored")
    elif bias.address % 128 == 64:
        core.note("portability.manual-or-library", point="bias-alignment")


def _start_of_table(core: Core) -> Tensor:
    """Without a tensor, the bias is read from there."""
    if (buffer := scratch.owner(core, 0, 1, Space.BT)) is None:
        core.fatal("argument.no-bias")
    return tensor_of(core.view(buffer, 0, float32, named=False))


def set_hf32_mode(core: Core, on: bool) -> None:
    """While on, Mmad rounds float32 operands to a shorter format, and runs faster."""
    core.set(hf32=bool(on))


def set_hf32_trans_mode(core: Core, ties_to_zero: bool) -> None:
    """Whether that rounding takes ties towards zero, and not to even."""
    core.set(hf32_ties_to_zero=bool(ties_to_zero))
