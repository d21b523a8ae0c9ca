"""Runs a function's trials wherever the user wants them, except those that the results file already has."""

import inspect
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol, Self, TypedDict

from npusim.asc.launching.compiler import JITFunction
from npusim.ascendc.module import Kernel
from npusim.errors import InputError
from npusim.host import usable_cores
from npusim.runtime import Device
from npusim.tune.identity import spelling
from npusim.tune.journal import Journal
from npusim.tune.pickling import pack
from npusim.tune.processes import Processes
from npusim.tune.trials import Function, Params, Request, Trial, run_trial

Space = Mapping[str, Any]
"""The values of each parameter: a list or a range. Anything else is a single value."""
TIMEOUT = 120.0
LONGEST_TIMEOUT = 1e6


class Settings(TypedDict, total=False):
    """What `tune` and `sweep` both take.

    chip: a name or a chip file.
    jobs: worker processes, by default one for each core. With 0, trials run in this process and have no timeout.
    scheduler: the address of a Dask scheduler, to use instead of local processes.
    timeout: seconds for one trial.
    results: a file that gets each trial as it ends. A job that finds it there runs only the rest.
    progress: called with the stage, its trials done, and all its trials (None if not known).
    """

    chip: str | os.PathLike[str] | None
    jobs: int | None
    scheduler: str | None
    timeout: float
    results: str | os.PathLike[str] | None
    progress: Callable[[str, int, int | None], None] | None


class _Executor(Protocol):
    def run(self, requests: Sequence[Request], timeout: float) -> Iterator[tuple[int, Trial]]: ...

    def close(self) -> None: ...


class _Here:
    def __init__(self, function: Function) -> None:
        self._function = function

    def run(self, requests: Sequence[Request], timeout: float) -> Iterator[tuple[int, Trial]]:
        return enumerate(run_trial(self._function, request) for request in requests)

    def close(self) -> None:
        """There is nothing to stop."""


def checked_space(function: Function, space: Space) -> dict[str, Sequence[Any]]:
    if isinstance(function, JITFunction | Kernel) or not callable(function):
        raise InputError("name a plain function that makes the tensors and launches the kernel, not the kernel itself")
    if problem := misfit(function, space):
        raise InputError(f"the function takes {inspect.signature(function)}: {problem}")
    values = {name: _values(given) for name, given in space.items()}
    if empty := [name for name in values if not values[name]]:
        raise InputError(f"{empty[0]} has no values")
    return values


def _values(given: Any) -> Sequence[Any]:
    if isinstance(given, range):
        return given
    if isinstance(given, str) or not isinstance(given, Collection):
        return [given]
    return list({spelling(value): value for value in (given.tolist() if hasattr(given, "tolist") else given)}.values())


def misfit(function: Function, params: Params) -> str | None:
    """Why the function cannot be called with these names."""
    try:
        inspect.signature(function).bind_partial(**params)
        inspect.signature(function).bind(**params)
    except TypeError as error:
        return str(error)
    return None


class Runner:
    def __init__(self, function: Function, settings: Settings) -> None:
        if unknown := settings.keys() - Settings.__annotations__.keys():
            raise InputError(f"there is no setting {min(unknown)!r}; the function's parameters go in the space")
        chip, results = settings.get("chip"), settings.get("results")
        self.chip = Device(chip).chip
        self._chip = None if chip is None else os.path.abspath(chip) if os.path.isfile(chip) else str(chip)
        self._function, self._jobs, self._scheduler = function, settings.get("jobs"), settings.get("scheduler")
        self.timeout = settings.get("timeout", TIMEOUT)
        self.progress = settings.get("progress") or (lambda stage, done, total: None)
        if not 0 < self.timeout <= LONGEST_TIMEOUT:
            raise InputError(f"the timeout must be above 0 and at most {LONGEST_TIMEOUT:,.0f} s, not {self.timeout}")
        if self._jobs is not None and (self._scheduler is not None or self._jobs not in range(1025)):
            raise InputError("jobs is 0 to 1,024 local processes, and does not go with a scheduler")
        self._journal = None if results is None else Journal(Path(results), function, self.chip)
        self._executor: _Executor | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._executor:
            self._executor.close()

    def run(
        self, stage: str, candidates: Sequence[Params], *, values: bool, timing: bool, patience: int = 1
    ) -> list[Trial]:
        """The trials in order. Each gets `patience` times the timeout. An empty `stage` shows nothing."""
        requests = [Request(params, self._chip, values, timing, self._journal is not None) for params in candidates]
        timeout = patience * self.timeout
        trials, journal = dict[int, Trial](), self._journal
        for number, request in enumerate(requests):
            if journal and (known := journal.find(request, timeout)):
                trials[number] = replace(known, params=request.params)
        missing = [number for number in range(len(requests)) if number not in trials]
        if stage:
            self.progress(stage, len(trials), len(requests))
        if missing:
            self._executor = self._executor or self._start()
            for place, trial in self._executor.run([requests[number] for number in missing], timeout):
                request = requests[missing[place]]
                trials[missing[place]] = trial = replace(trial, params=request.params)
                if journal:
                    journal.add(request, timeout, trial)
                if stage:
                    self.progress(stage, len(trials), len(requests))
        return [trials[number] for number in range(len(requests))]

    def _start(self) -> _Executor:
        if self._scheduler is not None:
            try:
                from npusim.tune.cluster import Cluster
            except ImportError:
                raise InputError("a scheduler needs Dask: pip install 'npusim[cluster]'") from None
            return Cluster(pack(self._function), self._scheduler)
        if self._jobs == 0:
            return _Here(self._function)
        return Processes(pack(self._function), self._jobs or usable_cores())
