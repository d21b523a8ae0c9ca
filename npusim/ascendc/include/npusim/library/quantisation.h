// AscendQuant, AscendDequant and AscendAntiQuant.
#pragma once

#include "npusim/library/forms.h"

namespace AscendC {

struct AscendQuantConfig {
    uint32_t calcCount, offsetCount, scaleCount, workLocalSize;

    constexpr AscendQuantConfig(uint32_t count, uint32_t offsets, uint32_t scales, uint32_t workSize)
        : calcCount(count), offsetCount(offsets), scaleCount(scales), workLocalSize(workSize)
    {
    }
};
constexpr AscendQuantConfig ASCEND_QUANT_DEFAULT_CFG = {0, 0, 0, 0};

enum class DeQuantMode : uint8_t { DEQUANT_WITH_SINGLE_ROW, DEQUANT_WITH_MULTI_ROW };

struct DequantParams {
    uint32_t m, n, calCount;
};

struct AntiQuantShapeInfo {
    uint32_t offsetHeight = 0;
    uint32_t offsetWidth = 0;
    uint32_t scaleHeight = 0;
    uint32_t scaleWidth = 0;
};

// clang-format off
// The counts of a config that is filled in replace those of the call.
#define NPUSIM_QUANT(after, ...) \
    NPUSIM_LIBRARY((template <class T, bool isReuseSource = false, const AscendQuantConfig& config = ASCEND_QUANT_DEFAULT_CFG> \
                    void AscendQuant), (npusim::Local<int8_t> dst, npusim::Local<T> src), after, \
        constexpr bool isFixed = config.calcCount != 0 && config.workLocalSize != 0; __VA_ARGS__)
#define NPUSIM_WHOLE(count) \
    npusim::Vector("library.quantisation.quant", dst, src, scale, offset, isFixed ? config.calcCount : count, temp)
#define NPUSIM_CHANNELS(scales, offsets, count) \
    npusim::Vector("library.quantisation.quant_channels", dst, src, scale, offset, \
                   isFixed && config.scaleCount != 0 ? npusim::Tuple(config.scaleCount, config.scaleCount, config.calcCount) \
                                                     : npusim::Tuple(scales, offsets, count), temp)
NPUSIM_QUANT((, float scale, float offset, uint32_t calCount), NPUSIM_WHOLE(calCount))
NPUSIM_QUANT((, float scale, float offset), NPUSIM_WHOLE(src.GetSize()))
NPUSIM_QUANT((, npusim::Local<T> scale, T offset, uint32_t scaleCount, uint32_t calCount),
    NPUSIM_CHANNELS(scaleCount, scaleCount, calCount))
NPUSIM_QUANT((, npusim::Local<T> scale, T offset), NPUSIM_CHANNELS(scale.GetSize(), scale.GetSize(), src.GetSize()))
NPUSIM_QUANT((, npusim::Local<T> scale, npusim::Local<T> offset, uint32_t scaleCount, uint32_t offsetCount, uint32_t calCount),
    NPUSIM_CHANNELS(scaleCount, offsetCount, calCount))
NPUSIM_QUANT((, npusim::Local<T> scale, npusim::Local<T> offset),
    NPUSIM_CHANNELS(scale.GetSize(), offset.GetSize(), src.GetSize()))

#define NPUSIM_DEQUANT(Scale, after, shape, count) \
    NPUSIM_LIBRARY((template <class dstT, class scaleT, DeQuantMode mode = DeQuantMode::DEQUANT_WITH_SINGLE_ROW> void AscendDequant), \
        (npusim::Local<dstT> dst, npusim::Local<int32_t> src, Scale deqScale), after, \
        npusim::Vector("library.quantisation.dequant", dst, src, deqScale, shape, count, \
                       mode == DeQuantMode::DEQUANT_WITH_SINGLE_ROW, temp))
NPUSIM_DEQUANT(npusim::Local<scaleT>, (, DequantParams params), npusim::Tuple(params.m, params.n, params.calCount), nullptr)
NPUSIM_DEQUANT(scaleT, (, DequantParams params), npusim::Tuple(params.m, params.n, params.calCount), nullptr)
NPUSIM_DEQUANT(npusim::Local<scaleT>, (, uint32_t calCount), nullptr, calCount)
NPUSIM_DEQUANT(npusim::Local<scaleT>, (), nullptr, nullptr)

#define NPUSIM_ANTI_QUANT(offset, shape, ...) \
    NPUSIM_LIBRARY((template <class Input, class Output, bool isTranspose> void AscendAntiQuant), \
        (npusim::Local<Output> dst, npusim::Local<Input> src, __VA_ARGS__), \
        (, uint32_t k, [[maybe_unused]] const AntiQuantShapeInfo& info = {}), \
        npusim::Vector("library.quantisation.anti_quant", dst, src, offset, scale, k, shape, isTranspose, temp))
#define NPUSIM_SCALE_SHAPE \
    npusim::Tuple(info.scaleHeight != 0 ? info.scaleHeight : scale.GetShapeInfo().shape[0], \
                  info.scaleWidth != 0 ? info.scaleWidth : scale.GetShapeInfo().shape[1])
NPUSIM_ANTI_QUANT(offset, NPUSIM_SCALE_SHAPE, npusim::Local<Output> offset, npusim::Local<Output> scale)
NPUSIM_ANTI_QUANT(nullptr, NPUSIM_SCALE_SHAPE, npusim::Local<Output> scale)
NPUSIM_ANTI_QUANT(offset, npusim::Tuple(1, 1), Output offset, Output scale)
NPUSIM_ANTI_QUANT(nullptr, npusim::Tuple(1, 1), Output scale)
// clang-format on

} // namespace AscendC
