"""From faults to findings: worded once, in the kernel's language, and only when there is one."""

import json
import subprocess
import sys

import numpy as np
import pytest

from npusim.check.faults import as_json, fault, from_json, mention, phrase
from npusim.isa.machine import Pipe
from npusim.isa.stream import CoreName, Location
from npusim.messages import collector, writer
from npusim.messages.collector import Findings
from npusim.messages.spelling import Spelling
from npusim.runtime.sites import FixedSite

FREED = fault("queue.used-after-free", mention(0), mention(1, "frees-it"), tensor="tile")
UNFLUSHED = fault("scalar-cache.not-flushed", mention(0), tensor="z", other_core=CoreName(False, 0, 1), other_site=1)


def sites(comment=""):
    return [FixedSite([Location("add.cpp", 9, f"use(); {comment}")]), FixedSite([Location("tiles.h", 4, "free();")])]


def test_a_fault_that_repeats_is_worded_once(monkeypatch):
    worded, findings = [], Findings()
    monkeypatch.setattr(collector, "word", lambda *given: worded.append(given) or writer.word(*given))
    for _ in range(3):
        findings.add(FREED, sites(), "pyasc")
    assert ([finding.count for finding in findings.all], len(worded)) == ([3], 1)


@pytest.mark.parametrize("mark", ["#", "//"])
def test_a_comment_of_either_language_silences_its_kind(mark):
    findings = Findings()
    assert findings.add(FREED, sites(f"{mark} npusim: ignore[race, queue]"), "pyasc") is None
    assert findings.ignored == {"queue"}
    assert Findings().add(FREED, sites(f"{mark} npusim: ignore[race]"), "pyasc")


def test_a_finding_has_its_rule_and_fields_with_lines_for_sites():
    data = json.loads(json.dumps(Findings().add(UNFLUSHED, sites(), "pyasc").to_json()))
    assert data["rule"] == "scalar-cache.not-flushed"
    assert data["fields"] == {"tensor": "z", "other_core": [False, 0, 1], "other_site": {"file": "tiles.h", "line": 4}}


def test_fields_come_back_from_json():
    remedy = phrase("add-flag", site=np.int32(1), flag=(Pipe.MTE2, Pipe.V, np.uint8(0)))
    fields = fault("race.through-queue", remedy=remedy, names=[remedy], shared=None).fields
    assert from_json(json.loads(json.dumps(as_json(fields)))) == fields
    assert as_json([np.float32("inf"), float("nan")]) == ["inf", "nan"]


def test_a_spelling_is_all_that_another_language_needs(monkeypatch):
    camel = Spelling(True, {}, {}, {}, "{% macro name(name) %}AscendC::{{ fn[name] }}{% endmacro %}")
    monkeypatch.setattr(writer, "spelling", lambda language: camel)
    assert Findings().add(UNFLUSHED, sites(), "camel").fix == (
        "after line 4 of tiles.h, call AscendC::DataCacheCleanAndInvalid on that element: barriers and flags flush "
        "nothing. Or store it from UB with DataCopyPad"
    )


CLEAN = """
import sys
import numpy as np
from npusim import asc
from npusim.messages.catalogue import catalogue

@asc.jit(kernel_type=asc.runtime.config.KernelType.AIV_ONLY)
def load(x):
    x_gm = asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    asc.data_copy(asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, 64), x_gm, 64)

run = load[1](np.ones(64, np.float32))
str(run.diagnosis)
print(run.findings, "jinja2" in sys.modules, catalogue.cache_info().currsize)
"""


def test_a_clean_launch_reads_no_words(tmp_path):
    (script := tmp_path / "clean.py").write_text(CLEAN)
    assert subprocess.run([sys.executable, script], capture_output=True, text=True, check=True).stdout == "[] False 0\n"
