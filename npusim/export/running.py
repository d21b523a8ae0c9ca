"""Compiles an exported folder, runs it on its inputs, and compares what it leaves with expected/."""

import math
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from npusim.asc.launching.options import BLOCKS
from npusim.asc.runtime.config import KernelType
from npusim.ascendc.build import Sources, build
from npusim.ascendc.launching import launch_kernel
from npusim.ascendc.passing import passed
from npusim.ascendc.program import kernels_of
from npusim.ascendc.running import Entries
from npusim.errors import InputError
from npusim.export.manifest import read_manifest
from npusim.host_lines import refusing
from npusim.runtime import Run, placeholder
from npusim.runtime.allocation import Allocation, lazy_zeros
from npusim.runtime.arguments import Argument

ADDED_BYTES = 128 << 20  # for each parameter that pyasc adds; only what is touched takes memory


@dataclass(frozen=True)
class Outcome:
    """Of running an exported folder."""

    run: Run
    differences: list[str]
    """A line for each tensor whose bytes are not those that the Python kernel left."""
    comparison: dict[str, Any] | None
    """As in the JSON of `npusim run`. None if the launch computed no values, or stopped early."""


def run_bundle(folder: str | os.PathLike[str]) -> Outcome:
    """On the current Device. Raises KernelError as any launch does, and InputError if the source does not compile."""
    folder, manifest = Path(folder), read_manifest(folder)
    try:
        listed = {entry["name"]: entry for entry in manifest["arguments"]}
        values = {name: _value(folder, entry) for name, entry in listed.items()}
        values |= _shared(listed, values)
        wanted = {
            name: _array(folder, entry, "expected" if "expected" in entry else "input")
            for name, entry in listed.items()
            if "shape" in entry and "input" in entry
        }
        kind = KernelType[manifest["kernel_type"]]
    except (LookupError, TypeError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"{folder / 'launch.json'} is damaged: {type(error).__name__}: {error}") from None
    entries = _kernel(folder, manifest["kernel"], kind, list(values))
    with refusing(lambda: f"{folder / 'launch.json'}: "):
        run = launch_kernel(entries, manifest["blocks"], passed(next(iter(entries.values())), [*values.values()], {}))
    if not (run.finished and run.has_values):
        return Outcome(run, [], None)
    found = [_difference(name, values[name].array, array) for name, array in wanted.items()]
    differences = [difference for difference in found if difference]
    largest = max((error for _, error in differences), default=0.0)
    return Outcome(run, [line for line, _ in differences], {"passed": not differences, "max_abs_error": largest})


def _kernel(folder: Path, name: str, kind: KernelType, names: list[str]) -> Entries:
    """With the cores that the manifest states, and the author's names for its parameters."""
    source, script = folder / f"{name}.cpp", folder / "build.sh"
    defines = dict(re.findall(r"\s-D(\w+)(?:=(\S+))?", script.read_text(errors="replace") if script.is_file() else ""))
    epilogue = f"// KERNEL_TYPE_{kind.name}\n"  # so that there is a build for cube cores, if it has any
    built = build(Sources([source], (), {key: value or None for key, value in defines.items()}, epilogue), False)
    for entries in kernels_of(built).values():
        entry = next(iter(entries.values()))
        if entry.name == name and len(entry.parameters) == len(names):
            parameters = tuple(replace(each, name=new) for each, new in zip(entry.parameters, names, strict=True))
            return {cube: replace(each, cores=BLOCKS[kind], parameters=parameters) for cube, each in entries.items()}
    raise InputError(f"{source} has no kernel {name} with the {len(names)} parameters that launch.json lists")


def _value(folder: Path, entry: dict[str, Any]) -> Any:
    if "value" in entry:
        return float(entry["value"]) if isinstance(entry["value"], str) else entry["value"]
    if "struct" in entry:
        contents = _read(folder, entry["input"])
        return contents + bytes(-len(contents) % 32)  # as it is allocated; pyasc's TCubeTiling lacks the last field
    if "shape" not in entry:
        return replace(placeholder(ADDED_BYTES // 8, np.uint64), role="workspace")
    if "input" not in entry:
        return replace(placeholder(entry["shape"], entry["dtype"]), role="workspace")
    array = _array(folder, entry, "input")
    return Argument(array.shape, array.dtype, array, entry.get("role", ""))


def _shared(listed: dict[str, Any], values: dict[str, Any]) -> dict[str, Argument]:
    """The tensors that lay in the same memory, there again."""
    shared = {}
    for group in {entry["shares"]["with"] for entry in listed.values() if "shares" in entry}:
        places = {name: e["shares"] for name, e in listed.items() if e.get("shares", {}).get("with") == group}
        memory = lazy_zeros(max(place["offset"] + values[name].nbytes for name, place in places.items()), np.uint8)
        if places[group]["on_card"]:
            memory = Allocation(memory).array(np.uint8, memory.shape, (1,), 0)
        for name, place in places.items():
            tensor = values[name]
            array = memory[place["offset"] :][: tensor.nbytes].view(tensor.dtype).reshape(tensor.shape)
            if tensor.array is not None:
                array[...] = tensor.array
            shared[name] = replace(tensor, array=array)
    return shared


def _read(folder: Path, name: str) -> bytes:
    if not (path := folder / name).is_file():
        raise InputError(f"there is no file {path}, which launch.json names")
    return path.read_bytes()


def _array(folder: Path, entry: dict[str, Any], role: str) -> np.ndarray:
    tensor, contents = placeholder(entry["shape"], entry["dtype"]), _read(folder, entry[role])
    if len(contents) != tensor.nbytes:
        raise InputError(f"{folder / entry[role]} has {len(contents):,} bytes, and launch.json says {tensor.nbytes:,}")
    return np.frombuffer(bytearray(contents), tensor.dtype).reshape(tensor.shape)


def _difference(name: str, actual: np.ndarray, expected: np.ndarray) -> tuple[str, float] | None:
    """What tells them apart, and the largest error. Both kernels ran on the same model, so every bit counts."""
    bits = f"u{expected.itemsize}"
    if not len(wrong := np.flatnonzero(actual.reshape(-1).view(bits) != expected.reshape(-1).view(bits))):
        return None
    ours, theirs = actual.flat[wrong], expected.flat[wrong]
    with np.errstate(all="ignore"):
        largest = float(np.abs(ours.astype(np.float64) - theirs.astype(np.float64)).max())
    first = ", ".join(map(str, np.unravel_index(wrong[0], expected.shape or 1)))
    line = (
        f"`{name}` differs in {len(wrong):,} of {expected.size:,} elements: [{first}] is {ours[0]!s}, not {theirs[0]!s}"
    )
    return line, math.inf if math.isnan(largest) else largest
