// The Ascend C API, as npusim simulates it.
#pragma once

#include "npusim/basic.h"
#include "npusim/library.h"
