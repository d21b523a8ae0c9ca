// The element types, and their names in the lowering.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

using half = _Float16;
using bfloat16_t = __bf16;

namespace AscendC {

// Two lie in each byte of a tensor.
struct int4b_t {
    uint8_t storage = 0;

    constexpr int4b_t() = default;
    constexpr int4b_t(int value) : storage(static_cast<uint8_t>(value & 15)) {}
    constexpr operator int() const { return storage < 8 ? storage : storage - 16; }
};

} // namespace AscendC

namespace npusim {

template <class T, class... Choices>
constexpr bool kIsOneOf = (std::is_same_v<std::remove_cv_t<T>, Choices> || ...);

template <class T>
constexpr bool kIsFloat = kIsOneOf<T, half, bfloat16_t, float, double>;

template <class T>
constexpr uint64_t kBits = kIsOneOf<T, AscendC::int4b_t> ? 4 : 8 * sizeof(T);

// What has no name of its own, such as a struct or void, goes as bytes.
template <class T>
constexpr const char* NameOfType()
{
    if constexpr (kIsFloat<T>) {
        return kIsOneOf<T, half> ? "float16" : sizeof(T) == 2 ? "bfloat16" : sizeof(T) == 4 ? "float32" : "float64";
    } else if constexpr (std::is_integral_v<T> && std::is_signed_v<T>) {
        return sizeof(T) == 1 ? "int8" : sizeof(T) == 2 ? "int16" : sizeof(T) == 4 ? "int32" : "int64";
    } else if constexpr (std::is_integral_v<T>) {
        return sizeof(T) == 1 ? "uint8" : sizeof(T) == 2 ? "uint16" : sizeof(T) == 4 ? "uint32" : "uint64";
    } else {
        return kIsOneOf<T, AscendC::int4b_t> ? "int4" : "uint8";
    }
}

template <class T>
constexpr const char* kTypeName = NameOfType<T>();

} // namespace npusim
