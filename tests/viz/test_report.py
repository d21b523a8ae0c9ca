"""What the report says without its scripts."""

import html
import re

import numpy as np
import pytest
from cpp import compiled
from viz_kernels import LAUNCHES, launch_stream, launched

import npusim
from npusim import viz
from npusim.viz import report
from npusim.viz.report.launches import LaunchPage


def page_of(run, folder, **options):
    viz.write_report(run, folder / "report.html", **options)
    return (folder / "report.html").read_text(encoding="utf-8")


def words_of(run, folder, **options):
    page = re.sub(r"<(script|style)\b.*?</\1>", "", page_of(run, folder, **options), flags=re.DOTALL)
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


def test_sections(tmp_path):
    run = launch_stream(tiles=6, tile=2048)
    words, busy = words_of(run, tmp_path), run.diagnosis.pipes["vector V"]
    assert "Passed: no findings." in words and "limited by" in words
    assert "GM → UB 48 KiB 50%" in words and "asc.exp(z_local, x_local, tile) vector V 6 " in words
    assert f"vector V {busy:.0%} {1 - busy:.0%}" in words
    assert re.search(r"loaded\[1\] x_local viz_kernels.py:\d+ 0x2000 8 KiB 4%", words)
    assert not re.search(r"https?:|url\(|@import", page_of(run, tmp_path))


def test_uneven_cores(tmp_path):
    words = words_of(launched("stream", timing=False), tmp_path)
    assert "Instructions per source line" in words
    with npusim.Device(timing=False):
        words = words_of(launch_stream(tiles=2, cores=3), tmp_path)
    assert "3 of the chip's 48 vector cores: the busiest, vector core 0, works 1.50 times the mean; 1 core ran" in words


@pytest.mark.parametrize(
    ("name", "comparison", "verdict"),
    [
        ("racy", None, "Failed:</b> racy has an error (race) at viz_kernels.py:"),
        ("stuck", None, ", and stopped early;"),
        ("idle", None, "Not checked:</b> findings were ignored (portability)."),
        ("add", {"passed": False, "max_abs_error": 0.25}, "Failed:</b> the result does not match"),
    ],
)
def test_verdicts(tmp_path, name, comparison, verdict):
    assert verdict in page_of(launched(name), tmp_path, comparison=comparison)


def test_a_finding_comes_with_its_source_and_fix(tmp_path):
    run = launched("racy")
    page = html.unescape(page_of(run, tmp_path))
    marked = re.findall(r'<span class="here"><i>\d+</i> *(.*?)</span>', page)
    assert marked == ["asc.muls(tile, tile, 2.0, 64)  # too early", "asc.data_copy(tile, in_gm(x), 64)"]
    assert run.findings[0].fix in page


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("circle", r"cube cores 0 to 1 at viz_kernels.py:\d+ waiting for flag 1 vector cores 0 to 3 waiting too"),
        ("stuck", r"V at viz_kernels.py:\d+ waiting for MTE2_V id 0 MTE2 has no set left to run"),
        ("overfull", r"computed\[0\] 54.7 KiB computed\[1\] 54.7 KiB: 26.8 KiB too much UB holds 192 KiB"),
    ],
)
def test_diagrams_survive_a_saved_stream(tmp_path, name, pattern):
    run = launched(name, streams=tmp_path)
    with npusim.Device(keep_going=True):
        again = npusim.run_stream(run.stream_file)
    assert re.search(pattern, words_of(run, tmp_path)) and re.search(pattern, words_of(again, tmp_path))


def test_launches_past_the_limit_are_listed_and_failures_come_first(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "MOST_LAUNCHES", 2)
    page = page_of([launched(name) for name in ("add", "stream", "racy")], tmp_path, launch="stream")
    assert re.findall(r'data-launch="(\d)"', page) == ["1", "2"] and "launch 0" in page
    assert "Launch 1: stream" in page and "A page draws up to 2 launches" in page


@pytest.mark.parametrize("name", LAUNCHES)
def test_every_finding_is_marked_without_simulated_time_too(tmp_path, name):
    run = launched(name, timing=False)
    assert all(marked.marks for marked in LaunchPage(run, None).findings)
    assert ("Show on the timeline" in page_of(run, tmp_path)) == bool(run.findings)


def test_a_race_in_cpp(tmp_path):
    kernels = compiled("""
extern "C" __global__ __aicore__ void same_place(GM_ADDR z) {
    AscendC::GlobalTensor<float> out;
    out.SetGlobalBuffer((__gm__ float*)z);
    AscendC::LocalTensor<float> tile(AscendC::TPosition::VECOUT, 0, 64);
    AscendC::Duplicate(tile, (float)AscendC::GetBlockIdx(), 64);
    AscendC::PipeBarrier<PIPE_ALL>();
    AscendC::DataCopy(out, tile, 64);
}""")
    with npusim.Device(keep_going=True):
        run = kernels.same_place[2](np.zeros(64, np.float32))
    [marked] = LaunchPage(run, None).findings
    assert [(mark.core, mark.pipe, mark.kind) for mark in marked.marks] == [(1, 5, "ran"), (0, 5, "ran")]
    assert "AscendC::DataCopy(out, tile, 64); vector MTE3 2 " in words_of(run, tmp_path)
