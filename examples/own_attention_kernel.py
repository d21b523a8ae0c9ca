"""Check an attention kernel of your own against a reference: here a small decoder, against XQA's."""

import numpy as np

import npusim
from npusim import asc, reference

DIM, CAPACITY = 64, 64  # a float32 row is one repeat


@asc.jit
def decode(
    q: asc.GlobalAddress, k: asc.GlobalAddress, v: asc.GlobalAddress, out: asc.GlobalAddress, length: int
) -> None:
    """Each core takes one head: its one query against the first `length` tokens of the cache."""
    head = asc.get_block_idx()
    q_gm, k_gm, v_gm, out_gm = asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor()
    q_gm.set_global_buffer(q + head * DIM)
    k_gm.set_global_buffer(k + head * CAPACITY * DIM)
    v_gm.set_global_buffer(v + head * CAPACITY * DIM)
    out_gm.set_global_buffer(out + head * DIM)
    halves = asc.LocalTensor(asc.float16, asc.TPosition.VECIN, 0, (1 + 2 * CAPACITY) * DIM)
    floats = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 32768, (1 + 2 * CAPACITY) * DIM)
    scores = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 98304, CAPACITY)
    spread = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 102400, 8 * CAPACITY)
    total = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 106496, 8)
    query, keys, values = floats, floats[DIM:], floats[(1 + length) * DIM :]

    asc.data_copy(halves, q_gm, DIM)
    asc.data_copy(halves[DIM:], k_gm, length * DIM)
    asc.data_copy(halves[(1 + length) * DIM :], v_gm, length * DIM)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.cast(floats, halves, asc.RoundMode.CAST_NONE, (1 + 2 * length) * DIM)

    asc.mul(keys, keys, query, DIM, length, asc.BinaryRepeatParams(1, 1, 1, 8, 8, 0))
    asc.whole_reduce_sum(scores, keys, DIM, length, 1, 1, 8)
    asc.muls(scores, scores, DIM**-0.5, length)
    asc.exp(scores, scores, length)  # safe only for small scores: a real kernel subtracts their maximum first
    asc.whole_reduce_sum(total, scores, length, 1, 1, 1, 8)

    asc.brcb(spread, scores, (length + 7) // 8, asc.BrcbRepeatParams(1, 8))
    asc.mul(values, values, spread, DIM, length, asc.BinaryRepeatParams(1, 1, 0, 8, 8, 1))
    for token in range(1, length):
        asc.add(values, values, values[token * DIM :], DIM)
    asc.brcb(spread, total, 1, asc.BrcbRepeatParams(1, 8))
    asc.div(values, values, spread, DIM, 1, asc.BinaryRepeatParams(1, 1, 0, 8, 8, 0))
    asc.cast(halves, values, asc.RoundMode.CAST_RINT, DIM)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(out_gm, halves, DIM)


if __name__ == "__main__":
    heads, length, random = 4, 50, np.random.default_rng(0)
    q = random.standard_normal((1, heads, 1, DIM)).astype(np.float16)
    k, v = random.standard_normal((2, 1, heads, CAPACITY, DIM)).astype(np.float16)
    out = np.empty_like(q)

    run = decode[heads](q, k, v, npusim.output(out), length)
    expected = reference.xqa_attention(q, k, v, kv_lens=[length])
    run.assert_close(out, expected)  # a failure names the first wrong element, and the lines that made it
    print("own kernel: correct")
