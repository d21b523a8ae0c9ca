"""Which cores a kernel runs on. One that does not say has those whose instructions its code can reach."""

import functools
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from npusim.ascendc.images import Entry
from npusim.errors import InputError
from npusim.runtime.launch import Grid

# By the vendor's KernelMetaType: the cube cores and vector cores of a block, and whether cross-core flags work.
TASK_TYPES = [(0, 1, False), (1, 0, False), (0, 1, True), (1, 0, True), (1, 1, True), (1, 2, True)]
KEYED = 100  # added to the type that a kernel states for its tiling key
MIXES = {(0, 1), (1, 0), (1, 1), (1, 2)}
MARKS = re.compile(
    rb"_ZN6npusim(?:\d+Uses(Vector|Cube)Unit|\d+UsesCube(Memory)|8TaskTypeILi(\d+)E)|_ZN7AscendC\d+Data(Copy)(?:Pad)?I"
)
SYMBOL = np.dtype([("name", "<u4"), ("info", "u1"), ("rest", "V3"), ("value", "<i8"), ("size", "<i8")])
RELOCATION = np.dtype([("place", "<i8"), ("type", "<u4"), ("symbol", "<u4"), ("addend", "<i8")])
FUNCTION = 2  # a symbol's type
CALL_BYTES = 4  # by which x86 lowers the addend of a call


def grid_of(entries: Mapping[bool, Entry], blocks: int) -> Grid:
    """`entries` has the kernel in the cube's build under True, and in the vector's under False."""
    entry = next(iter(entries.values()))
    if entry.cores:
        cubes, vectors, hardware_sync = entry.cores
        if (cubes, vectors) not in MIXES:
            raise InputError(f"{entry.name} is __mix__({cubes}, {vectors}): the 910B has 1:2, 1:1, 1:0 and 0:1")
    else:
        marks = {cube: _marks(entry) for cube, entry in entries.items()}
        stated = sorted(int(mark) for found in marks.values() for mark in found if mark.isdigit())
        stated = [mark - KEYED for mark in stated if mark >= KEYED] or stated
        # Either kind of core copies, and libraries lay out the cube's memories whether they use them or not.
        on_cubes, on_vectors = marks.get(True, set()), marks.get(False, set())
        cubes = int(b"Cube" in on_cubes or {b"Memory", b"Copy"} <= on_cubes)
        works = b"Vector" in on_vectors or (b"Copy" in on_vectors and b"Cube" in on_cubes - on_vectors)
        vectors = (1 + cubes) * (works or not cubes)
        if stated and stated[-1] >= len(TASK_TYPES):
            raise InputError(f"{entry.name} asks for a kernel type that the 910B does not have")
        cubes, vectors, hardware_sync = TASK_TYPES[stated[0]] if stated else (cubes, vectors, True)
    for cube, count in ((True, cubes), (False, vectors)):
        if count and cube not in entries:
            raise InputError(f"{entry.name} runs on {'cube' if cube else 'vector'} cores, but their build lacks it")
    return Grid(blocks, cubes, vectors, hardware_sync, all(entry.auto_sync for entry in entries.values()))


@functools.cache
def _marks(entry: Entry) -> set[bytes]:
    callees, marks = _call_graph(entry.image.path)
    reached, left = set(), [entry.start - entry.image.base]
    while left:
        if (function := left.pop()) not in reached:
            reached.add(function)
            left += callees[function]
    return {mark for function, mark in marks.items() if function in reached}


@functools.cache
def _call_graph(path: Path) -> tuple[dict[int, list[int]], dict[int, bytes]]:
    """By their addresses: the functions that each names, and the marks. The linker has kept the relocations."""
    from elftools.elf.elffile import ELFFile

    with path.open("rb") as file:
        table, names, moves = (
            s.data() for s in map(ELFFile(file).get_section_by_name, (".symtab", ".strtab", ".rela.text"))
        )
    symbols, relocations = np.frombuffer(table, SYMBOL), np.frombuffer(moves, RELOCATION)
    functions = np.sort(symbols[(symbols["info"] & 15 == FUNCTION) & (symbols["size"] > 0)], order="value")
    starts, targets = functions["value"], symbols["value"][relocations["symbol"]] + relocations["addend"] + CALL_BYTES
    callers, called = (np.searchsorted(starts, at, "right") - 1 for at in (relocations["place"], targets))
    inside = (called >= 0) & (targets < starts[called] + functions["size"][called])
    callees = defaultdict(list)
    for caller, callee in zip(starts[callers[inside]].tolist(), starts[called[inside]].tolist(), strict=True):
        callees[caller].append(callee)
    found = ((start, MARKS.match(names, name)) for start, name in functions[["value", "name"]].tolist())
    return callees, {start: mark[mark.lastindex or 0] for start, mark in found if mark}
