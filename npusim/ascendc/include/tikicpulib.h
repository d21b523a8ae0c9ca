// The calls of a program that was written for the vendor's debugging on the CPU.
#pragma once

#include "acl/acl.h"
#include "npusim/prelude.h"
#include "securec.h"

enum class KernelMode { MIX_MODE, AIC_MODE, AIV_MODE };

namespace AscendC {

using ::KernelMode;

inline void* GmAlloc(size_t size) { return npusim::HostValue<void*>("host.shared.allocate", size); }
inline void GmFree(void* pointer) { npusim::Host("host.shared.free", pointer); }
inline void SetKernelMode(KernelMode mode) { npusim::Host("host.launches.set_mode", mode); }

} // namespace AscendC

#define ICPU_SET_TILING_KEY(key) ((void)::npusim::Host("host.launches.set_tiling_key", static_cast<uint64_t>(key)))
#define ICPU_RUN_KF(kernel, blocks, ...)                                          \
    do {                                                                          \
        kernel(__VA_ARGS__);                                                      \
        ::npusim::Host("host.launches.run_on_cpu", static_cast<int64_t>(blocks)); \
    } while (false)
