import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from command_line import run_npusim

from npusim import layouts

LENGTHS = [150, 0, 70]
WANT = np.random.default_rng(0).standard_normal((3, 4, 160, 32)).astype(np.float16)  # BNSD
SHAPES = {"BSH": "3,-1,128", "SBH": "-1,3,128", "BNSD": "3,4,-1,32", "TND": "-1,4,32"}


@pytest.fixture
def diff(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.save("want.npy", WANT)
    Path("lens.txt").write_text("150\n0\n70\n")
    return lambda arguments, status=1: run_npusim(capsys, f"diff {arguments}", status)


def stored(x, layout):
    """BNSD in another layout, worked out by hand. Its padding is NaN."""
    x = x.transpose(0, 2, 1, 3).copy()
    for batch, length in enumerate(LENGTHS):
        x[batch, length:] = np.nan
    if layout == "TND":
        return np.concatenate([rows[:length] for rows, length in zip(x, LENGTHS, strict=True)])
    bsh = x.reshape(3, 160, 128)
    return {"BSH": bsh, "SBH": bsh.transpose(1, 0, 2), "BNSD": x.transpose(0, 2, 1, 3)}[layout]


def planted(where, values):
    x = WANT.copy()
    x[where] = values
    return x


def wrong_tails():
    x = planted(np.s_[0, :, 128:], 0)
    x[2, :, 64:] = 0
    return x


FAULTS = {
    "none": (WANT, []),
    "tail": (
        wrong_tails(),
        [
            "batch 0, heads 0 to 3: rows 128 to 149",
            "batch 2, heads 0 to 3: rows 64 to 69",
            "pattern: a tile's tail: the last rows of the sequence, in its last tile of 32 or 64 rows",
            "pattern: every wrong value is 0, as if it was never written",
        ],
    ),
    "head": (
        planted(np.s_[:, 2], WANT[:, 2] + 1),
        [
            "batch 0, head 2: rows 0 to 149",
            "batch 2, head 2: rows 0 to 69",
            "pattern: one head: all of head 2, in every sequence",
        ],
    ),
    "row": (
        planted(np.s_[2, 1, 37], WANT[2, 1, 38]),
        ["batch 2, head 1: row 37", "pattern: a shift: the wrong values are those that belong 1 row later"],
    ),
}


@pytest.mark.parametrize("layout", SHAPES)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_placed_in_a_raw_dump_of_each_layout(diff, layout, fault):
    got, lines = FAULTS[fault]
    stored(got, layout).tofile("Attention.out.0")
    flags = f"--layout {layout} --shape {SHAPES[layout]} --dtype fp16 --want-layout BNSD --seq-lens lens.txt"
    printed = diff(f"Attention.out.0 want.npy {flags}", int(bool(lines))).splitlines()
    assert [line.strip() for line in printed[1:]] == lines
    assert f"{220 * 4 * 32:,} elements" in printed[0]


@pytest.mark.parametrize(
    ("got", "pattern"),
    [
        (
            planted(np.s_[1, :, 20:90], WANT[1, :, 17:87]),
            "belong 3 rows earlier",
        ),
        (planted(np.s_[0, 3, 9], np.roll(WANT[0, 3, 9], -2)), "wrong values are those that belong 2 columns later"),
        (planted(np.s_[:, 1], WANT[:, 3]), "belong 2 heads later"),
        (planted(np.s_[:, :, np.arange(160) % 32 > 28], 9), "a tile's tail: the last 3 rows of each tile of 32"),
        (planted(np.s_[1, :, 157:], 9), "a tail: the last 3 rows of the sequence"),
        (planted(np.s_[..., 24:], 9), "the tail of a row: the last 8 columns of 32"),
        (planted(np.s_[1], 9), "whole sequences: all of batch 1"),
        (WANT * 2, "nearly every row is wrong"),
        (planted(np.s_[1, 2, [3, 50, 61]], WANT[1, 2, [3, 50, 61]] + 0.5), None),
        (planted(np.s_[1, 2, 3, 4], 9), None),
    ],
)
def test_patterns(diff, got, pattern):
    np.save("got.npy", got)
    printed = diff("got.npy want.npy --layout BNSD")
    assert pattern in printed if pattern else "pattern" not in printed


def test_nan_fails_even_against_itself(diff):
    np.save("nan.npy", planted(np.s_[1, 2, 3, 4], np.nan))
    assert "batch 1, head 2: row 3\n  only in column 4" in diff("nan.npy nan.npy --layout BNSD --atol 1e9")


def test_the_bound_is_that_of_compare(diff):
    np.save("close.npy", (WANT.astype(np.float32) * 1.001).astype(np.float16))
    diff("close.npy want.npy", 0)
    diff("close.npy want.npy --atol 0 --rtol 0")


def test_other_formats_and_types(diff):
    matrix = WANT[0, 0, :20, :24]
    np.save("matrix.npy", matrix.astype(np.float32))
    fractals = layouts.convert(matrix.astype(ml_dtypes.bfloat16), "ND", "NZ")
    fractals[0, 1, 4:] = 7  # padding
    fractals.tofile("l1.dump")
    diff("l1.dump matrix.npy --from NZ --to ND --shape 20,24 --dtype bf16", 0)
    pool, table = layouts.to_paged(planted(np.s_[2, 0, 17], 9), "BNSD", page_size=16, seq_lens=LENGTHS)
    np.save("pool.npy", pool), np.save("table.npy", table)
    flags = "--layout paged --want-layout BNSD --page-table table.npy --cu-seq-lens 150,150,220"
    assert "batch 2, head 0: row 17\n" in diff(f"pool.npy want.npy {flags}")


def test_files_of_several_tensors_the_json_and_the_plot(diff):
    np.savez("got.npz", q=WANT, out=FAULTS["row"][0])
    np.savez("want.npz", q=WANT, out=WANT, extra=WANT)
    assert "only one file has extra" in diff("got.npz want.npz", 2)
    diff("got.npz want.npz --tensor q --want-tensor extra", 0)
    printed = diff("got.npz want.npz --layout BNSD --tensor q --tensor out --json d.json --plot d.svg")
    assert "q matches" in printed and "out DIFFERS" in printed
    out = json.loads(Path("d.json").read_text())["tensors"]["out"]
    assert out["places"] == [{"batch": [[2, 2]], "heads": [[1, 1]], "rows": [[37, 37]]}]
    assert [pattern["kind"] for pattern in out["patterns"]] == ["shift"]
    assert "Each element of batch 2, head 1" in Path("d.svg").read_text()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", b"\xef\xbb\xbf150, 0, 70\r\n"),
        ("a.json", b"[\n 150,\n 0,\n 70\n]"),
        ("savetxt", b"1.500000000000000000e+02\n0.000000000000000000e+00\n7.000000000000000000e+01\n"),
        ("a.bin:int64", np.array(LENGTHS, "<i8").tobytes()),
        ("a.npz:lens", None),
    ],
)
def test_lengths_in_a_file(diff, name, content):
    np.savez("a.npz", lens=LENGTHS, other=[1]) if content is None else Path(name.split(":")[0]).write_bytes(content)
    assert "all 28,160 elements" in diff(f"want.npy want.npy --layout BNSD --seq-lens {name}", 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("want.npy want.npy --layout BNSD --seq-lens lens.bin", "add their type: lens.bin:int32"),
        ("want.npy want.npy --layout BNSD --seq-lens table.csv", "line 1: put all the lengths on one line"),
        ("want.npy want.npy --layout BNSD --seq-lens gap.csv", "line 1: '' is no length"),
        ("want.npy want.npy --layout BNSD --seq-lens first.csv", "an empty cell before a number"),
        ("want.npy want.npy --layout BNSD --seq-lens 0,0,0", "no elements to compare"),
        ("want.npy want.npy --layout BNSD --seq-lens lens.txt --json lens.txt", "named twice"),
        ("want.npy want.npy --layout BNSD --want-layout BSND", "heads is 4"),
        ("want.npy want.npy --layout BNSD --want-layout NZ", "cannot compare BNSD with NZ"),
        ("want.npy want.npy --seq-lens 1,2,3", "does not apply to ND"),
        ("want.npy short.npy --layout BNSD", "3 sequences of 150 rows"),
        ("renamed want.npy --shape -1,32 --dtype fp16", "is a NumPy file"),
        ("lens.bin lens.bin --shape -1,2 --dtype int32", "no multiple"),
        ("lens.bin lens.bin --shape -1,-1 --dtype int32", "one -1"),
        ("lens.bin lens.bin --from TND --to NTD --shape 1,1,3 --dtype int32", "--want-shape"),
    ],
)
def test_bad_input(diff, arguments, message):
    np.array(LENGTHS, "<i4").tofile("lens.bin")
    np.save("short.npy", WANT[:, :, :150])
    Path("table.csv").write_text("0,150\n1,70\n")
    Path("first.csv").write_text(",150,70\n")
    Path("gap.csv").write_text("150,,70\n")
    Path("renamed").write_bytes(Path("want.npy").read_bytes())
    assert message in diff(arguments, 2)


def test_convert_and_attention_take_such_dumps_too(diff, capsys):
    packed = stored(WANT, "TND")
    packed.tofile("q.0"), packed[:, :2].tofile("kv")
    raw = "--shape -1,4,32 --dtype fp16 --seq-lens lens.txt"
    assert "as raw bytes" in run_npusim(capsys, f"convert q.0 q.1 --from TND --to NTD {raw}")
    assert Path("q.1").read_bytes() == packed.transpose(1, 0, 2).tobytes()
    assert "also an input" in run_npusim(capsys, f"convert q.0 kv --from TND --to NTD {raw} --cu-seq-lens kv:int32", 2)
    assert "out matches" in run_npusim(capsys, f"attention --q q.0 --k kv --v kv --kv-shape -1,2,32 {raw}")
