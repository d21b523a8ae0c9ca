// The host's tiling functions.
#pragma once

#include "npusim/library/host.h"
#include "register/tilingdata_base.h"
