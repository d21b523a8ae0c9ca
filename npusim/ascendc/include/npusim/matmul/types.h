// The other template arguments of a Matmul, and the helpers that programs take from the vendor's Matmul headers.
#pragma once

#include "npusim/matmul/configs.h"

namespace AscendC {

template <TPosition POSITION, CubeFormat FORMAT, class TYPE, bool ISTRANS = false, LayoutMode LAYOUT = LayoutMode::NONE,
          bool IBSHARE = false, TPosition SRCPOS = TPosition::GM>
struct MatmulType {
    using T = TYPE;
    static constexpr TPosition pos = POSITION, srcPos = SRCPOS;
    static constexpr CubeFormat format = FORMAT;
    static constexpr LayoutMode layout = LAYOUT;
    static constexpr bool isTrans = ISTRANS, ibShare = IBSHARE, kNpusimSparse = false;
};

template <TPosition POSITION, TPosition INDEX_POSITION, CubeFormat FORMAT, class TYPE, bool ISTRANS = false,
          LayoutMode LAYOUT = LayoutMode::NONE, bool IBSHARE = false>
struct SparseMatmulType : MatmulType<POSITION, FORMAT, TYPE, ISTRANS, LAYOUT, IBSHARE> {
    static constexpr TPosition indexPosition = INDEX_POSITION;
    static constexpr bool kNpusimSparse = true;
};

template <TPosition, TPosition, CubeFormat, class, auto...>
struct NPUSIM_UNSUPPORTED("the 910B has no MX formats") MatmulTypeWithScale;

template <class T>
struct GetMmDstType {
    using Type = std::conditional_t<npusim::kIsFloat<T>, float, int32_t>;
};

struct DataCopyOutParams {
    uint8_t quantMode = 0;
    uint16_t cBurstNum = 0, burstLen = 0, srcStride = 0;
    uint32_t dstStride = 0;
    uint16_t oriNSize = 0;
    bool enUnitFlag = false;
    uint64_t quantScalar = 0;
    int curM = 0, curN = 0;
    uint64_t cbufWorkspaceAddr = 0;
};

template <void (*DataCopyOut)(const void*, const LocalTensor<int8_t>&, const void*, uint64_t, uint64_t) = nullptr,
          void (*CopyA1)(const LocalTensor<int8_t>&, const void*, int, int, int, int, uint64_t, uint64_t) = nullptr,
          void (*CopyB1)(const LocalTensor<int8_t>&, const void*, int, int, int, int, uint64_t, uint64_t) = nullptr>
struct MatmulCallBackFunc {
    static constexpr auto DataCopyOutPtr = DataCopyOut;
    static constexpr auto CopyA1Ptr = CopyA1;
    static constexpr auto CopyB1Ptr = CopyB1;
};

namespace Impl {

constexpr int32_t QUEUE_DEPTH = 1, DB_FACTOR = 2, DB_ON = 2, DB_OFF = 1, L1_SIZE = ASC_L1_SIZE;

} // namespace Impl

constexpr bool PhyPosIsGM(TPosition pos) { return GetPhyType(pos) == Hardware::GM; }
constexpr bool PhyPosIsUB(TPosition pos) { return GetPhyType(pos) == Hardware::UB; }
constexpr bool PhyPosIsL1(TPosition pos) { return GetPhyType(pos) == Hardware::L1; }
constexpr bool PhyPosIsL0C(TPosition pos) { return GetPhyType(pos) == Hardware::L0C; }

template <class T>
constexpr int32_t GetBitSize()
{
    return npusim::kBits<T>;
}
template <class T>
constexpr int32_t AuxGetC0Size()
{
    return DEFAULT_C0_SIZE * 8 / GetBitSize<T>();
}
template <class T>
constexpr T Ceil(T num1, T num2)
{
    return num2 == 0 ? 0 : (num1 + num2 - 1) / num2;
}
template <class T>
constexpr T CeilAlign(T num1, T num2)
{
    return Ceil<T>(num1, num2) * num2;
}
template <class T>
constexpr T Align(T num1, T num2)
{
    return CeilAlign<T>(num1, num2);
}
template <class T>
constexpr T AlignDown(T num1, T num2)
{
    return num2 == 0 ? 0 : num1 / num2 * num2;
}
constexpr uint16_t CeilDiv(uint16_t num1, uint16_t num2) { return static_cast<uint16_t>(Ceil<int>(num1, num2)); }
constexpr uint32_t CeilAlign(uint32_t num1, uint32_t num2) { return CeilAlign<uint32_t>(num1, num2); }

} // namespace AscendC
