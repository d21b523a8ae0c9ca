// Tiling data and tiling keys. Two defines stand in for an operator's build: TILING_KEY_VAR, the key to compile for,
// and NPUSIM_TILING, the struct that GET_TILING_DATA reads where the function has no REGISTER_TILING_DEFAULT.
#pragma once

#include "npusim/positions.h"

namespace npusim {

template <class T>
void ReadTiling(T& copy, const void* tiling, size_t offset = 0)
{
    __builtin_memcpy((void*)&copy, static_cast<const char*>(tiling) + offset, sizeof(T));
}

struct TilingKey {
    operator uint64_t() const { return Call("ascendc.system.tiling_key").As<uint64_t>(); }
};

// npusim/ascendc/kinds.py tells the marks of keys from that of the default by this.
constexpr int kKeyedTaskType = 100;

template <bool applies, int type>
void KeyedTaskType()
{
    if constexpr (applies) {
        TaskType<kKeyedTaskType + type>();
    }
}

template <class... Keys>
constexpr bool IsAmong(uint64_t key, Keys... keys)
{
    return ((key == static_cast<uint64_t>(keys)) || ...);
}

} // namespace npusim

#ifdef NPUSIM_TILING
#define GET_TILING_DATA(name, tiling) GET_TILING_DATA_WITH_STRUCT(NPUSIM_TILING, name, tiling)
#else
using NpusimTiling NPUSIM_UNSUPPORTED("GET_TILING_DATA needs REGISTER_TILING_DEFAULT or -DNPUSIM_TILING=Struct") = int;
#define GET_TILING_DATA(name, tiling) GET_TILING_DATA_WITH_STRUCT(NpusimTiling, name, tiling)
#endif

#define REGISTER_TILING_DEFAULT(...) using NpusimTiling [[maybe_unused]] = __VA_ARGS__
#define REGISTER_TILING_FOR_TILINGKEY(expression, ...) static_assert(sizeof(__VA_ARGS__) != 0)
#define REGISTER_NONE_TILING

#define GET_TILING_DATA_WITH_STRUCT(Struct, name, tiling) \
    Struct name;                                          \
    ::npusim::ReadTiling(name, tiling)
#define GET_TILING_DATA_MEMBER(Struct, member, name, tiling) \
    decltype(((Struct*)nullptr)->member) name;               \
    ::npusim::ReadTiling(name, tiling, __builtin_offsetof(Struct, member))

#define __tiling_data_ptr__
#define GET_TILING_DATA_PTR_WITH_STRUCT(Struct, name, tiling) Struct* name = (Struct*)(tiling)
#define COPY_TILING_WITH_STRUCT(Struct, source, name)           \
    GET_TILING_DATA_WITH_STRUCT(Struct, npusim_##name, source); \
    const Struct* name = &npusim_##name
#define COPY_TILING_WITH_ARRAY(Element, count, source, name) \
    Element npusim_##name[count];                            \
    ::npusim::ReadTiling(npusim_##name, source);             \
    const Element(*name)[count] = &npusim_##name

#ifdef TILING_KEY_VAR
#define KERNEL_TASK_TYPE(key, type) ::npusim::KeyedTaskType<TILING_KEY_IS(key), type>()
#else
inline constexpr npusim::TilingKey g_tilingKey;
#define TILING_KEY_VAR g_tilingKey
#define KERNEL_TASK_TYPE(key, type) static_assert(false, "KERNEL_TASK_TYPE needs the key: define TILING_KEY_VAR")
#endif

#define TILING_KEY_IS(key) (TILING_KEY_VAR == (key))
#define TILING_KEY_LIST(...) (::npusim::IsAmong(TILING_KEY_VAR, __VA_ARGS__))
