"""The tilings of the library's vector functions, by the vendor's names for their fields; None if there is none.

`room` is the temporary bytes. A field that only steers the inside of the vendor's own method may be left out.
"""

from math import prod

import numpy as np

from npusim.isa.machine import BLOCK
from npusim.lowering.library import sizes
from npusim.lowering.library.reordering import FIELDS
from npusim.lowering.library.sizes import LANES, SIDE, Dims
from npusim.lowering.library.unit import aligned

Fields = dict[str, float] | None


def _whole_groups(step: int, group: int) -> int:
    return step - step % group if step > group else step


def softmax(form: str, shape: Dims, room: int, size: int, sum_size: int, dense: bool = False) -> Fields:
    """`form` is one of sizes.softmax_row. Where the shape allows, the rows in hand divide it into basic blocks."""
    rows, pitch, block = prod(shape[:-1]), shape[-1], BLOCK // sum_size
    regular = rows % 8 == pitch % LANES == 0
    form = "v2" if form == "v2 basic" and not regular else form
    step = min(room // sizes.softmax_row(form, pitch, size, sum_size), rows)
    if regular and step > 8 and form not in ("v2", "v3"):
        step = next(count for count in range(step - step % 8, 0, -8) if rows % count == 0)
        while step * pitch >= sizes.BASIC_ELEMENTS:
            step //= 2
    if step < rows and (form[0] == "v" or not regular):
        step = _whole_groups(step, SIDE if dense and size == 2 else 8)
    turns, tail = divmod(rows, step) if step else (0, 0)
    parts = {"src": (rows, pitch), "outMax": (rows, block), "split": (step, pitch), "reduce": (step, block)}
    fields = {f"{part}{end}": n for part, (m, k) in parts.items() for end, n in (("M", m), ("K", k), ("Size", m * k))}
    return fields | {"rangeM": turns, "tailM": tail, "tailSplitSize": tail * pitch, "tailReduceSize": tail * block}


def _lengths(shape: Dims) -> dict[str, float]:
    return dict(zip(("bLength", "sLength", "hLength", "originalHLength"), shape, strict=True))


def _by_rows(rows: int, pitch: int, room: int, kept: int, copies: int, group: int = 1) -> Fields:
    """So many copies of the rows in hand follow `kept` elements of float32."""
    if (step := _whole_groups(min((room // 4 - kept) // copies // pitch, rows), group)) <= 0:
        return None
    (turns, tail), length, statistic = divmod(rows, step), step * pitch, aligned(rows, 8)
    return {
        **{f"{nth}TmpStartPos": kept + i * length for i, nth in enumerate(("first", "second", "third"))},
        **dict.fromkeys(("oneTmpSize", "oneCalSize", "inputRoundSize", "bshCurLength", "arCurLength"), length),
        **dict.fromkeys(("meanVarRoundSize", "bsCurLength", "aCurLength"), step),
        **dict.fromkeys(("meanTmpTensorSize", "varianceTmpTensorSize"), statistic),
        **{"varianceTmpTensorPos": kept // 2, "numberOfTmpBuf": copies, "tmpBufSize": room // 4, "loopRound": turns},
        **{"inputXSize": rows * pitch, "inputTailSize": tail * pitch, "inputTailPos": (rows - tail) * pitch},
        **{"meanVarSize": rows, "meanVarTailSize": tail, "bsTailSize": tail, "meanVarTailPos": rows - tail},
    }


def _with_moments(rows: int, pitch: int, room: int, size: int, reuse: bool, group: int = 1) -> Fields:
    return _by_rows(rows, pitch, room, 2 * aligned(rows, 8) * (size == 2), sizes.norm_copies(size, reuse), group)


def layer_norm(shape: Dims, room: int, size: int, reuse: bool, group: int = 1) -> Fields:
    """`shape` is B, S, H and the unpadded H."""
    fields = _with_moments(shape[0] * shape[1], shape[2], room, size, reuse, group)
    return fields and fields | _lengths(shape) | {"lastDimValueBack": 1 / shape[3]}


def _pads(shape: Dims, original: Dims, size: int, basic: bool) -> bool:
    (b, s, h), width = shape, original[2]
    fits = not basic or sizes.fits_basic_block(b * s, width, h)
    return fits and original[:2] == (b, s) and width <= h and h * size % BLOCK == 0


def deep_norm(shape: Dims, original: Dims, room: int, size: int, reuse: bool, basic: bool) -> Fields:
    """A row may be as long as a stride reaches."""
    least = sizes.layer_norm(shape[0] * shape[1], shape[2], size, reuse).least
    if not _pads(shape, original, size, basic) or shape[2] > 2040 or room < least:
        return None
    return layer_norm((*shape, original[2]), room, size, reuse, 8 if basic else 1)


def layer_norm_rstd(shape: Dims, room: int, size: int) -> Fields:
    """The LayerNorm of a matrix."""
    rows, width = shape[:2]
    fields = _by_rows(rows, aligned(width, BLOCK // size), room, aligned(rows, 8), 2)
    return fields and fields | {"aLength": rows, "rLength": width, "rValueBack": 1 / width, "varianceTmpTensorPos": 0}


def group_norm(shape: Dims, groups: int, room: int, size: int, reuse: bool) -> Fields:
    """`shape` is N, C, H and W."""
    n, c, h, w = shape
    plane, d = aligned(h * w, BLOCK // size), c // groups
    fields = None if c % groups else _with_moments(n * groups, d * plane, room, size, reuse)
    own = {"n": n, "c": c, "hw": h * w, "g": groups, "d": d, "hwAlignSize": plane, "dhwAlignSize": d * plane}
    return fields and fields | own | {"factor": 1 / (d * h * w)}


def rms_norm(shape: Dims, original: Dims, room: int, size: int, basic: bool) -> Fields:
    """Each row in hand also has an element for its sum."""
    rows, pitch = shape[0] * shape[1], shape[2]
    fitting = [n for n in range(1, 1 + (rows if basic else min(rows, 255))) if sizes.rms_room(n, pitch, size) <= room]
    if not (fitting and _pads(shape, original, size, basic)):
        return None
    turns, tail = divmod(rows, step := _whole_groups(fitting[-1], 8 if basic else 1))
    return {
        **_lengths((*shape, original[2])),
        **{"reciprocalOfHLength": 1 / original[2], "loopRound": turns, "inputTailPos": (rows - tail) * pitch},
        **{"mainBshLength": step * pitch, "mainBsLength": step, "mainBsLengthAlign": aligned(step, 8)},
        **{"tailBshLength": tail * pitch, "tailBsLength": tail},
    }


def batch_norm(shape: Dims, original: Dims, room: int, size: int, basic: bool) -> Fields:
    """It takes a strip of columns at a time, so those are cut as other functions cut rows."""
    rows, pitch, unit = original[0], shape[1] * shape[2], LANES if basic else BLOCK // size
    if pitch % unit or (basic and rows % 8) or room < sizes.batch_norm(rows, pitch, size, basic).least:
        return None
    fields = _by_rows(pitch, rows, room, 2 * pitch * (size == 2), 3, unit)
    own = {"originalBLength": rows, "firstDimValueBack": 1 / rows}
    return fields and fields | own | {"shCurLength": fields["bsCurLength"], "inputTailPos": fields["meanVarTailPos"]}


def layer_norm_grad(shape: Dims, room: int, size: int, reuse: bool) -> Fields:
    """It rounds the rows in hand up to a block of their statistics. Its factors are kept as bits."""
    rows, pitch, width = shape[0] * shape[1], shape[2], shape[3]
    if not (step := aligned(room // 4 // sizes.grad_copies(size, reuse) // pitch, BLOCK // size)):
        return None
    (turns, tail), factors = divmod(rows, step), np.array([1 / width, 2 / width], np.float32).view(np.uint32)
    return {
        **_lengths(shape),
        **{"stackBufferSize": room, "oneCalSize": step * pitch, "nohCalSize": step, "loopNum": turns},
        **{"tailSize": tail * pitch, "nohTailSize": tail},
        **{"lastDimValueBack": factors[0], "lastDimValueBackMulTwo": factors[1]},
    }


def layer_norm_grad_beta(shape: Dims, room: int, size: int) -> Fields:
    """For a 16-bit type it keeps both results in float32."""
    rows, pitch = shape[0] * shape[1], shape[2]
    fields = _by_rows(rows, pitch, room, 2 * pitch * (size == 2), 4 // size)
    return fields and fields | _lengths(shape) | {
        "stackBufferSize": room // 4,
        "bsLength": rows,
        "bshLength": rows * pitch,
    }


def top_k(rows: int, pitch: int, k: int, size: int, has_indices: bool, small: bool, largest: bool) -> Fields:
    """Its lengths count scores."""
    return {
        "tmpLocalSize": sizes.top_k(rows, pitch, has_indices, small, largest).least // size,
        **{"allDataSize": rows * pitch, "innerDataSize": (rows if small else 1) * pitch * 8 // size},
        **{"kAlignFourBytes": aligned(k, 8), "kAlignTwoBytes": 0 if small else aligned(k, SIDE)},
        "maskOffset": rows * (k if small else aligned(k, BLOCK // size)),
    }


def pad(shape: Dims, original: Dims) -> Fields:
    """Also UnPad's."""
    return {"srcHeight": shape[0], "srcWidth": shape[1], "srcOriWidth": original[1]}


def transpose(kind: int, shape: Dims, size: int) -> Fields:
    """`kind` is a number of TransposeType. `shape` is B, N, S and a head's size, or that of a matrix."""
    numbers = dict(enumerate((BLOCK // size, *shape[:2])))
    if kind in FIELDS:
        (batch, heads, length, head), (places, unit) = shape, FIELDS[kind]
        numbers |= zip(
            places,
            (batch, heads, aligned(length, SIDE) // unit, head if unit > 1 else aligned(head, SIDE)),
            strict=True,
        )
    return {f"param{place}": number for place, number in numbers.items()}
