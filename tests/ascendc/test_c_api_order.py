"""Order and addresses in kernels that have only pointers. Auto-sync follows tensors, and inserts nothing for these."""

import numpy as np
import pytest
from cpp import HEAD, compiled, written

import npusim
from npusim import KernelError, ascendc

TEXT = """
#include "c_api/asc_simd.h"

// Each step but the one that is left out orders the two accesses around it.
__global__ __vector__ void by_offsets(__gm__ float* x, __gm__ float* z, int left_out)
{
    __ubuf__ float* loaded = (__ubuf__ float*)0;
    auto doubled = reinterpret_cast<__ubuf__ float*>(1024);
    __ubuf__ float* tripled = (__ubuf__ float*)get_imm(2048);
    copy_gm_to_ubuf(loaded, x, 0, 1, 8, 0, 0);
    if (left_out != 1) { set_flag(PIPE_MTE2, PIPE_S, EVENT_ID0); wait_flag(PIPE_MTE2, PIPE_S, EVENT_ID0); }
    loaded[0] = 100;
    if (left_out != 2) { set_flag(PIPE_S, PIPE_V, EVENT_ID0); wait_flag(PIPE_S, PIPE_V, EVENT_ID0); }
    vadd(doubled, loaded, loaded, 1, 1, 1, 1, 8, 8, 8);
    if (left_out != 3) pipe_barrier(PIPE_V);
    vadd(tripled, doubled, loaded, 1, 1, 1, 1, 8, 8, 8);
    if (left_out != 4) { set_flag(PIPE_V, PIPE_S, EVENT_ID0); wait_flag(PIPE_V, PIPE_S, EVENT_ID0); }
    tripled[2] = tripled[1];
    if (left_out != 5) { set_flag(PIPE_S, PIPE_MTE3, EVENT_ID0); wait_flag(PIPE_S, PIPE_MTE3, EVENT_ID0); }
    copy_ubuf_to_gm(z, tripled, 0, 1, 8, 0, 0);
}

__global__ __vector__ void among_tensors(__gm__ float* z, int way)
{
    LocalTensor<float> t(TPosition::VECCALC, 0, 64);
    auto p = (__ubuf__ float*)t.GetPhyAddr();
    Duplicate(t, 2.0f, 64);
    if (way == 0) t(1) += t(0);
    if (way == 1) p[1] += p[0];
    if (way == 2) Adds(t, t, 2.0f, 64);
    if (way == 3) vadds(p, p, 2.0f, 1, 1, 1, 8, 8);
    asc_sync();
    asc_copy_ub2gm(z, p, 256);
}

__global__ __vector__ void counted_then_repeated(__gm__ float* z, bool resets)
{
    __ubuf__ float values[64];
    asc_duplicate_sync(values, 1, 64);
    if (resets) asc_set_vector_mask(~0ULL, ~0ULL);
    asc_add(values, values, values, 1, 1, 1, 1, 8, 8, 8);
    asc_sync_vec();
    asc_copy_ub2gm(z, values, 256);
}

__global__ __vector__ void sized(__gm__ int16_t* x, __gm__ int16_t* z, uint32_t size, bool aligns)
{
    __ubuf__ int16_t values[64];
    aligns ? asc_copy_gm2ub_align(values, x, size) : asc_copy_gm2ub(values, x, size);
    asc_sync_mte2(0);
    asc_copy_ub2gm_align(z, values, size);
    asc_sync_mte3(0);
}

__global__ __vector__ void padded_and_added(__gm__ half* x, __gm__ half* z)
{
    __ubuf__ half rows[32];
    asc_set_copy_pad_val(half(7));
    asc_copy_gm2ub_align(rows, x, 2, 10, 3, 8, 2, 0);
    asc_sync_mte2(0);
    asc_set_atomic_add_float16();
    asc_copy_ub2gm(z, rows, 64);
    asc_set_atomic_none();
}

// Each core reads its neighbour's word, in a line of its own.
__global__ __mix__(0, 1) void ring(__gm__ int32_t* words, __gm__ int32_t* z, int way)
{
    const int64_t me = asc_get_block_idx(), next = (me + 1) % asc_get_block_num();
    words[16 * me] = asc_popc(asc_set_nthbit(6, 40)) + me;
    if (way != 1) asc_dcci_single(words + 16 * me);
    asc_sync_data_barrier(DSB_ALL);
    if (way == 0) asc_sync_inter_arrive(PIPE_MTE3, 3); else ffts_cross_core_sync(PIPE_MTE3, 0x301);
    asc_sync_inter_wait(PIPE_S, 3);
    st_dev(ld_dev(words + 16 * next, 0), z, 64 * me);
}

__global__ __vector__ void control(__gm__ int64_t* z, int bit)
{
    asc_set_ctrl(asc_set_nthbit(asc_get_ctrl(), bit));
    z[0] = asc_get_ctrl();
    asc_set_mask_norm();
}
"""
X = np.arange(64, dtype=np.float32)


def finding(launch, *arguments):
    with pytest.raises(KernelError) as raised:
        launch(*arguments)
    return raised.value.findings[0]


def test_offsets_serve_as_pointers_for_every_pipe():
    z = np.zeros_like(X)
    assert not compiled(TEXT).by_offsets[1](X, z, 0).findings
    assert z.tolist() == [300, 3, 3, *3 * X[3:]]


@pytest.mark.parametrize(
    ("left_out", "name", "fix"),
    [
        (1, "loaded", "set_flag(PIPE_MTE2, PIPE_S, "),
        (2, "loaded", "set_flag(PIPE_S, PIPE_V, "),
        (3, "doubled", "pipe_barrier(PIPE_V);"),
        (4, "tripled", "set_flag(PIPE_V, PIPE_S, "),
        (5, "tripled", "set_flag(PIPE_S, PIPE_MTE3, "),
    ],
)
def test_each_missing_order_is_a_race_on_the_pointer_by_its_name(left_out, name, fix):
    with npusim.Device(keep_going=True):
        found = compiled(TEXT).by_offsets[1](X, np.zeros_like(X), left_out).findings
    assert any(f.kind == "race" and f"`{name}`" in f.message and fix in f.fix for f in found), found


@pytest.mark.parametrize("way", [0, 2])
def test_auto_sync_orders_tensors_but_not_their_pointers(way):
    z = np.zeros_like(X)
    assert not compiled(TEXT).among_tensors[1](z, way).findings
    assert z[1] == 4
    assert "plain pointer" in finding(compiled(TEXT).among_tensors[1], z, way + 1).message


def test_without_auto_sync_those_tensors_race():
    module = ascendc.load(written(HEAD + TEXT), auto_sync=False)
    assert finding(module.among_tensors[1], np.zeros_like(X), 0).kind == "race"


def test_a_count_form_leaves_its_count_in_the_mask():
    z = np.zeros_like(X)
    compiled(TEXT).counted_then_repeated[1](z, True)
    assert (z == 2).all()
    assert finding(compiled(TEXT).counted_then_repeated[1], z, False).kind == "leftover-mode"


def test_only_the_align_forms_copy_a_part_of_a_block():
    x, z = np.arange(1, 21, dtype=np.int16), np.zeros(20, np.int16)
    compiled(TEXT).sized[1](x, z, 40, True)
    assert (z == x).all()
    assert finding(compiled(TEXT).sized[1], x, z, 40, False).kind == "granularity"


def test_the_padding_and_the_atomic_mode_come_from_registers():
    x, z = np.arange(11, dtype=np.float16), np.ones(32, np.float16)
    compiled(TEXT).padded_and_added[1](x, z)
    assert (z - 1).tolist() == [*[7] * 3, *x[:5], *[7] * 11, *x[6:], *[7] * 8]


def test_cores_meet_by_flags_and_see_what_was_cleaned_from_the_cache():
    for way in (0, 2):
        z = np.zeros(48, np.int32)
        compiled(TEXT).ring[3](np.zeros_like(z), z, way)
        assert z[::16].tolist() == [4, 5, 3]
    assert finding(compiled(TEXT).ring[3], np.zeros_like(z), z, 1).kind == "scalar-cache"


def test_the_control_register_keeps_the_bits_that_are_simulated():
    z = np.zeros(1, np.int64)
    for bit in (46, 47, 51, 56):
        compiled(TEXT).control[1](z, bit)
        assert z[0] == 1 << 48 | 1 << bit
    for bit in (49, 53, 59):
        assert finding(compiled(TEXT).control[1], z, bit).kind == "argument"
