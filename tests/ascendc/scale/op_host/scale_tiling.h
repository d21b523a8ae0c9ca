#pragma once

#include "register/tilingdata_base.h"

namespace optiling {

BEGIN_TILING_DATA_DEF(Cut)
TILING_DATA_FIELD_DEF(uint8_t, tiles);
TILING_DATA_FIELD_DEF_ARR(uint16_t, 3, lengths);
END_TILING_DATA_DEF;
REGISTER_TILING_DATA_CLASS(CutOp, Cut)

BEGIN_TILING_DATA_DEF(ScaleTiling)
TILING_DATA_FIELD_DEF(float, factor);
TILING_DATA_FIELD_DEF_STRUCT(Cut, cut);
TILING_DATA_FIELD_DEF(int64_t, runs);
END_TILING_DATA_DEF;
REGISTER_TILING_DATA_CLASS(Scale, ScaleTiling)

} // namespace optiling
