"""Checks Python's arguments against a kernel's signature, and makes of each what its parameter takes."""

import inspect
import keyword
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from npusim.ascendc import packing, structs
from npusim.ascendc.images import Entry, Parameter
from npusim.ascendc.structs import Number, Opaque, Struct
from npusim.errors import InputError
from npusim.lowering.dtypes import DataType
from npusim.runtime.arguments import Argument, as_argument, element_type, is_tensor, is_workspace

UNTYPED = ("unsigned char", "char", "void", "std::byte")  # a pointer to these, GM_ADDR for one, points to anything


def signature(entry: Entry) -> inspect.Signature:
    """A name that is a keyword of Python's, such as `in`, gains an underscore."""
    names = [parameter.name + "_" * keyword.iskeyword(parameter.name) for parameter in entry.parameters]
    return inspect.Signature([inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names])


def declaration(entry: Entry) -> str:
    """The kernel's name and parameters, for people to read."""
    parameters = (f"{each.spelling} {each.name}".replace("* ", "*") for each in entry.parameters)
    return f"{entry.name}({', '.join(parameters).replace('unsigned char *', 'GM_ADDR ')})"


def passed(entry: Entry, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[bytes | Argument]:
    """The arguments as `launch_kernel` takes them."""
    keywords = {name + "_" * keyword.iskeyword(name): value for name, value in kwargs.items()}
    try:
        values = signature(entry).bind(*args, **keywords).arguments.values()
        return [_passed(entry, parameter, value) for parameter, value in zip(entry.parameters, values, strict=True)]
    except (TypeError, InputError) as error:
        raise InputError(f"cannot launch {declaration(entry)}: {error}") from None


def _passed(entry: Entry, parameter: Parameter, value: Any) -> bytes | Argument:
    name, base = parameter.name, _base(parameter)
    if not parameter.is_pointer:
        if parameter.element:
            dtype = np.dtype(bool) if base == "bool" else DataType(parameter.element).numpy
            return packing.pack(name, value, Number(dtype))
        found = [struct for struct in _declared(entry, parameter) if struct.size == parameter.size]
        if isinstance(value, Mapping) and not value and not found:  # a struct with no fields
            return bytes(parameter.size)
        if not (found or packing.is_laid_out(value)):
            raise InputError(f"the build does not tell the fields of `{name}`: give its {parameter.size} bytes")
        return packing.pack(name, value, found[0] if found else Opaque(parameter.size))
    if value is None:
        return bytes(parameter.size)
    if isinstance(value, Mapping) or packing.is_laid_out(value):
        return _behind_pointer(entry, parameter, value)
    if not is_tensor(value):
        raise InputError(f"`{name}` is a pointer, and takes a tensor, a struct or None, not {type(value).__name__}")
    tensor = as_argument(value)
    if tensor.dtype.names:  # an output or a workspace of structs
        return _as_bytes(name, tensor)
    given = element_type(tensor.dtype, name).name.lower()
    wanted = parameter.element or given
    # torch has few unsigned types, so the sign is let pass. Whatever has no element type of its own goes as uint8.
    is_typed = wanted != "uint8" or base == "bool"
    accepted = (wanted.removeprefix("u"), "int8" * (wanted == "int4"))
    if is_typed and base not in UNTYPED and given.removeprefix("u") not in accepted and not is_workspace(name, tensor):
        raise InputError(f"`{name}` points to {wanted}, and the tensor holds {tensor.dtype}: convert it, or view it so")
    return tensor


def _base(parameter: Parameter) -> str:
    return re.sub(r"\b(?:const|volatile|__restrict)\b|\*", "", parameter.spelling).strip()


def _declared(entry: Entry, parameter: Parameter) -> list[Struct]:
    return structs.named(structs.structs_of(entry.image.path), parameter.spelling)


def _behind_pointer(entry: Entry, parameter: Parameter, value: Any) -> Argument:
    """A struct in GM of its own. Where the pointer has no type, the names of a dict's fields tell which it is."""
    name, is_typed = parameter.name, _base(parameter) not in UNTYPED
    found = _declared(entry, parameter) if is_typed else []
    if isinstance(value, Mapping):
        raw = packing.pack(name, value, found[0]) if found else _by_field_names(entry, name, value)
    else:
        raw = packing.bytes_of(value)
        if found and len(raw) < found[0].size:
            raise InputError(f"`{name}` points to {found[0].size:,} bytes, padding included, not to {len(raw):,}")
        for struct in found[:1] or _having(entry, _field_names(value), exactly=True)[:1]:
            packing.check_fields(name, value, struct)
        if isinstance(value, np.ndarray):  # the kernel may write to it
            return _as_bytes(name, as_argument(value))
    return as_argument(np.frombuffer(bytearray(raw), np.uint8))


def _field_names(value: Any) -> set[str]:
    of_ctypes = [field[0] for field in getattr(value, "_fields_", ())]
    return {*(value.dtype.names or ())} if isinstance(value, np.void | np.ndarray) else {*of_ctypes}


def _having(entry: Entry, names: set[str], exactly: bool) -> list[Struct]:
    """The structs with these fields, one of each layout."""
    every = structs.structs_of(entry.image.path) if names else []
    fits = names.__eq__ if exactly else names.__le__
    return list({struct.fields: struct for struct in every if fits({field.name for field in struct.fields})}.values())


def _by_field_names(entry: Entry, name: str, value: Mapping[str, Any]) -> bytes:
    found = _having(entry, {*value}, exactly=True) or _having(entry, {*value}, exactly=False)
    if len(found) == 1:
        return packing.pack(name, value, found[0])
    fields = ", ".join(map(str, value)) or "none"
    cause = f"{' and '.join(struct.name for struct in found[:4])} each have" if found else "no struct in use has"
    raise InputError(f'{cause} the fields of `{name}` ({fields}): name its type, as module.struct("Tiling", ...)')


def _as_bytes(name: str, tensor: Argument) -> Argument:
    if tensor.array is not None and not tensor.array.flags.c_contiguous:
        raise InputError(f"`{name}` is a strided view: pass a contiguous copy")
    array = None if tensor.array is None else tensor.array.reshape(-1).view(np.uint8)
    return replace(tensor, shape=(tensor.nbytes,), dtype=np.dtype(np.uint8), array=array)
