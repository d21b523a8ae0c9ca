"""The ways in which a program ends."""

import signal
from typing import Any

from npusim.ascendc import addresses
from npusim.ascendc.host import launches, shared
from npusim.ascendc.host.card import Card


def exited(card: Card, status: int) -> None:
    """By exit, or by returning from main."""
    launches.check_launched(card)
    for block in shared.blocks(card):
        shared.judge(card, block)
    card.end(status % 256 or int(status != 0))


def crashed(card: Card, number: int, address: int) -> None:
    """With this signal, in any of its threads."""
    card.status, here = 1, ("", card.site)
    in_memory = number in (signal.SIGSEGV, signal.SIGBUS)
    region, pinned = (addresses.region_at(address), card.pinned.at(address)) if in_memory else (None, None)
    owner = region or pinned
    if not owner:
        card.report("argument.host-crash", here, fatal=True, signal=signal.Signals(number).name, address=address)
        return
    made, offset = ("makes-allocation", owner.made_at), address - owner.start
    unfinished = (
        [each for each in pinned.pending.unfinished(card.host) if offset in (each.span or ())] if pinned else []
    )
    if owner.freed_at:
        card.report("global-overrun.host-freed", here, made, ("frees-allocation", owner.freed_at), fatal=True)
    elif unfinished:
        fields: dict[str, Any] = {"later": "uses", "earlier": unfinished[0].what, "by_host": True}
        card.report("race.unsynchronised", here, ("still-under-way", unfinished[0].site), fatal=True, **fields)
    elif region and not (region in card.blocks and card.blocks[region].is_shared):
        card.report("argument.device-pointer", here, made, fatal=True)
    else:
        card.report("global-overrun.host", here, made, fatal=True, offset=offset, size=owner.size)
