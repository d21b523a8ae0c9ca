"""Order between two vector cores. The vendor's library polls a workspace in GM; we keep just the order."""

from operator import index

from npusim.isa.machine import BLOCK, Pipe
from npusim.lowering.core import Core
from npusim.lowering.counters import SOFTWARE
from npusim.lowering.tensors import Tensor

Mailbox = tuple[int, int]
"""An allocation in GM, and an address in it."""


def _mailbox(core: Core, workspace: Tensor, number: int) -> Mailbox:
    """Each 32 B of the workspace holds one message."""
    address, buffer = workspace.address + number * BLOCK, workspace.view.buffer
    if not buffer.start <= address <= buffer.end - BLOCK:
        core.fault("global-overrun.mailbox", tensor=workspace, number=number)
    return buffer.memory, address


def _until(core: Core, mailbox: Mailbox, full: bool) -> None:
    core.flags.barrier(Pipe.ALL)
    while (mailbox in core.cores.mailboxes) != full:
        core.counters.spin(core)


def _post(core: Core, mailbox: Mailbox) -> None:
    _until(core, mailbox, False)
    core.counters.set(core, Pipe.MTE3, SOFTWARE, (core.id,), (core.id,))  # nobody knows yet which core will take it
    core.cores.mailboxes[mailbox] = core.counters.raised[core.id, SOFTWARE].pop()
    core.launch.scheduler.pause()  # so that those who spin see that something has changed


def _collect(core: Core, mailbox: Mailbox) -> None:
    _until(core, mailbox, True)
    core.counters.raised[core.id, SOFTWARE].appendleft(core.cores.mailboxes.pop(mailbox))
    core.counters.wait(core, SOFTWARE)
    core.launch.scheduler.pause()


def _of_event(core: Core, workspace: Tensor, block: int, event: int, vectors_only: bool) -> Mailbox:
    return _mailbox(core, workspace, core.launch.grid.blocks * (1 if vectors_only else 2) * index(event) + index(block))


def ib_set(core: Core, workspace: Tensor, block: int, event: int, vectors_only: bool) -> None:
    """Let the `ib_wait` with the same block and event go on, once all earlier work here has finished."""
    if not core.cube:
        _post(core, _of_event(core, workspace, block, event, vectors_only))


def ib_wait(core: Core, workspace: Tensor, block: int, event: int, vectors_only: bool) -> None:
    """Wait for the `ib_set` with the same block and event."""
    if not core.cube:
        _collect(core, _of_event(core, workspace, block, event, vectors_only))


def wait_pre_block(core: Core, workspace: Tensor) -> None:
    """Cores take turns in the order of their indices, round after round: wait for the one before."""
    if not core.cube and (core.name.number or core.had_turn):
        _collect(core, _mailbox(core, workspace, core.name.number))
    core.had_turn = True


def notify_next_block(core: Core, workspace: Tensor) -> None:
    """End this core's turn."""
    if not core.cube:
        _post(core, _mailbox(core, workspace, (core.name.number + 1) % core.launch.grid.blocks))
