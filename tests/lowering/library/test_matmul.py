"""asc.adv.Matmul against NumPy. The inputs are small integers, so every sum is exact."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from products import (
    MDL,
    NZ,
    SUMS,
    UB,
    WORKSPACE,
    all_at_once,
    integers,
    kernel,
    launch,
    local,
    product,
    store,
    tiling_of,
    with_bias,
)

import npusim
from npusim import asc
from npusim.asc.adv import MatmulConfig, TCubeTiling
from npusim.asc.lib import host

Layout = asc.LayoutMode
both_modes = pytest.mark.parametrize("cube_only", [False, True])


def fractals(matrix, c0):
    return np.ascontiguousarray(matrix.reshape(len(matrix), -1, c0).transpose(1, 0, 2))


@settings(max_examples=120)
@given(
    sizes=st.tuples(*[st.sampled_from([1, 2, 8, 15, 16, 17, 24, 33, 40, 64, 97, 130])] * 3),
    base=st.tuples(*[st.sampled_from([16, 32, 48])] * 3),
    dtype=st.sampled_from(list(SUMS)),
    flags=st.tuples(*[st.booleans()] * 9),
    steps=st.tuples(*[st.integers(1, 3)] * 3, st.integers(1, 7)),
)
def test_any_shape_type_and_transposition(sizes, base, dtype, flags, steps):
    (m, n, k), (turn_a, turn_b, biased, cube_only, order, mdl, unit_flag, double, early) = sizes, flags
    a, b, bias = integers(m, k, dtype=dtype), integers(k, n, dtype=dtype), integers(n, dtype=SUMS[dtype])
    base, (step_m, step_n, step_k, depth) = (*base[:2], base[2] * (2 if dtype is np.int8 and turn_b else 1)), steps
    others = {"step_m": step_m, "step_n": step_n, "depth_a1": depth, "depth_b1": depth, "db_l0c": 1 + double}
    config = MatmulConfig(en_unit_flag=unit_flag, **MDL if mdl else {})
    if mdl:
        config.do_mte2_preload = (1 + order) * (early and double and step_k * base[2] >= k)
        step_m, step_n = (step_m, step_n) if step_k * base[2] >= k else (1, 1)
        others |= {"step_m": step_m, "step_n": step_n, "step_k_a": step_k, "step_k_b": step_k}
        others |= {"depth_a1": step_m * step_k << double, "depth_b1": step_n * step_k << double}
    tiling = tiling_of(m, n, k, base, is_bias=biased, iterate_order=order, **others)
    c = np.zeros((m, n), SUMS[dtype])
    stored = [np.ascontiguousarray(x.T if turned else x) for x, turned in ((a, turn_a), (b, turn_b))]
    types = {"a": {"is_trans": turn_a}, "b": {"is_trans": turn_b}}
    launch(with_bias if biased else all_at_once, *stored, npusim.output(c), tiling, bias, types, config, cube_only)
    np.testing.assert_array_equal(c, product(a, b) + bias * biased)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int8])
@pytest.mark.parametrize("turned", [False, True])
def test_fractal_operands_and_result(dtype, turned):
    a, b, c0 = integers(64, 96, dtype=dtype), integers(96, 160, dtype=dtype), 32 // np.dtype(dtype).itemsize
    types = {name: {"format": NZ, "is_trans": turned and name != "c"} for name in "abc"}
    stored = [fractals(x.T if turned else x, c0) for x in (a, b)]
    c = launch(all_at_once, *stored, np.zeros((10, 64, 16), SUMS[dtype]), tiling_of(64, 160, 96), types=types)
    np.testing.assert_array_equal(c, fractals(product(a, b), 16))


@pytest.mark.parametrize("base_n", [16, 48, 64])
def test_int8_tiles_that_start_inside_a_transposed_square(base_n):
    a, b = integers(32, 64, dtype=np.int8), integers(64, 192, dtype=np.int8)
    tiling = tiling_of(32, 192, 64, (32, base_n, 64), step_n=2, depth_b1=2)
    c = launch(all_at_once, a, b, np.zeros((32, 192), np.int32), tiling, config=MatmulConfig(**MDL))
    np.testing.assert_array_equal(c, product(a, b))


def test_half_result_and_half_bias():
    a, b, bias = integers(40, 24), integers(24, 50), integers(50)
    c = launch(with_bias, a, b, np.zeros((40, 50), np.float16), tiling_of(40, 50, 24, is_bias=1), bias)
    np.testing.assert_array_equal(c, product(a, b) + bias)


def tiles_of(c, order):
    tiles = c.reshape(len(c) // 32, 32, -1, 32).transpose(0, 2, 1, 3)
    return (tiles if order else tiles.transpose(1, 0, 2, 3)).ravel()


def tile_by_tile(matmul, c, extra, pipe):
    tile = local(pipe, asc.float32, 1024)
    for count in matmul.iterate():
        matmul.get_tensor_c(tile, en_sequential_write=True)
        store(c[count * 1024 :], tile, 1024)


def ahead_to_ub(matmul, c, extra, pipe):
    tile = local(pipe, asc.float32, 1024)
    matmul.set_workspace(extra)
    for count in matmul.iterate(sync=False):
        matmul.get_tensor_c(tile, sync=False)
        store(c[count * 1024 :], tile, 1024)


def ahead_in_two_steps(matmul, c, extra, pipe):
    tile = local(pipe, asc.float32, 1024)
    matmul.set_workspace(extra.get_phy_addr(), 20 * 1024)
    for count in matmul.iterate(sync=False):
        matmul.async_get_tensor_c(tile)
        matmul.wait_get_tensor_c()
        asc.adds(tile, tile, 0.0, 1024)
        store(c[count * 1024 :], tile, 1024)


def ahead_in_gm(matmul, c, extra, pipe):
    tile = local(pipe, asc.float32, 1024)
    matmul.set_workspace(extra)
    for count in matmul.iterate(sync=False):
        asc.data_copy(tile, matmul.get_tensor_c(sync=False), 1024)
        store(c[count * 1024 :], tile, 1024)


def all_in_sequence(matmul, c, extra, pipe):
    matmul.iterate_all(c, en_sequential_write=True)


@pytest.mark.parametrize("order", [0, 1])
@pytest.mark.parametrize("body", [tile_by_tile, ahead_to_ub, ahead_in_two_steps, ahead_in_gm, all_in_sequence])
def test_tiles_come_in_the_tilings_order(body, order):
    a, b = integers(128, 48), integers(48, 160)  # more tiles than a counter holds
    c, cache = np.zeros((2, 20 * 1024), np.float32)
    launch(body, a, b, c, tiling_of(128, 160, 48, iterate_order=order), cache, {"c": {"position": UB}})
    np.testing.assert_array_equal(c, tiles_of(product(a, b), order))


@both_modes
def test_tiles_go_to_their_place_in_gm(cube_only):
    def body(matmul, c, extra, pipe):
        for _ in matmul.iterate():
            matmul.get_tensor_c(c)

    a, b = integers(70, 40), integers(40, 50)
    c = launch(body, a, b, np.zeros((70, 50), np.float32), tiling_of(70, 50, 40), cube_only=cube_only)
    np.testing.assert_array_equal(c, product(a, b))


@both_modes
def test_partial_sums_and_atomics_add_up(cube_only):
    def body(matmul, c, extra, pipe):
        list(matmul.iterate())
        matmul.again()
        for _ in matmul.iterate(en_partial_sum=True):
            matmul.get_tensor_c(c)
        matmul.again()
        matmul.iterate_all(c, en_atomic=1, sync=False, wait_iterate_all=True)
        matmul.wait_iterate_all()

    a, b = integers(32, 70), integers(70, 32)
    c, config = np.zeros((32, 32), np.float32), MatmulConfig(en_unit_flag=False)
    launch(body, a, b, c, tiling_of(32, 32, 70), config=config, cube_only=cube_only)
    np.testing.assert_array_equal(c, 3 * product(a, b))


def test_operands_and_result_in_ub():
    def body(matmul, c, a, pipe):
        left, result = local(pipe, asc.float16, 48 * 32), local(pipe, asc.float32, 48 * 64)
        asc.data_copy(left, a, 48 * 32)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.muls(left, left, 2, 48 * 32)
        matmul.set_tensor_a(left)
        matmul.iterate_all(result)
        store(c, result, 48 * 64)

    a, b, types = integers(48, 32), integers(32, 64), {"a": {"position": UB}, "c": {"position": UB}}
    c = launch(body, a, b, np.zeros((48, 64), np.float32), tiling_of(48, 64, 32), a.copy(), types)
    np.testing.assert_array_equal(c, 2 * product(a, b))


def test_shapes_can_change_between_products():
    def body(matmul, c, extra, pipe):
        matmul.set_org_shape(40, 50, 60, 60, 20)
        matmul.again()
        matmul.set_single_shape(30, 20, 10)
        matmul.iterate_all(c)

    a, b = integers(40, 60), integers(60, 50)
    c = launch(body, a, b, np.zeros((30, 20), np.float32), tiling_of(32, 32, 32))
    np.testing.assert_array_equal(c, product(a[:30, :10], b[:10, :20]))


def test_a_factor_that_changes_in_gm_is_fetched_again():
    def body(matmul, c, a, pipe):
        ones = local(pipe, asc.float16, 1024)
        matmul.set_tensor_a(a)
        matmul.iterate_all(c)
        asc.duplicate(ones, 1, 1024)
        store(a, ones, 1024)
        matmul.set_tensor_a(a)
        matmul.iterate_all(c)

    a, b = integers(32, 32), integers(32, 32)
    c = launch(body, a, b, np.zeros((32, 32), np.float32), tiling_of(32, 32, 32), a.copy())
    np.testing.assert_array_equal(c, product(np.ones((32, 32)), b))


@pytest.mark.parametrize("per_column", [False, True])
@pytest.mark.parametrize(("dtype", "result"), [(np.int8, np.float16), (np.int8, np.int8), (np.float16, np.int8)])
def test_quantised_results(dtype, result, per_column):
    scales = (2.0 ** -(np.arange(70) % 3 * per_column + 1)).astype(np.float32)
    words = scales.view(np.uint32).astype(np.uint64) | np.uint64(1 << 46)

    def body(matmul, c, vector, pipe):
        matmul.set_quant_vector(vector) if per_column else matmul.set_quant_scalar(int(words[0]))
        matmul.iterate_all(c)

    a, b = integers(40, 50, dtype=dtype), integers(50, 70, dtype=dtype)
    c = launch(body, a, b, np.zeros((40, 70), result), tiling_of(40, 70, 50), words)
    scaled = product(a, b) * scales
    np.testing.assert_array_equal(c, np.clip(np.rint(scaled), -128, 127) if result is np.int8 else scaled)


AXES = {Layout.BSNGD: (0, 3, 1, 2, 4), Layout.SBNGD: (3, 0, 1, 2, 4), Layout.BNGS1S2: (0, 1, 2, 3, 4)}


def batched(layout, c_layout, a, b):
    """A and the transposed B are given as [B, N, G, S, D]."""
    m, n, k = a.shape[3], b.shape[3], a.shape[4]
    expected = product(a, b.swapaxes(3, 4))
    info = {}
    for name, axes, x in (("a", "bngsd", a), ("b", "bngsd", b), ("c", ("b", "n", "g", "s1", "s2"), expected)):
        info |= {f"{name}_layout_info_{axis}": size for axis, size in zip(axes, x.shape, strict=True)}
    types = {"a": {"layout": layout}, "b": {"layout": layout, "is_trans": True}, "c": {"layout": c_layout}}
    stored = [np.ascontiguousarray(x.transpose(AXES[layout])) for x in (a, b)]
    return stored, tiling_of(m, n, k, **info), types, expected.transpose(AXES[c_layout])


@pytest.mark.parametrize("c_layout", AXES)
@pytest.mark.parametrize("layout", AXES)
@pytest.mark.parametrize("groups_of_b", [1, 3])
def test_batches_in_every_layout(layout, c_layout, groups_of_b):
    def body(matmul, c, extra, pipe):
        matmul.set_workspace(c)
        matmul.iterate_n_batch(4, 3, groups_of_b, False)

    a, b = integers(2, 2, 3, 20, 40), integers(2, 2, groups_of_b, 48, 40)
    stored, tiling, types, expected = batched(layout, c_layout, a, b)
    config = asc.adv.get_normal_config(batch_loop=True)
    c = launch(body, *stored, np.zeros(expected.shape, np.float32), tiling, types=types, config=config)
    np.testing.assert_array_equal(c, expected)


@pytest.mark.parametrize(("batch", "side", "cut"), [(2, 48, False), (0, 48, True), (2, 512, True)])
def test_the_tiler_leaves_a_batch_of_small_products_whole(batch, side, cut):
    tiler, tiling = host.MultiCoreMatmulTiling(host.get_ascendc_platform()), TCubeTiling()
    tiler.set_dim(20)
    tiler.set_shape(side, side, 32)
    if batch:
        tiler.set_batch_num(batch)
    assert tiler.get_tiling(tiling) == 0
    assert (tiling.used_core_num > 1, tiling.single_core_m * tiling.single_core_n < side * side) == (cut, cut)


@pytest.mark.parametrize("c_layout", [Layout.BSNGD, Layout.BNGS1S2])
def test_asynchronous_batches_reach_ub(c_layout):
    def body(matmul, c, cache, pipe):
        batch = local(pipe, asc.float32, 3 * 16 * 32)
        matmul.set_workspace(cache)
        matmul.iterate_n_batch(2, 3, 3, False, sync=False)
        for i in range(2):
            matmul.get_batch_tensor_c(batch, 3, 3, sync=False)
            store(c[i * 3 * 16 * 32 :], batch, 3 * 16 * 32)

    stored, tiling, types, expected = batched(
        Layout.BSNGD, c_layout, integers(2, 1, 3, 16, 8), integers(2, 1, 3, 32, 8)
    )
    c, cache = np.zeros((2, *expected.shape), np.float32)
    launch(body, *stored, c, tiling, cache, types, asc.adv.get_normal_config(batch_loop=True))
    np.testing.assert_array_equal(c, expected)


@both_modes
def test_a_plain_batch_with_a_bias_each_and_one_b(cube_only):
    def body(matmul, c, bias, pipe):
        matmul.set_bias(bias)
        if cube_only:
            matmul.set_batch_num(4, 1)
            matmul.iterate_batch(c, en_partial_sum=False, en_atomic=0, en_sequential_write=False)
        else:
            matmul.iterate_batch(c, 4, 1, False)

    a, b, bias = integers(4, 20, 40), integers(1, 40, 24), integers(4, 1, 24, dtype=np.float32)
    c, types = np.zeros((4, 20, 24), np.float32), {name: {"layout": Layout.NORMAL} for name in "abc"}
    launch(body, a, b, c, tiling_of(20, 24, 40, is_bias=1), bias, types, cube_only=cube_only)
    np.testing.assert_array_equal(c, product(a, b) + bias)


def test_a_batch_of_fractal_results_has_no_rows_of_padding():
    def body(matmul, c, extra, pipe):
        matmul.iterate_batch(c, 3, 3, False)

    a, b = integers(3, 21, 40), integers(3, 40, 32)
    c, types = np.zeros((3, 2, 21, 16), np.float32), {name: {"layout": Layout.NORMAL} for name in "abc"}
    types["c"]["format"] = asc.CubeFormat.NZ
    launch(body, a, b, c, tiling_of(21, 32, 40), types=types)
    np.testing.assert_array_equal(c, product(a, b).reshape(3, 21, 2, 16).swapaxes(1, 2))


@pytest.mark.parametrize(("side", "severity"), [("a", "error"), ("b", "warning")])
def test_only_b_gets_by_with_a_transpose_that_its_type_lacks(side, severity):
    def body(matmul, c, extra, pipe):
        getattr(matmul, f"set_tensor_{side}")(extra, True)

    x, c = integers(32, 32), np.zeros((32, 32), np.float32)
    with npusim.Device(ignore=["portability"], keep_going=True):
        findings = kernel[1](x, x, c, x, WORKSPACE, tiling_of(32, 32, 32), body, {}, None).findings
    assert [(f.rule, f.severity) for f in findings] == [("argument.matmul-transpose", severity)]


def test_hf32_shortens_the_factors():
    def body(matmul, c, extra, pipe):
        matmul.set_hf32(True)
        matmul.iterate_all(c)
        matmul.set_hf32(False)

    a, b = np.full((16, 16), 1 + 2**-20, np.float32), np.eye(16, dtype=np.float32)
    assert (launch(body, a, b, np.zeros_like(a), tiling_of(16, 16, 16)) == 1).all()
    assert (launch(all_at_once, a, b, np.zeros_like(a), tiling_of(16, 16, 16)) == a).all()


def unwaited(matmul, c, extra, pipe):
    matmul.iterate_all(c, sync=False)
    asc.data_copy(local(pipe, asc.float32, 64), c, 64)


@pytest.mark.parametrize(
    ("body", "tiling", "kind", "words"),
    [
        (all_at_once, TCubeTiling(), "argument", "base_m is 0"),
        (all_at_once, tiling_of(64, 64, 64, (512, 512, 16)), "capacity", "L0C"),
        (all_at_once, tiling_of(65, 64, 64), "global-overrun", "`a`"),
        (unwaited, tiling_of(64, 64, 64), "cross-core-race", ""),
        (lambda matmul, c, *_: matmul.get_tensor_c(c), tiling_of(64, 64, 64), "argument", "no tile"),
        (lambda matmul, c, *_: list(matmul.iterate(sync=False)), tiling_of(64, 64, 64), "argument", "workspace"),
        (lambda matmul, c, *_: matmul.set_tensor_a(c), tiling_of(64, 64, 64), "type", "MatmulType says float16"),
        (lambda matmul, c, *_: matmul.set_sparse_index(c), tiling_of(64, 64, 64), "argument", "SparseMatmulType"),
    ],
)
def test_misuse_is_reported_in_the_authors_file(body, tiling, kind, words):
    with pytest.raises(npusim.KernelError) as caught:
        launch(body, integers(64, 64), integers(64, 64), np.zeros((65, 64), np.float32), tiling)
    finding = caught.value.findings[0]
    assert finding.kind == kind and finding.file.endswith(("test_matmul.py", "products.py"))
    assert words in str(finding)


def test_a_tail_without_the_bias_and_where_its_tiles_lie():
    a, b, c, places = integers(64, 32), integers(32, 32), np.zeros((40, 32), np.float32), []

    def body(matmul, c, bias, pipe):
        matmul.set_bias(bias)
        matmul.disable_bias()
        matmul.set_self_define_data(0)
        matmul.set_user_def_info(0)
        matmul.set_tail(40, 32)
        for _ in matmul.iterate():
            places.append(tuple(map(int, matmul.get_offset_c())))
            matmul.get_tensor_c(c)

    launch(body, a, b, c, tiling_of(64, 32, 32, is_bias=1), np.ones(32, np.float32), cube_only=True)
    assert (c == product(a, b)[:40]).all()
    assert places == [(0, 0, 0, 32, 32), (32 * 32, 1, 0, 8, 32)]


@pytest.mark.parametrize(
    "config",
    [
        asc.adv.get_basic_config(32, 32, 32),
        asc.adv.get_special_basic_config(32, 32, 32, 64, 64, 64, 1, 1),
        asc.adv.get_ib_share_norm_config(),
        asc.adv.get_mdl_config(),
        asc.adv.get_special_mdl_config(),
        asc.adv.get_mm_config(asc.MatmulConfigMode.CONFIG_NORM),
    ],
)
def test_every_schedule_gives_the_same_product(config):
    a, b, c = integers(64, 64), integers(64, 64)[::-1].copy(), np.zeros((64, 64), np.float32)
    launch(lambda matmul, c, *_: matmul.iterate_all(c), a, b, c, tiling_of(64, 64, 64), config=config)
    assert (c == product(a, b)).all()


def test_a_factor_in_ub_is_only_this_cores_part():
    def body(matmul, c, a, pipe):
        asc.data_copy(left := local(pipe, asc.float16, 32 * 32), a, 32 * 32)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        matmul.set_tensor_a(left)
        matmul.iterate_all(c)

    a, b, c = integers(32, 32), integers(32, 16), np.zeros((32, 16), np.float32)
    launch(body, a, b, c, tiling_of(32, 16, 32, k_a=96), a.copy(), {"a": {"position": UB}})
    np.testing.assert_array_equal(c, product(a, b))


def test_a_group_is_added_to_what_is_in_gm():
    a, b = integers(1, 1, 3, 16, 32), integers(1, 1, 3, 48, 32)
    stored, tiling, types, expected = batched(Layout.BNGS1S2, Layout.BNGS1S2, a, b)
    tiling.c_layout_info_g, c = 1, np.ones((16, 48), np.float32)
    launch(lambda matmul, c, *_: matmul.iterate_batch(c, 3, 3, False), *stored, c, tiling, types=types)
    np.testing.assert_array_equal(c, 1 + expected.sum((0, 1, 2)))


def test_a_sum_goes_on_when_a_longer_k_changes_the_buffers_in_l1():
    def body(matmul, c, extra, pipe):
        list(matmul.iterate())
        matmul.again()
        matmul.set_tail(tail_k=128)
        for _ in matmul.iterate(en_partial_sum=True):
            matmul.get_tensor_c(c)

    a, b, tiling = integers(32, 128), integers(128, 32), tiling_of(32, 32, 128, single_core_k=32, depth_a1=3)
    c = launch(body, a, b, np.zeros((32, 32), np.float32), tiling, config=MatmulConfig(en_unit_flag=False))
    np.testing.assert_array_equal(c, product(a, b) + product(a[:, :32], b[:32]))
