// The maths and activation functions, which work lane by lane.
#pragma once

#include "npusim/library/forms.h"

// clang-format off
namespace AscendC {

#define NPUSIM_HEAD(Name) (template <class T, bool isReuseSource = false> void Name)
#define NPUSIM_ONE npusim::Local<T> dst, npusim::Local<T> src
#define NPUSIM_TWO npusim::Local<T> dst, npusim::Local<T> src0, npusim::Local<T> src1
#define NPUSIM_MATHS(FORMS, Name, name) \
    FORMS(NPUSIM_HEAD(Name), (NPUSIM_ONE), \
          npusim::Vector("library.maths.unary", #name, dst, src, calCount, temp, isReuseSource))
#define NPUSIM_WITH_COUNT(head, before, ...) NPUSIM_LIBRARY(head, before, (, uint32_t calCount), __VA_ARGS__)

NPUSIM_MATHS(NPUSIM_COUNTED, Sin, sin)
NPUSIM_MATHS(NPUSIM_COUNTED, Cos, cos)
NPUSIM_MATHS(NPUSIM_COUNTED, Tan, tan)
NPUSIM_MATHS(NPUSIM_COUNTED, Asin, asin)
NPUSIM_MATHS(NPUSIM_COUNTED, Acos, acos)
NPUSIM_MATHS(NPUSIM_COUNTED, Atan, atan)
NPUSIM_MATHS(NPUSIM_COUNTED, Sinh, sinh)
NPUSIM_MATHS(NPUSIM_COUNTED, Cosh, cosh)
NPUSIM_MATHS(NPUSIM_COUNTED, Tanh, tanh)
NPUSIM_MATHS(NPUSIM_COUNTED, Asinh, asinh)
NPUSIM_MATHS(NPUSIM_COUNTED, Acosh, acosh)
NPUSIM_MATHS(NPUSIM_COUNTED, Atanh, atanh)
NPUSIM_MATHS(NPUSIM_COUNTED, Erf, erf)
NPUSIM_MATHS(NPUSIM_COUNTED, Erfc, erfc)
NPUSIM_MATHS(NPUSIM_COUNTED, Log2, log2)
NPUSIM_MATHS(NPUSIM_COUNTED, Sign, sign)
NPUSIM_MATHS(NPUSIM_COUNTED, Frac, frac)
NPUSIM_MATHS(NPUSIM_COUNTED, Trunc, trunc)
NPUSIM_MATHS(NPUSIM_WITH_COUNT, Ceil, ceil)
NPUSIM_MATHS(NPUSIM_WITH_COUNT, Floor, floor)
NPUSIM_MATHS(NPUSIM_WITH_COUNT, Round, round)
NPUSIM_MATHS(NPUSIM_WITH_COUNT, Lgamma, lgamma)
NPUSIM_MATHS(NPUSIM_WITH_COUNT, Digamma, digamma)

#define NPUSIM_LOGARITHM(Name, name) \
    template <class T, bool isReuseSource = false> \
    void Name(NPUSIM_ONE, uint32_t calCount) { npusim::Vector("library.maths.unary", #name, dst, src, calCount, nullptr); } \
    template <class T, bool isReuseSource = false> \
    void Name(NPUSIM_ONE) { Name(dst, src, src.GetSize()); }
NPUSIM_LOGARITHM(Log, log)
NPUSIM_LOGARITHM(Log10, log10)

NPUSIM_WITH_COUNT((template <class T, uint8_t taylorExpandLevel, bool isReuseSource = false> void Exp), (NPUSIM_ONE),
    npusim::Vector("library.maths.exp", dst, src, calCount, taylorExpandLevel, temp, isReuseSource))

NPUSIM_COUNTED(NPUSIM_HEAD(Power), (NPUSIM_TWO), npusim::Vector("library.maths.power", dst, src0, src1, calCount, temp))
NPUSIM_COUNTED(NPUSIM_HEAD(Power), (NPUSIM_ONE, const T& exponent),
    npusim::Vector("library.maths.power", dst, src, exponent, calCount, temp))
NPUSIM_COUNTED(NPUSIM_HEAD(Power), (npusim::Local<T> dst, const T& base, npusim::Local<T> src),
    npusim::Vector("library.maths.power", dst, base, src, calCount, temp))

#define NPUSIM_OF_TWO(FORMS, Name, name) \
    FORMS(NPUSIM_HEAD(Name), (NPUSIM_TWO), npusim::Vector("library.maths.binary", #name, dst, src0, src1, calCount, temp))
NPUSIM_OF_TWO(NPUSIM_COUNTED, Xor, xor)
NPUSIM_OF_TWO(NPUSIM_COUNTED, Fmod, fmod)
NPUSIM_OF_TWO(NPUSIM_COUNTED, GeGLU, geglu)
NPUSIM_OF_TWO(NPUSIM_WITH_COUNT, ReGlu, reglu)
NPUSIM_COUNTED(NPUSIM_HEAD(SwiGLU), (NPUSIM_TWO, const float& scalarValue),
    npusim::Vector("library.maths.binary", "swiglu", dst, src0, src1, calCount, temp, scalarValue))

template <class T, class U, bool isReuseSource = false>
void Axpy(npusim::Local<T> dst, npusim::Local<U> src, U scalarValue, npusim::Local<uint8_t> sharedTmpBuffer, uint32_t calCount)
{
    npusim::Vector("library.maths.axpy", dst, src, scalarValue, calCount, npusim::Temp(sharedTmpBuffer));
}

NPUSIM_LIBRARY(NPUSIM_HEAD(ClampMax), (NPUSIM_ONE), (, T scalar, uint32_t calCount),
    npusim::Vector("library.maths.clamp", "clamp_max", dst, src, scalar, calCount, temp))
NPUSIM_LIBRARY(NPUSIM_HEAD(ClampMin), (NPUSIM_ONE), (, T scalar, uint32_t calCount),
    npusim::Vector("library.maths.clamp", "clamp_min", dst, src, scalar, calCount, temp))

NPUSIM_COUNTED(NPUSIM_HEAD(Sigmoid), (NPUSIM_ONE),
    npusim::Vector("library.maths.activation", "sigmoid", dst, src, calCount, temp))

#define NPUSIM_GELU(Name, name) \
    NPUSIM_WITH_COUNT((template <class T, bool highPrecision = false, bool highPerformance = false> void Name), (NPUSIM_ONE), \
        npusim::Vector("library.maths.activation", #name, dst, src, calCount, temp, highPrecision, highPerformance))
NPUSIM_GELU(Gelu, gelu)
NPUSIM_GELU(FasterGelu, faster_gelu)
NPUSIM_GELU(FasterGeluV2, faster_gelu_v2)

template <class T, bool isReuseSource = false>
void Silu(NPUSIM_ONE, uint32_t dataSize)
{
    npusim::Vector("library.maths.activation", "silu", dst, src, dataSize, nullptr);
}

template <class T, bool isReuseSource = false>
void Swish(NPUSIM_ONE, uint32_t dataSize, T scalarValue)
{
    npusim::Vector("library.maths.activation", "swish", dst, src, dataSize, nullptr, false, scalarValue);
}

#undef NPUSIM_HEAD
#undef NPUSIM_ONE
#undef NPUSIM_TWO

} // namespace AscendC
// clang-format on
