"""matmul_tiling gives a C++ host what pyasc's tilers give a Python one."""

import numpy as np
from cpp import written

import npusim
from npusim.asc.adv import TCubeTiling
from npusim.asc.lib import host
from npusim.ascendc.build import Sources, build
from npusim.ascendc.host.serving import run_program
from npusim.runtime.launch_log import LaunchLog

PROGRAM = r"""
#include <cassert>
#include <cstdio>
#include "tiling/tiling_api.h"
using namespace matmul_tiling;

int main(int, char** argv)
{
    MultiCoreMatmulTiling tiler(*platform_ascendc::PlatformAscendCManager::GetInstance());
    int failed = tiler.SetAType(TPosition::GM, CubeFormat::ND, DataType::DT_INT8) | tiler.SetDim(12);
    failed |= tiler.SetBType(TPosition::GM, CubeFormat::ND, DataType::DT_INT8, true) | tiler.EnableBias(true);
    failed |= tiler.SetCType(TPosition::VECIN, CubeFormat::ND, DataType::DT_FLOAT16) | tiler.SetFixSplit(-1, 64);
    failed |= tiler.SetOrgShape(1000, 700, 4096, 4000) | tiler.SetShape(-1, -1, 3000) | tiler.SetBufferSpace(300000);
    failed |= tiler.SetDequantType(DequantType::TENSOR) | tiler.SetAlignSplit(64, -1, -1) | tiler.SetSingleRange(512);
    tiler.SetMatmulConfigParams(1, false, ScheduleType::INNER_PRODUCT, MatrixTraverse::FIRSTN);

    optiling::TCubeTiling tiling;
    MultiCoreMatmulTiling copy = tiler;
    assert(copy.SetFixSplit(512, 512) == 0 && copy.GetTiling(tiling) == -1 && tiling.get_baseM() == 0);
    assert(failed == 0 && tiler.GetTiling(tiling) == 0 && tiler.GetBaseN() == 64);
    int32_t cores, alongM, alongN, m, n, k;
    assert(tiler.GetCoreNum(cores, alongM, alongN) == 0 && alongM * alongN == cores && cores == tiling.usedCoreNum);
    assert(tiler.GetSingleShape(m, n, k) == 0 && m == tiling.singleCoreM && n == tiling.singleCoreN && k == 3000);
    SysTilingTempBufSize used;
    assert(MultiCoreMatmulGetTmpBufSize(tiling, used) == 0 && used.l1Size > 0 && used.l1Size <= 300000);

    BatchMatmulTiling batch;
    TCubeTiling many;
    assert(batch.SetShape(32, 48, 64) == 0 && batch.SetBatchInfoForNormal(6, 2, 32, 48, 64) == 0);
    assert(batch.GetTiling(many) == 0 && many.BLayoutInfoB == 2 && many.CLayoutInfoS2 == 48 && many.BatchNum == 6);

    char bytes[200];
    tiling.SaveToBuffer(bytes, tiling.GetDataSize());
    FILE* file = fopen(argv[1], "wb");
    fwrite(bytes, 1, sizeof(bytes), file);
    return fclose(file);
}
"""


def test_both_languages_get_the_same_tiling(tmp_path):
    tiler, tiling, log = host.MultiCoreMatmulTiling(host.get_ascendc_platform()), TCubeTiling(), LaunchLog()
    tiler.set_a_type(host.TPosition.GM, host.CubeFormat.ND, host.DataType.DT_INT8)
    tiler.set_c_type(host.TPosition.VECIN, host.CubeFormat.ND, host.DataType.DT_FLOAT16)
    assert not (tiler.set_dim(12) or tiler.enable_bias(True) or tiler.set_fix_split(-1, 64))
    assert not (tiler.set_org_shape(1000, 700, 4096, 4000) or tiler.set_shape(-1, -1, 3000))
    assert not (tiler.set_buffer_space(300000) or tiler.set_dequant_type(host.DequantType.TENSOR))
    assert not (tiler.set_align_split(64, -1, -1) or tiler.set_single_range(512))
    assert not (tiler.set_traverse(host.MatrixTraverse.FIRSTN) or tiler.get_tiling(tiling))

    program = build(Sources([written(PROGRAM, "tiler.cpp")]), with_host=True)
    with npusim.Device(log=log):
        assert run_program(program, ["tiler", str(tmp_path / "tiling.bin")]) == 0
    expected = [getattr(tiling, name) for name in TCubeTiling.struct_fields]
    assert np.fromfile(tmp_path / "tiling.bin", np.int32).tolist() == [*expected, 0]
    assert [(found.severity, "returns -1" in found.message) for found in log.findings] == [("note", True)]
