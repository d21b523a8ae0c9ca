"""Putting new tokens' keys and values into their slots of a paged cache."""

from dataclasses import dataclass

import numpy as np

from npusim import asc
from npusim.asc import GlobalAddress, GlobalTensor, TQue
from npusim.errors import InputError
from npusim.kernels.arithmetic import align, ceil_div, smaller
from npusim.kernels.attention.operands import FLOATS, Tensor, refuse_two_devices, tensor
from npusim.kernels.basic.tiles import block_count
from npusim.kernels.binding import bind
from npusim.kernels.serving.call import INT8, refuse_unsimulated
from npusim.layouts.formats import BLOCK_BYTES
from npusim.runtime.arguments import Argument
from npusim.runtime.transfers import packed

TILE_BYTES = 32768  # of each of the four buffers in UB
MOST_TILE_TOKENS = 128
INT32, INT64 = np.dtype(np.int32), np.dtype(np.int64)


@dataclass(frozen=True)
class Plan:
    tokens: int
    tile_tokens: int
    page_size: int
    key_width: int
    """Elements of a token, over all its heads."""
    value_width: int
    fractal: bool


@asc.jit  # npusim: ignore[unwritten-output]
def reshape_and_cache(
    key: GlobalAddress, value: GlobalAddress, key_cache: GlobalAddress, value_cache: GlobalAddress,
    slots: GlobalAddress, plan: asc.ConstExpr[Plan],
) -> None:  # fmt: skip
    """Each core loads runs of tokens, and stores them one by one."""
    pipe, loads, stores = asc.TPipe(), asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(loads, 2, TILE_BYTES)
    pipe.init_buffer(stores, 2, TILE_BYTES)
    for first in range(asc.get_block_idx() * plan.tile_tokens, plan.tokens, asc.get_block_num() * plan.tile_tokens):
        count = smaller(plan.tile_tokens, plan.tokens - first)
        scatter(bind(key_cache), bind(key), bind(slots), loads, stores, first, count, plan.key_width, plan)
        scatter(bind(value_cache), bind(value), bind(slots), loads, stores, first, count, plan.value_width, plan)


@asc.jit
def scatter(
    cache: GlobalTensor, new: GlobalTensor, slots: GlobalTensor, loads: TQue, stores: TQue, first: int, count: int,
    width: int, plan: asc.ConstExpr[Plan],
) -> None:  # fmt: skip
    size = new.dtype.sizeof()
    strip, loaded = BLOCK_BYTES // size, loads.alloc_tensor(new.dtype)
    pitch, tokens = align(width, strip), new[asc.number(first, asc.int64) * width :]
    shape = asc.DataCopyExtParams(count, width * size, 0, 0, 0)
    asc.data_copy_pad(loaded, tokens, shape, asc.DataCopyPadExtParams(new.dtype))
    loads.enque(loaded)
    loaded, rows = loads.deque(new.dtype), stores.alloc_tensor(new.dtype)
    asc.data_copy(rows, loaded, count * pitch)
    loads.free_tensor(loaded)
    stores.enque(rows)
    rows = stores.deque(new.dtype)
    for row in range(count):
        slot, token = asc.number(slots.get_value(first + row), asc.int64), rows[row * pitch :]
        if slot >= 0:  # the other slots are meant to keep what they hold
            if plan.fractal:
                place = slot % plan.page_size
                strips = asc.DataCopyParams(width // strip, 1, 0, plan.page_size - 1)
                target = cache[(slot - place) * width + place * strip :]
                asc.data_copy(target, token, strips)  # npusim: ignore[unwritten-output]
            else:
                one_row = asc.DataCopyExtParams(1, width * size, 0, 0, 0)
                asc.data_copy_pad(cache[slot * width :], token, one_row)  # npusim: ignore[unwritten-output]
    stores.free_tensor(rows)


def _npu_reshape_and_cache(
    key: Tensor, value: Tensor, key_cache: Tensor, value_cache: Tensor, slot_indices: Tensor
) -> None:
    """Write key and value [tokens, heads, head size] into caches [pages, page size, heads, head size].

    Token t goes to row slot % page size of page slot // page size, where slot = slot_indices[t]. A negative one is
    padding, and goes nowhere.
    """
    refuse_two_devices(locals())
    _write(
        key, value, key_cache, value_cache, tensor(slot_indices, "slot_indices", [INT32], [1]), "slot_indices", False
    )


def npu_scatter_pa_kv_cache(
    key: Tensor, value: Tensor, key_cache: Tensor, value_cache: Tensor, slot_mapping: Tensor, *,
    compress_lens: Tensor = None, compress_seq_offsets: Tensor = None, seq_lens: Tensor = None,
    cache_mode: str | None = "PA_NZ",
) -> None:  # fmt: skip
    """As _npu_reshape_and_cache where `cache_mode` is "Norm" or None. By default the caches are in the NZ format."""
    compression = dict.fromkeys(("compress_lens", "compress_seq_offsets", "seq_lens"), "write each head's tokens whole")
    refuse_unsimulated(locals(), compression)
    refuse_two_devices(locals())
    if cache_mode not in (None, "Norm", "PA_NZ"):
        raise InputError(f'cache_mode must be "Norm", "PA_NZ" or None, not {cache_mode!r}')
    slots = tensor(slot_mapping, "slot_mapping", [INT32, INT64], [1])
    _write(key, value, key_cache, value_cache, slots, "slot_mapping", cache_mode == "PA_NZ")


def _write(
    key: Tensor, value: Tensor, key_cache: Tensor, value_cache: Tensor, slots: Argument, name: str, fractal: bool
) -> None:
    keys = tensor(key, "key", (*FLOATS, INT8), [3])
    values = tensor(value, "value, like key,", [keys.dtype], [3])
    tokens, heads, _ = keys.shape
    if values.shape[:2] != (tokens, heads) or slots.size != tokens:
        shapes = f"key {keys.shape}, value {values.shape} and {name} {slots.shape}"
        raise InputError(f"{shapes} must agree in their tokens, and the first two in their heads")
    key_pool, extent = _pool(key_cache, "key_cache", keys, fractal)
    value_pool, value_extent = _pool(value_cache, "value_cache", values, fractal)
    if extent != value_extent:
        raise InputError(f"key_cache {key_pool.shape} and value_cache {value_pool.shape} must agree in their pages")
    _check_slots(slots, name, *extent)
    widths = heads * keys.shape[2], heads * values.shape[2]
    row_bytes = align(max(widths) * keys.dtype.itemsize, BLOCK_BYTES)
    if row_bytes > TILE_BYTES or not min(widths):
        raise InputError(f"a token's key and its value may have 1 to {TILE_BYTES:,} bytes each, not {row_bytes:,}")
    if tokens:
        tile = min(ceil_div(tokens, block_count(None, tokens)), TILE_BYTES // row_bytes, MOST_TILE_TOKENS)
        plan = Plan(tokens, tile, extent[1], *widths, fractal)
        blocks = block_count(None, ceil_div(tokens, tile))
        reshape_and_cache[blocks](packed(keys), packed(values), key_pool, value_pool, packed(slots), plan)


def _pool(cache: Tensor, name: str, new: Argument, fractal: bool) -> tuple[Argument, tuple[int, int]]:
    """The cache, with its number of pages and their size."""
    pool, (_, heads, width) = tensor(cache, f"{name}, like key,", [new.dtype], [4, 5] if fractal else [4]), new.shape
    if fractal:
        strip = BLOCK_BYTES // new.dtype.itemsize
        fits = pool.shape[-1] == strip and np.prod(pool.shape[1:-2]) * strip == heads * width
        form = f'[pages, {heads}*{width}/{strip}, page size, {strip}], since cache_mode is not "Norm"'
    else:
        fits, form = pool.shape[2:] == (heads, width), f"[pages, page size, {heads}, {width}]"
    if not fits:
        raise InputError(f"{name} must be {form}, not {pool.shape}")
    if pool.array is not None and not (pool.array.flags.c_contiguous and pool.array.flags.writeable):
        raise InputError(f"{name} must be contiguous and writable")
    return pool, (pool.shape[0], pool.shape[-2 if fractal else 1])


def _check_slots(slots: Argument, name: str, pages: int, size: int) -> None:
    if slots.array is None:
        raise InputError(f"{name} needs its values even in a timing run")
    if (outside := np.flatnonzero(slots.array >= pages * size)).size:
        entry = f"{name}[{outside[0]}] is {slots.array[outside[0]]}"
        raise InputError(f"{entry}, but {pages} pages of {size} have only {pages * size} slots")
    used, counts = np.unique(slots.array[slots.array >= 0], return_counts=True)
    if (repeated := used[counts > 1]).size:
        first, second = np.flatnonzero(slots.array == repeated[0])[:2]
        entries = f"{name}[{first}] and {name}[{second}] are both {repeated[0]}"
        raise InputError(f"{entries}, and the card leaves open which token wins: give padding the slot -1")
