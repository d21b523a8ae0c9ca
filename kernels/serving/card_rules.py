"""Serving calls that our kernel could run, but that the card refuses.

The manuals lag behind the operators. Where vllm-ascend makes a call that they forbid, it is allowed.
"""

from collections.abc import Mapping

from npusim.errors import InputError
from npusim.kernels.attention import params
from npusim.kernels.attention.operands import FLOATS, tensor
from npusim.kernels.serving.call import INT8, Call
from npusim.kernels.serving.keys import Keys
from npusim.kernels.serving.scales import TOKEN
from npusim.layouts.formats import BLOCK_BYTES
from npusim.runtime.arguments import as_argument

LATENT, UNABSORBED, ROPE = 512, 128, 64  # MLA's head sizes
MOST_HEADS, MOST_GROUP, MOST_DRAFTS = 256, 64, 16
WIDEST_PACKED, WIDEST = 256, 512
WIDEST_PAGE_ROW = 65535


def refuse_as_the_card(call: Call, keys: Keys) -> None:
    """The rules of npu_fused_infer_attention_score and its kin. Raises InputError."""
    latent = call.query_rope is not None and call.q.shape[3] == LATENT
    refuse_sizes(call, keys, MOST_HEADS if latent else MOST_GROUP)
    if call.query_rope is not None:
        _refuse_mla(call, keys, latent)
    elif call.input_layout.endswith(("_NBSD", "_NTD")):
        raise InputError(f"the {call.input_layout} layout exists only for MLA, with query_rope and key_rope")
    if call.packed:
        _refuse_packed(call, keys, latent)
    elif call.decodes:
        _need("one query", {"an inner_precise of 0 or 1": call.inner_precise in (0, 1)})
        _need("one query", {"an input_layout other than BNSD_BSND": call.input_layout != "BNSD_BSND"})
    if not call.decodes or call.pse_shift is not None:
        step = BLOCK_BYTES // keys.parts[params.KEY].data.dtype.itemsize
        if (width := call.q.shape[3]) % step:
            raise InputError(f"the head size must be a multiple of {step} here, not {width}: pad it with zeros")
    if call.query_rope is None and not call.packed and keys.width(params.VALUE) != call.q.shape[3]:
        raise InputError(f"in the {call.layout} layout, key and value must have one head size")
    if call.paged:
        _refuse_pages(call, keys, latent)
    if keys.quantised and not latent:
        _refuse_int8(call, keys)
    if call.learnable_sink is not None:
        tensor(call.learnable_sink, "learnable_sink", list(dict.fromkeys([FLOATS[1], call.dtype])))
        _need(
            "learnable_sink", {"a packed layout": call.packed, "values of at most 128": keys.width(params.VALUE) <= 128}
        )


def refuse_sizes(call: Call, keys: Keys, most_group: int) -> None:
    """The limits that every serving operator has."""
    if call.dtype not in FLOATS[:2]:
        raise InputError(f"query must be float16 or bfloat16, not {call.dtype}; flash_attention takes float32")
    limits = {
        "the batch size": (len(call.q_lens), 4096 if call.packed else 65536),
        "num_heads": (call.num_heads, MOST_HEADS),
        "num_heads over num_key_value_heads": (call.num_heads // call.kv_heads, most_group),
        "the head size": (call.q.shape[3], WIDEST),
    }
    for name, (size, most) in limits.items():
        if size > most:
            raise InputError(f"the operator needs {name} to be at most {most:,}, not {size:,}")


def _need(subject: str, needs: Mapping[str, bool]) -> None:
    if lacking := [need for need, met in needs.items() if not met]:
        raise InputError(f"with {subject}, the operator needs {' and '.join(lacking)}")


def _refuse_mla(call: Call, keys: Keys, latent: bool) -> None:
    width, layout = call.q.shape[3], call.input_layout
    needs = {
        f"a head size of {LATENT} or {UNABSORBED}, not {width}": width in (LATENT, UNABSORBED),
        f"{ROPE} rope columns, not {keys.width(params.KEY_ROPE)}": keys.width(params.KEY_ROPE) == ROPE,
        "values as wide as the keys": keys.width(params.VALUE) == width,
        "no pse_shift": call.pse_shift is None,
        "an int8 query for an int8 cache": keys.quantised == (call.q.data.dtype == INT8),
    }
    _need("query_rope and key_rope", needs)
    if latent:
        needs = {
            "num_key_value_heads of 1": call.kv_heads == 1,
            f"num_heads of 1, 2, 4 and so on to 128, not {call.num_heads}": call.num_heads
            in [1 << n for n in range(8)],
            "sparse_mode 0, 3 or 4": call.sparse_mode not in (1, 2),
            f"another layout than {layout}": layout in (call.layout, f"{call.layout}_NBSD", "TND_NTD")
            and layout != "NTD",
            "a block_table in the TND layout": call.paged or not call.packed,
            "a cache in the NZ format for an int8 query": keys.fractal or not keys.quantised,
        }
    else:
        needs = {f"another layout than {layout}": not layout.endswith(("_NBSD", "_NTD")), "no int8": not keys.quantised}
    _need(f"MLA and a head size of {width}", needs)


def _refuse_packed(call: Call, keys: Keys, latent: bool) -> None:
    width = call.q.shape[3]
    needs = {
        f"a head size of at most {WIDEST_PACKED}, not {width}": latent or width <= WIDEST_PACKED,
        "values as wide as the keys, or 128 beside 192": keys.width(params.VALUE) in (width, 128 * (width == 192)),
        "sparse_mode 3 or 4 with the compressed mask, or 0 with no atten_mask": call.sparse_mode not in (1, 2)
        and (call.sparse_mode != 0 or call.atten_mask is None),
        "no pse_shift": call.pse_shift is None,
        "a cache in the query's type": latent or not keys.quantised,
    }
    _need(f"the {call.layout} layout", needs)


def _refuse_pages(call: Call, keys: Keys, latent: bool) -> None:
    size, pool = call.block_size, as_argument(call.key)
    if call.packed or call.query_rope is not None:
        step, most = 16, 1024
    else:
        step, most = BLOCK_BYTES // pool.dtype.itemsize if call.decodes else 128, 512
    if size % step or size > most:
        raise InputError(f"block_size must be a multiple of {step} up to {most} for this call, not {size}")
    needs = {
        f"rows of at most {WIDEST_PAGE_ROW:,} elements in a pool of 3 axes": pool.ndim != 3
        or pool.shape[2] <= WIDEST_PAGE_ROW,
        f"a pool of 3 axes in the {call.layout} layout": pool.ndim != 4 or latent or call.layout not in ("BSH", "BSND"),
        "MLA or an int8 cache for the NZ format": not keys.fractal or latent or keys.quantised,
    }
    _need("a block_table", needs)


def _refuse_int8(call: Call, keys: Keys) -> None:
    separate = call.key_antiquant_scale is not None
    if keys.fractal:
        needs = {
            "key_antiquant_scale": separate,
            "no offsets": call.key_antiquant_offset is None,
            "no pse_shift": call.pse_shift is None,
            f"at most {MOST_DRAFTS} queries": call.q.shape[2] <= MOST_DRAFTS,
        }
        _need("an int8 cache in the NZ format", needs)
    elif not call.decodes:
        needs = {
            "no block_table, or the NZ format": not call.paged,
            "a key_antiquant_mode of 0 or 1": call.key_antiquant_mode <= TOKEN,
            "a float16 query for antiquant_scale": separate or call.dtype == FLOATS[0],
            "an antiquant_mode of 0": separate or not call.antiquant_mode,
        }
        _need("an int8 cache and several queries", needs)
