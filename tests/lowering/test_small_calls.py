"""Queries, settings and rare calls, each against what the vendor's manual says of it."""

import numpy as np
import pytest
from rig import Rig
from twins import ALL, POS, TYPES, f16, f32, gm, ub, zeros

import npusim
from npusim import asc


@asc.jit(auto_sync=False)
def _kernel(x, body: asc.ConstExpr):
    body(x)


def on_cores(body, x=None, cores=1, kind=TYPES.AIV_ONLY, finds=()):
    """What `body(x)` returns on each core."""
    results = []
    with npusim.Device(keep_going=True, timing=False, ignore=["portability"]):
        x = zeros(64) if x is None else x
        run = _kernel[cores](x, lambda x: results.append(body(x)), kernel_type=kind)
    assert [finding.kind for finding in run.findings] == list(finds), "\n".join(map(str, run.findings))
    return results


@pytest.mark.parametrize(
    ("name", "arguments", "result"),
    [
        ("count_bits_cnt_same_as_sign_bit", (0x0100000000000020,), 6),
        ("count_bits_cnt_same_as_sign_bit", (0,), -1),
        ("count_bits_cnt_same_as_sign_bit", (-1,), -1),
        ("count_bits_cnt_same_as_sign_bit", (-2,), 62),
        ("scalar_get_sff_value", (0x1000000000000100, 1), 8),
        ("scalar_get_sff_value", (2**64 - 1, 0), -1),
        ("scalar_count_leading_zero", (0x0100000000000020,), 7),
        ("scalar_count_leading_zero", (0,), 64),
        ("scalar_get_count_of_value", (0xFFFF, 1), 16),
        ("scalar_get_count_of_value", (0xFFFF, 0), 48),
        ("scalar_cast", (2.5, asc.int32, asc.RoundMode.CAST_RINT), 2),
        ("scalar_cast", (2.5, asc.int32, asc.RoundMode.CAST_ROUND), 3),
        ("scalar_cast", (-2.25, asc.int32, asc.RoundMode.CAST_FLOOR), -3),
        ("scalar_cast", (-2.75, asc.int32, asc.RoundMode.CAST_CEIL), -2),
        ("ceildiv", (65, 32), 3),
        ("get_data_block_size_in_bytes", (), 32),
        ("get_icache_preload_status", (), 0),
        ("get_sort_len", (128, f16), 512),
        ("get_sort_offset", (128, f32), 256),
    ],
)
def test_scalar_calls(name, arguments, result):
    assert on_cores(lambda x: int(getattr(asc, name)(*arguments))) == [result]


def test_kinds_of_type():
    kinds = [(t.is_int(), t.is_signed(), t.is_unsigned(), t.is_float()) for t in (asc.int8, asc.uint32, asc.bfloat16)]
    assert kinds == [(True, True, False, False), (True, False, True, False), (False, False, False, True)]
    assert f16.is_numeric() and not f16.is_void()


def test_static_assert():
    asc.static_assert(asc.ConstExpr.unwrap(asc.ConstExpr(3)) == 3)
    with pytest.raises(AssertionError, match="too wide"):
        asc.static_assert(False, "too wide")


@pytest.mark.parametrize(("kind", "counts"), [(TYPES.AIV_ONLY, [1]), (TYPES.MIX_AIC_1_2, [1, 2, 2])])
def test_cores_of_a_kind_in_a_block(kind, counts):
    assert on_cores(lambda x: int(asc.get_sub_block_num()), kind=kind) == counts


def test_hints_issue_nothing():
    def hints(x):
        asc.data_cache_preload(gm(x), 0)
        asc.icache_preload(2)
        asc.metrics_prof_start()
        asc.set_mm_layout_transform(True)
        asc.set_load_data_boundary(0)
        asc.get_arch_version(0)
        asc.metrics_prof_stop()

    with npusim.Device(timing=False):
        assert not any(_kernel[1](zeros(8), hints).instructions.values())


def test_no_branch_may_depend_on_the_program_counter():
    on_cores(lambda x: bool(asc.get_program_counter()), finds=["undefined"])


def test_checkpoints_and_time_stamps_print(capsys):
    def body(x):
        asc.dump_acc_chk_point(gm(x), 7, 40, 2)
        asc.print_time_stamp(65577)

    on_cores(body, np.arange(64, dtype=np.int32) + 100)
    printed = capsys.readouterr().out
    assert "140, 141" in printed and "142" not in printed and "desc_id=65577" in printed


def test_what_a_tensor_tells_of_itself():
    def body(x):
        whole, part, tensor = ub(64, 32), ub(512, 16, f16), gm(x)
        told = [whole.get_length(), whole.get_position()]
        whole.set_buffer_len(64)
        part.set_addr_with_offset(whole, 8)  # in elements of `whole`
        tensor.set_shape_info(asc.ShapeInfo([4, 16], [3, 10]))
        shape, allocator = tensor.get_shape_info(), asc.LocalMemAllocator()
        told += whole.get_size(), part.get_phy_addr(), shape.original_shape(1), asc.get_shape_size(shape)
        start = int(allocator.get_cur_addr())
        allocator.alloc(POS.VECCALC, f32, 8)
        return [*map(int, told), int(allocator.get_cur_addr()) - start]

    assert on_cores(body) == [[128, POS.VECCALC, 16, 96, 10, 64, 32]]


def test_what_a_queue_tells_of_itself():
    def body(x):
        pipe, queue, told = asc.TPipe(), asc.TQue(POS.VECIN, 1), []
        pipe.init_buffer(queue, 2, 64)

        def ask():
            queries = queue.has_idle_buffer, queue.vacant_in_que, queue.has_tensor_in_que, queue.get_tensor_count_in_que
            told.append([int(query()) for query in queries])

        ask()
        first, second = queue.alloc_tensor(f32), queue.alloc_tensor(f32)
        first.set_user_tag(9)
        queue.enque(first)
        ask()
        again = queue.deque(f32)
        tag = int(again.get_user_tag())
        queue.free_tensor(again)
        ask()
        queue.free_tensor(second)
        queue.free_all_event()
        ids = [int(pipe.alloc_event_id(asc.HardEvent.V_MTE2)) for _ in range(2)]
        for number in ids:
            pipe.release_event_id(number, asc.HardEvent.V_MTE2)
        return told, tag, ids, int(pipe.fetch_event_id(asc.HardEvent.V_MTE2)), asc.get_tpipe_ptr() is pipe

    assert on_cores(body) == [([[1, 1, 0, 0], [0, 0, 1, 1], [1, 1, 0, 0]], 9, [0, 1], 0, True)]


def test_the_system_workspace_is_the_first_that_was_set():
    def body(x):
        asc.set_sys_workspace(x + 2)
        asc.set_sys_workspace(x)
        return int(gm(asc.get_sys_workspace()).get_value(0))

    assert on_cores(body, np.arange(8, dtype=np.int32)) == [2]


def test_init_soc_state_ends_the_sticky_modes():
    def body(x):
        asc.set_atomic_add(f32)
        asc.set_mask_count()
        asc.set_store_atomic_config(asc.AtomicDtype.ATOMIC_F16, asc.AtomicOp.ATOMIC_SUM)
        before = tuple(map(int, asc.get_store_atomic_config()))
        asc.init_soc_state()
        return before

    assert on_cores(body) == [(2, 0)]  # and no mode is reported as left on


@pytest.mark.parametrize(("name", "combine"), [("set_atomic_max", np.maximum), ("set_atomic_min", np.minimum)])
def test_the_atomic_type_changes_without_the_operation(name, combine):
    rig = Rig()
    old, new = np.arange(-4, 4), np.arange(4, -4, -1)
    dst = rig.tensor("int32", old, "GM")
    getattr(rig, name)(f32)
    rig.set_atomic_type(asc.int32)
    rig.data_copy(dst, rig.tensor("int32", new), 8)
    rig.set_atomic_none()
    outcome = rig.run()
    assert not outcome.findings and (outcome[dst] == combine(old, new)).all()


def append(x):
    """Adds this core's digit to the number in x[0]."""
    local = ub(0, 8, asc.int32)
    asc.data_copy(local, gm(x), 8)
    asc.data_sync_barrier(asc.MemDsbT.ALL)
    local.set_value(0, local.get_value(0) * 10 + asc.get_block_idx() + 1)
    asc.pipe_barrier(ALL)
    asc.data_copy(gm(x), local, 8)


def test_ib_wait_lets_a_later_core_go_first():
    def body(x):
        arguments = gm(x)[8:], ub(64, 8, asc.int32), 1, 0
        if asc.get_block_idx() == 0:
            asc.ib_wait(*arguments)
        append(x)
        if asc.get_block_idx() == 1:
            asc.ib_set(*arguments)

    on_cores(body, x := zeros(256, np.int32), cores=2)
    assert x[0] == 21


def test_cores_take_turns_round_after_round():
    def body(x):
        ub(64, 32, asc.int32).set_value(3 * 8, 1)
        for _ in range(2):
            asc.wait_pre_block(gm(x)[8:], ub(64, 32, asc.int32))
            append(x)
            asc.notify_next_block(gm(x)[8:], ub(64, 32, asc.int32))

    on_cores(body, x := zeros(256, np.int32), cores=3)
    assert x[0] == 123123


def test_the_compare_mask_register_keeps_16_bytes():
    rig = Rig()
    dst = rig.tensor("uint8", np.zeros(32))
    rig.set_cmp_mask(rig.tensor("uint8", np.arange(1, 33)))
    rig.get_cmp_mask(dst)
    assert rig.run()[dst].tolist() == [*range(1, 17)] + [0] * 16


def test_gather_mask_leaves_its_count():
    rig = Rig()
    rig.gather_mask(rig.tensor("float32"), rig.tensor("float32"), 3, False, 0, asc.GatherMaskParams(1, 2, 8, 0))
    rig.get_gather_mask_remain_count()
    assert int(rig.run().returned[1]) == 32  # the first of every four, in two repeats of 64


@pytest.mark.parametrize("by_block", [False, True])
def test_bilinear_interpolation_sums_weighted_blocks(by_block):
    rig = Rig()
    src, weights, blocks = np.arange(512) % 23, np.arange(2, 34), rig.random.permutation(32)
    dst = rig.tensor("float16", np.zeros(256))
    sources = rig.tensor("float16", src), rig.tensor("uint32", 32 * blocks), rig.tensor("float16", weights)
    rig.bilinear_interpolation(dst, *sources, 128, 2, by_block, 1, 128, 2, rig.tensor("uint8", 2048))
    factors = weights.reshape(2, 2, 8, 1) if by_block else weights[:4].reshape(2, 2, 1, 1)
    outcome = rig.run()
    assert not outcome.findings
    assert (outcome[dst] == (src.reshape(32, 16)[blocks].reshape(2, 2, 8, 16) * factors).sum(1).ravel()).all()


def test_a_3d_load_takes_its_map_padding_and_repeats_from_the_registers():
    rig, pixels = Rig(), np.arange(28 * 16).reshape(4, 7, 16)
    dst = rig.tensor("float16", np.zeros(512), "L0A")
    rig.set_fmatrix(4, 7, (1, 0, 0, 0))
    rig.set_load_data_padding_value(asc.number(-3, asc.float16))
    rig.set_load_data_repeat(asc.LoadDataRepeatParam(2, 1, 0))
    rig.load_data(dst, rig.tensor("float16", pixels, "L1"), asc.LoadData3DParamsV2Pro(16, ext_config=16 << 16 | 16))
    assert (rig.run()[dst] == np.pad(pixels, ((0, 0), (1, 0), (0, 0)), constant_values=-3).ravel()).all()


@pytest.mark.parametrize(("to_zero", "steps"), [(True, 1), (False, 2)])
def test_hf32_takes_a_tie_towards_zero_or_to_even(to_zero, steps):
    rig = Rig()
    dst, left = rig.tensor("float32", 1024, "L0C"), rig.tensor("float32", np.full(128, 1 + 1.5 * 2**-11), "L0A")
    rig.set_hf32_mode(True)
    rig.set_hf32_trans_mode(to_zero)
    rig.mmad(dst, left, rig.tensor("float32", np.ones(128), "L0B"), asc.MmadParams(16, 16, 1))
    assert (rig.run()[dst][:256] == 1 + steps * 2**-11).all()


def test_a_copy_from_l0c_scales_by_the_word_in_the_register():
    rig = Rig()
    dst, src = rig.tensor("float16", np.zeros(256), "GM"), rig.tensor("int32", np.arange(256), "L0C")
    rig.set_fix_pipe_pre_quant_flag(int(np.float32(0.25).view(np.uint32)))
    rig.data_copy(dst, src, asc.DataCopyCO12DstParams(16, 16, 16, 16, asc.QuantModes.DEQF16))
    assert (rig.run()[dst] == np.arange(256) / 4).all()


def test_init_soc_state_clears_the_padding_of_3d_loads():
    rig = Rig()
    dst = rig.tensor("float16", np.ones(256), "L0A")
    rig.set_fmatrix(1, 15, (1, 0, 0, 0))
    rig.set_load_data_padding_value(-3)
    rig.init_soc_state()
    rig.load_data(dst, rig.tensor("float16", 512, "L1"), asc.LoadData3DParamsV2Pro(16, ext_config=16 << 16 | 16))
    assert not rig.run()[dst][:16].any()


def test_init_soc_state_keeps_the_padding_of_copies():
    rig = Rig()
    dst, src = rig.tensor("float32", np.zeros(8)), rig.tensor("float32", np.ones(8), "GM")
    rig.set_pad_value(7.0, f32)
    rig.init_soc_state()
    rig.data_copy_pad(dst, src, asc.DataCopyExtParams(1, 20), asc.DataCopyPadExtParams(f32, False, 0, 3))
    assert rig.run()[dst].tolist() == [1] * 5 + [7] * 3


@pytest.mark.parametrize("scalar_first", [False, True])
def test_a_zero_byte_selects_the_first_source(scalar_first):
    rig = Rig()
    values, hidden = np.arange(64).reshape(2, 32), rig.random.integers(0, 3, (2, 64))
    dst, sources = rig.tensor("float32", np.zeros(64)), [rig.tensor("float32", values), -1.0]
    mask, shape = rig.tensor("uint8", hidden), asc.SelectWithBytesMaskShapeInfo(2, 32, 64)
    rig.select_with_bytes_mask(dst, *sources[:: -1 if scalar_first else 1], mask, rig.tensor("uint8", 2048), shape)
    assert (rig.run()[dst] == np.where((hidden[:, :32] == 0) != scalar_first, values, -1).ravel()).all()


def test_sizes_and_addresses():
    def body(x):
        whole, part = asc.GlobalTensor(), ub(0, 32)
        whole.set_global_buffer(x, 48)
        part.set_size(24)
        small = asc.array(asc.int32, 3, 7)
        later = gm(whole.get_phy_addr(5)).get_value(0)
        told = whole.get_size(), later, part.get_size(), small[2], asc.property(asc.TOTAL_L0C_SIZE)
        return list(map(int, told))

    assert on_cores(body, np.arange(64, dtype=np.int32)) == [[48, 5, 24, 7, 128 * 1024]]


def test_trap_ends_the_kernel():
    assert on_cores(lambda x: asc.trap(), finds=["argument"]) == []
