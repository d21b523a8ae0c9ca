"""Conversion between the attention layouts, padded and packed."""

from collections.abc import Iterator
from itertools import accumulate

import numpy as np

from npusim.errors import InputError
from npusim.layouts.formats import AXES, PACKED, spelling
from npusim.layouts.lengths import Lengths, plain_lengths, positive
from npusim.layouts.moves import GATHER_BYTES, PIECE_BYTES, Conversion, Move, Picked, rearranged

_SHORT_BYTES = 1 << 15  # below this, a move for each sequence costs more in Python than it copies


def as_bsnd(x: np.ndarray, name: str, heads: int | None) -> np.ndarray:
    """A [B, S, N, D] view of an array in layout `name`. A packed array is a batch of one."""
    if x.ndim != len(name):
        raise InputError(f"{name} has {len(name)} axes, but the tensor has shape {x.shape}")
    if heads is not None:
        heads = positive(heads, "heads")
    if "H" in name:
        if heads is None:
            raise InputError(f"{name} needs heads (--heads) to split its H of {x.shape[2]}")
        if x.shape[2] % heads:
            raise InputError(f"{heads} heads do not divide the H of {x.shape[2]} in {name} shape {x.shape}")
        x = x.reshape(*x.shape[:2], heads, x.shape[2] // heads)
    elif heads not in (None, x.shape[name.index("N")]):
        fits = [other for other in AXES if len(other) == x.ndim and "N" in other and x.shape[other.index("N")] == heads]
        hint = f"; {' or '.join(fits)} would fit" if fits else ""
        raise InputError(f"heads is {heads}, but {name} shape {x.shape} has {x.shape[name.index('N')]}{hint}")
    return (x[None] if name in PACKED else x).transpose([AXES[name].index(axis) for axis in "BSND"])


def shape_of(name: str, batch: int, seq: int, heads: int, head_dim: int) -> tuple[int, ...]:
    """Of a tensor in layout `name`. In a packed one, `seq` counts all the tokens."""
    sizes = {"B": batch, "S": seq, "T": seq, "N": heads, "D": head_dim, "H": heads * head_dim}
    return tuple(sizes[axis] for axis in name)


def split_sequences(bsnd: np.ndarray, name: str, lengths: list[int]) -> Iterator[np.ndarray]:
    """Each sequence's [S, N, D] view, with its padding if the layout has any."""
    if name not in PACKED:
        return iter(bsnd)
    return (bsnd[0, end - length : end] for length, end in zip(lengths, accumulate(lengths), strict=True))


def lengths_in(bsnd: np.ndarray, name: str, seq_lens: Lengths, cu_seq_lens: Lengths) -> list[int]:
    """The lengths of the sequences in an array, checked against its shape."""
    batch, seq = bsnd.shape[:2]
    if name not in PACKED:
        lengths = plain_lengths(seq_lens, cu_seq_lens, batch=batch, seq=seq)
        return [seq] * batch if lengths is None else lengths
    lengths = plain_lengths(seq_lens, cu_seq_lens, tokens=seq)
    if lengths is None:
        raise InputError(f"{name} needs seq_lens (--seq-lens) or cu_seq_lens (--cu-seq-lens) to find its sequences")
    return lengths


def rows_for(name: str, lengths: list[int], pad_to: int | None) -> int:
    """The S or T of an array that is to hold these sequences."""
    longest = max(lengths, default=0)
    if pad_to is None:
        return sum(lengths) if name in PACKED else longest
    if name in PACKED:
        raise InputError(f"pad_to (--pad-to) does not apply to {name}, which has no padding")
    if positive(pad_to, "pad_to") < longest:
        raise InputError(f"pad_to is {pad_to}, but the longest sequence has {longest} tokens")
    return pad_to


def describe(
    x: np.ndarray,
    source: str | int,
    target: str | int,
    *,
    heads: int | None = None,
    seq_lens: Lengths = None,
    cu_seq_lens: Lengths = None,
    pad_to: int | None = None,
) -> Conversion:
    old, new = spelling(source), spelling(target)
    if heads is None and "H" in old and "H" in new:
        heads = 1  # H moves as a whole
    bsnd = as_bsnd(x, old, heads)
    order = ["BSND".index(axis) for axis in AXES[new]]

    if (old in PACKED) == (new in PACKED):
        if pad_to is not None:
            raise InputError(f"pad_to (--pad-to) applies to unpacking, not to {old} to {new}")
        if seq_lens is not None or cu_seq_lens is not None:
            lengths_in(bsnd, old, seq_lens, cu_seq_lens)
        return rearranged(x, bsnd.transpose(order), shape_of(new, *bsnd.shape))

    lengths = lengths_in(bsnd, old, seq_lens, cu_seq_lens)
    rows = rows_for(new, lengths, pad_to)
    batch, seq, heads, head_dim = bsnd.shape
    shape = shape_of(new, len(lengths), rows, heads, head_dim)

    if all(length == (seq if new in PACKED else rows) for length in lengths):  # no padding on either side
        if new in PACKED:
            return rearranged(x, bsnd.transpose(2, 0, 1, 3) if new == "NTD" else bsnd, shape)
        return rearranged(x, bsnd.reshape(len(lengths), rows, heads, head_dim).transpose(order), shape)
    if batch == 1 and new in PACKED:
        return rearranged(x, bsnd[:, :rows].transpose(order), shape)

    def moves(out: np.ndarray) -> Iterator[Move]:
        result = as_bsnd(out, new, heads)
        padded = bsnd if new in PACKED else result
        if padded[0].nbytes < _SHORT_BYTES:
            yield from _token_moves(result, bsnd, lengths, packing=new in PACKED)
            return
        sources = split_sequences(bsnd, old, lengths)
        for dst, src, length in zip(split_sequences(result, new, lengths), sources, lengths, strict=True):
            yield dst[:length], src[:length]
            if length < len(dst):
                yield dst[length:], None

    return Conversion(x, shape, x.dtype, moves, padded=new not in PACKED)


def _token_moves(dst: np.ndarray, src: np.ndarray, lengths: list[int], packing: bool) -> Iterator[Move]:
    """Pack or unpack short sequences, many at a time."""
    padded, packed = (src, dst[0]) if packing else (dst, src[0])
    if (
        padded[0, 0].flags.c_contiguous and packed[:1].flags.c_contiguous
    ):  # with tokens as elements, a mask moves whole runs
        token = f"V{padded[0, 0].nbytes}"
        padded, packed = (x.reshape(*x.shape[:-2], -1).view(token)[..., 0] for x in (padded, packed))
    step, first = (PIECE_BYTES if padded.flags.c_contiguous else GATHER_BYTES) // padded[0].nbytes, 0
    for start in range(0, len(lengths), step):
        group = padded[start : start + step]
        used = np.arange(padded.shape[1]) < np.array(lengths[start : start + step])[:, None]
        tokens, run = Picked(group, used), packed[first : first + np.count_nonzero(used)]
        first += len(run)
        if packing:
            yield run, tokens
        else:
            yield tokens, run
            yield Picked(group, ~used), None
