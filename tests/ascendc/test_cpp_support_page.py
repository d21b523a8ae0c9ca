"""docs/support-cpp.md is generated. Run this file to write it."""

import functools
import re
import tempfile
from collections import defaultdict
from pathlib import Path

import pytest

from npusim import ascendc
from npusim.ascendc import toolchain
from npusim.ascendc.build import MACROS, VECTOR
from npusim.ascendc.toolchain import CompileError
from npusim.messages.catalogue import catalogue
from npusim.messages.writer import fill

PAGE = Path(__file__).parents[2] / "docs" / "support-cpp.md"
INTRODUCTION = """# Support for Ascend C

Using one of these is a compile error that gives its name and the reason. Where parameters are listed, only that
overload is meant. This page is generated from the headers, and from the limits in `npusim/messages`.

| Not supported | Because |
| --- | --- |
"""
AT_RUN_TIME = """
These compile, and stop the launch with a finding, as do the instructions that [the page for pyasc](support.md) lists.

| Not supported | Because | Instead |
| --- | --- | --- |
"""
MARK = "npusim does not support it: "
DECLARED = re.compile(
    r"""(?:(\w+)\s*\(([^();]*)\)\s*(?:const\s*)?|(?:using|struct|class)\s+(\w*)\s*)
    __attribute__\(\(unavailable\(((?:\s*"[^"]*")+)\)\)\)\s*(\w*)""",
    re.X,
)


@functools.cache
def headers():
    """All of them, preprocessed, since macros declare most of the names."""
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "all.cpp")
        names = ["kernel_operator.h", *sorted(toolchain.INCLUDE.rglob("*.h"))]
        source.write_text("".join(f'#include "{name}"\n' for name in names))
        return toolchain.preprocess(source, ["-P", "-D__CCE__", *MACROS[VECTOR]])


def unsupported():
    """Each declaration, as the page shows it, with its reason."""
    for function, parameters, kind, literals, kind_after in DECLARED.findall(headers()):
        name, reason = function or kind or kind_after, "".join(re.findall(r'"([^"]*)"', literals))
        if reason.startswith(MARK):
            types = re.sub(r"\bconst\b|&|<[^<>]*>", "", parameters).split(",")
            overload = "" if "..." in parameters or not parameters else f"({', '.join(map(str.strip, types))})"
            yield name + overload, reason.removeprefix(MARK).replace(f"lacks {name}", "lacks it")


def page():
    by_reason = defaultdict(set)
    for name, reason in unsupported():
        by_reason[reason].add(f"`{name}`")
    rows = sorted(f"| {', '.join(sorted(names))} | {reason} |\n" for reason, names in by_reason.items())
    limits = [limit for limit in catalogue().limits.values() if limit.get("language") == "ascendc"]
    later = "".join(f"| {limit['what']} | {limit['reason']} | {limit['fix']} |\n" for limit in limits)
    return INTRODUCTION + "".join(rows) + AT_RUN_TIME + fill(later, {}, "ascendc").rstrip() + "\n"


def test_the_page_is_up_to_date():
    assert PAGE.read_text() == page()


def test_the_page_misses_no_declaration():
    assert len(list(unsupported())) == headers().count(f'unavailable("{MARK}')


def test_an_unsupported_name_fails_to_compile_with_its_name_and_reason(tmp_path):
    calls = {"asc_squeeze": "x, x, x", "asc_store_dev": "x, 1", "get_status": "", "LoadImageToLocal": "x"}
    head = '#include "kernel_operator.h"\n#include "c_api/asc_simd.h"\nusing namespace AscendC;\n'
    body = "".join(f"{name}({arguments});\n" for name, arguments in calls.items())
    (source := tmp_path / "k.asc").write_text(f"{head}__global__ __vector__ void k(__gm__ int* x) {{\n{body}}}\n")
    with pytest.raises(CompileError) as raised:
        ascendc.load(source)
    reasons = dict(unsupported())
    for line, name in enumerate(calls, 5):
        assert re.search(rf"k\.asc:{line}:.*'{name}\b.*{re.escape(MARK + reasons[name])}", str(raised.value))


if __name__ == "__main__":
    PAGE.write_text(page())
