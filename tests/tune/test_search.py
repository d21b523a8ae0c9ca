"""`tune`, in this process, in workers and on Dask."""

import csv
import json
import runpy
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from command_line import in_process_of_its_own, run_npusim
from distributed import LocalCluster

import npusim
from npusim import asc
from npusim.kernels.binding import bind
from npusim.tune import tune

FILE = Path(__file__).with_name("scaling.py")
SCALING = runpy.run_path(str(FILE))
SPACE = {"tile": [64, 512, 4096, 65536], "buffers": [1, 2]}
pytestmark = pytest.mark.usefixtures("empty_folder")


def outcomes(tuning):
    return [(trial.params, trial.verdict, trial.time_us) for trial in tuning.trials]


def test_it_ranks_by_time_drops_what_does_not_fit_and_checks_the_best():
    tuning = tune(SCALING["run"], SPACE, jobs=0)
    assert [(trial.params["tile"], trial.verdict) for trial in tuning.dropped] == [(65536, "error[capacity]")] * 2
    times = [trial.time_us for trial in tuning.ranked]
    assert times == sorted(times) and times[0] < times[-1] / 5
    assert tuning.best.compared and tuning.best.params["tile"] == 4096
    with npusim.Device() as device:
        SCALING["run"](**tuning.best.params)
    assert device.runs[0].time_us == tuning.best.time_us


def test_a_fast_wrong_candidate_does_not_win():
    tuning = tune(SCALING["run"], {"tile": [120], "fault": ["tail", ""], "n": [48000], "cores": [3]}, jobs=0)
    assert tuning.best.params.get("fault", "") == ""


def test_the_default_candidate_has_the_pinned_shape():
    tuning = tune(SCALING["run"], {"n": 60000, "tile": [64, 128]}, jobs=0)
    assert [trial.params for trial in tuning.trials] == [
        {"n": 60000},
        {"n": 60000, "tile": 64},
        {"n": 60000, "tile": 128},
    ]
    assert tuning.default is tuning.trials[0]


@asc.jit
def skip_tiles(shown: asc.GlobalAddress, x: asc.GlobalAddress, tile: asc.ConstExpr[int]):
    flags, part = (asc.LocalTensor(asc.float32, asc.TPosition.VECIN, at, size) for at, size in [(0, 8), (32, tile)])
    asc.data_copy(flags, bind(shown), 8)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    if flags.get_value(0) == 1.0:
        asc.data_copy(part, bind(x), tile)


def steered_in_the_kernel(tile):
    skip_tiles[1](np.ones(8, np.float32), np.ones(tile, np.float32), tile)


def steered_on_the_host(tile):
    z, _ = SCALING["run"](n=512, tile=tile)
    return SCALING["run"](n=4000 if z[-1] == 1024 else 8, tile=tile)


def asserting(tile):
    np.testing.assert_array_equal(*SCALING["run"](n=512, tile=tile))


@pytest.mark.parametrize("function", [steered_in_the_kernel, steered_on_the_host, asserting])
def test_a_function_that_looks_at_values_gets_them(function):
    tuning = tune(function, {"tile": [64, 256]}, jobs=0)
    assert len(tuning.ranked) == 2
    for trial in tuning.ranked:
        with npusim.Device() as device:
            function(**trial.params)
        assert trial.time_us == sum(run.time_us for run in device.runs)


def test_a_winner_with_its_checks_off_is_not_checked():
    def careless(tile):
        with npusim.Device(check=False, timing=False):
            return SCALING["run"](tile=tile)

    tuning = tune(careless, {"tile": [64, 256]}, jobs=0)
    assert tuning.best.params == {"tile": 256} and not tuning.checked
    assert "not checked: the checks were off" in str(tuning)


def test_a_file_that_imports_asc_goes_to_other_processes():
    Path("job.py").write_text(FILE.read_text().replace("InputError, asc, output", "InputError, output\nimport asc"))
    assert "matches the reference" in in_process_of_its_own("tune", "job.py:run", "-p", "tile=256 512", "-j", "1")


def test_a_candidate_that_fails_hangs_or_dies_costs_only_itself():
    tuning = tune(SCALING["troubled"], {"trouble": ["rejects", "raises", "dies", "hangs", "none"]}, jobs=2, timeout=8)
    assert [trial.status for trial in tuning.trials] == ["rejected", "exception", "lost", "timeout", "ok"]


def test_a_stopped_job_resumes_from_its_results_file(empty_folder):
    def stop_at_two(stage, done, total):
        if done == 2:
            raise KeyboardInterrupt

    space = {"trouble": ["none"], "tile": [64, 128, 256, 512], "log": [str(empty_folder / "log")]}
    settings = {"jobs": 0, "results": "results.jsonl", "check_best": False}
    with pytest.raises(KeyboardInterrupt):
        tune(SCALING["troubled"], space, progress=stop_at_two, **settings)
    assert len(tune(SCALING["troubled"], space, **settings).ranked) == 4
    assert Path("log").read_text().split()[1::2] == ["64", "128", "256", "512"]
    with pytest.raises(npusim.InputError, match="another function, other data or another chip"):
        tune(SCALING["troubled"], space, chip="910B4", **settings)


def test_dask_gives_what_one_process_does_though_a_worker_stops(empty_folder):
    space = {"trouble": ["slow"], "tile": range(64, 1025, 64), "log": [str(log := empty_folder / "log")]}
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, processes=True, **options) as cluster:

        def stop_one():
            while not log.exists() or len(log.read_text().splitlines()) < 4:
                time.sleep(0.05)
            cluster.workers[0].process.process._process.kill()

        (stopper := threading.Thread(target=stop_one, daemon=True)).start()
        spread = tune(SCALING["troubled"], space, scheduler=cluster.scheduler_address)
        stopper.join()
    assert outcomes(spread) == outcomes(tune(SCALING["troubled"], space, jobs=0))


def test_the_command_writes_a_table_json_csv_and_a_plot():
    flags = "-p tile=64,4096,65536 -p buffers=1..2 --json t.json --csv t.csv --plot t.png"
    assert "does not fit" in in_process_of_its_own("tune", f"{FILE}:run", *flags.split())
    document = json.loads(Path("t.json").read_text())
    assert document["best"]["tile"] == 4096 and document["best_time_us"] < document["default_time_us"]
    assert len(list(csv.DictReader(Path("t.csv").read_text().splitlines()))) == len(document["candidates"]) == 7
    assert Path("t.png").read_bytes().startswith(b"\x89PNG")


def test_attention(capsys):
    flags = "--heads 2 --seq 96 --head-dim 32 -p ahead=1 -p kv_buffers=2 -p splits=1 -j 0 --json t.json"
    run_npusim(capsys, f"tune attention {flags}")
    document = json.loads(Path("t.json").read_text())
    assert document["best_compared"] and 0 < document["best_time_us"] <= document["default_time_us"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("absent.py:run -p a=1", "no file absent.py"),
        ("attention -p tiles=1", "no 'tiles'"),
        ("attention -p rows=1..", "FIRST..LAST"),
        ("attention --timeout 0", "timeout"),
        ("attention -p rows=16-64", "cannot read the value"),
    ],
)
def test_bad_usage(capsys, flags, words):
    assert words in run_npusim(capsys, f"tune {flags}", 2)
