// The shapes and settings of softmax, and the tilers that a kernel can call, at compile time too.
#pragma once

#include "npusim/library/tilings.h"

namespace AscendC {

enum class SoftmaxMode { SOFTMAX_NORMAL, SOFTMAX_OUTPUT_WITHOUT_BRC };

struct SoftmaxConfig {
    bool isCheckTiling = true;
    uint32_t oriSrcM = 0;
    uint32_t oriSrcK = 0;
    SoftmaxMode mode = SoftmaxMode::SOFTMAX_NORMAL;

    constexpr SoftmaxConfig(bool checks, uint32_t rows = 0, uint32_t columns = 0,
                            SoftmaxMode modeIn = SoftmaxMode::SOFTMAX_NORMAL)
        : isCheckTiling(checks), oriSrcM(rows), oriSrcK(columns), mode(modeIn)
    {
    }
};
constexpr SoftmaxConfig SOFTMAX_DEFAULT_CFG = {true};

struct SoftMaxShapeInfo {
    uint32_t srcM = 0;
    uint32_t srcK = 0;
    uint32_t oriSrcM = 0;
    uint32_t oriSrcK = 0;
};

struct SoftMaxParams {
    uint32_t srcM = 0;
    uint32_t srcK = 0;
    uint32_t oriSrcM = 0;
    uint32_t oriSrcK = 0;
    uint32_t loopCnt = 1;
    uint32_t splitMeanCnt = 8;
    float alpha = 0.9375;
};

// `localWorkSpaceSize` counts float32.
constexpr SoftMaxTiling SoftMaxFlashV2TilingFuncImpl(uint32_t srcM, uint32_t srcK, uint32_t dataTypeSize1,
                                                     uint32_t dataTypeSize2, uint32_t localWorkSpaceSize, bool = false,
                                                     bool isBasicBlock = false, bool isDataFormatNZ = false,
                                                     bool isFlashOutputBrc = false)
{
    const bool isHalf = dataTypeSize1 == 2,
               isBasic = isBasicBlock && !isDataFormatNZ && srcK % 64 == 0 && srcM % 8 == 0;
    const uint32_t block = 32 / dataTypeSize2, group = isFlashOutputBrc && isHalf ? 16 : 8;
    const uint32_t row = isDataFormatNZ ? 48 + srcK : block + 64 + (isHalf ? srcK + (isBasic ? 0 : block) : 0);
    uint32_t step = localWorkSpaceSize / row < srcM ? localWorkSpaceSize / row : srcM;
    if (isBasic && step > 8) {
        while (step % 8 != 0 || srcM % step != 0) {
            --step;
        }
        while (step * srcK >= 16384) {
            step /= 2;
        }
    }
    step -= step < srcM && step > group ? step % group : 0;
    const uint32_t turns = step == 0 ? 0 : srcM / step, tail = step == 0 ? 0 : srcM % step;
    return {srcM,        srcK, srcM * srcK, srcM,         block, srcM * block, step,        srcK,
            step * srcK, step, block,       step * block, turns, tail,         tail * srcK, tail * block};
}

constexpr SoftMaxTiling SoftMaxFlashV2TilingFunc(const SoftMaxShapeInfo& shapeInfo, uint32_t dataTypeSize1,
                                                 uint32_t dataTypeSize2, uint32_t localWorkSpaceSize,
                                                 bool isUpdate = false, bool isBasicBlock = false,
                                                 bool isDataFormatNZ = false, bool isFlashOutputBrc = false)
{
    return SoftMaxFlashV2TilingFuncImpl(shapeInfo.srcM, shapeInfo.srcK, dataTypeSize1, dataTypeSize2,
                                        localWorkSpaceSize / 4, isUpdate, isBasicBlock, isDataFormatNZ,
                                        isFlashOutputBrc);
}

} // namespace AscendC
