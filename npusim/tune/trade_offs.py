"""The plot of a search: simulated time against buffer use."""

from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from npusim.tune.ranking import Ranking
from npusim.tune.trials import Trial
from npusim.viz.units import duration

MOST_NAMED = 12


def _point(trial: Trial) -> tuple[float, float]:
    return trial.buffer_bytes / 1024, trial.time_us or 0.0


def draw(tuning: Ranking) -> Figure:
    figure = Figure((10, 6.5), layout="constrained")
    axes, ranked, front = figure.subplots(), tuning.ranked, tuning.trade_offs

    def mark(trials: list[Trial], label: str, **style: Any) -> None:
        if trials:
            axes.scatter(*zip(*map(_point, trials), strict=True), label=label, **style)

    mark(ranked, "candidate", s=22, color="#9aa5ad", alpha=0.7, linewidths=0)
    mark(front, "best trade-off", s=50, color="#0b6fb8", zorder=3)
    mark(
        [tuning.best] if tuning.best else [], "winner", s=260, marker="*", color="#f0a01e", edgecolors="black", zorder=4
    )
    if tuning.default and tuning.default.ok:
        mark([tuning.default], "default", s=150, marker="s", facecolors="none", edgecolors="#6b1340", lw=1.5, zorder=5)
    if front:
        axes.step(*zip(*map(_point, front), strict=True), where="pre", color="#0b6fb8", lw=1)
        if _point(ranked[-1])[1] > 4 * _point(ranked[0])[1] > 0:
            axes.set_yscale("log")
            axes.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
            axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, labelspacing=1)
    named = front[:: -(-len(front) // MOST_NAMED) or 1]
    for number, trial in enumerate(named, 1):
        axes.annotate(str(number), _point(trial), (-8, -13), textcoords="offset points", color="#0b6fb8", weight="bold")
    key = "\n".join(
        f"{i:>2}  {duration(_point(trial)[1]):>11}  {trial.label[:100]}" for i, trial in enumerate(named, 1)
    )
    figure.supxlabel(key, x=0.07, ha="left", ma="left", family="monospace", size=9, parse_math=False)
    axes.set(xlabel="on-chip buffers of a core, all memories together (KiB)", ylabel="simulated time (us)")
    axes.set_title(
        f"{len(ranked):,} of {len(tuning.trials):,} candidates on {tuning.chip}", loc="left", parse_math=False
    )
    axes.margins(0.07)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    return figure
