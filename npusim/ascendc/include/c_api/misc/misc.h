// The start of a kernel in the C API.
#pragma once

#include "c_api/utils_intf.h"

inline void asc_init()
{
    set_atomic_none();
    set_mask_norm();
    set_vector_mask(~0ULL, ~0ULL);
}
