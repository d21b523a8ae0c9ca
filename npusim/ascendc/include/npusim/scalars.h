// The scalar unit's own instructions, and the limits of each type.
#pragma once

#include "npusim/casts.h"
#include "npusim/fills.h"

namespace AscendC {

#define NPUSIM_BIT_SEARCH(Name, call)                                                   \
    template <int countValue>                                                           \
    int64_t Name(uint64_t valueIn)                                                      \
    {                                                                                   \
        static_assert(countValue == 0 || countValue == 1, "countValue must be 0 or 1"); \
        return npusim::Call(call, valueIn, countValue).As<int64_t>();                   \
    }
NPUSIM_BIT_SEARCH(GetBitCount, "ascendc.vector.count_bits")
NPUSIM_BIT_SEARCH(ScalarGetCountOfValue, "ascendc.vector.count_bits")
NPUSIM_BIT_SEARCH(GetSFFValue, "ascendc.vector.first_bit")
NPUSIM_BIT_SEARCH(ScalarGetSFFValue, "ascendc.vector.first_bit")
#undef NPUSIM_BIT_SEARCH

inline int64_t CountLeadingZero(uint64_t valueIn)
{
    return npusim::Call("ascendc.vector.leading_zeros", valueIn).As<int64_t>();
}
inline int64_t ScalarCountLeadingZero(uint64_t valueIn) { return CountLeadingZero(valueIn); }

inline int64_t CountBitsCntSameAsSignBit(int64_t valueIn)
{
    return npusim::Call("ascendc.vector.sign_bits", valueIn).As<int64_t>();
}

template <class T, class U, RoundMode roundMode>
U Cast(T valueIn)
{
    static_assert(npusim::kIsOneOf<T, float>, "the scalar unit rounds only a float");
    return npusim::Call("ascendc.vector.scalar_cast", valueIn, npusim::Type<U>{}, roundMode).template As<U>();
}

template <class T, class U, RoundMode roundMode>
U ScalarCast(T valueIn)
{
    return Cast<T, U, roundMode>(valueIn);
}

// The same bits as another type.
template <class T, class U>
constexpr U GetScalarBitcodeValue(T scalarValue)
{
    if constexpr (sizeof(T) == sizeof(U)) {
        return __builtin_bit_cast(U, scalarValue);
    } else {
        U other{};
        __builtin_memcpy(&other, &scalarValue, sizeof(T) < sizeof(U) ? sizeof(T) : sizeof(U));
        return other;
    }
}

template <class T>
uint64_t GetScalarBitcodeValue(T scalarValue)
{
    return GetScalarBitcodeValue<T, uint64_t>(scalarValue);
}

// In software, as on the card: to nearest even, with one NaN for all.
inline bfloat16_t ToBfloat16(float fVal)
{
    const auto bits = __builtin_bit_cast(uint32_t, fVal);
    const uint32_t rounded = fVal != fVal ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
    return __builtin_bit_cast(bfloat16_t, static_cast<uint16_t>(rounded));
}

inline float ToFloat(const bfloat16_t& bVal)
{
    return __builtin_bit_cast(float, static_cast<uint32_t>(__builtin_bit_cast(uint16_t, bVal)) << 16);
}

inline bfloat16_t Cast(float fVal) { return ToBfloat16(fVal); }
inline float Cast(const bfloat16_t& bVal) { return ToFloat(bVal); }

template <class T>
struct NumericLimits {
// The bits as a half and as a float, then the value for an integer type.
#define NPUSIM_LIMIT(Name, halfBits, floatBits, isIntegerToo, integer)                 \
    static constexpr T Name()                                                          \
    {                                                                                  \
        if constexpr (npusim::kIsOneOf<T, half>) {                                     \
            return __builtin_bit_cast(T, uint16_t{halfBits});                          \
        } else if constexpr (npusim::kIsOneOf<T, float>) {                             \
            return __builtin_bit_cast(T, uint32_t{floatBits});                         \
        } else {                                                                       \
            static_assert(std::is_integral_v<T> && sizeof(T) < (isIntegerToo ? 8 : 1), \
                          "the 910B has no such limit of this type");                  \
            return static_cast<T>(integer);                                            \
        }                                                                              \
    }                                                                                  \
    static void Name(const LocalTensor<T>& dst, uint32_t count) { Duplicate(dst, Name(), static_cast<int32_t>(count)); }

    NPUSIM_LIMIT(Max, 0x7BFF, 0x7F7FFFFF, true, ~Lowest())
    NPUSIM_LIMIT(Lowest, 0xFBFF, 0xFF7FFFFF, true, uint64_t{std::is_signed_v<T>} << (8 * sizeof(T) - 1))
    NPUSIM_LIMIT(Min, 0x0400, 0x00800000, true, Lowest())
    NPUSIM_LIMIT(Infinity, 0x7C00, 0x7F800000, false, 0)
    NPUSIM_LIMIT(NegativeInfinity, 0xFC00, 0xFF800000, false, 0)
    NPUSIM_LIMIT(QuietNaN, 0x7E00, 0x7FC00000, false, 0)
    NPUSIM_LIMIT(SignalingNaN, 0x7D00, 0x7FA00000, false, 0)
    NPUSIM_LIMIT(DeNormMin, 1, 1, false, 0)
#undef NPUSIM_LIMIT
};

NPUSIM_OTHER_CHIPS(GetUintDivMagicAndShift)

} // namespace AscendC
