"""Which core this is, and what its launch has set."""

from npusim.ascendc.core import CppCore
from npusim.ascendc.dispatch import Needs, needs
from npusim.lowering import system


@needs(Needs.NOTHING)
def identity(core: CppCore) -> tuple[int, int, int, int]:
    """Its block and the number of blocks, then the same for the cores of its kind in the block."""
    return core.name.block, core.launch.grid.blocks, system.sub_block_index(core), system.task_ratio(core)


def workspace_unset(core: CppCore, assumed: bool) -> None:
    """`assumed`: the call names the workspace, which is then taken for the system's as an operator's build would."""
    core.note("undefined.workspace-pointer", assumed=assumed)  # any use of a null pointer is an error of its own


@needs(Needs.REGISTERS)
def tiling_key(core: CppCore) -> int:
    """The one that the host has set."""
    if core.running.tiling_key is None:
        core.fatal("undefined.tiling-key")
    return core.running.tiling_key
