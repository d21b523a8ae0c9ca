"""What one copy does to each byte. The copy is run, and the answer is read from the instruction that it became."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from npusim import asc
from npusim.check.faults import phrase
from npusim.isa.machine import BLOCK
from npusim.isa.records import COPY, Fill, Op
from npusim.kernels.arithmetic import align
from npusim.kernels.binding import bind
from npusim.messages.findings import Finding
from npusim.messages.writer import say
from npusim.runtime import Device, Run, output, placeholder, workspace

_FIRST_ROWS = 4  # shown, with the last and the first to leave its buffer


class Role(Enum):
    DATA = "copied"
    EXTRA = "copied, though outside the tile"
    LEFT = "left padding"
    RIGHT = "right padding"
    DUMMY = "dummy"
    DROPPED = "asked for, but not copied"
    DISCARDED = "rest of the block, discarded"
    SKIPPED = "not read"
    UNWRITTEN = "left unwritten"


class Span(NamedTuple):
    role: Role
    start: int
    end: int
    outside: bool = False
    """Whether it lies past the end of the buffer."""


class Side(NamedTuple):
    title: str
    rows: dict[str, list[Span]]
    """By label. A row runs to the start of the next, so it includes its gap."""


@dataclass(frozen=True)
class Copy:
    """A call to explain. Sizes are in bytes, and None stands for just enough."""

    text: str
    call: Callable[[Any, Any], None]
    """Of the destination and the source."""
    dtype: np.dtype
    into_ub: bool = True
    src_size: int | None = None
    dst_size: int | None = None
    row_bytes: int | None = None
    """What the caller wants of each row, where the call may move more or less."""
    pitches: tuple[float, int] | None = None
    """What the caller takes the rows' distance to be in the source and in the destination."""
    right_padding: int = 0


@dataclass(frozen=True)
class Explanation:
    text: str
    sides: tuple[Side, ...]
    """The source and the destination; none if the device refuses the call."""
    contents: dict[Role, str]
    """What each kind of padding holds."""
    notes: list[str]
    findings: list[Finding]
    later_findings: list[Finding]
    """The further ones if the whole of the destination then reaches an output."""


class _Move(NamedTuple):
    """The fields of a COPY record."""

    src: int = 0
    dst: int = 0
    rows: int = 1
    length: int = 0
    src_pitch: int = 0
    dst_pitch: int = 0
    left: int = 0
    right: int = 0
    fill: int = 0
    scalar: int = 0


@asc.jit
def copy_in(
    src: asc.GlobalAddress, result: asc.GlobalAddress, copy: asc.ConstExpr[Copy], size: int, stored: bool
) -> None:
    dst = asc.LocalTensor(src.dtype, asc.TPosition.VECIN, 0, size)
    copy.call(dst, bind(src))
    if stored:
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(bind(result), dst, size)


@asc.jit
def copy_out(dst: asc.GlobalAddress, contents: asc.GlobalAddress, copy: asc.ConstExpr[Copy], size: int) -> None:
    src = asc.LocalTensor(dst.dtype, asc.TPosition.VECOUT, 0, size)
    asc.data_copy(src, bind(contents), size)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    copy.call(bind(dst), src)


def explain(copy: Copy, chip: str | None = None) -> Explanation:
    device = Device(chip, timing=False, keep_going=True)
    capacity, itemsize = device.chip.memory["UB"], copy.dtype.itemsize

    def launch(src_size: int, dst_size: int, stored: bool = False) -> Run:
        gm_size, ub_size = (src_size, dst_size) if copy.into_ub else (dst_size, src_size)
        tensor = placeholder(gm_size // itemsize, copy.dtype)
        image = np.zeros(min(ub_size, capacity) // itemsize, copy.dtype)
        with device:
            if copy.into_ub:
                return copy_in[1](tensor, output(image) if stored else image, copy, ub_size // itemsize, stored)
            return copy_out[1](workspace(tensor), image, copy, ub_size // itemsize)  # gaps are drawn, not reported

    trial = launch(capacity, capacity)  # only for the call's record, which tells how much GM it needs
    if not trial.finished:
        return Explanation(copy.text, (), {}, [], [f for f in trial.findings if f.kind != "global-overrun"], [])
    move = _move_of(trial, skip=0 if copy.into_ub else 1)
    wanted = move.length if copy.row_bytes is None else copy.row_bytes
    data = [(Role.DATA, min(wanted, move.length)), (Role.EXTRA, move.length - wanted)]
    right = min(copy.right_padding, move.right) if move.fill != Fill.FIRST_ELEMENT else 0
    read = [*data, (Role.DROPPED, wanted - move.length)]
    read += [] if copy.into_ub else [(Role.DISCARDED, -max(wanted, move.length) % BLOCK)]
    written = [(Role.LEFT, move.left), *data, (Role.RIGHT, right), (Role.DUMMY, move.right - right)]

    src_size = _size(
        copy.src_size,
        move.src + (move.rows - 1) * move.src_pitch + max(wanted, move.length),
        itemsize if copy.into_ub else BLOCK,
    )
    dst_end = move.dst + (move.rows - 1) * move.dst_pitch + move.left + max(wanted, move.length) + move.right
    dst_size = _size(copy.dst_size, dst_end, BLOCK if copy.into_ub else itemsize)
    spaces = ("GM", "UB") if copy.into_ub else ("UB", "GM")
    sides = (
        Side(
            f"Source: {src_size:,} B of {spaces[0]}",
            _rows(move.src, move.rows, move.src_pitch, read, Role.SKIPPED, src_size),
        ),
        Side(
            f"Destination: {dst_size:,} B of {spaces[1]}",
            _rows(move.dst, move.rows, move.dst_pitch, written, Role.UNWRITTEN, dst_size),
        ),
    )
    findings = launch(src_size, dst_size).findings
    later = launch(src_size, dst_size, stored=True).findings if copy.into_ub else []
    # Their own fixes would name lines of the kernel above.
    later = [
        replace(f, fix=say(phrase("use-copied-bytes"), "pyasc"))
        for f in later
        if f.kind not in {known.kind for known in findings}
    ]
    return Explanation(copy.text, sides, _contents(move, copy.dtype), _notes(move, copy), findings, later)


def _move_of(run: Run, skip: int) -> _Move:
    """A call that moves nothing leaves no record."""
    records = run._stream.records().view(COPY.dtype)
    copies = records[records["op"] == Op.COPY][skip:]
    return _Move(*(int(copies[0][name]) for name in _Move._fields)) if len(copies) else _Move()


def _size(given: int | None, needed: int, unit: int) -> int:
    return align(needed if given is None else given, unit)


def _rows(
    first: int, count: int, pitch: int, parts: list[tuple[Role, int]], gap: Role, size: int
) -> dict[str, list[Span]]:
    parts = [(role, length) for role, length in parts if length > 0]
    touched = sum(length for _, length in parts)
    leaving = next((row for row in range(count) if first + row * pitch + touched > size), 0)
    rows, previous = {"before": [Span(gap, 0, first)]} if first else {}, -1
    for row in sorted({*range(min(count, _FIRST_ROWS)), leaving, count - 1}):
        if row > previous + 1:
            rows[f"{row - previous - 1:,} more after row {previous}"] = []
        spans, start, previous = [], first + row * pitch, row
        stop = min(start + pitch, size) if count > 1 else size
        for role, length in [*parts, (gap, stop - start - touched)]:
            end = start + length
            spans += [Span(role, start, min(end, size)), Span(role, max(start, size), end, outside=True)]
            start = end
        rows[f"row {row}"] = [span for span in spans if span.end > span.start]
    if count > 1 and (end := first + count * pitch) < size:
        rows["after"] = [Span(gap, end, size)]
    return rows


def _contents(move: _Move, dtype: np.dtype) -> dict[Role, str]:
    value = np.array([move.scalar], np.uint64).view(dtype)[0]
    held = {
        Fill.VALUE: str(value),
        Fill.FIRST_ELEMENT: "copies of the row's first element",
        Fill.UNDEFINED: "undefined",
    }
    return dict.fromkeys((Role.LEFT, Role.RIGHT, Role.DUMMY), held[Fill(move.fill)])


def _notes(move: _Move, copy: Copy) -> list[str]:
    if not move.length:
        return ["Nothing is moved."]
    if move.rows == 1:
        return [f"One row of {move.length:,} B."]
    apart = f"read {move.src_pitch:,} B apart and written {move.dst_pitch:,} B apart"
    notes = [f"{move.rows:,} rows of {move.length:,} B, {apart}."]
    source, target = copy.pitches or (move.src_pitch, move.dst_pitch)
    if source != move.src_pitch:
        notes.append(f"The mask's rows are {source:,.10g} B apart, so all but the first come from the wrong place.")
    if target != move.dst_pitch:
        notes.append(f"The loader declares rows {target:,} B apart, so all but the first land in the wrong place.")
    return notes
