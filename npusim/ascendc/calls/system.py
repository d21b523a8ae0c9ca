"""Which core this is."""

from npusim.ascendc.core import CppCore
from npusim.lowering import system


def identity(core: CppCore) -> tuple[int, int, int, int]:
    """Its block and the number of blocks, then the same for the cores of its kind in the block."""
    return core.name.block, core.launch.grid.blocks, system.sub_block_index(core), system.task_ratio(core)
