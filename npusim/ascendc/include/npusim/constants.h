// The figures and rounding functions that operators use.
#pragma once

#include "npusim/blocks.h"
#include "npusim/types.h"

// What a kernel may fill, in bytes.
constexpr uint64_t ASC_UB_SIZE = 192 * 1024 - 256, ASC_L1_SIZE = 512 * 1024 - 256, ASC_BT_SIZE = 1024;
constexpr uint64_t ASC_L0A_SIZE = 64 * 1024, ASC_L0B_SIZE = 64 * 1024, ASC_L0C_SIZE = 128 * 1024;

namespace AscendC {

// Memories, in bytes.
constexpr uint32_t TOTAL_UB_SIZE = 192 * 1024, TMP_UB_SIZE = 8 * 1024, TMP_UB_OFFSET = TOTAL_UB_SIZE - TMP_UB_SIZE;
constexpr int32_t TOTAL_VEC_LOCAL_SIZE = TMP_UB_OFFSET;
constexpr uint32_t TOTAL_L1_SIZE = 512 * 1024 - 128;
constexpr uint32_t TOTAL_L0A_SIZE = ASC_L0A_SIZE, TOTAL_L0B_SIZE = ASC_L0B_SIZE, TOTAL_L0C_SIZE = ASC_L0C_SIZE;
constexpr uint32_t CACHE_LINE_SIZE = 64;
constexpr size_t RESERVED_WORKSPACE = NPUSIM_SYSTEM_WORKSPACE;

// Elements.
constexpr int32_t ONE_BYTE_BIT_SIZE = 8;
constexpr uint8_t B8_BYTE_SIZE = 1, B16_BYTE_SIZE = 2, B32_BYTE_SIZE = 4, B64_BYTE_SIZE = 8;
constexpr uint32_t INT4_TWO = 2, INT4_BIT_NUM = 4;
constexpr uint32_t F32_INF = 0x7F800000, F32_NEG_INF = 0xFF800000, F32_NAN = 0x7FC00000;
constexpr uint16_t UINT12_MAX = 0xFFF, UINT15_MAX = 0x7FFF;

// Blocks.
constexpr int32_t DEFAULT_C0_SIZE = ONE_BLK_SIZE, MIN_BLOCK_LEN = 1;
constexpr uint8_t B16_DATA_NUM_PER_BLOCK = 16, B32_DATA_NUM_PER_BLOCK = 8;
constexpr uint32_t ONE_BLK_HALF_NUM = 16, ONE_BLK_FLOAT_NUM = 8;

// Repeats.
constexpr int32_t DEFAULT_BLK_NUM = 8, ONE_REPEAT_BYTE_SIZE = 256, DEFAULT_BLOCK_SIZE = ONE_REPEAT_BYTE_SIZE;
constexpr int32_t MIN_REPEAT_TIMES = 0, MAX_REPEAT_TIMES = 255;
constexpr int32_t B16_DATA_NUM_PER_REPEAT = 128, B32_DATA_NUM_PER_REPEAT = 64;
constexpr uint32_t HALF_REPEAT_SIZE = 128, ONE_REPEAT_HALF_SIZE = 128, MAX_REPEAT_HALF_SIZE = 128 * MAX_REPEAT_TIMES;
constexpr uint32_t FLOAT_REPEAT_SIZE = 64, ONE_REPEAT_FLOAT_SIZE = 64, MAX_REPEAT_FLOAT_SIZE = 64 * MAX_REPEAT_TIMES;
constexpr uint32_t BRCB_BROADCAST_NUMBER = 8, BRCB_MAX_REPEAT_SIZE = BRCB_BROADCAST_NUMBER * MAX_REPEAT_TIMES;
constexpr int32_t VREDUCE_PER_REP_OUTPUT = 2, NCHW_CONV_ADDR_LIST_SIZE = 16, VA_REG_ARRAY_LEN = 8;
constexpr uint8_t MRG_SORT_ELEMENT_LEN = 4, VDEQ_TENSOR_SIZE = 16;

// Strides.
constexpr int32_t DEFAULT_BLK_STRIDE = 1, DEFAULT_REDUCE_DST_REP_STRIDE = 1;
constexpr uint8_t DEFAULT_REPEAT_STRIDE = 8, HALF_DEFAULT_REPEAT_STRIDE = 4, ONE_FOURTH_DEFAULT_REPEAT_STRIDE = 2;

// Masks.
constexpr uint64_t FULL_MASK = ~0ULL, MASK_PLACEHOLDER = 0, MASK_PLACEHOLDER_LIST[2] = {0, 0};
constexpr int32_t FULL_MASK_LEN = 128, HALF_MASK_LEN = 64;
constexpr uint16_t MAX_HALF_MASK_LEN = 64;

// The cube unit.
constexpr int32_t BYTE_PER_FRACTAL = 512;
constexpr uint16_t VALUE_512 = 512;
constexpr uint32_t MAX_SLICE_SIZE = 6 * 256;
constexpr uint8_t FIXPIPE_DEQ_TENSOR_SIZE = 16;

constexpr int32_t HALF_FACTOR = 2, DOUBLE_FACTOR = 2, QUE_MAX_EVENT = 8;
constexpr uint16_t AIV_CORE_NUM = 50;

// As on the card, these cut their arguments to 32 bits.
constexpr uint32_t DivCeil(uint32_t a, uint32_t b) { return (a + b - 1) / b; }
constexpr uint32_t ConstCeil(uint32_t a, uint32_t b) { return DivCeil(a, b); }
constexpr uint32_t Ceil(uint32_t a, uint32_t b) { return DivCeil(a, b); }
constexpr uint32_t AlignUp(uint32_t a, uint32_t b) { return b * DivCeil(a, b); }
constexpr int32_t CeilDivision(int32_t num1, int32_t num2) { return num2 == 0 ? 0 : (num1 + num2 - 1) / num2; }

} // namespace AscendC
