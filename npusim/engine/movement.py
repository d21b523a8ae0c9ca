"""Drivers that move bytes without looking at them."""

import numpy as np

from npusim.engine.frame import FRAME
from npusim.engine.vector import VECTOR, spread
from npusim.isa import records
from npusim.isa.compiling import inline
from npusim.isa.footprint import square_fractals
from npusim.isa.lanes import lane_limit, lanes_of, unmasked
from npusim.isa.machine import BITS, BLOCK, FRACTAL
from npusim.isa.native import call, move, pointer, set_bytes, struct_at
from npusim.isa.records import Fill

COPY, ND2NZ, LOAD_TRANSPOSED = records.COPY.dtype, records.ND2NZ.dtype, records.LOAD_TRANSPOSED.dtype


@inline
def _fill(dst: int, word: int, length: int) -> None:
    for i in range(length >> 3):
        pointer(dst, np.uint64)[i] = word
    for i in range(length & ~7, length):
        pointer(dst, np.uint8)[i] = word >> np.uint64(8 * (i & 7))


def copy(address: int, frame_address: int) -> int:
    """`frame.lanes`, if set, is an atomic operation or the widening into the bias table."""
    record, frame = struct_at(address, COPY), struct_at(frame_address, FRAME)
    bits = max(BITS[record.src_dtype], 8)
    word = ~np.uint64(0) if record.fill == Fill.UNDEFINED else spread(record.scalar, bits)  # all ones is a NaN
    for row in range(record.rows):
        dst, src = frame.dst + row * record.dst_pitch, frame.src + row * record.src_pitch
        if frame.lanes:
            call(frame.lanes, (dst, src, dst, dst, record.length * 8 // bits, 0))
            continue
        move(dst + record.left, src, record.length)
        if record.left or record.right:
            if record.fill == Fill.FIRST_ELEMENT:
                word = spread(pointer(dst, np.uint64)[0], bits)
            _fill(dst, word, record.left)
            _fill(dst + record.left + record.length, word, record.right)
    return 0


def nd2nz(address: int, frame_address: int) -> int:
    record, frame = struct_at(address, ND2NZ), struct_at(frame_address, FRAME)
    blocks, rest, dst_column = record.length // BLOCK, record.length % BLOCK, record.dst_column
    for matrix in range(record.matrices):
        for row in range(record.rows):
            dst = frame.dst + matrix * record.dst_matrix + row * record.dst_pitch
            src = frame.src + matrix * record.src_matrix + row * record.src_pitch
            for block in range(blocks):
                move(dst + block * dst_column, src + block * BLOCK, BLOCK)
            if rest:
                set_bytes(dst + blocks * dst_column, 0, BLOCK)
                move(dst + blocks * dst_column, src + blocks * BLOCK, rest)
    return 0


@inline
def _zip(dst: int, src: int) -> None:
    """Interleave the halves of a fractal of 16-bit elements. Four times over, that transposes it."""
    pairs, halves = pointer(dst, np.uint32), pointer(src, np.uint16)
    for i in range(128):
        pairs[i] = np.uint32(halves[i]) | np.uint32(halves[128 + i]) << np.uint32(16)


@inline
def transpose_fractal(dst: int, src: int, work: int) -> None:
    for turn in range(4):
        _zip(dst if turn == 3 else work + turn % 2 * FRACTAL, src)
        src = work + turn % 2 * FRACTAL


def load_transposed(address: int, frame_address: int) -> int:
    record, frame = struct_at(address, LOAD_TRANSPOSED), struct_at(frame_address, FRAME)
    bits, turned = BITS[record.dtype], frame.scratch
    for square in range(record.squares):
        dst, src = frame.dst + square * record.dst_pitch, frame.src + square * record.src_pitch
        if bits == 16:
            transpose_fractal(dst, src, frame.scratch)
            continue
        out, source = pointer(turned, np.uint8), pointer(src, np.uint8)
        if bits == 32:  # two fractals of 8 columns, side by side
            for i in range(256):
                row, column = i >> 4, i & 15
                element = pointer(src, np.uint32)[(column >> 3) * 128 + row * 8 + (column & 7)]
                pointer(turned, np.uint32)[(row >> 3) * 128 + column * 8 + (row & 7)] = element
        elif bits == 8:
            for i in range(1024):
                out[(i & 31) * 32 + (i >> 5)] = source[i]
        else:
            for i in range(2048):
                at, shift = (i & 31) * 64 + (i >> 6), 4 * (i >> 5 & 1)
                out[i] = source[at] >> shift & 15 | (source[at + 32] >> shift & 15) << 4
        for piece in range(square_fractals(bits)):
            move(dst + piece * record.dst_piece, turned + piece * FRACTAL, FRACTAL)
    return 0


def brcb(address: int, frame_address: int) -> int:
    record, frame = struct_at(address, VECTOR), struct_at(frame_address, FRAME)
    bits = BITS[record.dtype]
    for repeat in range(record.repeats):
        move(frame.scratch, frame.src + repeat * bits, BLOCK)
        for block in range(8):
            word = spread(pointer(frame.scratch + block * bits // 8, np.uint32)[0], bits)
            _fill(frame.dst + (repeat * record.dst_repeat + block * record.dst_block) * BLOCK, word, BLOCK)
    return 0


def gather(address: int, frame_address: int) -> int:
    record, frame = struct_at(address, VECTOR), struct_at(frame_address, FRAME)
    lanes, size, offsets = lanes_of(record), BITS[record.dtype] // 8, pointer(frame.src1, np.uint32)
    for repeat in range(record.repeats):
        for lane in range(lane_limit(record, repeat)):
            offset = (
                np.int64(offsets[repeat * lanes + lane] + np.uint32(record.scalar)) if unmasked(record, lane) else -1
            )
            # The reach was validated, but a gather that overlaps its own offsets can change them.
            if record.first <= offset <= record.first + record.reach - size:
                move(frame.dst + repeat * record.dst_repeat * BLOCK + lane * size, frame.src + offset, size)
    return 0


def measure_gather(address: int, offsets_address: int) -> int:
    """Note in the record which bytes its offsets reach. Returns the low bits of all offsets, joined."""
    record, offsets = struct_at(address, VECTOR), pointer(offsets_address, np.uint32)
    low, high, joined = 1 << 33, -1, 0
    for repeat in range(record.repeats):
        for lane in range(lane_limit(record, repeat)):
            if unmasked(record, lane):
                offset = np.int64(offsets[repeat * lanes_of(record) + lane] + np.uint32(record.scalar))
                low, high, joined = min(low, offset), max(high, offset), joined | offset
    size = BITS[record.dtype] // 8
    record.first, record.reach = low, max(0, high + size - low)
    return joined % size
