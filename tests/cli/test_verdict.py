"""One verdict: the terminal, the JSON, the page and the exit status tell the same, however a script goes wrong."""

import html
import json
import re
from pathlib import Path

import numpy as np
import pytest
from command_line import run_npusim

import npusim
from npusim import asc, kernels, viz

pytestmark = pytest.mark.usefixtures("empty_folder")
PROGRAM = """\
import contextlib, sys, threading, time
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import npusim
from npusim import asc

@asc.jit
def fill(z, parts: asc.ConstExpr[int], waits: asc.ConstExpr[bool]):
    z_gm, tile = asc.GlobalTensor(), asc.LocalTensor(asc.float32, asc.TPosition.VECOUT, 0, 8)
    z_gm.set_global_buffer(z)
    asc.duplicate(tile, 1.0, 8 // parts)
    if waits:
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(z_gm, tile, 8)  COMMENT

z = np.zeros(8, np.float32)
def launch(blocks=1, parts=1, waits=True):
    fill[blocks](z, parts, waits)
def quietly(**how):
    with contextlib.suppress(Exception):
        launch(**how)
"""
RACE = "has an error (race) at job.py:14"


@pytest.mark.parametrize(
    ("flags", "lines", "status", "outcome", "reason"),
    [
        ("", "launch()", 0, "passed", "no findings"),
        ("", "launch(); np.testing.assert_array_equal(z, 2)", 1, "failed", "job.py:22: AssertionError: Arrays are not"),
        ("", "launch(); sys.exit(3)", 3, "failed", "exited with status 3"),
        ("", "launch(); sys.exit('too slow')", 1, "failed", "job.py:22: too slow"),
        ("", "[][0]", 1, "failed", "job.py:22: IndexError"),
        ("", "launch(parts=0)", 1, "failed", "job.py:11: ZeroDivisionError"),
        ("", "quietly(parts=0); launch()", 1, "failed", "job.py:11: ZeroDivisionError"),
        ("--launch 0", "launch(); launch(waits=False)", 1, "failed", f"(launch 1) {RACE}"),
        ("", "quietly(waits=False); sys.exit(0)", 1, "failed", RACE),
        ("", "with npusim.Device(keep_going=True, on_run=id): launch(waits=False)", 1, "failed", RACE),
        ("", "launch(); launch(blocks=0)", 2, "failed", "job.py:18: a launch has 1 to"),
        ("", "launch(); quietly(blocks=0)", 1, "failed", "a launch was refused"),
        ("", "threading.Timer(0.2, launch, (1, 1, False)).start()", 1, "failed", RACE),
        ("", "pool = ThreadPoolExecutor(); pool.submit(launch, 0)", 1, "failed", "a launch was refused"),
        ("", "launch(); threading.Thread(target=lambda: 1 / 0).start()", 1, "failed", "ZeroDivisionError"),
        ("", "", 0, "not checked", "no kernel was launched"),
        ("--no-check", "launch()", 0, "not checked", "the checks were off"),
        ("", "launch()\nwith npusim.Device(check=False): launch()", 0, "not checked", "off in 1 of 2 launches"),
        ("--timing-only", "launch()", 0, "not checked", "no values were computed"),
        ("--timing-only", "launch(); assert z.all()", 1, "failed", "no values were computed"),
        ("--ignore race", "launch(waits=False)", 0, "not checked", "ignored (race)"),
        ("", "launch(waits=False)  # silenced", 0, "not checked", "ignored (race)"),
        ("", "launch()  # silenced", 0, "passed", "no findings"),
        ("--max-time-us 2", "launch()", 0, "passed", "within the budget of 2 us"),
        ("--max-time-us 1", "launch()", 1, "failed", "over the budget of 1 us"),
        ("--max-time-us 2", "launch(); launch()", 1, "failed", "2 launches took"),
        ("--max-time-us 9", "with npusim.Device(timing=False): launch()", 1, "failed", "fill was not timed"),
        ("--max-time-us 9", "", 1, "failed", "no kernel was launched, so the budget"),
    ],
)
@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_every_output_has_the_same_verdict(capsys, monkeypatch, flags, lines, status, outcome, reason):
    monkeypatch.setattr("npusim.sandbox.scripts.install", lambda: None)
    Path("job.py").write_text(PROGRAM.replace("COMMENT", "# npusim: ignore[race]" * ("silenced" in lines)) + lines)
    Path("a.html").write_text("an earlier run's page")
    printed = run_npusim(capsys, f"run --json a.json --report a.html {flags} job.py", status)
    verdict = json.loads(Path("a.json").read_text())["verdict"]
    banner = html.unescape(re.search('<p id="verdict".*?</p>', Path("a.html").read_text("utf-8"), re.DOTALL)[0])
    assert verdict["outcome"] == outcome and f" {outcome.capitalize()}:" in banner
    assert re.search(f"^{outcome}:", printed, re.MULTILINE)
    assert reason in printed and reason in banner
    assert outcome == "passed" or reason in " ".join(verdict["failures"] + verdict["unchecked"])
    assert len(verdict["failures"]) == (outcome == "failed")


@asc.jit
def crowded():
    pipe, queue = asc.TPipe(), asc.TQue(asc.TPosition.VECIN, 1)
    pipe.init_buffer(queue, 3, 80 << 10)


def test_a_memory_that_overflows_shows_what_it_held():
    with npusim.Device() as device, pytest.raises(npusim.KernelError):
        crowded[1]()
    assert viz.occupancy(device.runs[0]).reserved.max() == 160 << 10
    assert "Failed:</b> crowded has an error (capacity)" in device.runs[0]._repr_html_()


@pytest.mark.parametrize("budget", ["0", "-1", "nan", "inf"])
def test_a_budget_that_means_nothing_is_refused(capsys, budget):
    Path("job.py").write_text("")
    assert "a time budget is a number" in run_npusim(capsys, f"run --max-time-us {budget} job.py", 2)


def test_a_run_asserts_its_budget():
    with npusim.Device() as timed:
        kernels.softmax(np.zeros((8, 64), np.float16))
    with npusim.Device(timing=False) as untimed:
        kernels.softmax(np.zeros((8, 64), np.float16))
    run = timed.runs[0]
    run.assert_max_time_us(run.time_us)
    with pytest.raises(AssertionError, match=r"(?s)over the budget.*limited by"):
        run.assert_max_time_us(0.99 * run.time_us)
    with pytest.raises(AssertionError, match="was not timed"):
        untimed.runs[0].assert_max_time_us(1e9)


def test_a_device_remembers_a_refusal():
    with npusim.Device() as device, pytest.raises(npusim.InputError, match="too many"):
        crowded[1](np.zeros(8))
    assert device.verdict.outcome == "failed" and "cannot launch crowded" in str(device.verdict)


@asc.jit
def crowded_later():
    pipe, first, queue = asc.TPipe(), asc.TBuf(), asc.TQue(asc.TPosition.VECIN, 1)
    pipe.init_buffer(first, 1 << 10)
    first.get(asc.float32).set_value(0, 1.0)
    pipe.init_buffer(queue, 3, 80 << 10)


@pytest.mark.parametrize("timing", [True, False])
def test_buffers_that_come_after_the_last_instruction_are_shown(timing):
    with npusim.Device(timing=timing) as device, pytest.raises(npusim.KernelError):
        crowded_later[1]()
    assert viz.occupancy(device.runs[0]).reserved.max() == 161 << 10
