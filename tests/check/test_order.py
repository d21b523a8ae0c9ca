"""Races and events inside one core: F01 to F10 of the fault sheet, and others of their kinds."""

import numpy as np
import pytest
from twins import (
    FIXED,
    POS,
    E,
    V,
    assert_found,
    assert_silent,
    assert_twins,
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

from npusim import asc


def test_f01_input_released_while_an_alias_is_in_use():
    @kernel
    def k(x, z, fixed: FIXED):
        x_local = ub(0, 1024)
        tmp = ub(0, 1024)
        a, out = ub(4096, 1024), ub(8192, 1024)
        asc.set_flag(E.V_MTE2, 0)
        for i in range(3):
            asc.wait_flag(E.V_MTE2, 0)
            asc.data_copy(x_local, gm(x)[1024 * i :], 1024)  # fault
            order(E.MTE2_V)
            asc.abs(a, x_local, 1024)
            asc.pipe_barrier(V)
            if not fixed:
                asc.set_flag(E.V_MTE2, 0)  # also
            asc.muls(tmp, a, 2.0, 1024)
            asc.pipe_barrier(V)
            asc.adds(out, tmp, 1.0, 1024)
            if fixed:
                asc.set_flag(E.V_MTE2, 0)
            store(gm(z)[1024 * i :], out, 1024)
            order(E.MTE3_V)
        asc.wait_flag(E.V_MTE2, 0)

    says = "UB bytes 0 to 4,096", "x_local[0:1024]", "tmp[0:1024]", "too early"
    assert_twins(k, "race", noise(3072), zeros(3072), says=says)


def test_f02_scalar_reads_an_index_that_is_still_loading():
    @kernel
    def k(numbers, table, z, fixed: FIXED):
        indices, row = ub(0, 8, i32), ub(32, 64)
        asc.data_copy(indices, gm(numbers), 8)  # also
        order(E.MTE2_S if fixed else E.MTE2_V)
        first = indices.get_value(0)  # fault
        load(row, gm(table)[64 * first :], 64)
        store(gm(z), row, 64)

    assert_twins(k, "race", np.arange(3, 11, dtype=np.int32), noise(2048), zeros(64), says=("MTE2_S", "MTE2_V"))


def test_f03_vector_instructions_with_an_unrelated_event_between():
    @kernel
    def k(x, s, z, fixed: FIXED):
        c, f, scale, m = ub(0, 2048, i32), ub(8192, 2048), ub(16384, 2048), ub(24576, 2048)
        load(c, gm(x), 2048)
        asc.data_copy(scale, gm(s), 2048)
        asc.set_flag(E.MTE2_V, 0)
        asc.cast(f, c, asc.RoundMode.CAST_NONE, 2048)  # also
        asc.set_flag(E.V_MTE2, 0)
        asc.wait_flag(E.MTE2_V, 0)
        if fixed:
            asc.pipe_barrier(V)
        asc.mul(m, f, scale, 2048)  # fault
        asc.wait_flag(E.V_MTE2, 0)
        store(gm(z), m, 2048)

    assert_twins(k, "race", np.arange(2048, dtype=np.int32), noise(2048), zeros(2048), says="PIPE_V")


def test_f04_result_rewritten_while_it_is_stored():
    @kernel
    def k(x, z, fixed: FIXED):
        x_local, result = ub(0, 2048), ub(8192, 2048)
        for i in range(4):
            load(x_local, gm(x)[2048 * i :], 2048)
            asc.muls(result, x_local, 2.0, 2048)  # fault
            order(E.V_MTE2)
            order(E.V_MTE3)
            asc.data_copy(gm(z)[2048 * i :], result, 2048)  # also
            if fixed:
                order(E.MTE3_V)

    assert assert_twins(k, "race", noise(8192), zeros(8192), says="MTE3_V").count == 3
    assert len(findings(k, noise(8192), zeros(8192), False)) == 1


def test_f05_event_names_the_wrong_producer():
    @asc.jit
    def count_up(tensor):
        asc.create_vec_index(tensor, 0, 64)

    @kernel
    def k(z, fixed: FIXED):
        numbers = ub(0, 64, i32)
        count_up(numbers)  # also
        order(E.V_MTE3 if fixed else E.S_MTE3)
        asc.data_copy(gm(z), numbers, 64)  # fault

    assert_twins(k, "race", zeros(64, np.int32), says=("create_vec_index", "S_MTE3 has the wrong source"))


def test_f06_load_skips_its_queue():
    @kernel
    def k(x, z, fixed: FIXED):
        pipe, queue, out = asc.TPipe(), asc.TQue(POS.VECIN, 1), ub(4096, 256)
        pipe.init_buffer(queue, 1, 1024)
        x_local = queue.alloc_tensor(f32)
        asc.data_copy(x_local, gm(x), 256)  # also
        if fixed:
            queue.enque(x_local)
            x_local = queue.deque(f32)
        asc.adds(out, x_local, 1.0, 256)  # fault
        queue.free_tensor(x_local)
        store(gm(z), out, 256)

    assert "enque" in assert_twins(k, "race", noise(256), zeros(256)).fix


def test_f07_staging_block_reloaded_before_the_scalar_read():
    @kernel
    def k(x, z, fixed: FIXED):
        staging, out, total = ub(0, 8), ub(32, 8), 0.0
        for head in range(4):
            asc.data_copy_pad(staging, gm(x)[head:], rows(1, 4), no_padding())  # fault
            order(E.MTE2_S)
            total += staging.get_value(0)  # also
            if fixed:
                order(E.S_MTE2)
        order(E.S_V)
        asc.duplicate(out, total, 8)
        store(gm(z), out, 8)

    assert_twins(k, "race", noise(4), zeros(8), severity="warning", says="S_MTE2")


@kernel
def prefetch(x, z, turns, fixed: FIXED):
    slots, out = ub(0, 128), ub(512, 64)
    if fixed:
        asc.set_flag(E.V_MTE2, 1)
    else:
        for slot in range(2):
            asc.set_flag(E.V_MTE2, slot)
            asc.set_flag(E.MTE2_V, slot)  # also
    asc.data_copy(slots, gm(x), 64)
    if fixed:
        asc.set_flag(E.MTE2_V, 0)
    for i in range(turns):
        this, following = i % 2, (i + 1) % 2
        asc.wait_flag(E.V_MTE2, following)
        asc.data_copy(slots[64 * following :], gm(x)[64 * (i + 1) :], 64)
        asc.set_flag(E.MTE2_V, following)  # fault
        asc.wait_flag(E.MTE2_V, this)
        asc.adds(out, slots[64 * this :], 1.0, 64)  # race
        asc.set_flag(E.V_MTE2, this)
        store(gm(z)[64 * i :], out, 64)
        order(E.MTE3_V)
    if fixed:
        asc.wait_flag(E.MTE2_V, turns % 2)
        asc.wait_flag(E.V_MTE2, (turns + 1) % 2)
    else:
        for slot in range(2):
            asc.wait_flag(E.V_MTE2, slot)
            asc.wait_flag(E.MTE2_V, slot)


@pytest.mark.parametrize("turns", [7, 8])
def test_f08_prefetch_primes_both_slots(turns):
    arguments = noise(64 * turns + 64), zeros(64 * turns), turns
    assert_found(prefetch, "event", *arguments, says="set again")
    assert_found(prefetch, "race", *arguments, mark="# race")


@pytest.mark.parametrize("turns", [0, 1, 7, 8])
def test_f08_twin(turns):
    assert_silent(prefetch, noise(64 * turns + 64), zeros(64 * turns), turns, True)


def test_f09_one_path_never_sets_the_event():
    @kernel
    def k(x, z, fixed: FIXED):
        x_local, out = ub(0, 1024, x.dtype), ub(4096, 1024, x.dtype)
        for i in range(3):
            if i > 0:
                asc.wait_flag(E.V_MTE2, 0)  # fault
            load(x_local, gm(x)[1024 * i :], 1024)
            asc.abs(out, x_local, 1024)
            if (fixed or x.dtype == f32) and i < 2:
                asc.set_flag(E.V_MTE2, 0)
            store(gm(z)[1024 * i :], out, 1024)
            order(E.MTE3_V)

    says = "deadlock", "V_MTE2 id 0", "0 sets, 1 wait"
    assert_twins(k, "event", noise(3072, np.float16), zeros(3072, np.float16), says=says)


@pytest.mark.parametrize(
    ("sets", "between", "severity"), [(2, False, "warning"), (2, True, "error"), (3, False, "error")]
)
def test_a_second_set_is_let_pass_only_if_a_wait_comes_at_once(sets, between, severity):
    @kernel
    def k(sets: asc.ConstExpr, between: asc.ConstExpr):
        for _ in range(sets):
            asc.set_flag(E.MTE3_V, 0)
        if between:
            asc.duplicate(ub(0, 64), 1.0, 64)
        for _ in range(sets):
            asc.wait_flag(E.MTE3_V, 0)

    assert [(f.rule, f.severity) for f in findings(k, sets, between)] == [("event.set-twice", severity)]


def test_f10_set_and_wait_under_different_conditions():
    @kernel
    def k(z, fixed: FIXED):
        out = ub(0, 64)
        asc.set_flag(E.MTE3_V, 0)
        for i in range(4):
            if i < 2:
                asc.wait_flag(E.MTE3_V, 0)
                asc.duplicate(out, 1.0, 64)
                store(gm(z)[64 * i :], out, 64)
            if i < 2 or not fixed:
                asc.set_flag(E.MTE3_V, 0)  # fault
        asc.wait_flag(E.MTE3_V, 0)

    assert_twins(k, "event", zeros(128), says="set again")
    assert any("still set when the kernel ends" in finding.message for finding in findings(k, zeros(128), False))


def test_two_loads_into_the_same_bytes_race():
    @kernel
    def k(x, z, fixed: FIXED):
        tile = ub(0, 64)
        asc.data_copy(tile, gm(x), 64)  # also
        if fixed:
            asc.pipe_barrier(asc.PipeID.PIPE_MTE2)
        asc.data_copy(tile[8:], gm(x)[64:], 8)  # fault
        order(E.MTE2_MTE3)
        asc.data_copy(gm(z), tile, 64)

    assert_twins(k, "race", noise(72), zeros(64), says="PIPE_MTE2")


def test_a_core_reads_back_its_own_store():
    @kernel
    def k(workspace, z, fixed: FIXED):
        first, second = ub(0, 64), ub(256, 64)
        asc.duplicate(first, 1.0, 64)
        store(gm(workspace), first, 64)  # also
        if fixed:
            order(E.MTE3_MTE2)
        asc.data_copy(second, gm(workspace), 64)  # fault
        order(E.MTE2_MTE3)
        asc.data_copy(gm(z), second, 64)

    assert_twins(k, "race", zeros(64), zeros(64), says="MTE3_MTE2")


def test_a_queue_orders_the_pipes_of_its_position():
    @kernel
    def k(x, z, fixed: FIXED):
        pipe = asc.TPipe()
        queue = asc.TQueBind(POS.VECIN, POS.VECOUT, 1) if fixed else asc.TQue(POS.VECIN, 1)
        pipe.init_buffer(queue, 1, 256)
        tile = queue.alloc_tensor(f32)
        asc.data_copy(tile, gm(x), 64)  # also
        queue.enque(tile)
        tile = queue.deque(f32)
        asc.data_copy(gm(z), tile, 64)  # fault
        queue.free_tensor(tile)

    assert_twins(k, "race", noise(64), zeros(64), says="MTE2_MTE3")


def test_a_race_is_found_however_long_ago_the_first_access_was():
    @kernel
    def k(x, z, fixed: FIXED):
        early, busy = ub(0, 64), ub(256, 64)
        asc.data_copy(early, gm(x), 64)  # also
        for _ in range(5000):
            asc.duplicate(busy, 1.0, 64)
            asc.pipe_barrier(V)
        if fixed:
            order(E.MTE2_V)
        asc.add(busy, busy, early, 64)  # fault
        store(gm(z), busy, 64)

    assert_twins(k, "race", noise(64), zeros(64))


def test_auto_sync_does_not_order_a_load_with_the_vector_unit():
    @asc.jit
    def k(x, z, fixed: FIXED):
        tile = ub(0, 64)
        asc.data_copy(tile, gm(x), 64)  # also
        if fixed:
            order(E.MTE2_V)
        asc.exp(tile, tile, 64)  # fault
        asc.exp(tile, tile, 64)
        store(gm(z), tile, 64)

    assert_twins(k, "race", noise(64), zeros(64))


def test_auto_sync_does_not_see_two_names_for_the_same_bytes():
    @asc.jit
    def k(z, fixed: FIXED):
        first = ub(0, 64)
        second = first if fixed else ub(0, 64)
        asc.duplicate(first, 1.0, 64)  # also
        asc.exp(second, second, 64)  # fault
        store(gm(z), second, 64)

    assert_twins(k, "race", zeros(64))


def test_pipes_that_wait_for_each_other_show_the_cycle():
    @kernel
    def k(fixed: FIXED):
        if fixed:
            asc.set_flag(E.MTE2_V, 0)
        asc.wait_flag(E.MTE2_V, 0)  # fault
        asc.set_flag(E.V_MTE2, 0)
        asc.wait_flag(E.V_MTE2, 0)  # also
        if not fixed:
            asc.set_flag(E.MTE2_V, 0)  # also

    assert_twins(k, "event", says="deadlock")
