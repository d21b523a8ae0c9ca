import pytest

from npusim.errors import InputError
from npusim.layouts import plan_copy


def test_aligned_rows_take_one_data_copy():
    plan = plan_copy("BSH", (2, 1024, 4096), (64, 128), heads=32, batch=1, head=2, row=64)
    offset = (1024 + 64) * 4096 + 256
    assert plan.pyasc() == f"asc.data_copy(ub, gm[{offset}:], asc.DataCopyParams(64, 8, 248, 0))"
    assert plan.ascend_c() == f"DataCopy(ub, gm[{offset}], DataCopyParams{{64, 8, 248, 0}});"
    assert plan.waste == 0


def test_a_ragged_row_is_padded_and_the_tile_is_cut():
    plan = plan_copy("BSND", (1, 10, 2, 20), (16, 32), "bf16", direction="out")
    assert plan.ascend_c() == "DataCopyPad(gm, ub, DataCopyExtParams{10, 40, 0, 40, 0});"
    assert (plan.rows, plan.columns, plan.ub_pitch, plan.waste) == (10, 20, 32, 0.375)


@pytest.mark.parametrize(
    ("shape", "tile", "calls"),
    [
        ((5000, 32), (5000, 32), [("DataCopy", 0, 0, 1, 5000, 0)]),
        ((5000, 64), (4096, 32), [("DataCopy", 0, 0, 4095, 1, 1), ("DataCopy", 4095 * 64, 4095 * 32, 1, 1, 1)]),
        ((2, 2**21), (2, 32), [("DataCopy", 0, 0, 2, 1, 65535)]),
        ((2, 2**21 + 32), (2, 32), [("DataCopyPad", 0, 0, 2, 32, 2**21)]),
        ((2, 2**32 + 32), (2, 32), [("DataCopyPad", 0, 0, 1, 32, 0), ("DataCopyPad", 2**32 + 32, 32, 1, 32, 0)]),
    ],
)
def test_calls_split_at_the_limits_of_their_fields(shape, tile, calls):
    assert list(plan_copy("ND", shape, tile, "int8").calls) == calls


@pytest.mark.parametrize(
    ("tile", "options", "message"),
    [
        ((1024, 128), {}, "262,144 bytes, but UB has 196,608"),
        ((8, 8), {"head": 4}, "head 4, but the tensor has 4"),
        ((0, 8), {}, "above 0"),
        ((8,), {}, "rows and columns"),
        ((8, 8), {"direction": "up"}, "direction"),
    ],
)
def test_bad_input_is_named(tile, options, message):
    with pytest.raises(InputError, match=message):
        plan_copy("BNSD", (1, 4, 2048, 128), tile, **options)
