"""What template libraries such as CATLASS do: keep a destroyed TPipe's tensors, and leave a kernel's kind unsaid."""

import numpy as np
import pytest
from cpp import compiled

from npusim import KernelError

TEXT = """
template <TPosition position>
__aicore__ LocalTensor<float> AllOf(TPipe& pipe, uint32_t bytes)
{
    TBuf<position> buffer;
    pipe.InitBuffer(buffer, bytes);
    return buffer.template Get<float>();
}

__aicore__ void Pass(const LocalTensor<float>& local, __gm__ float* x, __gm__ float* z, int id)
{
    GlobalTensor<float> from, to;
    from.SetGlobalBuffer(x);
    to.SetGlobalBuffer(z);
    DataCopy(local, from, 8);
    SetFlag<HardEvent::MTE2_MTE3>(id);
    WaitFlag<HardEvent::MTE2_MTE3>(id);
    DataCopy(to, local, 8);
}

__global__ __vector__ void after_destroy(__gm__ float* x, __gm__ float* z, bool again, bool has_id)
{
    TPipe pipe;
    LocalTensor<float> local = AllOf<TPosition::VECCALC>(pipe, 256);
    pipe.Destroy();
    if (again) pipe.Init();
    int id;
    if (has_id) id = 0;
    Pass(local, x, z, id);
}

__global__ __cube__ void all_regions(uint32_t bytes, uint32_t offset)
{
    TPipe pipe;
    auto table = AllOf<TPosition::C2PIPE2GM>(pipe, bytes).ReinterpretCast<uint64_t>();
    auto words = AllOf<TPosition::A1>(pipe, 128).ReinterpretCast<uint64_t>();
    DataCopy(table[offset / 8], words, DataCopyParams(1, 1, 0, 0));
}

__global__ __vector__ void negative_gap(__gm__ float* x, uint16_t rows, int64_t gap)
{
    GlobalTensor<float> from;
    from.SetGlobalBuffer(x);
    DataCopyPad(LocalTensor<float>(TPosition::VECIN, 0, 64), from, DataCopyExtParams(rows, 16, gap, 0, 0),
                DataCopyPadExtParams<float>());
}

template <class, class>
struct WithStaticConfigs;
template <class Unused>
struct WithStaticConfigs<Unused, float> {
    using Element = float;
    __aicore__ void Run(const LocalTensor<float>& tile, const GlobalTensor<float>& out)
    {
        static constexpr IsResetLoad3dConfig load = {false, false};
        static constexpr FixpipeConfig store = {CO2Layout::ROW_MAJOR};
        LoadData<Element, load>(tile, tile, LoadData3DParamsV2<Element>());
        Fixpipe<Element, Element, store>(out, tile, FixpipeParamsV220());
    }
};
__global__ __cube__ void only_compiles() { WithStaticConfigs<int, float>().Run({}, {}); }

template <bool guarded>
__aicore__ void CopyAndFill(__gm__ float* x, __gm__ float* z)
{
    TPipe pipe;
    AllOf<TPosition::B2>(pipe, 512);
    if constexpr (!guarded || g_coreType == AIC) {
        Fill(LocalTensor<float>(TPosition::A1, 64, 8), InitConstValueParams<float>(1, 1, 0, 0));
    }
    if constexpr (!guarded || g_coreType == AIV) {
        Pass(LocalTensor<float>(guarded ? TPosition::VECCALC : TPosition::A1, 0, 8), x, z + 8 * GetBlockIdx(), 0);
    }
}
__global__ __aicore__ void cube_idles(__gm__ float* x, __gm__ float* z)
{
    TPipe pipe;
    AllOf<TPosition::A1>(pipe, 512);
    if ASCEND_IS_AIV { Pass(AllOf<TPosition::VECCALC>(pipe, 32), x, z + 8 * GetBlockIdx(), 0); }
}
__global__ __aicore__ void vectors_copy(__gm__ float* x, __gm__ float* z) { CopyAndFill<true>(x, z); }
__global__ __aicore__ void cube_copies(__gm__ float* x, __gm__ float* z) { CopyAndFill<false>(x, z); }
"""
X = np.arange(1, 9, dtype=np.float32)


def finding(launch, *arguments):
    with pytest.raises(KernelError) as raised:
        launch(*arguments)
    return raised.value.findings[0]


def test_a_destroyed_pipes_tensors_are_good_until_it_starts_again():
    launch, z = compiled(TEXT).after_destroy[1], 0 * X
    assert not launch(X, z, False, True).findings
    assert (z == X).all()
    assert finding(launch, X, z, True, True).kind == "queue"


def test_a_field_that_was_never_given_a_value_says_so():
    assert "uninitialised" in finding(compiled(TEXT).after_destroy[1], X, 0 * X, False, False).fix


def test_a_gap_that_is_cut_short_matters_only_between_rows():
    assert not compiled(TEXT).negative_gap[1](X, 1, -64).findings
    assert finding(compiled(TEXT).negative_gap[1], X, 2, -64).kind == "integer-width"


def test_a_buffer_may_span_all_of_fixpipes_regions_but_a_copy_reaches_only_the_first():
    launch = compiled(TEXT).all_regions[1]
    assert not launch(7168, 1920).findings
    assert finding(launch, 7168, 2048).kind == "local-overrun"
    assert finding(launch, 7200, 0).kind == "capacity"


def test_a_kernel_has_the_cores_that_copy_but_not_those_that_only_get_buffers():
    module = compiled(TEXT)
    for launch, copies in ((module.vectors_copy[1], 2), (module.cube_copies[1], 1), (module.cube_idles[1], 1)):
        z = np.zeros(8 * copies, np.float32)
        assert not launch(X, z).findings
        assert z.sum() == copies * X.sum()
