"""Tensors in .npy, .npz, .safetensors, .pt and raw files, mapped so that they may be larger than memory."""

import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from npusim.errors import InputError
from npusim.files import replacing
from npusim.layouts.arrays import is_foreign, is_nameless, parse_dtype
from npusim.layouts.tensor_files import numpy_files, raw_files, safetensors_files, torch_files
from npusim.layouts.tensor_files.contents import Contents, Output, Shape

# Whoever gives an output such a name expects a format that is not raw bytes.
_OTHER_FORMATS = (".csv", ".tsv", ".txt", ".json", ".h5", ".hdf5", ".pkl", ".onnx", ".gguf", ".mat", ".ckpt")
_WRITERS = {
    ".npy": numpy_files.write_npy,
    ".npz": numpy_files.write_npz,
    ".safetensors": safetensors_files.write,
    ".pt": torch_files.write,
    ".bin": raw_files.write,
}


def load(
    path: str | os.PathLike[str], name: str | None = None, *, shape: Shape | None = None, dtype: Any = None
) -> np.ndarray:
    """One tensor of a .npy, .npz, .safetensors, .pt or raw file, mapped and not yet read. Writes stay in memory.

    `name` picks among several. A file with any other ending is raw, and needs `dtype` and `shape`, in which one size
    may be -1. A .npy file cannot name bfloat16 or fp8, so such a file needs `dtype` too.
    """
    element = None if dtype is None else parse_dtype(dtype)
    contents = read(Path(path), shape, element, mode="c")
    tensors = contents.tensors
    if len(tensors) == 1 and (name is None or not is_container(Path(path))):
        [name] = tensors
    if name in contents.others:
        raise InputError(contents.others[name])
    if name not in tensors:
        problem = "name the tensor to read" if name is None else f"there is no tensor {name!r}"
        raise InputError(f"{path}: {problem}; it holds {listing(list(tensors))}")
    tensor = meant_as(_native(tensors[name]), element)
    if is_nameless(tensor.dtype):
        raise InputError(f"{path} does not name its {tensor.itemsize}-byte type: give dtype (--dtype), such as bf16")
    return tensor.view(parse_dtype(tensor.dtype))


def listing(names: list[str]) -> str:
    """The first few names, for a message."""
    return ", ".join(names[:8]) + f" and {len(names) - 8:,} more" * (len(names) > 8) or "none"


def suffix_of(path: Path) -> str:
    """The kind of file that a name stands for. Any unknown ending is ".bin"."""
    suffix = path.suffix.lower()
    return ".pt" if suffix == ".pth" else suffix if suffix in _WRITERS else ".bin"


def is_raw(path: Path) -> bool:
    """Whether such a file holds bare bytes."""
    return suffix_of(path) == ".bin"


def check_format(path: Path) -> None:
    """Refuse an output whose name promises a format that we do not write."""
    if path.suffix.lower() in _OTHER_FORMATS:
        raise InputError(f"cannot write {path} as {path.suffix}: the name must end in one of {', '.join(_WRITERS)}")


def is_container(path: Path) -> bool:
    """Whether such a file holds any number of tensors, by name."""
    return suffix_of(path) not in (".npy", ".bin")


def meant_as(tensor: np.ndarray, dtype: np.dtype | None) -> np.ndarray:
    """NumPy saves the types that it lacks as bare bytes, and people save them as unsigned integers."""
    if dtype is None or tensor.itemsize != dtype.itemsize:
        return tensor
    stands_for = is_nameless(tensor.dtype) or (is_foreign(dtype) and tensor.dtype.kind == "u")
    return _native(tensor).view(dtype) if stands_for else tensor


def _native(tensor: np.ndarray) -> np.ndarray:
    return tensor if tensor.dtype.isnative else tensor.astype(tensor.dtype.newbyteorder())


def read(
    path: Path, shape: Shape | None = None, dtype: np.dtype | None = None, scratch: Path | None = None, mode: Any = "r"
) -> Contents:
    """All that a file holds. `shape` and `dtype` are for a raw file. What must be unpacked first goes to `scratch`."""
    suffix = suffix_of(path)
    if not path.is_file():
        raise InputError(f"cannot read {path}: {'it is not a file' if path.exists() else 'there is no such file'}")
    with path.open("rb") as file:
        if suffix == ".bin":
            return Contents({path.stem: raw_files.read(file, path, shape, dtype, scratch, mode)})
        if suffix == ".npy":
            return Contents({path.stem: numpy_files.read_npy(file, path, mode)})
        if suffix == ".npz":
            return numpy_files.read_npz(path, scratch, mode)
        return torch_files.read(path) if suffix == ".pt" else safetensors_files.read(file, path, mode)


def names_in(path: Path) -> list[str]:
    """The names of all that a container holds."""
    if suffix_of(path) == ".npz" and zipfile.is_zipfile(path):  # without unpacking it
        return numpy_files.names_in_npz(path)
    contents = read(path)
    return [*contents.tensors, *contents.others]


def write(path: Path, output: Output) -> None:
    """Write a file whole or not at all."""
    with replacing(path) as partial, partial.open("w+b") as file:
        _WRITERS[suffix_of(path)](file, output, partial.parent)
