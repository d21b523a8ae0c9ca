// Compare, which makes a bit for each lane, and Select, which chooses by such bits.
#pragma once

#include "npusim/vector.h"

namespace AscendC {

NPUSIM_ENUM(CMPMODE, uint8_t, LT = 0, GT, EQ, LE, GE, NE)
enum class SELMODE : uint8_t { VSEL_CMPMASK_SPR = 0, VSEL_TENSOR_SCALAR_MODE, VSEL_TENSOR_TENSOR_MODE };
NPUSIM_MEMBERS(SELMODE, SelMode, VSEL_CMPMASK_SPR, VSEL_TENSOR_SCALAR_MODE, VSEL_TENSOR_TENSOR_MODE)

// The 910B ignores the mask of these.
#define NPUSIM_COMPARE(Name, Second, Params)                                                                       \
    template <class T, class U>                                                                                    \
    void Name(const LocalTensor<U>& dst, const LocalTensor<T>& src0, Second src1, CMPMODE cmpMode, uint32_t count) \
    {                                                                                                              \
        npusim::Vector("selection.compare", dst, src0, src1, cmpMode, count);                                      \
    }                                                                                                              \
    template <class T, class U, bool isSetMask = true>                                                             \
    void Name(const LocalTensor<U>& dst, const LocalTensor<T>& src0, Second src1, CMPMODE cmpMode, npusim::Mask,   \
              uint8_t repeatTime, const Params& repeatParams)                                                      \
    {                                                                                                              \
        npusim::Vector("selection.compare", dst, src0, src1, cmpMode, nullptr, repeatTime, repeatParams);          \
    }
NPUSIM_COMPARE(Compare, const LocalTensor<T>&, BinaryRepeatParams)
NPUSIM_COMPARE(Compares, T, UnaryRepeatParams)
NPUSIM_COMPARE(CompareScalar, T, UnaryRepeatParams)
#undef NPUSIM_COMPARE

template <class T, bool isSetMask = true>
void Compare(const LocalTensor<T>& src0, const LocalTensor<T>& src1, CMPMODE cmpMode, npusim::Mask mask,
             const BinaryRepeatParams& repeatParams)
{
    npusim::Vector("selection.compare_to_register", src0, src1, cmpMode, mask, repeatParams, isSetMask);
}

template <class T>
void GetCmpMask(const LocalTensor<T>& dst)
{
    npusim::Vector("selection.get_cmp_mask", dst);
}

template <class T>
void SetCmpMask(const LocalTensor<T>& src)
{
    npusim::Vector("selection.set_cmp_mask", src);
}

#define NPUSIM_SELECT(Second)                                                                                      \
    template <class T, class U>                                                                                    \
    void Select(const LocalTensor<T>& dst, const LocalTensor<U>& selMask, const LocalTensor<T>& src0, Second src1, \
                SELMODE selMode, uint32_t count)                                                                   \
    {                                                                                                              \
        npusim::Vector("ascendc.vector.select", dst, selMask, src0, src1, selMode, count);                         \
    }                                                                                                              \
    template <class T, class U, bool isSetMask = true>                                                             \
    void Select(const LocalTensor<T>& dst, const LocalTensor<U>& selMask, const LocalTensor<T>& src0, Second src1, \
                SELMODE selMode, npusim::Mask mask, uint8_t repeatTime, const BinaryRepeatParams& repeatParams)    \
    {                                                                                                              \
        npusim::Vector("ascendc.vector.select", dst, selMask, src0, src1, selMode, mask, repeatTime, repeatParams, \
                       isSetMask);                                                                                 \
    }
NPUSIM_SELECT(const LocalTensor<T>&)
NPUSIM_SELECT(T)
#undef NPUSIM_SELECT

template <class T, class U>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& selMask, const LocalTensor<T>& src0, uint8_t repeatTime,
            const BinaryRepeatParams& repeatParams)
{
    npusim::Vector("selection.select_scalar_in_register", dst, selMask, src0, repeatTime, repeatParams);
}

template <class T, SELMODE selMode>
void Select(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1, uint8_t repeatTime,
            const BinaryRepeatParams& repeatParams)
{
    npusim::Vector("selection.select_bits_in_register", dst, src0, src1, repeatTime, repeatParams, selMode);
}

} // namespace AscendC
