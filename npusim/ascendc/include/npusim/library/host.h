// The host's side of the high-level API's vector functions: their temporary bytes, and their tilings.
// npusim/ascendc/host/library.py answers, by the names of npusim/lowering/library/sizes.py and tilers.py.
#pragma once

#include "graph/tensor.h"
#include "npusim/blocks.h"
#include "npusim/host.h"
#include "npusim/library/choices.h"
#include "npusim/library/tilings.h"
#include "tiling/platform/platform_ascendc.h"

namespace npusim {

using Platform = const platform_ascendc::PlatformAscendC&;

template <>
inline void PutHostValue(const ge::Shape& shape)
{
    npusim_put(Kind::kList, nullptr, shape.GetDimNum(), 0);
    for (const int64_t length : shape.GetDims()) {
        PutHostValue(length);
    }
}

template <class... Arguments>
bool Sizes(uint32_t& most, uint32_t& least, const char* name, Arguments... arguments)
{
    return Host("host.library.sizes", name, arguments...).Into(&most, &least) == 0;
}

template <class... Arguments>
uint32_t Size(bool isMost, const char* name, Arguments... arguments)
{
    uint32_t most = 0, least = 0;
    Sizes(most, least, name, arguments...);
    return isMost ? most : least;
}

template <class Tiling, class... Arguments>
bool Tile(Tiling& tiling, const char* name, Arguments... arguments)
{
    return Host("host.library.tile", name, (uint64_t)&tiling, Tiling::kNpusimFields, arguments...) == 0;
}

} // namespace npusim

// clang-format off
namespace AscendC {

using TensorShape = ge::Shape;
using TensorDataType = ge::DataType;

#define NPUSIM_BOTH uint32_t& most, uint32_t& least
#define NPUSIM_SIZES(...) npusim::Sizes(most, least, __VA_ARGS__)
// GetNameMaxTmpSize and GetNameMinTmpSize.
#define NPUSIM_EACH_SIZE(Name, parameters, ...) \
    inline uint32_t Get##Name##MaxTmpSize parameters { return npusim::Size(true, __VA_ARGS__); } \
    inline uint32_t Get##Name##MinTmpSize parameters { return npusim::Size(false, __VA_ARGS__); }

#define NPUSIM_LANES(Result, Name, name) \
    inline Result Get##Name##MaxMinTmpSize(const TensorShape& shape, uint32_t typeSize, bool isReuseSource, NPUSIM_BOTH) \
    { return (Result)NPUSIM_SIZES("lanes", name, shape.GetShapeSize(), typeSize, isReuseSource); }
#define NPUSIM_FACTOR(Name, name) \
    inline void Get##Name##TmpBufferFactorSize(uint32_t typeSize, NPUSIM_BOTH) { NPUSIM_SIZES("live_copies", name, typeSize); }
#define NPUSIM_MATHS_HOST(Name, name) NPUSIM_LANES(void, Name, #name) NPUSIM_FACTOR(Name, #name)
NPUSIM_MATHS_HOST(Sin, sin) NPUSIM_MATHS_HOST(Cos, cos) NPUSIM_MATHS_HOST(Tan, tan)
NPUSIM_MATHS_HOST(Asin, asin) NPUSIM_MATHS_HOST(Acos, acos) NPUSIM_MATHS_HOST(Atan, atan)
NPUSIM_MATHS_HOST(Sinh, sinh) NPUSIM_MATHS_HOST(Cosh, cosh) NPUSIM_MATHS_HOST(Tanh, tanh)
NPUSIM_MATHS_HOST(Asinh, asinh) NPUSIM_MATHS_HOST(Acosh, acosh) NPUSIM_MATHS_HOST(Atanh, atanh)
NPUSIM_MATHS_HOST(Erf, erf) NPUSIM_MATHS_HOST(Erfc, erfc) NPUSIM_MATHS_HOST(Lgamma, lgamma) NPUSIM_MATHS_HOST(Digamma, digamma)
NPUSIM_MATHS_HOST(Log, log) NPUSIM_MATHS_HOST(Log2, log2) NPUSIM_MATHS_HOST(Log10, log10)
NPUSIM_MATHS_HOST(Ceil, ceil) NPUSIM_MATHS_HOST(Floor, floor) NPUSIM_MATHS_HOST(Trunc, trunc) NPUSIM_MATHS_HOST(Frac, frac)
NPUSIM_MATHS_HOST(Sign, sign) NPUSIM_MATHS_HOST(Fmod, fmod) NPUSIM_MATHS_HOST(Xor, xor) NPUSIM_MATHS_HOST(Axpy, axpy) NPUSIM_MATHS_HOST(Clamp, clamp)
NPUSIM_MATHS_HOST(GeGLU, geglu) NPUSIM_LANES(void, ReGlu, "reglu") NPUSIM_LANES(void, Sigmoid, "sigmoid")
NPUSIM_LANES(bool, Exp, "exp") NPUSIM_FACTOR(Exp, "exp") NPUSIM_FACTOR(SwiGLU, "swiglu") NPUSIM_FACTOR(Mean, "mean")

inline void GetRoundMaxMinTmpSize(npusim::Platform, const TensorShape& shape, uint32_t typeSize, bool, NPUSIM_BOTH) { NPUSIM_SIZES("lanes", "round", shape.GetShapeSize(), typeSize); }
inline void GetRoundTmpBufferFactorSize(npusim::Platform, uint32_t typeSize, NPUSIM_BOTH) { NPUSIM_SIZES("live_copies", "round", typeSize); }
inline void GetSwiGLUMaxMinTmpSize(const TensorShape& shape, uint32_t typeSize, NPUSIM_BOTH, bool = false) { NPUSIM_SIZES("lanes", "swiglu", shape.GetShapeSize(), typeSize); }
inline void GetSiluTmpSize(const TensorShape& shape, uint32_t typeSize, bool, NPUSIM_BOTH) { NPUSIM_SIZES("lanes", "silu", shape.GetShapeSize(), typeSize); }
inline void GetSwishTmpSize(const TensorShape& shape, uint32_t typeSize, bool, NPUSIM_BOTH) { NPUSIM_SIZES("lanes", "swish", shape.GetShapeSize(), typeSize); }
inline void GetGeluMaxMinTmpSize(const TensorShape& shape, uint32_t typeSize, NPUSIM_BOTH) { NPUSIM_SIZES("lanes", "gelu", shape.GetShapeSize(), typeSize); }
NPUSIM_EACH_SIZE(Gelu, (const TensorShape& shape, uint32_t typeSize), "lanes", "gelu", shape.GetShapeSize(), typeSize)

inline void GetPowerMaxMinTmpSize(const TensorShape& base, const TensorShape& exponent, bool typeIsInt, uint32_t typeSize, bool, NPUSIM_BOTH)
{
    const auto isTensor = [](const TensorShape& shape) { return shape.GetDimNum() != 1 || shape.GetDim(0) != 1; };
    NPUSIM_SIZES("power", (isTensor(base) ? base : exponent).GetShapeSize(), isTensor(base) && isTensor(exponent), typeIsInt, typeSize);
}
inline void GetPowerTmpBufferFactorSize(bool baseIsTensor, bool expIsTensor, bool typeIsInt, uint32_t typeSize, NPUSIM_BOTH)
{ NPUSIM_SIZES("power_copies", baseIsTensor && expIsTensor, typeIsInt, typeSize); }

// Softmax.
#define NPUSIM_SOFTMAX_HOST(Name, Tiling) \
    NPUSIM_EACH_SIZE(Name, (const TensorShape& shape, uint32_t typeSize, bool), "softmax", "plain", shape, typeSize) \
    inline void Name##TilingFunc(const TensorShape& shape, uint32_t typeSize, uint32_t room, Tiling& tiling) \
    { npusim::Tile(tiling, "softmax", "plain", shape, room, typeSize, typeSize); }
#define NPUSIM_SOFTMAX_EITHER(Name, yes, no) \
    NPUSIM_EACH_SIZE(Name, (const TensorShape& shape, uint32_t typeSize, bool which, bool), "softmax", which ? yes : no, shape, typeSize) \
    inline void Name##TilingFunc(const TensorShape& shape, uint32_t typeSize, uint32_t room, SoftMaxTiling& tiling, bool which = false) \
    { npusim::Tile(tiling, "softmax", which ? yes : no, shape, room, typeSize, typeSize); }
NPUSIM_SOFTMAX_HOST(SoftMax, SoftMaxTiling)
NPUSIM_SOFTMAX_HOST(LogSoftMax, LogSoftMaxTiling)
NPUSIM_SOFTMAX_EITHER(SoftMaxFlash, "update", "plain")
NPUSIM_SOFTMAX_EITHER(SoftMaxGrad, "front", "grad")

NPUSIM_EACH_SIZE(SoftMaxFlashV2, (const TensorShape& shape, uint32_t typeSize, uint32_t sumSize, bool, bool isBasicBlock = false, bool isFlashOutputBrc = false),
                 "softmax_flash_v2", shape, typeSize, sumSize, isBasicBlock, isFlashOutputBrc)
inline void SoftMaxFlashV2TilingFunc(const TensorShape& shape, uint32_t typeSize, uint32_t sumSize, uint32_t room, SoftMaxTiling& tiling, bool,
                                     bool isBasicBlock = false, bool isFlashOutputBrc = false)
{ npusim::Tile(tiling, "softmax", isBasicBlock ? "v2 basic" : "v2", shape, room, typeSize, sumSize, isFlashOutputBrc); }
inline void GetSoftMaxFlashV3MaxMinTmpSize(const TensorShape& shape, uint32_t typeSize, uint32_t, NPUSIM_BOTH, bool, bool = false)
{ NPUSIM_SIZES("softmax", "v3", shape, typeSize); }
inline void SoftMaxFlashV3TilingFunc(const TensorShape& shape, uint32_t typeSize, uint32_t sumSize, uint32_t room, SoftMaxTiling& tiling, bool, bool = false)
{ npusim::Tile(tiling, "softmax", "v3", shape, room, typeSize, sumSize); }
inline bool IsBasicBlockInSoftMax(const SoftMaxTiling& tiling, uint32_t typeSize = 2)
{ return npusim::HostValue<bool>("host.library.is_basic_block", tiling.tailM, tiling.srcK, typeSize); }

// Normalisation. A shape is [B, S, H], for some with the unpadded H after it.
#define NPUSIM_ROWS(shape) shape.GetDim(0) * shape.GetDim(1), shape.GetDim(2)
#define NPUSIM_NORM_HOST(Name, name, ...) \
    inline void Get##Name##MaxMinTmpSize(const TensorShape& shape, uint32_t typeSize, [[maybe_unused]] bool isReuseSource, NPUSIM_BOTH) \
    { NPUSIM_SIZES(name, NPUSIM_ROWS(shape), __VA_ARGS__); } \
    inline void Get##Name##NDTilingInfo(const TensorShape& shape, uint32_t room, uint32_t typeSize, [[maybe_unused]] bool isReuseSource, Name##Tiling& tiling) \
    { npusim::Tile(tiling, name, shape, room, __VA_ARGS__); }
NPUSIM_NORM_HOST(LayerNorm, "layer_norm", typeSize, isReuseSource)
NPUSIM_NORM_HOST(LayerNormGrad, "layer_norm_grad", typeSize, isReuseSource)
NPUSIM_NORM_HOST(LayerNormGradBeta, "layer_norm_grad_beta", typeSize)
inline void GetLayerNormNDTillingInfo(const TensorShape& shape, uint32_t room, uint32_t typeSize, bool isReuseSource, LayerNormTiling& tiling)
{ GetLayerNormNDTilingInfo(shape, room, typeSize, isReuseSource, tiling); }

inline void GetLayerNormMaxMinTmpSize(const TensorShape& shape, uint32_t typeSize, bool, bool, bool, NPUSIM_BOTH)
{ NPUSIM_SIZES("layer_norm_rstd", shape.GetDim(0), shape.GetDim(1), typeSize, typeSize); }
inline void GetLayerNormNDTilingInfo(const TensorShape& shape, uint32_t room, uint32_t typeSize, bool, bool, LayerNormSeparateTiling& tiling)
{ npusim::Tile(tiling, "layer_norm_rstd", shape, room, typeSize); }
inline void GetNormalizeMaxMinTmpSize(const TensorShape& shape, uint32_t weightSize, uint32_t typeSize, bool, bool, bool, NPUSIM_BOTH)
{ NPUSIM_SIZES("normalize", shape.GetDim(0), shape.GetDim(1), typeSize, weightSize); }
inline void GetWelfordUpdateMaxMinTmpSize(const TensorShape& shape, uint32_t typeSize, uint32_t, bool isReuseSource, bool, NPUSIM_BOTH)
{ NPUSIM_SIZES("welford_update", shape.GetShapeSize(), typeSize, isReuseSource); }
inline void GetWelfordFinalizeMaxMinTmpSize(const TensorShape& shape, uint32_t, bool, NPUSIM_BOTH) { NPUSIM_SIZES("welford_finalize", shape.GetDim(0)); }

#define NPUSIM_FITS(isBasicBlock, ...) (!isBasicBlock || npusim::HostValue<bool>("host.library.fits_basic_block", __VA_ARGS__))
inline bool GetRmsNormMaxMinTmpSize(const TensorShape& shape, uint32_t typeSize, NPUSIM_BOTH, bool isBasicBlock = false)
{ return NPUSIM_FITS(isBasicBlock, NPUSIM_ROWS(shape)) && NPUSIM_SIZES("rms_norm", NPUSIM_ROWS(shape), typeSize); }
inline bool GetRmsNormTilingInfo(const TensorShape& shape, const TensorShape& original, uint32_t room, uint32_t typeSize, RmsNormTiling& tiling, bool isBasicBlock = false)
{ return npusim::Tile(tiling, "rms_norm", shape, original, room, typeSize, isBasicBlock); }
inline bool GetDeepNormMaxMinTmpSize(const TensorShape& shape, uint32_t typeSize, bool isReuseSource, bool isBasicBlock, NPUSIM_BOTH)
{ return NPUSIM_FITS(isBasicBlock, NPUSIM_ROWS(shape)) && NPUSIM_SIZES("layer_norm", NPUSIM_ROWS(shape), typeSize, isReuseSource); }
inline bool GetDeepNormTilingInfo(const TensorShape& shape, const TensorShape& original, uint32_t room, uint32_t typeSize, bool isReuseSource, bool isBasicBlock, DeepNormTiling& tiling)
{ return npusim::Tile(tiling, "deep_norm", shape, original, room, typeSize, isReuseSource, isBasicBlock); }
inline bool GetBatchNormMaxMinTmpSize(const TensorShape& shape, const TensorShape& original, uint32_t typeSize, bool, NPUSIM_BOTH, bool isBasicBlock = false)
{
    const int64_t rows = original.GetDim(0), columns = shape.GetDim(1) * shape.GetDim(2);
    return NPUSIM_FITS(isBasicBlock, rows, columns) && NPUSIM_SIZES("batch_norm", rows, columns, typeSize, isBasicBlock);
}
inline bool GetBatchNormNDTilingInfo(const TensorShape& shape, const TensorShape& original, uint32_t room, uint32_t typeSize, bool, BatchNormTiling& tiling, bool isBasicBlock = false)
{ return npusim::Tile(tiling, "batch_norm", shape, original, room, typeSize, isBasicBlock); }
inline void GetGroupNormMaxMinTmpSize(const TensorShape& shape, uint32_t typeSize, bool isReuseSource, uint32_t groupNum, NPUSIM_BOTH)
{ NPUSIM_SIZES("group_norm", shape, groupNum, typeSize, isReuseSource); }
inline void GetGroupNormNDTilingInfo(const TensorShape& shape, uint32_t room, uint32_t typeSize, bool isReuseSource, uint32_t groupNum, GroupNormTiling& tiling)
{ npusim::Tile(tiling, "group_norm", shape, groupNum, room, typeSize, isReuseSource); }

// Reductions and sorting.
#define NPUSIM_REDUCE_HOST(Name, kind) \
    inline void GetReduce##Name##MaxMinTmpSize(const TensorShape& shape, ge::DataType dataType, ReducePattern pattern, bool, bool isReuseSource, NPUSIM_BOTH) \
    { NPUSIM_SIZES("reduce", #kind, shape, ge::GetSizeByDataType(dataType), pattern == ReducePattern::AR, isReuseSource); }
NPUSIM_REDUCE_HOST(Sum, sum) NPUSIM_REDUCE_HOST(Mean, mean) NPUSIM_REDUCE_HOST(Max, max) NPUSIM_REDUCE_HOST(Min, min)
NPUSIM_REDUCE_HOST(Prod, prod) NPUSIM_REDUCE_HOST(Any, any) NPUSIM_REDUCE_HOST(All, all)
inline void GetSumMaxMinTmpSize(uint32_t n, uint32_t typeSize, bool, NPUSIM_BOTH) { NPUSIM_SIZES("total", n, typeSize); }
inline void GetMeanMaxMinTmpSize(uint32_t n, uint32_t typeSize, uint32_t accTypeSize, bool, NPUSIM_BOTH) { NPUSIM_SIZES("mean", n, typeSize, accTypeSize); }
inline void GetReduceXorSumMaxMinTmpSize(const TensorShape& shape, uint32_t typeSize, bool isReuseSource, NPUSIM_BOTH)
{ NPUSIM_SIZES("reduce_xor_sum", shape.GetShapeSize(), typeSize, isReuseSource); }
inline void GetCumSumMaxMinTmpSize(const TensorShape& shape, uint32_t typeSize, bool isLastAxis, bool, NPUSIM_BOTH) { NPUSIM_SIZES("cum_sum", shape, typeSize, isLastAxis); }

inline uint32_t GetConcatTmpSize(npusim::Platform, uint32_t, uint32_t) { return npusim::Size(true, "nothing"); }
inline uint32_t GetSortTmpSize(npusim::Platform, uint32_t elemCount, uint32_t) { return npusim::Size(true, "sort", elemCount); }
inline void GetSortMaxMinTmpSize(const TensorShape& shape, ge::DataType, ge::DataType, bool, const SortConfig&, NPUSIM_BOTH) { NPUSIM_SIZES("sort", shape.GetShapeSize()); }
inline bool GetTopKMaxMinTmpSize(npusim::Platform, int32_t inner, int32_t outter, bool, bool isInitIndex, TopKMode mode, bool isLargest, uint32_t, NPUSIM_BOTH)
{ return NPUSIM_SIZES("top_k", outter, inner, isInitIndex, mode == TopKMode::TOPK_NSMALL, isLargest); }
inline bool TopKTilingFunc(npusim::Platform, int32_t inner, int32_t outter, int32_t k, uint32_t typeSize, bool isInitIndex, TopKMode mode, bool isLargest, TopkTiling& tiling)
{ return npusim::Tile(tiling, "top_k", outter, inner, k, typeSize, isInitIndex, mode == TopKMode::TOPK_NSMALL, isLargest); }

// Quantisation.
inline void GetAscendQuantMaxMinTmpSize(const TensorShape& shape, uint32_t typeSize, NPUSIM_BOTH) { NPUSIM_SIZES("lanes", "quant", shape.GetShapeSize(), typeSize); }
inline void GetAscendQuantTmpBufferFactorSize(NPUSIM_BOTH) { NPUSIM_SIZES("live_copies", "quant", 2); }
inline void GetAscendDequantMaxMinTmpSize(const TensorShape& shape, uint32_t, NPUSIM_BOTH) { NPUSIM_SIZES("dequant", shape); }
inline void GetAscendDequantTmpBufferFactorSize(const TensorShape& shape, NPUSIM_BOTH) { NPUSIM_SIZES("dequant_copies", shape); }
#define NPUSIM_HOST_ANTI_QUANT const TensorShape& shape, const TensorShape& scales, bool isTranspose, ge::DataType, ge::DataType output
#define NPUSIM_RESTORED shape, scales.GetShapeSize(), isTranspose, output == ge::DT_FLOAT16
NPUSIM_EACH_SIZE(AscendAntiQuant, (NPUSIM_HOST_ANTI_QUANT), "anti_quant", NPUSIM_RESTORED)
inline void GetAscendAntiQuantMaxMinTmpSize(NPUSIM_HOST_ANTI_QUANT, NPUSIM_BOTH) { NPUSIM_SIZES("anti_quant", NPUSIM_RESTORED); }
inline void GetAscendAntiQuantTmpBufferFactorSize(NPUSIM_HOST_ANTI_QUANT, NPUSIM_BOTH) { NPUSIM_SIZES("anti_quant_copies", NPUSIM_RESTORED); }

// Placing and choosing values.
inline void GetBroadCastMaxMinTmpSize(npusim::Platform, const TensorShape& src, const TensorShape& dst, uint32_t typeSize, bool, NPUSIM_BOTH) { NPUSIM_SIZES("broadcast", src, dst, typeSize); }
inline void GetPadMaxMinTmpSize(const TensorShape& shape, uint32_t, NPUSIM_BOTH) { NPUSIM_SIZES("pad", shape.GetShapeSize()); }
inline void PadTilingFunc(const TensorShape& shape, const TensorShape& original, uint32_t, uint32_t, PadTiling& tiling) { npusim::Tile(tiling, "pad", shape, original); }
inline void GetUnPadMaxMinTmpSize(npusim::Platform, const TensorShape&, uint32_t, NPUSIM_BOTH) { NPUSIM_SIZES("nothing"); }
inline void UnPadTilingFunc(const TensorShape& shape, uint32_t, uint32_t, UnPadTiling& tiling) { npusim::Tile(tiling, "pad", shape, shape); }
inline void GetArangeMaxMinTmpSize(NPUSIM_BOTH) { NPUSIM_SIZES("nothing"); }
inline void GetArithProgressionMaxMinTmpSize(NPUSIM_BOTH) { NPUSIM_SIZES("nothing"); }
inline void GetDropOutMaxMinTmpSize(const TensorShape& shape, uint32_t, bool, NPUSIM_BOTH) { NPUSIM_SIZES("drop_out", shape.GetShapeSize()); }
NPUSIM_EACH_SIZE(DropOut, (const TensorShape& shape, uint32_t, bool), "drop_out", shape.GetShapeSize())

#define NPUSIM_HOST_SELECT const TensorShape& src0, const TensorShape& src1, uint32_t, const TensorShape& mask, uint32_t maskTypeSize, bool isReuseMask
#define NPUSIM_SELECTED "select", src0.GetShapeSize() > 1 ? src0 : src1, mask, maskTypeSize, isReuseMask
#define NPUSIM_SELECT_HOST(Name) \
    NPUSIM_EACH_SIZE(Name, (NPUSIM_HOST_SELECT), NPUSIM_SELECTED) \
    inline void Get##Name##MaxMinTmpSize(NPUSIM_HOST_SELECT, NPUSIM_BOTH) { NPUSIM_SIZES(NPUSIM_SELECTED); }
NPUSIM_SELECT_HOST(Select)
NPUSIM_SELECT_HOST(SelectWithBytesMask)

#define NPUSIM_TRANSPOSE_HOST(Name) \
    inline void Get##Name##MaxMinTmpSize(const TensorShape& shape, uint32_t typeSize, uint32_t transposeType, NPUSIM_BOTH) \
    { NPUSIM_SIZES("transpose", transposeType, shape, typeSize); } \
    inline void Get##Name##TilingInfo(const TensorShape& shape, uint32_t, uint32_t typeSize, uint32_t transposeType, ConfusionTransposeTiling& tiling) \
    { npusim::Tile(tiling, "transpose", transposeType, shape, typeSize); }
NPUSIM_TRANSPOSE_HOST(Transpose)
NPUSIM_TRANSPOSE_HOST(ConfusionTranspose)
inline void GetConfusionTransposeOnlyTilingInfo(const TensorShape& shape, uint32_t room, uint32_t typeSize, ConfusionTransposeTiling& tiling)
{ GetTransposeTilingInfo(shape, room, typeSize, 7, tiling); }
inline bool GetTransDataMaxMinTmpSize(npusim::Platform, const TensorShape& src, const TensorShape& dst, ge::DataType, const TransDataConfig& config, NPUSIM_BOTH)
{
    const bool isInwards = config.srcFormat == DataFormat::NCDHW;
    return NPUSIM_SIZES("trans_data", isInwards, (isInwards ? config.dstFormat : config.srcFormat) == DataFormat::FRACTAL_Z_3D, isInwards ? src : dst);
}

} // namespace AscendC
// clang-format on
