"""Launches a C++ kernel."""

import functools
from collections.abc import Sequence
from contextlib import closing

from npusim.ascendc import kinds
from npusim.ascendc.core import CppCore
from npusim.ascendc.running import Entries, Passed, Running
from npusim.errors import InputError
from npusim.isa.stream import Site
from npusim.lowering.core import Cores
from npusim.runtime import Run
from npusim.runtime.arguments import MOST_BLOCKS
from npusim.runtime.device import ONE_AT_A_TIME


def launch_kernel(
    entries: Entries,
    blocks: int,
    arguments: Sequence[Passed],
    site: Site | None = None,
    tiling_key: int | None = None,
) -> Run:
    """`site` is the host's call.

    Raises KernelError after an error, unless the Device keeps going.
    """
    if not 1 <= blocks <= MOST_BLOCKS:
        raise InputError(f"a launch has 1 to {MOST_BLOCKS:,} blocks, not {blocks:,}")
    with (
        ONE_AT_A_TIME,
        closing(Running(entries, kinds.grid_of(entries, blocks), arguments, site)) as running,
    ):
        running.tiling_key = tiling_key
        running.runtime.npusim_catch_signals()
        return Cores(running.launch).run(functools.partial(CppCore, running=running))
