"""Undefined bytes and work left undone: F30 to F36 of the fault sheet, and others of their kinds."""

import numpy as np
import pytest
from cube_steps import cube, fill_l1, multiply, to_l0b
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
    no_padding,
    noise,
    order,
    rows,
    store,
    ub,
    zeros,
)

import npusim
from npusim import asc
from npusim.runtime import transfers

BY_ROW = asc.BinaryRepeatParams(1, 1, 0, 8, 8, 1)


@asc.jit
def softmax(z, scores, lanes, columns):
    peaks, spread = ub(8192, 16), ub(8256, 128)
    asc.whole_reduce_max(peaks, scores, lanes, 16, 1, 1, 8, asc.ReduceOrder.ORDER_ONLY_VALUE)
    asc.pipe_barrier(V)
    asc.brcb(spread, peaks, 2, asc.BrcbRepeatParams())
    asc.pipe_barrier(V)
    asc.sub(scores, scores, spread, 64, 16, BY_ROW)
    asc.pipe_barrier(V)
    asc.exp(scores, scores, 1024)
    order(E.V_MTE3)
    asc.data_copy_pad(z, scores, rows(16, 4 * columns, 8 - columns // 8))  # fault
    asc.pipe_barrier(ALL)


def test_f30_softmax_over_the_padding():
    @kernel
    def k(x, z, fixed: FIXED):
        scores = ub(0, 1024)  # also
        asc.data_copy(scores, gm(x), asc.DataCopyParams(16, 5, 0, 3))
        order(E.MTE2_V)
        softmax(gm(z), scores, 40 if fixed else 64, 40)

    assert_twins(k, "undefined", noise(640), zeros(640), says=("whole_reduce_max", "scores[40:64]", "valid lanes"))


def test_f30_second_form_with_a_tile_allocated_again():
    @kernel
    def k(x, z, fixed: FIXED):
        pipe, queue = asc.TPipe(), asc.TQue(POS.VECIN, 1)
        pipe.init_buffer(queue, 1, 4096)
        for i in range(2):
            columns = 64 - 24 * i
            scores = queue.alloc_tensor(f32)  # also
            asc.data_copy(scores, gm(x)[1024 * i :], asc.DataCopyParams(16, columns // 8, 0, 8 - columns // 8))
            queue.enque(scores)
            scores = queue.deque(f32)
            softmax(gm(z)[1024 * i :], scores, columns if fixed else 64, columns)
            queue.free_tensor(scores)

    assert_twins(k, "undefined", noise(1664), zeros(1664), says="whole_reduce_max")


def test_f31_zero_times_garbage():
    @cube
    def k(p, v, z, fixed: FIXED):
        values, right = asc.LocalTensor(f16, POS.A1, 0, 64 * 32), asc.LocalTensor(f16, POS.B2, 0, 64 * 32)  # also
        if fixed:
            asc.init_const_value(values, asc.InitConstValueParams(1, 128, 0, 0.0))
            asc.pipe_barrier(ALL)
        fill_l1(values, gm(v), 40, 32, 64)
        to_l0b(right, values, 64, 32)
        multiply(gm(z), 32, gm(p), right, 16, 64, 32)

    p = (noise((16, 64)) * (np.arange(64) < 40)).astype(np.float16)
    says = "asc.mmad", "zero times garbage"
    assert_twins(k, "undefined", p, noise(40 * 32, np.float16), zeros(512), mark="asc.fixpipe", says=says)


def test_f32_cleared_short_and_stored_long():
    @kernel
    def k(z, fixed: FIXED):
        counters = ub(0, 16, i32)
        asc.duplicate(counters, 0, 16 if fixed else 12)  # also
        order(E.V_MTE3)
        asc.set_atomic_add(i32)
        asc.data_copy(gm(z), counters, 16)  # fault
        asc.set_atomic_none()

    assert_twins(k, "undefined", zeros(16, np.int32), says=("z[12:16]", "writes only counters[0:12]"))


def test_f33_size_of_a_tensor_that_was_given_none():
    @kernel
    def k(x, fixed: FIXED):
        numbers = asc.GlobalTensor()
        numbers.set_global_buffer(x, 8 if fixed else None)  # also
        for i in range(numbers.get_size()):  # fault
            numbers.get_value(i)

    assert_twins(k, "undefined", zeros(8, np.int64))


def test_f34_clearing_counted_in_fractals():
    @cube
    def k(p, v, z, fixed: FIXED):
        values, right = asc.LocalTensor(f16, POS.A1, 0, 2048), asc.LocalTensor(f16, POS.B2, 0, 2048)  # also
        asc.init_const_value(values, asc.InitConstValueParams(1, 128 if fixed else 8, 0, 0.0))
        asc.pipe_barrier(ALL)
        fill_l1(values, gm(v), 20, 64, 32)
        to_l0b(right, values, 32, 64)
        multiply(gm(z), 64, gm(p), right, 16, 32, 64)

    arguments = noise(512, np.float16), noise(20 * 64, np.float16), zeros(1024)
    assert_twins(k, "undefined", *arguments, mark="asc.fixpipe", says="nothing was written")


@kernel
def divide(x, z, in_place: FIXED, fixed: FIXED):
    tile, twos, fresh = ub(0, 128), ub(512, 128), ub(1024, 128)
    result = tile if in_place else fresh
    asc.duplicate(twos, 2.0, 128)
    load(tile, gm(x), 120)
    asc.pipe_barrier(V)
    asc.div(result, tile, twos, 64, 2 if fixed else 120 // 64, asc.BinaryRepeatParams())  # also
    asc.pipe_barrier(V)
    asc.adds(result, result, 1.0, 120)
    order(E.V_MTE3)
    asc.data_copy(gm(z), result, 120)  # fault


def test_f35_repeat_count_rounded_down():
    x, z = noise(120), zeros(120)
    with pytest.raises(AssertionError, match=r"(?s)\[64:120\].*z\[64\] missed these lines.*asc\.div") as failure:
        divide[1](x, z, True, False).assert_close(z, x / 2 + 1)
    print(failure.value)
    divide[1](x, z, True, True).assert_close(z, x / 2 + 1)
    assert_twins(divide, "undefined", x, z, False, says="z[64:120]")


@kernel
def heads(z, fixed: FIXED):
    block, tile = asc.get_block_idx(), ub(0, 9 * 128, f16)
    count = 17 // 2 + (1 - block if fixed else 0)
    asc.duplicate(tile, 1.0, count * 128)
    order(E.V_MTE3)
    asc.data_copy(gm(z)[block * (9 if fixed else 8) * 128 :], tile, count * 128)  # fault


def test_f36_odd_row_count_split_between_two_cores():
    z, says = zeros((17, 128), np.float16), ("256 B", "z[2048:2176]")
    assert_twins(heads, "unwritten-output", z, cores=2, severity="warning", says=says)
    assert_twins(heads, "unwritten-output", npusim.output(z), cores=2, says=says)


@kernel
def three_quarters(first, x, untouched, last):
    tile = ub(0, 64)
    asc.data_copy(tile, gm(x), 64)
    order(E.MTE2_MTE3)
    asc.data_copy(gm(first), tile, 64)
    asc.data_copy(gm(last), tile, 48)


def test_arguments_in_one_allocation_are_judged_apart():
    memory = npusim.Device().memory
    parts = memory.bytes_at(memory.allocate(1024).address, 1024).view(np.float32).reshape(4, 64)
    transfers.copy(parts, noise(256).reshape(4, 64))
    [found] = findings(three_quarters, *parts)
    assert (found.kind, found.severity) == ("unwritten-output", "warning") and "last[48:64]" in found.message
    assert not findings(three_quarters, parts[0], parts[3], parts[2], parts[3])  # it is updated in place


def test_an_output_that_nothing_writes():
    @kernel
    def k(z):
        pass

    assert [(f.kind, f.severity) for f in findings(k, npusim.output(zeros(8)))] == [("unwritten-output", "error")]


@pytest.mark.parametrize("use", ["address", "branch"])
def test_an_undefined_scalar_steers_the_kernel(use):
    @kernel
    def k(x, use: asc.ConstExpr[str], fixed: FIXED):
        numbers, tile = ub(0, 8, i32), ub(32, 8)  # also
        asc.duplicate(numbers, 0, 8 if fixed else 4)
        order(E.V_S)
        n = numbers.get_value(5) % 2 * 0
        if use == "address":
            asc.data_copy(tile, gm(x)[n:], 8)  # fault
        elif n > 0:  # fault
            asc.duplicate(tile, 0.0, 8)

    assert_twins(k, "undefined", noise(8), use, says=use)


def test_an_undefined_scalar_is_followed_into_a_result():
    @kernel
    def k(z, fixed: FIXED):
        numbers, out = ub(0, 8), ub(32, 8)
        asc.duplicate(numbers, 1.0, 8 if fixed else 4)
        order(E.V_S)
        factor = numbers.get_value(5)  # also
        order(E.S_V)
        asc.duplicate(out, factor * 2, 8)
        order(E.V_MTE3)
        asc.data_copy(gm(z), out, 8)  # fault

    assert_twins(k, "undefined", zeros(8))


@kernel
def through_gm(x, workspace, z, count, fixed: FIXED):
    first, second = ub(0, 64), ub(256, 64)
    asc.data_copy_pad(first, gm(x), rows(1, 4 * 60), no_padding())
    order(E.MTE2_MTE3)
    asc.data_copy(gm(workspace), first, 64)  # also
    order(E.MTE3_MTE2)
    load(second, gm(workspace), 64)
    order(E.V_MTE3)
    asc.data_copy_pad(gm(z), second, rows(1, 4 * count))  # fault


def test_undefined_bytes_pass_through_a_workspace_and_may_stay_there():
    assert_found(through_gm, "undefined", noise(60), zeros(64), zeros(64), 64, says="z[60:64]")
    assert_silent(through_gm, noise(60), zeros(64), zeros(60), 60, True)


def test_garbage_that_is_overwritten_in_gm_is_harmless():
    @kernel
    def k(z):
        tile = ub(0, 16)
        asc.duplicate(tile, 1.0, 12)
        order(E.V_MTE3)
        asc.data_copy(gm(z), tile, 16)
        asc.pipe_barrier(asc.PipeID.PIPE_MTE3)
        asc.data_copy(gm(z)[12:], tile, 8)

    assert_silent(k, zeros(20))


def test_an_undefined_bit_chooses_a_lane():
    @kernel
    def k(z, fixed: FIXED):
        ones, out, bits = ub(0, 64), ub(256, 64), ub(512, 16, asc.uint16)
        asc.duplicate(ones, 1.0, 64)
        asc.duplicate(bits, 0xFFFF, 4 if fixed else 3)
        asc.pipe_barrier(V)
        asc.select(out, bits, ones, 0.0, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, 64)  # also
        order(E.V_MTE3)
        asc.data_copy(gm(z), out, 64)  # fault

    assert_twins(k, "undefined", zeros(64), says="z[48:64]")


def test_undefined_offsets_of_a_gather():
    @kernel
    def k(fixed: FIXED):
        table, out, offsets = ub(0, 64), ub(256, 64), ub(512, 64, asc.uint32)
        asc.duplicate(table, 1.0, 64)
        asc.duplicate(offsets, 0, 64 if fixed else 32)
        asc.pipe_barrier(V)
        asc.gather(out, table, offsets, 0, 64)  # fault

    assert_twins(k, "undefined", says="offsets")


@pytest.mark.parametrize("dtype", [asc.float32, asc.float16])
@pytest.mark.parametrize(("padded", "kept", "fails"), [(True, 40, False), (True, 41, True), (False, 1, True)])
def test_padding_that_sorts_last_needs_scores_but_no_indices(dtype, padded, kept, fails):
    @kernel
    def k(x, z, padded: asc.ConstExpr, kept: asc.ConstExpr):
        scores, indices, out = ub(0, 64, x.dtype), ub(256, 64, asc.int32), ub(1024, 256, x.dtype)
        if padded:
            asc.duplicate(scores, -1000.0, 64)
            order(E.V_MTE2)
        load(scores, gm(x), 48)
        asc.create_vec_index(indices, 0, 40)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.sort(out, scores, indices.reinterpret_cast(asc.uint32), ub(2048, 256, x.dtype), 2, is_full_sort=True)
        store(gm(z), out.reinterpret_cast(asc.int32), 2 * kept)

    x = np.append(np.random.default_rng(0).permutation(40), [-500] * 8).astype(dtype.numpy)
    z = np.zeros((kept, 2), np.int32)
    assert [f.kind for f in findings(k, x, z, padded, kept) if f.severity == "error"] == ["undefined"] * fails
    assert fails or np.array_equal(z[:, 1], np.argsort(-x)[:40])
