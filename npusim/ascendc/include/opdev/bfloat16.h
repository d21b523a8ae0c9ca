#pragma once

#include "npusim/host_floats.h"

namespace op {
NPUSIM_HOST_FLOAT(bfloat16, __bf16, value);
}
