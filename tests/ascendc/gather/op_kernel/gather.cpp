#include "kernel_operator.h"

using namespace AscendC;

KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
extern "C" __global__ __aicore__ void gather(GM_ADDR x, GM_ADDR offset, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling)
{
    GET_TILING_DATA(data, tiling);
    ListTensorDesc from(x), to(y);
    LocalTensor<int32_t> sum(TPosition::VECCALC, 0, 64);
    for (uint32_t i = 0; i < from.GetSize(); ++i) {
        uint64_t shape[2];
        TensorDesc<int32_t> tensor;
        tensor.SetShapeAddr(shape);
        from.GetDesc(tensor, i);
        const int32_t last = tensor.GetDataPtr()[shape[0] * shape[1] - 1];
        AscendCUtils::SetMaskCount<int32_t>();
        AscendCUtils::SetMask<int32_t>(0, 8);
        Duplicate<int32_t, false>(sum, last + data.counts[i] + *(__gm__ int32_t*)offset, MASK_PLACEHOLDER, 1, 1, 8);
        AscendCUtils::SetMaskNorm<int32_t>();
        AscendCUtils::ResetMask();
        PipeBarrier<PIPE_ALL>();
        GlobalTensor<int32_t> out;
        out.SetGlobalBuffer(to.GetDataPtr<int32_t>(i));
        DataCopy(out, sum, 8);
        PipeBarrier<PIPE_ALL>();
    }
}
