"""Runs one C++ statement on arrays in UB. The statements of a Bench share one kernel, and so one compile."""

import re

import numpy as np
import pytest
from cpp import compiled
from ml_dtypes import bfloat16

import npusim
from npusim.ascendc.host.library import packed
from npusim.ascendc.toolchain import INCLUDE

TYPES = {
    **{"h": ("half", np.float16), "f": ("float", np.float32), "b": ("bfloat16_t", bfloat16), "?": ("bool", np.bool_)},
    **{"B": ("uint8_t", np.uint8), "c": ("int8_t", np.int8), "s": ("int16_t", np.int16)},
    **{"i": ("int32_t", np.int32), "Q": ("uint64_t", np.uint64)},
}
LETTERS = {np.dtype(dtype): letter for letter, (_, dtype) in TYPES.items()}
KERNEL = """
struct Plan { uint32_t which, count, lengths[12], n[12], tiling[32]; };
template <class T> __aicore__ T As(const uint32_t* words)
{ T made; __builtin_memcpy(&made, words, sizeof(T)); return made; }
%s
extern "C" __global__ __vector__ void bench(GM_ADDR workspace, Plan plan)
{
    TPipe pipe;
    TBuf<> buffers[12];
    GlobalTensor<uint8_t> memory;
    memory.SetGlobalBuffer(workspace);
    const auto move = [&](bool inwards) {
        for (uint32_t i = 0, start = 0; i < plan.count; ++i) {
            const uint32_t length = (plan.lengths[i] + 31) / 32 * 32;
            if (inwards) {
                pipe.InitBuffer(buffers[i], length);
                DataCopy(buffers[i].Get<uint8_t>(), memory[start], length);
            } else {
                DataCopy(memory[start], buffers[i].Get<uint8_t>(), length);
            }
            start += length;
        }
    };
    move(true);
    PipeBarrier<PIPE_ALL>();
    const uint32_t* n = plan.n;
#define TILING(Name) As<Name>(plan.tiling)
    switch (plan.which) { %s }
    PipeBarrier<PIPE_ALL>();
    move(false);
}
"""


def tiling_words(name, values):
    """The struct of this name, as a tiler has filled it in."""
    header = (INCLUDE / "npusim/library/tilings.h").read_text()
    macro = re.search(rf"NPUSIM_TILING_STRUCT\({name}, (\w+)\)", header)[1]
    declared = re.findall(r"X\((\w+), (\w+)\)", header.partition(f"#define {macro}(X)")[2].partition("NPUSIM")[0])
    return np.frombuffer(packed("".join(f"{kind} {field}," for kind, field in declared), values), np.uint32).tolist()


class Bench:
    def __init__(self, declarations=""):
        self.declarations, self.cases = declarations, []

    def case(self, statement, *signatures):
        """Its tensors are a, b, c..., with a letter of TYPES for each. T in a signature stands for half and float."""
        numbers = {}
        for signature in dict.fromkeys(each.replace("T", letter) for each in signatures for letter in "hf"):
            numbers[signature], tensors = len(self.cases), ""
            for i, letter in enumerate(signature):
                kind = TYPES[letter][0]
                tensors += f"auto {chr(97 + i)} = buffers[{i}].Get<{kind}>(plan.lengths[{i}] / sizeof({kind})); "
            first = TYPES[signature[0]][0]
            self.cases.append(f"case {len(self.cases)}: {{ using T = {first}; {tensors}{statement}; break; }}\n")

        def run(*arrays, n=(), tiling=None, notes=()):
            which = numbers["".join(LETTERS[array.dtype] for array in arrays)]
            words = tiling_words(re.search(r"TILING\((\w+)\)", statement)[1], tiling) if tiling else []
            return self._run(which, arrays, n, words, notes)

        return run

    def _run(self, which, arrays, n, words, notes):
        parts = [np.pad(np.ascontiguousarray(a).ravel().view(np.uint8), (0, -a.nbytes % 32)) for a in arrays]
        memory, lists = np.concatenate(parts), {"lengths": [a.nbytes for a in arrays], "n": n, "tiling": words}
        plan = {
            name: [*values, *[0] * ((32 if name == "tiling" else 12) - len(values))] for name, values in lists.items()
        }
        kernel = compiled(KERNEL % (self.declarations, "".join(self.cases))).bench
        with npusim.Device(ignore=["non-finite"]):
            run = kernel[1](memory, {"which": which, "count": len(arrays), **plan})
        assert [finding.rule for finding in run.findings] == list(notes), "\n".join(map(str, run.findings))
        parts = np.split(memory, np.cumsum([len(part) for part in parts]))
        return [part[: a.nbytes].view(a.dtype).reshape(a.shape) for part, a in zip(parts, arrays, strict=False)]


def rule_broken(case, *arrays, **options):
    with pytest.raises(npusim.KernelError) as caught:
        case(*arrays, **options)
    return caught.value.findings[0].rule


def temp(length):
    return np.zeros(max(length, 32), np.uint8)


def close(actual, exact, scale=1.0):
    """Within the rounding of its type, for values of about `scale`."""
    tolerance = {2: 8e-3 if actual.dtype == bfloat16 else 2e-3, 4: 2e-5}[actual.itemsize]
    expected = np.broadcast_to(exact, actual.shape)
    np.testing.assert_allclose(actual.astype(np.float64), expected, rtol=tolerance, atol=tolerance * scale)
