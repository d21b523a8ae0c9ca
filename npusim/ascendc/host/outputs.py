"""Judges an output when the host takes it. Until then, undefined bytes in GM do no harm."""

import numpy as np

from npusim.ascendc.host.blocks import DeviceBlock
from npusim.ascendc.host.card import Card
from npusim.check import naming
from npusim.check.faults import mention
from npusim.isa.machine import BLOCK
from npusim.runtime import Run
from npusim.runtime.allocation import Use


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


def judge(card: Card, block: DeviceBlock, part: np.ndarray) -> None:
    """The host takes these bytes of a block."""
    allocation = block.allocation
    if not allocation.has_undefined(part):
        return
    undefined = allocation.shadow_of(part).reshape(-1) != 0
    if not (card.device.check and card.device.values):
        return
    stored = [(fault, run) for fault, run in block.doubts if fault.kind == "undefined"]
    for fault, run in stored:
        sites = [*run._stream.sites, card.site]
        mentions = [*fault.mentions, mention(len(sites) - 1, "takes-output")]
        card.report_fault(fault._replace(mentions=mentions), sites, run)
    if not stored:
        _unwritten(card, block, undefined, allocation.extent(part)[0])


def _unwritten(card: Card, block: DeviceBlock, missing: np.ndarray, start: int) -> None:
    gaps = np.flatnonzero(np.diff(missing, prepend=False, append=False)).reshape(-1, 2)
    count = int(missing.sum())
    written = len(missing) - count
    beside = [
        ("writes-beside-gap", run._stream.sites[each.site])
        for fault, run in block.doubts
        if run is block.writer
        for each in fault.mentions
    ]
    card.report(
        "unwritten-output.copied",
        *beside,
        ("takes-output", card.site),
        ("makes-allocation", block.made_at),
        severity="warning" if 0 < written <= BLOCK else "error",
        run=block.writer,
        missing=count,
        size=len(missing),
        name=block.name,
        bytes=naming.spans("", gaps + start),
    )
