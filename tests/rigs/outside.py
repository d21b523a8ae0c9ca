"""Outside data, which lies beside the checkout and may be absent."""

import os
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[3] / "shared"


def shared(name):
    """The path of an outside file; the calling test is skipped without it, or in CI fails."""
    path = SHARED / name
    if not path.exists():
        if os.environ.get("NPUSIM_NEEDS_SHARED"):
            pytest.fail(f"../shared/{name} is absent")
        pytest.skip(f"../shared/{name} is absent", allow_module_level=True)
    return path
