"""`npusim export`, through the real pyasc."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from command_line import in_process_of_its_own
from pyasc import pyasc_python

EXAMPLES = Path(__file__).parents[2] / "examples"
pytestmark = pytest.mark.usefixtures("empty_folder")


def export(*arguments, status=0):
    return in_process_of_its_own("export", "--python", pyasc_python(), *arguments, status=status)


def test_source_inputs_and_expected_outputs():
    assert "has not compiled" in export(EXAMPLES / "01_add.py")
    folder = Path("exported/add")
    x, y, z = (np.fromfile(folder / name, np.float32) for name in ("input/x.bin", "input/y.bin", "expected/z.bin"))
    np.testing.assert_array_equal(z, x + y)
    assert json.loads((folder / "launch.json").read_text())["blocks"] == 8
    calls = re.findall(r"AscendC::(DataCopy|Add|SetFlag|WaitFlag)\b", (folder / "add.cpp").read_text())
    assert calls == ["DataCopy", "DataCopy", "SetFlag", "WaitFlag", "Add", "SetFlag", "WaitFlag", "DataCopy"]


def test_flash_attention_keeps_its_mmad_fields_and_both_kinds_of_core():
    export("attention", "--seq", "40", "--heads", "1", "--head-dim", "32", "--causal")
    source = Path("exported/flash_attention/flash_attention.cpp").read_text()
    assert "g_coreType == AscendC::AIC" in source
    assert re.search(r"MmadParams \w+\{(.+, ){5}.+\};", source)
    assert not re.search(r"\bwhile\b", source)


def test_what_pyasc_would_mistranslate_is_not_exported():
    assert "first mend the warning[portability]" in export(EXAMPLES / "broken/frozen_constant.py", status=2)
    assert not Path("exported").exists()


def test_without_pyasc_it_says_what_to_install():
    assert "pyasc" in in_process_of_its_own("export", EXAMPLES / "01_add.py", status=2)
