"""Where undefined bytes come from."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from npusim.check import lineage, naming
from npusim.check.faults import Mention, Phrase, mention, phrase
from npusim.check.provenance import Link, Walk, Wanted
from npusim.isa import footprint, records
from npusim.isa.machine import Pipe, Space
from npusim.isa.records import SRC, Fill, Function, Op
from npusim.isa.stream import Stream, View
from npusim.isa.traits import IS_ACCESS, IS_MOVE, IS_SYNC

MOST_STEPS = 6  # lines shown between a finding and its origin


class Origin(NamedTuple):
    """Why bytes are undefined, and what to do about it."""

    story: Phrase
    fix: Phrase
    mentions: list[Mention]
    """From the latest instruction back to the origin."""


UNTRACED = Origin(Phrase(), phrase("write-before-use"), [])


def _steps(links: Iterable[Link]) -> list[Mention]:
    """A line for each call on the way, latest first. Of a long way, the plain moves go first."""
    steps = {int(link.record["site"]): link for link in links}
    ordered = sorted(steps.values(), key=lambda link: -link.number)
    for link in ordered[1:-1]:
        if len(ordered) > MOST_STEPS and IS_MOVE[link.record["op"]]:
            ordered = [kept for kept in ordered if kept is not link]
    return [link.mention for link in ordered[:1] + ordered[1:][-MOST_STEPS:]]


def _span(view: View, addresses: np.ndarray) -> Phrase:
    """The first range of these bytes."""
    gaps = np.flatnonzero(np.diff(addresses) > 1)
    last = addresses[gaps[0] if len(gaps) else -1]
    return phrase("first-range", elements=naming.elements(view, addresses[0], last + 1), others=len(gaps) > 0)


def scalar_origin(stream: Stream, tainted: np.ndarray, number: int) -> Origin:
    """Why the scalar that a record read, or that a reduction left, is undefined."""
    record = stream.records()[number]
    accesses = footprint.accesses(stream.records(), number)
    addresses = np.unique(
        np.concatenate([lineage.whole(lineage.pieces(a), a["length"]) for a in accesses if not a["write"]])
    )
    return undefined_origin(
        stream, tainted, naming.view_of(stream, record, SRC), int(record["core"]), addresses, number
    )


def undefined_origin(
    stream: Stream, tainted: np.ndarray, view: View, core: int, addresses: np.ndarray, before: int
) -> Origin:
    """Why some of these bytes were undefined before a record. `tainted` marks the records that wrote any such."""
    walk, otherwise = Walk(stream, view, core, addresses, before), UNTRACED
    for link in walk:
        if IS_SYNC[link.record["op"]]:
            fresh = mention(link.record["site"], "allocates-it")
            return _never_written(stream, Wanted(link.view, link.addresses, link.reader), link.number, fresh)
        if link.number < len(tainted) and tainted[link.number]:
            if origin := _made_undefined(stream, tainted, link, walk.follow(link)):
                return origin
            if link.record["function"] == Function.SPARSE:  # from defined sources, only an index of 3 does it
                otherwise = Origin(phrase("from-sparse-index"), phrase("pack-indices"), _steps(link.chain()))
    # GM starts undefined only in an output, in what torch.empty gave, and where an earlier launch left it so.
    for wanted in sorted(walk.unwritten(), key=lambda wanted: wanted.view.buffer.space == Space.GM):
        buffer = wanted.view.buffer
        if buffer.space != Space.GM:
            return _never_written(stream, wanted, 0, mention(buffer.site_id, "reserves", buffer=buffer))
        story, fix = phrase("from-the-start", elements=_span(wanted.view, wanted.addresses)), phrase("clear-first")
        return Origin(story, fix, _steps(wanted.reader.chain() if wanted.reader else ()))
    return otherwise


def _made_undefined(stream: Stream, tainted: np.ndarray, link: Link, sources: lineage.Sources) -> Origin | None:
    record, op = link.record, link.record["op"]
    story = fix = Phrase()
    if SRC in sources and (buffer := naming.view_of(stream, record, SRC).buffer).space == Space.GM:
        if sources[SRC][0] < buffer.start or sources[SRC][-1] >= buffer.end:
            story, fix = phrase("from-outside", buffer=buffer), phrase("load-what-exists")
    if lineage.PADDING in sources and op == Op.MMAD:
        story, fix = phrase("from-mmad-padding"), phrase("store-m-by-n")
    elif lineage.PADDING in sources and (copy := record.view(records.COPY.dtype))["fill"] != Fill.VALUE:
        pitch = copy["left"] + copy["length"] + copy["right"]
        story, fix = phrase("from-filler", length=copy["length"], pitch=pitch), phrase("skip-filler")
        if not copy["length"]:
            story, fix = phrase("from-scratch"), phrase("keep-out-of-scratch")
    if story.name:
        return Origin(story, fix, _steps(link.chain()))
    form = records.SCALAR if op == Op.SCALAR_WRITE else records.VECTOR if op in (Op.VECTOR, Op.COMPARE) else None
    read = int(record.view(form.dtype)["origin"]) - 1 if form else -1
    if 0 <= read < link.number and stream.records()[read]["op"] == Op.SCALAR_READ:
        origin = scalar_origin(stream, tainted, read)
        through = mention(stream.records()[read]["site"], "reads-the-scalar")
        return origin._replace(mentions=[*_steps(link.chain()), through, *origin.mentions])
    return None


def _never_written(stream: Stream, wanted: Wanted, since: int, source: Mention) -> Origin:
    view, addresses, reader = wanted
    mentions, fix = _steps(reader.chain() if reader else ()), phrase("write-or-leave-out")
    if view.buffer.space == Space.INDEX:
        fix = phrase("load-sparse")
    elif reader:
        fix = _how_to_leave_out(reader.record)
        mentions += _short_write(stream, view, int(addresses[0]), since, reader)
    return Origin(phrase("from-unwritten", elements=_span(view, addresses)), fix, [*mentions, source])


def _how_to_leave_out(reader: Any) -> Phrase:
    if reader["op"] == Op.REDUCE:
        return phrase("mask-the-reduction", site=reader["site"])
    if (IS_MOVE[reader["op"]] and reader["pipe"] == Pipe.MTE1) or reader["op"] == Op.MMAD:
        return phrase("clear-the-padding")
    return phrase("write-before-line", site=reader["site"])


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
            span = naming.elements(stream.views[record["dst_view"]], writes["address"].min(), writes["end"].max())
            gaps = (writes["count"] > 1).any()
            best = ends.max(), mention(record["site"], "writes-only", elements=span, gaps=gaps)
    return [best[1]] if best else []
