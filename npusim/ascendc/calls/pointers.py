"""Loads and stores through plain pointers, which are the scalar unit's."""

from collections import deque

from npusim.ascendc import addresses, reads
from npusim.ascendc.calls import tensors
from npusim.ascendc.core import CppCore
from npusim.ascendc.dispatch import Needs, needs
from npusim.isa.machine import Space
from npusim.lowering import scalar
from npusim.lowering.dtypes import uint8, uint16, uint32, uint64
from npusim.lowering.tensors import Tensor

WORDS = {1: uint8, 2: uint16, 4: uint32, 8: uint64}
MOST_ELEMENTS = 8  # that one statement takes from tensors with ()


def _word_at(core: CppCore, address: int, size: int) -> Tensor:
    return core.operands.at(address, WORDS[size], by_pointer=address not in core.objects.get(element, ()))


@needs(Needs.NOTHING)
def element(core: CppCore, address: int) -> None:
    """A tensor's () gives a reference, whose load or store comes next. Auto-sync follows that one."""
    core.objects.setdefault(element, deque(maxlen=MOST_ELEMENTS)).append(address)


@needs(Needs.REGISTERS)
def name_offset(core: CppCore, offset: int) -> int:
    """The pointer to a byte of UB. Findings call the bytes from there on what the statement calls the pointer."""
    names, site = core.operands.names, core.launch.stream.sites[core.site]
    if offset not in names and site.subject and offset < core.chip.memory["UB"]:
        names[offset] = site
        core.forget_calls((name_offset, offset, core.site))
    return addresses.on_chip(Space.UB, offset)


@needs(Needs.NOTHING)
def load(core: CppCore, address: int, size: int) -> float:
    """One aligned word."""
    value = tensors.read_element(core, word := _word_at(core, address, size), 0)
    if word.view.by_pointer:
        reads.remember(core, word, None)
    return value


@needs(Needs.NOTHING)
def store(core: CppCore, address: int, size: int, bits: int) -> None:
    """One aligned word."""
    scalar.write(core, _word_at(core, address, size), 0, bits)


@needs(Needs.NOTHING)
def stray(core: CppCore, address: int, is_store: int) -> None:
    """The address is neither the device's nor that of a variable."""
    core.fatal("argument.not-on-device", address=address % (1 << 64))
