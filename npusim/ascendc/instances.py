"""Makes the instance of a template kernel that Python names."""

import ctypes
import re
from dataclasses import replace

import numpy as np

from npusim.ascendc import images
from npusim.ascendc.build import Sources, build
from npusim.ascendc.images import Entry, Image
from npusim.ascendc.kinds import SYMBOL
from npusim.ascendc.program import kernels_of
from npusim.ascendc.running import Entries
from npusim.errors import InputError

NAME = re.compile(r"\s*(?:\w*::)*(\w+)\s*(?:<[^;#\n\"]*>)?\s*")
EPILOGUE = """
# 1 "<the kernel named from Python>"
extern "C" {{ __attribute__((visibility("default"), used, retain)) auto* npusim_named = &{}; }}
"""


def instance(sources: Sources, spelling: str) -> Entries:
    """The kernel that `spelling`, such as "add<half, 256>", names at the end of its file."""
    if not (match := NAME.fullmatch(spelling)):
        raise InputError(f'{spelling!r} names no kernel: write it as C++ does, such as "add<half, 256>"')
    word = re.compile(rf"__global__[^;{{]*\b{match[1]}\s*\(")
    files = sorted(sources.files, key=lambda file: not word.search(file.read_text(errors="replace")))
    built = build(replace(sources, files=files, epilogue=EPILOGUE.format(spelling)), with_host=False)
    kernels = kernels_of(built)
    for library in built.libraries.values():
        if entry := _named(images.image(library, built.runtime)):
            return kernels[entry.file, entry.signature]
    raise InputError(f"{spelling} is not a kernel: it lacks __global__, or a body")


def _named(image: Image) -> Entry | None:
    """The entry is a static variable of the kernel, so its symbol follows from the kernel's."""
    from elftools.elf.elffile import ELFFile

    with image.path.open("rb") as file:
        table, names = (section.data() for section in map(ELFFile(file).get_section_by_name, (".symtab", ".strtab")))
    symbols = np.frombuffer(table, SYMBOL)[["name", "value"]].tolist()
    addresses = {names[at : names.index(0, at)]: image.base + value for at, value in symbols}
    kernel = ctypes.c_uint64.from_address(image.address_of("npusim_named")).value
    for name in (name for name, address in addresses.items() if address == kernel):
        scope = name[2:] if name.startswith(b"_Z") else b"%d%b" % (len(name), name)
        if found := addresses.get(b"_ZZ%bE12npusim_entry" % scope):
            return image.entry_at(found)
    return None
