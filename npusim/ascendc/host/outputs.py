"""Judges an output when the host takes it. Until then, undefined bytes in GM do no harm."""

import functools
from collections.abc import Callable

import numpy as np

from npusim.ascendc.host import watches
from npusim.ascendc.host.blocks import DeviceBlock
from npusim.ascendc.host.card import Card
from npusim.check import naming
from npusim.check.faults import Severity, mention
from npusim.isa.machine import BLOCK
from npusim.runtime import Run
from npusim.runtime.allocation import Use

MOST_WATCHES = 64  # each holds a file open


def note_use(block: DeviceBlock, use: Use, run: Run, name: str) -> None:
    """After a launch, which had the block as its parameter `name` or else found it by its address."""
    block.is_consumed = not use.written and (use.read or block.is_consumed)
    if use.written:
        block.writer, block.name = run, name
        found = [(fault, run) for fault in block.allocation.doubts]
        kinds = {fault.kind for fault, _ in found}
        block.doubts = found + [doubt for doubt in block.doubts if doubt[0].kind not in kinds]


def inherit(target: DeviceBlock, source: DeviceBlock) -> None:
    """After a copy on the device."""
    if source.writer:
        target.writer, target.name, target.doubts = source.writer, source.name, source.doubts


def judge(card: Card, block: DeviceBlock, part: np.ndarray, copy: np.ndarray | None = None) -> None:
    """The host takes these bytes of a block. `copy` is where they now lie in its own memory."""
    allocation = block.allocation
    if not (card.device.check and card.device.values and allocation.has_undefined(part)):
        return
    undefined = allocation.shadow_of(part).reshape(part.shape) != 0
    gaps = np.flatnonzero(np.diff(undefined.reshape(-1), prepend=False, append=False)).reshape(-1, 2)
    stored = [(fault, run) for fault, run in block.doubts if fault.kind == "undefined"]
    if stored and stored[0][1] is not block.writer and not part[undefined].any():  # a later launch has mended those
        stored = []
    is_alone = block.writer is not None and block.writer._stream.cores[-1].block == 0
    is_meant = _is_room_to_spare(gaps, part.size, part.size if is_alone and not stored else BLOCK)
    severity: Severity = "warning" if is_meant else "error"
    for fault, run in stored:
        sites = [*run._stream.sites, card.site]
        mentions = [*fault.mentions, mention(len(sites) - 1, "takes-output")]
        card.report_fault(fault._replace(mentions=mentions, severity=severity), sites, run)
    if stored:
        return
    report = _unwritten(card, block, part, gaps)
    is_plain = copy is not None and copy.flags.c_contiguous and not part[undefined].any()
    can_wait = is_plain and not is_meant and len(card.watches) < MOST_WATCHES
    if can_wait and copy is not None and (watch := watches.watch(copy.ctypes.data, gaps.tolist(), report)):
        card.watches.append(watch)
    else:
        report(severity)


def follow_up(card: Card) -> None:
    """Before each call of the program's, and after its last."""
    for watch in card.watches[:]:
        if watch.is_touched() or card.status is not None:
            card.watches.remove(watch)
            watch.close(judged=True)


def _is_room_to_spare(gaps: np.ndarray, size: int, most: int) -> bool:
    """Whether the bytes look like a small result in a roomy buffer, and not like work with a part missing.

    That is up to `most` bytes at the start, or up to a block at the start of each of equal parts; and at most half.
    """
    if size <= BLOCK:  # the least that DataCopy stores, so whatever follows the result is padding
        gaps = np.array([[gaps[0, 0], size]])
    starts, length = np.append(0, gaps[:-1, 1]), gaps[0, 0]
    pitches = np.diff(starts, append=size)
    is_regular = (gaps[:, 0] - starts == length).all() and (pitches == pitches[0]).all() and gaps[-1, 1] == size
    return bool(is_regular and 0 < length <= min(most if len(gaps) == 1 else BLOCK, pitches[0] // 2))


def _unwritten(card: Card, block: DeviceBlock, part: np.ndarray, gaps: np.ndarray) -> Callable[[Severity], None]:
    beside = [
        ("writes-beside-gap", run._stream.sites[each.site])
        for fault, run in block.doubts
        if run is block.writer
        for each in fault.mentions
    ]
    rows, columns = np.divmod(gaps - [0, 1], part.shape[-1])
    places = block.allocation.extent(part)[0] + rows * part.strides[0] + columns + [0, 1]
    report = functools.partial(
        card.report,
        "unwritten-output.copied",
        *beside,
        ("takes-output", card.site),
        ("makes-allocation", block.made_at),
        run=block.writer,
        missing=np.diff(gaps).sum(),
        size=part.size,
        name=block.name,
        bytes=naming.spans("", places),
    )
    return lambda severity: report(severity=severity)
