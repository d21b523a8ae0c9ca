"""A call that the native runtime answers alone has the effect that Python would have given it."""

import numpy as np
import pytest
from cpp import compiled, issued

import npusim
from npusim import asc
from npusim.ascendc import core, running

KERNELS = """
__global__ __vector__ void add(__gm__ float* x, __gm__ float* z, int tiles)
{
    TPipe pipe;
    TQue<TPosition::VECIN, 2> in;
    TQue<TPosition::VECOUT, 2> out;
    GlobalTensor<float> xGm, zGm;
    xGm.SetGlobalBuffer(x + 64 * tiles * GetBlockIdx());
    zGm.SetGlobalBuffer(z + 64 * tiles * GetBlockIdx());
    pipe.InitBuffer(in, 2, 256);
    pipe.InitBuffer(out, 3, 256);
    for (int i = 0; i < tiles; ++i) {
        LocalTensor<float> a = in.AllocTensor<float>();
        DataCopy(a, xGm[64 * i], 64);
        in.EnQue(a);
        a = in.DeQue<float>();
        LocalTensor<float> c = out.AllocTensor<float>();
        Add(c, a, a, 64);
        out.EnQue(c);
        in.FreeTensor(a);
        c = out.DeQue<float>();
        DataCopy(zGm[64 * i], c, 64);
        out.FreeTensor(c);
    }
}

// It reads one element so often that other cores get turns, which the order of the sum shows.
__global__ __vector__ void sum(__gm__ int32_t* tiling, __gm__ float* x, __gm__ float* z, int tiles)
{
    TPipe pipe;
    TQueBind<TPosition::VECIN, TPosition::VECOUT, 1> queue;
    pipe.InitBuffer(queue, 2, 32);
    GlobalTensor<int32_t> tilingGm;
    GlobalTensor<float> xGm, zGm;
    tilingGm.SetGlobalBuffer(tiling);
    xGm.SetGlobalBuffer(x);
    zGm.SetGlobalBuffer(z);
    SetAtomicAdd<float>();
    for (int i = 0; i < tiles; ++i) {
        LocalTensor<float> a = queue.AllocTensor<float>();
        DataCopy(a, xGm[(GetBlockIdx() * tiles + i) * tilingGm.GetValue(0)], 8);
        queue.EnQue(a);
        a = queue.DeQue<float>();
        DataCopy(zGm, a, 8);
        queue.FreeTensor(a);
    }
    SetAtomicNone();
}

// The wait comes first, so its pipe stalls. Each core also takes other event ids.
__global__ __vector__ void stall(__gm__ float* x, __gm__ float* z, int tiles)
{
    TPipe pipe;
    TBuf<> buf;
    pipe.InitBuffer(buf, 256);
    GlobalTensor<float> xGm, zGm;
    xGm.SetGlobalBuffer(x);
    zGm.SetGlobalBuffer(z);
    for (int i = GetBlockIdx(); i < 3 * tiles; i += 3) {
        const bool keep = i % 7 == 0 && i < 28;
        const TEventID id = keep ? pipe.AllocEventID<HardEvent::MTE2_V>() : pipe.FetchEventID(HardEvent::MTE2_V);
        LocalTensor<float> a = buf.Get<float>();
        if (i % 5 == 0) {
            WaitFlag<HardEvent::MTE2_V>(id);
            Add(a, a, a, 64);
        }
        DataCopy(a, xGm[64 * i], 64);
        SetFlag<HardEvent::MTE2_V>(id);
        if (i % 5 != 0) {
            WaitFlag<HardEvent::MTE2_V>(id);
            Add(a, a, a, 64);
        }
        PipeBarrier<PIPE_ALL>();
        DataCopy(zGm[64 * i], a, 64);
        PipeBarrier<PIPE_ALL>();
    }
}

// All cores read a table through a pointer. Core 5 changes it, after reading.
__global__ __vector__ void table(__gm__ int32_t* numbers, __gm__ int32_t* sums)
{
    int32_t sum = 0;
    for (int i = 0; i < 100; ++i) {
        sum += numbers[i];
    }
    sums[16 * GetBlockIdx()] = sum;
    if (GetBlockIdx() == 5) {
        numbers[99] = 1000;
    }
}

template <class T>
__aicore__ float Element(__gm__ uint8_t* bytes, int index)
{
    GlobalTensor<T> tensor;
    tensor.SetGlobalBuffer((__gm__ T*)bytes + 1);
    return static_cast<float>(tensor.GetValue(index));
}

// All cores set up alike and read elements of each kind. Only some go on to make a call of their own.
__global__ __vector__ void elements(__gm__ uint8_t* bytes, __gm__ float* z, int count)
{
    TPipe pipe;
    TQue<TPosition::VECOUT, 1> out;
    TBuf<> spare;
    pipe.InitBuffer(out, 2, 256);
    pipe.InitBuffer(spare, 64);
    GlobalTensor<float> zGm;
    zGm.SetGlobalBuffer(z);
    float sum = 0;
    for (int i = GetBlockIdx(); i < count; i += 8) {
        sum += Element<int8_t>(bytes, i) + Element<uint16_t>(bytes, i) + Element<int32_t>(bytes, i) / 1e6F;
        sum += Element<float>(bytes, i) + Element<half>(bytes, i) + Element<int64_t>(bytes, i) / 1e16F;
    }
    LocalTensor<float> tile = out.AllocTensor<float>();
    Duplicate(tile, GetBlockIdx() % 3 == 2 ? sum : 0.0F, 64);
    if (GetBlockIdx() == 6) {
        pipe.InitBuffer(spare, 128);
        Duplicate(spare.Get<float>(), 1.0F, 32);
    }
    out.EnQue(tile);
    tile = out.DeQue<float>();
    DataCopy(zGm[64 * GetBlockIdx()], tile, 64);
    out.FreeTensor(tile);
}
"""
TILES = 200
X = np.arange(3 * 64 * TILES, dtype=np.float32)


@asc.jit
def add(x: asc.GlobalAddress, z: asc.GlobalAddress, tiles: int):
    pipe, into, out = asc.TPipe(), asc.TQue(asc.TPosition.VECIN, 2), asc.TQue(asc.TPosition.VECOUT, 2)
    x_gm, z_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x + 64 * tiles * asc.get_block_idx())
    z_gm.set_global_buffer(z + 64 * tiles * asc.get_block_idx())
    pipe.init_buffer(into, 2, 256)
    pipe.init_buffer(out, 3, 256)
    for i in range(tiles):
        a = into.alloc_tensor(asc.float32)
        asc.data_copy(a, x_gm[64 * i :], 64)
        into.enque(a)
        a = into.deque(asc.float32)
        c = out.alloc_tensor(asc.float32)
        asc.add(c, a, a, 64)
        out.enque(c)
        into.free_tensor(a)
        c = out.deque(asc.float32)
        asc.data_copy(z_gm[64 * i :], c, 64)
        out.free_tensor(c)


def test_both_languages_issue_the_same_records():
    z = np.zeros_like(X)
    run = compiled(KERNELS).add[3](X, z, TILES)
    assert np.array_equal(z, 2 * X)
    assert issued(run) == issued(add[3](X, z, TILES))


@pytest.mark.parametrize("name", ["add", "stall"])
def test_remembering_changes_no_record_and_saves_most_questions(name, monkeypatch):
    asked, answer = [], core.CppCore._answer
    monkeypatch.setattr(core.CppCore, "_answer", lambda self, address: asked.append(answer(self, address)))
    kernel, z = getattr(compiled(KERNELS), name)[3], np.zeros_like(X)
    remembering, few = kernel(X, z, TILES), len(asked)
    assert np.array_equal(z, 2 * X)
    monkeypatch.setattr(running, "MOST_EFFECTS", 0)
    assert issued(kernel(X, z, TILES)) == issued(remembering)
    assert few < (len(asked) - few) / 4


def test_loads_are_remembered_until_their_memory_is_written(monkeypatch):
    asked, answer = [], core.CppCore._answer
    monkeypatch.setattr(core.CppCore, "_answer", lambda self, address: asked.append(answer(self, address)))

    def launch():
        sums = np.zeros((8, 16), np.int32)
        with npusim.Device(keep_going=True):
            run = compiled(KERNELS).table[8](np.ones(100, np.int32), sums)
        return sums[:, 0].tolist(), issued(run), [finding.kind for finding in run.findings]

    remembering, few = launch(), len(asked)
    assert remembering[0] == [100] * 6 + [1099] * 2
    monkeypatch.setattr(running, "MOST_EFFECTS", 0)
    assert launch() == remembering
    assert few < len(asked) - few - 400


@pytest.mark.parametrize("count", [120, 140])
def test_reads_and_set_up_are_shared_between_cores(count, monkeypatch):
    """With 140, the widest elements are read past the end of the table."""
    asked, answer = [], core.CppCore._answer
    monkeypatch.setattr(core.CppCore, "_answer", lambda self, address: asked.append(answer(self, address)))
    table = np.random.default_rng(3).choice(np.uint8([0x11, 0x3C, 0xB8, 0xC1]), 1024)

    def launch():
        z = np.zeros((8, 64), np.float32)
        with npusim.Device(keep_going=True):
            run = compiled(KERNELS).elements[8](table, z, count)
        return z.tobytes(), issued(run), [*map(str, run.findings)], run.peak_bytes

    remembering, few = launch(), len(asked)
    assert bool(remembering[2]) == (count == 140)
    monkeypatch.setattr(running, "MOST_EFFECTS", 0)
    assert launch() == remembering
    assert few < (len(asked) - few) / 2


def test_reads_that_the_runtime_answers_count_towards_a_turn_for_other_cores(monkeypatch):
    x = np.random.default_rng(0).standard_normal(4 * 100 * 8).astype(np.float32)

    def launch():
        run = compiled(KERNELS).sum[4](np.full(8, 8, np.int32), x, z := np.zeros(8, np.float32), 100)
        return z.tobytes(), issued(run)

    remembering = launch()
    monkeypatch.setattr(running, "MOST_EFFECTS", 0)
    assert launch() == remembering
