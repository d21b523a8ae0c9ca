// The host's 16-bit floats: classes. Arithmetic on two of them rounds to their type; any other is that of float.
#pragma once

#include <stdint.h>

#include <type_traits>

#define NPUSIM_HOST_OPERATOR(Name, sign)                                   \
    template <class T, std::enable_if_t<std::is_same_v<T, Name>, int> = 0> \
    Name operator sign(T other) const                                      \
    {                                                                      \
        return toFloat() sign other.toFloat();                             \
    }                                                                      \
    Name& operator sign## = (float other) { return *this = toFloat() sign other; }

// `bits` is the name that programs know the storage by.
#define NPUSIM_HOST_FLOAT(Name, Native, bits)                                                                \
    struct Name {                                                                                            \
        uint16_t bits = 0;                                                                                   \
        Name() = default;                                                                                    \
        template <class T, std::enable_if_t<std::is_convertible_v<T, float>, int> = 0>                       \
        Name(T number) : bits(__builtin_bit_cast(uint16_t, static_cast<Native>(static_cast<float>(number)))) \
        {                                                                                                    \
        }                                                                                                    \
        operator float() const { return static_cast<float>(__builtin_bit_cast(Native, bits)); }              \
        float toFloat() const { return *this; }                                                              \
        NPUSIM_HOST_OPERATOR(Name, +)                                                                        \
        NPUSIM_HOST_OPERATOR(Name, -)                                                                        \
        NPUSIM_HOST_OPERATOR(Name, *)                                                                        \
        NPUSIM_HOST_OPERATOR(Name, /)                                                                        \
    }
