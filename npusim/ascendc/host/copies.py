"""aclrtMemcpy and aclrtMemset, in all their forms. A plain copy is one row."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from npusim.ascendc import addresses
from npusim.ascendc.host import launches, outputs, streams
from npusim.ascendc.host.blocks import DeviceBlock, Pinned, host_bytes
from npusim.ascendc.host.card import Card
from npusim.ascendc.host.order import Access, Lane, Task
from npusim.runtime import transfers

KINDS = ("HOST_TO_HOST", "HOST_TO_DEVICE", "DEVICE_TO_HOST", "DEVICE_TO_DEVICE")
"""By twice whether the source is on the device, plus whether the destination is. Any later kind names no direction."""


class Side(NamedTuple):
    """The bytes that a call reads, or those that it writes."""

    rows: np.ndarray
    block: DeviceBlock | Pinned | None
    span: range
    writes: bool


def copy(
    card: Card, dst: int, dst_pitch: int, src: int, src_pitch: int, width: int, height: int, kind: int, *stream: int
) -> None:
    """Without a stream, the host copies at once, and waits for nothing."""
    launches.check_launched(card)
    if not (width and height):
        return
    if width > min(dst_pitch, src_pitch):
        card.refuse("global-overrun.limit", count=width, limit=min(dst_pitch, src_pitch), rows=height > 1)

    def do(lane: Lane) -> None:
        target, source = (
            _side(card, dst, dst_pitch, width, height, True),
            _side(card, src, src_pitch, width, height, False),
        )
        direction = 2 * isinstance(source.block, DeviceBlock) + isinstance(target.block, DeviceBlock)
        if kind < len(KINDS) and kind != direction:
            card.refuse("argument.direction", given=KINDS[kind], actual=KINDS[direction])
        _use(card, lane, source, "copies from")
        _use(card, lane, target, "copies to")
        if isinstance(source.block, DeviceBlock) and not isinstance(target.block, DeviceBlock):
            target.rows[...] = source.rows
            outputs.judge(card, source.block, source.rows, target.rows)
        else:
            transfers.copy(target.rows, source.rows)
            if isinstance(source.block, DeviceBlock) and isinstance(target.block, DeviceBlock):
                outputs.inherit(target.block, source.block)
        _leave(card, lane, source, target)

    _perform(card, "copy", do, stream)


def fill(card: Card, dst: int, limit: int, value: int, count: int, *stream: int) -> None:
    """Each byte takes the low byte of `value`."""
    if count > limit:
        card.refuse("global-overrun.limit", count=count, limit=limit, rows=False)

    def do(lane: Lane) -> None:
        target = _side(card, dst, count, count, 1, True)
        _use(card, lane, target, "sets")
        transfers.copy(target.rows, np.broadcast_to(np.uint8(value & 255), target.rows.shape))
        _leave(card, lane, target)

    if count:
        _perform(card, "memset", do, stream)


def _perform(card: Card, name: str, do: Callable[[Lane], None], stream: tuple[int, ...]) -> None:
    if stream:
        streams.submit(card, card.stream(stream[0]), Task(name, card.site, do))
    else:
        do(card.host)


def _side(card: Card, pointer: int, pitch: int, width: int, height: int, writes: bool) -> Side:
    size, role = (height - 1) * pitch + width, "destination" if writes else "source"
    region = addresses.region_at(pointer)
    owner = region or card.pinned.at(pointer)
    if owner and owner.freed_at:
        card.refuse(
            "global-overrun.copy-of-freed",
            ("makes-allocation", owner.made_at),
            ("frees-allocation", owner.freed_at),
            role=role,
        )
    offset = pointer - owner.start if owner else 0
    if owner and not 0 <= offset <= owner.size - size:
        card.refuse(
            "global-overrun.copy",
            ("makes-allocation", owner.made_at),
            role=role,
            offset=offset,
            count=size,
            size=owner.size,
        )
    block: DeviceBlock | Pinned | None = card.blocks.get(region) if region else card.pinned.at(pointer)
    span, shape, strides = range(offset, offset + size), (height, width), (pitch if height > 1 else width, 1)
    if isinstance(block, DeviceBlock) and not block.is_shared:
        return Side(block.allocation.array(np.uint8, shape, strides, offset), block, span, writes)
    if isinstance(block, Pinned):
        block.open(span)
    elif not card.runtime.npusim_is_accessible(pointer, size, writes):
        card.refuse("argument.host-pointer", role=role, address=pointer, count=size)
    rows = np.ndarray(shape, np.uint8, host_bytes(pointer, size), 0, strides)
    return Side(rows, block if isinstance(block, Pinned) else None, span, writes)


def _use(card: Card, lane: Lane, side: Side, what: str) -> None:
    if side.block:
        for span in _spans(side):
            card.touch(lane, side.block, Access(span, side.writes, what, card.site))


def _spans(side: Side) -> list[range]:
    """Rows that lie apart leave the bytes between them to others."""
    if side.rows.flags.c_contiguous:
        return [side.span]
    return [range(start, start + side.rows.shape[1]) for start in side.span[:: side.rows.strides[0]]]


def _leave(card: Card, lane: Lane, *sides: Side) -> None:
    """With memory that is not pinned, an asynchronous call returns only when it is done."""
    if lane is card.host:
        return
    if any(side.block is None for side in sides):
        card.wait_for(lane)
        return
    for side in sides:
        if isinstance(side.block, Pinned):
            card.pinned.busy.add(side.block)
            for span in _spans(side):
                side.block.close(Access(span, side.writes, "", card.site))
