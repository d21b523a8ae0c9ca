"""What import-linter cannot see: nothing below the front ends reads a Python frame."""

import re
from pathlib import Path

import pytest

import npusim

FRAMES = re.compile(
    r"\b(_getframe|_current_frames|currentframe|(tb|gi|gr|cr)_frame|f_(back|code|lineno|lasti|locals))\b"
)


def readers(package):
    files = list((Path(npusim.__file__).parent / package).rglob("*.py"))
    assert files
    return [file.name for file in files if FRAMES.search(file.read_text(encoding="utf-8"))]


@pytest.mark.parametrize("package", "lowering runtime messages check timing engine isa jit chips".split())
def test_only_a_front_end_reads_frames(package):
    assert readers(package) == []


def test_the_search_finds_the_front_ends_own():
    assert "tracebacks.py" in readers("asc")
