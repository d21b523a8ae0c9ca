// Softmax and its kin.
#pragma once

#include "npusim/library/forms.h"
#include "npusim/library/softmax_tilers.h"

namespace npusim {

// The Layout of npusim/lowering/library/softmax.py. The shape is the config's, or else the call's, or else the
// source's.
template <class T, class Info, class Tiling>
auto SoftmaxLayout(Local<T> src, const Info& info, const Tiling& tiling, bool isBasic, bool isFractal,
                   const AscendC::SoftmaxConfig& config = AscendC::SOFTMAX_DEFAULT_CFG, bool checksTiling = true)
{
    constexpr uint32_t block = 32 / sizeof(T);
    const bool isGiven = info.srcM != 0 && info.srcK != 0,
               isFixed = config.oriSrcM != 0 && config.oriSrcK != 0 && !isFractal;
    const uint32_t original[] = {isFixed ? config.oriSrcM : info.oriSrcM, isFixed ? config.oriSrcK : info.oriSrcK};
    const uint32_t padded[] = {isFixed ? config.oriSrcM : info.srcM,
                               isGiven ? info.srcK : (original[1] + block - 1) / block * block};
    const auto shape =
        isGiven || isFixed ? AscendC::ShapeInfo(2, padded, 2, original, AscendC::DataFormat::ND) : src.GetShapeInfo();
    return Tuple(shape, Tuple(tiling.srcM, tiling.srcK, tiling.splitM), isBasic && !isFixed, isFractal, checksTiling);
}

} // namespace npusim

// clang-format off
namespace AscendC {

#define NPUSIM_CONFIG const SoftmaxConfig& config = SOFTMAX_DEFAULT_CFG
#define NPUSIM_FLAGS bool isReuseSource = false, bool isBasicBlock = false, bool isDataFormatNZ = false, NPUSIM_CONFIG
#define NPUSIM_SHAPE (, const SoftMaxTiling& tiling, const SoftMaxShapeInfo& info = {})
#define NPUSIM_LAYOUT(...) npusim::SoftmaxLayout(src, info, tiling, __VA_ARGS__)

// V is the type of the matrix, and S that of its sums.
#define NPUSIM_SOFTMAX(V, S) \
    NPUSIM_LIBRARY((template <class T, NPUSIM_FLAGS> void SoftMax), \
        (npusim::Local<V> dst, npusim::Local<S> sum, npusim::Local<S> max, npusim::Local<V> src), NPUSIM_SHAPE, \
        npusim::Vector("library.softmax.softmax", dst, sum, max, src, NPUSIM_LAYOUT(isBasicBlock, isDataFormatNZ, config), temp)) \
    NPUSIM_LIBRARY((template <class T, NPUSIM_FLAGS> void SimpleSoftMax), \
        (npusim::Local<V> dst, npusim::Local<S> sum, npusim::Local<S> max, npusim::Local<V> src), NPUSIM_SHAPE, \
        npusim::Vector("library.softmax.simple", dst, sum, max, src, NPUSIM_LAYOUT(isBasicBlock, isDataFormatNZ, config), temp)) \
    NPUSIM_LIBRARY((template <class T, bool isReuseSource = false, bool isBasicBlock = false> void SoftmaxFlash), \
        (npusim::Local<V> dst, NPUSIM_RUNNING(V, S)), \
        (, const SoftMaxTiling& tiling, bool isUpdate = false, const SoftMaxShapeInfo& info = {}), \
        NPUSIM_FLASH(1, NPUSIM_LAYOUT(isBasicBlock, false), false, nullptr)) \
    NPUSIM_LIBRARY((template <class T, bool isUpdate = false, NPUSIM_FLAGS> void SoftmaxFlashV2), \
        (npusim::Local<V> dst, NPUSIM_RUNNING(V, S)), NPUSIM_SHAPE, \
        NPUSIM_FLASH(2, NPUSIM_LAYOUT(isBasicBlock, isDataFormatNZ, config, config.isCheckTiling), \
                     config.mode == SoftmaxMode::SOFTMAX_OUTPUT_WITHOUT_BRC && !isDataFormatNZ, nullptr))
#define NPUSIM_RUNNING(V, S) \
    npusim::Local<S> sum, npusim::Local<S> max, npusim::Local<V> src, npusim::Local<V> expMax, npusim::Local<S> inSum, \
    npusim::Local<S> inMax
#define NPUSIM_FLASH(version, layout, isDense, ownMax) \
    npusim::Vector("library.softmax.flash", version, dst, sum, max, src, layout, temp, isDense, \
                   npusim::If(isUpdate, expMax), npusim::If(isUpdate, inSum), npusim::If(isUpdate, inMax), ownMax)
NPUSIM_SOFTMAX(T, T)
NPUSIM_SOFTMAX(half, float)

NPUSIM_LIBRARY((template <class T, bool isReuseSource = false, bool isBasicBlock = false, NPUSIM_CONFIG> void SoftMax),
    (npusim::Local<T> dst, npusim::Local<T> src), NPUSIM_SHAPE,
    npusim::Vector("library.softmax.softmax", dst, nullptr, nullptr, src, NPUSIM_LAYOUT(isBasicBlock, false, config), temp))

NPUSIM_LIBRARY((template <class T, bool isUpdate = false, NPUSIM_FLAGS> void SoftmaxFlashV2),
    (npusim::Local<T> dst, npusim::Local<T> outReduceMax, NPUSIM_RUNNING(T, T)), NPUSIM_SHAPE,
    static_assert(config.mode == SoftmaxMode::SOFTMAX_OUTPUT_WITHOUT_BRC,
                  "SoftmaxFlashV2 with outReduceMax does nothing unless its mode is SOFTMAX_OUTPUT_WITHOUT_BRC");
    NPUSIM_FLASH(2, NPUSIM_LAYOUT(isBasicBlock, false, config, false), true, npusim::If(isUpdate, outReduceMax)))

NPUSIM_LIBRARY((template <class T, class U, bool isUpdate = false, NPUSIM_FLAGS> void SoftmaxFlashV3),
    (npusim::Local<T> dst, npusim::Local<U> mean, npusim::Local<U> sum, npusim::Local<U> max, npusim::Local<T> src,
     npusim::Local<T> expMax, npusim::Local<U> inMean, npusim::Local<U> inSum, npusim::Local<U> inMax),
    (, const SoftMaxTiling& tiling, const SoftMaxParams& info),
    npusim::Vector("library.softmax.flash_v3", dst, npusim::Tuple(sum, max, mean), src,
                   NPUSIM_LAYOUT(false, false, SOFTMAX_DEFAULT_CFG, false), temp,
                   npusim::Tuple(info.loopCnt, info.splitMeanCnt, info.alpha), npusim::If(isUpdate, expMax),
                   npusim::If(isUpdate, inSum), npusim::If(isUpdate, inMax), npusim::If(isUpdate, inMean)))

NPUSIM_LIBRARY((template <class T, bool isReuseSource = false, bool isDataFormatNZ = false> void SoftmaxGrad),
    (npusim::Local<T> dst, npusim::Local<T> grad, npusim::Local<T> src),
    (, const SoftMaxTiling& tiling, bool isFront = false, const SoftMaxShapeInfo& info = {}),
    npusim::Vector("library.softmax.gradient", dst, grad, src, NPUSIM_LAYOUT(false, isDataFormatNZ), temp, isFront))

NPUSIM_LIBRARY((template <class T, bool isBasicBlock = false, bool isDataFormatNZ = false> void SoftmaxGradFront),
    (npusim::Local<T> dst, npusim::Local<T> grad, npusim::Local<T> src), NPUSIM_SHAPE,
    npusim::Vector("library.softmax.gradient", dst, grad, src, NPUSIM_LAYOUT(isBasicBlock, isDataFormatNZ), temp, true))

template <class T, bool isReuseSource = false, bool isDataFormatNZ = false>
void LogSoftMax(npusim::Local<T> dst, npusim::Local<T> sum, npusim::Local<T> max, npusim::Local<T> src,
                npusim::Local<uint8_t> sharedTmpBuffer, const LogSoftMaxTiling& tiling, const SoftMaxShapeInfo& info = {})
{
    npusim::Vector("library.softmax.softmax", dst, sum, max, src, NPUSIM_LAYOUT(false, isDataFormatNZ),
                   npusim::Temp(sharedTmpBuffer), true);
}

template <class T1, class T2, bool isDataFormatNZ = false, uint8_t stepSizeMode = 0>
bool AdjustSoftMaxRes(npusim::Local<T1> softMaxRes, npusim::Local<T2> max, uint32_t from, T1 to, const SoftMaxShapeInfo& info)
{
    return npusim::Vector("library.softmax.adjust", softMaxRes, max, from, to, npusim::Tuple(info.srcM, info.srcK),
                          isDataFormatNZ, stepSizeMode != 0).template As<bool>();
}

#undef NPUSIM_CONFIG
#undef NPUSIM_FLAGS
#undef NPUSIM_SHAPE
#undef NPUSIM_LAYOUT

} // namespace AscendC
// clang-format on
