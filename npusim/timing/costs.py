"""What an instruction costs its pipe, as far as that does not depend on other instructions."""

from typing import Any

import numpy as np

from npusim.isa import records
from npusim.isa.footprint import access_at
from npusim.isa.lanes import lanes_of, leading_lanes
from npusim.isa.machine import BITS, REPEAT, SPACES, Pipe, Space, Type
from npusim.isa.records import DST, Fill, Function, Gathering, Op, Reduction
from npusim.isa.traits import IS_BANKED, IS_SCALAR, IS_VECTOR, READS_DESTINATION
from npusim.jit.compiling import inline, internal
from npusim.jit.native import pointer, struct_at
from npusim.timing.banks import access_cycles
from npusim.timing.state import Kind, Unit, place_at, route_at, unit_at

ANY, COPY, MMAD = records.ANY.dtype, records.COPY.dtype, records.MMAD.dtype
SCALAR, VECTOR = records.SCALAR.dtype, records.VECTOR.dtype
OTHER_ROUTE, ND2NZ_ROUTE = 0, SPACES * SPACES  # the rest are at `source * SPACES + target`
SCALAR_LINES = 512  # in the scalar unit's cache


@inline
def route_of(model: Any, record: Any) -> Any:
    """The route that a transfer takes."""
    if record.op == Op.ND2NZ:
        return route_at(model, ND2NZ_ROUTE)
    if not record.src_view:
        return route_at(model, OTHER_ROUTE)
    return route_at(model, place_at(model, record.src_view).space * SPACES + place_at(model, record.dst_view).space)


@internal
def _written(model: Any, accesses: int) -> float:
    total = 0.0
    for i in range(accesses):
        access = access_at(model.accesses, i)
        if access.operand == DST and access.write:
            total += float(access.length) * access.count * access.outer_count
    return total


@inline
def _move(model: Any, address: int, task: Any, accesses: int) -> None:
    record, written = struct_at(address, ANY), _written(model, accesses)
    route = route_of(model, record)
    task.work, task.latency = max(written / route.bytes, route.interval), route.latency
    from_gm = record.src_view != 0 and place_at(model, record.src_view).space == Space.GM
    if from_gm or place_at(model, record.dst_view).space == Space.GM:
        task.kind = Kind.TRANSFER.value
    copy = struct_at(address, COPY)
    if record.op == Op.COPY and record.src_view:
        task.padding = float(copy.rows) * (copy.left + copy.right) / route.bytes
    elif record.op == Op.COPY and copy.fill == Fill.UNDEFINED:  # no instruction: it marks a library's scratch memory
        task.work = task.latency = task.issue = 0


@inline
def _mmad(model: Any, record: Any, task: Any) -> None:
    bits = BITS[record.src_dtype]
    macs = model.cube_macs * 16 / bits / (2 if record.src_dtype == Type.FLOAT32 and not record.hf32 else 1)
    macs *= 2 if record.function == Function.SPARSE else 1  # half of A is passed over
    depth = 256 // bits
    padded = (
        float((record.m + 15) // 16 * 16) * ((record.n + 15) // 16 * 16) * ((record.k + depth - 1) // depth * depth)
    )
    task.work, task.latency = padded / macs + model.cube_interval, model.cube_latency
    task.padding = (padded - float(record.m) * record.n * record.k) / macs


def _units() -> np.ndarray:
    units = np.full(256, Unit.OTHER, np.int64)
    units[READS_DESTINATION] = Unit.FUSED
    for unit, functions in {
        Unit.MUL: [Function.MUL],
        Unit.MAX: [Function.MAX, Function.MIN],
        Unit.CAST: [Function.CAST, Function.CAST_SCALED],
        Unit.EXP: [Function.EXP, Function.LN, Function.SQRT],
        Unit.DIV: [Function.DIV],
    }.items():
        units[functions] = unit
    return units


UNITS = _units()  # by Function


@inline
def _unit_of(record: Any) -> int:
    if record.op == Op.VECTOR:
        axpy = record.function == Function.MUL_ADD_DST and not record.src1_view
        return Unit.AXPY.value if axpy else UNITS[record.function]
    if record.op == Op.REDUCE and record.mode != Reduction.PAIR:
        if record.mode == Reduction.BLOCK:
            return Unit.REDUCE_BLOCK.value
        return Unit.REDUCE_SUM.value if record.function == Function.ADD else Unit.REDUCE_MAX.value
    if record.op == Op.GATHER:
        if record.mode == Gathering.ELEMENTS:
            return Unit.GATHER.value
        return Unit.GATHER_BLOCKS.value if record.mode == Gathering.BLOCKS else Unit.GATHER_MASK.value
    return Unit.SORT.value if record.op == Op.SORT else Unit.MERGE.value if record.op == Op.MERGE else Unit.OTHER.value


@inline
def _vector(model: Any, record: Any, task: Any, accesses: int) -> None:
    unit = unit_at(model, _unit_of(record))
    cycles = unit.wide if max(BITS[record.dtype], BITS[record.src_dtype]) > 16 else unit.narrow
    if record.op == Op.TRANSPOSE or record.op == Op.TRANSPOSE_BLOCKS or record.op == Op.MERGE:
        work = cycles * _written(model, accesses) / REPEAT
    else:
        work = cycles * record.repeats
    if IS_BANKED[record.op]:
        lanes, leading = lanes_of(record), leading_lanes(record)
        if leading >= 0:
            idle = float(lanes - leading) * record.repeats + (max(leading - record.tail, 0) if record.tail else 0)
            task.padding = cycles * idle / lanes
        served = max(access_cycles(model, record), cycles) * record.repeats
        task.conflict, work = max(served - max(work, model.vector_interval), 0), served
    task.work = max(work, model.vector_interval)
    task.latency = max(unit.latency + work - task.work, 0)


@inline
def _scalar(model: Any, record: Any, task: Any) -> None:
    task.work = model.scalar_read if record.op == Op.SCALAR_READ else model.scalar_write
    lines, slot = pointer(model.scalar_lines, np.int64), record.cache_set % SCALAR_LINES
    if record.op == Op.CACHE_CLEAN:
        lines[slot] = 0
        task.work = model.scalar_write if record.mode else model.scalar_miss  # the one at exit overlaps the core's end
    elif record.line_length:
        line = (record.core + 1) << 44 | place_at(model, max(record.src_view, record.dst_view)).base + record.line
        if lines[slot] != line:
            lines[slot] = line
            task.work += model.scalar_miss


@inline
def price(model: Any, address: int, task: Any, accesses: int) -> None:
    """Fill in the costs of an instruction, whose footprint is in `model.accesses`."""
    record = struct_at(address, ANY)
    task.issue = model.issue_vector if record.pipe == Pipe.V else model.issue_other
    if IS_SCALAR[record.op]:
        task.issue = 0
        _scalar(model, struct_at(address, SCALAR), task)
    elif record.op == Op.MMAD:
        _mmad(model, struct_at(address, MMAD), task)
    elif IS_VECTOR[record.op]:
        _vector(model, struct_at(address, VECTOR), task, accesses)
    else:
        _move(model, address, task, accesses)
