"""The options that `npusim run` and `npusim attention` share."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import viz_kernels
from command_line import run_npusim

from npusim.cli import terminal

EVERY_FILE = "--json a.json --plot a.png --report a.html --trace t.json --csv a.csv"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The script k.py launches the kernels that it is given, and executes any other word."""
    shutil.copy(viz_kernels.__file__, tmp_path / "k.py")
    monkeypatch.chdir(tmp_path)


def written():
    return sorted(path.name for path in Path().iterdir() if path.name != "k.py")


def document():
    return json.loads(Path("a.json").read_text(), parse_constant=pytest.fail)


def test_a_clean_run_closes_with_its_figures(capsys):
    printed = run_npusim(capsys, f"run --chip ascend910b3 --ignore portability {EVERY_FILE} k.py stream")
    assert written() == ["a.csv", "a.html", "a.json", "a.png", "t.json"]
    (launch,) = document()["launches"]
    assert document()["schema"] == 1
    assert (launch["kernel"], launch["chip"], launch["findings"]) == ("stream", "Ascend910B3", [])
    assert launch["instructions"] == {"MTE2": 6, "V": 6, "MTE3": 6}
    assert launch["peak_bytes"] == {"UB": 4 * 8192}
    assert f"stream on Ascend910B3, vector core 0: {launch['time_us']:.2f} us simulated, no findings\n" in printed
    for words in ("GM->UB 48 KiB", "UB 32 KiB (17%)", "limited by", "chip's bounds", "critical path", "wrote a.html"):
        assert words in printed


def test_an_error_is_printed_once_and_written(capsys):
    printed = run_npusim(capsys, f"run --ignore portability {EVERY_FILE} k.py racy add", status=1)
    assert printed.count("error[race]") == 1 and "Traceback" not in printed
    assert len(written()) == 5
    (launch,) = document()["launches"]
    (finding,) = launch["findings"]
    lines = Path("k.py").read_text().splitlines()
    assert (finding["kind"], finding["severity"], Path(finding["file"]).name) == ("race", "error", "k.py")
    assert lines[finding["line"] - 1].endswith("# too early")
    assert "data_copy" in lines[finding["related"][0]["line"] - 1]
    assert finding["message"] in printed and finding["fix"] in printed


def test_keep_going_runs_on_and_still_fails(capsys):
    printed = run_npusim(capsys, "run --keep-going --json a.json k.py racy racy add", status=1)
    assert [launch["kernel"] for launch in document()["launches"]] == ["racy", "racy", "add"]
    assert printed.count("error[race]") == 1


@pytest.mark.parametrize("option", ["--no-check", "--ignore race", "--ignore Event,RACE"])
def test_checks_can_be_left_out(capsys, option):
    printed = run_npusim(capsys, f"run --json a.json {option} k.py racy")
    assert "[race]" not in printed and printed.count("\nnot checked: ") == 1
    assert document()["verdict"]["outcome"] == "not checked"


def test_a_deadlock_is_drawn_as_far_as_it_got(capsys):
    printed = run_npusim(capsys, f"run {EVERY_FILE} k.py stuck", status=1)
    assert "stopped early" in printed and "no a.csv" in printed
    assert written() == ["a.html", "a.json", "a.png", "t.json"]
    assert document()["launches"][0]["time_us"] is None


@pytest.mark.parametrize(
    ("words", "status", "launches"),
    [
        ("add 1/0", 1, 1),
        ("1/0", 1, 0),
        ("add sys.exit(7)", 7, 1),
        ("racy sys.exit(7)", 1, 1),
        ("add npusim.Device('none')", 2, 1),
        ("npusim.Device('none')", 2, 0),
        ("__import__('os').chdir('..') add", 0, 1),
    ],
)
def test_json_is_written_however_the_script_ends(capsys, tmp_path, monkeypatch, words, status, launches):
    run_npusim(capsys, f"run --json a.json k.py {words}", status)
    monkeypatch.chdir(tmp_path)
    assert len(document()["launches"]) == launches


def test_ctrl_c_writes_nothing(capsys):
    Path("a.json").write_text("old")
    run_npusim(capsys, f"run {EVERY_FILE} k.py add __import__('signal').raise_signal(2)", status=130)
    assert (written(), Path("a.json").read_text()) == (["a.json"], "old")


def test_without_a_launch_there_is_no_picture(capsys):
    assert "no kernel ran, so there is no a.png" in run_npusim(capsys, "run --plot a.png k.py")
    assert written() == []


@pytest.mark.parametrize(
    ("option", "kernel"), [("", "stream"), ("--launch 0", "add"), ("--launch -1", "idle"), ("--launch add", "add")]
)
def test_one_of_many_launches_is_drawn(capsys, option, kernel):
    printed = run_npusim(capsys, f"run --trace t.json {option} k.py add stream add idle")
    assert json.loads(Path("t.json").read_text())["otherData"]["kernel"] == kernel
    assert "4 launches" in printed and "2 x add" in printed and printed.count("limited by") == 1


@pytest.mark.parametrize(
    ("option", "words"), [("--launch 3", "from 0 to 0, or one of add"), ("--core 9", "no block 9")]
)
def test_a_launch_or_core_that_is_not_there(capsys, option, words):
    assert words in run_npusim(capsys, f"run --json a.json --plot a.png {option} k.py add", status=2)
    assert written() == ["a.json"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--json missing/a.json", "there is no folder missing"),
        ("--report .", "it is a folder"),
        ("--plot a.jpg", "must end in one of .png, .svg, .pdf"),
        ("--json a.json --trace ./a.json", "a.json is named twice"),
        ("--report k.py", "k.py is named twice"),
        ("--chip Ascend999", "Ascend910B1"),
        ("--core gpu0", "names no core"),
        ("--ignore races", "unknown kind of finding 'races'"),
    ],
)
def test_bad_options_are_refused_before_the_run(capsys, options, words):
    printed = run_npusim(capsys, f"run {options} k.py print('started')", status=2)
    assert words in printed and printed.count("\n") == 1
    assert written() == [] and Path("k.py").read_text() == Path(viz_kernels.__file__).read_text()


def test_attention_adds_its_comparison(capsys):
    shape = "attention --heads 1 --seq 40 --head-dim 32 --json a.json"
    run_npusim(capsys, f"{shape} --report a.html")
    full = document()
    assert full["comparison"]["passed"] is True and 0 < full["comparison"]["max_abs_error"] < 0.01
    assert "the result matches the reference" in Path("a.html").read_text(encoding="utf-8")
    run_npusim(capsys, f"{shape} --timing-only")
    assert document()["comparison"] is None
    assert document()["launches"][0]["time_us"] == full["launches"][0]["time_us"]


def test_progress_shows_only_on_a_long_launch(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    for quiet, shown in ((3600, False), (0, True)):
        monkeypatch.setattr(terminal, "QUIET_SECONDS", quiet)
        screen = terminal.Terminal()
        screen.show_progress("[/k]", 1, 4, 12345)
        screen.end_launch([])
        assert ("[/k]: 1 of 4 cores done, 12,345 instructions" in capsys.readouterr().err) == shown


def test_the_options_load_nothing_heavy():
    code = "import sys, npusim.cli; print({'matplotlib', 'numba', 'jinja2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
