"""Compare, which makes a bit for each lane, and Select, which chooses by such bits."""

from npusim.check.faults import Phrase
from npusim.isa.machine import BLOCK, Pipe
from npusim.isa.records import COPY, Function, Op, Selection
from npusim.lowering import masks, scalar, scratch, vector
from npusim.lowering.core import Core
from npusim.lowering.dtypes import FLOATS, DataType, int8, int32, uint8, uint16, uint32, uint64
from npusim.lowering.enums import CMPMODE, SelMode
from npusim.lowering.fields import Immediate, encode, narrow
from npusim.lowering.masks import Mask
from npusim.lowering.memo import remembered
from npusim.lowering.numbers import Number
from npusim.lowering.params import BinaryRepeatParams
from npusim.lowering.state import ALL_LANES
from npusim.lowering.tensors import Tensor, places
from npusim.lowering.vector import RepeatParams

DENSE: vector.Strides = 1, 1, 1, 8, 8, 8
REGISTER_BYTES, PAGE_BYTES = 16, 128  # the second is what the manual asks of a tensor that takes them
UNSIGNED = uint8, uint16, uint32, uint64
REUSING, ADVANCING = ((Op.VECTOR, Function.SELECT, mode) for mode in (Selection.REUSED, Selection.ADVANCING))


def _register(core: Core, dtype: DataType) -> Tensor:
    """The compare-mask register. We keep it in the last block of UB, so that it is checked like any other bytes."""
    start = core.chip.memory["UB"] - BLOCK
    if (owner := scratch.owner(core, start, start + BLOCK)) and owner.site_id:
        core.refuse("compare-mask-in-full-ub")
    core.set(compare_mask_used=True)
    return scratch.unnamed(core, "the compare-mask register", start, start + BLOCK, dtype)


def _move_register(core: Core, dst: Tensor, src: Tensor) -> None:
    kind = Op.COPY, Pipe.V, 0, 0, src.dtype.code, src.dtype.code
    core.emit(Pipe.V, COPY.pack(*kind, *places(dst, src), 0, 1, REGISTER_BYTES, 0, 0, 0, 0, 0, b""))


def set_cmp_mask(core: Core, src: Tensor) -> None:
    """Load the compare-mask register."""
    if vector.is_here(core):
        _move_register(core, _register(core, src.dtype), src)


def get_cmp_mask(core: Core, dst: Tensor) -> None:
    """Store the compare-mask register."""
    if vector.is_here(core):
        if dst.view.buffer.end - dst.address < PAGE_BYTES:
            core.note("portability.manual-or-library", point="compare-mask-room")
        _move_register(core, dst, _register(core, dst.dtype))


@remembered
def compare(
    core: Core,
    dst: Tensor,
    src: Tensor,
    other: Tensor | Number,
    mode: CMPMODE,
    count: int | None,
    repeats: int | None = None,
    params: RepeatParams = None,
) -> None:
    """The 910B ignores the mask here: every repeat yields all its bits, packed end to end."""
    second = other if isinstance(other, Tensor) else None
    call, types = Phrase("compare-mode", {"mode": CMPMODE(mode)}), (*FLOATS, int32) if mode == CMPMODE.EQ else FLOATS
    dtype = vector.require(core, call, types, src, *filter(None, [second]))
    vector.expect(core, "compare", (uint8, int8) if second else (uint8,), dst)
    lanes, strides = vector.lanes_of(dtype, dtype), DENSE
    if params is None:
        repeats, rest = divmod(count := narrow(core, "count", count, 31), lanes)
        if rest:
            fields = {"length": count * dtype.sizeof(), "rest": rest, "rounded": count + lanes - rest}
            core.error("granularity.compare", count=count, dtype=dtype, **fields)
    else:
        repeats, strides = narrow(core, "the_repeats", repeats, 8), vector.strides_of(core, params)
    shape = (repeats, ALL_LANES, ALL_LANES, 0, 0), strides
    bits = vector.NO_SCALAR if isinstance(other, Tensor) else encode(core, other, dtype)
    vector.emit(core, (Op.COMPARE, 0, mode), dst, src, second, shape, bits, dtype=dtype)


def compare_to_register(
    core: Core, src0: Tensor, src1: Tensor, mode: CMPMODE, mask: Mask, params: BinaryRepeatParams, set_mask: bool
) -> None:
    """One repeat's bits go to the compare-mask register."""
    dtype = vector.require(core, "compare_to_register", FLOATS, src0, src1)
    masks.by_repeats(core, vector.lanes_of(dtype, dtype), mask, 1, set_mask)
    if vector.is_here(core):
        compare(core, _register(core, uint8), src0, src1, mode, None, 1, params)


@remembered
def select(
    core: Core,
    dst: Tensor,
    bits: Tensor,
    src0: Tensor,
    src1: Tensor | Number,
    mode: SelMode,
    mask: Mask,
    repeats: int | None = None,
    params: RepeatParams = None,
    set_mask: bool = True,
) -> None:
    """A bit of 1 takes `src0`, and 0 takes `src1`."""
    second = src1 if isinstance(src1, Tensor) else None
    dtype = vector.require(core, "select", FLOATS, dst, src0, *filter(None, [second]))
    if (mode == SelMode.VSEL_TENSOR_SCALAR_MODE) == (second is not None):
        core.fatal("argument.select-mode", mode=SelMode(mode))
    value = vector.NO_SCALAR if isinstance(src1, Tensor) else encode(core, src1, dtype)
    vector.expect(core, "select", UNSIGNED, bits)
    before, reused = core.registers[:2], mode == SelMode.VSEL_CMPMASK_SPR
    shape = vector.shape(core, dtype, dtype, mask, repeats, params, True)
    if not set_mask and params is not None and before != core.registers[:2]:
        core.warn("argument.select-sets-mask")
    if not core.cube:
        if not reused and core.registers.holds_scratch:
            _use_scratch(core, *((uint32, encode(core, bits.address, uint32)) if second else (dtype, value)))
        if core.registers.compare_mask_used:  # the library passes its own operand through it
            scratch.clobber(core, _register(core, uint8), REGISTER_BYTES)
            core.set(compare_mask_used=False)
        core.flags.barrier(Pipe.V)
    vector.emit(core, REUSING if reused else ADVANCING, dst, src0, second, shape, value, bits)
    if second and params is None and not core.cube:
        core.flags.barrier(Pipe.V)


def _use_scratch(core: Core, dtype: DataType, value: Immediate) -> None:
    """The library passes Select its scalar, or the address of its bits, through 32 elements of scratch memory."""
    start, length = scratch.scratch_start(core), 32 * dtype.sizeof()
    if scratch.owner(core, start, start + length):
        taken = scratch.take(core, "select", length, dtype)
        core.flags.barrier(Pipe.V)
        shape = (1, (1 << 32) - 1, 0, 0, 0), (1, 0, 0, 8, 0, 0)
        vector.emit(core, (Op.VECTOR, Function.DUPLICATE, 0), taken, None, None, shape, value)
        scratch.clobber(core, taken, length)


def select_scalar_in_register(
    core: Core, dst: Tensor, bits: Tensor, src0: Tensor, repeats: int, params: BinaryRepeatParams
) -> None:
    """With the mask as it stands, and the scalar from the compare-mask register."""
    dtype = vector.require(core, "select", FLOATS, dst, src0)
    vector.expect(core, "select", UNSIGNED, bits)
    shape = vector.shape(core, dtype, dtype, 0, repeats, params, False)
    if vector.is_here(core):
        core.flags.order(Pipe.V, Pipe.S)
        value = scalar.read(core, _register(core, dtype), 0)
        core.flags.order(Pipe.S, Pipe.V)
        vector.emit(core, ADVANCING, dst, src0, None, shape, encode(core, value, dtype), bits)


def select_bits_in_register(
    core: Core, dst: Tensor, src0: Tensor, src1: Tensor, repeats: int, params: BinaryRepeatParams, mode: SelMode
) -> None:
    """With the mask as it stands, and the bits, or their address, from the compare-mask register."""
    dtype = vector.require(core, "select", FLOATS, dst, src0, src1)
    shape = vector.shape(core, dtype, dtype, 0, repeats, params, False)
    if mode == SelMode.VSEL_TENSOR_SCALAR_MODE:
        core.fatal("argument.select-two-tensors")
    if not vector.is_here(core):
        return
    if mode == SelMode.VSEL_CMPMASK_SPR:
        vector.emit(core, REUSING, dst, src0, src1, shape, aux=_register(core, uint8))
        return
    core.flags.order(Pipe.V, Pipe.S)
    address = scalar.read_address(core, _register(core, uint32), 0)
    core.flags.order(Pipe.S, Pipe.V)
    vector.emit(core, ADVANCING, dst, src0, src1, shape, aux=scratch.tensor_at(core, address, uint8))
