"""The results file: a line of JSON that names the job, then one for each trial as it ends."""

import hashlib
import json
from pathlib import Path

import npusim
from npusim import kernels
from npusim.chips import Chip
from npusim.errors import InputError
from npusim.files import check_writable
from npusim.tune.shipping import Parcel
from npusim.tune.trials import Request, Trial


def fingerprint(function: Parcel, chip: Chip) -> str:
    """Changes with the user's code, the chip or npusim, any of which would make old results stale."""
    digest = hashlib.sha256(repr((sorted(function.sources.values()), function.facts, chip)).encode())
    for package in (npusim, kernels):
        for path in sorted(Path(package.__path__[0]).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def key_of(request: Request) -> str:
    return repr((sorted(request.params.items()), request.values, request.timing))


class Journal:
    def __init__(self, path: Path, job: str) -> None:
        check_writable(path)
        self._path, self._entries = path, dict[str, tuple[float, Trial]]()
        header = json.dumps({"schema": 1, "npusim_job": job})
        text = path.read_text(encoding="utf-8-sig", errors="replace") if path.exists() else ""
        first, *lines = text.splitlines() or [header]
        if first != header:
            what = "the results of another function, chip or version" if "npusim_job" in first else "something else"
            raise InputError(f"{path} holds {what}: delete it, or name another results file")
        for line in lines:
            try:
                entry = json.loads(line)
                self._entries[entry["key"]] = entry["timeout"], Trial(**entry["trial"])
            except (ValueError, LookupError, TypeError):
                continue  # cut off when the job was stopped, so that trial runs again
        self._append(f"{header}\n" if not text else "" if text.endswith("\n") else "\n")

    def find(self, request: Request, timeout: float) -> Trial | None:
        """None also if its process was lost, or if it ran out of less time than it would get now."""
        allowed, trial = self._entries.get(key_of(request), (0, None))
        if trial and (trial.status == "lost" or (trial.status == "timeout" and allowed < timeout)):
            return None
        return trial

    def add(self, request: Request, timeout: float, trial: Trial) -> None:
        entry = {"key": key_of(request), "timeout": timeout, "trial": vars(trial)}
        self._append(json.dumps(entry, default=str) + "\n")

    def _append(self, text: str) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            file.write(text)
