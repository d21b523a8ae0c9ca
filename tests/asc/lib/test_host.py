"""The tilers keep to what they are told, and their tiles fit the chip."""

import pytest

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
