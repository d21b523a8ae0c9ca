"""Mmad with 4:2 sparsity, and its load."""

import numpy as np
import pytest
from oracle.cube import zn, zz
from rig import Rig, seeds

import npusim
from npusim import asc, viz
from npusim.asc.runtime.config import KernelType

P, E = asc.TPosition, asc.HardEvent
# The manual's pairs of indices, and which of four elements each takes.
TAKEN = {(2, 2): (2, 3), (1, 2): (1, 3), (0, 2): (0, 3), (1, 1): (1, 2), (0, 1): (0, 2), (0, 0): (0, 1), (2, 0): (2, 1)}


def packed(indices):
    return (np.reshape(indices, (-1, 4)) << np.arange(0, 8, 2)).sum(1).astype(np.uint8)


def sparse_product(m, n, k, seed=0):
    """A, B packed, its indices, and the product with the whole B."""
    random = np.random.default_rng(seed)
    a, weights = random.integers(-128, 128, (m, k)), random.integers(-128, 128, (k // 2, n))
    choice, b = random.integers(0, len(TAKEN), (k // 4, n)), np.zeros((k, n), int)
    indices, taken = (np.array(list(part))[choice].transpose(0, 2, 1) for part in (TAKEN, TAKEN.values()))
    b[(taken + 4 * np.arange(k // 4)[:, None, None]).reshape(-1, n), np.arange(n)] = weights
    in_zz, in_zn = (
        np.argsort(zz(*np.indices(a.shape), k, 32).ravel()),
        np.argsort(zn(*np.indices(weights.shape), n, 32).ravel()),
    )
    return a.ravel()[in_zz].astype(np.int8), weights.ravel()[in_zn].astype(np.int8), indices.ravel()[in_zn], a @ b


@asc.jit
def multiply(a, b, indices, c, m: asc.ConstExpr, n: asc.ConstExpr, k: asc.ConstExpr, fault: asc.ConstExpr):
    a_gm, b_gm, indices_gm, c_gm = asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor()
    a_gm.set_global_buffer(a)
    b_gm.set_global_buffer(b)
    indices_gm.set_global_buffer(indices)
    c_gm.set_global_buffer(c)
    b1, indices1 = asc.LocalTensor(asc.int8, P.B1, 0, k * n // 2), asc.LocalTensor(asc.uint8, P.B1, 65536, k * n // 8)
    a2, b2 = asc.LocalTensor(asc.int8, P.A2, 0, m * k), asc.LocalTensor(asc.int8, P.B2, 1024, k * n // 2)
    c0 = asc.LocalTensor(asc.int32, P.CO1, 0, m * n)
    asc.load_data(a2, a_gm, asc.LoadData2DParams(0, m * k // 512, 1, 0, 0, False, 0))
    asc.data_copy(b1, b_gm, k * n // 2)
    if fault != "indices come late":
        asc.data_copy(indices1, indices_gm, k * n // 8)
    asc.set_flag(E.MTE2_MTE1, 0)
    if fault == "indices come late":
        asc.data_copy(indices1, indices_gm, k * n // 8)
    asc.wait_flag(E.MTE2_MTE1, 0)
    if fault == "dense load":
        asc.load_data(b2, b1, asc.LoadData2DParams(0, k * n // 1024, 1, 0, 0, False, 0))
    else:
        asc.load_data_with_sparse(b2, b1, indices1, asc.LoadData2DParams(0, k * n // 1024, 0, 0, 0, False, 0))
    asc.set_flag(E.MTE1_M, 0)
    asc.wait_flag(E.MTE1_M, 0)
    asc.mmad_with_sparse(c0, a2, b2, asc.MmadParams(m, n, k))
    asc.set_flag(E.M_FIX, 0)
    asc.wait_flag(E.M_FIX, 0)
    asc.fixpipe(c_gm, c0, asc.FixpipeParamsV220(n, m, m, n))


def launch(m, n, k, fault="", **options):
    a, b, indices, expected = sparse_product(m, n, k)
    indices[5] = 3 if fault == "index 3" else indices[5]
    c = np.zeros((m, n), np.int32)
    with npusim.Device(keep_going=True, ignore=["portability"], **options):
        run = multiply[1](a, b, packed(indices), npusim.output(c), m, n, k, fault, kernel_type=KernelType.AIC_ONLY)
    return run, c, expected


@pytest.mark.parametrize("shape", [(16, 16, 64), (32, 48, 192)])
def test_a_sparse_product_is_that_with_the_whole_matrix(shape):
    run, c, expected = launch(*shape)
    assert run.findings == [] and (c == expected).all()
    assert run.time_us == launch(*shape, values=False)[0].time_us > 0


def test_a_saved_sparse_product_replays(tmp_path):
    run = launch(16, 16, 64, "index 3", streams=tmp_path)[0]
    with npusim.Device(keep_going=True):
        again = npusim.run_stream(run.stream_file)
    assert again.time_us == run.time_us and str(again.errors[0]) == str(run.errors[0])


def test_occupancy_counts_the_packed_matrix():
    run = launch(32, 48, 192)[0]
    assert viz.occupancy(run, "L0B").live.max() == run.peak_bytes["L0B"] == 48 * 192 // 2
    assert "INDEX" not in run.peak_bytes and viz.plot(run)


@pytest.mark.parametrize(
    ("fault", "kind", "words"),
    [
        ("dense load", "undefined", "load all of B with"),
        ("index 3", "undefined", "an index is 3"),
        ("indices come late", "race", "indices1"),
    ],
)
def test_faults_in_the_indices_are_found(fault, kind, words):
    (error,) = launch(16, 16, 64, fault)[0].errors
    assert error.kind == kind and words in str(error)


@seeds(6)
def test_sparse_calls_agree_with_the_oracle(seed):
    rig = Rig(seed)
    m, n, k = rig.between(2, 40), rig.between(1, 40), rig.pick(64, 128)
    indices = rig.random.choice(4, 8192, p=[0.33, 0.33, 0.335, 0.005] if seed % 3 == 0 else [0.3, 0.3, 0.4, 0])
    right, load = rig.tensor("int8", 8192, "L0B")[512 * seed :], asc.LoadData2DParams(seed, -(-n // 16) * k // 64, 7)
    rig.load_data_with_sparse(right, rig.tensor("int8", 8192, "L1"), rig.tensor("uint8", packed(indices), "L1"), load)
    params = asc.MmadParams(m, n, k, cmatrix_init_val=seed % 2 == 0)
    rig.mmad_with_sparse(rig.tensor("int32", 9216, "L0C"), rig.tensor("int8", 6144, "L0A"), right, params)
    rig.check()


@pytest.mark.parametrize(
    ("dtype", "params", "kind"),
    [
        ("float16", asc.MmadParams(16, 16, 64), "type"),
        ("int8", asc.MmadParams(1, 16, 64), "argument"),
        ("int8", asc.MmadParams(16, 16, 32), "argument"),
        ("int8", asc.MmadParams(16, 16, 64, cmatrix_source=True, cmatrix_init_val=False), "argument"),
        ("int8", asc.MmadParams(16, 0, 32), None),
    ],
)
def test_sparse_products_that_are_refused_or_do_nothing(dtype, params, kind):
    rig = Rig()
    rig.mmad_with_sparse(
        rig.tensor("int32", 1024, "L0C"), rig.tensor(dtype, 2048, "L0A"), rig.tensor(dtype, 1024, "L0B"), params
    )
    outcome = rig.run()
    assert outcome.findings == [(kind, "error")] * bool(kind) and not outcome.run.instructions.get("M")
