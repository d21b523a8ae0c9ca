"""Notes, while a launch runs, all that its records do not tell: its first GM, its buffers' lives and some faults."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from npusim.check.faults import Fault, as_json
from npusim.isa import records
from npusim.isa.machine import SPACES, Space
from npusim.isa.stream import Site, Stream
from npusim.messages.writer import word
from npusim.runtime.allocation import Allocation
from npusim.runtime.arguments import Argument
from npusim.runtime.faults import Effect
from npusim.runtime.saved import coding
from npusim.runtime.saved.manifest import (
    SCHEMA,
    Event,
    Manifest,
    SavedAllocation,
    SavedArgument,
    SavedBuffer,
    SavedFault,
    SavedSite,
    SavedView,
)


class Recorder:
    """A launch has one only if its Device saves streams."""

    def __init__(self, stream: Stream, tensors: Mapping[str, Argument]) -> None:
        self._stream, self._tensors = stream, tensors
        self._numbers: dict[Allocation, int] = {}
        self._allocations: list[SavedAllocation] = []
        self._arguments: list[SavedArgument] = []
        self._bytes: dict[str, np.ndarray] = {}
        self._events: list[Event] = []
        self._faults: dict[Hashable, SavedFault] = {}

    def bind(self, name: str, allocation: Allocation, part: np.ndarray) -> None:
        """These bytes have joined the launch, as an argument or by their address. No record has touched them yet."""
        tensor = self._tensors.get(name)
        array = tensor.array if tensor else part
        stored = array is not None and part.nbytes == array.nbytes
        if allocation not in self._numbers:
            number = self._numbers[allocation] = len(self._numbers)
            self._allocations.append(SavedAllocation(allocation.size, stored, allocation.values.flags.writeable))
            if stored and allocation.has_undefined(allocation.values):
                self._bytes[f"undefined/{number}"] = allocation.planes()["shadow"][: allocation.size].copy()
            if stored:
                self._bytes[f"values/{number}"] = allocation.values.copy()
        if tensor:
            place = self._numbers[allocation], part.ctypes.data - allocation.address, [*getattr(array, "strides", ())]
            role: Any = tensor.role
            self._arguments.append(SavedArgument(name, role, tensor.dtype.name, [*tensor.shape], *place))

    def note(self, what: Any, subject: int, buffer: int = 0, since: int = 0) -> None:
        """An Event happens now."""
        self._events.append(Event(len(self._stream), what, subject, buffer, since))

    def fault(self, fault: Fault, effect: Effect, core: object, position: int) -> None:
        """One that a replay would not find for itself. Its repeats are only counted."""
        stream, sites = self._stream, [mention.site for mention in fault.mentions]
        if seen := self._faults.get(key := (fault.rule, fault.variety, fault.severity, effect, *sites)):
            self._faults[key] = seen._replace(times=seen.times + 1)
            return
        self.note("fault", len(self._faults))
        variety = fault.variety if isinstance(fault.variety, str | None) else repr(fault.variety)
        words = word(fault, stream.language, stream.sites)
        rest: Any = variety, fault.severity, effect.name, str(core), position, 1, *words
        self._faults[key] = SavedFault(fault.rule, as_json(fault.fields), sites, *rest)

    def contents(self, halted_by: bytes, opened: set[int], **launch: Any) -> tuple[Manifest, dict[str, np.ndarray]]:
        """All that the file holds.

        `halted_by` is a last record that did not run, `opened` has the rows of the on-chip memories that were used,
        and `launch` the remaining fields of the Manifest.
        """
        stream, first_row = self._stream, len(self._stream.cores) * SPACES
        manifest = Manifest(
            schema=SCHEMA,
            language=stream.language,
            names=coding.names(),
            sites=[SavedSite([*site.locations], site.subject) for site in stream.sites],
            allocations=self._allocations,
            arguments=self._arguments,
            buffers=[
                SavedBuffer(
                    *(b.space.name, int(b.start), int(b.end), _number(b.site), b.label),
                    *(max(b.memory - first_row, -1), bool(b.queued), b.generation, int(b.position)),
                )
                for b in stream.buffers[1:]
            ],
            views=[
                SavedView(
                    v.buffer.id,
                    int(v.start),
                    v.dtype.name,
                    _number(v.site),
                    v.extent and [*map(int, v.extent)],
                    v.by_pointer,
                )
                for v in stream.views[1:]
            ],
            memories=[[s.name for s in Space if row + s in opened] for row in range(0, first_row, SPACES)],
            faults=list(self._faults.values()),
            events=self._events,
            **launch,
        )
        issued = np.concatenate([stream.records().view(np.uint8), np.frombuffer(halted_by, np.uint8)])
        return manifest, coding.encode(issued.view(records.ANY.dtype)) | self._bytes


def _number(site: Site | None) -> int:
    return site.id if site else -1
