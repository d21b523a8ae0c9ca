"""What the command changes in its own process while it runs."""

import atexit
import gc
import io
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

_YOUNG_OBJECTS = 200_000
_REPEAT_SECONDS = 2  # `timeout` sends its signal twice, and the second must not cut the tidying short


def escape_what_logs_cannot_hold() -> None:
    """A name in Chinese is printed as escapes where the output's encoding lacks its characters."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # stderr does so already
        sys.stdout.reconfigure(errors="backslashreplace")


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """Most of a short run is imports, whose objects live on: a search for garbage, even at exit, is wasted."""
    thresholds = gc.get_threshold()
    gc.set_threshold(_YOUNG_OBJECTS)
    atexit.register(gc.freeze)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@contextmanager
def termination_as_interrupt() -> Iterator[None]:
    """SIGTERM and SIGHUP unwind the block as Ctrl-C does. The exit status is then 128 plus the signal's number."""
    process, received, when = os.getpid(), 0, 0.0

    def interrupt(number: int, frame: object) -> None:
        nonlocal received, when
        if os.getpid() != process:  # a script's forked worker expects to die of it
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        if not received or time.monotonic() > when + _REPEAT_SECONDS:
            received, when = number, time.monotonic()
            raise KeyboardInterrupt

    known = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    ours = [number for number in known if signal.getsignal(number) == signal.SIG_DFL]  # nohup's choice stands
    for number in ours:
        signal.signal(number, interrupt)
    try:
        yield
    finally:
        for number in ours:
            signal.signal(number, signal.SIG_DFL)
        if received:
            sys.exit(128 + received)
