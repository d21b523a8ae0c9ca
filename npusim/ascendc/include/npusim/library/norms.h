// Normalisation.
#pragma once

#include "npusim/library/forms.h"

namespace npusim {

// The Tiling of npusim/lowering/library/norms.py.
template <class Tiling>
auto NormTiling(const Tiling& tiling, uint32_t rows, uint32_t width, uint32_t pitch, float factor)
{
    return Tuple(rows, width, pitch, tiling.bsCurLength, factor,
                 4 * (tiling.firstTmpStartPos + tiling.numberOfTmpBuf * tiling.oneTmpSize));
}

template <class Tiling>
auto NormTiling(const Tiling& tiling)
{
    return NormTiling(tiling, tiling.bLength * tiling.sLength, tiling.originalHLength, tiling.hLength,
                      tiling.lastDimValueBack);
}

} // namespace npusim

namespace AscendC {

struct LayerNormConfig {
    bool isNoBeta = false;
    bool isNoGamma = false;
    bool isOnlyOutput = false;
    bool isOutputRstd = true;
};
constexpr LayerNormConfig GetLayerNormNormalConfig() { return {}; }
constexpr LayerNormConfig LNCFG_NORM = {};

struct NormalizeConfig {
    ReducePattern reducePattern = ReducePattern::AR;
    int32_t aLength = -1;
    bool isNoBeta = false;
    bool isNoGamma = false;
    bool isOnlyOutput = false;
};
constexpr NormalizeConfig GetNormalizeConfig(bool isNoBeta, bool isNoGamma)
{
    return {ReducePattern::AR, -1, isNoBeta, isNoGamma};
}
constexpr NormalizeConfig NLCFG_NORM = GetNormalizeConfig(false, false), NLCFG_NOBETA = GetNormalizeConfig(true, false);
constexpr NormalizeConfig NLCFG_NOGAMMA = GetNormalizeConfig(false, true), NLCFG_NOOPT = GetNormalizeConfig(true, true);

struct LayerNormPara {
    uint32_t aLength, rLength, rLengthWithPadding;
};

struct NormalizePara {
    uint32_t aLength, rLength, rLengthWithPadding;
};

struct LayerNormGradShapeInfo {
    DataFormat dataFormat = DataFormat::ND;
};

struct WelfordUpdateConfig {
    bool isInplace = false;
    constexpr WelfordUpdateConfig(bool isInplaceIn) : isInplace(isInplaceIn) {}
};
constexpr WelfordUpdateConfig WFUPDATE_DEFAULT_CFG = {false};

struct WelfordUpdateParam {
    uint32_t rnLength, abLength, abComputeLength;
    float nRec;
};

struct WelfordFinalizePara {
    uint32_t rnLength, abLength, headCount, headCountLength, tailCount, tailCountLength;
    float abRec, rRec;
};

// clang-format off
#define NPUSIM_MOMENTS npusim::Local<T> dst, npusim::Local<T> mean, npusim::Local<T> variance, npusim::Local<T> src
#define NPUSIM_WEIGHTS(Type) npusim::Local<Type> gamma, npusim::Local<Type> beta

NPUSIM_LIBRARY((template <class T, bool isBasicBlock = false> void RmsNorm),
    (npusim::Local<T> dst, npusim::Local<T> src, npusim::Local<T> gamma), (, T epsilon, const RmsNormTiling& tiling),
    npusim::Vector("library.norms.rms_norm", dst, src, gamma, epsilon,
                   npusim::Tuple(tiling.loopRound * tiling.mainBsLength + tiling.tailBsLength, tiling.originalHLength,
                                 tiling.hLength, tiling.mainBsLength, tiling.reciprocalOfHLength), temp, isBasicBlock))

NPUSIM_LIBRARY((template <class T, bool isReuseSource = false> void LayerNorm), (NPUSIM_MOMENTS, NPUSIM_WEIGHTS(T)),
    (, T epsilon, const LayerNormTiling& tiling),
    npusim::Vector("library.norms.layer_norm", dst, mean, variance, src, gamma, beta, epsilon, npusim::NormTiling(tiling),
                   temp, isReuseSource))

NPUSIM_LIBRARY((template <class T, bool isReuseSrc = false, bool isBasicBlock = false> void DeepNorm),
    (NPUSIM_MOMENTS, npusim::Local<T> gx, npusim::Local<T> beta, npusim::Local<T> gamma),
    (, T alpha, T epsilon, const DeepNormTiling& tiling),
    npusim::Vector("library.norms.layer_norm", dst, mean, variance, src, gamma, beta, epsilon, npusim::NormTiling(tiling),
                   temp, isReuseSrc, isBasicBlock, alpha, gx))

NPUSIM_LIBRARY((template <class T, bool isReuseSource = false> void GroupNorm), (NPUSIM_MOMENTS, NPUSIM_WEIGHTS(T)),
    (, T epsilon, const GroupNormTiling& tiling),
    npusim::Vector("library.norms.group_norm", dst, mean, variance, src, gamma, beta, epsilon,
                   npusim::NormTiling(tiling, tiling.n * tiling.g, tiling.dhwAlignSize, tiling.dhwAlignSize, tiling.factor),
                   temp, isReuseSource, npusim::Tuple(tiling.g, tiling.d, tiling.hw)))

NPUSIM_LIBRARY((template <class T, bool isReuseSource = false, bool isBasicBlock = false> void BatchNorm),
    (NPUSIM_MOMENTS, NPUSIM_WEIGHTS(T)), (, T epsilon, const BatchNormTiling& tiling),
    npusim::Vector("library.norms.batch_norm", dst, mean, variance, src, gamma, beta, epsilon,
                   npusim::Tuple(tiling.originalBLength, tiling.meanVarSize, tiling.meanVarSize, tiling.shCurLength,
                                 tiling.firstDimValueBack, 4 * (tiling.thirdTmpStartPos + tiling.oneTmpSize)),
                   temp, isBasicBlock))

#define NPUSIM_NORMALIZE(variance, ...) \
    static_assert(!config.isOnlyOutput, "the 910B has no isOnlyOutput"); \
    npusim::Vector("library.norms.normalize", dst, rstd, mean, variance, src, npusim::If(!config.isNoGamma, gamma), \
                   npusim::If(!config.isNoBeta, beta), epsilon, \
                   npusim::Tuple(para.aLength, para.rLength, para.rLengthWithPadding), temp, __VA_ARGS__)

NPUSIM_LIBRARY((template <class U, class T, bool isReuseSource = false, const LayerNormConfig& config = LNCFG_NORM> void LayerNorm),
    (npusim::Local<T> dst, npusim::Local<float> mean, npusim::Local<float> rstd, npusim::Local<T> src, NPUSIM_WEIGHTS(U), float epsilon),
    (, const LayerNormPara& para, const LayerNormSeparateTiling& tiling),
    static_assert(config.isOutputRstd, "on the 910B this LayerNorm gives only rstd");
    NPUSIM_NORMALIZE(nullptr, npusim::Tuple(tiling.aLength, tiling.rLength, tiling.aCurLength)))

NPUSIM_LIBRARY((template <class U, class T, bool isReuseSource = false, const NormalizeConfig& config = NLCFG_NORM> void Normalize),
    (npusim::Local<T> dst, npusim::Local<float> rstd, npusim::Local<float> mean, npusim::Local<float> variance,
     npusim::Local<T> src, NPUSIM_WEIGHTS(U)), (, float epsilon, const NormalizePara& para),
    static_assert(config.reducePattern == ReducePattern::AR, "Normalize takes only the pattern AR");
    NPUSIM_NORMALIZE(variance, nullptr))

NPUSIM_LIBRARY((template <class T, bool isReuseSource = false> void LayerNormGrad),
    (npusim::Local<T> pdX, npusim::Local<T> resForGamma, npusim::Local<T> dy, npusim::Local<T> src,
     npusim::Local<T> variance, npusim::Local<T> mean, npusim::Local<T> gamma),
    (, T epsilon, const LayerNormGradTiling& tiling, const LayerNormGradShapeInfo& = {}),
    npusim::Vector("library.norms.layer_norm_grad", pdX, resForGamma, dy, src, variance, mean, gamma, epsilon,
                   npusim::Tuple(tiling.loopNum * tiling.nohCalSize + tiling.nohTailSize, tiling.originalHLength, tiling.hLength,
                                 tiling.nohCalSize, __builtin_bit_cast(float, tiling.lastDimValueBack), 0), temp, isReuseSource))

NPUSIM_LIBRARY((template <class T, bool isReuseSource = false> void LayerNormGradBeta),
    (npusim::Local<T> pdGamma, npusim::Local<T> pdBeta, npusim::Local<T> resForGamma, npusim::Local<T> dy),
    (, const LayerNormGradBetaTiling& tiling),
    npusim::Vector("library.norms.layer_norm_grad_beta", pdGamma, pdBeta, resForGamma, dy,
                   npusim::Tuple(tiling.bsLength, tiling.originalHLength, tiling.hLength, tiling.bsCurLength, 1, 0), temp,
                   isReuseSource))

NPUSIM_LIBRARY((template <class T, class U, bool isReuseSource = false, const WelfordUpdateConfig& config = WFUPDATE_DEFAULT_CFG>
                void WelfordUpdate),
    (npusim::Local<U> mean, npusim::Local<U> variance, npusim::Local<U> inMean, npusim::Local<U> inVariance, npusim::Local<T> src),
    (, const WelfordUpdateParam& para),
    npusim::Vector("library.norms.welford_update", mean, variance, inMean, inVariance, src,
                   npusim::Tuple(para.rnLength, para.abLength, para.abComputeLength, para.nRec), temp, isReuseSource,
                   npusim::kCopy<config.isInplace>))

#define NPUSIM_WELFORD(counts, ...) \
    NPUSIM_LIBRARY((template <bool isReuseSource = false> void WelfordFinalize), \
        (npusim::Local<float> mean, npusim::Local<float> variance, npusim::Local<float> inMean, __VA_ARGS__), \
        (, const WelfordFinalizePara& para), \
        npusim::Vector("library.norms.welford_finalize", mean, variance, inMean, inVariance, counts, \
                       npusim::Tuple(para.rnLength, para.abLength, para.headCount, para.headCountLength, para.tailCount, \
                                     para.tailCountLength, para.abRec, para.rRec), temp))
NPUSIM_WELFORD(nullptr, npusim::Local<float> inVariance)
NPUSIM_WELFORD(counts, npusim::Local<float> inVariance, npusim::Local<int32_t> counts)
// clang-format on

} // namespace AscendC
