// The C API's copies to and from UB.
#pragma once

#include "c_api/utils_intf.h"

// A `size` in bytes is rounded down to whole blocks.
#define NPUSIM_COPY(name, intrinsic, canPad)                             \
    template <class D, class S>                                          \
    void name(D* dst, S* src, NPUSIM_ROWS_SHAPE)                         \
    {                                                                    \
        intrinsic(dst, src, 0, NPUSIM_ROWS_VALUES);                      \
    }                                                                    \
    template <class D, class S>                                          \
    void name(D* dst, S* src, uint32_t size)                             \
    {                                                                    \
        intrinsic(dst, src, 0, 1, npusim::BlocksOf(size, canPad), 0, 0); \
    }                                                                    \
    NPUSIM_THEN_SYNC(name, 3)
NPUSIM_COPY(asc_copy_gm2ub, copy_gm_to_ubuf, true)
NPUSIM_COPY(asc_copy_ub2gm, copy_ubuf_to_gm, true)
NPUSIM_COPY(asc_copy_ub2ub, copy_ubuf_to_ubuf, false)
#undef NPUSIM_COPY

#define NPUSIM_COPY(name, intrinsic)                            \
    template <class T>                                          \
    void name(T* dst, const T* src, NPUSIM_PADDED_SHAPE)        \
    {                                                           \
        if constexpr (sizeof(T) == 1) {                         \
            intrinsic##_b8(dst, src, 0, NPUSIM_PADDED_VALUES);  \
        } else if constexpr (sizeof(T) == 2) {                  \
            intrinsic##_b16(dst, src, 0, NPUSIM_PADDED_VALUES); \
        } else {                                                \
            intrinsic##_b32(dst, src, 0, NPUSIM_PADDED_VALUES); \
        }                                                       \
    }                                                           \
    template <class T>                                          \
    void name(T* dst, const T* src, uint32_t size)              \
    {                                                           \
        name(dst, src, 1, size, 0, 0, 0, 0);                    \
    }                                                           \
    NPUSIM_THEN_SYNC(name, 3)
NPUSIM_COPY(asc_copy_gm2ub_align, copy_gm_to_ubuf_align)
NPUSIM_COPY(asc_copy_ub2gm_align, copy_ubuf_to_gm_align)
#undef NPUSIM_COPY

template <class T, std::enable_if_t<sizeof(T) <= 4, int> = 0>
void asc_set_copy_pad_val(T pad_value)
{
    set_mov_pad_val(npusim::BitsOf(pad_value));
}

NPUSIM_LATER_CHIPS(asc_copy_ub2l1)
NPUSIM_LATER_CHIPS(asc_ndim_copy_gm2ub)
NPUSIM_LATER_CHIPS(asc_set_gm2ub_loop1_stride)
NPUSIM_LATER_CHIPS(asc_set_gm2ub_loop2_stride)
NPUSIM_LATER_CHIPS(asc_set_gm2ub_loop_size)
NPUSIM_LATER_CHIPS(asc_set_ub2gm_loop1_stride)
NPUSIM_LATER_CHIPS(asc_set_ub2gm_loop2_stride)
NPUSIM_LATER_CHIPS(asc_set_ub2gm_loop_size)
NPUSIM_LATER_CHIPS(asc_set_gm2ub_pad)
NPUSIM_LATER_CHIPS(asc_set_ndim_loop_stride)
NPUSIM_LATER_CHIPS(asc_set_ndim_pad_count)
NPUSIM_LATER_CHIPS(asc_set_ndim_pad_value)
