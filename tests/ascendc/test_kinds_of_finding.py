"""Each kind of docs/findings.md in C++: at the author's line, in C++'s words, and with a silent twin."""

import re

import numpy as np
import pytest
from cpp import HEAD, compiled

import npusim
from npusim.check.faults import KINDS

# The body of one kernel, on one line, which is at fault if `bad`. Then words that the finding must have.
CASES = {
    "race": ("if (!bad) Order<HardEvent::V_MTE2>(); DataCopy(a, x, 64);", "SetFlag<AscendC::HardEvent::V_MTE2>("),
    "event": ("SetFlag<HardEvent::V_MTE2>(1); WaitFlag<HardEvent::V_MTE2>(!bad);", "SetFlag<"),
    "cross-core-sync": ("if (!bad || GetBlockIdx() == 0) SyncAll();", "vector core 1"),
    "cross-core-race": (
        "if (!bad) SyncAll(); Order<HardEvent::V_MTE3>(); if (GetBlockIdx() == 1) DataCopy(x, b, 64);",
        "AscendC::SyncAll()",
    ),
    "queue": (
        "TPipe pipe; TQue<TPosition::VECIN, 1> inQueue; pipe.InitBuffer(inQueue, 1, 256); "
        "for (int i = 0; i < 2; ++i) { auto tile = inQueue.AllocTensor<float>(); if (!bad) inQueue.FreeTensor(tile); }",
        "`inQueue`",
    ),
    "alignment": ("Abs(b, a[bad ? 4 : 8], 32);", "`a`"),
    "granularity": ("Order<HardEvent::V_MTE2>(); DataCopy(a, x, bad ? 10 : 16);", "DataCopyPad"),
    "local-overrun": ("Duplicate(a, 0.0F, bad ? 72 : 64);", "`a`"),
    "capacity": ("LocalTensor<float> large(TPosition::VECCALC, 8192, bad ? 50000 : 25000);", "large"),
    "global-overrun": ("Order<HardEvent::V_MTE2>(); DataCopy(a, x[32], bad ? 64 : 32);", "x[32:96]"),
    "undefined": (
        "LocalTensor<float> c(TPosition::VECCALC, 8192, 64); Duplicate(c, 1.0F, bad ? 40 : 64); Add(b, b, c, 64);",
        "[40:64]",
    ),
    "unwritten-output": ("if (bad) return;", "zAddress"),
    "integer-width": ("const int far = 65536; Abs(b, a[(bad ? far * far : 0) / far], 64);", "static_cast<int64_t>"),
    "overlap": ("Abs(b[8], bad ? b : a, 56);", "b["),
    "leftover-mode": ("SetMaskCount(); if (!bad) SetMaskNorm();", "AscendC::SetMaskNorm()"),
    "scalar-cache": (
        "if (GetBlockIdx() == 0) { PipeBarrier<PIPE_ALL>(); z.SetValue(0, 1.0F); "
        "if (!bad) DataCacheCleanAndInvalid<float, CacheLine::SINGLE_CACHE_LINE>(z); PipeBarrier<PIPE_ALL>(); }",
        "DataCopyPad",
    ),
    "type": (
        "LocalTensor<half> h(TPosition::VECCALC, 8192, 128); Cast(h, a, RoundMode::CAST_RINT, 64); "
        "if (bad) Abs(b, h.ReinterpretCast<float>(), 32); else Cast(b, h, RoundMode::CAST_NONE, 32);",
        "half",
    ),
    "non-finite": ("Muls(b, b, 1000.0F, 64); if (!bad) Mins(b, b, 80.0F, 64); Exp(b, b, 64);", "Exp"),
    "argument": ("Abs(b, bad ? LocalTensor<float>() : a, 64);", "SetGlobalBuffer"),
    "portability": ('printf(bad ? "%4d" : "%d", 1);', "%4d"),
}
PRELUDE = """\
template <HardEvent event>
__aicore__ inline void Order() { SetFlag<event>(0); WaitFlag<event>(0); }
#define START(name) __global__ __mix__(0, 1) void name(__gm__ float* xAddress, __gm__ float* zAddress, int bad) { \\
    GlobalTensor<float> x, z;
#define END Order<HardEvent::V_MTE3>(); if (GetBlockIdx() == 0) DataCopy(z, b, 64); }
"""
KERNEL = """\
START({name})
    x.SetGlobalBuffer(xAddress);
    z.SetGlobalBuffer(zAddress);
    LocalTensor<float> a(TPosition::VECIN, 4096, 64);
    LocalTensor<float> b(TPosition::VECOUT, 4352, 64);
    DataCopy(a, x, 64); Order<HardEvent::MTE2_V>(); Abs(b, a, 64);
    {body}
END
"""
FRACTAL = """\
__global__ __cube__ void fractal(__gm__ float*, __gm__ float* zAddress, int bad)
{
    GlobalTensor<float> z;
    z.SetGlobalBuffer(zAddress);
    LocalTensor<half> left(TPosition::A2, 0, 512), right(TPosition::B2, 0, 512);
    LocalTensor<float> c(TPosition::CO1, 0, 1024);
    InitConstValue(left, InitConstValueParams<half>(1, 2, 0, 1));
    InitConstValue(right, InitConstValueParams<half>(1, 2, 0, 1));
    Order<HardEvent::MTE1_M>();
    Mmad(c, left, right, MmadParams(32, 32, 16, 0, false, true));
    Order<HardEvent::M_FIX>();
    Fixpipe(z, c, FixpipeParamsV220(32, 2, bad ? 16 : 32, 32, false));
}
"""
KERNELS = PRELUDE + FRACTAL + "".join(KERNEL.format(name=k.replace("-", "_"), body=b) for k, (b, _) in CASES.items())


def findings(text, kind, bad):
    kernel = getattr(compiled(text), kind.replace("-", "_"))[2 if kind.startswith("cross") else 1]
    with npusim.Device(keep_going=True):
        return kernel(np.linspace(1, 2, 64, dtype=np.float32), npusim.output(np.zeros(64, np.float32)), bad).findings


@pytest.mark.parametrize("kind", KINDS)
def test_a_fault_and_its_twin(kind):
    body, words = CASES.get(kind, ("Fixpipe(z, c,", "srcStride"))
    finding = next(finding for finding in findings(KERNELS, kind, 1) if finding.kind == kind)
    assert words in str(finding)
    assert not re.search(r"\basc\.|\b[a-z]+_(?!t\b|cast)[a-z]+\b", finding.message + finding.fix)
    places = [finding, *finding.related]
    assert all(place.file.endswith("kernels.asc") for place in places)
    assert kind == "unwritten-output" or any(body in (HEAD + KERNELS).split("\n")[place.line - 1] for place in places)
    assert findings(KERNELS, kind, 0) == []


def test_a_fix_can_be_pasted():
    text = PRELUDE + KERNEL.format(name="race", body="DataCopy(a, x, 64);")
    (finding,) = findings(text, "race", 1)
    line, *statements = re.fullmatch(r"after line (\d+), add (.*) and (.*)", finding.fix).groups()
    lines = text.split("\n")
    lines.insert(int(line) - HEAD.count("\n"), " ".join(statements))
    assert findings("\n".join(lines), "race", 1) == []
