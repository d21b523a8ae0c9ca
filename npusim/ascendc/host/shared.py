"""GmAlloc: memory that the host and kernels both use. The host has pages of its own at the device's address."""

import numpy as np

from npusim.ascendc.host import memory, outputs
from npusim.ascendc.host.blocks import NO_REPLACE, DeviceBlock, host_bytes, map_pages
from npusim.ascendc.host.card import Card, Code
from npusim.runtime.allocation import WORD


def allocate(card: Card, size: int) -> int:
    """It starts as junk, as it would on a card. A word that still holds its junk has not been written."""
    block = memory.new_block(card, size)
    if map_pages(size, block.start, flags=NO_REPLACE) != block.start:
        card.refuse("capacity.allocation", code=Code.NO_MEMORY, size=size, free=None)
    block.is_shared = True
    block.allocation.prepare_write(block.bytes[:0])
    host_bytes(block.start, size)[:] = block.bytes
    return block.start


def free(card: Card, pointer: int) -> None:
    """GmFree."""
    block = memory.block_to_free(card, pointer, "GmAlloc")
    judge(card, block)
    memory.release(card, block)


def judge(card: Card, block: DeviceBlock) -> None:
    """Nothing shows when the host reads. So an output is what a kernel has written, and no later kernel has read."""
    if block.writer and not block.is_consumed and "workspace" not in block.name.lower():
        outputs.judge(card, block, block.bytes)


def blocks(card: Card) -> list[DeviceBlock]:
    """Those that have not been freed."""
    return [block for block in card.blocks.values() if block.is_shared]


def send(card: Card) -> None:
    """Before a launch, take in what the host has written."""
    for block in blocks(card):
        theirs, ours = host_bytes(block.start, block.size), block.bytes
        if block.allocation.has_undefined(ours):
            changed = np.pad(theirs != ours, (0, -block.size % WORD)).view(np.uint32) != 0
            block.allocation.shadow_of(ours)[np.repeat(changed, WORD)[: block.size]] = 0
        ours[:] = theirs


def fetch(card: Card) -> None:
    """After a launch."""
    for block in blocks(card):
        host_bytes(block.start, block.size)[:] = block.bytes
