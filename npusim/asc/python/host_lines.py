"""The line of the host's program that is running, for faults that lie outside a kernel."""

import linecache
import sys
from types import FrameType

from npusim.isa.stream import Location, Site
from npusim.runtime.sites import FixedSite

_LIBRARIES = ("npusim", "torch", "numpy")


def host_line() -> Location:
    """The innermost line that is neither ours nor in the libraries of tensors."""
    frame: FrameType = sys._getframe(1)
    while frame.f_back and str(frame.f_globals.get("__name__")).partition(".")[0] in _LIBRARIES:
        frame = frame.f_back
    file = frame.f_code.co_filename
    return Location(file, frame.f_lineno, linecache.getline(file, frame.f_lineno).strip())


def host_site() -> Site:
    """The same, as a finding mentions it."""
    return FixedSite([host_line()])
