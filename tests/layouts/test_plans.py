import runpy
import textwrap
from dataclasses import replace

import by_index
import numpy as np
import pytest
from command_line import run_npusim
from hypothesis import given, settings
from hypothesis import strategies as st

from npusim import InputError, workspace
from npusim.kernels.conversion import prove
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
    assert prove(plan_copy("ND", shape, tile, "int8")).passed
    assert prove(plan_copy("ND", shape, tile, "int8", direction="out")).passed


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


KERNEL = """
from npusim import asc

@asc.jit
def load(tensor, image, count):
    gm, image_gm = asc.GlobalTensor(), asc.GlobalTensor()
    gm.set_global_buffer(tensor)
    image_gm.set_global_buffer(image)
    ub = asc.LocalTensor(tensor.dtype, asc.TPosition.VECIN, 0, count)
{calls}
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(image_gm, ub, count)
"""


@settings(max_examples=40)
@given(
    layout=st.sampled_from(by_index.NAMES),
    head_dim=st.sampled_from([3, 16, 24, 32]),
    tile=st.tuples(st.integers(1, 8), st.sampled_from([1, 16, 17, 32])),
    corner=st.tuples(st.integers(0, 2), st.integers(0, 5), st.integers(0, 2)),
    dtype=st.sampled_from([np.int8, np.float16, np.float32]),
)
def test_the_printed_calls_load_the_tile(tmp_path_factory, layout, head_dim, tile, corner, dtype):
    tokens, (head, row, column) = by_index.sequences([6, 6], 3, head_dim, dtype), corner
    x, packed = by_index.lay_out(tokens, layout), layout in by_index.PACKED
    place = {"heads": 3, "batch": int(not packed), "head": head, "row": row + 6 * packed, "column": column}
    plan = plan_copy(layout, x.shape, tile, dtype, **place)
    path = tmp_path_factory.mktemp("plan") / "kernel.py"
    path.write_text(KERNEL.format(calls=textwrap.indent(plan.pyasc(), "    ")))
    image = np.zeros((plan.rows, plan.ub_pitch), dtype)
    runpy.run_path(str(path))["load"][1](x, workspace(image), image.size)
    expected = tokens[1][row : row + tile[0], head, column : column + tile[1]]
    assert image[:, : plan.columns].tobytes() == expected.tobytes()
    assert prove(plan_copy(layout, x.shape, tile, dtype, direction="out", **place)).passed


@pytest.mark.parametrize("direction", ["in", "out"])
@pytest.mark.parametrize("change", [{"gm_gap": 38}, {"block_count": 7}, {"block_len": 42, "gm_gap": 38}])
def test_a_wrong_plan_fails_its_proof(direction, change):
    plan = plan_copy("ND", (8, 40), (8, 20), direction=direction)
    assert not prove(replace(plan, calls=(plan.calls[0]._replace(**change),))).passed


def test_short_rows_cost_more_than_the_same_bytes_in_one_piece():
    scattered, whole = (prove(plan_copy("ND", (2048, width), (2048, 16))).time_us for width in (1024, 16))
    assert scattered > whole > 0


def test_the_command_prints_both_languages_and_the_proof(capsys):
    printed = run_npusim(capsys, "explain plan --layout bsh --shape 2,1024,4096 --heads 32 --tile 64x100 --head 3")
    for part in ("gm[384:], asc.DataCopyExtParams(64, 200, 7992", "{64, 200, 7992", "10.7% is padding", "12,800 B"):
        assert part in printed
    assert "64 GiB" in run_npusim(capsys, "explain plan --layout ND --shape 9,99999999999 --tile 9x8", 2)
