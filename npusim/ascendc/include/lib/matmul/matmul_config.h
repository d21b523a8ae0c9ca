#pragma once

#include "npusim/matmul/configs.h"
