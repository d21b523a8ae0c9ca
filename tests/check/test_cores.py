"""Order between cores, and the scalar cache: F11 to F14, F43 and F44 of the fault sheet, and others of their kinds."""

import numpy as np
import pytest
from twins import (
    ALL,
    FIXED,
    POS,
    TYPES,
    E,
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

from npusim import asc

MTE2, MTE3, FIX = asc.PipeID.PIPE_MTE2, asc.PipeID.PIPE_MTE3, asc.PipeID.PIPE_FIX
LINE, OUT = asc.CacheLine.SINGLE_CACHE_LINE, asc.DcciDst.CACHELINE_OUT
vectors = asc.jit(auto_sync=False, kernel_type=TYPES.MIX_AIV_1_0)
mixed = asc.jit(auto_sync=False, kernel_type=TYPES.MIX_AIC_1_2)


def test_f11_idle_cores_leave_before_a_barrier():
    @vectors
    def k(z, fixed: FIXED):
        block = asc.get_block_idx()
        if block < 5:
            tile = ub(0, 64)
            asc.duplicate(tile, 0.0, 64)
            store(gm(z)[64 * block :], tile, 64)
        if fixed or block < 5:
            asc.sync_all()  # fault

    says = "deadlock", "vector cores 0 to 4 wait", "finished: vector cores 5 to 7"
    assert_twins(k, "cross-core-sync", zeros(320), cores=8, says=says)


@mixed
def run_ahead(groups, fixed: FIXED):
    for group in range(groups):
        flag = group // 15 if fixed else 0
        if asc.ascend_is_aiv():
            asc.cross_core_set_flag(flag, 2, MTE3)  # fault
        else:
            asc.cross_core_wait_flag(flag)  # also


def test_f12_flag_set_more_than_15_times_ahead():
    assert_twins(run_ahead, "cross-core-sync", 32, says=("32 sets", "holds 15"))
    assert_twins(run_ahead, "cross-core-sync", 16)
    assert_silent(run_ahead, 15, False)


@pytest.mark.parametrize(("every", "errors"), [(15, 0), (16, 1)])
def test_f12_twin_that_acknowledges(every, errors):
    @mixed
    def k(every):
        for group in range(4 * every):
            if asc.ascend_is_aiv():
                asc.cross_core_set_flag(0, 2, MTE3)
                if group % every == every - 1:
                    asc.cross_core_wait_flag(1)
            else:
                asc.cross_core_wait_flag(0)
                if group % every == every - 1:
                    asc.cross_core_set_flag(1, 2, FIX)

    assert [finding.kind for finding in findings(k, every)] == ["cross-core-sync"] * errors


def test_f13_ring_with_no_free_flag():
    @mixed
    def k(workspace, z, fixed: FIXED):
        if asc.ascend_is_aic():
            a, b = asc.LocalTensor(f16, POS.A2, 0, 1024), asc.LocalTensor(f16, POS.B2, 0, 1024)
            c = asc.LocalTensor(f32, POS.CO1, 0, 4096)
            asc.init_const_value(a, asc.InitConstValueParams(1, 4, 0, 1.0))
            asc.init_const_value(b, asc.InitConstValueParams(1, 4, 0, 1.0))
            order(E.MTE1_M)
            asc.mmad(c, a, b, asc.MmadParams(64, 64, 16))
            order(E.M_FIX)
            for i in range(8):
                if fixed and i >= 2:
                    asc.cross_core_wait_flag(2 + i % 2)
                asc.fixpipe(gm(workspace)[4096 * (i % 2) :], c, asc.FixpipeParamsV220(64, 64, 64, 64))  # fault
                asc.cross_core_set_flag(i % 2, 2, FIX)
            if fixed:
                asc.cross_core_wait_flag(2)
                asc.cross_core_wait_flag(3)
        else:
            half, tile = 2048 * asc.get_sub_block_idx(), ub(0, 2048)
            for i in range(8):
                asc.cross_core_wait_flag(i % 2)
                asc.data_copy(tile, gm(workspace)[4096 * (i % 2) + half :], 2048)
                if fixed:
                    asc.cross_core_set_flag(2 + i % 2, 2, MTE2)
                order(E.MTE2_MTE3)
                asc.data_copy(gm(z)[4096 * i + half :], tile, 2048)
                order(E.MTE3_MTE2)

    z = zeros(8 * 4096)
    found = [f for f in findings(k, zeros(8192), z, False) if f.kind == "cross-core-race"]
    assert all(words in str(found[0]) for words in ("cube core 0", "vector core", "asc.fixpipe", "asc.data_copy"))
    assert "# fault" in found[0].source
    assert "flag back" in found[0].fix
    assert_silent(k, zeros(8192), z, True)
    assert (z == 16).all()


def test_f14_vector_cores_write_overlapping_rows():
    @kernel
    def k(z, fixed: FIXED):
        block, tile = asc.get_block_idx(), ub(0, 64 * 128, f16)
        height = 32 if fixed or block >= 2 else 64
        asc.duplicate(tile, block, height * 128)
        order(E.V_MTE3)
        asc.data_copy(gm(z)[32 * 128 * block :], tile, height * 128)  # fault

    says = "vector core 1", "vector core 0", "GM bytes 8,192 to 16,384"
    assert_twins(k, "cross-core-race", zeros(128 * 128, np.float16), cores=4, says=says)


def test_a_flag_from_the_wrong_pipe_orders_nothing():
    @vectors
    def k(workspace, z, fixed: FIXED):
        block, mine, other = asc.get_block_idx(), ub(0, 64), ub(256, 64)
        asc.duplicate(mine, block, 64)
        order(E.V_MTE3)
        asc.data_copy(gm(workspace)[64 * block :], mine, 64)  # also
        asc.cross_core_set_flag(0, 0, MTE3 if fixed else asc.PipeID.PIPE_V)
        asc.cross_core_wait_flag(0)
        asc.data_copy(other, gm(workspace)[64 * (1 - block) :], 64)  # fault
        order(E.MTE2_MTE3)
        asc.data_copy(gm(z)[64 * block :], other, 64)

    assert_twins(k, "cross-core-race", zeros(128), zeros(128), cores=2, says="PIPE_MTE3")


def test_atomic_adds_must_come_after_the_clearing():
    @vectors
    def k(x, z, fixed: FIXED):
        tile = ub(0, 64)
        if asc.get_block_idx() == 0:
            asc.duplicate(tile, 0.0, 64)
            store(gm(z), tile, 64)  # also
        if fixed:
            asc.sync_all()
        asc.pipe_barrier(ALL)
        load(tile, gm(x), 64)
        order(E.V_MTE3)
        asc.set_atomic_add(f32)
        asc.data_copy(gm(z), tile, 64)  # fault
        asc.set_atomic_none()

    assert_twins(k, "cross-core-race", noise(64), zeros(64), cores=4)


def test_cores_that_wait_for_each_other_show_the_cycle():
    @mixed
    def k(fixed: FIXED):
        if asc.ascend_is_aic():
            if not fixed:
                asc.cross_core_wait_flag(0)  # fault
            asc.cross_core_set_flag(1, 2, FIX)
            if fixed:
                asc.cross_core_wait_flag(0)
        else:
            asc.cross_core_wait_flag(1, 2)  # also
            asc.cross_core_set_flag(0, 2, MTE3)

    assert_twins(k, "cross-core-sync", says=("cube core 0 waits for flag 0", "vector cores 0 to 1 wait for flag 1"))


def test_a_race_is_found_among_more_blocks_than_cores():
    @kernel
    def k(z, fixed: FIXED):
        block, tile = asc.get_block_idx(), ub(0, 8)
        asc.duplicate(tile, block, 8)
        order(E.V_MTE3)
        asc.data_copy(gm(z)[8 * (block if fixed else block % 199) :], tile, 8)  # fault

    assert_twins(k, "cross-core-race", zeros(1600), cores=200, says="vector core 199")


@pytest.mark.parametrize("spacing", [1, 15])
def test_f43_cores_write_words_of_one_cache_line(spacing):
    @kernel
    def k(z, spacing, fixed: FIXED):
        at, z_gm = asc.get_block_idx() * (16 if fixed else spacing), gm(z)
        z_gm.set_value(at, 1)  # fault
        asc.data_cache_clean_and_invalid(LINE, z_gm[at:], OUT)

    assert_twins(k, "scalar-cache", zeros(256, np.int32), spacing, cores=16, says=("64 B", "data_copy_pad"))


def test_f44_scalar_store_never_flushed():
    @vectors
    def k(workspace, z, fixed: FIXED):
        count = gm(workspace)
        if asc.get_block_idx() == 0:
            count.set_value(0, 42)  # also
            if fixed:
                asc.data_cache_clean_and_invalid(LINE, count, OUT)
            asc.pipe_barrier(ALL)
        asc.sync_all()
        if asc.get_block_idx() == 1:
            if fixed:
                asc.data_cache_clean_and_invalid(LINE, count, OUT)
            tile = ub(0, 64, i32)
            for _ in range(count.get_value(0) // 42):  # fault
                asc.duplicate(tile, 7, 64)
                store(gm(z), tile, 64)

    z = zeros(64, np.int32)
    assert_twins(k, "scalar-cache", zeros(16, np.int32), z, cores=2, says="barriers and flags flush nothing")
    assert (z == 7).all()


def test_a_cached_line_goes_stale():
    @kernel
    def k(workspace, fixed: FIXED):
        words, tile = gm(workspace), ub(0, 8, i32)
        before = words.get_value(0)
        order(E.S_V)
        asc.duplicate(tile, before + 1, 8)
        store(words, tile, 8)  # also
        order(E.MTE3_S)
        if fixed:
            asc.data_cache_clean_and_invalid(LINE, words, OUT)
        assert words.get_value(0) == before + fixed  # fault

    assert_twins(k, "scalar-cache", zeros(16, np.int32), says="cached before")


@pytest.mark.parametrize("setters", [1, 2])
def test_a_flag_left_for_the_next_launch(setters):
    @vectors
    def k(setters, fixed: FIXED):
        asc.cross_core_set_flag(3, 0, MTE3)
        asc.cross_core_wait_flag(3)
        if not fixed and asc.get_block_idx() < setters:
            asc.cross_core_set_flag(3, 0, MTE3)  # fault

    assert_twins(k, "cross-core-sync", setters, cores=2, says="the next kernel")


@pytest.mark.parametrize("busy", [0, 1])
@pytest.mark.parametrize("use", ["none", "add", "read", "read and clear", "store"])
def test_equal_stores_hide_no_other_race(use, busy):
    @vectors
    def k(workspace, busy, use: asc.ConstExpr[str]):
        cleared, other = ub(0, 128), ub(512, 128)
        asc.duplicate(cleared, 0.0, 128)
        asc.duplicate(other, 1.0, 128)
        store(gm(workspace), cleared, 128)
        asc.pipe_barrier(ALL)
        if asc.get_block_idx() == busy:
            if use == "add":
                asc.set_atomic_add(f32)
            if use in ("add", "store"):
                store(gm(workspace), other, 128)
                asc.set_atomic_none()
            if use.startswith("read"):
                load(other, gm(workspace), 128)
            if use == "read and clear":
                store(gm(workspace), cleared, 128)

    found = {(finding.kind, finding.severity) for finding in findings(k, zeros(128), busy, use, cores=2)}
    assert (("cross-core-race", "error") in found) == (use != "none")
    assert found


@pytest.mark.parametrize(("waiters", "severities"), [(0, {"error"}), (1, {"warning"}), (2, set())])
def test_a_cube_core_may_mean_one_of_its_vector_cores(waiters, severities):
    @asc.jit(kernel_type=TYPES.MIX_AIC_1_2)
    def k(waiters):
        if asc.ascend_is_aic():
            asc.cross_core_set_flag(3, 2, asc.PipeID.PIPE_FIX)
        elif asc.get_sub_block_idx() < waiters:
            asc.cross_core_wait_flag(3)

    assert {finding.severity for finding in findings(k, waiters)} == severities
