"""Each rule of a tiling and a configuration from both sides, and what the schedules change."""

import numpy as np
import pytest
from products import MDL, all_at_once, integers, launch, product, run_of, tiling_of, with_bias

from npusim import asc

SMALL, WIDE = (64, 64, 128), ((128, 256, 1024), (128, 256, 64))
OUTER = {"schedule_type": asc.ScheduleType.OUTER_PRODUCT, "iterate_order": asc.IterateOrder.ORDER_M}
BASIC = {"do_norm": False, "do_basic_block": True, "basic_m": 32, "basic_n": 32, "basic_k": 32}


def stepping(a, b, buffers=2):
    return {"step_k_a": a, "step_k_b": b, "depth_a1": buffers * a, "depth_b1": buffers * b}


def said(run):
    return [(finding.severity, finding.message) for finding in run.findings]


@pytest.mark.parametrize(
    ("sizes", "config", "legal", "illegal", "severity", "words"),
    [
        ((SMALL,), {}, {"step_k_a": 0}, {"depth_b1": 0}, "warning", "depth_b1 must be above 0"),
        ((SMALL,), MDL, {}, {"step_k_a": 0}, "warning", "step_k_a must be above 0"),
        ((SMALL,), {}, {"iterate_order": 1}, {"iterate_order": 2}, "error", "iterate_order is 2"),
        ((SMALL,), {}, {"db_l0c": 2}, {"db_l0c": 3}, "warning", "db_l0c is 3"),
        ((SMALL,), {}, {"used_core_num": 48}, {"used_core_num": 49}, "warning", "48 vector cores"),
        ((SMALL,), {}, {"base_n": 48}, {"base_n": 40}, "error", "base_n is 40"),
        ((SMALL,), {}, {"base_k": 48}, {"base_k": 24}, "error", "base_k is 24"),
        (WIDE, {}, {"base_k": 128, "db_l0b": 1}, {"base_k": 128, "db_l0a": 2, "db_l0b": 2}, "error", "L0B has"),
        (WIDE, {}, {"base_k": 128, "db_l0a": 1}, {"base_k": 128, "db_l0a": 1, "db_l0b": 2}, "warning", "L0B has"),
        (WIDE, {}, {"db_l0c": 1}, {"db_l0c": 2}, "error", "L0C has"),
        (WIDE, {}, {"base_n": 128, "share_mode": 1}, {"share_mode": 1}, "error", "L0C has"),
        (WIDE, {}, stepping(8, 4), stepping(8, 4) | {"depth_a1": 17}, "error", "524,288 B are free"),
        (WIDE, MDL, stepping(8, 4), stepping(8, 8), "error", "524,288 B are free"),
        ((SMALL,), MDL, stepping(2, 2, 1), stepping(2, 2, 3), "error", "depth_a1 is 6"),
        ((SMALL,), MDL, {"step_n": 2, "step_k_b": 4, "depth_b1": 8}, {"step_n": 2, "depth_b1": 2}, "error", "all of K"),
        (((32, 32, 384),), MDL, stepping(2, 4), stepping(3, 4), "error", "take 3 and 4"),
        (((32, 32, 160),), MDL, stepping(1, 5), stepping(2, 4), "warning", "take 2 and 3"),
        ((SMALL,), MDL | {"do_mte2_preload": 1}, stepping(4, 4), stepping(4, 4, 1), "warning", "two buffers"),
        ((SMALL,), OUTER, {"step_n": 2}, {}, "error", "step_n above 1"),
        ((SMALL,), BASIC, {}, {"base_k": 64}, "error", "BasicBlock"),
    ],
)
def test_a_rule_of_the_tiling(sizes, config, legal, illegal, severity, words):
    assert said(run_of(tiling_of(*sizes[0], *sizes[1:], **legal), **config)) == []
    ((found, message),) = said(run_of(tiling_of(*sizes[0], *sizes[1:], **illegal), **config))
    assert found == severity and words in message


@pytest.mark.parametrize(
    ("fields", "words"), [(stepping(8, 4), "1,024 B for the bias"), ({"base_m": 64, "base_n": 272}, "bias table")]
)
def test_a_bias_needs_room_only_if_it_is_used(fields, words):
    tiling = tiling_of(*WIDE[0], WIDE[1], is_bias=1, db_l0a=1, **fields)
    assert said(run_of(tiling)) == [] and words in said(run_of(tiling, with_bias))[0][1]


@pytest.mark.parametrize(
    ("pitch", "loops", "is_legal"), [(65535, False, True), (65536, False, False), (65536, True, True)]
)
def test_long_rows_need_the_copies_to_loop(pitch, loops, is_legal):
    a, b, c = integers(2, pitch), integers(32, 16), np.zeros((2, 16), np.float32)
    tiling, config = tiling_of(2, 16, 32, k_a=pitch), asc.adv.MatmulConfig(intrinsics_check=loops)
    if is_legal:
        assert (launch(all_at_once, a, b, c, tiling, config=config) == product(a[:, :32], b)).all()
    else:
        with pytest.raises(Exception, match="intrinsics_check"):
            launch(all_at_once, a, b, c, tiling, config=config)


def with_tail(matmul, c, extra, pipe):
    matmul.set_tail(32)
    matmul.iterate_all(c)


def twice(matmul, c, extra, pipe):
    matmul.iterate_all(c)
    matmul.iterate_all(c)


def late_shape(matmul, c, extra, pipe):
    matmul.set_org_shape(*SMALL)
    matmul.iterate_all(c)


def not_asked_to_reply(matmul, c, extra, pipe):
    matmul.iterate_all(c, sync=False)
    matmul.wait_iterate_all()


@pytest.mark.parametrize(
    ("body", "config", "words"),
    [
        (with_bias, {"enable_set_bias": False}, "enable_set_bias leaves out"),
        (with_tail, {"enable_set_tail": False}, "enable_set_tail leaves out"),
        (all_at_once, {"iterate_mode": asc.IterateMode.ITERATE_MODE_NORMAL}, "iterate_mode leaves out"),
        (all_at_once, {"is_enable_channel_split": True}, "channels are split only"),
        (all_at_once, {"enable_mix_dual_master": True}, "both A and B"),
        (twice, {}, "has finished its product"),
        (late_shape, {}, "drops what was set before it"),
        (not_asked_to_reply, {}, "wait for ever"),
        (lambda matmul, *_: list(matmul.iterate()), {}, "with the unit flag"),
    ],
)
def test_a_call_that_the_card_would_not_carry_out(body, config, words):
    severity, message = said(run_of(tiling_of(*SMALL, is_bias=1), body, cube_only=False, **config))[0]
    assert severity == "error" and words in message


@pytest.mark.parametrize(("cube_only", "times"), [(True, 1), (False, 0)])
def test_in_a_mixed_kernel_a_bias_lasts_for_one_product(cube_only, times):
    def body(matmul, c, bias, pipe):
        with_bias(matmul, c, bias, pipe)
        matmul.again()
        matmul.iterate_all(c)

    a, c, bias = integers(32, 32), np.zeros((32, 32), np.float32), np.ones(32, np.float32)
    launch(body, a, a.copy(), c, tiling_of(32, 32, 32, is_bias=1), bias, cube_only=cube_only)
    assert (c == product(a, a) + times).all()


@pytest.mark.parametrize(
    ("fields", "config", "copies"),
    [
        ({}, {}, 4 * 4 + 4 * 4),  # nothing stays
        (stepping(4, 4, 1), {}, 4 * 4 + 2 * 4),  # a column of B stays while the rows of A go by
        (stepping(4, 4, 1) | {"step_n": 2, "depth_b1": 8}, {}, 2 * 4 + 2 * 4),  # each tile comes once
        (stepping(3, 3, 1), {}, 4 * 4 + 2 + 4 * 3),  # one tile of B stays, and two places are for the rest
        (stepping(2, 2), MDL, 4 * 2 + 4 * 2),
        (stepping(4, 4), MDL, 4 + 2),
        (stepping(4, 4) | {"step_m": 2, "step_n": 2}, MDL, 1 + 1),
    ],
)
def test_the_schedule_decides_the_copies_to_l1(fields, config, copies):
    run = run_of(tiling_of(*SMALL, **fields), **config)
    assert not run.findings and run.instructions["MTE2"] == copies


def test_the_unit_flag_and_a_second_l0c_buffer_each_save_time():
    def time_of(**changes):
        tiling = tiling_of(128, 1024, 64, (128, 128, 64), db_l0c=changes.pop("db_l0c", 1), **stepping(1, 1))
        return run_of(tiling, **MDL | {"en_unit_flag": False} | changes).time_us

    assert max(time_of(en_unit_flag=True), time_of(db_l0c=2)) < time_of()


def test_l1_holds_what_the_tiling_says():
    assert run_of(tiling_of(*WIDE[0], WIDE[1], **stepping(4, 2)), **MDL).peak_bytes["L1"] == (8 * 16 + 4 * 32) << 10
