"""Exceptions that pass through a launch show the author's lines, not ours."""

import struct
import sys
import sysconfig
import textwrap
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import FrameType, TracebackType

from npusim.asc.python.core import GO_BETWEENS, PythonCore
from npusim.errors import InputError
from npusim.messages.findings import KernelError

WIDTH = 300  # characters of an error's text in a verdict
PACKAGE = Path(__file__).parents[2]
BAD_ARGUMENTS = (TypeError, ValueError, AttributeError, KeyError, OverflowError, struct.error)
DELIBERATE = (InputError, KernelError, AssertionError, KeyboardInterrupt, RecursionError, SyntaxError, ImportError)


def _entries(error: BaseException) -> list[TracebackType]:
    entries, entry = [], error.__traceback__
    while entry:
        if entry.tb_frame.f_globals.get("__name__") not in GO_BETWEENS:
            entries.append(entry)
        entry = entry.tb_next
    return entries


def _line(entry: TracebackType) -> int:
    """Ctrl-C often comes at the jump back to the top of a loop, which may have no line of its own."""
    before = [line for start, _, line in entry.tb_frame.f_code.co_lines() if line and start <= entry.tb_lasti]
    return entry.tb_lineno or before[-1]


def _is_authored(frame: FrameType) -> bool:
    file = frame.f_code.co_filename
    plumbing = file.startswith("<frozen ") or frame.f_globals.get("__name__") in ("functools", "contextlib")
    return not (plumbing or Path(file).is_relative_to(PACKAGE))


def _is_theirs(entry: TracebackType) -> bool:
    return _is_authored(entry.tb_frame)


def _is_misspelt(entries: list[TracebackType]) -> bool:
    """Whether the author asked one of our modules or objects for a name that it lacks."""
    return len(entries) > 1 and entries[-1].tb_frame.f_code.co_name == "__getattr__" and _is_theirs(entries[-2])


def trim(error: BaseException) -> None:
    """Drop the simulator's frames. The innermost stay if they raised something unplanned, which is a bug of ours."""
    entries = _entries(error)
    theirs = [i for i, entry in enumerate(entries) if _is_theirs(entry)]
    if not (isinstance(error, DELIBERATE) or _is_misspelt(entries)):
        theirs += range(max(theirs, default=-1) + 1, len(entries))
    trimmed = None
    for entry in (entries[i] for i in reversed(theirs)):
        trimmed = TracebackType(trimmed, entry.tb_frame, entry.tb_lasti, _line(entry))
    error.__traceback__ = trimmed


def blame_call(core: PythonCore, error: Exception) -> None:
    """An instruction that chokes on its arguments is its caller's fault, so that becomes a finding at their line."""
    entries = _entries(error)[1:]  # the first is the launch's own
    authored = max((i for i, entry in enumerate(entries) if _is_theirs(entry)), default=len(entries))
    if isinstance(error, BAD_ARGUMENTS) and not isinstance(error, DELIBERATE) and entries[authored + 1 :]:
        callee = entries[authored + 1].tb_frame.f_code.co_qualname.removesuffix(".__init__")
        if callee != "operate" and not _is_misspelt(entries):  # `operate` is the author's own arithmetic
            core.site = core.site_of_traceback(error.__traceback__)
            core.fatal("argument.call", error=str(error), callee=callee)
        entries[authored].tb_next = None


def last_line(error: BaseException) -> str:
    """The author's innermost line, as "file:line: "; empty if none is involved."""
    return _first_authored((entry.tb_frame, _line(entry)) for entry in reversed(_entries(error)))


def calling_line() -> str:
    """As `last_line`, of the calls that are under way."""
    return _first_authored(traceback.walk_stack(sys._getframe()))


def _first_authored(frames: Iterable[tuple[FrameType, int]]) -> str:
    """An assertion of NumPy's is blamed on its caller, unless the whole program is an installed one."""
    lines = [(frame, f"{frame.f_code.co_filename}:{line}: ") for frame, line in frames if _is_authored(frame)]
    return min(lines, key=lambda each: _is_library(each[0]))[1] if lines else ""


def _is_library(frame: FrameType) -> bool:
    file = frame.f_code.co_filename
    return file.startswith(sysconfig.get_path("stdlib")) or not {"site-packages", "dist-packages"}.isdisjoint(
        Path(file).parts
    )


def describe(error: BaseException) -> str:
    """One line for a verdict: where the error was raised, and what it says."""
    text = next(filter(None, map(str.strip, str(error).splitlines())), "")
    parts = [text] if isinstance(error, InputError) else [type(error).__name__, textwrap.shorten(text, WIDTH)]
    return last_line(error) + ": ".join(filter(None, parts))
