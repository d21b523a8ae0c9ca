"""Each overload of the vector unit issues what the same call does in Python."""

import pytest
from cpp import compiled, issued

import npusim
from npusim import asc

# A case is its C++ and its Python. Tensors are named by type and number: h is half, f float, i int32, u uint32,
# s int16, w uint16, c int8, b uint8 and q uint64.
TYPES = {
    **{"h": ("half", asc.float16), "f": ("float", asc.float32), "i": ("int32_t", asc.int32)},
    **{"u": ("uint32_t", asc.uint32), "s": ("int16_t", asc.int16), "w": ("uint16_t", asc.uint16)},
    **{"c": ("int8_t", asc.int8), "b": ("uint8_t", asc.uint8), "q": ("uint64_t", asc.uint64)},
}
TENSORS = [f"{letter}{number}" for letter in TYPES for number in range(3)]
SLOT = 4096
UNARY = "{2, 1, 16, 9}", "UnaryRepeatParams(2, 1, 16, 9)"
BINARY = "{2, 1, 0, 16, 9, 3}", "BinaryRepeatParams(2, 1, 0, 16, 9, 3)"
CASES = {}


def case(cpp, python):
    CASES[cpp] = python


def masked(cpp, python, types, head, tail, python_head=None, sets=True):
    """The forms with a number of lanes, with bits, and with the mask as it stands. `tail` is C++, then Python."""
    python_head = python_head or head
    case(f"{cpp}({head}, 40, {tail[0]})", f"{python}({python_head}, 40, {tail[1]})")
    case(f"{cpp}({head}, bits, {tail[0]})", f"{python}({python_head}, bits, {tail[1]})")
    if sets:
        case(
            f"SetVectorMask<float>(9); {cpp}<{types}false>({head}, MASK_PLACEHOLDER, {tail[0]})",
            f"set_vector_mask(9, float32, MaskMode.NORMAL); {python}({python_head}, 0, {tail[1]}, is_set_mask=False)",
        )


def every_form(cpp, python, types, head, params, python_head=None):
    case(f"{cpp}({head}, 256)", f"{python}({python_head or head}, 256)")
    masked(cpp, python, types, head, [f"3, {text}" for text in params], python_head)


for name in ("Abs", "Exp", "Ln", "Reciprocal", "Relu", "Rsqrt", "Sqrt"):
    every_form(name, name.lower(), "float, ", "f0, f1", UNARY)
every_form("Not", "bitwise_not", "int16_t, ", "s0, s1", UNARY)
for name in ("Add", "Sub", "Mul", "Div", "Max", "Min"):
    every_form(name, name.lower(), "half, ", "h0, h1, h2", BINARY)
for name, python in {
    **{"AddRelu": "add_relu", "SubRelu": "sub_relu", "FusedMulAdd": "fused_mul_add"},
    **{"FusedMulAddRelu": "fused_mul_add_relu", "MulAddRelu": "fused_mul_add_relu"},
}.items():
    every_form(name, python, "float, ", "f0, f1, f2", BINARY)
for name in ("And", "Or"):
    every_form(name, f"bitwise_{name.lower()}", "uint16_t, ", "w0, w1, w2", BINARY)
for name, python in {"AddReluCast": "add_relu_cast", "SubReluCast": "sub_relu_cast", "MulCast": "mul_cast"}.items():
    every_form(name, python, "int8_t, half, ", "c0, h1, h2", BINARY)
every_form("MulAddDst", "mul_add_dst", "float, half, ", "f0, h1, h2", BINARY)
for name, python in {"Adds": "adds", "Muls": "muls", "Maxs": "maxs", "Mins": "mins", "LeakyRelu": "leaky_relu"}.items():
    every_form(name, python, "half, ", "h0, h1, half(0.3)", UNARY, "h0, h1, 0.3")
every_form("ShiftLeft", "shift_left", "int32_t, int32_t, ", "i0, i1, 3", UNARY)
every_form("ShiftRight", "shift_right", "int32_t, ", "i0, i1, 3", UNARY)
case("ShiftRight(i0, i1, 3, 9, 1, {}, true)", "shift_right(i0, i1, 3, 9, 1, UnaryRepeatParams(), round_en=True)")
every_form("Axpy", "axpy", "float, half, ", "f0, h1, half(2)", UNARY, "f0, h1, 2")
case(
    "SetMaskCount(); SetVectorMask<float, MaskMode::COUNTER>(0, 99); Muls<float, false>(f0, f1, 2, 0); SetMaskNorm()",
    "set_mask_count(); set_vector_mask(0, 99, float32, MaskMode.COUNTER); muls(f0, f1, 2, 0, False); set_mask_norm()",
)
case(
    "SetVectorMask<half>(7); ResetMask(); Abs<half, false>(h0, h1, 1, 1, {})",
    "abs(h0, h1, 128, 1, UnaryRepeatParams())",
)
for sign, python in {"+": "add", "-": "sub", "*": "mul", "&": "bitwise_and", "|": "bitwise_or"}.items():
    case(f"s0 = s1 {sign} s2", f"{python}(s0, s1, s2, 2048)")
case("f0 = f1 / f2", "div(f0, f1, f2, 1024)")
for sign, mode in {"<": "LT", ">": "GT", "<=": "LE", ">=": "GE", "==": "EQ", "!=": "NE"}.items():
    case(f"b0 = f1 {sign} f2", f"compare(b0, f1, f2, CMPMODE.{mode}, 1024)")

every_form("Cast", "cast", "half, float, ", "h0, f1, RoundMode::CAST_ODD", UNARY)
WORD = "SetDeqScale(0.5f, -3, true); ", "set_deq_scale(0.5, -3, True); "
FACTOR = "SetDeqScale(half(0.5)); ", "set_deq_scale(0.5); "
for name in ("CastDeq", "CastDequant"):
    case(f"{WORD[0]}{name}<int8_t, int16_t, false, false>(c0, s1, 99)", f"{WORD[1]}cast_deq(c0, s1, 99, False, False)")
    case(
        f"{WORD[0]}{name}<int8_t, int16_t, true, false>(c0, s1, bits, 2, {UNARY[0]})",
        f"{WORD[1]}cast_deq(c0, s1, bits, 2, {UNARY[1]}, True, False)",
    )
case(
    "VdeqInfo info; info.vdeqScale[1] = 2; info.vdeqOffset[2] = -1; info.vdeqSignMode[0] = true; SetDeqScale(q0, info);"
    "PipeBarrier<PIPE_ALL>(); CastDeq(c0, s1, 99)",
    "set_deq_scale(q0, VdeqInfo([0, 2] + [0] * 14, [0, 0, -1] + [0] * 13, [True] + [False] * 15));"
    "pipe_barrier(PipeID.PIPE_ALL); cast_deq(c0, s1, 99)",
)
case(f"{FACTOR[0]}AddDeqRelu(h0, i1, i2, 99)", f"{FACTOR[1]}add_deq_relu(h0, i1, i2, 99)")
for chosen in ("", "<true>", "<half, int32_t>"):
    case(
        f"{FACTOR[0]}AddDeqRelu{chosen}(h0, i1, i2, 40, 2, {{1, 1, 1, 4, 8, 8}})",
        f"{FACTOR[1]}add_deq_relu(h0, i1, i2, 40, 2, BinaryRepeatParams(1, 1, 1, 4, 8, 8))",
    )

every_form("Compare", "compare", "float, uint8_t, ", "b0, f1, f2, CMPMODE::GE", BINARY)
for name in ("Compares", "CompareScalar"):
    every_form(name, "compare_scalar", "int32_t, uint8_t, ", "b0, i1, 5, CMPMODE::EQ", UNARY)
masked("Compare", "compare", "float, ", "f1, f2, CMPMODE::LT", BINARY)
for second, mode in (("f2", "CMPMASK_SPR"), ("f2", "TENSOR_TENSOR_MODE"), ("float(2)", "TENSOR_SCALAR_MODE")):
    every_form("Select", "select", "float, uint8_t, ", f"f0, b0, f1, {second}, SELMODE::VSEL_{mode}", BINARY)
case(
    "SetCmpMask(b0); PipeBarrier<PIPE_V>(); GetCmpMask(b1)",
    "set_cmp_mask(b0); pipe_barrier(PipeID.PIPE_V); get_cmp_mask(b1)",
)
LOADED = "SetCmpMask(f2); PipeBarrier<PIPE_V>(); ", "set_cmp_mask(f2); pipe_barrier(PipeID.PIPE_V); "
case(f"{LOADED[0]}Select(f0, b0, f1, 2, {BINARY[0]})", f"{LOADED[1]}select(f0, b0, f1, 2, {BINARY[1]})")
case(
    f"{LOADED[0]}Select<float, SELMODE::VSEL_CMPMASK_SPR>(f0, f1, f2, 2, {BINARY[0]})",
    f"{LOADED[1]}select(f0, f1, f2, 2, {BINARY[1]}, SelMode.VSEL_CMPMASK_SPR)",
)

for kind in ("Sum", "Max", "Min"):
    new, low = f"<ReduceType::{kind.upper()}>", kind.lower()
    masked(f"WholeReduce{kind}", f"whole_reduce_{low}", "float, ", "f0, f1", ["3, 2, 1, 9"] * 2)
    masked(f"ReduceRepeat{new}", f"whole_reduce_{low}", "", "f0, f1", ["3, 2, 1, 9"] * 2, sets=False)
    masked(f"Reduce{kind}", f"reduce_{low}", "", "f0, f1, f2", ["3, 9"] * 2, sets=False)
    case(f"Reduce{kind}(f0, f1, f2, 300)", f"reduce_{low}(f0, f1, f2, 300)")
    for mask in ("40", "bits"):
        python = f"block_reduce_{low}(h0, h1, 3, {mask}, 2, 1, 9)"
        case(f"BlockReduce{kind}(h0, h1, 3, {mask}, 2, 1, 9)", python)
        case(f"ReduceDataBlock{new}(h0, h1, {mask}, 3, 2, 1, 9)", python)
case("ReduceMax(f0, f1, f2, 300, true)", "reduce_max(f0, f1, f2, 300, True)")
case("ReduceMin(f0, f1, f2, 40, 3, 9, true)", "reduce_min(f0, f1, f2, 40, 3, 9, True)")
ONLY = "3, 2, 1, 9, ReduceOrder::ORDER_ONLY_INDEX"
case(f"WholeReduceMin(h0, h1, 40, {ONLY})", f"whole_reduce_min(h0, h1, 40, {ONLY})")
case("PairReduceSum(h0, h1, 3, 40, 2, 1, 9)", "pair_reduce_sum(h0, h1, 3, 40, 2, 1, 9)")
case("ReducePairElem<ReduceType::SUM>(h0, h1, 40, 3, 2, 1, 9)", "pair_reduce_sum(h0, h1, 3, 40, 2, 1, 9)")
case("RepeatReduceSum(h0, h1, 3, 40, 0, 1, 2, 9)", "repeat_reduce_sum(h0, h1, 3, 40, 0, 1, 2, 9)")

case(
    "Duplicate(f1, 0.5f, 200); PipeBarrier<PIPE_V>(); ReduceSum(f0, f1, f2, 200); Duplicate(f2, GetAccVal<float>(), 8)",
    "duplicate(f1, 0.5, 200); pipe_barrier(PipeID.PIPE_V); reduce_sum(f0, f1, f2, 200); duplicate(f2, 100, 8)",
)
for kind, value in (("Max", 7), ("Min", -7)):
    case(
        f"h1.SetValue(700, {value}); h1.SetValue(900, {value}); PipeBarrier<PIPE_ALL>(); half value, index;"
        f"WholeReduce{kind}(h0, h1, 128, 9, 1, 1, 8, ReduceOrder::ORDER_ONLY_VALUE);"
        "GetReduceMaxMinCount(value, index); Duplicate(h2, value, GetScalarBitcodeValue(index))",
        f"h1.set_value(700, {value}); h1.set_value(900, {value}); pipe_barrier(PipeID.PIPE_ALL);"
        f"whole_reduce_{kind.lower()}(h0, h1, 128, 9, 1, 1, 8, ReduceOrder.ORDER_ONLY_VALUE);"
        f"duplicate(h2, {value}, 700)",
    )

every_form("Duplicate", "duplicate", "int32_t, ", "i0, -7", ["2, 16"] * 2)
case("NumericLimits<half>::Lowest(h0, 99)", "duplicate(h0, -65504, 99)")
case("CreateVecIndex(i0, 5, 200)", "create_vec_index(i0, 5, 200)")
masked("CreateVecIndex", "create_vec_index", "", "i0, 5", ["3, 2, 16"] * 2, sets=False)
case("Brcb(f0, f1, 2, {2, 16})", "brcb(f0, f1, 2, BrcbRepeatParams(2, 16))")
masked("Copy", "copy", "half, ", "h0, h1", ["3, {2, 1, 16, 9}", "3, CopyRepeatParams(2, 1, 16, 9)"])
case("Gather(f0, f1, u0, 8, 200)", "gather(f0, f1, u0, 8, 200)")
masked("Gather", "gather", "", "f0, f1, u0, 8", ["3, 9"] * 2, sets=False)
case("Gatherb(w0, w1, u0, 2, {2, 16})", "gatherb(w0, w1, u0, 2, GatherRepeatParams(2, 16))")
for pattern in ("2", "u0"):
    case(
        f"uint64_t kept; GatherMask(f0, f1, {pattern}, true, 70, {{1, 2, 9, 1}}, kept);"
        "Duplicate(i0, int32_t(kept + 1000 * GetGatherMaskRemainCount()), 8)",
        f"kept = gather_mask(f0, f1, {pattern}, True, 70, GatherMaskParams(1, 2, 9, 1)); duplicate(i0, 1001 * kept, 8)",
    )
case(
    "h2.SetSize(16); BilinearInterpolation(h0, h1, u0, h2, 128, 2, false, 1, 128, 2, b0)",
    "h2.set_size(16); bilinear_interpolation(h0, h1, u0, h2, 128, 2, False, 1, 128, 2, b0)",
)

case("Transpose(h0, h1)", "transpose(h0, h1)")
case(
    "Transpose(h0, h1, b0, {2, 3, 4, 8, TransposeType::TRANSPOSE_NCHW2NHWC})",
    "transpose(h0, h1, b0, TransposeParamsExt(2, 3, 4, 8, TransposeType.TRANSPOSE_NCHW2NHWC))",
)
for element, taken in (("LocalTensor<half>", ""), ("uint64_t", ".GetPhyAddr()")):
    case(
        f"{element} to[16], from[16];"
        f"for (int n = 0; n < 16; ++n) {{ to[n] = h0[16 * n]{taken}; from[n] = h1[32 * n]{taken}; }}"
        "TransDataTo5HD<half>(to, from, {false, false, 2, 16, 1})",
        "trans_data_to_5hd([h0[16 * n :] for n in range(16)], [h1[32 * n :] for n in range(16)],"
        "TransDataTo5HDParams(False, False, 2, 16, 1))",
    )
case(
    "for (int n = 0; n < 16; ++n) { q0.SetValue(n, uint32_t(h0.GetPhyAddr(16 * n))); }"
    "PipeBarrier<PIPE_ALL>(); TransDataTo5HD<half>(q0, q0, {})",
    "[q0.set_value(n, 32 * n) for n in range(16)];"
    "pipe_barrier(PipeID.PIPE_ALL); trans_data_to_5hd(q0, q0, TransDataTo5HDParams())",
)

case("Sort32(f0, f1, u0, 2)", "sort32(f0, f1, u0, 2)")
case("Concat(f1, f1, f2, 5); Sort<float, true>(f0, f1, u0, f2, 5)", "sort(f0, f1, u0, f2, 5, True)")
case("Extract(f0, u0, f1, 2)", "adv.extract(f0, u0, f1, 2)")
MERGED = "mrg_sort(f0, MrgSortSrcList(float32, f1, f2), MrgSort4Info([8, 4, 0, 0], True, 3, 1))"
case(
    "const uint16_t lengths[] = {8, 4, 0, 0}; uint16_t n[4]; MrgSort(f0, {f1, f2, {}, {}}, {lengths, true, 3, 1});"
    "GetMrgSortResult(n[0], n[1], n[2], n[3]); Duplicate(w0, n[0], GetSortLen<half>(4))",
    f"{MERGED}; duplicate(w0, get_mrg_sort_result()[0], 16)",
)
case(
    "uint16_t lengths[] = {8, 4, 0, 0}; uint32_t n[4]; MrgSort<float, true>(f0, {f1, f2, f2, f2}, lengths, n, 3, 1);"
    "Duplicate(u0, n[0], GetSortOffset<float>(4))",
    f"{MERGED}; duplicate(u0, get_mrg_sort_result()[0], 8)",
)

for cpp, value in {
    **{"GetBitCount<1>(0xF1)": 5, "ScalarGetCountOfValue<0>(0xF1)": 59, "GetSFFValue<0>(7)": 3},
    **{"ScalarGetSFFValue<1>(0)": -1, "CountLeadingZero(0xFF)": 56, "ScalarCountLeadingZero(0)": 64},
    **{"CountBitsCntSameAsSignBit(-4)": 61, "Cast<float, int32_t, RoundMode::CAST_ROUND>(-2.5f)": -3},
    **{"float(ScalarCast<float, half, RoundMode::CAST_ODD>(2048.5f))": 2050, "ToFloat(ToBfloat16(259))": 260},
    **{"Cast(Cast(257.0f))": 256, "GetScalarBitcodeValue(ToBfloat16(NumericLimits<float>::QuietNaN()))": 0x7FFF},
    **{"NumericLimits<int16_t>::Max()": 32767, "NumericLimits<int8_t>::Min()": -128, "AlignUp(33, ONE_BLK_SIZE)": 64},
    **{"NumericLimits<uint16_t>::Max()": 65535, "CeilDivision(7, 0)": 0, "int(int4b_t(9))": -7},
}.items():
    case(f"Duplicate(i0, int32_t({cpp}), 8)", f"duplicate(i0, {value}, 8)")

DECLARED = "".join(
    f"LocalTensor<{cpp}> {name}(TPosition::VECCALC, {SLOT * slot}, {SLOT} / sizeof({cpp}));\n"
    for slot, name in enumerate(TENSORS)
    for cpp in TYPES[name[0]][:1]
)
SWITCH = "".join(f"case {number}: {{ {cpp}; }} break;\n" for number, cpp in enumerate(CASES))
KERNELS = f"""
__global__ __vector__ void calls(int which)
{{
    LocalTensor<int32_t> all(TPosition::VECCALC, 0, {SLOT * len(TENSORS) // 4});
    {DECLARED}
    Duplicate(all, 32, all.GetSize());
    PipeBarrier<PIPE_ALL>();
    uint64_t bits[2] = {{0x0F0F3355, 0}};
    switch (which) {{
    {SWITCH}
    }}
}}

__global__ __vector__ void registers(int which)
{{
    LocalTensor<float> x(TPosition::VECCALC, 0, 256), z(TPosition::VECCALC, 1024, 8);
    float value, index;
    Duplicate(x, 1.0f, which == 4 ? 100 : 256);
    PipeBarrier<PIPE_V>();
    WholeReduceMax(z, x, 64, which == 0 ? 0 : 2, 1, 1, which == 1 ? 16 : 8);
    half narrow;
    uint16_t count;
    switch (which) {{
    case 2: GetReduceRepeatMaxMinSpr(narrow, narrow); break;
    case 3: GetAccVal<float>(); break;
    case 5: GetMrgSortResult(count, count, count, count); break;
    case 6: GetGatherMaskRemainCount(); break;
    default: GetReduceRepeatMaxMinSpr(value, index);
    }}
}}
"""


def perform(python):
    names = vars(asc) | {"bits": [0x0F0F3355, 0], "SELMODE": asc.SelMode, "range": range}
    everything = asc.LocalTensor(asc.int32, asc.TPosition.VECCALC, 0, SLOT * len(TENSORS) // 4)
    for slot, name in enumerate(TENSORS):
        dtype = TYPES[name[0]][1]
        names[name] = asc.LocalTensor(dtype, asc.TPosition.VECCALC, SLOT * slot, SLOT // dtype.sizeof())
    asc.duplicate(everything, 32, everything.get_size())
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    exec(python.replace("::", "."), names)


@asc.jit(kernel_type=asc.runtime.config.KernelType.AIV_ONLY, auto_sync=False)
def calls(body: asc.ConstExpr):
    body()


@pytest.mark.parametrize("which", range(len(CASES)), ids=list(CASES))
def test_a_call_issues_what_python_does(which):
    with npusim.Device(check=False, timing=False):
        ours = issued(compiled(KERNELS).calls[1](which))
        theirs = issued(calls[1](lambda: perform(list(CASES.values())[which])))
        nothing = issued(compiled(KERNELS).calls[1](-1))
    assert ours == theirs
    assert len(ours) > len(nothing)


@pytest.mark.parametrize(
    ("which", "kind", "says"),
    [
        *((0, "undefined", "none has run"), (1, "undefined", "with gaps"), (2, "type", "was of float")),
        *((3, "undefined", "ReduceSum"), (4, "undefined", "an undefined value"), (5, "undefined", "MrgSort")),
        (6, "undefined", "GatherMask"),
    ],
)
def test_a_register_that_holds_no_result_is_reported(which, kind, says):
    assert not compiled(KERNELS).registers[1](-1).findings
    with pytest.raises(npusim.KernelError) as raised:
        compiled(KERNELS).registers[1](which)
    assert raised.value.findings[0].kind == kind and says in str(raised.value)
