"""`ascendc.load`: what a kernel can be given from Python, and what is refused."""

import ctypes
import pickle
import re
import struct
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import torch
from command_line import in_process_of_its_own
from cpp import HEAD, compiled, written
from IPython.core.interactiveshell import InteractiveShell

import npusim
from npusim import ascendc
from npusim.errors import RefusedLaunch

KERNELS = """
enum class Mode : int8_t { kBack = -1, kForth = 1 };
struct Base { uint8_t tag; };
namespace op {
struct Span { int16_t first; double weight; };
struct Tiling : Base {
    static constexpr int kSpans = 2;
    int64_t total = 7;
    half scale;
    bool last;
    Mode mode;
    uint32_t low : 3;
    int32_t high : 9;
    Span spans[kSpans];
    uint16_t grid[2][3];
    union { float real; int32_t whole; };
    GM_ADDR spare;
};
template <class T, int n = 2>
struct Outer { struct Params { T values[n]; }; };
}
typedef struct { uint8_t flag; uint32_t count; float factor; } Plain;
struct Wide { int64_t size; };
struct Narrow { int32_t size; };

__global__ __vector__ void twice(__gm__ float* x, GM_ADDR z, uint32_t n)
{
    TPipe pipe;
    TBuf<> buf;
    pipe.InitBuffer(buf, 256);
    GlobalTensor<float> xGm, zGm;
    xGm.SetGlobalBuffer(x);
    zGm.SetGlobalBuffer((__gm__ float*)z);
    LocalTensor<float> a = buf.Get<float>();
    DataCopy(a, xGm, n);
    PipeBarrier<PIPE_ALL>();
    Add(a, a, a, n);
    PipeBarrier<PIPE_ALL>();
    DataCopy(zGm, a, n);
}

__global__ __vector__ void numbers(int8_t a, uint64_t b, bool in, half h, bfloat16_t f, double d, Mode m, GM_ADDR p)
{
    printf("%d %lu %d %f %f %f %d %d", a, b, in, (float)h, (float)f, (float)d, (int)m, p == nullptr);
}

__global__ __vector__ void by_value(op::Tiling t)
{
    printf("%d %ld %f %d %d %u %d ", t.tag, t.total, (float)t.scale, t.last, (int)t.mode, (uint32_t)t.low, (int)t.high);
    printf("%d %f %d %d %d", t.spans[1].first, (float)t.spans[1].weight, t.grid[1][0], t.whole, t.spare == nullptr);
}

__aicore__ inline void Show(const Plain& t) { printf("%d %u %f", t.flag, t.count, t.factor); }
__global__ __vector__ void plain(Plain t) { Show(t); }
__global__ __vector__ void typed(const __gm__ Plain* t) { Show(*t); }
__global__ __vector__ void untyped(GM_ADDR t) { Show(*(__gm__ Plain*)t); }
__global__ __vector__ void sized(GM_ADDR t, Narrow) { printf("%ld", ((__gm__ Wide*)t)->size); }
__global__ __vector__ void nested(op::Outer<int16_t>::Params p) { printf("%d", p.values[1]); }

template <class T, int n = 1>
__global__ __vector__ void sizes(T value) { printf("%d %d", (int)sizeof(T), n * (int)value); }
template __global__ __vector__ void sizes<int8_t>(int8_t);
template __global__ __vector__ void sizes<half, 2>(half);

__global__ __vector__ void crash(int64_t address) { ((void (*)())address)(); }
"""
TILING = {
    **{"tag": 200, "total": -(2**40), "scale": 1.5, "last": True, "mode": -1, "low": 5, "high": -200},
    "spans": [{"first": 1, "weight": 0}, {"first": -3, "weight": 0.25}],
    **{"grid": np.arange(6).reshape(2, 3), "whole": -9, "spare": None},
}
NUMBERS = {"a": -128, "b": 2**64 - 1, "in": True, "h": 65504, "f": -2.5, "d": 0.5, "m": -1, "p": None}
FIELDS = [("flag", "u1"), ("count", "u4"), ("factor", "f4")]


class Plain(ctypes.Structure):
    _fields_ = (("flag", ctypes.c_uint8), ("count", ctypes.c_uint32), ("factor", ctypes.c_float))


@pytest.fixture
def module():
    return compiled(KERNELS)


@pytest.fixture
def printed(capsys):
    def launch(kernel, *args, **kwargs):
        capsys.readouterr()
        assert not kernel[1](*args, **kwargs).findings
        return [float(word) if "." in word else int(word) for word in capsys.readouterr().out.split()]

    return launch


@pytest.mark.parametrize("kind", [np.asarray, torch.from_numpy])
def test_tensors_by_position_and_by_name(module, kind):
    x, z = np.arange(64, dtype=np.float32), np.zeros(64, np.float32)
    assert module.twice[1](kind(x), n=np.int64(64), z=npusim.output(kind(z))).kernel == "twice"
    np.testing.assert_array_equal(z, 2 * x)


def test_roles_and_placeholders(module):
    x, z = npusim.placeholder(64, np.float32), np.zeros(64, np.float32)
    assert not module.twice[1, None](x, npusim.workspace(z), 32).findings
    with pytest.raises(npusim.KernelError, match="unwritten-output"):
        module.twice[1](x, npusim.output(z), 32)


def test_numbers_arrive_whole(module, printed):
    assert printed(module.numbers, **NUMBERS) == [-128, 2**64 - 1, 1, 65504, -2.5, 0.5, -1, 1]
    boxed = np.int8(3), torch.tensor(4), np.False_, np.float32(1), ml_dtypes.bfloat16(2), 3, np.array(1), np.ones(1)
    assert printed(module.numbers, *boxed) == [3, 4, 0, 1, 2, 3, 1, 0]


def test_a_dict_gets_the_compilers_layout(module, printed):
    assert printed(module.by_value, TILING) == [200, -(2**40), 1.5, 1, -1, 5, -200, -3, 0.25, 3, -9, 1]
    assert printed(module.nested, {"values": [1, -2]}) == [-2]
    assert printed(module.sized, module.struct("Wide", size=2**33), {"size": 0}) == [2**33]


@pytest.mark.parametrize("kernel", ["plain", "typed", "untyped"])
def test_each_form_of_a_struct(module, printed, kernel):
    array = np.array([(1, 70000, 0.5)], np.dtype(FIELDS, align=True))
    forms = {"flag": 1, "count": 70000, "factor": 0.5}, Plain(1, 70000, 0.5), array[0], array
    for form in (*forms, struct.pack("BIf", 1, 70000, 0.5)):
        assert printed(module[kernel], form) == [1, 70000, 0.5]


def test_instances_of_a_template(module, printed):
    assert printed(module["sizes<half, 1 + 1>"], 3.0) == [2, 6]
    assert printed(module["sizes<int64_t, 5>"], 3) == [8, 15]
    assert printed(pickle.loads(pickle.dumps(module["sizes<int64_t, 5>"])), 1) == [8, 5]
    with pytest.raises(AttributeError, match=r'2 kernels called sizes.*module\["sizes<float>"\]'):
        module.sizes  # noqa: B018
    with pytest.raises(npusim.InputError, match="no kernel thrice: it has twice, numbers"):
        module["thrice"]


X = np.zeros(64, np.float32)


@pytest.mark.parametrize(
    ("kernel", "arguments", "words"),
    [
        ("twice", {"x": X, "z": X}, "twice(float *x, GM_ADDR z, unsigned int n): missing a required argument: 'n'"),
        ("twice", {"x": X, "z": X, "n": 1, "m": 1}, "unexpected keyword argument 'm'"),
        ("twice", {"x": X.astype(np.float16), "z": X, "n": 8}, "`x` points to float32, and the tensor holds float16"),
        ("twice", {"x": X, "z": [1.0], "n": 8}, "`z` is a pointer"),
        ("twice", {"x": X, "z": X.astype(complex), "n": 8}, "`z` has the element type complex128"),
        ("twice", {"x": X, "z": X, "n": -1}, "`n` is uint32, which holds 0 to 4,294,967,295, not -1"),
        ("twice", {"x": X, "z": X, "n": 8.0}, "`n` takes an integer, not 8.0"),
        ("twice", {"x": X, "z": X, "n": X}, "`n` takes an integer, not a tensor"),
        ("numbers", NUMBERS | {"a": 128}, "-128 to 127, not 128"),
        ("numbers", NUMBERS | {"in": 2}, "0 to 1, not 2"),
        ("numbers", NUMBERS | {"h": 65520}, "holds up to 65504"),
        ("numbers", NUMBERS | {"d": "1"}, "`d` takes a number"),
        ("by_value", {"t": TILING | {"low": 8}}, "`t.low` is a field of 3 bits"),
        ("by_value", {"t": TILING | {"real": 1.0}}, "not both"),
        ("by_value", {"t": TILING | {"grid": [[1, 2, 3], [4]]}}, "`t.grid[1]` is an array of 3"),
        ("by_value", {"t": TILING | {"spare": X}}, "`t.spare` can only be None"),
        ("plain", {"t": {"flag": 1}}, "`t` needs a value for count, factor"),
        ("plain", {"t": {"flags": 1}}, "no field 'flags': it has flag, count, factor"),
        ("plain", {"t": bytes(9)}, "takes 12 bytes, padding included, and was given 9"),
        ("plain", {"t": 3}, "give a dict of flag, count, factor"),
        ("plain", {"t": np.zeros(1, [("factor", "f4"), ("rest", "u8")])[0]}, "`t.factor` lies in bytes 8:12"),
        ("plain", {"t": np.zeros(1, [("rest", "u8"), ("factor", "i4")])[0]}, "`t.factor` is float32 in C++"),
        ("typed", {"t": bytes(9)}, "points to 12 bytes"),
        ("untyped", {"t": np.zeros(1, FIELDS)[0]}, "`t.count` lies in bytes 4:8 in C++, and in 1:5"),
        ("untyped", {"t": {"count": 1}}, "needs a value for flag, factor"),
        ("untyped", {"t": {"size": 1}}, "each have the fields of `t` (size)"),
        ("untyped", {"t": {"rows": 1}}, "no struct in use has"),
    ],
)
def test_a_misfit_is_refused_and_remembered(module, kernel, arguments, words):
    with npusim.Device() as device, pytest.raises(RefusedLaunch, match=re.escape(words)) as refusal:
        module[kernel][1](**arguments)
    assert device.refusals == [refusal.value] and refusal.value.place.startswith(f"{__file__}:")
    assert device.verdict.status and not device.runs


@pytest.mark.parametrize("blocks", [0, 65536, 1.0, "float"])
def test_bad_blocks(module, blocks):
    with pytest.raises(RefusedLaunch, match="blocks"):
        module.twice[blocks](X, X, 8)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"sources": "absent.asc"}, "there is no file absent.asc"),
        ({"sources": []}, "no source"),
        ({"sources": HEAD}, "takes the paths"),
        ({"sources": "a.asc", "defines": ["A=1"]}, "defines is a dict"),
        ({"sources": "a.asc", "defines": {"A=1": 1}}, "cannot be the name of a macro"),
        ({"sources": "a.asc", "defines": {"T": np.float16}}, "takes a number or one line of C"),
    ],
)
def test_bad_loads(arguments, words):
    with pytest.raises(npusim.InputError, match=words):
        ascendc.load(**arguments)


def test_tensors_on_the_card(empty_folder):
    Path("card.py").write_text(
        "import npusim, torch, torch_npu\n"
        f"module = npusim.ascendc.load({str(written(HEAD + KERNELS))!r})\n"
        "x = torch.arange(64.0).npu()\n"
        "module.twice[1](x, z := torch.empty_like(x), 64)\n"
        "print('sum', z.cpu().sum().item())\n"
        "module.twice[1](x, z := torch.empty_like(x), 32)\n"
        "print(z.cpu().sum().item())\n"
    )
    out = in_process_of_its_own("run", "card.py", status=1)
    assert "sum 4032.0" in out and re.search(r"error\[(undefined|unwritten-output)\]", out)


def test_a_notebook_lives_on_after_a_crash(module):
    shell = InteractiveShell(user_ns={"module": module, "x": np.ones(64, np.float32)})
    for _ in range(2):
        (finding,) = shell.run_cell("module.crash[2](64)").error_in_exec.findings
        assert "crashes" in finding.message and "void crash" in str(finding)
    assert shell.run_cell("module.twice[1](x, z := x * 0, 64); z.sum()").result == 128
