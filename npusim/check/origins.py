"""Where undefined bytes, infinities and NaNs come from."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from npusim.check import lineage, wording
from npusim.check.findings import Mention
from npusim.check.non_finite import INFINITE, NAN, is_watched
from npusim.check.provenance import Link, Walk, Wanted
from npusim.isa import footprint, records
from npusim.isa.machine import BITS, Pipe, Space, Type
from npusim.isa.records import SRC, Fill, Function, Op
from npusim.isa.stream import Stream, View
from npusim.isa.traits import COMPUTES, IS_ACCESS, IS_MOVE, IS_SYNC

MOST_STEPS = 6  # lines shown between a finding and its origin


class Origin(NamedTuple):
    story: str
    fix: str
    mentions: list[Mention]
    """From the latest instruction back to the origin."""


UNTRACED = Origin("", "write these bytes before they are used", [])


def _steps(stream: Stream, links: Iterable[Link]) -> list[Mention]:
    """A line for each call on the way, latest first. Of a long way, the plain moves go first."""
    steps = {link.mention(stream)[0]: link for link in links}
    ordered = sorted(steps.values(), key=lambda link: -link.number)
    for link in ordered[1:-1]:
        if len(ordered) > MOST_STEPS and IS_MOVE[link.record["op"]]:
            ordered = [kept for kept in ordered if kept is not link]
    return [link.mention(stream) for link in ordered[:1] + ordered[1:][-MOST_STEPS:]]


def _span(view: View, addresses: np.ndarray) -> str:
    """The first range of these bytes."""
    gaps = np.flatnonzero(np.diff(addresses) > 1)
    last = addresses[gaps[0] if len(gaps) else -1]
    return wording.elements(view, int(addresses[0]), int(last) + 1) + " and others" * bool(len(gaps))


def scalar_origin(stream: Stream, tainted: np.ndarray, number: int) -> Origin:
    """Why the scalar that a record read is undefined."""
    record = stream.records()[number]
    addresses = record["src"] + np.arange(BITS[record["dtype"]] // 8)
    return undefined_origin(
        stream, tainted, wording.view_of(stream, record, SRC), int(record["core"]), addresses, number
    )


def undefined_origin(
    stream: Stream, tainted: np.ndarray, view: View, core: int, addresses: np.ndarray, before: int
) -> Origin:
    """Why some of these bytes were undefined before a record. `tainted` marks the records that wrote any such."""
    walk = Walk(stream, view, core, addresses, before)
    for link in walk:
        if IS_SYNC[link.record["op"]]:
            fresh = (stream.sites[link.record["site"]], "allocates it: whatever it held before is undefined")
            return _never_written(stream, Wanted(link.view, link.addresses, link.reader), link.number, fresh)
        if link.number < len(tainted) and tainted[link.number]:
            if origin := _made_undefined(stream, tainted, link, walk.follow(link)):
                return origin
    # GM starts undefined only in an output, in what torch.empty gave, and where an earlier launch left it so.
    for wanted in sorted(walk.unwritten(), key=lambda wanted: wanted.view.buffer.space == Space.GM):
        buffer = wanted.view.buffer
        if buffer.space != Space.GM:
            return _never_written(stream, wanted, 0, (buffer.site, f"reserves `{buffer.name}`"))
        story = f"{_span(wanted.view, wanted.addresses)} was undefined when the launch began, and was read unwritten."
        fix = "write or clear it first, since npusim.output and torch.empty hold nothing; or turn atomics off"
        return Origin(story, fix, _steps(stream, wanted.reader.chain() if wanted.reader else ()))
    return UNTRACED


def _made_undefined(stream: Stream, tainted: np.ndarray, link: Link, sources: lineage.Sources) -> Origin | None:
    record, op = link.record, link.record["op"]
    story = fix = ""
    if SRC in sources and (buffer := wording.view_of(stream, record, SRC).buffer).space == Space.GM:
        if sources[SRC][0] < buffer.start or sources[SRC][-1] >= buffer.end:
            story, fix = (
                f"They were read from outside `{buffer.name}`.",
                "load just the bytes that exist, with data_copy_pad",
            )
    if lineage.PADDING in sources and op == Op.MMAD:
        story, fix = "They are the padding of an Mmad's result, past its m or n.", "store only m rows and n columns"
    elif lineage.PADDING in sources and (copy := record.view(records.COPY.dtype))["fill"] != Fill.VALUE:
        story = (
            f"They are the filler after rows of {copy['length']} B: on the chip every row starts a new 32 B block, "
            f"so these rows take {copy['left'] + copy['length'] + copy['right']} B each."
        )
        fix = "skip the filler, copy the rows as one, or give it a value with is_pad and a right_padding above 0"
        if not copy["length"]:
            story, fix = "The library has used them as scratch memory.", "keep data out of a call's scratch buffer"
    if story:
        return Origin(story, fix, _steps(stream, link.chain()))
    form = records.SCALAR if op == Op.SCALAR_WRITE else records.VECTOR if op in (Op.VECTOR, Op.COMPARE) else None
    read = int(record.view(form.dtype)["origin"]) - 1 if form else -1
    if 0 <= read < link.number and stream.records()[read]["op"] == Op.SCALAR_READ:
        origin = scalar_origin(stream, tainted, read)
        through = (stream.sites[stream.records()[read]["site"]], "reads the undefined scalar")
        return origin._replace(mentions=[*_steps(stream, link.chain()), through, *origin.mentions])
    return None


def _never_written(stream: Stream, wanted: Wanted, since: int, source: Mention) -> Origin:
    view, addresses, reader = wanted
    mentions, fix = _steps(stream, reader.chain() if reader else ()), "write them first, or leave them out"
    if reader:
        fix = _how_to_leave_out(reader.record, wording.line_of(stream.sites[reader.record["site"]]))
        mentions += _short_write(stream, view, int(addresses[0]), since, reader)
    return Origin(f"They come from {_span(view, addresses)}, where nothing was written.", fix, [*mentions, source])


def _how_to_leave_out(reader: Any, line: str) -> str:
    if reader["op"] == Op.REDUCE:
        return f"on {line}, reduce over the valid lanes only, with a mask; or fill the rest first"
    if (IS_MOVE[reader["op"]] and reader["pipe"] == Pipe.MTE1) or reader["op"] == Op.MMAD:
        return "clear the padding of both operands, or use the true k: zero times garbage can be NaN"
    return f"write those elements before {line}, or use only the ones that were written"


def _short_write(stream: Stream, view: View, address: int, since: int, reader: Link) -> list[Mention]:
    """The write that came closest below the first unwritten byte: most often the one that stops short."""
    earlier = stream.records()[: reader.number]
    views = [other.id for other in stream.views if other.buffer is view.buffer]
    start = max(since, reader.number - (1 << 16))
    window = earlier[start:]
    mine = (window["core"] == reader.record["core"]) & IS_ACCESS[window["op"]] & np.isin(window["dst_view"], views)
    best: tuple[int, Mention] | None = None
    for number in start + np.flatnonzero(mine & (window["dst"] <= address))[-32:]:
        accesses, record = footprint.accesses(stream.records(), number), earlier[number]
        writes = accesses[accesses["write"] != 0]
        ends = np.concatenate([[0], *(lineage.pieces(access) + access["length"] for access in writes)])[1:]
        if len(ends := ends[ends <= address]) and (best is None or ends.max() >= best[0]):
            span = wording.elements(stream.views[record["dst_view"]], writes["address"].min(), writes["end"].max())
            gaps = " with gaps" * bool((writes["count"] > 1).any())
            best = ends.max(), (stream.sites[record["site"]], f"writes only {span}{gaps}")
    return [best[1]] if best else []


class NonFinite:
    """The results that the sanitizer found infinite or NaN while the kernel ran."""

    def __init__(self, stream: Stream, pool: np.ndarray) -> None:
        self.stream, self._pool = stream, pool
        self.entries: dict[int, tuple[int, int]] = {}
        """By record: where its classes start in the pool, and how many there are."""
        words, at = pool.view(np.int64), 0
        while at < len(words):
            number, count = words[at : at + 2].tolist()
            self.entries[number] = 8 * at + 16, count
            at += 2 + (count + 7) // 8

    def count(self, number: int) -> int:
        """How many elements of a record's result are not finite, if that was kept."""
        start, count = self.entries[number]
        return int(np.count_nonzero(self._pool[start : start + count]))

    def classes(self, link: Link) -> np.ndarray:
        start, count = self.entries.get(link.number, (0, 0))
        found = np.full(len(link.addresses), INFINITE * (start > 0))
        size = int(BITS[link.record["dtype"]]) // 8
        for access in footprint.accesses(self.stream.records(), link.number) if count else ():
            if access["write"] and (elements := access["length"] // size):
                starts = lineage.pieces(access)
                inside, piece, offset = lineage.locate(starts, elements * size, link.addresses)
                found[inside] = self._pool[start + piece * elements + offset // size]
                start += len(starts) * elements
        return found

    def makers(self, view: View, address: int) -> list[tuple[Link, int]]:
        """For an element of an argument: the instruction that first left the finite numbers, then any that made it NaN,
        then the store. Empty if an input or a constant is the cause."""
        walk, bad = Walk(self.stream, view, 0, np.array([address]), len(self.stream)), []
        for link in walk:
            record = link.record
            if IS_SYNC[record["op"]]:
                continue
            if not is_watched.py_func(record["op"], record["dtype"], link.view.buffer.space):
                walk.follow(link, link.reader)
            elif (classes := self.classes(link)).any():
                link = link._replace(addresses=link.addresses[classes > 0])
                bad.append((link, int(classes.max())))
                walk.follow(link)
        loaded = any(wanted.view.buffer.space == Space.GM and wanted.reader for wanted in walk.unwritten())
        if not bad or loaded:
            return []
        first_nan = [step for step in bad[1:] if step[1] == NAN][-1:] if bad[0][1] == NAN else []
        causes = {link.number: (link, made) for link, made in [bad[-1], *first_nan] if may_overflow(link.record, made)}
        return [*causes.values(), bad[0]] if causes else []


def may_overflow(record: Any, made: int) -> bool:
    """Whether a record computes, and is not just handing on a constant."""
    if record["op"] != Op.VECTOR:
        return bool(COMPUTES[record["op"]] or (record["op"] == Op.COPY and record["function"]))
    if record["function"] in (Function.MOVE, Function.DUPLICATE, Function.SELECT):
        return False
    if record["src1_view"] or record["src_dtype"] not in (Type.FLOAT16, Type.FLOAT32):
        return True
    scalar = np.array([record.view(records.VECTOR.dtype)["scalar"]]).view(wording.type_name(record["src_dtype"]))[0]
    return bool(np.isfinite(scalar) or (made == NAN and not np.isnan(scalar)))
