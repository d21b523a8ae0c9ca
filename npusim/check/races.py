"""The wording for races: what can go wrong, why the flags that are there do not help, and what to add."""

import numpy as np

from npusim.check import wording
from npusim.check.findings import Fault, Mention, Severity
from npusim.check.incident import Incident
from npusim.isa import records
from npusim.isa.machine import EVENT_IDS, Pipe
from npusim.isa.records import Function, Op, Step

NEARBY = 1 << 14  # records either side of a race that are searched for flags
NO_EVENT = {(Pipe.S, Pipe.FIX), (Pipe.MTE3, Pipe.FIX)}
WORK = {
    Pipe.MTE2: "load",
    Pipe.MTE1: "load",
    Pipe.MTE3: "store",
    Pipe.FIX: "fixpipe",
    Pipe.M: "mmad",
    Pipe.S: "scalar access",
}


def _hazard(incident: Incident) -> str:
    later, earlier = incident.later, incident.earlier
    work = WORK.get(earlier.record["pipe"], "vector instruction")
    if not later.write:
        return f"`{later.view.name}` is read before the {work} that writes it has finished"
    return (
        f"`{later.view.name}` is overwritten while a {work} may still be {'writing' if earlier.write else 'reading'} it"
    )


def _shared(incident: Incident) -> str:
    later, earlier = incident.later, incident.earlier
    start, end = max(later.start, earlier.start), min(later.end, earlier.end)
    names = dict.fromkeys(wording.elements(operand.view, start, end) for operand in (later, earlier))
    return f"{later.buffer.space.name} bytes {start:,} to {end:,}: {', also called '.join(names)}"


class Flags:
    """The flags and barriers of a race's core, from a little before its first access to its second."""

    def __init__(self, incident: Incident) -> None:
        start = max(incident.other - NEARBY, incident.number - 8 * NEARBY, 0)
        window = incident.stream.records()[start : incident.number + NEARBY].view(records.FLAG.dtype)
        mine = (window["core"] == incident.record["core"]) & np.isin(window["op"], (Op.SET_FLAG, Op.WAIT_FLAG))
        self.flags, numbers = window[mine], start + np.flatnonzero(mine)
        self.sites = incident.stream.sites
        self.before, self.between = numbers < incident.other, (incident.other < numbers) & (numbers < incident.number)
        self.source, self.target = Pipe(incident.other_record["pipe"]), Pipe(incident.record["pipe"])
        self.sets = self.flags["op"] == Op.SET_FLAG
        self.sources = np.where(self.sets, self.flags["pipe"], self.flags["peer"])
        self.targets = np.where(self.sets, self.flags["peer"], self.flags["pipe"])
        self.right = (self.sources == self.source) & (self.targets == self.target)

    def free_id(self) -> int:
        return min(set(range(EVENT_IDS)) - set(self.flags["event_id"][self.right].tolist()), default=0)

    def near_miss(self) -> list[Mention]:
        """The flag that the author most likely relies on, and why it does not help."""
        waits = self.flags[self.between & ~self.sets & self.right]
        if len(waits):
            early = self.flags[self.before & self.sets & self.right & (self.flags["event_id"] == waits[-1]["event_id"])]
            return [(self.sites[flag["site"]], "sets the flag too early") for flag in early[-1:]]
        event = f"{self.source.name}_{self.target.name}"
        for near, why in (
            (self.sets & self.right, f"sets {event}, but nothing waits for it in time"),
            (
                self.sets & (self.targets == self.target),
                f"has the wrong source: it does not wait for {self.source.name}",
            ),
            (self.sets & (self.sources == self.source), f"has the wrong target: it does not hold {self.target.name}"),
        ):
            for flag in self.flags[self.between & near & (self.flags["step"] == Step.NONE)][-1:]:
                name = f"{Pipe(flag['pipe']).name}_{Pipe(flag['peer']).name} "
                return [(self.sites[flag["site"]], why if why.startswith("sets") else name + why)]
        return []

    def missed_the_queue(self, incident: Incident) -> bool:
        """Whether the tensor belongs to a queue that would order these very pipes, and has not passed through it."""
        buffer = incident.later.buffer
        mine = np.isin(self.flags["buffer_view"], [view.id for view in incident.stream.views if view.buffer is buffer])
        step, back = self.flags["step"], (self.sources == self.target) & (self.targets == self.source)
        joins_them = (mine & ((step == Step.ENQUE) & self.right | (step == Step.FREE) & back)).any()
        passed = (mine & self.between & (step == Step.DEQUE)).any()
        return joins_them and not passed and buffer is incident.earlier.buffer and not incident.later.write


def _fix(incident: Incident, flags: Flags) -> str:
    source, target, after = flags.source, flags.target, f"after {incident.other_line}, add"
    if source == target:
        return f"{after} asc.pipe_barrier(asc.PipeID.PIPE_{source.name})"
    if flags.missed_the_queue(incident):
        name = incident.earlier.view.name
        return f"pass it through its queue: after {incident.other_line}, enque `{name}`, and deque it before this line"
    if (source, target) in NO_EVENT:
        return f"{after} asc.pipe_barrier(asc.PipeID.PIPE_ALL)"
    flag = source, target, flags.free_id()
    return f"{after} {wording.flag_call('set_flag', flag)} and {wording.flag_call('wait_flag', flag)}"


def inside_core(incident: Incident) -> Fault:
    later, earlier, flags = incident.later, incident.earlier, Flags(incident)
    message, mentions = _hazard(incident), [later.mention, earlier.mention]
    severity: Severity = "error"
    if later.buffer is not earlier.buffer:
        message += f"\nThe two share {_shared(incident)}."
    if flags.source == flags.target:
        message += f"\nOn {flags.source.name}, an instruction can start before the one before it has finished."
    else:
        mentions += flags.near_miss()
    if incident.other_record["op"] == Op.SCALAR_READ:
        message += "\nThe vendor does not say whether the order of issue protects a scalar read."
        severity = "warning"
    return Fault("race", message, _fix(incident, flags), mentions, None, severity)


def through_queue(incident: Incident) -> Fault:
    message = (
        _hazard(incident)
        + "\nauto_sync orders such a pair, but it can lose track of a tensor that passes through a queue."
    )
    mentions = [incident.later.mention, incident.earlier.mention]
    return Fault("race", message, _fix(incident, Flags(incident)), mentions, None, "warning")


def _both_cores(incident: Incident) -> list[Mention]:
    pairs = (incident.later, incident.core), (incident.earlier, incident.other_core)
    return [(operand.mention[0], f"{core}: {operand.mention[1]}") for operand, core in pairs]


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


def between_cores(incident: Incident) -> Fault:
    if not incident.later.write and _reuses_a_slot(incident):
        incident.swap()
    later, earlier = incident.later, incident.earlier
    message = f"{incident.core} {later.verb} what {incident.other_core} {earlier.verb}, with nothing to order the two"
    pipe = Pipe(incident.other_record["pipe"] or Pipe.MTE3)
    signal = (
        f"after {incident.other_line}, add asc.cross_core_set_flag(id, mode, asc.PipeID.PIPE_{pipe.name}), "
        "and wait for it before this line with asc.cross_core_wait_flag; or put asc.sync_all() between them"
    )
    atomics = [
        o.record["op"] in (Op.COPY, Op.FIXPIPE) and o.record["function"] != Function.MOVE for o in (later, earlier)
    ]
    if later.write and earlier.write and not any(atomics):
        fix = f"give each core a range of its own, or combine with atomics; to overwrite on purpose, {signal}"
    elif later.write and not earlier.write:
        fix = f"send a flag back once the bytes are free: {signal}"
    else:
        fix = signal
    return Fault("cross-core-race", f"{message}\nThey share {_shared(incident)}.", fix, _both_cores(incident))


def raised_early(incident: Incident, flag: int) -> Fault:
    """A race between cores, although the later one has polled for the store of record `flag`."""
    later, earlier, record = incident.later, incident.earlier, incident.stream.records()[flag]
    source, target, site = Pipe(earlier.record["pipe"]), Pipe(record["pipe"]), incident.stream.sites[record["site"]]
    message = (
        f"{incident.core} {later.verb} what {incident.other_core} {earlier.verb}, and the flag that it polls for is "
        f"raised before that has finished\nThey share {_shared(incident)}."
    )
    if source == target == Pipe.S:
        fix = f"after {incident.other_line}, clean that line of the cache first, and the flag's afterwards"
    else:
        barrier = source if source == target else Pipe.ALL
        fix = f"after {incident.other_line}, add asc.pipe_barrier(asc.PipeID.PIPE_{barrier.name})"
    return Fault("cross-core-race", message, fix, [*_both_cores(incident), (site, "raises the flag too early")])


def rival_flag(incident: Incident) -> Fault:
    message = (
        f"{incident.core} stops polling `{incident.later.view.name}` without the store of {incident.other_core}, which "
        "could have come first instead of one that it relies on"
    )
    fix = "wait for the stores of all these cores, or give each a word of its own and poll the one that you need"
    return Fault("cross-core-race", message, fix, _both_cores(incident))


def missed_flag(incident: Incident) -> Fault:
    message = (
        f"{incident.other_core} can take the flag down before {incident.core} has seen it, which then polls for ever"
    )
    fix = "let the core that polls take the flag down, or wait for its answer first"
    return Fault("cross-core-sync", message, fix, _both_cores(incident))


def undefined_flag(incident: Incident) -> Fault:
    message = f"`{incident.later.view.name}` is polled, but is undefined until {incident.other_core} writes it"
    return Fault("undefined", message, "clear the flags on the host, or before a sync_all", _both_cores(incident))


def same_values(incident: Incident) -> Fault:
    message = "two stores write the same bytes in no fixed order; with these inputs their values agree"
    message += f"\nThey share {_shared(incident)}."
    kind = "race" if incident.core == incident.other_core else "cross-core-race"
    return Fault(kind, message, "let just one of them store these bytes", _both_cores(incident), None, "note")
