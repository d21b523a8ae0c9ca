"""The vector unit's intrinsics. Each is one record, under the mask as it stands, and changes no register.

A `shape` is the repeats, then the block strides of the operands, then their repeat strides.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from npusim.ascendc.calls import vector as registers
from npusim.ascendc.core import CppCore
from npusim.ascendc.dispatch import Needs, needs
from npusim.isa.machine import BLOCK, Space
from npusim.isa.records import Function, Reduction
from npusim.lowering import (
    casts,
    elementwise,
    fills,
    gathers,
    masks,
    params,
    reduction_registers,
    reductions,
    selection,
    sorting,
    transposes,
    vector,
)
from npusim.lowering.dtypes import uint64
from npusim.lowering.enums import CMPMODE, RoundMode, SelMode
from npusim.lowering.fields import at_most
from npusim.lowering.numbers import Number
from npusim.lowering.tensors import Tensor

MOST_REPEAT_STRIDE = 4095  # of an instruction with one source
repeatable = needs(Needs.REGISTERS)


def _read(core: CppCore, shape: Sequence[int]) -> tuple[int, vector.Strides]:
    repeats, *strides = shape
    if len(strides) == 6:
        return repeats, tuple(strides)
    pitches = (at_most(core, "the_repeat_stride", stride, MOST_REPEAT_STRIDE) for stride in strides[2:])
    return repeats, (*strides[:2], 0, *pitches, 0)


@contextmanager
def _same_registers(core: CppCore) -> Iterator[None]:
    """Around a call whose form in the vendor's library loads the mask."""
    before = core.registers
    yield
    core.load(before)


@repeatable
def unary(core: CppCore, name: str, dst: Tensor, src: Tensor, *shape: int) -> None:
    """vexp and its kin."""
    elementwise.unary(core, name, dst, src, 0, *_read(core, shape), False)


@repeatable
def binary(core: CppCore, name: str, dst: Tensor, src0: Tensor, src1: Tensor, *shape: int) -> None:
    """vadd and its kin."""
    elementwise.binary(core, name, dst, src0, src1, 0, *_read(core, shape), False)


@repeatable
def with_scalar(core: CppCore, name: str, dst: Tensor, src: Tensor, value: Number, rounds: bool, *shape: int) -> None:
    """vadds and its kin."""
    elementwise.with_scalar(core, name, dst, src, value, 0, *_read(core, shape), False, rounds)


@repeatable
def convert(core: CppCore, mode: str, dst: Tensor, src: Tensor, *shape: int) -> None:
    """vconv."""
    casts.cast(core, dst, src, RoundMode[mode], 0, *_read(core, shape), False)


@repeatable
def dequantise(core: CppCore, dst: Tensor, src: Tensor, by_lane: bool, high_half: bool, *shape: int) -> None:
    """From int16 to bytes. The register is a word of scale and offset, or `by_lane`, the block that has 16 of them."""
    with _same_registers(core):
        if by_lane and isinstance(block := core.registers.deq_scale, int):
            words = core.operands.at(block * BLOCK & 0xFFFFFFFF, uint64, Space.UB)
            core.set(deq_scale=(words.view, words.address))
        casts.cast_deq(core, dst, src, 0, *_read(core, shape), False, by_lane, high_half)


@repeatable
def set_deq_word(core: CppCore, word: int) -> None:
    """set_deqscale, with an integer."""
    core.set(deq_scale=word)


def set_deq_words(core: CppCore, words: Tensor, *fields: Sequence[float]) -> None:
    """The scalar unit stores the 16 words, and nothing orders that before the conversion."""
    casts.set_deq_words(core, words, params.VdeqInfo(*fields))  # type: ignore[arg-type]


@repeatable
def compare(core: CppCore, mode: str, dst: Tensor, src: Tensor, other: Tensor | Number, *shape: int) -> None:
    """vcmpv and vcmpvs."""
    selection.compare(core, dst, src, other, CMPMODE[mode], None, *_read(core, shape))


def compare_to_register(core: CppCore, mode: str, src0: Tensor, src1: Tensor, *shape: int) -> None:
    """vcmp, which makes one repeat whatever it is told."""
    selection.compare_to_register(core, src0, src1, CMPMODE[mode], 0, params.BinaryRepeatParams(*shape[1:]), False)


def select(core: CppCore, mode: int, dst: Tensor, src0: Tensor, src1: Tensor, repeats: int, *strides: int) -> None:
    """vsel."""
    given = params.BinaryRepeatParams(*strides)
    if mode > SelMode.VSEL_TENSOR_TENSOR_MODE:
        core.fatal("argument.vsel-mode", mode=mode)
    if mode == SelMode.VSEL_TENSOR_SCALAR_MODE:
        selection.select_scalar_in_register(core, dst, src1, src0, repeats, given)
    else:
        selection.select_bits_in_register(core, dst, src0, src1, repeats, given, SelMode(mode))


@repeatable
def reduce(core: CppCore, function: str, groups: str, dst: Tensor, src: Tensor, *shape: int) -> None:
    """vcadd, vcmax, vcgadd, vcpadd and their kin."""
    repeats, dst_repeat, src_block, src_repeat = shape
    if groups == "TOTAL":  # kernels pass a null destination
        reduction_registers.accumulate(core, src, repeats, src_block, src_repeat)
        return
    kind = Function[function], Reduction[groups]
    reductions.reduce_groups(core, *kind, dst, src, 0, repeats, dst_repeat, src_block, src_repeat, False)


@repeatable
def duplicate(core: CppCore, dst: Tensor, value: Number, *shape: int) -> None:
    """vector_dup."""
    repeats, (block, _, _, pitch, _, _) = _read(core, shape)
    fills.fill(core, "duplicate", dst, value, 0, repeats, block, pitch, False)


@repeatable
def copy(core: CppCore, dst: Tensor, src: Tensor, repeats: int, *strides: int) -> None:
    """vcopy."""
    fills.copy(core, dst, src, 0, repeats, params.CopyRepeatParams(*strides), False)


@repeatable
def brcb(core: CppCore, dst: Tensor, src: Tensor, repeats: int, *strides: int) -> None:
    """vbrcb."""
    with _same_registers(core):
        fills.brcb(core, dst, src, repeats, params.BrcbRepeatParams(*strides))


@repeatable
def gather(core: CppCore, dst: Tensor, src: Tensor, offsets: Tensor, repeats: int, pitch: int) -> None:
    """vgather."""
    masks.by_repeats(core, vector.lanes_of(dst.dtype, dst.dtype), 0, repeats, False)  # judges the mask
    with _same_registers(core):
        gathers.gather(core, dst, src, offsets, 0, core.registers[:2], repeats, pitch)


@repeatable
def gather_blocks(core: CppCore, dst: Tensor, src: Tensor, offsets: Tensor, repeats: int, *strides: int) -> None:
    """vgatherb."""
    with _same_registers(core):
        gathers.gatherb(core, dst, src, offsets, repeats, params.GatherRepeatParams(*strides))


def pack(core: CppCore, dst: Tensor, src: Tensor, pattern: Tensor | int, *fields: int) -> None:
    """vreducev2. Only in counter mode does the mask count."""
    counted = bool(core.registers.counter_mode)
    count = core.registers.mask_low if counted else 0
    with _same_registers(core):
        gathers.gather_mask(core, dst, src, pattern, counted, count, params.GatherMaskParams(*fields))


def merge(
    core: CppCore, dst: Tensor, lists: Sequence[Tensor], lengths: Sequence[int], suspends: bool, *fields: int
) -> None:
    """vmrgsort4."""
    sorting.mrg_sort(core, dst, lists, params.MrgSort4Info(lengths, suspends, *fields))


@repeatable
def transpose_blocks(
    core: CppCore, dst: Sequence[Tensor], src: Sequence[Tensor], dst_high: bool, src_high: bool, *shape: int
) -> None:
    """scatter_vnchwconv."""
    transposes.trans_data_to_5hd(core, dst, src, params.TransDataTo5HDParams(dst_high, src_high, *shape), dst[0].dtype)


lanes_kept = registers.lanes_kept


@needs(Needs.NOTHING)
def entries_merged(core: CppCore) -> int:
    """16 bits for each list."""
    return sum(count << 16 * i for i, count in enumerate(registers.entries_merged(core)))
