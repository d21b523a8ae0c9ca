"""Paged KV caches: a pool of equal pages, and a table that lists each sequence's pages in order."""

from collections.abc import Iterator

import numpy as np

from npusim.errors import InputError
from npusim.layouts.arrays import Array, as_numpy, converted
from npusim.layouts.formats import spelling
from npusim.layouts.lengths import Lengths, plain_lengths, positive
from npusim.layouts.moves import GATHER_BYTES, PIECE_BYTES, Conversion, Move, Picked
from npusim.layouts.sequences import as_bsnd, lengths_in, rows_for, shape_of, split_sequences


def to_paged(
    x: Array,
    layout: str | int,
    *,
    page_size: int,
    page_table: Array = None,
    page_layout: str = "BNSD",
    pages: int | None = None,
    heads: int | None = None,
    seq_lens: Lengths = None,
    cu_seq_lens: Lengths = None,
) -> tuple[Array, Array]:
    """A cache as (pool, page table). Token j of sequence b goes to row j % page_size of page table[b, j // page_size].

    The pool is a batch of `pages` pages in `page_layout`: BNSD, BSND or BSH. Slots that hold no token are zero.
    Without a table, pages are given out in order.
    """
    conversion, table = describe_to(
        as_numpy(x), layout, page_size, page_table, page_layout, pages, heads, seq_lens, cu_seq_lens
    )
    return converted(conversion.result(), x), converted(table, x)


def from_paged(
    pool: Array,
    page_table: Array,
    layout: str | int,
    *,
    page_layout: str = "BNSD",
    heads: int | None = None,
    seq_lens: Lengths = None,
    cu_seq_lens: Lengths = None,
    pad_to: int | None = None,
) -> Array:
    """The inverse of `to_paged`. Sequences may share pages. Table entries past a sequence's end are not read."""
    conversion = describe_from(as_numpy(pool), layout, page_table, page_layout, heads, seq_lens, cu_seq_lens, pad_to)
    return converted(conversion.result(), pool)


def _page_spelling(page_layout: str) -> str:
    name = spelling(page_layout)
    if not name.startswith("B"):
        raise InputError(f"a page pool is BNSD, BSND or BSH, with the pages for B, not {name}")
    return name


def _checked_table(page_table: Array) -> np.ndarray:
    table = as_numpy(page_table)
    if table.ndim != 2 or table.dtype.kind not in "iu":
        raise InputError(f"a page table holds integers [sequences, pages], not {table.dtype} of shape {table.shape}")
    return table


def pages_of(page_table: Array, lengths: list[int], page_size: int) -> tuple[np.ndarray, np.ndarray]:
    """The table, and the entries of it that hold tokens."""
    counts = -(-np.array(lengths, np.int64) // page_size)
    most = int(counts.max(initial=0))
    table = np.zeros((len(lengths), most), np.int32) if page_table is None else _checked_table(page_table)
    if table.shape[0] != len(lengths) or table.shape[1] < most:
        raise InputError(
            f"{len(lengths)} sequences of up to {most} pages of {page_size} do not fit a page table of {table.shape}"
        )
    used = np.arange(table.shape[1]) < counts[:, None]
    if page_table is None:
        table[used] = np.arange(counts.sum())
    return table, table[used]


def _check_pages(used: np.ndarray, pages: int) -> None:
    outside = used[(used < 0) | (used >= pages)]
    if outside.size:
        raise InputError(f"the page table names page {outside[0]}, but the pool has {pages} pages")


def _pairs(
    pool: np.ndarray, row: np.ndarray, tokens: np.ndarray, run_bytes: int
) -> Iterator[tuple[np.ndarray | Picked, np.ndarray]]:
    """Matching parts of the pool and of one sequence: runs of whole pages, then the partial page."""
    size = pool.shape[1]
    whole, rest = divmod(len(tokens), size)
    pages = tokens[: whole * size].reshape(whole, *pool.shape[1:])
    step = run_bytes // max(1, pool[:1].nbytes)
    if step < 4:  # large pages gain nothing from an index
        yield from zip((pool[page] for page in row[:whole]), pages, strict=True)
    else:
        for start in range(0, whole, step):
            yield Picked(pool, row[:whole][start : start + step]), pages[start : start + step]
    if rest:
        yield pool[row[whole], :rest], tokens[whole * size :]


def describe_to(
    x: np.ndarray,
    layout: str | int,
    page_size: int,
    page_table: Array,
    page_layout: str,
    pages: int | None,
    heads: int | None,
    seq_lens: Lengths,
    cu_seq_lens: Lengths,
) -> tuple[Conversion, np.ndarray]:
    name, paged = spelling(layout), _page_spelling(page_layout)
    page_size = positive(page_size, "page_size (--page-size)")
    bsnd = as_bsnd(x, name, 1 if heads is None and "H" in name and "H" in paged else heads)
    lengths = lengths_in(bsnd, name, seq_lens, cu_seq_lens)
    table, used = pages_of(page_table, lengths, page_size)
    count = (int(used.max()) + 1 if used.size else 0) if pages is None else positive(pages, "pages")
    _check_pages(used, count)
    numbers, uses = np.unique(used, return_counts=True)
    if (uses > 1).any():
        raise InputError(f"the page table uses page {numbers[uses > 1][0]} twice, so tokens would be overwritten")

    def moves(out: np.ndarray) -> Iterator[Move]:
        pool = as_bsnd(out, paged, bsnd.shape[2])
        for row, tokens, length in zip(table, split_sequences(bsnd, name, lengths), lengths, strict=True):
            yield from _pairs(pool, row, tokens[:length], PIECE_BYTES // 2)
            if length % page_size:
                yield pool[row[length // page_size], length % page_size :], None
        for before, after in zip([-1, *numbers.tolist()], [*numbers.tolist(), count], strict=True):
            if after > before + 1:
                yield pool[before + 1 : after], None

    return Conversion(x, shape_of(paged, count, page_size, *bsnd.shape[2:]), x.dtype, moves), table


def describe_from(
    x: np.ndarray,
    layout: str | int,
    page_table: Array,
    page_layout: str,
    heads: int | None,
    seq_lens: Lengths,
    cu_seq_lens: Lengths,
    pad_to: int | None,
) -> Conversion:
    name, paged = spelling(layout), _page_spelling(page_layout)
    pool = as_bsnd(x, paged, 1 if heads is None and "H" in name and "H" in paged else heads)
    page_size = positive(pool.shape[1], "the page size")
    if page_table is None:
        lengths = plain_lengths(seq_lens, cu_seq_lens, seq=len(pool) * page_size)
    else:
        batch, columns = _checked_table(page_table).shape
        lengths = plain_lengths(seq_lens, cu_seq_lens, batch=batch, seq=columns * page_size)
    if lengths is None:
        raise InputError("a paged cache needs seq_lens (--seq-lens) or cu_seq_lens (--cu-seq-lens) to find its tokens")
    table, used = pages_of(page_table, lengths, page_size)
    _check_pages(used, len(pool))

    def moves(out: np.ndarray) -> Iterator[Move]:
        targets = split_sequences(as_bsnd(out, name, pool.shape[2]), name, lengths)
        for row, tokens, length in zip(table, targets, lengths, strict=True):
            yield from ((dst, src) for src, dst in _pairs(pool, row, tokens[:length], GATHER_BYTES))
            yield tokens[length:], None

    return Conversion(x, shape_of(name, len(lengths), rows_for(name, lengths, pad_to), *pool.shape[2:]), x.dtype, moves)
