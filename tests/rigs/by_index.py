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


def fractals(matrices, name, c0):
    """The flat memory of a batch of matrices, by the vendor's offset formulas."""
    rows, cols = matrices.shape[-2:]
    tall, wide = (-(-rows // c0), -(-cols // 16)) if name == "ZN" else (-(-rows // 16), -(-cols // c0))
    bits = matrices.view(f"u{matrices.itemsize}").reshape(int(np.prod(matrices.shape[:-2])), rows, cols)
    out = np.zeros((len(bits), tall * wide * 16 * c0), bits.dtype)
    r, c = np.indices((rows, cols))
    offset = {
        "NZ": ((c // c0) * tall * 16 + r) * c0 + c % c0,
        "ZZ": (((r // 16) * wide + c // c0) * 16 + r % 16) * c0 + c % c0,
        "ZN": (((r // c0) * wide + c // 16) * 16 + c % 16) * c0 + r % c0,
    }[name]
    out[:, offset] = bits
    return out.ravel()


def paged(tokens, table, page_size, pages, page_layout):
    """The pool that holds these sequences."""
    pool = np.zeros((pages, page_size, *tokens[0].shape[1:]), tokens[0].dtype)
    for b, sequence in enumerate(tokens):
        for j, token in enumerate(sequence):
            pool[table[b][j // page_size], j % page_size] = token
    return lay_out(list(pool), page_layout)
