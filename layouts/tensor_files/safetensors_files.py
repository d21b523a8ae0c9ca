""".safetensors files. The library checks them, but hands NumPy neither a mapping nor bfloat16 and fp8."""

import json
from pathlib import Path
from typing import IO, Any

from safetensors import SafetensorError, safe_open

from npusim.errors import InputError
from npusim.layouts.arrays import is_nameless, storage_dtype, type_name
from npusim.layouts.tensor_files.contents import Contents, Held, Output
from npusim.layouts.tensor_files.mapping import append, mapped, size_of, tensor_at

_HELD = "npusim.held."  # and a tensor's name: a key of the metadata
_TYPES = {
    **{"BOOL": "bool", "BF16": "bfloat16", "F8_E4M3": "float8_e4m3fn", "F8_E5M2": "float8_e5m2", "C64": "complex64"},
    **{"F8_E8M0": "float8_e8m0fnu", "F16": "float16", "F32": "float32", "F64": "float64"},
    **{f"{sign[0].upper()}{bits}": f"{sign}{bits}" for sign in ("int", "uint") for bits in (8, 16, 32, 64)},
}


def read(file: IO[bytes], path: Path, mode: Any) -> Contents:
    """The tensors and the metadata."""
    start = 8 + int.from_bytes(file.read(8), "little")
    try:
        with safe_open(path, "numpy"):
            header = json.loads(file.read(start - 8))
    except SafetensorError as error:
        raise InputError(f"{path} {_fault(file, start) or f'is not a safetensors file: {error}'}") from None
    metadata, data, tensors, held = header.pop("__metadata__", None) or {}, mapped(file, mode), {}, {}
    for name, entry in header.items():
        if entry["dtype"] not in _TYPES:
            raise InputError(f"{name} in {path} has the type {entry['dtype']}, which is not supported")
        dtype = storage_dtype(_TYPES[entry["dtype"]])
        tensors[name] = tensor_at(data, start + entry["data_offsets"][0], tuple(entry["shape"]), dtype)
        if _HELD + name in metadata:
            held[name] = Held.parse(metadata.pop(_HELD + name), name)
    others = {"__metadata__": f"the metadata of {path} is text"} if metadata else {}
    return Contents(tensors, held, others, metadata)


def _fault(file: IO[bytes], start: int) -> str | None:
    """The numbers, which the library's message lacks, if the file has the wrong length."""
    size = size_of(file)
    if start > size:
        return f"is cut short or not a safetensors file: its header needs {start:,} bytes, but it has {size:,}"
    try:
        header = json.loads(file.read(min(start - 8, 100 << 20)))
        needed = start + max(entry["data_offsets"][1] for name, entry in header.items() if name != "__metadata__")
    except (ValueError, TypeError, LookupError, AttributeError):
        return None
    return f"is cut short: it needs {needed:,} bytes, but has {size:,}" if needed > size else None


def write(file: IO[bytes], output: Output, scratch: Path) -> None:
    """Write the tensors, and the metadata of their origin."""
    # The widest come first, which keeps every tensor aligned to its element.
    tensors = sorted(output.tensors.items(), key=lambda item: -item[1].dtype.itemsize)
    metadata = {_HELD + name: held.text() for name, held in output.held.items()}
    metadata = (output.origin.rest if output.origin else {}) | metadata
    header: dict[str, Any] = {"__metadata__": metadata} if metadata else {}
    codes, end = {name: code for code, name in _TYPES.items()}, 0
    for name, conversion in tensors:
        if type_name(conversion.dtype) not in codes or name == "__metadata__":
            hint = ": say what it is with --dtype" if is_nameless(conversion.dtype) else ""
            raise InputError(f"a safetensors file cannot hold {name}, of type {type_name(conversion.dtype)}{hint}")
        span = [end, end := end + conversion.nbytes]
        header[name] = {"dtype": codes[type_name(conversion.dtype)], "shape": conversion.shape, "data_offsets": span}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    file.write(len(text).to_bytes(8, "little") + text)
    for _, conversion in tensors:
        append(file, conversion, output)
