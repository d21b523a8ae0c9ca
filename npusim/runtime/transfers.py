"""The host's side of global memory: copies to, from and on the card. Undefined bytes may not reach the host."""

from dataclasses import replace
from typing import Any

import numpy as np

from npusim.check import naming
from npusim.check.faults import Phrase, fault, mention
from npusim.isa.stream import Site
from npusim.runtime.allocation import Allocation, owner_of
from npusim.runtime.arguments import Argument
from npusim.runtime.device import current_device
from npusim.runtime.sites import FixedSite

COPIED = Phrase("copied-to-host")


def copy(target: np.ndarray, source: np.ndarray, site: Site | None = None) -> None:
    """Copy between arrays of one shape and type, either of which may be on the card. `site` is the host's call."""
    origin, owner = owner_of(source), owner_of(target)
    shadow = None
    if isinstance(origin, Allocation) and origin.has_undefined(source):
        if not isinstance(owner, Allocation):
            report_use(source, COPIED, site or FixedSite())
        shadow = origin.shadow_of(source).copy()
    if isinstance(owner, Allocation):
        owner.prepare_write(target)
        if shadow is None:
            owner.define(target)
        else:
            owner.undefine(target, shadow, origin)
    target[...] = source


def packed(tensor: Argument) -> Argument:
    """An input with its elements in order and no gaps: itself, or a copy on the same side."""
    if (array := tensor.array) is None or array.flags.c_contiguous:
        return tensor
    result = np.empty(array.shape, array.dtype)
    if isinstance(owner_of(array), Allocation):
        result = Allocation(result.reshape(-1).view(np.uint8)).array(array.dtype, array.shape, result.strides, 0)
    copy(result, array)
    return replace(tensor, array=result)


def report_use(part: np.ndarray, use: Phrase, site: Site) -> None:
    """The host depends on elements on the card, of which some are undefined. `use` says what they do."""
    allocation = owner_of(part)
    elements = np.flatnonzero(allocation.shadow_of(part).any(-1))
    sites = [site, FixedSite([allocation.origin] if allocation.origin else [])]
    fields: dict[str, Any] = {"count": len(elements), "size": part.size, "elements": naming.indices("", elements)}
    mentions = mention(0), mention(1, "allocates-them")
    current_device()._report(fault("undefined.on-host", *mentions, use=use, writer=allocation.writer, **fields), sites)
