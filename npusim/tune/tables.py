"""Trials as text and as CSV."""

import csv
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import IO, Any

from npusim.messages.phrases import counted
from npusim.tune.ranking import Ranking
from npusim.tune.trials import Trial
from npusim.viz.units import byte_size, duration

_HEADLINES = {
    "error[capacity]": "does not fit",
    "refused": "cannot be launched",
    "lost": "lost its process",
    "timeout": "never ended",
}


def _columns(trials: Sequence[Trial]) -> tuple[list[str], list[str]]:
    """The names of the parameters, and of the memories."""
    names = dict.fromkeys(name for trial in trials for name in trial.params)
    return list(names), list(dict.fromkeys(memory for trial in trials for memory in trial.peak_bytes))


def by_verdict(trials: Iterable[Trial]) -> dict[str, list[Trial]]:
    groups = defaultdict(list)
    for trial in trials:
        groups[trial.verdict].append(trial)
    return groups


def tuning_text(tuning: Ranking, rows: int) -> str:
    ranked, dropped = tuning.ranked, tuning.dropped
    lines = [
        f"{counted(len(tuning.trials), 'candidate')} on {tuning.chip}: {len(ranked):,} ranked, {len(dropped):,} dropped"
    ]
    if ranked:
        lines += ["", *_ranking(tuning, rows)]
    for verdict, group in by_verdict(dropped).items():
        lines += ["", f"{len(group):,} dropped: {_HEADLINES.get(verdict, verdict)}"]
        shown = group[: max(rows // 3, 1)]
        lines += [f"  {trial.label}: {trial.reason}" for trial in shown]
        lines += [f"  and {len(group) - len(shown):,} more"] * (len(group) > len(shown))
    if not ranked and dropped[0].details:
        lines += ["", f"with {dropped[0].label}:", textwrap.indent(dropped[0].details, "  ")]
    return "\n".join([*lines, "", *_conclusion(tuning)])


def _ranking(tuning: Ranking, rows: int) -> list[str]:
    ranked, front = tuning.ranked, tuning.trade_offs
    (names, memories), fastest = _columns(ranked), ranked[0].time_us or 1.0
    table = [["rank", *names, "time", "slower", *memories, ""]]
    for rank, trial in enumerate(ranked, 1):
        if rank <= rows or trial in front or trial is tuning.default:
            marks = ["default"] * (trial is tuning.default) + ["trade-off"] * (trial in front)
            marks += [counted(trial.warnings, "warning")] * bool(trial.warnings)
            time = trial.time_us or 0.0
            table.append(
                [
                    str(rank),
                    *(str(trial.params.get(name, "-")) for name in names),
                    *(duration(time), f"{time / fastest - 1:.1%}"),
                    *(byte_size(trial.peak_bytes.get(memory, 0)) for memory in memories),
                    ", ".join(marks),
                ]
            )
    widths = [max(map(len, column)) for column in zip(*table, strict=True)][:-1] + [0]
    return ["  ".join(map(str.rjust, row, widths)).rstrip() for row in table]


def _conclusion(tuning: Ranking) -> list[str]:
    best, default = tuning.best, tuning.default
    if best is None or best.time_us is None:
        return list(tuning.verdict.failures)
    headline = f"best: {best.label}, {duration(best.time_us)}"
    if default and default is not best and default.time_us and best.time_us:
        headline += f"; the defaults take {duration(default.time_us)}, {default.time_us / best.time_us:.2f} times that"
    lines = [headline, *[f"it matches the reference{': ' * bool(best.reason)}{best.reason}"] * best.compared]
    if best.unchecked:
        return [*lines, str(tuning.verdict)]
    uncompared = "it ran clean with values, but was not compared: the function returns no (result, expected)"
    return lines + [uncompared] * (not best.compared)


def write_csv(trials: Sequence[Trial], file: IO[str]) -> None:
    (names, memories), writer = _columns(trials), csv.writer(file)
    writer.writerow([*names, "status", "kind", "time_us", *(f"{memory}_bytes" for memory in memories), "reason"])
    for trial in trials:
        figures = [trial.time_us, *map(trial.peak_bytes.get, memories)]
        writer.writerow(map(_inert, [*map(trial.params.get, names), trial.status, trial.kind, *figures, trial.reason]))


def _inert(cell: Any) -> Any:
    """So that a spreadsheet does not take the user's text for a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
