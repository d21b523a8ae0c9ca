"""Records as a table for each opcode, whose columns go by name. A file then depends on no number or layout of ours."""

from collections.abc import Mapping
from enum import IntEnum

import numpy as np

from npusim.isa import records
from npusim.isa.machine import Pipe, Type
from npusim.isa.records import Function, Gathering, Op
from npusim.isa.traits import OPCODES
from npusim.runtime.saved.manifest import Names, require


def names() -> Names:
    """Of today's numbers."""
    return Names(*([member.name for member in sorted(members)] for members in (Op, Function, Pipe, Type)))


def encode(stream: np.ndarray) -> dict[str, np.ndarray]:
    """`order` has each record's opcode, and `records/NAME` the other fields of all those with one opcode."""
    tables = {"order": stream["op"].copy()}
    for op in map(Op, np.unique(stream["op"])):
        form = OPCODES[op].form.dtype
        fields = [name for name in form.names or () if name != "op"]
        table = stream.view(form)[fields][stream["op"] == op].astype([(name, form[name]) for name in fields])
        if op == Op.GATHER:  # as it was issued, before its offsets were measured
            measured = table["mode"] != Gathering.PACKED
            table["first"][measured] = table["reach"][measured] = 0
        tables[f"records/{op.name}"] = table
    return tables


def decode(tables: Mapping[str, np.ndarray], saved: Names) -> np.ndarray:
    """The records in today's numbers and layouts. A field that is newer than the file is 0."""
    order = tables["order"]
    require(order.dtype == np.uint8 and order.ndim == 1, "its opcodes are no list of bytes")
    ops = _renumbered(order, saved.op, Op)
    stream = np.zeros(len(ops) * records.SIZE, np.uint8).view(records.ANY.dtype)
    stream["op"] = ops
    enumerations: dict[str, tuple[list[str], type[IntEnum]]] = {"function": (saved.function, Function)}
    enumerations |= dict.fromkeys(("pipe", "peer"), (saved.pipe, Pipe))
    enumerations |= dict.fromkeys(("dtype", "src_dtype"), (saved.type, Type))
    for op in map(Op, np.unique(ops)):
        table, form, places = tables[f"records/{op.name}"], OPCODES[op].form.dtype, np.flatnonzero(ops == op)
        require(table.dtype.names and table.shape == places.shape, f"its {op.name} records do not match its opcodes")
        for name in table.dtype.names or ():
            known = name != "op" and name in (form.names or ()) and np.can_cast(table.dtype[name], form[name])
            require(known, f"{op.name} has no such field as its {name!r}")
            column = _renumbered(table[name], *enumerations[name]) if name in enumerations else table[name]
            stream.view(form)[name][places] = column
    return stream


def _renumbered(numbers: np.ndarray, saved: list[str], members: type[IntEnum]) -> np.ndarray:
    numbers, today = numbers.astype(np.uint8), np.zeros(256, np.uint8)
    for number in np.unique(numbers).tolist():
        name = saved[number] if number < len(saved) else number
        require(name in members.__members__, f"this npusim knows no {members.__name__} {name!r}")
        today[number] = members[name]
    return today[numbers]
