import json
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from by_index import fractals, random_bits
from command_line import run_npusim
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from npusim import layouts
from npusim.errors import InputError

X = random_bits((2, 5, 3, 4), np.int16)
Y = X.transpose(0, 2, 1, 3)
PAIR = "--from bsnd --to Bnsd"


@pytest.fixture
def convert(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)
    np.savez_compressed("x.npz", x=X)
    save_file({"x": X}, "x.safetensors")
    X.tofile("x.bin")
    return lambda arguments, status=0: run_npusim(capsys, f"convert {arguments}", status)


READERS = {
    "npy": np.load,
    "npz": lambda path: dict(np.load(path))["x"],
    "safetensors": lambda path: load_file(path)["x"],
    "bin": lambda path: np.fromfile(path, np.int16).reshape(Y.shape),
}


@pytest.mark.parametrize("source", READERS)
@pytest.mark.parametrize("target", READERS)
def test_every_pair_of_file_kinds(convert, source, target):
    printed = convert(f"x.{source} y.{target} {PAIR} --shape 2x5x3x4 --dtype INT16")
    assert "BSND [2, 5, 3, 4] -> BNSD [2, 3, 5, 4], int16" in printed
    np.testing.assert_array_equal(READERS[target](f"y.{target}"), Y, strict=True)


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_types_that_numpy_lacks_pass_through_npy_and_safetensors(convert, name):
    torch = pytest.importorskip("torch")
    if name != "bfloat16":
        pytest.importorskip("safetensors", minversion="0.4.2")  # the first whose torch side writes float8
    from safetensors.torch import load_file, save_file

    x = torch.from_numpy(X.copy()).view(getattr(torch, name))
    save_file({"x": x}, "t.safetensors")
    convert(f"t.safetensors t.npy {PAIR}")
    assert "--dtype" in convert("t.npy u.safetensors --from BNSD --to BSND", 2)
    convert(f"t.npy u.safetensors --from BNSD --to BSND --dtype {name}")
    back = load_file("u.safetensors")["t"]
    assert back.dtype == x.dtype and np.array_equal(back.view(torch.int16), X)


def test_chosen_tensors_convert_and_the_rest_is_kept(convert):
    save_file({"flag": np.ones(3, bool), "q": X, "scale": np.array(0.5)}, "m.safetensors", {"model": "tiny"})
    assert "--tensor picks" in convert(f"m.safetensors o.safetensors {PAIR}", 2)
    assert "pick one of" in convert(f"m.safetensors o.npy {PAIR}", 2)
    convert(f"m.safetensors o.safetensors {PAIR} --tensor q")
    got = load_file("o.safetensors")
    assert np.array_equal(got["q"], Y) and got["scale"] == 0.5 and got["flag"].tolist() == [True] * 3
    assert safe_open("o.safetensors", "numpy").metadata() == {"model": "tiny"}
    assert np.array_equal(layouts.load("o.safetensors", "q"), Y)
    with pytest.raises(InputError, match="no tensor 'k'; it holds"):
        layouts.load("o.safetensors", "k")


def test_load_needs_the_type_that_npy_cannot_name(tmp_path):
    np.save(tmp_path / "q.npy", X.view(ml_dtypes.bfloat16))
    with pytest.raises(InputError, match="2-byte type"):
        layouts.load(tmp_path / "q.npy")
    q = layouts.load(tmp_path / "q.npy", "q", dtype="BF16")
    assert q.dtype == ml_dtypes.bfloat16 and q.tobytes() == X.tobytes()
    q[...] = 0
    assert np.load(tmp_path / "q.npy").tobytes() == X.tobytes()


@pytest.mark.parametrize("x", [np.asfortranarray(X), X.astype(">i4"), X[:, :0]])
def test_fortran_big_endian_and_empty_files(convert, x):
    np.save("f.npy", x)
    convert(f"f.npy y.npy {PAIR}")
    np.testing.assert_array_equal(np.load("y.npy"), x.transpose(0, 2, 1, 3), strict=True)


@pytest.mark.parametrize("flags", ["", "--dtype int16", "--simulate"])
@pytest.mark.parametrize("target", ["bin", "safetensors"])
def test_files_that_name_no_byte_order_are_little_endian(convert, target, flags):
    np.save("x.npy", X.astype(">i2"))
    convert(f"x.npy y.{target} {PAIR} {flags}")
    np.testing.assert_array_equal(READERS[target](f"y.{target}"), Y, strict=True)


def test_big_endian_bits_of_bfloat16(tmp_path):
    np.save(tmp_path / "x.npy", np.array([0x3F80, 0x4000], ">u2"))
    assert layouts.load(tmp_path / "x.npy", dtype="bf16").astype(np.float32).tolist() == [1, 2]


def test_fractals_in_raw_files(convert):
    convert("x.bin z.bin --from ND --to NZ --shape 3,40 --dtype fp16")
    assert Path("z.bin").read_bytes() == fractals(X.reshape(3, 40), "NZ", 16).tobytes()
    convert("z.bin y.bin --from NZ --to ND --shape 3,40 --dtype fp16")
    assert Path("y.bin").read_bytes() == X.tobytes()
    assert "ND [16, 48]" in convert("z.bin y.bin --from NZ --to ND --stored-shape 3,1,16,16 --dtype fp16")


@pytest.mark.parametrize(("dtype", "batch"), [("fp16", "3,2,1,1,16,16"), ("fp32", "3,2,2,1,16,8")])
def test_a_shape_that_may_be_the_fractals_own_is_asked_about(convert, dtype, batch):
    random_bits((3, 2, 16, 16), np.int16 if dtype == "fp16" else np.int32).tofile("z.bin")
    words = f"z.bin y.npy --from NZ --to ND --dtype {dtype}"
    assert f"add --stored-shape {batch}" in convert(f"{words} --shape 3,2,16,16", 2)
    assert "ND [3, 2, 16, 16]" in convert(f"{words} --shape 3,2,16,16 --stored-shape {batch}")
    assert "ND [32, 48]" in convert(f"{words} --stored-shape 3,2,16,16")


@pytest.mark.parametrize("layout", ["NZ", "ZZ", "ZN"])
@pytest.mark.parametrize("shape", [(30, 48), (32, 47), (32, 48)])
def test_what_may_be_padding_is_asked_about(convert, layout, shape):
    np.save("z.npy", layouts.convert(np.ones(shape, np.float16), "ND", layout))
    words = f"z.npy y.npy --from {layout} --to ND"
    if shape != (32, 48):
        assert "at most 32,48" in convert(words, 2)
        words += " --keep-padding"
    assert "ND [32, 48]" in convert(words)


def test_raw_int4_is_two_to_a_byte(convert):
    convert("x.bin z.bin --from ND --to ZN --shape 15,32 --dtype int4")
    raw = X.view(np.uint8).ravel()
    nibbles = fractals(np.stack([raw % 16, raw // 16], 1).reshape(15, 32), "ZN", 64)
    assert Path("z.bin").read_bytes() == (nibbles[::2] + 16 * nibbles[1::2]).tobytes()


def test_packing_paging_and_masks(convert):
    np.save("table.npy", [[3, 0], [2, -1]])
    convert("x.npy p.npy --from BSND --to paged --page-size 3 --page-table table.npy --seq-lens 5,2")
    assert np.array_equal(np.load("p.npy")[3], Y[0, :, :3])
    convert("p.npy t.npy --from paged --to TND --page-table table.npy --cu-seq-lens 5,7")
    assert np.array_equal(np.load("t.npy"), np.concatenate([X[0], X[1, :2]]))
    convert("x.bin m.npy --from bits --to additive --shape 30,64 --mask-dtype fp16")
    assert np.packbits(np.load("m.npy") == 0, bitorder="little").tobytes() == X.tobytes()


def test_the_input_is_replaced_only_on_request(convert):
    os.symlink("x.npy", "link.npy")
    os.link("x.npy", "hard.npy")
    for name in ("./x.npy", "link.npy", "hard.npy"):
        assert "--in-place" in convert(f"x.npy {name} {PAIR}", 2)
    assert np.array_equal(np.load("x.npy"), X)
    convert(f"x.npy x.npy {PAIR} --in-place")
    assert np.array_equal(np.load("x.npy"), Y)


@pytest.mark.parametrize("kind", ["npy", "npz", "safetensors"])
def test_a_file_cut_anywhere_gets_its_size(convert, kind):
    whole = Path(f"x.{kind}").read_bytes()
    for size in (0, 5, 20, len(whole) - 10):
        Path(f"cut.{kind}").write_bytes(whole[:size])
        left = size - 128 if kind == "npy" and size > 128 else size
        assert f"{left}" in convert(f"cut.{kind} y.npy {PAIR}", 2)


class Trap:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (f"x.bin old.npy {PAIR}", "--shape"),
        (f"x.bin old.npy {PAIR} --shape 2,5,3,5 --dtype fp16", "takes 300 bytes, but x.bin has 240"),
        (f"x.bin old.npy {PAIR} --shape 2,-5 --dtype fp16", "whole numbers"),
        (f"x.bin old.npy {PAIR} --shape 120 --dtype object", "unknown type"),
        (f"x.npy old.npy {PAIR} --dtype fp32", "never casts"),
        (f"x.npy old.npy {PAIR} --shape 2,3,5,4", "the file has (2, 5, 3, 4)"),
        (f"x.npy old.npy {PAIR} --page-size 4", "does not apply"),
        (f"x.npy old.npy {PAIR} --page-layout BSH", "does not apply"),
        ("x.npy old.npy --from BSND --to paged", "--page-size"),
        ("x.npy old.npy --from BSND --to TND --seq-lens 4,9", "running totals"),
        (f"pickle.npy old.npy {PAIR}", "never loaded"),
        (f"pickle.npz old.npy {PAIR}", "never loaded"),
        (f"two.npy old.npy {PAIR}", "several arrays"),
        ("x.bin old.npy --from bits --to int8 --shape 30,8", "packs into 30 bytes, but there are 240"),
        (f"absent.npy old.npy {PAIR}", "no such file"),
        (f"x.npy y.csv {PAIR}", "must end in"),
        (f"x.npy absent/y.npy {PAIR}", "no folder"),
        ("bias.npy old.npy --from additive --to ascend", "is a bias"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(convert, arguments, message):
    np.save("pickle.npy", np.array([Trap()]))
    np.savez("pickle.npz", x=np.array([Trap()]))
    Path("two.npy").write_bytes(2 * Path("x.npy").read_bytes())
    np.save("bias.npy", [0.5])
    Path("old.npy").write_text("old")
    before = sorted(os.listdir())
    error = convert(arguments, 2)
    assert message in error and error.count("\n") == 1
    assert sorted(os.listdir()) == before and Path("old.npy").read_text() == "old"


@pytest.mark.parametrize(("source", "target"), [("bin", "safetensors"), ("npz", "npz")])
def test_files_stream_with_progress(convert, source, target, monkeypatch):
    monkeypatch.setattr("npusim.cli.convert._PROGRESS_BYTES", 1)
    big = np.zeros((4, 1024, 32, 128), np.int16)
    big.tofile("big.bin") if source == "bin" else np.savez("big.npz", big)
    tracemalloc.start()
    convert(f"big.{source} y.{target} {PAIR} --shape 4,1024,32,128 --dtype int16")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < big.nbytes / 2


def test_nothing_slow_is_imported(convert):
    command = [sys.executable, "-X", "importtime", "-m", "npusim", "convert", "x.bin", "y.npy", *PAIR.split()]
    command += ["--shape", "2,5,3,4", "--dtype", "bf16"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "numpy" in imported
    assert not [name for name in ("numba", "torch", "matplotlib", "ml_dtypes") if name in imported.split()]


def test_simulate_converts_with_a_kernel_and_reports_it(convert):
    Y.tofile("y.bin")
    printed = convert("y.bin x2.bin --from BNSD --to BSND --shape 2,3,5,4 --dtype bf16 --simulate --json run.json")
    assert Path("x2.bin").read_bytes() == X.tobytes()
    [launch] = json.loads(Path("run.json").read_text())["launches"]
    assert launch["bytes_moved"]["UB->GM"] == X.nbytes
    assert launch["time_us"] > 0
    assert launch["peak_bytes"]["UB"] > 0
    assert "no findings" in printed


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--json run.json", "--json needs --simulate"),
        ("--simulate --timing-only", "computes no values"),
        ("--simulate --json y.npy", "named twice"),
    ],
)
def test_flags_of_the_simulator_are_checked(convert, flags, message):
    assert message in convert(f"x.npy y.npy {PAIR} {flags}", 2)
    assert not Path("y.npy").exists()
