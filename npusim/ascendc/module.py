"""C++ kernels, launched from Python."""

import functools
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from npusim.ascendc.build import Sources, build
from npusim.ascendc.launching import launch_kernel
from npusim.ascendc.program import kernels_of
from npusim.ascendc.running import Entries
from npusim.lowering.dtypes import DataType
from npusim.runtime import Run
from npusim.runtime.arguments import as_argument

PathLike = str | os.PathLike[str]


class Kernel:
    """Launch it as `kernel[blocks](...)`."""

    def __init__(self, entries: Entries) -> None:
        self._entries, self._entry = entries, next(iter(entries.values()))

    def __getitem__(self, blocks: int) -> Callable[..., Run]:
        return functools.partial(self._launch, blocks)

    def _launch(self, blocks: int, *args: Any) -> Run:
        arguments = [
            as_argument(given)
            if parameter.is_pointer
            else DataType(parameter.element or "").numpy.type(given).tobytes()
            for parameter, given in zip(self._entry.parameters, args, strict=True)
        ]
        return launch_kernel(self._entries, blocks, arguments)


def load(
    sources: PathLike | Iterable[PathLike], include_dirs: Iterable[PathLike] = (), defines: Mapping[str, object] = {}
) -> Any:
    """Compile Ascend C. Each kernel is an attribute of the result."""
    files = [sources] if isinstance(sources, str | os.PathLike) else sources
    built = build(Sources([*map(Path, files)], [*map(Path, include_dirs)], defines), with_host=False)
    return SimpleNamespace(**{entries[min(entries)].name: Kernel(entries) for entries in kernels_of(built).values()})
