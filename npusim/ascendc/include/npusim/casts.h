// Conversion between element types.
#pragma once

#include "npusim/vector.h"

namespace AscendC {

NPUSIM_ENUM(RoundMode, uint8_t, CAST_NONE = 0, CAST_RINT, CAST_FLOOR, CAST_CEIL, CAST_ROUND, CAST_TRUNC, CAST_ODD)

template <class T, class U>
void Cast(const LocalTensor<T>& dst, const LocalTensor<U>& src, RoundMode roundMode, uint32_t count)
{
    npusim::Vector("casts.cast", dst, src, roundMode, count);
}

template <class T, class U, bool isSetMask = true>
void Cast(const LocalTensor<T>& dst, const LocalTensor<U>& src, RoundMode roundMode, npusim::Mask mask,
          uint8_t repeatTime, const UnaryRepeatParams& repeatParams)
{
    npusim::Vector("casts.cast", dst, src, roundMode, mask, repeatTime, repeatParams, isSetMask);
}

struct VdeqInfo {
    float vdeqScale[VDEQ_TENSOR_SIZE] = {};
    int16_t vdeqOffset[VDEQ_TENSOR_SIZE] = {};
    bool vdeqSignMode[VDEQ_TENSOR_SIZE] = {};

    constexpr VdeqInfo() {}
    constexpr VdeqInfo(const float scales[], const int16_t offsets[], const bool signModes[])
    {
        for (int i = 0; i < VDEQ_TENSOR_SIZE; ++i) {
            vdeqScale[i] = scales[i];
            vdeqOffset[i] = offsets[i];
            vdeqSignMode[i] = signModes[i];
        }
    }
    void NpusimPut() const { npusim::PutStruct("VdeqInfo:scale,offset,signMode", vdeqScale, vdeqOffset, vdeqSignMode); }
};

inline void SetDeqScale(half scale) { npusim::Call("ascendc.vector.set_deq_factor", scale); }

inline void SetDeqScale(float scale, int16_t offset, bool signMode)
{
    npusim::Call("ascendc.vector.set_deq_word", scale, offset, signMode);
}

template <class T>
void SetDeqScale(const LocalTensor<T>& vdeq, const VdeqInfo& vdeqInfo)
{
    npusim::Vector("casts.set_deq_words", vdeq, vdeqInfo);
}

#define NPUSIM_CAST_DEQ(Name)                                                                                       \
    template <class T, class U, bool isVecDeq = true, bool halfBlock = true>                                        \
    void Name(const LocalTensor<T>& dst, const LocalTensor<U>& src, uint32_t count)                                 \
    {                                                                                                               \
        npusim::Vector("casts.cast_deq", dst, src, count, nullptr, nullptr, true, isVecDeq, halfBlock);             \
    }                                                                                                               \
    template <class T, class U, bool isSetMask = true, bool isVecDeq = true, bool halfBlock = true>                 \
    void Name(const LocalTensor<T>& dst, const LocalTensor<U>& src, npusim::Mask32 mask, uint8_t repeatTime,        \
              const UnaryRepeatParams& repeatParams)                                                                \
    {                                                                                                               \
        npusim::Vector("casts.cast_deq", dst, src, mask, repeatTime, repeatParams, isSetMask, isVecDeq, halfBlock); \
    }
NPUSIM_CAST_DEQ(CastDeq)
NPUSIM_CAST_DEQ(CastDequant)
#undef NPUSIM_CAST_DEQ

template <class T, class U>
void AddDeqRelu(const LocalTensor<T>& dst, const LocalTensor<U>& src0, const LocalTensor<U>& src1, int32_t count)
{
    npusim::Vector("casts.add_deq_relu", dst, src0, src1, count);
}

template <class T, class U, bool isSetMask = true>
void AddDeqRelu(const LocalTensor<T>& dst, const LocalTensor<U>& src0, const LocalTensor<U>& src1, npusim::Mask mask,
                uint8_t repeatTime, const BinaryRepeatParams& repeatParams)
{
    npusim::Vector("casts.add_deq_relu", dst, src0, src1, mask, repeatTime, repeatParams, isSetMask);
}

template <bool isSetMask>
void AddDeqRelu(const LocalTensor<half>& dst, const LocalTensor<int32_t>& src0, const LocalTensor<int32_t>& src1,
                npusim::Mask mask, uint8_t repeatTime, const BinaryRepeatParams& repeatParams)
{
    AddDeqRelu<half, int32_t, isSetMask>(dst, src0, src1, mask, repeatTime, repeatParams);
}

NPUSIM_OTHER_CHIPS(Truncate)

} // namespace AscendC
