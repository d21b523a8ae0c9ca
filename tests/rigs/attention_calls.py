"""Seeded inputs, and a run that must be clean and match the reference."""

import ml_dtypes
import numpy as np
from hypothesis import strategies as st

import npusim
from npusim import reference
from npusim.kernels import Tiling
from npusim.kernels.families import run_family

FLOATS = [np.float16, ml_dtypes.bfloat16, np.float32]
LAYOUTS = ["BSH", "SBH", "BSND", "BNSD", "TND", "NTD_TND"]
EDGES = [1, 2, 7, 15, 16, 17, 31, 32, 33, 47, 48, 49, 63, 64, 65, 97, 127, 128, 129]

# Few cores and small tiles, so that small shapes wrap every ring.
tilings = st.builds(
    Tiling,
    rows=st.sampled_from([None, 16, 32, 48]),
    cols=st.sampled_from([None, 16, 32, 48, 64]),
    ahead=st.integers(1, 3),
    kv_buffers=st.integers(1, 3),
    vector_buffers=st.integers(1, 2),
    splits=st.sampled_from([None, 1, 2, 3]),
    cores=st.integers(1, 3),
)


def normal(random, shape, dtype):
    return random.standard_normal(shape, np.float32).astype(dtype)


def qkv(random, layout, q_lens, kv_lens, heads=2, kv_heads=None, head_dim=32, value_dim=None, dtype=np.float16):
    def tensor(lengths, heads, width):
        sizes = {"B": len(lengths), "S": lengths[0], "T": sum(lengths), "N": heads, "D": width, "H": heads * width}
        return normal(random, [sizes[axis] for axis in layout.removesuffix("_TND")], dtype)

    kv_heads = kv_heads or heads
    return (
        tensor(q_lens, heads, head_dim),
        tensor(kv_lens, kv_heads, head_dim),
        tensor(kv_lens, kv_heads, value_dim or head_dim),
    )


def check(family, tile=None, **arguments):
    """Returns the last launch."""
    with npusim.Device() as device:
        results = run_family(family, arguments, tile)
    assert [str(finding) for run in device.runs for finding in run.findings if finding.severity != "note"] == []
    for name, comparison in reference.judge(reference.Case(family, arguments), results).items():
        assert comparison.passed, f"{name}: {comparison}"
    return device.runs[-1] if device.runs else None
