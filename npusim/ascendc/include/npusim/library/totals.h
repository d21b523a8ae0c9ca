// Reductions, running sums and TopK.
#pragma once

#include "npusim/library/forms.h"

namespace AscendC {

namespace Pattern::Reduce {
struct AR {};
struct RA {};
} // namespace Pattern::Reduce

struct SumParams {
    uint32_t outter = 1;
    uint32_t inner, n;
};

struct MeanParams {
    uint32_t outter = 1;
    uint32_t inner, n;
};

struct TopKInfo {
    int32_t outter = 1;
    int32_t inner, n;
};

enum class CumSumAlgorithm { CUMSUM_ALGORITHM_LINEBYLINE, CUMSUM_ALGORITHM_SKLANSKY };

// The 910B always adds line by line.
struct CumSumConfig {
    bool isLastAxis = true;
    bool isReuseSource = false;
    bool outputLastRow = false;
    CumSumAlgorithm algorithm = CumSumAlgorithm::CUMSUM_ALGORITHM_LINEBYLINE;
};
constexpr CumSumConfig defaultCumSumConfig = {true, false, true};

struct CumSumInfo {
    uint32_t outter = 0;
    uint32_t inner = 0;
};

// clang-format off
NPUSIM_LIBRARY((template <class T, int32_t reduceDim = -1, bool isReuseSource = false, bool isBasicBlock = false> void Sum),
    (npusim::Local<T> dst, npusim::Local<T> src), (, const SumParams& params),
    npusim::Vector("library.totals.total", "sum", dst, src, npusim::Tuple(params.outter, params.inner, params.n), temp,
                   npusim::Type<T>{}))

NPUSIM_LIBRARY((template <class T, class accType = T, bool isReuseSource = false, bool isBasicBlock = false, int32_t reduceDim = -1>
                void Mean),
    (npusim::Local<T> dst, npusim::Local<T> src), (, const MeanParams& params),
    npusim::Vector("library.totals.total", "mean", dst, src, npusim::Tuple(params.outter, params.inner, params.n), temp,
                   npusim::Type<accType>{}))

#define NPUSIM_BY_PATTERN(Name, kind) \
    NPUSIM_LIBRARY((template <class T, class pattern, bool isReuseSource = false> void Name), \
        (npusim::Local<T> dst, npusim::Local<T> src), (, const uint32_t srcShape[], bool srcInnerPad), \
        static_assert(npusim::kIsOneOf<pattern, Pattern::Reduce::AR, Pattern::Reduce::RA>, #Name " takes only AR and RA"); \
        npusim::Vector("library.totals.reduce", #kind, dst, src, npusim::List{srcShape, 2}, \
                       npusim::kIsOneOf<pattern, Pattern::Reduce::AR> ? "AR" : "RA", srcInnerPad, temp, isReuseSource))
NPUSIM_BY_PATTERN(ReduceSum, sum)
NPUSIM_BY_PATTERN(ReduceMean, mean)
NPUSIM_BY_PATTERN(ReduceMax, max)
NPUSIM_BY_PATTERN(ReduceMin, min)
NPUSIM_BY_PATTERN(ReduceProd, prod)
NPUSIM_BY_PATTERN(ReduceAny, any)
NPUSIM_BY_PATTERN(ReduceAll, all)

NPUSIM_LIBRARY((template <class T, bool isReuseSource = false> void ReduceXorSum),
    (npusim::Local<T> dst, npusim::Local<T> src0, npusim::Local<T> src1), (, uint32_t calCount),
    npusim::Vector("library.totals.xor_sum", dst, src0, src1, calCount, temp, isReuseSource))

NPUSIM_LIBRARY((template <class T, const CumSumConfig& config = defaultCumSumConfig> void CumSum),
    (npusim::Local<T> dst, npusim::Local<T> lastRow, npusim::Local<T> src), (, const CumSumInfo& info),
    npusim::Vector("library.totals.cum_sum", dst, npusim::If(config.outputLastRow, lastRow), src,
                   npusim::Tuple(info.outter, info.inner), npusim::kCopy<config.isLastAxis>, temp))

NPUSIM_LIBRARY((template <class T, bool isInitIndex = false, bool isHasfinish = false, bool isReuseSrc = false,
                          TopKMode topkMode = TopKMode::TOPK_NORMAL> void TopK),
    (npusim::Local<T> dstValue, npusim::Local<int32_t> dstIndex, npusim::Local<T> src, npusim::Local<int32_t> srcIndex,
     npusim::Local<bool> finish), (, int32_t k, const TopkTiling& tiling, const TopKInfo& info, bool isLargest = true),
    npusim::Vector("library.ranking.top_k", dstValue, dstIndex, src, npusim::If(isInitIndex, srcIndex),
                   npusim::If(isHasfinish, finish), k, npusim::Tuple(info.outter, info.inner, info.n),
                   npusim::Tuple(tiling.allDataSize, tiling.kAlignFourBytes), topkMode == TopKMode::TOPK_NSMALL, isLargest, temp))
// clang-format on

} // namespace AscendC
