#pragma once

#include "npusim/host_floats.h"

namespace op {
NPUSIM_HOST_FLOAT(fp16_t, _Float16, val);
}
