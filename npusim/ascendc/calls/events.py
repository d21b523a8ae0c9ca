"""What the native runtime itself tells of a core."""

import signal

from npusim.ascendc.core import CppCore
from npusim.ascendc.dispatch import Needs, needs
from npusim.isa.records import Work
from npusim.lowering.work import spend

MOST_BLOCKS = 1 << 29  # basic blocks with no instruction among them; a real scalar unit would need a second or so


@needs(Needs.NOTHING)
def ended(core: CppCore) -> None:
    """The kernel has returned."""
    core.end()


@needs(Needs.NOTHING)
def breathe(core: CppCore) -> None:
    """A batch of records is full. Being asked has taken it in."""


@needs(Needs.NOTHING)
def ran(core: CppCore, blocks: int) -> None:
    """Since the last time. Being asked lets Ctrl-C through."""
    issued, idle = core.objects.get(ran, (0, 0))
    idle = idle + blocks if issued == core.launch.executor.issued else 0
    core.objects[ran] = core.launch.executor.issued, idle
    if idle >= MOST_BLOCKS:
        core.fatal("argument.endless-scalar-loop", blocks=MOST_BLOCKS)


@needs(Needs.REGISTERS)
def looped(core: CppCore, turns: int) -> None:
    """Loops without a call in them have made so many turns since the last call."""
    spend(core, Work.LOOP_TURN, turns)


@needs(Needs.NOTHING)
def spinning(core: CppCore) -> None:
    """A loop repeats itself exactly."""
    core.counters.spin(core)


@needs(Needs.NOTHING)
def stack_overflow(core: CppCore, size: int) -> None:
    """Its frames take more than `size` bytes."""
    core.fatal("capacity.stack", size=size)


@needs(Needs.NOTHING)
def too_many_values(core: CppCore, most: int) -> None:
    """In one call."""
    core.fatal("argument.too-many", most=most)


@needs(Needs.NOTHING)
def crashed(core: CppCore, number: int, address: int) -> None:
    """With this signal."""
    core.fatal("argument.crash", signal=signal.Signals(number).name, address=address)
