"""Whole programs: the runtime's calls, the host's mistakes, and the command."""

import functools
import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from command_line import in_process_of_its_own, run_npusim

import npusim
from npusim.ascendc.build import Sources, build
from npusim.ascendc.host.serving import run_program
from npusim.ascendc.launchers import with_launchers
from npusim.runtime.launch_log import LaunchLog

SOURCE = Path(__file__).with_name("host_program.asc")


@functools.cache
def built():
    return build(with_launchers(Sources([SOURCE])), with_host=True)


def go(*arguments, **options):
    """The log of a run, and all of its findings."""
    log = LaunchLog()
    with npusim.Device(log=log, **options), suppress(npusim.KernelError):
        log.exit_status = run_program(built(), ["program", *arguments])
    return log, [*(finding for run in log.runs for finding in run.findings), *log.findings]


def line_of(mark):
    lines = SOURCE.read_text().splitlines()
    (number,) = (n for n, line in enumerate(lines, 1) if line.endswith(f"// {mark}") or f'{{"{mark}",' in line)
    return number


@pytest.mark.parametrize(
    ("way", "printed"),
    [
        ("clean", "2 510\n"),
        ("in-thread", "2 510\n"),
        ("by-name", "5 1275\n"),
        ("on-cpu", "4 1020\n"),
        ("streams", "6 1530\n"),
        ("cleared", "2 0\n"),
        ("part", ""),
        ("scratch", ""),
        ("rows", "1 0 3 0 5 0 "),
        ("floats", "2048 0.0999756 256 2052"),
        ("platform", "Ascend910B3 20 40 196352 131072 4 01"),
        ("speak", "before\nkernel 5\nafter\ndestructor 0\n"),
        ("exit-thread", ""),
    ],
)
def test_a_correct_program_has_no_finding(way, printed, capfd):
    log, findings = go(way, chip="Ascend910B3")
    assert (findings, log.exit_status, capfd.readouterr().out) == ([], 0, printed)


@pytest.mark.parametrize(
    ("way", "rule", "mark"),
    [
        ("no-sync", "race.unsynchronised", "fetch"),
        ("wrong-sync", "race.unsynchronised", "fetch"),
        ("streams-race", "race.unsynchronised", "second stream"),
        ("graph-race", "race.unsynchronised", "second stream"),
        ("early-free", "race.unsynchronised", None),
        ("early-read", "race.unsynchronised", None),
        ("early-write", "race.unsynchronised", None),
        ("timed-early", "argument.elapsed", "elapsed"),
        ("core", "unwritten-output.copied", "store"),
        ("half", "unwritten-output.copied", "store"),
        ("lone-tail", "unwritten-output.copied", "store"),
        ("tail", "unwritten-output.copied", "store"),
        ("scalars-core", "unwritten-output.copied", "store"),
        ("moved", "unwritten-output.copied", "store"),
        ("on-cpu-core", "unwritten-output.copied", "store"),
        ("nothing", "unwritten-output.copied", "fetch"),
        ("short-count", "undefined.output", "store"),
        ("on-cpu-input", "undefined.output", "store"),
        ("overrun", "global-overrun.copy", None),
        ("overrun-host", "global-overrun.copy", None),
        ("fill", "global-overrun.copy", None),
        ("limit", "global-overrun.limit", None),
        ("direction", "argument.direction", None),
        ("null", "argument.host-pointer", None),
        ("constant", "argument.host-pointer", None),
        ("freed-twice", "argument.freed-twice", None),
        ("freed-wrongly", "argument.free", None),
        ("freed-copy", "global-overrun.copy-of-freed", "fetch"),
        ("freed-kernel", "global-overrun.freed", "load"),
        ("freed-host", "global-overrun.host-freed", None),
        ("past-host", "global-overrun.host", None),
        ("device-pointer", "argument.device-pointer", None),
        ("called", "argument.not-launched", None),
        ("by-name-short", "argument.launcher", None),
        ("no-blocks", "argument.block-count", "launch"),
        ("dead-stream", "argument.handle", "launch"),
        *((way, "argument.host-crash", None) for way in ("crash", "crash-thread", "assert", "throw")),
    ],
)
def test_a_mistake_is_an_error_at_its_line(way, rule, mark):
    log, findings = go(way)
    assert [(f.severity, f.rule, f.file, f.line) for f in findings] == [
        ("error", rule, str(SOURCE), line_of(mark or way))
    ]
    assert log.verdict().status == 1


def test_a_forgotten_core_is_named_by_its_bytes():
    assert "256 B of the 1,024 B that the host takes from `z` are never written: bytes [768:1024]" in str(
        go("core")[1][0]
    )


@pytest.mark.parametrize(
    ("way", "rule", "printed"),
    [
        ("scalar", "unwritten-output.copied", "2 0\n"),
        ("one-core", "unwritten-output.copied", ""),
        ("scalars", "undefined.output", ""),
        ("on-cpu-mode", "argument.kernel-mode", "4 1020\n"),
    ],
)
def test_what_may_be_meant_is_a_warning(way, rule, printed, capfd):
    log, findings = go(way)
    assert [(finding.severity, finding.rule) for finding in findings] == [("warning", rule)]
    assert (log.verdict().outcome, capfd.readouterr().out) == ("passed", printed)


def test_a_graph_runs_only_when_executed_and_reads_fresh_data(capfd):
    log, findings = go("graph")
    lines = capfd.readouterr().out.splitlines()
    assert (findings, len(log.runs), lines[:3]) == ([], 4, ["0 0", "6 60", "6 120"])
    assert [task["stream"] for task in map(json.loads, lines[3:]) if task["name"] == "scaled"] == [0, 1]


def test_events_measure_simulated_time(capfd):
    log, _ = go("timed")
    assert float(capfd.readouterr().out) == pytest.approx(sum(run.time_us for run in log.runs), rel=1e-4)


def test_a_call_that_fails_returns_the_vendors_code(capfd):
    go("codes")
    assert capfd.readouterr().out == "100002 207001 100000 an allocation of 0 B fails"


def test_the_options_of_the_device_hold_for_the_host(capfd):
    log, findings = go("no-sync", "3", keep_going=True)
    assert (len(findings), log.exit_status, log.verdict().status) == (1, 3, 1)
    for options in ({"check": False}, {"ignore": ["unwritten-output"]}, {"values": False}):
        log, findings = go("core", **options)
        assert (findings, log.verdict().outcome) == ([], "not checked")
    assert go("crash", check=False, ignore=["argument"])[0].verdict().status == 1


def test_exit_runs_the_destructors_and_gives_its_status(capfd):
    log, _ = go("exit")
    assert (log.verdict().status, len(log.runs), capfd.readouterr().out) == (7, 1, "destructor 0\n")


def test_a_program_starts_afresh_and_leaves_no_descriptor(capfd):
    go("speak")
    capfd.readouterr()
    descriptors = len(os.listdir("/proc/self/fd"))
    go("rows")
    assert (capfd.readouterr().out, len(os.listdir("/proc/self/fd"))) == ("1 0 3 0 5 0 ", descriptors)


def test_the_command_writes_its_files_and_passes_the_status_on(capfd, empty_folder):
    run_npusim(capfd, f"run {SOURCE} --json out.json --save-streams saved -- clean 5", status=5)
    document = json.loads(Path("out.json").read_text())
    assert document["verdict"]["failures"] == ["the program exited with status 5"]
    assert [launch["kernel"] for launch in document["launches"]] == ["scaled"]
    run_npusim(capfd, f"run {next(Path('saved').iterdir())}")


def test_the_command_gives_a_verdict_when_malloc_aborts_with_its_lock_held(empty_folder):
    one_heap = os.environ | {"MALLOC_ARENA_MAX": "1"}
    printed = in_process_of_its_own("run", "--json", "out.json", SOURCE, "--", "heap", status=1, env=one_heap)
    assert "has broken its heap" in printed
    assert json.loads(Path("out.json").read_text())["verdict"]["outcome"] == "failed"


def test_the_command_outlives_an_abort(empty_folder):
    printed = in_process_of_its_own("run", "--json", "out.json", str(SOURCE), "--", "assert", status=1)
    assert "values.empty()" in printed
    assert "destructor" not in printed
    assert [finding["line"] for finding in json.loads(Path("out.json").read_text())["findings"]] == [line_of("assert")]


def test_ctrl_c_stops_a_host_that_never_calls():
    command = [sys.executable, "-m", "npusim", "run", str(SOURCE), "--", "spin"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "spinning\n"
            process.send_signal(signal.SIGINT)
            assert process.wait(20) == 130
        finally:
            process.kill()


def test_sources_headers_and_macros_come_together(capfd, empty_folder):
    Path("headers").mkdir()
    Path("headers/parts.h").write_text("int Part();\n")
    Path("main.cc").write_text('#include "parts.h"\nint main() { return Part() + ONE; }\n')
    Path("part.cpp").write_text("int Part() { return TEN; }\n")
    run_npusim(capfd, "run -Iheaders main.cc -D ONE part.cpp -DTEN=10", status=11)
    assert "part.cpp:1:" in run_npusim(capfd, "run --json out.json part.cpp", status=2)
    assert json.loads(Path("out.json").read_text())["verdict"]["outcome"] == "failed"
    assert "has no main" in run_npusim(capfd, "run -DTEN=10 part.cpp", status=2)
    assert "go after --" in run_npusim(capfd, "run part.cpp 128", status=2)
    assert "are for C++" in run_npusim(capfd, "run -DTEN script.py", status=2)


@pytest.mark.parametrize("way", ["unread", "read", "saved", "ignored"])
def test_an_unwritten_tail_is_meant_only_if_the_program_reads_up_to_it_and_no_further(way, capfd):
    _, (finding,) = go(f"tail-{way}")
    assert (finding.rule, finding.line) == ("unwritten-output.copied", line_of("takes a tail"))
    assert finding.severity == ("warning" if way == "unread" else "error")
    assert way != "unread" or capfd.readouterr().out == "65536"
