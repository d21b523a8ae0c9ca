"""A whole run as one offline HTML page.

Templates write all of its text, and escape it. The scripts only draw, from columns that they unpack when first needed.
"""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from npusim.errors import InputError
from npusim.files import replacing
from npusim.messages.findings import Finding
from npusim.runtime import Run
from npusim.runtime.verdict import Verdict
from npusim.viz.activity import Cores, choose_launch
from npusim.viz.report.launches import LaunchPage
from npusim.viz.report.templates import render

MOST_LAUNCHES, MOST_CORES = 1_000, 20_000  # that a page draws, over all launches; it only lists the others
MOST_RECORDS = 6_000_000  # that a page holds one by one
LEAST_COST = 4_000  # of a core, in records: so many take as long to pack as a core with none
OVERVIEW_STEPS, FEWEST_STEPS, MOST_STEPS = 500_000, 16, 1_600  # over all cores, and of one


def write_report(
    run: Run | Sequence[Run] | None,
    path: str | os.PathLike[str],
    *,
    launch: int | str | None = None,
    core: Cores = None,
    comparison: Mapping[str, Any] | None = None,
    verdict: Verdict | None = None,
    findings: Sequence[Finding] = (),
) -> None:
    """Write one HTML file that needs no network, of one launch or of several. With none, it holds only the verdict.

    launch, core: what it opens on. By default the first launch and block to fail, or else the largest and busiest.
    verdict: that of the whole program. By default it is the launches' own, with the `comparison`, which has "passed"
    and perhaps "max_abs_error".
    findings: those that belong to no launch.
    """
    runs = [run] if isinstance(run, Run) else list(run or ())
    if launch is not None and not runs:
        raise InputError(f"there is no launch {launch!r}: no kernel ran")
    first = choose_launch(runs, launch) if runs else 0
    pages, cores = dict[int, LaunchPage](), 0
    for number in _by_interest(runs, first)[:MOST_LAUNCHES]:
        if not pages or cores + len(runs[number]._stream.cores) <= MOST_CORES:
            pages[number] = LaunchPage(runs[number], core if number == first else None)
            cores += len(pages[number].names)
    _share_out_detail(list(pages.values()))
    verdict = verdict or Verdict.of(runs, comparison=comparison)
    steps = min(max(OVERVIEW_STEPS // max(cores, 1), FEWEST_STEPS), MOST_STEPS)
    limits = {"launches": MOST_LAUNCHES, "cores": MOST_CORES, "records": MOST_RECORDS, "steps": steps}
    text = render("page.html", runs=runs, pages=pages, first=first, verdict=verdict, findings=findings, limits=limits)
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="replace")


def _by_interest(runs: Sequence[Run], first: int) -> list[int]:
    """The launch that the page opens on, those that failed, one of each kernel, and then the rest."""
    earliest = {run.kernel: number for number, run in reversed(list(enumerate(runs)))}
    return sorted(range(len(runs)), key=lambda n: (n != first, not runs[n].errors, earliest[runs[n].kernel] != n))


def _share_out_detail(pages: list[LaunchPage]) -> None:
    """Decide which cores the page holds in full: first those that each launch opens on or finds at fault."""
    left = MOST_RECORDS
    wishes = [(page, core) for page in pages for core in page.telling_cores]
    wishes += [(page, core) for page in pages for core in range(len(page.names))]
    for page, core in wishes:
        if core not in page.detailed and (cost := max(len(page.balance.records[core]), LEAST_COST)) <= left:
            page.detailed.add(core)
            left -= cost
