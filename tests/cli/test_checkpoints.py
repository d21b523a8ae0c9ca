"""`npusim convert` on files of many tensors."""

import os
import resource
import zipfile
from pathlib import Path

import numpy as np
import pytest
from by_index import fractals, random_bits
from command_line import in_process_of_its_own, run_npusim
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from npusim import layouts

THERE, BACK = "--from ND --to NZ", "--from NZ --to ND"
WEIGHTS = {
    "embed.weight": np.pad(random_bits((30, 16), np.int16), ((0, 2), (0, 0))),  # these zeros are no padding
    "up.weight": random_bits((20, 40), np.int16),
    "up.bias": random_bits((20,), np.int32),
    "norm.weight": random_bits((40,), np.int16),
    "conv.weight": random_bits((2, 3, 16, 16), np.int16),
    "steps[0]": np.array(7),
}


@pytest.fixture
def convert(empty_folder, capsys):
    save_file(WEIGHTS, "plain.safetensors", {"model": "tiny"})
    return lambda arguments, status=0: run_npusim(capsys, f"convert {arguments}", status)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def assert_whole(path):
    found = load_file(path)
    assert found.keys() == WEIGHTS.keys()
    for name, x in WEIGHTS.items():
        np.testing.assert_array_equal(found[name], x, strict=True)


@pytest.mark.parametrize("choice", ["", "--tensor *.weight", "--tensor up.* --tensor embed.weight"])
@pytest.mark.parametrize("kind", ["safetensors", "npz", "pt"])
def test_a_checkpoint_comes_back_whole(convert, kind, choice):
    if kind == "pt":
        pytest.importorskip("torch")
    convert(f"plain.safetensors nz.{kind} {THERE} {choice}")
    assert layouts.load(f"nz.{kind}", "up.weight").tobytes() == fractals(WEIGHTS["up.weight"], "NZ", 16).tobytes()
    assert layouts.load(f"nz.{kind}", "conv.weight").ndim == (4 if "up" in choice else 6)
    convert(f"nz.{kind} back.safetensors {BACK}")
    assert_whole("back.safetensors")
    assert safe_open("back.safetensors", "numpy").metadata() == ({"model": "tiny"} if kind == "safetensors" else None)


def test_it_may_go_and_come_back_in_parts(convert):
    for step in (f"{THERE} --tensor up.*", f"{THERE} --c0 32", f"{BACK} --tensor *.weight --simulate"):
        convert(f"plain.safetensors plain.safetensors --in-place {step}")
    assert_whole("plain.safetensors")


def test_the_stored_layout_is_held_against_the_command(convert):
    convert(f"plain.safetensors nz.safetensors {THERE}")
    assert "is in NZ, not in ZZ" in convert("nz.safetensors out.npz --from ZZ --to ND", 2)
    assert "is in NZ, not in ND" in convert(f"nz.safetensors out.npz {THERE} --tensor up.weight", 2)
    assert "no tensor 'down.*'" in convert(f"nz.safetensors out.npz {BACK} --tensor down.*", 2)
    assert "need 2 axes" in convert(f"plain.safetensors out.npz {THERE} --tensor up.bias", 2)


@pytest.mark.parametrize("kind", ["safetensors", "npz"])
def test_an_output_loses_none_of_its_tensors(convert, kind):
    np.save("q.npy", WEIGHTS["up.weight"])
    for _ in range(2):
        convert(f"plain.safetensors out.{kind} {THERE}")
    before = Path(f"out.{kind}").read_bytes()
    assert "would be lost" in convert(f"q.npy out.{kind} {THERE}", 2)
    assert Path(f"out.{kind}").read_bytes() == before


def test_the_type_of_a_tensor_that_is_only_kept_stays(convert):
    np.savez("in.npz", q=np.ones((2, 2), np.uint16), ids=np.ones(2, np.uint16))
    convert(f"in.npz out.safetensors {THERE} --tensor q --dtype bf16")
    assert [layouts.load("out.safetensors", name).dtype.name for name in ("q", "ids")] == ["bfloat16", "uint16"]


def test_notes_in_an_npz_file_stay_or_are_named(convert):
    np.savez("dump.npz", q=WEIGHTS["up.weight"], layout="ND", settings={"causal": True})
    with zipfile.ZipFile("dump.npz", "a") as archive:
        archive.writestr("README.txt", "from layer 3")
    assert layouts.load("dump.npz").shape == (20, 40)
    assert "not a tensor" in convert(f"dump.npz q.npy {THERE} --tensor layout", 2)
    assert "no tensor: layout, settings, README.txt" in convert(f"dump.npz out.safetensors {THERE}")
    convert(f"dump.npz dump.npz {THERE} --in-place")
    with np.load("dump.npz", allow_pickle=True) as dump:
        assert (dump["layout"], dump["settings"].item(), dump["README.txt"]) == (
            "ND",
            {"causal": True},
            b"from layer 3",
        )


@pytest.mark.parametrize(("source", "target"), [("safetensors", "npz"), ("npz", "safetensors")])
def test_more_tensors_than_open_files(convert, source, target):
    many = {f"layer{i}": np.full((1, 2), i) for i in range(400)}
    save_file(many, "in.safetensors")
    np.savez("in.npz", **many)
    words = f"convert in.{source} out.{target} {THERE}".split()
    printed = in_process_of_its_own(*words, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)))
    assert "and 380 more" in printed
    assert layouts.load(f"out.{target}", "layer399").sum() == 2 * 399


@pytest.mark.parametrize("zipped", [True, False])
def test_a_training_checkpoint_of_torch_keeps_its_form(convert, torch, zipped):
    model = torch.nn.Sequential(torch.nn.Linear(5, 3), torch.nn.BatchNorm1d(3)).bfloat16()
    saved = {"model": model.state_dict(), "epoch": 3, "tied": [model[0].bias.data] * 2, "note": None}
    torch.save(saved, "in.pt", _use_new_zipfile_serialization=zipped)
    assert "model.0.weight: ND [3, 5] -> NZ [1, 1, 16, 16], bfloat16" in convert(f"in.pt nz.pth {THERE}")
    convert(f"nz.pth back.pt {BACK}")
    back = torch.load("back.pt", weights_only=True)
    assert (back.pop("note"), saved.pop("note"), back["model"]._metadata) == (None, None, saved["model"]._metadata)
    torch.testing.assert_close(back, saved, rtol=0, atol=0)
    assert back["tied"][0].data_ptr() == back["tied"][1].data_ptr()


def test_a_tensor_alone_in_its_file_stays_alone(convert, torch):
    x = torch.randn(5, 3).T
    torch.save(x, "x.pt")
    for step in (THERE, BACK):
        convert(f"x.pt x.pt --in-place {step}")
    assert torch.equal(torch.load("x.pt"), x)


class Trap:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def test_a_bad_file_of_torch_runs_no_code_and_gets_one_line(convert, torch):
    torch.save({"w": torch.ones(2, 2), "trap": Trap()}, "trap.pt", pickle_protocol=2)
    torch.save({"w": torch.ones(2, 2)}, "whole.pt")
    Path("cut.pt").write_bytes(Path("whole.pt").read_bytes()[:-40])
    Path("empty.pt").touch()
    for name, message in (("trap", "never loaded"), ("cut", "cut short"), ("empty", "0 bytes")):
        error = convert(f"{name}.pt out.npz {THERE}", 2)
        assert message in error and error.count("\n") == 1
    assert not Path("unpickled").exists()
