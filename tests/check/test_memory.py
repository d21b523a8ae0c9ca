"""Queues, alignment, lengths and bounds: F15 to F29 of the fault sheet, and others of their kinds."""

import numpy as np
import pytest
from cube_steps import cube, multiply, to_l0b, to_l1
from twins import (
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

LT, FROM_BITS = asc.CMPMODE.LT, asc.SelMode.VSEL_TENSOR_TENSOR_MODE


@kernel
def skipping(z, items, fixed: FIXED):
    pipe, queue = asc.TPipe(), asc.TQue(POS.VECOUT, 2)
    pipe.init_buffer(queue, 2, 1024)
    for item in range(items):
        tile = queue.alloc_tensor(f32)  # fault
        asc.duplicate(tile, 1.0, 256)
        queue.enque(tile)  # also
        skipped = item == 1 or item == 2
        if fixed or not skipped:
            tile = queue.deque(f32)
            asc.data_copy(gm(z)[256 * item :], tile, 256)
            queue.free_tensor(tile)


def test_f15_skipped_item_is_never_freed():
    assert_twins(skipping, "queue", zeros(1536), 6, says="no buffer of `queue` is free")
    assert_found(skipping, "queue", zeros(256), 2, mark="# also", says="still queued")


def test_f16_helper_and_caller_both_hand_over():
    @asc.jit
    def compute(inputs, outputs, x_local, z_local):
        asc.abs(z_local, x_local, 128)
        outputs.enque(z_local)
        inputs.free_tensor(x_local)

    @kernel
    def k(x, z, fixed: FIXED):
        pipe, inputs, outputs = asc.TPipe(), asc.TQue(POS.VECIN, 1), asc.TQue(POS.VECOUT, 1)
        pipe.init_buffer(inputs, 2, 512)
        pipe.init_buffer(outputs, 2, 512)
        x_local = inputs.alloc_tensor(f32)
        asc.data_copy(x_local, gm(x), 128)
        inputs.enque(x_local)
        x_local, z_local = inputs.deque(f32), outputs.alloc_tensor(f32)
        compute(inputs, outputs, x_local, z_local)  # also
        if not fixed:
            outputs.enque(z_local)  # fault
            inputs.free_tensor(x_local)  # second
        z_local = outputs.deque(f32)
        asc.data_copy(gm(z), z_local, 128)
        outputs.free_tensor(z_local)

    assert_twins(k, "queue", noise(128), zeros(128), says="already queued")
    assert_found(k, "queue", noise(128), zeros(128), mark="# second", says="already freed")


def test_use_after_free():
    @kernel
    def k(x, z, fixed: FIXED):
        pipe, queue, out = asc.TPipe(), asc.TQue(POS.VECIN, 1), ub(4096, 64)
        pipe.init_buffer(queue, 2, 256)
        tile = queue.alloc_tensor(f32)
        asc.data_copy(tile, gm(x), 64)
        queue.enque(tile)
        tile = queue.deque(f32)
        if not fixed:
            queue.free_tensor(tile)  # also
        asc.abs(out, tile, 64)  # fault
        if fixed:
            queue.free_tensor(tile)
        store(gm(z), out, 64)

    assert_twins(k, "queue", noise(64), zeros(64), says="after it was freed")


def test_deque_from_an_empty_queue():
    @kernel
    def k(fixed: FIXED):
        pipe, queue = asc.TPipe(), asc.TQue(POS.VECIN, 1)
        pipe.init_buffer(queue, 1, 256)
        if fixed:
            queue.enque(queue.alloc_tensor(f32))
        queue.free_tensor(queue.deque(f32))  # fault

    assert_twins(k, "queue", says="is empty")


@pytest.mark.parametrize("padded", [False, True])
def test_f17_copy_into_ub_at_one_element(padded):
    @kernel
    def k(x, padded: FIXED, fixed: FIXED):
        tile, at = ub(0, 64), 8 if fixed else 1
        if padded:
            asc.data_copy_pad(tile[at:], gm(x)[1:], rows(1, 32), no_padding())  # fault
        else:
            asc.data_copy(tile[at:], gm(x)[1:], 8)  # fault

    assert_twins(k, "alignment", noise(9), padded, says=("`tile` at element 1", "4 B past a 32 B", "0 or 8"))


def test_f18_layout_advances_by_4_bytes():
    @kernel
    def k(fixed: FIXED):
        third = asc.LocalTensor(f32, POS.VECCALC, 288 if fixed else 260, 64)  # also
        asc.duplicate(third, 0.0, 64)  # fault

    assert_twins(k, "alignment", says=("address 260", "288"))


@pytest.mark.parametrize(("count", "moved"), [(4, 0), (12, 32)])
def test_f19_copy_of_less_than_whole_blocks(count, moved):
    @kernel
    def k(z, count, fixed: FIXED):
        results = ub(0, 16)
        asc.duplicate(results, 1.0, 16)
        order(E.V_MTE3)
        for token in range(6):
            if fixed:
                asc.data_copy_pad(gm(z)[count * token :], results, rows(1, 4 * count))
            else:
                asc.data_copy(gm(z)[count * token :], results, count)  # fault

    says = f"{4 * count} B are asked for", f"{moved} B are moved", "data_copy_pad"
    assert assert_twins(k, "granularity", zeros(6 * count), count, says=says).count == 6


@kernel
def column(x, z, room, fixed: FIXED):
    values, out = ub(0, room), ub(4 * room, 64)
    asc.data_copy_pad(values, gm(x), rows(1, 32) if fixed else rows(8, 4), no_padding())  # loads
    order(E.MTE2_V)
    asc.adds(out, values, 1.0, 8)
    order(E.V_MTE3)
    asc.data_copy(gm(z), out, 8)  # stores


def test_f20_narrow_rows_land_32_bytes_apart():
    assert_twins(column, "local-overrun", noise(8), zeros(8), 8, mark="# loads", says=("256 B", "32 B apart"))
    assert_twins(column, "undefined", noise(8), zeros(8), 64, mark="# stores", says=("filler", "32 B block"))


def test_f21_compare_on_part_of_a_repeat():
    @kernel
    def k(x, y, z, fixed: FIXED):
        a, b, out, bits = ub(0, 128), ub(512, 128), ub(1024, 128), ub(1536, 32, asc.uint8)
        asc.data_copy_pad(a, gm(x), rows(1, 400), no_padding())
        asc.data_copy_pad(b, gm(y), rows(1, 400), no_padding())
        order(E.MTE2_V)
        asc.compare(bits, a, b, LT, 128 if fixed else 100)  # fault
        asc.pipe_barrier(V)
        asc.select(out, bits, a, b, FROM_BITS, 100)
        store(gm(z), out, 100)

    x, y, z = noise(100), noise(100)[::-1].copy(), zeros(100)
    assert_twins(k, "granularity", x, y, z, says=("400 B", "128"))
    assert (z == np.minimum(x, y)).all()


def test_f22_padding_on_a_row_that_is_aligned():
    @kernel
    def k(x, z, room, fixed: FIXED):
        tile = ub(0, room)
        asc.duplicate(tile, 0.0, room)
        order(E.V_MTE2)
        padding = asc.DataCopyPadExtParams(f32, True, 0, 0 if fixed else 1, 0.0)
        asc.data_copy_pad(tile, gm(x), rows(4, 64, 0, 2), padding)  # fault
        order(E.MTE2_MTE3)
        asc.data_copy(gm(z), tile, room)

    x, z = noise(64), zeros(256)
    assert_found(k, "granularity", x, z, 256, severity="warning")
    assert (z[:160].reshape(4, 40)[:, :16].ravel() == x).all()
    assert_twins(k, "local-overrun", x, zeros(128), 128)


def test_f23_second_operand_shorter_than_the_count():
    @kernel
    def k(fixed: FIXED):
        size = 256 if fixed else 128
        a, b = ub(0, 256), ub(1024, size)
        neighbour, bits = ub(1024 + 4 * size, 256), ub(4096, 32, asc.uint8)
        asc.duplicate(a, 1.0, 256)
        asc.duplicate(b, 2.0, size)
        asc.duplicate(neighbour, 3.0, 256)
        asc.pipe_barrier(V)
        asc.compare(bits, a, b, LT, 256)  # fault

    assert_twins(k, "local-overrun", says=("reads 1,024 B of `b`", "512 B", "`neighbour`"))


def test_f24_brcb_writes_eight_blocks():
    @kernel
    def k(fixed: FIXED):
        size = 64 if fixed else 48
        scales, spread, live = ub(0, 8), ub(32, size), ub(32 + 4 * size, 64)
        asc.duplicate(scales, 1.0, 2)
        asc.duplicate(live, 1.0, 64)
        asc.pipe_barrier(V)
        asc.brcb(spread, scales, 1, asc.BrcbRepeatParams())  # fault

    assert_twins(k, "local-overrun", says=("writes 256 B", "192 B", "`live`"))


def test_f25_buffers_add_up_to_more_than_ub():
    @kernel
    def k(fixed: FIXED):
        pipe, size = asc.TPipe(), 4 * (4096 if fixed else 8192)
        in_x, in_y, out = asc.TQue(POS.VECIN, 2), asc.TQue(POS.VECIN, 2), asc.TQue(POS.VECOUT, 2)
        scratch = asc.TBuf(POS.VECCALC)
        pipe.init_buffer(in_x, 2, size)
        pipe.init_buffer(in_y, 2, size)
        pipe.init_buffer(out, 2, size)
        pipe.init_buffer(scratch, 1024)  # fault
        asc.duplicate(scratch.get(f32), 0.0, 256)

    assert_twins(k, "capacity", says=("197,632 B", "196,608 B", "in_x", "in_y", "out", "scratch"))


def test_f26_right_operand_larger_than_l0b():
    @cube
    def k(p, v, z, fixed: FIXED):
        n = 128 if fixed else 512
        values = to_l1(gm(v), 0, 128, 512)
        for first in range(0, 512, n):
            right = asc.LocalTensor(f16, POS.B2, first // n % 2 * 32768, 128 * n)  # fault
            to_l0b(right, values[first * 128 :], 128, n)
            multiply(gm(z)[first:], 512, gm(p), right, 64, 128, n)

    p, v, z = noise(64 * 128, np.float16), noise(128 * 512, np.float16), zeros(64 * 512)
    assert_twins(k, "capacity", p, v, z, says=("131,072 B", "65,536 B", "50%"))
    np.testing.assert_allclose(z, (p.reshape(64, 128).astype(float) @ v.reshape(128, 512)).ravel(), rtol=1e-5)


def test_f27_last_tile_loads_a_full_tile():
    @kernel
    def k(x, z, fixed: FIXED):
        tile = ub(0, 1024)
        for row in range(0, 10, 4):
            height = 4 if row < 8 else 2
            asc.data_copy(tile, gm(x)[256 * row :], 256 * (height if fixed else 4))  # fault
            order(E.MTE2_MTE3)
            asc.data_copy(gm(z)[256 * row :], tile, 256 * height)
            order(E.MTE3_MTE2)

    says = "2,048 B past `x`", "iteration 2", "vector core 0"
    assert_twins(k, "global-overrun", noise(2560), zeros(2560), says=says)


@kernel
def rounded_read(w, z, used, fixed: FIXED):
    weights = ub(0, 112, f16)
    if fixed:
        asc.data_copy_pad(weights, gm(w), rows(1, 200), no_padding(f16))
    else:
        asc.data_copy(weights, gm(w), 112)  # fault
    order(E.MTE2_MTE3)
    asc.data_copy_pad(gm(z), weights, rows(1, 2 * used))  # stores


def test_f28_rounded_up_read_at_the_end():
    w = noise(100, np.float16)
    assert_twins(rounded_read, "global-overrun", w, zeros(100, np.float16), 100, severity="warning", says="24 B")
    assert not findings(rounded_read, w, zeros(100, np.float16), 100, True)
    assert_found(rounded_read, "undefined", w, zeros(112, np.float16), 112, mark="# stores", says="outside `w`")


def test_f29_unchecked_index_as_a_row_address():
    @kernel
    def k(indices, before, z, after, fixed: FIXED):
        row = ub(0, 32)
        asc.duplicate(row, 1.0, 32)
        order(E.V_MTE3)
        for i in range(3):
            index = gm(indices).get_value(i)
            if not fixed or (index >= 0 and index < 16):
                asc.data_copy(gm(z)[32 * index :], row, 32)  # fault

    host, indices = zeros(3 * 512), np.array([3, -1, 16], np.int32)
    first, second = (f for f in findings(k, indices, *np.split(host, 3), False) if f.severity == "error")
    assert (first.kind, second.kind) == ("global-overrun",) * 2
    assert "128 B before `z`" in first.message
    assert "128 B past `z`" in second.message
    assert "# fault" in first.source
    assert host.sum() == host[512 + 96 : 512 + 128].sum() == 32
    assert_silent(k, indices, *np.split(host, 3), True)


def test_an_overrun_stops_at_once_and_writes_nothing():
    @kernel
    def k(z):
        tile = ub(0, 64, i32)
        asc.duplicate(tile, 1, 64)
        store(gm(z), tile, 64)

    host = zeros(64, np.int32)
    for check in (True, False):
        with npusim.Device(check=check), pytest.raises(npusim.KernelError, match="global-overrun"):
            k[1](host[:60])
    assert not host.any()
