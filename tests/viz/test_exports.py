import csv
import json
from collections import Counter, defaultdict
from itertools import pairwise

import numpy as np
import pytest
from viz_kernels import launch_stream, launched

import npusim
from npusim import viz
from npusim.kernels import flash_attention
from npusim.viz import exports


@pytest.fixture(scope="module")
def mixed():
    q = npusim.placeholder((1, 2, 128, 64), np.float16)
    with npusim.Device(values=False, check=False) as device:
        flash_attention(q, q, q, layout="BNSD")
    return device.runs[-1]


def traced(run, folder, **options):
    """Events by phase, with the names of their process and thread."""
    viz.write_trace(run, folder / "trace.json", **options)
    events = json.loads((folder / "trace.json").read_text())["traceEvents"]
    names = {(event["pid"], event.get("tid")): event["args"]["name"] for event in events if event["ph"] == "M"}
    phases = defaultdict(list)
    for event in events:
        phases[event["ph"]].append(
            event | {"core": names[event["pid"], None], "pipe": names[event["pid"], event.get("tid")]}
        )
    return phases


def test_a_trace_has_each_instruction_with_its_line(tmp_path):
    run = launched("add")
    events = traced(run, tmp_path)
    work = sorted((e for e in events["X"] if e["name"] in ("copy", "add")), key=lambda event: event["ts"])
    assert [event["pipe"] for event in work] == ["MTE2", "MTE2", "VECTOR", "MTE3"]
    assert work[2]["args"]["code"].endswith("asc.add(total, left, right, 128)")
    assert work[2]["dur"] == pytest.approx(run.diagnosis.pipes["vector V"] * run.time_us, abs=0.002)
    arrows = [(source["pipe"], target["pipe"]) for source, target in zip(events["s"], events["f"], strict=True)]
    assert arrows == [("MTE2", "VECTOR"), ("VECTOR", "MTE3")]


def test_counters_follow_the_occupancy(tmp_path):
    counters = traced(launched("add", timing=False), tmp_path)["C"]
    live = [(event["ts"], event["args"]["bytes"]) for event in counters if event["name"] == "UB live"]
    assert live == [(0, 1024), (2, 1536), (3, 512), (4, 0)]
    assert {event["name"] for event in counters} == {"UB reserved", "UB live", "UB padding"}


def test_a_mixed_kernel_under_the_vendors_names(mixed, tmp_path):
    events, tracks = traced(mixed, tmp_path), defaultdict(list)
    for event in events["X"]:
        start = round(event["ts"] * 1000)
        tracks[event["core"], event["pipe"]].append((start, start + round(event["dur"] * 1000), event["name"]))
    assert {core for core, _ in tracks} >= {"core0.cubecore0", "core0.veccore0", "core0.veccore1", "core1.veccore0"}
    assert {pipe for _, pipe in tracks} == {"SCALAR", "VECTOR", "CUBE", "MTE1", "MTE2", "MTE3", "FIXP"}
    assert Counter(event["name"] for event in events["X"])["mmad"] == mixed.instructions["M"]
    for slices in tracks.values():  # a viewer drops slices that overlap
        assert all(before[0] < before[1] <= after[0] for before, after in pairwise(slices))

    def holder(event):
        time = round(event["ts"] * 1000)
        return next(name for start, end, name in tracks[event["core"], event["pipe"]] if start <= time < end)

    arrows = list(zip(events["s"], events["f"], strict=True))
    assert all(source["id"] == target["id"] and source["ts"] <= target["ts"] for source, target in arrows)
    assert all("set" in holder(source) and "wait" in holder(target) for source, target in arrows)
    assert any(source["core"] != target["core"] for source, target in arrows)


def test_a_huge_launch_is_traced_on_one_block(tmp_path, monkeypatch):
    run = launch_stream(tiles=4, cores=3)
    assert {event["core"] for event in traced(run, tmp_path, core=2)["X"]} == {"core2.veccore0"}
    monkeypatch.setattr(exports, "MOST_TRACED", 10)
    assert {event["core"] for event in traced(run, tmp_path)["X"]} == {"core0.veccore0"}


def test_source_lines_stay_text_in_a_trace(tmp_path):
    lines = [event["args"]["code"] for event in traced(launched("marked_up"), tmp_path)["X"]]
    assert any(line.endswith('# <img src=x onerror="window.hit=1"> 载入') for line in lines)


def test_csv_has_a_row_for_each_core(mixed, tmp_path):
    viz.write_csv(mixed, tmp_path / "pipes.csv")
    rows = list(csv.DictReader((tmp_path / "pipes.csv").read_text().splitlines()))
    assert [(row["block_id"], row["sub_block_id"]) for row in rows[:4]] == [
        ("0", "cube0"),
        ("0", "vector0"),
        ("0", "vector1"),
        ("1", "cube0"),
    ]
    cube, vector = rows[:2]
    assert float(cube["aic_cube_ratio"]) == pytest.approx(
        float(cube["aic_cube_time(us)"]) / float(cube["aic_time(us)"]), abs=1e-5
    )
    assert cube["aiv_vec_ratio"] == vector["aic_cube_ratio"] == "NA"
    # No cell holds an author's text, so none can be a formula.
    assert all(cell == "NA" or float(cell) >= 0 for row in rows for cell in list(row.values())[2:])


def test_csv_needs_simulated_time(tmp_path):
    with pytest.raises(npusim.InputError, match="add has no pipe times"):
        viz.write_csv(launched("add", timing=False), tmp_path / "pipes.csv")


def test_an_interrupted_trace_leaves_the_old_file(tmp_path, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(exports, "_arrows", interrupt)
    (tmp_path / "trace.json").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        viz.write_trace(launched("add"), tmp_path / "trace.json")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
