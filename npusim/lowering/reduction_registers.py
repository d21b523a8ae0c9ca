"""The two registers in which a reduction leaves its result for the scalar unit."""

from collections.abc import Callable
from typing import Any

import numpy as np

from npusim.check.faults import mention
from npusim.isa.records import VECTOR, Function, Op, Reduction
from npusim.lowering import vector
from npusim.lowering.core import Core
from npusim.lowering.dtypes import BY_CODE, DataType
from npusim.lowering.numbers import Word, decode


def accumulated(core: Core, dtype: DataType) -> Word:
    """The total of the last sum that was made by count."""
    return _register(core, dtype, "get_acc_val", "reduce_sum", lambda r: r["mode"] == Reduction.TOTAL)[0]


def last_extreme(core: Core, dtype: DataType) -> tuple[Word, Word]:
    """The maximum or minimum over all repeats of the last instruction that found one for each, and its place."""
    return _register(
        core,
        dtype,
        "get_reduce_max_min_count",
        "whole_reduce_max",
        lambda r: (r["mode"] <= Reduction.INDEX) & (r["function"] != Function.ADD),
    )


def _register(core: Core, dtype: DataType, call: str, setter: str, sets: Callable[[Any], Any]) -> tuple[Word, Word]:
    """Such an instruction leaves the register's contents in its record. No state is kept, so calls stay repeatable."""
    if not vector.is_here(core):
        return Word(0), Word(0)
    vector.wait(core)
    issued, window = core.launch.stream.records().view(VECTOR.dtype), 16
    while True:
        recent = issued[-window:]
        if len(found := np.flatnonzero((recent["op"] == Op.REDUCE) & (recent["core"] == core.id) & sets(recent))):
            break
        if window >= len(issued):
            core.fault("undefined.register", call=call, setter=setter)
            return Word(0), Word(0)
        window *= 8
    record = recent[found[-1]]
    if (made := BY_CODE[record["dtype"]]) is not dtype:
        core.fault("type.register", mention(record["site"], "loads-register"), call=call, made=made, dtype=dtype)
    dense = record["src_block"] == 1 and (record["src_repeat"] == 8 or record["repeats"] == 1)
    if record["mode"] != Reduction.TOTAL and (record["counted"] or not dense):
        core.fault("undefined.extreme-register", mention(record["site"], "loads-register"), call=call)
    origin = int(record["origin"])
    return Word(decode(int(record["scalar"]), dtype), origin), Word(int(record["first"]), origin)
