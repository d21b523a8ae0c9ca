"""Loads and stores through plain pointers, which are the scalar unit's."""

from npusim.ascendc.core import CppCore
from npusim.ascendc.dispatch import Needs, needs
from npusim.lowering import scalar
from npusim.lowering.dtypes import uint8, uint16, uint32, uint64
from npusim.lowering.numbers import Word

WORDS = {1: uint8, 2: uint16, 4: uint32, 8: uint64}


@needs(Needs.NOTHING)
def load(core: CppCore, address: int, size: int) -> Word:
    """One aligned word."""
    return scalar.read(core, core.operands.at(address, WORDS[size]), 0)


@needs(Needs.NOTHING)
def store(core: CppCore, address: int, size: int, bits: int) -> None:
    """One aligned word."""
    scalar.write(core, core.operands.at(address, WORDS[size]), 0, bits)


@needs(Needs.NOTHING)
def stray(core: CppCore, address: int, is_store: int) -> None:
    """The address is neither the device's nor that of a variable."""
    core.fatal("argument.not-on-device", address=address % (1 << 64))
