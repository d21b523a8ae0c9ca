"""An export, compiled and run, gives the bytes and the instructions of its Python."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from command_line import run_npusim
from cpp import is_work, issued
from pyasc import pyasc_python

import npusim
from npusim import asc, export
from npusim.isa.records import Op
from npusim.kernels import flash_attention
from npusim.sandbox.scripts import run_script

EXAMPLES = Path(__file__).parents[2] / "examples"
pytestmark = pytest.mark.usefixtures("empty_folder")
PORTABLE = sorted({*EXAMPLES.glob("*.py")} - {EXAMPLES / "decoder.py"})  # pyasc cannot translate the norms' kernels


def instructions(run):
    """Without pyasc's reads of `ffts_addr` and the tiling, or the cleaning of the cache that then ends a core."""
    stream, records = run._stream, run._stream.records()
    passed = np.array([bool(view.id) and view.buffer.label in ("tiling", "ffts_addr") for view in stream.views])
    left_out = (records["op"] == Op.SCALAR_READ) & passed[records["src_view"]]
    left_out |= records["op"] == Op.MARK  # no instruction: it tells the plots where a tensor was made
    for core in np.unique(records["core"]):
        last = np.flatnonzero(records["core"] == core)[-2:]
        left_out[last] |= records["op"][last] == Op.CACHE_CLEAN
    listed = ~is_work(records)
    rows, left_out = issued(run), left_out[listed]
    return [rows[number] for number in np.argsort(records["core"][listed], kind="stable") if not left_out[number]]


def assert_alike(launch):
    export.write(launch, launch.run.kernel, pyasc_python())
    outcome = export.run_bundle(launch.run.kernel)
    assert outcome.comparison == {"passed": True, "max_abs_error": 0} and launch.results
    assert [str(finding) for finding in outcome.run.findings] == []
    assert instructions(outcome.run) == instructions(launch.run)


@pytest.mark.parametrize("path", PORTABLE, ids=lambda path: path.stem)
def test_each_example(path):
    pyasc_python()
    with export.recording() as launches, npusim.Device():
        run_script(str(path), [])
    for launch in {launch.run.kernel: launch for launch in launches}.values():
        assert_alike(launch)


@pytest.mark.parametrize(("dtype", "causal"), [(np.float16, True), (np.float32, False)])
def test_flash_attention(dtype, causal):
    q, k, v = np.random.default_rng(0).standard_normal((3, 1, 2, 200, 48)).astype(dtype)
    with export.recording() as launches:
        flash_attention(q, k, v, layout="BNSD", causal=causal)
    assert_alike(launches[-1])


@asc.jit
def scale(x: asc.GlobalAddress, z: asc.GlobalAddress, factor: float):
    x_gm, z_gm, tile = asc.GlobalTensor(), asc.GlobalTensor(), asc.LocalTensor(x.dtype, asc.TPosition.VECIN, 0, 64)
    x_gm.set_global_buffer(x)
    z_gm.set_global_buffer(z)
    asc.data_copy(tile, x_gm, 64)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.muls(tile, tile, factor, 64)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(z_gm, tile, 64)
    asc.printf(r"scaled by %f\n", factor)


def exported(folder, x, z):
    with export.recording() as launches, npusim.Device("Ascend910B4"):
        scale[1](x, z, 1.5)
    export.write(launches[0], folder, pyasc_python())
    return folder


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    x = np.arange(64, dtype=np.float32)
    return exported(tmp_path_factory.mktemp("export"), x, npusim.output(np.zeros_like(x)))


@pytest.fixture
def bundle(original):
    return Path(shutil.copytree(original, "exported/scale"))


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_the_command_runs_a_folder_or_all_below_it_on_their_chip(bundle, capsys):
    for folder in (bundle, bundle.parent):
        printed = run_npusim(capsys, f"run --json run.json {folder}")
        assert "scale on Ascend910B4" in printed and "scaled by 1.5" in printed and "matches the reference" in printed
        assert json.loads(Path("run.json").read_text())["comparison"]["passed"]
    assert "not checked" in run_npusim(capsys, f"run --timing-only {bundle}")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("Muls", "Adds", "`z` differs in 63 of 64 elements: [0] is 1.5, not 0.0"),
        ("v2_z)", "v1_x)", "error[unwritten-output]"),
    ],
)
def test_other_code_fails(bundle, capsys, old, new, words):
    edit(bundle / "scale.cpp", old, new)
    assert words in run_npusim(capsys, f"run {bundle}", status=1)


def test_a_tensor_that_python_left_alone_must_not_change(bundle):
    edit(bundle / "scale.cpp", "v2_z)", "v1_x)")
    with npusim.Device(keep_going=True):
        assert export.run_bundle(bundle).differences[0].startswith("`x` differs in 63 of 64")


def test_tensors_that_shared_memory_do_so_again():
    x = np.arange(72, dtype=np.float32)
    outcome = export.run_bundle(exported("shifted", x[:64], x[8:]))
    assert outcome.comparison["passed"]


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda folder: (folder / "input/x.bin").unlink(), "there is no file exported/scale/input/x.bin"),
        (lambda folder: (folder / "expected/z.bin").write_bytes(b"1"), "has 1 bytes, and launch.json says 256"),
        (lambda folder: edit(folder / "scale.cpp", "::Muls", "::Mulz"), "no member named 'Mulz'"),
        (lambda folder: edit(folder / "scale.cpp", "void scale", "void other"), "has no kernel scale"),
        (lambda folder: edit(folder / "launch.json", "AIV_ONLY", "ANY"), "launch.json is damaged"),
        (lambda folder: edit(folder / "launch.json", '"name": "z"', '"name": "3"'), "needs a name of its own"),
        (lambda folder: edit(folder / "launch.json", '"name": "z"', '"name": "x"'), "needs a name of its own"),
        (lambda folder: edit(folder / "launch.json", '"blocks": 1', '"blocks": 0'), "1 to 65,535 blocks"),
    ],
)
def test_a_damaged_folder_is_refused(bundle, capsys, spoil, words):
    spoil(bundle)
    assert words in run_npusim(capsys, f"run {bundle}", status=2)
