"""A copy of a stream that is changed as a mended kernel would be, only to be timed: its values would be wrong."""

import functools
from typing import Any, NamedTuple

import numpy as np

from npusim.isa import records as forms
from npusim.isa.machine import BITS, BLOCK, PIPES, REPEAT, SPACES, Space
from npusim.isa.records import Op
from npusim.isa.stream import Stream
from npusim.isa.traits import IS_BANKED, IS_SYNC
from npusim.timing.model import Model
from npusim.timing.state import LINE, Kind
from npusim.timing.timeline import Timeline

IN_LOOP = 0.4  # a call is in another's loop if it runs this often for each of that one's; a ping or a pong has 0.5
ALL_LANES = np.iinfo(np.uint64).max


class PartOfStream(Stream):
    """Other records, on the first cores of a stream and with its tables."""

    def __init__(self, whole: Stream, records: np.ndarray, cores: int) -> None:
        self.cores, self.language, self.sites = whole.cores[:cores], whole.language, whole.sites
        self.buffers, self.views = whole.buffers, whole.views
        self._records, self.count = records, len(records)


def take(records: np.ndarray, which: np.ndarray) -> np.ndarray:
    """A copy of some records, with the bytes that lie outside the fields of their dtype."""
    return records.view(f"V{forms.SIZE}")[which].view(forms.ANY.dtype)


def numbered(*columns: np.ndarray) -> np.ndarray:
    """For each row, a small number that it shares with the rows that are equal to it."""
    numbers = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        low = int(column.min(initial=0))
        numbers = numbers * (int(column.max(initial=0)) - low + 1) + column - low
        if numbers.max(initial=0) >> 22:
            numbers = np.unique(numbers, return_inverse=True)[1]
    return numbers


def previous(groups: np.ndarray) -> np.ndarray:
    """For each element, the index of the one before it in its group, or -1."""
    order, before = np.argsort(groups, kind="stable"), np.full(len(groups), -1)
    before[order[1:]] = np.where(groups[order[1:]] == groups[order[:-1]], order[:-1], -1)
    return before


class Rows(NamedTuple):
    """How each record lies in GM, in bytes. `size` is 0 for one that moves no rows to or from there."""

    size: np.ndarray
    length: np.ndarray
    """Of a row. The rows of a plain copy are one if they adjoin."""
    pitch: np.ndarray
    address: np.ndarray
    memory: np.ndarray
    store: np.ndarray

    @classmethod
    def of(cls, stream: Stream, records: np.ndarray) -> "Rows":
        """`records` point into the tables of `stream`."""
        copy, nd2nz, fix = (records.view(form.dtype) for form in (forms.COPY, forms.ND2NZ, forms.FIXPIPE))
        kinds = [records["op"] == op for op in (Op.COPY, Op.ND2NZ, Op.FIXPIPE)]
        memories = np.array([view.buffer.memory for view in stream.views])
        source, target = (memories[records[name] * np.any(kinds, axis=0)] for name in ("src_view", "dst_view"))
        store, item = target >= 0, BITS[records["dtype"] * kinds[2]] // 8
        lengths = [copy["length"], nd2nz["length"], fix["columns"] * item]
        counts = [copy["rows"], nd2nz["rows"] * nd2nz["matrices"], fix["rows"].astype(np.int64) * fix["matrices"]]
        pitches = [np.where(store, copy["dst_pitch"], copy["src_pitch"]), nd2nz["src_pitch"], fix["dst_pitch"]]
        length, count, pitch = (np.select(kinds, each) for each in (lengths, counts, pitches))
        size = length * count * (store | (source >= 0))
        whole = (count == 1) | (~kinds[1] & (pitch == length)) | (kinds[2] & (fix["dst_group"] > 0))
        address = np.where(store, records["dst"], records["src"])
        length, pitch = np.where(whole, size, length), np.where(whole, size, pitch)
        return cls(size, length, pitch, address, np.maximum(source, target), store)


def lanes(records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For vector records: the lanes of a repeat, and the active lanes of all repeats."""
    vector = records.view(forms.VECTOR.dtype)
    width = REPEAT * 8 // np.maximum(np.maximum(BITS[vector["dtype"]], BITS[vector["src_dtype"]]), 16)
    masks = np.stack([vector["mask_low"], vector["mask_high"] * (width > 64)], axis=1)
    active = np.minimum(np.unpackbits(masks.view(np.uint8), axis=1).sum(axis=1, dtype=np.int64), width)
    last = np.where(vector["tail"] > 0, np.minimum(active, vector["tail"]), active)
    return width, active * (vector["repeats"] - 1) + last


class Draft:
    """Each record does `scale` times its work; one whose scale is 0 is left out."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline, self.stream = timeline, timeline.stream
        self.records = take(self.stream.records(), np.arange(len(self.stream)))
        self.scale = np.ones(len(self.records))
        self.rows = Rows.of(self.stream, self.records)
        self.widened = np.zeros(len(self.records), bool)
        """The transfers whose rows become `row_bytes` long, on whole lines of GM. So do all that are scaled."""
        self.row_bytes = LINE
        self.packed = np.zeros(len(self.records), bool)
        """The lane-by-lane instructions whose repeats become full. So do all that are scaled."""

    @functools.cached_property
    def targets(self) -> np.ndarray:
        """The memory that each record writes."""
        spaces = np.array([view.buffer.space for view in self.stream.views])
        return np.where(IS_SYNC[self.records["op"]], Space.GM, spaces[self.records["dst_view"]])

    @functools.cached_property
    def _calls(self) -> np.ndarray:
        """Tells apart each core's calls, and the steps within one of the library's."""
        records, flags = self.records, self.records.view(forms.FLAG.dtype)
        detail = np.where(IS_SYNC[records["op"]], flags["step"].astype(np.int64) * PIPES + flags["peer"], self.targets)
        mode = records["mode"] * (records["op"] == Op.MARK)
        step = (detail * SPACES + mode) * PIPES + records["pipe"]
        return numbered(records["core"], records["site"], records["op"], step, self.rows.memory)

    def loops(self, anchors: np.ndarray, turns: float = 1.0) -> np.ndarray:
        """For each record, a number for the run of a loop around the anchors that it is in, or 0.

        The loop has so many `turns` for each anchor: with less than 1, it is one further out.
        """
        alive = np.flatnonzero(self.scale)
        order = alive[np.argsort(self.records["core"][alive], kind="stable")]
        cores, anchored = self.records["core"][order], anchors[order]
        counts = np.bincount(self._calls[order])[self._calls[order]]
        most = np.zeros(len(self.stream.cores))
        np.maximum.at(most, cores[anchored], counts[anchored])
        inside = (counts >= IN_LOOP * turns * most[cores]) & (counts > 1)
        inside &= ~np.isin(self.records["op"][order], (Op.CROSS_SET, Op.CROSS_WAIT))
        runs = np.cumsum(~inside | (np.diff(cores, prepend=-1) != 0))
        loops = np.zeros(len(self.records), np.int64)
        loops[order] = runs * (inside & np.isin(runs, runs[anchored & inside]))
        return loops

    def merge_turns(self, loops: np.ndarray, factor: float) -> None:
        """Let the first turns of each loop do the work of all, with tiles that are `factor` times as large."""
        members = np.flatnonzero(loops)
        groups = numbered(loops[members], self._calls[members])
        order = np.argsort(groups, kind="stable")
        _, firsts, counts = np.unique(groups[order], return_index=True, return_counts=True)
        turn, kept = np.arange(len(order)) - firsts.repeat(counts), np.ceil(counts / max(factor, 1))
        self.scale[members[order]] *= (turn < kept.repeat(counts)) * (counts / kept).repeat(counts)

    def time_us(self) -> float:
        """Apply the changes, once, and time the result."""
        records, scale = self.records, self.scale
        scaled = (scale != 1) & (scale > 0)
        moved = (self.rows.size > 0) & (self.widened | (scale != 1))
        self._lay_out(moved)
        lanewise = np.isin(records["op"], (Op.VECTOR, Op.COMPARE))
        self._pack(np.flatnonzero(lanewise & (scaled | self.packed)))
        done = moved | lanewise
        for chosen, form, field in (
            (IS_BANKED[records["op"]], forms.VECTOR, "repeats"),
            (records["op"] == Op.COPY, forms.COPY, "rows"),
            (records["op"] == Op.LOAD_TRANSPOSED, forms.LOAD_TRANSPOSED, "squares"),
            (records["op"] == Op.MMAD, forms.MMAD, "k"),
        ):
            column, growing = records.view(form.dtype)[field], chosen & scaled & ~done
            column[growing] = np.ceil(column[growing] * scale[growing])
            done |= chosen
        copy = records.view(forms.COPY.dtype)
        on_chip = scaled & ~moved & (records["op"] == Op.COPY)
        copy["dst_pitch"][on_chip] = copy["length"][on_chip] + copy["left"][on_chip] + copy["right"][on_chip]
        part = PartOfStream(self.stream, take(records, scale > 0), len(self.stream.cores))
        model = Model(part, self._timeline.conditions)
        others = (model.tasks["kind"] == Kind.LOCAL) & ~(done | IS_SYNC[records["op"]])[scale > 0]
        model.tasks["work"][others] *= scale[scale > 0][others]
        return model.run()

    def _pack(self, which: np.ndarray) -> None:
        vector = self.records.view(forms.VECTOR.dtype)
        width, active = lanes(take(self.records, which))
        for name in ("dst_repeat", "src_repeat", "src1_repeat"):
            advances = (vector[name][which] > 0) | (vector["repeats"][which] == 1)
            vector[name][which] = advances * (REPEAT // BLOCK)
        vector["repeats"][which] = np.maximum(np.ceil(active * self.scale[which] / width), 1)
        vector["mask_low"][which], vector["mask_high"][which], vector["tail"][which] = ALL_LANES, ALL_LANES, 0

    def _lay_out(self, moved: np.ndarray) -> None:
        """The new tiles lie end to end, and start over once they cover as much as the old: L2 has as much to hold."""
        rows, records = self.rows, self.records
        streams = rows.memory * 2 + rows.store
        for stream in np.unique(streams[moved]):
            old = np.flatnonzero(moved & (streams == stream))
            addresses, distinct = np.unique(rows.address[old], return_index=True)
            covered = rows.size[old[distinct]].sum()
            new = old[self.scale[old] > 0]
            new = new[np.argsort(records["core"][new], kind="stable")]
            sizes = np.ceil(rows.size[new] * self.scale[new]).astype(np.int64)
            room = np.where(sizes < LINE, sizes, -(-sizes // LINE) * LINE)
            offsets = (room.cumsum() - room) % max(round(covered * room.sum() / max(sizes.sum(), 1)), 1)
            starts = addresses[0] // LINE * LINE + np.where(sizes < LINE, offsets, offsets // LINE * LINE)
            records["dst" if stream % 2 else "src"][new] = starts
            self._reshape(new, sizes)

    def _reshape(self, which: np.ndarray, sizes: np.ndarray) -> None:
        records = self.records
        row = np.minimum(np.maximum(self.rows.length[which], self.row_bytes), np.minimum(sizes, LINE))
        count, columns = -(-sizes // row), np.maximum(row * 8 // BITS[records["dtype"][which]], 1)
        shapes: dict[tuple[Op, forms.Form], dict[str, Any]] = {
            (Op.COPY, forms.COPY): {"rows": 1, "length": sizes, "left": 0, "right": 0},
            (Op.ND2NZ, forms.ND2NZ): {"matrices": 1, "rows": count, "length": row, "src_pitch": row}
            | {"dst_pitch": BLOCK, "dst_column": count * BLOCK},
            (Op.FIXPIPE, forms.FIXPIPE): {"matrices": 1, "rows": count, "columns": columns, "group": columns}
            | {"dst_pitch": row, "dst_group": 0},
        }
        for (op, form), fields in shapes.items():
            chosen = records["op"][which] == op
            for name, value in fields.items():
                records.view(form.dtype)[name][which[chosen]] = np.broadcast_to(value, len(which))[chosen]
