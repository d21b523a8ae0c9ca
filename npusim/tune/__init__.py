"""Tiling search and shape sweeps, in local processes or on a Dask cluster."""

from npusim.tune.journal import read_results
from npusim.tune.search import Tuning, tune
from npusim.tune.sweeps import Sweep, sweep, swept
from npusim.tune.trials import Trial

__all__ = ["Sweep", "Trial", "Tuning", "read_results", "sweep", "swept", "tune"]
