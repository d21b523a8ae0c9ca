"""Races as faults: what can go wrong, why the flags that are there do not help, and what to add."""

import numpy as np

from npusim.check import naming
from npusim.check.faults import Fault, Mention, Phrase, fault, mention, phrase
from npusim.check.incident import Incident
from npusim.isa import records
from npusim.isa.machine import CROSS_FLAGS, EVENT_IDS, Pipe
from npusim.isa.records import CROSS, Function, Op, Step

NEARBY = 1 << 14  # records either side of a race that are searched for flags
NO_EVENT = {(Pipe.S, Pipe.FIX), (Pipe.MTE3, Pipe.FIX)}


def _hazard(incident: Incident) -> Phrase:
    later, earlier = incident.later, incident.earlier
    work = phrase("work-of-pipe", pipe=Pipe(earlier.record["pipe"]))
    if not later.write:
        return phrase("read-too-early", tensor=later.view, work=work)
    return phrase("overwritten-too-early", tensor=later.view, work=work, write=earlier.write)


def _shared(incident: Incident) -> Phrase:
    later, earlier = incident.later, incident.earlier
    start, end = max(later.start, earlier.start), min(later.end, earlier.end)
    name, other = (naming.elements(operand.view, start, end) for operand in (later, earlier))
    names = [name] if name == other else [name, other]
    return phrase("shared-bytes", space=later.buffer.space, start=start, end=end, names=names)


class Flags:
    """The flags and barriers of a race's core, from a little before its first access to its second."""

    def __init__(self, incident: Incident) -> None:
        start = max(incident.other - NEARBY, incident.number - 8 * NEARBY, 0)
        window = incident.stream.records()[start : incident.number + NEARBY].view(records.FLAG.dtype)
        mine = (window["core"] == incident.record["core"]) & np.isin(window["op"], (Op.SET_FLAG, Op.WAIT_FLAG))
        self.flags, numbers = window[mine], start + np.flatnonzero(mine)
        self.before, self.between = numbers < incident.other, (incident.other < numbers) & (numbers < incident.number)
        self.source, self.target = Pipe(incident.other_record["pipe"]), Pipe(incident.record["pipe"])
        self.sets = self.flags["op"] == Op.SET_FLAG
        self.sources = np.where(self.sets, self.flags["pipe"], self.flags["peer"])
        self.targets = np.where(self.sets, self.flags["peer"], self.flags["pipe"])
        self.right = (self.sources == self.source) & (self.targets == self.target)

    def free_id(self) -> int:
        """An event id that the two pipes do not use nearby; 0 if they use all."""
        return min(set(range(EVENT_IDS)) - set(self.flags["event_id"][self.right].tolist()), default=0)

    def near_miss(self) -> list[Mention]:
        """The flag that the author most likely relies on, and why it does not help."""
        waits = self.flags[self.between & ~self.sets & self.right]
        if len(waits):
            early = self.flags[self.before & self.sets & self.right & (self.flags["event_id"] == waits[-1]["event_id"])]
            return [mention(flag["site"], "sets-too-early") for flag in early[-1:]]
        for near, note, pipe in (
            (self.right, "not-awaited", self.target),
            (self.targets == self.target, "wrong-source", self.source),
            (self.sources == self.source, "wrong-target", self.target),
        ):
            for flag in self.flags[self.between & self.sets & near & (self.flags["step"] == Step.NONE)][-1:]:
                return [mention(flag["site"], note, source=Pipe(flag["pipe"]), target=Pipe(flag["peer"]), pipe=pipe)]
        return []

    def missed_the_queue(self, incident: Incident) -> bool:
        """Whether the tensor belongs to a queue that would order these very pipes, and has not passed through it."""
        buffer = incident.later.buffer
        mine = np.isin(self.flags["buffer_view"], [view.id for view in incident.stream.views if view.buffer is buffer])
        step, back = self.flags["step"], (self.sources == self.target) & (self.targets == self.source)
        joins_them = (mine & ((step == Step.ENQUE) & self.right | (step == Step.FREE) & back)).any()
        passed = (mine & self.between & (step == Step.DEQUE)).any()
        return joins_them and not passed and buffer is incident.earlier.buffer and not incident.later.write


def _remedy(incident: Incident, flags: Flags) -> Phrase:
    source, target, site = flags.source, flags.target, incident.other_site
    # Code that has only pointers may not include the API of tensors.
    barrier, flag = (
        ("add-raw-barrier", "add-raw-flag") if incident.later.view.by_pointer else ("add-barrier", "add-flag")
    )
    if source == target:
        return phrase(barrier, site=site, pipe=source)
    if flags.missed_the_queue(incident):
        return phrase("use-queue", site=site, tensor=incident.earlier.view)
    if (source, target) in NO_EVENT:
        return phrase(barrier, site=site, pipe=Pipe.ALL)
    return phrase(flag, site=site, flag=(source, target, flags.free_id()))


def inside_core(incident: Incident) -> Fault:
    """A race between two instructions of one core."""
    later, earlier, flags = incident.later, incident.earlier, Flags(incident)
    scalar_read = incident.other_record["op"] == Op.SCALAR_READ
    return fault(
        "race.pipes",
        later.mention,
        earlier.mention,
        *(flags.near_miss() if flags.source != flags.target else ()),
        severity="warning" if scalar_read else "error",
        hazard=_hazard(incident),
        shared=None if later.buffer is earlier.buffer else _shared(incident),
        source=flags.source,
        target=flags.target,
        scalar_read=scalar_read,
        by_pointer=later.view.by_pointer or earlier.view.by_pointer,
        remedy=_remedy(incident, flags),
    )


def through_queue(incident: Incident) -> Fault:
    """A race that the compiler's own flags may or may not prevent."""
    mentions, remedy = (incident.later.mention, incident.earlier.mention), _remedy(incident, Flags(incident))
    return fault("race.through-queue", *mentions, severity="warning", hazard=_hazard(incident), remedy=remedy)


def _both_cores(incident: Incident) -> list[Mention]:
    pairs = (incident.later, incident.core), (incident.earlier, incident.other_core)
    return [mention(operand.mention.site, "on-core", core=core, access=operand.mention.note) for operand, core in pairs]


def _accesses(incident: Incident) -> Phrase:
    write, other_write = incident.later.write, incident.earlier.write
    return phrase("two-cores", core=incident.core, write=write, other_core=incident.other_core, other_write=other_write)


def _reuses_a_slot(incident: Incident) -> bool:
    """Whether the reader did wait, but for an earlier write to the same place: the writer has run ahead of it."""
    stream, write = incident.stream.records(), incident.other_record
    before = stream[max(incident.other - 8 * NEARBY, 0) : incident.other]
    mine = before["core"] == write["core"]
    fields = ["site", "op", "dst"]
    same = np.flatnonzero(mine & (before[fields] == write[fields]))
    signalled = len(same) > 0 and (mine & (before["op"] == Op.CROSS_SET))[same[-1] :].any()
    recent = stream[max(incident.number - 8 * NEARBY, 0) : incident.number]
    return bool(signalled and ((recent["core"] == incident.record["core"]) & (recent["op"] == Op.CROSS_WAIT)).any())


def _stale_wait(incident: Incident) -> Fault | None:
    """Where the two cores do pass a flag, but the reader's last wait took the set before the one that it needs."""
    stream, reader, writer = incident.stream.records().view(CROSS.dtype), incident.record, incident.other_record
    sets = np.flatnonzero((stream["op"] == Op.CROSS_SET) & (stream["core"] == writer["core"]))
    before = stream[: incident.number]
    waits = before[(before["op"] == Op.CROSS_WAIT) & (before["core"] == reader["core"])]
    waits = waits[np.isin(waits["signal"], stream["signal"][sets])]
    if not len(waits) or (wait := waits[-1])["flag_id"] >= CROSS_FLAGS:
        return None
    taken = stream[sets[stream["signal"][sets] == wait["signal"]][0]]
    later = stream[sets[sets > incident.other][:1]]
    if not len(later) or later[0][["site", "flag_id"]] != taken[["site", "flag_id"]] or taken["site"] == wait["site"]:
        return None
    if later[0]["signal"] == wait["signal"]:
        return None
    mentions = (
        *_both_cores(incident),
        mention(wait["site"], "takes-earlier-set"),
        mention(taken["site"], "sets-each-time"),
    )
    fields = {"accesses": _accesses(incident), "shared": _shared(incident), "flag_id": wait["flag_id"]}
    return fault("cross-core-race.stale-wait", *mentions, **fields)


def between_cores(incident: Incident) -> Fault:
    """A race between two cores."""
    if not incident.later.write and _reuses_a_slot(incident):
        incident.swap()
    elif not incident.later.write and (stale := _stale_wait(incident)):
        return stale
    later, earlier = incident.later, incident.earlier
    atomic = any(
        o.record["op"] in (Op.COPY, Op.FIXPIPE) and o.record["function"] != Function.MOVE for o in (later, earlier)
    )
    return fault(
        "cross-core-race.unordered",
        *_both_cores(incident),
        accesses=_accesses(incident),
        shared=_shared(incident),
        plain_stores=later.write and earlier.write and not atomic,
        overwrites_read=later.write and not earlier.write,
        other_site=incident.other_site,
        pipe=Pipe(incident.other_record["pipe"] or Pipe.MTE3),
    )


def raised_early(incident: Incident, flag: int) -> Fault:
    """A race between cores, although the later one has polled for the store of record `flag`."""
    record = incident.stream.records()[flag]
    source, target = Pipe(incident.earlier.record["pipe"]), Pipe(record["pipe"])
    if source == target == Pipe.S:
        remedy = phrase("clean-data-first", site=incident.other_site)
    else:
        remedy = phrase("add-barrier", site=incident.other_site, pipe=source if source == target else Pipe.ALL)
    mentions = *_both_cores(incident), mention(record["site"], "raises-too-early")
    return fault(
        "cross-core-race.raised-early", *mentions, accesses=_accesses(incident), shared=_shared(incident), remedy=remedy
    )


def other_store(incident: Incident) -> Fault:
    """A polling loop that another core's store could have ended."""
    view, core, other = incident.later.view, incident.core, incident.other_core
    return fault("cross-core-race.other-store", *_both_cores(incident), tensor=view, core=core, other_core=other)


def missed_flag(incident: Incident) -> Fault:
    """A flag that may be taken down before its polling loop has seen it."""
    core, other = incident.core, incident.other_core
    return fault("cross-core-sync.missed-flag", *_both_cores(incident), core=core, other_core=other)


def undefined_flag(incident: Incident) -> Fault:
    """A polling loop over bytes that nothing has cleared."""
    view, other = incident.later.view, incident.other_core
    return fault("undefined.polled-flag", *_both_cores(incident), tensor=view, other_core=other)


def same_values(incident: Incident) -> Fault:
    """Two stores in no fixed order, which happen to agree."""
    return fault(
        "race.same-values" if incident.core == incident.other_core else "cross-core-race.same-values",
        *_both_cores(incident),
        severity="note",
        shared=_shared(incident),
    )
