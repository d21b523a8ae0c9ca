// What the headers of the high-level API share. Its bodies are in npusim/lowering/library.
#pragma once

#include "npusim/library/tilings.h"
#include "npusim/vector.h"

namespace npusim {

template <class T>
using Local = const AscendC::LocalTensor<T>&;

template <class Writer>
struct Written {
    Writer write;
    void NpusimPut() const { write(); }
};

// Its values arrive as one tuple.
template <class... Values>
auto Tuple(Values... values)
{
    const auto write = [=] {
        npusim_put(Kind::kList, nullptr, sizeof...(Values), 0);
        (Put(Packer{}, values), ...);
    };
    return Written<decltype(write)>{write};
}

// A tensor that may never have been given memory. It arrives as `otherwise` if it is not used.
template <class T, class Otherwise = decltype(nullptr)>
auto If(bool isUsed, const AscendC::LocalTensor<T>& tensor, Otherwise otherwise = {})
{
    const auto write = [isUsed, &tensor, otherwise] { isUsed ? tensor.NpusimPut() : Put(Packer{}, otherwise); };
    return Written<decltype(write)>{write};
}

inline auto Temp(Local<uint8_t> buffer) { return If(buffer.GetLength() != 0, buffer, 0); }

} // namespace npusim

#define NPUSIM_OPEN(...) __VA_ARGS__

// The two overloads of a function: with sharedTmpBuffer between the parameters `before` and `after`, and without it.
// All three are in brackets, and `after` starts with a comma unless it is empty. The body passes `temp` on.
#define NPUSIM_LIBRARY(head, before, after, ...)                                                     \
    NPUSIM_OPEN head(NPUSIM_OPEN before, ::npusim::Local<uint8_t> sharedTmpBuffer NPUSIM_OPEN after) \
    {                                                                                                \
        const auto temp = ::npusim::Temp(sharedTmpBuffer);                                           \
        __VA_ARGS__;                                                                                 \
    }                                                                                                \
    NPUSIM_OPEN head(NPUSIM_OPEN before NPUSIM_OPEN after)                                           \
    {                                                                                                \
        constexpr auto temp = nullptr;                                                               \
        __VA_ARGS__;                                                                                 \
    }

// Those two with a last parameter calCount, and those two without, where it is null.
#define NPUSIM_COUNTED(head, before, ...)                            \
    NPUSIM_LIBRARY(head, before, (, uint32_t calCount), __VA_ARGS__) \
    NPUSIM_LIBRARY(head, before, (), constexpr auto calCount = nullptr; __VA_ARGS__)
