// Sums, maxima and minima: over pairs, blocks, repeats or a whole tensor.
#pragma once

#include "npusim/scalars.h"

namespace AscendC {

NPUSIM_ENUM(ReduceType, int, NONE = -1, SUM = 0, MAX, MIN)
NPUSIM_ENUM(ReduceOrder, uint8_t, ORDER_VALUE_INDEX = 0, ORDER_INDEX_VALUE, ORDER_ONLY_VALUE, ORDER_ONLY_INDEX)

// `groups` is "BLOCK", "PAIR" or, for one result from each repeat, a ReduceOrder. `...` are further parameters.
#define NPUSIM_REDUCE(Name, groups, only, ...)                                                                       \
    template <ReduceType reduceType, class T, class U, bool isSetMask = true>                                        \
    void Name(const LocalTensor<T>& dst, const LocalTensor<U>& src, npusim::Mask32 mask, int32_t repeatTime,         \
              int32_t dstRepStride, int32_t srcBlkStride, int32_t srcRepStride, ##__VA_ARGS__)                       \
    {                                                                                                                \
        static_assert(only, #Name " has no such ReduceType");                                                        \
        npusim::Vector("ascendc.vector.reduce_groups", reduceType, groups, dst, src, mask, repeatTime, dstRepStride, \
                       srcBlkStride, srcRepStride, isSetMask);                                                       \
    }
NPUSIM_REDUCE(ReduceDataBlock, "BLOCK", reduceType != ReduceType::NONE)
NPUSIM_REDUCE(ReducePairElem, "PAIR", reduceType == ReduceType::SUM)
NPUSIM_REDUCE(ReduceRepeat, order, reduceType != ReduceType::NONE, ReduceOrder order = ReduceOrder::ORDER_VALUE_INDEX)
#undef NPUSIM_REDUCE

// The older names. These take the repeats before the mask.
#define NPUSIM_REDUCE_PARTS(Name, Newer, kind)                                                               \
    template <class T, bool isSetMask = true>                                                                \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, int32_t repeatTime, npusim::Mask32 mask, \
              int32_t dstRepStride, int32_t srcBlkStride, int32_t srcRepStride)                              \
    {                                                                                                        \
        Newer<ReduceType::kind, T, T, isSetMask>(dst, src, mask, repeatTime, dstRepStride, srcBlkStride,     \
                                                 srcRepStride);                                              \
    }
NPUSIM_REDUCE_PARTS(BlockReduceSum, ReduceDataBlock, SUM)
NPUSIM_REDUCE_PARTS(BlockReduceMax, ReduceDataBlock, MAX)
NPUSIM_REDUCE_PARTS(BlockReduceMin, ReduceDataBlock, MIN)
NPUSIM_REDUCE_PARTS(PairReduceSum, ReducePairElem, SUM)
#undef NPUSIM_REDUCE_PARTS

template <class T, bool isSetMask = true>
void WholeReduceSum(const LocalTensor<T>& dst, const LocalTensor<T>& src, npusim::Mask32 mask, int32_t repeatTime,
                    int32_t dstRepStride, int32_t srcBlkStride, int32_t srcRepStride)
{
    ReduceRepeat<ReduceType::SUM, T, T, isSetMask>(dst, src, mask, repeatTime, dstRepStride, srcBlkStride,
                                                   srcRepStride);
}

template <class T, bool isSetMask = true>
void RepeatReduceSum(const LocalTensor<T>& dst, const LocalTensor<T>& src, int32_t repeatTime, int32_t mask,
                     int32_t /* dstBlkStride */, int32_t srcBlkStride, int32_t dstRepStride, int32_t srcRepStride)
{
    WholeReduceSum<T, isSetMask>(dst, src, mask, repeatTime, dstRepStride, srcBlkStride, srcRepStride);
}

#define NPUSIM_EXTREME(Name, kind)                                                                                     \
    template <class T, bool isSetMask = true>                                                                          \
    void Whole##Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, npusim::Mask32 mask, int32_t repeatTime,    \
                     int32_t dstRepStride, int32_t srcBlkStride, int32_t srcRepStride,                                 \
                     ReduceOrder order = ReduceOrder::ORDER_VALUE_INDEX)                                               \
    {                                                                                                                  \
        ReduceRepeat<ReduceType::kind, T, T, isSetMask>(dst, src, mask, repeatTime, dstRepStride, srcBlkStride,        \
                                                        srcRepStride, order);                                          \
    }                                                                                                                  \
    template <class T>                                                                                                 \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>& sharedTmpBuffer,             \
              int32_t count, bool calIndex = false)                                                                    \
    {                                                                                                                  \
        npusim::Vector("ascendc.vector.reduce_extreme", ReduceType::kind, dst, src, sharedTmpBuffer, calIndex, count); \
    }                                                                                                                  \
    template <class T>                                                                                                 \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>& sharedTmpBuffer,             \
              npusim::Mask32 mask, int32_t repeatTime, int32_t srcRepStride, bool calIndex = false)                    \
    {                                                                                                                  \
        npusim::Vector("ascendc.vector.reduce_extreme", ReduceType::kind, dst, src, sharedTmpBuffer, calIndex, mask,   \
                       repeatTime, srcRepStride);                                                                      \
    }
NPUSIM_EXTREME(ReduceMax, MAX)
NPUSIM_EXTREME(ReduceMin, MIN)
#undef NPUSIM_EXTREME

template <class T, bool isSetMask = true>
void ReduceSum(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>& sharedTmpBuffer,
               int32_t count)
{
    npusim::Vector("reductions.reduce_sum", dst, src, sharedTmpBuffer, count, nullptr, nullptr, isSetMask);
}

template <class T>
void ReduceSum(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>& sharedTmpBuffer,
               npusim::Mask32 mask, int32_t repeatTime, int32_t srcRepStride)
{
    npusim::Vector("reductions.reduce_sum", dst, src, sharedTmpBuffer, mask, repeatTime, srcRepStride);
}

template <class T>
T GetReduceRepeatSumSpr()
{
    static_assert(npusim::kIsOneOf<T, half, float>, "a sum is a half or a float");
    return GetScalarBitcodeValue<uint64_t, T>(npusim::Call("ascendc.vector.accumulated", npusim::Type<T>{}).words[0]);
}

template <class T>
T GetAccVal()
{
    return GetReduceRepeatSumSpr<T>();
}

inline int64_t GetReduceRepeatSumSpr() { return npusim::Call("ascendc.vector.accumulated").As<int64_t>(); }
inline int64_t GetAccVal() { return GetReduceRepeatSumSpr(); }

// The index is stored as the bits of an integer.
template <class T>
void GetReduceRepeatMaxMinSpr(T& maxMinValue, T& maxMinIndex)
{
    static_assert(npusim::kIsOneOf<T, half, float>, "a maximum or minimum is a half or a float");
    const uint64_t both = npusim::Call("ascendc.vector.last_extreme", npusim::Type<T>{}).words[0];
    maxMinValue = GetScalarBitcodeValue<uint64_t, T>(both);
    maxMinIndex = GetScalarBitcodeValue<uint64_t, T>(both >> 32);
}

template <class T>
void GetReduceMaxMinCount(T& maxMinValue, T& maxMinIndex)
{
    GetReduceRepeatMaxMinSpr(maxMinValue, maxMinIndex);
}

template <class T>
void GetReduceRepeatMaxMinSpr(T&) NPUSIM_UNSUPPORTED("the 910B lacks the form with no index");
template <class T>
void GetReduceMaxMinCount(T&) NPUSIM_UNSUPPORTED("the 910B lacks the form with no index");

} // namespace AscendC
