#pragma once

#include "npusim/matmul/cube_tiling.h"
