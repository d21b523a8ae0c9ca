"""Copy plans: the DataCopy or DataCopyPad calls that move one tile between GM and the Unified Buffer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from npusim.errors import InputError
from npusim.layouts.arrays import is_nibble, parse_dtype
from npusim.layouts.formats import BLOCK_BYTES, PACKED, spelling, strides
from npusim.layouts.lengths import positive, whole_numbers
from npusim.layouts.sequences import as_bsnd

MAX_COUNT = 4095  # blockCount
MAX_BLOCKS = 2**16 - 1  # a length or gap of DataCopyParams
MAX_GAP_BYTES = 2**32 - 1  # the GM gap of DataCopyExtParams
_UB_BYTES = 192 * 1024
_C_TYPES = {"float16": "half", "float32": "float", "float64": "double"}


class Call(NamedTuple):
    """One instruction. DataCopy counts `block_len` and `gm_gap` in 32-byte blocks, DataCopyPad in bytes."""

    instruction: str
    gm_offset: int  # elements
    ub_offset: int  # elements
    block_count: int
    block_len: int
    gm_gap: int


@dataclass(frozen=True)
class CopyPlan:
    """Row r of the tile lies at `gm_offset + r * gm_pitch` in GM and at `r * ub_pitch` in UB, all in elements."""

    direction: str
    dtype: np.dtype
    rows: int
    columns: int
    gm_offset: int
    gm_pitch: int
    ub_pitch: int
    calls: tuple[Call, ...]
    reasons: tuple[str, ...]

    @property
    def data_bytes(self) -> int:
        """Those of the tile's elements, without padding."""
        return self.rows * self.columns * self.dtype.itemsize

    @property
    def ub_bytes(self) -> int:
        """What the tile takes in UB, with each row padded to its pitch."""
        return self.rows * self.ub_pitch * self.dtype.itemsize

    @property
    def waste(self) -> float:
        """The share of the tile's UB bytes that is padding."""
        return 1 - self.data_bytes / self.ub_bytes

    @property
    def element(self) -> str:
        """The tensors' type in the printed calls. The chip has no bool or fp8 tensors: those move as bytes."""
        return "uint8" if self.dtype.itemsize == 1 and self.dtype.kind != "i" else self.dtype.name

    def pyasc(self) -> str:
        """The calls, for a GlobalTensor `gm` and a LocalTensor `ub`."""
        lines = []
        for call in self.calls:
            operands, fields = self._arguments(call, "{}[{}:]")
            if call.instruction == "DataCopy":
                lines.append(f"asc.data_copy({operands}, asc.DataCopyParams({fields}))")
            else:
                pad = ", asc.DataCopyPadExtParams(ub.dtype, False, 0, 0, 0)" if self.direction == "in" else ""
                lines.append(f"asc.data_copy_pad({operands}, asc.DataCopyExtParams({fields}, 0){pad})")
        return "\n".join(lines)

    def ascend_c(self) -> str:
        """The calls, for a GlobalTensor `gm` and a LocalTensor `ub`, in namespace AscendC."""
        element, lines = _C_TYPES.get(self.element, f"{self.element}_t"), []
        for call in self.calls:
            operands, fields = self._arguments(call, "{}[{}]")
            if call.instruction == "DataCopy":
                lines.append(f"DataCopy({operands}, DataCopyParams{{{fields}}});")
            else:
                pad = f", DataCopyPadExtParams<{element}>{{false, 0, 0, 0}}" if self.direction == "in" else ""
                lines.append(f"DataCopyPad({operands}, DataCopyExtParams{{{fields}, 0}}{pad});")
        return "\n".join(lines)

    def _arguments(self, call: Call, indexed: str) -> tuple[str, str]:
        gm, ub = (indexed.format(name, at) if at else name for name, at in (("gm", call[1]), ("ub", call[2])))
        if self.direction == "in":
            return f"{ub}, {gm}", f"{call.block_count}, {call.block_len}, {call.gm_gap}, 0"
        return f"{gm}, {ub}", f"{call.block_count}, {call.block_len}, 0, {call.gm_gap}"


def plan_copy(
    layout: str | int,
    shape: Sequence[int],
    tile: Sequence[int],
    dtype: Any = "fp16",
    *,
    heads: int | None = None,
    batch: int = 0,
    head: int = 0,
    row: int = 0,
    column: int = 0,
    direction: str = "in",
) -> CopyPlan:
    """The calls that move `tile`, (rows, columns) of one head, "in" to UB or "out" to GM.

    `layout` is an attention layout, or ND for a plain matrix. The tile starts at `batch`, `head`, `row` and `column`,
    and is cut where the tensor ends. In UB each row starts on a 32-byte block.
    """
    dtype, direction = parse_dtype(dtype), str(direction).lower()
    if is_nibble(dtype) or dtype.kind == "c" or dtype.itemsize > 8:
        raise InputError(f"copies move types of 8 to 64 bits, not {dtype}")
    if direction not in ("in", "out"):
        raise InputError(f"direction is in (GM to UB) or out (UB to GM), not {direction!r}")
    shape, tile = whole_numbers(shape, "shape"), whole_numbers(tile, "tile")
    if len(tile) != 2:
        raise InputError(f"a tile is rows and columns, not {tuple(tile)}")
    if str(layout).strip().upper() == "ND":
        if len(shape) != 2:
            raise InputError(f"ND is a matrix here, with 2 axes, not shape {tuple(shape)}")
        layout, shape = "BNSD", [1, 1, *shape]
    name = spelling(layout)
    if np.prod(shape, dtype=float) * dtype.itemsize >= 2**62:
        raise InputError(f"no memory holds a tensor of shape {tuple(shape)}")
    sizes = as_bsnd(np.broadcast_to(False, shape), name, heads).shape
    corner = whole_numbers([batch, row, head, column], "the tile's corner")
    for axis, start, size in zip(("batch", "row", "head", "column"), corner, sizes, strict=True):
        if start >= size:
            hint = "; in a packed layout, row counts tokens" if axis == "batch" and name in PACKED else ""
            raise InputError(f"the tile starts at {axis} {start}, but the tensor has {size}{hint}")
    step = strides(name, batch=sizes[0], seq=sizes[1], heads=sizes[2], head_dim=sizes[3])
    rows = min(positive(tile[0], "a tile's rows"), sizes[1] - row)
    columns = min(positive(tile[1], "a tile's columns"), sizes[3] - column)
    offset = batch * step.batch + head * step.head + row * step.row + column
    reasons = [f"The tensor ends inside the tile, which leaves {rows} x {columns}."] * ([rows, columns] != tile)
    ub_pitch = -(-columns * dtype.itemsize // BLOCK_BYTES) * BLOCK_BYTES // dtype.itemsize
    if (needed := rows * ub_pitch * dtype.itemsize) > _UB_BYTES:
        raise InputError(f"a {rows} x {columns} tile of {dtype} takes {needed:,} bytes, but UB has {_UB_BYTES:,}")
    calls = _calls(rows, columns, offset, step.row, ub_pitch, dtype.itemsize, reasons)
    return CopyPlan(direction, dtype, rows, columns, offset, step.row, ub_pitch, calls, tuple(reasons))


def _calls(
    rows: int, columns: int, offset: int, gm_pitch: int, ub_pitch: int, itemsize: int, reasons: list[str]
) -> tuple[Call, ...]:
    """Whatever fits UB fits blockLen, so only the count and the gap can overflow."""
    length, gap = columns * itemsize, (gm_pitch - columns) * itemsize if rows > 1 else 0
    instruction, unit, most = "DataCopyPad", 1, MAX_COUNT
    if length % BLOCK_BYTES:
        reasons.append(f"A row of {length} bytes is not whole 32-byte blocks, so it takes DataCopyPad.")
    elif gap % BLOCK_BYTES:
        reasons.append(f"The gap of {gap} bytes between rows is not whole 32-byte blocks, so it takes DataCopyPad.")
    elif gap // BLOCK_BYTES > MAX_BLOCKS:
        reasons.append(f"A gap of {gap // BLOCK_BYTES:,} blocks overflows DataCopy's 16 bits; DataCopyPad has 32.")
    elif gap == 0:
        reasons.append("The rows are adjacent and fill whole blocks, so they move as one piece.")
        return (Call("DataCopy", offset, 0, 1, rows * length // BLOCK_BYTES, 0),)
    else:
        reasons.append("Rows and gaps are whole 32-byte blocks, so DataCopy will do.")
        instruction, unit = "DataCopy", BLOCK_BYTES
    if gap > MAX_GAP_BYTES:
        reasons.append(f"A gap of {gap:,} bytes overflows even 32 bits, so each row is a call.")
        most, gap = 1, 0
    elif rows > MAX_COUNT:
        reasons.append(f"One call moves at most {MAX_COUNT:,} rows.")
    return tuple(
        Call(instruction, offset + r * gm_pitch, r * ub_pitch, min(most, rows - r), length // unit, gap // unit)
        for r in range(0, rows, most)
    )
