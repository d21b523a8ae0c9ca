"""Correct code that looks wrong: I01 to I29 of the fault sheet. None may get an error or a warning."""

import ml_dtypes
import numpy as np
import pytest
from cube_steps import cube, fill_l1, operands, to_l0a, to_l0b, to_l1
from twins import (
    ALL,
    FIXED,
    POS,
    TYPES,
    E,
    V,
    assert_silent,
    assert_twins,
    f16,
    f32,
    gm,
    i32,
    kernel,
    load,
    no_padding,
    noise,
    order,
    rows,
    store,
    ub,
    zeros,
)

from npusim import asc

EXACT, DENSE, VALUE = asc.RoundMode.CAST_NONE, asc.UnaryRepeatParams(), asc.ReduceOrder.ORDER_ONLY_VALUE
vectors = asc.jit(auto_sync=False, kernel_type=TYPES.MIX_AIV_1_0)
IDIOMS = []


def idiom(expected, *, jit=kernel, cores=1, dtype=np.float32):
    """A kernel from 512 inputs `x` to an output `z` that must then hold `expected(x)`."""

    def register(function):
        IDIOMS.append(pytest.param(jit(function), expected, cores, dtype, id=function.__name__))

    return register


@idiom(lambda x: 1 / x[:120])
def i01_computing_on_padding_lanes(x, z):
    tile, ones = ub(0, 128), ub(512, 128)
    asc.duplicate(ones, 1.0, 128)
    asc.pipe_barrier(V)
    load(tile, gm(x), 120)
    asc.div(tile, ones, tile, 64, 2, asc.BinaryRepeatParams())
    store(gm(z), tile, 120)


@idiom(lambda x: x[3:103], dtype=np.float16)
def i02_rounding_a_read_up(x, z):
    tile = ub(0, 112, f16)
    load(tile, gm(x)[3:], 112)
    store(gm(z), tile, 100)


@idiom(lambda x: x[:5].repeat(8))
def i03_brcb_on_rows_rounded_up(x, z):
    scales, spread = ub(0, 8), ub(32, 64)
    asc.data_copy_pad(scales, gm(x), rows(1, 20), no_padding())
    order(E.MTE2_V)
    asc.brcb(spread, scales, 1, asc.BrcbRepeatParams())
    store(gm(z), spread, 40)


@idiom(lambda x: np.exp(2 * x))
def i04_in_place(x, z):
    tile = ub(0, 512)
    load(tile, gm(x), 512)
    asc.muls(tile, tile, 2.0, 512)
    asc.pipe_barrier(V)
    asc.exp(tile, tile, 512)
    store(gm(z), tile, 512)


@idiom(lambda x: x.astype(np.float16))
def i05_narrowing_in_place(x, z):
    tile = ub(0, 512)
    load(tile, gm(x), 512)
    asc.cast(tile.reinterpret_cast(f16), tile, EXACT, 512)
    store(gm(z), tile.reinterpret_cast(f16), 512)


@idiom(lambda x: x.reshape(8, 64).max(1).sum(keepdims=True))
def i06_reduction_onto_its_source(x, z):
    tile = ub(0, 512)
    load(tile, gm(x), 512)
    asc.whole_reduce_max(tile, tile, 64, 8, 1, 1, 8, VALUE)
    asc.pipe_barrier(V)
    asc.reduce_sum(tile, tile, tile, 8)
    store(gm(z), tile, 1)


@idiom(lambda x: x * np.tile(x[:8], 64))
def i07_source_stride_0(x, z):
    tile, out = ub(0, 512), ub(2048, 512)
    load(tile, gm(x), 512)
    asc.mul(out, tile, tile, 64, 8, asc.BinaryRepeatParams(1, 1, 0, 8, 8, 0))
    store(gm(z), out, 512)


@idiom(lambda x: 2 * np.where(x[:64] < 1, x[:64], 0))
def i08_tensors_take_turns_in_one_region(x, z):
    tile, bits, doubled = ub(0, 64), ub(256, 256, asc.uint8), ub(256, 64)
    load(tile, gm(x), 64)
    asc.compare_scalar(bits, tile, 1.0, asc.CMPMODE.LT, 64)
    asc.pipe_barrier(V)
    asc.select(tile, bits, tile, 0.0, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, 64)
    asc.pipe_barrier(V)
    asc.muls(doubled, tile, 2.0, 64)
    store(gm(z), doubled, 64)


@idiom(lambda x: x.astype(np.float32) + 1, dtype=ml_dtypes.bfloat16)
def i09_another_type_moves_and_fills(x, z):
    source, moved, wide, ones = ub(0, 512, asc.bfloat16), ub(1024, 512, asc.bfloat16), ub(2048, 512), ub(4096, 512)
    load(source, gm(x), 512)
    asc.muls(moved.reinterpret_cast(asc.int16), source.reinterpret_cast(asc.int16), 1, 512)
    asc.duplicate(ones.reinterpret_cast(i32), 0x3F800000, 512)
    asc.pipe_barrier(V)
    asc.cast(wide, moved, EXACT, 512)
    asc.pipe_barrier(V)
    asc.add(wide, wide, ones, 512)
    store(gm(z), wide, 512)


@idiom(lambda x: x)
def i10_events_primed_and_drained(x, z):
    slots = ub(0, 128)
    for slot in range(2):
        asc.set_flag(E.MTE3_MTE2, slot)
    for i in range(8):
        asc.wait_flag(E.MTE3_MTE2, i % 2)
        asc.data_copy(slots[i % 2 * 64 :], gm(x)[64 * i :], 64)
        order(E.MTE2_MTE3)
        asc.data_copy(gm(z)[64 * i :], slots[i % 2 * 64 :], 64)
        asc.set_flag(E.MTE3_MTE2, i % 2)
    for slot in range(2):
        asc.wait_flag(E.MTE3_MTE2, slot)


@idiom(lambda x: x[:8])
def i11_one_id_on_different_pipe_pairs(x, z):
    tile = ub(0, 16)
    asc.duplicate(tile, 0.0, 16)
    asc.set_flag(E.V_S, 0)
    asc.set_flag(E.V_MTE2, 0)
    asc.wait_flag(E.V_S, 0)
    asc.wait_flag(E.V_MTE2, 0)
    load(tile, gm(x)[int(tile.get_value(8)) :], 8)
    store(gm(z), tile, 8)


@idiom(lambda x: x)
def i12_order_through_a_third_pipe(x, z):
    tile = ub(0, 512)
    load(tile, gm(x), 512)
    store(gm(z), tile, 512)


@idiom(lambda x: x + 1)
def i13_independent_vector_instructions(x, z):
    tile = ub(0, 512)
    load(tile, gm(x), 512)
    for i in range(0, 512, 8):
        asc.adds(tile[i:], tile[i:], 1.0, 8)
    store(gm(z), tile, 512)


@cube
def accumulate(a, b, z, small: FIXED, fixed: FIXED):
    side = 32 if small else 64
    left, right = operands(gm(a), gm(b), side, 16, side)
    total = asc.LocalTensor(f32, POS.CO1, 0, side * side)
    for i in range(3):
        asc.mmad(total, left, right, asc.MmadParams(side, side, 16, cmatrix_init_val=i == 0))  # fault
        if fixed:
            asc.pipe_barrier(asc.PipeID.PIPE_M)
    order(E.M_FIX)
    asc.fixpipe(gm(z), total, asc.FixpipeParamsV220(side, side, side, side))


def test_i14_accumulating_mmads_need_a_barrier_only_when_small():
    a, b = noise(1024, np.float16), noise(1024, np.float16)
    assert_silent(accumulate, a, b, zeros(4096), False, False)
    assert_twins(accumulate, "race", a, b, zeros(1024), True, says="PIPE_M")


def test_i15_the_unit_flag_orders_mmad_and_fixpipe_if_both_have_it():
    @cube
    def k(a, b, z, fixed: FIXED):
        left, right = operands(gm(a), gm(b), 32, 16, 32)
        total = asc.LocalTensor(f32, POS.CO1, 0, 1024)
        asc.mmad(total, left, right, asc.MmadParams(32, 32, 16, unit_flag=3))  # also
        asc.fixpipe(gm(z), total, asc.FixpipeParamsV220(32, 32, 32, 32, unit_flag=3 if fixed else 0))  # fault

    assert_twins(k, "race", noise(512, np.float16), noise(512, np.float16), zeros(1024), says="M_FIX")


@idiom(lambda x: x[:16].astype(np.float32) @ x.reshape(16, 32), jit=cube, dtype=np.float16)
def i16_one_row_raised_to_16(x, z):
    row, left = asc.LocalTensor(f16, POS.A1, 0, 256), asc.LocalTensor(f16, POS.A2, 0, 256)
    right, total = asc.LocalTensor(f16, POS.B2, 0, 512), asc.LocalTensor(f32, POS.CO1, 0, 512)
    fill_l1(row, gm(x), 1, 16, 16)
    to_l0a(left, row, 16, 16)
    to_l0b(right, to_l1(gm(x), 512, 16, 32), 16, 32)
    asc.mmad(total, left, right, asc.MmadParams(16, 32, 16))
    order(E.M_FIX)
    asc.fixpipe(gm(z), total, asc.FixpipeParamsV220(32, 1, 16, 32))


@idiom(lambda x: x.reshape(8, 64).sum(0), cores=8)
def i17_atomic_adds_by_many_cores(x, z):
    tile = ub(0, 64)
    load(tile, gm(x)[64 * asc.get_block_idx() :], 64)
    asc.set_atomic_add(f32)
    store(gm(z), tile, 64)
    asc.set_atomic_none()


@idiom(lambda x: np.append(x[:8], np.zeros(56, np.float32)), jit=vectors, cores=2)
def i18_clearing_then_overwriting(x, z):
    tile = ub(0, 64)
    if asc.get_block_idx() == 1:
        asc.duplicate(tile, 0.0, 64)
        store(gm(z), tile, 64)
    asc.sync_all()
    if asc.get_block_idx() == 0:
        load(tile, gm(x), 8)
        store(gm(z), tile, 8)


@idiom(lambda x: x[:8], cores=4)
def i19_cores_write_the_same_values(x, z):
    tile = ub(0, 8)
    load(tile, gm(x), 8)
    store(gm(z), tile, 8)


@idiom(lambda x: 2 * x[:100] + 1)
def i20_mask_set_once(x, z):
    tile = ub(0, 128)
    load(tile, gm(x), 104)
    asc.set_mask_count()
    asc.set_vector_mask(100, f32, asc.MaskMode.COUNTER)
    asc.muls(tile, tile, 2.0, 0, 1, DENSE, False)
    asc.pipe_barrier(V)
    asc.adds(tile, tile, 1.0, 0, 1, DENSE, False)
    asc.set_mask_norm()
    asc.reset_mask()
    store(gm(z), tile, 100)


@idiom(lambda x: np.zeros(64, np.float32))
def i21_the_lowest_number_as_a_mask(x, z):
    tile = ub(0, 64)
    asc.duplicate(tile, -3.4028234e38, 64)
    asc.pipe_barrier(V)
    asc.adds(tile, tile, -1e38, 64)
    asc.pipe_barrier(V)
    asc.exp(tile, tile, 64)
    store(gm(z), tile, 64)


@idiom(lambda x: np.append(x[:32], np.zeros(32, np.float32)))
def i22_selecting_garbage_away(x, z):
    tile, bits = ub(0, 64), ub(256, 16, asc.uint16)
    asc.duplicate(bits, 0, 16)
    asc.pipe_barrier(V)
    asc.duplicate(bits, 0xFFFF, 2)
    asc.pipe_barrier(V)
    load(tile, gm(x), 32)
    asc.select(tile, bits, tile, 0.0, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, 64)
    store(gm(z), tile, 64)


@idiom(lambda x: x[1:13], cores=3)
def i23_gm_addresses_off_any_boundary(x, z):
    tile, at = ub(0, 8), 4 * asc.get_block_idx()
    asc.data_copy_pad(tile, gm(x)[at + 1 :], rows(1, 16), no_padding())
    order(E.MTE2_V)
    store(gm(z)[at:], tile, 4)


@idiom(lambda x: x[:16], cores=8)
def i24_idle_cores_return_at_once(x, z):
    at = 8 * asc.get_block_idx()
    if at >= 16:
        return
    tile = ub(0, 8)
    load(tile, gm(x)[at:], 8)
    store(gm(z)[at:], tile, 8)


def test_i25_cross_core_sets_run_ahead():
    @asc.jit(auto_sync=False, kernel_type=TYPES.MIX_AIC_1_1)
    def k(workspace):
        for slot in range(15):
            if asc.ascend_is_aiv():
                tile = ub(64 * slot, 16)
                asc.duplicate(tile, 1.0, 16)
                store(gm(workspace)[16 * slot :], tile, 16)
                asc.cross_core_set_flag(0, 2, asc.PipeID.PIPE_MTE3)
            else:
                asc.cross_core_wait_flag(0)
                asc.data_copy(asc.LocalTensor(f32, POS.A1, 64 * slot, 16), gm(workspace)[16 * slot :], 16)

    assert_silent(k, zeros(240))


@idiom(lambda x: np.concatenate([np.zeros(64, np.float32), x[:8], np.zeros(56, np.float32)]))
def i26_output_partly_unwritten(x, z):
    tile = ub(0, 8)
    load(tile, gm(x), 8)
    store(gm(z)[64:], tile, 8)


@idiom(lambda x: np.where(np.arange(64) % 16, 0, x[:64]), cores=4)
def i27_scalar_writes_a_line_apart(x, z):
    at = 16 * asc.get_block_idx()
    gm(z).set_value(at, gm(x).get_value(at))
    asc.data_cache_clean_and_invalid(asc.CacheLine.SINGLE_CACHE_LINE, gm(z)[at:], asc.DcciDst.CACHELINE_OUT)


def test_i28_ub_is_laid_out_afresh_after_a_reset():
    @kernel
    def k(x, z, fixed: FIXED):
        pipe, first, second = asc.TPipe(), asc.TBuf(POS.VECCALC), asc.TBuf(POS.VECCALC)
        pipe.init_buffer(first, 150_000)
        old = first.get(f32)
        asc.duplicate(old, 0.0, 64)
        asc.pipe_barrier(ALL)
        pipe.reset()  # also
        pipe.init_buffer(second, 150_000)
        tile = second.get(f32) if fixed else old
        asc.data_copy(tile, gm(x), 64)  # fault
        order(E.MTE2_V)
        store(gm(z), tile, 64)

    assert_twins(k, "queue", noise(64), zeros(64), says="before the TPipe was reset")


@idiom(lambda x: np.exp(x * x[0]), jit=asc.jit)
def i29_automatic_synchronisation(x, z):
    tile = ub(0, 512)
    load(tile, gm(x), 512)
    asc.muls(tile, tile, tile.get_value(0), 512)
    asc.exp(tile, tile, 512)
    store(gm(z), tile, 512)


@pytest.mark.parametrize(("function", "expected", "cores", "dtype"), IDIOMS)
def test_idiom(function, expected, cores, dtype):
    x = noise(512, dtype)
    z = np.zeros_like(expected(x))
    assert_silent(function, x, z, cores=cores)
    np.testing.assert_allclose(z, expected(x), rtol=1e-5)
