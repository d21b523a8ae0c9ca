// The parameter structs of the loads into L1, L0A and L0B.
#pragma once

#include "npusim/prelude.h"

namespace AscendC {

constexpr uint8_t PAD_SIZE = 4;
// Where the fields lie in the two words of LoadData3DParamsV2Pro.
constexpr uint64_t LOAD_M_EXTENSION = 16, LOAD_K_START_POSITION = 32, LOAD_M_START_POSITION = 48;
constexpr uint64_t LOAD_STRIDE_H = 8, LOAD_FILTER_W = 16, LOAD_FILTER_H = 24;
constexpr uint64_t LOAD_DILATION_FILTER_W = 32, LOAD_DILATION_FILTER_H = 40;

struct LoadData2DParams {
    uint16_t startIndex = 0, dstGap = 0, srcStride = 0;
    bool ifTranspose = false;
    uint8_t repeatTimes = 0, sid = 0, addrMode = 0;

    constexpr LoadData2DParams() {}
    constexpr LoadData2DParams(uint16_t start, uint8_t repeats, uint16_t stride, uint8_t id, uint16_t gap,
                               bool transpose, uint8_t backwards)
        : startIndex(start),
          dstGap(gap),
          srcStride(stride),
          ifTranspose(transpose),
          repeatTimes(repeats),
          sid(id),
          addrMode(backwards)
    {
    }
    NPUSIM_FIELDS(LoadData2DParams, startIndex, repeatTimes, srcStride, dstGap, ifTranspose, addrMode)
};
using LoadData2dParams = LoadData2DParams;

struct LoadData2dTransposeParams {
    uint16_t startIndex = 0;
    uint8_t repeatTimes = 0;
    uint16_t srcStride = 0, dstGap = 0, dstFracGap = 0;
    uint8_t addrMode = 0;

    constexpr LoadData2dTransposeParams() {}
    constexpr LoadData2dTransposeParams(uint16_t start, uint8_t repeats, uint16_t stride, uint16_t gap,
                                        uint16_t fractalGap, uint8_t backwards = 0)
        : startIndex(start),
          repeatTimes(repeats),
          srcStride(stride),
          dstGap(gap),
          dstFracGap(fractalGap),
          addrMode(backwards)
    {
    }
    NPUSIM_FIELDS(LoadData2dTransposeParams, startIndex, repeatTimes, srcStride, dstGap, dstFracGap, addrMode)
};

template <class T>
struct LoadData3DParamsV2 {
    uint8_t padList[PAD_SIZE] = {};
    uint16_t l1H = 0, l1W = 0, channelSize = 0, kExtension = 0, mExtension = 0, kStartPt = 0, mStartPt = 0;
    uint8_t strideW = 1, strideH = 1, filterW = 1, filterH = 1, dilationFilterW = 1, dilationFilterH = 1;
    bool enTranspose = false, enSmallK = false;
    T padValue = T();
    bool filterSizeW = false, filterSizeH = false, fMatrixCtrl = false;

    constexpr LoadData3DParamsV2() {}
    constexpr LoadData3DParamsV2(const uint8_t sides[PAD_SIZE], uint16_t height, uint16_t width, uint16_t channels,
                                 uint16_t k, uint16_t m, uint16_t kStart, uint16_t mStart, uint8_t stepW, uint8_t stepH,
                                 uint8_t tapsW, uint8_t tapsH, uint8_t dilationW, uint8_t dilationH, bool transpose,
                                 bool smallK, T padding, bool wider = false, bool taller = false, bool right = false)
        : padList{sides[0], sides[1], sides[2], sides[3]},
          l1H(height),
          l1W(width),
          channelSize(channels),
          kExtension(k),
          mExtension(m),
          kStartPt(kStart),
          mStartPt(mStart),
          strideW(stepW),
          strideH(stepH),
          filterW(tapsW),
          filterH(tapsH),
          dilationFilterW(dilationW),
          dilationFilterH(dilationH),
          enTranspose(transpose),
          enSmallK(smallK),
          padValue(padding),
          filterSizeW(wider),
          filterSizeH(taller),
          fMatrixCtrl(right)
    {
    }
    NPUSIM_FIELDS(LoadData3DParamsV2, padList, l1H, l1W, channelSize, kExtension, mExtension, kStartPt, mStartPt,
                  strideW, strideH, filterW, filterH, dilationFilterW, dilationFilterH, enTranspose, padValue,
                  filterSizeW, filterSizeH, fMatrixCtrl)
};

struct LoadData3DParamsV2Pro {
    uint16_t channelSize = 0;
    bool enTranspose = false, enSmallK = false, filterSizeW = false, filterSizeH = false, fMatrixCtrl = false;
    uint64_t extConfig = 0, filterConfig = 0x01'01'01'01'01'01;

    constexpr LoadData3DParamsV2Pro() {}
    constexpr LoadData3DParamsV2Pro(uint16_t channels, bool transpose, bool smallK, bool wider, bool taller, bool right,
                                    uint64_t window, uint64_t taps)
        : channelSize(channels),
          enTranspose(transpose),
          enSmallK(smallK),
          filterSizeW(wider),
          filterSizeH(taller),
          fMatrixCtrl(right),
          extConfig(window),
          filterConfig(taps)
    {
    }
    NPUSIM_FIELDS(LoadData3DParamsV2Pro, channelSize, enTranspose, filterSizeW, filterSizeH, fMatrixCtrl, extConfig,
                  filterConfig)
};

struct IsResetLoad3dConfig {
    bool isSetFMatrix, isSetPadding;

    constexpr IsResetLoad3dConfig(bool setsMap, bool setsPadding) : isSetFMatrix(setsMap), isSetPadding(setsPadding) {}
};
constexpr IsResetLoad3dConfig IS_RESER_LOAD3D_DEFAULT_CONFIG = {true, true};

enum class FmatrixMode : uint8_t { FMATRIX_LEFT, FMATRIX_RIGHT };

struct LoadDataRepeatParam {
    uint16_t repeatStride = 0;
    uint8_t repeatTime = 1, repeatMode = 0, reserved = 0;

    constexpr LoadDataRepeatParam() {}
    constexpr LoadDataRepeatParam(uint16_t stride, uint8_t repeats, uint8_t alongK)
        : repeatStride(stride), repeatTime(repeats), repeatMode(alongK)
    {
    }
    NPUSIM_FIELDS(LoadDataRepeatParam, repeatStride, repeatTime, repeatMode)
};

template <class T>
struct InitConstValueParams {
    uint16_t repeatTimes = 0, blockNum = 0, dstGap = 0;
    T initValue = T();

    constexpr InitConstValueParams() {}
    constexpr InitConstValueParams(uint16_t repeats, T value) : repeatTimes(repeats), initValue(value) {}
    constexpr InitConstValueParams(uint16_t repeats, uint16_t blocks, uint16_t gap, T value)
        : repeatTimes(repeats), blockNum(blocks), dstGap(gap), initValue(value)
    {
    }
    NPUSIM_FIELDS(InitConstValueParams, repeatTimes, blockNum, dstGap, initValue)
};

// No call that we have takes these, but portable code declares them.
struct LoadData2DParamsV2 {
    uint32_t mStartPosition = 0, kStartPosition = 0;
    uint16_t mStep = 0, kStep = 0;
    int32_t srcStride = 0;
    uint16_t dstStride = 0;
    bool ifTranspose = false;
    uint8_t sid = 0;
};

struct LoadData2dTransposeParamsV2 {
    uint16_t startIndex = 0;
    uint8_t repeatTimes = 0;
    uint16_t srcStride = 0, dstGap = 0, dstFracGap = 0, srcFracGap = 0;
    uint8_t addrMode = 0;
};

struct LoadData2DMxParams {
    uint16_t xStartPosition = 0, yStartPosition = 0;
    uint8_t xStep = 0, yStep = 0;
    uint16_t srcStride = 0, dstStride = 0;
};

template <class T>
struct LoadData3DParamsV1 {
    uint8_t padList[PAD_SIZE] = {};
    uint8_t strideW = 0, strideH = 0, filterW = 0, filterH = 0, dilationFilterW = 0, dilationFilterH = 0;
    uint8_t jumpStride = 0, repeatMode = 0, repeatTime = 0, cSize = 0;
    T padValue = T();
    uint8_t fetchFilterW = 0, fetchFilterH = 0;
    uint16_t l1H = 0, l1W = 0, c1Index = 0;
    int16_t leftTopW = 0, leftTopH = 0;
};

struct LoadDataRepeatParamWithStride {};

struct LoadImageToLocalParams {
    uint16_t horizSize = 0, vertSize = 0, horizStartPos = 0, vertStartPos = 0, srcHorizSize = 0;
    uint8_t topPadSize = 0, botPadSize = 0;
    uint16_t leftPadSize = 0, rightPadSize = 0;
    uint8_t sid = 0;
};

} // namespace AscendC
