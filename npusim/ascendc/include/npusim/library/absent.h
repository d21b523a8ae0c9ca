// The high-level classes that are not simulated.
#pragma once

#include "npusim/call.h"

#define NPUSIM_NO_CONVOLUTION NPUSIM_UNSUPPORTED("the convolution classes are not simulated; LoadData and Mmad are")
#define NPUSIM_NO_HCCL NPUSIM_UNSUPPORTED("there is one card, and no HCCL")

// clang-format off
namespace Conv3dApi {
template <class...> struct NPUSIM_NO_CONVOLUTION Conv3D;
}
namespace ConvBackpropApi {
template <class...> struct NPUSIM_NO_CONVOLUTION Conv3DBackpropFilter;
template <class...> struct NPUSIM_NO_CONVOLUTION Conv3DBackpropInput;
}
namespace AscendC {
template <auto...> struct NPUSIM_NO_HCCL Hccl;
template <uint32_t index> uint8_t* GetHcclContext() NPUSIM_NO_HCCL;
}
// clang-format on
