"""docs/support.md is generated. Run this file to write it."""

from pathlib import Path

from npusim.asc.launching.portability.language import ADDITIONS
from npusim.asc.unsupported import GAPS
from npusim.messages.catalogue import catalogue
from npusim.messages.writer import fill

PAGE = Path(__file__).parents[2] / "docs" / "support.md"
INTRODUCTION = """# Support for pyasc

npusim has every public name of pyasc 1.1.1 but those below, and a test compares names and call forms with the real
package. Using one of these is an error that says so. This page is generated from the limits in `npusim/messages`.

| Not supported | Because | Instead |
| --- | --- | --- |
"""


def listed(names):
    return ", ".join(f"`{name}`" for name in names)


def page():
    limits = catalogue().limits
    subjects = {key: listed(names.split()) for key, names in GAPS.items()}
    subjects |= {key: limit["what"] for key, limit in limits.items() if set(limit) == {"what", "reason", "fix"}}
    rows = [f"| {what} | {limits[key]['reason']} | {limits[key]['fix']} |\n" for key, what in subjects.items()]
    table = fill("".join(rows) + "\n", {}, "pyasc")
    return f"{INTRODUCTION}{table}\nFrom Ascend C, npusim adds {listed(sorted(ADDITIONS))}.\n"


def test_the_page_is_up_to_date():
    assert PAGE.read_text() == page()


if __name__ == "__main__":
    PAGE.write_text(page())
