"""`sweep`: run a kernel against its reference at the shapes where kernels break, and shrink what fails."""

import functools
import inspect
import math
import os
import shlex
import textwrap
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from random import Random
from typing import Any, Unpack

from npusim.errors import InputError
from npusim.layouts.lengths import positive
from npusim.messages.phrases import counted
from npusim.runtime.verdict import Verdict
from npusim.tune import shapes
from npusim.tune.runner import Runner, Settings, Space, checked_space
from npusim.tune.tables import by_verdict
from npusim.tune.trials import Function, Params, Trial

SHAPES = 200
MOST_SHAPES = 100_000
SHRINK_TRIALS = 400  # for each kind of failure
TIMEOUT_COST = 50  # of those, for a trial that waits out the timeout


@dataclass(frozen=True)
class Sweep:
    """What `sweep` found: a trial for each shape, and the failures after shrinking. True if it passed."""

    trials: list[Trial]
    failures: list[Trial]
    """The smallest that was found of each kind."""
    command: Callable[[Params], str]
    """The command that repeats one shape."""

    @property
    def verdict(self) -> Verdict:
        """Over all shapes. It is "not checked" if any had its checks off or its findings ignored."""
        failures = tuple(f"{trial.verdict} with {trial.label}: {trial.reason}" for trial in self.failures)
        unchecked = tuple(dict.fromkeys(trial.unchecked for trial in self.trials if trial.unchecked))
        if not failures and not any(trial.peak_bytes or trial.compared for trial in self.trials):
            unchecked += ("no kernel was launched",)
        return Verdict(failures, unchecked, status=int(bool(failures)))

    @property
    def passed(self) -> bool:
        """False after a failure, and also if any shape went unchecked."""
        return self.verdict.outcome == "passed"

    def __bool__(self) -> bool:
        return self.passed

    def to_json(self) -> dict[str, Any]:
        """What `npusim sweep --json` writes; each failure has the command that repeats it."""
        failures = [vars(trial) | {"command": self.command(trial.params)} for trial in self.failures]
        outcome = {"passed": self.passed, "verdict": self.verdict.to_json()}
        return {"schema": 1, **outcome, "failures": failures, "shapes": list(map(vars, self.trials))}

    def __str__(self) -> str:
        groups = by_verdict(self.trials)
        passed, rejected = groups.get("ok", []), groups.get("rejected", [])
        counts = {
            "passed": sum(not trial.unchecked for trial in passed),
            "not checked": sum(bool(trial.unchecked) for trial in passed),
            "failed": len(self.trials) - len(passed) - len(rejected),
            "rejected": len(rejected),
        }
        lines = [
            f"{counted(len(self.trials), 'shape')}: " + ", ".join(f"{n:,} {name}" for name, n in counts.items() if n)
        ]
        lines += [f"not checked: {reason}" for reason in self.verdict.unchecked]
        if rejected:
            lines.append(f"rejected, as with {rejected[0].label}: {rejected[0].reason}")
        if warned := [trial for trial in passed if trial.warnings]:
            lines.append(f"{len(warned):,} passed with warnings, the first with {warned[0].label}")
        if passed and not any(trial.compared for trial in passed):
            lines.append("the function returns no (result, expected), so only its own assertions checked the values")
        for trial in self.failures:
            lines += [
                "",
                f"{trial.verdict} at {counted(len(groups[trial.verdict]), 'shape')}; the smallest is {trial.label}",
            ]
            lines += [textwrap.indent(trial.details or trial.reason, "  "), f"  repeat: {self.command(trial.params)}"]
        return "\n".join(lines)


def sweep(
    function: Function,
    space: Space,
    *,
    tiles: Sequence[int] = (),
    cores: int | None = None,
    count: int = SHAPES,
    seed: int = 0,
    **settings: Unpack[Settings],
) -> Sweep:
    """Call `function`, which is as for `tune`, with values and all checks. It may also make assertions itself.

    space: a range is a size, of which the awkward values are tried. Of a list, every value is.
    tiles, cores: the kernel's tile sizes and its cores (by default all vector cores), for their tails and rings.
    count: about how many shapes to try, where there are more combinations.
    settings: chip, jobs, scheduler, timeout, results, progress.
    """
    domains = {name: _rising(values) for name, values in checked_space(function, space).items()}
    tiles = [positive(tile, "a tile") for tile in ([tiles] if isinstance(tiles, int) else tiles)]
    if positive(count, "count") > MOST_SHAPES:
        raise InputError(f"a sweep has at most {MOST_SHAPES:,} shapes, not {count:,}")
    with Runner(function, settings) as runner:
        cores = runner.chip.vector_cores if cores is None else positive(cores, "cores")
        chosen = {name: shapes.edges(v, tiles, cores) if isinstance(v, range) else v for name, v in domains.items()}
        trials = runner.run("sweeping", shapes.combine(chosen, count, seed), values=True, timing=False)
        groups = by_verdict(trials)
        if list(groups) == ["rejected"]:
            raise InputError(f"every shape was rejected, as with {trials[0].label}: {trials[0].reason}")
        failures = [
            _shrink(runner, domains, trials, verdict) for verdict in groups if verdict not in ("ok", "rejected")
        ]
    return Sweep(trials, failures, functools.partial(_command, function, settings.get("chip")))


def _rising(values: Sequence[Any]) -> Sequence[Any]:
    return values[::-1] if isinstance(values, range) and values.step < 0 else values


def _place(value: Any, values: Sequence[Any]) -> int:
    """By identity in a list, where 1 and True differ, and arrays have no equality."""
    return values.index(value) if isinstance(values, range) else [each is value for each in values].index(True)


def _shrink(runner: Runner, domains: Mapping[str, Sequence[Any]], trials: list[Trial], verdict: str) -> Trial:
    """A shape is the places of its values in their domains, which Hypothesis lowers while the verdict stays."""
    from hypothesis import HealthCheck, Verbosity, find, settings
    from hypothesis import strategies as st
    from hypothesis.errors import NoSuchExample

    known = {tuple(_place(trial.params[name], values) for name, values in domains.items()): trial for trial in trials}
    spent = 0

    def smallest() -> tuple[int, ...]:
        failing = (shape for shape, trial in known.items() if trial.verdict == verdict)
        return min(failing, key=lambda shape: (math.prod(place + 1 for place in shape), shape))

    def fails(shape: tuple[int, ...]) -> bool:
        nonlocal spent
        if shape not in known and spent < SHRINK_TRIALS:
            params = {name: values[place] for (name, values), place in zip(domains.items(), shape, strict=True)}
            [known[shape]] = runner.run("", [params], values=True, timing=False)
            spent += TIMEOUT_COST if known[shape].status == "timeout" else 1
            runner.progress("shrinking", len(known) - len(trials), None)
        return shape in known and known[shape].verdict == verdict

    # Hypothesis shrinks only what it has found itself, so most of each strategy leads to the known failure.
    places = (st.integers(0, 8 * place).map(functools.partial(min, place)) for place in smallest())
    quiet = settings(
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
        max_examples=SHRINK_TRIALS,
    )
    with suppress(NoSuchExample):
        find(st.tuples(*places), fails, settings=quiet, random=Random(0))
    return known[smallest()]


def _command(function: Function, chip: str | os.PathLike[str] | None, params: Params) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    name, file = getattr(function, "__qualname__", "FUNCTION"), inspect.getfile(inspect.unwrap(function))
    flags = [part for key, value in params.items() for part in ("--param", f"{key}={_spelled(value)}")]
    return shlex.join(
        ["npusim", "sweep", f"{os.path.relpath(file)}:{name}", *flags, *(["--chip", str(chip)] if chip else [])]
    )


def _spelled(value: Any) -> str:
    return value if isinstance(value, str) and value.isidentifier() else getattr(value, "__name__", repr(value))


def swept(space: Space, **options: Any) -> Callable[[Function], Function]:
    """Make a pytest test of a sweep. The test's other parameters are fixtures; `options` are those of `sweep`.

    It runs in pytest's own process, unless `jobs` or `scheduler` says otherwise.
    """

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def test(*instance: Any, **fixtures: Any) -> None:
            __tracebackhide__ = True
            where: dict[str, Any] = {} if options.get("scheduler") else {"jobs": 0}
            result = sweep(functools.partial(function, *instance, **fixtures), space, **where | options)
            if result.failures:
                raise AssertionError(str(result))

        others = [parameter for name, parameter in inspect.signature(function).parameters.items() if name not in space]
        test.__signature__ = inspect.Signature(others)  # type: ignore[attr-defined]
        test.unswept = function  # type: ignore[attr-defined]
        return test

    return decorate
