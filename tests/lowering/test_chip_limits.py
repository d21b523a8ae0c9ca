"""The routes, types and ranges of copies and of the cube unit: each bound from both sides."""

import dataclasses

import numpy as np
import pytest
from rig import Rig

from npusim import asc
from npusim.lowering import copies, fixpipe, windows

Q, NZ, ROWS = asc.QuantModes, asc.FixpipeConfig.cfg_nz(), asc.FixpipeConfig.cfg_row_major()
OUT_OF_RANGE = {"argument.below-range", "integer-width.range", "integer-width.field"}
SCALE = 0x3F800000 | 1 << 46


def findings(call, operands, *rest, before=()):
    """`operands` gives the memory and type of each tensor, as in "L1:float16 GM:float16"."""
    rig = Rig()
    for name, *args in before:
        getattr(rig, name)(*args)
    tensors = [
        rig.tensor(dtype, 768 if space in ("BT", "FB") else 4096, space)
        for space, dtype in (operand.split(":") for operand in operands.split())
    ]
    getattr(rig, call)(*tensors, *rest)
    return rig.run(values=False).run.findings


def rules(*args, **named):
    return [finding.rule for finding in findings(*args, **named)]


WINDOW = asc.LoadData3DParamsV2((0, 0, 0, 0), 4, 8, 16, 16, 16)
STORE = asc.FixpipeParamsV220(16, 16, 16, 16, nd_num=2, src_nd_stride=1, dst_nd_stride=256)
TABLES = [
    (copies.ND2NZ_RANGES, "data_copy", "L1:float16 GM:float16", asc.Nd2NzParams(1, 2, 16, 0, 16, 2, 1, 0)),
    (copies.NZ2ND_RANGES, "data_copy", "GM:float16 UB:float16", asc.Nz2NdParamsFull(2, 1, 16, 1, 1, 16, 16)),
    (windows.RANGES, "load_data", "L0A:float16 L1:float16", WINDOW),
    (fixpipe.RANGES, "fixpipe", "GM:float32 L0C:float32", STORE),
]
# From the vendor's pages and checks, not from the tables.
BOUNDS = [
    {"nd_num": (0, 4095), "n_value": (0, 16384), "src_d_value": (1, 65535)}
    | dict.fromkeys(("dst_nz_c0_stride", "dst_nz_n_stride"), (1, 16384)),
    {"nd_num": (0, 4095), "src_nd_matrix_stride": (1, 512), "src_n_stride": (0, 4096)}
    | dict.fromkeys(("n_value", "d_value"), (1, 8192))
    | dict.fromkeys(("dst_d_stride", "dst_nd_matrix_stride"), (1, 65535)),
    dict.fromkeys(("l1_h", "l1_w", "m_start_pt"), (0, 32767)) | dict.fromkeys(("stride_w", "stride_h"), (1, 63)),
    {"n_size": (0, 4095), "m_size": (0, 8192), "dst_stride": (1, 2**32 - 1), "nd_num": (0, 4095)}
    | {"src_nd_stride": (1, 512), "dst_nd_stride": (1, 65535)},
]


@pytest.mark.parametrize(
    ("call", "operands", "params", "field", "least", "most"),
    [
        pytest.param(*case, field, *bounds[field], id=f"{type(case[-1]).__name__}-{field}")
        for (table, *case), bounds in zip(TABLES, BOUNDS, strict=True)
        for field in table
    ],
)
def test_a_field_is_held_to_its_range(call, operands, params, field, least, most):
    for value in (least - 1, least, most, most + 1)[not least :]:
        found = findings(call, operands, dataclasses.replace(params, **{field: value}))
        refused = any(f.rule in OUT_OF_RANGE and f.fields["field"] == field for f in found)
        assert refused == (not least <= value <= most), value


def mmad_of(k=64, **fields):
    return asc.MmadParams(16, 16, k, cmatrix_init_val=False, **fields)


def store(mode=Q.NoQuant, word=0, **fields):
    return asc.FixpipeParamsV220(32, 16, 16, 32, mode, word, **fields)


def bare_store(mode=Q.NoQuant, **fields):
    return asc.DataCopyCO12DstParams(32, 16, 32, 16, mode, **fields)


ND2NZ, NZ2ND = asc.Nd2NzParams(1, 4, 32, 0, 32, 4, 1, 0), asc.Nz2NdParamsFull(1, 4, 16, 1, 4, 16, 1)
SLICES, SQUARE, FRACTAL = [asc.SliceInfo(0, 15, 0, 2, 16)], asc.LoadData2dTransposeParams(), asc.LoadData2DParams()
HALVES, NIBBLES = "L0C:float32 L0A:float16 L0B:float16", "L0C:int32 L0A:int4 L0B:int4"
PADDING = asc.DataCopyExtParams(1, 16), asc.DataCopyPadExtParams(asc.float32, True, 0, 4, 1)
# The rule, the call, its tensors and its other arguments; a pair stands for a wrong value and a right one.
WRONG_AND_RIGHT = [
    ("argument.route", "data_copy", ("GM:float16 L1:float16", "GM:float16 UB:float16"), NZ2ND),
    ("type.operands", "data_copy", ("L1:int64 GM:int64", "L1:int32 GM:int32"), ND2NZ),
    ("type.operands", "data_copy", ("UB:int4 GM:int4", "UB:int8 GM:int8"), ND2NZ),
    ("type.operands", "data_copy", ("UB:int64 GM:int64", "UB:int32 GM:int32"), SLICES, SLICES, 1),
    ("type.table", "data_copy", ("BT:float16 L1:float16", "BT:float32 L1:float16"), 64),
    ("type.table", "data_copy", ("FB:float32 L1:float32", "FB:uint64 L1:uint64"), 64),
    ("portability.manual-or-library", "data_copy", ("UB:int4 GM:int4", "UB:int8 GM:int8"), 64),
    ("type.padding", "data_copy_pad", ("UB:int32 GM:int32", "UB:float32 GM:float32"), *PADDING),
    ("type.operands", "load_data", ("L0A:int4 GM:int4", "L0A:int4 L1:int4"), FRACTAL),
    ("type.operands", "load_data", ("L0A:int64 L1:int64", "L0A:int16 L1:int16"), FRACTAL),
    ("type.operands", "load_data", ("L0A:int16 L1:int16", "L0A:bfloat16 L1:bfloat16"), WINDOW),
    ("type.operands", "load_data_with_transpose", ("L0B:uint16 L1:uint16", "L0B:uint32 L1:uint32"), SQUARE),
    (
        "granularity.channels",
        "load_data",
        "L0A:float16 L1:float16",
        tuple(dataclasses.replace(WINDOW, channel_size=size) for size in (28, 24)),
    ),
    (
        "portability.manual-or-library",
        "load_data_with_transpose",
        "L0B:float16 L1:float16",
        tuple(asc.LoadData2dTransposeParams(2, 2, 1, addr_mode=mode) for mode in (1, 0)),
    ),
    ("argument.bias-memory", "mmad", (f"{HALVES} L1:float32", f"{HALVES} BT:float32"), mmad_of()),
    ("type.bias", "mmad", (f"{HALVES} BT:int32", f"{HALVES} BT:float32"), mmad_of()),
    ("type.bias", "mmad", (f"{NIBBLES} BT:int32", NIBBLES), mmad_of()),
    ("granularity.odd-k", "mmad", NIBBLES, (mmad_of(63), mmad_of(62))),
    ("type.fixpipe-to-l1", "fixpipe", ("L1:float32 L0C:float32", "GM:float32 L0C:float32"), store(), NZ),
    ("argument.rows-in-l1", "fixpipe", "L1:float16 L0C:float32", store(Q.F322F16), (ROWS, NZ)),
    ("argument.channel-split", "fixpipe", "GM:float32 L0C:float32", store(is_channel_split=True), (ROWS, NZ)),
    ("argument.needless-words", "fixpipe", "GM:float16 L0C:int32 L1:uint64", (store(Q.DEQF16), store(Q.VDEQF16))),
    ("argument.quant-words", "fixpipe", "GM:float16 L0C:int32", (store(Q.VDEQF16), store(Q.DEQF16))),
    ("argument.quant-scale", "fixpipe", "GM:int8 L0C:int32", (store(Q.REQ8, 0x7F800000), store(Q.REQ8, 0x7F7FFFFF))),
    ("argument.quant-scale", "fixpipe", "GM:int8 L0C:int32", (store(Q.REQ8, 0x007FFFFF), store(Q.REQ8, 0x00800000))),
    ("argument.later-chips", "data_copy", "GM:int32 L0C:int32", (bare_store(relu_pre=2), bare_store(relu_pre=1))),
]


@pytest.mark.parametrize("case", WRONG_AND_RIGHT, ids=lambda case: f"{case[0]}-{case[1]}")
def test_what_the_chip_lacks_is_reported(case):
    rule, *parts = case
    wrong, right = ([part[side] if isinstance(part, tuple) else part for part in parts] for side in (0, 1))
    assert rule in rules(*wrong)
    assert rules(*right) == []


@pytest.mark.parametrize(
    ("params", "setter"),
    [
        (bare_store(Q.DEQF16), ("set_fix_pipe_pre_quant_flag", SCALE)),
        (bare_store(Q.F322F16, nz2nd_en=True), ("set_fixpipe_nz2nd_flag", 1, 0, 0)),
    ],
)
def test_a_copy_from_l0c_needs_its_registers_set(params, setter):
    operands = "GM:float16 L0C:" + ("float32" if params.nz2nd_en else "int32")
    [finding] = findings("data_copy", operands, params)
    assert finding.rule == "undefined.fixpipe-register" and setter[0] in finding.fix
    assert rules("data_copy", operands, params, before=[setter]) == []


def test_fixpipe_leaves_its_scale_and_its_matrices_in_the_registers():
    rig, sums = Rig(), np.arange(512)
    first, second, src = (
        rig.tensor("int8", 512, "GM"),
        rig.tensor("int8", 512, "GM"),
        rig.tensor("int32", sums % 60, "L0C"),
    )
    rig.set_fix_pipe_pre_quant_flag(SCALE)
    rig.fixpipe(first, src, asc.FixpipeParamsV220(16, 16, 16, 16, Q.REQ8, SCALE + (1 << 23), 2, 1, 256))
    rig.data_copy(second, src, asc.DataCopyCO12DstParams(16, 16, 16, 16, Q.REQ8, nz2nd_en=True))
    assert (rig.run()[second][:512] == sums % 60 * 2).all()


@pytest.mark.parametrize(
    ("boundary", "found"),
    [(1023, "argument.below-range"), (1024, "argument.unsupported"), (2047, "argument.unsupported"), (2048, None)],
)
def test_a_boundary_matters_only_to_a_load_that_reaches_it(boundary, found):
    window = dataclasses.replace(WINDOW, channel_size=32)
    reported = rules("load_data", "L0A:float16 L1:float16", window, before=[("set_load_data_boundary", boundary)])
    assert reported[:1] == [found] * bool(found)


@pytest.mark.parametrize(("dtype", "found"), [(asc.float32, ["type.map-padding"]), (asc.float16, [])])
def test_the_padding_of_a_3d_load_is_set_in_its_type(dtype, found):
    settings = [("set_fmatrix", 4, 7, (1, 0, 0, 0)), ("set_load_data_padding_value", asc.number(1, dtype))]
    window = asc.LoadData3DParamsV2Pro(16, ext_config=16 << 16 | 16)
    assert rules("load_data", "L0A:float16 L1:float16", window, before=settings) == found
