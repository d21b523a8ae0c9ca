// The atomic mode of stores to GM.
#pragma once

#include "npusim/prelude.h"

namespace AscendC {

#define NPUSIM_SET_ATOMIC(Name, function)                     \
    template <class T>                                        \
    void Name()                                               \
    {                                                         \
        npusim::Call("atomics." function, npusim::Type<T>{}); \
    }
NPUSIM_SET_ATOMIC(SetAtomicAdd, "set_atomic_add")
NPUSIM_SET_ATOMIC(SetAtomicMax, "set_atomic_max")
NPUSIM_SET_ATOMIC(SetAtomicMin, "set_atomic_min")
NPUSIM_SET_ATOMIC(SetAtomicType, "set_atomic_type")
#undef NPUSIM_SET_ATOMIC

inline void DisableDmaAtomic() { npusim::Call("atomics.set_atomic_none"); }
inline void SetAtomicNone() { DisableDmaAtomic(); }

NPUSIM_ENUM(AtomicDtype, int, ATOMIC_NONE, ATOMIC_F32, ATOMIC_F16, ATOMIC_S16, ATOMIC_S32, ATOMIC_S8, ATOMIC_BF16)
NPUSIM_ENUM(AtomicOp, int, ATOMIC_SUM)

template <AtomicDtype type, AtomicOp op>
void SetStoreAtomicConfig()
{
    npusim::Call("atomics.set_store_config", type, op);
}

inline void GetStoreAtomicConfig(uint16_t& atomicType, uint16_t& atomicOp)
{
    const npusim::Answer both = npusim::Call("atomics.store_config");
    atomicType = both.As<uint16_t>(0);
    atomicOp = both.As<uint16_t>(1);
}

// clang-format off
template <class T> T AtomicAdd(T*, T) NPUSIM_UNSUPPORTED("the 910B lacks it");
template <class T> T AtomicMax(T*, T) NPUSIM_UNSUPPORTED("the 910B lacks it");
template <class T> T AtomicMin(T*, T) NPUSIM_UNSUPPORTED("the 910B lacks it");
template <class T> T AtomicExch(T*, T) NPUSIM_UNSUPPORTED("the 910B lacks it");
template <class T> T AtomicCas(T*, T, T) NPUSIM_UNSUPPORTED("the 910B lacks it");
// clang-format on

} // namespace AscendC
