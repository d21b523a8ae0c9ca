// Which core this is, and the constants of its chip.
#pragma once

#include "npusim/tensors.h"

namespace AscendC {

inline int64_t GetBlockNum() { return block_num; }
inline int64_t GetBlockIdx() { return block_idx * npusim::sub_block_count + npusim::sub_block_index; }
inline int64_t GetSubBlockIdx() { return npusim::sub_block_index; }
inline int64_t GetSubBlockNum() { return npusim::sub_block_count; }
inline int64_t GetTaskRatio() { return npusim::sub_block_count; }

} // namespace AscendC
