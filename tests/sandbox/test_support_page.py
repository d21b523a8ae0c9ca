"""docs/support.md is generated. Run this file to write it."""

from pathlib import Path

from npusim.asc.portability.language import ADDITIONS
from npusim.asc.unsupported import CASES, GAPS

PAGE = Path(__file__).parents[2] / "docs" / "support.md"
INTRODUCTION = """# Support for pyasc

npusim has every public name of pyasc 1.1.1 but those below, and a test compares names and call forms with the real
package. Using one of these is an error that says so. This page is generated from `npusim/asc/unsupported.py`.

| Not supported | Because | Instead |
| --- | --- | --- |
"""


def listed(names):
    return ", ".join(f"`{name}`" for name in names)


def page():
    rows = [(listed(names.split()), *why) for why, names in GAPS.items()] + [(c, *why) for c, why in CASES.items()]
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    return f"{INTRODUCTION}{table}\nFrom Ascend C, npusim adds {listed(sorted(ADDITIONS))}.\n"


def test_the_page_is_up_to_date():
    assert PAGE.read_text() == page()


if __name__ == "__main__":
    PAGE.write_text(page())
