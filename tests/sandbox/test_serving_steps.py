"""A server's steps on the simulated card, against torch's own attention."""

import importlib

import pytest
import torch

import npusim
from npusim import reference

HEADS, KV_HEADS, WIDTH, PAGE = 4, 2, 32, 16
TABLE = torch.tensor([[5, 1, 3], [2, 0, 0]], dtype=torch.int32)
LENGTHS = [37, 9]


@pytest.fixture
def torch_npu():
    return importlib.import_module("npusim.sandbox.card")


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).half()


def filled_cache(write, **options):
    """Only the slots of the two sequences are ever written."""
    k, v = normal(2, sum(LENGTHS), KV_HEADS, WIDTH)
    caches = torch.empty(2, 6, PAGE, KV_HEADS, WIDTH, dtype=torch.float16, device="npu")
    slots = [
        row[token // PAGE] * PAGE + token % PAGE for row, n in zip(TABLE, LENGTHS, strict=True) for token in range(n)
    ]
    write(k.npu(), v.npu(), *caches, torch.stack(slots).npu(), **options)
    return k.split(LENGTHS), v.split(LENGTHS), caches


def causal(q, k, v):
    q, k, v = (x.transpose(0, 1).double() for x in (q, k, v))
    shown = torch.ones(q.shape[1], k.shape[1], dtype=torch.bool).tril(k.shape[1] - q.shape[1])
    return torch.nn.functional.scaled_dot_product_attention(q, k, v, shown, scale=0.2, enable_gqa=True).transpose(0, 1)


def step(q, caches, **more):
    return {
        **{"query": q.npu(), "key": caches[0].view(6, PAGE, -1), "value": caches[1].view(6, PAGE, -1)},
        **{"atten_mask": torch.ones(2048, 2048).triu(1).to(torch.int8).npu(), "sparse_mode": 3, "scale": 0.2},
        **{"block_table": TABLE.npu(), "block_size": PAGE, "input_layout": "TND"},
        **{"actual_seq_lengths": torch.tensor([1, 9]).cumsum(0), "actual_seq_lengths_kv": LENGTHS},
        **{"num_heads": HEADS, "num_key_value_heads": KV_HEADS},
    } | more


def test_decode_beside_prefill_from_a_cache_that_is_mostly_undefined(torch_npu):
    q = normal(10, HEADS, WIDTH)
    with npusim.Device() as device:
        k, v, caches = filled_cache(torch_npu.npu_scatter_pa_kv_cache, cache_mode="Norm")
        arguments = step(q, caches)
        out, lse = torch.ops.npu.npu_fused_infer_attention_score(**arguments)
        workspace = torch_npu._npu_fused_infer_attention_score_get_max_workspace(**arguments)
        again, unused = torch.empty_like(out), torch.empty(1, dtype=q.dtype, device="npu")
        torch_npu.npu_fused_infer_attention_score.out(**arguments, workspace=workspace, out=[again, unused])
        assert out.is_npu and lse.shape == (0,) and torch.equal(out.cpu(), again.cpu())
    reference.assert_close(out, torch.cat([causal(*each) for each in zip(q.split([1, 9]), k, v, strict=True)]))
    assert [run.findings for run in device.runs] == [[]] * 3


def test_paged_attention_takes_its_lengths_from_the_host(torch_npu):
    q, lengths = normal(2, HEADS, WIDTH), torch.tensor(LENGTHS, dtype=torch.int32)
    with npusim.Device() as device:
        k, v, caches = filled_cache(torch_npu._npu_reshape_and_cache)
        out = torch.empty_like(q.npu())
        arguments = q.npu(), *caches, KV_HEADS, HEADS, 0.2, TABLE.npu()
        torch_npu._npu_paged_attention(*arguments, lengths, out)
        with pytest.raises(npusim.InputError, match="reads context_lens on the host"):
            torch_npu._npu_paged_attention(*arguments, lengths.npu(), out)
    reference.assert_close(out, torch.cat([causal(*each) for each in zip(q.split(1), k, v, strict=True)]))
    assert [run.findings for run in device.runs] == [[]] * 2


def test_a_token_that_was_never_written_to_the_cache_is_an_error(torch_npu):
    with npusim.Device(), pytest.raises(npusim.KernelError) as caught:
        _, _, caches = filled_cache(torch_npu._npu_reshape_and_cache)
        arguments = step(normal(10, HEADS, WIDTH), caches, actual_seq_lengths_kv=[38, 9])
        torch_npu.npu_fused_infer_attention_score(**arguments)[0].cpu()
    assert caught.value.findings[0].kind == "undefined"


def test_a_page_table_on_the_host_is_refused(torch_npu):
    caches = torch.zeros(2, 6, PAGE, KV_HEADS, WIDTH).half().npu()
    with pytest.raises(npusim.InputError, match="query is on the card but block_table is not"):
        torch_npu.npu_fused_infer_attention_score(**step(normal(10, HEADS, WIDTH), caches, block_table=TABLE))
