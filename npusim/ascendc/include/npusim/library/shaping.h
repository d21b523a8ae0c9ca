// Functions that place or choose values: broadcasts, padding, transposes, progressions and masks.
#pragma once

#include "npusim/layouts.h"
#include "npusim/library/forms.h"
#include "npusim/transposes.h"

namespace AscendC {

struct PadParams {
    uint16_t leftPad = 0;
    uint16_t rightPad = 0;
    int32_t padValue = 0;

    constexpr PadParams() = default;
    constexpr PadParams(uint16_t left, uint16_t right, int32_t value) : leftPad(left), rightPad(right), padValue(value)
    {
    }
};

struct UnPadParams {
    uint16_t leftPad = 0;
    uint16_t rightPad = 0;

    constexpr UnPadParams() = default;
    constexpr UnPadParams(uint16_t left, uint16_t right) : leftPad(left), rightPad(right) {}
};

template <class T, class U>
struct TransDataParams {
    T srcLayout;
    U dstLayout;
};

struct SelectWithBytesMaskShapeInfo {
    uint32_t firstAxis = 0;
    uint32_t srcLastAxis = 0;
    uint32_t maskLastAxis = 0;
};

struct DropOutShapeInfo {
    uint32_t firstAxis = 0;
    uint32_t srcLastAxis = 0;
    uint32_t maskLastAxis = 0;
};
constexpr uint32_t DROPOUT_MODE_BYTE_MISALIGN = 1, DROPOUT_MODE_BYTE_ALIGN = 2;
constexpr uint32_t DROPOUT_MODE_BIT_ALIGN = 3, DROPOUT_MODE_BIT_MISALIGN = 4;

// clang-format off
// Some functions also go by an older name.
#define NPUSIM_BROADCAST(Name) \
    template <class T, int32_t dim, int32_t axis, bool isReuseSource = false> \
    void Name(npusim::Local<T> dst, npusim::Local<T> src, const uint32_t dstShape[dim], const uint32_t srcShape[dim], \
              npusim::Local<uint8_t> sharedTmpBuffer) { NPUSIM_REPEAT(npusim::Temp(sharedTmpBuffer)); } \
    template <class T, int32_t dim, int32_t axis, bool isReuseSource = false> \
    void Name(npusim::Local<T> dst, npusim::Local<T> src, const uint32_t dstShape[dim], const uint32_t srcShape[dim]) \
    { NPUSIM_REPEAT(nullptr); }
#define NPUSIM_REPEAT(temp) \
    static_assert((dim == 1 || dim == 2) && (axis == 0 || axis == 1), "the 910B broadcasts only in one or two dimensions"); \
    npusim::Vector("library.shaping.broadcast", dst, src, npusim::List{dstShape, dim}, npusim::List{srcShape, dim}, axis, temp)
NPUSIM_BROADCAST(Broadcast)
NPUSIM_BROADCAST(BroadCast)

NPUSIM_LIBRARY((template <class T> void Pad), (npusim::Local<T> dst, npusim::Local<T> src, const PadParams& params),
    (, const PadTiling& tiling),
    npusim::Vector("library.shaping.pad", dst, src, npusim::Tuple(params.leftPad, params.rightPad, params.padValue),
                   npusim::Tuple(tiling.srcHeight, tiling.srcWidth, tiling.srcOriWidth), temp))

NPUSIM_LIBRARY((template <class T> void UnPad), (npusim::Local<T> dst, npusim::Local<T> src, const UnPadParams& params),
    (, const UnPadTiling& tiling), (void)temp;
    npusim::Vector("library.shaping.unpad", dst, src, params.rightPad, npusim::Tuple(tiling.srcHeight, tiling.srcWidth)))

#define NPUSIM_TRANSPOSE(Name) \
    NPUSIM_LIBRARY((template <class T> void Name), (npusim::Local<T> dst, npusim::Local<T> src), \
        (, TransposeType transposeType, const ConfusionTransposeTiling& tiling), \
        npusim::Vector("library.reordering.transpose", dst, src, static_cast<int>(transposeType), \
                       npusim::Tuple(tiling.param0, tiling.param1, tiling.param2, tiling.param3, tiling.param4, \
                                     tiling.param5, tiling.param6, tiling.param7), temp))
NPUSIM_TRANSPOSE(Transpose)
NPUSIM_TRANSPOSE(ConfusionTranspose)

NPUSIM_LIBRARY((template <const TransDataConfig& config, class T, class U, class S> void TransData),
    (npusim::Local<T> dst, npusim::Local<T> src), (, const TransDataParams<U, S>& params),
    constexpr bool isInwards = config.srcFormat == DataFormat::NCDHW;
    constexpr DataFormat packed = isInwards ? config.dstFormat : config.srcFormat;
    static_assert((isInwards || config.dstFormat == DataFormat::NCDHW) &&
                  (packed == DataFormat::NDC1HWC0 || packed == DataFormat::FRACTAL_Z_3D),
                  "TransData goes only between NCDHW and either NDC1HWC0 or FRACTAL_Z_3D");
    const auto shape = Std::get<isInwards ? 0 : 1>(Std::make_tuple(params.srcLayout.GetShape(), params.dstLayout.GetShape()));
    npusim::Vector("library.reordering.trans_data", dst, src, isInwards, packed == DataFormat::FRACTAL_Z_3D,
                   npusim::Tuple(Std::get<0>(shape), Std::get<1>(shape), Std::get<2>(shape), Std::get<3>(shape), Std::get<4>(shape)),
                   temp))

#define NPUSIM_PROGRESSION(Name) \
    template <class T> \
    void Name(npusim::Local<T> dst, T firstValue, T diffValue, int32_t count) \
    { npusim::Vector("library.shaping.arange", dst, firstValue, diffValue, count); }
NPUSIM_PROGRESSION(Arange)
NPUSIM_PROGRESSION(ArithProgression)

#define NPUSIM_FILL_GLOBAL(Name) \
    template <class T> \
    void Name(const GlobalTensor<T>& dst, uint64_t size, T value) { npusim::Vector("library.shaping.init_global_memory", dst, size, value); }
NPUSIM_FILL_GLOBAL(Fill)
NPUSIM_FILL_GLOBAL(InitGlobalMemory)

#define NPUSIM_BY_BYTES(Name, First, Second) \
    template <class T, class U, bool isReuseMask = true> \
    void Name(npusim::Local<T> dst, First src0, Second src1, npusim::Local<U> mask, npusim::Local<uint8_t> sharedTmpBuffer, \
              const SelectWithBytesMaskShapeInfo& info) \
    { \
        npusim::Vector("library.bytemasks.select_with_bytes_mask", dst, src0, src1, mask, npusim::Temp(sharedTmpBuffer), \
                       npusim::Tuple(info.firstAxis, info.srcLastAxis, info.maskLastAxis), isReuseMask); \
    }
NPUSIM_BY_BYTES(Select, npusim::Local<T>, T)
NPUSIM_BY_BYTES(Select, T, npusim::Local<T>)
NPUSIM_BY_BYTES(SelectWithBytesMask, npusim::Local<T>, T)
NPUSIM_BY_BYTES(SelectWithBytesMask, T, npusim::Local<T>)

NPUSIM_LIBRARY((template <class T, bool isInitBitMode = false, uint32_t dropOutMode = 0> void DropOut),
    (npusim::Local<T> dst, npusim::Local<T> src, npusim::Local<uint8_t> mask), (, float keepProb, const DropOutShapeInfo& info),
    npusim::Vector("library.bytemasks.drop_out", dst, src, mask, temp, keepProb,
                   npusim::Tuple(info.firstAxis, info.srcLastAxis, info.maskLastAxis), dropOutMode))

template <class T>
void DropOutBitModeInit(npusim::Local<T> sharedTmpBuffer) { npusim::Vector("library.bytemasks.prepare_bit_mode", sharedTmpBuffer); }
inline void DropOutBitModeInit() { npusim::Vector("library.bytemasks.prepare_bit_mode", nullptr); }
// clang-format on

} // namespace AscendC
