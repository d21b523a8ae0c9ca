import numpy as np
import pytest
from by_index import NAMES, lay_out, paged, random_bits, sequences
from hypothesis import given, settings
from hypothesis import strategies as st

from npusim import layouts
from npusim.errors import InputError


@pytest.mark.parametrize("layout", NAMES)
@settings(max_examples=25)
@given(st.lists(st.integers(0, 7), min_size=1, max_size=3), st.integers(1, 4), st.sampled_from(["BNSD", "BSND", "BSH"]))
def test_agrees_with_indices_and_returns(layout, lengths, page_size, page_layout):
    tokens = sequences(lengths, 2, 3, np.float16)
    x, table = lay_out(tokens, layout), np.random.default_rng(1).permutation(24)[: 7 * len(lengths)].reshape(-1, 7)
    options = {"page_layout": page_layout, "heads": 2, "seq_lens": lengths}
    pool, _ = layouts.to_paged(x, layout, page_size=page_size, page_table=table, pages=24, **options)
    expected = paged(tokens, table, page_size, 24, page_layout)
    assert (pool.shape, pool.tobytes()) == (expected.shape, expected.tobytes())
    back = layouts.from_paged(pool, table, layout, **options)
    assert (back.shape, back.tobytes()) == (x.shape, x.tobytes())


@pytest.mark.parametrize("head_dim", [8, 512, 16384])
def test_pages_of_any_size_are_given_out_in_order(head_dim):
    x = random_bits((2, 40, 2, head_dim), np.int64)
    pool, table = layouts.to_paged(x, "BSND", page_size=4, seq_lens=[40, 6])
    assert table.tolist() == [list(range(10)), [10, 11] + [0] * 8]
    assert np.array_equal(pool[10], x[1, :4].transpose(1, 0, 2))
    assert np.array_equal(layouts.from_paged(pool, table, "TND", seq_lens=[40, 6]), np.concatenate([x[0], x[1, :6]]))


def test_sequences_may_share_pages_and_spare_entries_are_not_read():
    pool = np.arange(6).reshape(3, 1, 2, 1)
    got = layouts.from_paged(pool, [[2, 0, -1], [2, 1, 99]], "TND", seq_lens=[3, 4])
    assert got.ravel().tolist() == [4, 5, 0, 4, 5, 2, 3]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"page_table": [[0, 1], [1, 2]]}, "page 1 twice"),
        ({"page_table": [[0, 1], [2, -1]]}, "names page -1"),
        ({"page_table": [[0, 1], [2, 7]], "pages": 5}, "page 7, but the pool has 5"),
        ({"page_table": [[0], [1]]}, "up to 2 pages"),
        ({"page_table": [[0.0, 1], [2, 3]]}, "holds integers"),
        ({"page_layout": "TND"}, "BNSD, BSND or BSH"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(InputError, match=message):
        layouts.to_paged(np.zeros((2, 4, 1, 2)), "BSND", page_size=2, **options)
