"""Lets the native runtime answer scalar reads of GM that nothing has written. csrc/reads.cpp is the other side."""

import struct

from npusim.ascendc.core import CppCore
from npusim.isa.cache_lines import fill_in_line
from npusim.isa.records import SCALAR, SIZE
from npusim.jit.compiling import routine
from npusim.lowering import scalar
from npusim.lowering.dtypes import float32
from npusim.lowering.tensors import Tensor

TABLE = struct.Struct(f"<11q{SIZE}s")


def remember(core: CppCore, tensor: Tensor, offset: int | None) -> None:
    """The call that is being answered has read an element of this tensor; without an `offset`, through a pointer."""
    running, memories, view, dtype = core.running, core.launch.memories, tensor.view, tensor.dtype
    size, buffer = dtype.sizeof(), view.buffer
    known = scalar.read_constant(memories, view, tensor.address + (offset or 0) * size)
    if known and (dtype.is_int() or dtype is float32) and running.may_remember():
        running.read_from.add(buffer.memory)
        place = (
            running.origins[buffer],
            memories.table["values"][buffer.memory],
            buffer.start,
            buffer.end,
            buffer.memory,
        )
        spare = 64 - dtype.bitwidth if dtype.is_int() and dtype.is_signed() else 0
        element = size, size * (offset is not None), spare, dtype is float32
        record = core.site_bytes[core.site] + core.id_bytes + known[0]
        table = TABLE.pack(*place, *element, SCALAR.offsets["src"], routine(fill_in_line), record)
        running.runtime.npusim_remember_read(core.asking, table)
