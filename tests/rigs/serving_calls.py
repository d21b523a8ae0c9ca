"""Seeded calls of the serving operators, and a run that must be clean and match the reference."""

from itertools import accumulate

import numpy as np
from attention_calls import normal

import npusim
from npusim import reference
from npusim.kernels import npu_fused_infer_attention_score

TRIANGLE = np.triu(np.ones((2048, 2048), np.int8), 1)
CAUSAL = {"sparse_mode": 3, "atten_mask": TRIANGLE}


def laid_out(random, layout, lengths, heads, width, dtype):
    sizes = {"B": len(lengths), "S": max(*lengths, 1), "T": sum(lengths), "N": heads, "D": width, "H": heads * width}
    return drawn(random, [sizes[axis] for axis in layout], dtype)


def drawn(random, shape, dtype):
    return random.integers(-127, 128, shape, np.int8) if dtype == np.int8 else normal(random, shape, dtype)


def shuffled_table(random, lengths, page_size):
    """Returns the pool's size too. Entries that hold no token point nowhere."""
    counts = [-(-length // page_size) for length in lengths]
    table, pages = np.full((len(lengths), max(counts) + 1), -7, np.int32), sum(counts) + 2
    table[np.arange(table.shape[1]) < np.array(counts)[:, None]] = random.permutation(pages)[: sum(counts)]
    return table, pages


def pool(random, table, pages, lengths, page_size, heads, width, dtype, axes):
    """Slots that hold no token are NaN."""
    x, unused = drawn(random, (pages, page_size, heads, width), dtype), np.ones((pages, page_size), bool)
    for row, length in zip(table, lengths, strict=True):
        unused[row[np.arange(length) // page_size], np.arange(length) % page_size] = False
    x[unused] = 127 if dtype == np.int8 else np.nan
    if axes == 5:
        strip = 32 // x.itemsize
        return x.reshape(pages, page_size, heads, width // strip, strip).transpose(0, 2, 3, 1, 4).copy()
    return x.reshape(pages, page_size, -1) if axes == 3 else x.swapaxes(1, 2).copy()


def call(
    layout, q_lens, kv_lens, heads=4, kv_heads=2, width=32, *, rope=0, page_size=0, axes=3, dtype=np.float16,
    cache=None, seed=0, **more,
):  # fmt: skip
    random, source = np.random.default_rng(seed), layout.split("_")[0]
    totals = (lambda lengths: list(accumulate(lengths))) if "T" in source else list
    arguments = {"input_layout": layout, "num_heads": heads, "num_key_value_heads": kv_heads}
    arguments |= {"scale": (width + rope) ** -0.5, "actual_seq_lengths": totals(q_lens)}
    arguments |= {"actual_seq_lengths_kv": list(kv_lens) if page_size else totals(kv_lens)}
    if page_size:
        table, pages = shuffled_table(random, kv_lens, page_size)
        arguments |= {"block_table": table, "block_size": page_size}
    widths = {"query": width, "key": width, "value": width} | ({"query_rope": rope, "key_rope": rope} if rope else {})
    for name, size in widths.items():
        kind = cache if cache and name in ("key", "value") else dtype
        if name.startswith("query"):
            arguments[name] = laid_out(random, source, q_lens, heads, size, kind)
        elif page_size:
            arguments[name] = pool(random, table, pages, kv_lens, page_size, kv_heads, size, kind, axes)
        else:
            arguments[name] = laid_out(random, source, kv_lens, kv_heads, size, kind)
    return arguments | more


def clean(operator, *args, **arguments):
    with npusim.Device() as device:
        results = operator(*args, **arguments)
    findings = [str(finding) for run in device.runs for finding in run.findings if "bfloat16 is in" not in str(finding)]
    assert not findings, findings
    return results


def agree(results, arguments, lse_bound=1e-4):
    out, lse = reference.infer_attention(**arguments)
    reference.assert_close(results[0], out)
    np.testing.assert_allclose(npusim.tensors.as_array(results[1]), lse, rtol=1e-6, atol=lse_bound)
    assert results[1].shape == lse.shape


def check(arguments, operator=npu_fused_infer_attention_score, lse_bound=1e-4, **options):
    agree(clean(operator, **arguments, softmax_lse_flag=True, **options), arguments, lse_bound)
