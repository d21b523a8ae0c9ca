"""Calls of the vector and scalar units that need a translation, or that the lowering does not mark as repeatable."""

from typing import Any

from npusim.ascendc.core import CppCore
from npusim.ascendc.dispatch import Needs, needs
from npusim.isa.records import Function, Reduction
from npusim.lowering import casts, reduction_registers, reductions, scalar, selection, transposes
from npusim.lowering.enums import ReduceOrder

FUNCTIONS = {"SUM": Function.ADD, "MAX": Function.MAX, "MIN": Function.MIN}

select = needs(Needs.REGISTERS)(selection.select)
set_deq_factor = needs(Needs.REGISTERS)(casts.set_deq_factor)
set_deq_word = needs(Needs.REGISTERS)(casts.set_deq_word)
transpose = needs(Needs.REGISTERS)(transposes.transpose)
count_bits = needs(Needs.NOTHING)(scalar.count_bits)
first_bit = needs(Needs.NOTHING)(scalar.first_bit)
leading_zeros = needs(Needs.NOTHING)(scalar.leading_zeros)
sign_bits = needs(Needs.NOTHING)(scalar.sign_bits)
scalar_cast = needs(Needs.NOTHING)(scalar.cast)
accumulated = needs(Needs.NOTHING)(reduction_registers.accumulated)
last_extreme = needs(Needs.NOTHING)(reduction_registers.last_extreme)


@needs(Needs.REGISTERS)
def reduce_groups(core: CppCore, kind: str, groups: str | ReduceOrder, *operands: Any) -> None:
    """`groups` names a Reduction, or is the order of one result for each repeat. A sum has no index to order."""
    mode = Reduction[groups] if isinstance(groups, str) else Reduction.VALUE if kind == "SUM" else Reduction(groups)
    reductions.reduce_groups(core, FUNCTIONS[kind], mode, *operands)


def reduce_extreme(core: CppCore, kind: str, *operands: Any) -> None:
    """ReduceMax or ReduceMin."""
    reductions.reduce_extreme(core, FUNCTIONS[kind], *operands)


@needs(Needs.NOTHING)
def lanes_kept(core: CppCore) -> int:
    """By the last GatherMask."""
    if core.lanes_kept is None and not core.cube:
        core.fault("undefined.register", call="get_gather_mask_remain_count", setter="gather_mask")
    return core.lanes_kept or 0


@needs(Needs.NOTHING)
def entries_merged(core: CppCore) -> list[int]:
    """From each list, by the last MrgSort."""
    if core.entries_merged is None and not core.cube:
        core.fault("undefined.register", call="get_mrg_sort_result", setter="suspending_merge")
    return core.entries_merged or [0] * 4
