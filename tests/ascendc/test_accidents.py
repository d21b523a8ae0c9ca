"""What only C++ can do wrong ends the launch with a finding at its line, and the next launch is none the worse."""

import numpy as np
import pytest
from cpp import HEAD, compiled

import npusim

# Each is one line: the rule, and a body that breaks it if `bad`, and is otherwise right.
CASES = {
    "overflow": ("integer-width.overflow", "int a = 1 << (bad ? 30 : 20); z[0] = a * 4 / a;"),
    "negation": ("integer-width.overflow", "int a = INT32_MIN + !bad; z[0] = -a;"),
    "division": ("undefined.division", "z[0] = 4 / (1 - bad);"),
    "array": ("local-overrun.array", "int a[4] = {}; a[3 + bad] = 4; z[0] = a[3];"),
    "store_past_end": ("global-overrun", "z[15 + bad] = 4;"),
    "load_before_start": ("global-overrun", "z[1] = z[-bad];"),
    "struct_past_end": ("global-overrun", "struct S { int a[8]; } s = ((__gm__ S*)z)[1 + bad]; z[0] = s.a[0];"),
    "null": ("argument.not-on-device", "*(bad ? nullptr : z) = 4;"),
    "null_tensor": ("argument.not-on-device", "GlobalTensor<int> t; if (!bad) t.SetGlobalBuffer(z); t.SetValue(0, 4);"),
    "unbound_tensor": ("argument.unbound-tensor", "LocalTensor<int> t; if (!bad) t = Tile(); t.SetValue(0, 4);"),
    "wild_call": ("argument.crash", "void (*f)() = bad ? (void (*)())64 : Nothing; f();"),
    "trap": ("argument.crash", "if (bad) __builtin_trap();"),
    "recursion": ("capacity.stack", "z[0] = Depth(bad ? -1 : 100);"),
    "narrow_counter": ("cross-core-sync.endless-loop", "for (uint8_t i = 0; i < 255 + bad; ++i) {}"),
    "polling": ("cross-core-sync.endless-loop", "z[0] = !bad; while (z[0] == 0) {}"),
    "undefined_array": ("undefined.scalar-read", "__ubuf__ int u[8]; u[0] = 4; z[0] = u[bad];"),
    "implicit_cut": ("integer-width.field", "DataCopyParams p{2, 1, 0, 0}; p.srcStride = bad * 70000; Load(z, p);"),
    "static_cast": ("integer-width.field", "Load(z, {2, 1, static_cast<uint16_t>(bad << 16), 0});"),
    "c_cast": ("integer-width.field", "Load(z, {2, 1, (uint16_t)(bad * 70000), 0});"),
    "negative": ("integer-width.field", "Load(z, {2, 1, uint16_t(-bad), 0});"),
}
PRELUDE = """\
__aicore__ inline void Nothing() {}
__aicore__ inline LocalTensor<int> Tile() { return LocalTensor<int>(TPosition::VECIN, 0, 16); }
__aicore__ inline void Load(__gm__ int* z, const DataCopyParams& params)
{
    GlobalTensor<int> zGm;
    zGm.SetGlobalBuffer(z);
    DataCopy(Tile(), zGm, params);
}
__aicore__ int Depth(int left) { return left == 0 ? 0 : 1 + Depth(left - 1); }
__global__ __vector__ void unpack(__gm__ int* z, uint32_t packed)
{
    const uint16_t low = static_cast<uint16_t>(packed & 0x1FFFF);
    Load(z, {low, 1, 0, 0});
}
__global__ __vector__ void long_loop(__gm__ int* z, int turns)
{
    static int count = 0;
    while (++count < turns) {}
    z[16 * GetBlockIdx()] = count;
}
__global__ __vector__ void halves(__gm__ float* x, __gm__ half* h, __gm__ bfloat16_t* b, __gm__ float* back, int n)
{
    for (int i = 0; i < n; ++i) {
        const half narrow = x[i];
        h[i] = narrow;
        b[i] = x[i];
        back[i] = narrow;
    }
}
"""
KERNELS = PRELUDE + "".join(
    f"__global__ __vector__ void case_{name}(__gm__ int* z, int bad) {{ {body} }}\n"
    for name, (_, body) in CASES.items()
)


@pytest.mark.parametrize("name", CASES)
def test_an_accident_and_its_silent_twin(name):
    kernel = getattr(compiled(KERNELS), f"case_{name}")[1]
    with pytest.raises(npusim.KernelError) as caught:
        kernel(np.zeros(16, np.int32), 1)
    (finding,) = (f for f in caught.value.findings if f.kind != "unwritten-output")
    assert finding.rule.startswith(CASES[name][0])
    line = 1 + (HEAD + PRELUDE).count("\n") + list(CASES).index(name)
    assert finding.file.endswith("kernels.asc")
    assert name == "recursion" or f"kernels.asc:{line} " in str(finding)
    assert [f for f in kernel(np.zeros(16, np.int32), 0).findings if f.kind != "unwritten-output"] == []


def test_bits_that_are_taken_apart_on_purpose_are_no_fault():
    assert compiled(KERNELS).unpack[1](np.zeros(16, np.int32), 0x10001).findings == []


def test_each_core_has_its_own_variables_and_a_loop_that_counts_in_one_ends():
    z = np.zeros(32, np.int32)
    for _ in range(2):
        compiled(KERNELS).long_loop[2](z, 200_000)
        assert z[::16].tolist() == [200_000] * 2


def test_conversions_to_16_bits_round_to_nearest_even():
    import ml_dtypes

    edges = [0.0, -0.0, 65504, 65519.9, 65520, 2**-24, 2**-25, 1.5 * 2**-24, 1 + 2**-11, 1 + 3 * 2**-11, 1e-40, 3.4e38]
    rng = np.random.default_rng(0)
    x = np.array([*edges, np.inf, *rng.normal(size=300) * 10.0 ** rng.integers(-9, 6, 300)], np.float32)
    h, b, back = np.zeros(len(x), np.float16), np.zeros(len(x), ml_dtypes.bfloat16), np.zeros_like(x)
    compiled(KERNELS).halves[1](x, h, b, back, len(x))
    with np.errstate(over="ignore"):
        assert (h.tobytes(), b.tobytes()) == (x.astype(h.dtype).tobytes(), x.astype(b.dtype).tobytes())
    assert back.tobytes() == h.astype(np.float32).tobytes()
