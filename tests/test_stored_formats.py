"""Files that an earlier release saved still open."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from command_line import run_npusim

import npusim
from npusim import chips
from npusim.export import read_manifest

SAMPLES = Path(__file__).parent / "samples" / "0.1.0"
pytestmark = pytest.mark.usefixtures("empty_folder")


def test_a_chip_file_keeps_its_figures():
    chip = chips.load(SAMPLES / "chip.toml")
    assert (chip.cube_cores, chip.memory["UB"], chip.timing["vector"]["instructions"]["exp"]) == (
        20,
        196608,
        (4, 2, 25),
    )


def test_a_chip_file_gets_the_figures_that_were_added_since(monkeypatch):
    today = chips._built_in(chips.DEFAULT)
    later = today | {"memory": today["memory"] | {"SSBUF": 3072}, "links": {"latency": 9}}
    monkeypatch.setattr(chips, "_built_in", lambda name: later)
    chip = chips.load(SAMPLES / "chip.toml")
    assert (chip.cube_cores, chip.memory["SSBUF"], chip.timing["links"]) == (20, 3072, {"latency": 9})


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("schema = 1", "schema = 2"), "upgrade npusim"),
        (("\nmhz =", "\nmhz\xa0="), r"'mhz\xa0= 1800'"),
        (("memory.UB", "# memory.UB"), "memory.UB is missing"),
        (("\nmhz", "\n# mhz"), "mhz is missing"),
    ],
)
def test_a_chip_file_that_cannot_be_understood_is_refused(capsys, edit, message):
    Path("mine.toml").write_text(run_npusim(capsys, "chips 910B2").replace(*edit), encoding="utf-8")
    assert message in run_npusim(capsys, "chips mine.toml", 2)


def test_a_chips_figures_cannot_be_changed():
    chip = npusim.Device().chip
    assert pickle.loads(pickle.dumps(chip)) == chip
    for table, key in ((chip.memory, "UB"), (chip.timing, "gm"), (chip.timing["vector"]["instructions"]["exp"], 0)):
        with pytest.raises(TypeError):
            table[key] = 1
    with pytest.raises(TypeError, match="read-only"):
        chip.timing["launch"].update(overhead_us=100)


def test_an_exported_launch_opens():
    manifest = read_manifest(SAMPLES / "double")
    assert (manifest["schema"], manifest["kernel"], manifest["blocks"]) == (1, "double", 1)
    x, z, n, *_ = manifest["arguments"]
    given, expected = (np.fromfile(SAMPLES / "double" / file, x["dtype"]) for file in (x["input"], z["expected"]))
    assert expected.tolist() == (2 * given).tolist() == list(range(0, 2 * n["value"], 2))


@pytest.mark.parametrize(("change", "message"), [({"schema": 2}, "upgrade npusim"), ({"blocks": None}, "blocks")])
def test_a_launch_that_cannot_be_understood_is_refused(change, message):
    Path("launch.json").write_text(json.dumps(read_manifest(SAMPLES / "double") | change))
    with pytest.raises(npusim.InputError, match=message):
        read_manifest(".")


@pytest.mark.parametrize("kind", ["npy", "npz", "safetensors", "bin"])
def test_converted_tensors_come_back(capsys, kind):
    shutil.copy(SAMPLES / f"nz.{kind}", ".")
    run_npusim(capsys, f"convert nz.{kind} w.npy --from NZ --to ND --shape 3,20 --dtype fp16")
    assert np.load("w.npy").tolist() == np.arange(1, 61).reshape(3, 20).tolist()
