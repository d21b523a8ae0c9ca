// The figures that the host's tiling headers have too.
#pragma once

#include <stdint.h>

namespace AscendC {

constexpr uint16_t ONE_BLK_SIZE = 32;
constexpr int32_t BLOCK_CUBE = 16, CUBE_MAX_SIZE = BLOCK_CUBE * BLOCK_CUBE;

} // namespace AscendC
