"""Fractal tiles as ordinary matrices. A tensor has no shape, so we take it from the instructions that filled it."""

from typing import NamedTuple

import numpy as np

from npusim.asc.python.core import PythonCore
from npusim.check import lineage, naming, provenance
from npusim.check.provenance import Link
from npusim.isa import footprint, records
from npusim.isa.machine import BITS, BLOCK, FRACTAL, Space
from npusim.isa.records import SRC, Arrangement, Op
from npusim.isa.traits import IS_SYNC
from npusim.lowering import contents
from npusim.lowering.tensors import Tensor

ORDERS = {Space.L1: "NZ", Space.L0A: "ZZ", Space.L0B: "ZN", Space.L0C: "NZ"}


class Tile(NamedTuple):
    """The shape of a matrix that is stored in fractals."""

    rows: int
    columns: int
    pitch: int = 0
    """In NZ, the rows from one group of columns to the next; 0 for as few whole fractals as hold `rows`."""

    def positions(self, tensor: Tensor) -> np.ndarray:
        """For each element of the matrix, its index in the tensor."""
        (row, column), c0 = np.ogrid[: self.rows, : self.columns], _c0(tensor)
        if tensor.space == Space.L0A:
            return ((row // 16 * -(-self.columns // c0) + column // c0) * 16 + row % 16) * c0 + column % c0
        if tensor.space == Space.L0B:
            return (row // c0 * -(-self.columns // 16) * 16 + column) * c0 + row % c0
        return (column // c0 * (self.pitch or -(-self.rows // 16) * 16) + row) * c0 + column % c0


def _c0(tensor: Tensor) -> int:
    return 16 if tensor.space == Space.L0C else BLOCK * 8 // tensor.dtype.bitwidth


def tile_of(core: PythonCore, tensor: Tensor) -> Tile | None:
    """None where the tensor is not in fractals, or its writers do not tell."""
    if tensor.space not in ORDERS:
        return None
    stream, end = core.launch.stream, tensor.address + contents.size(tensor) * tensor.dtype.bitwidth // 8
    walk = provenance.Walk(stream, tensor.view, core.id, np.arange(tensor.address, end, BLOCK), len(stream))
    links = [link for link in walk if not IS_SYNC[link.record["op"]]]
    if not links:
        return None
    tile = _stacked(tensor, links) if ORDERS[tensor.space] == "NZ" else _loaded(core, tensor, links)
    return tile if tile and tile.positions(tensor)[-1, -1] < contents.room(tensor) else None


def _strips(link: Link) -> Tile | None:
    """The matrix that a record wrote in NZ."""
    op, bits = link.record["op"], int(BITS[link.record["dtype"]])
    if op == Op.MMAD:
        m, n = link.record.view(records.MMAD.dtype)[["m", "n"]].item()
        return Tile(m, n, -(-m // 16) * 16)
    if op == Op.ND2NZ and (copy := link.record.view(records.ND2NZ.dtype))["dst_pitch"] == BLOCK:
        rows, length, step = copy[["rows", "length", "dst_column"]].item()
        return Tile(rows, length * 8 // bits, step // BLOCK if length > BLOCK else max(step // BLOCK, rows))
    if op == Op.FIXPIPE and (fixpipe := link.record.view(records.FIXPIPE.dtype))["group"] * bits == BLOCK * 8:
        rows, columns, step = fixpipe[["rows", "columns", "dst_group"]].item()
        return Tile(rows, columns, step // BLOCK)
    return None


def _stacked(tensor: Tensor, links: list[Link]) -> Tile | None:
    """In L1 and L0C: the matrix around all the parts that have the pitch of the latest."""
    parts = [(int(link.record["dst"]), part) for link in links if (part := _strips(link)) and part.pitch]
    if not parts:
        return None
    rows, columns, pitch, c0 = 0, 0, parts[0][1].pitch, _c0(tensor)
    for address, part in parts:
        if part.pitch == pitch:
            line = (address - tensor.address) * 8 // tensor.dtype.bitwidth // c0
            group, row = divmod(line, pitch) if line >= 0 else (-(-line // pitch), -(-line % pitch))  # < 0: a slice
            rows, columns = max(rows, row + part.rows), max(columns, group * c0 + part.columns)
    return Tile(rows, columns, pitch) if rows > 0 and columns > 0 else None


def _loaded(core: PythonCore, tensor: Tensor, links: list[Link]) -> Tile | None:
    """In L0A and L0B: as a later Mmad has read it, or else as large as the part of a tile in L1 that was loaded."""
    stream, latest, left = core.launch.stream, links[0], tensor.space == Space.L0A
    later = stream.records()[latest.number :].view(records.MMAD.dtype)
    uses = (later["op"] == Op.MMAD) & (later["core"] == core.id) & (later["src" if left else "src1"] == tensor.address)
    if uses.any():
        m, n, k = later[uses][-1][["m", "n", "k"]].item()
        k //= 2 if not left and later[uses][-1]["function"] == records.Function.SPARSE else 1
        return Tile(k, n) if not left else Tile(m, k) if m > 1 else None  # a single row is not in fractals
    if latest.record["op"] == Op.LOAD_WINDOW:
        window = latest.record.view(records.WINDOW.dtype)
        shape = int(window["rows"]), int(window["blocks"]) * _c0(tensor)
        return Tile(*shape[:: -1 if window["mode"] == Arrangement.ZZ_TRANSPOSED else 1])
    source = naming.view_of(stream, latest.record, SRC)
    if source.buffer.space != Space.L1:
        return None
    # Of the loads whose bytes are still here, those from the same place have made this tile.
    loads = [link for link in links if link.record[["op", "src_view"]] == latest.record[["op", "src_view"]]]
    reads = [a for link in loads for a in footprint.accesses(stream.records(), link.number) if not a["write"]]
    fractals = np.concatenate(
        [(lineage.pieces(a)[:, None] + np.arange(0, a["length"], FRACTAL)).ravel() for a in reads]
    )
    filler = provenance.last_writer(stream, source, core.id, int(latest.record["src"]), latest.number)
    if not (filler and (whole := _strips(filler)) and whole.pitch):
        return None
    groups, rows = np.divmod((fractals - filler.record["dst"]) // BLOCK, whole.pitch)
    shape = len(np.unique(rows)) * 16, len(np.unique(groups)) * _c0(tensor)
    # A plain load takes A as it is in L1, but B from its transpose.
    return Tile(*shape[:: 1 if left != (latest.record["op"] == Op.LOAD_TRANSPOSED) else -1])
