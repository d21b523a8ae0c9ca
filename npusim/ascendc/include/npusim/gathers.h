// Fetching elements or blocks by offset, and packing the lanes that a pattern picks.
#pragma once

#include "npusim/vector.h"

namespace AscendC {

template <class T>
void Gather(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint32_t>& srcOffset,
            uint32_t srcBaseAddr, uint32_t count)
{
    npusim::Vector("gathers.gather", dst, src, srcOffset, srcBaseAddr, count);
}

template <class T>
void Gather(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint32_t>& srcOffset,
            uint32_t srcBaseAddr, npusim::Mask mask, uint8_t repeatTime, uint16_t dstRepStride)
{
    npusim::Vector("gathers.gather", dst, src, srcOffset, srcBaseAddr, mask, repeatTime, dstRepStride);
}

struct GatherRepeatParams {
    uint32_t blockNumber = DEFAULT_BLK_NUM;
    uint16_t dstRepStride = 8;
    uint8_t dstBlkStride = 1, src0BlkStride = 1, src1BlkStride = 1, src0RepStride = 8, src1RepStride = 8;
    bool repeatStrideMode = false, strideSizeMode = false;

    constexpr GatherRepeatParams() {}
    constexpr GatherRepeatParams(uint8_t dstBlk, uint8_t dstRep) : dstRepStride(dstRep), dstBlkStride(dstBlk) {}
    NPUSIM_FIELDS(GatherRepeatParams, dstBlkStride, dstRepStride)
};

template <class T>
void Gatherb(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint32_t>& offset,
             uint8_t repeatTime, const GatherRepeatParams& repeatParams)
{
    npusim::Vector("gathers.gatherb", dst, src, offset, repeatTime, repeatParams);
}

enum class GatherMaskMode : uint8_t { VERSION_V1 = 0, VERSION_V2 = 1 };
constexpr GatherMaskMode defaultGatherMaskMode = GatherMaskMode::VERSION_V2;
constexpr GatherMaskMode defaultGahterMaskMode = defaultGatherMaskMode; // the vendor has both spellings

struct GatherMaskParams {
    uint8_t src0BlockStride = 1;
    uint16_t repeatTimes = 0, src0RepeatStride = 8;
    uint8_t src1RepeatStride = 8;

    constexpr GatherMaskParams() {}
    constexpr GatherMaskParams(uint8_t src0Blk, uint16_t repeats, uint16_t src0Rep, uint8_t src1Rep)
        : src0BlockStride(src0Blk), repeatTimes(repeats), src0RepeatStride(src0Rep), src1RepeatStride(src1Rep)
    {
    }
    NPUSIM_FIELDS(GatherMaskParams, src0BlockStride, repeatTimes, src0RepeatStride, src1RepeatStride)
};

template <class T, class U, GatherMaskMode mode = defaultGatherMaskMode>
void GatherMask(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<U>& src1Pattern,
                bool reduceMode, uint32_t mask, const GatherMaskParams& gatherMaskParams, uint64_t& rsvdCnt)
{
    rsvdCnt =
        npusim::Vector("gathers.gather_mask", dst, src0, src1Pattern, reduceMode, mask, gatherMaskParams).words[0];
}

template <class T, GatherMaskMode mode = defaultGatherMaskMode>
void GatherMask(const LocalTensor<T>& dst, const LocalTensor<T>& src0, uint8_t src1Pattern, bool reduceMode,
                uint32_t mask, const GatherMaskParams& gatherMaskParams, uint64_t& rsvdCnt)
{
    rsvdCnt =
        npusim::Vector("gathers.gather_mask", dst, src0, src1Pattern, reduceMode, mask, gatherMaskParams).words[0];
}

inline int64_t GetGatherMaskRemainCount() { return npusim::Call("ascendc.vector.lanes_kept").As<int64_t>(); }

template <class T>
void BilinearInterpolation(const LocalTensor<T>& dst, const LocalTensor<T>& src0,
                           const LocalTensor<uint32_t>& src0Offset, const LocalTensor<T>& src1, npusim::Mask mask,
                           uint8_t hRepeat, bool repeatMode, uint16_t dstBlkStride, uint16_t vROffset, uint8_t vRepeat,
                           const LocalTensor<uint8_t>& sharedTmpBuffer)
{
    npusim::Vector("interpolation.bilinear_interpolation", dst, src0, src0Offset, src1, mask, hRepeat, repeatMode,
                   dstBlkStride, vROffset, vRepeat, sharedTmpBuffer);
}

NPUSIM_OTHER_CHIPS(DeInterleave)
NPUSIM_OTHER_CHIPS(Interleave)
NPUSIM_OTHER_CHIPS(Scatter)

} // namespace AscendC
