"""Serves the simulator under the module names of pyasc and torch_npu."""

import importlib
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

# pyasc spreads its language over many modules. We have it in one, so these all offer the whole of it.
LANGUAGE = {
    "core": "aipp_types array constexpr dtype enums ir_value memory_allocator ops properties range struct tensor "
    "types utils",
    "fwk": "tpipe",
    "basic": "block_sync cache common data_copy determine_compute_sync dump_tensor fixpipe list_tensor mm proposal "
    "scalar set_atomic sys_var vec_binary vec_binary_scalar vec_brcb vec_cmpsel vec_duplicate vec_gather "
    "vec_gather_mask vec_reduce vec_scatter vec_ternary_scalar vec_transpose vec_unary vec_vconv",
}
ADVANCED = "activation math matmul normalization quantization sort tiling types"
WHOLE = ("npusim.asc", "npusim.asc.python.structs", "npusim.asc.language.core.dtype")
HOMES: dict[str, tuple[str, ...]] = {
    **{f"asc{path}": (f"npusim.asc{path}",) for path in ("", ".lib", ".lib.host", ".lib.runtime", ".runtime")},
    "asc.runtime.config": ("npusim.asc.runtime.config",),
    "asc.runtime.jit": ("npusim.asc.launching.compiler",),
    "asc.runtime.compiler": ("npusim.asc.launching.options",),
    "asc.runtime.launcher": ("npusim.asc.launching.options",),
    "asc.language": WHOLE,
    **{f"asc.language.{group}": WHOLE for group in LANGUAGE},
    **{f"asc.language.{group}.{name}": WHOLE for group, names in LANGUAGE.items() for name in names.split()},
    "asc.language.adv": ("npusim.asc.adv",),
    **{f"asc.language.adv.{name}": ("npusim.asc.adv", "npusim.asc.adv.matmul") for name in ADVANCED.split()},
    "torch_npu": ("npusim.sandbox.card",),
    "torch_npu.npu": ("npusim.sandbox.npu",),
    "torch_npu.npu.amp": ("npusim.sandbox.amp",),
    "torch_npu.contrib": (),
    "torch_npu.contrib.transfer_to_npu": ("npusim.sandbox.transfer",),
}
UNSUPPORTED = ": it is not supported. The operators that are: those of npusim.kernels that start with npu_ or _npu_"


class Alias(ModuleType):
    """A module that passes on the names of others."""

    def __getattr__(self, name: str) -> Any:
        homes = [importlib.import_module(home) for home in HOMES[self.__name__]]
        for home in homes:
            if hasattr(home, name) and not isinstance(getattr(home, name), ModuleType):
                return vars(self).setdefault(name, getattr(home, name))  # a kernel asks at every call
        for module in (f"{self.__name__}.{name}", f"asc.language.{name}"):
            if module in HOMES:
                return importlib.import_module(module)
        hint = UNSUPPORTED * (self.__name__ == "torch_npu")
        raise AttributeError(f"module {self.__name__!r} has no attribute {name!r} in npusim{hint}", name=name, obj=self)

    def __setattr__(self, name: str, value: Any) -> None:
        # Importing a module such as `core.range` must not hide the function of that name.
        if not (isinstance(value, Alias) and hasattr(self, name)):
            super().__setattr__(name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        """A function that uses it can go to another process."""
        return _served, (self.__name__,)

    def __dir__(self) -> list[str]:
        return sorted({name for home in HOMES[self.__name__] for name in dir(importlib.import_module(home))})


class Finder(MetaPathFinder, Loader):
    """Serves the modules of `asc` and `torch_npu`."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        """For our names, and for torch, which must bring the card with it."""
        if name == "torch" and (spec := PathFinder.find_spec(name)) and spec.origin:
            spec.loader = TorchLoader(name, spec.origin)
            return spec
        if name == "asc.adv":
            advice = "in pyasc it is only an attribute, so write `from asc import adv`, or import from asc.language.adv"
            raise ModuleNotFoundError(f"No module named 'asc.adv': {advice}", name=name)
        if name.startswith(("torch_npu.npu_", "torch_npu._npu_")):  # `from torch_npu import` has dropped Alias's error
            raise ImportError(f"cannot import {name} in npusim{UNSUPPORTED}", name=name)
        return ModuleSpec(name, self, is_package=True) if name in HOMES else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        """An Alias, whose names are looked up when they are used."""
        return Alias(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """Import the modules that it stands for."""
        for home in HOMES[module.__name__]:
            importlib.import_module(home)


class TorchLoader(SourceFileLoader):
    """Where torch_npu is installed, torch loads it unasked, so scripts use the card without importing it."""

    def exec_module(self, module: ModuleType) -> None:
        """Load torch, and then register the card."""
        super().exec_module(module)
        importlib.import_module("npusim.sandbox.card")


def _served(name: str) -> ModuleType:
    install()
    return importlib.import_module(name)


def install() -> None:
    """From now on `import asc` and `import torch_npu` give ours. A second call does nothing."""
    if any(isinstance(finder, Finder) for finder in sys.meta_path):
        return
    for name in [name for name in sys.modules if name.partition(".")[0] in ("asc", "torch_npu")]:
        del sys.modules[name]
    sys.meta_path.insert(0, Finder())
    if "torch" in sys.modules:
        importlib.import_module("npusim.sandbox.card")
