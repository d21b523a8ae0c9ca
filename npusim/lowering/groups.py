"""GroupBarrier: one group of vector cores waits until every core of another has arrived, round after round."""

from dataclasses import dataclass, field

from npusim.check.faults import mention
from npusim.isa.machine import BLOCK, Pipe
from npusim.isa.records import Function
from npusim.lowering import atomics, copies, scalar, scratch
from npusim.lowering.core import Core
from npusim.lowering.counters import Signal
from npusim.lowering.dtypes import int32
from npusim.lowering.handshakes import WORDS, first_words, require_zeros
from npusim.lowering.params import DataCopyExtParams
from npusim.lowering.sync import require_all_running
from npusim.lowering.tensors import Tensor

LINE, LINE_WORDS = 512, 128  # each core polls a line of its own in GM
ARRIVALS, DEPARTURES = 0, 16  # the words of a line that count them
UB_BYTES = 50 * BLOCK  # at the top of UB, where the library keeps the ones that it adds


@dataclass
class Tally:
    """The signals of all the cores, in the order in which they came."""

    arrivals: list[Signal] = field(default_factory=list)
    departures: list[Signal] = field(default_factory=list)


@dataclass(eq=False)
class Barrier:
    """As one core sees it."""

    workspace: Tensor
    arriving: int
    waiting: int
    ones: Tensor | None = None
    """None on a cube core, where the calls do nothing."""
    round: int = 1
    has_arrived: bool = False


def workspace_bytes(core: Core, barrier: Barrier) -> int:
    """What it needs in GM."""
    return max(barrier.arriving, barrier.waiting) * LINE


def join(core: Core, workspace: Tensor, arriving: int, waiting: int) -> Barrier:
    """A barrier between groups of these sizes."""
    barrier, vectors, top = (
        Barrier(workspace, arriving, waiting),
        core.launch.cores_of_kind(False),
        core.chip.memory["UB"],
    )
    if core.cube:
        return barrier
    require_all_running(core, False)
    if not (0 < arriving <= len(vectors) and 0 < waiting <= len(vectors)):
        core.fatal("cross-core-sync.group-size", arriving=arriving, waiting=waiting, running=len(vectors))
    if workspace.address + (needed := workspace_bytes(core, barrier)) > workspace.view.buffer.end:
        core.fatal("global-overrun.sync-workspace", tensor=workspace, needed=needed)
    if workspace.address % LINE:
        core.error("alignment.group-workspace", address=workspace.address, boundary=LINE)
    barrier.ones = scratch.unnamed(core, "the GroupBarrier's UB", top - UB_BYTES, top, int32)
    for line in range(needed // LINE):
        scalar.write(core, barrier.ones, line * WORDS, 1)
    return barrier


def _tally(core: Core, barrier: Barrier, number: int, size: int) -> Tally:
    workspace, lines = barrier.workspace, max(barrier.arriving, barrier.waiting)
    if number >= size:
        core.error("argument.group-index", number=number, size=size)
    if (key := (workspace.view.buffer.memory, workspace.address)) not in core.cores.groups:
        for word in (ARRIVALS, DEPARTURES):
            require_zeros(core, workspace, first_words(core, workspace[word:], lines, LINE_WORDS))
        core.cores.groups[key] = Tally()
    tally: Tally = core.cores.groups[key]
    return tally


def _take_round(core: Core, signals: list[Signal], size: int, number: int) -> None:
    while len(signals) < number * size:
        core.counters.spin(core)
    for signal in signals[(number - 1) * size : number * size]:
        if not signal.waits_left:
            core.fatal("cross-core-sync.group-too-large")
        core.counters.take(core, signal)


def _count(core: Core, barrier: Barrier, ones: Tensor, word: int, signals: list[Signal], takers: int) -> None:
    """It follows the core's earlier stores and nothing else, and leaves atomics off."""
    if hit := scratch.owner(core, ones.address, ones.end):
        span = {"start": ones.address, "end": ones.end}
        core.warn("overlap.library-scratch", mention(hit.site_id, "places-it"), call="GroupBarrier", owner=hit, **span)
    lines = DataCopyExtParams(max(barrier.arriving, barrier.waiting), int32.sizeof(), 0, LINE - int32.sizeof())
    core.flags.order(Pipe.S, Pipe.MTE3)
    atomics.set_atomic(core, Function.ADD, int32)
    copies.copy_pad(core, barrier.workspace[word:], ones, lines)
    atomics.set_atomic_none(core)
    signals.append(core.counters.post(core, takers))
    core.launch.scheduler.pause()


def arrive(core: Core, barrier: Barrier, number: int) -> None:
    """First, all the waiting cores must have left the round before."""
    if barrier.ones:
        tally = _tally(core, barrier, number, barrier.arriving)
        if barrier.round > 1:
            _take_round(core, tally.departures, barrier.waiting, barrier.round - 1)
        _count(core, barrier, barrier.ones, ARRIVALS, tally.arrivals, barrier.waiting)
        barrier.round, barrier.has_arrived = barrier.round + 1, True


def wait(core: Core, barrier: Barrier, number: int) -> None:
    """A core may be in both groups."""
    if barrier.ones:
        tally = _tally(core, barrier, number, barrier.waiting)
        _take_round(core, tally.arrivals, barrier.arriving, barrier.round - barrier.has_arrived)
        _count(core, barrier, barrier.ones, DEPARTURES, tally.departures, barrier.arriving)
        barrier.round, barrier.has_arrived = barrier.round + (not barrier.has_arrived), False
