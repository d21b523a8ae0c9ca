"""The mask register, which outlives the call that sets it."""

import numpy as np
import pytest
from rig import Rig

from npusim import asc

DENSE = asc.UnaryRepeatParams()
COUNTER, NORMAL = asc.MaskMode.COUNTER, asc.MaskMode.NORMAL


def prepared():
    rig = Rig()
    return rig, rig.tensor("int16"), rig.tensor("int16")


def test_set_vector_mask_takes_the_high_word_first():
    rig, dst, src = prepared()
    rig.set_vector_mask(0b101, 0b10, asc.int16, NORMAL)
    rig.adds(dst, src, 1, 128, 3, DENSE, False)
    rig.check()


def test_the_repeat_form_leaves_its_mask_and_the_count_form_a_full_one():
    rig, dst, src = prepared()
    rig.adds(dst, src, 1, 5, 1, DENSE)
    rig.adds(dst[128:], src, 2, 128, 2, DENSE, False)
    rig.adds(dst[512:], src, 3, 7)
    rig.adds(dst[640:], src, 4, 1, 2, DENSE, False)
    rig.check()


def test_brcb_sets_the_mask_and_compare_leaves_it():
    rig, dst, src = prepared()
    bits, halves = rig.tensor("uint8", 32), rig.tensor("float16")
    rig.adds(dst, src, 1, 5, 1, DENSE)
    rig.compare_scalar(bits, halves, 0, asc.CMPMODE.LT, 128)
    rig.adds(dst[128:], src, 2, 128, 1, DENSE, False)
    rig.brcb(dst[256:], src, 1, asc.BrcbRepeatParams())
    rig.adds(dst[512:], src, 3, 1, 1, DENSE, False)
    rig.check()


@pytest.mark.parametrize("count", [1, 128, 300])
def test_counter_mode_ignores_the_repeats_and_keeps_the_strides(count):
    rig, dst, src = prepared()
    rig.set_mask_count()
    rig.set_vector_mask(0, count, asc.int16, COUNTER)
    rig.adds(dst, src, 1, 0, 1, asc.UnaryRepeatParams(2, 1, 16, 9), False)
    rig.copy(dst[1024:], src, 0, 2, asc.CopyRepeatParams(1, 1, 20, 3), False)  # here the count is each repeat's
    rig.set_mask_norm()
    rig.reset_mask()
    rig.check()


def test_leading_lanes_in_counter_mode_are_taken_for_a_count():
    rig, dst, src = prepared()
    rig.set_mask_count()
    rig.adds(dst, src, 1, 5, 1, DENSE)  # five ones are 31
    rig.set_mask_norm()
    rig.check(findings=[("leftover-mode", "error")])


@pytest.mark.parametrize(
    ("extent", "findings"),
    [((0,), []), ((0, 3, DENSE), []), ((128, 0, DENSE), []), ((128, 256, DENSE), [("integer-width", "error")])],
)
def test_calls_that_do_nothing(extent, findings):
    rig, dst, src = prepared()
    rig.adds(dst, src, 1, *extent)
    outcome = rig.run()
    assert np.array_equal(outcome.values["UB"], rig.images["UB"])
    assert outcome.findings == findings


def test_the_count_form_has_no_limit_of_255_repeats():
    rig = Rig()
    x = rig.tensor("int16", 300 * 256)
    rig.adds(x, x, 1, 300 * 128 - 5)
    rig.check()


def test_a_cast_in_a_mode_that_its_types_lack_does_nothing():
    rig = Rig()
    rig.cast(rig.tensor("int32"), rig.tensor("float16"), asc.RoundMode.CAST_NONE, 64)
    outcome = rig.run()
    assert np.array_equal(outcome.values["UB"], rig.images["UB"])
    assert outcome.findings == [("argument", "error")]


@pytest.mark.parametrize(("name", "dtype"), [("add", "bfloat16"), ("add", "int8"), ("div", "int32")])
def test_types_that_the_chip_lacks(name, dtype):
    rig = Rig()
    getattr(rig, name)(*[rig.tensor(dtype)] * 3, 64)
    [finding] = rig.run().run.findings
    assert finding.kind == "type" and f"no {name} on {dtype}" in finding.message
