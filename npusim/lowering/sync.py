"""Flags and barriers, inside a core and between cores."""

from collections.abc import Sequence
from operator import index
from typing import NamedTuple

from npusim.isa.machine import CUBE_PIPES, EVENT_IDS, VECTOR_PIPES, Pipe
from npusim.lowering.core import Core
from npusim.lowering.enums import HardEvent, PipeID
from npusim.lowering.fields import narrow
from npusim.lowering.issuer import Flag

EVENTS = {event: (Pipe[event.name.split("_")[0]], Pipe[event.name.split("_")[1]]) for event in HardEvent}
PIPES = {PipeID[f"PIPE_{pipe.name}"]: pipe for pipe in Pipe}
WORKERS = {name for name, pipe in PIPES.items() if pipe is not Pipe.S}
REPORTERS = WORKERS - {PipeID.PIPE_ALL}
RESERVED_IDS = 6  # from here on: 6 belongs to the library, and 7 to the compiler's own flags


class Sending(NamedTuple):
    """The set of a cross-core flag, with the cores that take part."""

    mode: int
    pipe: Pipe
    flag_id: int
    senders: Sequence[int]
    receivers: Sequence[int]


def _flag(core: Core, pipes: tuple[Pipe, Pipe], event_id: int) -> Flag | None:
    """None where this kind of core has no such pipes, and the call compiles to nothing."""
    source, target = pipes
    if type(event_id) is not int or not 0 <= event_id < RESERVED_IDS:
        event_id = narrow(core, "event_id", event_id, EVENT_IDS.bit_length() - 1)
        if event_id >= RESERVED_IDS and not core.flags.is_taken((source, target, event_id)):
            core.warn("event.reserved-id", id=event_id, first=RESERVED_IDS)
    if source in core.pipes and target in core.pipes:
        return source, target, event_id
    if not any({source, target} <= pipes for pipes in (CUBE_PIPES, VECTOR_PIPES)):
        core.error("event.different-cores", source=source, target=target)
    return None


def set_flag(core: Core, event: HardEvent, event_id: int) -> None:
    """Raise the flag once all earlier work on the event's first pipe has finished."""
    if flag := _flag(core, EVENTS[event], event_id):
        if flag[0] is flag[1]:
            core.flags.barrier(flag[0])
        else:
            core.flags.set(flag)


def wait_flag(core: Core, event: HardEvent, event_id: int) -> None:
    """Hold the event's second pipe until the flag is raised, then lower it."""
    if (flag := _flag(core, EVENTS[event], event_id)) and flag[0] is not flag[1]:
        core.flags.wait(flag)


def _between(core: Core, source: PipeID, target: PipeID, event_id: int) -> Flag | None:
    if source == target or not {source, target} <= PIPES.keys() - {PipeID.PIPE_ALL}:
        core.fatal("argument.flag-pipes", source=source, target=target)
    return _flag(core, (PIPES[source], PIPES[target]), event_id)


def set_flag_between(core: Core, source: PipeID, target: PipeID, event_id: int) -> None:
    """As `set_flag`, for any two pipes."""
    if flag := _between(core, source, target, event_id):
        core.flags.set(flag)


def wait_flag_between(core: Core, source: PipeID, target: PipeID, event_id: int) -> None:
    """As `wait_flag`, for any two pipes."""
    if flag := _between(core, source, target, event_id):
        core.flags.wait(flag)


def pipe_barrier(core: Core, pipe: PipeID) -> None:
    """Later work on the pipe, or on all, starts once the earlier has finished."""
    if pipe not in WORKERS:
        core.fault("argument.barrier", pipe=PipeID(pipe))
    elif PIPES[pipe] in core.pipes:
        core.flags.barrier(PIPES[pipe], True)


def alloc_event_id(core: Core, event: HardEvent) -> int:
    """The lowest free id, which is then taken."""
    return core.flags.take(*EVENTS[event])[2]


def fetch_event_id(core: Core, event: HardEvent) -> int:
    """The lowest free id, which stays free."""
    return core.flags.lowest(*EVENTS[event])


def release_event_id(core: Core, event: HardEvent, event_id: int) -> None:
    """The id is free again."""
    flag = *EVENTS[event], narrow(core, "id", event_id, 3)
    if not core.flags.is_taken(flag):
        core.warn("event.not-allocated", flag=flag)
    core.flags.release(flag)


def require_all_running(core: Core, hardware: bool) -> None:
    """Cores can meet only if all run at once. `hardware`: by the cross-core flags, which not every kernel has."""
    grid, chip = core.launch.grid, core.chip
    most = chip.cube_cores if grid.cubes_per_block else chip.vector_cores
    if grid.blocks > most:
        core.fatal("cross-core-sync.too-many-blocks", chip=chip.name, most=most, blocks=grid.blocks)
    if hardware and not grid.hardware_sync:
        report = core.warn if core.has_qualifier else core.error
        report("cross-core-sync.kernel-type", cube=core.cube, has_qualifier=core.has_qualifier)


def _parties(core: Core, mode: int, pipe: Pipe, flag_id: int) -> Sending | None:
    senders, receivers = core.counters.parties(core, mode)
    if core.id not in senders or not receivers:
        core.fault("cross-core-sync.mode", mode=mode, cube=core.cube)
        return None
    if mode == 1 and not core.launch.grid.cubes_per_block:
        core.note("cross-core-sync.mode-without-cube")
    return Sending(mode, pipe, flag_id, senders, receivers)


def _send(core: Core, sending: Sending | None) -> None:
    if sending:
        mode, pipe, flag_id, senders, receivers = sending
        core.counters.note_mode(core, flag_id, mode, core.id in receivers)
        core.counters.set(core, pipe, flag_id, senders, receivers)


def _signal(core: Core, mode: int, pipe: Pipe, flag_id: int) -> None:
    _send(core, _parties(core, mode, pipe, flag_id))


def cross_core_set_flag(core: Core, flag_id: int, mode: int, pipe: PipeID) -> None:
    """Report once all earlier work on `pipe` has finished."""
    is_plain = type(flag_id) is int is type(mode)
    if not (sending := is_plain and core.sendings.get((flag_id, mode, pipe))):
        impurities = core.impurities
        require_all_running(core, True)
        if index(mode) not in (0, 1, 2):
            core.fatal("argument.cross-core-mode", mode=mode)
        if pipe not in REPORTERS or PIPES[pipe] not in core.pipes:
            core.fatal("argument.cross-core-pipe", core=core.name, pipe=PipeID(pipe))
        sending = _parties(core, index(mode), PIPES[pipe], narrow(core, "flag_id", flag_id, 4))
        if is_plain and impurities == core.impurities:
            core.sendings[flag_id, mode, pipe] = sending
    _send(core, sending)


def cross_core_wait_flag(core: Core, flag_id: int) -> None:
    """Issue nothing more until the counter is above 0, then lower it."""
    if not core.sendings:  # or that has been seen to
        require_all_running(core, True)
    core.counters.wait(core, narrow(core, "flag_id", flag_id, 4))


def sync_all(core: Core, vectors_only: bool) -> None:
    """A barrier of all vector cores, or of all cores, by the cross-core flags."""
    require_all_running(core, True)
    counters, vectors = core.counters, core.launch.cores_of_kind(False)
    core.flags.barrier(Pipe.ALL)
    if vectors_only:
        if core.cube:
            counters.passed_by[core.id].append(core.site)
        else:
            _signal(core, 0, Pipe.MTE3, 14)
            counters.wait(core, 14)
    elif core.cube:
        if vectors:
            counters.wait(core, 12)
        _signal(core, 0, Pipe.FIX, 11)
        counters.wait(core, 11)
        if vectors:
            _signal(core, 2, Pipe.MTE3, 13)
    else:
        _signal(core, 2, Pipe.MTE3, 12)
        counters.wait(core, 13)
