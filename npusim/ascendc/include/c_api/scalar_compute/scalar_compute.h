// The C API's operations on the bits of a word.
#pragma once

#include "c_api/utils_intf.h"

NPUSIM_SAME_AS(asc_clear_nthbit, sbitset0)
NPUSIM_SAME_AS(asc_clz, clz)
NPUSIM_SAME_AS(asc_ffs, sff1)
NPUSIM_SAME_AS(asc_ffz, sff0)
NPUSIM_SAME_AS(asc_popc, bcnt1)
NPUSIM_SAME_AS(asc_set_nthbit, sbitset1)
NPUSIM_SAME_AS(asc_sflbits, sflbits)
NPUSIM_SAME_AS(asc_zero_bits_cnt, bcnt0)

NPUSIM_LATER_CHIPS(asc_atomic_add)
NPUSIM_LATER_CHIPS(asc_atomic_and)
NPUSIM_LATER_CHIPS(asc_atomic_cas)
NPUSIM_LATER_CHIPS(asc_atomic_dec)
NPUSIM_LATER_CHIPS(asc_atomic_exch)
NPUSIM_LATER_CHIPS(asc_atomic_inc)
NPUSIM_LATER_CHIPS(asc_atomic_max)
NPUSIM_LATER_CHIPS(asc_atomic_min)
NPUSIM_LATER_CHIPS(asc_atomic_or)
NPUSIM_LATER_CHIPS(asc_atomic_sub)
NPUSIM_LATER_CHIPS(asc_atomic_xor)
NPUSIM_LATER_CHIPS(asc_store_dev)
