"""The C API's vector instructions, and so the intrinsics beneath them, against NumPy."""

from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
import pytest
from cpp import compiled

f16, f32, bf16 = np.float16, np.float32, ml_dtypes.bfloat16
i8, u8, i16, u16, i32, u32, i64 = np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64
NAMES = {f16: "half", f32: "float", bf16: "bfloat16_t"} | {
    t: f"{t.__name__}_t" for t in (i8, u8, i16, u16, i32, u32, i64)
}
BYTES, N = 2048, 200


class Case(NamedTuple):
    """`code` works on d, a and b, of 2 KB each. `expected` gives the start of d; the rest must stay as it was."""

    code: str
    expected: Any
    dst: Any = f32
    src: Any = None


def whole(function):
    return lambda d, a, b: function(d, a, b)[:N]


def bits(truths):
    return np.packbits(truths, bitorder="little")


def masked(d, values, lanes):
    return np.where(np.arange(len(values)) % 64 < lanes, values, d[: len(values)])


def entries(scores, indices):
    order = np.argsort(-scores, kind="stable")
    return np.stack([scores[order], indices[order].astype(u32).view(f32)], 1).ravel()


RELU = lambda x: np.maximum(x, 0)  # noqa: E731
ELEMENTWISE = {
    "add(d, a, b": lambda d, a, b: a + b,
    "sub(d, a, b": lambda d, a, b: a - b,
    "mul(d, a, b": lambda d, a, b: a * b,
    "div(d, a, b": lambda d, a, b: a / b,
    "max(d, a, b": lambda d, a, b: np.maximum(a, b),
    "min(d, a, b": lambda d, a, b: np.minimum(a, b),
    "fma(d, a, b": lambda d, a, b: a * b + d,
    "mul_add(d, a, b": lambda d, a, b: a * d + b,
    "mul_add_relu(d, a, b": lambda d, a, b: RELU(a * d + b),
    "add_relu(d, a, b": lambda d, a, b: RELU(a + b),
    "sub_relu(d, a, b": lambda d, a, b: RELU(a - b),
    "add_scalar(d, a, 2": lambda d, a, b: a + 2,
    "sub_scalar(d, a, 2": lambda d, a, b: a - 2,
    "mul_scalar(d, a, 2": lambda d, a, b: a * 2,
    "max_scalar(d, a, 2": lambda d, a, b: np.maximum(a, 2),
    "min_scalar(d, a, 2": lambda d, a, b: np.minimum(a, 2),
    "axpy(d, a, 2": lambda d, a, b: a * 2 + d,
    "leakyrelu(d, a, 0.5f": lambda d, a, b: np.where(a < 0, a / 2, a),
    "abs(d, a": lambda d, a, b: abs(a),
    "relu(d, a": lambda d, a, b: RELU(a),
    "exp(d, a": lambda d, a, b: np.exp(a),
    "log(d, b": lambda d, a, b: np.log(b),
    "sqrt(d, b": lambda d, a, b: np.sqrt(b),
    "rcp(d, b": lambda d, a, b: 1 / b,
    "rsqrt(d, b": lambda d, a, b: b**-0.5,
    "copy(d, a": lambda d, a, b: a,
    "duplicate(d, 3": lambda d, a, b: 0 * a + 3,
}
ON_WORDS = {
    "and(d, a, b": lambda d, a, b: a & b,
    "or(d, a, b": lambda d, a, b: a | b,
    "not(d, a": lambda d, a, b: ~a,
    "sub_scalar(d, a, 7": lambda d, a, b: a - 7,
    "shiftleft(d, a, 2": lambda d, a, b: a << 2,
    "shiftright(d, a, 2": lambda d, a, b: a >> 2,
    "shiftright_round(d, a, 2": lambda d, a, b: a + 2 >> 2,
}
ROUNDINGS = {
    "rn": np.rint,
    "rd": np.floor,
    "ru": np.ceil,
    "rz": np.trunc,
    "rna": lambda x: np.trunc(x + np.sign(x) / 2),
}
COMPARISONS = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
EXACT = {"half2float": (f32, f16), "bfloat162float": (f32, bf16), "float2half": (f16, f32), "float2half_ro": (f16, f32)}
EXACT |= {"int82half": (f16, i8), "int162float": (f32, i16), "int322int64": (i64, i32), "int642int32": (i32, i64)}
EXACT |= {"float2bfloat16_rn": (bf16, f32), "int322int16": (i16, i32), "int642float_rz": (f32, i64)}
DENSE, V = "1, 1, 1, 8, 8, 8", "asc_sync_pipe(PIPE_V);"
OFFSETS = "auto o = (__ubuf__ uint32_t*)b; for (int i = 0; i < 64; ++i) o[i] = {}; asc_sync();"

CASES = [
    *(Case(f"asc_{call}, {N});", whole(function)) for call, function in ELEMENTWISE.items()),
    *(Case(f"asc_{call}, {N});".replace("(", "_sync("), whole(function), i16) for call, function in ON_WORDS.items()),
    *(Case(f"asc_{name}(d, a, {N});", whole(lambda d, a, b: a), *types) for name, types in EXACT.items()),
    *(
        Case(f"asc_float2int32_{mode}(d, a, {N});", whole(lambda d, a, b, f=f: f(a)), i32, f32)
        for mode, f in ROUNDINGS.items()
    ),
    *(
        Case(f"asc_{name}(d, a, b, 2, {DENSE});", lambda d, a, b, f=f: bits(f(a, b)[:128]), u8, f32)
        for name, f in COMPARISONS.items()
    ),
    Case("asc_lt_scalar_sync(d, a, 1, 2, 1, 1, 8, 8);", lambda d, a, b: bits(a[:256] < 1), u8, f16),
    Case(f"asc_gt(a, b, 1, {DENSE}); {V} asc_get_cmp_mask(d);", lambda d, a, b: bits((a > b)[:128]), u8, f16),
    Case(f"asc_gt(a, b, 1, {DENSE}); {V} asc_select(d, a, b, 64);", lambda d, a, b: np.maximum(a, b)[:64]),
    Case(
        f"asc_set_cmp_mask(b); {V} asc_select(d, a, b, 64);",
        lambda d, a, b: np.where(np.unpackbits(b.view(u8), bitorder="little")[:64], a[:64], b[:64]),
    ),
    Case(f"asc_set_vector_mask(0, 31); asc_add(d, a, b, 3, {DENSE});", lambda d, a, b: masked(d, (a + b)[:192], 5)),
    Case(
        "asc_sub(d, a, b, 2, 1, 2, 1, 8, 16, 0);",
        lambda d, a, b: a.reshape(-1, 16)[:16, :8].ravel() - np.tile(b[:64], 2),
    ),
    Case("asc_abs(d, a, 2, 1, 1, 8, 16);", lambda d, a, b: abs(a.reshape(-1, 128)[:2, :64]).ravel()),
    Case("asc_mul_scalar(d, a, 2, 2, 1, 0, 8, 1);", lambda d, a, b: 2 * np.tile(a[:16].reshape(2, 8), 8).ravel()),
    Case("asc_duplicate(d, 2, 3, 1, 8);", lambda d, a, b: np.full(192, 2)),
    Case(f"asc_fma(d, a, b, {N});", lambda d, a, b: a[:N].astype(f32) * b[:N] + d[:N], f32, f16),
    Case(f"asc_axpy(d, a, 2, {N});", lambda d, a, b: a[:N] * 2 + d[:N], f32, f16),
    Case(f"asc_add_relu(d, a, b, {N});", whole(lambda d, a, b: RELU(a + b)), i8, i16),
    Case(f"asc_mul_cast_half2int8(d, a, b, {N});", whole(lambda d, a, b: np.rint(a * b)), i8, f16),
    Case(f"asc_set_deq_scale(half(0.5)); asc_deq_int322half(d, a, {N});", whole(lambda d, a, b: a / 2), f16, i32),
    Case("asc_set_deq_scale(2.0f, 3, true); asc_deq_int162b8_l(d, a, 16);", lambda d, a, b: 2 * a[:16] + 3, i8, i16),
    Case(
        """float s[16]; int16_t o[16]; bool m[16]; for (int i = 0; i < 16; ++i) s[i] = 1, o[i] = i, m[i] = true;
        asc_set_deq_scale((__ubuf__ uint64_t*)b, s, o, m); asc_sync(); asc_vdeq_int162b8_h(d, a, 16);""",
        lambda d, a, b: np.r_[d[:16], a[:16] + np.arange(16)],
        *(i8, i16),
    ),
    Case(
        f"asc_half2int4_rz((__ubuf__ int4b_t*)a, b, 256); {V} asc_int42half(d, (__ubuf__ int4b_t*)a, 256);",
        lambda d, a, b: np.trunc(b[:256]),
        f16,
    ),
    Case("asc_repeat_reduce_sum(d, a, 3, 1, 1, 8);", lambda d, a, b: a[:192].reshape(3, 64).sum(1)),
    Case("asc_repeat_reduce_max_only_value(d, a, 128);", lambda d, a, b: a[:128].reshape(2, 64).max(1)),
    Case("asc_repeat_reduce_min_only_index(d, a, 64);", lambda d, a, b: u32([a[:64].argmin()]).view(f32)),
    Case(
        "asc_repeat_reduce_max_value_index(d, a, 64);", lambda d, a, b: [a[:64].max(), u32(a[:64].argmax()).view(f32)]
    ),
    Case(
        "asc_repeat_reduce_min_index_value(d, a, 64);", lambda d, a, b: [u32(a[:64].argmin()).view(f32), a[:64].min()]
    ),
    Case("asc_datablock_reduce_sum(d, a, 128);", lambda d, a, b: a[:128].reshape(-1, 8).sum(1)),
    Case("asc_datablock_reduce_min(d, a, 128);", lambda d, a, b: a[:128].reshape(-1, 8).min(1)),
    Case("asc_pair_reduce_sum(d, a, 128);", lambda d, a, b: a[:128].reshape(-1, 2).sum(1)),
    Case("asc_brcb(d, a, 1, 8, 2);", lambda d, a, b: a[:16].repeat(8), u32),
    Case(OFFSETS.format("4 * (63 - i)") + "asc_gather(d, a + 8, o, 40);", lambda d, a, b: a[8:72][::-1][:40]),
    Case(
        OFFSETS.format("64 * i") + "asc_gather_datablock(d, a, o, 8, 1, 1);",
        lambda d, a, b: a[:128].reshape(8, 16)[:, :8].ravel(),
        u32,
    ),
    Case(
        "asc_reduce(d, a, nullptr, 2, 1, 2, 8, 0); asc_sync(); d[64] = asc_get_rsvd_count();",
        lambda d, a, b: np.r_[a[1:128:2], 64],
        u32,
    ),
    Case(
        "asc_reduce(d, a, b, 100);",
        lambda d, a, b: a[:100][np.unpackbits(b.view(u8), bitorder="little")[:100] > 0],
        u32,
    ),
    Case("asc_transpose(d, a);", lambda d, a, b: a[:256].reshape(16, 16).T.ravel(), i16),
    Case(
        """__ubuf__ half *to[16], *from[16]; for (int i = 0; i < 16; ++i) to[i] = d + 16 * i, from[i] = a + 32 * i;
        asc_set_va_reg(VA0, to); asc_set_va_reg(VA1, to + 8); asc_set_va_reg(VA2, from); asc_set_va_reg(VA3, from + 8);
        asc_transto5hd_b16(VA0, VA2, 1, 0, 0);""",
        lambda d, a, b: a[:512].reshape(16, 32)[:, :16].T.ravel(),
        f16,
    ),
    Case(OFFSETS.format("i") + "asc_bitsort(d, a, o, 1);", lambda d, a, b: entries(a[:32], np.arange(32))),
    Case(
        OFFSETS.format("i")
        + """asc_bitsort_sync(a + 128, a, o, 2); __ubuf__ float* lists[] = {a + 128, a + 192, nullptr, nullptr};
        asc_mrgsort4_sync(d, lists, 1, 32, 32, 0, 0, false, 3);
        lists[1] = lists[0]; asc_mrgsort4_sync(b, lists, 1, 32, 32, 0, 0, true, 3);
        uint16_t taken[4]; asc_get_vms4_sr(taken); d[128] = taken[0];""",
        lambda d, a, b: np.r_[entries(a[:64], np.arange(64)), f32(32)],
    ),
    Case(
        """asc_duplicate_sync(a, 0.5f, 128); set_vector_mask(-1, -1);
        vcadd((__ubuf__ float*)nullptr, a, 2, 0, 1, 8, true);
        const int64_t bits = get_acc_val(); d[1] = *(const float*)&bits;""",
        lambda d, a, b: np.r_[d[0], f32(64)],
    ),
    Case(
        """vcmax(b, a, 3, 1, 1, 8, ONLY_VALUE); float value; uint32_t index; asc_get_reduce_max_cnt(value, index);
        d[0] = value; d[1] = index;""",
        lambda d, a, b: np.r_[a[:192].max(), f32(a[:192].argmax())],
    ),
    Case("asc_copy_ub2ub(d, a, 3, 1, 1, 0);", lambda d, a, b: a[:48].reshape(3, 16)[:, :8].ravel()),
]
TEXT = """
#include "c_api/asc_simd.h"
__global__ __vector__ void chosen(GM_ADDR first, GM_ADDR second, GM_ADDR result, int which)
{
    asc_init();
    __ubuf__ uint8_t out[2048];
    __ubuf__ uint8_t one[2048];
    __ubuf__ uint8_t two[2048];
    asc_copy_gm2ub((__ubuf__ void*)out, result, 2048);
    asc_copy_gm2ub((__ubuf__ void*)one, first, 2048);
    asc_copy_gm2ub_sync((__ubuf__ void*)two, second, 2048);
    switch (which) { CASES }
    asc_sync();
    asc_copy_ub2gm(result, out, 2048);
}
""".replace(
    "CASES",
    "".join(
        f"case {number}: {{ auto d = ({NAMES[dst]}*)out; auto a = ({NAMES[src or dst]}*)one, b = (decltype(a))two;\n"
        f"{code} break; }}\n"
        for number, (code, _, dst, src) in enumerate(CASES)
    ),
)


@pytest.mark.parametrize("number", range(len(CASES)), ids=lambda number: CASES[number].code[-40:])
def test_it_gives_numpys_values_and_writes_nothing_else(number):
    _, expected, dst, src = CASES[number]
    random = np.random.default_rng(number)

    def drawn(dtype, low, high):
        """Quarters, or for integers, their numerators: every sum and product is exact."""
        numbers = random.integers(4 * low + 1, 4 * high, BYTES // np.dtype(dtype).itemsize)
        return (numbers if np.issubdtype(dtype, np.integer) else numbers / 4).astype(dtype)

    d, a, b = drawn(dst, -9, 9), drawn(src or dst, -9, 9), drawn(src or dst, 0, 3)
    wanted, start = d.copy(), np.asarray(expected(d, a, b))
    wanted[: len(start)] = start
    run = compiled(TEXT).chosen[1](a, b, d, number)
    assert not run.findings
    if any(name in CASES[number].code for name in ("exp", "log", "sqrt", "rcp")):
        np.testing.assert_allclose(d, wanted, rtol=5e-3, atol=1e-6)
    else:
        np.testing.assert_array_equal(d.astype(float), wanted.astype(float))
