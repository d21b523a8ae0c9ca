"""Attention's gradients against torch's float64 autograd, which shares nothing with our kernel or our reference."""

from itertools import accumulate

import numpy as np
import pytest
from attention_calls import EDGES, FLOATS, LAYOUTS, normal, qkv, tilings
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import npusim
from npusim import layouts, reference
from npusim.kernels import (
    Tiling,
    dropout_bits,
    flash_attention,
    flash_attention_grad,
    npu_fusion_attention,
    npu_fusion_attention_grad,
    npu_fusion_attention_grad_v2,
    npu_fusion_attention_v2,
)
from npusim.kernels.attention.backward import launch, schedule
from npusim.kernels.attention.fusion import fusion_attention
from npusim.tensors import as_array, like

torch = pytest.importorskip("torch")
seeds = st.integers(0, 2**32 - 1).map(np.random.default_rng)
HEAD_DIMS = [1, 7, 8, 16, 24, 33, 64, 80, 129]
TRIANGLE = layouts.compressed_mask("causal")


def pick(random, choices):
    return choices[random.integers(len(choices))]


def leaf(x):
    return like(x, torch.empty(0)).requires_grad_()


def split(x, layout, heads, lengths):
    """[heads, tokens, width] of each sequence."""
    if "T" in layout:
        return (x if layout == "NTD_TND" else x.transpose(0, 1)).split(list(lengths), dim=1)
    x = x.unflatten(2, (heads, -1)) if x.ndim == 3 else x
    return x.permute({"BNSD": (0, 1, 2, 3), "SBH": (1, 2, 0, 3)}.get(layout, (0, 2, 1, 3))).unbind()


def autograd(leaves, d_out, layout, heads, lengths, logits, bits=None, keep_prob=1.0):
    """float64 gradients of the leaves, by name. `logits(scores, sequence, i, j, leaves)` is -inf where hidden."""
    x = {name: value.detach().double().requires_grad_() for name, value in leaves.items()}

    def columns(name, side):
        parts = [split(x[each], layout, heads[side], lengths[side]) for each in (name, f"{name}_rope") if each in x]
        return [torch.cat(row, 2).repeat_interleave(heads[0] // heads[side], 0) for row in zip(*parts, strict=True)]

    d_outs = split(torch.from_numpy(d_out.astype(float)), layout.removeprefix("NTD_"), heads[0], lengths[0])
    kept, loss = None if bits is None else torch.from_numpy(np.unpackbits(bits, bitorder="little")), 0
    for sequence, (q, k, v) in enumerate(zip(columns("q", 0), columns("k", 1), columns("v", 1), strict=True)):
        z = logits(q @ k.mT, sequence, torch.arange(q.shape[1])[:, None], torch.arange(k.shape[1]), x)
        # One more key, with no value: the sink, or else a logit that counts only in rows that see nothing.
        last = x["sink"].view(-1, 1, 1) if "sink" in x else torch.tensor(-1e9, dtype=z.dtype)
        p = torch.cat([z, last.expand(*z.shape[:2], 1)], 2).softmax(2)[..., :-1]
        if kept is not None:
            p, kept = p * kept[: p.numel()].view(p.shape) / keep_prob, kept[p.numel() :]
        loss = loss + (p @ v * d_outs[sequence]).sum()
    return dict(zip(x, torch.autograd.grad(loss, list(x.values())), strict=True))


def agree(device, leaves, expected, ours):
    assert [str(finding) for run in device.runs for finding in run.findings if finding.severity != "note"] == []
    for name, tensor in leaves.items():
        key = "d_sink" if name == "sink" else f"d{name}"
        np.testing.assert_allclose(ours[key], expected[name], rtol=1e-9, atol=1e-11)
        ours[key] = expected[name].numpy()
        comparison = ours.compare(key, tensor.grad, as_array(leaves["q"]).dtype)
        assert comparison.passed, f"{key}: {comparison}"


def shapes(random, layout, choices):
    count = random.integers(1, 4 if "T" in layout else 3)
    lengths = [[pick(random, choices) for _ in range(count)] for _ in "qk"]
    heads = pick(random, [(1, 1), (2, 2), (2, 1), (3, 1), (4, 2)])
    return (lengths if "T" in layout else [each[:1] * count for each in lengths]), heads


def dropout(random, heads, lengths):
    bits = dropout_bits(heads[0] * int(np.dot(*lengths)), 0.75)
    return {"keep_prob": 0.75, "dropout_mask": bits} if random.random() < 0.3 else {}


@settings(max_examples=14, phases=[Phase.generate])
@given(seeds, tilings)
def test_flash_attention(random, tile):
    layout, dtype = pick(random, LAYOUTS), pick(random, FLOATS)
    lengths, heads = shapes(random, layout, [0, *EDGES])
    arrays = qkv(random, layout, *lengths, *heads, pick(random, HEAD_DIMS), pick(random, HEAD_DIMS), dtype)
    full = len(lengths[0]), heads[0], *map(max, lengths)
    some = [[pick(random, [1, size]) for size in full[:3]] + [full[3]] for _ in range(2)]
    options = {"window": pick(random, EDGES), "mask": random.random(some[0]) < 0.2, "soft_cap": 2.0, "causal": True}
    options["bias"] = normal(random, some[1], pick(random, FLOATS))
    call = {name: value for name, value in options.items() if random.random() < 0.35} | dropout(random, heads, lengths)
    call |= {"layout": layout, "heads": heads[0], "scale": 0.2}
    call |= {"seq_lens": lengths[0], "kv_seq_lens": lengths[1]} if "T" in layout else {}

    def logits(scores, sequence, i, j, _):
        def part(name):
            return torch.from_numpy(call[name].astype(float)).expand(full)[sequence, :, : len(i), : len(j)]

        z, age = 0.2 * scores + (part("bias") if "bias" in call else 0), i + len(j) - len(i) - j
        hidden = (age >= call.get("window", 999)) | ((age < 0) & ("causal" in call))
        hidden = hidden | (part("mask") != 0) if "mask" in call else hidden
        return (2 * (z / 2).tanh() if "soft_cap" in call else z).masked_fill(hidden, -torch.inf)

    leaves = dict(zip("qkv", map(leaf, arrays), strict=True))
    with npusim.Device() as device:
        out = flash_attention(**leaves, **call, tile=tile)
        d_out = normal(random, out.shape, dtype)
        out.backward(like(d_out, out))
    expected = autograd(leaves, d_out, layout, heads, lengths, logits, call.get("dropout_mask"), 0.75)
    agree(device, leaves, expected, reference.attention_grad(*arrays, d_out, **call))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("mode", range(9))
@settings(max_examples=2, phases=[Phase.generate])
@given(random=seeds, tile=tilings)
def test_fusion_attention(mode, random, tile):
    random = np.random.default_rng([mode, random.integers(2**32)])  # or every mode would get the same calls
    layout = "TND" if mode > 6 else pick(random, LAYOUTS[: 4 if mode == 5 else 5])
    ((q_lens, kv_lens), heads), dtype = shapes(random, layout, EDGES), pick(random, FLOATS)
    pse_type = pick(random, [None, None, 2, 3] + [0, 1] * (mode < 7))
    if pse_type in (2, 3):
        kv_lens = q_lens
    elif layout == "TND" and mode in (3, 7):
        kv_lens = np.maximum(q_lens, kv_lens).tolist()
    lengths, full = (q_lens, kv_lens), (len(q_lens), heads[0], max(q_lens), max(kv_lens))
    widths = sorted([pick(random, HEAD_DIMS), pick(random, HEAD_DIMS)], reverse=True)
    arrays = dict(zip("qkv", qkv(random, layout, *lengths, *heads, *widths, dtype), strict=True))
    if random.random() < 0.2:
        arrays["q_rope"], arrays["k_rope"], _ = qkv(random, layout, *lengths, *heads, 24, None, dtype)
    if random.random() < 0.3:
        arrays["sink"] = normal(random, heads[0], np.float32)

    pre, following = pick(random, [0, *EDGES]), pick(random, [0, *EDGES])
    if mode > 6:
        pre, following = 200, 0 if mode == 7 else max(q_lens[0] - kv_lens[0], 3)
    prefix = [random.integers(max(b - a, 0), b + 1) for a, b in zip(*lengths, strict=True)]
    call = {"sparse_mode": mode, "scale": 0.2, "inner_precise": 2} | dropout(random, heads, lengths)
    call |= {"pre_tokens": pre, "next_tokens": following} if mode in (0, 4, 7, 8) else {}
    call |= {"prefix": prefix} if mode in (5, 6) else {}
    call["atten_mask"] = {
        0: lambda: layouts.dense_mask(0, *full[2:], pre_tokens=pre, next_tokens=following),
        1: lambda: (random.random(full[2:]) < 0.3) & ~np.eye(*full[2:], dtype=bool),
        5: lambda: layouts.dense_mask(5, *lengths, prefix=prefix),
        6: lambda: layouts.compressed_mask("prefix"),
    }.get(mode, lambda: TRIANGLE)()
    if pse_type in (2, 3):
        call |= {"pse": random.random(heads[0], np.float32) / 8, "pse_type": pse_type}
    elif pse_type is not None:
        call |= {"pse": normal(random, pick(random, [full, (*full[:2], 1, full[3])]), dtype), "pse_type": pse_type}
    if layout == "TND":
        call |= {"actual_seq_qlen": list(accumulate(q_lens)), "actual_seq_kvlen": list(accumulate(kv_lens))}
        call["softmax_layout"] = pick(random, ["", "TND"])

    def logits(scores, sequence, i, j, _):
        z, pse = 0.2 * scores, torch.from_numpy(call["pse"].astype(float)) if "pse" in call else None
        if pse_type in (0, 1):
            z = z + 0.2**pse_type * pse.expand(full)[sequence, :, : len(i), : len(j)]
        elif pse_type:
            z = z - pse.view(-1, 1, 1) * (j - i).abs().double() ** (1 / (pse_type - 1))
        own = i + len(j) - len(i)
        if mode in (0, 1):
            shown = ~torch.from_numpy(call["atten_mask"] != 0)[: len(i), : len(j)]
        elif mode == 4 or (mode, sequence) in ((7, full[0] - 1), (8, 0)):
            shown = (own - pre <= j) & (j <= own + following)
        else:
            shown = (j <= (i if mode in (2, 8) else own)) | (j < prefix[sequence] * (mode in (5, 6)))
        return z.masked_fill(~shown, -torch.inf)

    def named(x):
        return {"query_rope": x.get("q_rope"), "key_rope": x.get("k_rope"), "sink": x.get("sink")}

    leaves = {name: leaf(array) for name, array in arrays.items()}
    with npusim.Device() as device:
        out = fusion_attention(*map(leaves.get, "qkv"), heads[0], layout, **named(leaves), **call, tile=tile)[0]
        d_out = normal(random, out.shape, dtype)
        out.backward(like(d_out, out))
    expected = autograd(leaves, d_out, layout, heads, lengths, logits, call.get("dropout_mask"), 0.75)
    ours = reference.fusion_attention_grad(*map(arrays.get, "qkv"), d_out, heads[0], layout, **named(arrays), **call)
    agree(device, leaves, expected, ours)


@pytest.mark.parametrize(
    ("queries", "keys", "head_dim", "value_dim", "dtype"),
    [(257, 263, 128, 128, np.float16), (150, 137, 200, 136, np.float32), (40, 70, 1024, 1024, np.float32)],
)
def test_large_tiles_and_wide_heads(queries, keys, head_dim, value_dim, dtype):
    random = np.random.default_rng(0)
    arrays = qkv(random, "BNSD", [queries], [keys], 1, 1, head_dim, value_dim, dtype)
    d_out = normal(random, (1, 1, queries, value_dim), dtype)
    with npusim.Device() as device:
        found = flash_attention_grad(*arrays, d_out, layout="BNSD", tile=Tiling(cores=1))
    ours = reference.attention_grad(*arrays, d_out, layout="BNSD")
    assert all(ours.compare(name, gradient) for name, gradient in zip(ours, found, strict=True))
    assert not ours.compare("dk", found[1] * dtype(1.03))
    assert [run.findings for run in device.runs] == [[], []]


def test_junk_in_the_workspaces_reaches_nothing(monkeypatch):
    q, k, v, d_out = normal(np.random.default_rng(0), (4, 1, 6, 41, 20), np.float16)
    arguments_of = launch.arguments_of

    def with_junk(*given):
        arguments = arguments_of(*given)
        for each in arguments:
            if getattr(each, "role", "") == "workspace" and each.dtype == np.float32:
                each.array[:] = 3e38
        return arguments

    monkeypatch.setattr(launch, "arguments_of", with_junk)
    with npusim.Device() as device:  # one core, so that later heads take over the room of earlier ones
        found = flash_attention_grad(q, k, v, d_out, layout="BNSD", tile=Tiling(32, 32, cores=1))
    ours = reference.attention_grad(q, k, v, d_out, layout="BNSD")
    assert all(ours.compare(name, gradient) for name, gradient in zip(ours, found, strict=True))
    assert device.runs[-1].findings == []


def test_probabilities_that_underflow_in_float16_are_no_mismatch():
    q, k, v, d_out = normal(np.random.default_rng(0), (4, 1, 2, 120, 64), np.float16)
    found = flash_attention_grad(q, k, v, d_out, layout="BNSD", causal=True, scale=1.5)
    ours = reference.attention_grad(q, k, v, d_out, layout="BNSD", causal=True, scale=1.5)
    assert all(ours.compare(name, gradient) for name, gradient in zip(ours, found, strict=True))
    assert not any(ours.compare(name, x * np.float16(1.03)) for name, x in zip(ours, found, strict=True))


def test_the_last_1024_rows_of_an_alibi_bias_stand_for_all():
    random = np.random.default_rng(0)
    q, k, v, dy = normal(random, (4, 1, 1, 1100, 16), np.float16)
    alibi = ((np.arange(1100) - np.arange(1100)[:, None]) / 64).astype(np.float16)[None, None]
    call = {"pse": alibi[:, :, -1024:], "pse_type": 0, "atten_mask": TRIANGLE, "sparse_mode": 2, "scale": 0.25}
    leaves = list(map(leaf, (q, k, v)))
    npu_fusion_attention_v2(*leaves, 1, "BNSD", **call)[0].backward(torch.from_numpy(dy))
    ours = reference.attention_grad(q, k, v, dy, layout="BNSD", bias=alibi, causal=True)
    assert all(ours.compare(name, x.grad) for name, x in zip(ours, leaves, strict=True))


def test_no_bit_depends_on_which_core_is_first(monkeypatch):
    """A simulated launch has one order, so the cores swap their work instead."""
    q, k, v, d_out = normal(np.random.default_rng(0), (4, 1, 1, 96, 16), np.float32)
    call = {"layout": "BNSD", "tile": Tiling(16, 16, cores=5)}
    first, balance, swaps = flash_attention_grad(q, k, v, d_out, **call), schedule.balance, []

    def reversed_cores(*arguments):
        owners, cycles = balance(*arguments)
        swaps.append(max(owners) + 1)
        return [max(owners) - core for core in owners], cycles

    monkeypatch.setattr(schedule, "balance", reversed_cores)
    np.testing.assert_array_equal(flash_attention_grad(q, k, v, d_out, **call), first)
    assert swaps == [5]


def test_the_operator_makes_the_forwards_dropout_mask_again_and_padding_gets_zeros():
    q, k, v, dy = normal(np.random.default_rng(0), (4, 30, 2, 16), np.float16)
    call = {"keep_prob": 0.5, "actual_seq_qlen": [9, 25, 0], "actual_seq_kvlen": [9, 25, 0]}
    leaves = list(map(leaf, (q, k, v)))
    out, row_max, row_sum, _, seed, offset, numels = npu_fusion_attention(*leaves, 2, "TND", scale=0.3, **call)
    out[:25].backward(torch.from_numpy(dy[:25]))
    saved = {"attention_in": as_array(out), "softmax_max": row_max, "softmax_sum": row_sum, "scale_value": 0.3}
    *found, dpse, dsink = npu_fusion_attention_grad(
        q, k, v, dy, 2, "TND", **call, **saved, seed=seed, offset=offset, numels=numels
    )
    bits = dropout_bits(numels, 0.5, seed, offset)
    ours = reference.fusion_attention_grad(
        *(x[:25] for x in (q, k, v, dy)), 2, "TND", scale=0.3, dropout_mask=bits, **call
    )
    for name, gradient, tensor in zip(ours, found, leaves, strict=True):
        assert ours.compare(name, gradient[:25]) and not gradient[25:].any()
        np.testing.assert_array_equal(tensor.grad, gradient)
    assert dpse is None and dsink.shape == (0,)


X = normal(np.random.default_rng(0), (1, 2, 20, 16), np.float16)
STATS = np.ones((1, 2, 20, 8), np.float32)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"softmax_sum": None}, "needs softmax_sum"),
        ({"softmax_max": STATS[..., 0]}, r"softmax_max must have the shape \(1, 2, 20, 8\)"),
        ({"dy": X.astype(np.float32)}, "dy must be float16"),
        ({"attention_in": X[:, :1]}, "attention_in must have the shape"),
        ({"keep_prob": 0.9}, "pass the seed, offset and numels"),
        ({"sparse_mode": 7}, "only for TND"),
        ({"input_layout": "NTD"}, "input_layout must be one of"),
    ],
)
def test_refusals(change, cause):
    call = {"dy": X, "head_num": 2, "input_layout": "BNSD", "attention_in": X, "scale_value": 0.25}
    with pytest.raises(npusim.InputError, match=cause):
        npu_fusion_attention_grad_v2(X, X, X, **call | {"softmax_max": STATS, "softmax_sum": STATS} | change)


def test_a_broadcast_bias_gets_its_gradient():
    q, bias = torch.from_numpy(X).float(), leaf(normal(np.random.default_rng(1), (2, 1, 20), np.float32))
    flash_attention(q, q, q, layout="BNSD", bias=bias, causal=True, tile=(16, 16)).square().sum().backward()
    wide = bias.detach().double().requires_grad_()
    mask = wide + torch.full((20, 20), -torch.inf).triu(1)
    torch.nn.functional.scaled_dot_product_attention(*[q.double()] * 3, mask).square().sum().backward()
    torch.testing.assert_close(bias.grad.double(), wide.grad, atol=1e-4, rtol=1e-4)


def test_what_has_no_gradient_says_so():
    q, pse = leaf(X.copy()), torch.zeros(1, 2, 20, 20, dtype=torch.float16, requires_grad=True)
    with pytest.raises(NotImplementedError, match="no gradient for pse"):
        npu_fusion_attention(q, q, q, 2, "BNSD", pse=pse, scale=0.25)[0].sum().backward()
    [first] = torch.autograd.grad(flash_attention(q, q, q, layout="BNSD").sum(), q, create_graph=True)
    with pytest.raises(NotImplementedError, match="gradient has no gradient"):
        first.sum().backward()
    (out := flash_attention(q, q, q, layout="BNSD")).mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        out.sum().backward()


@pytest.mark.parametrize("causal", [False, True])
def test_the_gradient_takes_at_most_three_times_the_forward(causal):
    from attention_backward import times

    forward, backward = times((1, 8, 4, 512, 128, "float16"), causal)
    assert forward < backward <= 3 * forward
