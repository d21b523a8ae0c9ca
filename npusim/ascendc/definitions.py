"""An operator as its host code declares it."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

OPTIONAL, REQUIRED, DYNAMIC = 1, 2, 3  # as in include/register/op_def_registry.h
# By NumPy's name: the graph engine's number and name, and the kernel's type.
TYPES = {
    "float32": (0, "DT_FLOAT", "float"),
    "float16": (1, "DT_FLOAT16", "half"),
    "int8": (2, "DT_INT8", "int8_t"),
    "int32": (3, "DT_INT32", "int32_t"),
    "uint8": (4, "DT_UINT8", "uint8_t"),
    "int16": (6, "DT_INT16", "int16_t"),
    "uint16": (7, "DT_UINT16", "uint16_t"),
    "uint32": (8, "DT_UINT32", "uint32_t"),
    "int64": (9, "DT_INT64", "int64_t"),
    "uint64": (10, "DT_UINT64", "uint64_t"),
    "float64": (11, "DT_DOUBLE", "double"),
    "bool": (12, "DT_BOOL", "bool"),
    "bfloat16": (27, "DT_BF16", "bfloat16_t"),
}
TYPE_NAMES = {number: name for name, (number, _, _) in TYPES.items()}


@dataclass
class TensorDefinition:
    """An input or an output."""

    name: str
    is_output: bool
    option: int = REQUIRED
    types: list[int] = field(default_factory=list)
    """Its type in each combination that the operator is built for."""
    any_of_types: list[int] = field(default_factory=list)
    initial: int | None = None
    """What the framework fills an output with."""


class Attribute(NamedTuple):
    """`kind` is the name of a Python type."""

    name: str
    kind: str
    default: Any


@dataclass
class Definition:
    """All that the host code's static initialisers declare."""

    name: str = ""
    tensors: list[TensorDefinition] = field(default_factory=list)
    attributes: list[Attribute] = field(default_factory=list)
    structs: dict[str, dict[str, tuple[str, int]]] = field(default_factory=dict)
    """Those made by BEGIN_TILING_DATA_DEF: each field's type, and its length if it is an array."""
    registered: dict[str, tuple[str, int]] = field(default_factory=dict)
    declared: str = ""
    selected: str = ""


@dataclass
class Request:
    """One run of the host code, and what it answers."""

    words: np.ndarray | None = None
    definition: Definition = field(default_factory=Definition)
    errors: list[str] = field(default_factory=list)
    struct: str = ""
    result: tuple[int, int, int, bool, bytes] | None = None
