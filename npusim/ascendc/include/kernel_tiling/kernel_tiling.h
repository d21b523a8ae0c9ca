// The tilings of the high-level API.
#pragma once

#include "npusim/library/tilings.h"
#include "npusim/matmul/cube_tiling.h"
