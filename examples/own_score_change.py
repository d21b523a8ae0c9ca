"""Add a change of your own to flash attention's scores: here each head gets its own temperature, and a ceiling."""

import numpy as np

from npusim import asc, reference
from npusim.kernels import Block, flash_attention

CEILING = 2.0


@asc.jit
def warm_and_clip(scores: asc.LocalTensor, scratch: asc.LocalTensor, block: Block) -> None:
    """Runs on a vector core, on [block.rows, block.pitch] float32 scores of one head. `scratch` is as large."""
    count = block.rows * block.pitch
    asc.muls(scores, scores, asc.number(block.head + 1, asc.float32), count)
    asc.mins(scores, scores, CEILING, count)


def in_numpy(scores: np.ndarray, place: reference.Place) -> np.ndarray:
    return np.minimum(scores * (place.head + 1), CEILING)


if __name__ == "__main__":
    q, k, v = np.random.default_rng(0).standard_normal((3, 1, 3, 200, 64)).astype(np.float16)
    out = flash_attention(q, k, v, layout="BNSD", causal=True, score_change=warm_and_clip)
    expected = reference.attention(q, k, v, layout="BNSD", causal=True, score_change=in_numpy)
    reference.assert_close(out, expected, layout="BNSD")
    print("score change: correct")
