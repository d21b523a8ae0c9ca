"""Starting the runtime, devices and contexts, and the chip's figures."""

import ctypes
import functools
from dataclasses import dataclass

from npusim.ascendc.host.card import Card, Code, Refused

RESERVED = {"UB": 256, "L1": 256}  # bytes that the platform keeps back


@dataclass
class Context:
    """Whatever its number, the device is the one simulated card."""

    device: int


def initialise(card: Card) -> None:
    """aclInit, which a program may leave out."""
    if card.settings.get("initialised"):
        card.recent_error = "aclInit has been called already"
        raise Refused(Code.REPEAT_INITIALIZE)
    card.settings["initialised"] = True


def finalise(card: Card) -> None:
    """aclFinalize."""
    card.settings["initialised"] = False


def create_context(card: Card, device: int) -> int:
    """It becomes the current one."""
    if device < 0:
        card.refuse("argument.device", code=Code.INVALID_DEVICE, number=device)
    card.settings["context"] = handle = card.add(Context(device))
    return handle


def set_device(card: Card, device: int) -> None:
    """It has a context of its own."""
    create_context(card, device)


def set_context(card: Card, handle: int) -> None:
    """aclrtSetCurrentContext."""
    card.find(handle, Context, "context")
    card.settings["context"] = handle


def destroy_context(card: Card, handle: int) -> None:
    """aclrtDestroyContext."""
    card.find(handle, Context, "context")
    del card.objects[handle]


def context(card: Card) -> int:
    """The current one. Programs ask in order to learn whether there is any."""
    if card.settings.get("context") not in card.objects:
        raise Refused(Code.NO_CONTEXT)
    return int(card.settings["context"])


def device(card: Card) -> int:
    """The number that the program has chosen."""
    return card.find(context(card), Context, "context").device


def need_device(card: Card) -> None:
    """The current call fails unless one has been chosen."""
    if "context" not in card.settings:
        card.refuse("argument.device", code=Code.NO_CONTEXT, number=None)


def name(card: Card) -> int:
    """The chip's, as a C string."""
    return ctypes.addressof(_c_string(card.device.chip.name))


def recent_error(card: Card) -> int:
    """As a C string, once; or null."""
    text, card.recent_error = card.recent_error, ""
    return ctypes.addressof(_c_string(text)) if text else 0


@functools.cache
def _c_string(text: str) -> ctypes.Array[ctypes.c_char]:
    return ctypes.create_string_buffer(text.encode(errors="replace"))


def expect(card: Card, chip: str | None) -> None:
    """The program has named the chip whose figures it wants."""
    if chip and chip.lower() != card.device.chip.name.lower():
        card.report("argument.other-chip", ("", card.site), severity="note", asked=chip, chip=card.device.chip.name)


def figure(card: Card, which: str) -> int:
    """A count of cores, or the bytes of a memory."""
    chip = card.device.chip
    counts = {"cube_cores": chip.cube_cores, "vector_cores": chip.vector_cores}
    return (counts | {"GM": chip.gm_gib << 30, "L2": chip.l2_mib << 20, **chip.memory}).get(which, 0)


def usable(card: Card, memory: str) -> int:
    """The bytes of a memory that tiling may count on."""
    return figure(card, memory) - RESERVED.get(memory, 0)


def bandwidth(card: Card, memory: str) -> int:
    """One cube core's share, in bytes a cycle. Only GM and L2 have a figure."""
    chip = card.device.chip
    return round({"GM": chip.hbm_tb_s, "L2": chip.l2_tb_s}.get(memory, 0) * 1e6 / chip.mhz / chip.cube_cores)


def blocks(card: Card, slices: int, cubes: int, vectors: int) -> int:
    """For a kernel whose vector cores take a slice each; 0 if it has too few cores."""
    if not 0 < cubes <= vectors:
        return slices
    count = -(-slices // (ratio := vectors // cubes))
    return 0 if ratio == 2 and count > cubes else count
