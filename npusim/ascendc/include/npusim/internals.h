// What the vendor's manual leaves out, and its operators call all the same.
#pragma once

#include "npusim/control.h"
#include "npusim/fixpipe.h"
#include "npusim/intrinsics.h"
#include "npusim/vector.h"

namespace AscendC {

constexpr uint32_t FLOAT_NUM_PER_BLK = 8, HALF_NUM_PER_BLK = 16, SCALAR_STACK_DEPTH = 8;
constexpr uint32_t SOFTMAX_BASIC_TILE_NUM = 8, SOFTMAX_SHAPE_NZ_BASIC_COUNT = 16;

struct AscendCUtils {
    static constexpr int32_t GetC0Size() { return DEFAULT_C0_SIZE; }
    static constexpr int32_t GetC0Count(int32_t dtypeSize) { return DEFAULT_C0_SIZE / dtypeSize; }
    static constexpr int32_t GetBitSize(int32_t byteSize) { return byteSize * ONE_BYTE_BIT_SIZE; }
    static constexpr int32_t GetDefaultBlockNum() { return DEFAULT_BLK_NUM; }
    static int64_t GetRsvdCnt() { return get_rsvd_cnt(); }
    static void SetOverflow(uint64_t ctrlValue) { SetSaturationFlag<SaturationMode::FLOAT>(ctrlValue != 1); }

    template <class T, bool isSetMask = true>
    static void SetMask(uint64_t maskHigh, uint64_t maskLow)
    {
        if constexpr (isSetMask) {
            set_vector_mask(maskHigh, maskLow);
        }
    }
    template <class T, bool isSetMask = true>
    static void SetMask(int32_t len)
    {
        if constexpr (isSetMask) {
            SetVectorMask<T>(len);
        }
    }
    template <bool isSetMask = true>
    static void ResetMask()
    {
        SetMask<void, isSetMask>(FULL_MASK, FULL_MASK);
    }
    template <class T>
    static void SetMaskCount()
    {
        set_mask_count();
    }
    template <class T>
    static void SetMaskNorm()
    {
        set_mask_norm();
    }
};

inline void SetNdParaImpl(uint64_t config) { set_nd_para(config); }

template <class T, bool setRelu = false>
void SetFixPipeConfigImpl(const LocalTensor<T>& pre, bool isUnitFlag = false)
{
    SetFixPipeConfig<T, setRelu>(pre, isUnitFlag);
}

// It tells the vendor's checker of an allocation. Ours knows them all.
template <class T>
void OOMCheckAddrRange(T*, uint64_t)
{
}

} // namespace AscendC
