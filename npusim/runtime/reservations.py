"""Which on-chip buffers each core holds, and the most that any has held."""

from collections import Counter

from npusim.isa.machine import Space
from npusim.isa.stream import Buffer, Stream


class Reservations:
    """Those of one launch."""

    def __init__(self, stream: Stream) -> None:
        self.held: dict[int, dict[Buffer, int]] = {}
        """For each core that has started and not finished: its buffers, with the records that reserve them."""
        self._stream = stream
        self._layouts: set[tuple[Buffer, ...]] = set()

    def of(self, core: int, space: Space) -> list[Buffer]:
        """A core's buffers in one memory."""
        return [buffer for buffer in self.held[core] if buffer.space == space]

    def release(self, core: int) -> None:
        """The core gives up the buffers of its TPipe."""
        self._note_peak(core)
        for buffer in [buffer for buffer in self.held[core] if buffer.generation >= 0]:
            del self.held[core][buffer]

    def finish(self, core: int) -> None:
        """The core gives up all."""
        self._note_peak(core)
        del self.held[core]

    def _note_peak(self, core: int) -> None:
        count = len(self._stream)
        self._layouts.add((*[buffer for buffer, since in self.held[core].items() if since <= count],))

    def peak_bytes(self) -> dict[str, int]:
        """By memory: the most that one core has had reserved so far."""
        for core in self.held:
            self._note_peak(core)
        peak = Counter[Space]()
        for buffers in self._layouts:
            reserved, reach = Counter[Space](), Counter[Space]()
            for buffer in sorted(buffers, key=lambda buffer: buffer.start):
                reserved[buffer.space] += max(0, buffer.end - max(buffer.start, reach[buffer.space]))
                reach[buffer.space] = max(reach[buffer.space], buffer.end)
            peak |= reserved
        return {space.name: peak[space] for space in sorted(peak)}
