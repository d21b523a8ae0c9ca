"""Calls the real pyasc. It runs in a process of its own, since it too is called `asc`, and needs NumPy 1."""

import json
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from npusim.errors import InputError
from npusim.export import translator
from npusim.export.recorder import Recorded


@dataclass(frozen=True)
class Translation:
    """What the real pyasc made of a kernel."""

    source: str = ""
    """The Ascend C; empty if pyasc refused."""
    refusal: str = ""
    """pyasc's own words, if it refused."""
    kernel_type: str = ""
    commands: list[list[str]] = field(default_factory=list)
    """How pyasc would compile and link the source."""
    added_parameters: list[str] = field(default_factory=list)
    """Those that pyasc puts after the author's."""
    dtypes: dict[str, str] = field(default_factory=dict)
    """The type that pyasc gives to each of the tensors and numbers."""
    structs: dict[str, str] = field(default_factory=dict)
    """The bytes of each struct argument, in hexadecimal."""


def translate(launches: Sequence[Recorded], python: str | os.PathLike[str] | None = None) -> list[Translation]:
    """`python` is an interpreter that has pyasc; by default, this one."""
    python = os.fspath(python or sys.executable)
    with tempfile.TemporaryDirectory() as folder:
        jobs, results = Path(folder, "jobs"), Path(folder, "results")
        jobs.write_bytes(pickle.dumps([launch.packed for launch in launches], protocol=4))
        try:
            child = subprocess.run([python, translator.__file__, jobs, results], capture_output=True, text=True)
        except OSError as error:
            raise InputError(f"cannot run {python}: {error.strerror}") from None
        if not results.exists():
            cause = child.stderr.strip().rpartition("\n")[2] or "it is not a Python"
            raise InputError(
                f"{python} cannot translate ({cause}): install npusim[export], "
                f"or name a Python that has pyasc {translator.VERSION}"
            )
        return [Translation(**answer) for answer in json.loads(results.read_text())]
