// What a host program can ask about the chip. The answers come from the chip file.
#pragma once

#include "npusim/host.h"
#include "platform/soc_spec.h"
#include "securec.h"

namespace fe {
class PlatFormInfos;
}

namespace platform_ascendc {

enum class CoreMemType { L0_A, L0_B, L0_C, L1, L2, UB, HBM, FB, BT, RESERVED };
enum class ReservedSize { RESERVED_SIZE_8K, RESERVED_SIZE_16K, RESERVED_SIZE_32K };
enum class SocVersion {
    ASCEND910,
    ASCEND910B,
    ASCEND310P,
    ASCEND310B,
    ASCEND950,
    ASCEND910_55,
    ASCEND910_95 = ASCEND950,
    ASCEND910_93 = 11,
    KIRINX90 = 19,
    KIRIN9030,
    RESERVED_VERSION = 99999
};

class PlatformAscendC {
public:
    explicit PlatformAscendC(fe::PlatFormInfos*) {}

    uint32_t GetCoreNum() const { return GetCoreNumAiv(); }
    uint32_t GetCoreNumAic() const { return Figure<uint32_t>("cube_cores"); }
    uint32_t GetCoreNumAiv() const { return Figure<uint32_t>("vector_cores"); }
    uint32_t GetCoreNumVector() const { return 0; }
    SocVersion GetSocVersion() const { return SocVersion::ASCEND910B; }
    NpuArch GetCurNpuArch() const { return NpuArch::DAV_2201; }
    uint32_t GetLibApiWorkSpaceSize() const { return NPUSIM_SYSTEM_WORKSPACE; }
    uint32_t GetResCubeGroupWorkSpaceSize() const { return 1 << 20; }
    uint32_t GetResGroupBarrierWorkSpaceSize() const { return 1 << 20; }
    void ReserveLocalMemory(ReservedSize size) { reserved_ = 8192U << static_cast<int>(size); }
    uint32_t GetVecRegLen() const
        __attribute__((unavailable("npusim does not support it: the 910B has no vector registers")));

    uint32_t CalcTschNumBlocks(uint32_t sliceNum, uint32_t aicCoreNum, uint32_t aivCoreNum) const
    {
        return npusim::HostValue<uint32_t>("host.platform.blocks", sliceNum, aicCoreNum, aivCoreNum);
    }
    uint32_t CalcTschBlockDim(uint32_t sliceNum, uint32_t aicCoreNum, uint32_t aivCoreNum) const
    {
        return CalcTschNumBlocks(sliceNum, aicCoreNum, aivCoreNum);
    }

    void GetCoreMemSize(const CoreMemType& memType, uint64_t& size) const
    {
        size = npusim::HostValue<uint64_t>("host.platform.usable", Name(memType)) -
               (memType == CoreMemType::UB ? reserved_ : 0);
    }
    void GetCoreMemBw(const CoreMemType& memType, uint64_t& bwSize) const
    {
        bwSize = npusim::HostValue<uint64_t>("host.platform.bandwidth", Name(memType));
    }

private:
    template <class T>
    static T Figure(const char* name)
    {
        return npusim::HostValue<T>("host.platform.figure", name);
    }

    static const char* Name(CoreMemType memory)
    {
        const char* const names[] = {"L0A", "L0B", "L0C", "L1", "L2", "UB", "GM", "FB", "BT", ""};
        return names[static_cast<int>(memory)];
    }

    uint32_t reserved_ = 0;
};

class PlatformAscendCManager {
public:
    static PlatformAscendC* GetInstance(const char* customSocVersion = nullptr)
    {
        static PlatformAscendC platform(nullptr);
        npusim::Host("host.platform.expect", customSocVersion);
        return &platform;
    }
};

} // namespace platform_ascendc
