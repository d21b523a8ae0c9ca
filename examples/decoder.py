"""A small decoder, written for the card: train it for a few steps, then decode through a paged cache.

    npusim run examples/decoder.py

The same model runs on the CPU in plain torch, in float32 and with no cache. The losses must follow that run, and the
tokens must be the same. torch's own operators, such as the linear layers, take no simulated time.
"""

from collections import defaultdict
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import torch
import torch_npu
from torch import Tensor, nn
from torch.nn import functional

TEXTS = ["tiles of scores go by the cube", "a page holds sixteen tokens..."]
LETTERS = sorted(set("".join(TEXTS)))
WIDTH, HEADS, KV_HEADS, HEAD, LAYERS = 64, 4, 2, 16, 2
STEPS, PROMPT, NEW_TOKENS, PAGE = 6, 14, 5, 16
PAGES = [[3, 0], [1, 2]]  # of each sequence, in the pool
LOSS_SCALE = 256.0  # keeps small gradients within float16

ANGLES = torch.arange(2 * PAGE)[:, None] * 10000 ** (-torch.arange(HEAD // 2) / (HEAD // 2))
COS, SIN = (table.repeat(1, 2)[None, :, None] for table in (ANGLES.cos(), ANGLES.sin()))


class OnHost:
    """The operators in plain torch. Tensors are [batch, tokens, heads, head size]."""

    def add_norm(self, x: Tensor, residual: Tensor | None, gamma: Tensor) -> tuple[Tensor, Tensor]:
        x = x if residual is None else x + residual
        return functional.rms_norm(x, gamma.shape, gamma, 1e-6), x

    def rotate(self, x: Tensor, at: slice) -> Tensor:
        first, second = x.chunk(2, -1)
        return x * COS[:, at] + torch.cat([-second, first], -1) * SIN[:, at]

    def attend(self, q: Tensor, k: Tensor, v: Tensor, layer: int, at: slice) -> Tensor:
        q, k, v = (x.transpose(1, 2) for x in (q, k, v))
        return functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True).transpose(1, 2)

    def swiglu(self, x: Tensor) -> Tensor:
        gate, up = x.chunk(2, -1)
        return functional.silu(gate) * up


class OnCard(OnHost):
    """The same with torch_npu, in float16. Without gradients it keeps keys and values in a paged cache."""

    def __init__(self) -> None:
        self.spans: dict[str, list[list[Any]]] = defaultdict(list)
        self.cos, self.sin = COS.half().npu(), SIN.half().npu()
        self.mask = torch.ones(2048, 2048, dtype=torch.bool).triu(1).npu()
        self.pages = torch.tensor(PAGES, dtype=torch.int32).npu()
        self.caches = torch.zeros(LAYERS, 2, 4, PAGE, KV_HEADS, HEAD, dtype=torch.float16).npu()

    def call(self, name: str, *args: Any, **options: Any) -> Any:
        """An operator of torch_npu, with events around it and around its gradient."""
        start, end = self.span(name)
        start()
        result = getattr(torch_npu, name)(*args, **options)
        end()
        if node := getattr(result[0] if isinstance(result, tuple) else result, "grad_fn", None):
            start, end = self.span(f"{name}, gradient")
            node.register_prehook(start)
            node.register_hook(end)
        return result

    def span(self, name: str) -> list[Callable[..., None]]:
        self.spans[name].append(events := [torch.npu.Event(enable_timing=True) for _ in range(2)])
        return [lambda *_, event=event: event.record() for event in events]

    def add_norm(self, x: Tensor, residual: Tensor | None, gamma: Tensor) -> tuple[Tensor, Tensor]:
        if residual is None:
            return self.call("npu_rms_norm", x := x.half(), gamma)[0], x
        y, _, x = self.call("npu_add_rms_norm", x, residual, gamma.half())
        return y, x

    def rotate(self, x: Tensor, at: slice) -> Tensor:
        return self.call("npu_rotary_mul", x, self.cos[:, at], self.sin[:, at])

    def attend(self, q: Tensor, k: Tensor, v: Tensor, layer: int, at: slice) -> Tensor:
        if not torch.is_grad_enabled():
            tokens, caches = torch.arange(at.start, at.stop).npu(), self.caches[layer]
            slots = (self.pages[:, tokens // PAGE] * PAGE + tokens % PAGE).int().flatten()
            self.call("_npu_reshape_and_cache", k.flatten(0, 1), v.flatten(0, 1), *caches, slots)
            if at.start:
                out, lengths = torch.empty_like(q[:, 0]), torch.full([len(q)], at.stop, dtype=torch.int32)
                sizes = KV_HEADS, HEADS, HEAD**-0.5
                self.call("_npu_paged_attention", q[:, 0], *caches, *sizes, self.pages, lengths, out)
                return out[:, None]
        causal = {"atten_mask": self.mask, "sparse_mode": 3}
        return self.call("npu_fusion_attention", q, k, v, HEADS, "BSND", scale=HEAD**-0.5, **causal)[0]

    def swiglu(self, x: Tensor) -> Tensor:
        return self.call("npu_swiglu", x)


class Linear(nn.Linear):
    """Its weights stay float32, whatever it multiplies."""

    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(x, self.weight.to(x.dtype))


class Decoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding, self.head = nn.Embedding(len(LETTERS), WIDTH), Linear(WIDTH, len(LETTERS), False)
        self.gammas = nn.Parameter(torch.ones(2 * LAYERS + 1, WIDTH))
        sizes = [(WIDTH, (HEADS + 2 * KV_HEADS) * HEAD), (HEADS * HEAD, WIDTH), (WIDTH, 4 * WIDTH), (2 * WIDTH, WIDTH)]
        self.layers = nn.ModuleList(nn.ModuleList(Linear(*size, False) for size in sizes) for _ in range(LAYERS))

    def forward(self, ops: OnHost, tokens: Tensor, start: int = 0) -> Tensor:
        x, residual, at = self.embedding(tokens), None, slice(start, start + tokens.shape[1])
        for layer, (to_qkv, from_heads, up, down) in enumerate(self.layers):
            x, residual = ops.add_norm(x, residual, self.gammas[2 * layer])
            q, k, v = to_qkv(x).unflatten(2, (-1, HEAD)).split([HEADS, KV_HEADS, KV_HEADS], 2)
            x = from_heads(ops.attend(ops.rotate(q, at), ops.rotate(k, at), v, layer, at).flatten(2))
            x, residual = ops.add_norm(x, residual, self.gammas[2 * layer + 1])
            x = down(ops.swiglu(up(x)))
        return self.head(ops.add_norm(x, residual, self.gammas[-1])[0]).float()


def train(model: Decoder, ops: OnHost, tokens: Tensor) -> list[float]:
    optimizer, losses = torch.optim.Adam(model.parameters(), lr=0.015), []
    for _ in range(STEPS):
        loss = functional.cross_entropy(model(ops, tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten())
        optimizer.zero_grad()
        (loss * LOSS_SCALE).backward()  # Adam does not mind the scale
        optimizer.step()
        losses.append(loss.item())
    return losses


@torch.no_grad()
def decode(model: Decoder, ops: OnHost, tokens: Tensor, cached: bool) -> list[str]:
    for step in range(NEW_TOKENS):
        start = tokens.shape[1] - 1 if cached and step else 0
        tokens = torch.cat([tokens, model(ops, tokens[:, start:], start)[:, -1:].argmax(-1)], 1)
    return ["".join(LETTERS[token] for token in row) for row in tokens.tolist()]


def main() -> None:
    torch.manual_seed(0)
    tokens = torch.tensor([[LETTERS.index(letter) for letter in text] for text in TEXTS])
    host_model, host, card = Decoder(), OnHost(), OnCard()
    card_model = deepcopy(host_model).npu()

    losses, expected_losses = train(card_model, card, tokens.npu()), train(host_model, host, tokens)
    print("step  loss on the card  on the CPU")
    for step, (loss, expected) in enumerate(zip(losses, expected_losses, strict=True)):
        print(f"{step:4}  {loss:16.4f}  {expected:10.4f}")
    texts = decode(card_model, card, tokens[:, :PROMPT].npu(), cached=True)
    expected_texts = decode(host_model, host, tokens[:, :PROMPT], cached=False)
    print(f"\non the card  {texts}\non the CPU   {expected_texts}\n")

    torch.npu.synchronize()
    print(f"{'operator':32}{'calls':>6}{'us each':>9}{'us in all':>11}")
    for name, spans in card.spans.items():
        total = 1000 * sum(start.elapsed_time(end) for start, end in spans)
        print(f"{name:32}{len(spans):6}{total / len(spans):9.1f}{total:11.1f}")
    torch.testing.assert_close(losses, expected_losses, rtol=0.01, atol=0.002)
    assert texts == expected_texts
    print("\nlosses and tokens: correct")


if __name__ == "__main__":
    main()
