// What the vendor's compiler knows without any #include.
#pragma once

#include "npusim/intrinsics.h"
#include "npusim/kernel.h"

// These pass through the preprocessor, for npusim/ascendc/dialect.py to find.
#define __global__ __global__
#define __aicore__ __aicore__
#define __host__ __host__
#define __vector__ __vector__
#define __cube__ __cube__
#define __mix__(cubes, vectors) __mix__(cubes, vectors)
#define __kfc_workspace__ __kfc_workspace__
#define __ubuf__ __ubuf__
#define __cbuf__ __cbuf__
#define __ca__ __ca__
#define __cb__ __cb__
#define __cc__ __cc__

#define __host_aicore__ __host__ __aicore__
// Functions for later chips. The host's build, which has no __NPU_ARCH__, meets them and must drop their bodies.
#define __simd_vf__ __aicore__
#define __simd_callee__ __aicore__
#define __simt_vf__ __aicore__
#define __simt_callee__ __aicore__
#define __gm__
#define __fbuf__
#define __schedmode__(mode)
#define __BLOCK_LOCAL__
#define __forceinline__ inline
#define __in_pipe__(...)
#define __out_pipe__(...)
#define __inout_pipe__(...)
#define __sync_alias__
#define __disable_kernel_type_autoinfer__
#define GM_ADDR uint8_t*

using float16_t = half;
using float32_t = float;

// The parameter that is marked __kfc_workspace__, or what the kernel has set.
inline uint8_t* g_sysWorkspaceReserved = nullptr;

// The empty pack lets any other min or max that is in sight win.
template <class T, class U, class... None, class Both = decltype(+T() + U())>
constexpr std::enable_if_t<sizeof...(None) == 0, Both> min(T a, U b, None...)
{
    return static_cast<Both>(b) < static_cast<Both>(a) ? b : a;
}

template <class T, class U, class... None, class Both = decltype(+T() + U())>
constexpr std::enable_if_t<sizeof...(None) == 0, Both> max(T a, U b, None...)
{
    return static_cast<Both>(a) < static_cast<Both>(b) ? b : a;
}
