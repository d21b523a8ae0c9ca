// The C API's flags and barriers, inside a core and between cores.
#pragma once

#include "c_api/utils_intf.h"

inline void asc_sync_notify(pipe_t pipe, pipe_t tpipe, int id) { set_flag(pipe, tpipe, id); }
inline void asc_sync_wait(pipe_t pipe, pipe_t tpipe, int id) { wait_flag(pipe, tpipe, id); }
inline void asc_sync_pipe(pipe_t pipe) { pipe_barrier(pipe); }
inline void asc_sync_data_barrier(mem_dsb_t accesses) { dsb(accesses); }
inline void asc_sync() { pipe_barrier(PIPE_ALL); }
inline void asc_sync_vec() { pipe_barrier(PIPE_ALL); }

namespace npusim {

// Later work of the vector unit and of both copying pipes follows the earlier work of `pipe`.
inline void AwaitCopies(pipe_t pipe, pipe_t other, int id)
{
    set_flag(pipe, other, id);
    set_flag(pipe, PIPE_V, id);
    wait_flag(pipe, other, id);
    wait_flag(pipe, PIPE_V, id);
    pipe_barrier(pipe);
}

} // namespace npusim

inline void asc_sync_mte2(int id) { npusim::AwaitCopies(PIPE_MTE2, PIPE_MTE3, id); }
inline void asc_sync_mte3(int id) { npusim::AwaitCopies(PIPE_MTE3, PIPE_MTE2, id); }

// On the 910B a wait holds the whole core, whichever pipe it names.
#define NPUSIM_MEETING(scope, mode)                                     \
    inline void asc_sync_##scope##_arrive(pipe_t pipe, int64_t flag_id) \
    {                                                                   \
        npusim::Call("sync.cross_core_set_flag", flag_id, mode, pipe);  \
    }                                                                   \
    inline void asc_sync_##scope##_wait(pipe_t, int64_t flag_id) { wait_flag_dev(flag_id); }
NPUSIM_MEETING(inter, 0)
NPUSIM_MEETING(subblock, 1)
NPUSIM_MEETING(block, 2)
#undef NPUSIM_MEETING

NPUSIM_LATER_CHIPS(asc_lock)
NPUSIM_LATER_CHIPS(asc_unlock)
NPUSIM_LATER_CHIPS(asc_sync_intra_arrive)
NPUSIM_LATER_CHIPS(asc_sync_intra_wait)
