// The cube unit's product, and its modes.
#pragma once

#include "npusim/tensors.h"

namespace AscendC {

struct MmadParams {
    uint16_t m = 0, n = 0, k = 0;
    bool isBias = false;
    int32_t fmOffset = 0;
    bool enSsparse = false, enWinogradA = false, enWinogradB = false;
    uint8_t unitFlag = 0;
    bool kDirectionAlign = false, cmatrixSource = false, cmatrixInitVal = true;

    constexpr MmadParams() {}
    constexpr MmadParams(uint16_t rows, uint16_t columns, uint16_t terms, bool accumulates, int32_t offset, bool sparse,
                         bool winogradA, bool winogradB)
        : m(rows),
          n(columns),
          k(terms),
          isBias(accumulates),
          fmOffset(offset),
          enSsparse(sparse),
          enWinogradA(winogradA),
          enWinogradB(winogradB)
    {
    }
    constexpr MmadParams(uint16_t rows, uint16_t columns, uint16_t terms, uint8_t flag, bool fromBias, bool fromZero)
        : m(rows), n(columns), k(terms), unitFlag(flag), cmatrixSource(fromBias), cmatrixInitVal(fromZero)
    {
    }
    NPUSIM_FIELDS(MmadParams, m, n, k, isBias, unitFlag, kDirectionAlign, cmatrixSource, cmatrixInitVal)
};

template <class T, class U, class S>
void Mmad(const LocalTensor<T>& dst, const LocalTensor<U>& fm, const LocalTensor<S>& filter,
          const MmadParams& mmadParams)
{
    npusim::Cube("mmad.mmad", dst, fm, filter, mmadParams);
}

template <class T, class U, class S, class V>
void Mmad(const LocalTensor<T>& dst, const LocalTensor<U>& fm, const LocalTensor<S>& filter, const LocalTensor<V>& bias,
          const MmadParams& mmadParams)
{
    npusim::Cube("mmad.mmad", dst, fm, filter, mmadParams, bias);
}

template <class T = int32_t, class U = int8_t,
          std::enable_if_t<std::is_same_v<PrimT<T>, int32_t> && std::is_same_v<PrimT<U>, int8_t>, bool> = true>
void MmadWithSparse(const LocalTensor<T>& dst, const LocalTensor<U>& fm, const LocalTensor<U>& filter,
                    const MmadParams& mmadParams)
{
    npusim::Cube("sparse.mmad", dst, fm, filter, mmadParams);
}

enum class HF32Mode { ENABLE, DISABLE };
enum class HF32TransMode { NEAREST_ZERO, NEAREST_EVEN };

inline void SetHF32Mode(bool hf32Mode) { npusim::Call("mmad.set_hf32_mode", hf32Mode); }
inline void SetHF32Mode(HF32Mode mode) { SetHF32Mode(mode == HF32Mode::ENABLE); }
inline void SetHF32TransMode(bool hf32TransMode) { npusim::Call("mmad.set_hf32_trans_mode", hf32TransMode); }
inline void SetHF32TransMode(HF32TransMode mode) { SetHF32TransMode(mode == HF32TransMode::NEAREST_ZERO); }

// Whether the unit walks M or N first changes no value.
inline void SetMMLayoutTransform(bool) {}
inline void SetMMRowMajor() {}
inline void SetMMColumnMajor() {}

// clang-format off
template <class... A> void MmadMx(A&&...) NPUSIM_UNSUPPORTED("the 910B lacks it");
// clang-format on

} // namespace AscendC
