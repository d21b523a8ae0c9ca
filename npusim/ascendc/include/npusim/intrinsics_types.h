// The enumerations that the vendor's compiler knows without any #include.
#pragma once

#include "npusim/move_modes.h"

NPUSIM_PLAIN_ENUM(pipe_t, PipeID, PIPE_S, PIPE_V, PIPE_M, PIPE_MTE1, PIPE_MTE2, PIPE_MTE3, PIPE_ALL, PIPE_FIX = 10)
NPUSIM_PLAIN_ENUM(cache_line_t, CacheLine, SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE)
NPUSIM_PLAIN_ENUM(dcci_dst_t, DcciDst, CACHELINE_ALL, CACHELINE_UB, CACHELINE_OUT, CACHELINE_ATOMIC)
NPUSIM_PLAIN_ENUM(atomic_type_t, AtomicDtype, ATOMIC_NONE, ATOMIC_F32, ATOMIC_F16, ATOMIC_S16, ATOMIC_S32, ATOMIC_S8,
                  ATOMIC_BF16)
NPUSIM_PLAIN_ENUM(atomic_op_t, AtomicOp, ATOMIC_SUM)

enum event_t : int { EVENT_ID0, EVENT_ID1, EVENT_ID2, EVENT_ID3, EVENT_ID4, EVENT_ID5, EVENT_ID6, EVENT_ID7 };
enum mem_dsb_t : int { DSB_ALL, DSB_DDR, DSB_UB, DSB_SEQ };
enum Order_t : int { VALUE_INDEX, INDEX_VALUE, ONLY_VALUE, ONLY_INDEX };
// A global `dec` would clash with the manipulator in host code that uses namespace std.
enum class addr_cal_mode_t : int { inc, dec };
constexpr addr_cal_mode_t inc = addr_cal_mode_t::inc;
enum ub_addr8_t : int { VA0, VA1, VA2, VA3, VA4, VA5, VA6, VA7 };
