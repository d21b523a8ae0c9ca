"""Runs one Matmul on small integers, so that every sum is exact."""

import ml_dtypes
import numpy as np

import npusim
from npusim import asc
from npusim.asc.adv import Matmul, MatmulConfig, MatmulType, TCubeTiling

GM, UB, ND, NZ = asc.TPosition.GM, asc.TPosition.VECCALC, asc.CubeFormat.ND, asc.CubeFormat.NZ
SUMS = {np.float16: np.float32, ml_dtypes.bfloat16: np.float32, np.float32: np.float32, np.int8: np.int32}
MDL = {"do_norm": False, "do_multi_data_load": True}
WORKSPACE = np.zeros(16 << 20, np.uint8)


def integers(*shape, dtype=np.float16):
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(dtype)


def product(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


def tiling_of(m, n, k, base=(32, 32, 32), **others):
    sizes = {"m": m, "n": n, "k_a": k, "k_b": k, "single_core_m": m, "single_core_n": n, "single_core_k": k}
    sizes |= dict.fromkeys(("depth_a1", "depth_b1", "step_m", "step_n", "step_k_a", "step_k_b"), 1)
    return TCubeTiling(**sizes | dict(zip(("base_m", "base_n", "base_k"), base, strict=True)) | others)


def tensor(address):
    bound = asc.GlobalTensor()
    bound.set_global_buffer(address)
    return bound


def local(pipe, dtype, count):
    buffer = asc.TBuf()
    pipe.init_buffer(buffer, count * dtype.sizeof())
    return buffer.get(dtype)


def store(dst, src, count):
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(dst, src, count)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)


@asc.jit
def kernel(a, b, c, extra, workspace, tiling, body: asc.ConstExpr, types: asc.ConstExpr, config: asc.ConstExpr):
    pipe = asc.TPipe()
    kinds = [
        MatmulType(**{"position": GM, "format": ND, "dtype": address.dtype} | types.get(name, {}))
        for name, address in zip("abc", (a, b, c), strict=True)
    ]
    matmul = Matmul(*kinds, matmul_config=config)
    asc.adv.register_matmul(pipe, workspace, matmul, tiling)
    if asc.get_block_idx() == 0:
        matmul.again = lambda: (
            matmul.set_tensor_a(tensor(a), kinds[0].is_trans),
            matmul.set_tensor_b(tensor(b), kinds[1].is_trans),
        )
        matmul.again()
        body(matmul, tensor(c), tensor(extra), pipe)
        matmul.end()


def launch(body, a, b, c, tiling, extra=None, types=None, config=None, cube_only=False):
    """`body(matmul, c, extra, pipe)` runs on one core, with A and B set. `matmul.again()` sets them again."""
    extra = np.zeros(8, np.float32) if extra is None else extra
    with npusim.Device(ignore=["portability"]):
        run = kernel[1](a, b, c, extra, WORKSPACE, tiling, body, types or {}, config, matmul_cube_only=cube_only)
    assert not run.findings, "\n".join(map(str, run.findings))
    return c


def all_at_once(matmul, c, extra, pipe):
    matmul.iterate_all(c)


def with_bias(matmul, c, bias, pipe):
    matmul.set_bias(bias)
    matmul.iterate_all(c)


def run_of(tiling, body=all_at_once, cube_only=True, types=None, **config):
    """The Run of a float16 product of the tiling's sizes. If it has no findings, its result must be right."""
    a, b, c = integers(tiling.m, tiling.k_a), integers(tiling.k_b, tiling.n), np.zeros((tiling.m, tiling.n), np.float32)
    arguments = a, b, c, np.zeros(tiling.n, np.float32), WORKSPACE, tiling, body, types or {}, MatmulConfig(**config)
    with npusim.Device(ignore=["portability"], keep_going=True):
        run = kernel[1](*arguments, matmul_cube_only=cube_only)
    assert run.findings or (c == product(a, b)).all()
    return run
