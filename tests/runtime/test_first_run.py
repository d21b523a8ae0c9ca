"""The process that compiles ahead."""

import subprocess
import sys

import pytest

from npusim.runtime import first_run


def test_it_runs_to_its_end():
    subprocess.run([sys.executable, "-m", first_run.__name__], check=True)
    assert first_run.has_cache("npusim.timing.events")


@pytest.mark.parametrize(("cached", "cores", "count"), [(False, 2, 1), (True, 2, 0), (False, 1, 0)])
def test_it_starts_only_where_it_helps_and_never_outlives_the_command(monkeypatch, cached, cores, count):
    started, start = [], subprocess.Popen

    def popen(*arguments, **options):
        started.append(start(*arguments, **options))
        return started[-1]

    monkeypatch.setattr(first_run, "has_cache", lambda module: cached)
    monkeypatch.setattr(first_run, "usable_cores", lambda: cores)
    monkeypatch.setattr(subprocess, "Popen", popen)
    with pytest.raises(ZeroDivisionError), first_run.compiling_ahead():
        _ = 1 / 0
    assert [process.poll() is not None for process in started] == [True] * count
