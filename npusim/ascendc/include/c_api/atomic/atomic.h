// The C API's atomic mode of stores to GM.
#pragma once

#include "c_api/utils_intf.h"

#define NPUSIM_ATOMIC(operation, name, suffix)        \
    inline void asc_set_atomic_##operation##_##name() \
    {                                                 \
        set_atomic_##operation();                     \
        set_atomic_##suffix();                        \
    }
#define NPUSIM_ATOMICS(operation)          \
    NPUSIM_ATOMIC(operation, bfloat, bf16) \
    NPUSIM_ATOMIC(operation, float, f32)   \
    NPUSIM_ATOMIC(operation, float16, f16) \
    NPUSIM_ATOMIC(operation, int, s32)     \
    NPUSIM_ATOMIC(operation, int16, s16)   \
    NPUSIM_ATOMIC(operation, int8, s8)
NPUSIM_ATOMICS(add)
NPUSIM_ATOMICS(max)
NPUSIM_ATOMICS(min)
#undef NPUSIM_ATOMICS
#undef NPUSIM_ATOMIC

inline void asc_set_atomic_none() { set_atomic_none(); }
inline void asc_set_store_atomic_config_v1(uint16_t type, uint16_t op)
{
    set_st_atomic_cfg((type & 7) | (op & 3) << 3);
}
inline void asc_get_store_atomic_config(asc_store_atomic_config& config) { config.config = get_st_atomic_cfg(); }

NPUSIM_LATER_CHIPS(asc_set_store_atomic_config_v2)
