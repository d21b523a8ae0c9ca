// The C API's system variables.
#pragma once

#include "c_api/utils_intf.h"

inline int64_t asc_get_block_idx() { return get_block_idx(); }
inline int64_t asc_get_block_num() { return get_block_num(); }
inline int64_t asc_get_core_id() { return get_coreid(); }
inline int64_t asc_get_sub_block_id() { return get_subblockid(); }
inline int64_t asc_get_sub_block_num() { return get_subblockdim(); }
inline int64_t asc_get_system_cycle() { return get_sys_cnt(); }
inline int64_t asc_get_program_counter() { return get_pc(); }
inline void asc_get_arch_ver(uint32_t& core_version) { core_version = get_arch_ver() >> 32 & 0xFFF; }
inline uint64_t asc_get_phy_buf_addr(uint64_t offset) { return get_imm(offset); }
inline int64_t asc_get_ctrl() { return get_ctrl(); }
inline void asc_set_ctrl(uint64_t config) { set_ctrl(config); }
inline int64_t asc_get_ffts_base_addr() { return get_ffts_base_addr(); }
inline void asc_set_ffts_base_addr(uint64_t config) { set_ffts_base_addr(config); }

NPUSIM_REFUSED(asc_get_overflow_status, "the status register is not simulated")
NPUSIM_REFUSED(asc_get_status, "the status register is not simulated")
NPUSIM_REFUSED(asc_get_phy_stack_base, "the card's address translation is not simulated")
NPUSIM_REFUSED(asc_get_smmu_tag_version, "the card's address translation is not simulated")
NPUSIM_REFUSED(asc_get_sys_virtual_base, "the card's address translation is not simulated")
NPUSIM_LATER_CHIPS(asc_get_ar_spr)
NPUSIM_LATER_CHIPS(asc_get_squeeze_status)
NPUSIM_LATER_CHIPS(asc_get_vf_len)
NPUSIM_LATER_CHIPS(asc_set_gm2l1_nz_para)
NPUSIM_LATER_CHIPS(asc_set_l0c2gm_channel_para)
NPUSIM_LATER_CHIPS(asc_set_l0c2gm_quant_post)
NPUSIM_LATER_CHIPS(asc_set_l0c2gm_relu_alpha)
NPUSIM_LATER_CHIPS(asc_set_l12l0_padding_val)
NPUSIM_LATER_CHIPS(asc_set_l3d_rpt_b)
