#pragma once

#include "npusim/matmul/registering.h"
