"""The layout and size of the cube unit's tiles, and stores from L0C that nothing orders."""

import numpy as np
import pytest
from cube_steps import cube, fill_l1, operands, to_l0a, to_l0b, to_l1
from twins import ALL, FIXED, POS, assert_twins, f16, f32, findings, gm, noise, zeros

from npusim import asc

CONST = asc.ConstExpr


def finish(z, left, right, m, k, n, rows):
    total = asc.LocalTensor(f32, POS.CO1, 0, 32 * n)
    asc.pipe_barrier(ALL)
    asc.mmad(total, left, right, asc.MmadParams(m, n, k))  # product
    asc.pipe_barrier(ALL)
    asc.fixpipe(gm(z), total, asc.FixpipeParamsV220(n, rows, (m + 15) // 16 * 16, n))


def assert_product(z, a, b):
    np.testing.assert_allclose(z, (a.astype(np.float32) @ b.astype(np.float32)).ravel(), rtol=1e-5)


@pytest.mark.parametrize("load", ["run", "strided", "window"])
def test_one_row_in_fractals_needs_an_m_of_16(load):
    @cube
    def k(a, b, z, load: CONST[str], fixed: FIXED):
        pitch = 32 if load == "strided" else 16
        tile, left = asc.LocalTensor(f16, POS.A1, 0, pitch * 32), asc.LocalTensor(f16, POS.A2, 0, 512)
        asc.init_const_value(tile, asc.InitConstValueParams(1, 2 * pitch, 0, 0.0))
        asc.pipe_barrier(ALL)
        fill_l1(tile, gm(a), 1, 32, pitch)
        if load == "window":
            asc.load_data(left, tile, asc.LoadData3DParamsV2((0, 0, 0, 0), 1, 16, 32, 32, 16))
        else:
            asc.load_data(left, tile, asc.LoadData2DParams(0, 2, pitch // 16))
        right = asc.LocalTensor(f16, POS.B2, 0, 512)
        to_l0b(right, to_l1(gm(b), 1 << 17, 32, 16), 32, 16)
        finish(z, left, right, 16 if fixed else 1, 32, 16, 1)

    a, b, z = noise(32, np.float16), noise(512, np.float16), zeros(16)
    assert_twins(k, "fractal", a, b, z, load, mark="# product", says=("m = 1", "set m to 16"))
    assert_product(z, a, b.reshape(32, 16))


def test_a_right_factor_joined_from_two_copies_needs_one_pitch():
    @cube
    def k(a, b, z, fixed: FIXED):
        left, right = asc.LocalTensor(f16, POS.A2, 0, 512), asc.LocalTensor(f16, POS.B2, 0, 1024)
        to_l0a(left, to_l1(gm(a), 1 << 17, 16, 32), 16, 32)
        tile = asc.LocalTensor(f16, POS.B1, 0, 1024)
        fill_l1(tile, gm(b), 16, 32, 32 if fixed else 16)
        fill_l1(tile[256 if fixed else 512 :], gm(b)[512:], 16, 32, 32 if fixed else 16)
        asc.load_data(right, tile, asc.LoadData2DParams(0, 4, 1))
        finish(z, left, right, 16, 32, 32, 16)

    a, b, z = noise(512, np.float16), noise(1024, np.float16), zeros(512)
    assert_twins(k, "fractal", a, b, z, mark="# product", says=("pitch of 16 rows", "dst_nz_c0_stride of 32"))
    assert_product(z, a.reshape(16, 32), b.reshape(32, 32).T)


def test_a_left_factor_of_several_fractals_each_way_is_not_loaded_in_one_run():
    @cube
    def k(a, b, z, fixed: FIXED):
        left, right = operands(gm(a), gm(b), 32, 32, 16)
        if not fixed:
            asc.load_data(left, to_l1(gm(a), 1 << 18, 32, 32), asc.LoadData2DParams(0, 4, 1))
        finish(z, left, right, 32, 32, 16, 32)

    arguments = noise(1024, np.float16), noise(512, np.float16), zeros(512)
    assert_twins(k, "fractal", *arguments, mark="# product", says="src_stride of 2")


def test_two_copies_from_l0c_to_the_same_bytes_need_a_barrier():
    @cube
    def k(a, b, z, fixed: FIXED):
        left, right = operands(gm(a), gm(b), 16, 16, 32)
        total = asc.LocalTensor(f32, POS.CO1, 0, 512)
        asc.mmad(total, left, right, asc.MmadParams(16, 32, 16))
        asc.pipe_barrier(ALL)
        asc.data_copy(gm(z), total, asc.DataCopyCO12DstParams(16, 16, 32, 16))  # also
        if fixed:
            asc.pipe_barrier(asc.PipeID.PIPE_FIX)
        asc.data_copy(gm(z), total[256:], asc.DataCopyCO12DstParams(16, 16, 32, 16))  # fault

    assert_twins(k, "race", noise(256, np.float16), noise(512, np.float16), zeros(256))


@pytest.mark.parametrize(("neighbour", "severities"), [("none", ["warning"]), ("before", ["error"])])
def test_a_hand_placed_tile_that_is_too_small_fails_only_if_it_reaches_another(neighbour, severities):
    @cube
    def k(a, b, z, neighbour: CONST[str]):
        left, right = operands(gm(a), gm(b), 16, 16, 32)
        total = asc.LocalTensor(f32, POS.CO1, 0, 16 * 20)
        if neighbour == "before":
            asc.LocalTensor(f32, POS.CO1, 1536, 128)
        asc.mmad(total, left, right, asc.MmadParams(16, 20, 16))
        asc.pipe_barrier(ALL)
        asc.fixpipe(gm(z), total, asc.FixpipeParamsV220(16, 16, 16, 16))

    found = findings(k, noise(256, np.float16), noise(512, np.float16), zeros(256), neighbour)
    assert [(f.kind, f.severity) for f in found] == [("local-overrun", severity) for severity in severities]


def test_a_tile_that_is_placed_on_the_excess_later_turns_the_warning_into_an_error():
    @cube
    def k(a):
        tile, left = asc.LocalTensor(f16, POS.A1, 0, 256), asc.LocalTensor(f16, POS.A2, 0, 512)
        asc.data_copy(tile, gm(a), 512)
        asc.pipe_barrier(ALL)
        asc.data_copy(asc.LocalTensor(f16, POS.A1, 512, 256), gm(a), 256)
        asc.pipe_barrier(ALL)
        asc.load_data(left, tile, asc.LoadData2DParams(0, 2, 1))

    assert [f.severity for f in findings(k, noise(512, np.float16)) if "load_data" in f.source] == ["error"]
