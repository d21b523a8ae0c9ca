"""The Ascend C front end: compiles the author's C++ against headers of ours, and hands each call to the lowering."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from npusim.ascendc.module import load

__all__ = ["load"]


def __getattr__(name: str) -> Any:
    """The simulator is imported only now, so that a build can start without waiting for it."""
    if name != "load":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from npusim.ascendc.module import load

    return load
