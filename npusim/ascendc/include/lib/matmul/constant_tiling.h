#pragma once

#include "npusim/matmul/constant_tiling.h"
