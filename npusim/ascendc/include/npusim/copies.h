// DataCopy and DataCopyPad. The copies out of L0C are in fixpipe.h.
#pragma once

#include "npusim/copy_params.h"
#include "npusim/tensors.h"

namespace AscendC {

#define NPUSIM_DATA_COPY(Dst, Src)                                                                                   \
    template <class T>                                                                                               \
    void DataCopy(const Dst<T>& dst, const Src<T>& src, uint32_t count)                                              \
    {                                                                                                                \
        npusim::Call("copies.copy_count", dst, src, count);                                                          \
    }                                                                                                                \
    template <class T>                                                                                               \
    void DataCopy(const Dst<T>& dst, const Src<T>& src, const DataCopyParams& repeatParams)                          \
    {                                                                                                                \
        npusim::Call("copies.copy_blocks", dst, src, repeatParams);                                                  \
    }                                                                                                                \
    template <class T>                                                                                               \
    void DataCopy(const Dst<T>& dst, const Src<T>& src, const DataCopyParams& params, const DataCopyEnhancedParams&) \
    {                                                                                                                \
        npusim::Call("copies.copy_enhanced", dst, src, params);                                                      \
    }
NPUSIM_DATA_COPY(LocalTensor, GlobalTensor)
NPUSIM_DATA_COPY(GlobalTensor, LocalTensor)
NPUSIM_DATA_COPY(LocalTensor, LocalTensor)
#undef NPUSIM_DATA_COPY

// A bias may change its type on the way.
template <class T, class U>
void DataCopy(const LocalTensor<T>& dst, const LocalTensor<U>& src, const DataCopyParams& repeatParams)
{
    npusim::Call("copies.copy_blocks", dst, src, repeatParams);
}

template <class T, class U>
void DataCopy(const LocalTensor<T>& dst, const LocalTensor<U>& src, const DataCopyParams& params,
              const DataCopyEnhancedParams&)
{
    npusim::Call("copies.copy_enhanced", dst, src, params);
}

template <class T>
void DataCopy(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const Nd2NzParams& params)
{
    npusim::Call("copies.copy_nd2nz", dst, src, params);
}

template <class T>
void DataCopy(const GlobalTensor<T>& dst, const LocalTensor<T>& src, const Nz2NdParamsFull& params)
{
    npusim::Call("copies.copy_nz2nd", dst, src, params);
}

#define NPUSIM_SLICE_COPY(Dst, Src)                                                                        \
    template <class T>                                                                                     \
    void DataCopy(const Dst<T>& dst, const Src<T>& src, const SliceInfo dstSliceInfo[],                    \
                  const SliceInfo srcSliceInfo[], uint32_t dimValue = 1)                                   \
    {                                                                                                      \
        const size_t given = dimValue <= K_MAX_DIM ? dimValue : 0;                                         \
        npusim::Call("slices.copy_slices", dst, src, npusim::List{dstSliceInfo, given},                    \
                     npusim::List{srcSliceInfo, given}, dimValue, dst.GetShapeInfo(), src.GetShapeInfo()); \
    }
NPUSIM_SLICE_COPY(LocalTensor, GlobalTensor)
NPUSIM_SLICE_COPY(GlobalTensor, LocalTensor)
#undef NPUSIM_SLICE_COPY

template <class T>
void DataCopyPad(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const DataCopyParams& dataCopyParams,
                 const DataCopyPadParams& padParams)
{
    npusim::Call("copies.copy_pad", dst, src, dataCopyParams, padParams);
}

template <class T>
void DataCopyPad(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const DataCopyExtParams& dataCopyParams,
                 const DataCopyPadExtParams<T>& padParams)
{
    npusim::Call("copies.copy_pad", dst, src, dataCopyParams, padParams);
}

// For tensors of a TensorTrait.
template <class T, class U, std::enable_if_t<std::is_same_v<PrimT<T>, U> && !std::is_same_v<T, U>, bool> = true>
void DataCopyPad(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const DataCopyExtParams& dataCopyParams,
                 const DataCopyPadExtParams<U>& padParams)
{
    npusim::Call("copies.copy_pad", dst, src, dataCopyParams, padParams);
}

template <class T>
void DataCopyPad(const GlobalTensor<T>& dst, const LocalTensor<T>& src, const DataCopyParams& dataCopyParams)
{
    npusim::Call("copies.copy_pad", dst, src, dataCopyParams);
}

template <class T>
void DataCopyPad(const GlobalTensor<T>& dst, const LocalTensor<T>& src, const DataCopyExtParams& dataCopyParams)
{
    npusim::Call("copies.copy_pad", dst, src, dataCopyParams);
}

template <class T, TPosition pos = TPosition::MAX>
void SetPadValue(T paddingValue)
{
    npusim::Call("copies.set_pad_value", paddingValue, npusim::Type<T>{});
}

// clang-format off
template <class T> void DataCopy(const LocalTensor<T>&, const LocalTensor<T>&, const Nd2NzParams&) NPUSIM_UNSUPPORTED("a copy from UB to L1 is a message to the Matmul server");
template <class T> void DataCopyPad(const LocalTensor<T>&, const LocalTensor<T>&, const DataCopyParams&, const Nd2NzParams&) NPUSIM_UNSUPPORTED("a copy from UB to L1 is a message to the Matmul server");
template <class T> void DataCopyPad(const LocalTensor<T>&, const LocalTensor<T>&, const DataCopyExtParams&, const Nd2NzParams&) NPUSIM_UNSUPPORTED("a copy from UB to L1 is a message to the Matmul server");
template <class T, uint8_t subBlockId = 0, class... A> void DataCopyL1ToUB(const LocalTensor<T>&, A&&...) NPUSIM_UNSUPPORTED("the 910B lacks it");
template <class... A> void NdDmaDci(A&&...) NPUSIM_UNSUPPORTED("the 910B lacks it");
template <class... A> void SetLoopModePara(A&&...) NPUSIM_UNSUPPORTED("the 910B lacks it");
template <class... A> void ResetLoopModePara(A&&...) NPUSIM_UNSUPPORTED("the 910B lacks it");
// clang-format on

} // namespace AscendC
