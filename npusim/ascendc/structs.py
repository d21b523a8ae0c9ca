"""The layouts of a program's structs, read from the debugging information of its build."""

import functools
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from npusim.lowering.dtypes import DataType

RECORDS = ("DW_TAG_structure_type", "DW_TAG_class_type", "DW_TAG_union_type")
BOOLEAN, FLOAT, SIGNED = 2, 4, (5, 6)  # DWARF's encodings
NOT_AUTHORED = ("std::", "npusim::", "__")


@dataclass(frozen=True)
class Number:
    """An integer, a float, a bool or an enumeration."""

    dtype: np.dtype
    bits: int = 0
    """The width of a bit-field."""

    @property
    def size(self) -> int:
        """In bytes."""
        return self.dtype.itemsize


@dataclass(frozen=True)
class Opaque:
    """A pointer, or another type that Python has no value for."""

    size: int


@dataclass(frozen=True)
class Array:
    """An array of several dimensions is an array of arrays."""

    element: "Layout"
    length: int

    @property
    def size(self) -> int:
        """In bytes."""
        return self.length * self.element.size


@dataclass(frozen=True)
class Field:
    """A member of a struct."""

    name: str
    bit: int
    layout: "Layout"

    @property
    def end(self) -> int:
        """The bit after its last."""
        return self.bit + (getattr(self.layout, "bits", 0) or 8 * self.layout.size)


@dataclass(frozen=True)
class Struct:
    """A struct, class or union. The members of its bases and of its anonymous members are its own."""

    name: str
    size: int
    fields: tuple[Field, ...]


Layout = Number | Opaque | Array | Struct


@functools.cache
def structs_of(library: Path) -> list[Struct]:
    """Those that the code in this build uses, by their qualified names."""
    from elftools.elf.elffile import ELFFile

    dwarf = ELFFile(io.BytesIO(library.read_bytes())).get_dwarf_info(relocate_dwarf_sections=False)
    named = ((name, at) for name, at in (dwarf.get_pubtypes() or {}).items() if not name.startswith(NOT_AUTHORED))
    return [struct for name, at in named for struct in _declared(name, dwarf.get_DIE_from_lut_entry(at))]


def named(structs: list[Struct], spelling: str) -> list[Struct]:
    """Those that a type may be. Its spelling can lack namespaces and a template's default arguments."""

    def plain(name: str) -> str:
        return re.sub(r"\b(?:const|volatile|struct|class|__restrict)\b|(?<=\d)[UL]+\b|[\s*]", "", name)

    wanted = plain(spelling)
    pattern = re.compile("(?:.*::)?" + re.escape(wanted).replace(">", "(?:,.*)?>"))
    found = [struct for struct in structs if pattern.fullmatch(plain(struct.name))]
    return [struct for struct in found if plain(struct.name) == wanted] or found


def _declared(name: str, die: Any) -> Iterator[Struct]:
    """This type if it is a struct, and the types inside it, which the index leaves out."""
    if isinstance(layout := _layout(die), Struct) and layout.fields:
        yield Struct(name, layout.size, layout.fields)
    for child in die.iter_children() if die.tag in RECORDS else ():
        if child.tag in (*RECORDS, "DW_TAG_typedef") and _name(child):
            yield from _declared(f"{name}::{_name(child)}", child)


def _layout(die: Any) -> Layout:
    size = _value(die, "byte_size")
    if die.tag in RECORDS:
        return Struct(_name(die), size, tuple(_fields(die)))
    if die.tag == "DW_TAG_array_type":
        layout = _layout(die.get_DIE_from_attribute("DW_AT_type"))
        for axis in reversed(list(die.iter_children())):
            layout = Array(layout, _value(axis, "count"))
        return layout
    if die.tag == "DW_TAG_base_type" and 0 < size <= 8:
        encoding = _value(die, "encoding")
        kind = "float" if encoding == FLOAT else "int" if encoding in SIGNED else "uint"
        dtype = DataType("bfloat16" if _name(die) == "__bf16" else f"{kind}{8 * size}").numpy
        return Number(np.dtype(bool) if encoding == BOOLEAN else dtype)
    if "DW_AT_type" in die.attributes and not re.search("pointer|ptr|reference|subroutine", die.tag):
        return _layout(die.get_DIE_from_attribute("DW_AT_type"))  # a typedef, a qualifier or an enumeration
    return Opaque(size or 8)


def _fields(die: Any) -> Iterator[Field]:
    for child in die.iter_children():
        if child.tag not in ("DW_TAG_member", "DW_TAG_inheritance") or _value(child, "declaration"):
            continue
        if not isinstance(start := _value(child, "data_member_location"), int):  # a virtual base
            continue
        bit, layout = 8 * start, _layout(child.get_DIE_from_attribute("DW_AT_type"))
        if (bits := _value(child, "bit_size")) and isinstance(layout, Number):
            # DWARF 4 may count from the highest bit of the word.
            from_top = 8 * _value(child, "byte_size") - _value(child, "bit_offset") - bits
            bit += from_top if "DW_AT_bit_offset" in child.attributes else _value(child, "data_bit_offset")
            layout = Number(layout.dtype, bits)
        if _name(child):
            yield Field(_name(child), bit, layout)
        elif isinstance(layout, Struct):
            yield from (Field(field.name, bit + field.bit, field.layout) for field in layout.fields)


def _value(die: Any, attribute: str) -> Any:
    return found.value if (found := die.attributes.get(f"DW_AT_{attribute}")) else 0


def _name(die: Any) -> str:
    return str((_value(die, "name") or b"").decode(errors="replace"))
