"""A simulator of the Huawei Ascend AI Core. Names load on first use, so `npusim.layouts` works without numba."""

import importlib
from typing import TYPE_CHECKING, Any

from npusim.version import __version__ as __version__

if TYPE_CHECKING:
    from npusim.errors import InputError
    from npusim.messages.findings import Finding, KernelError
    from npusim.runtime import Device, Run, output, placeholder, run_stream, workspace

__all__ = ["Device", "Finding", "InputError", "KernelError", "Run", "output", "placeholder", "run_stream", "workspace"]

_HOMES = dict.fromkeys(__all__, "runtime") | {
    "Finding": "messages.findings",
    "InputError": "errors",
    "KernelError": "messages.findings",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"npusim.{_HOMES[name]}"), name)
    if name in ("asc", "ascendc", "export", "kernels", "layouts", "reference", "tune", "viz"):
        return importlib.import_module(f"npusim.{name}")
    raise AttributeError(f"module 'npusim' has no attribute {name!r}")
