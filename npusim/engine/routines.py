"""Which compiled code runs a record. Each kind is compiled when a kernel first uses it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from npusim.engine import arithmetic, cube, movement, reduction, scalar, sorting, sparse, vector
from npusim.isa.machine import Type
from npusim.isa.records import MODES, Comparison, Function, Op, Quant
from npusim.jit.compiling import inline, routine

FUNCTIONS, TYPES = len(Function), len(Type)
KINDS = len(Op) * FUNCTIONS * MODES * TYPES * TYPES


class Kind(NamedTuple):
    """The fields of a record that pick its compiled code."""

    op: Op
    function: Function
    mode: int
    dtype: Type
    source: Type


class Routines(NamedTuple):
    """The addresses of a kind's driver, and of the lane routines that it calls."""

    driver: int
    lanes: int = 0
    combine: int = 0


class Table:
    """Routines by `kind_key`, in arrays that numba reads: `rows[index[key]]`, where index 0 means not yet compiled."""

    def __init__(self, build: Callable[[Kind], Routines]) -> None:
        self.build = build
        self.index = np.zeros(KINDS, np.int32)  # the host gives both pages as they are touched
        self.rows = np.zeros((KINDS + 1, len(Routines._fields)), np.int64)
        self.count = 1

    def add(self, record: Any) -> None:
        """Compile the routines for this record's kind."""
        op, function, mode, dtype, source = (int(record[f]) for f in ("op", "function", "mode", "dtype", "src_dtype"))
        self.rows[self.count] = self.build(Kind(Op(op), Function(function), mode, Type(dtype), Type(source)))
        self.index[_key.py_func(op, function, mode, dtype, source)] = self.count
        self.count += 1


@inline
def _key(op: int, function: int, mode: int, dtype: int, source: int) -> int:
    return (((op * FUNCTIONS + function) * MODES + mode) * TYPES + dtype) * TYPES + source


@inline
def kind_key(record: Any) -> int:
    """Where a record's kind lies in a Table's index."""
    return _key(record.op, record.function, record.mode, record.dtype, record.src_dtype)


DRIVERS = {
    Op.COPY: movement.copy,
    Op.ND2NZ: movement.nd2nz,
    Op.LOAD_TRANSPOSED: movement.load_transposed,
    Op.LOAD_WINDOW: movement.load_window,
    Op.FIXPIPE: cube.fixpipe,
    Op.VECTOR: vector.vector,
    Op.COMPARE: vector.vector,
    Op.REDUCE: reduction.reduce,
    Op.BRCB: movement.brcb,
    Op.DEQUANTISE: vector.dequantise,
    Op.SORT: sorting.sort,
    Op.MERGE: sorting.merge,
    Op.TRANSPOSE: movement.transpose,
    Op.TRANSPOSE_BLOCKS: movement.transpose_blocks,
    Op.GATHER: movement.gather,
    Op.SCALAR_READ: scalar.scalar,
    Op.SCALAR_WRITE: scalar.scalar,
    Op.CACHE_CLEAN: scalar.scalar,
}


def _build(kind: Kind) -> Routines:
    op, function, mode, dtype, source = kind
    if op == Op.MMAD and function == Function.SPARSE:
        return Routines(routine(sparse.mmad))
    if op == Op.MMAD:
        return Routines(cube.mmad_driver(dtype, source), cube.widening(source))
    driver = routine(DRIVERS[op])
    if op == Op.VECTOR or (op == Op.COPY and function != Function.MOVE):
        return Routines(driver, arithmetic.elementwise(function, dtype, source, mode))
    if op == Op.COMPARE:
        return Routines(driver, arithmetic.comparison(Comparison(mode), source))
    if op == Op.REDUCE:
        return Routines(driver, reduction.tree(function, dtype))
    if op == Op.DEQUANTISE:
        return Routines(driver, arithmetic.scaling(dtype, source))
    if op == Op.GATHER:
        return Routines(driver, routine(movement.measure_gather))
    if op == Op.FIXPIPE:
        atomic = 0 if function == Function.MOVE else arithmetic.elementwise(function, dtype, dtype)
        if mode == Quant.ROUND:
            return Routines(driver, arithmetic.elementwise(Function.CAST, dtype, source), atomic)
        return Routines(driver, arithmetic.scaling(dtype, source) if mode == Quant.SCALE else 0, atomic)
    return Routines(driver)


VALUES = Table(_build)
