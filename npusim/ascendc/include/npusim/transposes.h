// Transposing inside UB.
#pragma once

#include "npusim/vector.h"

namespace AscendC {

NPUSIM_ENUM(TransposeType, uint8_t, TRANSPOSE_TYPE_NONE, TRANSPOSE_NZ2ND_0213, TRANSPOSE_NZ2NZ_0213,
            TRANSPOSE_NZ2NZ_012_WITH_N, TRANSPOSE_NZ2ND_012_WITH_N, TRANSPOSE_NZ2ND_012_WITHOUT_N,
            TRANSPOSE_NZ2NZ_012_WITHOUT_N, TRANSPOSE_ND2ND_ONLY, TRANSPOSE_ND_UB_GM, TRANSPOSE_GRAD_ND_UB_GM,
            TRANSPOSE_ND2ND_B16, TRANSPOSE_NCHW2NHWC, TRANSPOSE_NHWC2NCHW)

struct TransposeParamsExt {
    uint16_t nSize = 0, cSize = 0, hSize = 0, wSize = 0;
    TransposeType transposeType = TransposeType::TRANSPOSE_ND2ND_B16;

    constexpr TransposeParamsExt() = default;
    constexpr TransposeParamsExt(uint16_t n, uint16_t c, uint16_t h, uint16_t w, TransposeType type)
        : nSize(n), cSize(c), hSize(h), wSize(w), transposeType(type)
    {
    }
    NPUSIM_FIELDS(TransposeParamsExt, nSize, cSize, hSize, wSize, transposeType)
};

template <class T>
void Transpose(const LocalTensor<T>& dst, const LocalTensor<T>& src)
{
    npusim::Vector("ascendc.vector.transpose", dst, src);
}

template <class T>
void Transpose(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint8_t>& sharedTmpBuffer,
               const TransposeParamsExt& transposeParams)
{
    npusim::Vector("ascendc.vector.transpose", dst, src, sharedTmpBuffer, transposeParams);
}

struct TransDataTo5HDParams {
    bool dstHighHalf = false, srcHighHalf = false;
    uint8_t repeatTimes = 1;
    uint16_t dstRepStride = 0, srcRepStride = 0;

    constexpr TransDataTo5HDParams() = default;
    constexpr TransDataTo5HDParams(bool dstHigh, bool srcHigh, uint8_t repeats, uint16_t dstRep, uint16_t srcRep)
        : dstHighHalf(dstHigh), srcHighHalf(srcHigh), repeatTimes(repeats), dstRepStride(dstRep), srcRepStride(srcRep)
    {
    }
    NPUSIM_FIELDS(TransDataTo5HDParams, dstHighHalf, srcHighHalf, repeatTimes, dstRepStride, srcRepStride)
};

template <class T>
void TransDataTo5HD(const LocalTensor<T> (&dstList)[NCHW_CONV_ADDR_LIST_SIZE],
                    const LocalTensor<T> (&srcList)[NCHW_CONV_ADDR_LIST_SIZE],
                    const TransDataTo5HDParams& nchwconvParams)
{
    npusim::Vector("transposes.trans_data_to_5hd", dstList, srcList, nchwconvParams, npusim::Type<PrimT<T>>{});
}

template <class T>
void TransDataTo5HD(const uint64_t dstList[], const uint64_t srcList[], const TransDataTo5HDParams& nchwconvParams)
{
    npusim::Vector("transposes.trans_data_to_5hd", npusim::List{dstList, NCHW_CONV_ADDR_LIST_SIZE},
                   npusim::List{srcList, NCHW_CONV_ADDR_LIST_SIZE}, nchwconvParams, npusim::Type<PrimT<T>>{});
}

template <class T>
void TransDataTo5HD(const LocalTensor<uint64_t>& dst, const LocalTensor<uint64_t>& src,
                    const TransDataTo5HDParams& nchwconvParams)
{
    npusim::Vector("transposes.trans_data_to_5hd", dst, src, nchwconvParams, npusim::Type<PrimT<T>>{});
}

} // namespace AscendC
