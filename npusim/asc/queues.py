"""Queues: buffers that pass from one pipe to another, with the flags that order them."""

from collections import deque
from dataclasses import dataclass, field
from typing import NoReturn

from npusim.asc.dtypes import DataType
from npusim.asc.enums import TPosition
from npusim.asc.params import narrow
from npusim.asc.tensors import SPACES, LocalTensor, local_tensor
from npusim.check import wording
from npusim.check.findings import Mention
from npusim.isa.machine import EVENT_IDS, Pipe, Space
from npusim.isa.records import Step
from npusim.isa.stream import Buffer, View
from npusim.runtime.core import Core, here
from npusim.runtime.faults import Effect
from npusim.runtime.flags import Flag
from npusim.runtime.sites import CallSite

# The pipes that a queue orders follow from its positions, whatever really touches its buffers.
PIPES = {
    (Space.GM, Space.UB): (Pipe.MTE2, Pipe.V),
    (Space.UB, Space.GM): (Pipe.V, Pipe.MTE3),
    (Space.UB, Space.UB): (Pipe.MTE2, Pipe.MTE3),
    (Space.GM, Space.L1): (Pipe.MTE2, Pipe.MTE1),
    (Space.UB, Space.L1): (Pipe.MTE3, Pipe.MTE1),
    (Space.L0C, Space.GM): (Pipe.M, Pipe.FIX),
    (Space.L1, Space.FB): (Pipe.MTE1, Pipe.FIX),
    **{(Space.L1, space): (Pipe.MTE1, Pipe.M) for space in (Space.L0A, Space.L0B, Space.BT)},
    **{(Space.GM, space): (Pipe.MTE2, Pipe.M) for space in (Space.L0A, Space.L0B)},
}
SOURCES = {
    position: TPosition.GM if space in (Space.UB, Space.L1) else TPosition.A1 for position, space in SPACES.items()
}
ROUTES = {position: (source, position) for position, source in SOURCES.items()} | {
    TPosition.VECOUT: (TPosition.VECOUT, TPosition.GM),
    TPosition.CO1: (TPosition.CO1, TPosition.GM),
    TPosition.VECCALC: (TPosition.VECCALC, TPosition.VECCALC),
}
GM, UB = Space.GM, Space.UB
ALL_TAKEN = (1 << EVENT_IDS) - 1
LOWEST_FREE = [(~taken & taken + 1).bit_length() - 1 for taken in range(ALL_TAKEN)]
FREE, HELD, QUEUED = range(3)
ALLOC_STEP, ENQUE_STEP, DEQUE_STEP, FREE_STEP = map(int, (Step.ALLOC, Step.ENQUE, Step.DEQUE, Step.FREE))


class EventIds:
    """The ids of one pair of pipes that a TPipe has handed out."""

    def __init__(self, source: Pipe, target: Pipe) -> None:
        self.flags: list[Flag] = [(source, target, number) for number in range(EVENT_IDS)]
        self.taken = 0

    def lowest(self, core: Core) -> int:
        if self.taken == ALL_TAKEN:
            name = f"{self.flags[0][0].name}_{self.flags[0][1].name}"
            message = (
                f"all {EVENT_IDS} ids of {name} are in use: each queued tensor holds one, and so does each freed buffer"
            )
            core.fatal(
                "queue", message, f"use at most {EVENT_IDS} queue buffers in one position, or call free_all_event"
            )
        return LOWEST_FREE[self.taken]

    def take(self, core: Core) -> Flag:
        taken = self.taken
        number = LOWEST_FREE[taken] if taken != ALL_TAKEN else self.lowest(core)
        self.taken = taken | 1 << number
        return self.flags[number]

    def release(self, number: int) -> None:
        self.taken &= ~(1 << number)


@dataclass(slots=True, eq=False)
class Slot:
    buffer: Buffer
    site: CallSite
    """Of the last call that handed it over."""
    state: int = FREE
    flag: Flag | None = None
    """Set by that call, and not yet waited for."""
    ids: EventIds | None = None
    views: dict[CallSite, View] = field(default_factory=dict)


class TQueBind:
    def __init__(
        self, src: TPosition = TPosition.VECIN, dst: TPosition = TPosition.VECIN, depth: int = 0, mask: int = 0
    ) -> None:
        core = here()
        route = SPACES.get(src, GM), SPACES.get(dst, GM)
        if route not in PIPES:
            core.fatal("queue", f"no queue leads from {src!r} to {dst!r}", "use positions that a copy can join")
        self._position = src if route[1] == GM or route[0] == route[1] else dst
        self._pipes, self._depth, self._site = PIPES[route], narrow(core, "depth", depth, 8), core.site
        # On the other kind of core the bookkeeping goes on, but there are no such pipes to order.
        self._live = (SPACES[self._position] != UB) == core.cube and core.pipes.issuperset(self._pipes)
        self._slots: list[Slot] = []
        self._by_buffer: dict[Buffer, Slot] = {}
        self._queued: deque[Slot] = deque()
        self._last = -1

    def _attach(self, core: Core, buffers: list[Buffer]) -> None:
        self._slots = [Slot(buffer, core.site) for buffer in buffers]
        self._by_buffer = {slot.buffer: slot for slot in self._slots}
        self._queued.clear()
        self._last = -1
        self._forward, self._back = core.tpipe._ids(*self._pipes), core.tpipe._ids(*reversed(self._pipes))

    def _hand_out(self, core: Core, slot: Slot, wanted: DataType | LocalTensor, step: int) -> LocalTensor:
        dtype, buffer, site = wanted if isinstance(wanted, DataType) else wanted.dtype, slot.buffer, core.site
        view = slot.views.get(site)
        if view is None or view.dtype is not dtype.code:
            view = slot.views[site] = core.launch.memories.view(buffer, buffer.start, dtype.code, site)
        if flag := slot.flag:
            core.flags.wait(flag, step, view.id)
            slot.ids.taken &= ~(1 << flag[2])  # type: ignore[union-attr]
        elif self._live:
            core.mark(step, view.id, self._pipes[0])
        slot.state, slot.site, slot.flag = HELD, site, None
        tensor = local_tensor(view, dtype, self._position, buffer.end)
        if wanted is not dtype:
            assert isinstance(wanted, LocalTensor)
            wanted._become(tensor)
        return tensor

    def alloc_tensor(self, dtype: DataType | None = None, *, tensor: LocalTensor | None = None) -> LocalTensor:
        """The next free buffer, round-robin. Given a tensor instead of a type, that tensor is pointed at it."""
        core, slots = here(), self._slots
        for _ in slots:
            self._last = (self._last + 1) % len(slots)
            if slots[self._last].state == FREE:
                return self._hand_out(core, slots[self._last], dtype or tensor, ALLOC_STEP)  # type: ignore[arg-type]
        if not slots:
            core.fatal(
                "queue",
                "this queue has no buffers",
                "call pipe.init_buffer(queue, num, len) first",
                [(self._site, "makes it")],
            )
        message = f"no buffer of `{self._name}` is free, so the core would spin for ever"
        core.fatal("queue", message, "free every tensor on every path, or give the queue more buffers", self._holders())

    def enque(
        self, tensor: LocalTensor, src_user_pos: TPosition | None = None, dst_user_pos: TPosition | None = None
    ) -> None:
        core = here()
        slot = self._by_buffer.get(tensor.view.buffer)
        if slot is None or slot.state != HELD:
            return self._misuse(core, tensor, slot, "queued")
        if len(self._queued) == self._depth != 0:
            message = f"`{self._name}` is full: its depth is {self._depth}"
            core.fault("queue", message, "deque every tensor on every path, or raise the depth", self._holders())
        ids = self._forward
        if src_user_pos is not None and dst_user_pos is not None:
            ids = core.tpipe._ids(*PIPES[SPACES[src_user_pos], SPACES[dst_user_pos]])
        self._queued.append(slot)
        slot.state, slot.site, slot.ids = QUEUED, core.site, ids
        if self._live:
            slot.flag = ids.take(core)
            core.flags.set(slot.flag, ENQUE_STEP, tensor.view.id)

    def deque(
        self,
        dtype: DataType | None = None,
        src_user_pos: TPosition | None = None,
        dst_user_pos: TPosition | None = None,
        *,
        tensor: LocalTensor | None = None,
    ) -> LocalTensor:
        core = here()
        if not self._queued:
            self._empty(core)
        return self._hand_out(core, self._queued.popleft(), dtype or tensor, DEQUE_STEP)  # type: ignore[arg-type]

    def free_tensor(self, tensor: LocalTensor) -> None:
        core = here()
        slot = self._by_buffer.get(tensor.view.buffer)
        if slot is None or slot.state != HELD:
            return self._misuse(core, tensor, slot, "freed")
        slot.state, slot.site, slot.ids = FREE, core.site, self._back
        if self._live:
            slot.flag = self._back.take(core)
            core.flags.set(slot.flag, FREE_STEP, tensor.view.id)

    def free_all_event(self) -> None:
        self._drain(here(), (FREE,))

    def _drain(self, core: Core, states: tuple[int, ...]) -> None:
        for slot in self._slots:
            if slot.flag and slot.ids and slot.state in states:
                core.flags.wait(slot.flag)
                slot.ids.release(slot.flag[2])
                slot.flag = None

    def _close(self, core: Core) -> None:
        """Its TPipe is reset or destroyed."""
        self._drain(core, (FREE, QUEUED))
        site = core.site
        for slot in self._slots:
            if slot.state != FREE:
                core.site, left = slot.site, "queued" if slot.state == QUEUED else "held"
                message, fix = (
                    f"a buffer of `{self._name}` is still {left} at the end",
                    "deque and free it on every path",
                )
                if slot.state == QUEUED and self._live:
                    core.fault(
                        "queue", f"{message}, so its flag stays set for the next kernel", fix, effect=Effect.NONE
                    )
                else:
                    core.warn("queue", message, fix)
        core.site, self._slots, self._by_buffer = site, [], {}

    def get_tensor_count_in_que(self) -> int:
        return len(self._queued)

    def has_tensor_in_que(self) -> bool:
        return bool(self._queued)

    def vacant_in_que(self) -> bool:
        return len(self._queued) < self._depth

    def has_idle_buffer(self) -> bool:
        return any(slot.state == FREE for slot in self._slots)

    @property
    def _name(self) -> str:
        return self._site.subject or "the queue"

    def _holders(self) -> list[Mention]:
        return [
            (s.site, f"{'queued' if s.state == QUEUED else 'holds'} {s.buffer.name}") for s in self._slots if s.state
        ]

    def _empty(self, core: Core) -> NoReturn:
        core.fatal(
            "queue", f"`{self._name}` is empty", "enque a tensor before each deque, on every path", self._holders()
        )

    def _misuse(self, core: Core, tensor: LocalTensor, slot: Slot | None, done: str) -> None:
        name = tensor.view.name
        if slot is None:
            message, related = f"`{name}` is not a tensor of `{self._name}`", (tensor.view.site, f"makes `{name}`")
            fix = "hand it to the queue that it came from"
        else:
            state = "queued" if slot.state == QUEUED else "freed"
            message, related = f"`{name}` cannot be {done}: it is already {state}", (slot.site, f"{state} it")
            fix = (
                f"remove this call or the one on {wording.line_of(slot.site, core.site)}"
                if state == done
                else ("deque it before freeing it" if state == "queued" else "free it only after its last use")
            )
        core.fault("queue", message, fix, [related], effect=Effect.NONE)


class TQue(TQueBind):
    def __init__(self, pos: TPosition = TPosition.VECIN, depth: int = 1, mask: int = 0) -> None:
        if pos == TPosition.VECCALC:
            here().warn("queue", "a VECCALC queue orders MTE2 with MTE3, not the vector unit", "use a TBuf for scratch")
        super().__init__(*ROUTES.get(pos, (pos, pos)), depth)
