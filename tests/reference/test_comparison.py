import tracemalloc

import numpy as np
import pytest

from npusim import reference
from npusim.errors import InputError


@pytest.mark.parametrize("value", [1.01, np.nan, np.inf])
def test_one_wrong_element_in_millions_fails(value):
    expected, actual = np.ones(3_000_000), np.ones(3_000_000, np.float16)
    assert reference.compare(actual, expected)
    actual[2_500_000] = value
    comparison = reference.compare(actual, expected)
    assert (comparison.passed, comparison.wrong, comparison.first) == (False, 1, (2_500_000,))
    with pytest.raises(AssertionError, match="should be 1"):
        reference.assert_close(actual, expected)


def test_nan_passes_only_where_it_is_expected_and_allowed():
    nan = np.float32([np.nan])
    assert not reference.compare(nan, nan)
    assert reference.compare(nan, nan, equal_nan=True)
    assert not reference.compare(np.float32([0]), nan, equal_nan=True)


def test_the_error_ratio_is_over_the_baseline_error():
    comparison = reference.compare(np.float16([0.25, 0]), np.zeros(2), baseline=np.float32([0, -0.125]))
    assert (comparison.max_abs_error, comparison.error_ratio) == (0.25, 2)


@pytest.mark.parametrize(
    ("layout", "shape", "index"),
    [
        ("BNSD", (2, 3, 20, 4), (1, 2, 17, 3)),
        ("BSND", (2, 20, 3, 4), (1, 17, 2, 3)),
        ("BSH", (2, 20, 12), (1, 17, 11)),
        ("SBH", (20, 2, 12), (17, 1, 11)),
        ("NTD_TND", (25, 3, 4), (22, 2, 3)),
    ],
)
def test_the_place_of_a_wrong_element(layout, shape, index):
    actual = np.zeros(shape)
    actual[index] = 1
    comparison = reference.compare(actual, np.zeros(shape), layout=layout, heads=3, seq_lens=[5, 20], tile_rows=16)
    assert comparison.where == {"batch": 1, "head": 2, "row": 17, "column": 3, "tile": 1}


def test_shapes_are_not_broadcast():
    with pytest.raises(InputError, match="shape"):
        reference.compare(np.zeros((2, 3)), np.zeros(3))


def test_the_reference_never_holds_all_the_scores():
    q = np.ones((1, 1, 4096, 8), np.float16)
    tracemalloc.start()
    reference.attention(q, q, q, layout="BNSD", causal=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4096 * 4096 * 8 / 2
