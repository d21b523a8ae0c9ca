// Order between cores.
#pragma once

#include "npusim/sync.h"

namespace AscendC {

inline void SetSyncBaseAddr(uint64_t config) { set_ffts_base_addr(config); }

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
    npusim::Vector("handshakes.sync_all", gmWorkspace, ubWorkspace, usedCores, isAIVOnly);
}

template <bool isAIVOnly = true>
void IBSet(const GlobalTensor<int32_t>& gmWorkspace, const LocalTensor<int32_t>& ubWorkspace, int32_t blockIdx,
           int32_t eventID)
{
    npusim::Vector("handshakes.ib_set", gmWorkspace, ubWorkspace, blockIdx, eventID, isAIVOnly);
}

template <bool isAIVOnly = true>
void IBWait(const GlobalTensor<int32_t>& gmWorkspace, const LocalTensor<int32_t>& ubWorkspace, int32_t blockIdx,
            int32_t eventID)
{
    npusim::Vector("handshakes.ib_wait", gmWorkspace, ubWorkspace, blockIdx, eventID, isAIVOnly);
}

inline void InitDetermineComputeWorkspace(GlobalTensor<int32_t>& gmWorkspace, LocalTensor<int32_t>& ubWorkspace)
{
    npusim::Vector("handshakes.prepare_turns", gmWorkspace, ubWorkspace);
}

inline void WaitPreBlock(GlobalTensor<int32_t>& gmWorkspace, LocalTensor<int32_t>& ubWorkspace)
{
    npusim::Vector("handshakes.wait_pre_block", gmWorkspace, ubWorkspace);
}

inline void NotifyNextBlock(GlobalTensor<int32_t>& gmWorkspace, LocalTensor<int32_t>& ubWorkspace)
{
    npusim::Vector("handshakes.notify_next_block", gmWorkspace, ubWorkspace);
}

enum class PipeMode : uint8_t { SCALAR_MODE, MTE3_MODE, MAX };

template <PipeMode pipeMode>
class GroupBarrier {
    static_assert(pipeMode == PipeMode::MTE3_MODE, "a GroupBarrier works only in MTE3_MODE");

public:
    GroupBarrier(uint8_t* groupWorkspace, uint32_t arriveSizeIn, uint32_t waitSizeIn)
    {
        const npusim::Pointer workspace{(int32_t*)groupWorkspace};
        twin_ = {npusim::Vector("groups.join", workspace, arriveSizeIn, waitSizeIn).template As<uint32_t>()};
    }

    void Arrive(uint32_t arriveIndex) { npusim::Call("groups.arrive", twin_, arriveIndex); }
    void Wait(uint32_t waitIndex) { npusim::Call("groups.wait", twin_, waitIndex); }
    uint64_t GetWorkspaceLen() { return npusim::Call("groups.workspace_bytes", twin_).template As<uint64_t>(); }

private:
    npusim::Handle twin_;
};

#define NPUSIM_NO_SERVERS NPUSIM_UNSUPPORTED("cube cores that serve a group's messages are not simulated")
class NPUSIM_NO_SERVERS KfcWorkspace;
template <class Message>
class NPUSIM_NO_SERVERS CubeResGroupHandle;
template <int groupID, class... Types, class... Arguments>
void CreateCubeResGroup(Arguments&&...) NPUSIM_NO_SERVERS;
#undef NPUSIM_NO_SERVERS

} // namespace AscendC
