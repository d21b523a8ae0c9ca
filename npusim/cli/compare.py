"""`npusim compare`: what changed between two runs, from the files that `--json` wrote."""

import json
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from pathlib import Path, PurePath
from typing import Annotated, Any, NamedTuple

from typer import Argument, Option, Typer

from npusim.errors import InputError
from npusim.viz.units import byte_size, duration

SCHEMA = 1
LEAST_US = 0.005  # a smaller change would print as none
Entry = dict[str, Any]
Pair = tuple[Entry, Entry]


class Change(NamedTuple):
    """One row. A figure is None on the side that lacks it."""

    before: float | None
    after: float | None
    what: str

    @property
    def size(self) -> float:
        """How much it grew."""
        return (self.after or 0) - (self.before or 0)


def compare(
    before: Annotated[Path, Argument(metavar="A.json", help="What --json wrote for one run.")],
    after: Annotated[Path, Argument(metavar="B.json", help="And for the run to compare with it.")],
    top: Annotated[int, Option(min=1, metavar="N", help="The most launches, and rows of a table, to show.")] = 8,
) -> None:
    """Show what changed between two runs: by launch, pipe, line and buffer."""
    a, b = _read(before), _read(after)
    try:
        text = "\n".join(_comparison(a, b, top))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"a launch in {before} or {after} is not as --json wrote it ({error!r})") from None
    print(f"A: {before}\nB: {after}\n{text}")


def _read(path: Path) -> Entry:
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON: {error}") from None
    if not isinstance(document, dict) or not isinstance(document.get("launches"), list):
        raise InputError(f"{path} has no launches: give a file from the --json of npusim run, attention or convert")
    if document.get("schema") != SCHEMA:
        raise InputError(f"{path} has schema {document.get('schema')!r}, and this npusim reads schema {SCHEMA}")
    return document


def _comparison(a: Entry, b: Entry, top: int) -> Iterator[str]:
    outcomes = [each.get("verdict", {}).get("outcome", "unknown") for each in (a, b)]
    yield f"verdict: {' -> '.join(dict.fromkeys(outcomes))}"
    olds, news = ([launch | {"number": i} for i, launch in enumerate(each["launches"])] for each in (a, b))
    pairs = _paired(olds, news, lambda launch: launch["kernel"], lambda launch: None)
    if len(pairs) > 1:
        times = [[launch["time_us"] for launch in each["launches"]] for each in (a, b)]
        before, after = (None if None in each else sum(each) for each in times)
        yield f"all launches ({len(times[0]):,} -> {len(times[1]):,}): {_times(before, after)}"
    changed = [(pair, rows) for pair in pairs if (rows := list(_launch(*pair, top))) or _differ(*pair)]
    changed.sort(key=lambda each: -abs(Change(each[0][0].get("time_us"), each[0][1].get("time_us"), "").size))
    for (old, new), rows in changed[:top]:
        number, kernel, chip = (_both(old, new, key) for key in ("number", "kernel", "chip"))
        alone = "" if old and new else f", only in {'A' if old else 'B'}"
        yield f"\nlaunch {number}, {kernel} on {chip}{alone}: {_times(old.get('time_us'), new.get('time_us'))}"
        yield from rows
    if len(changed) > top:
        yield f"\nand {len(changed) - top:,} more that changed less: see --top"
    if same := len(pairs) - len(changed):
        yield f"no change in {same:,} launch{'es' * (same > 1)}"
    if any(launch["time_us"] and "lines" not in launch for each in (a, b) for launch in each["launches"]):
        yield "a file from before npusim 0.3.0 has no causes, pipe times, lines or buffers to compare"


def _paired(old: list[Entry], new: list[Entry], *keys: Callable[[Entry], Hashable]) -> list[Pair]:
    """In order, by the first key; what is left, by the next. An entry with no partner gets an empty one."""
    pairs = []
    for key in keys:
        waiting, left = defaultdict[Hashable, deque[Entry]](deque), []
        for entry in new:
            waiting[key(entry)].append(entry)
        for entry in old:
            if partners := waiting[key(entry)]:
                pairs.append((entry, partners.popleft()))
            else:
                left.append(entry)
        free = {id(entry) for entries in waiting.values() for entry in entries}
        old, new = left, [entry for entry in new if id(entry) in free]
    return pairs + [(entry, {}) for entry in old] + [({}, entry) for entry in new]


def _differ(old: Entry, new: Entry) -> bool:
    return any(old.get(key) != new.get(key) for key in ("kernel", "chip", "time_us"))


def _both(old: Entry, new: Entry, key: str) -> str:
    return " -> ".join(dict.fromkeys(str(each[key]) for each in (old, new) if each))


def _times(before: float | None, after: float | None) -> str:
    times = " -> ".join("no time" if time is None else duration(time) for time in (before, after))
    return times + (f" ({after / before - 1:+.1%})" if before and after else "")


def _by_name(old: Entry, new: Entry) -> list[Change]:
    return [Change(old.get(name), new.get(name), name) for name in old | new]


def _causes(old: list[Entry], new: list[Entry]) -> list[Change]:
    pairs = _paired(old, new, lambda cause: cause["cause"])
    return [Change(a.get("saves_us"), b.get("saves_us"), f"{(b or a)['cause']} at {_place(a, b)}") for a, b in pairs]


def _lines(figure: str, old: list[Entry], new: list[Entry]) -> list[Change]:
    """An edit moves lines, so they are known by their text; and the edited ones by their place."""
    old, new = (sorted(each, key=lambda line: (line["file"], line["line"])) for each in (old, new))
    pairs = _paired(old, new, lambda line: (line["pipe"], line["source"]), lambda line: (line["pipe"], line["line"]))
    return [
        Change(a.get(figure), b.get(figure), f"{(b or a)['pipe']}  {_place(a, b)}  {(b or a)['source']}")
        for a, b in pairs
    ]


def _place(old: Entry, new: Entry) -> str:
    return f"{PurePath((new or old)['file']).name}:{_both(old, new, 'line')}"


def _buffers(old: list[Entry], new: list[Entry]) -> list[Change]:
    pairs = _paired(old, new, lambda buffer: (buffer["memory"], buffer["name"]))
    names = (f"{(b or a)['memory']} {(b or a)['name']} (x {_both(a, b, 'count')})" for a, b in pairs)
    return [Change(a.get("bytes"), b.get("bytes"), name) for (a, b), name in zip(pairs, names, strict=True)]


def _findings(old: list[Entry], new: list[Entry]) -> list[Change]:
    return _by_name(*(Counter(f"{each['severity']}[{each['kind']}]" for each in side) for side in (old, new)))


# A table's key in a launch, its title, how its rows are made, and how a figure is written.
TABLES: list[tuple[str, str, Callable[[Any, Any], list[Change]], Callable[[float], str]]] = [
    ("findings", "findings", _findings, "{:,}".format),
    ("diagnosis", "causes, by what mending them saves", _causes, duration),
    ("pipes_us", "pipes, busy", _by_name, duration),
    ("lines", "lines, busy", partial(_lines, "busy_us"), duration),
    ("lines", "lines, at which a pipe waits", partial(_lines, "stall_us"), duration),
    ("buffers", "buffers", _buffers, byte_size),
    ("peak_bytes", "peak memory", _by_name, byte_size),
    ("bytes_moved", "bytes moved", _by_name, byte_size),
    ("instructions", "instructions", _by_name, "{:,}".format),
]


def _launch(old: Entry, new: Entry, top: int) -> Iterator[str]:
    for key, title, compared, write in TABLES:
        rows = compared(old[key], new[key]) if key in old and key in new else []
        changes = [row for row in rows if abs(row.size) >= LEAST_US]
        if changes:
            yield f"  {title}"
        for row in sorted(changes, key=lambda row: -abs(row.size))[:top]:
            before, after = ("-" if figure is None else write(figure) for figure in row[:2])
            yield f"  {before:>12} -> {after:<12}{'+-'[row.size < 0] + write(abs(row.size)):>12}  {row.what}"
        if len(changes) > top:
            yield f"    and {len(changes) - top:,} more"


def register(app: Typer) -> None:
    """Add the command."""
    app.command()(compare)
