// The vector functions of the high-level API.
#pragma once

#include "npusim/library/absent.h"
#include "npusim/library/maths.h"
#include "npusim/library/norms.h"
#include "npusim/library/quantisation.h"
#include "npusim/library/shaping.h"
#include "npusim/library/softmax.h"
#include "npusim/library/totals.h"

namespace AscendC {

NPUSIM_OTHER_CHIPS(AntiQuantize)
NPUSIM_OTHER_CHIPS(BitwiseAnd)
NPUSIM_OTHER_CHIPS(BitwiseNot)
NPUSIM_OTHER_CHIPS(BitwiseOr)
NPUSIM_OTHER_CHIPS(BitwiseXor)
NPUSIM_OTHER_CHIPS(Clamp)
NPUSIM_OTHER_CHIPS(Dequantize)
NPUSIM_OTHER_CHIPS(Fma)
NPUSIM_OTHER_CHIPS(GetBroadcastTilingInfo)
NPUSIM_OTHER_CHIPS(Hypot)
NPUSIM_OTHER_CHIPS(IsFinite)
NPUSIM_OTHER_CHIPS(IsInf)
NPUSIM_OTHER_CHIPS(IsNan)
NPUSIM_OTHER_CHIPS(LogicalAnd)
NPUSIM_OTHER_CHIPS(LogicalAnds)
NPUSIM_OTHER_CHIPS(LogicalNot)
NPUSIM_OTHER_CHIPS(LogicalOr)
NPUSIM_OTHER_CHIPS(LogicalOrs)
NPUSIM_OTHER_CHIPS(LogicalXor)
NPUSIM_OTHER_CHIPS(PhiloxRandom)
NPUSIM_OTHER_CHIPS(Quantize)
NPUSIM_OTHER_CHIPS(Rint)
NPUSIM_OTHER_CHIPS(SinCos)
NPUSIM_OTHER_CHIPS(Where)

} // namespace AscendC
