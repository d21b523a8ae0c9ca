// The C API's calls on the scalar unit's caches.
#pragma once

#include "c_api/utils_intf.h"

inline void asc_dcci_single(void* dst) { dcci(dst, SINGLE_CACHE_LINE); }
inline void asc_ub_dcci_single(void* dst) { dcci(dst, SINGLE_CACHE_LINE, CACHELINE_UB); }
inline void asc_dcci_entire_all() { dcci(nullptr, ENTIRE_DATA_CACHE, CACHELINE_ALL); }
inline void asc_dcci_entire_atomic() { dcci(nullptr, ENTIRE_DATA_CACHE, CACHELINE_ATOMIC); }
inline void asc_dcci_entire_out() { dcci(nullptr, ENTIRE_DATA_CACHE, CACHELINE_OUT); }
inline void asc_dcci_entire_ub() { dcci(nullptr, ENTIRE_DATA_CACHE, CACHELINE_UB); }
NPUSIM_SAME_AS(asc_datacache_preload, dc_preload)
NPUSIM_SAME_AS(asc_icache_preload, preload)
inline int64_t asc_get_icache_preload_status() { return get_icache_prl_st(); }

NPUSIM_LATER_CHIPS(asc_dci)
