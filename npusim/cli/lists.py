"""Options that hold several values, as people type them."""

import ast
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from npusim.errors import InputError

_MARKS = str.maketrans("\u3001\u3010\u3011\u00d7\u2212\u2018\u2019\u201c\u201d", ",[]x-''\"\"")


def _plain(text: str) -> str:
    """With ASCII for the digits and marks that a Chinese keyboard or a word processor gives."""
    return unicodedata.normalize("NFKC", text).translate(_MARKS).strip()


def numbers(text: str | None, option: str) -> tuple[int, ...] | None:
    """The numbers in 2,128,64 or 2x128x64 or "[2, 128, 64]"."""
    if text is None:
        return None
    if not is_numbers(text):
        raise InputError(f"{option} takes whole numbers of 0 or more, such as 2,128,64, not {text!r}")
    return tuple(map(int, items_of(text)))


def shape_in(text: str | None, option: str) -> tuple[int, ...] | None:
    """The numbers of a shape, in which -1 stands for the size that fits."""
    if text is None:
        return None
    if not all(item == "-1" or _is_number(item) for item in items_of(text)):
        raise InputError(f"{option} takes whole numbers, of which one may be -1, such as -1,8,64, not {text!r}")
    return tuple(map(int, items_of(text)))


def items_of(text: str) -> list[str]:
    """The parts of a list of numbers."""
    return re.split(r"\s*[,;xX]\s*|\s+", _plain(text).strip("()[], "))


def is_numbers(text: str) -> bool:
    """Whether `numbers` can read it."""
    return all(map(_is_number, items_of(text)))


def _is_number(item: str) -> bool:
    return item.isdecimal() and len(item) < 19


def values_of(text: str) -> Sequence[Any]:
    """A range such as 16..256:16, or a list of Python literals and plain words. Text in quotes is kept as it is."""
    if isinstance(values := _literal(text if text.startswith("[") else f"[{text}]"), list) and ... not in values:
        return values
    text = _plain(text)
    if re.search(r"\.\.(?![/\\])", text):
        if not (match := re.fullmatch(r"(-?\d{1,18})\s*\.\.\s*(-?\d{1,18})(?:\s*:\s*([1-9]\d{0,17}))?", text)):
            raise InputError(f"a range is FIRST..LAST or FIRST..LAST:STEP, in whole numbers, not {text!r}")
        return range(int(match[1]), int(match[2]) + 1, int(match[3] or 1))
    if isinstance(values := _literal(text if text.startswith("[") else f"[{text}]"), list):
        return values
    return [_item(item) for item in re.split(r"[,;\s]+", text.strip("[]")) if item]


def _item(text: str) -> Any:
    if re.fullmatch(r"[-+]?\d{1,18}", text):
        return int(text)
    value = _literal(text.capitalize() if text.lower() in ("true", "false", "none") else text)
    if value is text and re.search(r"""^[-+\d:*~.]+$|^\d+[kKM]$|[()\[\]'"]""", text):
        raise InputError(f"cannot read the value {text!r}: write 1024,2048 or 1..100, and put odd text in quotes")
    return value


def _literal(text: str) -> Any:
    """A Python literal, or else the text itself."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return text
