// The small traits and macros that operators use.
#pragma once

#include "npusim/constants.h"
#include "npusim/standard.h"

#ifndef likely
#define likely(condition) __builtin_expect(static_cast<bool>(condition), true)
#endif
#ifndef unlikely
#define unlikely(condition) __builtin_expect(static_cast<bool>(condition), false)
#endif

// A ShapeInfo's first two arguments.
#define ASCENDC_SHAPE(dimValue, ...) \
    dimValue, (const uint32_t[]) { __VA_ARGS__ }

#if defined(__DAV_CUBE__)
#define SPLIT_CORE_CUBE
#elif defined(__DAV_VEC__)
#define SPLIT_CORE_VEC
#endif

namespace AscendC {

template <class T, T v>
using IntegralConstant = Std::integral_constant<T, v>;
using TrueType = Std::true_type;
using FalseType = Std::false_type;

template <class T, class U>
struct IsSameType : Std::is_same<T, U> {};

template <bool condition, class T1, class T2>
struct Conditional : std::conditional<condition, T1, T2> {};

template <class T>
struct SizeOfBits : Std::integral_constant<uint32_t, npusim::kBits<T>> {};

template <class... Types>
struct Tuple {};

template <class T, class... Choices>
constexpr bool SupportType()
{
    return Std::is_one_of_v<T, Choices...>;
}

template <auto value, auto... choices>
constexpr bool SupportEnum()
{
    return ((value == choices) || ...);
}

template <class T, int... sizes>
constexpr bool SupportBytes()
{
    return ((sizeof(T) == sizes) || ...);
}

} // namespace AscendC
