// Order between cores.
#pragma once

#include "npusim/sync.h"

namespace AscendC {

template <uint8_t modeId, pipe_t pipe>
void CrossCoreSetFlag(uint16_t flagId)
{
    npusim::Call("sync.cross_core_set_flag", flagId, modeId, pipe);
}

// The 910B ignores both template arguments.
template <uint8_t modeId = 0, pipe_t pipe = PIPE_S>
void CrossCoreWaitFlag(uint16_t flagId)
{
    npusim::Call("sync.cross_core_wait_flag", flagId);
}

template <pipe_t pipe>
void NotifyEvent(uint16_t flagId)
{
    CrossCoreSetFlag<2, pipe>(flagId);
}

template <pipe_t pipe = PIPE_S>
void WaitEvent(uint16_t flagId)
{
    CrossCoreWaitFlag(flagId);
}

template <bool isAIVOnly = true>
void SyncAll()
{
    npusim::Call("sync.sync_all", isAIVOnly);
}

template <bool isAIVOnly = true>
void SyncAll(const GlobalTensor<int32_t>& gmWorkspace, const LocalTensor<int32_t>& ubWorkspace, int32_t usedCores = 0)
{
    npusim::Vector("sync.sync_all_by_polling", gmWorkspace, ubWorkspace, usedCores, isAIVOnly);
}

} // namespace AscendC
