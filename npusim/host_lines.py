"""The line of the host's program that is running, for faults and refusals that lie outside a kernel."""

import linecache
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from npusim.errors import InputError, RefusedLaunch
from npusim.isa.stream import Location, Site
from npusim.runtime.device import current_device
from npusim.runtime.sites import FixedSite

_LIBRARIES = ("npusim", "torch", "numpy", "contextlib")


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


def _place() -> str:
    line = host_line()
    return f"{line.file}:{line.line}: "


@contextmanager
def refusing(place: Callable[[], str] = _place) -> Iterator[None]:
    """Bad input in this block refuses the launch. The Device remembers that, in case the script catches it."""
    try:
        yield
    except RefusedLaunch:
        raise
    except InputError as error:
        refusal = RefusedLaunch(*error.args)
        refusal.place = place()
        current_device()._refuse(refusal)
        raise refusal from None
