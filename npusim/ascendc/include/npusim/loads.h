// Filling the cube unit's memories: LoadData, its registers, and Fill.
#pragma once

#include "npusim/load_params.h"
#include "npusim/tensors.h"

namespace AscendC {

template <class T>
void LoadData(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LoadData2DParams& loadDataParams)
{
    npusim::Cube("loads.load_2d", dst, src, loadDataParams);
}

template <class T>
void LoadData(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const LoadData2DParams& loadDataParams)
{
    npusim::Cube("loads.load_2d", dst, src, loadDataParams);
}

template <class T, const IsResetLoad3dConfig& config = IS_RESER_LOAD3D_DEFAULT_CONFIG, class U = PrimT<T>,
          std::enable_if_t<std::is_same_v<PrimT<T>, U>, bool> = true>
void LoadData(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LoadData3DParamsV2<U>& loadDataParams)
{
    npusim::Cube("windows.load_3d", dst, src, loadDataParams, npusim::kCopy<config.isSetFMatrix>,
                 npusim::kCopy<config.isSetPadding>);
}

template <const IsResetLoad3dConfig& config>
void LoadData(const LocalTensor<bfloat16_t>& dst, const LocalTensor<bfloat16_t>& src,
              const LoadData3DParamsV2<bfloat16_t>& loadDataParams)
{
    LoadData<bfloat16_t, config>(dst, src, loadDataParams);
}

template <class T>
void LoadData(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LoadData3DParamsV2Pro& loadDataParams)
{
    npusim::Cube("windows.load_3d", dst, src, loadDataParams);
}

template <class T>
void LoadDataWithTranspose(const LocalTensor<T>& dst, const LocalTensor<T>& src,
                           const LoadData2dTransposeParams& loadDataParams)
{
    npusim::Cube("loads.load_transposed", dst, src, loadDataParams);
}

template <class T = int8_t, class U = uint8_t,
          std::enable_if_t<std::is_same_v<PrimT<T>, int8_t> && std::is_same_v<PrimT<U>, uint8_t>, bool> = true>
void LoadDataWithSparse(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<U>& idx,
                        const LoadData2DParams& loadDataParam)
{
    npusim::Cube("sparse.load", dst, src, idx, loadDataParam);
}

template <class T, class U = PrimT<T>, std::enable_if_t<std::is_same_v<PrimT<T>, U>, bool> = true>
void Fill(const LocalTensor<T>& dst, const InitConstValueParams<U>& initConstValueParams)
{
    npusim::Cube("loads.init_const_value", dst, initConstValueParams);
}

template <class T, class U = PrimT<T>, std::enable_if_t<std::is_same_v<PrimT<T>, U>, bool> = true>
void InitConstValue(const LocalTensor<T>& dst, const InitConstValueParams<U>& initConstValueParams)
{
    Fill<T, U>(dst, initConstValueParams);
}

inline void SetFmatrix(uint16_t l1H, uint16_t l1W, const uint8_t padList[PAD_SIZE], const FmatrixMode& fmatrixMode)
{
    npusim::Call("windows.set_fmatrix", l1H, l1W, npusim::List{padList, PAD_SIZE},
                 fmatrixMode == FmatrixMode::FMATRIX_RIGHT);
}

inline void Load3DSetFMatrixCal(uint16_t l1H, uint16_t l1W, const uint8_t padList[PAD_SIZE])
{
    SetFmatrix(l1H, l1W, padList, FmatrixMode::FMATRIX_LEFT);
}

template <class T>
void SetLoadDataPaddingValue(const T padValue)
{
    npusim::Call("windows.set_padding_value", padValue, npusim::Type<T>{});
}

inline void SetLoadDataBoundary(uint32_t boundaryValue) { npusim::Call("windows.set_boundary", boundaryValue); }

inline void SetLoadDataRepeat(const LoadDataRepeatParam& repeatParams)
{
    npusim::Call("windows.set_repeat", repeatParams);
}

// clang-format off
template <class T, class S, class P, std::enable_if_t<std::is_same_v<P, LoadData2DParamsV2>, int> = 0> void LoadData(const LocalTensor<T>&, const S&, const P&) NPUSIM_UNSUPPORTED("the 910B lacks it with LoadData2DParamsV2");
template <class T, const IsResetLoad3dConfig& = IS_RESER_LOAD3D_DEFAULT_CONFIG, class U> void LoadData(const LocalTensor<T>&, const LocalTensor<T>&, const LoadData3DParamsV1<U>&) NPUSIM_UNSUPPORTED("the 910B lacks it with LoadData3DParamsV1");
template <class T, class P, std::enable_if_t<std::is_same_v<P, LoadData2dTransposeParamsV2>, int> = 0> void LoadDataWithTranspose(const LocalTensor<T>&, const LocalTensor<T>&, const P&) NPUSIM_UNSUPPORTED("the 910B lacks it with LoadData2dTransposeParamsV2");
template <class T, const IsResetLoad3dConfig& = IS_RESER_LOAD3D_DEFAULT_CONFIG, class... A> void LoadDataWithStride(const LocalTensor<T>&, A&&...) NPUSIM_UNSUPPORTED("the 910B lacks it");
template <class... A> void SetLoadDataRepeatWithStride(A&&...) NPUSIM_UNSUPPORTED("the 910B lacks it");
template <class... A> void LoadDataUnzip(A&&...) NPUSIM_UNSUPPORTED("the 910B lacks it");
template <class... A> void LoadUnzipIndex(A&&...) NPUSIM_UNSUPPORTED("the 910B lacks it");
template <class... A> void BroadCastVecToMM(A&&...) NPUSIM_UNSUPPORTED("the 910B lacks it");
template <class... A> void LoadImageToLocal(A&&...) NPUSIM_UNSUPPORTED("image preprocessing (AIPP) is not simulated");
template <class... A> void SetAippFunctions(A&&...) NPUSIM_UNSUPPORTED("image preprocessing (AIPP) is not simulated");
// clang-format on

} // namespace AscendC
