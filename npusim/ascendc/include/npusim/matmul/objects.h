// MatmulImpl, which the cube core calls itself, and MatmulClient, through which a vector core has it work.
#pragma once

#include "npusim/matmul/constant_tiling.h"
#include "npusim/matmul/policies.h"

namespace npusim {

// The words of a TCubeTiling, which may lie in GM; or None.
struct CubeTilingWords {
    static constexpr size_t kCount = sizeof(TCubeTiling) / sizeof(int32_t);
    int32_t words[kCount] = {};
    bool given;

    explicit CubeTilingWords(const void* tiling) : given(tiling != nullptr)
    {
        if (given) {
            __builtin_memcpy(words, tiling, sizeof(words));
        }
    }

    void NpusimPut() const { given ? Put(Packer{}, Bytes{words, sizeof(words)}) : Put(Packer{}, nullptr); }
};

template <class T>
struct MatmulForm {
    void NpusimPut() const
    {
        PutStruct("Form:position, format, dtype, isTrans, layout, shared, sparse", T::pos, T::format,
                  Type<typename T::T>{}, T::isTrans, T::layout, T::ibShare, T::kNpusimSparse);
    }
};

// npusim/ascendc/calls/matmul.py calls these with the words of the arguments.
template <auto copy>
void CallCopyIn(const uint64_t* w)
{
    const AscendC::LocalTensor<int8_t> tile(Answer{{w[0], w[1], w[2]}}, static_cast<AscendC::TPosition>(w[10]));
    copy(tile, (const void*)w[3], (int)w[6], (int)w[7], (int)w[8], (int)w[9], w[4], w[5]);
}

template <auto copy>
void CallCopyOut(const uint64_t* w)
{
    const AscendC::LocalTensor<int8_t> tile(Answer{{w[0], w[1], w[2]}}, AscendC::TPosition::CO1);
    const AscendC::DataCopyOutParams params{(uint8_t)w[6],  (uint16_t)w[7],  (uint16_t)w[8], 0,
                                            (uint32_t)w[9], (uint16_t)w[10], w[11] != 0,     w[12],
                                            (int)w[13],     (int)w[14],      w[15]};
    copy((const void*)w[3], tile, &params, w[4], w[5]);
}

// Only the cube core's build has the callbacks' code.
template <auto copy, bool isOut>
uint64_t CallbackAddress()
{
    if constexpr (copy == nullptr || g_coreType != AscendC::AIC) {
        return 0;
    } else if constexpr (isOut) {
        return (uint64_t)&CallCopyOut<copy>;
    } else {
        return (uint64_t)&CallCopyIn<copy>;
    }
}

template <bool direct, class A_TYPE, class B_TYPE, class C_TYPE, class BIAS_TYPE, const auto& MM_CFG, class MM_CB,
          class Policy>
class MatmulObject {
protected:
    template <class T>
    using Global = AscendC::GlobalTensor<T>;
    template <class T>
    using Local = AscendC::LocalTensor<T>;
    using SrcAT = typename A_TYPE::T;
    using SrcBT = typename B_TYPE::T;
    using DstT = typename C_TYPE::T;
    using BiasT = typename BIAS_TYPE::T;
    static constexpr MatmulConfig kConfig = AscendC::ToMatmulConfig(MM_CFG);

public:
    using AType = A_TYPE;
    using BType = B_TYPE;
    using CType = C_TYPE;
    using BiasType = BIAS_TYPE;
    using CallBack = MM_CB;

    void Init(const TCubeTiling* cubeTiling, AscendC::TPipe* = nullptr) { Do("init", CubeTilingWords(cubeTiling)); }
    void End() { Do("end"); }
    void SetSubBlockIdx(uint8_t subBlockIdx) { subBlockIdx_ = subBlockIdx; }
    uint8_t GetSubBlockIdx() const { return subBlockIdx_; }

    void SetOrgShape(int orgM, int orgN, int orgK) { SetOrgShape(orgM, orgN, orgK, orgK); }
    void SetOrgShape(int orgM, int orgN, int orgKa, int orgKb, int orgKc = 0)
    {
        Do("set_org_shape", orgM, orgN, orgKa, orgKb, orgKc);
    }
    void SetSingleShape(int singleM, int singleN, int singleK) { SetTail(singleM, singleN, singleK); }
    void SetTail(int tailM = -1, int tailN = -1, int tailK = -1) { Do("set_tail", tailM, tailN, tailK); }

    void SetTensorA(const Global<SrcAT>& gm, bool isTransposeA = false) { Do("set_a", gm, isTransposeA); }
    void SetTensorA(const Local<SrcAT>& leftMatrix, bool isTransposeA = false)
    {
        Do("set_a", leftMatrix, isTransposeA);
    }
    void SetTensorA(SrcAT aScalar) { Do("set_a", aScalar, false); }
    void SetTensorB(const Global<SrcBT>& gm, bool isTransposeB = false) { Do("set_b", gm, isTransposeB); }
    void SetTensorB(const Local<SrcBT>& rightMatrix, bool isTransposeB = false)
    {
        Do("set_b", rightMatrix, isTransposeB);
    }
    void SetTensorB(SrcBT) NPUSIM_UNSUPPORTED("the vendor's Matmul takes a scalar only for A");
    void SetSparseIndex(const Global<uint8_t>& indexGlobal) { Do("set_sparse_index", indexGlobal); }

    void SetBias(const Global<BiasT>& biasGlobal) { Do("set_bias", biasGlobal); }
    void SetBias(const Local<BiasT>& inputBias) { Do("set_bias", inputBias); }
    void DisableBias() { Do("disable_bias"); }
    void ClearBias() { DisableBias(); }

    void SetQuantScalar(uint64_t quantScalar) { Do("set_quant_scalar", quantScalar); }
    void SetQuantVector(const Global<uint64_t>& quantTensor) { Do("set_quant_vector", quantTensor); }
    void SetQuantVector(const Local<uint64_t>& quantTensor) { Do("set_quant_vector", quantTensor); }
    void SetHF32(bool enableHF32 = false, int32_t transMode = 0) { Do("set_hf32", enableHF32, transMode != 0); }
    void SetSelfDefineData(uint64_t dataPtr) { Do("set_self_define_data", dataPtr); }
    void SetUserDefInfo(uint64_t tilingPtr) { Do("set_user_def_info", tilingPtr); }

    template <class T>
    void SetWorkspace(const Global<T>& addr)
    {
        Do("set_workspace", addr);
    }
    template <class T>
    void SetWorkspace(const T* addr, int)
    {
        Do("set_workspace", Pointer{addr, "GM"});
    }
    // On the 910B the vendor's library takes no part of UB either.
    void SetLocalWorkspace(const Local<uint8_t>&) {}

    template <bool sync = true>
    bool Iterate(bool enPartialSum = false)
    {
        return Do("iterate", enPartialSum, sync).template As<bool>();
    }
    template <bool sync = true, class T>
    bool Iterate(bool enPartialSum, const Local<T>& localCmatrix)
    {
        return Do("iterate", enPartialSum, sync, localCmatrix).template As<bool>();
    }

    template <bool sync = true>
    void GetTensorC(const Global<DstT>& gm, uint8_t enAtomic = 0, bool enSequentialWrite = false)
    {
        Do("get_tensor_c", gm, enAtomic, enSequentialWrite, nullptr, sync);
    }
    template <bool sync = true, bool doPad = false>
    void GetTensorC(const Local<DstT>& c, uint8_t enAtomic = 0, bool enSequentialWrite = false, uint32_t = 0,
                    uint32_t = 0, uint32_t = 0, uint32_t = 0)
    {
        static_assert(!doPad,
                      "npusim does not support doPad, which the vendor is withdrawing: use CubeFormat::ND_ALIGN");
        Do("get_tensor_c", c, enAtomic, enSequentialWrite);
    }
    template <bool sync = true>
    void GetTensorC(const Global<DstT>& gm, const Local<DstT>& co2Local, uint8_t enAtomic = 0,
                    bool enSequentialWrite = false)
    {
        Do("get_tensor_c", gm, enAtomic, enSequentialWrite, co2Local);
    }
    template <bool isTurnOnDebug = true>
    MatrixOffset GetOffsetC()
    {
        const Answer a = Do("get_offset_c");
        return {a.As<int32_t>(0), a.As<int32_t>(1), a.As<int32_t>(2), a.As<int32_t>(3), a.As<int32_t>(4)};
    }

    template <bool sync = true>
    void IterateAll(const Global<DstT>& gm, uint8_t enAtomic = 0, bool enSequentialWrite = false,
                    bool waitIterateAll = false, bool fakeMsg = false)
    {
        Do("iterate_all", gm, enAtomic, sync, enSequentialWrite, waitIterateAll, fakeMsg);
    }
    template <bool sync = true>
    void IterateAll(const Local<DstT>& ubCmatrix, uint8_t enAtomic = 0)
    {
        Do("iterate_all", ubCmatrix, enAtomic, sync, false, false, false);
    }

    template <class... A>
    void SetAntiQuantScalar(A&&...) NPUSIM_UNSUPPORTED("the 910B's Matmul has no dequantised B");
    template <class... A>
    void SetAntiQuantVector(A&&...) NPUSIM_UNSUPPORTED("the 910B's Matmul has no dequantised B");
    template <class... A>
    void SetTensorScaleA(A&&...) NPUSIM_UNSUPPORTED("the 910B has no MX formats");
    template <class... A>
    void SetTensorScaleB(A&&...) NPUSIM_UNSUPPORTED("the 910B has no MX formats");

    // The lowering's object is made at the first call.
    Handle NpusimTwin()
    {
        RequireVendorsModules<Policy>();
        static_assert(!kConfig.intraBlockPartSum && !kConfig.isCO1Shared && !kConfig.enableRelu &&
                          !kConfig.enableL1BankConflictOptimise && kConfig.bmmOutMode == SINGLE_BATCH,
                      "on the 910B, Matmul has no intraBlockPartSum, isCO1Shared, enableRelu, "
                      "enableL1BankConflictOptimise or bmmOutMode");
        if (twin_.number == 0) {
            const void* constants = nullptr;
            if constexpr (kIsOneOf<std::remove_reference_t<decltype(MM_CFG)>, MatmulApiStaticTiling>) {
                constants = &MM_CFG;
            }
            const uint64_t callbacks[] = {CallbackAddress<MM_CB::CopyA1Ptr, false>(),
                                          CallbackAddress<MM_CB::CopyB1Ptr, false>(),
                                          CallbackAddress<MM_CB::DataCopyOutPtr, true>()};
            twin_ = {Cube("ascendc.matmul.make", MatmulForm<A_TYPE>{}, MatmulForm<B_TYPE>{}, MatmulForm<C_TYPE>{},
                          kConfig, Policy::kNpusimName, CubeTilingWords(constants), callbacks, direct)
                         .template As<uint32_t>()};
        }
        return twin_;
    }

protected:
    template <class... Arguments>
    Answer Do(const char* method, const Arguments&... arguments)
    {
        return Call("ascendc.matmul.call", NpusimTwin(), method, arguments...);
    }

private:
    Handle twin_;
    uint8_t subBlockIdx_ = static_cast<uint8_t>(sub_block_index);
};

} // namespace npusim

#define NPUSIM_MATMUL_TEMPLATE                                                                                   \
    template <class A_TYPE, class B_TYPE, class C_TYPE, class BIAS_TYPE = C_TYPE, const auto& MM_CFG = CFG_NORM, \
              class MM_CB = MatmulCallBackFunc<>, MATMUL_POLICY_DEFAULT_OF(MatmulPolicy)>
#define NPUSIM_MATMUL_OBJECT(direct)                                               \
    npusim::MatmulObject<direct, A_TYPE, B_TYPE, C_TYPE, BIAS_TYPE, MM_CFG, MM_CB, \
                         MATMUL_POLICY<MM_CFG, void, A_TYPE, B_TYPE, C_TYPE, BIAS_TYPE>>

namespace AscendC {

NPUSIM_MATMUL_TEMPLATE
class MatmulImpl : public NPUSIM_MATMUL_OBJECT(true) {
public:
    void SetBatchNum(int32_t batchA, int32_t batchB) { this->Do("set_batch_num", batchA, batchB); }

    template <template <class> class Tensor>
    void IterateBatch(const Tensor<typename C_TYPE::T>& c, bool enPartialSum, uint8_t enAtomic, bool enSequentialWrite,
                      uint32_t matrixStrideA = 0, uint32_t matrixStrideB = 0, uint32_t /* reserved */ = 0)
    {
        this->Do("batch", c, nullptr, matrixStrideA, matrixStrideB, enSequentialWrite, enPartialSum, enAtomic, true,
                 false);
    }
};

NPUSIM_MATMUL_TEMPLATE
class MatmulClient : public NPUSIM_MATMUL_OBJECT(false) {
    using Base = NPUSIM_MATMUL_OBJECT(false);
    using DstT = typename C_TYPE::T;

public:
    using Base::GetTensorC;

    void WaitIterateAll() { this->Do("wait"); }
    void WaitIterateBatch() { this->Do("wait"); }
    void AsyncGetTensorC(const LocalTensor<DstT>& c) { this->Do("next_result", c, false); }
    void WaitGetTensorC() { this->Do("wait_for_result"); }

    template <bool sync = true>
    GlobalTensor<DstT> GetTensorC(uint8_t = 0, bool = false)
    {
        const npusim::Answer place = this->Do("result_in_gm");
        GlobalTensor<DstT> result;
        result.SetGlobalBuffer(place.As<DstT*>(0), place.As<uint64_t>(1));
        return result;
    }

    template <bool sync = true, bool waitIterateBatch = false, template <class> class Tensor>
    void IterateBatch(const Tensor<DstT>& c, uint32_t batchA, uint32_t batchB, bool enSequentialWrite,
                      uint32_t matrixStrideA = 0, uint32_t matrixStrideB = 0, uint32_t /* reserved */ = 0,
                      bool enPartialSum = false, uint8_t enAtomic = 0)
    {
        const uint32_t counts[] = {batchA, batchB};
        this->Do("batch", c, counts, matrixStrideA, matrixStrideB, enSequentialWrite, enPartialSum, enAtomic, sync,
                 waitIterateBatch);
    }

    template <bool sync = true, bool waitIterateBatch = false>
    void IterateNBatch(uint32_t batchLoop, uint32_t batchA, uint32_t batchB, bool enSequentialWrite,
                       uint32_t matrixStrideA = 0, uint32_t matrixStrideB = 0, uint32_t /* reserved */ = 0,
                       bool enPartialSum = false, uint8_t enAtomic = 0)
    {
        const uint32_t counts[] = {batchA, batchB};
        this->Do("n_batch", batchLoop, counts, matrixStrideA, matrixStrideB, enSequentialWrite, enPartialSum, enAtomic,
                 sync, waitIterateBatch);
    }

    template <bool sync = true>
    GlobalTensor<DstT> GetBatchTensorC(uint32_t, uint32_t, bool = false)
    {
        return GetTensorC<sync>();
    }
    template <bool sync = true>
    void GetBatchTensorC(const LocalTensor<DstT>& c, uint32_t, uint32_t, bool = false)
    {
        this->Do("next_result", c, true);
    }
    template <bool sync = true, class... Arguments>
    auto GetBatchC(const Arguments&... arguments)
    {
        return GetBatchTensorC<sync>(arguments...);
    }
};

} // namespace AscendC
