"""Scalar code that issues no instruction, and leaves a mark in the stream so that it is timed."""

import functools

from npusim.isa.machine import Pipe
from npusim.isa.records import FLAG, Op, Step, Work
from npusim.lowering.issuer import Issuer

MOST_UNROLLED = 8  # turns; a compiler makes a shorter loop straight code, and folds most of it. loops.cpp has it too.
SCALAR = int(Pipe.S)


@functools.lru_cache(256)
def _mark(work: Work, times: int, folded: bool) -> bytes:
    return FLAG.pack(Op.MARK, SCALAR, 0, work, 0, 0, 0, 0, Step.WORK, 0, min(times, 0xFFFFFFFF), folded)


def spend(core: Issuer, work: Work, times: int = 1, folded: bool = False) -> None:
    """`folded` code was compiled for sizes that are constants."""
    core.emit(SCALAR, _mark(work, times, folded))
