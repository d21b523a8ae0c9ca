"""Mmad and Fixpipe, on operands in fractal order."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from npusim.engine.elements import converter, is_float, reader, unchanged
from npusim.engine.frame import FRAME
from npusim.engine.movement import transpose_fractal
from npusim.isa import records
from npusim.isa.machine import BITS, BLOCK, FRACTAL, Type
from npusim.isa.records import Hf32, Initial
from npusim.jit.compiling import inline, routine
from npusim.jit.host_cpu import FEATURES, use_widest_vectors
from npusim.jit.internals import cgutils
from npusim.jit.native import call, move, pointer, set_bytes, struct_at

MMAD, FIXPIPE = records.MMAD.dtype, records.FIXPIPE.dtype
HF32_LOSS = 12  # bits of a float32's mantissa
# Rows of C at a time, first and then in the rest of a fractal: their sums fill most of the host's vector registers.
FIRST_ROWS, OTHER_ROWS = (16, 1) if "+avx512f" in FEATURES else (6, 5)


def _panel_product(c0: int, rows: int) -> Any:
    """`(out, a, b, k)`: out[rows, 16] = a @ b[k, 16], with the sums held in registers and added in order of k.

    `a` starts at a row of a line of fractals, each c0 wide.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        out, a, b, k = args
        row = ir.VectorType(context.get_value_type(signature.args[0].dtype), 16)
        index, first = ir.IntType(64), ir.IntType(32)(0)
        sums = [cgutils.alloca_once_value(builder, row(None)) for _ in range(rows)]
        with cgutils.for_range(builder, k) as loop:
            right = builder.load(builder.gep(builder.bitcast(b, row.as_pointer()), [loop.index]), align=4)
            earlier = builder.mul(builder.and_(loop.index, index(-c0)), index(15))
            column = builder.gep(a, [builder.add(earlier, loop.index)])
            for i, total in enumerate(sums):
                left = builder.insert_element(row(None), builder.load(builder.gep(column, [index(i * c0)])), first)
                left = builder.shuffle_vector(left, left, ir.VectorType(first.type, 16)(None))
                if isinstance(row.element, ir.IntType):
                    builder.store(builder.add(builder.mul(left, right), builder.load(total)), total)
                else:  # products of 16-bit floats are exact, so fusing them changes nothing
                    product = builder.fmul(left, right, flags=("contract",))
                    builder.store(builder.fadd(product, builder.load(total), flags=("contract",)), total)
        for i, total in enumerate(sums):
            builder.store(builder.load(total), builder.gep(builder.bitcast(out, row.as_pointer()), [index(i)]), align=4)
        return context.get_dummy_value()

    return intrinsic(lambda typing, out, a, b, k: (types.none(out, a, b, types.int64), generate))


def widening(source: Type) -> int:
    """The lane routine that turns an operand's elements into the accumulator's type."""
    read, wide = reader(source), np.float32 if is_float(source) else np.int32

    def lanes(out: int, a: int, n: int) -> int:
        use_widest_vectors()
        for i in range(n):
            pointer(out, wide)[i] = read(a, i)
        return 0

    return routine(lanes, (source,))


@inline
def _shorten(address: int, n: int, mode: int) -> None:
    """Round float32 to HF32."""
    words = pointer(address, np.int32)
    for i in range(n):
        tie = words[i] >> HF32_LOSS & 1 if mode == Hf32.TO_EVEN else 0
        if words[i] & 0x7FFFFFFF < 0x7F800000:
            words[i] = words[i] + (1 << HF32_LOSS - 1) - 1 + tie >> HF32_LOSS << HF32_LOSS


def mmad_driver(dtype: Type, source_type: Type) -> int:
    """`frame.lanes` is the `widening` of the operands."""
    wide, work = (np.float32, np.float32) if is_float(dtype) else (np.int32, np.int64)
    saturate = unchanged if is_float(dtype) else converter(Type.INT32, Type.INT64)
    c0 = 256 // int(BITS[source_type])
    multiply_first, multiply_other = _panel_product(c0, FIRST_ROWS), _panel_product(c0, OTHER_ROWS)

    def mmad(address: int, frame_address: int) -> int:
        use_widest_vectors()
        record, frame = struct_at(address, MMAD), struct_at(frame_address, FRAME)
        m1, n1, k1 = (record.m + 15) // 16, (record.n + 15) // 16, (record.k + c0 - 1) // c0
        line = 16 * c0 * k1  # elements in 16 rows of A, or in 16 columns of B
        tile, turned, fractal = frame.scratch, frame.scratch + 1024, frame.scratch + 4096
        panel = fractal + 4096
        a = panel + 4 * line
        if record.m == 1:  # matrix-vector mode reads A as a plain row
            set_bytes(a, 0, 4 * line)
            for j in range(k1):
                call(frame.lanes, (a + 64 * c0 * j, frame.src + j * BLOCK, min(c0, record.k - j * c0)))
        for i in range(0 if record.m == 1 else m1):
            call(frame.lanes, (a + 4 * line * i, frame.src + i * record.a_fractals * FRACTAL, line))
        if record.hf32:
            _shorten(a, m1 * line, record.hf32)
        for i in range(n1):
            for j in range(k1):  # 16 columns of B, k-major
                source, target = frame.src1 + (j * n1 + i) * FRACTAL, panel + 64 * j * c0
                if c0 == 16:
                    transpose_fractal(turned, source, turned + FRACTAL)
                    call(frame.lanes, (target, turned, 256))
                    continue
                call(frame.lanes, (fractal, source, 16 * c0))
                for column in range(16):
                    for k in range(c0):
                        pointer(target, wide)[16 * k + column] = pointer(fractal, wide)[column * c0 + k]
            if record.hf32:
                _shorten(panel, 16 * record.k, record.hf32)
            row = 0
            while row < record.m:
                target = frame.dst + (16 * m1 * i + row) * 64
                sums, c = pointer(target if record.mode == Initial.ZERO else tile, wide), pointer(target, wide)
                left = pointer(a + 4 * ((row >> 4) * line + (row & 15) * c0), wide)
                rows = OTHER_ROWS if row & 15 else FIRST_ROWS
                if row & 15:
                    multiply_other(sums, left, pointer(panel, wide), record.k)
                else:
                    multiply_first(sums, left, pointer(panel, wide), record.k)
                if record.mode == Initial.DESTINATION:
                    for x in range(16 * rows):
                        c[x] = saturate(work(c[x]) + sums[x])
                elif record.mode == Initial.BIAS:
                    for x in range(16 * rows):
                        c[x] = saturate(work(pointer(frame.aux, wide)[16 * i + (x & 15)]) + sums[x])
                row += rows
        return 0

    return routine(mmad, (dtype, source_type))


def fixpipe(address: int, frame_address: int) -> int:
    """`frame.lanes`, if set, converts a row, and `frame.combine` is an atomic operation."""
    record, frame = struct_at(address, FIXPIPE), struct_at(frame_address, FRAME)
    columns, group, size = np.int64(record.columns), np.int64(record.group), BITS[record.dtype] // 8
    gathered, converted, words = frame.scratch, frame.scratch + (1 << 19) + 320, frame.aux
    if frame.lanes and not record.aux_view:
        words = frame.scratch + (1 << 20)
        for i in range(columns):
            pointer(words, np.uint64)[i] = record.scalar
    src_group, infinity = record.src_rows * 64, 0x7F800000 if record.src_dtype == Type.FLOAT32 else 0x7FFFFFFF
    direct = not (frame.lanes or frame.combine or record.relu) and group == columns and columns % 16 == 0
    for matrix in range(record.matrices):
        for row in range(record.rows):
            src, result = frame.src + matrix * record.src_matrix + row * 64, gathered
            if direct:
                result = frame.dst + matrix * record.dst_matrix + row * record.dst_pitch
            for i in range((columns + 15) // 16):
                move(result + 64 * i, src + i * src_group, 64)
            if direct:
                continue
            if record.relu:
                bits = pointer(gathered, np.int32)
                for i in range(columns):
                    bits[i] = 0 if bits[i] < 0 and bits[i] & 0x7FFFFFFF <= infinity else bits[i]
            if frame.lanes:
                call(frame.lanes, (converted, gathered, words, words, columns, 0))
                result = converted
            for first in range(0, columns, group):
                n = min(group, columns - first)
                dst = frame.dst + matrix * record.dst_matrix + first // group * record.dst_group
                dst += row * (record.dst_pitch if n == group else n * size)
                if frame.combine:
                    call(frame.combine, (dst, result + first * size, dst, dst, n, 0))
                else:
                    move(dst, result + first * size, n * size)
    return 0
