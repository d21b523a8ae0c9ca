"""Sequence lengths on the command line: the numbers themselves, or a file that holds them."""

import os
import re
from pathlib import Path

from npusim.cli.lists import is_numbers, items_of, numbers
from npusim.errors import InputError

MOST_TEXT_BYTES = 16 << 20
_WHOLE = re.compile(r"(0|[1-9]\d{0,17})(\.0{1,2})?|\d\.\d+[eE]\+0\d")  # the last is how np.savetxt writes them


def lengths_file(text: str | None) -> Path | None:
    """The file that such an option names, if it names one."""
    return None if text is None or is_numbers(text) else _parts(text)[0]


def read_lengths(text: str | None, option: str) -> tuple[int, ...] | None:
    """From 5,0,9, or a text or .npy FILE, or FILE:NAME for one tensor of several, or FILE:TYPE for raw integers."""
    if text is None or is_numbers(text):
        return numbers(text, option)
    from npusim.layouts import tensor_files
    from npusim.layouts.lengths import whole_numbers

    path, detail = _parts(text)
    if not os.path.isfile(path):
        raise InputError(f"{option} takes whole numbers of 0 or more, such as 5,0,9, or a file: there is no {text!r}")
    if not tensor_files.is_raw(path):
        tensor = tensor_files.load(path, detail or None)
    elif detail:
        tensor = tensor_files.load(path, shape=(-1,), dtype=detail)
    else:
        return _from_text(path)
    if not tensor.size or tensor.size != max(tensor.shape, default=1):
        raise InputError(f"{path} must hold one list of lengths, not a tensor of shape {tensor.shape}")
    return tuple(whole_numbers(tensor.reshape(-1), f"{option} in {path}"))


def _parts(text: str) -> tuple[Path, str]:
    name, colon, detail = text.rpartition(":")
    return (Path(name), detail) if colon and not os.path.exists(text) else (Path(text), "")


def _from_text(path: Path) -> tuple[int, ...]:
    """One row or one column. A table is refused, since an index or a thousands mark would pass for lengths."""
    if path.stat().st_size > MOST_TEXT_BYTES:
        raise InputError(f"{path} is too large for a list of lengths: the limit is {MOST_TEXT_BYTES >> 20} MiB")
    text = path.read_text("utf-8-sig", errors="replace")
    if re.search("[\0-\b\ufffd]", text):
        raise InputError(f"{path} is not UTF-8 text. If it is raw integers, add their type: {path}:int32 or :int64")
    lines = enumerate(text.replace('"', " ").splitlines(), 1)
    if re.search(r'^[ "]*[,;]+[ "]*\d', text, re.MULTILINE):
        raise InputError(f"{path} has an empty cell before a number: write 0 for an empty sequence")
    rows = {number: row for number, line in lines if any(row := items_of(line.strip("; \t")))}
    if not rows:
        raise InputError(f"{path} holds no lengths")
    for number, row in rows.items():
        for item in row:
            if not (_WHOLE.fullmatch(item) and float(item).is_integer()):
                raise InputError(f"{path}, line {number}: {item!r:.40} is no length; the file holds only whole numbers")
        if len(row) > 1 and len(rows) > 1 and not text.lstrip().startswith("["):
            raise InputError(f"{path}, line {number}: put all the lengths on one line, or one on each")
    return tuple(int(float(item)) for row in rows.values() for item in row)
