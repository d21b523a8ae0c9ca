// The sizes and rounding helpers that kernels take from the vendor's headers.
#pragma once

#include "npusim/types.h"

namespace AscendC {

constexpr int32_t ONE_BYTE_BIT_SIZE = 8, B32_BIT_SIZE = 32, HALF_FACTOR = 2, DOUBLE_FACTOR = 2;
constexpr uint32_t INT4_TWO = 2, INT4_BIT_NUM = 4;
constexpr uint8_t B8_BYTE_SIZE = 1, B16_BYTE_SIZE = 2, B32_BYTE_SIZE = 4, B64_BYTE_SIZE = 8;
constexpr uint16_t UINT12_MAX = 4095, UINT15_MAX = 32767;
constexpr uint32_t F32_INF = 0x7f800000, F32_NEG_INF = 0xff800000, F32_NAN = 0x7fc00000;

// Blocks
constexpr uint16_t ONE_BLK_SIZE = 32, TWO_BLK_SIZE = 64;
constexpr uint8_t B16_DATA_NUM_PER_BLOCK = 16, B32_DATA_NUM_PER_BLOCK = 8;
constexpr uint32_t ONE_BLK_HALF_NUM = 16, ONE_BLK_FLOAT_NUM = 8;
constexpr int32_t MAX_BLOCK_COUNT = 4095, MAX_BLOCK_LEN = 65535, MIN_BLOCK_LEN = 1;

// Repeats
constexpr int32_t ONE_REPEAT_BYTE_SIZE = 256, DEFAULT_BLOCK_SIZE = 256, DEFAULT_BLK_NUM = 8, MAX_REPEAT_TIMES = 255;
constexpr int32_t DEFAULT_BLK_STRIDE = 1, DEFAULT_REDUCE_DST_REP_STRIDE = 1, VREDUCE_PER_REP_OUTPUT = 2;
constexpr uint8_t DEFAULT_REPEAT_STRIDE = 8, HALF_DEFAULT_REPEAT_STRIDE = 4, ONE_FOURTH_DEFAULT_REPEAT_STRIDE = 2;
constexpr int32_t B16_DATA_NUM_PER_REPEAT = 128, B32_DATA_NUM_PER_REPEAT = 64;
constexpr uint32_t B64_DATA_NUM_PER_REPEAT = 32, HALF_REPEAT_SIZE = 128, FLOAT_REPEAT_SIZE = 64;
constexpr uint32_t ONE_REPEAT_HALF_SIZE = 128, MAX_REPEAT_HALF_SIZE = 128 * 255;
constexpr uint32_t ONE_REPEAT_FLOAT_SIZE = 64, MAX_REPEAT_FLOAT_SIZE = 64 * 255;
constexpr uint32_t BRCB_BROADCAST_NUMBER = 8, BRCB_MAX_REPEAT_SIZE = 8 * 255;
constexpr uint8_t MRG_SORT_ELEMENT_LEN = 4, VDEQ_TENSOR_SIZE = 16;
constexpr int32_t NCHW_CONV_ADDR_LIST_SIZE = 16;

// Masks
constexpr uint64_t FULL_MASK = ~0ULL, MASK_PLACEHOLDER = 0, MASK_PLACEHOLDER_LIST[2] = {0, 0};
constexpr int32_t FULL_MASK_LEN = 128, HALF_MASK_LEN = 64;

// Fractals
constexpr int32_t BLOCK_CUBE = 16, CUBE_MAX_SIZE = 256, DEFAULT_C0_SIZE = 32, BYTE_PER_FRACTAL = 512;

// Memories
constexpr uint32_t TOTAL_UB_SIZE = 192 * 1024, TMP_UB_SIZE = 8 * 1024, TMP_UB_OFFSET = TOTAL_UB_SIZE - TMP_UB_SIZE;
constexpr int32_t TOTAL_VEC_LOCAL_SIZE = TMP_UB_OFFSET;
constexpr uint32_t TOTAL_L0A_SIZE = 64 * 1024, TOTAL_L0B_SIZE = 64 * 1024, TOTAL_L0C_SIZE = 128 * 1024;
constexpr uint32_t TOTAL_L1_SIZE = 512 * 1024 - 128, CACHE_LINE_SIZE = 64;

constexpr uint32_t DivCeil(uint32_t a, uint32_t b) { return (a + b - 1) / b; }
constexpr uint32_t ConstCeil(uint32_t a, uint32_t b) { return DivCeil(a, b); }
constexpr uint32_t Ceil(uint32_t a, uint32_t b) { return DivCeil(a, b); }
constexpr uint32_t AlignUp(uint32_t a, uint32_t b) { return DivCeil(a, b) * b; }
constexpr int32_t CeilDivision(int32_t num1, int32_t num2) { return num2 == 0 ? 0 : (num1 + num2 - 1) / num2; }

} // namespace AscendC
