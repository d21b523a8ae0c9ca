"""C++ kernels, launched from Python."""

import functools
import operator
import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from npusim.ascendc import packing, passing, structs
from npusim.ascendc.build import Sources, build
from npusim.ascendc.instances import instance
from npusim.ascendc.launching import launch_kernel
from npusim.ascendc.program import kernels_of
from npusim.ascendc.running import Entries
from npusim.ascendc.snapshots import Snapshot
from npusim.errors import InputError, RefusedLaunch
from npusim.host_lines import host_site, refusing
from npusim.messages.findings import KernelError
from npusim.runtime import Run

PathLike = str | os.PathLike[str]


class Builder:
    """How this process comes by its builds. A worker of `tune` or `sweep` appends its own to BUILDERS."""

    def locate(self, sources: Sources) -> Sources:
        """Where the files that `load` was given really lie."""
        return sources

    def compiling(self) -> AbstractContextManager[None]:
        """Entered for each build."""
        return nullcontext()


BUILDERS = [Builder()]


class NoKernel(InputError, AttributeError):
    """The name is that of no kernel, or of several."""


class Kernel:
    """Launch it as `kernel[blocks](...)`."""

    def __init__(self, module: "Module", spelling: str, entries: Entries) -> None:
        self._module, self._spelling, self._entries = module, spelling, entries
        self._entry = next(iter(entries.values()))

    def __getitem__(self, where: int | tuple[Any, ...]) -> Callable[..., Run]:
        """`kernel[blocks]` or `kernel[blocks, stream]`."""
        return functools.partial(self._launch, where[0] if isinstance(where, tuple) and where else where)

    def __call__(self, *args: Any, **kwargs: Any) -> Run:
        with refusing():
            raise InputError(f"say how many blocks run the kernel, as {self._entry.name}[8](...)")

    def __repr__(self) -> str:
        return f"<kernel {passing.declaration(self._entry)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, (self._module, self._spelling)

    def _launch(self, blocks: Any, /, *args: Any, **kwargs: Any) -> Run:
        try:
            with refusing():
                if not isinstance(blocks, int | np.integer):
                    raise InputError(f"the brackets after a kernel hold its number of blocks, not {blocks!r}")
                return launch_kernel(self._entries, int(blocks), passing.passed(self._entry, args, kwargs), host_site())
        except (KernelError, RefusedLaunch) as error:
            raise error.with_traceback(None) from None  # our frames would bury the finding


class Module:
    """A compiled program. Its kernels are `module.add`, and those of a template `module["add<half, 256>"]`."""

    def __init__(self, sources: Sources, snapshot: Snapshot | None = None) -> None:
        with BUILDERS[-1].compiling():
            built = build(sources, with_host=False)
        self._snapshot = snapshot or Snapshot.of(sources, built.files)
        self._libraries = list(built.libraries.values())
        self._by_name: dict[str, list[Entries]] = {}
        for entries in kernels_of(built).values():
            self._by_name.setdefault(next(iter(entries.values())).name, []).append(entries)
        self._kernels = {name: Kernel(self, name, found[0]) for name, found in self._by_name.items() if len(found) == 1}
        vars(self).update(self._kernels)

    def __getattr__(self, name: str) -> Kernel:
        if name.startswith("_"):
            raise AttributeError(name)
        if not name.isidentifier():
            return self[name]
        file, how = self._snapshot.sources.files[0].name, f'module["{name}<float>"]'
        if found := self._by_name.get(name):
            signatures = "; ".join(next(iter(entries.values())).signature for entries in found[:4])
            raise NoKernel(f"{file} has {len(found)} kernels called {name} ({signatures}): name one, as {how}")
        names = ", ".join(self._by_name) or "none"
        raise NoKernel(f"{file} has no kernel {name}: it has {names}. Name a template with its arguments, as {how}")

    def __getitem__(self, spelling: str) -> Kernel:
        """A kernel as C++ names it. An instance of a template is compiled when it is first named."""
        if not isinstance(spelling, str):
            raise InputError("name the kernel before the blocks, as module.add[8](...)")
        if spelling not in self._kernels:
            if spelling.isidentifier():
                return self.__getattr__(spelling)
            with BUILDERS[-1].compiling():
                self._kernels[spelling] = Kernel(self, spelling, instance(self._snapshot.restored(), spelling))
        return self._kernels[spelling]

    def struct(self, name: str, /, **fields: Any) -> bytes:
        """The bytes of a struct that the kernels use. No kernel can have this name, which is a keyword of C++."""
        instances = (entry.image.path for kernel in self._kernels.values() for entry in kernel._entries.values())
        every = [struct for library in {*self._libraries, *instances} for struct in structs.structs_of(library)]
        found = list({struct.fields: struct for struct in structs.named(every, name)}.values())
        if len(found) != 1:
            cause = f"may be {' or '.join(struct.name for struct in found)}" if found else "is no struct in use"
            raise InputError(f"{name} {cause} in the kernels of {self._snapshot.sources.files[0].name}")
        return packing.pack(name, fields, found[0])

    def __repr__(self) -> str:
        return f"<module {self._snapshot.sources.files[0].name}: {', '.join(self._by_name) or 'no kernel yet'}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, (self._snapshot,)


def _rebuilt(snapshot: Snapshot) -> Module:
    return Module(snapshot.restored(), snapshot)


def load(
    sources: PathLike | Iterable[PathLike],
    include_dirs: PathLike | Iterable[PathLike] = (),
    defines: Mapping[str, object] = {},
    auto_sync: bool = True,
) -> Module:
    """Compile Ascend C. Each kernel is an attribute of the result, and the program's `main` is not run.

    A value of `defines` is a number, a bool, a piece of C++ as text, or None for a macro with no stated value.
    `auto_sync=False` stands for `--cce-auto-sync=off`. Raises InputError with the compiler's message.
    """
    return Module(replace(sources_of(sources, include_dirs, defines), auto_sync=auto_sync))


def sources_of(
    sources: PathLike | Iterable[PathLike], include_dirs: PathLike | Iterable[PathLike], defines: Mapping[str, object]
) -> Sources:
    """The arguments of `load`, checked."""
    if not isinstance(defines, Mapping):
        raise InputError(f'defines is a dict, such as {{"TILE": 256}}, not {defines!r}')
    macros = {name: _macro(name, value) for name, value in defines.items()}
    return BUILDERS[-1].locate(Sources(_paths(sources), _paths(include_dirs), macros))


def _paths(given: PathLike | Iterable[PathLike]) -> list[Path]:
    paths = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    for path in paths:
        if not isinstance(path, str | os.PathLike) or "\n" in os.fspath(path):
            raise InputError(f"load takes the paths of files and folders, not {str(path)[:40]!r}")
    return [Path(path) for path in paths]


def _macro(name: object, value: object) -> str | None:
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z_]\w*(?:\([\w\s,.]*\))?", name)):
        raise InputError(f"{name!r} cannot be the name of a macro")
    if isinstance(value, bool | np.bool_):
        return str(int(value))
    if not isinstance(value, str | int | float | np.number | None) or "\n" in str(value):
        raise InputError(f'the macro {name} takes a number or one line of C++, such as "half", not {value!r}')
    return None if value is None else str(value)
