// The functions that the vendor's compiler knows without any #include. Each is one instruction.
#pragma once

#include "npusim/intrinsics_copies.h"
#include "npusim/intrinsics_cube.h"
#include "npusim/intrinsics_scalar.h"
#include "npusim/intrinsics_vector.h"
