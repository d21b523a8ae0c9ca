// The host's tilers. They only gather what they are told; npusim/ascendc/host/matmul.py makes the tiling.
#pragma once

// Programs count on getting these from here.
#include <iostream>
#include <map>
#include <string>
#include <vector>

#include "kernel_tiling/kernel_tiling.h"
#include "tiling/platform/platform_ascendc.h"

namespace matmul_tiling {

constexpr int32_t UINT8_BYTES = 1, INT8_BYTES = 1, FP32_BYTES = 4, FP16_BYTES = 2;
constexpr int32_t C0_SIZE = 16, C0_BYTE_SIZE = 32, BITS_PER_BYTE = 8;

// clang-format off
enum class DataType : int32_t {
    DT_FLOAT, DT_FLOAT16, DT_INT8, DT_INT32, DT_UINT8, DT_INT16 = 6, DT_UINT16, DT_UINT32, DT_INT64, DT_UINT64,
    DT_DOUBLE, DT_BOOL, DT_STRING, DT_DUAL_SUB_INT8, DT_DUAL_SUB_UINT8, DT_COMPLEX64, DT_COMPLEX128, DT_QINT8,
    DT_QINT16, DT_QINT32, DT_QUINT8, DT_QUINT16, DT_RESOURCE, DT_STRING_REF, DT_DUAL, DT_VARIANT, DT_BF16, DT_UNDEFINED,
    DT_INT4, DT_UINT1, DT_INT2, DT_UINT2, DT_BFLOAT16, DT_HIFLOAT8, DT_FLOAT8_E4M3FN, DT_FLOAT8_E5M2, DT_FLOAT4_E2M1,
    DT_FLOAT8_E8M0, DT_FLOAT4_E1M2, DT_MAX
};
enum class TPosition : int32_t {
    GM, A1, A2, B1, B2, C1, C2, CO1, CO2, VECIN, VECOUT, VECCALC, LCM = VECCALC, SPM, SHM = SPM, TSCM, MAX
};
// clang-format on
enum class CubeFormat : int32_t { ND, NZ, ZN, ZZ, NN, ND_ALIGN, SCALAR, VECTOR, ROW_MAJOR = ND, COLUMN_MAJOR = 8 };
enum class MatrixTraverse : int32_t { NOSET, FIRSTM, FIRSTN };
enum class MatrixMadType : int32_t { NORMAL, HF32, MXMODE };
enum class DequantType : int32_t { SCALAR, TENSOR };
enum class ScheduleType : int32_t { INNER_PRODUCT, OUTER_PRODUCT, N_BUFFER_33 };

struct SysTilingTempBufSize {
    int32_t ubSize = 0, l1Size = 0, l0cSize = 0;
};

struct PlatformInfo {
    platform_ascendc::SocVersion socVersion = platform_ascendc::SocVersion::ASCEND910B;
    uint64_t l1Size = 0, l0CSize = 0, ubSize = 0, l0ASize = 0, l0BSize = 0;
};

struct MatmulConfigParams {
    int32_t mmConfigType;
    bool enableL1CacheUB;
    ScheduleType scheduleType;
    MatrixTraverse traverse;
    bool enVecND2NZ;

    MatmulConfigParams(int32_t mmConfigTypeIn = 1, bool enableL1CacheUBIn = false,
                       ScheduleType scheduleTypeIn = ScheduleType::INNER_PRODUCT,
                       MatrixTraverse traverseIn = MatrixTraverse::NOSET, bool enVecND2NZIn = false)
        : mmConfigType(mmConfigTypeIn),
          enableL1CacheUB(enableL1CacheUBIn),
          scheduleType(scheduleTypeIn),
          traverse(traverseIn),
          enVecND2NZ(enVecND2NZIn)
    {
    }
};

class MatmulApiTilingBase {
public:
    MatmulApiTilingBase() = default;
    explicit MatmulApiTilingBase(const platform_ascendc::PlatformAscendC&) {}
    explicit MatmulApiTilingBase(const PlatformInfo& platform)
    {
        Tell("set_memories", platform.l1Size, platform.l0CSize, platform.l0ASize, platform.l0BSize);
    }
    virtual ~MatmulApiTilingBase() = default;

    int32_t SetAType(TPosition pos, CubeFormat, DataType dataType, bool = false)
    {
        return Tell("set_type", 0, pos, dataType);
    }
    int32_t SetBType(TPosition pos, CubeFormat, DataType dataType, bool = false)
    {
        return Tell("set_type", 1, pos, dataType);
    }
    int32_t SetCType(TPosition pos, CubeFormat, DataType dataType) { return Tell("set_type", 2, pos, dataType); }
    int32_t SetBiasType(TPosition, CubeFormat, DataType) { return 0; } // there is room for one of any type
    int32_t EnableBias(bool isBiasIn = false) { return Tell("enable_bias", isBiasIn); }
    int32_t SetBias(bool isBiasIn = false) { return EnableBias(isBiasIn); }
    int32_t SetDequantType(DequantType dequantType) { return Tell("set_scales", dequantType == DequantType::TENSOR); }
    int32_t SetSparse(bool isSparseIn = false) { return Tell("set_sparse", isSparseIn); }
    int32_t SetMadType(MatrixMadType madType) { return Tell("set_mad_type", madType == MatrixMadType::MXMODE); }
    int32_t SetDoubleBuffer(bool, bool, bool, bool, bool = true, bool = true) { return 0; } // as the vendor's

    int32_t SetShape(int32_t m, int32_t n, int32_t k) { return Tell("set_shape", m, n, k); }
    int32_t SetOrgShape(int32_t orgMIn, int32_t orgNIn, int32_t orgKIn)
    {
        return SetOrgShape(orgMIn, orgNIn, orgKIn, orgKIn);
    }
    int32_t SetOrgShape(int32_t orgMIn, int32_t orgNIn, int32_t orgKaIn, int32_t orgKbIn)
    {
        return Tell("set_org_shape", orgMIn, orgNIn, orgKaIn, orgKbIn);
    }
    int32_t SetALayout(int32_t b, int32_t s, int32_t n, int32_t g, int32_t d)
    {
        return Tell("set_layout", 0, b, s, n, g, d);
    }
    int32_t SetBLayout(int32_t b, int32_t s, int32_t n, int32_t g, int32_t d)
    {
        return Tell("set_layout", 1, b, s, n, g, d);
    }
    int32_t SetCLayout(int32_t b, int32_t s, int32_t n, int32_t g, int32_t d)
    {
        return Tell("set_layout", 2, b, s, n, g, d);
    }
    int32_t SetBatchInfoForNormal(int32_t batchA, int32_t batchB, int32_t m, int32_t n, int32_t k)
    {
        return Tell("set_plain_batch", batchA, batchB, m, n, k);
    }
    int32_t SetBatchNum(int32_t batch) { return Tell("set_batch_num", batch); }

    int32_t SetFixSplit(int32_t baseMIn = -1, int32_t baseNIn = -1, int32_t baseKIn = -1)
    {
        return Tell("set_fix_split", baseMIn, baseNIn, baseKIn);
    }
    int32_t SetSplitRange(int32_t maxBaseM = -1, int32_t maxBaseN = -1, int32_t maxBaseK = -1, int32_t minBaseM = -1,
                          int32_t minBaseN = -1, int32_t minBaseK = -1)
    {
        return Tell("set_split_range", maxBaseM, maxBaseN, maxBaseK, minBaseM, minBaseN, minBaseK);
    }
    int32_t SetBufferSpace(int32_t l1Size = -1, int32_t l0CSize = -1, int32_t ubSize = -1, int32_t btSize = -1)
    {
        return Tell("set_buffer_space", l1Size, l0CSize, ubSize, btSize);
    }
    int32_t SetTraverse(MatrixTraverse traverse) { return Tell("set_order", traverse == MatrixTraverse::FIRSTN); }
    void SetMatmulConfigParams(const MatmulConfigParams& configParams)
    {
        Tell("set_schedule", configParams.mmConfigType, configParams.scheduleType);
        SetTraverse(configParams.traverse);
    }
    void SetMatmulConfigParams(int32_t mmConfigTypeIn = 1, bool enableL1CacheUBIn = false,
                               ScheduleType scheduleTypeIn = ScheduleType::INNER_PRODUCT,
                               MatrixTraverse traverseIn = MatrixTraverse::NOSET, bool enVecND2NZIn = false)
    {
        SetMatmulConfigParams({mmConfigTypeIn, enableL1CacheUBIn, scheduleTypeIn, traverseIn, enVecND2NZIn});
    }

    int64_t GetTiling(TCubeTiling& tiling) { return npusim::Host("host.matmul.get_tiling", twin_.number, &tiling); }
    int32_t GetBaseM() const { return Ask("bases").As(0); }
    int32_t GetBaseN() const { return Ask("bases").As(1); }
    int32_t GetBaseK() const { return Ask("bases").As(2); }

    int32_t SetScaleAType(TPosition, CubeFormat, bool = false)
        __attribute__((unavailable("npusim does not support it: the 910B has no MX formats")));
    int32_t SetScaleBType(TPosition, CubeFormat, bool = true)
        __attribute__((unavailable("npusim does not support it: the 910B has no MX formats")));
    bool EnableL1BankConflictOptimise() const { return false; } // only later chips can

protected:
    struct Numbers {
        npusim::HostAnswer answer;
        int32_t As(int index) const { return static_cast<int32_t>(answer.words[1 + index]); }
    };

    template <class... Arguments>
    int32_t Tell(const char* method, Arguments... arguments)
    {
        return npusim::Host("host.matmul.call", twin_.number, method, arguments...);
    }
    Numbers Ask(const char* method) const { return {npusim::Host("host.matmul.call", twin_.number, method)}; }

    template <class... Results>
    int32_t Read(const char* method, Results&... results) const
    {
        return Ask(method).answer.Into(&results...);
    }

private:
    // A copy has settings of its own.
    struct Twin {
        uint64_t number = npusim::HostValue<uint64_t>("host.matmul.make", 0);

        Twin() = default;
        Twin(const Twin& other) : number(npusim::HostValue<uint64_t>("host.matmul.make", other.number)) {}
        Twin& operator=(const Twin& other)
        {
            number = npusim::HostValue<uint64_t>("host.matmul.make", other.number);
            return *this;
        }
    } twin_;
};

class MatmulApiTiling : public MatmulApiTilingBase {
public:
    using MatmulApiTilingBase::MatmulApiTilingBase;
};

class MultiCoreMatmulTiling : public MatmulApiTilingBase {
public:
    using MatmulApiTilingBase::MatmulApiTilingBase;

    int32_t SetDim(int32_t dim) { return Tell("set_dim", dim); }
    void EnableMultiCoreSplitK(bool flag) { Tell("set_split_k", flag); }
    void SetSplitK(bool flag) { EnableMultiCoreSplitK(flag); }
    int32_t SetAlignSplit(int32_t alignM, int32_t alignN, int32_t alignK)
    {
        return Tell("set_align_split", alignM, alignN, alignK);
    }
    int32_t SetSingleShape(int32_t singleMIn = -1, int32_t singleNIn = -1, int32_t singleKIn = -1)
    {
        return Tell("set_single_shape", singleMIn, singleNIn, singleKIn);
    }
    int32_t SetSingleRange(int32_t maxM = -1, int32_t maxN = -1, int32_t maxK = -1, int32_t minM = -1,
                           int32_t minN = -1, int32_t minK = -1)
    {
        return Tell("set_single_range", maxM, maxN, maxK, minM, minN, minK);
    }
    int32_t GetSingleShape(int32_t& shapeM, int32_t& shapeN, int32_t& shapeK) const
    {
        return Read("singles", shapeM, shapeN, shapeK);
    }
    int32_t GetCoreNum(int32_t& dim, int32_t& mDim, int32_t& nDim) const { return Read("parts", dim, mDim, nDim); }
};

class BatchMatmulTiling : public MatmulApiTilingBase {
public:
    using MatmulApiTilingBase::MatmulApiTilingBase;

    int32_t GetCoreNum(int32_t& dim, int32_t& mDim, int32_t& nDim, int32_t& batchCoreM, int32_t& batchCoreN) const
    {
        batchCoreM = batchCoreN = 1;
        return Read("parts", dim, mDim, nDim);
    }
};

} // namespace matmul_tiling

#define NPUSIM_TMP_BUF_SIZE(Name)                                                                \
    inline int32_t Name(const TCubeTiling& tiling, matmul_tiling::SysTilingTempBufSize& bufSize) \
    {                                                                                            \
        bufSize = {tiling.shareUbSize, tiling.shareL1Size, tiling.shareL0CSize};                 \
        return 0;                                                                                \
    }
NPUSIM_TMP_BUF_SIZE(MatmulGetTmpBufSize)
NPUSIM_TMP_BUF_SIZE(MatmulGetTmpBufSizeV2)
NPUSIM_TMP_BUF_SIZE(MultiCoreMatmulGetTmpBufSize)
NPUSIM_TMP_BUF_SIZE(MultiCoreMatmulGetTmpBufSizeV2)
NPUSIM_TMP_BUF_SIZE(BatchMatmulGetTmpBufSize)
NPUSIM_TMP_BUF_SIZE(BatchMatmulGetTmpBufSizeV2)
#undef NPUSIM_TMP_BUF_SIZE
