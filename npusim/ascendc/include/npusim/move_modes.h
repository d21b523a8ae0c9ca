// The enumerations of copies and loads that the vendor's compiler knows without any #include.
#pragma once

#include "npusim/call.h"

// The 910B has the first nine. Portable code names the others.
NPUSIM_PLAIN_ENUM(QuantMode_t, QuantModes, NoQuant = 0, F322F16 = 1, VREQ8 = 8, REQ8 = 9, VDEQF16 = 10, DEQF16 = 11,
                  F322BF16 = 16, VQF322B8_PRE = 23, QF322B8_PRE = 24, VQF322HIF8_PRE = 2, QF322HIF8_PRE,
                  VQF322HIF8_PRE_HYBRID, QF322HIF8_PRE_HYBRID, VSHIFTS322S16 = 12, SHIFTS322S16, VQF322F32_PRE,
                  QF322F32_PRE, VQF162B8_PRE = 17, QF162B8_PRE, VQF162S4_PRE, QF162S4_PRE, VREQ4, REQ4,
                  VQF322S4_PRE = 25, QF322S4_PRE, VDEQS16, DEQS16, VQF162S16_PRE, QF162S16_PRE, VQF322F16_PRE,
                  QF322F16_PRE, VQF322BF16_PRE, QF322BF16_PRE, VQS322BF16_PRE, QS322BF16_PRE, VQF322FP8_PRE,
                  QF322FP8_PRE)

NPUSIM_PLAIN_ENUM(pad_t, pad_t, PAD_NONE, PAD_MODE1, PAD_MODE2, PAD_MODE3, PAD_MODE4, PAD_MODE5, PAD_MODE6, PAD_MODE7,
                  PAD_MODE8)
