// The control register.
#pragma once

#include "npusim/prelude.h"

namespace AscendC {

NPUSIM_ENUM(SaturationMode, uint8_t, FLOAT, FLOAT8, INT, CAST)

template <SaturationMode mode>
void SetSaturationFlag(bool enableSat)
{
    npusim::Call("control.set_saturation", mode, enableSat);
}

template <SaturationMode mode>
bool GetSaturationFlag()
{
    return npusim::Call("control.saturation", mode).template As<bool>();
}

template <int8_t startBit, int8_t endBit>
void SetCtrlSpr(int64_t value)
{
    static_assert(startBit == 48 && endBit == 48, "SetCtrlSpr reaches only bit 48 on the 910B");
    SetSaturationFlag<SaturationMode::FLOAT>(value == 0);
}

template <int8_t startBit, int8_t endBit>
int64_t GetCtrlSpr()
{
    static_assert(startBit == 48 && endBit == 48, "GetCtrlSpr reaches only bit 48 on the 910B");
    return GetSaturationFlag<SaturationMode::FLOAT>() ? 0 : 1;
}

// clang-format off
template <int8_t startBit, int8_t endBit> void ResetCtrlSpr() NPUSIM_UNSUPPORTED("the 910B lacks it");
template <auto spr> int64_t GetSpr() NPUSIM_UNSUPPORTED("the 910B lacks it");
template <auto spr> void ClearSpr() NPUSIM_UNSUPPORTED("the 910B lacks it");
// clang-format on

} // namespace AscendC
