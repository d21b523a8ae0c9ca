// Which core this is, the constants of its chip, and the calls that belong to no family.
#pragma once

#include "npusim/constants.h"
#include "npusim/tensors.h"

inline uint8_t* GetSysWorkSpacePtr()
{
    if (g_sysWorkspaceReserved == nullptr) {
        npusim::Call("ascendc.system.workspace_unset", false);
    }
    return g_sysWorkspaceReserved;
}

namespace AscendC {

inline int64_t GetBlockNum() { return block_num; }
inline int64_t GetBlockIdx() { return block_idx * npusim::sub_block_count + npusim::sub_block_index; }
inline int64_t GetSubBlockIdx() { return npusim::sub_block_index; }
inline int64_t GetSubBlockNum() { return npusim::sub_block_count; }
inline int64_t GetTaskRatio() { return npusim::sub_block_count; }
inline int64_t GetTaskRation() { return GetTaskRatio(); }

constexpr int16_t GetDataBlockSizeInBytes() { return ONE_BLK_SIZE; }
inline void GetArchVersion(uint32_t& coreVersion) { coreVersion = 0x220; }
inline int64_t GetSystemCycle() { return npusim::Call("system.system_cycle").As<int64_t>(); }
__attribute__((noinline)) inline int64_t GetProgramCounter() { return (int64_t)__builtin_return_address(0); }

inline void InitSocState() { npusim::Call("system.init_soc_state"); }
inline void Trap() { npusim::Call("system.trap"); }

// Marks for the card's profiler. npusim times the whole kernel.
inline void MetricsProfStart() {}
inline void MetricsProfStop() {}

// On the 910B this one is empty, and the next two are unless the kernel is built into a SuperKernel.
template <int count = 1>
void Nop()
{
}
template <pipe_t AIV_PIPE = PIPE_MTE3, pipe_t AIC_PIPE = PIPE_FIX, bool FORCE = false>
void SetNextTaskStart()
{
    static_assert(!FORCE, "npusim does not support it: SetNextTaskStart with FORCE needs a SuperKernel");
}
template <bool FORCE = false>
void WaitPreTaskEnd()
{
    static_assert(!FORCE, "npusim does not support it: WaitPreTaskEnd with FORCE needs a SuperKernel");
}

template <class... A>
void CheckLocalMemoryIA(A&&...) NPUSIM_UNSUPPORTED("it checks every access itself, and has no watchpoints");
template <class... A>
void GetUBSizeInBytes(A&&...) NPUSIM_UNSUPPORTED("the 910B lacks it; use TOTAL_UB_SIZE");
template <class... A>
void GetRuntimeUBSize(A&&...) NPUSIM_UNSUPPORTED("the 910B lacks it; use TOTAL_UB_SIZE");
template <class... A>
void GetVecLen(A&&...) NPUSIM_UNSUPPORTED("the 910B lacks it; use ONE_REPEAT_BYTE_SIZE");
template <class... A>
void AllocMutexID(A&&...) NPUSIM_UNSUPPORTED("the 910B has no mutexes; use SetFlag and WaitFlag");
template <class... A>
void ReleaseMutexID(A&&...) NPUSIM_UNSUPPORTED("the 910B has no mutexes; use SetFlag and WaitFlag");
class NPUSIM_UNSUPPORTED("the 910B has no mutexes; use SetFlag and WaitFlag") Mutex;

inline void SetSysWorkspaceForce(uint8_t* workspace) { g_sysWorkspaceReserved = workspace; }
inline void SetSysWorkspace(uint8_t* workspace)
{
    SetSysWorkspaceForce(g_sysWorkspaceReserved != nullptr ? g_sysWorkspaceReserved : workspace);
}
inline uint8_t* GetUserWorkspace(uint8_t* workspace)
{
    if (g_sysWorkspaceReserved == nullptr) {
        npusim::Call("ascendc.system.workspace_unset", true);
        SetSysWorkspace(workspace);
    }
    return g_sysWorkspaceReserved + RESERVED_WORKSPACE;
}
using ::GetSysWorkSpacePtr;

enum class EngineType : int32_t { AIC = 1, AIV = 2 };

template <EngineType engine, auto funPtr, class... Args>
void Async([[maybe_unused]] Args... args)
{
    if constexpr (static_cast<int32_t>(engine) == g_coreType) {
        funPtr(args...);
    }
}

} // namespace AscendC
