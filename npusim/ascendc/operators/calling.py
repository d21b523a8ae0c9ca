"""Checks a call against an operator's definition, and lays it out for csrc/tiler/main.cc."""

import struct
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from npusim.ascendc.definitions import DYNAMIC, OPTIONAL, TYPE_NAMES, TYPES, Attribute, Definition, TensorDefinition
from npusim.errors import InputError
from npusim.runtime.arguments import Argument, as_argument, is_tensor

CODES = {"int": "q", "float": "f", "bool": "?"}
MOST_AXES = 25


class Call:
    """Tensors go in the order of the definition, inputs first, or by name. Attributes go by name."""

    def __init__(self, definition: Definition, args: Sequence[Any], named: Mapping[str, Any]) -> None:
        self.declared = sorted(definition.tensors, key=lambda tensor: tensor.is_output)
        names, left = list(dict.fromkeys(tensor.name for tensor in self.declared)), dict(named)
        if len(args) > len(names) or set(names[: len(args)]) & left.keys():
            raise InputError(f"{definition.name} takes the tensors {', '.join(names)}, each once")
        given = dict(zip(names, args, strict=False)) | {name: left.pop(name) for name in names if name in left}
        self.tensors = {each.name: _tensors(each, given.get(each.name)) for each in self.declared}
        """For each name at most one, unless it is DYNAMIC. An output with the name of an input is that tensor."""
        self.types = self._types()
        """NumPy's name for the type of each, those that were left out included."""
        if definition.attributes and (unknown := left.keys() - {each.name for each in definition.attributes}):
            known = ", ".join([*names, *(each.name for each in definition.attributes)])
            raise InputError(f"{definition.name} has no `{min(unknown)}`: it has {known}")
        attributes = definition.attributes or [
            Attribute(name, _kind(name, value), None) for name, value in left.items()
        ]
        self._attributes = [np.frombuffer(_packed(each, left.get(each.name)), np.uint8) for each in attributes]

    def _types(self) -> dict[str, str]:
        given = {name: tensors[0].dtype.name for name, tensors in self.tensors.items() if tensors}
        listed = [each for each in self.declared if each.types]
        rows = range(max((len(each.types) for each in listed), default=1))
        for row in (
            {each.name: TYPE_NAMES.get(each.types[i % len(each.types)], "uint8") for each in listed} for i in rows
        ):
            free = (each for each in self.declared if each.any_of_types and each.name in given)
            if given.items() <= (given | row).items() and all(TYPES[given[e.name]][0] in e.any_of_types for e in free):
                return row | given
        types = ", ".join(f"{name} {dtype}" for name, dtype in given.items())
        raise InputError(f"the operator's definition has no combination with {types}")

    def words(self) -> np.ndarray:
        """They point into this object."""
        words: list[int] = []
        for is_output in (False, True):
            lists = [self.tensors[each.name] for each in self.declared if each.is_output == is_output]
            words.append(len(lists))
            for tensors in lists:
                words.append(len(tensors))
                for tensor in tensors:
                    data = tensor.array.ctypes.data if tensor.array is not None else 0
                    words += [TYPES[tensor.dtype.name][0], data, tensor.ndim, *tensor.shape]
        return np.array([*words, len(self._attributes), *(value.ctypes.data for value in self._attributes)], np.int64)


def _tensors(declared: TensorDefinition, value: Any) -> list[Argument]:
    if value is None and declared.option in (OPTIONAL, DYNAMIC):
        return []
    is_list = declared.option == DYNAMIC and isinstance(value, list | tuple)
    tensors = [_tensor(declared, each) for each in (value if is_list else [value])]
    if len({tensor.dtype for tensor in tensors}) > 1:
        raise InputError(f"the tensors of the list `{declared.name}` must have one type")
    return tensors


def _tensor(declared: TensorDefinition, value: Any) -> Argument:
    name = declared.name
    if not is_tensor(value):
        role = "the output" if declared.is_output else "the input"
        raise InputError(f"{role} `{name}` needs a tensor" + f", not {type(value).__name__}" * (value is not None))
    tensor = as_argument(value)
    if tensor.dtype.name not in TYPES or tensor.ndim > MOST_AXES:
        raise InputError(f"`{name}` is {tensor.dtype} with {tensor.ndim} axes, which an operator cannot take")
    return tensor


def _kind(name: str, value: Any) -> str:
    """For an operator that declares no attributes."""
    if isinstance(value, list | tuple):
        return f"list[{_kind(name, value[0]) if value else 'int'}]"
    kinds = {"bool": bool | np.bool_, "int": int | np.integer, "float": float | np.floating, "str": str}
    if found := next((kind for kind, types in kinds.items() if isinstance(value, types)), None):
        return found
    raise InputError(f"the operator has no tensor `{name}`, and a {type(value).__name__} cannot be an attribute")


def _packed(attribute: Attribute, given: Any) -> bytes:
    name, kind, default = attribute
    if (value := default if given is None else given) is None:
        raise InputError(f"the attribute `{name}` needs a value")
    try:
        if kind == "str":
            return str.encode(value) + b"\0"
        if kind in CODES:
            return struct.pack(CODES[kind], value).ljust(8, b"\0")
        return struct.pack(f"Q{len(value)}{CODES[kind[5:-1]]}", len(value), *value)
    except (TypeError, KeyError, OverflowError, struct.error):
        raise InputError(f"the attribute `{name}` takes {kind}, not {value!r}") from None
