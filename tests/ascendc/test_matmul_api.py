"""The Matmul library in Ascend C, against NumPy. The inputs are small integers, so every sum is exact."""

import numpy as np
import pytest
from cpp import compiled
from products import WORKSPACE, integers, product, tiling_of

import npusim
from npusim.asc.adv import TCubeTiling
from npusim.ascendc.toolchain import CompileError

KERNELS = r"""
#include "lib/matmul_intf.h"

template <class T, CubeFormat format = CubeFormat::ND, bool turned = false, TPosition at = TPosition::GM, bool shared = false>
using Of = MatmulType<at, format, T, turned, LayoutMode::NONE, shared>;
template <class T, LayoutMode layout, bool turned = false>
using Many = MatmulType<TPosition::GM, CubeFormat::ND, T, turned, layout>;
using H = Of<half>;
using F = Of<float>;
using NoCallbacks = MatmulCallBackFunc<nullptr, nullptr, nullptr>;

template <class T>
__aicore__ GlobalTensor<T> At(GM_ADDR address)
{
    GlobalTensor<T> tensor;
    tensor.SetGlobalBuffer((__gm__ T*)address);
    return tensor;
}
template <class Object>
__aicore__ void Operands(Object& mm, GM_ADDR a, GM_ADDR b)
{
    mm.SetTensorA(At<typename Object::AType::T>(a), Object::AType::isTrans);
    mm.SetTensorB(At<typename Object::BType::T>(b), Object::BType::isTrans);
}
template <class Change>
constexpr MatmulConfig Changed(MatmulConfig config, Change change)
{
    change(config);
    return config;
}

#define PARAMETERS GM_ADDR a, GM_ADDR b, GM_ADDR c, GM_ADDR extra, __kfc_workspace__ GM_ADDR workspace, GM_ADDR tiling
#define TILING (__gm__ TCubeTiling*)tiling
#define CUBE(name, body, ...)                                   \
    __global__ __cube__ void name(PARAMETERS)                   \
    {                                                           \
        TPipe pipe;                                             \
        MatmulImpl<__VA_ARGS__> mm;                             \
        mm.Init(TILING, &pipe);                                 \
        Operands(mm, a, b);                                     \
        auto out = At<decltype(mm)::CType::T>(c);               \
        body;                                                   \
        mm.End();                                               \
    }
#define MIXED(name, body, ...)                                  \
    __global__ __aicore__ void name(PARAMETERS)                 \
    {                                                           \
        TPipe pipe;                                             \
        Matmul<__VA_ARGS__> mm;                                 \
        REGIST_MATMUL_OBJ(&pipe, GetSysWorkSpacePtr(), mm, TILING); \
        auto out = At<decltype(mm)::CType::T>(c);               \
        const int64_t me = GetSubBlockIdx();                    \
        body;                                                   \
        mm.End();                                               \
    }

constexpr auto kShape = MatmulShapeParams{64, 96, 128, 32, 32, 64};
constexpr auto kConstant = GetMatmulApiTiling<H, H, F, F>(GetMMConfig<MatmulConfigMode::CONFIG_MDL>(kShape));
constexpr auto kOuter = Changed(CFG_NORM, [](auto& c) { c.scheduleType = ScheduleType::OUTER_PRODUCT; c.iterateOrder = IterateOrder::ORDER_M; });
constexpr auto kStaggered = Changed(CFG_MDL, [](auto& c) { c.enableKdimReorderLoad = true; });
constexpr auto kDual = Changed(CFG_NORM, [](auto& c) { c.enableMixDualMaster = true; });
constexpr auto kNoFlag = Changed(CFG_NORM, [](auto& c) { c.enUnitFlag = false; });
constexpr auto kNBatch = GetNormalConfig(false, true);
static_assert(kConstant.stepKa == 2 && kConstant.depthB1 == 6 && sizeof(TCubeTiling) == 200);

CUBE(norm, mm.IterateAll(out), H, H, F)
CUBE(mdl, mm.IterateAll(out), H, H, F, F, CFG_MDL)
CUBE(staggered, mm.IterateAll(out), H, H, F, F, kStaggered)
CUBE(constant, mm.Init(nullptr); mm.IterateAll(out), H, H, F, F, kConstant)
CUBE(tile_by_tile, while (mm.Iterate()) mm.GetTensorC(out), H, H, F)
CUBE(in_pairs, int turns = 0; for (; mm.Iterate(); ++turns) mm.GetTensorC(out); At<int>(extra)(0) = turns, H, H, F, F, kOuter)
CUBE(upper, mm.IterateAll(out), H, H, F, F, CFG_NORM, NoCallbacks, Impl::Detail::TrianUpperMatmulPolicy)
CUBE(lower, mm.IterateAll(out), H, H, F, F, CFG_MDL, NoCallbacks, Impl::Detail::TrianLowerMatmulPolicy)
CUBE(aligned, mm.IterateAll(out), H, H, Of<float, CubeFormat::ND_ALIGN>)
CUBE(summed, mm.SetTensorA(half(2)); mm.IterateAll(out), Of<half, CubeFormat::SCALAR>, H, F)
CUBE(nibbles, mm.IterateAll(out), Of<int4b_t>, Of<int4b_t>, Of<int32_t>)
CUBE(nibbles_turned, mm.IterateAll(out), Of<int4b_t>, Of<int4b_t, CubeFormat::ND, true>, Of<int32_t>)
CUBE(scaled, mm.SetQuantVector(At<uint64_t>(extra)); mm.IterateAll(out), Of<int8_t>, Of<int8_t>, H, Of<int32_t>)
CUBE(sparse, mm.SetSparseIndex(At<uint8_t>(extra)); mm.SetBias(At<int32_t>(extra + 1536)); mm.IterateAll(out), Of<int8_t>,
     SparseMatmulType<TPosition::GM, TPosition::GM, CubeFormat::ND, int8_t, true>, Of<int32_t>, Of<int32_t>, CFG_MDL)
CUBE(plain_batch, mm.IterateBatch(out, false, 0, false), Many<half, LayoutMode::NORMAL>, Many<half, LayoutMode::NORMAL>,
     Many<float, LayoutMode::NORMAL>)

__global__ __cube__ void own_l0c(PARAMETERS)
{
    TPipe pipe;
    MatmulImpl<H, H, Of<float, CubeFormat::NZ, false, TPosition::CO1>, F, kNoFlag> mm;
    TQue<TPosition::CO1, 1> sums;
    mm.Init(TILING, &pipe);
    pipe.InitBuffer(sums, 1, 32 * 64 * 4);
    auto tile = sums.AllocTensor<float>();
    Operands(mm, a, b);
    for (int i = 0; mm.Iterate(false, tile[i * 1024]); ++i) {}
    sums.EnQue(tile);
    Fixpipe(At<float>(c), sums.DeQue<float>(), FixpipeParamsV220(64, 32, 32, 64, false));
    sums.FreeTensor(tile);
    mm.End();
}

__global__ __cube__ void no_end(PARAMETERS)
{
    TPipe pipe;
    MatmulImpl<H, H, F> mm[2];
    for (auto& each : mm) {
        each.Init(TILING, &pipe);
        Operands(each, a, b);
        each.IterateAll(At<float>(c));
    }
}

// Each vector core has 32 rows of A and of C, whose rows have 64 elements.
#define MINE Operands(mm, a + me * 32 * 64 * 2, b)
MIXED(halves, MINE; mm.SetBias(At<float>(extra)); mm.IterateAll<false>(out[me * 2048], 0, false, true); mm.WaitIterateAll(), H, H, F)
MIXED(shared_b, MINE; mm.IterateAll(out[me * 2048]), H, Of<half, CubeFormat::ND, false, TPosition::GM, true>, F, F, CFG_IBSHARE_NORM)
MIXED(unshared_b, MINE; mm.IterateAll(out[me * 2048]), H, H, F)
using InL1 = TSCM<TPosition::GM, 1>;
using Shared = Of<half, CubeFormat::ND, false, TPosition::GM, true>;
MIXED(together, Operands(mm, a, b); mm.IterateAll(out), Shared, Shared, F)
MIXED(dual_master, Operands(mm, a, b); mm.IterateAll(out), Shared, Shared, F, F, kDual)
MIXED(ahead, MINE; mm.SetWorkspace((__gm__ float*)extra + me * 2048, 2048); mm.Iterate<false>();
      TBuf<> buffer; pipe.InitBuffer(buffer, 4096); auto tile = buffer.Get<float>();
      for (int i = 0; i < 2; ++i) {
          DataCopy(tile, mm.GetTensorC<false>(), 1024);
          PipeBarrier<PIPE_ALL>();
          DataCopy(out[me * 2048 + i * 32], tile, DataCopyParams(32, 4, 0, 4));
          PipeBarrier<PIPE_ALL>();
      }, H, H, Of<float, CubeFormat::ND, false, TPosition::VECIN>)
MIXED(from_l1, InL1 queue; pipe.InitBuffer(queue, 1, 32 * 64 * 2); auto left = queue.AllocTensor<half>();
      DataCopy(left, At<half>(a)[me * 2048], Nd2NzParams(1, 32, 64, 0, 64, 32, 1, 0));
      queue.EnQue(left); queue.DeQue<half>();
      mm.SetTensorA(left); mm.SetTensorB(At<half>(b)); mm.IterateAll(out[me * 2048]); queue.FreeTensor(left),
      Of<half, CubeFormat::NZ, false, TPosition::TSCM>, H, F)
MIXED(heads, if (me == 0) { Operands(mm, a, b); mm.SetWorkspace(out); (mm.IterateNBatch<false, true>(2, 3, 3, false)); mm.WaitIterateBatch(); },
      Many<half, LayoutMode::BSNGD>, Many<half, LayoutMode::BSNGD, true>, Many<float, LayoutMode::BNGS1S2>, F, kNBatch)

// The rows of A lie `dataPtr` elements apart, and C is stored with a ReLU.
__aicore__ void CopyA(const LocalTensor<int8_t>& dst, const __gm__ void* gm, int row, int col, int useM, int useK, uint64_t, uint64_t dataPtr)
{
    const Nd2NzParams params(1, useM, useK, 0, dataPtr, useM, 1, 0);
    DataCopy(dst.ReinterpretCast<half>(), At<half>((GM_ADDR)gm)[row * 32 * dataPtr + col * 32], params);
}
__aicore__ void CopyOut(const __gm__ void* gm, const LocalTensor<int8_t>& src, const void* given, uint64_t, uint64_t)
{
    const auto& from = *static_cast<const DataCopyOutParams*>(given);
    FixpipeParamsV220 params(from.oriNSize, from.burstLen / 2, from.burstLen / 2, from.dstStride, true);
    params.unitFlag = from.enUnitFlag ? 3 : 0;
    Fixpipe(At<float>((GM_ADDR)gm), src.ReinterpretCast<float>(), params);
}
using Callbacks = MatmulCallBackFunc<CopyOut, CopyA, nullptr>;
CUBE(called_back, mm.SetSelfDefineData(128); mm.IterateAll(out), H, H, F, F, CFG_NORM, Callbacks)
MIXED(called_back_mixed, mm.SetSelfDefineData(128); Operands(mm, a + me * 32 * 128 * 2, b); mm.IterateAll(out[me * 2048]), H, H, F, F, CFG_NORM, Callbacks)
"""


def run(name, a, b, c, tiling, extra=None, blocks=1):
    words = np.array([*(getattr(tiling, field) for field in TCubeTiling.struct_fields), 0], np.int32)
    extra = np.zeros(4096, np.float32) if extra is None else extra
    return getattr(compiled(KERNELS), name)[blocks](a, b, c, extra, WORKSPACE, words)


def result(name, a, b, shape, tiling, extra=None, dtype=np.float32):
    c = np.zeros(shape, dtype)
    findings = [found for found in run(name, a, b, c, tiling, extra).findings if found.severity != "note"]
    assert not findings, "\n".join(map(str, findings))
    return c


@pytest.mark.parametrize("name", ["norm", "mdl", "staggered", "constant", "tile_by_tile"])
def test_on_the_cube_core_alone(name):
    a, b = integers(64, 128), integers(128, 96)
    np.testing.assert_array_equal(result(name, a, b, (64, 96), tiling_of(64, 96, 128)), product(a, b))


def test_the_outer_product_gives_two_tiles_at_a_time():
    a, b, turns = integers(64, 64), integers(64, 96), np.zeros(16, np.int32)
    assert (result("in_pairs", a, b, (64, 96), tiling_of(64, 96, 64, step_n=2), turns) == product(a, b)).all()
    assert turns[0] == 4


@pytest.mark.parametrize(("name", "keep"), [("upper", np.triu), ("lower", np.tril)])
def test_a_triangle_of_tiles(name, keep):
    a, b, tiles = integers(96, 32), integers(32, 96), np.kron(keep(np.ones((3, 3))), np.ones((32, 32)))
    assert (result(name, a, b, (96, 96), tiling_of(96, 96, 32)) == product(a, b) * tiles).all()


def test_aligned_rows_end_in_zeros():
    a, b = integers(20, 32), integers(32, 43)
    assert (result("aligned", a, b, (20, 48), tiling_of(20, 43, 32)) == np.pad(product(a, b), ((0, 0), (0, 5)))).all()


def test_a_scalar_sums_the_rows_of_b():
    b = integers(70, 40)
    assert (result("summed", integers(16), b, (1, 40), tiling_of(1, 40, 70)) == 2 * b.sum(0)).all()


@pytest.mark.parametrize("name", ["nibbles", "nibbles_turned"])
def test_int4(name):
    def packed(x):
        return (x[:, ::2] & 15 | x[:, 1::2] << 4).astype(np.int8, order="C")

    a, b = integers(40, 200, dtype=np.int8), integers(200, 150, dtype=np.int8)
    stored = packed(a), packed(b.T if name == "nibbles_turned" else b)
    c = result(name, *stored, (40, 150), tiling_of(40, 150, 200, (32, 64, 128)), dtype=np.int32)
    np.testing.assert_array_equal(c, product(a, b))


def test_a_scale_for_each_column():
    a, b, scales = (
        integers(32, 64, dtype=np.int8),
        integers(64, 48, dtype=np.int8),
        np.float32(2) ** -(np.arange(48) % 3),
    )
    words = scales.astype(np.float32).view(np.uint32).astype(np.uint64)
    assert (result("scaled", a, b, (32, 48), tiling_of(32, 48, 64), words, np.float16) == product(a, b) * scales).all()


def test_a_sparse_b():
    """Of each four elements along K, the first index picks one of the first three, and the second of the last three."""
    a, kept, dense = integers(40, 256, dtype=np.int8), integers(48, 64, 2, dtype=np.int8), np.zeros((48, 64, 4))
    indices = np.sort(np.random.default_rng(0).integers(0, 3, (48, 64, 2)))
    np.put_along_axis(dense, indices + np.array([0, 1]), kept, 2)
    packed = (indices.reshape(48, 32, 4) << np.array([0, 2, 4, 6])).sum(2).astype(np.uint8)
    table = np.ascontiguousarray(packed.reshape(48, 4, 8).swapaxes(0, 1))
    tiling = tiling_of(40, 48, 256, (32, 32, 64), step_k_b=2, depth_b1=4, is_bias=1)
    table = np.concatenate([table.ravel(), (bias := np.arange(48, dtype=np.int32)).view(np.uint8)])
    c = result("sparse", a, kept, (40, 48), tiling, table, np.int32)
    np.testing.assert_array_equal(c, product(a, dense.reshape(48, 256).T) + bias)


def test_a_batch_takes_its_counts_from_the_tiling():
    a, b = integers(4, 20, 40), integers(2, 40, 24)
    c = result("plain_batch", a, b, (4, 20, 24), tiling_of(20, 24, 40, a_layout_info_b=4, b_layout_info_b=2))
    np.testing.assert_array_equal(c, product(a, b.repeat(2, 0)))


def test_a_batch_of_heads():
    a, b = integers(2, 16, 3, 32), integers(2, 48, 3, 32)
    layouts = {"a": (2, 16, 1, 3, 32), "b": (2, 48, 1, 3, 32), "c": (2, 16, 1, 3, 48)}
    names = [name for name in TCubeTiling.struct_fields if "layout" in name]
    tiling = tiling_of(16, 48, 32, **dict(zip(names, sum(layouts.values(), ()), strict=True)))
    expected = product(a.swapaxes(1, 2), b.transpose(0, 2, 3, 1))
    np.testing.assert_array_equal(result("heads", a, b, expected.shape, tiling), expected)


def test_sums_in_the_authors_own_l0c():
    a, b = integers(32, 64), integers(64, 64)
    assert (result("own_l0c", a, b, (32, 64), tiling_of(32, 64, 64)) == product(a, b)).all()


def test_objects_must_end_before_the_next_one_starts():
    (finding,) = run(
        "no_end", integers(32, 32), integers(32, 32), np.zeros((32, 32), np.float32), tiling_of(32, 32, 32)
    ).findings
    assert "End" in finding.fix and finding.file.endswith("kernels.asc")


@pytest.mark.parametrize("name", ["halves", "ahead", "from_l1"])
def test_each_vector_core_has_half_the_rows(name):
    a, b, extra = integers(64, 64), integers(64, 64)[::-1].copy(), np.full(4096, 3, np.float32)
    c = result(name, a, b, (64, 64), tiling_of(32, 64, 64, is_bias=1), extra)
    np.testing.assert_array_equal(c, product(a, b) + 3 * (name == "halves"))


def test_a_shared_factor_comes_to_l1_once():
    a, b, tiling, copies = (
        integers(64, 64),
        integers(64, 64)[::-1].copy(),
        tiling_of(32, 64, 64, step_n=2, depth_b1=4),
        [],
    )
    for name in ("shared_b", "unshared_b"):
        copies.append(run(name, a, b, c := np.zeros((64, 64), np.float32), tiling).instructions["MTE2"])
        assert (c == product(a, b)).all()
    assert copies[1] - copies[0] == 4
    with pytest.raises(npusim.KernelError, match="must be in L1 whole"):
        run("shared_b", a, b, c, tiling_of(32, 64, 64, step_n=2, depth_b1=3))


@pytest.mark.parametrize("name", ["together", "dual_master"])
def test_one_product_for_both_vector_cores(name):
    a, b, c = integers(32, 32), integers(32, 64), np.zeros((32, 64), np.float32)
    done = run(name, a, b, c, tiling_of(32, 64, 32))
    assert not done.findings and done.instructions["M"] == 2 and (c == product(a, b)).all()


@pytest.mark.parametrize(("name", "rows"), [("called_back", 64), ("called_back_mixed", 32)])
def test_callbacks_take_the_place_of_the_copies(name, rows):
    a, b = integers(64, 128), integers(64, 64)
    c = result(name, a, b, (64, 64), tiling_of(rows, 64, 64))
    np.testing.assert_array_equal(c, np.maximum(product(a[:, :64], b), 0))


def test_a_fault_in_a_callback_is_blamed_on_its_line():
    with pytest.raises(npusim.KernelError, match=r"DataCopy\(dst.ReinterpretCast") as caught:
        result("called_back_mixed", integers(40, 128), integers(64, 64), (64, 64), tiling_of(32, 64, 64))
    assert caught.value.findings[0].kind == "global-overrun"


def test_a_policy_of_the_programs_own_does_not_compile():
    with pytest.raises(CompileError, match="MatmulPolicy of the program's own"):
        compiled(r"""
            #include "lib/matmul_intf.h"
            template <const auto& config, class... Types> struct Mine : Impl::Detail::MatmulPolicy<config, Types...> {};
            using H = MatmulType<TPosition::GM, CubeFormat::ND, half>;
            __global__ __cube__ void kernel() { MatmulImpl<H, H, H, H, CFG_NORM, MatmulCallBackFunc<>, Mine>().End(); }
        """)
