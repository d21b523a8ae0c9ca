"""The loop over a batch of records: validate each, let the sanitizer see it, and execute it."""

from enum import IntEnum
from typing import Any

import numpy as np

from npusim.engine.frame import FRAME
from npusim.engine.routines import kind_key
from npusim.isa import records
from npusim.isa.footprint import access_at, alignment, operand_address, operand_view
from npusim.isa.machine import ALIGNMENT, PIPES, SPACES, Space, Type
from npusim.isa.records import DST, SRC, SRC1, Op
from npusim.isa.tables import int64_struct, memory_at, memory_row, view_at
from npusim.isa.traits import IS_ROUTED, IS_SCALAR, IS_SYNC, IS_VECTOR
from npusim.jit.compiling import inline
from npusim.jit.native import call, pointer, struct_at

ANY, SCALAR, SIZE = records.ANY.dtype, records.SCALAR.dtype, records.SIZE
MACHINE = int64_struct(
    *("origin", "next", "end"),  # `next` and `end` are numbers of records, and `origin` the address of number 0
    *("views", "view_count", "memories", "cores", "accesses", "frame", "counts"),
    *("well_formed", "footprint", "routine_index", "routines", "values"),
    *("sanitizer", "before", "after"),  # its state and its two routines, or 0
    "excused",  # the number of a record whose overruns have been reported
    *("access", "access_count", "boundary", "request"),  # details of a Stop
    *("stopped", "quit"),  # between Python and the replay thread
)


class Stop(IntEnum):
    """Why the loop came back, at record `next`."""

    DONE = 0
    UNCOMPILED = 1
    MALFORMED = 2
    WRONG_MEMORY = 3
    MISALIGNED = 4
    OVERRUN = 5
    READ_ONLY = 6
    SANITIZER = 7
    MISALIGNED_OFFSET = 8


@inline
def _place(machine: Any, record: Any, count: int) -> Any:
    """Check the accesses against their buffers, and note the operands' host addresses in the frame."""
    machine.access_count = count
    for i in range(count):
        access, machine.access = access_at(machine.accesses, i), i
        number = operand_view(record, access.operand)
        view, address = view_at(machine.views, number), operand_address(record, access.operand)
        memory = memory_at(machine.memories, memory_row(view, record.core))
        if not number or not memory.values or (IS_VECTOR[record.op] and view.space != Space.UB):
            return Stop.WRONG_MEMORY
        if record.op == Op.MMAD and view.space == Space.GM:
            return Stop.WRONG_MEMORY
        machine.boundary = alignment(record, access.operand, ALIGNMENT[view.space])
        if address & (machine.boundary - 1):
            return Stop.MISALIGNED
        if access.address < memory.low or access.end > memory.high:
            return Stop.OVERRUN
        if access.address < view.start or access.end > view.end:
            if machine.excused != machine.next and (machine.sanitizer or view.space == Space.GM):
                return Stop.OVERRUN
        if access.write and memory.read_only:
            return Stop.READ_ONLY
        pointer(machine.frame, np.int64)[access.operand] = memory.values + address
    return Stop.DONE


@inline
def _count(machine: Any, record: Any, count: int) -> None:
    """`counts` holds the instructions of each pipe, then the bytes of each route."""
    counts = pointer(machine.counts, np.int64)
    counts[record.pipe] += 1
    if IS_ROUTED[record.op] and record.src_view:
        source, target = view_at(machine.views, record.src_view).space, view_at(machine.views, record.dst_view).space
        for i in range(count):
            access = access_at(machine.accesses, i)
            if access.operand == (SRC if source == Space.GM else DST):
                counts[PIPES + source * SPACES + target] += access.length * access.count * access.outer_count


@inline
def _step(machine: Any, address: int) -> Any:
    if not call(machine.well_formed, (address, machine.view_count, machine.cores)):
        return Stop.MALFORMED
    record, frame = struct_at(address, ANY), struct_at(machine.frame, FRAME)
    count, driver = 0, 0
    if not IS_SYNC[record.op]:
        count = call(machine.footprint, (address, machine.accesses))
        stop = _place(machine, record, count)
        if stop != Stop.DONE:
            return stop
        integer = Type.INT16 <= record.dtype <= Type.UINT64 and record.op != Op.MMAD and record.op != Op.FIXPIPE
        if (machine.values or integer or IS_SCALAR[record.op]) and (count or record.op == Op.CACHE_CLEAN):
            row = pointer(machine.routine_index, np.int32)[kind_key(record)]
            if not row:
                return Stop.UNCOMPILED
            routines = pointer(machine.routines + 24 * row, np.int64)
            driver, frame.lanes, frame.combine = routines[0], routines[1], routines[2]
        if driver and record.op == Op.GATHER:  # its reach is known only now that its offsets are in bounds
            if call(frame.lanes, (address, pointer(machine.frame, np.int64)[SRC1])):
                return Stop.MISALIGNED_OFFSET
            count = call(machine.footprint, (address, machine.accesses))
            stop = _place(machine, record, count)
            if stop != Stop.DONE:
                return stop
        if IS_SCALAR[record.op] and not _find_cache(machine, struct_at(address, SCALAR), frame):
            return Stop.MALFORMED
    number = machine.next
    if machine.sanitizer:
        machine.request = call(machine.before, (machine.sanitizer, address, number, count))
        if machine.request:
            return Stop.SANITIZER
    if driver:
        call(driver, (address, machine.frame))
        if machine.sanitizer:
            call(machine.after, (machine.sanitizer, address, number, count))
    if count:
        _count(machine, record, count)
    return Stop.DONE


@inline
def _find_cache(machine: Any, record: Any, frame: Any) -> bool:
    frame.cache = memory_at(machine.memories, record.core * SPACES).values
    view = view_at(machine.views, record.src_view if record.op == Op.SCALAR_READ else record.dst_view)
    memory = memory_at(machine.memories, memory_row(view, record.core))
    if record.op == Op.CACHE_CLEAN:
        frame.dst = memory.values + record.dst
        return frame.cache != 0
    in_gm = view.space == Space.GM and memory.low <= record.line <= memory.high - record.line_length
    return record.line_length == 0 or (frame.cache != 0 and in_gm)


def replay(machine_address: int) -> int:
    """Run records from `next` to `end`. Returns the Stop."""
    machine = struct_at(machine_address, MACHINE)
    while machine.next < machine.end:
        stop = _step(machine, machine.origin + machine.next * SIZE)
        if stop != Stop.DONE:
            return stop.value
        machine.next += 1
    return 0
