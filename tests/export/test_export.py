"""`npusim export`, through the real pyasc."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from command_line import in_process_of_its_own
from pyasc import pyasc_python

EXAMPLES = Path(__file__).parents[2] / "examples"
pytestmark = pytest.mark.usefixtures("empty_folder")
PRODUCT = """
import asc
import numpy as np
from asc import adv


@asc.jit(matmul_cube_only=True)
def product(a: asc.GlobalAddress, b: asc.GlobalAddress, c: asc.GlobalAddress, workspace: asc.GlobalAddress,
            tiling: asc.adv.TCubeTiling):
    left, right, result = asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor()
    left.set_global_buffer(a)
    right.set_global_buffer(b)
    result.set_global_buffer(c)
    pipe = asc.TPipe()
    half = adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, asc.float16)
    wide = adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, asc.float32)
    matmul = adv.Matmul(half, half, wide, wide)
    adv.register_matmul(pipe, workspace, matmul, tiling)
    matmul.set_tensor_a(left)
    matmul.set_tensor_b(right)
    matmul.iterate_all(result)
    matmul.end()


sizes = {"m": 32, "n": 16, "k": 64}
cuts = {f"{level}_{axis}": size for level in ("single_core", "base") for axis, size in sizes.items()}
tiling = adv.TCubeTiling(used_core_num=1, m=32, n=16, k_a=64, k_b=64, **cuts)
a, b = np.ones((32, 64), np.float16), np.ones((64, 16), np.float16)
product[1](a, b, np.zeros((32, 16), np.float32), np.zeros(16 << 20, np.uint8), tiling)
"""


def export(*arguments, status=0):
    return in_process_of_its_own("export", "--python", pyasc_python(), *arguments, status=status)


def test_source_inputs_and_expected_outputs():
    assert "has not run on a card" in export(EXAMPLES / "01_add.py")
    folder = Path("exported/add")
    x, y, z = (np.fromfile(folder / name, np.float32) for name in ("input/x.bin", "input/y.bin", "expected/z.bin"))
    np.testing.assert_array_equal(z, x + y)
    assert json.loads((folder / "launch.json").read_text())["blocks"] == 8
    calls = re.findall(r"AscendC::(DataCopy|Add|SetFlag|WaitFlag)\b", (folder / "add.cpp").read_text())
    assert calls == ["DataCopy", "DataCopy", "SetFlag", "WaitFlag", "Add", "SetFlag", "WaitFlag", "DataCopy"]


def test_flash_attention_keeps_its_mmad_fields_and_both_kinds_of_core():
    export("attention", "--seq", "40", "--heads", "1", "--head-dim", "32", "--causal")
    source = Path("exported/flash_attention/flash_attention.cpp").read_text()
    assert "g_coreType == AscendC::AIC" in source
    assert re.search(r"MmadParams \w+\{(.+, ){5}.+\};", source)
    assert not re.search(r"\bwhile\b", source)


def test_a_cube_tiling_travels_as_its_bytes():
    Path("job.py").write_text(PRODUCT)
    export("job.py")
    assert "IterateAll" in Path("exported/product/product.cpp").read_text()
    assert np.fromfile("exported/product/input/tiling.bin", np.int32)[:5].tolist() == [1, 32, 16, 64, 64]
    assert "matches the reference" in in_process_of_its_own("run", "exported/product")


def test_an_export_replaces_an_earlier_one_but_no_edit():
    export(EXAMPLES / "01_add.py")
    export(EXAMPLES / "01_add.py")
    assert json.loads(Path("exported/add/launch.json").read_text())["schema"] == 1
    Path("exported/add/add.cpp").write_text("// mine")
    assert "add.cpp is not as an export left it" in export(EXAMPLES / "01_add.py", status=2)
    assert Path("exported/add/add.cpp").read_text() == "// mine"


def test_the_kernel_that_ran_is_exported_though_its_file_has_changed():
    edit = "open(__file__, 'w').write('# gone')\nsizes = "
    Path("job.py").write_text(PRODUCT.replace("sizes = ", edit))
    export("job.py")
    assert "IterateAll" in Path("exported/product/product.cpp").read_text()


def test_a_strided_view_on_the_card_is_not_packed():
    pytest.importorskip("torch")
    view = "import torch, torch_npu\na = torch.ones(64, 32, dtype=torch.half).npu().T\nproduct[1]"
    Path("job.py").write_text(PRODUCT.replace("product[1]", view))
    assert "`a` is a strided view; pass" in export("job.py", status=2)


def test_what_pyasc_would_mistranslate_is_not_exported():
    assert "error[portability]" in export(EXAMPLES / "broken/frozen_constant.py", status=1)
    assert not Path("exported").exists()


def test_without_pyasc_it_says_what_to_install():
    assert "pyasc" in in_process_of_its_own("export", EXAMPLES / "01_add.py", status=2)
