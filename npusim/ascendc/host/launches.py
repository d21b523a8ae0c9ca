"""The three ways to launch: <<<>>>, ACLRT_LAUNCH_KERNEL and ICPU_RUN_KF.

On the host a kernel's body only hands over its arguments. The launch follows as a call of its own.
"""

import ctypes
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from npusim.ascendc import addresses
from npusim.ascendc.host import outputs, shared, streams
from npusim.ascendc.host.card import Card
from npusim.ascendc.host.order import Access, Lane, Task
from npusim.ascendc.images import Parameter
from npusim.ascendc.launching import launch_kernel
from npusim.ascendc.running import Entries
from npusim.isa.stream import Site
from npusim.lowering.dtypes import DataType
from npusim.runtime import Run
from npusim.runtime.arguments import MOST_BLOCKS
from npusim.runtime.sites import FixedSite

MODES = {"AIC_MODE": {True}, "AIV_MODE": {False}}  # by whether its cores are cube cores


class Captured(NamedTuple):
    """A call of a kernel."""

    file: str
    signature: str
    arguments: Sequence[bytes]
    site: Site


def capture(card: Card, file: str, signature: str, *arguments: bytes) -> None:
    """Each argument is the bytes of its parameter."""
    check_launched(card)
    card.settings.setdefault("captured", {})[card.thread] = Captured(file, signature, arguments, card.site)


def check_launched(card: Card) -> None:
    """The last kernel that this thread has called must have been launched by now."""
    if called := card.settings.get("captured", {}).pop(card.thread, None):
        caller = FixedSite(called.site.locations[1:] or called.site.locations)
        card.report("argument.not-launched", ("", caller))


def fire(card: Card, blocks: int, stream: int) -> None:
    """<<<>>>."""
    _submit(card, *_take(card), blocks, card.stream(stream))


def run_on_cpu(card: Card, blocks: int) -> None:
    """ICPU_RUN_KF, which returns when the kernel has ended."""
    _submit(card, *_take(card), blocks, card.default_stream)
    card.wait_for(card.default_stream)


def by_name(card: Card, name: str, blocks: int, stream: int, *values: Any) -> None:
    """aclrtlaunch_NAME, which takes a struct by its address."""
    found = [entries for entries in card.kernels.values() if next(iter(entries.values())).name == name]
    parameters = next(iter(found[0].values())).parameters if len(found) == 1 else None
    if parameters is None or len(parameters) != len(values):
        wanted = parameters and len(parameters)
        card.refuse("argument.launcher", name=name, kernels=len(found), given=len(values), wanted=wanted)
    _submit(
        card,
        found[0],
        [_bytes(card, *pair) for pair in zip(parameters, values, strict=True)],
        blocks,
        card.stream(stream),
    )


def set_mode(card: Card, mode: int) -> None:
    """A kernel has the cores that it would have on a card, so this is only compared with them."""
    card.settings["mode"] = ["MIX_MODE", *MODES][mode]


def set_tiling_key(card: Card, key: int) -> None:
    """For the launches that follow."""
    card.settings["tiling key"] = key


def _take(card: Card) -> tuple[Entries, Sequence[bytes]]:
    called = card.settings.get("captured", {}).pop(card.thread, None)
    if not called or (called.file, called.signature) not in card.kernels:
        card.refuse("argument.no-kernel", signature=called and called.signature)
    return card.kernels[called.file, called.signature], called.arguments


def _bytes(card: Card, parameter: Parameter, value: Any) -> bytes:
    if parameter.is_pointer and isinstance(value, int):
        return np.uint64(value % (1 << 64)).tobytes()
    if parameter.element and not parameter.is_pointer and not isinstance(value, bytes):
        return np.array(value).astype(DataType(parameter.element).numpy).tobytes()
    if isinstance(value, int) and card.runtime.npusim_is_accessible(value, parameter.size, False):
        return ctypes.string_at(value, parameter.size)
    if not isinstance(value, bytes) or len(value) != parameter.size:
        card.refuse("type.launcher", parameter=parameter.name, spelling=parameter.spelling)
    return value


def _submit(card: Card, entries: Entries, arguments: Sequence[bytes], blocks: int, stream: Lane) -> None:
    if not 1 <= blocks <= MOST_BLOCKS:
        card.refuse("argument.block-count", blocks=blocks, most=MOST_BLOCKS)
    name, key = next(iter(entries.values())).name, card.settings.get("tiling key")
    streams.submit(
        card, stream, Task(name, card.site, lambda lane: _launch(card, entries, arguments, blocks, key, lane))
    )


def _launch(card: Card, entries: Entries, arguments: Sequence[bytes], blocks: int, key: int | None, lane: Lane) -> None:
    for block in card.blocks.values():
        block.allocation.use, block.allocation.doubts = None, []
    shared.send(card)
    run = launch_kernel(entries, blocks, arguments, card.site, tiling_key=key)
    shared.fetch(card)
    lane.time_us += run.time_us or 0.0
    lane.failed |= not run.finished
    _note_uses(card, entries, arguments, run, lane)
    mode = card.settings.get("mode")
    if mode in MODES and MODES[mode] != {core.cube for core in run._stream.cores}:
        card.report("argument.kernel-mode", ("", card.site), severity="warning", run=run, mode=mode)


def _note_uses(card: Card, entries: Entries, arguments: Sequence[bytes], run: Run, lane: Lane) -> None:
    names = {
        addresses.region_at(int.from_bytes(given, "little")): parameter.name
        for parameter, given in zip(next(iter(entries.values())).parameters, arguments, strict=True)
        if parameter.is_pointer
    }
    for block in card.blocks.values():
        if use := block.allocation.use:
            outputs.note_use(block, use, run, names.get(block.region, ""))
            if use.read:
                card.touch(lane, block, Access(None, False, "reads", card.site))
            if use.written:
                card.touch(lane, block, Access(use.written, True, "writes", card.site))
