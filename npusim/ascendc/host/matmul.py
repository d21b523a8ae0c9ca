"""matmul_tiling. include/npusim/matmul/tilers.h is the other side."""

import copy
import ctypes
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from npusim.ascendc.host import platform
from npusim.ascendc.host.card import Card, Refused
from npusim.lowering.library.matmul import tiler
from npusim.lowering.library.matmul.requests import Refusal, Request

FAILED = 0xFFFFFFFF  # -1, as the int that the call returns
TYPES = {0: "DT_FLOAT", 1: "DT_FLOAT16", 2: "DT_INT8", 27: "DT_BF16", 29: "DT_INT4", 33: "DT_BFLOAT16"}
PLACES = {0: "GM", **dict.fromkeys((1, 3, 13), "TSCM"), 7: "GM"}  # the tiler takes any other for UB
SCHEDULES = "INNER_PRODUCT", "OUTER_PRODUCT", "N_BUFFER_33"


def make(card: Card, original: int) -> int:
    """A handle for a new tiler, or for a copy of one."""
    if original:
        return card.add(copy.deepcopy(card.objects[original]))
    request = Request(card.device.chip.memory)
    request.memory["L1"] = platform.usable(card, "L1")
    return card.add(request)


def call(card: Card, tiler: int, method: str, *arguments: Any) -> Any:
    """A method of its Request."""
    if method == "set_type":
        matrix, place, dtype = arguments
        arguments = matrix, PLACES.get(place, "VECIN"), TYPES.get(dtype, f"the DataType {dtype}")
    elif method == "set_schedule":
        arguments = arguments[0], SCHEDULES[arguments[1]]
    with _refusing(card):
        return getattr(card.objects[tiler], method)(*arguments)


def get_tiling(card: Card, handle: int, address: int) -> None:
    """Fill in the TCubeTiling at `address`."""
    with _refusing(card):
        words = tiler.tiling_for(card.objects[handle])
    ctypes.memmove(address, packed := struct.pack(f"<{len(words)}i", *words), len(packed))


@contextmanager
def _refusing(card: Card) -> Iterator[None]:
    """Hosts try one tiling after another, so this is no fault."""
    try:
        yield
    except Refusal as refusal:
        card.report("argument.matmul-tiler", ("", card.site), severity="note", reason=str(refusal))
        raise Refused(FAILED) from None
