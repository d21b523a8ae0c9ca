// Vector instructions that place values without arithmetic: fills, broadcast and copy.
#pragma once

#include "npusim/vector.h"

namespace AscendC {

template <class T>
void Duplicate(const LocalTensor<T>& dst, T scalarValue, int32_t count)
{
    npusim::Vector("fills.fill", "duplicate", dst, scalarValue, count);
}

template <class T, bool isSetMask = true>
void Duplicate(const LocalTensor<T>& dst, T scalarValue, npusim::Mask mask, uint8_t repeatTime, uint16_t dstBlockStride,
               uint8_t dstRepeatStride)
{
    npusim::Vector("fills.fill", "duplicate", dst, scalarValue, mask, repeatTime, dstBlockStride, dstRepeatStride,
                   isSetMask);
}

template <class T>
void CreateVecIndex(const LocalTensor<T>& dst, T firstValue, uint32_t count)
{
    npusim::Vector("fills.fill", "create_vec_index", dst, firstValue, count);
}

template <class T>
void CreateVecIndex(const LocalTensor<T>& dst, T firstValue, npusim::Mask mask, uint8_t repeatTime,
                    uint16_t dstBlkStride, uint8_t dstRepStride)
{
    npusim::Vector("fills.fill", "create_vec_index", dst, firstValue, mask, repeatTime, dstBlkStride, dstRepStride);
}

struct BrcbRepeatParams {
    uint32_t blockNumber = DEFAULT_BLK_NUM;
    uint16_t dstRepStride = 8, dstBlkStride = 1;
    uint8_t src0BlkStride = 1, src1BlkStride = 1, src0RepStride = 8, src1RepStride = 8;
    bool repeatStrideMode = false, strideSizeMode = false;

    constexpr BrcbRepeatParams() {}
    constexpr BrcbRepeatParams(uint16_t dstBlk, uint16_t dstRep) : dstRepStride(dstRep), dstBlkStride(dstBlk) {}
    NPUSIM_FIELDS(BrcbRepeatParams, dstBlkStride, dstRepStride)
};

template <class T>
void Brcb(const LocalTensor<T>& dst, const LocalTensor<T>& src, uint8_t repeatTime,
          const BrcbRepeatParams& repeatParams)
{
    npusim::Vector("fills.brcb", dst, src, repeatTime, repeatParams);
}

struct CopyRepeatParams {
    uint16_t dstStride = 0, srcStride = 0, dstRepeatSize = 8, srcRepeatSize = 8;

    constexpr CopyRepeatParams() {}
    constexpr CopyRepeatParams(uint16_t dstBlk, uint16_t srcBlk, uint16_t dstRep, uint16_t srcRep)
        : dstStride(dstBlk), srcStride(srcBlk), dstRepeatSize(dstRep), srcRepeatSize(srcRep)
    {
    }
    NPUSIM_FIELDS(CopyRepeatParams, dstStride, srcStride, dstRepeatSize, srcRepeatSize)
};

template <class T, bool isSetMask = true>
void Copy(const LocalTensor<T>& dst, const LocalTensor<T>& src, npusim::Mask mask, uint8_t repeatTime,
          const CopyRepeatParams& repeatParams)
{
    npusim::Vector("fills.copy", dst, src, mask, repeatTime, repeatParams, isSetMask);
}

template <class T, bool isSetMask = true>
void Copy(const LocalTensor<T>&, const LocalTensor<T>&, uint32_t) NPUSIM_UNSUPPORTED("the 910B lacks Copy by count");

NPUSIM_OTHER_CHIPS(VectorPadding)

} // namespace AscendC
