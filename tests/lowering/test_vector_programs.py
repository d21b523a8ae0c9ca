"""The vector unit's calls that are short programs: what they leave in the mask, overwrite and wait for."""

import numpy as np
import pytest
from bodies import assert_bound, outcome, settle, slot
from twins import ALL, E, V, f16, f32, i32, order

from npusim import asc

u32, BINARY = asc.uint32, asc.BinaryRepeatParams()


def ones():
    return slot(1, fill=1.0, slots=3)


def zero_offsets():
    return slot(4, u32, 0)


LEFT = {
    "gather, with a tail": (lambda: asc.gather(slot(0), ones(), zero_offsets(), 0, 133), range(5)),
    "gather, without": (lambda: asc.gather(slot(0), ones(), zero_offsets(), 0, 128), range(64)),
    "gatherb": (
        lambda: asc.gatherb(slot(0, u32), slot(1, u32), zero_offsets(), 1, asc.GatherRepeatParams()),
        range(64),
    ),
    "maximum of a few": (lambda: asc.reduce_max(slot(0), ones(), slot(4), 21), range(21)),
    "minimum with a tail": (lambda: asc.reduce_min(slot(0), ones(), slot(4), 200), [0, 1]),
    "maximum of 3 repeats": (lambda: asc.reduce_max(slot(0), ones(), slot(4), 192), [0]),
    "maximum of 3, with its index": (lambda: asc.reduce_max(slot(0), ones(), slot(4), 192, True), [0, 2, 4]),
    "maximum of 70 repeats": (lambda: asc.reduce_max(slot(0), ones(), slot(4), 64, 70, 8), [0, 2, 4]),
    "sum of 5 repeats": (lambda: asc.reduce_sum(slot(0), ones(), slot(4), 64, 5, 8), [0, 2]),  # 5, as bits
    "sum of 70 repeats": (lambda: asc.reduce_sum(slot(0), ones(), slot(4), 64, 70, 8), [0, 1]),
    "sum by count": (lambda: asc.reduce_sum(slot(0), ones(), slot(4), 70), range(64)),
    "a reduction with no lanes": (lambda: asc.reduce_max(slot(0), slot(1), slot(4), 0, 2, 8), range(3)),
    "indices of a block": (lambda: asc.create_vec_index(slot(0), 0, 8), range(3)),
    "indices of a repeat": (lambda: asc.create_vec_index(slot(0), 0, 64), range(8)),
    "indices with a tail": (lambda: asc.create_vec_index(slot(0), 0, 140), range(12)),
}


@pytest.mark.parametrize("name", LEFT)
def test_the_mask_that_a_call_leaves(name):
    call, lanes = LEFT[name]

    def body():
        probe = slot(9, fill=0.0)
        asc.set_vector_mask(3, f32, asc.MaskMode.NORMAL)
        call()
        asc.duplicate(probe, 1.0, 0, 1, 1, 8, is_set_mask=False)
        return np.flatnonzero(probe.peek()).tolist()

    assert outcome(body) == (list(lanes), [])


@pytest.mark.parametrize(
    "call",
    [
        lambda x, offsets: asc.gather(slot(0), x, offsets, 0, 9),
        lambda x, offsets: asc.reduce_max(slot(0), x, slot(5), 9),
        lambda x, offsets: asc.create_vec_index(slot(0), 0, 9),
    ],
)
def test_these_count_forms_stay_in_counter_mode(call):
    def body(mode):
        operands = ones(), zero_offsets()
        mode()
        call(*operands)
        asc.set_mask_norm()

    assert_bound(body, asc.set_mask_norm, asc.set_mask_count, "leftover-mode")


def test_select_warns_if_it_replaces_a_mask_that_it_was_told_to_keep():
    def body(lanes):
        x, bits = ones(), slot(4, u32, 0)
        asc.set_vector_mask(20, f32, asc.MaskMode.NORMAL)
        asc.select(slot(0), bits, x, 2.0, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, lanes, 1, BINARY, is_set_mask=False)

    assert_bound(body, 20, 0, "argument")


def test_select_by_count_ends_with_a_barrier_only_for_two_tensors():
    def body(mode):
        x, z, bits = ones(), slot(0), slot(4, u32, 0)
        asc.select(z, bits, x, 2.0 if mode == asc.SelMode.VSEL_TENSOR_SCALAR_MODE else x, mode, 64)
        asc.abs(x, z, 64)

    assert_bound(body, asc.SelMode.VSEL_TENSOR_TENSOR_MODE, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, "race")


def test_only_one_repeat_with_an_index_needs_a_flag_before_the_scalar_unit_reads():
    def body(count):
        z = slot(0)
        asc.reduce_min(z, ones(), slot(4), count, True)
        z.get_value(0)

    assert_bound(body, 65, 64, "race")


def test_a_sum_of_more_repeats_than_lanes_needs_that_flag_too():
    def body(repeats):
        z = slot(0)
        asc.reduce_sum(z, ones(), slot(4), 64, repeats, 8)
        z.get_value(0)

    assert_bound(body, 64, 65, "race")


def test_indices_start_in_the_scalar_unit():
    def body(wait):
        z = slot(0)
        asc.duplicate(z, 0.0, 8)
        wait()
        asc.create_vec_index(z, 0, 20)

    assert_bound(body, lambda: order(E.V_S), lambda: asc.pipe_barrier(V), "race")


def test_add_deq_relu_uses_up_both_sources_and_may_end_in_one():
    def body():
        a, b = slot(1, i32, 3, 2), slot(3, i32, 4, 2)
        asc.set_deq_scale(0.5)
        asc.add_deq_relu(result := b.reinterpret_cast(f16), a, b, 100)
        settle()
        return np.flatnonzero(a.peek().mask).tolist(), result.peek()[:100].tolist(), b.peek()[50:100].tolist()

    assert outcome(body) == ((list(range(100)), [3.5] * 100, [4] * 50), [])


def test_a_full_sort_leaves_its_result_in_its_scratch_too():
    def body():
        scores, z, work = slot(1), slot(0), slot(2)
        asc.create_vec_index(scores, 0, 96)
        asc.pipe_barrier(ALL)
        asc.sort(z, scores, zero_offsets(), work, 3, True)
        return work.peek()[:192:2].tolist()

    assert outcome(body) == (list(range(95, -1, -1)), [])
