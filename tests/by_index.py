"""The layouts stated element by element, sharing nothing with npusim.layouts."""

import numpy as np

NAMES = ["BSH", "SBH", "BSND", "BNSD", "TND", "NTD"]
PACKED = ["TND", "NTD"]


def random_bits(shape, dtype, seed=0):
    """Any bit pattern, NaNs included."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.random.default_rng(seed).integers(0, 2 if dtype is np.bool_ else 256, size, np.uint8)
    return raw.view(dtype).reshape(shape)


def sequences(lengths, heads, head_dim, dtype):
    return [random_bits((length, heads, head_dim), dtype, seed) for seed, length in enumerate(lengths)]


def lay_out(tokens, name, pad_to=None):
    """The array that holds these [length, N, D] sequences in a layout."""
    _, heads, dim = tokens[0].shape
    batch, seq, total = len(tokens), pad_to or max(map(len, tokens)), sum(map(len, tokens))
    sizes = {"B": batch, "S": seq, "T": total, "N": heads, "D": dim, "H": heads * dim}
    out = np.zeros([sizes[axis] for axis in name], f"u{tokens[0].itemsize}")
    first = 0
    for b, sequence in enumerate(tokens):
        for (s, n, d), value in np.ndenumerate(sequence.view(out.dtype)):
            index = {"B": b, "S": s, "T": first + s, "N": n, "D": d, "H": n * dim + d}
            out[tuple(index[axis] for axis in name)] = value
        first += len(sequence)
    return out.view(tokens[0].dtype)
