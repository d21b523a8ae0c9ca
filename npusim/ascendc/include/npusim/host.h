// Hands a call of the host program to Python: Host("host.memory.free", p) is npusim.ascendc.host.memory.free(card, p).
// Plain C++ includes this, so it declares none of the dialect's names.
#pragma once

#include <type_traits>

#include "npusim/bridge.h"

namespace npusim {

// The first word is an error code. The others are what the call gives back.
struct HostAnswer {
    uint64_t words[kAnswerWords];

    operator int() const { return static_cast<int>(words[0]); }

    template <class... Results>
    int Into(Results*... results) const
    {
        constexpr int kInvalidParameter = 100000;
        if (((results == nullptr) || ...)) {
            return kInvalidParameter;
        }
        if (words[0] == 0) {
            const uint64_t* word = words;
            ((*results = Read<Results>(*++word)), ...);
        }
        return *this;
    }

    template <class T>
    static T Read(uint64_t word)
    {
        if constexpr (std::is_floating_point_v<T>) {
            return static_cast<T>(__builtin_bit_cast(double, word));
        } else {
            return (T)word;
        }
    }
};

template <class T>
void PutHostValue(const T& value)
{
    if constexpr (std::is_same_v<T, const char*>) {
        npusim_put(Kind::kText, value, 0, 0);
    } else if constexpr (std::is_class_v<T>) {
        npusim_put(Kind::kBytes, nullptr, (uint64_t)&value, sizeof(T));
    } else if constexpr (std::is_convertible_v<T, double> && !std::is_integral_v<T> && !std::is_enum_v<T>) {
        npusim_put(Kind::kFloat, nullptr, __builtin_bit_cast(uint64_t, static_cast<double>(value)), 0);
    } else {
        npusim_put(std::is_signed_v<T> ? Kind::kSigned : Kind::kUnsigned, nullptr, (uint64_t)value, 0);
    }
}

template <class... Arguments>
HostAnswer Host(const char* name, Arguments... arguments)
{
    HostAnswer answer;
    const size_t mark = npusim_mark();
    (PutHostValue(arguments), ...);
    npusim_send(name, mark, answer.words);
    return answer;
}

// For a call that gives one value and cannot fail.
template <class T, class... Arguments>
T HostValue(const char* name, Arguments... arguments)
{
    return HostAnswer::Read<T>(Host(name, arguments...).words[1]);
}

} // namespace npusim
