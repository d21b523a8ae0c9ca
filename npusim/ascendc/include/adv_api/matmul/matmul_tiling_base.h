#pragma once

#include "npusim/matmul/tilers.h"
