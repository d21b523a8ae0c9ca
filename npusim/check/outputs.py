"""What is checked in the arguments once the kernel has ended: unwritten, undefined and non-finite elements."""

from collections.abc import Iterator

import ml_dtypes
import numpy as np

from npusim.check import naming
from npusim.check.faults import Fault, Mention, Phrase, fault, mention
from npusim.check.history import READ, WHOLE
from npusim.check.non_finite import NAN
from npusim.check.origins import undefined_origin
from npusim.check.overflows import NonFinite
from npusim.check.provenance import Link, last_writer
from npusim.check.state import Pool
from npusim.check.tables import Tables
from npusim.isa.machine import BITS, BLOCK, Type
from npusim.isa.records import Function, Op
from npusim.isa.stream import View

FLOATS = {Type.FLOAT16: np.float16, Type.BFLOAT16: ml_dtypes.bfloat16, Type.FLOAT32: np.float32}
MOST_STORES = 8  # lines that are traced back, for each argument


class Contents:
    """An argument at the end of a launch. Masks have a word for each block that it touches, and a bit for each byte."""

    def __init__(self, tables: Tables, view: View, planes: dict[str, np.ndarray]) -> None:
        self.tables, self.stream, self.view, self.planes = tables, tables.stream, view, planes
        self.buffer, usage = view.buffer, tables.usage_of(view.buffer)
        self.start, self.end = max(self.buffer.start, usage["low"]), min(self.buffer.end, usage["high"])
        """All that the launch wrote in it lies between. Other arguments in its allocation may widen the range."""
        self.size = int(BITS[view.dtype]) // 8

    def _writes(self, blocks: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each run of blocks with one past: the mask of their written bytes, a write's site, and how many."""
        cells, nodes = self.planes["history"][blocks], self.tables.nodes()
        starts = np.flatnonzero(np.append(True, cells[1:] != cells[:-1]))
        heads, masks, sites = cells[starts], np.zeros(len(starts), np.uint32), np.zeros(len(starts), np.int32)
        while heads.any():
            writes = (nodes["kind"][heads] < READ) & (heads != 0)
            masks |= nodes["mask"][heads] * writes
            sites, heads = np.where(writes, nodes["site"][heads], sites), nodes["next"][heads]
        return masks, sites, np.diff(starts, append=len(cells))

    def _elements(self, addresses: np.ndarray) -> Phrase:
        return naming.indices(self.buffer.name, np.unique((addresses - self.buffer.start) // self.size))

    def _gaps(self) -> np.ndarray:
        """The start and end of each range of bytes that nothing wrote."""
        if self.start >= self.end:
            return np.array([[self.buffer.start, self.buffer.end]])
        first = self.start // BLOCK
        masks, _, lengths = self._writes(slice(first, -(-self.end // BLOCK)))
        if (self.start, self.end) == (self.buffer.start, self.buffer.end) and (masks == WHOLE).all():
            return np.zeros((0, 2), np.int64)
        # Bit i of `edges` tells that byte i differs from the byte before.
        masks = np.append(np.repeat(masks, lengths), np.uint32(0))
        edges = masks ^ (masks << np.uint32(1) | np.append(np.uint32(0), masks[:-1] >> np.uint32(BLOCK - 1)))
        blocks = np.flatnonzero(edges)
        bits = np.flatnonzero(np.unpackbits(edges[blocks].view(np.uint8), bitorder="little"))
        bounds = [self.buffer.start], (first + blocks[bits // BLOCK]) * BLOCK + bits % BLOCK, [self.buffer.end]
        gaps = np.concatenate(bounds).clip(self.buffer.start, self.buffer.end).reshape(-1, 2)
        return gaps[gaps[:, 0] < gaps[:, 1]]

    def written(self) -> np.ndarray:
        """The start and end of each range of bytes that the launch wrote. Some ranges are empty."""
        return np.concatenate([[self.buffer.start], self._gaps().ravel(), [self.buffer.end]]).reshape(-1, 2)

    def _was_read(self) -> bool:
        """The sanitizer knows that only of the whole allocation, in which other arguments may lie beside this one."""
        own, views = self.buffer, self.stream.views
        if not self.tables.usage_of(own)["read"]:
            return False
        sharing = [view for view in views if view.buffer.memory == own.memory]
        over = [view.id for view in sharing if view.buffer.start < own.end and own.start < view.buffer.end]
        return len(over) == len(sharing) or bool(self.tables.views_read[over].any())

    def unwritten(self, declared: bool) -> Iterator[Fault]:
        """The elements that nothing wrote. `declared`: the author has called the argument an output."""
        buffer = self.buffer
        if not declared and (self.start >= self.end or self._was_read()):
            return
        size, gaps = buffer.end - buffer.start, self._gaps()
        if not (missing := int((gaps[:, 1] - gaps[:, 0]).sum())) or (missing == size and not declared):
            return
        elements = np.stack([gaps[:, 0] - buffer.start, gaps[:, 1] - buffer.start + self.size - 1], 1) // self.size
        mentions, gap = [], int(gaps[0, 0])
        if missing < size:
            beside = gap - 1 if gap > self.start else int(gaps[0, 1])
            link = last_writer(self.stream, self.view, 0, min(beside, self.end - 1))
            mentions = [mention(link.record["site"], "writes-beside-gap")] if link else []
        # A kernel that indexes by data, or writes little of the argument, most likely means to.
        likely = 2 * missing <= size and not self.tables.state.scalar_accesses
        yield fault(
            "unwritten-output.gaps",
            *mentions,
            variety=buffer.id,
            severity="error" if declared else "warning" if likely else "note",
            missing=missing,
            size=size,
            buffer=buffer,
            elements=naming.spans(buffer.name, elements),
            declared=declared,
        )

    def undefined(self) -> Iterator[Fault]:
        """A fault for each line that stored undefined bytes in it."""
        first = self.start // BLOCK
        blocks = first + np.flatnonzero(self.planes["marks"][first : -(-self.end // BLOCK)] != 0)
        if self.start >= self.end or not len(blocks):
            return
        masks, sites, lengths = self._writes(blocks)
        masks, sites = np.repeat(masks, lengths), np.repeat(sites, lengths)
        blocks, masks, sites = blocks[masks != 0], masks[masks != 0], sites[masks != 0]
        shadow = self.planes["shadow"]
        shadow = shadow[: len(shadow) // BLOCK * BLOCK].reshape(-1, BLOCK)[blocks]
        masks &= np.packbits(shadow != 0, axis=1, bitorder="little").view(np.uint32).ravel()
        for site in list(dict.fromkeys(sites[masks != 0].tolist()))[:MOST_STORES]:
            chosen = (sites == site) & (masks != 0)
            found = np.flatnonzero(np.unpackbits(masks[chosen][: 1 << 16].view(np.uint8), bitorder="little"))
            addresses = blocks[chosen][found // BLOCK] * BLOCK + found % BLOCK
            if len(addresses := addresses[(self.start <= addresses) & (addresses < self.end)]):
                run = addresses[:256][addresses[:256] == addresses[0] + np.arange(len(addresses[:256]))]
                origin = undefined_origin(
                    self.stream, self.tables.pool(Pool.TAINTED), self.view, 0, run, len(self.stream)
                )
                yield fault(
                    "undefined.output",
                    *(origin.mentions or [mention(site)]),
                    variety=self.buffer.id,
                    elements=self._elements(addresses),
                    origin=origin.story,
                    remedy=origin.fix,
                )

    def non_finite(self, log: NonFinite) -> Iterator[Fault]:
        """Its NaNs and infinities, where the kernel made them."""
        if self.view.dtype not in FLOATS or self.start >= self.end:
            return
        start = self.start - (self.start - self.buffer.start) % self.size
        end = self.end + -(self.end - start) % self.size
        values = self.planes["values"][start:end].view(FLOATS[self.view.dtype])
        with np.errstate(invalid="ignore"):
            nan, infinite = np.isnan(values), np.isinf(values)
        for found in (nan, infinite):
            addresses = start + np.flatnonzero(found) * self.size
            addresses = addresses[self.planes["shadow"][addresses] == 0]
            for address in np.unique(addresses[np.linspace(0, len(addresses) - 1, min(4, len(addresses)), dtype=int)]):
                steps, finite = log.makers(self.view, int(address))
                if steps:
                    *makers, (store, _) = steps
                    mentions = *(_made(link, made) for link, made in makers), store.mention
                    elements = self._elements(addresses)
                    rule = "non-finite.output" if finite else "non-finite.from-infinity"
                    yield fault(rule, *mentions, severity="warning", nan=found is nan, elements=elements)
                    break


def _made(link: Link, made: int) -> Mention:
    record = link.record
    name = Function(record["function"]).name if record["op"] == Op.VECTOR else Op(record["op"]).name
    element = naming.elements(link.view, link.addresses[0], link.addresses[0] + 1)
    return mention(record["site"], "makes-non-finite", call=name.lower(), nan=made == NAN, elements=element)
