// MatmulConfig, and the functions that make one.
#pragma once

#include "kernel_operator.h"
#include "kernel_tiling/kernel_tiling.h"

NPUSIM_ENUM(CubeFormat, int, ND = 0, NZ, ZN, ZZ, NN, ND_ALIGN, SCALAR, VECTOR, ROW_MAJOR = ND, COLUMN_MAJOR = 8)
NPUSIM_ENUM(LayoutMode, int, NONE = 0, BSNGD, SBNGD, BNGS1S2, NORMAL)
NPUSIM_ENUM(BatchMode, int, NONE = 0, BATCH_LESS_THAN_L1, BATCH_LARGE_THAN_L1, SINGLE_LARGE_THAN_L1)
NPUSIM_ENUM(IterateOrder, int, ORDER_M = 0, ORDER_N, UNDEF)
NPUSIM_ENUM(ScheduleType, int, INNER_PRODUCT = 0, OUTER_PRODUCT)
enum BatchOutMode { SINGLE_BATCH, MULTI_BATCH, DYNAMIC };
enum IterateMode : uint8_t {
    ITERATE_MODE_NORMAL = 1,
    ITERATE_MODE_ALL = 2,
    ITERATE_MODE_BATCH = 4,
    ITERATE_MODE_N_BATCH = 8,
    ITERATE_MODE_DEFAULT = 255,
};
enum class DecompressionMode { DECOMP_NONE };
enum class MatmulConfigMode { CONFIG_NORM, CONFIG_MDL, CONFIG_SPECIALMDL, CONFIG_IBSHARE };

constexpr uint32_t SHARED_CO1_BUFFER_SIZE = 64 * 1024;

// Programs fill these structs in by position.
struct MatmulConfig {
    bool doNorm = false, doBasicBlock = false, doMultiDataLoad = false;
    uint32_t basicM = 0, basicN = 0, basicK = 0;
    bool intrinsicsCheck = false, isNBatch = false, enVecND2NZ = false, doSpecialBasicBlock = false;
    uint32_t doMTE2Preload = 0, singleCoreM = 0, singleCoreN = 0, singleCoreK = 0;
    uint32_t stepM = 0, stepN = 0, baseMN = 0, singleCoreMN = 0;
    bool enUnitFlag = true, isPerTensor = false, hasAntiQuantOffset = false;
    bool doIBShareNorm = false, doSpecialMDL = false, enableInit = true;
    BatchMode batchMode = BatchMode::NONE;
    bool enableEnd = true, enableGetTensorC = true, enableSetOrgShape = true, enableSetBias = true;
    bool enableSetTail = true, enableQuantVector = true, enableSetDefineData = true;
    uint8_t iterateMode = ITERATE_MODE_DEFAULT;
    bool enableReuse = true, enableUBReuse = false, enableL1CacheUB = false, intraBlockPartSum = false;
    IterateOrder iterateOrder = IterateOrder::UNDEF;
    ScheduleType scheduleType = ScheduleType::INNER_PRODUCT;
    bool enableDoubleCache = false, isBiasBatch = true, enableStaticPadZeros = false, isPartialOutput = false;
    bool enableMixDualMaster = false, isA2B2Shared = false, isEnableChannelSplit = false;
    bool enableKdimReorderLoad = false, isCO1Shared = false;
    uint32_t sharedCO1BufferSize = SHARED_CO1_BUFFER_SIZE;
    BatchOutMode bmmOutMode = SINGLE_BATCH;
    bool enableL1BankConflictOptimise = false, enableRelu = false;
    DecompressionMode decompMode = DecompressionMode::DECOMP_NONE;

    // The others change nothing on the 910B, or are refused in objects.h.
    NPUSIM_FIELDS(MatmulConfig, doNorm, doBasicBlock, doMultiDataLoad, basicM, basicN, basicK, intrinsicsCheck,
                  isNBatch, doSpecialBasicBlock, doMTE2Preload, singleCoreM, singleCoreN, singleCoreK, enUnitFlag,
                  doIBShareNorm, doSpecialMDL, enableInit, batchMode, enableGetTensorC, enableSetOrgShape,
                  enableSetBias, enableSetTail, enableQuantVector, enableSetDefineData, iterateMode, iterateOrder,
                  scheduleType, enableDoubleCache, isBiasBatch, isPartialOutput, enableMixDualMaster, isA2B2Shared,
                  isEnableChannelSplit, enableKdimReorderLoad)
};

struct MatmulShapeParams {
    uint32_t singleCoreM = 0, singleCoreN = 0, singleCoreK = 0, basicM = 0, basicN = 0, basicK = 0;

    constexpr void NpusimApply(MatmulConfig& to) const
    {
        to.singleCoreM = singleCoreM;
        to.singleCoreN = singleCoreN;
        to.singleCoreK = singleCoreK;
        to.basicM = basicM;
        to.basicN = basicN;
        to.basicK = basicK;
    }
};

struct MatmulQuantParams {
    bool isPerTensor = false, hasAntiQuantOffset = false;

    constexpr void NpusimApply(MatmulConfig& to) const
    {
        to.isPerTensor = isPerTensor;
        to.hasAntiQuantOffset = hasAntiQuantOffset;
    }
};

struct MatmulBatchParams {
    bool isNBatch = false;
    BatchMode batchMode = BatchMode::NONE;
    bool isBiasBatch = true;
    BatchOutMode bmmOutMode = SINGLE_BATCH;

    constexpr void NpusimApply(MatmulConfig& to) const
    {
        to.isNBatch = isNBatch;
        to.batchMode = batchMode;
        to.isBiasBatch = isBiasBatch;
        to.bmmOutMode = bmmOutMode;
    }
};

struct MatmulFuncParams {
    bool intrinsicsCheck = false, enVecND2NZ = false, enableDoubleCache = false, enableL1CacheUB = false;
    uint32_t doMTE2Preload = 0;
    IterateOrder iterateOrder = IterateOrder::ORDER_M;
    ScheduleType scheduleType = ScheduleType::INNER_PRODUCT;
    bool enableReuse = true, enableUBReuse = false, isPartialOutput = false, isA2B2Shared = false;
    bool isEnableChannelSplit = false, enableKdimReorderLoad = false, enableL1BankConflictOptimise = false;
    bool enableRelu = false;
    DecompressionMode decompMode = DecompressionMode::DECOMP_NONE;

    constexpr void NpusimApply(MatmulConfig& to) const
    {
        to.intrinsicsCheck = intrinsicsCheck;
        to.enVecND2NZ = enVecND2NZ;
        to.enableDoubleCache = enableDoubleCache;
        to.enableL1CacheUB = enableL1CacheUB;
        to.doMTE2Preload = doMTE2Preload;
        to.iterateOrder = iterateOrder;
        to.scheduleType = scheduleType;
        to.enableReuse = enableReuse;
        to.enableUBReuse = enableUBReuse;
        to.isPartialOutput = isPartialOutput;
        to.isA2B2Shared = isA2B2Shared;
        to.isEnableChannelSplit = isEnableChannelSplit;
        to.enableKdimReorderLoad = enableKdimReorderLoad;
        to.enableL1BankConflictOptimise = enableL1BankConflictOptimise;
        to.enableRelu = enableRelu;
    }
};

struct MatmulBiasParams {
    bool enableSetBias = true;

    constexpr void NpusimApply(MatmulConfig& to) const { to.enableSetBias = enableSetBias; }
};

struct MatrixOffset {
    int32_t offset, row, col, height, width;
};

namespace npusim {

constexpr MatmulConfig ConfigOf(bool MatmulConfig::* schedule, bool intrinsicsCheck, bool isNBatch, bool enVecND2NZ,
                                BatchMode batchMode, bool enUnitFlag)
{
    MatmulConfig config;
    config.*schedule = config.enableUBReuse = true;
    config.intrinsicsCheck = intrinsicsCheck;
    config.enVecND2NZ = enVecND2NZ;
    config.enUnitFlag = enUnitFlag;
    MatmulBatchParams{isNBatch, batchMode}.NpusimApply(config);
    return config;
}

} // namespace npusim

constexpr MatmulConfig GetNormalConfig(bool intrinsicsLimit = false, bool batchLoop = false, bool isVecND2NZ = false,
                                       BatchMode bmmMode = BatchMode::BATCH_LESS_THAN_L1, bool isMsgReuse = true,
                                       IterateOrder iterateOrder = IterateOrder::UNDEF,
                                       ScheduleType scheduleType = ScheduleType::INNER_PRODUCT, bool enUnitFlag = true,
                                       bool enableMixDualMaster = false, BatchOutMode bmmOutMode = SINGLE_BATCH)
{
    auto config = npusim::ConfigOf(&MatmulConfig::doNorm, intrinsicsLimit, batchLoop, isVecND2NZ, bmmMode, enUnitFlag);
    config.enableReuse = isMsgReuse;
    config.iterateOrder = iterateOrder;
    config.scheduleType = scheduleType;
    config.enableMixDualMaster = enableMixDualMaster;
    config.bmmOutMode = bmmOutMode;
    return config;
}

constexpr MatmulConfig GetSpecialMDLConfig(bool intrinsicsLimit = false, bool batchLoop = false,
                                           uint32_t doMTE2Preload = 0, bool isVecND2NZ = false,
                                           bool isPerTensor = false, bool hasAntiQuantOffset = false)
{
    auto config =
        npusim::ConfigOf(&MatmulConfig::doSpecialMDL, intrinsicsLimit, batchLoop, isVecND2NZ, BatchMode::NONE, false);
    config.doMTE2Preload = doMTE2Preload;
    MatmulQuantParams{isPerTensor, hasAntiQuantOffset}.NpusimApply(config);
    return config;
}

constexpr MatmulConfig GetMDLConfig(bool intrinsicsLimit = false, bool batchLoop = false, uint32_t doMTE2Preload = 0,
                                    bool isVecND2NZ = false, bool isPerTensor = false, bool hasAntiQuantOffset = false,
                                    bool enUnitFlag = false, bool isMsgReuse = true, bool enableUBReuse = true,
                                    bool enableL1CacheUB = false, bool enableMixDualMaster = false,
                                    bool enableKdimReorderLoad = false, bool enableL1BankConflictOptimise = false)
{
    auto config =
        GetSpecialMDLConfig(intrinsicsLimit, batchLoop, doMTE2Preload, isVecND2NZ, isPerTensor, hasAntiQuantOffset);
    config.doSpecialMDL = false;
    config.doMultiDataLoad = true;
    config.enUnitFlag = enUnitFlag;
    config.enableReuse = isMsgReuse;
    config.enableUBReuse = enableUBReuse;
    config.enableL1CacheUB = enableL1CacheUB;
    config.enableMixDualMaster = enableMixDualMaster;
    config.enableKdimReorderLoad = enableKdimReorderLoad;
    config.enableL1BankConflictOptimise = enableL1BankConflictOptimise;
    return config;
}

constexpr MatmulConfig GetBasicConfig(uint32_t basicM, uint32_t basicN, uint32_t basicK, bool intrinsicsLimit = false,
                                      bool batchLoop = false, BatchMode bmmMode = BatchMode::BATCH_LESS_THAN_L1)
{
    auto config = npusim::ConfigOf(&MatmulConfig::doBasicBlock, intrinsicsLimit, batchLoop, false, bmmMode, false);
    MatmulShapeParams{0, 0, 0, basicM, basicN, basicK}.NpusimApply(config);
    return config;
}

constexpr MatmulConfig GetSpecialBasicConfig(uint32_t basicM, uint32_t basicN, uint32_t basicK, uint32_t singleCoreM,
                                             uint32_t singleCoreN, uint32_t singleCoreK, uint32_t stepM, uint32_t stepN,
                                             bool intrinsicsLimit = false, bool batchLoop = false,
                                             BatchMode bmmMode = BatchMode::BATCH_LESS_THAN_L1)
{
    auto config =
        npusim::ConfigOf(&MatmulConfig::doSpecialBasicBlock, intrinsicsLimit, batchLoop, false, bmmMode, false);
    MatmulShapeParams{singleCoreM, singleCoreN, singleCoreK, basicM, basicN, basicK}.NpusimApply(config);
    config.stepM = stepM;
    config.stepN = stepN;
    config.baseMN = basicM * basicN;
    config.singleCoreMN = singleCoreM * singleCoreN;
    return config;
}

constexpr MatmulConfig GetIBShareNormConfig(bool intrinsicsLimit = false, bool batchLoop = false,
                                            bool isVecND2NZ = false, BatchMode bmmMode = BatchMode::BATCH_LESS_THAN_L1,
                                            bool isDoubleCache = false, bool enUnitFlag = true)
{
    auto config =
        npusim::ConfigOf(&MatmulConfig::doIBShareNorm, intrinsicsLimit, batchLoop, isVecND2NZ, bmmMode, enUnitFlag);
    config.enableDoubleCache = isDoubleCache;
    return config;
}

constexpr MatmulConfig CFG_NORM = GetNormalConfig();
constexpr MatmulConfig CFG_MDL = GetMDLConfig();
constexpr MatmulConfig MM_CFG_BB = GetBasicConfig(128, 128, 128);
constexpr MatmulConfig CFG_IBSHARE_NORM = GetIBShareNormConfig();

template <MatmulConfigMode configMode, class... ArgTypes>
constexpr MatmulConfig GetMMConfig(ArgTypes&&... args)
{
    const MatmulConfig starts[] = {CFG_NORM, CFG_MDL, GetSpecialMDLConfig(), CFG_IBSHARE_NORM};
    MatmulConfig config = starts[static_cast<int>(configMode)];
    (args.NpusimApply(config), ...);
    return config;
}

// -1 leaves a field to the tiling that is given at run time.
struct MatmulApiStaticTiling {
#define NPUSIM_OPEN_FIELD(type, name) type name = -1;
    NPUSIM_CUBE_TILING_FIELDS(NPUSIM_OPEN_FIELD)
#undef NPUSIM_OPEN_FIELD
    MatmulConfig cfg = CFG_NORM;
};

namespace AscendC {

constexpr MatmulConfig ToMatmulConfig(const MatmulConfig& config) { return config; }
constexpr MatmulConfig ToMatmulConfig(const MatmulApiStaticTiling& tiling) { return tiling.cfg; }

} // namespace AscendC

namespace matmul = AscendC;
