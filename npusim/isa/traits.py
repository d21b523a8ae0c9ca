"""The one table of opcodes: each one's form, the pipes that may run it, and its traits.

Nothing may depend on the order of the opcodes' numbers. Each column below is indexed by a record's `op`, in numba and
in Python alike, or by an array of them.
"""

from enum import Flag, auto
from typing import NamedTuple

import numpy as np

from npusim.isa import records
from npusim.isa.machine import Pipe
from npusim.isa.records import Form, Function, Op


class Trait(Flag):
    """What the passes need to know of an opcode."""

    MOVE = auto()  # it carries bytes from one place to another, at the speed of their route
    VECTOR = auto()  # the vector unit runs it, in UB
    CUBE = auto()  # it makes or drains the cube's results
    SCALAR = auto()  # the scalar unit runs it, through its cache if in GM
    SYNC = auto()  # it orders other records, and touches no bytes
    ACCESS = auto()  # it has a footprint
    ROUTED = auto()  # its bytes count as traffic between two memories
    COMPUTES = auto()  # its results are numbers made from its sources' numbers
    BANKED = auto()  # its lanes and strides decide its idle lanes and bank conflicts


class Opcode(NamedTuple):
    """One row of the table."""

    form: Form
    pipes: tuple[Pipe, ...]
    traits: Trait


_MOVE, _VECTOR = Trait.MOVE | Trait.ACCESS | Trait.ROUTED, Trait.VECTOR | Trait.ACCESS
_CUBE, _LANEWISE = Trait.CUBE | Trait.ACCESS | Trait.COMPUTES, _VECTOR | Trait.COMPUTES | Trait.BANKED
_V, _S, _ANY = (Pipe.V,), (Pipe.S,), tuple(Pipe)
_MOVERS = Pipe.V, Pipe.MTE1, Pipe.MTE2, Pipe.MTE3, Pipe.FIX  # the route picks one

OPCODES = {
    Op.COPY: Opcode(records.COPY, _MOVERS, _MOVE),
    Op.ND2NZ: Opcode(records.ND2NZ, _MOVERS, _MOVE),
    Op.LOAD_TRANSPOSED: Opcode(records.LOAD_TRANSPOSED, (Pipe.MTE1,), _MOVE),
    Op.LOAD_WINDOW: Opcode(records.WINDOW, (Pipe.MTE1,), _MOVE),
    Op.MMAD: Opcode(records.MMAD, (Pipe.M,), _CUBE),
    Op.FIXPIPE: Opcode(records.FIXPIPE, (Pipe.FIX,), _CUBE | Trait.ROUTED),
    Op.VECTOR: Opcode(records.VECTOR, _V, _LANEWISE),
    Op.COMPARE: Opcode(records.VECTOR, _V, _LANEWISE),
    Op.REDUCE: Opcode(records.VECTOR, _V, _LANEWISE),
    Op.BRCB: Opcode(records.VECTOR, _V, _VECTOR | Trait.BANKED),
    Op.DEQUANTISE: Opcode(records.VECTOR, _V, _VECTOR),
    Op.SORT: Opcode(records.VECTOR, _V, _VECTOR),
    Op.MERGE: Opcode(records.MERGE, _V, _VECTOR),
    Op.TRANSPOSE: Opcode(records.TRANSPOSE, _V, _VECTOR),
    Op.TRANSPOSE_BLOCKS: Opcode(records.BLOCKS, _V, _VECTOR),
    Op.GATHER: Opcode(records.VECTOR, _V, _VECTOR),
    Op.SCALAR_READ: Opcode(records.SCALAR, _S, Trait.SCALAR | Trait.ACCESS),
    Op.SCALAR_WRITE: Opcode(records.SCALAR, _S, Trait.SCALAR | Trait.ACCESS),
    Op.CACHE_CLEAN: Opcode(records.SCALAR, _S, Trait.SCALAR),
    Op.SET_FLAG: Opcode(records.FLAG, _ANY, Trait.SYNC),
    Op.WAIT_FLAG: Opcode(records.FLAG, _ANY, Trait.SYNC),
    Op.BARRIER: Opcode(records.FLAG, _ANY, Trait.SYNC),
    Op.CROSS_SET: Opcode(records.CROSS, _ANY, Trait.SYNC),
    Op.CROSS_WAIT: Opcode(records.CROSS, _S, Trait.SYNC),
    Op.MARK: Opcode(records.FLAG, _ANY, Trait.SYNC),
}


def _marked(members: list[Op] | list[Function]) -> np.ndarray:
    """It has an entry for every byte, so that even a damaged record may be looked up."""
    return np.isin(np.arange(256), members)


def _column(traits: Trait) -> np.ndarray:
    return _marked([op for op in Op if OPCODES[op].traits & traits])


IS_MOVE, IS_VECTOR = _column(Trait.MOVE), _column(Trait.VECTOR)
IS_SCALAR, IS_SYNC = _column(Trait.SCALAR), _column(Trait.SYNC)
IS_BULK = _column(Trait.MOVE | Trait.VECTOR | Trait.CUBE)  # it works on whole tensors, while the scalar unit goes on
IS_ACCESS, IS_ROUTED = _column(Trait.ACCESS), _column(Trait.ROUTED)
COMPUTES, IS_BANKED = _column(Trait.COMPUTES), _column(Trait.BANKED)
# A bit for each pipe that may run it; none if the byte is no opcode.
PIPE_BITS = np.zeros(256, np.int64)
PIPE_BITS[list(OPCODES)] = [sum(1 << pipe for pipe in row.pipes) for row in OPCODES.values()]

# By a record's `function`.
READS_DESTINATION = _marked([Function.MUL_ADD_DST, Function.FUSED_MUL_ADD, Function.FUSED_MUL_ADD_RELU])
