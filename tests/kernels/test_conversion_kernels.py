import itertools

import by_index
import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import npusim
from npusim import layouts
from npusim.kernels import conversion

DTYPES = st.sampled_from([np.int8, ml_dtypes.float8_e5m2, np.float16, ml_dtypes.bfloat16, np.float32, np.int64])
LENGTHS = st.lists(st.integers(0, 9), min_size=1, max_size=4).filter(any)


def on_chip(x, source, target, **options):
    with npusim.Device() as device:
        out = conversion.convert(x, source, target, **options)
    [run] = device.runs
    assert run.findings == []
    return out


def assert_same(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert actual.tobytes() == expected.tobytes()


@pytest.mark.parametrize(("source", "target"), list(itertools.product(by_index.NAMES, repeat=2)))
@settings(max_examples=4)
@given(lengths=LENGTHS, heads=st.integers(1, 3), head_dim=st.integers(1, 40), dtype=DTYPES)
def test_every_pair_agrees_with_the_indices(source, target, lengths, heads, head_dim, dtype):
    tokens = by_index.sequences(lengths, heads, head_dim, dtype)
    out = on_chip(by_index.lay_out(tokens, source), source, target, heads=heads, seq_lens=lengths)
    assert_same(out, by_index.lay_out(tokens, target))


@pytest.mark.parametrize(
    ("shape", "source", "target", "options"),
    [
        ((3, 700, 5, 72), "BSND", "BNSD", {}),  # every core goes round its buffers
        ((3, 5, 700, 72), "BNSD", "TND", {"cu_seq_lens": [700, 700, 1033]}),
        ((1033, 5, 72), "TND", "SBH", {"seq_lens": [700, 0, 333], "pad_to": 777}),
        ((2, 3, 20001), "BSH", "SBH", {}),  # a row is wider than a tile
        ((0, 2, 8), "TND", "BNSD", {"seq_lens": [0, 0], "pad_to": 3}),
        ((2, 700, 1001), "ND", "NZ", {}),
        ((2, 700, 1001), "ND", "ZN", {}),
        ((40, 40), "ND", "NZ", {"c0": 32}),
    ],
)
def test_large_and_odd_tensors_agree_with_the_host(shape, source, target, options):
    x = by_index.random_bits(shape, np.float16)
    assert_same(on_chip(x, source, target, **options), layouts.convert(x, source, target, **options))


@pytest.mark.parametrize("name", ["NZ", "ZZ", "ZN"])
@settings(max_examples=20)
@given(shape=st.tuples(st.integers(1, 2), st.integers(1, 150), st.integers(1, 300)), dtype=DTYPES)
def test_fractals_agree_with_the_indices_and_come_back(name, shape, dtype):
    x = by_index.random_bits(shape, dtype)
    fractals = on_chip(x, "ND", name)
    assert fractals.tobytes() == by_index.fractals(x, name, 32 // x.itemsize).tobytes()
    assert_same(on_chip(fractals, name, "ND", shape=shape), x)


@settings(max_examples=30)
@given(
    lengths=LENGTHS,
    layout=st.sampled_from(by_index.NAMES),
    page_layout=st.sampled_from(["BNSD", "BSND", "BSH"]),
    page_size=st.integers(1, 5),
    order=st.permutations(range(36)),
)
def test_pages_are_found_through_the_table(lengths, layout, page_layout, page_size, order):
    tokens, table = by_index.sequences(lengths, 2, 5, np.float16), np.reshape(order, (4, 9))[: len(lengths)]
    x, options = by_index.lay_out(tokens, layout), {"heads": 2, "seq_lens": lengths, "page_layout": page_layout}
    pool = on_chip(x, layout, "paged", page_size=page_size, page_table=table, pages=36, **options)
    assert_same(pool, by_index.paged(tokens, table, page_size, 36, page_layout))
    assert_same(on_chip(pool, "paged", layout, page_table=table, **options), x)


def test_torch_tensors_come_back_as_torch_tensors():
    torch = pytest.importorskip("torch")
    x = torch.randn(2, 3, 5, 8, dtype=torch.bfloat16)
    assert torch.equal(on_chip(x.transpose(1, 2), "BSND", "BNSD"), x)


@pytest.mark.parametrize(
    ("source", "target", "options", "message"),
    [("ND", "NZ", {"c0": 5}, "whole blocks"), ("ascend", "torch", {}, "on the host"), ("BSH", "BNSD", {}, "3 axes")],
)
def test_what_the_kernels_cannot_do_is_refused(source, target, options, message):
    with pytest.raises(npusim.InputError, match=message):
        conversion.convert(np.zeros((4, 4), np.int8), source, target, **options)
