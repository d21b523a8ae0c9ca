"""The host's side of the vector functions. The figures are worked out by hand from the vendor's rules."""

import functools

import pytest
from command_line import in_process_of_its_own
from cpp import written

# Each statement sets `most` and `least`. S(...) is a shape.
SIZES = {
    "GetSinMaxMinTmpSize(S(4, 256), 4, false, most, least)": (12288, 768),
    "GetSinMaxMinTmpSize(S(4, 256), 4, true, most, least)": (8192, 512),
    "GetErfcMaxMinTmpSize(S(8), 2, false, most, least)": (4096, 4096),
    "GetExpMaxMinTmpSize(S(1000), 2, false, most, least)": (16000, 1024),
    "GetLgammaTmpBufferFactorSize(2, most, least)": (13, 0),
    "GetRoundMaxMinTmpSize(chip, S(1000), 4, false, most, least)": (0, 0),
    "GetGeluMaxMinTmpSize(S(1000), 2, most, least)": (12000, 768),
    "GetSwiGLUMaxMinTmpSize(S(1000), 2, most, least, false)": (12000, 1536),
    "GetPowerMaxMinTmpSize(S(1), S(1000), false, 4, false, most, least)": (20256, 1536),
    "GetPowerMaxMinTmpSize(S(1000), S(1000), false, 2, false, most, least)": (28256, 2048),
    "most = GetSoftMaxMaxTmpSize(S(2, 1024), 4, false), least = GetSoftMaxMinTmpSize(S(2, 1024), 4, false)": (
        8768,
        4384,
    ),
    "most = GetSoftMaxGradMinTmpSize(S(2, 128), 2, false, false)": (1920, 0),
    "most = GetSoftMaxFlashV2MinTmpSize(S(64, 1024), 4, 4, true, true)": (4352, 0),
    "GetSoftMaxFlashV3MaxMinTmpSize(S(8, 512), 2, 4, most, least, false)": (36096, 4512),
    "GetLayerNormMaxMinTmpSize(S(2, 5, 64, 60), 4, true, most, least)": (5248, 640),
    "GetLayerNormMaxMinTmpSize(S(10, 60), 2, false, true, false, most, least)": (8768, 1088),
    "GetRmsNormMaxMinTmpSize(S(2, 5, 64), 2, most, least)": (5184, 544),
    "most = GetRmsNormMaxMinTmpSize(S(2, 5, 64), 2, most, least, true)": (0, 0),
    "GetGroupNormMaxMinTmpSize(S(2, 6, 3, 5), 2, false, 3, most, least)": (2368, 448),
    "GetBatchNormMaxMinTmpSize(S(8, 2, 32), S(8, 2, 32), 4, false, most, least)": (6656, 1280),
    "GetWelfordFinalizeMaxMinTmpSize(S(200), 4, false, most, least)": (2112, 1024),
    "GetReduceSumMaxMinTmpSize(S(16, 128), ge::DT_FLOAT, ReducePattern::AR, true, false, most, least)": (4096, 4096),
    "GetReduceMaxMaxMinTmpSize(S(5, 20), ge::DT_FLOAT16, ReducePattern::RA, true, false, most, least)": (256, 256),
    "GetMeanMaxMinTmpSize(100, 2, 4, false, most, least)": (480, 480),
    "GetCumSumMaxMinTmpSize(S(20, 32), 2, true, false, most, least)": (6144, 3072),
    "GetTopKMaxMinTmpSize(chip, 32, 4, false, false, TopKMode::TOPK_NSMALL, false, 4, most, least)": (2112, 2112),
    "GetAscendDequantMaxMinTmpSize(S(4, 64), 4, most, least)": (1568, 800),
    "GetAscendAntiQuantMaxMinTmpSize(S(8, 64), S(1, 64), false, ge::DT_INT8, ge::DT_BF16, most, least)": (2560, 2560),
    "GetBroadCastMaxMinTmpSize(chip, S(20, 1), S(20, 12), 4, false, most, least)": (2048, 768),
    "GetSelectMaxMinTmpSize(S(100, 48), S(1), 2, S(100, 64), 1, false, most, least)": (14912, 13504),
    "GetTransposeMaxMinTmpSize(S(1, 2, 40, 32), 2, 1, most, least)": (1536, 512),
    "SoftMaxTiling t; SoftMaxTilingFunc(S(100, 72), 2, 8000, t); most = t.splitM, least = t.get_tailM()": (8, 4),
    "optiling::SoftMaxTiling t; SoftMaxTilingFunc(S(48, 128), 2, 36000, t); "
    "most = t.get_splitM(), least = IsBasicBlockInSoftMax(t)": (24, 1),
    "tiling::LayerNormTiling t; GetLayerNormNDTilingInfo(S(2, 5, 64, 50), 2400, 4, false, t); "
    "most = t.bsCurLength, least = 1 / t.lastDimValueBack + 0.5f": (3, 50),
    "DeepNormTiling t; most = GetDeepNormTilingInfo(S(1, 8, 2040), S(1, 8, 2040), 99999, 4, false, false, t), "
    "least = GetDeepNormTilingInfo(S(1, 8, 2048), S(1, 8, 2048), 99999, 4, false, false, t)": (1, 0),
    "TopkTiling t; TopKTilingFunc(chip, 64, 2, 5, 4, true, TopKMode::TOPK_NORMAL, true, t); "
    "most = t.tmpLocalSize, least = t.GetDataSize()": (256, 112),
    "optiling::Own t; t.softmax.set_srcK(7); t.SaveToBuffer(words, 72); most = words[2], least = min(3, 4U)": (7, 3),
}
PROGRAM = """
#include <cstdio>
#include "adv_api/math/sin.h"
#include "lib/activation/softmax_tiling.h"
#include "kernel_operator.h"
#include "tiling/tiling_api.h"
using namespace AscendC;
namespace optiling {
BEGIN_TILING_DATA_DEF(Own)
TILING_DATA_FIELD_DEF(uint32_t, first);
TILING_DATA_FIELD_DEF_STRUCT(SoftMaxTiling, softmax);
END_TILING_DATA_DEF;
REGISTER_TILING_DATA_CLASS(Operator, Own)
}
#define S(...) ge::Shape(std::vector<int64_t>{__VA_ARGS__})
int main()
{
    const auto& chip = *platform_ascendc::PlatformAscendCManager::GetInstance();
    uint32_t most, least, words[18];
%s
    GetCumSumMaxMinTmpSize(S(20), 2, true, false, most, least);
}
"""


@functools.cache
def printed():
    lines = "".join(f'{{ most = least = 0; {each}; printf("= %u %u\\n", most, least); }}\n' for each in SIZES)
    return in_process_of_its_own("run", written(PROGRAM % lines, "sizes.asc"), status=1)


@pytest.mark.parametrize(("number", "statement"), list(enumerate(SIZES)))
def test_sizes_and_tilings(number, statement):
    answers = [line.split()[1:] for line in printed().splitlines() if line.startswith("= ")]
    assert tuple(map(int, answers[number])) == SIZES[statement]


def test_a_shape_of_the_wrong_rank_is_reported_at_its_line():
    assert "gives nothing for the shapes [20]" in printed() and "GetCumSumMaxMinTmpSize(S(20), 2" in printed()
