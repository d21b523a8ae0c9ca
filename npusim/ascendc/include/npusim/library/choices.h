// What both a kernel and its host name. Plain C++ may include this.
#pragma once

#include <cstdint>

namespace AscendC {

enum class DataFormat : uint8_t { ND, NZ, NCHW, NC1HWC0, NHWC, NCDHW, NDC1HWC0, FRACTAL_Z_3D };
enum class ReducePattern : uint32_t {
    AR,
    RA,
    R,
    ARA,
    ARAR,
    ARARA,
    ARARAR,
    ARARARA,
    ARARARAR,
    ARARARARA,
    RAR,
    RARA,
    RARAR,
    RARARA,
    RARARAR,
    RARARARA
};
enum class TopKMode { TOPK_NORMAL, TOPK_NSMALL };
enum class SortType { RADIX_SORT, MERGE_SORT };

struct TransDataConfig {
    DataFormat srcFormat;
    DataFormat dstFormat;
};

struct SortConfig {
    SortType type = SortType::RADIX_SORT;
    bool isDescend = false;
    bool hasSrcIndex = false;
    bool hasDstIndex = false;
};

} // namespace AscendC
