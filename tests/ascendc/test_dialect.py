"""The forms that are not C++, however they are spelt."""

import random

import numpy as np
import pytest
from cpp import compiled

from npusim.ascendc.dialect import rewrite

FORMS = r"""
#define DEVICE __forceinline__ [aicore]
#define BOTH __forceinline__ [host, aicore]
#define KERNEL(name) extern "C" __global__ __aicore__ void name
BOTH constexpr int Twice(int a) { return 2 * a; }
struct Pair {
    int a, b;
    DEVICE Pair(int first) : a{first}, b(Twice(first)) {}
    DEVICE int operator()(uint16_t) const { return a + b; }
};
template <class A, class B> struct Two { using Type = B; };
template <bool kNever> struct Slip {
    DEVICE int Get() { if constexpr (kNever) { return this->absent; } return 0; }
};
const char* const kText = "__global__ <<<1>>>( { __ubuf__ int x[3];";

KERNEL(by_macro)(GM_ADDR z)
{
    *(__gm__ int*)z = Pair(Twice(1'000))(0) + sizeof(uint16_t) + kText[11] + Slip<false>().Get();
}

namespace space {
__vector__ __global__ void spread(__gm__ int* __restrict__ z, // a comment with a ) and a {
                                  const Two<int, unsigned>::Type,
                                  unsigned int,










                                  int last = (1 < 2))
{
    auto add = [&](int a) { return a + last + '}'; };
    __ubuf__ int* pointers[2];
    __ubuf__ int rows[2][8];
    pointers[1] = rows[1];
    pointers[1][0] = add(0);
    z[0] = rows[1][0] + (uint8_t)257.5f * 0 + (uint16_t)-1 + uint16_t(3) + static_cast<std::uint8_t>(true);
}
}

using Narrower = uint16_t(uint32_t);
struct Summand {
    __aicore__ int operator+(uint16_t) const { return L'}'; }
};
typedef __ubuf__ int Row[8];
__global__ __vector__ void arrays(__gm__ uint64_t* z, GM_ADDR ws __attribute__((unused)), [[maybe_unused]] int32_t)
{
    __ubuf__ int first[8], second[2][8];
    static __ubuf__ int third[8] __attribute__((aligned(32)));
    __ubuf__ int fourth[8];
    z[0] = (uint64_t)second - (uint64_t)first;
    z[1] = (uint64_t)third - (uint64_t)first;
    z[2] = (uint64_t)fourth - (uint64_t)first;
    z[3] = Summand() + sizeof(Row);
}

__global__ __aicore__ void inferred(__gm__ int* z) { z[16 * GetBlockIdx()] = g_coreType; }
__global__ __aicore__ void on_cube(__gm__ int* z)
{
    TPipe pipe;
    TBuf<TPosition::A1> buf;
    pipe.InitBuffer(buf, 32);
    InitConstValue(buf.Get<half>(), InitConstValueParams<half>(1, 1, 0, 0));
    z[16 * GetBlockIdx()] = g_coreType;
}
__global__ __aicore__ void stated(__gm__ int* z)
{
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_MIX_AIC_1_1);
    z[16 * (2 * GetBlockIdx() + (g_coreType == AIV))] = g_coreType;
}
__global__ __mix__(1, 2) void mixed(__gm__ int* z)
{
    if ASCEND_IS_AIC { z[48 * GetBlockIdx()] = AIC; }
    if ASCEND_IS_AIV { z[48 * block_idx + 16 + 16 * GetSubBlockIdx()] = AIV; }
}
KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIC_ONLY);
__global__ __aicore__ void stated_above(__gm__ int* z) { z[16 * GetBlockIdx()] = g_coreType; }
"""


def test_kernels_and_helpers_in_many_spellings():
    z = np.zeros(1, np.int32)
    compiled(FORMS).by_macro[1](z)
    assert z[0] == 6000 + 2 + ord("<")
    compiled(FORMS).spread[1](z, 0, 0, 7)
    assert z[0] == 7 + ord("}") + 65535 + 3 + 1


def test_each_array_of_a_declaration_lies_on_the_chip():
    z = np.zeros(4, np.uint64)
    compiled(FORMS).arrays[1](z, np.zeros(32, np.uint8), 0)
    assert z.tolist() == [32, 96, 128, ord("}")]
    assert "L'}'" not in rewrite(FORMS, on_host=True)


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("inferred", [2, 2]),
        ("on_cube", [1, 1]),
        ("stated_above", [1, 1]),
        ("stated", [1, 2] * 2),
        ("mixed", [1, 2, 2] * 2),
    ],
)
def test_a_kernels_cores(name, kinds):
    z = np.zeros(16 * len(kinds), np.int32)
    getattr(compiled(FORMS), name)[2](z)
    assert z[::16].tolist() == kinds


def test_the_host_keeps_only_the_device_functions_that_a_constant_can_need():
    text = rewrite("__aicore__ int A() { return 1; }\n__aicore__ constexpr int B() { return 2; }\n", on_host=True)
    assert "return 1" not in text and "return 2" in text


def test_a_launch_becomes_a_call_and_a_fire():
    text = rewrite("k<A<B<int>>><<<n >> 1,\n nullptr, s>>>(f(1),\n 2);", on_host=True)
    assert "".join(text.split()) == "k<A<B<int>>>(f(1),2),::npusim::Fire(n>>1,nullptr,s);"


@pytest.mark.parametrize("on_host", [False, True])
def test_any_text_is_rewritten_without_an_error_and_keeps_its_lines(on_host):
    words = "__global__ __aicore__ [aicore] __ubuf__ __mix__(1,2) <<< >>> ( ) { } [ ] < > ; : , = ... void f x 3 \n \n"
    words, rng = (
        [*words.split(" "), "(uint16_t)", "static_cast<uint8_t>", '"', "'", "const", "[[a]]", "x[3]", "static"],
        random.Random(0),
    )
    for _ in range(3000):
        text = " ".join(rng.choices(words, k=rng.randrange(30)))
        assert rewrite(text, on_host).count("\n") == text.count("\n"), text
