"""What some cores did and when: the common ground of every picture."""

import os
import re
from collections.abc import Sequence

import numpy as np

from npusim.errors import InputError
from npusim.isa.machine import Pipe
from npusim.isa.records import FLAG, Function, Op, Step
from npusim.isa.stream import Location, Stream
from npusim.isa.traits import IS_SYNC
from npusim.messages import phrases
from npusim.runtime import Run

Window = tuple[float, float]
Cores = int | str | None
"""A block's number, or cores by name: "vector3", "cube0,vector0,vector1". None is the block of the first
error, or else the busiest."""

PIPE_ORDER = (Pipe.MTE2, Pipe.MTE1, Pipe.M, Pipe.V, Pipe.FIX, Pipe.MTE3, Pipe.S)  # the way that data flows
_CORE = re.compile(r"(?:(cube|vector)[\s_:-]*)?(?:core[\s_]*)?(\d{1,9})")


def parse_cores(cores: int | str) -> list[tuple[str, int]]:
    """Each as its kind and number; a block has no kind."""
    matches = [_CORE.fullmatch(part.strip()) for part in str(cores).lower().split(",")]
    if not all(matches):
        raise InputError(f"{cores!r} names no core: give a block's number, or cores such as vector3 or cube0,vector0")
    return [(match[1] or "", int(match[2])) for match in matches if match]


def choose_launch(runs: Sequence[Run], wanted: int | str | None) -> int:
    """A launch by number; or, of all or of one kernel's, the first that failed or the last of the largest."""
    numbers = [
        number
        for number, run in enumerate(runs)
        if wanted is None or str(wanted) in (run.kernel, str(number), str(number - len(runs)))
    ]
    if not numbers:
        kernels = ", ".join(list(dict.fromkeys(run.kernel for run in runs))[:8])
        raise InputError(f"there is no launch {wanted!r}: give a number from 0 to {len(runs) - 1}, or one of {kernels}")
    failed = [number for number in numbers if runs[number].verdict.failures]
    return failed[0] if failed else max(reversed(numbers), key=lambda number: sum(runs[number].instructions.values()))


def choose_cores(run: Run, cores: Cores) -> list[int]:
    """Places in the stream's list of cores. A block stands for its cube core and its busier vector core."""
    names, records = run._stream.cores, run._stream.records()
    work = np.bincount(records["core"][~IS_SYNC[records["op"]]], minlength=len(names)).astype(float)
    if timeline := run._timeline:  # of cores with much the same work, that on the critical path tells most
        work *= 1 + np.bincount(records["core"], timeline.critical, len(names)) / (timeline.total or 1)
    if cores is None:
        if faulty := [i for error in run.errors[:1] for i, name in enumerate(names) if str(name) == error.core]:
            work[faulty] = work.sum() + 1
        cores = int(np.bincount([name.block for name in names], work).argmax())
    chosen = []
    for kind, number in parse_cores(cores):
        found = []
        for cube in {"cube": [True], "vector": [False], "": [True, False]}[kind]:
            fits = [i for i, n in enumerate(names) if n.cube == cube and (n.number if kind else n.block) == number]
            found += sorted(fits, key=lambda i: -work[i])[:1]
        if not found:
            wanted = f"{kind} core" if kind else "block"
            raise InputError(f"{run.kernel} has no {wanted} {number}: it ran on {phrases.cores(names)}")
        chosen += found
    return list(dict.fromkeys(chosen))


class Activity:
    """The records of `cores`, as columns. Without simulated time, each instruction takes one step."""

    def __init__(self, run: Run, cores: Sequence[int], number: np.ndarray | None = None) -> None:
        self.run, self.cores, self.stream = run, list(cores), run._stream
        self.records = self.stream.records()
        self.number = np.flatnonzero(np.isin(self.records["core"], cores)) if number is None else number
        """Each record's place in the stream. A caller that knows them may give them."""
        self.core, self.op, self.site = (self.records[field][self.number] for field in ("core", "op", "site"))
        pipe = self.records["pipe"][self.number]
        self.pipe = np.where(pipe == Pipe.ALL, Pipe.S, pipe)  # a barrier of all pipes holds up the scalar unit
        self.is_instruction = ~IS_SYNC[self.op]
        self.is_wait = np.isin(self.op, (Op.WAIT_FLAG, Op.CROSS_WAIT)) | (pipe == Pipe.ALL)
        self.timed = run._timeline is not None
        if timeline := run._timeline:
            self.start, self.end = timeline.start[self.number], timeline.end[self.number]
            self.busy = timeline.busy[self.number]
            """The end of an instruction that no earlier one of its pipe covers."""
            self.critical = timeline.critical[self.number] > 0
        else:
            self.busy = self.is_instruction.astype(np.float64)
            self.end = np.cumsum(self.busy)
            self.start, self.critical = self.end - self.busy, np.zeros(len(self.number), bool)
        first, last = (float(self.start.min()), float(self.end.max())) if len(self.number) else (0.0, 0.0)
        if timeline and not 0 < last - first < timeline.total / 2:  # unless most of the picture would be empty
            first, last = 0.0, timeline.total
        # Buffers that are reserved at the very end, as before a capacity error, need some time in which to show.
        marks = np.flatnonzero((self.op == Op.MARK) & (self.start >= last))
        if (self.records.view(FLAG.dtype)["step"][self.number[marks]] == Step.RESERVE).any():
            last += (last - first) / 10
        self.window: Window = (first, last if last > first else first + 1)

    def pipes(self) -> list[tuple[int, Pipe, np.ndarray]]:
        """The core, pipe and records of each pipe that has instructions or waits for other cores."""
        telling = self.is_instruction | ((self.op == Op.CROSS_WAIT) & self.timed)
        tracks = [(c, pipe, (self.core == c) & (self.pipe == pipe)) for c in self.cores for pipe in PIPE_ORDER]
        return [(core, pipe, np.flatnonzero(mine)) for core, pipe, mine in tracks if telling[mine].any()]

    def bars(self, records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where records start and end on their pipe's track, on which instructions do not overlap."""
        end = self.end[records]
        return np.where(self.is_instruction[records], end - self.busy[records], self.start[records]), end

    def mnemonics(self, records: np.ndarray) -> tuple[list[str], np.ndarray]:
        """A list of names, and each record's place in it."""
        flags = self.records.view(FLAG.dtype)
        op, pipe, function, peer = (flags[name][self.number[records]] for name in ("op", "pipe", "function", "peer"))
        detail = np.where(np.isin(op, (Op.SET_FLAG, Op.WAIT_FLAG)), peer, function)
        kinds, places = np.unique(op.astype(int) << 16 | pipe.astype(int) << 8 | detail, return_inverse=True)
        return [_mnemonic(*kind.to_bytes(3)) for kind in kinds.tolist()], places


def _mnemonic(op: int, pipe: int, detail: int) -> str:
    name = Op(op).name.lower()
    match op:
        case Op.VECTOR:
            return Function(detail).name.lower()
        case Op.REDUCE:
            return f"{name} {Function(detail).name.lower()}"
        case Op.SET_FLAG:
            return f"{name} {Pipe(pipe).name}_{Pipe(detail).name}"
        case Op.WAIT_FLAG:
            return f"{name} {Pipe(detail).name}_{Pipe(pipe).name}"
    return name


def source_line(location: Location) -> str:
    """As in "add.py:31  asc.add(z, x, y, n)"."""
    return f"{os.path.basename(location.file)}:{location.line}  {location.source}" if location.file else ""


def source_lines(stream: Stream) -> list[str]:
    """By site."""
    return [source_line(site.locations[0]) if site.locations else "" for site in stream.sites]
