"""Options that hold several whole numbers."""

import re

from npusim.errors import InputError


def numbers(text: str | None, option: str) -> tuple[int, ...] | None:
    """The numbers in 2,128,64 or 2x128x64 or "[2, 128, 64]"."""
    if text is None:
        return None
    items = re.split(r"\s*[,xX]\s*|\s+", text.strip("()[], "))
    if not all(item.isdecimal() and len(item) < 19 for item in items):
        raise InputError(f"{option} takes whole numbers of 0 or more, such as 2,128,64, not {text!r}")
    return tuple(map(int, items))
