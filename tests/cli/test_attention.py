"""`npusim attention`, on case files, flags and tensor files."""

import csv
import json

import numpy as np
import pytest
from attention_calls import qkv
from command_line import run_npusim
from outside import SHARED, shared
from safetensors.numpy import save_file

from npusim import reference

CASES = sorted(path.stem for path in SHARED.glob("conformance/attention/*.npz")) or ["absent"]
SMALL = "--heads 2 --seq 24 --head-dim 16"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def attention(capsys, flags, status=0):
    """What the command printed, and its JSON."""
    printed = run_npusim(capsys, f"attention {flags} --json run.json", status)
    with open("run.json") as file:
        document = json.load(file)
    findings = [finding for launch in document["launches"] for finding in launch["findings"]]
    assert [finding for finding in findings if finding["severity"] != "note"] == []
    return printed, document


def write_case(layout="BSND", **arrays):
    q, k, v = qkv(np.random.default_rng(0), "BSND", [40, 40], [30, 30])
    params = {"schema": 1, "family": "ck", "args": {"layout": layout, "scale": 0.2}}
    np.savez("case.npz", **{"params": json.dumps(params), "in_q": q, "in_k": k, "in_v": v} | arrays)
    return reference.attention(q, k, v, layout="BSND", scale=0.2).astype(np.float32)


@pytest.mark.parametrize("name", CASES)
def test_conformance(capsys, name):
    path = shared(f"conformance/attention/{name}.npz")
    _, document = attention(capsys, f"--case {path} --output out.npz")
    assert document["comparison"]["passed"]
    with np.load(path) as case, np.load("out.npz") as results:
        for result, bounds in json.loads(str(case["params"]))["tol_kernel"].items():
            assert results[result].dtype == np.float32
            np.testing.assert_allclose(results[result].astype(float), case[f"exp_{result}"].astype(float), **bounds)


@pytest.mark.parametrize(
    "flags",
    [
        f"{SMALL} --batch 2 --kv-heads 1 --kv-seq 33 --dtype bfloat16 --layout sbh --causal --tile 16x16",
        f"{SMALL} --dtype fp32 --value-dim 40 --window 5 --mask --bias --soft-cap 3 --keep-prob 0.9",
        "--heads 2 --head-dim 16 --layout NTD_TND --seq-lens 5,0,9 --kv-seq-lens 7,3,0",
        f"{SMALL} --sparse-mode 0 --pre-tokens 4 --next-tokens 1 --pse-type 3 --sink",
        f"{SMALL} --sparse-mode 5 --prefix 9 --bias",
        f"{SMALL} --sparse-mode 6 --prefix 9 --layout TND",
        "--batch 2 --head-dim 16 --kv-seq 40 --page-size 16 --cache-dtype fp8 --beams --window 30",
        "--family xqa --head-dim 16 --seq 4 --kv-seq-lens 40,9 --cache-dtype int8 --mask",
        "--head-dim 16 --kv-heads 2 --page-size 16 --seq-lens 1,20,0 --kv-seq-lens 40,20,3 --causal --window 9 --sink",
        "--head-dim 32 --page-size 32 --kv-seq-lens 40,0 --cache-dtype int8 --layout BSH",
        "--mla --heads 4 --kv-seq 150",
        f"{SMALL} --rope-dim 16 --layout NTD_TND --causal",
        f"{SMALL} --family ck --bias --value-dim 40",
        f"{SMALL} --alibi --soft-cap 2 --window 9 --mask",
        f"{SMALL} --features 50",
    ],
)
def test_each_family_by_flags(capsys, flags):
    printed, document = attention(capsys, flags)
    assert "out matches the reference" in printed and document["comparison"]["passed"]
    _, timed = attention(capsys, f"{flags} --timing-only")
    assert timed["comparison"] is None
    assert [launch["time_us"] for launch in timed["launches"]] == [launch["time_us"] for launch in document["launches"]]


def test_the_tiling_and_the_rate_are_printed_and_the_tiling_can_be_given_back(capsys):
    flags = "--heads 3 --seq 100 --kv-seq 700 --head-dim 64 --value-dim 32 --causal --timing-only"
    printed, document = attention(capsys, flags)
    figures, time_us = document["attention"], document["launches"][0]["time_us"]
    assert figures["flops"] == 2 * 3 * sum(range(601, 701)) * (64 + 32)
    assert figures["tflops"] == pytest.approx(figures["flops"] / time_us / 1e6)
    assert figures["share_of_peak"] == pytest.approx(figures["tflops"] / (24 * 8192 * 1850e-6))
    assert f"{figures['tflops']:.3g} TFLOPS" in printed
    [tile] = [line.split()[1] for line in printed.splitlines() if line.startswith("tiling ")]
    assert tile.startswith("{rows}x{cols},".format(**figures["tiling"]))
    assert attention(capsys, f"{flags} --tile {tile}")[1]["attention"] == figures


@pytest.mark.parametrize(
    ("shape", "loading"),
    [("--heads 8", 0.8), ("--heads 32 --kv-heads 8", 0.8), ("--mla", 0.8), ("--heads 8 --kv-heads 1", 0.5)],
)
def test_decoding_one_long_sequence_keeps_the_cores_busy(capsys, shape, loading):
    """One head of keys is loaded in so short a time that the launch and the joining take a third of it."""
    attention(capsys, f"{shape} --kv-seq 32768 --page-size 128 --timing-only --no-check --csv cores.csv")
    with open("cores.csv", newline="") as file, open("run.json") as run:
        times = [float(row["aic_mte2_time(us)"]) for row in csv.DictReader(file) if row["sub_block_id"] == "cube0"]
        assert sum(times) >= loading * 24 * json.load(run)["launches"][0]["time_us"]
    assert sum(time > max(times) / 2 for time in times) >= 0.8 * 24


@pytest.mark.parametrize("files", ["--q q.npy --k k.npy --v v.npy", "--q t.safetensors --k k.npy --v t.safetensors"])
def test_tensors_from_files(capsys, files):
    tensors = dict(zip("qkv", qkv(np.random.default_rng(0), "BSH", [9], [20], 4, 2), strict=True))
    save_file(tensors, "t.safetensors")
    for name, tensor in tensors.items():
        np.save(name, tensor)
    attention(capsys, f"{files} --layout BSH --heads 4 --output out.npz")
    with np.load("out.npz") as results:
        reference.assert_close(results["out"], reference.attention(**tensors, layout="BSH", heads=4), rtol=2**-9)


def test_a_mismatch_says_where(capsys):
    expected = write_case()
    expected[1, 35, 0, 7] += 0.5
    write_case(exp_out=expected)
    printed, document = attention(capsys, "--case case.npz --tile 16x16", status=1)
    assert "batch 1, head 0, row 35, column 7, tile 2" in printed
    assert not document["comparison"]["passed"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--seq 0", "--seq"),
        ("--heads 3 --kv-heads 2", "cannot share"),
        ("--dtype int8", "float16"),
        ("--layout XYZ", "XYZ"),
        ("--tile big", "128x512"),
        ("--head-dim 1024 --dtype fp32 --tile 256x512", "choose a smaller one"),
        ("--batch 9999 --heads 64 --seq 99999", "--timing-only"),
        ("--family ck --causal", "takes no --causal"),
        ("--case absent.npz", "no such file"),
        ("--case case.npz --causal", "cannot be combined"),
        ("--case case.npz --output case.npz", "named twice"),
        ("--q q.npy", "q.npy"),
        ("--timing-only --output out.npz", "no values"),
    ],
)
def test_bad_input_gets_one_line(capsys, flags, cause):
    write_case()
    [line] = run_npusim(capsys, f"attention {flags}", status=2).splitlines()
    assert cause in line


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"params": "{"}, "cannot read the case"),
        ({"params": "{}"}, "family is missing"),
        ({"params": '{"family": "fusion", "args": {"prefix": 0}}'}, "prefix must be a list"),
        ({"in_extra": np.zeros(1)}, "no input in_extra"),
        ({"in_k": np.array([None])}, "cannot read the case"),
        ({"in_k": np.zeros(3, np.float16)}, "k has 4 axes"),
        ({"layout": "XYZ"}, "XYZ"),
    ],
)
def test_a_bad_case_gets_one_line(capsys, changes, cause):
    write_case(**changes)
    [line] = run_npusim(capsys, "attention --case case.npz", status=2).splitlines()
    assert cause in line


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--family xqa --seq 1000000", "mask of drafts"),
        ("--page-size 1 --kv-seq 2000000000", "page table"),
        ("--beams --batch 100000 --kv-seq 100000", "table of beams"),
        ("--alibi --heads 10000000000", "65,536 heads"),
        ("--seq 1 --features 100000000", "scale of wo"),
    ],
)
def test_absurd_sizes_are_refused_without_values_too(capsys, flags, words):
    assert words in run_npusim(capsys, f"attention {flags} --timing-only", 2)


def test_the_output_is_named_as_the_archive_that_it_is(capsys):
    assert "out.npz" in run_npusim(capsys, f"attention {SMALL} --output out.npy", 2)


@pytest.mark.parametrize("name", CASES)
def test_the_tolerance_of_a_case_lets_no_wrong_result_pass(name):
    case = reference.load_case(shared(f"conformance/attention/{name}.npz"))
    dtype = next(case.arguments[name].dtype for name in ("q", "query", "x") if name in case.arguments)
    for result, right in reference.reference_results(case).items():
        with np.errstate(over="ignore"):
            results = {"out": case.expected["out"].astype(dtype)}
            results[result] = (right * 1.03).astype(dtype if result == "out" else np.float32)
        assert not reference.judge(case, results)[result, "reference"]


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        (f"{SMALL} --kv-heads 1 --causal --layout SBH --keep-prob 0.8", {"dq", "dk", "dv"}),
        ("--heads 2 --head-dim 16 --layout TND --seq-lens 5,0,30 --sparse-mode 3 --sink", {"dq", "dk", "dv", "d_sink"}),
    ],
)
def test_backward(capsys, flags, names):
    printed = run_npusim(capsys, f"attention {flags} --backward --output out.npz --json run.json")
    assert all(f"{name} matches the reference" in printed for name in names)
    assert names | {"out", "d_out"} <= set(np.load("out.npz"))
    with open("run.json") as file:
        document = json.load(file)
    assert document["backward"]["flops"] == 2.5 * document["attention"]["flops"]
    assert 1 < document["backward"]["over_forward"] < 3


def test_backward_only_times_on_request_and_needs_a_family_with_a_gradient(capsys):
    assert "times the forward" in run_npusim(capsys, f"attention {SMALL} --backward --timing-only")
    assert "xqa has no gradient" in run_npusim(capsys, "attention --family xqa --backward", status=2)
