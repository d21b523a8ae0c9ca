"""The tilers keep to what they are told, and their tiles fit the chip."""

import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import npusim
from npusim.asc.adv import TCubeTiling
from npusim.asc.lib import host

GM, ND, HALF = host.TPosition.GM, host.CubeFormat.ND, host.DataType.DT_FLOAT16


def tiler(kind=host.MatmulApiTiling, shape=(1000, 640, 512)):
    made = kind(host.PlatformAscendCManager.get_instance("Ascend910B2"))
    assert made.set_a_type(GM, ND, HALF) == made.set_b_type(GM, ND, HALF) == made.set_shape(*shape) == 0
    assert made.set_c_type(GM, ND, host.DataType.DT_FLOAT) == made.set_bias_type(GM, ND, host.DataType.DT_FLOAT) == 0
    return made


def cut(made):
    tiling = TCubeTiling()
    assert made.get_tiling(tiling) == 0
    return tiling


def test_tiles_fit_l0():
    made = tiler()
    tiling = cut(made)
    m, n, k = tiling.base_m, tiling.base_n, tiling.base_k
    assert (made.get_base_m(), made.get_base_n(), made.get_base_k()) == (m, n, k) and m % 16 == n % 16 == k % 16 == 0
    assert 2 * m * k * tiling.db_l0a <= 65536 >= 2 * n * k * tiling.db_l0b and 4 * m * n * tiling.db_l0c <= 131072


def test_fixed_and_bounded_tiles():
    made = tiler()
    assert made.set_fix_split(48, -1, -1) == made.set_split_range(-1, 64, 32, -1, 32, -1) == 0
    tiling = cut(made)
    assert tiling.base_m == 48 and 32 <= tiling.base_n <= 64 and tiling.base_k <= 32


def test_tiles_keep_to_the_space_given():
    made = tiler()
    assert made.set_buffer_space(65536, 16384) == 0
    tiling = cut(made)
    in_l1 = 2 * tiling.base_k * (tiling.depth_a1 * tiling.base_m + tiling.depth_b1 * tiling.base_n)
    assert in_l1 <= 65536 and 4 * tiling.base_m * tiling.base_n <= 16384


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("set_fix_split", (40,)),
        ("set_buffer_space", (1 << 20,)),
        ("set_mad_type", (host.MatrixMadType.MXMODE,)),
        ("set_batch_num", (0,)),
        ("set_batch_info_for_normal", (0, 1, 16, 16, 16)),
    ],
)
def test_a_refusal_returns_minus_one_and_says_why(name, arguments):
    with pytest.warns(UserWarning, match="returns -1"):
        assert getattr(tiler(), name)(*arguments) == -1


def test_settings_reach_the_tiling():
    made = tiler()
    before = cut(made)
    assert made.set_dequant_type(host.DequantType.TENSOR) == made.set_double_buffer(True, True, True, True) == 0
    assert made.enable_bias(True) == made.set_sparse(False) == 0
    made.set_matmul_config_params(host.MatmulConfigParams(traverse=host.MatrixTraverse.FIRSTN))
    after = cut(made)
    assert (before.is_bias, before.iterate_order, after.is_bias, after.iterate_order) == (0, 0, 1, 1)
    assert made.set_traverse(host.MatrixTraverse.FIRSTM) == cut(made).iterate_order == 0


def test_a_batch_of_plain_matrices():
    made = tiler(host.BatchMatmulTiling, (32, 48, 64))
    assert made.set_batch_info_for_normal(6, 2, 32, 48, 64) == made.set_batch_num(6) == 0
    t = cut(made)
    assert (t.a_layout_info_b, t.b_layout_info_b, t.c_layout_info_b, t.batch_num) == (6, 2, 6, 6)
    assert (t.a_layout_info_s, t.a_layout_info_d, t.b_layout_info_s, t.c_layout_info_s2) == (32, 64, 48, 48)
    assert made.get_core_num() == (1, 1, 1, 1, 1)


def test_the_cores_parts_cover_the_product():
    made = tiler(host.MultiCoreMatmulTiling)
    assert made.set_dim(8) == made.set_align_split(64, 128, -1) == made.set_single_range(max_m=256) == 0
    tiling = cut(made)
    (m, n, k), (cores, along_m, along_n) = made.get_single_shape(), made.get_core_num()
    assert m % 64 == n % 128 == 0 and m <= 256 and k == 512
    assert along_m * m >= 1000 and along_n * n >= 640 and along_m * along_n == cores == tiling.used_core_num <= 8


@pytest.mark.parametrize("allowed", [False, True])
def test_k_is_cut_between_cores_only_if_allowed(allowed):
    made = tiler(host.MultiCoreMatmulTiling, (16, 16, 8192))
    made.set_dim(8)
    made.enable_multi_core_split_k(allowed)
    assert (cut(made).single_core_k < 8192) == allowed


def test_a_fixed_part_for_each_core():
    with npusim.Device("910B4"):
        made = host.MultiCoreMatmulTiling(host.get_ascendc_platform())
    assert made.set_shape(256, 256, 64) == made.set_dim(4) == made.set_single_shape(128, 128, -1) == 0
    assert cut(made).used_core_num == 4 and made.get_single_shape() == (128, 128, 64)


def test_a_fixed_tile_may_not_exceed_a_cores_part():
    made = tiler(shape=(12, 64, 64))
    assert made.set_fix_split(16, 64) == 0 and cut(made).base_m == 16
    with pytest.warns(UserWarning, match="has only 12"):
        assert made.set_fix_split(32) == 0 and made.get_tiling(TCubeTiling()) == -1


SIZES = st.one_of(st.integers(1, 300), st.integers(1, 40_000))
BASES = st.sampled_from([-1, -1, -1, 16, 48, 128, 256, 512])


@settings(max_examples=400)
@given(
    shape=st.tuples(SIZES, SIZES, SIZES),
    factor=st.sampled_from([("DT_FLOAT", 32), ("DT_FLOAT16", 16), ("DT_INT8", 8), ("DT_INT4", 4)]),
    cores=st.sampled_from([1, 2, 7, 24, 48]),
    flags=st.tuples(*[st.booleans()] * 3),
    fixed=st.tuples(BASES, BASES),
    l1=st.sampled_from([512 << 10, 512 << 10, 100_000, 9000]),
)
def test_a_tiling_keeps_to_every_rule_of_the_manual(shape, factor, cores, flags, fixed, l1):
    (name, bits), (bias, scales, split_k), t = factor, flags, TCubeTiling()
    made = tiler(host.MultiCoreMatmulTiling, shape)
    made.set_a_type(GM, ND, host.DataType[name])
    made.enable_multi_core_split_k(split_k and cores < 24)
    assert made.set_dim(cores) == made.enable_bias(bias) == made.set_fix_split(*fixed) == made.set_buffer_space(l1) == 0
    made.set_dequant_type(host.DequantType(scales))
    with warnings.catch_warnings(action="ignore"):
        if made.get_tiling(t) == -1:
            assert fixed != (-1, -1)
            return
    singles, c0 = (t.single_core_m, t.single_core_n, t.single_core_k), 256 // bits
    parts = [-(-size // single) for size, single in zip(shape, singles, strict=True)]
    assert parts[0] * parts[1] * parts[2] == t.used_core_num <= cores
    assert t.base_m % 16 == t.base_n % 16 == t.base_k % max(16, c0) == 0
    assert all(size in (-1, base) for size, base in zip(fixed, (t.base_m, t.base_n), strict=True))
    a, b = (-(-base // c0) * c0 * t.base_k * bits // 8 for base in (t.base_m, t.base_n))
    assert a * t.db_l0a <= 65536 >= b * t.db_l0b and 4 * t.base_m * t.base_n * t.db_l0c <= 131072
    assert a * t.depth_a1 + b * t.depth_b1 + t.base_n * (4 * bias + 8 * scales) <= l1 and 4 * t.base_n * bias <= 1024
    k_tiles = -(-t.single_core_k // t.base_k)
    for depth, step, step_k in ((t.depth_a1, t.step_m, t.step_k_a), (t.depth_b1, t.step_n, t.step_k_b)):
        assert depth / (step * step_k) in (1, 2) and (step == 1 or step_k >= k_tiles)
    few, many = sorted(-(-k_tiles // step) for step in (t.step_k_a, t.step_k_b))
    assert many % few == 0
