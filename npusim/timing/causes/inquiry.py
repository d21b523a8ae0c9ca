"""The evidence that all the searches share: which lines hold the launch up, and a part of it to time again."""

import functools
from typing import Any, NamedTuple

import numpy as np

from npusim.isa.records import Op
from npusim.isa.stream import Location
from npusim.timing.causes.draft import PartOfStream, take
from npusim.timing.profile import NOWHERE
from npusim.timing.state import Kind
from npusim.timing.timeline import Timeline

WORTHWHILE, LEAST_US = 0.03, 0.25  # a cause must cost this share of the launch's time, and this much
SUSPICIOUS = 0.005  # of the launch's time: records that weigh less are not timed again
MINOR = 0.03  # of the heaviest line's weight: a line with less is left as it is
MOST_SAMPLED = 1 << 15
EXCERPT_RECORDS, MOST_EXCERPTS = 1 << 16, 32  # a longer launch is cut into spans of time, of which one is timed again


class Lead(NamedTuple):
    """A cause before it is put into words."""

    cause: str
    lines: list[Location]
    """All that are to be mended, the dearest first."""
    saves_us: float
    fields: dict[str, Any]


class Suspects(NamedTuple):
    """Lines that may cost time, with a part of the launch in which they run."""

    lines: list[Location]
    sites: np.ndarray
    example: int
    """In the sample, the heaviest record of the first line."""
    excerpt: Timeline
    scale: float
    """From a saving in the excerpt to that in the launch."""

    def saving(self, mended_us: float) -> float:
        """What the launch gains if the excerpt takes this long."""
        return (self.excerpt.total - mended_us) * self.scale


class Inquiry:
    """`records`, `tasks` and `weights` are a sample of the critical path and of the block that ends last."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline, self.stream, self.chip = timeline, timeline.stream, timeline.conditions.chip
        self.least_us = max(WORTHWHILE * timeline.total, LEAST_US)
        tasks, cores = timeline.model.tasks, timeline.model.cores
        self._block_size = int(timeline.model.struct["block_size"])
        places = cores["place"] // self._block_size
        last = places == places[cores["end"].argmax()]
        indices = np.flatnonzero(last[tasks["core"]] | (tasks["critical"] > 0))
        self.sampled = max(len(indices) / MOST_SAMPLED, 1.0)
        """The records that each of the sample stands for."""
        if self.sampled > 1:  # at random, since a fixed step could keep meeting one line of a loop
            indices = np.sort(np.random.default_rng(0).choice(indices, MOST_SAMPLED))
        self.records, self.tasks = take(self.stream.records(), indices), tasks[indices]
        sample = self.tasks
        held = np.where(sample["kind"] <= Kind.TRANSFER, sample["busy"], sample["end"] - sample["start"])
        self.weights = sample["critical"] + (held + sample["issue"]) / 4
        """Cycles. Time off the critical path counts too, since it may be next in line or hold up the issue."""
        self._spans = min(-(-len(tasks) // EXCERPT_RECORDS), MOST_EXCERPTS)
        self._span = float(cores["end"].max()) / max(self._spans, 1)
        self._excerpts: dict[int, Timeline] = {}

    @functools.cached_property
    def _lines(self) -> tuple[list[Location], np.ndarray]:
        """The source lines, and for each site the number of its own."""
        numbers: dict[Location, int] = {}
        lines = [next(iter(site.locations), NOWHERE) for site in self.stream.sites]
        by_site = np.array([numbers.setdefault(line, len(numbers)) for line in lines])
        return list(numbers), by_site

    def rank(self, sites: np.ndarray, weights: np.ndarray, least: float = MINOR) -> list[Location]:
        """The lines of these sites, the heaviest first, without those below a share of the first."""
        lines, by_site = self._lines
        sums = np.bincount(by_site[sites], weights, len(lines))
        heavy = np.flatnonzero((sums > 0) & (sums >= least * sums.max()))
        return [lines[number] for number in heavy[np.argsort(-sums[heavy], kind="stable")] if lines[number].file]

    def sites_of(self, lines: list[Location]) -> np.ndarray:
        """Every way in which these lines are reached."""
        known, by_site = self._lines
        return np.flatnonzero(np.isin(by_site, [known.index(line) for line in lines]))

    def is_matmul(self, line: Location) -> bool:
        """Whether a line that copies or waits also multiplies: then it calls the library, and its tiling is to mend."""
        return bool(np.isin(self.records["site"][self.records["op"] == Op.MMAD], self.sites_of([line])).any())

    def is_heavy(self, weights: np.ndarray, share: float = SUSPICIOUS) -> bool:
        """Whether these weights of the sample make up a share of the launch's time."""
        return weights.sum() * self.sampled / self.chip.mhz >= share / WORTHWHILE * self.least_us

    def suspects(self, weights: np.ndarray) -> Suspects | None:
        """Given a weight for each record of the sample, with 0 for the innocent. None if they weigh too little."""
        sites = self.tasks["site"]
        if not self.is_heavy(weights) or not (lines := self.rank(sites, weights)):
            return None
        example = int((weights * np.isin(sites, self.sites_of(lines[:1]))).argmax())
        if self._spans <= 1:
            return Suspects(lines, self.sites_of(lines), example, self.timeline, 1.0)
        by_span = np.bincount((self.tasks["start"] // self._span).astype(np.int64), weights)
        span = int((by_span >= by_span.max() / 2).argmax())  # an early one, since an excerpt starts with L2 empty
        typical = by_span[span] if span + 1 == len(by_span) else by_span[span : span + 2].mean()
        scale = min(by_span.sum() / max(by_span[span], typical), self._spans)
        return Suspects(lines, self.sites_of(lines), example, self._excerpt(span), float(scale))

    def _excerpt(self, span: int) -> Timeline:
        if span not in self._excerpts:
            start = self.timeline.model.tasks["start"]
            indices = np.flatnonzero((start >= span * self._span) & (start < (span + 1) * self._span))
            records, size = take(self.stream.records(), indices), self._block_size
            blocks, numbers = np.unique(records["core"] // size, return_inverse=True)
            records["core"] = numbers * size + records["core"] % size
            part = PartOfStream(self.stream, records, len(blocks) * size)
            self._excerpts[span] = Timeline(part, self.timeline.conditions)
        return self._excerpts[span]
