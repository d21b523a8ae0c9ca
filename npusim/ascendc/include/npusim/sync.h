// Flags and barriers inside a core.
#pragma once

#include "npusim/tensors.h"

namespace AscendC {

NPUSIM_ENUM(HardEvent, uint8_t, MTE2_MTE1, MTE1_MTE2, MTE1_M, M_MTE1, MTE2_V, V_MTE2, MTE3_V, V_MTE3, M_V, V_M, V_V,
            MTE3_MTE1, MTE1_MTE3, MTE1_V, MTE2_M, M_MTE2, V_MTE1, M_FIX, FIX_M, MTE3_MTE2, MTE2_MTE3, S_V, V_S, S_MTE2,
            MTE2_S, S_MTE3, MTE3_S, MTE2_FIX, FIX_MTE2, FIX_S, M_S, FIX_MTE3, MTE1_FIX, FIX_MTE1, FIX_FIX, MAX)
using TEventID = int8_t;

template <HardEvent event>
void SetFlag(int32_t eventID)
{
    npusim::Call("sync.set_flag", event, eventID);
}

template <HardEvent event>
void WaitFlag(int32_t eventID)
{
    npusim::Call("sync.wait_flag", event, eventID);
}

template <pipe_t pipe>
void PipeBarrier()
{
    npusim::Call("sync.pipe_barrier", pipe);
}

template <pipe_t src, pipe_t dst>
class TQueSync {
public:
    void SetFlag(TEventID id) { npusim::Call("sync.set_flag_between", src, dst, id); }
    void WaitFlag(TEventID id) { npusim::Call("sync.wait_flag_between", src, dst, id); }
};

NPUSIM_ENUM(MemDsbT, uint8_t, ALL, DDR, UB, SEQ)

template <MemDsbT arg0>
void DataSyncBarrier()
{
    npusim::Call("system.data_sync_barrier", arg0);
}

} // namespace AscendC
