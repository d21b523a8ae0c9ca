#include "kernel_operator.h"

using namespace AscendC;

template <class T>
__aicore__ inline GlobalTensor<T> Share(GM_ADDR address, uint32_t count)
{
    GlobalTensor<T> tensor;
    tensor.SetGlobalBuffer((__gm__ T*)address + count * GetBlockIdx());
    return tensor;
}

KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
extern "C" __global__ __aicore__ void scale(GM_ADDR x, GM_ADDR y, GM_ADDR z, GM_ADDR workspace, GM_ADDR tiling)
{
    GET_TILING_DATA(data, tiling);
    const uint32_t count = data.cut.lengths[0];
    LocalTensor<DTYPE_X> a(TPosition::VECIN, 0, count), b(TPosition::VECIN, 65536, count);
    DataCopy(a, Share<DTYPE_X>(x, count), count);
    PipeBarrier<PIPE_ALL>();
    DataCopy(Share<DTYPE_X>(workspace, count), a, count);
    PipeBarrier<PIPE_ALL>();
    DataCopy(b, Share<DTYPE_X>(GetUserWorkspace(workspace), count), count);
    PipeBarrier<PIPE_ALL>();
    Muls(a, b, static_cast<DTYPE_X>(data.factor), count);
    if (TILING_KEY_IS(2)) {
        PipeBarrier<PIPE_ALL>();
        DataCopy(b, Share<DTYPE_Y>(y, count), count);
        PipeBarrier<PIPE_ALL>();
        Add(a, a, b, count);
    }
    PipeBarrier<PIPE_ALL>();
    DataCopy(Share<DTYPE_Z>(z, count), a, count);
}
