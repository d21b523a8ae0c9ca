"""The rules of the vendor's library for TPipe, pools, queues and barriers, each from both sides."""

import re

import numpy as np
import pytest
from twins import ALL, POS, TYPES, E, f16, f32, gm, i32, ub

import npusim
from npusim import asc

MTE3 = asc.PipeID.PIPE_MTE3
VECTOR, CUBE, MIXED = TYPES.MIX_AIV_1_0, TYPES.AIC_ONLY, TYPES.MIX_AIC_1_2


@asc.jit(auto_sync=False)
def _kernel(workspace, body: asc.ConstExpr):
    body(gm(workspace))


def findings(body, value=None, kind=VECTOR, blocks=1, memory=None, **options):
    memory = np.zeros(4096, np.int32) if memory is None else memory
    with npusim.Device(timing=False, ignore=["portability"], **options):
        try:
            return _kernel[blocks](memory, lambda x: body(x, value), kernel_type=kind).findings
        except npusim.KernelError as error:
            return error.findings


def rules(*arguments, **options):
    return [finding.rule for finding in findings(*arguments, **options)]


def scratch(size=512, dtype=i32):
    asc.TPipe().init_buffer(buf := asc.TBuf(), size)
    return buf.get(dtype)


def cycle(queue):
    queue.free_tensor(queue.alloc_tensor(f32))


def pool_position(x, position):
    asc.TPipe().init_buf_pool(asc.TBufPool(position), 512)


def pool_size(x, size):
    asc.TPipe().init_buf_pool(asc.TBufPool(POS.VECIN, size), 512)


def shared_position(x, position):
    pipe, first = asc.TPipe(), asc.TBufPool(POS.A1)
    pipe.init_buf_pool(first, 512)
    pipe.init_buf_pool(asc.TBufPool(position), 512, first)


def buffer_after_reset(x, again):
    pipe, pool = asc.TPipe(), asc.TBufPool()
    pipe.init_buffer(asc.TBuf(), 64)
    pipe.init_buf_pool(pool, 512)
    pool.reset()
    if again:
        pipe.init_buf_pool(pool, 512)
    pool.init_buffer(buf := asc.TBuf(), 32)
    assert buf.get(f32).get_phy_addr() == (576 if again else 0)


def queue_after_reset(x, resets):
    pipe, pool, queue = asc.TPipe(), asc.TBufPool(), asc.TQue()
    pipe.init_buf_pool(pool, 512)
    pool.init_buffer(queue, 1, 32)
    cycle(queue)
    if resets:
        pool.reset()
    cycle(queue)


def pooled_depth(x, depth):
    asc.TPipe().init_buf_pool(pool := asc.TBufPool(), 512)
    pool.init_buffer(asc.TQue(POS.VECIN, depth), 1, 32)


def sizes(x, given):
    asc.TPipe().init_buffer(asc.TQue(), *given)


def carved(x, offset):
    asc.TPipe().init_buffer(buf := asc.TBuf(), 128)
    buf.get_with_offset(16, offset, f32)


def by_type(x, depth):
    asc.TPipe().init_buffer(queue := asc.TQue(POS.VECIN, depth), 1, 32)
    cycle(queue)


def in_place(x, depth):
    asc.TPipe().init_buffer(queue := asc.TQue(POS.VECIN, depth), 1, 32)
    queue.alloc_tensor(tile := asc.LocalTensor(f32))
    queue.free_tensor(tile)


def user_positions(x, positions):
    asc.TPipe().init_buffer(queue := asc.TQueBind(POS.VECIN, POS.VECOUT, 1), 1, 32)
    queue.enque(queue.alloc_tensor(f32), POS.GM, POS.VECIN)
    queue.free_tensor(queue.deque(f32, *positions))


def released(x, times):
    number = (pipe := asc.TPipe()).alloc_event_id(E.V_S)
    for _ in range(times):
        pipe.release_event_id(number, E.V_S)


def allocator(x, position):
    asc.LocalMemAllocator(asc.Hardware.L0B).alloc(position, f16, 256)


def restarted(x, calls):
    pipe = asc.TPipe()
    for call in calls:
        getattr(pipe, call)()
    pipe.init_buffer(queue := asc.TQue(POS.A2, 1), 1, 512)
    cycle(queue)


def used_cores(x, count):
    local = scratch()
    asc.sync_all(x, local, count)


def workspace_type(x, dtype):
    asc.sync_all(x, scratch(dtype=dtype))


def workspace_size(x, size):
    asc.sync_all(x, scratch(size))


def hand_over(x, local, slot=0):
    if asc.get_block_idx() < 2:
        (asc.ib_wait if asc.get_block_idx() else asc.ib_set)(x, local, slot, 0)


def handshake_slot(x, slot):
    hand_over(x, scratch(), slot)


def handshake_after_barrier(x, start):
    asc.sync_all(x, local := scratch())
    hand_over(x[start:], local)


def unanswered(x, waits):
    if waits or asc.get_block_idx() == 0:
        hand_over(x, scratch())


def turns(x, overwritten):
    (local := scratch()).set_value(3 * 8, 1)
    for _ in range(2):
        asc.wait_pre_block(x, local)
        asc.notify_next_block(x, local)
        if overwritten:
            local.set_value(3 * 8, 1)


def mode_change(x, waits_between):
    if asc.ascend_is_aiv():
        asc.cross_core_set_flag(6, 1, MTE3)
        if waits_between:
            asc.cross_core_wait_flag(6)
        asc.cross_core_set_flag(6, 0, MTE3)
        for _ in range(2 - waits_between):
            asc.cross_core_wait_flag(6)


def lone_mode(x, mode):
    asc.cross_core_set_flag(6, mode, MTE3)
    asc.cross_core_wait_flag(6)


def cubes_at_barrier(x, count):
    if asc.ascend_is_aiv() or asc.get_block_idx() < count:
        asc.sync_all()


def memory_barrier(x, memories):
    asc.duplicate(tile := ub(0, 8, i32), 1, 8)
    asc.data_sync_barrier(memories)
    asc.data_copy(x, tile, 8)


@pytest.mark.parametrize(
    ("body", "right", "wrong", "rule", "kind", "blocks"),
    [
        (pool_position, POS.B1, POS.CO1, "argument.pool-position", CUBE, 1),
        (pool_size, 16, 17, "capacity.pool-size", VECTOR, 1),
        (shared_position, POS.B1, POS.VECOUT, "queue.pool-memory", MIXED, 1),
        (buffer_after_reset, True, False, "queue.reset-pool", VECTOR, 1),
        (queue_after_reset, False, True, "queue.after-reset", VECTOR, 1),
        (pooled_depth, 1, 0, "queue.in-place-in-pool", VECTOR, 1),
        (sizes, (1, 1), (0, 1), "argument.empty-buffer", VECTOR, 1),
        (sizes, (1, 1), (1, 0), "argument.empty-buffer", VECTOR, 1),
        (carved, 64, 96, "local-overrun.carved", VECTOR, 1),
        (by_type, 1, 0, "queue.form", VECTOR, 1),
        (in_place, 0, 1, "queue.form", VECTOR, 1),
        (user_positions, (POS.GM, POS.VECIN), (), "queue.other-positions", VECTOR, 1),
        (released, 1, 2, "event.not-allocated", VECTOR, 1),
        (allocator, POS.B2, POS.B1, "argument.allocator-memory", CUBE, 1),
        (restarted, ["destroy", "init"], ["init"], "event.set-twice", CUBE, 1),
        (restarted, ["destroy", "init"], ["reset"], "event.set-twice", CUBE, 1),
        (used_cores, 3, 4, "cross-core-sync.used-cores", VECTOR, 3),
        (workspace_type, i32, asc.uint32, "type.sync-workspace", VECTOR, 3),
        (workspace_size, 96, 64, "local-overrun.sync-workspace", VECTOR, 3),
        (handshake_slot, 2, 3, "argument.handshake-slot", VECTOR, 3),
        (handshake_after_barrier, 24, 16, "cross-core-sync.dirty-workspace", VECTOR, 3),
        (unanswered, True, False, "cross-core-sync.left-in-workspace", VECTOR, 2),
        (turns, False, True, "cross-core-sync.round", VECTOR, 3),
        (mode_change, True, False, "cross-core-sync.mode-change", MIXED, 2),
        (lone_mode, 0, 1, "cross-core-sync.mode-without-cube", VECTOR, 2),
        (cubes_at_barrier, 2, 1, "cross-core-sync.some-cubes", MIXED, 2),
        (memory_barrier, asc.MemDsbT.UB, asc.MemDsbT.DDR, "race.pipes", VECTOR, 1),
    ],
)
def test_each_rule_from_both_sides(body, right, wrong, rule, kind, blocks):
    assert rules(body, right, kind, blocks) == []
    assert rules(body, wrong, kind, blocks)[0] == rule


def test_a_software_barrier_counts_on_from_equal_slots_only():
    memory = np.zeros(64, np.int32)
    for launches in (1, 2):
        assert rules(used_cores, 0, blocks=3, memory=memory) == []
        assert memory[::8].tolist() == [launches] * 3 + [0] * 5
    assert rules(used_cores, 0, blocks=4, memory=memory) == ["cross-core-sync.dirty-workspace"]


@pytest.mark.parametrize(("restart", "result"), [(asc.TPipe, 1), (None, 6)])
def test_a_new_tpipe_resets_the_modes_and_init_does_not(restart, result):
    def body(x, _):
        (pipe := asc.TPipe()).destroy()
        asc.set_atomic_add(i32)
        (restart or pipe.init)()
        asc.duplicate(tile := ub(0, 8, i32), 1, 8)
        asc.pipe_barrier(ALL)
        asc.data_copy(x, tile, 8)
        asc.set_atomic_none()

    assert rules(body, memory=(memory := np.full(8, 5, np.int32))) == []
    assert memory.tolist() == [result] * 8


def test_an_allocator_does_not_pad():
    def body(x, _):
        (places := asc.LocalMemAllocator()).alloc(POS.VECIN, f32, 3)
        asc.duplicate(places.alloc(POS.VECIN, f32, 8), 0.0, 8)

    assert [finding.kind for finding in findings(body)] == ["alignment"]


def test_each_vector_core_has_its_own_buffers_at_the_top_of_l1():
    def body(x, found):
        asc.TPipe().init_buffer(queue := asc.TQueBind(POS.VECOUT, POS.TSCM, 1), 2, 1024)
        if asc.ascend_is_aiv():
            found.append(int((tile := queue.alloc_tensor(f16)).get_phy_addr()))
            queue.free_tensor(tile)

    assert rules(body, addresses := [], MIXED) == []
    assert addresses == [512 * 1024 - 128 - 4096, 512 * 1024 - 128 - 2048]


@pytest.mark.parametrize("keep_going", [False, True])
def test_the_advice_for_a_full_ub_counts_the_later_buffers(keep_going):
    def body(x, percent):
        pipe, bufs = asc.TPipe(), [asc.TBuf() for _ in range(7)]
        for buf in bufs:
            pipe.init_buffer(buf, 70_001 * percent // 100)
            asc.duplicate(buf.get(f32), 0.0, 8)

    first = findings(body, 100, keep_going=keep_going)[0]
    assert first.rule == "capacity.memory" and f"needs {7 * 70_016:,} B" in first.message
    percent = int(re.search(r"(\d+)%", first.fix)[1])
    assert rules(body, percent) == []
    assert rules(body, percent + 1) == ["capacity.memory"]


def two_tensors(x, form):
    asc.TPipe().init_buffer(buf := asc.TBuf(), 1024)
    left = buf.get(i32, 64)
    right = buf.get_with_offset(64, 256 * (form == "apart"), i32)
    total = buf.get_with_offset(64, 512, i32)
    steps = {
        "load left": lambda: asc.data_copy(left, x, 64),
        "load right": lambda: asc.data_copy(right, x[64:], 64),
        "fill left": lambda: asc.duplicate(left, 1, 64),
        "fill right": lambda: asc.duplicate(right, 2, 8),
        "update right": lambda: asc.adds(right, right, 1, 64),
        "add": lambda: asc.add(total, left, right, 64),
        "store left": lambda: asc.data_copy(x[128:], left, 64),
        "store right": lambda: asc.data_copy(x[192:], right, 64),
    }
    for step in ("load left, load right, add" if form == "apart" else form).split(", "):
        steps[step]()
        asc.pipe_barrier(ALL)


@pytest.mark.parametrize(
    ("form", "is_lost"),
    [
        ("load left, load right, add", True),
        ("fill left, fill right, add", True),
        ("load left, load right, store left, store right", True),
        ("apart", False),
        ("load left, update right, store left", False),
        ("load left, fill right, store left", False),
        ("load left, store left, load right, update right, store left", False),
        ("fill left, load right, update right, store left", False),
    ],
)
def test_two_live_tensors_of_one_tbuf(form, is_lost):
    assert rules(two_tensors, form, blocks=1) == ["overlap.carved-twice"] * is_lost


def skipping(x, skips):
    for tile in range(3):
        if asc.ascend_is_aic():
            asc.data_copy(staged := asc.LocalTensor(i32, POS.A1, 0, 64), x, 64)
            asc.pipe_barrier(ALL)
            asc.data_copy(x[64 + 64 * tile :], staged, 64)
            asc.cross_core_set_flag(2, 2, MTE3)
            asc.pipe_barrier(ALL)
        elif tile or not skips:
            asc.cross_core_wait_flag(2)
            asc.data_copy(ub(0, 64, i32), x[64 + 64 * tile :], 64)
            asc.pipe_barrier(ALL)
    if skips and asc.ascend_is_aiv():
        asc.cross_core_wait_flag(2)


def test_a_skipped_wait_is_named_as_the_cause_of_the_race():
    assert rules(skipping, False, MIXED) == []
    assert rules(skipping, True, MIXED) == ["cross-core-race.stale-wait"]


def test_an_overflowing_counter_is_told_of_for_one_block():
    def body(x, sets):
        for _ in range(sets):
            asc.cross_core_set_flag(1, 2, asc.PipeID.PIPE_FIX) if asc.ascend_is_aic() else asc.cross_core_wait_flag(1)

    assert rules(body, 15, MIXED, 3) == []
    (finding,) = findings(body, 20, MIXED, 3)
    assert "up to 20 sets" in finding.message and not re.search("core [2-9]|cube core 1", str(finding))
