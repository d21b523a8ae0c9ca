"""Drivers that move bytes without looking at them."""

from typing import Any

import numpy as np

from npusim.engine.frame import FRAME
from npusim.engine.vector import VECTOR, spread
from npusim.isa.footprint import (
    BLOCKS,
    COPY,
    LOAD_TRANSPOSED,
    ND2NZ,
    TRANSPOSE,
    WINDOW,
    block_offset,
    square_fractals,
    window_fractals,
)
from npusim.isa.lanes import lane_limit, lane_offset, lanes_of, unmasked
from npusim.isa.machine import BITS, BLOCK, FRACTAL
from npusim.isa.records import DST, SRC, Arrangement, Fill, Gathering
from npusim.jit.compiling import inline
from npusim.jit.host_cpu import use_widest_vectors
from npusim.jit.native import call, move, pointer, set_bytes, struct_at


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
    """Copy rows into columns of blocks, padding the last block with zeros."""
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
    """Transpose 16 by 16 elements of 16 bits. `work` has room for two fractals."""
    for turn in range(4):
        _zip(dst if turn == 3 else work + turn % 2 * FRACTAL, src)
        src = work + turn % 2 * FRACTAL


@inline
def _turn_words(dst: int, src: int) -> None:
    """Transpose a square of two fractals of 32-bit elements, each 8 columns wide, side by side."""
    for i in range(256):
        row, column = i >> 4, i & 15
        element = pointer(src, np.uint32)[(column >> 3) * 128 + row * 8 + (column & 7)]
        pointer(dst, np.uint32)[(row >> 3) * 128 + column * 8 + (row & 7)] = element


def load_transposed(address: int, frame_address: int) -> int:
    """Load squares of fractals, transposing each."""
    use_widest_vectors()
    record, frame = struct_at(address, LOAD_TRANSPOSED), struct_at(frame_address, FRAME)
    bits, turned = BITS[record.dtype], frame.scratch
    for square in range(record.squares):
        dst, src = frame.dst + square * record.dst_pitch, frame.src + square * record.src_pitch
        if bits == 16:
            transpose_fractal(dst, src, frame.scratch)
            continue
        out, source = pointer(turned, np.uint8), pointer(src, np.uint8)
        if bits == 32:
            _turn_words(turned, src)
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


@inline
def _unroll(dst: int, src: int, record: Any, stripe: int, block: int) -> None:
    """One fractal of a window: 16 rows of a block. What lies outside the window or the map is padding."""
    padding = spread(record.scalar, max(BITS[record.dtype], 8))
    plane, tap = divmod(record.first_block + block, np.int64(record.filter_h) * record.filter_w)
    down, right = divmod(tap, np.int64(record.filter_w))
    line, place = divmod(record.first_row + 16 * stripe, np.int64(record.across))
    rows = min(np.int64(record.rows), record.places - record.first_row) - 16 * stripe if block < record.blocks else 0
    for row in range(16):
        y = line * record.stride_h + down * record.dilation_h - record.top
        x = place * record.stride_w + right * record.dilation_w - record.left
        if row < rows and 0 <= y < record.height and 0 <= x < record.width:
            move(dst + row * BLOCK, src + ((plane * record.height + y) * record.width + x) * BLOCK, BLOCK)
        else:
            _fill(dst + row * BLOCK, padding, BLOCK)
        line, place = (line + 1, 0) if place + 1 == record.across else (line, place + 1)


def load_window(address: int, frame_address: int) -> int:
    """Unroll a window of a feature map into fractals."""
    record, frame = struct_at(address, WINDOW), struct_at(frame_address, FRAME)
    (rows, columns), turns = window_fractals(record), record.mode != Arrangement.ZZ
    pieces, square, turned = BITS[record.dtype] // 16 if turns else 1, frame.scratch, frame.scratch + 2 * FRACTAL
    for stripe in range((record.rows + 15) // 16):
        for i in range((record.blocks + pieces - 1) // pieces):
            for piece in range(pieces):
                target = square + piece * FRACTAL if turns else frame.dst + (stripe * columns + i) * FRACTAL
                _unroll(target, frame.src, record, stripe, i * pieces + piece)
            if not turns:
                continue
            if pieces == 1:
                transpose_fractal(turned, square, turned + FRACTAL)
            else:
                _turn_words(turned, square)
            for piece in range(pieces):
                j = stripe * pieces + piece
                row, column = (j, i) if record.mode == Arrangement.ZN else (i, j)
                if row < rows:
                    move(frame.dst + (row * columns + column) * FRACTAL, turned + piece * FRACTAL, FRACTAL)
    return 0


def transpose(address: int, frame_address: int) -> int:
    """Transpose dense matrices."""
    record, frame = struct_at(address, TRANSPOSE), struct_at(frame_address, FRAME)
    rows, columns, size = np.int64(record.rows), np.int64(record.columns), BITS[record.dtype] // 8
    for matrix in range(record.matrices):
        dst, src = frame.dst + matrix * rows * columns * size, frame.src + matrix * rows * columns * size
        if rows == 16 and columns == 16 and size == 2:  # the one shape that may be turned in place
            transpose_fractal(dst, src, frame.scratch)
            continue
        for row in range(rows):
            for column in range(columns):
                _move_element(dst + (column * rows + row) * size, src + (row * columns + column) * size, size)
    return 0


def transpose_blocks(address: int, frame_address: int) -> int:
    """Transpose 16 scattered blocks into 16 others, in each repeat."""
    record, frame = struct_at(address, BLOCKS), struct_at(frame_address, FRAME)
    size, source, turned = BITS[record.dtype] // 8, frame.scratch, frame.scratch + FRACTAL
    length = 16 if size == 1 else BLOCK
    for repeat in range(record.repeats):
        src = frame.src + repeat * record.src_repeat * BLOCK + (record.mode & 1) * (BLOCK - length)
        dst = frame.dst + repeat * record.dst_repeat * BLOCK + (record.mode >> 1 & 1) * (BLOCK - length)
        for i in range(16):
            move(source + i * BLOCK, src + block_offset(record, SRC, i), length)
        if size == 2:
            transpose_fractal(turned, source, turned + FRACTAL)
        else:
            for i in range(16):
                for j in range(length // size):
                    _move_element(turned + (16 * j + i) * size, source + i * BLOCK + j * size, size)
        for i in range(16):
            move(dst + block_offset(record, DST, i), turned + i * length, length)
    return 0


def brcb(address: int, frame_address: int) -> int:
    """Fill a block with each of 8 elements, in each repeat."""
    record, frame = struct_at(address, VECTOR), struct_at(frame_address, FRAME)
    bits = BITS[record.dtype]
    for repeat in range(record.repeats):
        move(frame.scratch, frame.src + repeat * bits, BLOCK)
        for block in range(8):
            word = spread(pointer(frame.scratch + block * bits // 8, np.uint32)[0], bits)
            _fill(frame.dst + (repeat * record.dst_repeat + block * record.dst_block) * BLOCK, word, BLOCK)
    return 0


@inline
def _move_element(dst: int, src: int, size: int) -> None:
    if size == 2:
        move(dst, src, 2)
    elif size == 4:
        move(dst, src, 4)
    else:
        move(dst, src, size)


@inline
def _is_chosen(record: Any, pattern: int, repeat: int, lane: int) -> bool:
    if not record.src1_view:
        return record.scalar >> np.uint64(lane & 63) & np.uint64(1) != 0
    return pointer(pattern + repeat * record.src1_repeat * BLOCK, np.uint8)[lane >> 3] >> (lane & 7) & 1 != 0


@inline
def _pack(record: Any, frame: Any) -> None:
    bits, written = BITS[record.dtype], 0
    for repeat in range(record.repeats):
        src = frame.src + repeat * record.src_repeat * BLOCK
        for lane in range(record.first):
            if _is_chosen(record, frame.src1, repeat, lane) and written + bits // 8 <= record.reach:
                _move_element(frame.dst + written, src + lane_offset(lane, bits, record.src_block), bits // 8)
                written += bits // 8


@inline
def _pieces(record: Any) -> tuple[int, int]:
    """How many offsets a repeat of a gather has, and the bytes that each fetches."""
    return (8, BLOCK) if record.mode == Gathering.BLOCKS else (lanes_of(record), BITS[record.dtype] // 8)


def gather(address: int, frame_address: int) -> int:
    """Fetch elements or blocks by their offsets, or pack the lanes whose bits are set."""
    record, frame = struct_at(address, VECTOR), struct_at(frame_address, FRAME)
    if record.mode == Gathering.PACKED:
        _pack(record, frame)
        return 0
    (count, size), offsets = _pieces(record), pointer(frame.src1, np.uint32)
    # The reach was validated, but a gather that overlaps its own offsets can change them.
    base, low, high = np.int64(np.uint32(record.scalar)), record.first, record.first + record.reach - size
    for repeat in range(record.repeats):
        dst = frame.dst + repeat * record.dst_repeat * BLOCK
        for i in range(min(count, lane_limit(record, repeat))):
            offset = offsets[repeat * count + i] + base if unmasked(record, i) else -1
            if low <= offset <= high:
                _move_element(dst + lane_offset(i, 8 * size, record.dst_block), frame.src + offset, size)
    return 0


def measure_gather(address: int, offsets_address: int) -> int:
    """Note in the record how far its offsets or its bits reach. Returns the low bits of all offsets, joined."""
    record, offsets = struct_at(address, VECTOR), pointer(offsets_address, np.uint32)
    count, size = _pieces(record)
    if record.mode == Gathering.PACKED:
        chosen = 0
        for repeat in range(record.repeats):
            for lane in range(record.first):
                chosen += _is_chosen(record, offsets_address, repeat, lane)
        record.reach = chosen * size
        return 0
    base, low, high, joined = np.int64(np.uint32(record.scalar)), 1 << 33, -1, 0
    for repeat in range(record.repeats):
        for i in range(min(count, lane_limit(record, repeat))):
            if unmasked(record, i):
                offset = offsets[repeat * count + i] + base
                low, high, joined = min(low, offset), max(high, offset), joined | offset
    record.first, record.reach = low, max(0, high + size - low)
    return joined % size
