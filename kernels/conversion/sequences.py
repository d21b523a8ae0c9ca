"""Between the attention layouts, padded, packed or paged: tiles pass through UB by two strided copies."""

from collections.abc import Mapping
from itertools import accumulate
from typing import Any

import numpy as np

from npusim import asc
from npusim.asc.language.core.struct import Field, Struct, StructField
from npusim.kernels.arithmetic import align, ceil_div, larger, smaller
from npusim.kernels.binding import bind
from npusim.kernels.conversion.rows import BLOCK, flat_bytes, load_rows, store_rows
from npusim.layouts.formats import PACKED, spelling, strides
from npusim.layouts.lengths import plain_lengths
from npusim.layouts.paging import pages_of
from npusim.layouts.sequences import as_bsnd, lengths_in
from npusim.runtime import current_device, output, workspace

LEAST_TILE, LARGEST_TILE = 4 << 10, 32 << 10  # bytes
LOADED, STORED = asc.HardEvent.MTE2_MTE3, asc.HardEvent.MTE3_MTE2


class Side(Struct):
    """Where one tensor's rows lie, in bytes."""

    batch = Field(asc.int64)  # or from page to page
    head = Field(asc.int64)
    row = Field(asc.int64)
    packed = Field(asc.int32)
    page_size = Field(asc.int32)  # 0 if it is not paged


class SequenceTiling(Struct):
    src = StructField(Side, Side(batch=0, head=0, row=0, packed=0, page_size=0))
    dst = StructField(Side, src.default)
    batch = Field(asc.int32)
    heads = Field(asc.int32)
    width = Field(asc.int64)  # bytes of one head of one token
    padded_rows = Field(asc.int32)  # shorter sequences are filled up to this with zeros
    table_pitch = Field(asc.int32)
    tile_rows = Field(asc.int32)  # divides the page size
    tile_width = Field(asc.int32)


@asc.jit
def locate(side: Side, table: asc.GlobalTensor, sequence: int, first_token: int, head: int, row: int) -> int:
    """The offset of one row. `table` lists the pages of its sequence."""
    if side.page_size > 0:
        offset = side.batch * table.get_value(row // side.page_size) + side.row * (row % side.page_size)
    elif side.packed == 1:
        offset = side.row * (first_token + row)
    else:
        offset = side.batch * sequence + side.row * row
    return offset + side.head * head


@asc.jit  # npusim: ignore[portability]
def move_sequences(
    src: asc.GlobalAddress,
    dst: asc.GlobalAddress,
    starts: asc.GlobalAddress,
    page_table: asc.GlobalAddress,
    tiling: SequenceTiling,
) -> None:
    src_gm, dst_gm, starts_gm, table_gm = bind(src), bind(dst), bind(starts), bind(page_table)
    pitch = align(tiling.tile_width, BLOCK)
    tile_bytes = tiling.tile_rows * pitch
    pipe = asc.TPipe()
    tile_buffer, zero_buffer = asc.TBuf(asc.TPosition.VECCALC), asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(tile_buffer, 2 * tile_bytes)
    pipe.init_buffer(zero_buffer, tile_bytes if tiling.padded_rows > 0 else BLOCK)
    tiles, zeros = tile_buffer.get(asc.uint8), zero_buffer.get(asc.uint8)
    if tiling.padded_rows > 0:
        asc.duplicate(zeros.reinterpret_cast(asc.uint16), 0, tile_bytes // 2)
        asc.set_flag(asc.HardEvent.V_MTE3, 0)
        asc.wait_flag(asc.HardEvent.V_MTE3, 0)
    asc.set_flag(STORED, 0)
    asc.set_flag(STORED, 1)

    # Tiles are dealt to the cores in turn, and the turn carries over from one sequence to the next.
    cores, turn, slot = asc.get_block_num(), asc.get_block_idx(), asc.number(0, asc.int32)
    across = asc.number(ceil_div(tiling.width, tiling.tile_width), asc.int32)
    end = starts_gm.get_value(0)
    for sequence in range(tiling.batch):
        first, end = end, starts_gm.get_value(sequence + 1)
        rows = larger(end - first, tiling.padded_rows)
        count = ceil_div(rows, tiling.tile_rows) * tiling.heads * across
        pages = table_gm[sequence * tiling.table_pitch :]
        for tile in range(turn, count, cores):
            column = asc.number(tile % across, asc.int64) * tiling.tile_width
            head, row = tile // across % tiling.heads, tile // across // tiling.heads * tiling.tile_rows
            width = asc.number(smaller(tiling.width - column, tiling.tile_width), asc.int32)
            height = smaller(rows - row, tiling.tile_rows)
            tokens = smaller(larger(end - first - row, 0), height)
            target = dst_gm[locate(tiling.dst, pages, sequence, first, head, row) + column :]
            if tokens > 0:
                source = src_gm[locate(tiling.src, pages, sequence, first, head, row) + column :]
                asc.wait_flag(STORED, slot)
                load_rows(tiles[slot * tile_bytes :], source, tokens, width, pitch, tiling.src.row)
                asc.set_flag(LOADED, slot)
                asc.wait_flag(LOADED, slot)
                store_rows(target, tiles[slot * tile_bytes :], tokens, width, pitch, tiling.dst.row)
                asc.set_flag(STORED, slot)
                slot = 1 - slot
            if tokens < height:
                padding = target[tiling.dst.row * tokens :]
                store_rows(padding, zeros, height - tokens, width, pitch, tiling.dst.row)
        turn = (turn + cores - count % cores) % cores

    asc.wait_flag(STORED, 0)
    asc.wait_flag(STORED, 1)


def convert_sequences(src: np.ndarray, dst: np.ndarray, old: str, new: str, options: Mapping[str, Any]) -> None:
    """Fill `dst`. A page pool must come zeroed, since only the slots of tokens are written."""
    page_layout = spelling(options.get("page_layout") or "BNSD")
    names = [page_layout if name == "PAGED" else name for name in (old, new)]
    source = as_bsnd(src, names[0], options.get("heads") or (1 if "H" in names[0] else None))
    target = as_bsnd(dst, names[1], source.shape[2])
    given, table = (options.get("seq_lens"), options.get("cu_seq_lens")), options.get("page_table")
    if old == "PAGED":
        lengths = plain_lengths(*given, batch=None if table is None else len(table)) or []
    elif new == "PAGED" or (old in PACKED) != (new in PACKED):
        lengths = lengths_in(source, old, *given)
    else:
        lengths = [source.shape[1]] * len(source)
    page_size = source.shape[1] if old == "PAGED" else target.shape[1] if new == "PAGED" else 0
    table = pages_of(table, lengths, page_size)[0] if page_size else np.zeros((1, 0))
    sides = _side(source, names[0], old == "PAGED"), _side(target, names[1], new == "PAGED")

    heads, width = source.shape[2], source.shape[3] * src.itemsize
    if not {"BNSD", "NTD"} & set(names):  # a token's heads lie together on both sides, so they move as one
        heads, width = 1, heads * width
    rows = max(lengths, default=0) if new in (*PACKED, "PAGED") else target.shape[1]
    cores = current_device().chip.vector_cores
    budget = min(max(dst.nbytes // cores // BLOCK * BLOCK, LEAST_TILE), LARGEST_TILE)
    tile_width = min(width, budget)
    most_rows = max(1, min(rows, budget // align(tile_width, BLOCK)))
    tile_rows = next(count for count in range(most_rows, 0, -1) if page_size % count == 0)
    tiling = SequenceTiling(
        src=sides[0],
        dst=sides[1],
        batch=len(lengths),
        heads=heads,
        width=width,
        padded_rows=rows if new not in (*PACKED, "PAGED") and min(lengths) < rows else 0,
        table_pitch=table.shape[1],
        tile_rows=tile_rows,
        tile_width=tile_width,
    )
    tiles = (
        sum(-(-max(length, tiling.padded_rows) // tile_rows) for length in lengths) * heads * -(-width // tile_width)
    )
    starts = np.array([0, *accumulate(lengths)], np.int32)
    result = (workspace if new == "PAGED" else output)(flat_bytes(dst))
    move_sequences[max(1, min(cores, tiles))](flat_bytes(src), result, starts, table.astype(np.int32), tiling)


def _side(bsnd: np.ndarray, name: str, paged: bool) -> Side:
    batch, seq, heads, head_dim = bsnd.shape
    step = strides(name, batch=batch, seq=seq, heads=heads, head_dim=head_dim * bsnd.itemsize)
    return Side(**step._asdict(), packed=int(name in PACKED), page_size=seq * paged)
