// The tilings of the high-level API.
#pragma once

#include "npusim/library/tilings.h"
