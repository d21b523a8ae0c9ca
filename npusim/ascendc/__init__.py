"""The Ascend C front end: compiles the author's C++ against headers of ours, and hands each call to the lowering."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from npusim.ascendc.module import load
    from npusim.ascendc.operators.folders import load_operator

__all__ = ["load", "load_operator"]
_HOMES = {"load": "module", "load_operator": "operators.folders"}


def __getattr__(name: str) -> Any:
    """The simulator is imported only now, so that a build can start without waiting for it."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
