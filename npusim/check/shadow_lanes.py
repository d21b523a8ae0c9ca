"""The routines that run a record on the shadow plane: a result is undefined if any bit that it depends on is."""

from typing import Any

import numpy as np

from npusim.engine import arithmetic, reduction, routines, sorting, sparse
from npusim.engine.elements import reader, writer
from npusim.engine.frame import FRAME
from npusim.engine.routines import Kind, Routines
from npusim.isa import records
from npusim.isa.footprint import MERGE, VECTOR, merge_bytes, merge_list
from npusim.isa.machine import BITS, BLOCK, FRACTAL, REPEAT, Type
from npusim.isa.records import Function, Initial, Op
from npusim.isa.traits import READS_DESTINATION
from npusim.jit.compiling import inline, routine
from npusim.jit.native import pointer, set_bytes, struct_at

MMAD = records.MMAD.dtype
WORDS = {4: Type.INT4, 8: Type.INT8, 16: Type.INT16, 32: Type.INT32, 64: Type.INT64}
MOVES = (Op.ND2NZ, Op.LOAD_TRANSPOSED, Op.LOAD_WINDOW, Op.BRCB, Op.TRANSPOSE, Op.TRANSPOSE_BLOCKS, Op.GATHER)


def _elementwise(dtype: Type, source: Type, inputs: int, bitwise: bool = False) -> int:
    """`inputs` counts the first source, the second, and the old destination."""
    read, read_old, write = reader(source), reader(dtype), writer(dtype)

    def lanes(out: int, a: int, b: int, c: int, n: int, first: int) -> int:
        for i in range(n):
            bits = read(a, i) | (read(b, i) if inputs > 1 else 0) | (read_old(c, i) if inputs > 2 else 0)
            write(out, i, bits if bitwise else -np.int64(bits != 0))
        return 0

    return routine(lanes, (dtype, source, inputs, bitwise))


def _scaled(dtype: Type) -> int:
    """A Fixpipe's conversion: `b` has a 64-bit word for each lane."""
    write = writer(dtype)

    def lanes(out: int, a: int, b: int, c: int, n: int, first: int) -> int:
        for i in range(n):
            write(out, i, -np.int64(pointer(a, np.int32)[i] | pointer(b, np.int64)[i] != 0))
        return 0

    return routine(lanes, (dtype,))


def _comparison(source: Type) -> int:
    read = reader(source)

    def lanes(out: int, a: int, b: int, c: int, n: int, first: int) -> int:
        for byte in range(n // 8):
            bits: Any = 0
            for i in range(8):
                bits |= np.int64(read(a, 8 * byte + i) | read(b, 8 * byte + i) != 0) << i
            pointer(out, np.uint8)[byte] = bits
        return 0

    return routine(lanes, (source,))


def _chosen_blindly(dtype: Type) -> int:
    """A Select's second pass: `a` is its result so far, and `c` the shadow of its bits."""
    read, write = reader(dtype), writer(dtype)

    def lanes(out: int, a: int, b: int, c: int, n: int, first: int) -> int:
        for i in range(n):
            write(out, i, read(a, i) | -np.int64(pointer(c, np.uint8)[i >> 3] >> (i & 7) & 1))
        return 0

    return routine(lanes, (dtype,))


def _tree(dtype: Type) -> int:
    read, write = reader(dtype), writer(dtype)
    return reduction.tree_of(
        inline(lambda address, i: np.float32(read(address, i) != 0)),
        inline(lambda a, b: max(a, b)),
        inline(lambda address, i, value: write(address, i, -np.int64(value))),
        0,
        ("shadow", dtype),
    )


@inline
def _line_is_undefined(start: int, pitch: int, length: int) -> bool:
    """A row of A or a column of B: `length` bytes, a block of them in each fractal."""
    found = np.uint64(0)
    for block in range(length // BLOCK):
        words = pointer(start + block * pitch, np.uint64)
        found |= words[0] | words[1] | words[2] | words[3]
    for i in range(length % BLOCK):
        found |= pointer(start + length // BLOCK * pitch, np.uint8)[i]
    return found != 0


def _mmad(address: int, frame_address: int) -> int:
    """Zero times an undefined number is undefined, since that may be NaN. So is the padding of the result."""
    record, frame = struct_at(address, MMAD), struct_at(frame_address, FRAME)
    m1, n1, length = (record.m + 15) // 16, (record.n + 15) // 16, (record.k * BITS[record.src_dtype] + 7) // 8
    columns: Any = pointer(frame.scratch, np.int32)
    packed = record.function == Function.SPARSE
    depth = length // 2 if packed else length
    for j in range(16 * n1):
        undefined = j >= record.n or _line_is_undefined(frame.src1 + j * BLOCK, n1 * FRACTAL, depth)
        undefined |= record.mode == Initial.BIAS and pointer(frame.aux, np.int32)[j] != 0
        for k in range(depth if packed and not undefined else 0):  # `aux` has the indices themselves
            undefined |= sparse.index_at(frame.aux, sparse.place_in_b(record, k, j)) == sparse.NO_INDEX
        columns[j] = -np.int32(undefined)
    for i in range(16 * m1):
        start = frame.src + i // 16 * record.a_fractals * FRACTAL + i % 16 * BLOCK
        row = -np.int32(i >= record.m or _line_is_undefined(start, BLOCK if record.m == 1 else FRACTAL, length))
        for group in range(n1):
            results = pointer(frame.dst + (group * 16 * m1 + i) * 64, np.int32)
            for j in range(16):
                old = -np.int32(record.mode == Initial.DESTINATION and results[j] != 0)
                results[j] = row | columns[16 * group + j] | old
    return 0


def _sort(address: int, frame_address: int) -> int:
    """An undefined index goes where its score does. An undefined score spoils all. `aux` has the scores themselves."""
    record, frame = struct_at(address, VECTOR), struct_at(frame_address, FRAME)
    if _line_is_undefined(frame.src, BLOCK, 4 * record.repeats * BITS[record.dtype]):
        set_bytes(frame.dst, 255, record.repeats * REPEAT)
        return 0
    sorting.sort_by(record, frame, frame.aux)
    for entry in range(32 * record.repeats):
        pointer(frame.dst, np.int32)[2 * entry] = 0
    return 0


def _merge(address: int, frame_address: int) -> int:
    """As `_sort`."""
    record, frame = struct_at(address, MERGE), struct_at(frame_address, FRAME)
    step, found = merge_bytes(record), 0
    for repeat in range(record.repeats):
        for number in range(4):
            start, length = merge_list(record, number)
            for entry in range(length):
                found |= pointer(frame.src + repeat * step + start, np.int64)[entry]
    if found & (1 << BITS[record.dtype]) - 1:
        set_bytes(frame.dst, 255, record.repeats * step)
    else:
        sorting.merge_by(record, frame, frame.aux)
    return 0


def _vector_lanes(function: Function, dtype: Type, source: Type) -> int:
    if function in (Function.MOVE, Function.DUPLICATE, Function.SELECT):
        return arithmetic.elementwise(function, dtype, source)
    bitwise = function in (Function.AND, Function.OR, Function.NOT)  # exact, for the bits that a Compare makes
    return _elementwise(dtype, source, 3 if READS_DESTINATION[function] else 2, bitwise)


def _build(kind: Kind) -> Routines:
    """With no driver, all that the record writes is undefined."""
    op, function, dtype, source = kind.op, kind.function, WORDS[BITS[kind.dtype]], WORDS[BITS[kind.source]]
    if own := {Op.MMAD: _mmad, Op.SORT: _sort, Op.MERGE: _merge}.get(op):
        return Routines(routine(own))
    if op not in (*MOVES, Op.COPY, Op.FIXPIPE, Op.VECTOR, Op.COMPARE, Op.REDUCE):
        return Routines(0)
    driver = routine(routines.DRIVERS[op])
    if op in MOVES or (op == Op.COPY and function == Function.MOVE):
        return Routines(driver)
    if op == Op.COPY:
        return Routines(driver, _elementwise(dtype, source, 1 if function == Function.CAST else 2))
    if op == Op.FIXPIPE:
        atomic = 0 if function == Function.MOVE else _elementwise(dtype, dtype, 2)
        return Routines(driver, _scaled(dtype), atomic)
    if op == Op.COMPARE:
        return Routines(driver, _comparison(source))
    if op == Op.REDUCE:
        return Routines(driver, _tree(dtype), 1)
    second_pass = _chosen_blindly(dtype) if function == Function.SELECT else 0
    return Routines(driver, _vector_lanes(function, dtype, source), second_pass)


SHADOWS = routines.Table(_build)
