"""Triton's interpreter. It computes values; it has no check for races and no model of time."""

import os

os.environ["TRITON_INTERPRET"] = "1"  # read when triton is imported, for the functions of its own library too

import numpy as np
import torch
import triton
import triton.language as tl

from . import ADD_TILE, TILE


@triton.jit
def _attention(
    q: tl.tensor, k: tl.tensor, v: tl.tensor, out: tl.tensor, SEQ: tl.constexpr, DIM: tl.constexpr, TILE: tl.constexpr
) -> None:
    tile = tl.program_id(0) * SEQ * DIM + tl.arange(0, TILE)[:, None] * DIM + tl.arange(0, DIM)[None, :]
    mine = tile + tl.program_id(1) * TILE * DIM
    queries = tl.load(q + mine)
    maximum, total = tl.full([TILE], -float("inf"), tl.float32), tl.zeros([TILE], tl.float32)
    result = tl.zeros([TILE, DIM], tl.float32)
    for key in range(0, SEQ, TILE):
        theirs = tile + key * DIM
        scores = tl.dot(queries, tl.trans(tl.load(k + theirs))) * DIM**-0.5
        raised = tl.maximum(maximum, tl.max(scores, 1))
        weights, decay = tl.exp(scores - raised[:, None]), tl.exp(maximum - raised)
        maximum, total = raised, total * decay + tl.sum(weights, 1)
        result = tl.dot(weights.to(tl.float16), tl.load(v + theirs), result * decay[:, None])
    tl.store(out + mine, (result / total[:, None]).to(tl.float16))


def attention(q: np.ndarray, k: np.ndarray, v: np.ndarray) -> np.ndarray:
    """Flash attention on float16 in BNSD, where S is a multiple of TILE."""
    (batch, heads, seq, dim), out = q.shape, np.empty_like(q)
    _attention[batch * heads, seq // TILE](*map(torch.from_numpy, (q, k, v, out)), seq, dim, TILE)
    return out


@triton.jit
def _add(x: tl.tensor, y: tl.tensor, z: tl.tensor, TILE: tl.constexpr) -> None:
    tile = tl.program_id(0) * TILE + tl.arange(0, TILE)
    tl.store(z + tile, tl.load(x + tile) + tl.load(y + tile))


def add(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The length is a multiple of ADD_TILE."""
    z = np.empty_like(x)
    _add[(len(x) // ADD_TILE,)](*map(torch.from_numpy, (x, y, z)), ADD_TILE)
    return z
