"""Shortens the first run: while it compiles the sanitizer, a second process fills the cache with what comes next."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from numba import int64

from npusim.host import usable_cores
from npusim.jit.cache import has_cache


@contextmanager
def compiling_ahead() -> Iterator[None]:
    """Nothing waits for the other process: what it has not finished is compiled here as usual."""
    if has_cache("npusim.timing.events") or usable_cores() < 2:
        yield
        return
    command = [sys.executable, "-P", "-m", __name__]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as other:
        try:
            yield
        finally:
            other.kill()


if __name__ == "__main__":
    from npusim.engine.routines import DRIVERS
    from npusim.isa.footprint import footprint_routine
    from npusim.isa.records import Op
    from npusim.isa.validation import validation_routine
    from npusim.jit.compiling import routine
    from npusim.timing import events, tasks

    validation_routine()
    footprint_routine()
    for op in (Op.REDUCE, Op.VECTOR, Op.FIXPIPE, Op.LOAD_TRANSPOSED):
        routine(DRIVERS[op])
    tasks.prepare.compile((int64,))
    events.simulate.compile((int64,))
