import itertools
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from by_index import NAMES, PACKED, lay_out, random_bits, sequences
from hypothesis import given, settings
from hypothesis import strategies as st

from npusim import layouts
from npusim.errors import InputError
from npusim.layouts import Layout

DTYPES = [np.float16, np.float32, np.int8, np.int64, np.bool_, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn]


def test_enumeration_has_the_vendors_numbers():
    assert {m.name: m.value for m in Layout} == {"NONE": 0, "BSH": 1, "SBH": 2, "BNSD": 3, "TND": 4, "NTD_TND": 5}
    assert [Layout.parse(name) for name in ("bsnd", "Bnsd", "ntd", "ntd_tnd", Layout.SBH, 4)] == [1, 3, 5, 5, 2, 4]
    for bad in ("BHSD", "none", 0, 9, None):
        with pytest.raises(InputError, match="unknown layout"):
            Layout.parse(bad)


@pytest.mark.parametrize("name", NAMES)
def test_strides_find_every_element(name):
    batch = 1 if name in PACKED else 2
    tokens = sequences([5] * batch, 3, 4, np.int32)
    flat = lay_out(tokens, name).ravel()
    step = layouts.strides(name, batch=batch, heads=3, seq=5, head_dim=4)
    for b, s, n, d in np.ndindex(batch, 5, 3, 4):
        assert flat[b * step.batch + n * step.head + s * step.row + d] == tokens[b][s, n, d]


@pytest.mark.parametrize(("source", "target"), list(itertools.product(NAMES, NAMES)))
@settings(max_examples=12)
@given(st.lists(st.integers(0, 4), min_size=1, max_size=3), st.integers(1, 3), st.integers(1, 3), st.data())
def test_every_pair_agrees_with_indices_and_returns(source, target, lengths, heads, head_dim, data):
    tokens = sequences(lengths, heads, head_dim, data.draw(st.sampled_from(DTYPES)))
    x, expected = lay_out(tokens, source), lay_out(tokens, target)
    got = layouts.convert(x, source, target, heads=heads, seq_lens=lengths)
    assert (got.shape, got.dtype, got.tobytes()) == (expected.shape, expected.dtype, expected.tobytes())
    assert got.flags.c_contiguous
    back = layouts.convert(got, target, source, heads=heads, cu_seq_lens=np.cumsum([0, *lengths]))
    assert (back.shape, back.tobytes()) == (x.shape, x.tobytes())


@pytest.mark.parametrize(
    ("shape", "source", "target", "options"),
    [
        ((2, 3, 8), "BSH", "BSND", {"heads": 2}),
        ((2, 3, 2, 4), "BSND", "TND", {}),
        ((6, 2, 4), "TND", "BSH", {"seq_lens": [3, 3]}),
        ((2, 1, 3, 4), "BNSD", "BSH", {}),
        ((1, 5, 2, 4), "BSND", "TND", {"seq_lens": [3]}),
        ((1, 3, 8), "BSH", "SBH", {}),
    ],
)
def test_a_view_where_no_byte_moves(shape, source, target, options):
    x = np.zeros(shape)
    assert np.shares_memory(layouts.convert(x, source, target, **options), x)


def test_large_and_strided_input():
    x = random_bits((3, 700, 8, 512), np.float16)[:, ::-1, :, ::2]
    assert layouts.convert(x, "BSND", "BNSD").tobytes() == x.transpose(0, 2, 1, 3).tobytes()
    packed = layouts.convert(x, "BSND", "NTD", seq_lens=[700, 0, 650])
    assert packed.tobytes() == np.concatenate([x[0], x[2, :650]]).transpose(1, 0, 2).tobytes()
    x[1], x[2, 650:] = 0, 0
    assert layouts.convert(packed, "NTD", "BSND", seq_lens=[700, 0, 650]).tobytes() == x.tobytes()


@pytest.mark.parametrize(("source", "target"), list(itertools.product(["BSH", "SBH", "BSND", "BNSD"], PACKED)))
def test_long_sequences_take_their_own_moves(source, target):
    lengths = [17, 0, 5]
    tokens = sequences(lengths, 2, 128, np.int64)
    padded, packed = lay_out(tokens, source), lay_out(tokens, target)
    assert np.array_equal(layouts.convert(padded, source, target, heads=2, seq_lens=lengths), packed)
    assert np.array_equal(layouts.convert(packed, target, source, seq_lens=lengths), padded)


def test_many_short_sequences():
    lengths = np.random.default_rng(0).integers(0, 5, 9000)
    x = random_bits((9000, 4, 2, 16), np.int32)
    used = np.arange(4) < lengths[:, None]
    packed = layouts.convert(x, "BSND", "TND", seq_lens=lengths)
    assert np.array_equal(packed, x[used])
    assert np.array_equal(layouts.convert(packed, "TND", "BSND", seq_lens=lengths), x * used[..., None, None])


@pytest.mark.parametrize(("target", "options"), [("BNSD", {}), ("NTD", {"seq_lens": [900, 1024]})])
def test_extra_memory_is_the_output(target, options):
    x = np.ones((2, 1024, 32, 128), np.float16)
    tracemalloc.start()
    out = layouts.convert(x, "BSND", target, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert out.nbytes <= peak < 1.05 * out.nbytes


@pytest.mark.parametrize(
    ("totals", "lengths"), [([3, 3, 7], [3, 0, 4]), ([0, 3, 3, 7], [3, 0, 4]), ([3, 7, 0, 0], [3, 4, 0, 0])]
)
def test_running_totals_in_ascends_and_flashinfers_forms(totals, lengths):
    tokens = sequences(lengths, 2, 2, np.int16)
    got = layouts.convert(lay_out(tokens, "TND"), "TND", "BNSD", cu_seq_lens=totals, pad_to=6)
    assert np.array_equal(got, lay_out(tokens, "BNSD", pad_to=6))


@pytest.mark.parametrize(
    ("shape", "source", "target", "options", "message"),
    [
        ((14, 2, 4), "TND", "BSH", {"seq_lens": [5, 5, 14]}, "24 tokens, but the tensor has 14.*running totals"),
        ((14, 2, 4), "TND", "BSH", {"cu_seq_lens": [5, 0, 9]}, "falls.*plain lengths"),
        ((14, 2, 4), "TND", "BSH", {"cu_seq_lens": [5, 9]}, "9 tokens.*plain lengths"),
        ((3, 9, 2, 4), "BSND", "TND", {"seq_lens": [5, 5, 14]}, "room for 9.*running totals"),
        ((3, 9, 2, 4), "BSND", "TND", {"seq_lens": [0, 1, 2, 3]}, "4 sequences.*running totals"),
        ((14, 2, 4), "TND", "BSH", {"seq_lens": [9, 1]}, "the tensor has 14$"),
        ((14, 2, 4), "TND", "BSH", {}, "needs seq_lens"),
        ((14, 2, 4), "TND", "BSH", {"seq_lens": [14], "cu_seq_lens": [14]}, "not both"),
        ((14, 2, 4), "TND", "BSH", {"seq_lens": [15, -1]}, "negative"),
        ((14, 2, 4), "TND", "BSH", {"seq_lens": [7.5, 6.5]}, "whole numbers"),
        ((14, 2, 4), "TND", "BSH", {"seq_lens": [14], "pad_to": 8}, "longest sequence has 14"),
        ((2, 3, 8), "BSH", "BNSD", {}, "needs heads"),
        ((2, 3, 8), "BSH", "BNSD", {"heads": 3}, "do not divide"),
        ((2, 3, 8), "BSH", "BNSD", {"heads": 0}, "above 0"),
        ((2, 3, 8), "BNSD", "BSH", {}, "4 axes"),
        ((2, 3, 4, 8), "BNSD", "BSH", {"heads": 4}, "has 3; BSND would fit"),
        ((2, 3, 8), "BSH", "NZ", {}, "cannot convert BSH, an attention layout, to NZ"),
        ((2, 3, 8), "BSH", "SBH", {"c0": 16}, "c0 .* does not apply"),
        ((2, 3, 8), "BSH", "paged", {}, "to_paged"),
    ],
)
def test_bad_input_is_named(shape, source, target, options, message):
    with pytest.raises(InputError, match=message):
        layouts.convert(np.zeros(shape), source, target, **options)


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "float16", "int32", "bool"])
def test_torch_in_torch_out_bit_for_bit(name):
    torch = pytest.importorskip("torch")
    raw = torch.from_numpy(random_bits((2, 3, 4, 8), np.bool_ if name == "bool" else np.uint8).view(np.uint8))
    x = raw.view(getattr(torch, name))
    got = layouts.convert(x, "BSND", "BNSD")
    assert got.dtype == x.dtype
    assert torch.equal(got.view(torch.uint8), raw.permute(0, 2, 1, 3))
    assert layouts.convert(x, "BSND", "BSH").data_ptr() == x.data_ptr()
