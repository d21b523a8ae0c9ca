"""Which source bytes went into given bytes of a record's result: each instruction's addressing, run backwards."""

from collections.abc import Callable
from typing import Any

import numpy as np

from npusim.isa import records
from npusim.isa.footprint import square_fractals
from npusim.isa.machine import BITS, BLOCK, FRACTAL, INDEX_SHARE, REPEAT
from npusim.isa.records import AUX, DST, SRC, SRC1, Function, Initial, Op, Reduction, Selection
from npusim.isa.traits import READS_DESTINATION

PADDING = -1  # in place of an operand: these bytes of the result come from no source
Sources = dict[int, np.ndarray]
"""Byte addresses, by operand."""


def pieces(access: Any) -> np.ndarray:
    """Where each contiguous piece of an access starts, in its order."""
    outer = np.arange(access["outer_count"])[:, None] * access["outer_stride"]
    return (access["address"] + outer + np.arange(access["count"]) * access["stride"]).ravel()


def locate(starts: np.ndarray, size: int, addresses: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which addresses lie in a piece of `size` bytes; and for those, the last such piece and the offset in it."""
    order = np.argsort(starts, kind="stable")
    piece = order[np.searchsorted(starts[order], addresses, "right") - 1]
    offset = addresses - starts[piece]
    inside = (offset >= 0) & (offset < size)
    return inside, piece[inside], offset[inside]


def whole(starts: np.ndarray, size: int) -> np.ndarray:
    """The address of every byte of the elements that start here."""
    return (np.ravel(starts)[:, None] + np.arange(size)).ravel()


def _grid(*sizes: int) -> np.ndarray:
    return np.indices(sizes).reshape(len(sizes), -1)


def _bytes(dtype: int) -> int:
    return max(int(BITS[dtype]) // 8, 1)


def _fields(record: Any, form: records.Form) -> dict[str, int]:
    return dict(zip(form.offsets, record.view(form.dtype).item(), strict=True))


def _copy(record: Any, addresses: np.ndarray) -> Sources:
    f, widens = _fields(record, records.COPY), record["function"] == Function.CAST
    width = f["left"] + f["length"] * (1 + widens) + f["right"]
    _, row, offset = locate(f["dst"] + np.arange(f["rows"]) * f["dst_pitch"], width, addresses)
    offset = (offset - f["left"]) // (1 + widens)
    data = (offset >= 0) & (offset < f["length"])
    old = addresses[: 0 if widens or record["function"] == Function.MOVE else None]
    return {SRC: (f["src"] + row * f["src_pitch"] + offset)[data], DST: old, PADDING: addresses[~data]}


def _nd2nz(record: Any, addresses: np.ndarray) -> Sources:
    f = _fields(record, records.ND2NZ)
    matrix, row, block = _grid(f["matrices"], f["rows"], -(-f["length"] // BLOCK))
    starts = f["dst"] + matrix * f["dst_matrix"] + row * f["dst_pitch"] + block * f["dst_column"]
    _, i, offset = locate(starts, BLOCK, addresses)
    column = block[i] * BLOCK + offset
    return {SRC: (f["src"] + matrix[i] * f["src_matrix"] + row[i] * f["src_pitch"] + column)[column < f["length"]]}


def _load_transposed(record: Any, addresses: np.ndarray) -> Sources:
    f, bits = _fields(record, records.LOAD_TRANSPOSED), int(BITS[record["dtype"]])
    square, piece = _grid(f["squares"], square_fractals.py_func(bits))
    _, i, offset = locate(f["dst"] + square * f["dst_pitch"] + piece * f["dst_piece"], FRACTAL, addresses)
    side = max(16, 256 // bits)
    places = np.arange(side * side).reshape(side, side)  # of each element of a square, by row and column
    if bits == 32:
        places = np.hstack(list(places.reshape(2, 16, 8)))
    sources = places.T.ravel()[np.argsort(places.ravel())]
    element = sources[(piece[i] * FRACTAL + offset) * 8 // bits]
    return {SRC: whole(f["src"] + square[i] * f["src_pitch"] + element * bits // 8, _bytes(f["dtype"]))}


def _mmad(record: Any, addresses: np.ndarray) -> Sources:
    f = _fields(record, records.MMAD)
    m1, n1, k = -(-f["m"] // 16), -(-f["n"] // 16), np.arange(-(-f["k"] * int(BITS[f["src_dtype"]]) // 8))
    group, element = np.divmod((addresses - f["dst"]) // 4, 256 * m1)
    row, column = element // 16, 16 * group + element % 16
    valid = (row < f["m"]) & (column < f["n"])
    rows, columns = np.unique(row[valid])[:, None], np.unique(column[valid])[:, None]
    along = k if f["m"] == 1 else k // BLOCK * FRACTAL + k % BLOCK
    packed = f["function"] == Function.SPARSE
    depth = k[: len(k) // 2] if packed else k
    in_b = (columns * BLOCK + depth // BLOCK * n1 * FRACTAL + depth % BLOCK).ravel()
    bias = whole(f["aux"] + 4 * columns, 4 * (f["mode"] == Initial.BIAS))
    return {
        SRC: (f["src"] + rows // 16 * f["a_fractals"] * FRACTAL + rows % 16 * BLOCK + along).ravel(),
        SRC1: f["src1"] + in_b,
        AUX: f["aux"] + in_b // INDEX_SHARE if packed else bias,
        DST: addresses[valid & (f["mode"] == Initial.DESTINATION)],
        PADDING: addresses[~valid],
    }


def _fixpipe(record: Any, addresses: np.ndarray) -> Sources:
    f, size = _fields(record, records.FIXPIPE), _bytes(record["dtype"])
    matrix, row, column = _grid(f["matrices"], f["rows"], f["columns"])
    group, within = np.divmod(column, f["group"])
    pitch = np.where(group < f["columns"] // f["group"], f["dst_pitch"], f["columns"] % f["group"] * size)
    starts = f["dst"] + matrix * f["dst_matrix"] + group * f["dst_group"] + row * pitch + within * size
    i = np.unique(locate(starts, size, addresses)[1])
    source = (
        f["src"] + matrix[i] * f["src_matrix"] + (column[i] // 16 * f["src_rows"] + row[i]) * 64 + column[i] % 16 * 4
    )
    return {
        SRC: whole(source, 4),
        AUX: whole(f["aux"] + 8 * column[i], 8 * bool(f["aux_view"])),
        DST: addresses[: 0 if f["function"] == Function.MOVE else None],
    }


def _vector(record: Any, addresses: np.ndarray) -> Sources:
    f = _fields(record, records.VECTOR)
    bits, src_bits, size = int(BITS[f["dtype"]]), int(BITS[f["src_dtype"]]), _bytes(f["dtype"])
    lanes, mask = REPEAT * 8 // max(bits, src_bits, 16), f["mask_high"] << 64 | f["mask_low"]
    repeat, lane = _grid(f["repeats"], lanes)
    active = np.array([mask >> i & 1 for i in range(lanes)], bool)[lane]
    active &= (repeat < f["repeats"] - 1) | (lane < (f["tail"] or lanes))
    repeat, lane = repeat[active], lane[active]

    def place(name: str, width: int) -> np.ndarray:
        block, byte = np.divmod(lane * width // 8, BLOCK)
        return f[name] + (repeat * f[f"{name}_repeat"] + block * f[f"{name}_block"]) * BLOCK + byte

    results = place("dst", bits)
    if f["op"] == Op.COMPARE:
        results, size = f["dst"] + (repeat * lanes + lane) // 8, 1
    elif f["op"] == Op.REDUCE:
        group = {Reduction.BLOCK: lanes // 8, Reduction.PAIR: 2}.get(Reduction(f["mode"]), lanes)
        size = 4 if f["mode"] == Reduction.INDEX else size * (1 + (f["mode"] <= Reduction.INDEX_VALUE))
        slot = repeat * f["dst_repeat"] * (lanes // group) + lane // group
        results = f["dst"] + slot * size * (f["mode"] != Reduction.TOTAL)
    used = np.isin(results, results[locate(results, size, addresses)[1]])
    repeat, lane = repeat[used], lane[used]
    sources = {
        operand: whole(place(name, src_bits), _bytes(f["src_dtype"]))
        for operand, name in ((SRC, "src"), (SRC1, "src1"))
        if f[f"{name}_view"]
    }
    if f["aux_view"]:
        sources[AUX] = f["aux"] + (repeat * lanes * (f["mode"] == Selection.ADVANCING) + lane) // 8
    return sources | ({DST: addresses} if READS_DESTINATION[f["function"]] else {})


def _brcb(record: Any, addresses: np.ndarray) -> Sources:
    f, size = _fields(record, records.VECTOR), _bytes(record["dtype"])
    repeat, block = _grid(f["repeats"], 8)
    _, i, _ = locate(f["dst"] + (repeat * f["dst_repeat"] + block * f["dst_block"]) * BLOCK, BLOCK, addresses)
    return {SRC: whole(f["src"] + i * size, size)}


_INVERSES: dict[int, Callable[[Any, np.ndarray], Sources]] = {
    Op.COPY: _copy,
    Op.ND2NZ: _nd2nz,
    Op.LOAD_TRANSPOSED: _load_transposed,
    Op.MMAD: _mmad,
    Op.FIXPIPE: _fixpipe,
    **dict.fromkeys((Op.VECTOR, Op.COMPARE, Op.REDUCE), _vector),
    Op.BRCB: _brcb,
}


def sources(record: Any, accesses: np.ndarray, addresses: np.ndarray) -> Sources:
    """For an instruction with no inverse here, all that it reads."""
    if inverse := _INVERSES.get(record["op"]):
        found = inverse(record, addresses)
    else:
        reads = accesses[accesses["write"] == 0]
        found = {
            operand: np.concatenate([whole(pieces(a), a["length"]) for a in reads[reads["operand"] == operand]])
            for operand in set(reads["operand"].tolist())
        }
    return {operand: np.unique(part) for operand, part in found.items() if len(part)}
