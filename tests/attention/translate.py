"""Print the Ascend C that the real pyasc makes of the attention kernel. Runs in pyasc's environment, without npusim."""

import importlib
import os
import sys
import types
from pathlib import Path

os.environ["PYASC_COMPILER"] = os.environ["PYASC_LINKER"] = sys.executable  # they must exist, but are never run

import asc
from asc.codegen.function_visitor import CodegenOptions
from asc.codegen.specialization import PointerArgType, Specialization, StructArgType
from asc.runtime.compiler import CompileOptions, Compiler

# Serve pyasc as npusim.asc, and the kernel's packages without their host code.
KERNELS = Path(__file__).resolve().parents[2] / "kernels"
for name, path in {
    "npusim": [],
    "npusim.kernels": [KERNELS],
    "npusim.kernels.attention": [KERNELS / "attention"],
}.items():
    sys.modules[name] = types.ModuleType(name)
    sys.modules[name].__path__ = [str(folder) for folder in path]
sys.modules.update({f"npusim.{name}": module for name, module in sys.modules.items() if name.split(".")[0] == "asc"})
sys.modules["npusim"].asc = asc

p = importlib.import_module("npusim.kernels.attention.params")
kernel = importlib.import_module("npusim.kernels.attention.kernel").flash_attention

VARIANTS = {
    "plain": p.Variant(),
    "causal": p.Variant(band=True, split=True),
    "fusion": p.Variant(
        rope=True, bias=True, short_bias=True, mask=p.Mask.COMPRESSED, prefix=True, dropout=p.Dropout.ALIGNED,
        sink=True, stats=True,
    ),
    "masked": p.Variant(mask=p.Mask.BYTES, dropout=p.Dropout.EXPANDED, distance=p.Distance.ROOT),
    "xqa": p.Variant(cache=p.Cache.FP8, paged=True, beams=True, mask=p.Mask.DRAFT, split=True),
    "flashinfer": p.Variant(mask=p.Mask.BITS, band=True, distance=p.Distance.SIGNED, soft_cap=True),
}  # fmt: skip

variant, dtype = VARIANTS[sys.argv[1]], getattr(asc, sys.argv[2])
cache = dtype if variant.cache is p.Cache.PLAIN else asc.int8
dtypes = {"k": cache, "v": cache, "views": asc.int64}
dtypes |= dict.fromkeys(["q", "out", "q_rope", "k_rope", "bias", "probs_workspace", "cache_workspace"], dtype)
dtypes |= dict.fromkeys(["page_table", "cache_indir", "starts", "tasks"], asc.int32)
dtypes |= dict.fromkeys(["mask", "bits", "mask_workspace"], asc.uint8)
pointers = [argument.arg for argument in kernel.node.args.args[:-2]]
arguments = {name: PointerArgType(dtypes.get(name, asc.float32)) for name in pointers}
arguments["tiling"] = StructArgType(p.TilingData)

module = kernel._run_codegen(Specialization(arguments, {"variant": asc.ConstExpr(variant)}), CodegenOptions())
compiler = Compiler(CompileOptions(**kernel.default_options))
compiler.run_passes(module)
print(compiler.run_translation(module))
