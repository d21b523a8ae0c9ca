"""The C API's way through the cube unit, and so the intrinsics beneath it, against NumPy."""

import numpy as np
import pytest
from cpp import compiled

TEXT = """
#include "c_api/asc_simd.h"

enum Way { PLAIN, WINDOW, BIAS, FILLED, THROUGH_L1 };

// c = a @ b, all 16 x 32 or 32 x 16.
__global__ __mix__(1, 2) void product(__gm__ half* a, __gm__ half* b, __gm__ float* bias, __gm__ half* c, int way)
{
    auto a1 = (__cbuf__ half*)asc_get_phy_buf_addr(0), b1 = a1 + 512, c1 = a1 + 2048;
    auto a2 = (__ca__ half*)0;
    auto b2 = (__cb__ half*)0;
    auto sums = (__cc__ float*)0;
    asc_copy_gm2l1_nd2nz(a1, a, 1, 16, 32, 0, 32, 16, 1, 0);
    asc_copy_gm2l1((__cbuf__ void*)b1, (__gm__ void*)b, 2, 16, 0, 0);
    asc_copy_gm2l1_sync(c1, bias, 64);
    if (way == WINDOW) {
        asc_l13d_fmatrix_config map;
        map.l1_height = map.l1_width = 4;
        asc_set_l13d_fmatrix(map);
        asc_set_l13d_padding(half(0));
        asc_set_l13d_rpt(ASC_DEFAULT_LOAD3D_V2_CONFIG);
        asc_copy_l12l0a(a2, a1, 32, 16, 0, 0, 1, 1, 1, 1, 1, 1, false, false, false, false, 32);
    } else if (way == FILLED) {
        asc_fill_value_config two;
        two.repeat = 1;
        two.blk_num = 2;
        asc_fill_l0a(a2, 0x40004000u, two);
    } else {
        asc_copy_l12l0a(a2, a1, 0, 2, 1, 0);
    }
    asc_copy_l12bt(256, c1, 0, 1, 1, 0, 0);
    asc_copy_l12l0b_trans_sync(b2, b1, 0, 2, 1, 0, false, 0);
    if (way == BIAS) {
        mad(sums, a2, b2, 256, 16, 32, 16, 0, false, true, false);
        asc_sync();
    } else {
        asc_mmad_sync(sums, a2, b2, 16, 32, 16, 0, false, false, true);
    }
    if (way == THROUGH_L1) {
        asc_copy_l0c2l1_sync(c1, sums, 16, 16, 16, 16, 0, F322F16, 1, false, false);
        asc_copy_l12gm(c, c1, 1, 16, 0, 0);
    } else {
        asc_set_l0c_copy_params(1, 0, 0);
        asc_copy_l0c2gm(c, sums, 16, 16, 16, 16, 0, F322F16, 0, false, true);
    }
}

// c = a @ b.T, both 16 x 32, by one scale or by one for each column.
__global__ __cube__ void scaled(__gm__ int8_t* a, __gm__ int8_t* b, __gm__ uint64_t* words, __gm__ half* c, bool each)
{
    __ca__ int8_t a2[512];
    __cb__ int8_t b2[512];
    __cc__ int32_t sums[256];
    __cbuf__ uint64_t staged[16];
    asc_copy_gm2l0a(a2, a, 0, 1, 1, 0);
    asc_copy_gm2l0b(b2, b, 0, 1, 1, 0);
    asc_copy_gm2l1_sync(staged, words, 128);
    asc_copy_l12fb((__fbuf__ void*)256, staged, 1, 1, 0, 0);
    asc_mmad_sync(sums, a2, b2, 16, 32, 16, 0, 0, 0, false, false, false, true);
    asc_set_l0c2gm_config(0, 2, false);
    asc_set_l0c_copy_prequant(words[asc_get_l0c2gm_prequant()]);
    asc_copy_l0c2gm(c, sums, 16, 16, 16, 16, 0, each ? VDEQF16 : DEQF16, 0, false, false);
}
"""


def drawn(dtype, *shape):
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(dtype)


@pytest.mark.parametrize("way", range(5))
def test_a_product_by_each_way_in_and_out(way):
    a, b, bias, c = drawn("f2", 16, 32), drawn("f2", 32, 16), drawn("f4", 16), np.zeros((16, 16), "f2")
    assert not compiled(TEXT).product[1](a, b, bias, c, way).findings
    np.testing.assert_array_equal(c, [a @ b, a @ b, a @ b + bias, (0 * a + 2) @ b, np.maximum(a @ b, 0)][way])


@pytest.mark.parametrize("each", [False, True])
def test_scales_come_from_a_register_or_from_the_table(each):
    (a, b), scales, c = drawn("i1", 2, 16, 32), 2 ** np.arange(-8, 8, dtype="f4"), np.zeros((16, 16), "f2")
    assert not compiled(TEXT).scaled[1](a, b, scales.view("u4").astype("u8"), c, each).findings
    np.testing.assert_array_equal(c, a.astype(int) @ b.T * (scales if each else scales[2]))
