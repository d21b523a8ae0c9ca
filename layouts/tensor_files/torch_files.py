""".pt files, which torch reads for us as weights only: that runs none of a pickle's code."""

import copy
import pickle
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from npusim.errors import InputError
from npusim.layouts.arrays import is_nameless, is_nibble, parse_dtype, type_name
from npusim.layouts.tensor_files.contents import Contents, Held, Output
from npusim.layouts.tensor_files.mapping import align_end, append, mapped, tensor_at
from npusim.tensors import as_array, is_torch, like

_HELD = "npusim_held"  # an attribute of the tensor, which torch saves with it


def _torch() -> Any:
    try:
        import torch
    except ImportError:
        raise InputError("a .pt file needs torch 2.6 or later, which is not installed") from None
    if torch.__version__ < "2.6":
        raise InputError(f"a .pt file needs torch 2.6 or later: {torch.__version__} can run code that a file holds")
    return torch


def _with_leaves(tree: Any, change: Callable[[str, Any], Any], name: str = "") -> Any:
    """A copy of nested dicts and lists with each leaf changed. A leaf's name is its keys, joined by dots."""
    prefix = f"{name}." if name else ""
    if isinstance(tree, dict):
        twin = copy.copy(tree)  # a state dict has attributes too
        for key, value in tree.items():
            twin[key] = _with_leaves(value, change, f"{prefix}{key}")
        return twin
    if type(tree) in (list, tuple):
        return type(tree)(_with_leaves(value, change, f"{prefix}{index}") for index, value in enumerate(tree))
    return change(name, tree)


def read(path: Path) -> Contents:
    """The tensors at any depth of a checkpoint. One that is alone in its file has the file's name."""
    torch = _torch()
    try:
        tree = torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except pickle.UnpicklingError:
        raise InputError(f"{path} is damaged, or holds objects that are never loaded: save its state_dict()") from None
    except Exception as error:  # torch has no class of its own for a bad file
        cause = str(error).partition("\n")[0].partition(". ")[0] or type(error).__name__
        raise InputError(f"{path} ({path.stat().st_size:,} bytes) is cut short or not a .pt file: {cause}") from None
    contents = Contents({}, rest=tree)

    def take(name: str, leaf: Any) -> None:
        name = name or path.stem
        if name in contents.tensors or name in contents.others:
            raise InputError(f"{path} holds two things that would both be called {name}")
        if not is_torch(leaf):
            contents.others[name] = f"{name} in {path} is a {type(leaf).__name__}, not a tensor"
            return
        contents.tensors[name] = as_array(leaf)
        if hasattr(leaf, _HELD):
            contents.held[name] = Held.parse(getattr(leaf, _HELD), name)

    _with_leaves(tree, take)
    return contents


def write(file: IO[bytes], output: Output, scratch: Path) -> None:
    """Write the tensors as a dict, or each in its place in their origin."""
    torch, places, tensors = _torch(), {}, {}
    with tempfile.TemporaryFile(dir=scratch) as results:
        for name, conversion in output.tensors.items():
            dtype, shape = conversion.dtype, conversion.shape
            if is_nameless(dtype) or is_nibble(dtype) or not hasattr(torch, type_name(dtype)):
                hint = ": say what it is with --dtype" if is_nameless(dtype) else ""
                raise InputError(f"a .pt file cannot hold {name}, of type {type_name(dtype)}{hint}")
            old = output.origin.tensors[name] if output.origin else None
            if conversion.source is old and conversion.view is not None and shape == old.shape:
                continue  # it stays as it is, so weights that were tied still are
            places[name] = align_end(results), shape, parse_dtype(type_name(dtype))
            append(results, conversion, output)
        data = mapped(results, "c")
    for name, place in places.items():
        tensors[name] = like(tensor_at(data, *place), torch.empty(0))
        if name in output.held:
            setattr(tensors[name], _HELD, output.held[name].text())
    tree = output.origin.rest if output.origin else tensors
    if is_torch(tree):
        tree = next(iter(tensors.values()), tree)
    torch.save(_with_leaves(tree, tensors.get), file)
