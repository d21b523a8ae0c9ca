"""The source lines behind one element of a result, for wrong values that break no rule."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from npusim.check import wording
from npusim.check.findings import Related, listing, with_callers
from npusim.check.provenance import Link, Walk
from npusim.isa.machine import BITS, Space
from npusim.isa.stream import Stream, View
from npusim.isa.traits import IS_SYNC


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

    def __str__(self) -> str:
        if not self.instructions:
            return f"no instruction wrote {self.element}"
        head = f"{self.element} comes from {'' if self.complete else 'more than '}"
        head += f"{wording.counted(self.instructions, 'instruction')}, the latest first:"
        return "\n".join([head, *listing(self.lines), *(f"  from {source}" for source in self.inputs)])


def trace(stream: Stream, view: View, element: int) -> Producers:
    """`element` counts from the start of the argument behind `view`."""
    size = int(BITS[view.dtype]) // 8
    walk = Walk(stream, view, 0, view.start + element * size + np.arange(size), len(stream))
    latest: dict[int, Link] = {}
    counts: Counter[int] = Counter()
    for link in walk:
        if not IS_SYNC[link.record["op"]]:
            walk.follow(link)
            latest.setdefault(int(link.record["site"]), link)
            counts[int(link.record["site"])] += 1
    lines: dict[tuple[str, int], tuple[Related, int]] = {}
    for site, link in latest.items():
        for line in with_callers(stream.sites[site].locations[:1], link.mention(stream)[1]):
            first, count = lines.get((line.file, line.line), (line, 0))
            lines[line.file, line.line] = first, count + counts[site]
    noted = (
        Related(line.file, line.line, line.source, line.note + f", and {count - 1:,} more" * (count > 1))
        for line, count in lines.values()
    )
    return Producers(f"{view.name}[{element}]", tuple(noted), counts.total(), _inputs(walk), walk.complete)


def _inputs(walk: Walk) -> tuple[str, ...]:
    found: dict[str, list[np.ndarray]] = {}
    for view, addresses, reader in walk.unwritten():
        buffer = view.buffer
        if reader:
            name = buffer.name if buffer.space == Space.GM else f"the unwritten {buffer.name}"
            found.setdefault(name, []).append((addresses - buffer.start) * 8 // BITS[view.dtype])
    return tuple(wording.indices(name, np.unique(np.concatenate(parts)), 2) for name, parts in sorted(found.items()))


def contrast(wrong: Producers, right: Producers) -> list[str]:
    """The lines that went into only one of a wrong element and a right one."""
    text = []
    for has, lacks, heading in (
        (right, wrong, f"{wrong.element} missed these lines, which went into the right {right.element}:"),
        (wrong, right, f"these lines did not go into the right {right.element}:"),
    ):
        known = {(line.file, line.line) for line in lacks.lines}
        if lacks.complete and (extra := [line for line in has.lines if (line.file, line.line) not in known]):
            text += [heading, *listing(extra)]
    return text
