"""What stops the scalar unit, and so every pipe: barriers that order too much, and reads that it must wait for."""

from collections.abc import Iterator

import numpy as np

from npusim.isa import records as forms
from npusim.isa.machine import Pipe, Space
from npusim.isa.records import Op
from npusim.isa.stream import Location
from npusim.timing.barriers import Barriers
from npusim.timing.causes.inquiry import Inquiry, Lead
from npusim.timing.model import Model
from npusim.timing.state import Kind, Order

FEW_READS = 4  # a block that makes fewer only fetches its parameters
SCALAR_LOOP = 16  # so many scalar instructions in a row do a vector's work
NEAR = 3  # records from a read to the flag or barrier that serves it
LANES = 64


def asked_barriers(records: np.ndarray) -> np.ndarray:
    """Which records are barriers that the author wrote."""
    return (records["op"] == Op.BARRIER) & (records.view(forms.FLAG.dtype)["event_id"] > 0)


def needless_barriers(inquiry: Inquiry) -> Iterator[Lead]:
    """One lead for those that could go, and one for what narrowing the others adds to that."""
    records = inquiry.records
    meetings = (records["op"] == Op.CROSS_WAIT) & np.isin(records["site"], records["site"][records["op"] == Op.BARRIER])
    if not (found := inquiry.suspects(inquiry.weights * (asked_barriers(records) | meetings))):
        return
    barriers = judged = Barriers(found.excerpt)
    if not barriers.loose or found.saving(barriers.time_without(barriers.loose)) < inquiry.least_us:
        return
    if found.excerpt is not inquiry.timeline:  # a barrier may be needed just once, outside the excerpt
        judged = Barriers(inquiry.timeline)
    loose = [line for line in barriers.loose if line in judged.loose]
    spare = [line for line in loose if not judged.needs[line]]
    saves = found.saving(barriers.time_without(spare)) if spare else 0.0
    if saves < inquiry.least_us:
        saves = 0.0
    else:
        yield _barrier_lead(judged, spare, saves)
    if len(spare) < len(loose):
        lines = [line for line in loose if line not in spare] + spare * (not saves)
        yield _barrier_lead(judged, lines, found.saving(barriers.time_without(loose)) - saves)


def _barrier_lead(barriers: Barriers, lines: list[Location], saves_us: float) -> Lead:
    needs = [(line.line, barriers.needs[line]) for line in lines] * bool(barriers.needs[lines[0]])
    fields = {"pipe": barriers.pipes[lines[0]].name, "needs": needs, "meeting": lines[0] in barriers.between_cores}
    return Lead("needless-barrier", lines, saves_us, fields)


def blocking_scalar_reads(inquiry: Inquiry) -> Iterator[Lead]:
    """Mended, the values stay in UB: a vector instruction stands in for the scalar ones, and takes over their flags."""
    reads = inquiry.records["op"] == Op.SCALAR_READ
    weights = (inquiry.weights + inquiry.tasks["idle"] / 4) * reads
    if reads.sum() * inquiry.sampled < FEW_READS or not (found := inquiry.suspects(weights)):
        return
    stream = found.excerpt.stream
    model = Model(stream, found.excerpt.conditions)
    order = np.argsort(model.tasks["core"], kind="stable")
    tasks, op = model.tasks[order], stream.records()["op"][order]
    scalar = (tasks["pipe"] == Pipe.S) & (tasks["kind"] == Kind.LOCAL)
    stretch = np.cumsum(~scalar) * scalar  # of scalar instructions with no other call between them
    accused = (op == Op.SCALAR_READ) & np.isin(tasks["site"], found.sites)
    accused &= ~np.isin(stretch, stretch[op == Op.CACHE_CLEAN])  # it polls, or takes what another core wrote
    stops = ((tasks["kind"] == Kind.WAIT) & (tasks["pipe"] == Pipe.S)) | (
        (tasks["kind"] == Kind.BARRIER) & (tasks["pipe"] == Pipe.ALL)
    )
    lengths = np.bincount(stretch)
    slow = _near(stops, 1) | (tasks["order"] == Order.AFTER) | (tasks["work"] > model.struct["scalar_miss"])
    gone = scalar & np.isin(stretch, stretch[accused & (slow | (lengths[stretch] >= SCALAR_LOOP))])
    if not (accused := accused & gone).any():
        return
    firsts = np.flatnonzero(accused)[np.unique(stretch[accused], return_index=True)[1]]
    firsts = firsts[model.cores["cube"][tasks["core"][firsts]] == 0]
    tasks["work"][gone], tasks["order"][gone & ~np.isin(np.arange(len(tasks)), firsts)] = 0, Order.FREE
    latency = inquiry.chip.timing["vector"]["instructions"]["other"][2]
    tasks["work"][firsts], tasks["issue"][firsts] = (
        latency + lengths[stretch[firsts]] / LANES,
        model.struct["issue_vector"],
    )
    replaced = np.isin(stretch, stretch[firsts]) & scalar
    releases = (tasks["kind"] == Kind.SET) & (tasks["pipe"] == Pipe.S)
    tasks["pipe"][(stops & _near(replaced, -1)) | (releases & _near(replaced, 1))] = Pipe.V
    tasks["pipe"][firsts] = Pipe.V
    model.tasks[order] = tasks
    guilty = set(inquiry.rank(tasks["site"][accused], np.ones(accused.sum()), 0))
    if lines := [line for line in found.lines if line in guilty]:
        at = np.flatnonzero(accused & np.isin(tasks["site"], inquiry.sites_of(lines[:1])))[0]
        view = stream.views[stream.records()["src_view"][order[at]]]
        fields = {"tensor": view.name, "in_gm": view.buffer.space == Space.GM}
        fields["looping"] = bool(lengths[stretch[at]] >= SCALAR_LOOP)
        yield Lead("blocking-scalar-read", lines, found.saving(model.run()), fields)


def _near(marked: np.ndarray, direction: int) -> np.ndarray:
    """Whether each record comes just after a marked one, or with -1 just before."""
    return np.any([np.roll(marked, direction * distance) for distance in range(1, NEAR + 1)], axis=0)
