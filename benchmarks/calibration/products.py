"""The tuning experiments on matrix products, each as calls of npusim's Matmul with the tiling that its row states."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from calibration.estimates import Estimate, extrapolated, launches, with_l2
from calibration.rows import Row, dtype_of
from calibration.streams import copy_kernel
from npusim import asc, placeholder
from npusim.asc import CubeFormat, GlobalAddress, TPosition
from npusim.kernels.arithmetic import align, ceil_div
from npusim.kernels.basic.elementwise import cast
from npusim.kernels.basic.multiplication import choose_tiles
from npusim.kernels.binding import bind
from npusim.runtime import current_device

MOST_STEPS = 300_000  # Mmads that one launch simulates
MOST_CORE_STEPS = 30_000
TILING_WORDS = 50  # in a TCubeTiling
WORKSPACE = 16 << 20


class Job(NamedTuple):
    """One `iterate_all`: where its part of the product starts along M, N and K, and how long it is."""

    corner: tuple[int, ...]
    sizes: tuple[int, ...]


@dataclass(frozen=True)
class Plan:
    sizes: tuple[int, ...]
    base: tuple[int, ...]
    jobs: list[list[Job]]
    """For each core."""
    tiling: dict[str, int]
    config: dict[str, int] = field(default_factory=dict)
    constant: bool = False
    """The tiling is known to the compiler."""
    atomic: bool = False
    trans_b: bool = False
    fractal_a: bool = False
    fractal_b: bool = False


@asc.jit(matmul_cube_only=True)
def product_kernel(
    a: GlobalAddress, b: GlobalAddress, c: GlobalAddress, tiling: GlobalAddress, workspace: GlobalAddress,
    plan: asc.ConstExpr[Plan],
) -> None:  # fmt: skip
    for word in range(0 if plan.constant else TILING_WORDS):
        bind(tiling).get_value(word)
    run_jobs(bind(a), bind(b), bind(c), workspace, plan)


def run_jobs(
    a: asc.GlobalTensor, b: asc.GlobalTensor, c: asc.GlobalTensor, workspace: GlobalAddress, plan: Plan
) -> None:
    m, n, k = plan.sizes
    types = [
        asc.adv.MatmulType(TPosition.GM, CubeFormat.NZ if fractal else CubeFormat.ND, x.dtype, is_trans=turned)
        for x, fractal, turned in ((a, plan.fractal_a, False), (b, plan.fractal_b, plan.trans_b), (c, False, False))
    ]
    config = plan.config | (_by_axis("basic", plan.base) if plan.constant else {})
    matmul = asc.adv.Matmul(*types, matmul_config=asc.adv.MatmulConfig(**config))
    fields = dict.fromkeys(("step_m", "step_n", "db_l0c"), 1) | {"db_l0a": 2, "db_l0b": 2}
    fields |= {"used_core_num": len(plan.jobs), "m": m, "n": n, "k_a": k, "k_b": k}
    fields |= _by_axis("base", plan.base) | _by_axis("single_core", plan.jobs[0][0].sizes)
    asc.adv.register_matmul(asc.TPipe(), workspace, matmul, asc.adv.TCubeTiling(**fields | plan.tiling))
    c0 = 32 // a.dtype.sizeof()
    for (row, column, term), sizes in plan.jobs[asc.get_block_idx()]:
        in_b = column * k + term if plan.trans_b else term * n + column
        matmul.set_tail(*sizes)
        matmul.set_tensor_a(a[term * align(m) + row * c0 if plan.fractal_a else row * k + term :])
        matmul.set_tensor_b(b[column * align(k) + term * c0 if plan.fractal_b else in_b :], plan.trans_b)
        matmul.iterate_all(c[row * n + column :], int(plan.atomic))
    matmul.end()


def _by_axis(name: str, values: tuple[int, ...]) -> dict[str, int]:
    return {f"{name}_{axis}": value for axis, value in zip("mnk", values, strict=True)}


def _in_l1(step_a: int, step_b: int, buffers: int = 2) -> dict[str, int]:
    return {"step_k_a": step_a, "step_k_b": step_b, "depth_a1": buffers * step_a, "depth_b1": buffers * step_b}


def _parts(*axes: tuple[int, int, int]) -> list[Job]:
    """Each axis is a start, a length and a step. The last advances first."""
    pieces = [[(start + at, min(step, length - at)) for at in range(0, length, step)] for start, length, step in axes]
    return [Job(*zip(*part, strict=True)) for part in itertools.product(*pieces)]


def _even_share(sizes: tuple[int, ...], base: tuple[int, ...], cores: int) -> tuple[int, int]:
    """The block of whole tiles that leaves the busiest core the least to do."""
    down, across = ceil_div(sizes[0], base[0]), ceil_div(sizes[1], base[1])
    shares = [(ceil_div(down, part), ceil_div(across, cores // part)) for part in range(1, cores + 1)]
    rows, columns = min(shares, key=lambda share: (share[0] * share[1], sum(share)))
    return rows * base[0], columns * base[1]


def _library(row: Row, sizes: tuple[int, ...], cores: int) -> Plan:
    """Each core has one block of C, or one in each pass. What the row does not say is as the vendor's guide has it."""
    (m, n, k), size, chip = sizes, row.dtypes[0].itemsize, current_device().chip
    rows, columns, _, step = choose_tiles(1, m, n, k, size, cores)
    base = row.values("base", rows, columns, step)
    fitting = max(chip.memory["L1"] // (2 * (base[0] + base[1]) * base[2] * size), 1)
    usual = 1 << fitting.bit_length() - 1
    if row.says("one base block"):
        tiling, in_bulk = _in_l1(1, 1, 1), False
    else:
        row.says("mdl|several base blocks|stepKa")
        usual = row.count(r"(\d+) blocks per copy", usual)
        tiling, in_bulk = _in_l1(*(row.value(f"depth{side}1", 2 * usual) // 2 for side in "AB")), True
    splits, passes = row.count(r"K split in (\d+)", 1), row.count(r"M in (\d+) passes", 1)
    if row.says("fit L2"):
        passes = ceil_div((m * k + k * n + m * n) * size, chip.l2_mib << 20)
    row.says("N split over cores")  # as the even share does where M is one tile
    share = row.values("per_core", *_even_share(sizes, base, cores // splits))
    jobs: dict[int, list[Job]] = {}
    for (top,), (height,) in _parts((0, m, align(ceil_div(m, passes), base[0]))):
        down = top, height, align(ceil_div(share[0], passes))
        for core, job in enumerate(_parts(down, (0, n, share[1]), (0, k, align(ceil_div(k, splits))))):
            jobs.setdefault(core, []).append(job)
    config = {"do_norm": not in_bulk, "do_multi_data_load": in_bulk, "en_unit_flag": bool(row.says("unit flag"))}
    config["enable_kdim_reorder_load"] = bool(row.says("different k"))
    return Plan(sizes, base, [*jobs.values()], tiling, config, bool(row.says("compile-time")), splits > 1)


def _swizzled(sizes: tuple[int, ...], tile: tuple[int, ...], offset: int, direction: int) -> Iterator[Job]:
    """CATLASS's order: bands of `offset` rows of tiles (direction 0) or columns, walked back and forth."""
    sides = [range(0, size, step) for size, step in zip(sizes[:2], tile, strict=False)]
    banded, along = sides[::-1] if direction else sides
    for number, first in enumerate(range(0, len(banded), offset)):
        for pair in itertools.product(along[:: -1 if number % 2 else 1], banded[first : first + offset]):
            row, column = pair if direction else pair[::-1]
            yield Job((row, column, 0), (min(tile[0], sizes[0] - row), min(tile[1], sizes[1] - column), sizes[2]))


def _catlass(row: Row, sizes: tuple[int, ...], cores: int) -> Plan:
    """Its tile in L0 is Matmul's base, and its tile in L1 one copy of the MDL schedule."""
    (m, n, k), tile, base = sizes, row.values("l1"), row.values("l0")
    steps, config = tile[2] // base[2], {"do_norm": False, "do_multi_data_load": True}
    if not row.says("atomic add"):
        offset, direction = row.count(r"offset (\d+)", 3), row.count(r"direction (\d)", 0)
        tiles = list(_swizzled(sizes, tile, offset, direction))
        jobs = [tiles[core::cores] for core in range(min(cores, len(tiles)))]
        return Plan(sizes, base, jobs, _in_l1(steps, steps), config, constant=True)
    # A core's block is worked through a slab of K at a time, and a tile of A stays in L1 while B goes by.
    rows, columns = _even_share(sizes, tile, cores)
    jobs = [
        _parts((top, height, tile[0]), (left, width, width), (0, k, tile[2]))
        for (top, left), (height, width) in _parts((0, m, rows), (0, n, columns))
    ]
    tiling = _in_l1(steps, steps) | {"step_m": tile[0] // base[0], "depth_a1": tile[0] // base[0] * steps}
    tiling |= {"db_l0c": 2, "iterate_order": 1}
    return Plan(sizes, base, jobs, tiling, config | {"en_unit_flag": False}, constant=True, atomic=True)


def _conversion(size: int, dtype: np.dtype) -> Estimate:
    """A copy of so many elements on all vector cores, as their conversion to the fractal format takes."""
    cores, tile = current_device().chip.vector_cores, 32768 // dtype.itemsize
    tiles = ceil_div(size, cores * tile)
    x, z = (placeholder(cores * tiles * tile, dtype) for _ in range(2))
    return launches(lambda: copy_kernel[cores](x, z, tile, tiles))


def variant(row: Row) -> Estimate:
    sizes, dtype, out = tuple(row.value(key) for key in "mnk"), row.dtypes[0], row.says(r"(\w+) out$")
    (m, n, k), converts = sizes, bool(row.says("may pad"))
    row.says("row major")
    plan = (_catlass if row.says("^l1=") else _library)(row, sizes, row.number("cores"))
    plan = replace(
        plan, trans_b=bool(row.value("trans_b", 0)), fractal_a=converts, fractal_b=converts or bool(row.says("B in NZ"))
    )
    a, b = (placeholder(align(outer) * align(k), dtype) for outer in (m, n))
    result = dtype_of(out[1]) if out else dtype
    c = placeholder((m, n), np.float32 if plan.atomic else result)

    def simulate(rows: int) -> Estimate:
        some = replace(plan, jobs=[_first_rows(jobs, rows * plan.base[0]) for jobs in plan.jobs])
        arguments = a, b, c, np.zeros(TILING_WORDS, np.int32), placeholder(WORKSPACE, np.uint8), some
        return with_l2(launches(lambda: product_kernel[len(plan.jobs)](*arguments)), ["a", "b"] * fits)

    fits = converts and a.nbytes + b.nbytes <= current_device().chip.l2_mib << 20
    rows = max(sum(ceil_div(job.sizes[0], plan.base[0]) for job in jobs) for jobs in plan.jobs)
    steps = np.prod([ceil_div(size, step) for size, step in zip(sizes, plan.base, strict=True)])
    estimate = extrapolated(simulate, rows, rows * min(MOST_STEPS, MOST_CORE_STEPS * len(plan.jobs)) / steps)
    if converts:
        estimate += _conversion(a.size + b.size, dtype) + with_l2(launches(lambda: cast(c, result)), True)
    return estimate


def _first_rows(jobs: list[Job], rows: int) -> list[Job]:
    """The start of a core's work, with so many rows in all."""
    tops = itertools.accumulate((align(job.sizes[0]) for job in jobs), initial=0)
    return [
        Job(corner, (min(sizes[0], rows - top), *sizes[1:]))
        for (corner, sizes), top in zip(jobs, tops, strict=False)
        if top < rows
    ]
