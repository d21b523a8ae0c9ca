"""No stream, legal or not, crashes or hangs the process, or writes outside its arrays."""

import random

import numpy as np
import pytest
from mutation.mutants import taken
from mutation.subjects import SUBJECTS
from mutation.trials import replaced
from twins import POS, TYPES, E, gm

import npusim
from npusim import asc
from npusim.isa import records
from npusim.isa.traits import IS_BULK

GUARD = 4096
POSITIONS = [POS.VECIN] * 4 + [POS.A1, POS.A2, POS.B2, POS.CO1]


def random_call(draw, x):
    """Mostly plausible arguments, with a wild one now and then."""

    def number(*usual):
        return draw.choice(usual if draw.random() < 0.97 else (-1, 255, 4095, 65535, 1 << 31, draw.randrange(9000)))

    def local(position=POS.VECIN, dtype=asc.float16):
        position = position if draw.random() < 0.98 else draw.choice(POSITIONS)
        return asc.LocalTensor(dtype, position, number(0, 1024, 2048, 8192), 4096)

    def small(count):
        return [number(0, 1, 1, 2, 8) for _ in range(count)]

    def flag():
        event, number_ = draw.choice(list(E)), draw.randrange(3)
        for call in draw.choice([(asc.set_flag, asc.wait_flag)] * 9 + [(asc.set_flag,), (asc.wait_flag,)]):
            call(event, number_)

    far, count = gm(x)[number(0, 16, 1000) :], number(16, 100, 128, 300)
    padding = asc.DataCopyPadExtParams(asc.float16, True, *small(2), 1.0)
    calls = [
        flag,
        lambda: asc.pipe_barrier(draw.choice(list(asc.PipeID)[1:7])),
        lambda: asc.data_copy(local(), far, count),
        lambda: asc.data_copy(far, local(), asc.DataCopyParams(*small(4))),
        lambda: asc.data_copy_pad(local(), far, asc.DataCopyExtParams(number(1, 3), 2 * count, *small(2), 0), padding),
        lambda: asc.data_copy(local(POS.A1), far, asc.Nd2NzParams(1, number(16), number(32), 0, 32, *small(3))),
        lambda: asc.add(local(), local(), local(), count),
        lambda: asc.mul(local(), local(), local(), number(5, 128), number(1, 3), asc.BinaryRepeatParams(*small(6))),
        lambda: asc.whole_reduce_max(local(), local(), number(7, 128), *small(4)),
        lambda: asc.brcb(local(), local(), number(1, 2), asc.BrcbRepeatParams(*small(2))),
        lambda: asc.gather(local(), local(), local(dtype=asc.uint32), 0, count),
        lambda: asc.load_data(local(draw.choice([POS.A2, POS.B2])), local(POS.A1), asc.LoadData2DParams(*small(5))),
        lambda: asc.mmad(local(POS.CO1, asc.float32), local(POS.A2), local(POS.B2), asc.MmadParams(*small(3))),
        lambda: asc.fixpipe(far, local(POS.CO1, asc.float32), asc.FixpipeParamsV220(16, *small(3), 1)),
        lambda: far.set_value(number(0, 5), far.get_value(number(0, 70))),
        lambda: asc.cross_core_set_flag(draw.randrange(2), 2, asc.PipeID.PIPE_MTE3),
        lambda: draw.random() < 0.2 and asc.cross_core_wait_flag(draw.randrange(2)),
    ]
    draw.choice(calls)()


@asc.jit(kernel_type=TYPES.MIX_AIC_1_2)
def random_kernel(x, seed: asc.ConstExpr[int]):
    draw = random.Random(seed)
    for _ in range(40):
        random_call(draw, x)


@pytest.mark.parametrize("check", [True, False])
def test_random_calls(check):
    lengths = []
    for seed in range(150):
        memory = np.full(2048 + 2 * GUARD, 3, np.float16)
        with npusim.Device(keep_going=True, check=check, ignore="portability"):
            run = random_kernel[2](memory[GUARD:-GUARD], seed)
        assert (memory[:GUARD] == 3).all() and (memory[-GUARD:] == 3).all(), seed
        assert all(str(finding) for finding in run.findings)
        assert run.finished == (run.time_us is not None)
        lengths.append(len(run._stream))
    assert np.median(lengths) > 20


@pytest.mark.parametrize("subject", ["causal attention", "transpose"])
def test_records_with_damaged_fields(subject):
    """Their kind stays, so that nothing new is compiled."""
    with npusim.Device() as device:
        SUBJECTS[subject](), SUBJECTS[subject]()
    original, generator, reported = device.runs[1]._stream.records(), np.random.default_rng(0), 0
    instructions = np.flatnonzero(IS_BULK[original["op"]])
    for _ in range(100):
        damaged = taken(original)
        rows, places = generator.choice(instructions, 6), generator.integers(records.ANY.offsets["dst_view"], 110, 6)
        damaged.view(np.uint8).reshape(-1, records.SIZE)[rows, places] = generator.choice([0, 1, 2, 32, 128, 255], 6)
        with npusim.Device(keep_going=True) as device, replaced(damaged):
            SUBJECTS[subject]()
        assert device.runs[0].finished == (device.runs[0].time_us is not None)
        reported += bool(device.runs[0].errors)
    assert 30 < reported < 100
