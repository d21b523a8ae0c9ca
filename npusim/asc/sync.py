"""Flags and barriers, inside a core and between cores."""

from operator import index

from npusim.asc.enums import HardEvent, PipeID
from npusim.asc.params import narrow
from npusim.asc.tensors import GlobalTensor, LocalTensor
from npusim.isa.machine import CUBE_PIPES, EVENT_IDS, VECTOR_PIPES, Pipe
from npusim.runtime.core import Core, here
from npusim.runtime.cross import SOFTWARE
from npusim.runtime.faults import Effect
from npusim.runtime.flags import Flag

EVENTS = {event: (Pipe[event.name.split("_")[0]], Pipe[event.name.split("_")[1]]) for event in HardEvent}
PIPES = {PipeID[f"PIPE_{pipe.name}"]: pipe for pipe in Pipe}
WORKERS = {name for name, pipe in PIPES.items() if pipe is not Pipe.S}
REPORTERS = WORKERS - {PipeID.PIPE_ALL}
RESERVED_IDS = 6  # from here on: 6 belongs to the library, and 7 to the compiler's own flags


def _flag(core: Core, event: HardEvent, event_id: int) -> Flag | None:
    """None where this kind of core has no such pipes, and the call compiles to nothing."""
    source, target = EVENTS[event]
    if core.erases_sync:
        return None
    if type(event_id) is not int or not 0 <= event_id < RESERVED_IDS:
        event_id = narrow(core, "event_id", event_id, EVENT_IDS.bit_length() - 1)
        if event_id >= RESERVED_IDS and not (core.tpipe and core.tpipe._ids(source, target).taken >> event_id & 1):
            core.warn("event", f"event id {event_id} is reserved", f"use an id below {RESERVED_IDS}")
    if source in core.pipes and target in core.pipes:
        return source, target, event_id
    if not any({source, target} <= pipes for pipes in (CUBE_PIPES, VECTOR_PIPES)):
        message = f"{source.name} and {target.name} are on different cores, so this flag does nothing"
        core.fault("event", message, "use cross_core_set_flag and cross_core_wait_flag", effect=Effect.NONE)
    return None


def set_flag(event: HardEvent, event_id: int = 0) -> None:
    """Raise the flag once all earlier work on the event's first pipe has finished."""
    core = here()
    if flag := _flag(core, event, event_id):
        if flag[0] is flag[1]:
            core.flags.barrier(flag[0])
        else:
            core.flags.set(flag)


def wait_flag(event: HardEvent, event_id: int = 0) -> None:
    """Hold the event's second pipe until the flag is raised, then lower it."""
    core = here()
    if (flag := _flag(core, event, event_id)) and flag[0] is not flag[1]:
        core.flags.wait(flag)


def pipe_barrier(pipe: PipeID) -> None:
    core = here()
    if pipe not in WORKERS:
        core.fault("argument", f"there is no barrier for {pipe!r}", "the scalar unit needs none: remove the call")
    elif PIPES[pipe] in core.pipes and not core.erases_sync:
        core.flags.barrier(PIPES[pipe], asked=True)


def _require_all_running(core: Core, hardware: bool) -> None:
    grid, chip = core.launch.grid, core.launch.device.chip
    most = chip.cube_cores if grid.cubes_per_block else chip.vector_cores
    if grid.blocks > most:
        message = f"cores can meet only if all run at once, and {chip.name} runs {most} of these {grid.blocks} blocks"
        core.fatal("cross-core-sync", message, f"launch at most {most} blocks, and loop over the work in each")
    if hardware and not grid.hardware_sync:
        kind = "AIC" if core.cube else "AIV"
        core.fault(
            "cross-core-sync",
            f"cross-core flags do not work in an {kind}_ONLY kernel",
            f"pass kernel_type=KernelType.MIX_{kind}_1_0 to asc.jit",
            effect=Effect.NONE,
        )


def _signal(core: Core, mode: int, pipe: Pipe, flag_id: int) -> None:
    senders, receivers = core.launch.counters.parties(core, mode)
    if core.id not in senders or not receivers:
        message = f"mode {mode} has no meaning on a {'cube' if core.cube else 'vector'} core of this kernel"
        fix = "mode 0 joins all cores of one kind, 1 the vector cores of a block, and 2 those with their cube core"
        core.fault("cross-core-sync", message, fix)
        return
    core.launch.counters.set(core, pipe, flag_id, senders, receivers)


def cross_core_set_flag(flag_id: int, mode_id: int, pipe: PipeID) -> None:
    """Report once all earlier work on `pipe` has finished."""
    core = here()
    _require_all_running(core, True)
    if index(mode_id) not in (0, 1, 2):
        core.fatal("argument", f"mode_id is {mode_id}", "use 0, 1 or 2")
    if pipe not in REPORTERS or PIPES[pipe] not in core.pipes:
        fix = "name the pipe that did the work: V, MTE2 or MTE3 on a vector core; M, MTE1 to 3 or FIX on a cube core"
        core.fatal("argument", f"{core.name} cannot report from {pipe!r}", fix)
    _signal(core, index(mode_id), PIPES[pipe], narrow(core, "flag_id", flag_id, 4))


def cross_core_wait_flag(flag_id: int, mode_id: int = 0, pipe: PipeID = PipeID.PIPE_S) -> None:
    """Issue nothing more until the counter is above 0, then lower it. The 910B ignores the mode and the pipe."""
    core = here()
    _require_all_running(core, True)
    core.launch.counters.wait(core, narrow(core, "flag_id", flag_id, 4))


def sync_all(
    gm_workspace: GlobalTensor | bool | None = None,
    ub_workspace: LocalTensor | None = None,
    used_cores: int = 0,
    is_aiv_only: bool = True,
) -> None:
    """A barrier of all vector cores, or of all cores. With the workspaces, it is the form that polls GM."""
    core = here()
    software = isinstance(gm_workspace, GlobalTensor) and ub_workspace is not None
    _require_all_running(core, not software)
    counters, vectors = core.launch.counters, core.launch.cores_of_kind(False)
    if core.cube and software:
        return
    core.flags.barrier(Pipe.ALL)
    if isinstance(gm_workspace, GlobalTensor) and ub_workspace is not None:
        members = vectors[: index(used_cores) or (core.launch.grid.blocks if is_aiv_only else len(vectors))]
        for tensor in (gm_workspace, ub_workspace):
            if tensor.view.buffer.end - tensor.address < 32 * len(members):
                kind = "global-overrun" if tensor is gm_workspace else "local-overrun"
                core.fault(
                    kind, f"`{tensor.view.name}` is too small for {len(members)} cores", "give it 32 B for each core"
                )
        if core.id in members:
            counters.set(core, Pipe.MTE3, SOFTWARE, members, members)
            counters.wait(core, SOFTWARE)
    elif is_aiv_only and gm_workspace is not False:
        if not core.cube:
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
