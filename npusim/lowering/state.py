"""All that a core remembers from one call to the next, as plain data. The families of calls read and change it."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from npusim.isa.machine import SPACES, Pipe, Type
from npusim.isa.records import Function
from npusim.isa.stream import Buffer, View
from npusim.lowering.enums import TPosition
from npusim.lowering.issuer import Flag

ALL_LANES = (1 << 64) - 1
SCRATCH_BYTES = 8 * 1024  # at the top of UB, which the vendor's library uses
FREE, HELD, QUEUED = range(3)


class FeatureMap(NamedTuple):
    """What a 3D load unrolls: its padding (left, right, top, bottom), height and width."""

    padding: tuple[int, ...]
    height: int
    width: int


class Registers(NamedTuple):
    """Settings that outlive the call that makes them. With its arguments, they decide what an instruction issues.

    None stands for a register that nothing has defined.
    """

    mask_low: int = ALL_LANES
    mask_high: int = ALL_LANES
    mask_is_count: bool | None = None
    """What the author meant the mask to be, where the call that set it tells."""
    counter_mode: int = 0
    """The site that turned counter mode on; 0 while it is off."""
    atomic: Function = Function.MOVE
    atomic_type: Type = Type.FLOAT32
    atomic_site: int = 0
    scalar_atomics: tuple[int, int] = (0, 0)
    """The type and operation of the scalar unit's atomic store."""
    pad_value: bytes | None = None
    compare_mask_used: bool = False
    holds_scratch: bool = False
    """Whether the author's buffers have ever reached into the library's scratch memory."""
    deq_scale: bytes | int | tuple[View, int, *tuple[bool, ...]] | None = None
    """The bits of a factor for int32 to float16, a word for cast_deq, or the view and address of 16 such words
    and the sign modes among them."""
    hf32: bool = False
    hf32_ties_to_zero: bool = False
    quant_word: int | None = None
    quant_table: tuple[View, int] | None = None
    """Where a word for each column lies in Fixpipe's buffer."""
    row_matrices: tuple[int, ...] | None = None
    """How many matrices a row-major store from L0C moves, and their strides in the source and the destination."""
    feature_map: FeatureMap | None = None
    right_map: FeatureMap | None = None
    map_padding: bytes = b""
    map_boundary: int = 0
    load_repeat: tuple[int, ...] = (1, 0, 0)
    """Repeats of a 3D load, their stride, and whether they run along K."""

    def with_default_modes(self) -> "Registers":
        """The mask and the atomic mode as at the start."""
        masks = self._replace(mask_low=ALL_LANES, mask_high=ALL_LANES, mask_is_count=None, counter_mode=0)
        return masks._replace(atomic=Function.MOVE, atomic_type=Type.FLOAT32, atomic_site=0)


@dataclass(slots=True, eq=False)
class Slot:
    """One buffer of a queue."""

    buffer: Buffer
    site: int
    """Of the last call that handed it over."""
    state: int = FREE
    flag: Flag | None = None
    """Set by that call, and not yet waited for."""


@dataclass(slots=True, eq=False)
class Queue:
    """A TQue or TQueBind."""

    position: TPosition
    """Where its buffers lie."""
    pipes: tuple[Pipe, Pipe]
    """The one that fills a buffer, and the one that drains it."""
    depth: int
    site: int
    live: bool
    """False on the other kind of core, where the bookkeeping goes on but there are no such pipes to order."""
    slots: dict[Buffer, Slot] = field(default_factory=dict)
    ring: list[Slot] = field(default_factory=list)
    queued: deque[Slot] = field(default_factory=deque)
    last: int = -1
    """The place in the ring of the buffer that was handed out last."""
    pool: "Pool | None" = None
    per_vector_core: bool = False
    """Each vector core of the block has a set of its buffers in L1."""

    def save(self) -> tuple[Any, ...]:
        """All that handing its buffers over can change."""
        slots = [(slot.state, slot.site, slot.flag) for slot in self.ring]
        return self.last, tuple(map(self.ring.index, self.queued)), *slots

    def load(self, saved: tuple[Any, ...]) -> None:
        """What `save` gave for a queue with the same buffers."""
        self.last, queued, *slots = saved
        self.queued = deque(map(self.ring.__getitem__, queued))
        for slot, held in zip(self.ring, slots, strict=True):
            slot.state, slot.site, slot.flag = held


@dataclass(slots=True, eq=False)
class Buf:
    """A TBuf."""

    position: TPosition
    buffer: Buffer | None = None


@dataclass(slots=True, eq=False)
class Pool:
    """A TBufPool: the bytes from `base` to `end`, of which those below `next` are given out."""

    position: TPosition
    most: int
    """Buffers."""
    base: int = 0
    next: int = 0
    end: int = 0
    count: int = 0
    queues: list[Queue] = field(default_factory=list)
    was_reset: int = 0
    """The site of its last reset, unless it has been given memory since. The card's pool then starts at address 0."""


@dataclass(slots=True, eq=False)
class Layout:
    """A TPipe."""

    site: int
    shared_top: int
    """Buffers at TSCM are laid out downwards from the top of L1."""
    next: list[int] = field(default_factory=lambda: [0] * SPACES)
    count: int = 0
    queues: list[Queue] = field(default_factory=list)
    pools: list[Pool] = field(default_factory=list)
