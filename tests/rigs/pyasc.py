"""The real pyasc, which `make test` installs in an environment of its own."""

from pathlib import Path

import pytest

PYTHON = Path(__file__).resolve().parents[2] / ".venv-pyasc" / "bin" / "python"


def pyasc_python():
    """The calling test is skipped without it."""
    if not PYTHON.exists():
        pytest.skip(".venv-pyasc, the environment with the real pyasc, is absent")
    return PYTHON
