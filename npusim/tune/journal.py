"""The results file: a line of JSON that names the job and the simulator, then one for each trial as it ends.

Another simulator, or other input files, may give other results. The old lines then stay, and a new heading follows.
"""

import functools
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

from npusim.ascendc.snapshots import Snapshot
from npusim.ascendc.toolchain import CompileError
from npusim.chips import Chip
from npusim.errors import InputError
from npusim.files import check_writable
from npusim.tune import identity
from npusim.tune.trials import Function, Request, Status, Trial
from npusim.version import __version__

SCHEMA = 2
Entry = dict[str, Any]


def read_results(path: str | os.PathLike[str]) -> list[Trial]:
    """Every trial in a results file, in the order in which they ended, whichever version wrote them."""
    if not os.path.isfile(path):
        raise InputError(f"there is no file {path}")
    return [trial for _, entries in _sections(Path(path)) for _, trial in entries]


def _lines(text: str) -> Iterator[Entry]:
    for line in text.split("\n"):
        with suppress(ValueError, RecursionError):  # cut off when the job was stopped, so that trial runs again
            if isinstance(entry := json.loads(line), dict):
                yield entry


def _sections(path: Path) -> list[tuple[Entry, list[tuple[Entry, Trial]]]]:
    """Each heading, with the trials below it."""
    text = path.read_text(encoding="utf-8-sig", errors="replace").strip() if path.is_file() else ""
    if text and "npusim_job" not in next(_lines(text.partition("\n")[0]), {}):
        raise InputError(f"{path} holds something else than the results of a job: name another results file")
    sections: list[tuple[Entry, list[tuple[Entry, Trial]]]] = []
    for entry in _lines(text):
        if "npusim_job" not in entry:
            with suppress(LookupError, TypeError):
                sections[-1][1].append((entry, _trial(entry)))
        elif entry.get("schema") in range(1, SCHEMA + 1):
            sections.append((entry, []))
        else:
            raise InputError(f"{path} has schema {entry.get('schema')!r}: upgrade npusim, or name another results file")
    return sections


def _trial(entry: Entry) -> Trial:
    """Raises TypeError for a line that has been damaged, so that its trial runs again."""
    trial = Trial(**entry["trial"])
    tables, texts = (trial.params, trial.peak_bytes, trial.inputs), (entry.get("key", ""), trial.kind, trial.reason)
    if not (all(isinstance(table, dict) for table in tables) and trial.status in get_args(Status)):
        raise TypeError
    numbers = entry.get("timeout", 0), 0 if trial.time_us is None else trial.time_us, *trial.peak_bytes.values()
    if not (all(isinstance(number, int | float) for number in numbers) and all(isinstance(t, str) for t in texts)):
        raise TypeError
    return trial


def _key(request: Request) -> str:
    params = sorted((name, identity.spelling(value)) for name, value in request.params.items())
    return repr((params, request.values, request.timing))


class Journal:
    def __init__(self, path: Path, function: Function, chip: Chip) -> None:
        check_writable(path)
        self._path, sections = path, _sections(path)
        programs: list[Snapshot] = []
        job = identity.digest((function, chip.name), programs)
        heading = {
            "schema": SCHEMA,
            "npusim_job": job,
            "release": __version__,
            "simulator": identity.digest((identity.simulator(), repr(chip), programs)),
        }
        last, entries = sections[-1] if sections else ({}, [])
        if last.get("release") == __version__ and last["npusim_job"] != job:  # another may digest the same job anew
            raise InputError(
                f"{path} holds the results of another function, other data or another chip: name another results file. "
                "To resume a job, seed any random data that it holds"
            )
        # A process may read a file once for all its trials, so one changed file outdates every trial.
        now = functools.cache(identity.file_digest)
        changed = any(now(file) != then for _, trial in entries for file, then in trial.inputs.items())
        current = last == heading and not changed
        self._entries = {entry.get("key"): (entry.get("timeout", 0), trial) for entry, trial in entries if current}
        if sections and not path.read_bytes().endswith(b"\n"):
            self._append("")
        if not current:
            self._append(json.dumps(heading))

    def find(self, request: Request, timeout: float) -> Trial | None:
        """None also if its process was lost, or if it ran out of less time than it would get now."""
        allowed, trial = self._entries.get(_key(request), (0, None))
        if trial and trial.kind == CompileError.__name__:  # a build that fails does not tell which headers it read
            return None
        if trial and (trial.status == "lost" or (trial.status == "timeout" and allowed < timeout)):
            return None
        return trial

    def add(self, request: Request, timeout: float, trial: Trial) -> None:
        self._append(json.dumps({"key": _key(request), "timeout": timeout, "trial": vars(trial)}, default=str))

    def _append(self, line: str) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            file.write(f"{line}\n")
