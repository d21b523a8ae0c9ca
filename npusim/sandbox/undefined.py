"""Follows undefined bytes through torch's operators on the card.

There are too many operators to describe each. So one that reads undefined bytes is tried with several fillings of
them, and what comes out differently is undefined. That costs nothing while every input is defined.
"""

import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch._ops import OpOverload

from npusim.check.faults import phrase
from npusim.host_lines import host_site
from npusim.runtime import transfers
from npusim.runtime.allocation import Allocation
from npusim.sandbox.nests import leaves, mapped
from npusim.sandbox.storage import allocation_of, bytes_of, on_card

FILLINGS = (0x00, 0xFF, 0x7B, 0xFB)  # as bytes of a float: zero, NaN, and a large number of each sign
FILLERS = ("fill_", "zero_")  # like random ones that work in place, these do not read what they replace
EQUALITIES = ("eq", "ne", "eq_", "ne_")  # no filling is likely to hit the value that they look for
Shadow = np.ndarray | None
"""Of a tensor's shape, with a further axis for the bytes of an element; None if all is defined."""


@functools.cache
def written_parameters(operator: OpOverload) -> dict[str, bool]:
    """The parameters that an operator writes, each with whether it reads them first."""
    replaces = operator._opname in FILLERS or torch.Tag.nondeterministic_seeded in operator.tags
    parameters = operator._schema.arguments
    return {p.name: not (p.is_out or replaces) for p in parameters if p.alias_info and p.alias_info.is_write}


def roles(operator: OpOverload, given: dict[str, Any]) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
    """The tensors on the card that a call writes, and those that it reads."""
    written, read, parameters = [], [], written_parameters(operator)
    for name, value in given.items():
        for tensor in filter(on_card, value if isinstance(value, list | tuple) else [value]):
            written += [tensor] * (name in parameters)
            read += [tensor] * parameters.get(name, True)
    return written, read


def is_in(tensor: torch.Tensor) -> bool:
    """Whether a tensor on the card has any undefined bit."""
    allocation = allocation_of(tensor)
    return not allocation.all_defined and allocation.has_undefined(bytes_of(tensor))


def shadow(tensor: torch.Tensor) -> Shadow:
    """A copy of that of a tensor on the card."""
    return allocation_of(tensor).shadow_of(bytes_of(tensor)).copy() if is_in(tensor) else None


def whole_elements(chosen: np.ndarray | np.bool_) -> np.ndarray:
    """The shadow in which these elements are undefined."""
    return np.asarray(chosen)[..., None] * np.uint8(255)


def before_write(tensor: torch.Tensor) -> None:
    """Undefined bytes get their junk when they are first looked at, which must not be after this write."""
    if not (allocation := allocation_of(tensor)).all_defined:
        allocation.prepare_write(bytes_of(tensor))


def after_write(tensor: torch.Tensor, new: Shadow, source: Allocation | None) -> None:
    """Set the shadow of a tensor on the card. Its undefined bytes, if any, come from `source`."""
    allocation = allocation_of(tensor)
    if new is not None:
        allocation.undefine(bytes_of(tensor), new, source)
    elif not allocation.all_defined:
        allocation.define(bytes_of(tensor))


def follow(
    operator: OpOverload,
    args: Any,
    kwargs: dict[str, Any],
    doubtful: Sequence[tuple[torch.Tensor, torch.Tensor]],
    changed: Sequence[torch.Tensor],
) -> Iterable[Shadow]:
    """The shadows that a call on the CPU will leave: of the tensors in `changed`, and then of those that it returns.

    `doubtful` has each tensor on the card that it reads and that has undefined bits, with its twin among the arguments.
    """
    if not doubtful:
        return itertools.repeat(None)
    shadows: dict[int, Any] = {id(twin): shadow(tensor) for tensor, twin in doubtful}
    trials = []
    for filling in FILLINGS:
        try:
            trials.append(_attempt(operator, args, kwargs, shadows, changed, filling))
        except (IndexError, RuntimeError) as error:
            trials.append([error])
    if all(isinstance(outputs[0], Exception) for outputs in trials):
        return itertools.repeat(None)  # the call itself is wrong, and will say so
    forms = {tuple(getattr(output, "shape", None) for output in outputs) for outputs in trials}
    if len(forms) > 1 or any(isinstance(output, bool | int | float | complex) for output in trials[0]):
        use = phrase("through-operator", operator=operator.name())
        transfers.report_use(bytes_of(doubtful[0][0]), use, host_site())
        return itertools.repeat(None)
    found: list[Shadow] = []
    for first, *others in zip(*trials, strict=True):
        if isinstance(first, torch.Tensor):
            differs = np.logical_or.reduce([(_bytes(other) != _bytes(first)).any(-1) for other in others])
            for own in shadows.values() if operator._opname in EQUALITIES else ():
                differs = differs | own.any(-1)
            found.append(whole_elements(differs) if differs.any() else None)
    return found


def _attempt(
    operator: OpOverload,
    args: Any,
    kwargs: dict[str, Any],
    shadows: dict[int, np.ndarray],
    changed: Sequence[torch.Tensor],
    filling: int,
) -> list[Any]:
    """The outputs of a call on copies of the arguments. It leaves the random generators as they were."""
    copies = {}

    def filled(value: Any) -> Any:
        if isinstance(value, torch.Generator):
            return value.clone_state()
        if not isinstance(value, torch.Tensor):
            return value
        if id(value) not in copies:
            copy = copies[id(value)] = value.clone(memory_format=torch.contiguous_format)
            if (mask := shadows.get(id(value))) is not None:
                data = _bytes(copy)
                data ^= (data ^ np.uint8(filling)) & mask
                data &= np.uint8(1 if value.dtype == torch.bool else 255)
        return copies[id(value)]

    args, kwargs = mapped(filled, (args, kwargs))
    with torch.random.fork_rng(devices=[], device_type="npu"):
        result = operator(*args, **kwargs)
    return [*(copies[id(tensor)] for tensor in changed), *leaves(result)]


def _bytes(tensor: torch.Tensor) -> np.ndarray:
    flat = tensor.contiguous().view(-1).as_strided([tensor.numel()], [1])
    return flat.view(torch.uint8).numpy().reshape(*tensor.shape, tensor.element_size())
