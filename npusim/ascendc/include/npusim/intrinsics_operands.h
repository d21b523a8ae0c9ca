// The pointers that intrinsics take. One into a core's memory may also be a bare offset.
#pragma once

#include "npusim/intrinsics_types.h"

namespace npusim {

// As a parameter, it takes no part in deducing T.
template <class T>
using Element = std::remove_cv_t<T>;

template <class As = void, class T>
auto In(const char* memory, T* address)
{
    return Pointer{(std::conditional_t<std::is_void_v<As>, T, As>*)address, memory};
}

template <class As = void, class T>
auto InUb(T* address)
{
    return In<As>("UB", address);
}

template <class As = void, class T>
auto InGm(T* address)
{
    return In<As>("GM", address);
}

// A vector core skips the cube's instructions. Only the offset counts there, since its get_imm points into UB.
template <class As = void, class T>
auto InCube(const char* memory, T* address)
{
#ifdef __DAV_VEC__
    return In<As>(memory, (T*)((uint64_t)address & 0xFFFFFFFF));
#else
    return In<As>(memory, address);
#endif
}

// The type in which a copy is shown: that of its pointers if they agree, and otherwise bytes.
template <class D, class S>
using Moved = std::conditional_t<std::is_same_v<Element<D>, Element<S>> && !std::is_void_v<D>, Element<D>, uint8_t>;

// The same for a copy whose name gives the size of an element.
template <class D, class S, class Word>
using MovedAs = std::conditional_t<sizeof(Moved<D, S>) == sizeof(Word), Moved<D, S>, Word>;

// What a tensor's () gives. Unlike a plain pointer's, its access is one that auto-sync follows.
template <class T>
T& ElementAt(T* address)
{
    Call("ascendc.pointers.element", (uint64_t)address);
    return *address;
}

template <class T>
uint64_t BitsOf(T value)
{
    uint64_t bits = 0;
    __builtin_memcpy(&bits, &value, sizeof(T));
    return bits;
}

} // namespace npusim
