"""Pictures of a launch, and the numbers behind them. Names load on first use, since matplotlib is slow to import."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from npusim.viz.exports import write_csv, write_trace
    from npusim.viz.memories import Occupancy, State, occupancy
    from npusim.viz.notebook import notebook_html
    from npusim.viz.plots import plot
    from npusim.viz.report import write_report

__all__ = ["Occupancy", "State", "notebook_html", "occupancy", "plot", "write_csv", "write_report", "write_trace"]

_FILES = {
    "exports": ("write_csv", "write_trace"),
    "memories": ("Occupancy", "State", "occupancy"),
    "notebook": ("notebook_html",),
    "plots": ("plot",),
    "report": ("write_report",),
}


def __getattr__(name: str) -> Any:
    for file, names in _FILES.items():
        if name in names:
            return getattr(importlib.import_module(f"npusim.viz.{file}"), name)
    raise AttributeError(f"module 'npusim.viz' has no attribute {name!r}")
