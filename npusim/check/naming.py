"""What the author calls the bytes that a record touches."""

from typing import Any

import numpy as np

from npusim.check.faults import Mention, Phrase, mention, phrase
from npusim.isa.machine import BITS, Pipe, Type
from npusim.isa.records import OPERANDS
from npusim.isa.stream import Stream, View


def type_name(dtype: int) -> str:
    """Such as "float16"."""
    return Type(dtype).name.lower()


def view_of(stream: Stream, record: Any, operand: int) -> View:
    """The tensor that a record names as this operand."""
    return stream.views[record[f"{OPERANDS[operand]}_view"]]


def elements(view: View, start: int, end: int) -> Phrase:
    """The bytes from `start` to `end`, as the author would index them."""
    bits = int(BITS[view.dtype])
    return phrase(
        "elements", tensor=view, start=(start - view.start) * 8 // bits, end=-((view.start - end) * 8 // bits)
    )


def touches(record: Any, view: View, start: int, end: int, write: bool) -> Mention:
    """A record's call, noted with the elements that it reads or writes."""
    pipe, touched = Pipe(record["pipe"]), elements(view, start, end)
    return mention(record["site"], "touches", pipe=pipe, write=write, elements=touched)


def spans(name: str, bounds: np.ndarray, most: int = 4) -> Phrase:
    """ "z[0:4], z[9]", for the start and end of each range of elements."""
    return phrase("spans", tensor=name, ranges=bounds[:most], more=max(len(bounds) - most, 0))


def indices(name: str, numbers: np.ndarray, most: int = 4) -> Phrase:
    """The same, for sorted element numbers."""
    starts = np.flatnonzero(np.diff(numbers, prepend=numbers[:1] - 2) != 1)
    return spans(name, np.stack([numbers[starts], np.roll(numbers, 1)[np.roll(starts, -1)] + 1], 1), most)
