"""Outside data, which lies beside the checkout and may be absent."""

from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


def shared(name):
    """The path of an outside file; the calling test is skipped without it."""
    path = SHARED / name
    if not path.exists():
        pytest.skip(f"../shared/{name} is absent", allow_module_level=True)
    return path
