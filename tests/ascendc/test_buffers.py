"""Pools, queues, spills, layouts, tensor lists and the other things that C++ kernels keep their data in."""

import numpy as np
import pytest
from cpp import compiled, written

import npusim
from npusim import ascendc
from npusim.ascendc.toolchain import CompileError

KERNELS = r"""
#include "basic_api/kernel_tpipe.h"
#include "kernel_operator_list_tensor_intf.h"
#include "utils/std/tuple.h"

static_assert(AlignUp(33, ONE_BLK_SIZE) == 64 && DivCeil(65, 64) == 2 && CeilDivision(5, 0) == 0);
static_assert(SupportType<half, float, half>() && !SupportBytes<half, 1, 4>() && SizeOfBits<int4b_t>::value == 4);
static_assert(IsSameType<Conditional<false, int, half>::type, half>::value && Std::is_floating_point_v<half>);
static_assert(Std::get<1>(Std::make_tuple(1, 2.5)) == 2.5 && Std::tuple_size_v<const Shape<int, int>> == 2);
static_assert(Std::min(3, 4L) == 3 && decltype(Std::Int<6>{} / Std::Int<2>{})::value == 3);
constexpr auto kBlocked = MakeLayout(MakeShape(MakeShape(2, 3), MakeShape(4, 2)),
                                     MakeStride(MakeStride(4, 8), MakeStride(1, 24)));
static_assert(kBlocked(MakeCoord(3, 5)) == 4 + 8 + 1 + 24 && Crd2Idx(7, kBlocked) == 4 + 1 && kBlocked.GetSize() == 48);

__aicore__ inline GlobalTensor<float> Bind(__gm__ float* address)
{
    GlobalTensor<float> tensor;
    tensor.SetGlobalBuffer(address);
    return tensor;
}

template <class In, class Out>
__aicore__ void Double(In& in, Out& out, __gm__ float* x, __gm__ float* z, int first, int tiles)
{
    for (int i = first; i < first + tiles; ++i) {
        LocalTensor<float> a = in.template AllocTensor<float>(), c = out.template AllocTensor<float>();
        DataCopy(a, Bind(x)[64 * i], 64);
        in.EnQue(a);
        a = in.template DeQue<float>();
        Add(c, a, a, 64);
        out.EnQue(c);
        in.FreeTensor(a);
        c = out.template DeQue<float>();
        DataCopy(Bind(z)[64 * i], c, 64);
        out.FreeTensor(c);
    }
}

__global__ __vector__ void two_stages(__gm__ float* x, __gm__ float* z, int resets)
{
    TPipe pipe;
    TBufPool<TPosition::VECCALC> pools[2];
    TQue<TPosition::VECIN, 1> in[2];
    TQue<TPosition::VECOUT, 1> out[2];
    pipe.InitBufPool(pools[0], 1024);
    pipe.InitBufPool(pools[1], 512, pools[0]);
    for (int stage = 0; stage < 2; ++stage) {
        pools[stage].InitBuffer(in[stage], 2, 256);
        pools[stage].InitBuffer(out[stage], 2, 256);
    }
    for (int stage = 0; stage < 2; ++stage) {
        Double(in[stage], out[stage], x, z, 4 * stage, 4);
        PipeBarrier<PIPE_ALL>();
        if (resets) {
            pools[stage].Reset();
        }
    }
}

// It lays its buffers out with gaps.
class GappedPool {
    EXTERN_IMPL_BUFPOOL(GappedPool, TPosition::VECCALC, 8);

public:
    __aicore__ GappedPool() { Init(); }
    template <class T>
    __aicore__ void InitBuffer(T& que, uint8_t num, uint32_t len)
    {
        que.InitStartBufHandle(GetBufHandle(GetCurBufSize()), num, len);
        for (int i = 0; i < num; ++i) {
            que.InitBufHandle(this, i, GetBufHandle(GetCurBufSize() + i), GetCurAddr() + 2 * i * len, len);
        }
        SetCurAddr(GetCurAddr() + 2 * num * len);
        SetCurBufSize(GetCurBufSize() + num);
    }
};

__global__ __vector__ void own_pool(__gm__ float* x, __gm__ float* z, int room)
{
    TPipe pipe;
    GappedPool pool;
    TBuf<> below, own;
    TQue<TPosition::VECIN, 1> in;
    TQue<TPosition::VECOUT, 1> out;
    pipe.InitBuffer(below, 64);
    pipe.InitBufPool(pool, room);
    pool.InitBuffer(own, 1, 32);
    pool.InitBuffer(in, 2, 256);
    pool.InitBuffer(out, 2, 256);
    assert((uint32_t)own.Get<float>().GetPhyAddr() == 64 && pool.GetCurAddr() == 128 + 2048);
    Double(in, out, x, z, 0, 8);
}

constexpr TQueConfig kTwoBuffers{false, false, false, 256, 2};

__global__ __vector__ void placed(__gm__ float* x, __gm__ float* z, int count)
{
    TPipe pipe;
    TQue<TPosition::VECIN, 1, &kTwoBuffers> in;
    TQue<TPosition::VECOUT, 1> out;
    pipe.InitBuffer(in, count, 256);
    pipe.InitBuffer(out, Std::make_tuple(4096, 256), Std::make_tuple(8192U, 256U));
    LocalTensor<float> first = out.AllocTensor<float>();
    assert((uint32_t)first.GetPhyAddr() == 4096);
    out.FreeTensor(first);
    Double(in, out, x, z, 0, 8);
    pipe.DestroyWithoutPipeAll();
}

// A queue of depth 0 keeps no order.
__global__ __vector__ void in_place(__gm__ float* x, __gm__ float* z, int queues_both)
{
    TPipe pipe;
    TQueBind<TPosition::VECIN, TPosition::VECOUT, 0> queue;
    pipe.InitBuffer(queue, 2, 1024);
    LocalTensor<float> halves[2];
    for (int i = 0; i < 2; ++i) {
        queue.AllocTensor(halves[i]);
        DataCopy(halves[i], Bind(x)[256 * i], 256);
        if (queues_both || i == 0) {
            queue.EnQue(halves[i]);
        }
    }
    for (int i = 1; i >= 0; --i) {
        queue.DeQue(halves[i]);
        DataCopy(Bind(z)[256 * i], halves[i], 256);
        queue.FreeTensor(halves[i]);
    }
}

__global__ __vector__ void spill(__gm__ float* x, __gm__ float* z, __gm__ float* workspace, int size)
{
    TPipe pipe;
    TBuf<> buf;
    pipe.InitBuffer(buf, 1024);
    pipe.InitSpmBuffer(Bind(workspace), size);
    LocalTensor<float> a = buf.Get<float>(), rest;
    PopStackBuffer<float, TPosition::LCM>(rest);
    assert((uint32_t)rest.GetPhyAddr() == 1024 && rest.GetLength() == TOTAL_UB_SIZE - 1024 - 128);
    DataCopy(a, Bind(x), 256);
    pipe.WriteSpmBuffer(a, 256);
    DataCopy(a, Bind(x)[256], 256);
    pipe.WriteSpmBuffer(a, DataCopyParams{1, 32, 0, 0}, 256);
    pipe.ReadSpmBuffer(rest, 256);
    pipe.ReadSpmBuffer(rest[256], DataCopyParams{1, 32, 0, 0}, 256);
    Add(rest, rest, rest, 512);
    PipeBarrier<PIPE_ALL>();
    DataCopy(Bind(z), rest, 512);
}

__global__ __vector__ void fill(__gm__ float* z, int count)
{
    TPipe pipe;
    InitOutput(Bind(z), count, 2.5f);
}

__global__ __vector__ void traits(__gm__ float* x, __gm__ float* z)
{
    using Rows = Layout<Shape<Std::Int<4>, Std::Int<64>>, Stride<Std::Int<64>, Std::Int<1>>>;
    const auto rows = MakeLayout(MakeShape(4, 64), MakeStride(64, 1));
    using Moving = decltype(MakeTensorTrait<float, TPosition::VECIN>(rows));
    LocalMemAllocator<> allocator;
    const LocalTensor<float> padding = allocator.Alloc<float, 8>();
    auto fixed = allocator.Alloc<TensorTrait<float, TPosition::VECIN, Rows>>();
    auto moving = allocator.Alloc<Moving>(rows);
    int height = 0;
    Std::tie(height, Std::ignore) = moving.GetShape();
    assert(height == 4 && fixed.GetSize() == Rows::size && allocator.GetCurAddr() == padding.GetLength() + 2048);
    GlobalTensor<TensorTrait<float>> source;
    source.SetGlobalBuffer(x);
    DataCopy(fixed.ReinterpretCast<float>(), source.ReinterpretCast<float>(), 256);
    PipeBarrier<PIPE_ALL>();
    z[0] = fixed.GetValue(rows(MakeCoord(2, 3)));
}

__global__ __vector__ void listed(__gm__ uint64_t* workspace, __gm__ float* x, __gm__ float* z, int which)
{
    const uint64_t words[] = {56, 2, 4, 64, 2 | 1ULL << 32, 8, 32, (uint64_t)x, (uint64_t)(x + 256)};
    for (int i = 0; i < 9; ++i) {
        workspace[i] = words[i];
    }
    ListTensorDesc list(workspace);
    TensorDesc<float> desc;
    uint64_t shape[2];
    desc.SetShapeAddr(shape);
    list.GetDesc(desc, which);
    assert(list.GetSize() == 2 && desc.GetDim() == 2 && desc.GetIndex() == which);
    z[0] = desc.GetDataObj().GetValue(desc.GetShape(1));
}
"""
X = np.arange(512, dtype=np.float32)


def run(name, *arguments):
    """The result, and each finding as its kind and message."""
    z = np.zeros_like(X)
    try:
        findings = compiled(KERNELS)[name][1](X, npusim.workspace(z), *arguments).findings
    except npusim.KernelError as error:
        findings = error.findings
    return z, [f"{finding.kind}: {finding.message}" for finding in findings]


@pytest.mark.parametrize(
    ("name", "right", "wrong", "said"),
    [
        ("two_stages", 1, 0, "shares its bytes with another pool"),
        ("own_pool", 2112, 1024, "but its pool has 64 to 1,088"),
        ("placed", 2, 1, "has bufferNumber = 2, but this call gives 1"),
    ],
)
def test_queues_get_their_buffers_in_every_way(name, right, wrong, said):
    z, findings = run(name, right)
    assert not findings
    np.testing.assert_array_equal(z, 2 * X)
    assert said in run(name, wrong)[1][0]


def test_a_queue_of_depth_0_waits_for_the_tensor_that_it_is_given():
    z, findings = run("in_place", 1)
    assert not findings
    np.testing.assert_array_equal(z, X)
    assert "is not queued" in run("in_place", 0)[1][0]


def test_spills_order_themselves():
    workspace = np.zeros(512, np.float32)
    z, findings = run("spill", workspace, 2048)
    assert not findings
    np.testing.assert_array_equal([z, workspace], [2 * X, X])
    assert "ends at byte 2,048 of the spill buffer" in run("spill", workspace, 2047)[1][0]


@pytest.mark.parametrize("count", [3, 2040, 5001])
def test_init_output_fills_just_its_elements(count):
    z = np.zeros(5008, np.float32)
    assert not compiled(KERNELS).fill[1](npusim.workspace(z), count).findings
    np.testing.assert_array_equal(z, 2.5 * (np.arange(5008) < count))


def test_tensors_carry_their_layouts():
    z, findings = run("traits")
    assert not findings and z[0] == X[2 * 64 + 3]


def test_a_list_gives_its_tensors_and_their_shapes():
    z, kernel = np.zeros(1, np.float32), compiled(KERNELS).listed[1]
    for which, element in enumerate([64, 256 + 32]):
        kernel(np.zeros(9, np.uint64), X, z, which)
        assert z[0] == element
    with pytest.raises(npusim.KernelError, match="there is no tensor 2"):
        kernel(np.zeros(9, np.uint64), X, z, 2)


def test_what_is_refused_does_not_compile_and_is_named():
    text = """#include "kernel_operator.h"
    using namespace AscendC;
    __global__ __vector__ void refused(GM_ADDR tiling) {
        KfcWorkspace* workspace;
        GetVecLen();
        GET_TILING_DATA(data, tiling);
        TQue<TPosition::VECIN, 0>().AllocTensor<float>();
        TBufPool<TPosition::A2> pool;
    }"""
    with pytest.raises(CompileError) as error:
        ascendc.load(written(text))
    for said in ("'KfcWorkspace'", "'GetVecLen", "-DNPUSIM_TILING", "call AllocTensor(tensor)", "lies in UB or L1"):
        assert said in str(error.value)
