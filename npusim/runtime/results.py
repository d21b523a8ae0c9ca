"""A finished launch's arguments, for questions about their elements."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from npusim.check import wording
from npusim.check.producers import Producers, contrast, trace
from npusim.errors import InputError
from npusim.isa.stream import Stream, View
from npusim.runtime.arguments import Argument, as_argument


@dataclass(frozen=True)
class Placement:
    """Where an argument lay. It keeps no array alive."""

    view: View
    shape: tuple[int, ...]
    host: int
    strides: tuple[int, ...] | None
    """None if its elements lay in order."""

    @classmethod
    def of(cls, view: View, tensor: Argument) -> "Placement":
        if (array := tensor.array) is None:
            return cls(view, tensor.shape, 0, None)
        return cls(view, tensor.shape, array.ctypes.data, None if array.flags.c_contiguous else array.strides)


class Results:
    def __init__(self, stream: Stream, placements: dict[str, Placement]) -> None:
        self.stream, self.placements = stream, placements

    def producers(self, tensor: Any, index: int | Sequence[int]) -> Producers:
        if isinstance(tensor, str):
            if tensor not in self.placements:
                raise InputError(f"there is no tensor argument {tensor!r}: choose from {', '.join(self.placements)}")
            place = self.placements[tensor]
            return trace(self.stream, place.view, int(np.ravel_multi_index(_index(index, place.shape), place.shape)))
        array = _array(tensor)
        position = _index(index, array.shape)
        address = array.ctypes.data + int(np.dot(position, array.strides))
        for place in self.placements.values():
            buffer = place.view.buffer
            if place.strides is None and 0 <= address - place.host < buffer.end - buffer.start:
                itemsize = (buffer.end - buffer.start) // int(np.prod(place.shape))
                return trace(self.stream, place.view, (address - place.host) // itemsize)
            if (place.host, place.shape, place.strides) == (array.ctypes.data, array.shape, array.strides):
                return self.producers(buffer.name, position)
        raise InputError(f"this tensor is no part of the launch's arguments, which are {', '.join(self.placements)}")

    def assert_close(self, tensor: Any, expected: Any, atol: float | None, rtol: float | None) -> None:
        from npusim.reference import compare  # a launch does not need the references

        actual = _array(tensor)
        if comparison := compare(actual, expected, atol=atol, rtol=rtol):
            return
        found, wanted = (array.astype(np.float64).ravel() for array in (actual, _array(expected)))
        right = np.isclose(found, wanted, rtol=comparison.rtol, atol=comparison.atol)
        wrong = np.flatnonzero(~right)
        first = self.producers(actual, int(wrong[0]))
        text = [str(comparison), f"wrong, by flat index: {wording.indices('', wrong)}", str(first)]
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
