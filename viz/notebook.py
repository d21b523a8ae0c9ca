"""A launch as a still summary for a notebook."""

import base64

from npusim.runtime import Run
from npusim.viz.plots import plot
from npusim.viz.report.templates import render


def notebook_html(run: Run) -> str:
    """What Jupyter shows of a Run: its verdict, findings and occupancy plot, with no script."""
    picture = "data:image/png;base64," + base64.b64encode(plot(run)._repr_png_()).decode()
    return render("notebook.html", run=run, picture=picture)
