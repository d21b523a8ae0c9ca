// The bounded copies that host programs take from the toolkit.
#pragma once

#include <errno.h>
#include <string.h>

#ifndef EOK
#define EOK 0
#endif

using errno_t = int;

inline errno_t memmove_s(void* dest, size_t destMax, const void* src, size_t count)
{
    if (dest == nullptr || src == nullptr) {
        return EINVAL;
    }
    return count > destMax ? ERANGE : (memmove(dest, src, count), EOK);
}

inline errno_t memcpy_s(void* dest, size_t destMax, const void* src, size_t count)
{
    return memmove_s(dest, destMax, src, count);
}

inline errno_t memset_s(void* dest, size_t destMax, int value, size_t count)
{
    if (dest == nullptr) {
        return EINVAL;
    }
    memset(dest, value, count < destMax ? count : destMax);
    return count > destMax ? ERANGE : EOK;
}
