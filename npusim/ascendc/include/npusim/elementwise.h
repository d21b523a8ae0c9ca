// Arithmetic, lane by lane.
#pragma once

#include "npusim/vector.h"

#define NPUSIM_LIST(...) __VA_ARGS__

#define NPUSIM_UNARY(Name, name)                                                                           \
    template <class T>                                                                                     \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, int32_t count)                         \
    {                                                                                                      \
        npusim::Vector("elementwise.unary", name, dst, src, count);                                        \
    }                                                                                                      \
    template <class T, bool isSetMask = true>                                                              \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, npusim::Mask mask, uint8_t repeatTime, \
              const UnaryRepeatParams& repeatParams)                                                       \
    {                                                                                                      \
        npusim::Vector("elementwise.unary", name, dst, src, mask, repeatTime, repeatParams, isSetMask);    \
    }

// `Types` declares T, and `Source` if that is another type.
#define NPUSIM_BINARY_OF(Name, name, Types, Source, Count)                                                      \
    template <NPUSIM_LIST Types>                                                                                \
    void Name(const LocalTensor<T>& dst, const LocalTensor<Source>& src0, const LocalTensor<Source>& src1,      \
              Count count)                                                                                      \
    {                                                                                                           \
        npusim::Vector("elementwise.binary", name, dst, src0, src1, count);                                     \
    }                                                                                                           \
    template <NPUSIM_LIST Types, bool isSetMask = true>                                                         \
    void Name(const LocalTensor<T>& dst, const LocalTensor<Source>& src0, const LocalTensor<Source>& src1,      \
              npusim::Mask mask, uint8_t repeatTime, const BinaryRepeatParams& repeatParams)                    \
    {                                                                                                           \
        npusim::Vector("elementwise.binary", name, dst, src0, src1, mask, repeatTime, repeatParams, isSetMask); \
    }
#define NPUSIM_BINARY(Name, name) NPUSIM_BINARY_OF(Name, name, (class T), T, int32_t)

// `Last` ends the parameters of the repeat form, and `...` the arguments that it passes on.
#define NPUSIM_SCALAR_OF(Name, name, Types, Scalar, Last, ...)                                                      \
    template <NPUSIM_LIST Types>                                                                                    \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, Scalar scalarValue, int32_t count)              \
    {                                                                                                               \
        npusim::Vector("elementwise.with_scalar", name, dst, src, scalarValue, count, nullptr, nullptr, isSetMask); \
    }                                                                                                               \
    template <NPUSIM_LIST Types>                                                                                    \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, Scalar scalarValue, npusim::Mask mask,          \
              uint8_t repeatTime, const UnaryRepeatParams& repeatParams NPUSIM_LIST Last)                           \
    {                                                                                                               \
        npusim::Vector("elementwise.with_scalar", name, dst, src, scalarValue, mask, repeatTime, repeatParams,      \
                       __VA_ARGS__);                                                                                \
    }
#define NPUSIM_SCALAR_WITH(Name, name, ...)                                                                    \
    NPUSIM_SCALAR_OF(Name, name, (class T, bool isSetMask = true), T, __VA_ARGS__)                             \
    NPUSIM_SCALAR_OF(Name, name, (class T, class U, bool isSetMask = true, npusim::IfElement<T, U> = true), U, \
                     __VA_ARGS__)
#define NPUSIM_SCALAR(Name, name) NPUSIM_SCALAR_WITH(Name, name, (), isSetMask)

namespace AscendC {

NPUSIM_UNARY(Abs, "abs")
NPUSIM_UNARY(Exp, "exp")
NPUSIM_UNARY(Ln, "ln")
NPUSIM_UNARY(Not, "bitwise_not")
NPUSIM_UNARY(Reciprocal, "reciprocal")
NPUSIM_UNARY(Relu, "relu")
NPUSIM_UNARY(Rsqrt, "rsqrt")
NPUSIM_UNARY(Sqrt, "sqrt")

NPUSIM_BINARY(Add, "add")
NPUSIM_BINARY(AddRelu, "add_relu")
NPUSIM_BINARY(And, "bitwise_and")
NPUSIM_BINARY(Div, "div")
NPUSIM_BINARY(FusedMulAdd, "fused_mul_add")
NPUSIM_BINARY(FusedMulAddRelu, "fused_mul_add_relu")
NPUSIM_BINARY(Max, "max")
NPUSIM_BINARY(Min, "min")
NPUSIM_BINARY(Mul, "mul")
NPUSIM_BINARY(MulAddRelu, "fused_mul_add_relu")
NPUSIM_BINARY(Or, "bitwise_or")
NPUSIM_BINARY(Sub, "sub")
NPUSIM_BINARY(SubRelu, "sub_relu")
NPUSIM_BINARY_OF(AddReluCast, "add_relu_cast", (class T, class U), U, uint32_t)
NPUSIM_BINARY_OF(MulAddDst, "mul_add_dst", (class T, class U), U, int32_t)
NPUSIM_BINARY_OF(MulCast, "mul_cast", (class T, class U), U, uint32_t)
NPUSIM_BINARY_OF(SubReluCast, "sub_relu_cast", (class T, class U), U, uint32_t)

NPUSIM_SCALAR(Adds, "adds")
NPUSIM_SCALAR(LeakyRelu, "leaky_relu")
NPUSIM_SCALAR(Maxs, "maxs")
NPUSIM_SCALAR(Mins, "mins")
NPUSIM_SCALAR(Muls, "muls")
NPUSIM_SCALAR(ShiftLeft, "shift_left")
NPUSIM_SCALAR_WITH(ShiftRight, "shift_right", (, bool roundEn = false), isSetMask, roundEn)

template <class T, class U>
void Axpy(const LocalTensor<T>& dst, const LocalTensor<U>& src, U scalarValue, int32_t count)
{
    npusim::Vector("elementwise.with_scalar", "axpy", dst, src, scalarValue, count);
}

template <class T, class U, bool isSetMask = true>
void Axpy(const LocalTensor<T>& dst, const LocalTensor<U>& src, U scalarValue, npusim::Mask mask, uint8_t repeatTime,
          const UnaryRepeatParams& repeatParams)
{
    npusim::Vector("elementwise.with_scalar", "axpy", dst, src, scalarValue, mask, repeatTime, repeatParams, isSetMask);
}

NPUSIM_OTHER_CHIPS(AbsSub)
NPUSIM_OTHER_CHIPS(Ands)
NPUSIM_OTHER_CHIPS(Divs)
NPUSIM_OTHER_CHIPS(ExpSub)
NPUSIM_OTHER_CHIPS(FusedAbsSub)
NPUSIM_OTHER_CHIPS(FusedExpSub)
NPUSIM_OTHER_CHIPS(FusedMulsCast)
NPUSIM_OTHER_CHIPS(Mull)
NPUSIM_OTHER_CHIPS(MulsCast)
NPUSIM_OTHER_CHIPS(Neg)
NPUSIM_OTHER_CHIPS(Ors)
NPUSIM_OTHER_CHIPS(Prelu)
NPUSIM_OTHER_CHIPS(Subs)

} // namespace AscendC

#undef NPUSIM_LIST
#undef NPUSIM_UNARY
#undef NPUSIM_BINARY_OF
#undef NPUSIM_BINARY
#undef NPUSIM_SCALAR_OF
#undef NPUSIM_SCALAR_WITH
#undef NPUSIM_SCALAR
