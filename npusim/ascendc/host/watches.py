"""Tells whether a program looks at bytes that it has copied back. The system knows it, for whole pages.

A page that is mapped from a file is absent until it is touched, by the program or by a system call of its.
"""

import mmap
import os
from collections.abc import Callable, Sequence

from npusim.ascendc.host.blocks import PAGE, host_bytes, map_file
from npusim.check.faults import Severity

PRESENT, SHARED = 1 << 63, 1 << 61  # in /proc/self/pagemap
MOST_GAPS = 256


def _state(page: int) -> int:
    """0 where the system does not tell."""
    try:
        with open("/proc/self/pagemap", "rb", buffering=0) as pages:
            return int.from_bytes(os.pread(pages.fileno(), 8, page // mmap.PAGESIZE * 8), "little")
    except OSError:
        return 0


class Watch:
    """Over the `gaps` of a copy, which hold zeros, and a `witness`: the page of results that comes before them."""

    def __init__(self, witness: int, gaps: Sequence[range], report: Callable[[Severity], None]) -> None:
        self.report, self._witness, self._is_read = report, witness, False
        # A file keeps the pages that were touched, even after the program has freed them.
        self._holes, copy = os.memfd_create("gaps"), os.memfd_create("witness")
        os.ftruncate(self._holes, max(map(len, gaps)))
        for gap in gaps:
            map_file(self._holes, gap.start, len(gap))
        os.write(copy, host_bytes(witness, PAGE).data)
        map_file(copy, witness, PAGE)
        os.close(copy)

    def is_touched(self) -> bool:
        """Whether the program has looked at a gap so far."""
        self._is_read |= _state(self._witness) & (PRESENT | SHARED) == PRESENT | SHARED
        return os.fstat(self._holes).st_blocks > 0

    def close(self, judged: bool) -> None:
        """The gaps were meant if the program has read its results right up to them, and not into them."""
        is_meant = not self.is_touched() and self._is_read
        os.close(self._holes)
        if judged:
            self.report("warning" if is_meant else "error")


def watch(address: int, gaps: Sequence[Sequence[int]], report: Callable[[Severity], None]) -> Watch | None:
    """`gaps` count from `address`. None unless each has a whole private page, and another comes before the first."""
    pages = [range(-(-(address + first) // PAGE) * PAGE, (address + end) // PAGE * PAGE) for first, end in gaps]
    witness = (address + gaps[0][0]) // PAGE * PAGE - PAGE
    if witness < address or not all(pages) or len(pages) > MOST_GAPS:
        return None
    if any(_state(page) & (PRESENT | SHARED) != PRESENT for page in (witness, *(gap.start for gap in pages))):
        return None
    return Watch(witness, pages, report)
