"""The tensors and arguments of the attention call that a Workload describes."""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from npusim import layouts
from npusim.cli.lengths import read_lengths
from npusim.cli.lists import numbers, shape_in
from npusim.cli.workload import Workload
from npusim.errors import InputError
from npusim.kernels.attention.fusion import NO_LIMIT
from npusim.kernels.attention.problem import Inputs
from npusim.layouts.arrays import parse_dtype
from npusim.layouts.formats import PACKED, spelling
from npusim.layouts.lengths import positive
from npusim.layouts.sequences import shape_of
from npusim.layouts.tensor_files import is_raw
from npusim.reference import Case, load_case
from npusim.runtime import placeholder

MOST_ELEMENTS = 1 << 30  # of one generated tensor
MOST_TABLE = 1 << 26  # entries of a table that is real even with --timing-only
MOST_HEADS = 1 << 16

_SHARED = {"family", "batch", "heads", "seq", "head_dim", "seed"}
_FILES = {"q", "k", "v", "shape", "kv_shape", "v_shape"}
_QKV = _FILES | {"kv_heads", "kv_seq", "dtype"}
_RAGGED = {"value_dim", "layout", "scale", "seq_lens", "kv_seq_lens", "causal", "mask"}
_SPARSE = {"sparse_mode", "pre_tokens", "next_tokens", "prefix"}
_SERVING = {"window", "page_size", "cache_dtype", "sink", "rope_dim", "mla"}
# The flags that each family takes, besides the shared ones.
_FLAGS = {
    "flash": _QKV | _RAGGED | {"window", "bias", "soft_cap", "keep_prob"},
    "fusion": _QKV | _RAGGED | _SPARSE | {"bias", "keep_prob", "pse_type", "sink"},
    "xqa": _QKV | {"kv_seq_lens", "window", "mask", "page_size", "beams", "cache_dtype", "kv_scale"},
    "infer": _QKV - _FILES | _RAGGED - {"mask"} | _SERVING,
    "ck": _QKV | {"value_dim", "layout", "scale", "bias"},
    "flashinfer": _QKV | _RAGGED | {"window", "soft_cap", "alibi"},
    "xnnpack": {"features"},
}
_SHAPES = {"q": ("shape",), "k": ("kv_shape", "shape"), "v": ("v_shape", "kv_shape", "shape")}  # the first given
_SIZES = ("batch", "heads", "kv_heads", "seq", "kv_seq", "head_dim", "value_dim", "rope_dim", "features", "page_size")
# Flags that would say again what the first one says.
_SUPERSEDED = {
    "seq_lens": ("seq",),
    "kv_seq_lens": ("kv_seq",),
    "q": ("batch", "kv_heads", "seq", "kv_seq", "head_dim", "value_dim", "page_size"),
    "sparse_mode": ("causal",),
    "mla": ("value_dim",),
}


def make_case(workload: Workload, values: bool = True) -> Case:
    """Without `values`, generated tensors are placeholders, which is enough for timing."""
    given = workload.given
    for name in given:
        others = [other for other in given if other != name] if name == "case" else _SUPERSEDED.get(name, ())
        if clash := [other for other in others if other in given]:
            raise InputError(f"{_flag(name)} cannot be combined with {_flag(clash[0])}")
        if name in _SIZES:
            positive(getattr(workload, name), _flag(name))
    if workload.case is not None:
        return load_case(workload.case)
    for name in {"shape", "kv_shape", "v_shape"}.intersection(given):
        paths = [getattr(workload, each) for each in "qkv" if name in _SHAPES[each]]
        if not any(path and is_raw(path) for path in paths):
            raise InputError(f"{_flag(name)} is for raw files in --q, --k and --v")
    family = _family(workload)
    call = _Call(workload.expanded, family, values)
    return Case(family, {name: value for name, value in getattr(call, family)().items() if value is not None})


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _check_table(name: str, *shape: int) -> None:
    if math.prod(shape) > MOST_TABLE:
        raise InputError(f"the {name} would have the shape {shape}, and the limit is {MOST_TABLE:,} entries")


def _is_int8(name: str) -> bool:
    return bool(parse_dtype(name) == np.int8)


def _family(workload: Workload) -> str:
    special = [name for name in workload.given if name not in _SHARED]
    closest = max(_FLAGS, key=lambda family: len(_FLAGS[family].intersection(special)))
    if workload.page_size and _FLAGS["infer"].issuperset(special) and _is_int8(workload.cache_dtype or "int8"):
        closest = "infer"
    family = (workload.family or closest).strip().lower()
    if family not in _FLAGS:
        raise InputError(f"unknown family {family!r}: choose from {', '.join(_FLAGS)}")
    for name in special:
        if name not in _FLAGS[family]:
            homes = ", ".join(other for other, flags in _FLAGS.items() if name in flags)
            raise InputError(f"the {family} family takes no {_flag(name)}; it belongs to {homes}")
    return family


class _Call:
    """Has a method for each family, which returns its arguments."""

    def __init__(self, flags: Workload, family: str, values: bool) -> None:
        self.flags, self.values, self.random = flags, values, np.random.default_rng(abs(flags.seed))
        self.tables = np.random.default_rng([abs(flags.seed), 2])  # the same with placeholders, which draw nothing
        self.dtype = parse_dtype(flags.dtype or "fp16")
        self.heads, self.head_dim = flags.heads or 4, flags.head_dim or 128
        self.kv_heads = flags.kv_heads or self.heads
        if self.heads > MOST_HEADS:
            raise InputError(f"a call has up to {MOST_HEADS:,} heads, not {self.heads:,}")
        q_lens, kv_lens = read_lengths(flags.seq_lens, "--seq-lens"), read_lengths(flags.kv_seq_lens, "--kv-seq-lens")
        ragged = family == "flashinfer" or ((q_lens or kv_lens) and family not in ("xqa", "infer"))
        packs = ragged or (family == "infer" and (q_lens or flags.window))
        self.layout = spelling(flags.layout or ("TND" if packs else "BNSD"))
        if ragged and self.layout not in (("TND",) if family == "flashinfer" else PACKED):
            raise InputError(f"ragged sequences lie end to end: use the TND layout, not {self.layout}")

        queries, keys = flags.seq or (1 if family == "xqa" else 512), flags.kv_seq or (512 if family == "xqa" else 0)
        if family == "infer":
            queries = flags.seq or 1
            keys = flags.kv_seq or (512 if queries == 1 and not q_lens else 0)
        self.batch, self.files = flags.batch or len(q_lens or kv_lens or [0]), {}
        if _FILES.intersection(flags.given):
            self.files = {name: self._load(name) for name in "qkv"}
            q, k, v = self.files.values()
            inputs = Inputs.of(q, q, q, self.layout, flags.heads) if family == "xqa" else None
            inputs = inputs or Inputs.of(q, k, v, self.layout, flags.heads)
            batch, self.heads, queries, self.head_dim = inputs.q.shape
            self.dtype, keys = q.dtype, k.shape[-2] if family == "xqa" else inputs.k.shape[2]
            self.batch = self.batch if inputs.packed else batch
            keys = 0 if q_lens else keys
        if self.batch > MOST_ELEMENTS >> 10 or {len(given) for given in (q_lens, kv_lens) if given} - {self.batch}:
            raise InputError(f"a batch has up to {MOST_ELEMENTS >> 10:,} sequences, and a list of lengths one for each")
        self.q_lens = list(q_lens or [queries] * self.batch)
        self.kv_lens = list(kv_lens or ([keys] * self.batch if keys else self.q_lens))
        self.scores = max(self.q_lens), max(self.kv_lens)
        self.scale = self.head_dim**-0.5 if flags.scale is None and self.head_dim else flags.scale

    def _load(self, name: str) -> np.ndarray:
        if (path := getattr(self.flags, name)) is None:
            raise InputError(f"--q, --k and --v go together, but --{name} is missing; one file may hold all three")
        wanted = self.flags.dtype if name == "q" else self.flags.cache_dtype or self.flags.dtype
        flag = next((flag for flag in _SHAPES[name] if getattr(self.flags, flag) is not None), "shape")
        tensor = layouts.load(path, name, shape=shape_in(getattr(self.flags, flag), _flag(flag)), dtype=wanted)
        return tensor if wanted is None else tensor.astype(parse_dtype(wanted), copy=False)

    def _tensor(self, shape: Sequence[int], dtype: Any, draw: Callable[[Sequence[int]], np.ndarray]) -> Any:
        if not self.values:
            return placeholder(shape, dtype)
        if math.prod(shape) > MOST_ELEMENTS:
            raise InputError(f"a tensor of shape {tuple(shape)} has over {MOST_ELEMENTS:,} elements: add --timing-only")
        return draw(shape).astype(dtype, copy=False)

    def _normal(self, shape: Sequence[int], dtype: Any = None) -> Any:
        return self._tensor(shape, dtype or self.dtype, lambda shape: self.random.standard_normal(shape, np.float32))

    def _codes(self, shape: Sequence[int]) -> Any:
        return self._tensor(shape, np.int8, lambda shape: self.random.integers(-127, 128, shape, np.int8))

    def _bits(self, count: int, share: float) -> Any:
        def draw(shape: Sequence[int]) -> np.ndarray:
            return np.packbits(self.random.random(8 * shape[0], np.float32) < share)

        return self._tensor([-(-count // 8)], np.uint8, draw)

    def _qkv(self) -> dict[str, Any]:
        def generate(heads: int, lengths: list[int], width: int) -> Any:
            rows = sum(lengths) if self.layout in PACKED else lengths[0]
            return self._normal(shape_of(self.layout, self.batch, rows, heads, width))

        return self.files or {
            "q": generate(self.heads, self.q_lens, self.head_dim),
            "k": generate(self.kv_heads, self.kv_lens, self.head_dim),
            "v": generate(self.kv_heads, self.kv_lens, self.flags.value_dim or self.head_dim),
        }

    def _mask(self) -> Any:
        if not self.flags.mask:
            return None
        return self._tensor(self.scores, bool, lambda shape: self.random.random(shape, np.float32) < 0.25)

    def _bias(self) -> Any:
        return self._normal([1, self.heads, *self.scores])

    def _slopes(self) -> np.ndarray:
        return np.exp2(-8 * np.arange(1, self.heads + 1, dtype=np.float32) / self.heads)

    def _dropout(self) -> dict[str, Any]:
        count = self.heads * sum(map(math.prod, zip(self.q_lens, self.kv_lens, strict=True)))
        keep_prob = self.flags.keep_prob
        return {} if keep_prob in (None, 1) else {"keep_prob": keep_prob, "dropout_mask": self._bits(count, keep_prob)}

    def _lengths(self) -> dict[str, Any]:
        return {"seq_lens": self.q_lens, "kv_seq_lens": self.kv_lens} if self.layout in PACKED else {}

    def flash(self) -> dict[str, Any]:
        flags = self.flags
        return {
            **self._qkv(),
            **self._lengths(),
            **self._dropout(),
            **{"layout": self.layout, "heads": self.heads, "scale": self.scale, "soft_cap": flags.soft_cap},
            **{"causal": flags.causal, "window": flags.window, "mask": self._mask()},
            "bias": self._bias() if flags.bias else None,
        }

    def ck(self) -> dict[str, Any]:
        if self.layout not in ("BNSD", "BSND"):
            raise InputError(f"the ck family takes the BNSD or BSND layout, not {self.layout}")
        bias = self._bias() if self.flags.bias else None
        return {**self._qkv(), "layout": self.layout, "scale": self.scale, "bias": bias}

    def flashinfer(self) -> dict[str, Any]:
        flags = self.flags
        bits = sum(-(-queries * keys // 8) * 8 for queries, keys in zip(self.q_lens, self.kv_lens, strict=True))
        return {
            **self._qkv(),
            **self._lengths(),
            **{"sm_scale": self.scale, "causal": flags.causal, "logits_soft_cap": flags.soft_cap},
            "window_left": None if flags.window is None else positive(flags.window, "--window") - 1,
            "custom_mask": self._bits(bits, 0.75) if flags.mask else None,
            "alibi_slopes": self._slopes() if flags.alibi else None,
        }

    def fusion(self) -> dict[str, Any]:
        flags, packed = self.flags, self.layout in PACKED
        mode = 3 if flags.causal else int(flags.mask) if flags.sparse_mode is None else flags.sparse_mode
        if flags.mask and mode != 1:
            raise InputError(f"--mask is for sparse mode 1; mode {mode} brings its own")
        band = {"pre_tokens": flags.pre_tokens, "next_tokens": flags.next_tokens}
        band = {name: NO_LIMIT if reach is None else reach for name, reach in band.items()}
        prefix, pse = numbers(flags.prefix, "--prefix"), None
        if flags.bias or flags.pse_type is not None:
            pse = self._slopes() if flags.pse_type in (2, 3) else self._bias()
        return {
            **dict(zip(("query", "key", "value"), self._qkv().values(), strict=True)),
            **self._dropout(),
            **band,
            **{"head_num": self.heads, "input_layout": self.layout, "scale": self.scale, "inner_precise": 2},
            **{"sparse_mode": mode, "prefix": prefix, "pse": pse, "pse_type": flags.pse_type},
            "atten_mask": self._sparse_mask(mode, band, prefix),
            "actual_seq_qlen": list(accumulate(self.q_lens)) if packed else None,
            "actual_seq_kvlen": list(accumulate(self.kv_lens)) if packed else None,
            "sink": self.random.standard_normal(self.heads, np.float32) if flags.sink else None,
        }

    def _sparse_mask(self, mode: int, band: dict[str, Any], prefix: Sequence[int] | None) -> Any:
        if mode == 0 and min(band.values()) < NO_LIMIT:
            return self._tensor(self.scores, bool, lambda shape: layouts.dense_mask(0, *shape, **band))
        if mode == 5:
            shape = self.batch, 1, *self.scores
            return self._tensor(shape, bool, lambda _: layouts.dense_mask(5, self.q_lens, self.kv_lens, prefix=prefix))
        return self._mask() if mode < 2 else layouts.compressed_mask("prefix" if mode == 6 else "causal")

    def infer(self) -> dict[str, Any]:
        flags, packed, size = self.flags, self.layout in PACKED, self.flags.page_size or 0
        if flags.cache_dtype and not _is_int8(flags.cache_dtype):
            raise InputError(f"the infer family has caches of int8, not of {flags.cache_dtype}; xqa takes fp8")
        count = -(-self.scores[1] // size) if size else 0
        _check_table("page table", self.batch, count)

        def shape(heads: int, lengths: list[int], width: int) -> tuple[int, ...]:
            rows = sum(lengths) if self.layout in PACKED else max(lengths)
            return shape_of(self.layout, self.batch, rows, heads, width)

        def cache(width: int, draw: Callable[[Sequence[int]], Any]) -> Any:
            return draw(
                [self.batch * count, self.kv_heads, size, width] if size else shape(self.kv_heads, self.kv_lens, width)
            )

        draw, rope = self._codes if flags.cache_dtype else self._normal, flags.rope_dim or 0
        key, totals = cache(self.head_dim, draw), accumulate if packed else iter
        arguments = {
            **{"query": self._normal(shape(self.heads, self.q_lens, self.head_dim)), "key": key},
            "value": key if flags.mla else cache(flags.value_dim or self.head_dim, draw),
            "query_rope": self._normal(shape(self.heads, self.q_lens, rope)) if rope else None,
            "key_rope": cache(rope, self._normal) if rope else None,
            **{"num_heads": self.heads, "num_key_value_heads": self.kv_heads, "block_size": size},
            "input_layout": self.layout.replace("NTD", "NTD_TND"),
            "scale": (self.head_dim + rope) ** -0.5 if flags.scale is None else flags.scale,
            "actual_seq_lengths": list(totals(self.q_lens)),
            "actual_seq_lengths_kv": self.kv_lens if size else list(totals(self.kv_lens)),
            "learnable_sink": self.random.standard_normal(self.heads, np.float32) if flags.sink else None,
        }
        if size:
            arguments["block_table"] = (
                self.tables.permutation(self.batch * count).astype(np.int32).reshape(self.batch, count)
            )
        if flags.causal or flags.window is not None:
            arguments |= {"sparse_mode": 3, "atten_mask": layouts.compressed_mask("causal")}
        if flags.window is not None:
            reach = {
                "pre_tokens": positive(flags.window, "--window") - 1,
                "next_tokens": 0 if flags.causal else NO_LIMIT,
            }
            arguments |= {"sparse_mode": 4, **reach}
        for side in ("key", "value") if flags.cache_dtype else ():
            scales = self.random.uniform(1 / 128, 1 / 64, (self.kv_heads, self.head_dim))
            arguments[f"{side}_antiquant_scale"] = scales.astype(self.dtype)
        return arguments

    def xqa(self) -> dict[str, Any]:
        flags, (queries, capacity) = self.flags, self.scores
        cache_type = parse_dtype(flags.cache_dtype or self.dtype)
        shape, pages = [self.batch, self.kv_heads, capacity, self.head_dim], None
        if flags.page_size:
            count = -(-capacity // flags.page_size)
            shape[0], shape[2] = self.batch * count, flags.page_size
            _check_table("page table", self.batch, 2, count)
            pages = np.stack([self.tables.permutation(shape[0]).reshape(self.batch, count) for _ in "kv"], axis=1)
        if flags.beams:
            _check_table("table of beams", self.batch, capacity)
        tensors = self.files or {
            "q": self._normal([self.batch, self.heads, queries, self.head_dim]),
            **{name: self._codes(shape) if cache_type == np.int8 else self._normal(shape, cache_type) for name in "kv"},
        }
        return {
            **tensors,
            **{"kv_lens": self.kv_lens, "page_table": pages, "sliding_window": flags.window},
            "kv_scale": 1 / 64 if flags.kv_scale is None and cache_type == np.int8 else flags.kv_scale,
            "cache_indir": self.tables.integers(self.batch, size=(self.batch, capacity)) if flags.beams else None,
            "spec_mask": self._drafts(queries) if queries > 1 or flags.mask else None,
        }

    def _drafts(self, count: int) -> np.ndarray:
        """Each draft sees itself and its ancestors, in a chain or a random tree."""
        _check_table("mask of drafts", self.batch, count, count)
        seen = np.eye(count, dtype=bool)
        for draft in range(1, count):
            seen[draft] |= seen[self.tables.integers(draft) if self.flags.mask else draft - 1]
        return np.tile(seen, (self.batch, 1, 1))

    def xnnpack(self) -> dict[str, Any]:
        width = self.heads * self.head_dim
        features = self.flags.features or width
        arguments = {"x": self._normal([self.batch, self.scores[0], features], np.float32)}
        shapes = [(width, features), (self.head_dim, features), (self.head_dim, features), (features, width)]
        for name, (outputs, inputs) in zip(("wq", "wk", "wv", "wo"), shapes, strict=True):
            # Scaled so that the scores, which the block leaves unscaled, and the results are near 1.
            size = (inputs * (self.head_dim if name == "wq" else 1)) ** -0.5 / 64
            arguments[name] = self._codes([outputs, inputs])
            _check_table(f"scale of {name}", outputs)
            arguments[f"{name}_scale"] = self.random.uniform(size / 2, size, outputs).astype(np.float32)
        return arguments
