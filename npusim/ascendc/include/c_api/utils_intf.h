// What the families of the C API share. Each of its functions is a few intrinsics.
#pragma once

#include "npusim/positions.h"

using AscendC::int4b_t;

#define ASC_IS_AIC ASCEND_IS_AIC
#define ASC_IS_AIV ASCEND_IS_AIV
#define ASC_IS_NOT_AIC ASCEND_IS_NOT_AIC
#define ASC_IS_NOT_AIV ASCEND_IS_NOT_AIV

constexpr uint16_t ASC_C_API_DATABLOCK_NUM = 8;
constexpr uint16_t ASC_C_API_ONE_DATABLOCK_SIZE = 32;
constexpr uint8_t ASC_C_API_MRGSORT_ELEMENT_LEN = 4;
constexpr uint8_t ASC_VDEQ_SIZE = 16;

// A register's word, and its fields.
#define NPUSIM_REGISTER(Name, initial, ...) \
    union Name {                            \
        uint64_t config = initial;          \
        __extension__ struct {              \
            __VA_ARGS__;                    \
        };                                  \
    };
NPUSIM_REGISTER(asc_fill_value_config, 0, uint64_t repeat : 15, : 1, blk_num : 15, : 1, dst_gap : 15)
NPUSIM_REGISTER(asc_store_atomic_config, 0, uint64_t atomic_type : 3, atomic_op : 2)
NPUSIM_REGISTER(asc_load3d_v2_config, 1 << 16, uint64_t rpt_stride : 16, rpt_time : 8, rpt_mode : 1)
NPUSIM_REGISTER(asc_l13d_fmatrix_config, 0, uint16_t l1_height, l1_width;
                uint8_t padding_left_size, padding_right_size, padding_top_size, padding_bottom_size)
#undef NPUSIM_REGISTER

constexpr asc_fill_value_config ASC_FILL_VALUE_DEFAULT_CFG{};
constexpr asc_store_atomic_config ASC_STORE_ATOMIC_DEFAULT_CFG{};
constexpr asc_load3d_v2_config ASC_DEFAULT_LOAD3D_V2_CONFIG{};
constexpr asc_l13d_fmatrix_config ASC_DEFAULT_L13D_FMATRIX_CONFIG{};

namespace npusim {

// The whole blocks in so many bytes. A rest is a finding, since the copy drops it.
inline uint16_t BlocksOf(uint32_t size, bool canPad)
{
    return Call("ascendc.copy_intrinsics.whole_blocks", size, canPad).As<uint16_t>();
}

} // namespace npusim

#define NPUSIM_SAME_AS(name, intrinsic) \
    template <class... A>               \
    auto name(A... arguments)           \
    {                                   \
        return intrinsic(arguments...); \
    }

// The _sync form of the overload that has so many arguments: every pipe has finished when it returns.
#define NPUSIM_THEN_SYNC(name, count)                                       \
    template <class... A, std::enable_if_t<sizeof...(A) == count, int> = 0> \
    void name##_sync(A... arguments)                                        \
    {                                                                       \
        name(arguments...);                                                 \
        pipe_barrier(PIPE_ALL);                                             \
    }

#define NPUSIM_WITH_SYNC(name, intrinsic, count) \
    NPUSIM_SAME_AS(name, intrinsic)              \
    NPUSIM_THEN_SYNC(name, count)

#define NPUSIM_REFUSED(name, reason) \
    template <class... A>            \
    int64_t name(A&&...) NPUSIM_UNSUPPORTED(reason);
#define NPUSIM_LATER_CHIPS(name) NPUSIM_REFUSED(name, "the 910B lacks it")
