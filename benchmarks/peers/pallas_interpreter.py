"""Pallas's TPU interpret mode. It simulates the memories and the copies between them, and can look for races.

XLA compiles each kernel at its first call with given shapes and options, so time a later call.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu

from . import ADD_TILE, TILE


def _attention_step(
    q: jax.Ref, k: jax.Ref, v: jax.Ref, out: jax.Ref, maximum: jax.Ref, total: jax.Ref, result: jax.Ref
) -> None:
    """One tile of queries meets one tile of keys. The last three stay in VMEM from step to step."""

    @pl.when(pl.program_id(3) == 0)
    def start() -> None:
        maximum[...] = jnp.full(maximum.shape, -jnp.inf, jnp.float32)
        total[...] = jnp.zeros(total.shape, jnp.float32)
        result[...] = jnp.zeros(result.shape, jnp.float32)

    scores = jnp.dot(q[...], k[...].T, preferred_element_type=jnp.float32) * q.shape[-1] ** -0.5
    old = maximum[...]
    raised = jnp.maximum(old, scores.max(axis=1, keepdims=True))
    weights, decay = jnp.exp(scores - raised), jnp.exp(old - raised)
    maximum[...] = raised
    total[...] = total[...] * decay + weights.sum(axis=1, keepdims=True)
    result[...] = result[...] * decay + jnp.dot(weights.astype(v.dtype), v[...], preferred_element_type=jnp.float32)

    @pl.when(pl.program_id(3) == pl.num_programs(3) - 1)
    def finish() -> None:
        out[...] = (result[...] / total[...]).astype(out.dtype)


@functools.partial(jax.jit, static_argnames="detect_races")
def _attention(q: jax.Array, k: jax.Array, v: jax.Array, detect_races: bool) -> jax.Array:
    batch, heads, seq, dim = q.shape
    queries = pl.BlockSpec((None, None, TILE, dim), lambda b, n, query, key: (b, n, query, 0))
    keys = pl.BlockSpec((None, None, TILE, dim), lambda b, n, query, key: (b, n, key, 0))
    return pl.pallas_call(
        _attention_step,
        jax.ShapeDtypeStruct(q.shape, q.dtype),
        grid=(batch, heads, seq // TILE, seq // TILE),
        in_specs=[queries, keys, keys],
        out_specs=queries,
        scratch_shapes=[tpu.VMEM((TILE, width), jnp.float32) for width in (1, 1, dim)],
        interpret=tpu.InterpretParams(detect_races=detect_races),
    )(q, k, v)


def attention(q: np.ndarray, k: np.ndarray, v: np.ndarray, detect_races: bool = False) -> np.ndarray:
    """Flash attention on float16 in BNSD, where S is a multiple of TILE."""
    return np.asarray(_attention(q, k, v, detect_races))


def _add_tile(x: jax.Ref, y: jax.Ref, z: jax.Ref) -> None:
    z[...] = x[...] + y[...]


@functools.partial(jax.jit, static_argnames="detect_races")
def _add(x: jax.Array, y: jax.Array, detect_races: bool) -> jax.Array:
    tile = pl.BlockSpec((ADD_TILE,), lambda i: (i,))
    return pl.pallas_call(
        _add_tile,
        jax.ShapeDtypeStruct(x.shape, x.dtype),
        grid=(len(x) // ADD_TILE,),
        in_specs=[tile, tile],
        out_specs=tile,
        interpret=tpu.InterpretParams(detect_races=detect_races),
    )(x, y)


def add(x: np.ndarray, y: np.ndarray, detect_races: bool = False) -> np.ndarray:
    """The length is a multiple of ADD_TILE."""
    return np.asarray(_add(x, y, detect_races))
