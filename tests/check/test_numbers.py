"""Widths, overlap, modes, types, fractals and NaN: F37 to F49 of the fault sheet, and others of their kinds."""

import ml_dtypes
import numpy as np
import pytest
from cube_steps import cube, multiply, operands, to_l0a, to_l0b, to_l1
from twins import (
    ALL,
    FIXED,
    POS,
    E,
    V,
    assert_found,
    assert_silent,
    assert_twins,
    f16,
    f32,
    findings,
    gm,
    i32,
    kernel,
    load,
    noise,
    order,
    store,
    ub,
    zeros,
)

import npusim
from npusim import asc

EXACT = asc.RoundMode.CAST_NONE


def test_f37_repeat_stride_of_256():
    @kernel
    def k(fixed: FIXED):
        fractal, matrix = ub(0, 256, f16), ub(512, 16 * 512, f16)
        asc.duplicate(fractal, 1.0, 256)
        asc.pipe_barrier(V)
        if fixed:
            asc.copy(matrix, fractal, 128, 2, asc.CopyRepeatParams(32, 1, 256, 8))
        else:
            asc.muls(matrix, fractal, 1.0, 128, 2, asc.UnaryRepeatParams(32, 1, 256, 8))  # fault

    assert_twins(k, "integer-width", says=("256", "0 to 255", "would use 0"))


def test_f37_repeat_count_of_256():
    @kernel
    def k(fixed: FIXED):
        asc.duplicate(ub(0, 64 * 256), 1.0, 64, 255 if fixed else 256, 1, 8)  # fault

    assert_twins(k, "integer-width", says="repeat count is 256")


@pytest.mark.parametrize("token", [np.int32(524_288), np.uint32(1 << 20)])
def test_f38_gm_offset_wraps_in_32_bits(token):
    @kernel
    def k(x, token, fixed: FIXED):
        offset = token.cast(asc.int64) * 4096 if fixed else (token * 4096).cast(asc.int64)  # fault
        asc.data_copy(ub(0, 4096, f16), gm(x)[offset:], 4096)  # also

    assert_twins(k, "integer-width", npusim.placeholder((int(token) + 1, 4096), np.float16), token, says="overflows")


def test_f39_widening_cast_in_place():
    @kernel
    def k(x, z, fixed: FIXED):
        wide, narrow = ub(0, 256), ub(1024 if fixed else 0, 256, asc.bfloat16)
        load(narrow, gm(x), 256)
        asc.cast(wide, narrow, EXACT, 256)  # fault
        store(gm(z), wide, 256)

    assert_twins(k, "overlap", noise(256, ml_dtypes.bfloat16), zeros(256), says=("narrow[0:256]", "wide[0:256]"))


def test_f40_composite_function_in_place():
    """pyasc has no Silu; Tanh has the same rule."""

    @kernel
    def k(x, z, fixed: FIXED):
        tile, apart = ub(0, 4096, f16), ub(8192, 4096, f16)
        out = apart if fixed else tile
        load(tile, gm(x), 4096)
        asc.adv.tanh(out, tile, 4096)  # fault
        store(gm(z), out, 4096)

    assert_twins(k, "overlap", noise(4096, np.float16), zeros(4096, np.float16))


def test_shifted_overlap():
    @kernel
    def k(x, fixed: FIXED):
        tile = ub(0, 256)
        load(tile, gm(x), 256)
        asc.abs(tile[128 if fixed else 8 :], tile, 128)  # fault

    assert_twins(k, "overlap", noise(256))


def test_a_destination_stride_of_0_loses_results():
    @kernel
    def k(x, fixed: FIXED):
        tile, out = ub(0, 128), ub(512, 128)
        load(tile, gm(x), 128)
        asc.abs(out, tile, 64, 2, asc.UnaryRepeatParams(1, 1, 8 if fixed else 0, 8))  # fault

    assert_twins(k, "overlap", noise(128), says="more than once")


def test_f41_mask_left_in_counter_mode():
    @asc.jit
    def counted(tensor, restores: FIXED):
        asc.set_mask_count()
        asc.set_vector_mask(16, i32, asc.MaskMode.COUNTER)
        asc.adds(tensor, tensor, 1, 0, 1, asc.UnaryRepeatParams(), False)
        if restores:
            asc.set_mask_norm()
            asc.reset_mask()

    @kernel
    def k(x, fixed: FIXED):
        numbers, out = ub(0, 64, i32), ub(256, 64)
        load(numbers, gm(x), 64)
        counted(numbers, fixed)  # also
        asc.pipe_barrier(V)
        asc.cast(out, numbers, EXACT, [(1 << 64) - 1, 0], 1, asc.UnaryRepeatParams())  # fault

    assert_twins(k, "leftover-mode", zeros(64, np.int32), says="asc.set_mask_count()")


@kernel
def accumulate(total, z, stores: FIXED, fixed: FIXED):
    tile = ub(0, 256)
    asc.duplicate(tile, 1.0, 256)
    order(E.V_MTE3)
    asc.set_atomic_add(f32)  # fault
    asc.data_copy(gm(total), tile, 256)
    if fixed:
        asc.set_atomic_none()
    if stores:
        asc.data_copy(gm(z), tile, 256)  # adds


def test_f42_atomic_mode_left_on():
    assert_twins(accumulate, "leftover-mode", zeros(256), zeros(256), False, says="set_atomic_none")
    assert_twins(accumulate, "undefined", zeros(256), npusim.output(zeros(256)), True, mark="# adds", says="atomics")


def test_f45_bf16_argument_read_as_fp32():
    @kernel
    def k(x, fixed: FIXED):
        asc.data_copy(ub(0, 128), gm(x), 128)  # fault

    assert_found(k, "type", noise((8, 16), ml_dtypes.bfloat16), says=("bfloat16", "float32"))
    assert_silent(k, noise((8, 16)), True)


def test_f46_bf16_moved_through_fp16_arithmetic():
    @kernel
    def k(x, z, fixed: FIXED):
        source, target, carrier = ub(0, 128, asc.bfloat16), ub(256, 128, asc.bfloat16), asc.int16 if fixed else f16
        asc.data_copy(source, gm(x), 128)  # also
        order(E.MTE2_V)
        asc.muls(target.reinterpret_cast(carrier), source.reinterpret_cast(carrier), 1, 128)  # fault
        store(gm(z), target, 128)

    x = noise(128, ml_dtypes.bfloat16)
    for special in (1, np.inf):
        x[5] = special
        assert_twins(k, "type", x, np.zeros_like(x), severity="warning", says=("as float16", "as bfloat16"))


def test_f47_product_into_a_window_of_a_taller_accumulator():
    @cube
    def k(a, b, z, fixed: FIXED):
        left, right = operands(gm(a), gm(b), 32, 16, 32)
        total = asc.LocalTensor(f32, POS.CO1, 0, 1024)
        if fixed:
            asc.mmad(total, left, right, asc.MmadParams(32, 32, 16))
        else:
            for i in range(2):
                asc.mmad(total[256 * i :], left[256 * i :], right, asc.MmadParams(16, 32, 16))  # also
                asc.pipe_barrier(ALL)
        asc.pipe_barrier(ALL)
        asc.fixpipe(gm(z), total, asc.FixpipeParamsV220(32, 32, 32, 32))  # fault

    arguments = noise(512, np.float16), noise(512, np.float16), zeros(1024)
    assert_twins(k, "fractal", *arguments, says=("pitch of 16 rows", "pitch of 32"))
    assert "undefined" in [finding.kind for finding in findings(k, *arguments, False)]


def test_l1_is_read_with_another_pitch_than_it_was_written():
    @cube
    def k(a, fixed: FIXED):
        tile = to_l1(gm(a), 0, 32, 64, 32 if fixed else 48)  # also
        to_l0a(asc.LocalTensor(f16, POS.A2, 0, 2048), tile, 32, 64)

    assert_twins(k, "fractal", noise(2048, np.float16), mark="asc.load_data", says="pitch of 48 rows")


def test_a_load_may_step_across_bands_that_were_copied_one_by_one():
    @cube
    def k(a):
        bands = [to_l1(gm(a)[band * 1024 :], band * 2048, 16, 64) for band in range(4)]
        whole = asc.LocalTensor(f16, POS.A1, 0, 4096)
        asc.load_data(asc.LocalTensor(f16, POS.B2, 0, 1024), whole, asc.LoadData2DParams(0, len(bands), 4))

    assert "fractal" not in [finding.kind for finding in findings(k, noise(4096, np.float16))]


def test_f48_transpose_missing_on_the_way_to_l0b():
    @cube
    def k(a, b, z, fixed: FIXED):
        right = asc.LocalTensor(f16, POS.B2, 0, 4096)
        to_l0b(right, to_l1(gm(b), 0, 64, 64), 64, 64, fixed)
        multiply(gm(z), 64, gm(a), right, 64, 64, 64)

    a, b, z = noise((64, 64), np.float16), noise((64, 64), np.float16)[::-1].copy(), zeros((64, 64))
    run = k[1](a, b, z, False)
    each_fractal_turned = b.reshape(4, 16, 4, 16).transpose(0, 3, 2, 1).reshape(64, 64)
    run.assert_close(z, a.astype(float) @ each_fractal_turned)
    with pytest.raises(AssertionError, match=r"(?s)z\[0\] comes from.*asc\.load_data.*from a\[0:64\].*from b\[0:16\]"):
        run.assert_close(z, a.astype(float) @ b)
    k[1](a, b, z, True).assert_close(z, a.astype(float) @ b)


@kernel
def tanh(x, z, fixed: FIXED):
    e, above, below = ub(0, 64), ub(256, 64), ub(512, 64)
    load(e, gm(x), 64)
    if fixed:
        asc.mins(e, e, 8.8, 64)
        asc.pipe_barrier(V)
    asc.muls(e, e, 2.0, 64)
    asc.pipe_barrier(V)
    asc.exp(e, e, 64)  # fault
    asc.pipe_barrier(V)
    asc.adds(above, e, -1.0, 64)
    asc.adds(below, e, 1.0, 64)
    asc.pipe_barrier(V)
    asc.div(e, above, below, 64)  # also
    store(gm(z), e, 64)


def test_f49_exponential_overflows_inside_a_bounded_function():
    x, z = noise(64), zeros(64)
    x[9] = 50
    assert_twins(tanh, "non-finite", x, z, severity="warning", says=("NaN: z[9]", "exp makes an infinity"))
    with pytest.raises(AssertionError, match="nan"):
        tanh[1](x, z, False).assert_close(z, np.tanh(x))


def test_a_nan_that_came_in_is_not_the_kernels_fault():
    x = noise(64)
    x[9] = np.nan
    assert not findings(tanh, x, zeros(64), False)


def test_a_narrowing_cast_overflows():
    @kernel
    def k(x, z, fixed: FIXED):
        wide, narrow = ub(0, 64), ub(256, 64, f16)
        load(wide, gm(x), 64)
        asc.muls(wide, wide, 1.0 if fixed else 1e5, 64)
        asc.pipe_barrier(V)
        asc.cast(narrow, wide, EXACT, 64)  # fault
        store(gm(z), narrow, 64)

    assert_twins(k, "non-finite", noise(64), zeros(64, np.float16), severity="warning", says="infinite")


@pytest.mark.parametrize("made_by", ["mul", "div", "ln"])
@pytest.mark.parametrize("hidden_by", ["div", "compare"])
def test_an_overflow_that_a_later_step_hides(made_by, hidden_by):
    @asc.jit
    def k(x, z, made_by: asc.ConstExpr[str], hidden_by: asc.ConstExpr[str], fixed: FIXED):
        tile, middle, bits = ub(0, 128, f16), ub(256, 128, f16), ub(512, 32, asc.uint8)
        load(tile, gm(x), 128)
        asc.duplicate(middle, 1.0 if fixed else 6e4 if made_by == "mul" else 0.0, 128)
        getattr(asc, made_by)(middle, *(tile,) * (made_by != "ln"), middle, 128)  # fault
        asc.adds(middle, middle, 1.0, 128)
        if hidden_by == "div":
            asc.div(tile, tile, middle, 128)
        else:
            asc.compare(bits, tile, middle, asc.CMPMODE.LT, 128)
            asc.select(tile, bits, tile, 0.0, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, 128)
        store(gm(z), tile, 128)

    x, z = noise(128, np.float16), zeros(128, np.float16)
    [note] = findings(k, x, z, made_by, hidden_by, False)
    assert (note.kind, note.severity) == ("non-finite", "note")
    assert "# fault" in note.source
    assert np.isfinite(z).all()
    assert not findings(k, x, z, made_by, hidden_by, True)


def test_a_nan_that_is_made_of_an_infinite_input():
    @kernel
    def k(x, z, fixed: FIXED):
        a = ub(0, 64)
        load(a, gm(x), 64)
        if fixed:
            asc.add(a, a, a, 64)
        else:
            asc.sub(a, a, a, 64)  # fault
        store(gm(z), a, 64)

    x = noise(64)
    x[9] = np.inf
    assert_twins(k, "non-finite", x, zeros(64), severity="warning", says="an infinite input")
    x[9] = np.nan
    assert not findings(k, x, zeros(64), False)


def test_not_equal_gets_a_note_where_it_meets_a_nan():
    @kernel
    def k(x, fixed: FIXED):
        a = ub(0, 64)
        load(a, gm(x), 64)
        asc.compare_scalar(ub(256, 32, asc.uint8), a, 0.0, asc.CMPMODE.EQ if fixed else asc.CMPMODE.NE, 64)  # fault

    x = noise(64)
    x[9] = np.inf
    assert not findings(k, x, False)
    x[63] = np.nan
    assert_found(k, "non-finite", x, severity="note", says="a[63")
    assert not findings(k, x, True)
