"""An undefined scalar in C++ is an error only if the kernel's work depends on it."""

import numpy as np
import pytest
from cpp import HEAD, compiled

import npusim

# Each body has `u`, which is undefined, and `used`. It must leave 5 in z[0] where `used` is 0.
BODIES = {
    "stored": "z[0] = used ? u : 5;",
    "address": "z[used ? u & 7 : 0] = 5;",
    "branch": "if (used && u < -1000) { PipeBarrier<PIPE_ALL>(); } z[0] = 5;",
    "zero": "z[0] = 5; if (used && u == 0) return; z[1] = 5;",
    "count": "for (int i = 0; i < (used ? u : 3); ++i) { Duplicate(Tile()[64], 0, 8); } z[0] = 5;",
    "endless": "while (used && u == 2) {} z[0] = 5;",
    "crash": "if (used && u == 2) { __builtin_trap(); } z[0] = 5;",
    "late": "static int v; v = u; for (int i = 0; i < 3000; ++i) { PipeBarrier<PIPE_V>(); } z[0] = used ? v : 5;",
    "waiting": "SyncAll(); z[0] = used ? u : 5;",
    "as_float": "z[0] = used && __builtin_bit_cast(float, u) > 1e9f ? 4 : 5;",
}
PRELUDE = """\
__aicore__ inline LocalTensor<int> Tile() { return LocalTensor<int>(TPosition::VECIN, 0, 128); }
__global__ __vector__ void remainder(__gm__ int* z, uint32_t none, int used) { int r = 7 % none; z[0] = used ? r : 5; }
__global__ __vector__ void quotient(__gm__ int* z, int64_t none, int used) { int q = 7 / none; z[0] = used ? q : 5; }
__global__ __vector__ void in_part(__gm__ int* z, int mask)
{
    Tile().ReinterpretCast<uint8_t>().SetValue(0, 5);
    z[0] = Tile().GetValue(0) & mask;
}
__global__ __vector__ void one_of_two(__gm__ int* z)
{
    const int spare = Tile().GetValue(0);
    z[0] = Tile().GetValue(1);
}
__global__ __vector__ void difference(__gm__ int* z)
{
    int read[2];
    for (int i = 0; i < 2; ++i) { read[i] = Tile().GetValue(i); }
    z[0] = read[0] - read[1];
}
__global__ __vector__ void both(__gm__ int* z)
{
    const int a = Tile().GetValue(0);
    const int b = Tile().GetValue(1);
    z[0] = a == 0 && b == 0;
}
__global__ __vector__ void stopped(__gm__ int* z, int used)
{
    const int u = Tile().GetValue(0);
    GlobalTensor<int> out;
    out.SetGlobalBuffer(z);
    out.SetValue(used ? u + 1000 : 1000, 5);
}
"""
KERNELS = PRELUDE + "".join(
    f"__global__ __mix__(0, 1) void {name}(__gm__ int* z, int used) "
    f"{{ z += 16 * GetBlockIdx(); const int u = Tile().GetValue(0); {body} }}\n"
    for name, body in BODIES.items()
)


def launched(name, *arguments, blocks=1):
    """z[0], and the findings about undefined values."""
    z = np.zeros(16 * blocks, np.int32)
    with npusim.Device(keep_going=True):
        findings = getattr(compiled(KERNELS), name)[blocks](z, *arguments).findings
    return z[0], [finding for finding in findings if finding.kind == "undefined"]


@pytest.mark.parametrize("name", BODIES)
def test_a_read_is_an_error_where_it_is_used_and_else_a_warning(name):
    first, (finding,) = launched(name, 0, blocks=3)
    assert (first, finding.rule, finding.severity, finding.count) == (5, "undefined.scalar-read", "warning", 3)
    _, (finding,) = launched(name, 1, blocks=3)
    assert (finding.severity, finding.line) == ("error", 1 + (HEAD + PRELUDE).count("\n") + list(BODIES).index(name))


@pytest.mark.parametrize("name", ["remainder", "quotient"])
def test_so_is_a_division_by_zero(name):
    first, (finding,) = launched(name, 0, 0)
    assert (first, finding.rule, finding.severity) == (5, "undefined.division", "warning")
    assert [finding.severity for finding in launched(name, 0, 1)[1]] == ["error"]
    assert launched(name, 3, 1)[1] == []


def test_only_the_undefined_bits_of_an_integer_vary():
    first, (finding,) = launched("in_part", 0xFF)
    assert (first, finding.severity) == (5, "warning")
    assert launched("in_part", 0x1FF)[1][0].severity == "error"


def test_each_place_is_judged_alone():
    assert [finding.severity for finding in launched("one_of_two")[1]] == ["warning", "error"]


@pytest.mark.parametrize(("name", "places"), [("difference", 1), ("both", 2)])
def test_values_that_matter_only_together(name, places):
    assert [finding.severity for finding in launched(name)[1]] == ["error"] * places


@pytest.mark.parametrize(("used", "severity"), [(0, "warning"), (1, "error")])
def test_a_launch_that_stops_still_names_the_read_first(used, severity):
    with pytest.raises(npusim.KernelError) as caught:
        compiled(KERNELS).stopped[1](np.zeros(16, np.int32), used)
    found = [(finding.kind, finding.severity) for finding in caught.value.findings]
    assert found[0] == ("undefined", severity) and ("global-overrun", "error") in found
