"""What an operator's host code tells: its definition while it starts, then its tiling."""

import ctypes
from typing import Any

import numpy as np

from npusim.ascendc.definitions import Attribute, Definition, Request, TensorDefinition
from npusim.ascendc.host.card import Card
from npusim.ascendc.template_keys import TemplateKeys
from npusim.errors import InputError

ELEMENTS = {"list[int]": np.int64, "list[float]": np.float32, "list[bool]": np.bool_}


def _request(card: Card) -> Request:
    if "request" not in card.settings:
        raise InputError("this is an operator's host code: load its folder with npusim.ascendc.load_operator")
    return card.settings["request"]


def _own(card: Card) -> Request:
    """A whole program may declare tiling structs too. Nobody asks what it tells of those."""
    return card.settings.get("request") or Request()


def _definition(card: Card) -> Definition:
    return _request(card).definition


def _array(address: int, count: int, dtype: type) -> list[Any]:
    return list(np.frombuffer(ctypes.string_at(address, count * np.dtype(dtype).itemsize), dtype).tolist())


def new_configuration(card: Card) -> int:
    """A handle for a list of inputs and outputs."""
    return card.add([])


def declare_operator(card: Card, name: str, own: int) -> None:
    """`own` is the configuration that holds its tensors."""
    if _definition(card).name:
        raise InputError(f"op_host defines both {_definition(card).name} and {name}: give each a folder of its own")
    _definition(card).name, _definition(card).tensors = name, card.objects[own]


def add_configuration(card: Card, chip: str, configuration: int) -> None:
    """That of the 910B replaces the operator's tensors of the same names, and adds its others."""
    if chip.lower() == "ascend910b":
        tensors = {
            (each.name, each.is_output): each for each in _definition(card).tensors + card.objects[configuration]
        }
        _definition(card).tensors[:] = tensors.values()


def declare_tensor(card: Card, configuration: int, name: str, is_output: int) -> int:
    """A handle for it."""
    card.objects[configuration].append(tensor := TensorDefinition(name, bool(is_output)))
    return card.add(tensor)


def set_tensor(card: Card, tensor: int, setting: str, value: int) -> None:
    """One field of its TensorDefinition."""
    setattr(card.objects[tensor], setting, value)


def set_types(card: Card, tensor: int, setting: str, address: int, count: int) -> None:
    """One of its lists of types."""
    setattr(card.objects[tensor], setting, _array(address, count, np.int32))


def declare_attribute(card: Card, name: str, kind: str, default: Any = None, count: int = 0) -> None:
    """The default of a list is `count` elements at an address."""
    if default is not None and kind in ELEMENTS:
        default = _array(default, count, ELEMENTS[kind])
    _definition(card).attributes.append(Attribute(name, kind, default))


def declare_field(card: Card, struct: str, type_name: str, name: str, count: int) -> None:
    """`count` is 0 but for an array."""
    _own(card).definition.structs.setdefault(struct, {})[name] = type_name, count


def register_struct(card: Card, key: str, struct: str, size: int) -> None:
    """`key` is the operator's name, with "_" and a tiling key if the struct is only for that."""
    _own(card).definition.registered[key] = struct, size


def set_text(card: Card, which: str, text: str) -> None:
    """The declared template parameters, or their selected combinations."""
    setattr(_definition(card), which, text)


def template_key(card: Card, *values: int) -> int:
    """GET_TPL_TILING_KEY."""
    return TemplateKeys(_definition(card).declared, _definition(card).selected).key_of(values)


def request(card: Card) -> int:
    """The address of the call's words, or 0 if only the definition is wanted."""
    return 0 if (words := _request(card).words) is None else int(words.ctypes.data)


def name_struct(card: Card, name: str) -> None:
    """The type of the tiling data, or the signature of a function that has it as its template argument."""
    _own(card).struct = name.partition("[T = ")[2].removesuffix("]") or name


def log_error(card: Card, text: str) -> None:
    """Shown if the tiling fails."""
    _own(card).errors.append(text + "".join(f" ({each.file}:{each.line})" for each in card.site.locations[:1]))


def tiled(card: Card, key: int, blocks: int, workspace: int, clears_outputs: int, data: int, size: int) -> None:
    """The tiling function has succeeded."""
    _request(card).result = key, blocks, workspace, bool(clears_outputs), ctypes.string_at(data, size)
