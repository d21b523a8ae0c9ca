"""What a C++ kernel says and asks of its launch, and the order between its cores."""

import numpy as np
import pytest
from cpp import HEAD, compiled, written

import npusim
from npusim import ascendc

KERNELS = r"""
#include <cstdio>

__global__ __mix__(1, 2) void speak(__gm__ float* x)
{
    if ASCEND_IS_AIV {
        if (GetSubBlockIdx() == 1) {
            printf("plain\n");
            std::printf("%d of %u, %s\n", GetBlockIdx(), GetTaskRatio(), "text");
            AscendC::printf("%f %x %d%%\n", half(1.5), -1, true);
            PRINTF("%p\n", (__ubuf__ char*)nullptr);
            GlobalTensor<float> gm;
            gm.SetGlobalBuffer(x);
            DumpTensor(gm, 7, 4, ShapeInfo(ASCENDC_SHAPE(2, 2, 2)));
            DumpAccChkPoint(gm, 8, 2, 1);
            asc_dump_gm(x + 3, 9, 1);
        }
    }
}

__global__ __vector__ void insist(int n)
{
    assert(n > 0);
    ascendc_assert(n > 1, "n is %d\n", n);
    ASCENDC_ASSERT(n > 100, { KERNEL_LOG(KERNEL_ERROR, "only in a debug build"); });
    if (unlikely(n == 2)) {
        Trap();
    }
}

#include <cassert>
__global__ __vector__ void insist_as_in_c(int n) { assert(n > 0); }

struct Workspaces {
    TPipe pipe;
    TBuf<> buffers[2];
    GlobalTensor<int32_t> gm, z;
    LocalTensor<int32_t> ub, tile;

    __aicore__ Workspaces(__gm__ int32_t* workspace, __gm__ int32_t* out)
    {
        pipe.InitBuffer(buffers[0], 512);
        pipe.InitBuffer(buffers[1], 32);
        ub = buffers[0].Get<int32_t>();
        tile = buffers[1].Get<int32_t>();
        gm.SetGlobalBuffer(workspace);
        z.SetGlobalBuffer(out);
    }

    // z[to] = 10 * z[from] + digit
    __aicore__ void Append(int to, int from, int digit)
    {
        DataCopy(tile, z[8 * from], 8);
        PipeBarrier<PIPE_ALL>();
        tile.SetValue(0, 10 * tile.GetValue(0) + digit);
        TQueSync<PIPE_S, PIPE_MTE3> sync;
        sync.SetFlag(0);
        sync.WaitFlag(0);
        DataCopy(z[8 * to], tile, 8);
        DataSyncBarrier<MemDsbT::DDR>();
    }
};

enum Means { kNone, kFlags, kHardware, kSoftware, kPairs, kTurns, kGroups };

// Twice round, each of four cores appends its digit to the same number.
__global__ __mix__(0, 1) void relay(__gm__ int32_t* workspace, __gm__ int32_t* z, int means)
{
    Workspaces w(workspace, z);
    const int me = GetBlockIdx();
    if (means == kTurns) {
        InitDetermineComputeWorkspace(w.gm, w.ub);
    }
    for (int turn = 0; turn < 8; ++turn) {
        if (turn % 4 == me) {
            if (means == kPairs && turn > 0) {
                IBWait(w.gm, w.ub, (me + 3) % 4, 1);
            } else if (means == kTurns) {
                WaitPreBlock(w.gm, w.ub);
            }
            w.Append(0, 0, me + 1);
            if (means == kPairs && turn < 7) {
                IBSet(w.gm, w.ub, me, 1);
            } else if (means == kTurns) {
                NotifyNextBlock(w.gm, w.ub);
            }
        }
        if (means == kFlags) {
            CrossCoreSetFlag<0, PIPE_MTE3>(5);
            CrossCoreWaitFlag(5);
        } else if (means == kHardware) {
            SyncAll();
        } else if (means == kSoftware) {
            SyncAll(w.gm, w.ub);
        }
    }
}

// In each of two rounds, cores 0 and 1 write a row each, and cores 2 to 4 read both.
__global__ __vector__ void groups(__gm__ int32_t* workspace, __gm__ int32_t* z, int arriving)
{
    Workspaces w(workspace, z);
    GroupBarrier<PipeMode::MTE3_MODE> barrier((GM_ADDR)workspace, arriving, 3);
    assert(barrier.GetWorkspaceLen() == 3 * 512);
    const int me = GetBlockIdx();
    for (int round = 0; round < 2; ++round) {
        if (me < 2) {
            w.Append(2 * round + me, 2 * round + me, 2 * round + me + 1);
            if (me < arriving) {
                barrier.Arrive(me);
            }
        } else {
            barrier.Wait(me - 2);
            w.Append(2 + me, 2 * round, 0);
            w.Append(5 + me, 2 * round + 1, 0);
        }
    }
}

__global__ __vector__ void marked(__gm__ int64_t* z, __kfc_workspace__ GM_ADDR workspace)
{
    z[0] = GetSysWorkSpacePtr() == workspace ? GetUserWorkspace(nullptr) - workspace : -1;
}

__global__ __vector__ void unmarked(__gm__ int64_t* z, GM_ADDR workspace, int sets)
{
    if (sets) {
        SetSysWorkspace(workspace);
        SetSysWorkspace(nullptr);
    }
    z[0] = GetSysWorkSpacePtr() == workspace;
}

__global__ __vector__ void meet_as_vector() { SyncAll(); }

__global__ __aicore__ void meet_as_aiv_only()
{
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
    SyncAll();
}

__global__ __vector__ void keyed(__gm__ int64_t* z) { z[0] = TILING_KEY_IS(1); }
"""
TILED = """
struct Part { int32_t a, b; };
struct Tiling { int32_t n; Part part; int32_t row[2]; };

__global__ __aicore__ void tiled(__gm__ int32_t* z, GM_ADDR tiling)
{
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
    KERNEL_TASK_TYPE(2, KERNEL_TYPE_MIX_AIC_1_2);
    REGISTER_TILING_DEFAULT(Tiling);
    REGISTER_TILING_FOR_TILINGKEY("TILING_KEY_VAR == 2", Part);
    if (g_coreType == AIV && GetBlockIdx() == 0) {
        GET_TILING_DATA(whole, tiling);
        GET_TILING_DATA_WITH_STRUCT(Part, head, tiling);
        GET_TILING_DATA_MEMBER(Tiling, row, row, tiling);
        GET_TILING_DATA_PTR_WITH_STRUCT(Tiling, inGm, tiling);
        COPY_TILING_WITH_STRUCT(Part, &inGm->part, part);
        COPY_TILING_WITH_ARRAY(int32_t, 2, inGm->row, copied);
        const int32_t all[] = {whole.n, head.b, part->b, row[0], (*copied)[1], TILING_KEY_IS(1), TILING_KEY_LIST(2, 3),
                               (int32_t)GetTaskRatio()};
        for (int i = 0; i < 8; ++i) {
            z[i] = all[i];
        }
    }
}
"""
NONE, FLAGS, HARDWARE, SOFTWARE, PAIRS, TURNS = range(6)


def failure(kernel, *arguments):
    with pytest.raises(npusim.KernelError) as error:
        kernel(*arguments)
    return error.value.findings[0]


def test_every_spelling_of_printf_and_every_dump_prints(capsys):
    compiled(KERNELS).speak[1](np.float32([1, 2, 3, 4]))
    lines = capsys.readouterr().out.splitlines()
    assert lines[:4] == ["plain", "1 of 2, text", "1.500000 ffffffff 1%", "0x0"]
    assert lines[5:7] == ["[[1.000000, 2.000000],", "[3.000000, 4.000000]]"]
    assert lines[8::2] == ["[3.000000]", "[4.000000]"]


@pytest.mark.parametrize(
    ("name", "n", "said", "line"),
    [
        ("insist", 0, "`n > 0` is false", "assert(n > 0);"),
        ("insist", 1, "`n > 1` is false: n is 1", "ascendc_assert(n > 1"),
        ("insist", 2, "Trap", "Trap();"),
        ("insist_as_in_c", 0, "`n > 0` is false", "insist_as_in_c"),
    ],
)
def test_a_failed_assert_is_a_finding_at_its_line(name, n, said, line):
    kernel = compiled(KERNELS)[name][1]
    assert not kernel(3).findings
    finding = failure(kernel, n)
    assert said in str(finding) and line in finding.source


@pytest.mark.parametrize("means", [FLAGS, HARDWARE, SOFTWARE, PAIRS, TURNS])
def test_each_means_keeps_the_cores_in_order(means):
    workspace, z = np.full(64, 9 * (means == TURNS), np.int32), np.zeros(8, np.int32)
    assert not compiled(KERNELS).relay[4](workspace, z, means).findings
    assert z[0] == 12341234
    assert workspace[:32:8].tolist() == [8 * (means == SOFTWARE)] * 4


def test_with_no_means_they_race():
    kernel = compiled(KERNELS).relay[4]
    assert failure(kernel, np.zeros(64, np.int32), np.zeros(8, np.int32), NONE).kind == "cross-core-race"


def test_flags_are_doubtful_with_a_qualifier_and_wrong_with_a_kernel_type():
    (doubt,) = compiled(KERNELS).meet_as_vector[2]().findings
    assert (doubt.severity, doubt.fix) == ("warning", "declare the kernel __mix__(0, 1)")
    assert "AIV_ONLY" in failure(compiled(KERNELS).meet_as_aiv_only[2]).message


def test_a_group_waits_for_all_of_the_other_and_leaves_its_counts():
    kernel, workspace, z = compiled(KERNELS).groups[5], np.zeros(384, np.int32), np.zeros(80, np.int32)
    assert not kernel(workspace, z, 2).findings
    assert z[::8].tolist() == [1, 2, 3, 4, 30, 30, 30, 40, 40, 40]
    assert "holds 4 and not 0" in failure(kernel, workspace, z, 2).message
    assert failure(kernel, np.zeros_like(workspace), z, 1).kind == "cross-core-race"


def test_the_systems_workspace_is_marked_or_set():
    module, z, workspace = compiled(KERNELS), np.zeros(1, np.int64), np.zeros(8, np.uint8)
    assert not module.marked[1](z, workspace).findings and z[0] == 16 << 20
    assert not module.unmarked[1](z, workspace, 1).findings and z[0] == 1
    assert "null pointer" in module.unmarked[1](z, workspace, 0).findings[0].message


def test_a_tiling_key_must_be_given():
    assert "TILING_KEY_VAR" in failure(compiled(KERNELS).keyed[1], np.zeros(1, np.int64)).fix


@pytest.mark.parametrize(("key", "last"), [(1, [1, 0, 1]), (2, [0, 1, 2])])
def test_tiling_data_is_read_and_the_key_picks_the_cores(key, last):
    z = np.zeros(8, np.int32)
    ascendc.load(written(HEAD + TILED), defines={"TILING_KEY_VAR": key}).tiled[1](z, np.int32([11, 12, 13, 14, 15]))
    assert z.tolist() == [11, 12, 13, 14, 15, *last]
