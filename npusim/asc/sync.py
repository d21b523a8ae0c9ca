"""Flags and barriers, inside a core and between cores."""

from npusim.asc.python.core import here
from npusim.asc.python.effects import repeatable
from npusim.asc.python.recording import signal
from npusim.asc.tensors import GlobalTensor, LocalTensor
from npusim.lowering import handshakes, sync, system
from npusim.lowering.enums import HardEvent, MemDsbT, PipeID


@repeatable
def set_flag(event: HardEvent, event_id: int = 0) -> None:
    """Raise the flag once all earlier work on the event's first pipe has finished."""
    if not (core := here()).erases_sync:
        sync.set_flag(core, event, event_id)


@repeatable
def wait_flag(event: HardEvent, event_id: int = 0) -> None:
    """Hold the event's second pipe until the flag is raised, then lower it."""
    if not (core := here()).erases_sync:
        sync.wait_flag(core, event, event_id)


@repeatable
def pipe_barrier(pipe: PipeID) -> None:
    """Later work on the pipe, or on all, starts once the earlier has finished."""
    if not (core := here()).erases_sync or pipe not in sync.WORKERS:
        sync.pipe_barrier(core, pipe)


def data_sync_barrier(arg0: MemDsbT) -> None:
    """Wait until the earlier accesses to GM (DDR), to UB or to both (ALL) have finished."""
    system.data_sync_barrier(here(), arg0)


@repeatable
def cross_core_set_flag(flag_id: int, mode_id: int, pipe: PipeID) -> None:
    """Report once all earlier work on `pipe` has finished."""
    signal(here(), sync.cross_core_set_flag, flag_id, mode_id, pipe)


@repeatable
def cross_core_wait_flag(flag_id: int, mode_id: int = 0, pipe: PipeID = PipeID.PIPE_S) -> None:
    """Issue nothing more until the counter is above 0, then lower it. The 910B ignores the mode and the pipe."""
    signal(here(), sync.cross_core_wait_flag, flag_id)


def sync_all(
    gm_workspace: GlobalTensor | bool | None = None,
    ub_workspace: LocalTensor | None = None,
    used_cores: int = 0,
    is_aiv_only: bool = True,
) -> None:
    """A barrier of all vector cores, or of all cores. With the workspaces, it is the form that polls GM."""
    if isinstance(gm_workspace, GlobalTensor) and ub_workspace is not None:
        handshakes.sync_all(here(), gm_workspace, ub_workspace, used_cores, is_aiv_only)
    else:
        sync.sync_all(here(), is_aiv_only and gm_workspace is not False)


def ib_set(
    gm_workspace: GlobalTensor, ub_workspace: LocalTensor, block_idx: int, event_id: int, is_aiv_only: bool = True
) -> None:
    """Let the `ib_wait` with the same block and event go on, once all earlier work here has finished."""
    handshakes.ib_set(here(), gm_workspace, ub_workspace, block_idx, event_id, is_aiv_only)


def ib_wait(
    gm_workspace: GlobalTensor, ub_workspace: LocalTensor, block_idx: int, event_id: int, is_aiv_only: bool = True
) -> None:
    """Wait for the `ib_set` with the same block and event."""
    handshakes.ib_wait(here(), gm_workspace, ub_workspace, block_idx, event_id, is_aiv_only)


def wait_pre_block(gm_workspace: GlobalTensor, ub_workspace: LocalTensor) -> None:
    """Cores take turns in the order of their indices, round after round: wait for the one before."""
    handshakes.wait_pre_block(here(), gm_workspace, ub_workspace)


def notify_next_block(gm_workspace: GlobalTensor, ub_workspace: LocalTensor) -> None:
    """End this core's turn."""
    handshakes.notify_next_block(here(), gm_workspace, ub_workspace)
