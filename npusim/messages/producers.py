"""The producers of an element, in words."""

from collections import Counter
from dataclasses import dataclass, field

from npusim.check.faults import Phrase, phrase
from npusim.check.producers import follow
from npusim.isa.stream import Location, Stream, View
from npusim.messages.findings import Related, listing
from npusim.messages.writer import say


@dataclass(frozen=True)
class Producers:
    """What went into one element. Print it for a listing."""

    element: str
    """Its argument's name, with its flat index."""
    lines: tuple[Related, ...]
    """Each source line with an instruction that went into it, the latest first."""
    instructions: int
    inputs: tuple[str, ...]
    """The elements that it comes from: of arguments, or on the chip and never written."""
    complete: bool
    """False if there were too many instructions to follow them all."""
    _language: str = field(repr=False)

    def __str__(self) -> str:
        if not self.instructions:
            return say(phrase("no-producer", element=self.element), self._language)
        head = phrase("producers", element=self.element, complete=self.complete, instructions=self.instructions)
        inputs = (f"  from {source}" for source in self.inputs)
        return "\n".join([say(head, self._language), *listing(self.lines), *inputs])


def trace(stream: Stream, view: View, element: int) -> Producers:
    """`element` counts from the start of the argument behind `view`."""
    (steps, inputs, complete), language = follow(stream, view, element), stream.language
    latest: dict[tuple[str, int], tuple[Location, Phrase]] = {}
    counts = Counter[tuple[str, int]]()
    for (site, note), count in steps:
        for location in stream.sites[site].locations[:1]:
            latest.setdefault(location[:2], (location, note))
            counts[location[:2]] += count
    lines = tuple(
        Related(*location, say(phrase("and-more", access=note, more=counts[line] - 1), language))
        for line, (location, note) in latest.items()
    )
    sources, total = tuple(say(source, language) for source in inputs), sum(count for _, count in steps)
    return Producers(f"{view.name}[{element}]", lines, total, sources, complete, language)


def contrast(wrong: Producers, right: Producers) -> list[str]:
    """The lines that went into only one of a wrong element and a right one."""
    text = []
    for has, lacks, heading in (
        (right, wrong, phrase("missed-lines", wrong=wrong.element, right=right.element)),
        (wrong, right, phrase("extra-lines", right=right.element)),
    ):
        known = {(line.file, line.line) for line in lacks.lines}
        if lacks.complete and (extra := [line for line in has.lines if (line.file, line.line) not in known]):
            text += [say(heading, has._language), *listing(extra)]
    return text
