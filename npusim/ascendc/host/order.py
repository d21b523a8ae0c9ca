"""Which work is known to have finished before which.

Work on a stream is done as soon as it is asked for. On a card it is done at some later time, so each use of memory is
checked against the earlier ones that nothing has waited for.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from npusim.isa.stream import Site


@dataclass(eq=False)
class Lane:
    """A stream, the host, or the point at which an event was recorded."""

    known: dict["Lane", int] = field(default_factory=dict)
    """How many tasks of each stream have finished before its next."""
    time_us: float = 0.0
    failed: bool = False
    """Whether a kernel has stopped early."""
    graph: "Graph | None" = None
    """While its tasks are captured, and not done."""

    def follow(self, other: "Lane") -> None:
        """What comes next here comes after all that `other` has done."""
        self.known |= {lane: count for lane, count in other.known.items() if count > self.known.get(lane, 0)}
        self.time_us = max(self.time_us, other.time_us)

    def submit(self, host: "Lane", task: "Task") -> None:
        """Do it, or capture it."""
        if self.graph:
            self.graph.tasks.append((self, task))
        else:
            self.follow(host)
            self.known[self] = self.known.get(self, 0) + 1
            task.do(self)


class Task(NamedTuple):
    """Work for a stream."""

    name: str
    site: Site
    do: Callable[[Lane], None]


@dataclass(eq=False)
class Graph:
    """Captured tasks, each with the stream that it was given to."""

    origin: Lane
    handle: int = 0
    tasks: list[tuple[Lane, Task]] = field(default_factory=list)


class Access(NamedTuple):
    """A use of some bytes of one block."""

    span: range | None
    """None for a kernel's reads, which may be of any part."""
    writes: bool
    what: str
    site: Site


class Pending:
    """The streams' uses of a block of memory."""

    def __init__(self, size: int) -> None:
        self._whole = range(size)
        self._uses: dict[Lane, dict[tuple[range | None, bool], tuple[int, Access]]] = {}

    def add(self, lane: Lane, access: Access) -> None:
        """By the task that this stream is doing."""
        uses = self._uses.setdefault(lane, {})
        uses.pop(key := (access.span, access.writes), None)
        uses[key] = lane.known[lane], access

    def unfinished(self, lane: Lane) -> Iterator[Access]:
        """Those that this lane has not waited for."""
        for other, uses in self._uses.items():
            for count, access in reversed(uses.values()):
                if count <= lane.known.get(other, 0):
                    break
                yield access

    def conflict(self, lane: Lane, access: Access) -> Access | None:
        """An unfinished use that certainly shares a byte with this one, where either writes."""
        for earlier in self.unfinished(lane):
            first, second = earlier.span, access.span
            if first is None or second is None:
                overlap = self._whole in (first, second)
            else:
                overlap = max(first.start, second.start) < min(first.stop, second.stop)
            if overlap and (earlier.writes or access.writes):
                return earlier
        return None
