// `dst = src0 + src1` and the like. Arithmetic covers all of `dst`, and a comparison all of `src0`.
#pragma once

#include "npusim/selection.h"

namespace npusim {

// LocalTensor's operator= calls NpusimAssign.
template <class T, class What>
struct Operation {
    const AscendC::LocalTensor<T>&src0, &src1;
    What what;

    template <class U>
    void NpusimAssign(const AscendC::LocalTensor<U>& dst) const
    {
        if constexpr (std::is_enum_v<What>) {
            AscendC::Compare(dst, src0, src1, what, src0.GetSize());
        } else {
            static_assert(std::is_same_v<T, U>, "the destination must have the type of the sources");
            Vector("elementwise.binary", what, dst, src0, src1, dst.GetSize());
        }
    }
};

} // namespace npusim

namespace AscendC {

#define NPUSIM_OPERATOR(sign, what)                                                  \
    template <class T>                                                               \
    auto operator sign(const LocalTensor<T>& src0, const LocalTensor<T>& src1)       \
    {                                                                                \
        return npusim::Operation<T, std::decay_t<decltype(what)>>{src0, src1, what}; \
    }
NPUSIM_OPERATOR(+, "add")
NPUSIM_OPERATOR(-, "sub")
NPUSIM_OPERATOR(*, "mul")
NPUSIM_OPERATOR(/, "div")
NPUSIM_OPERATOR(&, "bitwise_and")
NPUSIM_OPERATOR(|, "bitwise_or")
NPUSIM_OPERATOR(<, CMPMODE::LT)
NPUSIM_OPERATOR(>, CMPMODE::GT)
NPUSIM_OPERATOR(<=, CMPMODE::LE)
NPUSIM_OPERATOR(>=, CMPMODE::GE)
NPUSIM_OPERATOR(==, CMPMODE::EQ)
NPUSIM_OPERATOR(!=, CMPMODE::NE)
#undef NPUSIM_OPERATOR

} // namespace AscendC
