"""A finished launch's arguments, for questions about their elements."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from npusim.errors import InputError
from npusim.isa.machine import BITS
from npusim.isa.stream import Stream, View
from npusim.messages import phrases
from npusim.messages.producers import Producers, contrast, trace
from npusim.runtime.arguments import Argument, as_argument
from npusim.tensors import as_array, is_torch


@dataclass(frozen=True)
class Placement:
    """Where an argument lay. It keeps no array alive."""

    view: View
    shape: tuple[int, ...]
    host: int
    steps: tuple[int, ...] | None
    """Its strides in elements; None if they lay in order."""

    @classmethod
    def of(cls, view: View, tensor: Argument) -> "Placement":
        """That of an argument with this view."""
        if (array := tensor.array) is None:
            return cls(view, tensor.shape, 0, None)
        steps = None if array.flags.c_contiguous else tuple(stride // array.itemsize for stride in array.strides)
        return cls(view, tensor.shape, array.ctypes.data, steps)


class Results:
    """Answers `Run.producers` and `Run.assert_close`."""

    def __init__(self, stream: Stream, placements: dict[str, Placement]) -> None:
        self.stream, self.placements = stream, placements

    def producers(self, tensor: Any, index: int | Sequence[int]) -> Producers:
        """See `Run.producers`."""
        if isinstance(tensor, str):
            if tensor not in self.placements:
                raise InputError(f"there is no tensor argument {tensor!r}: choose from {', '.join(self.placements)}")
            place = self.placements[tensor]
            position = _index(index, place.shape)
            flat = np.dot(position, place.steps) if place.steps else np.ravel_multi_index(position, place.shape)
            return trace(self.stream, place.view, int(flat))
        array = _array(tensor)
        address = array.ctypes.data + int(np.dot(_index(index, array.shape), array.strides))
        for place in reversed(self.placements.values()):  # of host arrays that overlap, the last is copied back last
            if 0 <= address - place.host < place.view.buffer.end - place.view.buffer.start:
                return trace(self.stream, place.view, (address - place.host) // (int(BITS[place.view.dtype]) // 8))
        raise InputError(f"this tensor is no part of the launch's arguments, which are {', '.join(self.placements)}")

    def assert_close(self, tensor: Any, expected: Any, atol: float | None, rtol: float | None) -> None:
        """See `Run.assert_close`."""
        from npusim.reference import compare  # a launch does not need the references

        actual = _array(tensor)
        on_host = np.atleast_1d(as_array(tensor)) if is_torch(tensor) else actual
        if comparison := compare(on_host, expected, atol=atol, rtol=rtol):
            return
        assert comparison.outside is not None
        right, wrong = ~comparison.outside.ravel(), np.flatnonzero(comparison.outside)
        first = self.producers(actual, int(wrong[0]))
        text = [str(comparison), f"wrong, by flat index: {phrases.indices('', wrong)}", str(first)]
        if right.any():
            nearest = wrong[0] - 1 if wrong[0] else right.argmax()
            text += contrast(first, self.producers(actual, int(nearest)))
        raise AssertionError("\n".join(text))


def _array(tensor: Any) -> np.ndarray:
    if (array := as_argument(tensor).array) is None:
        raise InputError("a placeholder has no elements: give the argument's name instead")
    return np.atleast_1d(array)


def _index(index: Any, shape: tuple[int, ...]) -> tuple[int, ...]:
    """One number is a flat index."""
    try:
        flat = np.ravel_multi_index(tuple(index), shape) if np.ndim(index) else index
        return tuple(map(int, np.unravel_index(flat, shape)))
    except (TypeError, ValueError):
        raise InputError(f"a tensor of shape {shape} has no element {index!r}") from None
