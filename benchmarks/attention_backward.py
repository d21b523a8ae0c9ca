"""Simulated time of attention's gradient over that of its forward pass, as a Markdown table.

Each shape runs with the default tiling and an empty L2, and computes no values.
"""

import argparse

import npusim
from npusim.kernels import flash_attention_grad

# batch, heads, key/value heads, tokens, head size, type
SHAPES = [
    (1, 4, 4, 512, 64, "float16"),
    (32, 8, 8, 128, 64, "float16"),
    (16, 12, 12, 256, 128, "bfloat16"),
    (4, 32, 32, 512, 128, "float16"),
    (1, 1, 1, 4096, 128, "float16"),
    (2, 16, 16, 1024, 64, "float16"),
    (1, 32, 8, 2048, 128, "bfloat16"),
    (1, 8, 8, 1024, 256, "float16"),
    (1, 8, 8, 1024, 128, "float32"),
]


def times(shape: tuple[int, int, int, int, int, str], causal: bool, chip: str | None = None) -> tuple[float, float]:
    """Of the forward and the backward launch, in microseconds."""
    batch, heads, kv_heads, tokens, width, dtype = shape
    q, k = (npusim.placeholder((batch, tokens, count, width), dtype) for count in (heads, kv_heads))
    with npusim.Device(chip, values=False, check=False) as device:
        flash_attention_grad(q, k, k, q, layout="BSND", causal=causal)
    forward, backward = (run.time_us or 0.0 for run in device.runs)
    return forward, backward


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chip")
    chip = parser.parse_args().chip
    print("| B | N | Nkv | S | D | Type | Full: forward, backward (us) | Ratio | Causal | Ratio |")
    print("| --- " * 10 + "|")
    for shape in SHAPES:
        cells = list(map(str, shape))
        for causal in (False, True):
            forward, backward = times(shape, causal, chip)
            cells += [f"{forward:.1f}, {backward:.1f}", f"{backward / forward:.2f}"]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
