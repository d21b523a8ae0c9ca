import itertools
import json
from contextlib import nullcontext

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from outside import shared

from npusim import layouts
from npusim.errors import InputError

FORMS = ["ascend", "torch", "additive", "flashinfer", "int8", "bits"]


def packed(flags):
    return [sum(int(flag) << bit for bit, flag in enumerate(flags[i : i + 8])) for i in range(0, len(flags), 8)]


def stated(visible, form):
    if form == "bits":
        return np.array(packed(visible.ravel()), np.uint8)
    if form == "flashinfer":
        return np.array([byte for matrix in visible for byte in packed(matrix.ravel())], np.uint8)
    additive = np.where(visible, 0, -np.inf).astype(np.float32)
    return {"ascend": ~visible, "torch": visible, "int8": visible.astype(np.int8), "additive": additive}[form]


@pytest.mark.parametrize(("source", "target"), list(itertools.product(FORMS, FORMS)))
@settings(max_examples=8)
@given(st.integers(1, 3), st.integers(0, 5), st.integers(1, 9))
def test_every_pair_of_forms(source, target, batch, rows, cols):
    if {source, target} == {"bits", "flashinfer"} and rows * cols % 8:
        batch = 1
    visible = np.random.default_rng(cols).random((batch, rows, cols)) < 0.5
    got = layouts.convert_mask(stated(visible, source), source, target, shape=visible.shape)
    np.testing.assert_array_equal(got, stated(visible, target), strict=True)


@pytest.mark.parametrize("shape", [(3, 1001, 1501), (700, 31, 31)])
def test_masks_larger_than_a_piece(shape):
    visible = np.random.default_rng(0).random(shape) < 0.5
    bits = layouts.convert_mask(visible, "torch", "flashinfer")
    assert np.array_equal(bits, np.packbits(visible.reshape(shape[0], -1), axis=1, bitorder="little").ravel())
    assert np.array_equal(layouts.convert_mask(bits, "FlashInfer", "Ascend", shape=shape), ~visible)


def test_bits_come_lowest_first_and_may_be_rounded_up():
    bits = np.array([0b1101, 1] + [0] * 14, np.uint8)
    assert layouts.bits_to_int8(bits, (3, 3)).tolist() == [[1, 0, 1], [1, 0, 0], [0, 0, 1]]
    assert np.array_equal(layouts.int8_to_bits(layouts.bits_to_int8(bits)), bits)


@pytest.mark.parametrize(("size", "fits"), [(1250, True), (1296, True), (1536, True), (1400, False), (2500, False)])
def test_bits_that_are_far_too_many_are_not_dropped(size, fits):
    with nullcontext() if fits else pytest.raises(InputError, match="packs into 1250 bytes"):
        assert layouts.bits_to_int8(np.full(size, 255, np.uint8), (100, 100)).sum() == 10000


def test_torch_reads_both_of_its_forms_alike():
    torch = pytest.importorskip("torch")
    q = torch.randn(1, 1, 6, 8).bfloat16()
    hidden = torch.from_numpy(layouts.dense_mask(3, 6))
    attend = torch.nn.functional.scaled_dot_product_attention
    additive = layouts.convert_mask(hidden, "ascend", "additive", dtype=q.dtype)
    for mask in (layouts.convert_mask(hidden, "ascend", "torch"), additive):
        torch.testing.assert_close(attend(q, q, q, mask), attend(q, q, q, is_causal=True))
    assert torch.equal(layouts.convert_mask(additive.clamp(min=-10000), "additive", "ascend"), hidden)


@pytest.mark.parametrize(
    ("mask", "source", "options", "message"),
    [
        (np.array([0, -0.5]), "additive", {}, "-0.5 is a bias"),
        (np.array([0, np.nan]), "additive", {}, "nan is a bias"),
        (np.array([0, -1e4]), "torch", {}, "is the additive form"),
        (np.zeros(2, np.uint8), "bits", {}, "need shape"),
        (np.zeros(2, np.uint8), "bits", {"shape": (5, 5)}, "4 bytes, but there are 2"),
        (np.zeros(2, bool), "keep", {}, "unknown mask form"),
        (np.zeros(2, bool), "torch", {"dtype": "fp16"}, "cannot be float16"),
    ],
)
def test_bad_input_is_named(mask, source, options, message):
    with pytest.raises(InputError, match=message):
        layouts.convert_mask(mask, source, "ascend", **options)


@given(
    st.sampled_from([0, 2, 3, 4, 5, 6, 7, 8]),
    st.lists(st.tuples(st.integers(0, 5), st.integers(0, 6), st.integers(0, 6)), min_size=1, max_size=4),
    st.integers(-2, 4),
    st.integers(-2, 4),
)
def test_sparse_modes_agree_with_their_rules(mode, batch, pre, after):
    queries, keys, prefix = zip(*batch, strict=True)
    options = {"pre_tokens": pre, "next_tokens": after, "prefix": prefix if mode in (5, 6) else None}
    hidden = layouts.dense_mask(mode, queries, keys, **options)
    assert hidden.shape == (len(batch), 1, max(queries), max(keys))
    for b, _, i, j in np.ndindex(hidden.shape):
        d = keys[b] - queries[b]
        rule = {7: 3 if any(queries[b + 1 :]) else 4, 8: 2 if any(queries[:b]) else 4, 6: 5}.get(mode, mode)
        visible = {
            0: i - pre <= j <= i + after,
            2: j <= i,
            3: j <= i + d,
            4: i + d - pre <= j <= i + d + after,
            5: j <= i + d or j < prefix[b],
        }[rule]
        assert hidden[b, 0, i, j] != (visible and i < queries[b] and j < keys[b])


def test_modes_0_and_1_take_a_mask():
    mask = np.array([[0, 0], [1, 0]], np.uint8)
    assert layouts.dense_mask(1, 2, mask=mask, next_tokens=0).tolist() == [[False, False], [True, False]]
    assert layouts.dense_mask(0, 2, mask=mask, next_tokens=0).tolist() == [[False, True], [True, False]]
    for mode, options, message in [(1, {}, "needs a mask"), (5, {}, "needs a prefix"), (9, {}, "0 to 8")]:
        with pytest.raises(InputError, match=message):
            layouts.dense_mask(mode, 2, **options)
    with pytest.raises(InputError, match=r"shape \(2, 1, 1, 2\)"):
        layouts.dense_mask(1, [2, 2], mask=np.zeros((2, 1, 1, 2), bool))


def test_compressed_masks():
    prefix = layouts.compressed_mask("prefix")
    assert np.array_equal(layouts.compressed_mask(), np.triu(np.ones((2048, 2048), bool), 1))
    assert np.array_equal(prefix[:2048], layouts.compressed_mask("causal"))
    assert prefix.shape == (3072, 2048) and prefix[2048:, 1024:].all() and not prefix[2048:, :1024].any()


def test_masks_equal_those_of_the_vendors_builders():
    def case(name):
        with np.load(shared(f"conformance/attention/fusion_{name}.npz")) as file:
            return file["in_atten_mask"] != 0, json.loads(str(file["params"]))["args"]

    assert np.array_equal(layouts.compressed_mask("causal"), case("mode3_long")[0])
    assert np.array_equal(layouts.compressed_mask("prefix"), case("tnd_mode6")[0])
    mask, args = case("mode5_prefix")
    assert np.array_equal(layouts.dense_mask(5, *mask.shape[-2:], prefix=args["prefix"]), mask)
    mask, args = case("mode0_band")
    band = layouts.dense_mask(0, *mask.shape[-2:], pre_tokens=args["pre_tokens"], next_tokens=args["next_tokens"])
    assert (band == mask).all()
