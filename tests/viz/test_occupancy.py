import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from viz_kernels import in_gm, launch_stream, launched, ones

import npusim
from npusim import asc, viz
from npusim.isa.machine import Pipe
from npusim.isa.traits import IS_SYNC
from npusim.kernels import flash_attention
from npusim.viz import State


def at(memory, curve, times):
    return getattr(memory, curve)[np.searchsorted(memory.time, times, "right") - 1].tolist()


def by_step(memory, curve):
    """Without simulated time: the bytes during each instruction."""
    return at(memory, curve, np.arange(memory.time[-1]) + 0.5)


def history(memory, name):
    patches = [patch for patch in memory.patches if memory.buffers[patch["buffer"]].name == name]
    return sorted({(p["start"], p["end"], State(p["state"]), p["low"], p["high"]) for p in patches})


def instruction_times(run, pipe):
    records = run._stream.records()
    chosen = (records["pipe"] == pipe) & ~IS_SYNC[records["op"]]
    return run._timeline.start[chosen], run._timeline.end[chosen]


def untimed(kernel, *arguments):
    with npusim.Device(timing=False, check=False):
        return kernel[1](*arguments)


def test_bytes_are_live_from_their_write_to_their_last_read():
    ub = viz.occupancy(launched("add", timing=False))
    assert (ub.memory, ub.core, ub.capacity, ub.unit) == ("UB", "vector core 0", 192 * 1024, "instructions")
    assert by_step(ub, "reserved") == [3 * 1024] * 4
    # The upper half of `left` is loaded and never read.
    assert by_step(ub, "live") == [1024, 512 + 512, 512 + 512 + 512, 512]
    assert by_step(ub, "padding") == [0] * 4
    assert ub.peak == (2, 1536, {"left": 512, "right": 512, "total": 512})
    assert ub.mean_live == (1024 + 1024 + 1536 + 512) / 4


def test_the_map_has_each_state_under_the_authors_name():
    ub = viz.occupancy(launched("add", timing=False))
    assert [buffer[:3] for buffer in ub.buffers] == [("left", 0, 1024), ("right", 1024, 2048), ("total", 4096, 5120)]
    assert history(ub, "left") == [
        (0, 1, State.LOADING, 0, 1024),
        (1, 2, State.READY, 0, 512),
        (2, 3, State.IN_USE, 0, 512),
    ]
    assert history(ub, "total") == [(2, 3, State.IN_USE, 4096, 4608), (3, 4, State.STORING, 4096, 4608)]


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_queues_in_simulated_time(depth):
    run, size = launch_stream(tiles=7, tile=2048, depth=depth), 2048 * 4
    ub = viz.occupancy(run)
    loads, sums, stores = (instruction_times(run, pipe) for pipe in (Pipe.MTE2, Pipe.V, Pipe.MTE3))
    # A tile is live in `loaded` from its load to the end of exp, and in `computed` from exp to the end of its store.
    starts, ends = np.r_[loads[0], sums[0]], np.r_[sums[1], stores[1]]
    times = np.linspace(loads[0][0], stores[1][-1], 2000, endpoint=False)[1:]
    expected = size * ((starts <= times[:, None]) & (times[:, None] < ends)).sum(1)
    assert ub.unit == "us"
    assert at(ub, "live", times) == expected.tolist()
    assert ub.peak.bytes == sum(ub.peak.owners.values()) == expected.max()
    assert ub.reserved.max() == run.peak_bytes["UB"] == 2 * depth * size
    assert ub.mean_live * (ub.time[-1] - ub.time[0]) == pytest.approx(size * (ends - starts).sum())


def test_the_cube_path_and_its_fractal_padding():
    run = launched("matmul", timing=False)  # m, n, k = 10, 12, 8 in fp16: two loads, two moves, mmad, fixpipe
    l1, l0a, l0b, l0c = (viz.occupancy(run, name) for name in ("L1", "L0A", "l0b", "L0C"))
    assert [memory.capacity // 1024 for memory in (l1, l0a, l0b, l0c)] == [512, 64, 64, 128]
    assert by_step(l1, "live") == [512, 1024, 1024, 512, 0, 0]
    assert by_step(l1, "padding") == [16 * (16 - 8) * 2] * 3 + [0] * 3
    assert by_step(l0a, "live") == [0, 0, 512, 512, 512, 0]
    assert l0a.padding.max() == 512 - 10 * 8 * 2
    assert l0b.padding.max() == 512 - 12 * 8 * 2
    assert by_step(l0c, "live") == [0, 0, 0, 0, 1024, 10 * 12 * 4]
    assert by_step(l0c, "padding") == [0, 0, 0, 0, 1024 - 10 * 12 * 4, 0]


def test_padding_lasts_until_it_is_overwritten():
    @asc.jit
    def padded(x: asc.GlobalAddress):
        rows = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, 48)
        asc.data_copy_pad(
            rows, in_gm(x), asc.DataCopyExtParams(3, 44), asc.DataCopyPadExtParams(asc.float32, True, 2, 1)
        )
        asc.data_copy(in_gm(x), rows, 48)
        asc.duplicate(rows, 0.0, 48)
        asc.data_copy(in_gm(x), rows, 48)

    ub = viz.occupancy(untimed(padded, ones(48)))
    assert by_step(ub, "live") == [3 * 64] * 4  # 8 B, 44 B and 4 B take two blocks
    assert by_step(ub, "padding") == [3 * (64 - 44)] * 2 + [0, 0]


def test_strided_rows_count_only_their_own_bytes():
    @asc.jit
    def strided(x: asc.GlobalAddress):
        rows = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, 1024)
        asc.data_copy(rows, in_gm(x), asc.DataCopyParams(5, 2, 0, 3))

    ub = viz.occupancy(untimed(strided, ones(80)))
    assert (ub.peak.bytes, ub.patches["low"].min(), ub.patches["high"].max()) == (5 * 64, 0, 4 * 160 + 64)


def test_a_reset_gives_memory_back_and_shared_bytes_count_once():
    @asc.jit
    def phases():
        pipe, first, second = asc.TPipe(), asc.TBuf(asc.TPosition.VECCALC), asc.TBuf(asc.TPosition.VECCALC)
        pipe.init_buffer(first, 4096)
        asc.duplicate(first.get(asc.float32), 0.0, 1024)
        pipe.reset()
        pipe.init_buffer(second, 1024)
        asc.duplicate(second.get(asc.float32), 0.0, 256)
        astride = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 512, 256)
        asc.duplicate(astride, 0.0, 256)

    ub = viz.occupancy(untimed(phases))
    assert by_step(ub, "reserved") == [4096, 1024, 1536]
    assert ub.buffers == [("first", 0, 4096, 0, 1), ("second", 0, 1024, 1, 3), ("astride", 512, 1536, 2, 3)]


BLOCKS = 24
STEPS = st.tuples(st.sampled_from(["load", "store", "abs"]), *[st.integers(0, BLOCKS // 2)] * 2, st.integers(1, 12))


@asc.jit
def scripted(x: asc.GlobalAddress, steps: asc.ConstExpr[tuple]):
    pool = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, BLOCKS * 8)
    for kind, dst, src, blocks in steps:
        if kind == "load":
            asc.data_copy(pool[dst * 8 :], in_gm(x), blocks * 8)
        elif kind == "store":
            asc.data_copy(in_gm(x), pool[src * 8 :], blocks * 8)
        else:
            asc.abs(pool[dst * 8 :], pool[src * 8 :], blocks * 8)


@settings(max_examples=60)
@given(st.lists(STEPS, min_size=1, max_size=10))
def test_live_bytes_agree_with_a_backward_analysis(steps):
    reads, writes = np.zeros((2, len(steps), BLOCKS), bool)
    for step, (kind, dst, src, blocks) in enumerate(steps):
        reads[step, src : src + blocks], writes[step, dst : dst + blocks] = kind != "load", kind != "store"
    touched, needed, expected = np.logical_or.accumulate(reads | writes), np.zeros(BLOCKS, bool), []
    for step in reversed(range(len(steps))):
        expected.insert(0, 32 * (reads[step] | writes[step] | needed & touched[step]).sum())
        needed = needed & ~writes[step] | reads[step]
    assert by_step(viz.occupancy(untimed(scripted, ones(BLOCKS * 8), tuple(steps))), "live") == expected


def test_any_core_of_a_mixed_kernel():
    q = npusim.placeholder((1, 2, 200, 72), np.float16)
    with npusim.Device(values=False, check=False) as device:
        flash_attention(q, q, q, layout="BNSD")
    run = device.runs[-1]
    assert viz.occupancy(run, "UB", "Vector 1").core == "vector core 1"
    assert viz.occupancy(run, "L1", 1).core == "cube core 1"
    for name, reserved in run.peak_bytes.items():
        memory = viz.occupancy(run, name)
        assert memory.reserved.max() == reserved <= memory.capacity
        assert (memory.padding >= 0).all() and (memory.padding <= memory.live).all()
        assert (memory.live <= memory.reserved).all() and memory.peak.bytes > 0


def test_the_default_core_is_the_busiest_unless_one_has_an_error():
    assert viz.occupancy(launch_stream(tiles=4, cores=3)).core == "vector core 0"
    assert viz.occupancy(launched("racy")).core == "vector core 2"


@pytest.mark.parametrize(
    ("memory", "core", "words"),
    [
        ("GM", None, "unknown memory 'GM'"),
        ("L1", None, "no L1 in vector core 0"),
        ("UB", 5, "no block 5: it ran on vector core 0"),
        ("UB", "cube0", "no cube core 0"),
        ("UB", "-1st", "names no core"),
        ("UB", -1, "names no core"),
    ],
)
def test_what_is_not_there_is_named(memory, core, words):
    with pytest.raises(npusim.InputError, match=words):
        viz.occupancy(launched("add"), memory, core)
