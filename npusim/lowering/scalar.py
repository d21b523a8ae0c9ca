"""The scalar unit: single elements of memory, its cache of GM, counting bits, and rounding."""

import math
from collections.abc import Callable
from operator import index

import numpy as np

from npusim.check.faults import mention
from npusim.isa.cache_lines import cache_line
from npusim.isa.machine import Pipe, Space
from npusim.isa.records import SCALAR, Op
from npusim.isa.stream import View
from npusim.lowering.core import Core
from npusim.lowering.dtypes import BY_CODE, DataType, float16, int32
from npusim.lowering.enums import CacheLine, CacheMode, CacheRwMode, DcciDst, RoundMode
from npusim.lowering.fields import encode
from npusim.lowering.numbers import Number, Word, decode
from npusim.lowering.state import ALL_LANES
from npusim.lowering.tensors import Tensor
from npusim.runtime.memory import Memories

AT_EXIT = 1  # the mode of the cache write-back that ends a kernel
MOST_KNOWN_READS = 4096
S, GM = Pipe.S, Space.GM
ROUNDINGS: dict[RoundMode, Callable[[float], int]] = {
    RoundMode.CAST_RINT: round,
    RoundMode.CAST_FLOOR: math.floor,
    RoundMode.CAST_CEIL: math.ceil,
    RoundMode.CAST_ROUND: lambda x: int(x + math.copysign(0.5, x)),
}


def _place(core: Core, tensor: Tensor, offset: int) -> tuple[int, ...]:
    """The view and address of one element, then the cache line that holds it."""
    address, buffer = tensor.address + index(offset) * tensor.dtype.sizeof(), tensor.view.buffer
    if tensor.space != GM:
        if tensor.space != Space.UB or core.cube:
            core.fatal("argument.scalar-memory", core=core.name, space=tensor.space)
        return tensor.view.id, address, 0, 0, 0
    if not buffer.start <= address < buffer.end:
        return tensor.view.id, address, 0, 0, 0
    use_cache(core)
    return tensor.view.id, address, *cache_line(buffer.start, buffer.end, buffer.memory, address)


def use_cache(core: Core) -> None:
    """Before an access to GM."""
    if not core.uses_cache:
        core.uses_cache = True
        core.launch.memories.open(core.id, GM)
        core.at_exit.append(lambda: core.emit(S, SCALAR.pack(Op.CACHE_CLEAN, S, 0, AT_EXIT, *[0] * 9, b"", 0)))


def read(core: Core, tensor: Tensor, offset: int) -> Word:
    """Where nothing can have changed the element, there is no need to wait for earlier records to run."""
    offset, dtype = index(offset), tensor.dtype
    core.launch.scheduler.polled(address := tensor.address + offset * dtype.sizeof())
    if known := read_constant(core.launch.memories, tensor.view, address):
        use_cache(core)
        core.emit(S, known[0])
        return known[1]
    core.emit(S, _reading(dtype, *_place(core, tensor, offset)))
    return _result(core, dtype)


def _reading(dtype: DataType, *place: int) -> bytes:
    return SCALAR.pack(Op.SCALAR_READ, S, 0, 0, dtype.code, dtype.code, 0, 0, *place, b"", 0)


def read_constant(memories: Memories, view: View, address: int) -> tuple[bytes, Word] | None:
    """The record that reads an element of GM which nothing has written, and the element."""
    if (reads := memories.unwritten.get(view.buffer.memory)) is None:
        return None
    if not (known := reads.get((view, address))):
        buffer, dtype = view.buffer, BY_CODE[view.dtype]
        line, end = cache_line(buffer.start, buffer.end, buffer.memory, address), address + dtype.sizeof()
        if not buffer.start <= address < end <= line[0] + line[1]:
            return None
        if len(reads) == MOST_KNOWN_READS:
            reads.clear()
        bits = int.from_bytes(memories.storage[buffer.memory]["values"].data[address:end], "little")
        known = reads[view, address] = _reading(dtype, view.id, address, *line), Word(decode(bits, dtype))
    return known


def _result(core: Core, dtype: DataType) -> Word:
    """Of the read that has just been issued."""
    core.launch.executor.flush()
    result = core.launch.executor.last.view(SCALAR.dtype)
    return Word(decode(int(result["scalar"]), dtype), int(result["origin"]))


def read_past_cache(core: Core, tensor: Tensor) -> Word:
    """The first element as GM holds it, whatever the cache does."""
    core.launch.scheduler.polled(tensor.address)
    core.emit(S, _reading(tensor.dtype, tensor.view.id, tensor.address, 0, 0, 0))
    return _result(core, tensor.dtype)


def write_past_cache(core: Core, tensor: Tensor, value: Number) -> None:
    """Straight to GM. A line that the cache holds is left as it was."""
    code, bits = tensor.dtype.code, encode(core, value, tensor.dtype)
    core.launch.memories.unwritten.pop(tensor.view.buffer.memory, None)
    core.emit(S, SCALAR.pack(Op.SCALAR_WRITE, S, 0, 0, code, code, tensor.view.id, tensor.address, *[0] * 5, *bits))


def read_address(core: Core, tensor: Tensor, offset: int) -> int:
    """An element that steers the call, and so must be defined."""
    value, origin = read(core, tensor, offset)
    if origin:
        core.fault("undefined.address", mention(core.site, "reads-undefined"), *core.launch.trace_undefined(origin))
    return int(value)


def write(core: Core, tensor: Tensor, offset: int, value: Number) -> None:
    """In GM, it goes no further than the cache."""
    (view, address, *line), code = _place(core, tensor, offset), tensor.dtype.code
    bits = encode(core, value, tensor.dtype)
    core.launch.memories.unwritten.pop(tensor.view.buffer.memory, None)
    core.emit(S, SCALAR.pack(Op.SCALAR_WRITE, S, 0, 0, code, code, view, address, 0, 0, *line, *bits))


def clean_cache(core: Core, tensor: Tensor | None, lines: CacheLine, cache: DcciDst | None = None) -> None:
    """Write back and drop the line at `tensor`, or all lines."""
    if cache == DcciDst.CACHELINE_ATOMIC:
        core.fault("argument.atomic-cache")
    if (tensor is not None and tensor.space != GM) or cache == DcciDst.CACHELINE_UB:
        return
    use_cache(core)
    view, address, *line = (
        (0,) * 5 if tensor is None or lines == CacheLine.ENTIRE_DATA_CACHE else _place(core, tensor, 0)
    )
    code = 0 if tensor is None else tensor.dtype.code
    core.emit(S, SCALAR.pack(Op.CACHE_CLEAN, S, 0, 0, code, code, view, address, 0, 0, *line, b"", 0))


def l2_hint(bypass_l2: int, mode: CacheMode, accesses: CacheRwMode) -> int:
    """A tensor's `bypass_l2` after a hint."""
    return bypass_l2 & ~int(accesses) | (int(accesses) if mode == CacheMode.CACHE_MODE_DISABLE else 0)


def _marked(core: Core, value: int, bit: int) -> int:
    """A 1 wherever the 64-bit value has `bit`."""
    if bit not in (0, 1):
        core.fatal("argument.bit", bit=bit)
    return (index(value) if bit else ~index(value)) & ALL_LANES


def count_bits(core: Core, value: int, bit: int) -> int:
    """How many of the 64 equal `bit`."""
    return _marked(core, value, bit).bit_count()


def first_bit(core: Core, value: int, bit: int) -> int:
    """The lowest that equals `bit`, or -1."""
    bits = _marked(core, value, bit)
    return (bits & -bits).bit_length() - 1


def leading_zeros(core: Core, value: int) -> int:
    """Of 64 bits."""
    return 64 - _marked(core, value, 1).bit_length()


def sign_bits(core: Core, value: int) -> int:
    """How many bits after the sign equal it; -1 if all do."""
    others = _marked(core, value, 1 - (index(value) >> 63 & 1))
    return 63 - others.bit_length() if others else -1


def cast(core: Core, value: float, dtype: DataType, mode: RoundMode) -> float:
    """A float32 as int32, or as float16 rounded to odd."""
    if dtype is int32 and mode in ROUNDINGS:
        return 0 if math.isnan(value) else ROUNDINGS[mode](min(max(value, int32.low), int32.high))
    if dtype is not float16 or mode != RoundMode.CAST_ODD:
        core.fatal("type.scalar-cast", dtype=dtype, mode=RoundMode(mode), modes=list(ROUNDINGS))
    with np.errstate(over="ignore"):
        nearest = np.float16(value)
    if float(nearest) == value or math.isnan(value):
        return value
    towards_zero = int(nearest.view(np.uint16)) - (abs(float(nearest)) > abs(value))
    return float(np.uint16(towards_zero | 1).view(np.float16))
