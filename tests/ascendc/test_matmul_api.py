"""The Matmul library in Ascend C, against NumPy. The inputs are small integers, so every sum is exact."""

import functools
from pathlib import Path

import numpy as np
import pytest
from cpp import compiled
from products import WORKSPACE, integers, product, tiling_of

import npusim
from npusim import ascendc
from npusim.asc.adv import TCubeTiling
from npusim.ascendc.toolchain import CompileError


@functools.cache
def kernels():
    return ascendc.load(Path(__file__).with_name("matmul_kernels.asc"))


def run(name, a, b, c, tiling, extra=None, blocks=1):
    words = np.array([*(getattr(tiling, field) for field in TCubeTiling.struct_fields), 0], np.int32)
    extra = np.zeros(4096, np.float32) if extra is None else extra
    return getattr(kernels(), name)[blocks](a, b, c, extra, WORKSPACE, words)


def result(name, a, b, shape, tiling, extra=None, dtype=np.float32):
    c = np.zeros(shape, dtype)
    findings = [found for found in run(name, a, b, c, tiling, extra).findings if found.severity != "note"]
    assert not findings, "\n".join(map(str, findings))
    return c


@pytest.mark.parametrize("name", ["norm", "mdl", "staggered", "constant", "tile_by_tile"])
def test_on_the_cube_core_alone(name):
    a, b = integers(64, 128), integers(128, 96)
    np.testing.assert_array_equal(result(name, a, b, (64, 96), tiling_of(64, 96, 128)), product(a, b))


def test_the_outer_product_gives_two_tiles_at_a_time():
    a, b, turns = integers(64, 64), integers(64, 96), np.zeros(16, np.int32)
    assert (result("in_pairs", a, b, (64, 96), tiling_of(64, 96, 64, step_n=2), turns) == product(a, b)).all()
    assert turns[0] == 4


@pytest.mark.parametrize(("name", "keep"), [("upper", np.triu), ("lower", np.tril)])
def test_a_triangle_of_tiles(name, keep):
    a, b, tiles = integers(96, 32), integers(32, 96), np.kron(keep(np.ones((3, 3))), np.ones((32, 32)))
    assert (result(name, a, b, (96, 96), tiling_of(96, 96, 32)) == product(a, b) * tiles).all()


def test_aligned_rows_end_in_zeros():
    a, b = integers(20, 32), integers(32, 43)
    assert (result("aligned", a, b, (20, 48), tiling_of(20, 43, 32)) == np.pad(product(a, b), ((0, 0), (0, 5)))).all()


def test_a_scalar_sums_the_rows_of_b():
    b = integers(70, 40)
    assert (result("summed", integers(16), b, (1, 40), tiling_of(1, 40, 70)) == 2 * b.sum(0)).all()


@pytest.mark.parametrize("name", ["nibbles", "nibbles_turned"])
def test_int4(name):
    def packed(x):
        return (x[:, ::2] & 15 | x[:, 1::2] << 4).astype(np.int8, order="C")

    a, b = integers(40, 200, dtype=np.int8), integers(200, 150, dtype=np.int8)
    stored, bias = (packed(a), packed(b.T if name == "nibbles_turned" else b)), np.arange(150, dtype=np.int32)
    c = result(name, *stored, (40, 150), tiling_of(40, 150, 200, (32, 64, 128), is_bias=1), bias, np.int32)
    np.testing.assert_array_equal(c, product(a, b) + bias * (name == "nibbles"))


def test_a_scale_for_each_column():
    a, b, scales = (
        integers(32, 64, dtype=np.int8),
        integers(64, 48, dtype=np.int8),
        np.float32(2) ** -(np.arange(48) % 3),
    )
    words = scales.astype(np.float32).view(np.uint32).astype(np.uint64)
    assert (result("scaled", a, b, (32, 48), tiling_of(32, 48, 64), words, np.float16) == product(a, b) * scales).all()


def test_a_sparse_b():
    """Of each four elements along K, the first index picks one of the first three, and the second of the last three."""
    a, kept, dense = integers(40, 256, dtype=np.int8), integers(48, 64, 2, dtype=np.int8), np.zeros((48, 64, 4))
    indices = np.sort(np.random.default_rng(0).integers(0, 3, (48, 64, 2)))
    np.put_along_axis(dense, indices + np.array([0, 1]), kept, 2)
    packed = (indices.reshape(48, 32, 4) << np.array([0, 2, 4, 6])).sum(2).astype(np.uint8)
    table = np.ascontiguousarray(packed.reshape(48, 4, 8).swapaxes(0, 1))
    tiling = tiling_of(40, 48, 256, (32, 32, 64), step_k_b=2, depth_b1=4, is_bias=1)
    table = np.concatenate([table.ravel(), (bias := np.arange(48, dtype=np.int32)).view(np.uint8)])
    c = result("sparse", a, kept, (40, 48), tiling, table, np.int32)
    np.testing.assert_array_equal(c, product(a, dense.reshape(48, 256).T) + bias)


def test_a_batch_takes_its_counts_from_the_tiling():
    a, b = integers(4, 20, 40), integers(2, 40, 24)
    c = result("plain_batch", a, b, (4, 20, 24), tiling_of(20, 24, 40, a_layout_info_b=4, b_layout_info_b=2))
    np.testing.assert_array_equal(c, product(a, b.repeat(2, 0)))


def test_a_batch_of_heads():
    a, b = integers(2, 16, 3, 32), integers(2, 48, 3, 32)
    layouts = {"a": (2, 16, 1, 3, 32), "b": (2, 48, 1, 3, 32), "c": (2, 16, 1, 3, 48)}
    names = [name for name in TCubeTiling.struct_fields if "layout" in name]
    tiling = tiling_of(16, 48, 32, **dict(zip(names, sum(layouts.values(), ()), strict=True)))
    expected = product(a.swapaxes(1, 2), b.transpose(0, 2, 3, 1))
    np.testing.assert_array_equal(result("heads", a, b, expected.shape, tiling), expected)


def test_sums_in_the_authors_own_l0c():
    a, b = integers(32, 64), integers(64, 64)
    assert (result("own_l0c", a, b, (32, 64), tiling_of(32, 64, 64)) == product(a, b)).all()


def test_objects_must_end_before_the_next_one_starts():
    (finding,) = run(
        "no_end", integers(32, 32), integers(32, 32), np.zeros((32, 32), np.float32), tiling_of(32, 32, 32)
    ).findings
    assert "End" in finding.fix and finding.file.endswith("kernels.asc")


@pytest.mark.parametrize("name", ["halves", "ahead", "from_l1"])
def test_each_vector_core_has_half_the_rows(name):
    a, b, extra = integers(64, 64), integers(64, 64)[::-1].copy(), np.full(4096, 3, np.float32)
    c = result(name, a, b, (64, 64), tiling_of(32, 64, 64, is_bias=1), extra)
    np.testing.assert_array_equal(c, product(a, b) + 3 * (name == "halves"))


def test_a_shared_factor_comes_to_l1_once():
    a, b, tiling, copies = (
        integers(64, 64),
        integers(64, 64)[::-1].copy(),
        tiling_of(32, 64, 64, step_n=2, depth_b1=4),
        [],
    )
    for name in ("shared_b", "unshared_b"):
        copies.append(run(name, a, b, c := np.zeros((64, 64), np.float32), tiling).instructions["MTE2"])
        assert (c == product(a, b)).all()
    assert copies[1] - copies[0] == 4
    with pytest.raises(npusim.KernelError, match="must be in L1 whole"):
        run("shared_b", a, b, c, tiling_of(32, 64, 64, step_n=2, depth_b1=3))


def test_a_shared_factor_comes_again_once_another_object_has_used_l1():
    a, b = integers(64, 64), integers(64, 64)[::-1].copy()
    tiling = tiling_of(32, 64, 64, step_n=2, step_k_b=2, depth_b1=4)
    np.testing.assert_array_equal(result("shared_in_turns", a, b, (64, 64), tiling), product(a, b))


@pytest.mark.parametrize("name", ["together", "dual_master"])
def test_one_product_for_both_vector_cores(name):
    a, b, c = integers(32, 32), integers(32, 64), np.zeros((32, 64), np.float32)
    done = run(name, a, b, c, tiling_of(32, 64, 32))
    assert not done.findings and done.instructions["M"] == 2 and (c == product(a, b)).all()


@pytest.mark.parametrize(("name", "rows"), [("called_back", 64), ("called_back_mixed", 32)])
def test_callbacks_take_the_place_of_the_copies(name, rows):
    a, b = integers(64, 128), integers(64, 64)
    c = result(name, a, b, (64, 64), tiling_of(rows, 64, 64))
    np.testing.assert_array_equal(c, np.maximum(product(a[:, :64], b), 0))


def test_a_fault_in_a_callback_is_blamed_on_its_line():
    with pytest.raises(npusim.KernelError, match=r"DataCopy\(dst.ReinterpretCast") as caught:
        result("called_back_mixed", integers(40, 128), integers(64, 64), (64, 64), tiling_of(32, 64, 64))
    assert caught.value.findings[0].kind == "global-overrun"


def test_a_policy_that_replaces_a_module_does_not_compile():
    with pytest.raises(CompileError, match="MatmulPolicy that replaces CopyCubeInB"):
        compiled(r"""
            #include "lib/matmul_intf.h"
            template <const auto& config, class... Types> struct Mine : Impl::Detail::MatmulPolicy<config, Types...> {
                using CopyCubeInB = int;
            };
            using H = MatmulType<TPosition::GM, CubeFormat::ND, half>;
            __global__ __cube__ void kernel() { MatmulImpl<H, H, H, H, CFG_NORM, MatmulCallBackFunc<>, Mine>().End(); }
        """)
