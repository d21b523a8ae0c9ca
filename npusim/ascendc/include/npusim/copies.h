// DataCopy and DataCopyPad.
#pragma once

#include "npusim/tensors.h"

namespace AscendC {

struct DataCopyParams {
    uint16_t blockCount = 1;
    uint16_t blockLen = 0;
    uint16_t srcStride = 0;
    uint16_t dstStride = 0;

    constexpr DataCopyParams() = default;
    constexpr DataCopyParams(uint16_t count, uint16_t len, uint16_t srcStrideIn, uint16_t dstStrideIn)
        : blockCount(count), blockLen(len), srcStride(srcStrideIn), dstStride(dstStrideIn)
    {
    }
    NPUSIM_FIELDS(DataCopyParams, blockCount, blockLen, srcStride, dstStride)
};

#define NPUSIM_DATA_COPY(Dst, Src)                                                          \
    template <class T>                                                                      \
    void DataCopy(const Dst<T>& dst, const Src<T>& src, uint32_t count)                     \
    {                                                                                       \
        npusim::Call("copies.copy_count", dst, src, count);                                 \
    }                                                                                       \
    template <class T>                                                                      \
    void DataCopy(const Dst<T>& dst, const Src<T>& src, const DataCopyParams& repeatParams) \
    {                                                                                       \
        npusim::Call("copies.copy_blocks", dst, src, repeatParams);                         \
    }
NPUSIM_DATA_COPY(LocalTensor, GlobalTensor)
NPUSIM_DATA_COPY(GlobalTensor, LocalTensor)
NPUSIM_DATA_COPY(LocalTensor, LocalTensor)
#undef NPUSIM_DATA_COPY

} // namespace AscendC
