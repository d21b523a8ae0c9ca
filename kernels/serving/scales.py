"""The scales and offsets of an int8 cache. A code stands for (code + offset) * scale."""

from dataclasses import replace

import numpy as np

from npusim.errors import InputError
from npusim.kernels.attention import params
from npusim.kernels.attention.operands import Operand, in_layout, tensor
from npusim.kernels.attention.problem import Problem
from npusim.kernels.basic.elementwise import cast
from npusim.kernels.serving.call import INT8, Call
from npusim.kernels.serving.keys import Keys
from npusim.runtime.arguments import Argument, as_argument, placeholder
from npusim.runtime.transfers import copy, packed

FLOAT32 = np.dtype(np.float32)
CHANNEL, TOKEN, HEAD, HEAD_TOKEN, PAGED_TOKEN, PAGED_HEAD_TOKEN = range(6)
_SIDES = {"key": params.KEY_SCALES, "value": params.VALUE_SCALES}
_TABLES = [f"{side}antiquant_{kind}" for side in ("", "key_", "value_") for kind in ("scale", "offset")]


def set_scales(problem: Problem, call: Call, keys: Keys) -> None:
    given = [name for name in (*_TABLES, "dequant_scale_query") if getattr(call, name) is not None]
    if call.q.data.dtype == INT8:
        _set_int8_query(problem, call, keys, given)
    elif "dequant_scale_query" in given or call.query_quant_mode:
        raise InputError(f"dequant_scale_query and query_quant_mode belong to an int8 query, not {problem.dtype}")
    elif keys.quantised:
        _set_cache_scales(problem, call, keys, given)
    elif given:
        raise InputError(f"{given[0]} belongs to an int8 cache, but key is {problem.dtype}")


def _set_cache_scales(problem: Problem, call: Call, keys: Keys, given: list[str]) -> None:
    if keys.width(params.VALUE) != problem.head_dim:
        raise InputError("in an int8 cache, key and value must have one head size")
    for kind in ("scale", "offset"):
        if (f"key_antiquant_{kind}" in given) != (f"value_antiquant_{kind}" in given):
            raise InputError(f"key_antiquant_{kind} and value_antiquant_{kind} go together")
    separate = "key_antiquant_scale" in given  # these take precedence, as on the card
    if not separate and ("antiquant_scale" not in given or "key_antiquant_offset" in given):
        raise InputError("an int8 cache needs its scales, and its offsets in the same form")
    modes = (call.key_antiquant_mode, call.value_antiquant_mode) if separate else (call.antiquant_mode,) * 2
    if modes not in [(CHANNEL, TOKEN), *((mode, mode) for mode in range(6 if separate else 2))]:
        names = "key_antiquant_mode and value_antiquant_mode must be 0 and 1, or equal and 0 to 5"
        raise InputError(f"{names}, not {modes}" if separate else f"antiquant_mode must be 0 or 1, not {modes[0]}")

    factors = []
    for half, ((side, index), mode) in enumerate(zip(_SIDES.items(), modes, strict=True)):
        dtype, shape = problem.dtype if mode in (CHANNEL, HEAD) else FLOAT32, None
        for kind in ("scale", "offset"):
            name = f"{side}_antiquant_{kind}" if separate else f"antiquant_{kind}"
            if name not in given:
                continue
            table = packed(tensor(getattr(call, name), f"in mode {mode}, {name}", [dtype]))
            if shape not in (None, table.shape):
                raise InputError(f"{name} must have the shape of its scales, {shape}, not {table.shape}")
            shape, table = table.shape, table if separate else _half(table, name, half)
            lay_out = _by_channel if mode in (CHANNEL, HEAD) else _by_token
            problem.operands[index] = operand = lay_out(problem, keys, table, name, mode)
            problem.tensors[f"{side}_{kind}s"] = operand.data
            if mode == CHANNEL and table.size == 1:
                factors.append(_one_number(table, name))
    offsets = "key_offsets" in problem.tensors
    if len(factors) == 2 and not offsets:
        _scale_whole_tensors(problem, *factors)
    else:
        problem.use(cache_scales=True, cache_offsets=offsets)


def _scale_whole_tensors(problem: Problem, key_scale: float, value_scale: float) -> None:
    """One scale for each joins those of the scores and of the output, so the codes need no rounding."""
    problem.constants |= {"scale": problem.constants["scale"] * key_scale, "out_scale": value_scale}


def _half(both: Argument, name: str, half: int) -> Argument:
    if both.shape[:1] != (2,):
        raise InputError(f"{name} needs a first axis of 2, for the keys and the values, but its shape is {both.shape}")
    array = None if both.array is None else both.array[half : half + 1]
    return replace(both, shape=(1, *both.shape[1:]), array=array)


def _by_channel(problem: Problem, keys: Keys, table: Argument, name: str, mode: int) -> Operand:
    """The kernel takes these as float32 [heads, head size], however few there are."""
    heads, width = problem.kv_heads, problem.head_dim
    channels = [(heads, 1, width), (heads, width), (heads * width,)]
    shapes = [(heads,)] if mode == HEAD else [(1,), *channels, *((1, *shape) for shape in channels)]
    if table.shape not in shapes:
        raise InputError(
            f"in mode {mode}, {name} must have the shape {' or '.join(map(str, shapes))}, not {table.shape}"
        )
    if table.array is None:
        return Operand(placeholder((heads, width), FLOAT32), 0, width, 0)
    values = _on_host(table).reshape(min(table.size, heads), -1)
    return Operand(as_argument(np.ascontiguousarray(np.broadcast_to(values, (heads, width)))), 0, width, 0)


def _by_token(problem: Problem, keys: Keys, table: Argument, name: str, mode: int) -> Operand:
    paged, heads = mode >= PAGED_TOKEN, [problem.kv_heads] * (mode in (HEAD_TOKEN, PAGED_HEAD_TOKEN))
    if paged and keys.table is None:
        raise InputError(f"in mode {mode}, {name} lies in pages, which needs a block_table")
    pages, _, size, _ = keys.parts[params.KEY].shape
    leading, least = ((pages, *heads), size) if paged else ((problem.batch, *heads), keys.columns)
    length = table.shape[-1] if table.ndim else 0
    if table.shape[:-1] not in (leading, (1, *leading)) or length < least or (paged and length > least):
        wanted = ", ".join([*map(str, leading), str(least) if paged else f"at least {least}"])
        raise InputError(f"in mode {mode}, {name} must have the shape [{wanted}], not {table.shape}")
    each = length * (heads or [1])[0]
    problem.constants["scale_page_stride"] = each * paged
    return Operand(table, 0 if paged else each * np.arange(problem.batch), length * len(heads), 1)


def _set_int8_query(problem: Problem, call: Call, keys: Keys, given: list[str]) -> None:
    """MLA with every tensor in int8 but the rope columns, which the caller has divided by both scales."""
    names = ["key_antiquant_scale", "value_antiquant_scale", "dequant_scale_query"]
    modes = call.query_quant_mode, call.key_antiquant_mode, call.value_antiquant_mode
    if not keys.quantised or given != names or modes != (HEAD_TOKEN, CHANNEL, CHANNEL):
        raise InputError(
            f"an int8 query needs an int8 cache, {', '.join(names)} and no offsets, query_quant_mode=3 and the other "
            "modes 0; only the _v2 operator takes these"
        )
    key_scale, value_scale, scales = (packed(tensor(getattr(call, name), name, [FLOAT32])) for name in names)
    _scale_whole_tensors(problem, _one_number(key_scale, names[0]), _one_number(value_scale, names[1]))
    shape = (
        *as_argument(call.query).shape[: 2 if call.layout == "BSH" else -1],
        *[problem.heads] * (call.layout == "BSH"),
    )
    if scales.shape != shape:
        raise InputError(f"dequant_scale_query needs one number for each token and head, {shape}, not {scales.shape}")
    column = placeholder(shape if call.layout == "BSH" else (*shape, 1), FLOAT32)
    by_head = replace(in_layout(column, names[2], call.layout, problem.heads), data=scales)
    problem.operands[params.SLOPES] = (
        by_head.by_lengths(problem.q_lens) if call.packed else by_head.by_batch(problem.batch)
    )
    problem.use(query_scales=True)


def widen_query(problem: Problem) -> None:
    """Two small launches before the attention's own. Every int8 is exact in the 16-bit types."""
    codes = problem.operands[params.QUERY]
    problem.operands[params.QUERY] = replace(codes, data=as_argument(cast(cast(codes.data, np.float16), problem.dtype)))


def _one_number(scale: Argument, name: str) -> float:
    if scale.size != 1:
        raise InputError(f"{name} must be one number here, not of shape {scale.shape}")
    return 1.0 if scale.array is None else float(_on_host(scale).item())


def _on_host(table: Argument) -> np.ndarray:
    """As float32. It is an error if some of it is undefined."""
    assert table.array is not None
    values = np.empty(table.shape, table.dtype)
    copy(values, table.array)
    return values.astype(np.float32)
