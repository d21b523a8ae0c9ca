"""The scalar unit's intrinsics that the C++ API has no call for."""

from npusim.ascendc.core import CppCore
from npusim.ascendc.dispatch import Needs, needs
from npusim.lowering import control, masks, mmad, scalar
from npusim.lowering.dtypes import DataType
from npusim.lowering.enums import RoundMode

HF32, TIES_TO_ZERO, COUNTER = 46, 47, 56  # bits of the control register
SATURATION = {48: ("FLOAT", False), 53: ("INT", True), 59: ("CAST", False)}  # and the value of each that saturates


@needs(Needs.REGISTERS)
def control_word(core: CppCore) -> int:
    """The control register."""
    registers = core.registers
    bits = {HF32: registers.hf32, TIES_TO_ZERO: registers.hf32_ties_to_zero, COUNTER: bool(registers.counter_mode)}
    bits |= {bit: control.saturation(core, mode) == on for bit, (mode, on) in SATURATION.items()}
    return sum(value << bit for bit, value in bits.items())


@needs(Needs.REGISTERS)
def set_control_word(core: CppCore, word: int) -> None:
    """Each bit that changes is as the call that sets it alone."""
    changed = word ^ control_word(core)
    for bit in (bit for bit in range(64) if changed >> bit & 1):
        value = bool(word >> bit & 1)
        if bit in SATURATION:
            control.set_saturation(core, SATURATION[bit][0], value == SATURATION[bit][1])
        elif bit == COUNTER:
            (masks.set_mask_count if value else masks.set_mask_norm)(core)
        elif bit in (HF32, TIES_TO_ZERO):
            (mmad.set_hf32_mode if bit == HF32 else mmad.set_hf32_trans_mode)(core, value)
        else:
            core.refuse("control-bit")


@needs(Needs.NOTHING)
def core_number(core: CppCore) -> int:
    """Of the physical core. The card may place a block anywhere; here blocks take the cores in turn."""
    return core.name.number % (core.chip.cube_cores if core.cube else core.chip.vector_cores)


@needs(Needs.NOTHING)
def convert(core: CppCore, value: float, dtype: DataType, mode: str) -> float:
    """A float32, rounded."""
    return scalar.cast(core, value, dtype, RoundMode[mode])
