"""Which core this is, the constants of its chip, and the settings that belong to no family."""

from npusim.isa.machine import Pipe
from npusim.lowering.core import Core
from npusim.lowering.enums import MemDsbT
from npusim.lowering.tensors import Tensor

MESSAGE_BYTES = 128  # at the top of L1 and of UB, which the vendor's library keeps for itself
VECTOR_WAITS = {
    MemDsbT.DDR: (Pipe.MTE2, Pipe.MTE3),
    **dict.fromkeys((MemDsbT.UB, MemDsbT.ALL), (Pipe.V, Pipe.MTE2, Pipe.MTE3)),
}
CUBE_WAITS = dict.fromkeys((MemDsbT.DDR, MemDsbT.ALL), (Pipe.MTE2, Pipe.MTE3, Pipe.FIX))


def usable_l1(core: Core) -> int:
    """In bytes."""
    return core.chip.memory["L1"] - MESSAGE_BYTES


def task_ratio(core: Core) -> int:
    """How many cores of this one's kind a block has."""
    return 1 if core.cube else core.launch.grid.vectors_per_block


def sub_block_index(core: Core) -> int:
    """Which of those this is."""
    return core.name.number % task_ratio(core)


def system_cycle(core: Core) -> int:
    """A stand-in that only grows: the records issued so far. Simulated time is worked out after the launch."""
    core.note("portability.system-cycle")
    return core.launch.executor.issued


def init_soc_state(core: Core) -> None:
    """Return the mask, the atomic mode and the padding and boundary of 3D loads to their defaults.

    The padding value of copies is another register, which stays.
    """
    core.load(core.registers.with_default_modes()._replace(map_padding=b"", map_boundary=0))


def set_sys_workspace(core: Core, workspace: Tensor) -> None:
    """Only the first call counts."""
    core.system_workspace = core.system_workspace or workspace


def get_sys_workspace(core: Core) -> Tensor:
    """What `set_sys_workspace` was given."""
    if core.system_workspace is None:
        core.fatal("undefined.system-workspace")
    return core.system_workspace


def data_sync_barrier(core: Core, memories: MemDsbT) -> None:
    """The scalar unit waits for the pipes that can reach GM, UB or both."""
    for pipe in (CUBE_WAITS if core.cube else VECTOR_WAITS).get(memories, ()):
        core.flags.order(pipe, Pipe.S)


def trap(core: Core) -> None:
    """Stop the kernel with an exception."""
    core.fatal("argument.trap")
