// A Matmul's policy: one of the vendor's, or a struct that a program derives from one.
#pragma once

#include "npusim/matmul/types.h"

namespace npusim {

struct VendorsModule {};

// A derived policy may put a class of its own in the place of any of these.
// clang-format off
#define NPUSIM_MATMUL_MODULES(X) \
    X(BatchScheduler) X(BiasScheduler) X(Context) X(CopyCubeInA) X(CopyCubeInB) X(CopyCubeOut) X(CubeInBufferA) \
    X(CubeInBufferB) X(CubeOutBuffer) X(Scheduler)
// clang-format on

struct VendorsModules {
#define NPUSIM_MODULE(Name) using Name = VendorsModule;
    NPUSIM_MATMUL_MODULES(NPUSIM_MODULE)
#undef NPUSIM_MODULE
};

template <class Policy>
void RequireVendorsModules()
{
#define NPUSIM_MODULE(Name)                                                     \
    static_assert(std::is_same_v<typename Policy::Name, VendorsModule>,         \
                  "npusim does not support a MatmulPolicy that replaces " #Name \
                  "; MatmulCallBackFunc can copy A, B and C");
    NPUSIM_MATMUL_MODULES(NPUSIM_MODULE)
#undef NPUSIM_MODULE
}

// Stands for a module inside a program's own, which compiles as long as no Matmul uses it.
template <class Impl>
typename Impl::NpusimModule* ModuleOf();

} // namespace npusim

namespace AscendC {

enum class InputTypeTag : uint8_t { A, B, C };

template <class INPUT_TYPE, class TRANS_TYPE = typename INPUT_TYPE::T>
struct MatmulInputAType : INPUT_TYPE {
    using TRANS_T = TRANS_TYPE;
    static constexpr InputTypeTag TAG = InputTypeTag::A;
};

template <class INPUT_TYPE, class TRANS_TYPE = typename INPUT_TYPE::T>
struct MatmulInputBType : INPUT_TYPE {
    using TRANS_T = TRANS_TYPE;
    static constexpr InputTypeTag TAG = InputTypeTag::B;
};

namespace Impl::Detail {

// The names are those of the lowering's Policy.
#define NPUSIM_MATMUL_POLICY(Name, name)                  \
    template <const auto& MM_CFG, class...>               \
    struct Name : npusim::VendorsModules {                \
        static constexpr const char* kNpusimName = #name; \
    };
NPUSIM_MATMUL_POLICY(MatmulPolicy, DEFAULT)
NPUSIM_MATMUL_POLICY(TrianUpperMatmulPolicy, UPPER_TRIANGLE)
NPUSIM_MATMUL_POLICY(TrianLowerMatmulPolicy, LOWER_TRIANGLE)
NPUSIM_MATMUL_POLICY(NBuffer33MatmulPolicy, N_BUFFER_33)
#undef NPUSIM_MATMUL_POLICY

template <const auto&, class...>
struct NPUSIM_UNSUPPORTED("the 910B has no MX formats") MatmulWithScalePolicy;
template <const auto&, class...>
struct NPUSIM_UNSUPPORTED("the 910B has no way from L0C to UB") SplitMMatmulPolicy;
template <const auto&, class...>
struct NPUSIM_UNSUPPORTED("the 910B has no way from L0C to UB") SplitNMatmulPolicy;

} // namespace Impl::Detail
} // namespace AscendC

#define MATMUL_POLICY_TEMPLATE_OF(NAME) \
    template <const auto&, class...>    \
    class NAME
#define MATMUL_POLICY_DEFAULT_OF(DEFAULT) MATMUL_POLICY_TEMPLATE_OF(MATMUL_POLICY) = AscendC::Impl::Detail::DEFAULT
#define MATMUL_USE_MODULE(NAME) static_assert(true)
#define MATMUL_USE_MODULE_ON(NAME, ...) static_assert(true)
#define MATMUL_MODULE(NAME) ::npusim::ModuleOf<IMPL>()
