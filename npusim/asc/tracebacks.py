"""Exceptions that pass through a launch show the author's lines, not ours."""

import struct
from pathlib import Path
from types import TracebackType

from npusim.check.findings import KernelError
from npusim.errors import InputError
from npusim.runtime.core import Core
from npusim.runtime.faults import Effect

PACKAGE = Path(__file__).parents[1]
BAD_ARGUMENTS = (TypeError, ValueError, AttributeError, KeyError, OverflowError, struct.error)
DELIBERATE = (InputError, KernelError, AssertionError, KeyboardInterrupt, RecursionError, SyntaxError, ImportError)


def _entries(error: BaseException) -> list[TracebackType]:
    entries, entry = [], error.__traceback__
    while entry:
        entries.append(entry)
        entry = entry.tb_next
    return entries


def _line(entry: TracebackType) -> int:
    """Ctrl-C often comes at the jump back to the top of a loop, which may have no line of its own."""
    before = [line for start, _, line in entry.tb_frame.f_code.co_lines() if line and start <= entry.tb_lasti]
    return entry.tb_lineno or before[-1]


def _is_ours(entry: TracebackType) -> bool:
    return Path(entry.tb_frame.f_code.co_filename).is_relative_to(PACKAGE)


def _is_theirs(entry: TracebackType) -> bool:
    plumbing = entry.tb_frame.f_code.co_filename.startswith("<frozen ")
    return not (_is_ours(entry) or plumbing or entry.tb_frame.f_globals.get("__name__") in ("functools", "contextlib"))


def trim(error: BaseException) -> None:
    """Drop the simulator's frames. The innermost stay if they raised something unplanned, which is a bug of ours."""
    entries = _entries(error)
    theirs = [i for i, entry in enumerate(entries) if _is_theirs(entry)]
    if not isinstance(error, DELIBERATE):
        theirs += range(max(theirs, default=-1) + 1, len(entries))
    trimmed = None
    for entry in (entries[i] for i in reversed(theirs)):
        trimmed = TracebackType(trimmed, entry.tb_frame, entry.tb_lasti, _line(entry))
    error.__traceback__ = trimmed


def blame_call(core: Core, error: Exception) -> None:
    """An instruction that chokes on its arguments is its caller's fault, so that becomes a finding at their line."""
    entries = _entries(error)[1:]  # the first is the launch's own
    authored = max((i for i, entry in enumerate(entries) if _is_theirs(entry)), default=len(entries))
    if isinstance(error, BAD_ARGUMENTS) and not isinstance(error, DELIBERATE) and entries[authored + 1 :]:
        callee = entries[authored + 1].tb_frame.f_code.co_qualname.removesuffix(".__init__")
        if callee != "operate":  # the author's own arithmetic
            core.site = core.site_of_traceback(error.__traceback__)
            message, fix = f"the arguments do not fit this call: {error}", f"check them against those of `{callee}`"
            core.fault("argument", message, fix, effect=Effect.FATAL)
        entries[authored].tb_next = None


def last_line(error: BaseException) -> str:
    """The author's innermost line, as "file:line: "; empty if none is involved."""
    theirs = [f"{e.tb_frame.f_code.co_filename}:{_line(e)}: " for e in _entries(error) if _is_theirs(e)]
    return theirs[-1] if theirs else ""
