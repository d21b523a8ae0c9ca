// Sorting, largest first. Results are entries of 8 bytes: a score and its index.
#pragma once

#include "npusim/vector.h"

namespace AscendC {

struct MrgSort4Info {
    uint16_t elementLengths[MRG_SORT_ELEMENT_LEN] = {};
    bool ifExhaustedSuspension = false;
    uint16_t validBit = 0;
    uint16_t repeatTimes = 1; // the vendor keeps 8 bits of what its constructor takes; the lowering reports the rest

    constexpr MrgSort4Info() {}
    constexpr MrgSort4Info(const uint16_t lengths[], bool suspends, uint16_t valid, uint16_t repeats)
        : elementLengths{lengths[0], lengths[1], lengths[2], lengths[3]},
          ifExhaustedSuspension(suspends),
          validBit(valid),
          repeatTimes(repeats)
    {
    }
    NPUSIM_FIELDS(MrgSort4Info, elementLengths, ifExhaustedSuspension, validBit, repeatTimes)
};

template <class T>
struct MrgSortSrcList {
    LocalTensor<T> src1, src2, src3, src4;

    MrgSortSrcList() {}
    MrgSortSrcList(const LocalTensor<T>& first, const LocalTensor<T>& second, const LocalTensor<T>& third,
                   const LocalTensor<T>& fourth)
        : src1(first), src2(second), src3(third), src4(fourth)
    {
    }
};

template <class T>
void Sort32(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<uint32_t>& src1,
            int32_t repeatTime)
{
    npusim::Vector("sorting.sort32", dst, src0, src1, repeatTime);
}

template <class T>
void MrgSort(const LocalTensor<T>& dst, const MrgSortSrcList<T>& src, const MrgSort4Info& params)
{
    // A list that takes no part need not have memory.
    const LocalTensor<T> lists[] = {src.src1, src.src2, src.src3, src.src4};
    const size_t given = params.validBit == 15 ? 4 : params.validBit == 7 ? 3 : 2;
    npusim::Vector("sorting.mrg_sort", dst, npusim::List{lists, given}, params);
}

inline void GetMrgSortResult(uint16_t& mrgSortList1, uint16_t& mrgSortList2, uint16_t& mrgSortList3,
                             uint16_t& mrgSortList4)
{
    const npusim::Answer taken = npusim::Call("ascendc.vector.entries_merged");
    mrgSortList1 = taken.As<uint16_t>(0);
    mrgSortList2 = taken.As<uint16_t>(1);
    mrgSortList3 = taken.As<uint16_t>(2);
    mrgSortList4 = taken.As<uint16_t>(3);
}

template <class T, bool isExhaustedSuspension = false>
void MrgSort(const LocalTensor<T>& dst, const MrgSortSrcList<T>& sortList, const uint16_t elementCountList[4],
             uint32_t sortedNum[4], uint16_t validBit, int32_t repeatTime)
{
    MrgSort(dst, sortList, {elementCountList, isExhaustedSuspension, validBit, static_cast<uint16_t>(repeatTime)});
    if constexpr (isExhaustedSuspension) {
        const npusim::Answer taken = npusim::Call("ascendc.vector.entries_merged");
        for (int i = 0; i < MRG_SORT_ELEMENT_LEN; ++i) {
            sortedNum[i] = taken.As<uint32_t>(i);
        }
    }
}

template <class T, bool isFullSort>
void Sort(const LocalTensor<T>& dst, const LocalTensor<T>& concat, const LocalTensor<uint32_t>& index,
          const LocalTensor<T>& tmp, int32_t repeatTime)
{
    npusim::Vector("sorting.sort", dst, concat, index, tmp, repeatTime, isFullSort);
}

// The 910B sorts scores as they lie.
template <class T>
void Concat(LocalTensor<T>& concat, const LocalTensor<T>& src, const LocalTensor<T>&, int32_t)
{
    concat = src;
}

template <class T>
void Extract(const LocalTensor<T>& dstValue, const LocalTensor<uint32_t>& dstIndex, const LocalTensor<T>& sorted,
             int32_t repeatTime)
{
    npusim::Vector("library.pairs.extract", dstValue, dstIndex, sorted, repeatTime);
}

template <class T>
constexpr uint32_t GetSortLen(uint32_t elemCount)
{
    return elemCount * static_cast<uint32_t>(8 / sizeof(PrimT<T>));
}

template <class T>
constexpr uint32_t GetSortOffset(uint32_t elemOffset)
{
    return GetSortLen<T>(elemOffset);
}

NPUSIM_OTHER_CHIPS(MrgSort4)
NPUSIM_OTHER_CHIPS(ProposalConcat)
NPUSIM_OTHER_CHIPS(ProposalExtract)
NPUSIM_OTHER_CHIPS(RpSort16)

} // namespace AscendC
