#pragma once

// Programs rely on these coming with it.
#include <algorithm>
#include <cmath>

#include "npusim/host_floats.h"

namespace op {
NPUSIM_HOST_FLOAT(fp16_t, _Float16, val);
}
