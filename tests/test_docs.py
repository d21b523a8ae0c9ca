"""The manual's snippets run, and its links lead somewhere."""

import re
import runpy
import shlex
import textwrap
from pathlib import Path

import numpy as np
import pytest
from command_line import in_process_of_its_own

import npusim
from npusim.check.faults import KINDS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)
FINDINGS = (ROOT / "docs/findings.md").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_snippets(page, empty_folder):
    """A block that starts with a file's name is saved under it. Commands in `console` blocks are too slow to run."""
    Path("examples").symlink_to(ROOT / "examples")
    for language, text in BLOCK.findall(page.read_text()):
        if language == "python":
            named = re.match(r"# (\w+\.py)\n", text)
            (path := empty_folder / (named[1] if named else "snippet.py")).write_text(text)
            with npusim.Device() as device:
                runpy.run_path(str(path))
            assert [str(finding) for run in device.runs for finding in run.findings] == []
        for line in re.findall("^npusim (.*)", text, re.MULTILINE) if language == "sh" else ():
            in_process_of_its_own(*shlex.split(line, comments=True), status=int("# exits with 1" in line))


def anchor_of(heading):
    """As GitHub makes it: punctuation goes, and each space becomes a hyphen."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!\.\.\.)([\w./-]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall("^#+ (.*)", BLOCK.sub("", target.read_text()), re.MULTILINE)
            assert anchor in map(anchor_of, headings)


def findings_of(example, kept, path):
    body = "".join(line[1:] for line in example.splitlines(keepends=True) if line[0] in (" ", kept))
    frame = next(text for language, text in BLOCK.findall(FINDINGS) if language == "python")
    if "on a cube core" in example:
        frame = (
            frame[: frame.index("    a = asc.Local")].replace("MIX_AIV_1_0", "AIC_ONLY") + "    ...  # the example\n"
        )
    path.write_text(frame.replace("    ...  # the example\n", textwrap.indent(body, "    ")))
    x, z = np.linspace(0.5, 2, 64, dtype=np.float32), np.zeros(64, np.float32)
    with npusim.Device(keep_going=True):
        return runpy.run_path(str(path))["kernel"][2 if "on 2 cores" in example else 1](x, npusim.output(z)).findings


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_has_a_faulty_example_and_its_fix(kind, tmp_path):
    example = BLOCK.search(FINDINGS, FINDINGS.index(f"### {kind}\n"))[2]
    faulty, fixed = (findings_of(example, kept, tmp_path / f"{name}.py") for kept, name in ("-a", "+b"))
    assert kind in [finding.kind for finding in faulty]
    assert [str(finding) for finding in fixed] == []
