// The ways out of L0C: Fixpipe, which sets its registers itself, and DataCopy, which takes them as they are.
#pragma once

#include "npusim/tensors.h"

namespace AscendC {

NPUSIM_ENUM(CO2Layout, uint8_t, NZ, ROW_MAJOR, COLUMN_MAJOR)

struct FixpipeConfig {
    CO2Layout format;

    // The flags are for later chips.
    constexpr FixpipeConfig(CO2Layout layout, bool = false, bool = false) : format(layout) {}
};
constexpr FixpipeConfig CFG_NZ = {CO2Layout::NZ};
constexpr FixpipeConfig CFG_ROW_MAJOR = {CO2Layout::ROW_MAJOR};
constexpr FixpipeConfig CFG_COLUMN_MAJOR = {CO2Layout::COLUMN_MAJOR};

struct FixpipeParamsV220 {
    uint16_t nSize = 0, mSize = 0, srcStride = 0;
    uint32_t dstStride = 0;
    QuantMode_t quantPre = NoQuant;
    uint64_t deqScalar = 0;
    uint16_t ndNum = 1, srcNdStride = 0, dstNdStride = 0;
    bool reluEn = false;
    uint8_t unitFlag = 0;
    bool isChannelSplit = false;

    constexpr FixpipeParamsV220() {}
    constexpr FixpipeParamsV220(uint16_t columns, uint16_t rows, uint16_t fromPitch, uint32_t toPitch, bool relu)
        : nSize(columns), mSize(rows), srcStride(fromPitch), dstStride(toPitch), reluEn(relu)
    {
    }
    constexpr FixpipeParamsV220(uint16_t columns, uint16_t rows, uint16_t fromPitch, uint32_t toPitch, bool relu,
                                QuantMode_t mode, int64_t word, uint16_t matrices, uint16_t fromMatrix,
                                uint16_t toMatrix, uint8_t flag, bool split = false)
        : nSize(columns),
          mSize(rows),
          srcStride(fromPitch),
          dstStride(toPitch),
          quantPre(mode),
          deqScalar(static_cast<uint64_t>(word)),
          ndNum(matrices),
          srcNdStride(fromMatrix),
          dstNdStride(toMatrix),
          reluEn(relu),
          unitFlag(flag),
          isChannelSplit(split)
    {
    }
    NPUSIM_FIELDS(FixpipeParamsV220, nSize, mSize, srcStride, dstStride, quantPre, deqScalar, ndNum, srcNdStride,
                  dstNdStride, reluEn, unitFlag, isChannelSplit)
};
using FixpipeParamsM300 = FixpipeParamsV220;
using FixpipeParamsM310 = FixpipeParamsV220;

struct DataCopyCO12DstParams {
    uint8_t sid = 0;
    uint16_t nSize = 0, mSize = 0;
    uint32_t dstStride = 0;
    uint16_t srcStride = 0;
    uint8_t unitFlag = 0, clipReluPre = 0, eltWiseOp = 0;
    QuantMode_t quantPre = NoQuant;
    uint8_t reluPre = 0;
    bool channelSplit = false, nz2ndEn = false;

    constexpr DataCopyCO12DstParams() {}
    constexpr DataCopyCO12DstParams(uint16_t columns, uint16_t rows, uint32_t toPitch, uint16_t fromPitch,
                                    QuantMode_t mode, uint8_t relu, bool split, bool rowMajor)
        : nSize(columns),
          mSize(rows),
          dstStride(toPitch),
          srcStride(fromPitch),
          quantPre(mode),
          reluPre(relu),
          channelSplit(split),
          nz2ndEn(rowMajor)
    {
    }
    NPUSIM_FIELDS(DataCopyCO12DstParams, nSize, mSize, dstStride, srcStride, quantPre, reluPre, channelSplit, nz2ndEn,
                  unitFlag, clipReluPre, eltWiseOp)
};

// The older parameters of Fixpipe, which count bursts and the gaps between them.
struct QuantParams {
    QuantMode_t quantPre;
    uint64_t deqScalar;

    constexpr QuantParams(QuantMode_t mode = NoQuant, uint64_t word = 0) : quantPre(mode), deqScalar(word) {}
};

struct Nz2NdParams {
    bool nz2ndEn = false;
    uint16_t ndNum = 1, srcNdStride = 0, dstNdStride = 0, originalNSize = 0;

    constexpr Nz2NdParams() {}
    constexpr Nz2NdParams(bool rowMajor, uint16_t matrices, uint16_t fromMatrix, uint16_t toMatrix, uint16_t columns)
        : nz2ndEn(rowMajor), ndNum(matrices), srcNdStride(fromMatrix), dstNdStride(toMatrix), originalNSize(columns)
    {
    }
    NPUSIM_FIELDS(Nz2NdParams, nz2ndEn, ndNum, srcNdStride, dstNdStride, originalNSize)
};

template <class T = int32_t>
struct FixpipeParams {
    uint16_t cburstNum = 1, burstLen = 1;
    uint32_t dstStride = 0;
    uint16_t srcStride = 0;
    QuantParams quantParams;
    bool reluEn = false;
    Nz2NdParams nz2ndParams;
    uint8_t unitFlag = 0;

    constexpr FixpipeParams() {}
    constexpr FixpipeParams(uint16_t count, uint16_t len, uint16_t fromGap, uint32_t toGap)
        : cburstNum(count), burstLen(len), dstStride(toGap), srcStride(fromGap)
    {
    }
    void NpusimPut() const
    {
        npusim::PutStruct("FixpipeParams:bursts, blocks, srcGap, dstGap, quantPre, deqScalar, reluEn, unitFlag, rows",
                          cburstNum, burstLen, srcStride, dstStride, quantParams.quantPre, quantParams.deqScalar,
                          reluEn, unitFlag, nz2ndParams);
    }
};

#define NPUSIM_FIXPIPE(Dst)                                                                             \
    template <class T, class U, const FixpipeConfig& config = CFG_ROW_MAJOR>                            \
    void Fixpipe(const Dst<T>& dst, const LocalTensor<U>& src, const FixpipeParamsV220& params)         \
    {                                                                                                   \
        npusim::Cube("fixpipe.fixpipe", dst, src, params, npusim::kCopy<config.format>);                \
    }                                                                                                   \
    template <class T, class U, const FixpipeConfig& config = CFG_ROW_MAJOR, class S = uint64_t,        \
              std::enable_if_t<std::is_same_v<PrimT<S>, uint64_t>, bool> = true>                        \
    void Fixpipe(const Dst<T>& dst, const LocalTensor<U>& src, const LocalTensor<S>& cbufWorkspace,     \
                 const FixpipeParamsV220& params)                                                       \
    {                                                                                                   \
        npusim::Cube("fixpipe.fixpipe", dst, src, params, npusim::kCopy<config.format>, cbufWorkspace); \
    }                                                                                                   \
    template <class T, class U, class S>                                                                \
    void Fixpipe(const Dst<T>& dst, const LocalTensor<U>& src, const FixpipeParams<S>& params)          \
    {                                                                                                   \
        npusim::Cube("ascendc.cube.fixpipe_bursts", dst, src, params);                                  \
    }                                                                                                   \
    template <class T, class U, class S, class V>                                                       \
    void Fixpipe(const Dst<T>& dst, const LocalTensor<U>& src, const LocalTensor<S>& cbufWorkspace,     \
                 const FixpipeParams<V>& params)                                                        \
    {                                                                                                   \
        npusim::Cube("ascendc.cube.fixpipe_bursts", dst, src, params, cbufWorkspace);                   \
    }                                                                                                   \
    template <class T, class U>                                                                         \
    void DataCopy(const Dst<T>& dst, const LocalTensor<U>& src, const DataCopyCO12DstParams& params)    \
    {                                                                                                   \
        npusim::Cube("fixpipe.copy_out", dst, src, params);                                             \
    }
NPUSIM_FIXPIPE(GlobalTensor)
NPUSIM_FIXPIPE(LocalTensor)
#undef NPUSIM_FIXPIPE

// No mode of the 910B reads a table for ReLU. A tensor outside Fixpipe's buffer only serves to pass `isUnitFlag`.
template <class T, bool setRelu = false>
void SetFixPipeConfig(const LocalTensor<T>& preData, bool isUnitFlag = false)
{
    if (!setRelu && preData.GetPosition() == static_cast<int32_t>(TPosition::C2PIPE2GM)) {
        npusim::Call("fixpipe.set_config", preData, isUnitFlag);
    } else {
        npusim::Call("fixpipe.set_config", nullptr, isUnitFlag);
    }
}

template <class T>
void SetFixPipeConfig(const LocalTensor<T>&, const LocalTensor<T>& quantPre, bool isUnitFlag = false)
{
    SetFixPipeConfig(quantPre, isUnitFlag);
}

inline void SetFixpipeNz2ndFlag(uint16_t ndNum, uint16_t srcNdStride, uint16_t dstNdStride)
{
    npusim::Call("fixpipe.set_nz2nd_flag", ndNum, srcNdStride, dstNdStride);
}

inline void SetFixpipePreQuantFlag(uint64_t config) { npusim::Call("fixpipe.set_pre_quant_flag", config); }

// clang-format off
template <class... A> void SetFixPipeClipRelu(A&&...) NPUSIM_UNSUPPORTED("the 910B lacks it");
template <class... A> void SetFixPipeAddr(A&&...) NPUSIM_UNSUPPORTED("the 910B lacks it");
// clang-format on

} // namespace AscendC
