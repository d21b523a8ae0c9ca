// The roles of tensors, the memories that they lie in, and the kinds of core.
#pragma once

#include "npusim/prelude.h"

enum KernelMetaType : uint8_t {
    KERNEL_TYPE_AIV_ONLY,
    KERNEL_TYPE_AIC_ONLY,
    KERNEL_TYPE_MIX_AIV_1_0,
    KERNEL_TYPE_MIX_AIC_1_0,
    KERNEL_TYPE_MIX_AIC_1_1,
    KERNEL_TYPE_MIX_AIC_1_2,
    KERNEL_TYPE_AICORE,
    KERNEL_TYPE_VECTORCORE,
    KERNEL_TYPE_MIX_AICORE,
    KERNEL_TYPE_MIX_VECTOR_CORE,
    KERNEL_TYPE_MAX,
};

// Inside a kernel, its code then names the mark. At file scope, the kernels below see the size of this variable.
#define KERNEL_TASK_TYPE_DEFAULT(type) [[maybe_unused]] const ::npusim::TaskTypeMark<type> npusim_task_type

namespace AscendC {

NPUSIM_ENUM(TPosition, int32_t, GM, A1, A2, B1, B2, C1, C2, CO1, CO2, VECIN, VECOUT, VECCALC, LCM = VECCALC, SPM,
            SHM = SPM, TSCM, C2PIPE2GM, C2PIPE2LOCAL, MAX)
NPUSIM_ENUM(Hardware, uint8_t, GM, UB, L1, L0A, L0B, L0C, BIAS, FIXBUF, MAX)
using QuePosition = TPosition;

constexpr int32_t MIX = 0;
constexpr int32_t AIC = 1;
constexpr int32_t AIV = 2;

constexpr Hardware GetPhyType(TPosition position)
{
    switch (position) {
        case TPosition::GM:
        case TPosition::CO2:
            return Hardware::GM;
        case TPosition::A1:
        case TPosition::B1:
        case TPosition::C1:
        case TPosition::SHM:
        case TPosition::TSCM:
            return Hardware::L1;
        case TPosition::A2:
            return Hardware::L0A;
        case TPosition::B2:
            return Hardware::L0B;
        case TPosition::CO1:
            return Hardware::L0C;
        case TPosition::C2:
            return Hardware::BIAS;
        case TPosition::C2PIPE2GM:
            return Hardware::FIXBUF;
        default:
            return Hardware::UB;
    }
}

} // namespace AscendC

#if defined(__DAV_CUBE__)
constexpr int32_t g_coreType = AscendC::AIC;
#elif defined(__DAV_VEC__)
constexpr int32_t g_coreType = AscendC::AIV;
#else
constexpr int32_t g_coreType = AscendC::MIX;
#endif

#define ASCEND_IS_AIC constexpr(g_coreType == AscendC::AIC)
#define ASCEND_IS_AIV constexpr(g_coreType == AscendC::AIV)
#define ASCEND_IS_NOT_AIC constexpr(g_coreType != AscendC::AIC)
#define ASCEND_IS_NOT_AIV constexpr(g_coreType != AscendC::AIV)

namespace npusim {

constexpr uint64_t OnChipAddress(AscendC::Hardware memory, uint32_t offset)
{
    return kOnChipStart + (static_cast<uint64_t>(memory) << kWindowBits) + offset;
}

// A buffer on a cube core shows that the kernel has one.
template <AscendC::TPosition position>
void UsesPosition()
{
    if constexpr (AscendC::GetPhyType(position) != AscendC::Hardware::UB) {
        UsesCubeMemory();
    }
}

} // namespace npusim
