"""Gives tensors and arrays their memory, and reads and writes their elements."""

import dataclasses

from npusim.ascendc import addresses, reads
from npusim.ascendc.core import CppCore
from npusim.ascendc.dispatch import Needs, needs
from npusim.ascendc.operands import POSITIONS
from npusim.isa.machine import ALIGNMENT, Space
from npusim.isa.stream import Buffer
from npusim.lowering import scalar
from npusim.lowering.dtypes import DataType, uint8
from npusim.lowering.enums import CacheMode, CacheRwMode
from npusim.lowering.tensors import Tensor

write = needs(Needs.NOTHING)(scalar.write)


@needs(Needs.REGISTERS)
def bind(core: CppCore, pointer: int, dtype: DataType) -> int:
    """The number of a GlobalTensor's view. 0 if the pointer is not good, which matters only once it is used."""
    if (buffer := core.running.buffer_at(pointer)) is None:
        return 0
    _give_type(core, buffer, dtype)
    return core.view(buffer, pointer - core.running.origins[buffer], dtype).id


def _give_type(core: CppCore, buffer: Buffer, dtype: DataType) -> None:
    """A program passes plain bytes. Its results are inspected as the type of the first tensor over them."""
    tensors, views = core.running.tensors, core.launch.arguments
    given = tensors.get(buffer.label)
    if given and given.array is not None and views[buffer.label].dtype == uint8.code and dtype.bitwidth > 8:
        if given.ndim == 1 and given.dtype == uint8.numpy and given.nbytes % dtype.sizeof() == 0:
            array = given.array.view(dtype.numpy)
            tensors[buffer.label] = dataclasses.replace(given, shape=array.shape, dtype=array.dtype, array=array)
            views[buffer.label] = core.view(buffer, buffer.start, dtype, named=False)


def array(core: CppCore, memory: str, declaration: int, size: int) -> int:
    """The pointer to a local array in an on-chip memory. A declaration keeps its bytes for the whole kernel."""
    space = Space[memory]
    if (key := (array, declaration, size)) not in core.objects:
        top = max((buffer.end for buffer in core.buffers if buffer.space is space and buffer.site_id), default=0)
        start = core.objects[key] = top + -top % int(ALIGNMENT[space])
        end = start + size + -size % int(ALIGNMENT[space])
        core.reserve(space, start, end, POSITIONS[space])
        core.objects[array, space] = end
        if core.layout:
            core.layout.next[space] = end
    return addresses.on_chip(space, core.objects[key])


@needs(Needs.NOTHING)
def set_tag(core: CppCore, tensor: Tensor, tag: int) -> None:
    """A number that stays with the buffer."""
    core.tags[tensor.view.buffer] = tag


@needs(Needs.NOTHING)
def tag(core: CppCore, tensor: Tensor) -> int:
    """That number, or -1."""
    return core.tags.get(tensor.view.buffer, -1)


@needs(Needs.REGISTERS)
def l2_hint(core: CppCore, bypass_l2: int, mode: CacheMode, accesses: CacheRwMode) -> int:
    """A GlobalTensor's hint after this one."""
    return scalar.l2_hint(bypass_l2, mode, accesses)


def outside_list(core: CppCore, what: str, index: int, count: int) -> None:
    """A list of tensors, or a tensor's shape, has only `count` of `what`."""
    core.fatal("argument.list-index", what=what, index=index, count=count)


@needs(Needs.NOTHING)
def read(core: CppCore, tensor: Tensor, offset: int) -> float:
    """GetValue."""
    value = read_element(core, tensor, offset)
    reads.remember(core, tensor, offset)
    return value


def read_element(core: CppCore, tensor: Tensor, offset: int) -> float:
    """If it is undefined, what the kernel does with it decides."""
    word = scalar.read(core, tensor, offset)
    return core.doubts.read(core.asking, tensor, offset, word) if word.origin else word.value
