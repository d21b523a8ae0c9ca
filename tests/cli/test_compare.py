"""`npusim compare`, on the steps of the manual's worked example."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from command_line import run_npusim

import npusim
from npusim import kernels
from npusim.cli.session import json_text

pytestmark = pytest.mark.usefixtures("empty_folder")
ROOT = Path(__file__).parents[2]


def test_the_worked_example_goes_as_the_manual_says(capsys):
    table = (ROOT / "docs/advice.md").read_text().split("| Mends |")[1].split("\n\n")[0].splitlines()[2:]
    for step, row in enumerate(table):
        mends, time, advice, promise = (cell.strip(" `").replace(",", "") for cell in row.split("|")[1:5])
        printed = run_npusim(capsys, f"run --json {step}.json {ROOT}/examples/slow/scale.asc -- {mends}")
        [launch] = json.loads(Path(f"{step}.json").read_text())["launches"]
        assert launch["time_us"] == pytest.approx(float(time), rel=0.02) and advice in printed
        first = [(cause["cause"], cause["saves_us"]) for cause in launch["diagnosis"][:1]]
        assert first == ([(advice, pytest.approx(float(promise), rel=0.02))] if promise else [])
    printed = run_npusim(capsys, "compare 1.json 2.json")
    for row in (
        r"launch 0, scale on Ascend910B1: 30\.\d+ us -> 15\.\d+ us \(-49",
        r"us -> - .* missing-second-buffer at scale.asc:21",
        r"-[\d.]+ us  vector MTE2\n",
        r"vector MTE2  scale.asc:26  DataCopy\(xLocal",
        r"16 KiB -> 32 KiB +\+16 KiB  UB loaded \(x 1 -> 2\)",
    ):
        assert re.search(row, printed), printed


@pytest.fixture
def document():
    with npusim.Device() as device:
        kernels.softmax(np.zeros((8, 64), np.float16))
    Path("a.json").write_text(text := json_text(device.verdict, device.runs))
    return json.loads(text)


def compared(capsys, document, status=0):
    Path("b.json").write_text(json.dumps(document), encoding="utf-16")  # as PowerShell saves it
    return run_npusim(capsys, "compare a.json b.json", status)


def test_lines_that_only_moved_have_not_changed(capsys, document):
    for line in document["launches"][0]["lines"]:
        line["line"] += 3
    assert compared(capsys, document).endswith("verdict: passed\nno change in 1 launch\n")


def test_a_launch_that_is_new_does_not_shift_the_others(capsys, document):
    document["launches"].insert(0, document["launches"][0] | {"kernel": "prepare", "time_us": None})
    printed = compared(capsys, document)
    assert "launch 0, prepare on Ascend910B1, only in B" in printed and "no change in 1 launch" in printed


def test_a_file_of_an_earlier_release_opens(capsys, document):
    launch = {key: document["launches"][0][key] for key in ("kernel", "chip", "instructions", "findings")}
    printed = compared(capsys, {"schema": 1, "launches": [launch | {"time_us": 99.0}]})
    assert "-> 99.00 us" in printed and "from before npusim 0.3.0" in printed


@pytest.mark.parametrize(
    ("other", "words"),
    [([], "has no launches"), ({"schema": 2, "launches": []}, "schema 2"), ({"schema": 1, "launches": [3]}, "not as")],
)
def test_another_kind_of_file_is_refused(capsys, document, other, words):
    assert words in compared(capsys, other, 2)
    Path("b.json").write_text("{")
    assert "b.json is not JSON" in run_npusim(capsys, "compare a.json b.json", 2)
