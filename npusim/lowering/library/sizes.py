"""The temporary bytes that the vendor's functions take on the 910B. The host's Get...TmpSize answers with these.

The figures are those of asc-devkit, impl/adv_api/tiling. `size` is the bytes of an element.
"""

from math import prod
from typing import NamedTuple

from npusim.isa.machine import BLOCK, REPEAT
from npusim.lowering.library.unit import aligned

Dims = tuple[int, ...]
LANES = 64  # of float32
SIDE = 16  # of a fractal
BASIC_ELEMENTS = 16384  # a basic block of softmax has fewer


class Bytes(NamedTuple):
    """A function works with the least, and is no faster with more than the most."""

    most: int
    least: int


def _fixed(length: int) -> Bytes:
    return Bytes(length, length)


def nothing() -> Bytes:
    """Of UnPad, Arange and Concat."""
    return _fixed(0)


def sort(count: int) -> Bytes:
    """A score and an index for each element."""
    return _fixed(8 * count)


def fits_basic_block(rows: int, width: int, pitch: int, size: int = 4) -> bool:
    """Whether a matrix may take a function's quick path."""
    return rows % 8 == width % LANES == 0 and REPEAT // size <= width == pitch < 2048


# Copies of its source that a lane-by-lane function works in: for 16-bit types, for 32-bit ones, and for a 32-bit
# source that it may overwrite, if it ever does.
COPIES: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(("log", "log10", "silu", "swish"), (0, 0)),
    **dict.fromkeys(("sigmoid", "xor", "clamp", "mean"), (1, 1)),
    **dict.fromkeys(("acosh", "ceil", "trunc"), (2, 1)),
    **dict.fromkeys(("floor", "log2"), (2, 0)),
    **dict.fromkeys(("asinh", "sign", "gelu"), (3, 3)),
    **dict.fromkeys(("atanh", "sinh", "tanh"), (4, 1)),
    **dict.fromkeys(("axpy", "frac", "geglu"), (4, 0)),
    **dict.fromkeys(("acos", "asin", "cosh"), (6, 2)),
    **dict.fromkeys(("swiglu", "reglu"), (6, 0)),
    **dict.fromkeys(("sin", "cos", "exp"), (8, 3, 2)),
    **{"round": (1, 0), "quant": (2, 2), "fmod": (8, 1), "erf": (8, 3), "tan": (10, 4), "atan": (12, 5)},
    **{"erfc": (16, 7), "digamma": (16, 7, 6), "lgamma": (26, 8, 7)},
}


def lanes(name: str, count: int, size: int, reuse: bool = False) -> Bytes:
    """Of a function in COPIES."""
    copies = COPIES[name][0 if size < 4 else -1 if reuse else 1]
    most, least = copies * count * size, copies * REPEAT
    match name, size:
        case ("exp" | "log2", 2):
            least //= 2
        case ("acosh", _):
            most = max(most, REPEAT * size)
        case ("reglu", 4):
            least = REPEAT
        case ("clamp", _):
            most, least = count, REPEAT // size
        case ("gelu", _):
            most = copies * count * 4
        case ("quant", _):
            most = aligned(2 * count, BLOCK)
    return Bytes(max(most, least), least)


def live_copies(name: str, size: int) -> tuple[int, int]:
    """What Get...TmpBufferFactorSize gives: copies of the source, and further bytes."""
    return {("lgamma", 2): 13, ("axpy", 4): 1}.get((name, size), COPIES[name][size >= 4]), 0


def power_copies(both_tensors: bool, whole: bool, size: int) -> tuple[int, int]:
    """As `live_copies`."""
    return (7 - both_tensors, 0) if whole else (5 - both_tensors if size == 4 else 14, REPEAT)


def power(count: int, both_tensors: bool, whole: bool, size: int) -> Bytes:
    """`whole` is for integers."""
    copies, extra = power_copies(both_tensors, whole, size)
    return Bytes(*(copies * max(length, LANES) * size + extra for length in (count, 0)))


def drop_out(count: int) -> Bytes:
    """Only its byte modes use them."""
    return Bytes(max(8 * count, 2 * REPEAT), 2 * REPEAT)


def select(shape: Dims, mask_shape: Dims, mask_size: int, reuses_mask: bool) -> Bytes:
    """A mask that must keep its padding is copied."""
    count = prod(shape)
    copy = aligned(count * mask_size, BLOCK) * (mask_shape[-1] not in (1, shape[-1]) and not reuses_mask)
    return Bytes(*(max(1024, 2 * aligned(n, BLOCK) + 512) + copy for n in (count, min(count, 4096))))


def softmax_row(form: str, pitch: int, size: int, sum_size: int) -> int:
    """For each row that a form of softmax has in hand."""
    block = BLOCK // sum_size
    if size == 2 and form in ("grad", "front"):
        return 4 * (2 * block + 3 * pitch + LANES)
    basic = block + pitch * (size == 2) + LANES * (1 + (pitch == 1024))
    return (
        4
        * {
            **dict.fromkeys(("plain", "front"), block + pitch + LANES),
            **{"update": 4 * block + 2 * pitch, "grad": 2 * block + pitch + LANES, "v2 basic": basic},
            **{"v2": block + LANES + (block + pitch) * (size == 2), "v3": 5 * block + 2 * pitch + LANES},
        }[form]
    )


def softmax(form: str, shape: Dims, size: int) -> Bytes:
    """Any form but the second flash."""
    row = softmax_row(form, shape[-1], size, 4 if form == "v3" else size)
    return Bytes(prod(shape[:-1]) * row, row)


def softmax_flash_v2(shape: Dims, size: int, sum_size: int, basic: bool, dense: bool) -> Bytes:
    """`dense`: its sums have an element for each row, not a block."""
    rows, pitch = prod(shape[:-1]), shape[-1]
    basic &= pitch % LANES == 0
    plain, quick = (softmax_row(form, pitch, size, sum_size) for form in ("v2", "v2 basic"))
    least = (quick if basic else plain) * (min(BLOCK // size, rows) if dense else 8 if basic else 1)
    if not basic or rows % 8:
        return Bytes(rows * plain, least)
    while rows * pitch >= BASIC_ELEMENTS:
        rows //= 2
    return Bytes(rows * quick, least)


def norm_copies(size: int, reuse: bool) -> int:
    """Of the rows in hand, for LayerNorm, DeepNorm and GroupNorm."""
    return 3 - (reuse and size == 4)


def layer_norm(rows: int, pitch: int, size: int, reuse: bool) -> Bytes:
    """Also DeepNorm, and GroupNorm with a row for each group."""
    fixed, row = 2 * aligned(4 * rows, BLOCK), norm_copies(size, reuse) * aligned(4 * pitch, BLOCK)
    return Bytes(fixed + rows * row, fixed + row)


def group_norm(shape: Dims, groups: int, size: int, reuse: bool) -> Bytes:
    """`shape` is N, C, H and W."""
    n, c, h, w = shape
    return layer_norm(n * groups, c // groups * aligned(h * w, BLOCK // size), size, reuse)


def normalize(rows: int, width: int, size: int, weight_size: int) -> Bytes:
    """`weight_size` is that of gamma's and beta's elements."""
    row = 8 * aligned(width, BLOCK // size)
    return Bytes(row * (1 + aligned(rows, 8)), max(aligned(4 * rows, BLOCK), row * 4 // weight_size))


def layer_norm_rstd(rows: int, width: int, size: int, weight_size: int) -> Bytes:
    """The LayerNorm of a matrix."""
    return Bytes(*(length + aligned(4 * rows, BLOCK) for length in normalize(rows, width, size, weight_size)))


def rms_room(rows: int, pitch: int, size: int, unit: int = 8) -> int:
    """For so many rows in hand. A 16-bit type also needs a copy in float32."""
    return 4 * (rows * pitch * 4 // size + aligned(rows, unit))


def rms_norm(rows: int, pitch: int, size: int) -> Bytes:
    """From one row to all."""
    return Bytes(rms_room(rows, pitch, size, BLOCK // size), rms_room(1, pitch, size))


def batch_norm(rows: int, pitch: int, size: int, basic: bool) -> Bytes:
    """It takes a strip of columns at a time."""
    return Bytes(*(4 * (3 * rows * strip + 2 * pitch) for strip in (pitch, LANES if basic else BLOCK // size)))


def grad_copies(size: int, reuse: bool) -> int:
    """Of the rows that LayerNormGrad has in hand."""
    return 9 if size == 2 else 4 if reuse else 6


def layer_norm_grad(rows: int, pitch: int, size: int, reuse: bool) -> Bytes:
    """The vendor counts these in the source's type."""
    return Bytes(*(grad_copies(size, reuse) * size * pitch * pick(rows, pitch) for pick in (max, min)))


def layer_norm_grad_beta(rows: int, pitch: int, size: int) -> Bytes:
    """Both sources, and for a 16-bit type both results."""
    row = pitch * (16 if size == 2 else 8)
    return Bytes(rows * row, row)


def welford_update(count: int, size: int, reuse: bool) -> Bytes:
    """A repeat at a time."""
    least = REPEAT * (3 if size == 2 else 2 - reuse)
    return Bytes(-(-count // LANES) * least, least)


def welford_finalize(count: int) -> Bytes:
    """A repeat at a time, and two for the results."""
    return Bytes(8 * (LANES + max(count, LANES)), 16 * LANES)


def total(width: int, size: int) -> Bytes:
    """Sum: an element for each repeat of a row."""
    return _fixed(aligned(-(-width * size // REPEAT) * size, BLOCK))


def mean(width: int, size: int, sum_size: int) -> Bytes:
    """If it adds in a wider type, it also converts a row."""
    return _fixed(aligned(-(-width * sum_size // REPEAT), BLOCK) + 4 * aligned(width, SIDE) * (sum_size > size))


def _half_way(count: int, halves: bool) -> int:
    """The power of two that a first step of pairwise folding leaves."""
    below = 1 << max(count.bit_length() - 1, 0)
    return below >> (below == count and halves)


def reduce(name: str, shape: Dims, size: int, along_rows: bool, reuse: bool) -> Bytes:
    """ReduceSum and its kin. `along_rows` is the pattern AR."""
    rows, width = shape
    if along_rows and size == 1:
        return _fixed(2 * aligned(width, BLOCK) + rows * BLOCK)
    if reuse:
        return _fixed(REPEAT * (along_rows and name == "prod"))
    if not along_rows:
        return _fixed(_half_way(rows, rows > 1) * aligned(width * size, BLOCK))
    if name == "prod":
        return _fixed(4 * max(8, _half_way(width, rows > 1)) + rows * BLOCK + REPEAT)
    if name in ("sum", "mean"):
        return _fixed(4 * rows * _half_way(width, rows > 1) * (width > LANES))
    return _fixed(rows * (0 if width * size <= BLOCK else BLOCK if width * size < REPEAT else REPEAT))


def reduce_xor_sum(count: int, size: int, reuse: bool) -> Bytes:
    """It takes all at once."""
    return _fixed((3 - reuse) * max(count * size, REPEAT))


def cum_sum(shape: Dims, size: int, along_rows: bool) -> Bytes:
    """Along rows, it transposes 16 of them at a time."""
    rows, width = shape[:2]
    if not along_rows:
        return _fixed(4 * rows * width * (size == 2))
    return Bytes(*(count * width * (6 if size == 2 else 8) for count in (aligned(rows, SIDE), SIDE)))


def broadcast(src: Dims, dst: Dims, size: int) -> Bytes:
    """Bytes go by way of float16."""
    casts = 2 * sum(aligned(prod(shape), SIDE) for shape in (src, dst)) * (size == 1)
    if prod(src) in (1, prod(dst)):
        return _fixed(casts and casts + BLOCK)
    if src[-1] != 1:
        return _fixed(casts + BLOCK)
    size, (rows, width) = max(size, 2), dst
    ragged = aligned(width * size, BLOCK) * bool(width * size % BLOCK)
    return Bytes(casts + aligned(rows, 8) * BLOCK + rows * ragged, casts + BLOCK // size * (BLOCK + ragged))


def pad(count: int) -> Bytes:
    """Two blocks for each element in hand."""
    return Bytes(2 * BLOCK * aligned(count, SIDE), 2 * BLOCK * SIDE)


def transpose(kind: int, shape: Dims, size: int) -> Bytes:
    """`kind` is a number of TransposeType: 1 and 2 swap two axes, and 3 to 6 split or join heads."""
    fractal = SIDE * SIDE * size
    return Bytes(-(-shape[2] // SIDE) * fractal, fractal) if kind in (1, 2) else _fixed(2 * fractal * (3 <= kind <= 6))


def trans_data(inwards: bool, weights: bool, shape: Dims) -> Bytes:
    """From NCDHW of this shape, or to it. The other format is FRACTAL_Z_3D for `weights`, and else NDC1HWC0."""
    n, c, d, h, w = shape
    plane = 2 * d * aligned(h * w, SIDE)
    image, padded = plane * aligned(c, SIDE), aligned(n, SIDE)
    if weights and inwards:
        return _fixed(max(c * plane, 2 * d * h * w * padded) + padded * image)
    if weights:
        return _fixed(padded * image * (2 if n % SIDE or c % SIDE else 1))
    return _fixed(image + (plane if inwards else 512))


def top_k(rows: int, pitch: int, has_indices: bool, small: bool, largest: bool) -> Bytes:
    """Pairs of a score and an index, and the indices if it must make them."""
    indices = 0 if has_indices else 4
    return _fixed(rows * pitch * (8 + indices + 4 * (not largest)) + 64 if small else pitch * (16 + indices))


def dequant(shape: Dims) -> Bytes:
    """The scales, and the rows in hand."""
    return Bytes(*(4 * (LANES + 8 + shape[-1] * (1 + rows)) for rows in (prod(shape[:-1]), 1)))


def dequant_copies(shape: Dims) -> tuple[int, int]:
    """As `live_copies`."""
    return (1, LANES + 8 + shape[1]) if len(shape) == 2 else (2, LANES + 8)


def anti_quant_copies(shape: Dims, scales: int, transposed: bool, to_half: bool) -> tuple[int, int]:
    """As `live_copies`."""
    return (1, 0) if scales == 1 and not to_half else (0, anti_quant(shape, scales, transposed, to_half).least)


def anti_quant(shape: Dims, scales: int, transposed: bool, to_half: bool) -> Bytes:
    """Only bfloat16 needs any."""
    if to_half or scales == 1:
        return Bytes(0, 0) if to_half else Bytes(4 * prod(shape), 1024)
    return _fixed(320 * scales if transposed else 8 * scales + REPEAT * shape[0])
