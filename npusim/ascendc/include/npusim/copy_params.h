// The parameter structs of DataCopy and DataCopyPad.
#pragma once

#include "npusim/move_modes.h"

namespace AscendC {

constexpr uint16_t DEFAULT_DATA_COPY_NBURST = 1;
constexpr uint16_t DEFAULT_DATA_COPY_STRIDE = 0;

struct DataCopyParams {
    uint16_t blockCount = 1;
    uint16_t blockLen = 0;
    union {
        uint16_t srcStride = 0;
        uint16_t srcGap;
    };
    union {
        uint16_t dstStride = 0;
        uint16_t dstGap;
    };

    constexpr DataCopyParams() {}
    constexpr DataCopyParams(uint16_t count, uint16_t len, uint16_t fromGap, uint16_t toGap)
        : blockCount(count), blockLen(len), srcStride(fromGap), dstStride(toGap)
    {
    }
    NPUSIM_FIELDS(DataCopyParams, blockCount, blockLen, srcStride, dstStride)
};

struct DataCopyExtParams {
    uint16_t blockCount = 1;
    uint32_t blockLen = 0, srcStride = 0, dstStride = 0, rsv = 0;

    constexpr DataCopyExtParams() {}
    constexpr DataCopyExtParams(uint16_t count, uint32_t len, uint32_t fromGap, uint32_t toGap, uint32_t reserved)
        : blockCount(count), blockLen(len), srcStride(fromGap), dstStride(toGap), rsv(reserved)
    {
    }
    NPUSIM_FIELDS(DataCopyExtParams, blockCount, blockLen, srcStride, dstStride)
};

struct DataCopyPadParams {
    bool isPad = false;
    uint8_t leftPadding = 0, rightPadding = 0;
    uint64_t paddingValue = 0;

    constexpr DataCopyPadParams() {}
    constexpr DataCopyPadParams(bool pad, uint8_t left, uint8_t right, uint64_t bits)
        : isPad(pad), leftPadding(left), rightPadding(right), paddingValue(bits)
    {
    }
    NPUSIM_FIELDS(DataCopyPadParams, isPad, leftPadding, rightPadding, paddingValue)
};

template <class T>
struct DataCopyPadExtParams {
    bool isPad = false;
    uint8_t leftPadding = 0, rightPadding = 0;
    T paddingValue = T();

    constexpr DataCopyPadExtParams() {}
    constexpr DataCopyPadExtParams(bool pad, uint8_t left, uint8_t right, T value)
        : isPad(pad), leftPadding(left), rightPadding(right), paddingValue(value)
    {
    }
    void NpusimPut() const
    {
        npusim::PutStruct("DataCopyPadExtParams:dtype, isPad, leftPadding, rightPadding, paddingValue",
                          npusim::Type<T>{}, isPad, leftPadding, rightPadding, paddingValue);
    }
};

enum class BlockMode : uint8_t {
    BLOCK_MODE_NORMAL,
    BLOCK_MODE_MATRIX,
    BLOCK_MODE_VECTOR,
    BLOCK_MODE_SMALL_CHANNEL,
    BLOCK_MODE_DEPTHWISE,
};
enum class DeqScale : uint8_t { DEQ_NONE, DEQ, VDEQ, DEQ8, VDEQ8, DEQ16, VDEQ16 };

// The 910B ignores all of it.
struct DataCopyEnhancedParams {
    BlockMode blockMode = BlockMode::BLOCK_MODE_NORMAL;
    DeqScale deqScale = DeqScale::DEQ_NONE;
    uint64_t deqValue = 0;
    uint8_t sidStoreMode = 0;
    bool isRelu = false;
    pad_t padMode = PAD_NONE;
    uint64_t padValue = 0, deqTensorAddr = 0;

    constexpr DataCopyEnhancedParams() {}
    constexpr DataCopyEnhancedParams(BlockMode block, DeqScale scale, uint64_t deq, uint8_t store, bool relu, pad_t pad,
                                     uint64_t padBits)
        : blockMode(block),
          deqScale(scale),
          deqValue(deq),
          sidStoreMode(store),
          isRelu(relu),
          padMode(pad),
          padValue(padBits)
    {
    }
};

struct Nd2NzParams {
    uint16_t ndNum = 0, nValue = 0, dValue = 0, srcNdMatrixStride = 0, srcDValue = 0;
    uint16_t dstNzC0Stride = 0, dstNzNStride = 0, dstNzMatrixStride = 0;

    constexpr Nd2NzParams() {}
    constexpr Nd2NzParams(uint16_t matrices, uint16_t rows, uint16_t columns, uint16_t fromMatrix, uint16_t fromRow,
                          uint16_t toColumn, uint16_t toRow, uint16_t toMatrix)
        : ndNum(matrices),
          nValue(rows),
          dValue(columns),
          srcNdMatrixStride(fromMatrix),
          srcDValue(fromRow),
          dstNzC0Stride(toColumn),
          dstNzNStride(toRow),
          dstNzMatrixStride(toMatrix)
    {
    }
    NPUSIM_FIELDS(Nd2NzParams, ndNum, nValue, dValue, srcNdMatrixStride, srcDValue, dstNzC0Stride, dstNzNStride,
                  dstNzMatrixStride)
};

struct Nz2NdParamsFull {
    uint16_t ndNum = 1, nValue = 0, dValue = 0, srcNdMatrixStride = 1, srcNStride = 0;
    uint16_t dstDStride = 0, dstNdMatrixStride = 1;

    constexpr Nz2NdParamsFull() {}
    constexpr Nz2NdParamsFull(uint16_t matrices, uint16_t rows, uint16_t columns, uint16_t fromMatrix,
                              uint16_t fromColumn, uint16_t toRow, uint16_t toMatrix)
        : ndNum(matrices),
          nValue(rows),
          dValue(columns),
          srcNdMatrixStride(fromMatrix),
          srcNStride(fromColumn),
          dstDStride(toRow),
          dstNdMatrixStride(toMatrix)
    {
    }
    NPUSIM_FIELDS(Nz2NdParamsFull, ndNum, nValue, dValue, srcNdMatrixStride, srcNStride, dstDStride, dstNdMatrixStride)
};

struct SliceInfo {
    uint32_t startIndex = 0, endIndex = 31, stride = 0, burstLen = 32, shapeValue = 0;

    constexpr SliceInfo() {}
    constexpr SliceInfo(uint32_t first, uint32_t last, uint32_t gap, uint32_t blocks, uint32_t extent = 0)
        : startIndex(first), endIndex(last), stride(gap), burstLen(blocks), shapeValue(extent)
    {
    }
    NPUSIM_FIELDS(SliceInfo, startIndex, endIndex, stride, burstLen, shapeValue)
};

// No call of the 910B takes these, but portable code declares them.
struct Dn2NzParams {
    uint16_t dnNum = 0, nValue = 0;
    uint32_t dValue = 0;
    uint64_t srcDnMatrixStride = 0, srcDValue = 0;
    uint16_t dstNzC0Stride = 0, dstNzNStride = 0;
    uint32_t dstNzMatrixStride = 0;
};

struct LoopModeParams {
    uint32_t loop1Size = 0, loop2Size = 0;
    uint64_t loop1SrcStride = 0, loop1DstStride = 0, loop2SrcStride = 0, loop2DstStride = 0;
};

enum class DataCopyMVType : uint8_t { UB_TO_OUT, OUT_TO_UB };

struct NdDmaConfig {
    static constexpr uint16_t unsetPad = 0xffff;
    bool isNearestValueMode = false;
    uint16_t loopLpSize = unsetPad, loopRpSize = unsetPad;
    bool ascOptimize = false;
};
using MultiCopyConfig = NdDmaConfig;
constexpr NdDmaConfig kDefaultNdDmaConfig, kDefaultMultiCopyConfig;

template <uint8_t dim>
struct MultiCopyLoopInfo {
    uint64_t loopSrcStride[dim] = {};
    uint32_t loopDstStride[dim] = {}, loopSize[dim] = {};
    uint8_t loopLpSize[dim] = {}, loopRpSize[dim] = {};
};
template <class T, uint8_t dim>
struct MultiCopyParams {
    MultiCopyLoopInfo<dim> loopInfo;
    T constantValue;
};
template <uint8_t dim>
using NdDmaLoopInfo = MultiCopyLoopInfo<dim>;
template <class T, uint8_t dim>
using NdDmaParams = MultiCopyParams<T, dim>;

} // namespace AscendC
