// The one call of the lower runtime that kernels' launchers need.
#pragma once

#include "acl/acl_base.h"

using rtError_t = int32_t;
using rtStream_t = void*;

constexpr rtError_t RT_ERROR_NONE = 0;

inline rtError_t rtGetC2cCtrlAddr(uint64_t* address, uint32_t* length)
{
    return npusim::Host("host.memory.sync_area").Into(address, length);
}
