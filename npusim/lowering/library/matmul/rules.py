"""What the vendor requires of a Matmul's types and tiling.

Where its library asserts a rule or would overrun a memory, breaking it is an error. Where only the manual states
one, and the library gets by, it is a warning.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from npusim.isa.machine import Space
from npusim.lowering.dtypes import DataType
from npusim.lowering.enums import BatchMode, IterateOrder, LayoutMode, ScheduleType
from npusim.lowering.library.matmul.configs import CubeTiling, Format, Kind, Policy
from npusim.lowering.library.matmul.cuts import Cut, Way, doubles_l0
from npusim.lowering.library.matmul.matrices import SIDE, c0_of
from npusim.lowering.mmad import ACCUMULATORS

FATAL, ERROR, WARN = "fatal", "error", "warn"  # the core's methods
SIZES = "base_m", "base_n", "base_k", "single_core_m", "single_core_n", "single_core_k"
SWITCHES = {"is_bias": (0, 1), "iterate_order": (0, 1), "db_l0a": (1, 2), "db_l0b": (1, 2), "db_l0c": (1, 2)}
SIDES = ("depth_a1", "step_m", "step_k_a"), ("depth_b1", "step_n", "step_k_b")
ONE_ROW = Format.VECTOR, Format.SCALAR
FORMATS = {
    "a": (Format.ND, Format.NZ, *ONE_ROW),
    "b": (Format.ND, Format.NZ),
    "c": (Format.ND, Format.NZ, Format.ND_ALIGN),
}


class Breach(NamedTuple):
    """`how` is the method of a core that reports it."""

    how: str
    rule: str
    fields: dict[str, Any]


def _breach(how: str, rule: str, /, **fields: Any) -> Breach:
    return Breach(how, rule, fields)


def of_kind(kind: Kind) -> Iterator[Breach]:
    """What is wrong with the types and the configuration."""
    a, b, c, config, policy = kind
    if a.dtype is not b.dtype or a.dtype not in ACCUMULATORS:
        yield _breach(FATAL, "type.matmul-factors", a=a.dtype, b=b.dtype)
    for name, form in zip("abc", (a, b, c), strict=True):
        if form.format not in FORMATS[name]:
            yield _breach(FATAL, "argument.matmul-format", matrix=name, format=form.format)
    outer, is_batch = config.schedule_type == ScheduleType.OUTER_PRODUCT, a.layout != LayoutMode.NONE
    sums, layouts = ACCUMULATORS.get(a.dtype), {a.layout, b.layout, c.layout}
    is_large = config.batch_mode in (BatchMode.BATCH_LARGE_THAN_L1, BatchMode.SINGLE_LARGE_THAN_L1)
    is_plain_float = (c.space, c.format, c.dtype.name, sums) == (Space.GM, Format.NZ, "float32", c.dtype)
    conflicts = {
        "channel-split": config.is_enable_channel_split and not is_plain_float,
        "large-batch": is_large and layouts != {LayoutMode.NORMAL},
        "bias-reuse": is_batch and config.batch_mode == BatchMode.SINGLE_LARGE_THAN_L1 and not config.is_bias_batch,
        "batch-schedule": is_batch and (not config.do_norm or a.dtype.bitwidth == 4),
        "outer-order": outer and (config.iterate_order == IterateOrder.UNDEF or c.space is not Space.GM),
        "basic-block": config.do_basic_block and (not a.dtype.is_float() or a.format in ONE_ROW),
        "shared": config.do_ib_share_norm and a.shared == b.shared,
        "n-buffer": policy is Policy.N_BUFFER_33 and not config.do_multi_data_load,
        "own-sums": c.space is Space.L0C and (c.format, c.dtype) != (Format.NZ, sums),
        "sparse": b.sparse and not (config.do_multi_data_load and b.is_trans and b.dtype.name == "int8"),
    }
    for conflict in (name for name, holds in conflicts.items() if holds):
        yield _breach(FATAL, "argument.matmul-config", conflict=conflict)


def of_tiling(t: CubeTiling, kind: Kind, memory: Mapping[str, int], cores: int) -> Iterator[Breach]:
    """What is wrong with a tiling, whatever it is used for."""
    config, fields = kind.config, t._asdict()
    for name in SIZES:
        if fields[name] <= 0:
            yield _breach(FATAL, "argument.matmul-tiling", field=name, value=fields[name])
            return
    needed = [name for side in SIDES for name in side[: 2 + config.in_bulk]]
    if unset := [name for name in needed if fields[name] <= 0]:
        yield _breach(WARN, "argument.matmul-unset", fields=unset)
    for name, allowed in SWITCHES.items():
        if fields[name] not in (0, *allowed):
            how = WARN if name == "db_l0c" else ERROR  # the library only asks whether that is 2
            yield _breach(how, "argument.matmul-switch", field=name, value=fields[name], allowed=allowed)
    if t.used_core_num > cores:
        yield _breach(WARN, "argument.matmul-cores", used=t.used_core_num, cores=cores)
    unit = c0_of(kind.a.dtype) if kind.b.is_trans and not kind.a.is_trans else SIDE
    for name, multiple in (("base_m", SIDE), ("base_n", SIDE), ("base_k", unit)):
        if fields[name] % multiple and not (name == "base_m" and kind.a.format in ONE_ROW):
            yield _breach(FATAL, "fractal.matmul-base", field=name, value=fields[name], multiple=multiple)
    yield from _in_l0(t, kind, memory)
    if config.in_bulk and not unset:
        yield from _in_bulk(t, kind)
    if config.do_basic_block:
        sizes = (t.base_m, t.base_n, t.base_k), (config.basic_m, config.basic_n, config.basic_k)
        if sizes[0] != sizes[1] or t.single_core_m % t.base_m or t.single_core_n % t.base_n:
            yield _breach(ERROR, "argument.matmul-basic-block", base=sizes[0], basic=sizes[1])
    if config.schedule_type == ScheduleType.OUTER_PRODUCT:
        step = "step_n" if config.iterate_order == IterateOrder.ORDER_M else "step_m"
        one_step = config.in_bulk or kind.a.layout != LayoutMode.NONE
        if (one_step and t.single_core_k > t.base_k) or (kind.a.layout == LayoutMode.NONE and fields[step] < 2):
            yield _breach(ERROR, "argument.matmul-outer-product", step=step, one_step=one_step)


def _in_l0(t: CubeTiling, kind: Kind, memory: Mapping[str, int]) -> Iterator[Breach]:
    bits, config, halves = kind.a.dtype.bitwidth, kind.config, 1 + (t.share_mode == 1)
    doubled = max(1 + (doubles_l0(t) or bool(config.is_a2b2_shared)), halves)
    sums = (1 + (t.db_l0c == 2)) * (1 + config.in_pairs)
    tiles = (
        ("A", "db_l0a", t.base_m * t.base_k * bits // 8, doubled),
        ("B", "db_l0b", t.base_n * t.base_k * bits // (16 if kind.b.sparse else 8), doubled),
        ("C", "db_l0c", t.base_m * t.base_n * 4, sums * halves),
    )
    for name, switch, length, used in tiles:
        size, stated = memory[f"L0{name}"], 1 + (getattr(t, switch) == 2)
        if length * max(used, stated) > size:
            fields = {"length": length, "copies": max(used, stated), "size": size, "switch": switch}
            yield _breach(FATAL if length * used > size else WARN, "capacity.matmul-tile", matrix=name, **fields)


def _in_bulk(t: CubeTiling, kind: Kind) -> Iterator[Breach]:
    k_tiles = -(-t.single_core_k // t.base_k)
    for names in SIDES:
        depth, step, step_k = (getattr(t, name) for name in names)
        if depth not in (step * step_k, 2 * step * step_k):
            yield _breach(ERROR, "argument.matmul-depth", names=names, depth=depth, steps=step * step_k)
        most = 2 if kind.config.do_special_mdl and names[1] == "step_n" else 1
        if step > most and step_k < k_tiles:
            yield _breach(ERROR, "argument.matmul-step", names=names, step=step, most=most, k_tiles=k_tiles)
    few, many = sorted(-(-k_tiles // step) for step in (t.step_k_a, t.step_k_b))
    if many % few:
        nested = max(t.step_k_a, t.step_k_b) % min(t.step_k_a, t.step_k_b) == 0
        yield _breach(WARN if nested else ERROR, "argument.matmul-loads", few=few, many=many)
    if kind.policy is Policy.N_BUFFER_33 and not (t.step_k_a == t.step_k_b == k_tiles <= 3 and t.step_m <= 3):
        yield _breach(ERROR, "argument.matmul-n-buffer", k_tiles=k_tiles)
    if (side := kind.config.do_mte2_preload) in (1, 2):
        depth, step, step_k = (getattr(t, name) for name in SIDES[side - 1])
        is_whole = step * (t.base_m, t.base_n)[side - 1] >= (t.single_core_m, t.single_core_n)[side - 1]
        if step_k < k_tiles or (depth != 2 * step * step_k and not is_whole):
            yield _breach(WARN, "argument.matmul-preload", names=SIDES[side - 1], k_tiles=k_tiles)


def of_product(
    cut: Cut, sizes: tuple[int, int, int], rows: list[DataType], bias: DataType | None, room: int, table: int
) -> Iterator[Breach]:
    """What does not fit. `rows` are the types of the bias and the scales; `room` bytes of L1 are free."""
    a, b, others = cut.a.size, cut.b.size, sum(cut.b.base * dtype.sizeof() for dtype in rows)
    if a + b + others > room:
        yield _breach(FATAL, "capacity.matmul-l1", a=a, b=b, others=others, room=room)
    if bias and 4 * cut.b.base > table:
        yield _breach(FATAL, "capacity.matmul-bias", length=4 * cut.b.base, size=table)
    for staging, outer, names in zip((cut.a, cut.b), sizes, SIDES, strict=False):
        if staging.way is Way.SHARED and (tiles := -(-outer // staging.base) * staging.step_k) > staging.kept:
            yield _breach(FATAL, "capacity.matmul-shared", depth=names[0], tiles=tiles, kept=staging.kept)
