"""Order between two vector cores. The vendor's library polls a workspace in GM; we keep just the order."""

from operator import index
from typing import Any

from npusim.asc.tensors import GlobalTensor, LocalTensor
from npusim.isa.machine import BLOCK, Pipe
from npusim.runtime.core import Core, here
from npusim.runtime.cross import SOFTWARE


def _slot(core: Core, workspace: GlobalTensor, number: int) -> tuple[Any, ...]:
    """Each 32 B of the workspace holds one message."""
    address, buffer = workspace.address + number * BLOCK, workspace.view.buffer
    if not buffer.start <= address <= buffer.end - BLOCK:
        message = f"`{workspace.view.name}` has no room for slot {number}"
        core.fault("global-overrun", message, "give it 32 B for each core and event")
    return buffer.memory, address


def _until(core: Core, slot: tuple[Any, ...], full: bool) -> None:
    core.flags.barrier(Pipe.ALL)
    while (slot in core.launch.mailboxes) != full:
        core.launch.spinning_at[core.id] = core.site
        core.launch.scheduler.spin()


def _post(core: Core, slot: tuple[Any, ...]) -> None:
    _until(core, slot, False)
    counters = core.launch.counters
    counters.set(core, Pipe.MTE3, SOFTWARE, (core.id,), (core.id,))  # nobody knows yet which core will take it
    core.launch.mailboxes[slot] = counters.raised[core.id, SOFTWARE].pop()
    core.launch.scheduler.pause()  # so that those who spin see that something has changed


def _collect(core: Core, slot: tuple[Any, ...]) -> None:
    _until(core, slot, True)
    core.launch.counters.raised[core.id, SOFTWARE].appendleft(core.launch.mailboxes.pop(slot))
    core.launch.counters.wait(core, SOFTWARE)
    core.launch.scheduler.pause()


def _event_slot(core: Core, workspace: GlobalTensor, block: int, event: int, is_aiv_only: bool) -> tuple[Any, ...]:
    return _slot(core, workspace, core.launch.grid.blocks * (1 if is_aiv_only else 2) * index(event) + index(block))


def ib_set(
    gm_workspace: GlobalTensor, ub_workspace: LocalTensor, block_idx: int, event_id: int, is_aiv_only: bool = True
) -> None:
    """Let the `ib_wait` with the same block and event go on, once all earlier work here has finished."""
    if not (core := here()).cube:
        _post(core, _event_slot(core, gm_workspace, block_idx, event_id, is_aiv_only))


def ib_wait(
    gm_workspace: GlobalTensor, ub_workspace: LocalTensor, block_idx: int, event_id: int, is_aiv_only: bool = True
) -> None:
    if not (core := here()).cube:
        _collect(core, _event_slot(core, gm_workspace, block_idx, event_id, is_aiv_only))


def wait_pre_block(gm_workspace: GlobalTensor, ub_workspace: LocalTensor) -> None:
    """Cores take turns in the order of their indices, round after round: wait for the one before."""
    core = here()
    if not core.cube and (core.name.number or "had a turn" in core.library):
        _collect(core, _slot(core, gm_workspace, core.name.number))
    core.library["had a turn"] = True


def notify_next_block(gm_workspace: GlobalTensor, ub_workspace: LocalTensor) -> None:
    if not (core := here()).cube:
        _post(core, _slot(core, gm_workspace, (core.name.number + 1) % core.launch.grid.blocks))
