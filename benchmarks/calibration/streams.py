"""The tuning experiments on copies and on the vector unit."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from calibration.estimates import Estimate, extrapolated, launches
from calibration.micro import hand_over
from calibration.rows import Row, shape_of
from npusim import InputError, asc, placeholder
from npusim.asc import GlobalAddress, GlobalTensor, HardEvent, LocalTensor, TPosition
from npusim.asc.runtime.config import KernelType
from npusim.kernels.arithmetic import align, ceil_div
from npusim.kernels.basic.tiles import load_rows
from npusim.kernels.binding import bind
from npusim.runtime import current_device

MOST_TILES = 24_000  # that one launch simulates
MOST_COPIES = 120_000
LANES = 64


def bind_input(address: GlobalAddress, bypass: bool) -> GlobalTensor:
    tensor = bind(address)
    if bypass:
        tensor.set_l2_cache_hint(asc.CacheMode.CACHE_MODE_DISABLE)
    return tensor


def pipeline(tiles: int, buffers: int, stages: Sequence[Callable[[int, int], None]], worker: str = "V") -> None:
    """Load, work on and store each tile. A stage is given the tile's number and that of its buffer."""
    pipes = "MTE2", worker, "MTE3"
    flags = [(HardEvent[f"{a}_{b}"], HardEvent[f"{b}_{a}"]) for a, b in itertools.pairwise(pipes)]
    for tile in range(tiles):
        buffer = tile % buffers
        for number, stage in enumerate(stages):
            if number:
                asc.wait_flag(flags[number - 1][0], buffer)
            if number < 2 and tile >= buffers:
                asc.wait_flag(flags[number][1], buffer)
            stage(tile, buffer)
            if number < 2:
                asc.set_flag(flags[number][0], buffer)
            if number and tile + buffers < tiles:
                asc.set_flag(flags[number - 1][1], buffer)


@dataclass(frozen=True)
class Addition:
    length: int
    """Of one core's share."""
    tile: int
    addresses: tuple[tuple[int, ...], ...]
    """Of x, y and z, for each buffer."""
    bypass: bool = False
    scalar: bool = False


@asc.jit
def add_kernel(x: GlobalAddress, y: GlobalAddress, z: GlobalAddress, plan: asc.ConstExpr[Addition]) -> None:
    start = asc.get_block_idx() * plan.length
    x_gm, y_gm, z_gm = bind_input(x + start, plan.bypass), bind_input(y + start, plan.bypass), bind(z + start)
    xs, ys, zs = ([LocalTensor(x.dtype, TPosition.VECCALC, at, plan.tile) for at in each] for each in plan.addresses)

    def count(tile: int) -> int:
        return min(plan.tile, plan.length - tile * plan.tile)

    def load(tile: int, buffer: int) -> None:
        asc.data_copy(xs[buffer], x_gm[tile * plan.tile :], count(tile))
        asc.data_copy(ys[buffer], y_gm[tile * plan.tile :], count(tile))

    def work(tile: int, buffer: int) -> None:
        if plan.scalar:
            for i in range(count(tile)):
                zs[buffer].set_value(i, xs[buffer].get_value(i) + ys[buffer].get_value(i))
        else:
            asc.add(zs[buffer], xs[buffer], ys[buffer], count(tile))

    def store(tile: int, buffer: int) -> None:
        asc.data_copy(z_gm[tile * plan.tile :], zs[buffer], count(tile))

    pipeline(ceil_div(plan.length, plan.tile), len(xs), (load, work, store), "S" if plan.scalar else "V")


def add(row: Row) -> Estimate:
    cores, tile, buffers, dtype = row.number("cores"), row.value("tile"), row.value("buffers", 1), row.dtypes[0]
    size = tile * dtype.itemsize
    addresses = tuple(
        row.values(f"ub_{name}", *range(i * size, 3 * buffers * size, 3 * size)) for i, name in enumerate("xyz")
    )
    bypass, scalar = bool(row.says("bypass")), bool(row.says("GetValue"))
    length = align(ceil_div(math.prod(shape_of(row["shape"])), cores), 256)

    def simulate(tiles: int) -> Estimate:
        plan = Addition(min(tiles * tile, length), tile, addresses, bypass, scalar)
        x, y, z = (placeholder(plan.length * cores, dtype) for _ in range(3))
        return launches(lambda: add_kernel[cores](x, y, z, plan))

    return extrapolated(simulate, ceil_div(length, tile), MOST_TILES / cores / (tile if scalar else 1))


@asc.jit
def copy_kernel(x: GlobalAddress, z: GlobalAddress, tile: int, tiles: int) -> None:
    pipe, queue, x_gm, z_gm = asc.TPipe(), asc.TQueBind(TPosition.VECIN, TPosition.VECOUT, 1), bind(x), bind(z)
    pipe.init_buffer(queue, 2, tile * x.dtype.sizeof())
    for number in range(asc.get_block_idx() * tiles, (asc.get_block_idx() + 1) * tiles):
        local = queue.alloc_tensor(x.dtype)
        asc.data_copy(local, x_gm[number * tile :], tile)
        queue.enque(local)
        local = queue.deque(x.dtype)
        asc.data_copy(z_gm[number * tile :], local, tile)
        queue.free_tensor(local)


def copy(row: Row) -> Estimate:
    tile, blocks = row.value("tile"), row.count(r"(\d+) blocks", row.number("cores"))

    def simulate(tiles: int) -> Estimate:
        x = placeholder(blocks * tiles * tile, row.dtypes[0])
        return launches(lambda: copy_kernel[blocks](x, x, tile, tiles))

    return extrapolated(simulate, ceil_div(math.prod(shape_of(row["shape"])), blocks * tile), MOST_TILES / blocks)


@dataclass(frozen=True)
class Reading:
    """Each core reads `rows` rows of a matrix: for each of `parts` of the columns, `times` over."""

    rows: int
    columns: int
    tile: tuple[int, ...]
    core_rows: int
    """From one core's first row to the next's."""
    parts: int
    times: int
    rotated: bool
    bypass: bool
    to_nz: bool


@asc.jit
def read_kernel(x: GlobalAddress, plan: asc.ConstExpr[Reading]) -> None:
    read_tiles(bind_input(x, plan.bypass), int(asc.get_block_idx()), plan)


def read_tiles(x: GlobalTensor, core: int, plan: Reading) -> None:
    (height, width), span = plan.tile, ceil_div(plan.columns, plan.parts)
    local = LocalTensor(x.dtype, TPosition.A1 if asc.ascend_is_aic() else TPosition.VECIN, 0, height * width)
    tops = list(range(0, plan.rows, height))
    turn = core % len(tops) * plan.rotated
    for first, _, top in itertools.product(range(0, plan.columns, span), range(plan.times), tops[turn:] + tops[:turn]):
        for left in range(first, last := min(first + span, plan.columns), width):
            source = x[(core * plan.core_rows + top) * plan.columns + left :]
            rows, columns = min(height, plan.rows - top), min(width, last - left)
            if plan.to_nz:
                asc.data_copy(local, source, asc.Nd2NzParams(1, rows, columns, 0, plan.columns, height, 1, 0))
            else:
                load_rows(local, source, rows, columns, plan.columns, width)


def read(row: Row) -> Estimate:
    (rows, columns), cores, tile = shape_of(row["shape"]), row.number("cores"), row.values("tile")
    shared, parts = row.says("every core reads|same order"), 4 if row.says("each quarter") else 1
    share, times = rows if shared else rows // cores, row.count(r"(\d+) times", 1)
    manner = parts, times, bool(row.says("rotated")), bool(row.says("bypass")), row["op"].endswith("nz")
    kind = KernelType.AIC_ONLY if "l1" in row["op"] else KernelType.AIV_ONLY

    def simulate(bands: int) -> Estimate:
        plan = Reading(min(bands * tile[0], share), columns, tile, 0 if shared else share, *manner)
        return launches(lambda: read_kernel[cores](placeholder((rows, columns), row.dtypes[0]), plan, kernel_type=kind))

    return extrapolated(simulate, ceil_div(share, tile[0]), MOST_COPIES / cores / times / ceil_div(columns, tile[1]))


@asc.jit
def nd2nz_kernel(
    x: GlobalAddress, z: GlobalAddress, rows: int, columns: int, height: int, width: int, stride: int
) -> None:
    """ND to NZ in UB, where a column of fractals is `stride` blocks from the next."""
    x_gm, z_gm, size, block = bind(x), bind(z), x.dtype.sizeof(), 32 // x.dtype.sizeof()
    room, across = stride * width, columns // width
    nd, nz = (
        [LocalTensor(x.dtype, TPosition.VECCALC, (2 * side + i) * room * size, room) for i in range(2)]
        for side in range(2)
    )
    places = range(asc.get_block_idx(), ceil_div(rows, height) * across, asc.get_block_num())
    tiles = [(place // across * height, place % across * width) for place in places]

    def load(tile: int, buffer: int) -> None:
        top, left = tiles[tile]
        load_rows(nd[buffer], x_gm[top * columns + left :], min(height, rows - top), width, columns, width)

    def work(tile: int, buffer: int) -> None:
        strides, count = asc.CopyRepeatParams(stride, 1, 1, width // block), min(height, rows - tiles[tile][0])
        for left in range(0, width, 8 * block):
            asc.copy(nz[buffer][left * stride :], nd[buffer][left:], min(8 * block, width - left), count, strides)

    def store(tile: int, buffer: int) -> None:
        top, left = tiles[tile]
        count = min(height, rows - top)
        shape = asc.DataCopyParams(width // block, count, stride - count, rows - count)
        asc.data_copy(z_gm[left * rows + top * block :], nz[buffer], shape)

    pipeline(len(tiles), 2, (load, work, store))


def nd2nz(row: Row) -> Estimate:
    x, tile = placeholder(shape_of(row["shape"]), row.dtypes[0]), row.values("tile")
    stride = row.count(r"stride (\d+)", tile[0])
    return launches(lambda: nd2nz_kernel[row.number("cores")](x, x, *x.shape, *tile, stride))


@asc.jit
def loop_kernel(x: GlobalAddress, calls: int, body: asc.ConstExpr[Callable[[LocalTensor], None]]) -> None:
    """`body` is given all of UB, which starts with x."""
    ub = LocalTensor(x.dtype, TPosition.VECCALC, 0, current_device().chip.memory["UB"] // x.dtype.sizeof())
    asc.data_copy(ub, bind(x), 32)
    hand_over(HardEvent.MTE2_V)
    for _ in range(calls):
        body(ub)


def _loop(row: Row, body: Callable[[LocalTensor], None]) -> Estimate:
    calls = row.count(r"(\d+) (?:calls|iterations)", 1)
    return launches(lambda: loop_kernel[1](placeholder(32, row.dtypes[0]), calls, body))


def bank_conflict(row: Row) -> Estimate:
    names, size = ("dst", "src0", "src1"), row.dtypes[0].itemsize
    starts, repeats = [row.value(name) // size for name in names], row.value("repeat")
    strides = [row.value(f"{name}_{kind}_stride", usual) for kind, usual in (("blk", 1), ("rep", 8)) for name in names]
    return _loop(
        row, lambda ub: asc.add(*(ub[at:] for at in starts), 256 // size, repeats, asc.BinaryRepeatParams(*strides))
    )


def sum_step(way: str, dst: LocalTensor, src: LocalTensor, count: int) -> int:
    """One pass of a sum over float32. Returns how many partial sums it leaves."""
    group, most = 8 if way == "block" else LANES, 248 * LANES
    for start in range(0, count, most):
        mask, repeats = min(count - start, LANES), ceil_div(min(count - start, most), LANES)
        if way == "block":
            asc.block_reduce_sum(dst[start // group :], src[start:], repeats, mask, 1, 1, 8)
        else:
            asc.whole_reduce_sum(dst[start // group :], src[start:], mask, repeats, 1, 1, 8)
    return ceil_div(count, group)


def reduce_sum(row: Row) -> Estimate:
    length = math.prod(shape_of(row["shape"]))
    # The ways of the first pass and of the later ones.
    known = {"one of each": ("block", "whole"), "per-block": ("block", "block"), "whole-repeat": ("whole", "whole")}
    ways = next((ways for phrase, ways in known.items() if row.says(phrase)), None)
    if ways is None:
        raise InputError(f"no kernel for the sum {row['params']!r}")

    def body(ub: LocalTensor) -> None:
        partial = ub[align(length, LANES) :]
        count = sum_step(ways[0], partial, ub, length)
        while count > 1:
            count = sum_step(ways[1], partial, partial, count)

    return _loop(row, body)


EXPERIMENTS: dict[str, Callable[[Row], Estimate]] = {
    **{"add": add, "copy": copy, "nd2nz": nd2nz, "vadd": bank_conflict, "reduce_sum": reduce_sum},
    **dict.fromkeys(("gm_to_ub", "gm_to_l1_nd2nz"), read),
}
