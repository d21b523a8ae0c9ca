"""A build for one kind of core, loaded into this process, and the kernels in it."""

import ctypes
import functools
import os
from ctypes import POINTER, c_char_p, c_int64, c_uint64, c_void_p
from dataclasses import dataclass
from pathlib import Path

from npusim.ascendc import native
from npusim.ascendc.lines import Library
from npusim.errors import InputError


class _Parameter(ctypes.Structure):
    _fields_ = (("spelling", c_char_p), ("element", c_char_p), ("size", c_uint64), ("is_pointer", c_uint64))


class _Entry(ctypes.Structure):
    _fields_ = (
        *((name, c_char_p) for name in ("file", "signature", "names")),
        *((name, c_int64) for name in ("line", "cubes", "vectors", "is_mix")),
        ("start", c_void_p),
        ("parameters", POINTER(_Parameter)),
        ("count", c_uint64),
    )


@dataclass(frozen=True)
class Parameter:
    """Of a kernel."""

    name: str
    spelling: str
    """Its type, as the compiler writes it."""
    element: str | None
    """The type of a number, or of what a pointer points to; None for a struct."""
    size: int
    is_pointer: bool


@dataclass(frozen=True, eq=False)
class Entry:
    """A kernel, or one instance of a template kernel, in one build."""

    image: "Image"
    name: str
    signature: str
    file: str
    line: int
    cores: tuple[int, int, bool] | None
    """If its declaration tells: the cube cores and vector cores of a block, and whether cross-core flags work."""
    start: int
    parameters: tuple[Parameter, ...]
    auto_sync: bool = True


class Image(Library):
    """Each core that runs it has its own copy of its variables."""

    def __init__(self, path: Path, runtime: Path) -> None:
        self.runtime = native.runtime(runtime)
        super().__init__(path)
        first, variables, end = map(self.address_of, ("npusim_kernels_start", "npusim_kernels_end", "npusim_image_end"))
        self.handle = self.runtime.npusim_image(self.base, variables, end)
        entries = [self._entry(_Entry.from_address(at)) for at in range(first, variables, ctypes.sizeof(_Entry))]
        self.entries = {(entry.file, entry.signature): entry for entry in entries}

    def entry_at(self, address: int) -> Entry:
        """The kernel whose description lies there."""
        return self._entry(_Entry.from_address(address))

    def _entry(self, entry: _Entry) -> Entry:
        name, *names = entry.names.decode().split()
        if names and names[-1].endswith("..."):
            pack = names.pop().removesuffix("...")
            names += [f"{pack}{number}" for number in range(entry.count - len(names))]
        if len(names) != entry.count:
            raise InputError(f"cannot read the parameters of the kernel {name}: give each a plain name")
        parameters = tuple(
            Parameter(
                name,
                _type(found.spelling),
                found.element and found.element.decode(),
                found.size,
                bool(found.is_pointer),
            )
            for name, found in zip(names, entry.parameters[: entry.count], strict=True)
        )
        cores = None if entry.cubes < 0 else (entry.cubes, entry.vectors, bool(entry.is_mix))
        signature = entry.signature.decode(errors="replace")
        return Entry(self, name, signature, os.fsdecode(entry.file), entry.line, cores, entry.start, parameters)


def _type(function: bytes) -> str:
    return function.decode().partition("[T = ")[2].removesuffix("]")


@functools.cache
def image(path: Path, runtime: Path) -> Image:
    """A library is loaded once, however many programs share it."""
    return Image(path, runtime)
