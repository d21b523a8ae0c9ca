"""The intrinsics that copy rows between memories, and the registers that they use."""

from npusim.ascendc.core import CppCore
from npusim.ascendc.dispatch import Needs, needs
from npusim.isa.machine import BLOCK, Space
from npusim.isa.records import Function
from npusim.lowering import atomics, copies
from npusim.lowering.dtypes import BY_CODE
from npusim.lowering.enums import pad_t
from npusim.lowering.fields import narrow
from npusim.lowering.params import DataCopyExtParams, DataCopyPadParams, DataCopyParams, Nd2NzParams
from npusim.lowering.tensors import Tensor

repeatable = needs(Needs.REGISTERS)


@repeatable
def copy(core: CppCore, dst: Tensor, src: Tensor, *fields: int, padding: pad_t = pad_t.PAD_NONE) -> None:
    """Rows of whole blocks."""
    if padding != pad_t.PAD_NONE:
        core.refuse("channel-padding")
    copies.copy_blocks(core, dst, src, DataCopyParams(*fields))


@repeatable
def whole_blocks(core: CppCore, size: int, can_pad: bool) -> int:
    """In so many bytes, for the C API's copies that take a size."""
    if size % BLOCK:
        core.error("granularity.copy-size", size=size, moved=size - size % BLOCK, can_pad=can_pad)
    return narrow(core, "the_blocks", size // BLOCK, 16)


@repeatable
def copy_padded(
    core: CppCore, dst: Tensor, src: Tensor, rows: int, length: int, left: int, right: int, *gaps: int
) -> None:
    """Rows of any number of bytes. What pads them is in a register."""
    if dst.space is Space.GM and (left or right):
        core.refuse("padded-store")
    padding = None if dst.space is Space.GM else DataCopyPadParams(False, left, right)
    copies.copy_pad(core, dst, src, DataCopyExtParams(rows, length, *gaps), padding)


@repeatable
def set_padding(core: CppCore, bits: int) -> None:
    """A copy takes as many of the low bytes as an element has."""
    core.set(pad_value=bits.to_bytes(8, "little"))


@repeatable
def nd2nz(core: CppCore, dst: Tensor, src: Tensor, *fields: int) -> None:
    """Matrices in GM, as columns of fractals in L1."""
    copies.copy_nd2nz(core, dst, src, Nd2NzParams(*fields))


@repeatable
def set_atomic(core: CppCore, function: str) -> None:
    """The type stays as it is."""
    atomics.set_atomic(core, Function[function], BY_CODE[core.registers.atomic_type])
