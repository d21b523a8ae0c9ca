"""Elementwise operators on the vector cores: load a tile, convert it, apply a formula, convert back, store."""

import math
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

from npusim import asc
from npusim.asc import GlobalAddress
from npusim.errors import InputError
from npusim.isa.machine import MOST_ROWS, REPEAT
from npusim.kernels.arithmetic import align, ceil_div, smaller
from npusim.kernels.attention.operands import FLOATS, Tensor, new_output, tensor
from npusim.kernels.basic import formulas
from npusim.kernels.basic.tiles import block_count, convert, converted, load_rows, store_rows
from npusim.kernels.binding import bind
from npusim.lowering.casts import MODES
from npusim.runtime import current_device, placeholder
from npusim.runtime.arguments import Argument, element_type
from npusim.runtime.transfers import packed
from npusim.tensors import without_gradient

INTEGERS = tuple(map(np.dtype, (np.int16, np.int32)))
BYTES = tuple(map(np.dtype, (np.int8, np.uint8)))
CASTABLE = (*FLOATS, *INTEGERS, *BYTES, np.dtype(np.int64))
GRAIN = 512  # elements; tiles of whole multiples keep to GM's lines in any type
LEAST_TILES = 2  # for each core, so that its loads overlap its arithmetic


class Second(Enum):
    """What a formula gets besides x."""

    NOTHING = 0
    SCRATCH = 1
    MATRIX = 2
    ROW = 3  # the same for every row of x
    COLUMN = 4  # a value for each row of x, repeating every `period` rows


@dataclass(frozen=True)
class Plan:
    """x is seen as a matrix, and cut into tiles of `tile_rows` by `tile_columns`."""

    formula: formulas.Formula | None
    work: asc.DataType
    second: Second
    rows: int
    columns: int
    pitch: int
    """Of x and of a second matrix, which starts at `y_start`."""
    y_start: int
    period: int
    tile_rows: int
    tile_columns: int


@asc.jit  # npusim: ignore[portability]
def elementwise_kernel(x: GlobalAddress, y: GlobalAddress, z: GlobalAddress, plan: asc.ConstExpr[Plan]) -> None:
    x_gm, y_gm, z_gm = bind(x), bind(y + plan.y_start), bind(z)
    size, width = plan.tile_rows * plan.tile_columns, plan.tile_columns
    pipe = asc.TPipe()
    x_in, y_in = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECIN, 1)
    z_out, work = asc.TQue(asc.TPosition.VECOUT, 1), asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(x_in, 2, size * x.dtype.sizeof())
    pipe.init_buffer(y_in, 2, size * y.dtype.sizeof() if plan.second.value >= Second.MATRIX.value else REPEAT)
    pipe.init_buffer(z_out, 2, size * z.dtype.sizeof())
    pipe.init_buffer(work, 3 * size * plan.work.sizeof() + 3 * REPEAT)
    # Two sources are read at full speed only if they lie an odd number of repeats apart.
    x_work, lanes = work.get(plan.work), REPEAT // plan.work.sizeof()
    y_work, z_work = x_work[size + 2 * lanes :], x_work[2 * size + 3 * lanes :]
    if plan.second is not Second.SCRATCH:
        y_work = x_work[size + lanes :]

    # Each core takes a run of tiles, down the rows first, so that a broadcast row seldom changes.
    down = ceil_div(plan.rows, plan.tile_rows)
    tiles, cores, core = down * ceil_div(plan.columns, width), asc.get_block_num(), asc.get_block_idx()
    first = core * (tiles // cores) + smaller(core, tiles % cores)
    for tile in range(first, first + tiles // cores + (1 if core < tiles % cores else 0)):
        row, column = tile % down * plan.tile_rows, asc.number(tile // down, asc.int64) * width
        rows, columns = (
            smaller(plan.tile_rows, plan.rows - row),
            asc.number(smaller(width, -column + plan.columns), asc.int32),
        )
        count, start = (rows - 1) * width + align(columns, 32), asc.number(row, asc.int64) * plan.pitch + column
        gm_pitch = columns if plan.rows == 1 else plan.pitch

        x_tile = x_in.alloc_tensor(x.dtype)
        load_rows(x_tile, x_gm[start:], rows, columns, gm_pitch, width)
        x_in.enque(x_tile)
        second = y_work
        if plan.second is Second.MATRIX:
            y_tile = y_in.alloc_tensor(y.dtype)
            load_rows(y_tile, y_gm[start:], rows, columns, gm_pitch, width)
            y_in.enque(y_tile)
            y_tile = y_in.deque(y.dtype)
            second = converted(y_work, y_tile, count)
        elif plan.second is Second.ROW:
            if tile == first or row == 0:
                repeat_row(y_work, y_in, y_gm[column:], columns, plan)
        elif plan.second is Second.COLUMN:
            if tile == first or plan.period > 1:
                repeat_column(y_work, y_in, y_gm, row, plan)

        x_tile, z_tile = x_in.deque(x.dtype), z_out.alloc_tensor(z.dtype)
        result = converted(x_work, x_tile, count)
        if plan.formula is not None:
            source, result = result, z_tile if z.dtype == plan.work else z_work
            if plan.second is Second.NOTHING:
                plan.formula(result, source, count)
            else:
                plan.formula(result, source, second, count)
        if plan.formula is None or z.dtype != plan.work:
            convert(z_tile, result, count)
        z_out.enque(z_tile)
        x_in.free_tensor(x_tile)
        if plan.second is Second.MATRIX:
            y_in.free_tensor(y_tile)

        z_tile = z_out.deque(z.dtype)
        target = z_gm[asc.number(row, asc.int64) * plan.columns + column :]
        store_rows(target, z_tile, rows, columns, columns if plan.rows == 1 else plan.columns, width)
        z_out.free_tensor(z_tile)


@asc.jit
def repeat_row(
    dst: asc.LocalTensor, queue: asc.TQue, y: asc.GlobalTensor, columns: int, plan: asc.ConstExpr[Plan]
) -> None:
    staged = queue.alloc_tensor(y.dtype)
    load_rows(staged, y, 1, columns, columns, plan.tile_columns)
    queue.enque(staged)
    staged = queue.deque(y.dtype)
    for row in range(plan.tile_rows):
        convert(dst[row * plan.tile_columns :], staged, plan.tile_columns)
    queue.free_tensor(staged)


@asc.jit
def repeat_column(
    dst: asc.LocalTensor, queue: asc.TQue, y: asc.GlobalTensor, first: int, plan: asc.ConstExpr[Plan]
) -> None:
    staged = queue.alloc_tensor(y.dtype)
    for row in range(plan.tile_rows):
        asc.duplicate(staged[row * plan.tile_columns :], y.get_value((first + row) % plan.period), plan.tile_columns)
    convert(dst, staged, plan.tile_rows * plan.tile_columns)
    queue.free_tensor(staged)


def elementwise(function: str, x: Tensor, y: Tensor = None, *, cores: int | None = None) -> Tensor:
    """Apply a function on the current device. The result has x's kind, shape and type.

    Of x alone: abs, exp, log, relu, sqrt, sigmoid, silu, gelu, gelu_tanh and fast_gelu.
    Of x and y: add, sub, mul, div, maximum and minimum. y broadcasts to x, if its axes longer than 1 are adjacent.
    """
    known = formulas.UNARY | formulas.BINARY | formulas.ACTIVATIONS
    if function not in known:
        raise InputError(f"there is no elementwise function {function!r}: choose one of {', '.join(known)}")
    if (y is not None) != (function in formulas.BINARY):
        raise InputError(f"{function} takes {'two tensors' if y is None else 'one tensor'}")
    integers = (*INTEGERS, *BYTES * function.endswith("imum")) if function in formulas.ON_INTEGERS else ()
    first = tensor(x, "x", (*FLOATS, *integers))
    second = first if y is None else tensor(y, "y", FLOATS if first.dtype in FLOATS else (first.dtype,))
    if first.dtype in BYTES:
        work = asc.float16
    elif function in formulas.ACTIVATIONS or first.dtype != second.dtype or first.dtype.name == "bfloat16":
        work = asc.float32
    else:
        work = _on_chip(first.dtype)
    kind = Second.SCRATCH if function in formulas.ACTIVATIONS else Second.NOTHING
    kind, columns, period = (kind, first.size, 1) if y is None else _broadcast(first, second)
    out, result = new_output(first.shape, first.dtype, x)
    _launch(known[function], work, first, None if y is None else second, out, kind, columns, cores, period=period)
    return without_gradient(result, function, x, y)


def cast(x: Tensor, dtype: Any, *, cores: int | None = None) -> Tensor:
    """x in another type, converted on the current device. Integers that do not fit saturate."""
    source, target = tensor(x, "x", (*CASTABLE, np.dtype(bool))), placeholder((), dtype).dtype
    if target not in CASTABLE:
        raise InputError(f"cast makes {', '.join(dtype.name for dtype in CASTABLE)}, not {target}")
    start, end = _on_chip(source.dtype), _on_chip(target)
    # From int32, float16 is reached only with a scale, and a byte passes through float16 unharmed.
    steps = (start, asc.float32, asc.float16) if start.sizeof() > 1 else (asc.float16,)
    between = tuple(step for step in steps if (step, end) != (asc.int32, asc.float16))
    for work in (start,) if start == end else between:
        exact = work != asc.float16 or min(start.sizeof(), end.sizeof()) == 1 or start == work
        if exact and all(a == b or b in MODES.get(a, ()) for a, b in ((start, work), (work, end))):
            out, result = new_output(source.shape, target, x)
            _launch(None, work, source, None, out, Second.NOTHING, source.size, cores)
            return without_gradient(result, "cast", x)
    raise InputError(f"the chip cannot convert {source.dtype} to {target} in two steps: cast to a third type first")


def swiglu(x: Tensor, *, cores: int | None = None) -> Tensor:
    """silu(a) * b on the current device, where a and b are the halves of x's last axis."""
    source = tensor(x, "x", FLOATS)
    if not source.ndim or source.shape[-1] % 2:
        raise InputError(f"swiglu halves the last axis, which must be even, but the shape is {source.shape}")
    half = source.shape[-1] // 2
    return without_gradient(launch_swiglu(source, (*source.shape[:-1], half), half, x, cores), "swiglu", x)


def launch_swiglu(x: Argument, shape: tuple[int, ...], half: int, source: Tensor, cores: int | None = None) -> Tensor:
    """x holds runs of `half` elements, of a and of b in turn. The result has `shape`, and the kind of `source`."""
    out, result = new_output(shape, x.dtype, source)
    _launch(formulas.swiglu, asc.float32, x, x, out, Second.MATRIX, half, cores, y_start=half)
    return result


def _on_chip(dtype: np.dtype) -> asc.DataType:
    return asc.DataType(element_type(dtype, "x").name.lower())


def _broadcast(x: Argument, y: Argument) -> tuple[Second, int, int]:
    """How y meets x, the columns of x as a matrix, and the period of a column."""
    shape = (1,) * (x.ndim - y.ndim) + y.shape
    if shape == x.shape:
        return Second.MATRIX, x.size, 1
    long = [axis for axis, length in enumerate(shape) if length != 1] or [0]
    span = slice(long[0], long[-1] + 1)
    if y.ndim > x.ndim or (y.size != 1 and shape[span] != x.shape[span]):
        raise InputError(f"y of shape {y.shape} does not broadcast to x of shape {x.shape} along adjacent axes")
    inner = x.size if y.size == 1 else math.prod(x.shape[span.stop :])
    if inner == 1:
        return Second.ROW, y.size, 1
    if y.dtype in BYTES:
        raise InputError(f"a y of {y.dtype} can only be repeated along leading axes")
    return Second.COLUMN, inner, y.size


def _launch(
    formula: formulas.Formula | None,
    work: asc.DataType,
    x: Argument,
    y: Argument | None,
    z: Argument,
    second: Second,
    columns: int,
    cores: int | None,
    period: int = 1,
    y_start: int = 0,
) -> None:
    if not z.size:
        return
    rows, blocks = z.size // columns, block_count(cores, -(-z.size // (2 * GRAIN)))
    each = 2 * sum(operand.dtype.itemsize for operand in (x, y, z) if operand) + 3 * work.sizeof()
    fitting = max((current_device().chip.memory["UB"] - 5 * REPEAT) // each // GRAIN, 1) * GRAIN
    share = -(-z.size // blocks)
    size = align(-(-share // max(-(-share // fitting), LEAST_TILES if share > 4 * GRAIN else 1)), GRAIN)
    width = align(columns, 32) if columns <= size else align(-(-columns // -(-columns // size)), GRAIN)
    height = min(size // width, rows, MOST_ROWS)
    plan = Plan(formula, work, second, rows, columns, columns + y_start, y_start, period, height, width)
    x, y = packed(x), packed(y) if y and y is not x else None
    elementwise_kernel[min(blocks, -(-rows // height) * -(-columns // width))](x, y or x, z, plan)
