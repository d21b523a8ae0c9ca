"""Order between vector cores that the vendor's library makes by polling a workspace in GM.

Here counters keep the order, and nothing polls. What the library asks of its workspaces, and leaves in them, is kept.
"""

from collections.abc import Sequence
from operator import index

import numpy as np

from npusim.isa.machine import BLOCK, Pipe, Space
from npusim.lowering import contents, copies, fills, scalar, scratch
from npusim.lowering.core import Core
from npusim.lowering.counters import SOFTWARE
from npusim.lowering.dtypes import int32
from npusim.lowering.params import DataCopyExtParams
from npusim.lowering.sync import require_all_running
from npusim.lowering.tensors import Tensor

WORDS = BLOCK // int32.sizeof()  # in a slot, of which the first counts
Mailbox = tuple[int, int]
"""An allocation in GM, and an address in it."""


def _enter(core: Core, in_gm: Tensor, gm_slots: int, in_ub: Tensor, ub_slots: int) -> None:
    require_all_running(core, False)
    for tensor, space, slots, rule in (
        (in_gm, Space.GM, gm_slots, "global-overrun.sync-workspace"),
        (in_ub, Space.UB, ub_slots, "local-overrun.sync-workspace"),
    ):
        if tensor.dtype is not int32 or tensor.space != space:
            core.fatal("type.sync-workspace", tensor=tensor, space=space)
        if contents.room(tensor) < slots * WORDS:
            core.fatal(rule, tensor=tensor, needed=slots * BLOCK)
    core.flags.barrier(Pipe.ALL)


def first_words(core: Core, workspace: Tensor, slots: int, pitch: int = WORDS) -> list[int | None]:
    """Of each slot, as it is now; None if it is undefined. All are 0 where the Device keeps no values."""
    if not core.launch.device.values:
        return [0] * slots
    core.launch.executor.flush()
    words = contents.read(core, workspace, (slots - 1) * pitch + 1)[::pitch]
    return [None if hidden else int(word) for word, hidden in zip(words.data, np.ma.getmaskarray(words), strict=True)]


def require_zeros(core: Core, workspace: Tensor, words: list[int | None]) -> None:
    """Anything else releases a core early, or never."""
    for word in [word for word in words if word != 0][:1]:
        core.fault("cross-core-sync.dirty-workspace", tensor=workspace, word=word)


def _leave(core: Core, in_ub: Tensor, slots: int) -> None:
    scratch.clobber(core, in_ub, slots * BLOCK)
    core.flags.barrier(Pipe.ALL)


def _meet(core: Core, members: Sequence[int]) -> None:
    core.counters.set(core, Pipe.MTE3, SOFTWARE, members, members)
    core.counters.wait(core, SOFTWARE)


def sync_all(core: Core, in_gm: Tensor, in_ub: Tensor, used_cores: int, vectors_only: bool) -> None:
    """A barrier of the vector cores. Each adds 1 to its slot in GM, and the UB workspace is overwritten."""
    if core.cube:
        return
    grid, vectors = core.launch.grid, core.launch.cores_of_kind(False)
    count = index(used_cores) or (grid.blocks if vectors_only else len(vectors))
    if not 0 < count <= len(vectors):
        core.fatal("cross-core-sync.used-cores", used=count, running=len(vectors))
    if grid.vectors_per_block > 1:
        (core.warn if vectors_only else core.note)("cross-core-sync.polling-in-pairs", vectors_only=vectors_only)
    _enter(core, in_gm, count, in_ub, count)
    if core.id not in (members := vectors[:count]):
        return
    mine = core.name.number * WORDS
    if (found := first_words(core, in_gm[mine:], 1)) == [None]:
        require_zeros(core, in_gm, found)
    _meet(core, members)  # until then, another core may still be clearing the whole workspace
    scalar.write(core, in_ub, mine, (found[0] or 0) + 1)
    core.flags.order(Pipe.S, Pipe.MTE3)
    copies.copy_pad(core, in_gm[mine:], in_ub[mine:], DataCopyExtParams(1, int32.sizeof()))
    _meet(core, members)
    if len(set(counts := first_words(core, in_gm, count))) > 1:  # equal counts are what an earlier launch leaves
        require_zeros(core, in_gm, [word and word - 1 for word in counts])
    _leave(core, in_ub, count)


def _until(core: Core, mailbox: Mailbox, full: bool) -> None:
    while (mailbox in core.cores.mailboxes) != full:
        core.counters.spin(core)


def _post(core: Core, slot: Tensor, awaited: bool) -> None:
    _until(core, mailbox := (slot.view.buffer.memory, slot.address), False)
    signal = core.cores.mailboxes[mailbox] = core.counters.post(core)
    if awaited:
        core.counters.left_in_gm.add(signal)
    core.launch.scheduler.pause()  # so that those who spin see that something has changed


def _collect(core: Core, slot: Tensor) -> None:
    _until(core, mailbox := (slot.view.buffer.memory, slot.address), True)
    core.counters.take(core, core.cores.mailboxes.pop(mailbox))
    core.launch.scheduler.pause()


def _slot_of_event(core: Core, in_gm: Tensor, in_ub: Tensor, block: int, event: int, vectors_only: bool) -> Tensor:
    cores, block, event = core.launch.grid.blocks * (1 if vectors_only else 2), index(block), index(event)
    if not 0 <= block < cores or event < 0:
        core.fault("argument.handshake-slot", block=block, cores=cores, event=event)
    number = max(cores * event + block, 0)
    _enter(core, in_gm, number + 1, in_ub, 1)
    require_zeros(core, in_gm, first_words(core, slot := in_gm[number * WORDS :], 1))
    _leave(core, in_ub, 1)
    return slot


def ib_set(core: Core, in_gm: Tensor, in_ub: Tensor, block: int, event: int, vectors_only: bool) -> None:
    """Let the `ib_wait` with the same block and event go on, once all earlier work here has finished."""
    if not core.cube:
        slot = _slot_of_event(core, in_gm, in_ub, block, event, vectors_only)
        _post(core, slot, awaited=True)


def ib_wait(core: Core, in_gm: Tensor, in_ub: Tensor, block: int, event: int, vectors_only: bool) -> None:
    """Wait for the `ib_set` with the same block and event."""
    if not core.cube:
        _collect(core, _slot_of_event(core, in_gm, in_ub, block, event, vectors_only))


def _enter_turn(core: Core, in_gm: Tensor, in_ub: Tensor) -> int:
    """Returns the number of cores that take turns. In UB, the number of the round follows their slots."""
    blocks = core.launch.grid.blocks
    if core.name.number >= blocks:
        core.fatal("cross-core-sync.turns-in-pairs", blocks=blocks)
    _enter(core, in_gm, blocks, in_ub, blocks + 1)
    return blocks


def _read_round(core: Core, in_ub: Tensor, blocks: int) -> None:
    (found,) = first_words(core, in_ub[blocks * WORDS :], 1)
    if core.launch.device.values and (not found or core.round not in (0, found)):
        core.fault("cross-core-sync.round", tensor=in_ub, element=blocks * WORDS, found=found, wanted=core.round or 1)
    core.round = core.round or found or 1


def _write_round(core: Core, in_ub: Tensor, blocks: int, number: int) -> None:
    scalar.write(core, in_ub, blocks * WORDS, number)
    core.round = number
    core.flags.barrier(Pipe.ALL)


def prepare_turns(core: Core, in_gm: Tensor, in_ub: Tensor) -> None:
    """The first core clears the slots in GM, and each starts at round 1."""
    if core.cube:
        return
    blocks = _enter_turn(core, in_gm, in_ub)
    if core.name.number == 0:
        fills.fill(core, "duplicate", in_ub, 0, blocks * WORDS)
        core.flags.order(Pipe.V, Pipe.MTE3)
        copies.copy_count(core, in_gm, in_ub, blocks * WORDS)
    _write_round(core, in_ub, blocks, 1)


def wait_pre_block(core: Core, in_gm: Tensor, in_ub: Tensor) -> None:
    """Cores take turns in the order of their indices, round after round: wait for the one before."""
    if core.cube:
        return
    _read_round(core, in_ub, blocks := _enter_turn(core, in_gm, in_ub))
    if core.name.number or core.had_turn:
        _collect(core, in_gm[core.name.number * WORDS :])
    else:
        require_zeros(core, in_gm, first_words(core, in_gm, blocks))
    core.had_turn = True
    _leave(core, in_ub, blocks)


def notify_next_block(core: Core, in_gm: Tensor, in_ub: Tensor) -> None:
    """End this core's turn. The library fills its slot with the vector unit, which leaves the mask all on."""
    if core.cube:
        return
    _read_round(core, in_ub, blocks := _enter_turn(core, in_gm, in_ub))
    fills.fill(core, "duplicate", in_ub[core.name.number * WORDS :], core.round, WORDS)
    _write_round(core, in_ub, blocks, core.round + 1)
    _post(core, in_gm[(core.name.number + 1) % blocks * WORDS :], awaited=False)
