"""Flash attention as a function for `tune` and for `sweep`, with the spaces that they try."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

from npusim.cli.inputs import make_case
from npusim.cli.lengths import read_lengths
from npusim.cli.workload import Workload
from npusim.errors import InputError
from npusim.kernels import Tiling, align
from npusim.kernels.families import run_family
from npusim.reference import Case, Comparison, judge
from npusim.runtime import Device, current_device

Space = dict[str, Sequence[Any]]
SIZES: Space = {
    "batch": range(1, 4),
    "heads": range(1, 5),
    "seq": range(1, 601),
    "kv_seq": range(1, 2101),
    "head_dim": range(1, 258),
}


def portable(workload: Workload) -> Workload | Case:
    """Tensors from files travel with the job. Generated ones are made where they are needed."""
    case = make_case(workload, values=False)  # bad flags are refused here, not by every candidate
    if any(workload.files):
        return case
    lists = {name: read_lengths(getattr(workload, name), name) for name in ("seq_lens", "kv_seq_lens")}
    spelt: dict[str, Any] = {name: ",".join(map(str, lengths)) for name, lengths in lists.items() if lengths}
    return replace(workload, **spelt)


def with_tiling(call: Workload | Case, **tiling: Any) -> Callable[[], Comparison]:
    case = call if isinstance(call, Case) else make_case(call, current_device().values)
    results = run_family(case.family, case.arguments, Tiling(**tiling))

    def check() -> Comparison:
        comparisons = judge(case, results)
        return next((each for each in comparisons.values() if not each), comparisons["out", "reference"])

    return check


def with_shape(workload: Workload, tiling: Tiling, **shape: Any) -> Callable[[], Comparison]:
    return with_tiling(replace(workload, **shape), **vars(tiling))


def tilings(workload: Workload, chip: str | None) -> Space:
    """The values worth trying for a shape: large tiles, and smaller ones and splits if those leave cores idle."""
    workload = workload.expanded
    q_lens, kv_lens = read_lengths(workload.seq_lens, "--seq-lens"), read_lengths(workload.kv_seq_lens, "--kv-seq-lens")
    heads, queries = workload.heads or 4, max(q_lens or [workload.seq or (1 if workload.page_size else 512)])
    keys, kv_heads = max(kv_lens or [workload.kv_seq or (queries if queries > 1 else 512)]), workload.kv_heads or heads
    rows, cores = queries * heads // kv_heads, Device(chip).chip.cube_cores
    passes = (workload.batch or len(q_lens or kv_lens or [0])) * kv_heads * -(-rows // 128)

    def largest(count: int, sizes: Sequence[int], needed: int) -> list[int]:
        return sorted({min(size, align(max(needed, 1))) for size in sizes})[-count:]

    if passes >= 4 * cores:
        tile = {"rows": largest(3, (64, 96, 112, 128), rows), "cols": largest(3, (128, 256, 512, 768, 1024), keys)}
        return {**tile, "ahead": [1, 2, 3, 4], "kv_buffers": [2, 3], "vector_buffers": [1, 2]}
    tile = {"rows": largest(4, (32, 64, 96, 128), rows), "cols": largest(4, (64, 128, 256, 512, 1024), keys)}
    even = sorted({1, max(cores // passes, 1), -(-cores // passes)})
    return {**tile, "ahead": [2, 3], "kv_buffers": [2, 3], "splits": [None, *even]}


def shapes(workload: Workload, given: Space) -> Space:
    if any(workload.files):
        raise InputError("a sweep makes its own tensors, so it takes no --case, --q, --k or --v")
    if unknown := given.keys() - {field.name for field in fields(Workload)}:
        raise InputError(f"there is no shape flag --{min(unknown).replace('_', '-')}")
    fixed = {name.removesuffix("_lens") for name in workload.given}
    fixed |= {"batch"} if workload.seq_lens or workload.kv_seq_lens else set()
    fixed |= {"kv_seq"} if (workload.family or "").lower() == "xnnpack" else set()
    sizes = SIZES | ({"heads": range(group, 4 * group + 1, group)} if (group := workload.kv_heads) else {})
    return {name: values for name, values in sizes.items() if name not in fixed} | given


def command(workload: Workload, tile: str | None, chip: str | None, shape: Mapping[str, Any]) -> str:
    flags = {name: getattr(workload, name) for name in workload.given} | dict(shape) | {"tile": tile, "chip": chip}
    words = ["npusim", "attention"]
    for name, value in flags.items():
        if value is not None and value is not False:
            words += [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
    return shlex.join(words)
