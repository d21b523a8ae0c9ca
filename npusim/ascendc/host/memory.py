"""Allocating and freeing."""

from typing import NoReturn

import numpy as np

from npusim.ascendc import addresses
from npusim.ascendc.host.blocks import DeviceBlock, unmap_pages
from npusim.ascendc.host.card import Card, Code
from npusim.ascendc.host.order import Access, Pending
from npusim.ascendc.host.platform import need_device
from npusim.runtime import transfers

SYNC_AREA_BYTES = 32


def allocate(card: Card, size: int) -> int:
    """aclrtMalloc. Programs that pass on a card lean on finding zeros, so that is what its undefined bytes hold."""
    need_device(card)
    block = new_block(card, size)
    block.allocation.gets_junk = False
    return block.start


def new_block(card: Card, size: int) -> DeviceBlock:
    """Its bytes are undefined."""
    free = room(card)[0]
    if not 0 < size <= free:
        code = Code.NO_MEMORY if size else Code.INVALID_PARAM
        card.refuse("capacity.allocation", code=code, severity="warning", size=size, free=free)
    allocation = card.device.memory.allocate(size)
    region = addresses.reserve(size, allocation, card.site)
    card.blocks[region] = block = DeviceBlock(region, allocation, Pending(size))
    card.settings["allocated"] = card.settings.get("allocated", 0) + size
    return block


def room(card: Card) -> tuple[int, int]:
    """The free bytes of GM, and all."""
    total = card.device.chip.gm_gib << 30
    return total - card.settings.get("allocated", 0), total


def free(card: Card, pointer: int) -> None:
    """aclrtFree."""
    block = block_to_free(card, pointer, "aclrtMalloc")
    card.touch(card.host, block, Access(range(block.size), True, "frees", card.site))
    release(card, block)


def block_to_free(card: Card, pointer: int, maker: str) -> DeviceBlock:
    """The one that starts here, which the call `maker` must have given."""
    region = addresses.region_at(pointer)
    if region and region.freed_at:
        card.refuse("argument.freed-twice", ("frees-first", region.freed_at), ("makes-allocation", region.made_at))
    block = card.blocks.get(region) if region else None
    if not block or pointer != block.start or block.is_shared != (maker == "GmAlloc"):
        _refuse_free(card, pointer, maker)
    return block


def release(card: Card, block: DeviceBlock) -> None:
    """Its address stays known."""
    del card.blocks[block.region]
    if block.is_shared:
        unmap_pages(block.start, block.size)
    card.settings["allocated"] -= block.size
    card.device.memory.free(block.allocation.address)
    addresses.release(block.region, card.site)


def release_all(card: Card) -> None:
    """The program has ended, or has been stopped."""
    for block in list(card.blocks.values()):
        release(card, block)
    card.pinned.unmap()


def allocate_host(card: Card, size: int) -> int:
    """aclrtMallocHost."""
    if not (block := card.pinned.allocate(size, card.site) if size else None):
        code = Code.NO_MEMORY if size else Code.INVALID_PARAM
        card.refuse("capacity.allocation", code=code, severity="warning", size=size, free=None)
    return block.start


def free_host(card: Card, pointer: int) -> None:
    """aclrtFreeHost."""
    block = card.pinned.at(pointer)
    if not block or pointer != block.start:
        _refuse_free(card, pointer, "aclrtMallocHost")
    if block.freed_at:
        card.refuse("argument.freed-twice", ("frees-first", block.freed_at), ("makes-allocation", block.made_at))
    card.touch(card.host, block, Access(range(block.size), True, "frees", card.site))
    card.pinned.free(block, card.site)


def _refuse_free(card: Card, pointer: int, maker: str) -> NoReturn:
    near = addresses.region_at(pointer) or card.pinned.at(pointer)
    line = "makes-allocation", near.made_at if near else None
    card.refuse("argument.free", line, severity="error" if pointer else "note", maker=maker, null=not pointer)


def sync_area(card: Card) -> tuple[int, int]:
    """The address and size of what the cross-core flags use, which a kernel passes to SetSyncBaseAddr."""
    if "sync area" not in card.settings:
        block = card.settings["sync area"] = new_block(card, SYNC_AREA_BYTES)
        transfers.copy(block.bytes, np.zeros(SYNC_AREA_BYTES, np.uint8))
    return card.settings["sync area"].start, SYNC_AREA_BYTES
