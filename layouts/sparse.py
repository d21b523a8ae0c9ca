"""The masks that FlashAttentionScore's sparse modes stand for, and its two compressed masks. True hides."""

from collections.abc import Iterable

import numpy as np

from npusim.errors import InputError
from npusim.layouts.arrays import Array, as_numpy
from npusim.layouts.lengths import whole_numbers

_NO_LIMIT = 2**31 - 1
_COMPRESSED = 2048


def compressed_mask(kind: str = "causal") -> np.ndarray:
    """The constant from which the kernel cuts windows: "causal", 2048 x 2048, or "prefix", 3072 x 2048 for mode 6."""
    if str(kind).lower() not in ("causal", "prefix"):
        raise InputError(f"unknown compressed mask {kind!r}: choose causal or prefix")
    last_visible = np.arange(_COMPRESSED)
    if kind.lower() == "prefix":
        last_visible = np.concatenate([last_visible, np.full(_COMPRESSED // 2, _COMPRESSED // 2 - 1)])
    return np.arange(_COMPRESSED) > last_visible[:, None]


def dense_mask(
    sparse_mode: int,
    seq_lens: int | Iterable[int],
    kv_seq_lens: int | Iterable[int] | None = None,
    *,
    pre_tokens: int = _NO_LIMIT,
    next_tokens: int = _NO_LIMIT,
    prefix: int | Iterable[int] | None = None,
    mask: Array = None,
) -> np.ndarray:
    """What sparse mode 0 to 8 hides: [Sq, Skv] for single lengths, and [B, 1, Sq, Skv] for lists of plain lengths.

    Shorter sequences are padded with hidden positions. Modes 5 and 6 need `prefix`. Mode 1 is `mask` alone, and mode 0
    adds its band to `mask`, if there is one.
    """
    if sparse_mode not in range(9):
        raise InputError(f"sparse_mode is 0 to 8, not {sparse_mode!r}")
    if (prefix is None) == (sparse_mode in (5, 6)):
        raise InputError(f"sparse mode {sparse_mode} {'needs a' if prefix is None else 'takes no'} prefix")
    if (mask is None and sparse_mode == 1) or (mask is not None and sparse_mode > 1):
        raise InputError(f"sparse mode {sparse_mode} {'needs a' if mask is None else 'takes no'} mask")
    given = {"seq_lens": seq_lens, "kv_seq_lens": seq_lens if kv_seq_lens is None else kv_seq_lens}
    given["prefix"] = 0 if prefix is None else prefix
    lists = {name: whole_numbers(np.atleast_1d(np.asarray(value)), name) for name, value in given.items()}
    counts = {name: len(lists[name]) for name, value in given.items() if np.ndim(np.asarray(value))}
    if len(set(counts.values())) > 1:
        raise InputError("the lists differ in length: " + ", ".join(f"{k} has {n}" for k, n in counts.items()))
    queries, keys, prefixes = (array.tolist() for array in np.broadcast_arrays(*lists.values()))

    used = [b for b, length in enumerate(queries) if length]
    banded = {4: used, 7: used[-1:], 8: used[:1]}.get(sparse_mode, [])
    hidden = np.ones((len(queries), 1, max(queries, default=0), max(keys, default=0)), bool)
    for b in used:
        shift = keys[b] - queries[b]
        if b in banded:
            left, right = shift - pre_tokens, shift + next_tokens
        elif sparse_mode == 0:
            left, right = -pre_tokens, next_tokens
        else:
            left, right = -_NO_LIMIT, {1: _NO_LIMIT, 2: 0, 8: 0}.get(sparse_mode, shift)
        i, j = np.arange(queries[b], dtype=np.int64)[:, None], np.arange(keys[b])
        hidden[b, 0, : queries[b], : keys[b]] = (j < i + left) | (j > np.maximum(i + right, prefixes[b] - 1))
    result = hidden if counts else hidden[0, 0]
    return result if mask is None else result | _checked(as_numpy(mask), hidden.shape, bool(counts))


def _checked(mask: np.ndarray, shape: tuple[int, ...], batched: bool) -> np.ndarray:
    if mask.dtype not in (np.bool_, np.uint8):
        raise InputError(f"mask must be bool or uint8, not {mask.dtype}")
    if (
        mask.ndim not in (2, 4)
        or mask.shape[-2:] != shape[2:]
        or (batched and mask.shape[:-3] not in ((), (1,), shape[:1]))
    ):
        raise InputError(f"mask has shape {mask.shape}, not {shape[2:]} or [B or 1, N or 1, {shape[2]}, {shape[3]}]")
    return mask != 0
