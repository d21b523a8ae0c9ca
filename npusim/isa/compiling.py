"""How the simulator's numba functions are compiled and cached.

numba's own cache keeps stale code when a callee in another file changes, and misses for closures over functions. Ours
is keyed on the sources that a function can reach, and lies in the user's cache folder, so a read-only install works.
"""

import functools
import hashlib
import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
import platformdirs
from numba.core import caching, ccallback, codegen, compiler, sigutils

# Without numba's runtime nothing allocates, and arrays pass between functions free of reference counts.
OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False}


class _Unoptimised(codegen.JITCodeLibrary):
    """Code that is only ever linked into its callers, and optimised there."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Helper(compiler.Compiler):
    """numba would make machine code for every helper on its own, which takes a third of the first run."""

    def compile_extra(self, func: Callable[..., Any]) -> Any:
        state, key = self.state, object().__sizeof__  # numba wants a built-in function, and one of its own for each
        state.library, state.flags.no_compile = _Unoptimised(state.targetctx.codegen(), func.__qualname__), True
        result = super().compile_extra(func)
        state.targetctx.insert_user_function(key, result.fndesc, [result.library])
        return result._replace(entry_point=key)


INTERNAL = OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "pipeline_class": _Helper}


def inline(function: Callable[..., Any]) -> Any:
    """A small function that only other numba functions call."""
    return numba.njit(forceinline=True, **INTERNAL)(function)


def internal(function: Callable[..., Any]) -> Any:
    """A larger function that only other numba functions call."""
    return numba.njit(**INTERNAL)(function)


def entry(function: Callable[..., Any]) -> Any:
    """A function that Python calls. It cannot allocate: the caller brings the arrays."""
    dispatcher = numba.njit(no_cfunc_wrapper=True, **OPTIONS)(function)
    dispatcher._cache = _Cache(function, "")
    return dispatcher


def routine(function: Callable[..., Any], variant: object = "") -> int:
    """The address of `function`, compiled for `native.call`: it takes integers and returns one.

    `variant` must tell apart all closures that share the function's code.
    """
    key = function.__code__, variant
    if key not in _ROUTINES:
        signature = sigutils.normalize_signature(numba.int64(*[numba.int64] * function.__code__.co_argcount))
        compiled = ccallback.CFunc(function, signature, locals={}, options=OPTIONS)
        compiled._cache = _Cache(function, variant)
        compiled.compile()
        _ROUTINES[key] = compiled
    return int(_ROUTINES[key].address)


_ROUTINES: dict[object, Any] = {}  # keeps the machine code alive


@functools.cache
def _folder(layer: str) -> Path:
    digest = hashlib.sha256(f"{numba.__version__} {np.__version__}".encode())
    for name in sorted({"isa", layer} | ({"engine"} if layer == "check" else set())):
        for path in sorted(Path(importlib.import_module(f"npusim.{name}").__path__[0]).rglob("*.py")):
            source = path.read_bytes()
            if name == "isa" or b"isa.compiling" in source:
                digest.update(source)
    root = numba.config.CACHE_DIR or platformdirs.user_cache_dir()
    return Path(root, "npusim", f"{layer}-{digest.hexdigest()[:16]}")


def has_cache(layer: str) -> bool:
    return _folder(layer).exists()


@functools.cache
def _announce() -> None:
    print("npusim: compiling parts of the simulator; they are kept for later runs", file=sys.stderr)


class _Locator(caching._CacheLocator):
    def __init__(self, module: str) -> None:
        self.layer = module.split(".")[1]
        self._py_file = module

    @classmethod
    def from_function(cls, py_func: Callable[..., Any], py_file: str) -> "_Locator":
        return cls(py_func.__module__)

    def get_cache_path(self) -> str:
        return str(_folder(self.layer))

    def get_source_stamp(self) -> int:
        return 0

    def get_disambiguator(self) -> str:
        return ""


class _Impl(caching.CompileResultCacheImpl):
    _locator_classes = (_Locator,)


class _Cache(caching.FunctionCache):
    _impl_class = _Impl

    def __init__(self, function: Callable[..., Any], variant: object) -> None:
        if variant:  # a file and symbol for each variant, so that no two processes or closures meet in one
            function.__qualname__ += "_" + hashlib.sha256(repr(variant).encode()).hexdigest()[:16]
        super().__init__(function)

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        return sig, codegen.magic_tuple()

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        loaded = self._load_overload(sig, target_context)  # without first importing all that only compiling needs
        if loaded is None:
            _announce()
        return loaded

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except OSError:  # a home that cannot be written costs time, not the run
            pass
