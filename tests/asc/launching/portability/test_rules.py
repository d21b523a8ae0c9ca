"""Each rule against the real translator, in both directions: the cases are in cases.txt."""

import re
import runpy
import shutil
import subprocess
import textwrap
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from cpp import written
from pyasc import pyasc_python

import npusim
from npusim import export
from npusim.asc.launching.portability import rules
from npusim.ascendc.toolchain import CompileError
from npusim.messages.catalogue import catalogue

HERE = Path(__file__).parent
PROGRAM = """\
from dataclasses import dataclass
from npusim import asc
from npusim.asc.language.core.struct import Field, Struct
from npusim.asc.runtime.config import KernelType
OPTIONS = {{}}
@asc.jit
def l0a():
    return asc.LocalTensor(asc.float16, asc.TPosition.A2, 0, 4096)
@asc.jit
def l0b():
    return asc.LocalTensor(asc.float16, asc.TPosition.B2, 0, 4096)
@asc.jit
def l0c():
    return asc.LocalTensor(asc.float32, asc.TPosition.CO1, 0, 4096)
{top}
@asc.jit(**OPTIONS)
def kernel(z: asc.GlobalAddress, n: int, f: float, c: asc.ConstExpr[int]):
    out = asc.GlobalTensor()
    out.set_global_buffer(z)
{body}
kernel[1](z, 5, 1.5, 3)
"""


@dataclass(eq=False)
class Case:
    verdict: str
    rule: str
    dropped: str
    source: str

    @classmethod
    def parse(cls, text):
        header, _, code = text.partition("\n")
        top, _, body = code.rpartition("--\n")
        verdict, rule, dropped = re.fullmatch(r"(\w+) ?(\w*):? ?(.*)", header).groups()
        return cls(verdict, rule, dropped, PROGRAM.format(top=top, body=textwrap.indent(body, "    ")))


CASES = [Case.parse(text) for text in (HERE / "cases.txt").read_text().split("\n== ")[1:]]


def each(*verdicts):
    chosen = [case for case in CASES if case.verdict in verdicts]
    return pytest.mark.parametrize(
        "case", chosen, ids=[f"{CASES.index(case)}-{case.rule or 'fine'}" for case in chosen]
    )


@pytest.fixture(scope="module")
def launches(tmp_path_factory):
    """For each case, its launch and what it left in z."""
    folder, results = tmp_path_factory.mktemp("cases"), {}
    for number, case in enumerate(CASES):
        (file := folder / f"case{number}.py").write_text(case.source)
        z = np.zeros(16, np.int32)
        with npusim.Device(keep_going=True, timing=False), export.recording() as recorded:
            runpy.run_path(str(file), {"z": z})
        results[case] = recorded[0], z
    return results


@pytest.fixture(scope="module")
def translations(launches):
    return dict(zip(CASES, export.translate([launch for launch, _ in launches.values()], pyasc_python()), strict=True))


@pytest.fixture(scope="module")
def translated_values(translations, tmp_path_factory):
    """What pyasc's C++ leaves in z, when the host's compiler builds it."""
    compiler = shutil.which("c++") or pytest.skip("there is no C++ compiler")
    cases, folder = [case for case in CASES if case.verdict in ("wrong", "fine")], tmp_path_factory.mktemp("built")
    text, calls = [(HERE / "ascendc.h").read_text()], []
    for number, case in enumerate(cases):
        assert translations[case].refusal == "", case.source
        source = re.sub(r'#include .*|extern "C"', "", translations[case].source)
        text.append(f"namespace case{number} {{\n{source}\n}}")
        calls.append(
            f"{{ int32_t z[128] = {{}}; uint64_t ffts = 0; stores_left = 100;"
            f"try {{ case{number}::kernel(z, 5, 1.5f, &ffts); }} catch (int) {{}}"
            'for (int i = 0; i < 16; ++i) printf("%d ", z[i]); }'
        )
    (folder / "cases.cpp").write_text("\n".join([*text, "int main() {", *calls, "}"]))
    subprocess.run([compiler, "-std=c++17", "-w", "cases.cpp", "-o", "cases"], cwd=folder, check=True)
    output = subprocess.run([folder / "cases"], capture_output=True, text=True, check=True).stdout
    return dict(zip(cases, np.array(output.split(), np.int32).reshape(-1, 16), strict=True))


def portability(launches, case):
    return [finding for finding in launches[case][0].run.findings if finding.kind == "portability"]


@each("refused", "uncompiled", "wrong", "drops", "note")
def test_the_finding_names_the_line_and_the_rewrite(launches, case):
    (finding,), rule = portability(launches, case), getattr(rules, case.rule)
    assert case.source.splitlines()[finding.line - 1].endswith("# !")
    assert finding.severity == {"note": "note", "refused": "warning", "uncompiled": "warning"}.get(
        case.verdict, "error"
    )
    assert finding.rule == rule.name
    for part, template in catalogue().rules[rule.name].items():
        assert re.fullmatch(".+".join(map(re.escape, template.split("{{ subject }}"))), getattr(finding, part))


@each("fine")
def test_portable_python_has_no_finding(launches, case):
    assert portability(launches, case) == []


@each("refused", "note")
def test_pyasc_refuses(translations, case):
    assert translations[case].refusal


@each("drops")
def test_pyasc_drops_part_of_the_call(translations, case):
    translation = translations[case]
    assert translation.refusal == ""
    assert case.dropped not in f"{translation.source} {translation.commands}"


@each("uncompiled")
def test_the_translation_does_not_compile(translations, case):
    with pytest.raises(CompileError):
        npusim.ascendc.load(written(translations[case].source))


@each("wrong", "fine")
def test_the_translation_differs_exactly_where_we_report_it(launches, translated_values, case):
    assert np.array_equal(translated_values[case], launches[case][1]) == (case.verdict == "fine")


def test_every_rule_has_a_case():
    names = {name for name, value in vars(rules).items() if isinstance(value, rules.Rule)}
    assert names - {case.rule for case in CASES} == {"KERNEL_DEFAULT", "LOST_IN_WITH"}  # these have tests of their own
