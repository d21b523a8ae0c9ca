#pragma once

#include "npusim/matmul/objects.h"
