// The C API's matrix products, and their settings.
#pragma once

#include "c_api/utils_intf.h"

NPUSIM_WITH_SYNC(asc_mmad, mad, 10)
NPUSIM_THEN_SYNC(asc_mmad, 13)
NPUSIM_WITH_SYNC(asc_mmad_s4, mad_s4, 10)
NPUSIM_THEN_SYNC(asc_mmad_s4, 13)
NPUSIM_WITH_SYNC(asc_mmad_sparse, mad_sp, 9)

namespace npusim {

inline void SetControlBit(int bit, bool on) { set_ctrl(on ? sbitset1(get_ctrl(), bit) : sbitset0(get_ctrl(), bit)); }

} // namespace npusim

inline void asc_enable_hf32() { npusim::SetControlBit(46, true); }
inline void asc_set_fp32_mode() { npusim::SetControlBit(46, false); }
inline void asc_enable_hf32_trans(uint32_t mode) { npusim::SetControlBit(47, mode != 0); }
inline void asc_set_mmad_direction_m() { npusim::SetControlBit(51, false); }
inline void asc_set_mmad_direction_n() { npusim::SetControlBit(51, true); }

// The two places in Fixpipe's buffer count 64 B and 128 B.
inline void asc_set_l0c2gm_config(uint64_t relu_pre, uint64_t quant_pre, bool enable_unit_flag)
{
    set_fpc((relu_pre & 255) | (quant_pre & 255) << 8 | uint64_t{enable_unit_flag} << 63);
}
inline int64_t asc_get_l0c2gm_relu() { return get_fpc() & 255; }
inline int64_t asc_get_l0c2gm_prequant() { return get_fpc() >> 8 & 255; }
inline int64_t asc_get_l0c2gm_unitflag() { return get_fpc() < 0; }

NPUSIM_LATER_CHIPS(asc_enable_fp8)
NPUSIM_LATER_CHIPS(asc_enable_hif8)
NPUSIM_LATER_CHIPS(asc_mmad_mx)
NPUSIM_LATER_CHIPS(asc_set_l0c2gm_nz2nd)
