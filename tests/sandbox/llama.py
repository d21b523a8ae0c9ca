"""A Hugging Face Llama on the card, through transformers' own NPU flash attention, beside its eager run on the CPU."""

import torch
from transformers import AutoModelForCausalLM, LlamaConfig

SIZES = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 4, "num_key_value_heads": 2}


def step(attention, device, dtype, tokens, shown):
    torch.manual_seed(0)
    config = LlamaConfig(vocab_size=50, num_hidden_layers=2, initializer_range=0.1, **SIZES)
    model = AutoModelForCausalLM.from_config(config, attn_implementation=attention, dtype=torch.float16)
    model.to(device, dtype).train()
    labels = tokens.masked_fill(shown == 0, -100)
    result = model(tokens.to(device), attention_mask=shown.to(device), labels=labels.to(device), use_cache=False)
    (64 * result.loss).backward()
    gradients = {name: weights.grad for name, weights in model.named_parameters()}
    return {"loss": result.loss, "logits": result.logits[shown.bool()], **gradients}


tokens = torch.randint(50, (2, 37), generator=torch.Generator().manual_seed(0))
for lengths in ([37, 37], [37, 20]):  # with padding, transformers packs the sequences as TND
    shown = (torch.arange(37) < torch.tensor(lengths)[:, None]).long()
    ours = step("flash_attention_2", "npu", torch.float16, tokens, shown)
    eager = step("eager", "cpu", torch.float32, tokens, shown)
    errors = {
        name: float((ours[name].detach().cpu() - x.detach()).norm() / x.detach().norm()) for name, x in eager.items()
    }
    print(f"lengths {lengths}: the largest relative error of {len(errors)} tensors is {max(errors.values()):.4f}")
    assert all(error < 0.01 for error in errors.values()), errors
