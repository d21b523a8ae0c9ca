// The host's tiling functions.
#pragma once

#include "npusim/library/host.h"
#include "npusim/matmul/tilers.h"
#include "register/tilingdata_base.h"
