"""Files for other tools, under the vendor's names: a Chrome trace, and pipe times as CSV."""

import csv
import json
import os
from collections.abc import Iterator

import numpy as np

from npusim.errors import InputError
from npusim.files import replacing
from npusim.isa.machine import Pipe
from npusim.isa.records import Op
from npusim.runtime import Run
from npusim.viz.activity import PIPE_ORDER, Activity, Cores, choose_cores, source_lines
from npusim.viz.memories import CURVES, occupancies

VENDOR_PIPES = {Pipe.S: "SCALAR", Pipe.V: "VECTOR", Pipe.M: "CUBE", Pipe.FIX: "FIXP"}  # the others keep their names
MOST_TRACED = 1_000_000  # records for which every core is traced; a viewer struggles with more


def write_trace(run: Run, path: str | os.PathLike[str], *, core: Cores = None) -> None:
    """Write Chrome trace JSON for Perfetto. By default it has every core, or the busiest block of a huge launch."""
    stream = run._stream
    whole = core is None and len(stream) <= MOST_TRACED
    cores = range(len(stream.cores)) if whole else choose_cores(run, core)
    with replacing(path) as scratch, scratch.open("w", encoding="ascii") as file:
        about = {"kernel": run.kernel, "chip": run.chip.name, "simulated_time": run.time_us is not None}
        file.write(f'{{"displayTimeUnit":"ns","otherData":{json.dumps(about)},"traceEvents":[')
        file.writelines("," * (count > 0) + "\n" + event for count, event in enumerate(_events(run, list(cores))))
        file.write("\n]}\n")


def _events(run: Run, cores: list[int]) -> Iterator[str]:
    stream = run._stream
    arguments = [json.dumps({"code": line}) for line in source_lines(stream)]
    slices = np.full((len(stream), 4), -1)  # by record: process, thread, and first and last nanosecond
    for core in cores:
        activity, name = Activity(run, [core]), stream.cores[core]
        place = name.number - min(other.number for other in stream.cores if other[:2] == name[:2])
        process = f"core{name.block}.{'cubecore' if name.cube else 'veccore'}{place}"
        pid = core + 1  # viewers take 0 for the idle process
        yield json.dumps({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": process}})
        for tid, pipe in enumerate(PIPE_ORDER, 1):
            records = np.flatnonzero((activity.pipe == pipe) & (activity.op != Op.MARK))
            if not len(records):
                continue
            thread = {"name": VENDOR_PIPES.get(pipe, pipe.name)}
            yield json.dumps({"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": thread})
            start, end = _side_by_side(*activity.bars(records))
            slices[activity.number[records]] = np.column_stack(np.broadcast_arrays(pid, tid, start, end - 1))
            names, places = activity.mnemonics(records)
            columns = places, start / 1000, (end - start) / 1000, activity.site[records]
            for kind, time, length, site in zip(*(column.tolist() for column in columns), strict=True):
                head = f'"ph":"X","name":"{names[kind]}","pid":{pid},"tid":{tid}'
                yield f'{{{head},"ts":{time},"dur":{length},"args":{arguments[site]}}}'
        yield from _counters(activity, core, pid)
    if run._timeline:
        yield from _arrows(run._timeline.released_by, slices)


def _side_by_side(start: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whole nanoseconds, at least one for each record: a viewer drops slices that overlap, and arrows need a hold."""
    order = np.arange(len(end))
    end = np.maximum.accumulate(np.rint(end * 1000).astype(np.int64).clip(1) - order) + order
    return np.clip(np.rint(start * 1000).astype(np.int64), np.r_[0, end[:-1]], end - 1), end


def _counters(activity: Activity, core: int, pid: int) -> Iterator[str]:
    for memory in occupancies(activity, core):
        for curve in CURVES:
            values, head = getattr(memory, curve), f'"ph":"C","name":"{memory.memory} {curve}","pid":{pid}'
            changes = np.flatnonzero(np.diff(values, prepend=-1))
            for time, value in zip(memory.time[changes].round(4).tolist(), values[changes].tolist(), strict=True):
                yield f'{{{head},"ts":{time},"args":{{"bytes":{value}}}}}'


def _arrows(released_by: np.ndarray, slices: np.ndarray) -> Iterator[str]:
    """From each set to the wait that it released."""
    waits = np.flatnonzero((released_by >= 0) & (slices[:, 0] >= 0) & (slices[released_by, 0] >= 0))
    for number, (source, target) in enumerate(
        zip(slices[released_by[waits]].tolist(), slices[waits].tolist(), strict=True)
    ):
        head = f'"name":"flag","cat":"flag","id":{number}'
        yield f'{{"ph":"s",{head},"pid":{source[0]},"tid":{source[1]},"ts":{source[2] / 1000}}}'
        yield f'{{"ph":"f","bp":"e",{head},"pid":{target[0]},"tid":{target[1]},"ts":{target[3] / 1000}}}'


def write_csv(run: Run, path: str | os.PathLike[str]) -> None:
    """Write a row of pipe times for each core, under the column names of the vendor's profiler."""
    if run.diagnosis is None:
        raise InputError(f"{run.kernel} has no pipe times: it was not timed, or did not run to its end")
    rows = run.diagnosis.pipe_rows()
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
