// The conversions of half and bfloat16_t that clang expects of a support library, and older ones lack.
#include <math.h>

#include "context.h"

namespace {

// To the nearest 16-bit float with so many bits of fraction; ties go to even.
uint16_t Narrow(double value, int fraction)
{
    const int infinity = 0x7FFF >> fraction << fraction, lowest = 2 - (1 << (14 - fraction));
    const int sign = signbit(value) ? 0x8000 : 0;
    if (!isfinite(value) || value == 0) {
        return static_cast<uint16_t>(sign | (value == 0 ? 0 : infinity) | (isnan(value) ? 1 << (fraction - 1) : 0));
    }
    const int exponent = ilogb(value) > lowest ? ilogb(value) : lowest;
    const int bits =
        ((exponent - lowest) << fraction) + static_cast<int>(rint(ldexp(fabs(value), fraction - exponent)));
    return static_cast<uint16_t>(sign | (bits < infinity ? bits : infinity));
}

float Widen(_Float16 value)
{
    const uint32_t bits = __builtin_bit_cast(uint16_t, value), magnitude = (bits & 0x7FFF) << 13;
    const float unsigned_value = (bits & 0x7C00) == 0x7C00 ? __builtin_bit_cast(float, magnitude | 0x7F800000)
                                                           : __builtin_bit_cast(float, magnitude) * 0x1p112F;
    return copysignf(unsigned_value, (bits & 0x8000) != 0 ? -1 : 1);
}

} // namespace

NPUSIM_EXPORT float __extendhfsf2(_Float16 value) { return Widen(value); }
NPUSIM_EXPORT double __extendhfdf2(_Float16 value) { return Widen(value); }
NPUSIM_EXPORT _Float16 __truncsfhf2(float value) { return __builtin_bit_cast(_Float16, Narrow(value, 10)); }
NPUSIM_EXPORT _Float16 __truncdfhf2(double value) { return __builtin_bit_cast(_Float16, Narrow(value, 10)); }
// Both 16-bit types are returned in the same register. Naming __bf16 here would make clang call this very function.
// clang also moves a bfloat16_t through a float, which must keep the bits of a NaN.
NPUSIM_EXPORT _Float16 __truncsfbf2(float value)
{
    const auto bits = __builtin_bit_cast(uint32_t, value);
    return __builtin_bit_cast(_Float16, (bits & 0xFFFF) == 0 ? static_cast<uint16_t>(bits >> 16) : Narrow(value, 7));
}
NPUSIM_EXPORT _Float16 __truncdfbf2(double value) { return __builtin_bit_cast(_Float16, Narrow(value, 7)); }
