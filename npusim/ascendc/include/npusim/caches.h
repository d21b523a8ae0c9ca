// The scalar unit's caches, and the ways round them.
#pragma once

#include "npusim/tensors.h"

namespace AscendC {

NPUSIM_ENUM(CacheLine, uint64_t, SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE)
NPUSIM_ENUM(DcciDst, uint64_t, CACHELINE_ALL, CACHELINE_UB, CACHELINE_OUT, CACHELINE_ATOMIC)

template <class T, CacheLine entireType, DcciDst dcciDst = DcciDst::CACHELINE_OUT>
void DataCacheCleanAndInvalid(const GlobalTensor<T>& dst)
{
    if constexpr (entireType == CacheLine::ENTIRE_DATA_CACHE) { // the tensor need not be bound
        npusim::Call("ascendc.caches.clean", nullptr, entireType, dcciDst);
    } else {
        npusim::Call("ascendc.caches.clean", dst, entireType, dcciDst);
    }
}

template <class T, CacheLine entireType, DcciDst dcciDst>
void DataCacheCleanAndInvalid(const LocalTensor<T>& dst)
{
    npusim::Call("ascendc.caches.clean", dst, entireType, dcciDst);
}

template <class T>
void WriteGmByPassDCache(T* addr, T value)
{
    static_assert(std::is_integral_v<T>, "WriteGmByPassDCache takes only integers");
    npusim::Call("ascendc.caches.write_past", npusim::Pointer{addr, "GM"}, value);
}

template <class T>
T ReadGmByPassDCache(T* addr)
{
    static_assert(std::is_integral_v<T>, "ReadGmByPassDCache takes only integers");
    return npusim::Call("ascendc.caches.read_past", npusim::Pointer{addr, "GM"}).template As<T>();
}

// Hints, which the chip may drop too.
template <class T>
void DataCachePreload(const GlobalTensor<uint64_t>&, const T)
{
    static_assert(npusim::kIsOneOf<T, int16_t, int64_t>, "the offset of DataCachePreload is an int16_t or an int64_t");
}
inline void ICachePreLoad(const int64_t) {}
inline int64_t GetICachePreloadStatus() { return 0; }

} // namespace AscendC
