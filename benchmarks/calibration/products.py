"""Matrix products in the tilings that the rows state: those of the vendor's Matmul library, CATLASS and PTO."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from calibration.estimates import Estimate, extrapolated, launches, with_l2
from calibration.rows import Row, dtype_of
from calibration.streams import copy_kernel
from npusim import asc, placeholder
from npusim.asc import GlobalAddress, TPosition
from npusim.asc.runtime.config import KernelType
from npusim.kernels.arithmetic import align, ceil_div
from npusim.kernels.basic.elementwise import cast
from npusim.kernels.basic.multiplication import choose_tiles
from npusim.kernels.basic.product import Product, Storage, accumulate, load_slab, multiply_slab, store
from npusim.kernels.binding import bind
from npusim.runtime import current_device

MOST_STEPS = 24_000  # Mmads that one launch simulates
TILING_WORDS = 50  # in the Matmul library's TCubeTiling
LINE = 512


@dataclass(frozen=True)
class Job:
    """Terms `start` to `stop` of the m by n tile at (row, column)."""

    row: int
    column: int
    m: int
    n: int
    start: int
    stop: int


@dataclass(frozen=True)
class Plan:
    product: Product
    jobs: list[list[Job]]
    """For each core."""
    l1_buffers: int = 2
    staggered: bool = False
    """Each core starts at another slab of k."""
    atomic: bool = False
    keeps_a: bool = False
    """A job is one slab, whose A stays in L1 for as long as the next jobs use it."""
    tiling_words: int = 0


@asc.jit(kernel_type=KernelType.AIC_ONLY)
def product_kernel(
    a: GlobalAddress, b: GlobalAddress, c: GlobalAddress, tiling: GlobalAddress, plan: asc.ConstExpr[Plan]
) -> None:
    for word in range(plan.tiling_words):
        bind(tiling).get_value(word)
    if plan.atomic:
        asc.set_atomic_add(c.dtype)
    run_jobs(bind(a), bind(b), bind(c), int(asc.get_block_idx()), plan)
    asc.set_atomic_none()


def run_jobs(a: asc.GlobalTensor, b: asc.GlobalTensor, c: asc.GlobalTensor, core: int, plan: Plan) -> None:
    product, size, pipe = plan.product, a.dtype.sizeof(), asc.TPipe()
    places = TPosition.A1, TPosition.B1, TPosition.A2, TPosition.B2, TPosition.CO1
    a_l1, l1, a_l0, b_l0, c_l0 = (asc.TQue(place, 1) for place in places)
    for queue, name, length in (
        (a_l0, "L0A", product.rows * product.step * size),
        (b_l0, "L0B", product.columns * product.step * size),
        (c_l0, "L0C", product.rows * product.columns * 4),
    ):
        most = 1 if product.unit_flag and queue is c_l0 else 2
        pipe.init_buffer(queue, max(min(current_device().chip.memory[name] // length, most), 1), length)
    pipe.init_buffer(l1, plan.l1_buffers, (product.rows * (not plan.keeps_a) + product.columns) * product.slab * size)
    if plan.keeps_a:
        pipe.init_buffer(a_l1, 1, product.rows * product.slab * size)
    shared = c_l0.alloc_tensor(asc.float32) if product.unit_flag else None  # the unit flag does the queue's work

    for (row, m, start, stop), jobs in itertools.groupby(plan.jobs[core], lambda j: (j.row, j.m, j.start, j.stop)):
        kept = loaded(a_l1, a, product.a, row, m, start, stop - start) if plan.keeps_a else None
        for job in jobs:
            total = c_l0.alloc_tensor(asc.float32) if shared is None else shared
            starts = list(range(start, stop, product.slab))
            turn = core % len(starts) * plan.staggered
            for number, at in enumerate(starts[turn:] + starts[:turn], 1):
                depth, ends = min(product.slab, stop - at), (number == 1, number == len(starts))
                if kept is None:
                    accumulate(total, a, b, l1, a_l0, b_l0, row, job.column, m, job.n, at, depth, *ends, product)
                else:
                    slab = loaded(l1, b, product.b, job.column, job.n, at, depth)
                    multiply_slab(total, kept, slab, a_l0, b_l0, m, job.n, depth, *ends, product)
                    l1.free_tensor(slab)
            if shared is None:
                c_l0.enque(total)
                total = c_l0.deque(asc.float32)
            store(c, total, row, job.column, m, job.n, product)
            if shared is None:
                c_l0.free_tensor(total)
        if kept is not None:
            a_l1.free_tensor(kept)
    if shared is not None:
        c_l0.free_tensor(shared)


def loaded(queue: asc.TQue, source: asc.GlobalTensor, storage: Storage, *extent: int) -> asc.LocalTensor:
    slab = queue.alloc_tensor(source.dtype)
    load_slab(slab, source, storage, *extent)
    queue.enque(slab)
    return queue.deque(source.dtype)


def pieces(start: int, stop: int, step: int) -> list[tuple[int, int]]:
    """The start and length of each."""
    return [(at, min(step, stop - at)) for at in range(start, stop, step)]


def swizzled(m: int, n: int, k: int, product: Product, offset: int, direction: int) -> Iterator[Job]:
    """CATLASS's order: bands of `offset` rows of tiles (direction 0) or columns, walked back and forth."""
    sides = [pieces(0, m, product.rows), pieces(0, n, product.columns)]
    banded, along = sides[::-1] if direction else sides
    for number, first in enumerate(range(0, len(banded), offset)):
        for pair in itertools.product(along[:: -1 if number % 2 else 1], banded[first : first + offset]):
            (row, height), (column, width) = pair if direction else pair[::-1]
            yield Job(row, column, height, width, 0, k)


def blocked(m: int, n: int, k: int, product: Product, share: tuple[int, ...], passes: int) -> list[list[Job]]:
    """The Matmul library's order: each core has a block of (rows, columns, terms), and walks down its tiles first."""
    cores: dict[int, list[Job]] = {}
    for top, height in pieces(0, m, align(ceil_div(m, passes), product.rows)):
        shares = pieces(top, top + height, align(ceil_div(share[0], passes))), pieces(0, n, share[1])
        for core, (down, across, (start, depth)) in enumerate(itertools.product(*shares, pieces(0, k, share[2]))):
            cores.setdefault(core, []).extend(
                Job(row, column, rows, columns, start, start + depth)
                for column, columns in pieces(across[0], sum(across), product.columns)
                for row, rows in pieces(down[0], sum(down), product.rows)
            )
    return list(cores.values())


def _even_share(m: int, n: int, product: Product, cores: int) -> tuple[int, int]:
    """The block of whole tiles that leaves the busiest core the least to do."""
    down, across = ceil_div(m, product.rows), ceil_div(n, product.columns)
    shares = [(ceil_div(down, part), ceil_div(across, cores // part)) for part in range(1, cores + 1)]
    rows, columns = min(shares, key=lambda share: (share[0] * share[1], sum(share)))
    return rows * product.rows, columns * product.columns


def _library(row: Row, m: int, n: int, k: int, product: Product, cores: int) -> Plan:
    size, chip = row.dtypes[0].itemsize, current_device().chip
    if base := row.says(r"^base=(\d+)x(\d+)x(\d+)"):
        rows, columns, step = map(int, base.groups())
        fitting = max(chip.memory["L1"] // (2 * (rows + columns) * step * size), 1)
        # A depth counts the base blocks in both halves of L1.
        limits = [row.value(f"depth{side}1", 2 * fitting) // 2 for side in "AB"]
        limits += [row.value(f"stepK{side}", fitting) for side in "ab"]
        several = not row.says("one base block") and row.says("mdl|several base blocks")
        blocks = max(min(1 << fitting.bit_length() - 1, *limits), 1) if several else 1
        product = replace(product, rows=rows, columns=columns, slab=blocks * step, step=step)
    splits, passes = row.count(r"K split in (\d+)", 1), row.count(r"M in (\d+) passes", 1)
    if row.says("fit L2"):
        passes = ceil_div((m * k + k * n + m * n) * size, chip.l2_mib << 20)
    row.says("[MN] split over cores")  # as the even share does where the other side is one tile
    share = *row.values("per_core", *_even_share(m, n, product, cores // splits))[:2], align(ceil_div(k, splits))
    return Plan(
        replace(product, unit_flag=bool(row.says("unit.?flag"))),
        blocked(m, n, k, product, share, passes),
        l1_buffers=1 if base and not several else 2,  # its Norm mode does not load ahead
        atomic=splits > 1,
        tiling_words=0 if row.says("compile-time|constant") else TILING_WORDS,
    )


def _catlass(row: Row, m: int, n: int, k: int, product: Product, cores: int) -> Plan:
    rows, columns, slab = row.values("l1")
    step = row.values("l0", rows, columns, product.step)[2]
    if row.says("atomic"):
        step = min(step, product.step)  # L0 takes the whole tile here, so the steps are shorter
    # A slab that does not fit twice is halved.
    keeps_a, l1 = bool(row.says("atomic")), current_device().chip.memory["L1"]
    while ((2 - keeps_a) * rows + 2 * columns) * slab * row.dtypes[0].itemsize > l1:
        slab //= 2
    product = replace(product, rows=rows, columns=columns, slab=slab, step=step, unit_flag=True)
    if keeps_a:
        blocks = blocked(m, n, k, product, (*_even_share(m, n, product, cores), k), 1)
        jobs = [
            [
                replace(tile, start=start, stop=start + depth)
                for _, band in itertools.groupby(sorted(tiles, key=lambda tile: tile.row), lambda tile: tile.row)
                for (start, depth), tile in itertools.product(pieces(0, k, slab), band)
            ]
            for tiles in blocks
        ]
        return Plan(product, jobs, atomic=True, keeps_a=True)
    offset, direction = row.count(r"offset (\d+)", 3), row.count(r"direction (\d)", int(m <= n))
    splits = row.count(r"K split in (\d+)", 1)
    tiles = [
        replace(tile, start=start, stop=start + depth)
        for start, depth in pieces(0, k, align(ceil_div(k, splits), slab))
        for tile in swizzled(m, n, k, product, offset, direction)
    ]
    return Plan(product, [tiles[core::cores] for core in range(min(cores, len(tiles)))], atomic=splits > 1)


def _padding(sizes: list[int], dtype: np.dtype) -> Estimate:
    """The copies that give operands rows of whole lines."""
    cores, tile = current_device().chip.vector_cores, 32768 // dtype.itemsize
    tiles = ceil_div(sum(sizes), cores * tile)
    x = placeholder(cores * tiles * tile, dtype)
    return launches(lambda: copy_kernel[cores](x, x, tile, tiles)) if sizes else []


def variant(row: Row) -> Estimate:
    (m, n, k), dtype = (row.value(key) for key in "mnk"), row.dtypes[0]
    cores, result = row.number("cores" if row["cores"] else "block_dim"), dtype
    if out := row.says(r"out_dtype=(\w+)|(\w+) out$"):
        result = dtype_of(out[1] or out[2])
    row.says("row major")
    a_along, b_along = not row.value("trans_a", 0), bool(row.value("trans_b", 0) or row.says("B column major"))
    a, b = Storage(k if a_along else m, a_along), Storage(k if b_along else n, b_along)
    padded = []
    if row.says(r"^(?!no |without ).*\bpad"):
        padded = [size for size, side in ((m * k, a), (k * n, b)) if side.pitch * dtype.itemsize % LINE]
        a, b = (replace(side, pitch=align(side.pitch, LINE // dtype.itemsize)) for side in (a, b))
    if row.says("B in NZ"):
        b = Storage(align(k), along_k=False, fractal=True)
    product = Product(a, b, n, *choose_tiles(1, m, n, k, dtype.itemsize, cores))
    plan = (_catlass if row.says("^l1=") else _library)(row, m, n, k, product, cores)
    plan = replace(plan, staggered=bool(row.says("different k|shuffle")))
    operands = [placeholder(align(outer, LINE) * align(k, LINE), dtype) for outer in (m, n)]
    summed = placeholder((m, n), np.float32 if plan.keeps_a else result)

    def simulate(rounds: int) -> Estimate:
        some = replace(plan, jobs=[jobs[:rounds] for jobs in plan.jobs])
        return launches(lambda: product_kernel[len(plan.jobs)](*operands, summed, np.zeros(64, np.int32), some))

    first = plan.jobs[0][0]
    steps = len(plan.jobs) * ceil_div(first.stop - first.start, plan.product.step)
    estimate = _padding(padded, dtype) + extrapolated(simulate, max(map(len, plan.jobs)), MOST_STEPS / steps)
    return estimate + (with_l2(launches(lambda: cast(summed, result)), True) if summed.dtype != result else [])
