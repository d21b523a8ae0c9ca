// Tilings that are fixed when a kernel is compiled. Programs read them as constants, so the lowering cannot make them.
#pragma once

#include "npusim/matmul/types.h"

namespace AscendC {

// Like the host's tiler, it keeps to the vendor's rules and makes its own choices.
template <class A_TYPE, class B_TYPE, class C_TYPE, class BIAS_TYPE>
constexpr MatmulApiStaticTiling GetMatmulApiTiling(const MatmulConfig& mmCFG, int32_t l1Size = Impl::L1_SIZE)
{
    MatmulApiStaticTiling t;
    t.cfg = mmCFG;
    if (mmCFG.basicM == 0 || mmCFG.basicN == 0 || mmCFG.basicK == 0) {
        return t;
    }
    t.baseM = static_cast<int32_t>(mmCFG.basicM);
    t.baseN = static_cast<int32_t>(mmCFG.basicN);
    t.baseK = static_cast<int32_t>(mmCFG.basicK);
    t.isBias = mmCFG.enableSetBias;
    const int64_t c0 = AuxGetC0Size<typename A_TYPE::T>(), row = CeilAlign<int64_t>(t.baseK, c0) * DEFAULT_C0_SIZE / c0;
    t.dbL0A = 2 * t.baseM * row <= TOTAL_L0A_SIZE ? 2 : 1;
    t.dbL0B = 2 * t.baseN * row <= TOTAL_L0B_SIZE ? 2 : 1;
    if (mmCFG.singleCoreM == 0 || mmCFG.singleCoreN == 0 || mmCFG.singleCoreK == 0) {
        return t;
    }
    t.M = t.singleCoreM = static_cast<int32_t>(mmCFG.singleCoreM);
    t.N = t.singleCoreN = static_cast<int32_t>(mmCFG.singleCoreN);
    t.Ka = t.Kb = t.singleCoreK = static_cast<int32_t>(mmCFG.singleCoreK);

    const int64_t a = PhyPosIsL1(A_TYPE::pos) ? 0 : CeilAlign<int64_t>(t.baseM, c0) * row;
    const int64_t b = PhyPosIsL1(B_TYPE::pos) ? 0 : CeilAlign<int64_t>(t.baseN, c0) * row;
    const bool scales = sizeof(typename C_TYPE::T) < (npusim::kIsFloat<typename A_TYPE::T> ? 2 : 4);
    const int64_t rows = t.baseN * (4 * t.isBias + 8 * scales), room = l1Size - rows;
    t.stepM = Ceil(t.M, t.baseM);
    t.stepN = Ceil(t.N, t.baseN);
    int32_t stepK = Ceil(t.Ka, t.baseK), buffers = 1;
    if ((a * t.stepM + b * t.stepN) * stepK > room) {
        const bool pairs = mmCFG.scheduleType == ScheduleType::OUTER_PRODUCT;
        t.stepM = 1 + (pairs && mmCFG.iterateOrder == IterateOrder::ORDER_N);
        t.stepN = 1 + (pairs && mmCFG.iterateOrder == IterateOrder::ORDER_M);
        const int64_t fitting = room / (a * t.stepM + b * t.stepN);
        buffers = fitting > 1 ? 2 : 1;
        if (stepK * buffers > fitting) {
            for (stepK = 1; 2 * stepK * buffers <= fitting;) {
                stepK *= 2;
            }
        }
    }
    t.stepKa = t.stepKb = stepK;
    t.depthA1 = t.stepM * stepK * buffers;
    t.depthB1 = t.stepN * stepK * buffers;
    t.dbL0C = 1;
    t.iterateOrder = t.transLength = t.shareMode = t.shareUbSize = 0;
    t.shareL1Size = static_cast<int32_t>(a * t.depthA1 + b * t.depthB1 + rows);
    t.shareL0CSize = 4 * t.baseM * t.baseN;
    return t;
}

// The shapes are tuples of constants: M, N and K, and perhaps the K of B.
template <class A_TYPE, class B_TYPE, class C_TYPE, class BIAS_TYPE, class SingleShape, class L1Shape, class BaseShape>
constexpr MatmulApiStaticTiling GetMatmulApiTiling(const MatmulConfig& mmCFG, int32_t l1Size = Impl::L1_SIZE)
{
#define NPUSIM_SIDE(Shape, axis) static_cast<int32_t>(Std::tuple_element<axis, Shape>::type::value)
    if constexpr (NPUSIM_SIDE(L1Shape, 0) == 0 || NPUSIM_SIDE(L1Shape, 1) == 0 || NPUSIM_SIDE(L1Shape, 2) == 0) {
        return GetMatmulApiTiling<A_TYPE, B_TYPE, C_TYPE, BIAS_TYPE>(mmCFG, l1Size);
    } else {
        MatmulConfig sized = mmCFG;
        MatmulShapeParams{NPUSIM_SIDE(SingleShape, 0), NPUSIM_SIDE(SingleShape, 1), NPUSIM_SIDE(SingleShape, 2),
                          NPUSIM_SIDE(BaseShape, 0),   NPUSIM_SIDE(BaseShape, 1),   NPUSIM_SIDE(BaseShape, 2)}
            .NpusimApply(sized);
        MatmulApiStaticTiling t = GetMatmulApiTiling<A_TYPE, B_TYPE, C_TYPE, BIAS_TYPE>(sized, l1Size);
        t.cfg = mmCFG;
        t.Kb = NPUSIM_SIDE(SingleShape, Std::tuple_size_v<SingleShape> - 1);
        t.stepM = Ceil(NPUSIM_SIDE(L1Shape, 0), t.baseM);
        t.stepN = Ceil(NPUSIM_SIDE(L1Shape, 1), t.baseN);
        t.stepKa = Ceil(NPUSIM_SIDE(L1Shape, 2), t.baseK);
        t.stepKb = Ceil(NPUSIM_SIDE(L1Shape, Std::tuple_size_v<L1Shape> - 1), t.baseK);
        t.depthA1 = 2 * t.stepM * t.stepKa;
        t.depthB1 = 2 * t.stepN * t.stepKb;
        t.shareL1Size = (t.depthA1 * t.baseM + t.depthB1 * t.baseN) * t.baseK * GetBitSize<typename A_TYPE::T>() / 8 +
                        4 * t.baseN * t.isBias;
        return t;
    }
#undef NPUSIM_SIDE
}

} // namespace AscendC
