"""How records reach the engine: the second thread, repeated calls, early scalar reads, and the stream's file."""

import numpy as np
import pytest
from twins import E, f32, gm, i32, kernel, load, noise, order, store, ub, zeros

import npusim
from npusim import asc
from npusim.isa import stream
from npusim.kernels import flash_attention
from npusim.lowering import memo
from npusim.runtime import executor
from npusim.runtime.allocation import Allocation


def attention():
    q, k, v = np.random.default_rng(0).standard_normal((3, 1, 2, 300, 72)).astype(np.float16)
    with npusim.Device() as device:
        out = flash_attention(q, k, v, layout="BNSD", causal=True, tile="32x64,cores=3")
    [run] = device.runs
    assert len(run._stream) > 10 * executor.BATCH
    return out.tobytes(), run.to_json()


@kernel
def strays(x, z, bad_turn: int):
    tile = ub(0, 64)
    for turn in range(1000):
        load(tile, gm(x)[64 if turn == bad_turn and asc.get_block_idx() == 1 else 0 :], 64)
        store(gm(z)[64 * asc.get_block_idx() :], tile, 64)
        order(E.MTE3_MTE2)
    ub(1024 * asc.get_block_idx(), 4096)


def with_threads(monkeypatch, count, work):
    monkeypatch.setattr(executor, "usable_cores", lambda: count)
    monkeypatch.setattr(executor.numba.config, "NUMBA_NUM_THREADS", count)
    return work()


def test_a_second_thread_changes_no_result(monkeypatch):
    assert with_threads(monkeypatch, 1, attention) == with_threads(monkeypatch, 2, attention)


@pytest.mark.parametrize("keep_going", [False, True])
@pytest.mark.parametrize("bad_turn", [0, 500, 999])
def test_a_second_thread_changes_no_finding(monkeypatch, keep_going, bad_turn):
    def outcome():
        z = zeros(192)
        with npusim.Device(keep_going=keep_going) as device:
            try:
                strays[3](noise(64), z, bad_turn)
            except npusim.KernelError:
                assert not keep_going
        assert device.runs[0].errors[0].kind == "global-overrun"
        return z.tobytes(), device.runs[0].to_json()

    assert with_threads(monkeypatch, 1, outcome) == with_threads(monkeypatch, 2, outcome)


def test_a_stream_that_spills_to_a_file_is_the_same(monkeypatch):
    in_memory = attention()
    monkeypatch.setattr(stream, "ARENA_BYTES", 1 << 17)
    assert attention() == in_memory


def test_repeated_calls_issue_what_fresh_ones_do(monkeypatch):
    remembered = attention()
    monkeypatch.setattr(memo, "_learn", lambda core, key, lower, args, named: lower(core, *args, **named))
    assert attention() == remembered


def test_a_repeated_call_tells_the_zeros_apart():
    @kernel
    def k(x, z):
        tile = ub(0, 8)
        for i in range(2):
            asc.duplicate(tile, gm(x).get_value(i), 8)
            store(gm(z)[8 * i :], tile, 8)
            order(E.MTE3_V)

    k[1](np.float32([0.0, -0.0]), z := noise(16))
    assert np.signbit(z).tolist() == [False] * 8 + [True] * 8


def test_a_repeated_call_follows_the_modes_and_reports_each_fault():
    @kernel
    def k(x, z):
        tile = ub(0, 16)
        load(tile, gm(x), 16)
        for turn in range(3):
            if turn == 1:
                asc.set_atomic_add(f32)
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
            asc.data_copy(gm(z), tile, 8)
            asc.data_copy(gm(z)[8:], tile, 9)
        asc.set_atomic_none()

    with npusim.Device(keep_going=True, ignore="portability"):
        [finding] = k[1](x := noise(16), z := zeros(16)).findings
    np.testing.assert_array_equal(z[:8], x[:8] + x[:8] + x[:8])
    assert (finding.kind, finding.count) == ("granularity", 3)


def test_a_scalar_read_sees_a_store_through_another_name_for_the_same_bytes():
    @kernel
    def k(x, same, z):
        tile, source = ub(0, 8, i32), gm(x)
        for turn in range(2):
            gm(z).set_value(turn, source.get_value(0))
            asc.duplicate(tile, 7, 8)
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
            asc.data_copy(gm(same), tile, 8)
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
            asc.data_cache_clean_and_invalid(asc.CacheLine.SINGLE_CACHE_LINE, source)

    x = np.asarray(Allocation(np.full(8, 3, np.int32).view(np.uint8))).view(np.int32)  # only on the card is it shared
    k[1](x, x, z := zeros(2, np.int32))
    assert z.tolist() == [3, 7]


def test_a_launch_past_the_limit_is_reported_with_its_line(monkeypatch):
    monkeypatch.setattr(executor, "MOST_RECORDS", 2000)
    with pytest.raises(npusim.KernelError, match="which is the limit") as caught:
        strays[1](noise(64), zeros(64), -1)
    assert any(line.file == __file__ for line in (caught.value.findings[-1], *caught.value.findings[-1].related))
