"""The results that the vendor's manual prints."""

import json
import re

import numpy as np
import pytest
from oracle.memory import bits_of, numpy_type
from outside import shared
from rig import Rig

from npusim import asc

EXAMPLES = json.loads(shared("conformance/vendor-examples.json").read_text())
RENAMED = {"And": "bitwise_and", "Or": "bitwise_or", "Not": "bitwise_not", "MulAddRelu": "fused_mul_add_relu"}
RENAMED |= {"TransDataTo5HD": "trans_data_to_5hd", "Mmad+Fixpipe": "matmul"}


def numbers(values, dtype):
    return np.array([float(value) if isinstance(value, str) else value for value in values]).astype(numpy_type(dtype))


def tensor(rig, spec, space="UB"):
    """Padded with zeros, which a count that is rounded up to whole bytes may read."""
    return rig.tensor(spec["dtype"], np.pad(numbers(spec["values"], spec["dtype"]), (0, 32)), space)


def filled(struct, p):
    return struct(**{name: value for name, value in p.items() if name in struct.__dataclass_fields__})


def extent(p, struct):
    return (p["count"],) if "count" in p else (p["mask"], p["repeat"], filled(struct, p))


def copy(rig, example, p):
    inputs, (first, *_, last) = example["inputs"], p["route"].split("->")
    src = tensor(rig, inputs["src"], first)
    dst = tensor(rig, inputs["dst"], last) if "dst" in inputs else rig.tensor(src.dtype, space=last)
    if "block_len" in p:
        local, params = rig.tensor(src.dtype), filled(asc.DataCopyParams, p)
        rig.data_copy_pad(local, src, params, filled(asc.DataCopyPadParams, p))
        rig.data_copy_pad(dst, local, params)
        return dst
    if "atomic" in p:
        getattr(rig, f"set_atomic_{p['atomic']}")(asc.DataType(src.dtype))
    rig.data_copy(dst, src, filled(getattr(asc, p["form"]), p) if "form" in p else p["count"])
    rig.set_atomic_none()
    return dst


def matmul(rig, example, p):
    (m, n, k), dtype, inputs = (p[size] for size in "mnk"), example["dtype"], example["inputs"]
    c0, wide = 256 // bits_of(dtype), "int32" if dtype == "int8" else "float32"
    a1, b1, a2, b2 = (rig.tensor(dtype, space=space) for space in ("L1", "L1", "L0A", "L0B"))
    total, dst = rig.tensor(wide, space="L0C"), rig.tensor(example["expected"]["dtype"], space="GM")
    rig.data_copy(a1, tensor(rig, inputs["a"], "GM"), asc.Nd2NzParams(1, m, k, 0, k, m, 1, 0))
    rig.data_copy(b1, tensor(rig, inputs["b"], "GM"), asc.Nd2NzParams(1, k, n, 0, n, k, 1, 0))
    for i in range(m // 16):
        rig.load_data(a2[16 * i * k :], a1, asc.LoadData2DParams(i, k // c0, m // 16))
    for i in range(k // c0):
        squares = asc.LoadData2dTransposeParams(i, n // c0, k // c0, c0 // 16 - 1)
        rig.load_data_with_transpose(b2[c0 * i * n :], b1, squares)
    rig.mmad(total, a2, b2, asc.MmadParams(m, n, k))
    words = [tensor(rig, inputs["deq"], "L1")] if "deq" in inputs else []
    rig.fixpipe(dst, total, *words, asc.FixpipeParamsV220(n, m, m, n, asc.QuantModes[p["quant_pre"]]))
    return dst


def arguments(rig, name, dst, sources, p):
    """What follows the destination in a call of the vector unit."""
    scalar, strides = [p["scalar"]] if "scalar" in p else [], [value for key, value in p.items() if "stride" in key]
    match name:
        case "cast":
            p = p | {"count": 2} if dst.dtype == "int4" else p
            return *sources, asc.RoundMode[p["round_mode"]], *extent(p, asc.UnaryRepeatParams)
        case "compare":
            return *sources, asc.CMPMODE[p["mode"]], p["count"]
        case "select":
            return sources[-1], *sources[:-1], *scalar, asc.SelMode(p["mode"]), p["count"]
        case "drop_out":
            return *sources, rig.tensor("uint8"), p["keep_prob"], filled(asc.DropOutShapeInfo, p)
        case "duplicate":
            return *scalar, p["mask"], p["repeat"], *strides
        case "brcb":
            return *sources, p["repeat"], asc.BrcbRepeatParams(*strides)
        case "gather":
            return *sources, p["src_base_addr"], p["count"]
        case "gather_mask":
            params = filled(asc.GatherMaskParams, p | {"repeat_times": p["repeat"]})
            return *sources, p["pattern"], p["reduce_mode"], p["mask"], params
        case "transpose":
            return sources
        case "reduce_sum" | "reduce_max" | "reduce_min":
            return *sources, rig.tensor(dst.dtype), *p.values()
        case "whole_reduce_sum" | "whole_reduce_max":
            return *sources, p["mask"], p["repeat"], *strides, *([asc.ReduceOrder[p["order"]]] if "order" in p else [])
        case "block_reduce_sum" | "block_reduce_max":
            return *sources, p["repeat"], p["mask"], *strides
    return *sources, *scalar, *extent(p, asc.BinaryRepeatParams if len(sources) == 2 else asc.UnaryRepeatParams)


def program(rig, example, p):
    """Name the example's calls, and return their destination."""
    name, inputs = example["instruction"], dict(example["inputs"])
    name = RENAMED.get(name) or re.sub("(?<=.)([A-Z])", r"_\1", name).lower()
    if name == "matmul" or name.startswith("data_copy"):
        return (matmul if name == "matmul" else copy)(rig, example, p)
    dst = tensor(rig, inputs.pop("dst")) if "dst" in inputs else rig.tensor(example["expected"]["dtype"])
    sources = [tensor(rig, spec) for spec in inputs.values()]
    if name == "trans_data_to_5hd":
        sides = (dst, p["dst_list_byte_offsets"]), (*sources, p["src_list_byte_offsets"])
        lists = ([whole[byte * 8 // bits_of(dst.dtype) :] for byte in offsets] for whole, offsets in sides)
        rig.trans_data_to_5hd(*lists, filled(asc.TransDataTo5HDParams, p | {"repeat_times": p["repeat"]}))
    else:
        getattr(rig, name)(dst, *arguments(rig, name, dst, sources, p))
    return dst


@pytest.mark.parametrize("example", [e for e in EXAMPLES if e["expected"]["use"] != "skip"], ids=lambda e: e["id"])
def test_example(example):
    expected, dtype = example["expected"], example["expected"]["dtype"]
    for mode, values in expected.get("values_by_mode", {None: expected.get("values")}).items():
        rig = Rig()
        dst = program(rig, example, example["params"] | ({"round_mode": mode} if mode else {}))
        outcome = rig.run()
        assert outcome.findings == [("non-finite", "note")] * (example["id"] == "compare-ne-nan")
        places = [i for i, value in enumerate(values) if value is not None]
        wanted = numbers([values[i] for i in places], dtype).astype(float)
        results = (outcome[dst].astype(int) & 15 ^ 8) - 8 if dtype == "int4" else outcome[dst]
        results = results[places].astype(float)
        rtol = 0 if expected["compare"] == "exact" else expected["compare"]["rtol"]
        np.testing.assert_allclose(results, wanted, rtol)
        assert np.array_equal(np.signbit(results[wanted == 0]), np.signbit(wanted[wanted == 0]))
        if "indices" in expected:
            assert outcome[dst.as_type("uint16")][1 : len(values) : 2].tolist() == expected["indices"]
        if "rsvd_cnt" in expected:
            assert outcome.returned == [expected["rsvd_cnt"]]
