"""Operator folders: op_host's tiling function, then op_kernel's kernel."""

import functools
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from cpp import compiled

import npusim
from npusim.ascendc import load_operator
from npusim.ascendc.template_keys import INVALID, TemplateKeys
from npusim.tune import sweep

FOLDER = Path(__file__).with_name("scale")
X = np.arange(128, dtype=np.float32).reshape(2, 64)


@functools.cache
def scale():
    return load_operator(FOLDER)


def test_the_key_and_the_types_choose_the_kernel():
    z, halves = np.zeros_like(X), np.zeros(X.shape, np.float16)
    run = scale()(X, z=npusim.output(z), factor=3)
    assert np.array_equal(z, 3 * X) and run.findings == [] and run.kernel == "scale"
    scale()(X.astype(np.float16), np.ones_like(halves), halves, factor=2, blocks=[4])
    assert np.array_equal(halves, 2 * X + 1)


def test_it_shows_its_tiling_and_each_call_starts_afresh():
    for operator in (scale(), scale(), pickle.loads(pickle.dumps(scale()))):
        tiling = operator.tiling(X, None, X, factor=0.5)
        assert (tiling.key, tiling.blocks, tiling.workspace) == (1, 2, (16 << 20) + 512)
        assert tiling.fields == {"factor": 0.5, "cut": {"tiles": 0, "lengths": [64, 0, 0]}, "runs": 1}
    assert "cut.lengths = [64] and 2 zeros" in str(tiling)
    assert repr(scale()) == "<operator Scale(x, y, out z, factor: float, blocks: list[int])>"


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"x": X[0, :8]}, r"refuses this call\n8 is ragged \(.*scale.cpp:13\)"),
        ({"z": None}, "the output `z` needs a tensor"),
        ({"z": X.astype(np.float16)}, "no combination with x float32, z float16"),
        ({"factor": None}, "`factor` needs a value"),
        ({"blocks": 2}, r"`blocks` takes list\[int\]"),
        ({"facter": 2}, "has no `facter`: it has x, y, z, factor, blocks"),
    ],
)
def test_a_bad_call(changes, words):
    with pytest.raises(npusim.InputError, match=words):
        scale()(**{"x": X, "z": np.zeros_like(X), "factor": 1} | changes)


def test_a_fault_is_at_the_kernels_own_line():
    with pytest.raises(npusim.KernelError) as caught:
        scale()(X, None, np.zeros(100, np.float32), factor=1)
    (finding,) = caught.value.findings
    assert (finding.kind, Path(finding.file), finding.line) == ("global-overrun", FOLDER / "op_kernel/scale.cpp", 33)
    assert finding.related == () or all("operator" not in line.file for line in finding.related)


def test_a_folder_with_no_kernel(tmp_path):
    shutil.copytree(FOLDER / "op_host", tmp_path / "op_host")
    with pytest.raises(npusim.InputError, match="has a __global__ function"):
        load_operator(tmp_path)


def test_keys_that_stand_for_template_arguments():
    declared = "(type, T, 8, 0, 1), (uint, TILE, 4, 2, 1, 2, 4, 16, 64), (number, SPLIT, 1, 0, 1),"
    keys = TemplateKeys(declared, "(type, T, 8, 1), (uint, TILE, 0, 1, 16), (cores, , 0, 7);, (type, T, 8, 0);")
    assert keys.key_of([1, 16, 1]) == 1 | 3 << 8 | 1 << 12
    assert keys.values_of(keys.key_of([1, 3, 0])) == {"T": 1, "TILE": 3, "SPLIT": 0}
    assert keys.key_of([1, 5, 0]) == INVALID
    assert keys.selection(keys.key_of([1, 16, 0]))[-1].values == [7]
    with pytest.raises(npusim.InputError, match="no ASCENDC_TPL_ARGS_SEL has T=1, TILE=64"):
        keys.selection(keys.key_of([1, 64, 0]))


def test_a_sweep_drives_it_over_shapes_and_notices_an_edit(tmp_path):
    operator = load_operator(shutil.copytree(FOLDER, tmp_path / "scale"))

    def run(count):
        x, z = np.arange(count, dtype=np.float32), np.zeros(count, np.float32)
        operator(x, None, npusim.output(z), factor=2)
        assert np.array_equal(z, 2 * x)

    def passes():
        return sweep(run, {"count": [32, 40, 96]}, jobs=0, results=tmp_path / "trials.jsonl").passed

    assert passes()
    kernel = tmp_path / "scale/op_kernel/scale.cpp"
    kernel.write_text(kernel.read_text().replace("Muls", "Adds"))
    operator = load_operator(tmp_path / "scale")
    with pytest.raises(npusim.InputError, match="results of another function"):
        passes()


UNSERVED = """
#include "lib/matmul_intf.h"
using Half = MatmulType<TPosition::GM, CubeFormat::ND, half>;
__global__ __mix__(1, 2) void unserved(__kfc_workspace__ GM_ADDR workspace, bool asOperator)
{
    if (asOperator) {
        npusim::Call("library.matmul.link.greet_early");
    }
    TPipe pipe;
    if ASCEND_IS_AIV {
        Matmul<Half, Half, Half> matmul;
        REGIST_MATMUL_OBJ(&pipe, workspace, matmul);
    }
}
"""


def test_only_in_an_operator_may_vector_cores_register_a_matmul_that_no_cube_serves():
    kernel, workspace = compiled(UNSERVED).unserved[2], npusim.workspace(npusim.placeholder(16 << 20, np.uint8))
    assert kernel(workspace, True).findings == []
    with pytest.raises(npusim.KernelError, match="deadlock"):
        kernel(workspace, False)


def test_lists_of_tensors():
    gather, offset = load_operator(FOLDER.with_name("gather")), np.array([100], np.int32)
    x = [np.arange(rows * 3, dtype=np.int32).reshape(rows, 3) for rows in (1, 4, 2)]
    y = [np.zeros(8, np.int32) for _ in x]
    assert gather(x, offset, [npusim.output(each) for each in y]).findings == []
    assert np.array_equal(y, np.repeat([[105], [123], [111]], 8, axis=1))
    with pytest.raises(npusim.KernelError, match=r"past `y\[1\]`"):
        gather(x, offset, [y[0], np.zeros(4, np.int32), y[2]])
    for bad, words in (([], "no tensors"), ([x[0], X], "must have one type"), ([3], "needs a tensor, not int")):
        with pytest.raises(npusim.InputError, match=words):
            gather(bad, offset, y)
