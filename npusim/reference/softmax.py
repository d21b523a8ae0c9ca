"""The computation that the references share: attention of one head, a block of rows at a time."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from npusim.reference.tensors import Batch

BLOCK = 1 << 20  # scores at a time


class Place(NamedTuple):
    """Which scores these are. `i` is a column of query numbers and `j` a row of key numbers."""

    sequence: int
    head: int
    i: np.ndarray
    j: np.ndarray
    queries: int
    keys: int

    @property
    def rows(self) -> slice:
        """The block's queries, as a slice of the sequence."""
        return slice(self.i[0, 0], self.i[-1, 0] + 1)

    @property
    def own_key(self) -> np.ndarray:
        """Where each query stands among the keys, when their ends are aligned."""
        return self.i + self.keys - self.queries

    def of(self, full: np.ndarray) -> np.ndarray:
        """This block of a [batch, heads, queries, keys] array."""
        return full[self.sequence, self.head, self.rows, : self.keys]

    def bits(self, packed: np.ndarray, first: int) -> np.ndarray:
        """This block of a [queries, keys] matrix of bits that starts at bit `first`, lowest bit first."""
        at = first + self.i * self.keys + self.j
        return (packed[at // 8] >> (at % 8)) & 1 == 1


Rule = Callable[[np.ndarray, Place], np.ndarray]
Observer = Callable[[Batch, Place, np.ndarray, np.ndarray, Rule | None], None]


def attend(
    batch: Batch,
    logits: Rule,
    precision: Any,
    *,
    weights: Rule | None = None,
    sink: np.ndarray | None = None,
    empty: float = 0.0,
    observer: Observer | None = None,
) -> Iterator[tuple[Place, np.ndarray, np.ndarray]]:
    """Fill batch.out, and yield each block's row maxima and sums.

    `logits` turns raw scores into the softmax's argument, -inf where hidden. `weights` changes the probabilities. A row
    with nothing visible gives `empty`. With a 16-bit `precision`, every step is rounded to it, as a plain
    implementation in that type would. An `observer` gets each block's logits and probabilities, and `weights`.
    """
    wide = batch.result.dtype

    def rounded(x: np.ndarray) -> np.ndarray:
        if precision == np.float16 and x.dtype == np.float32:
            # NumPy is ten times as slow where it has to round a subnormal, so round those by adding instead.
            x = np.where(np.abs(x) < 2.0**-14, x + 0.75 - 0.75, x)
        return x.astype(precision, copy=False).astype(wide, copy=False)

    for sequence, (queries, keys) in enumerate(batch.lengths):
        group, step = batch.heads // len(batch.k[sequence]), max(BLOCK // max(keys, 1), 1)
        for head in range(batch.heads):
            q = batch.q[sequence][head].astype(wide)
            k, v = (x[sequence][head // group].astype(wide) for x in (batch.k, batch.v))
            for top in range(0, queries, step):
                i, j = np.ogrid[top : min(top + step, queries), :keys]
                place = Place(sequence, head, i, j, queries, keys)
                with np.errstate(all="ignore"):  # what is not finite shows in the result
                    z = rounded(logits(q[place.rows] @ k.T, place))
                    row_max = z.max(axis=1, keepdims=True, initial=-np.inf if sink is None else sink[head])
                    p = np.exp(z - row_max)
                    row_sum = p.sum(axis=1, keepdims=True) + (0 if sink is None else np.exp(sink[head] - row_max))
                    p = rounded(p / row_sum)
                    out = rounded((p if weights is None else rounded(weights(p, place))) @ v)
                batch.out[sequence][head, place.rows] = np.where(row_max == -np.inf, empty, out)
                if observer is not None:
                    observer(batch, place, z, np.where(row_max == -np.inf, 0, p), weights)
                yield place, row_max, row_sum


def dropout(batch: Batch, bits: np.ndarray, keep_prob: float) -> Rule:
    """The bits hold [heads, queries, keys] of each sequence in turn, and 1 keeps."""
    starts = np.cumsum([0, *(batch.heads * queries * keys for queries, keys in batch.lengths)])

    def weights(p: np.ndarray, at: Place) -> np.ndarray:
        return np.where(at.bits(bits, starts[at.sequence] + at.head * at.queries * at.keys), p / keep_prob, 0)

    return weights
