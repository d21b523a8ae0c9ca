"""The two registers in which a reduction leaves its result for the scalar unit."""

from collections.abc import Callable
from typing import Any

import numpy as np

from npusim.check.faults import mention
from npusim.isa.records import VECTOR, Function, Op, Reduction
from npusim.lowering import masks, vector
from npusim.lowering.core import Core
from npusim.lowering.dtypes import BY_CODE, FLOATS, DataType
from npusim.lowering.numbers import Word
from npusim.lowering.tensors import Tensor


def accumulate(core: Core, src: Tensor, repeats: int, block_stride: int, repeat_stride: int) -> None:
    """Sum all repeats into the register alone, under the mask as it stands."""
    dtype = vector.require(core, "a_reduction", FLOATS, src)
    extent = masks.by_repeats(core, vector.lanes_of(dtype, dtype), 0, repeats, False)
    shape = extent, (0, block_stride, 0, 0, repeat_stride, 0)
    vector.emit(core, (Op.REDUCE, Function.ADD, Reduction.TOTAL), None, src, None, shape, dtype=dtype)


def accumulated(core: Core, dtype: DataType | None = None) -> Word:
    """The bits of the total of the last sum over all repeats. `dtype` is what the caller takes them for."""
    return _register(core, dtype, "get_acc_val", "reduce_sum", lambda r: r["mode"] == Reduction.TOTAL)


def last_extreme(core: Core, dtype: DataType | None = None) -> Word:
    """Over all repeats of the last maximum or minimum by repeat: its bits, and in the high word its place."""

    def sets(records: Any) -> Any:
        return (records["mode"] <= Reduction.INDEX) & (records["function"] != Function.ADD)

    return _register(core, dtype, "get_reduce_max_min_count", "whole_reduce_max", sets)


def _register(core: Core, dtype: DataType | None, call: str, setter: str, sets: Callable[[Any], Any]) -> Word:
    """Such an instruction leaves the register's contents in its record. No state is kept, so calls stay repeatable."""
    if not vector.is_here(core):
        return Word(0)
    vector.wait(core)
    issued, window = core.launch.stream.records().view(VECTOR.dtype), 16
    while True:
        recent = issued[-window:]
        if len(found := np.flatnonzero((recent["op"] == Op.REDUCE) & (recent["core"] == core.id) & sets(recent))):
            break
        if window >= len(issued):
            core.fault("undefined.register", call=call, setter=setter)
            return Word(0)
        window *= 8
    record = recent[found[-1]]
    if (made := BY_CODE[record["dtype"]]) is not dtype and dtype:
        core.fault("type.register", mention(record["site"], "loads-register"), call=call, made=made, dtype=dtype)
    dense = record["src_block"] == 1 and (record["src_repeat"] == 8 or record["repeats"] == 1)
    if record["mode"] != Reduction.TOTAL and (record["counted"] or not dense):
        core.fault("undefined.extreme-register", mention(record["site"], "loads-register"), call=call)
    return Word(int(record["first"]) << 32 | int(record["scalar"]), int(record["origin"]))
