"""One launch's part of the report: its text, and the figures that the scripts draw."""

from collections import Counter
from functools import cached_property
from typing import Any

import numpy as np

from npusim.isa.machine import Pipe
from npusim.isa.stream import Location
from npusim.messages.diagnosis import Cause
from npusim.runtime import Run
from npusim.timing.profile import CUBE_COLUMNS, NOWHERE, VECTOR_COLUMNS, LineTime
from npusim.viz import raster
from npusim.viz.activity import Cores, choose_cores
from npusim.viz.report.balance import Balance
from npusim.viz.report.cores import CorePage
from npusim.viz.report.marks import Marked
from npusim.viz.report.packing import pack
from npusim.viz.report.templates import place, render
from npusim.viz.scene import subtitle

MOST_SHOWN = 4  # cores of one finding that are drawn in full
MOST_LISTED = 1024  # cores in a table
LABEL_HEIGHT = 13  # pixels


class LaunchPage:
    """`detailed` is to be filled with the cores whose every instruction the page holds."""

    def __init__(self, run: Run, core: Cores) -> None:
        self.run, self.names, self.sites = run, run._stream.cores, run._stream.sites
        self.timed, self.subtitle, self.balance = run._timeline is not None, subtitle(run), Balance(run)
        self.findings = [Marked(finding, self.balance) for finding in run.findings]
        self.detailed: set[int] = set()
        self.opens_on = next(
            (at for at, marked in enumerate(self.findings) if marked.finding.severity == "error"), None
        )
        at_fault = [] if self.opens_on is None or core is not None else self.cores_of(self.findings[self.opens_on])
        self.shown = at_fault if len(at_fault) > 1 else choose_cores(run, core)
        self._lines: dict[tuple[str, int], tuple[int, Location]] = {}
        self.chains = [[self.line(location) for location in site.locations] for site in self.sites]
        """By site: the numbers of its line and of its callers'."""

    def line(self, location: Location) -> int:
        """The number by which the page knows a source line."""
        return self._lines.setdefault((location.file, location.line), (len(self._lines), location))[0]

    def lines_of(self, cause: Cause) -> list[Location]:
        """Those that it asks to change."""
        return [Location(cause.file, cause.line, cause.source), *cause.related]

    def cores_of(self, marked: Marked) -> list[int]:
        """Those to show for a finding: both sides of a race, the first to wait and whom it awaits, or all."""
        first = [link for link in marked.links if link[0] == marked.links[0][0]]
        marks = [marked.marks[end] for link in first for end in link] or marked.marks
        return sorted(list(dict.fromkeys(mark.core for mark in marks))[:MOST_SHOWN])

    @property
    def telling_cores(self) -> list[int]:
        """Those that it opens on, and those of its findings."""
        return [*self.shown, *(core for marked in self.findings for core in self.cores_of(marked))]

    @property
    def row_height(self) -> float:
        """Of a core among all the others, in pixels."""
        return min(26.0, 720 // len(self.names) or 720 / len(self.names))

    @property
    def labelled(self) -> list[tuple[int, int]]:
        """The row and number of the cores that have room for their names."""
        return list(enumerate(self.balance.order))[:: int(-(-LABEL_HEIGHT // self.row_height))]

    @property
    def line_times(self) -> list[LineTime]:
        """Every line on every pipe, the dearest first. A launch with no diagnosis has only their counts."""
        if diagnosis := self.run.diagnosis:
            return sorted(diagnosis.lines, key=lambda line: (-line.critical_us, -line.busy_us))
        counts = Counter[tuple[Location, str, bool]]()
        for name, activity in zip(self.names, self.balance.activities, strict=True):
            keys = (activity.site.astype(int) * len(Pipe) + activity.pipe)[activity.is_instruction]
            for key, count in zip(*(each.tolist() for each in np.unique(keys, return_counts=True)), strict=True):
                site, pipe = divmod(key, len(Pipe))
                counts[next(iter(self.sites[site].locations), NOWHERE), Pipe(pipe).name, name.cube] += count
        return [LineTime(*key, count, 0, 0, 0, 0, 0) for key, count in counts.most_common()]

    @cached_property
    def findings_at(self) -> dict[int, list[int]]:
        """By line: the findings that name it."""
        found: dict[int, list[int]] = {}
        for at, marked in enumerate(self.findings):
            for line in {line for mention, _ in marked.finding._mentions for line in self.chains[mention.site]}:
                found.setdefault(line, []).append(at)
        return found

    def core_tables(self) -> list[tuple[list[Pipe], list[tuple[int, list[float]]]]]:
        """For each kind of core: its pipes, and for each core the microseconds for which they are busy."""
        rows, tables = self.run.diagnosis.pipe_rows() if self.run.diagnosis else [], []
        for cube, kind, columns in ((True, "aic", CUBE_COLUMNS), (False, "aiv", VECTOR_COLUMNS)):
            cores = [core for core, name in enumerate(self.names) if name.cube == cube][:MOST_LISTED]
            keys = [f"{kind}_{column}_time(us)" for column in columns.values() if rows]
            busy: list[Any] = [(core, [rows[core][key] for key in keys]) for core in cores]
            tables += [(list(columns)[: len(keys)], busy)] * bool(cores)
        return tables

    def html(self, number: int, limits: dict[str, int], opened: bool = False) -> str:
        """If the page is `opened` on this launch, its cores' panels stand in the text, and need no script."""
        panels = [self._core(core).html for core in self.shown if opened and core in self.detailed]
        return render("launch.html", page=self, run=self.run, number=number, limits=limits, panels=panels)

    def _core(self, core: int) -> CorePage:
        pipes = {mark.pipe for marked in self.findings for mark in marked.marks if mark.core == core}
        return CorePage(self.balance, core, pipes, self.line)

    def data(self, number: int, limits: dict[str, int], opened: bool) -> dict[str, Any]:
        """What report.js needs of the launch, and of each core."""
        balance, html = self.balance, None if opened else self.html(number, limits)
        cores = [self._core(core).packed() if core in self.detailed else None for core in range(len(self.names))]
        first_core = np.full(len(self.sites), -1)
        for core in [*sorted(self.detailed, reverse=True), *self.shown]:
            activity = balance.activities[core]
            first_core[activity.site[activity.is_instruction | activity.is_wait]] = core
        launch = {
            **{
                "html": html,
                "timed": self.timed,
                "window": balance.window,
                "shown": self.shown,
                "opensOn": self.opens_on,
            },
            "pipes": [{"name": pipe.name, "state": raster.PIPE_STATES.get(pipe, 0)} for pipe in Pipe],
            "cores": [
                {"name": str(name), "cube": name.cube, "block": name.block, **load._asdict()}
                for name, load in zip(self.names, balance.loads, strict=True)
            ],
            **{"order": balance.order, "stripes": balance.stripes, "steps": limits["steps"]},
            "overview": np.concatenate(balance.overview(limits["steps"])),
            "lines": [[place(location), location.source] for _, location in self._lines.values()],
            **{"chains": self.chains, "coreOfSite": first_core, "findingsAt": self.findings_at},
            "findings": [self._finding(marked) for marked in self.findings],
        }
        return {"launch": pack(launch), "cores": cores}

    def _finding(self, marked: Marked) -> dict[str, Any]:
        finding = marked.finding
        return {
            **{"severity": finding.severity, "kind": finding.kind, "headline": finding.message.partition("\n")[0]},
            "mentions": [{"site": mention.site, "note": note} for mention, note in finding._mentions],
            **{"marks": [mark._asdict() for mark in marked.marks], "links": marked.links},
            "cores": self.cores_of(marked),
        }
