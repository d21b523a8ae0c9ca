"""For each cause, slow kernels beside their mended twins. `# slow` ends the line that must be named."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from cpp import compiled
from twins import ALL, FIXED, POS, TYPES, E, V, f16, f32, gm, kernel, no_padding, order, rows, ub

import npusim
from npusim import asc, placeholder
from npusim.timing.causes import inquiry

TILE = 4096
CPP = Path(__file__).with_name("slow_kernels.asc").read_text()


def queues(buffers=2, length=TILE * 4):
    pipe, loaded, computed = asc.TPipe(), asc.TQue(POS.VECIN, 1), asc.TQue(POS.VECOUT, 1)
    pipe.init_buffer(loaded, buffers, length)  # slow: missing-second-buffer
    pipe.init_buffer(computed, buffers, length)  # slow: missing-second-buffer
    return loaded, computed


def stream_through(x, z, tiles, compute, buffers=2, load=None):
    loaded, computed = queues(buffers)
    for tile in tiles:
        a = loaded.alloc_tensor(f32)
        load(a, tile) if load else asc.data_copy(a, gm(x)[tile * TILE :], TILE)  # slow: uneven-cores
        loaded.enque(a)
        a, b = loaded.deque(f32), computed.alloc_tensor(f32)
        compute(b, a)
        loaded.free_tensor(a)
        computed.enque(b)
        b = computed.deque(f32)
        asc.data_copy(gm(z)[tile * TILE :], b, TILE)
        computed.free_tensor(b)


def exp(b, a):
    asc.exp(b, a, TILE)


def own(count):
    return range(asc.get_block_idx() * count, (asc.get_block_idx() + 1) * count)


@kernel
def columns(x, z, fixed: FIXED):
    width = 256 if fixed else 8
    across, height = 1024 // width, TILE // width

    def load(a, tile):
        source = gm(x)[tile // across * height * 1024 + tile % across * width :]
        asc.data_copy_pad(a, source, rows(height, width * 4, (1024 - width) * 4), no_padding())  # slow

    stream_through(x, z, own(128), exp, load=load)


@kernel
def strips(x, z, fixed: FIXED):
    width, queue = 128 if fixed else 16, asc.TQueBind(POS.VECIN, POS.VECOUT, 1)
    asc.TPipe().init_buffer(queue, 2, 32 * width * 4)
    for column in range(0, 1024, width):
        at, gap, strip = asc.get_block_idx() * 32 * 1024 + column, (1024 - width) * 4, queue.alloc_tensor(f32)
        asc.data_copy_pad(strip, gm(x)[at:], rows(32, width * 4, gap), no_padding())  # slow
        queue.enque(strip)
        strip = queue.deque(f32)
        asc.data_copy_pad(gm(z)[at:], strip, rows(32, width * 4, 0, gap))  # slow
        queue.free_tensor(strip)


@kernel
def shifted(x, z, fixed: FIXED):
    def load(a, tile):
        source = gm(x)[tile * 32 * 256 + (0 if fixed else 8) :]
        asc.data_copy_pad(a, source, rows(32, 512, 512), no_padding())  # slow

    stream_through(x, z, own(16), exp, load=load)


@kernel
def passes(x, z, fixed: FIXED):
    steps = itertools.product(range(8), range(4), range(16))
    for turn, (part, _, tile) in enumerate(steps if fixed else sorted(steps, key=lambda step: step[1])):
        source = gm(x)[((part * 16 + tile) * 4 + asc.get_block_idx()) * TILE :]
        asc.data_copy(ub(turn % 8 * TILE * 4, TILE), source, TILE)  # slow
        if turn % 8 == 7:
            order(E.MTE2_V)
            order(E.V_MTE2)


@kernel
def remainder(x, z, fixed: FIXED):
    block = asc.get_block_idx()
    stream_through(x, z, own(24) if fixed else range(block * 16, 192 if block == 7 else block * 16 + 16), exp)


@kernel
def one_buffer(x, z, fixed: FIXED):
    def compute(b, a):
        asc.div(b, a, a, TILE)

    stream_through(x, z, own(32), compute, 2 if fixed else 1)


@kernel
def fenced(x, z, fixed: FIXED):
    def compute(b, a):
        asc.exp(b, a, TILE)
        if not fixed:
            asc.pipe_barrier(ALL)  # slow

    stream_through(x, z, own(32), compute)


@asc.jit
def row_barriers(x, z, fixed: FIXED):
    def compute(b, a):
        for row in range(0, TILE, 128):
            asc.exp(b[row:], a[row:], 128)
            if not fixed:
                asc.pipe_barrier(V)  # slow

    stream_through(x, z, own(16), compute)


@asc.jit(kernel_type=TYPES.MIX_AIV_1_0)
def in_lockstep(x, z, fixed: FIXED):
    def compute(b, a):
        asc.exp(b, a, TILE)
        if not fixed:
            asc.sync_all()  # slow

    stream_through(x, z, own(16), compute)


@kernel
def scaled_rows(x, z, fixed: FIXED):
    def compute(b, a):
        for row in range(0, TILE, 512):
            total, spread = ub(131072, 8), ub(131072 + 256, 64)
            asc.whole_reduce_sum(total, a[row:], 64, 8, 1, 1, 8)
            if fixed:
                asc.pipe_barrier(V)
                asc.brcb(spread, total, 1, asc.BrcbRepeatParams(1, 8))
                asc.pipe_barrier(V)
                asc.mul(b[row:], a[row:], spread, 64, 8, asc.BinaryRepeatParams(1, 1, 0, 8, 8, 0))
            else:
                order(E.V_S)
                factors = [total.get_value(i) for i in range(8)]  # slow
                order(E.S_V)
                asc.muls(b[row:], a[row:], factors[0], 512)

    stream_through(x, z, own(16), compute)


def filled(*addresses):
    tensors = [ub(address, TILE) for address in addresses]
    for tensor in tensors:
        asc.duplicate(tensor, 1.0, TILE)
    asc.pipe_barrier(V)
    return tensors


@kernel
def same_banks(x, z, fixed: FIXED):
    a, b, c = filled(0, 16384 + 256 * fixed, 65536)
    for _ in range(100):
        asc.add(c, a, b, TILE)  # slow
        asc.pipe_barrier(V)


@kernel
def narrow_mask(x, z, fixed: FIXED):
    a, c = filled(0, 65536)
    lanes = 64 if fixed else 32
    for _ in range(50):
        asc.exp(c, a, lanes, TILE // lanes, asc.UnaryRepeatParams(1, 1, lanes // 8, lanes // 8))  # slow
        asc.pipe_barrier(V)


@asc.jit(kernel_type=TYPES.AIC_ONLY)
def thin_steps(x, z, fixed: FIXED):
    depth, pipe = 128 if fixed else 16, asc.TPipe()
    a_l1, a_l0, b_l0, c_l0 = (asc.TQue(position, 1) for position in (POS.A1, POS.A2, POS.B2, POS.CO1))
    for queue, count, length in ((a_l1, 1, 32768), (a_l0, 2, 16384), (b_l0, 2, 16384), (c_l0, 1, 16384)):
        pipe.init_buffer(queue, count, length)
    tile = a_l1.alloc_tensor(f32)
    asc.data_copy(tile, gm(x), 8192)
    a_l1.enque(tile)
    tile, total = a_l1.deque(f32), c_l0.alloc_tensor(f32)
    for step in range(16384 // depth):
        for queue in (a_l0, b_l0):
            operand = queue.alloc_tensor(f16)
            asc.load_data(operand, tile.reinterpret_cast(f16), asc.LoadData2DParams(0, depth // 4, 1))
            queue.enque(operand)
        a, b = a_l0.deque(f16), b_l0.deque(f16)
        asc.mmad(total, a, b, asc.MmadParams(64, 64, depth, cmatrix_init_val=step == 0))  # slow
        a_l0.free_tensor(a)
        b_l0.free_tensor(b)
    a_l1.free_tensor(tile)
    c_l0.free_tensor(total)


TWINS = [
    ("short-rows", columns, 2),
    ("short-rows", strips, 8),
    ("short-rows", "RowByRow", 4),
    ("misaligned-rows", shifted, 48),
    ("misaligned-rows", "OddPitch", 2),
    ("l2-misses", passes, 4),
    ("l2-misses", "LongColumns", 4),
    ("uneven-cores", remainder, 8),
    ("uneven-cores", "Triangle", 8),
    ("missing-second-buffer", one_buffer, 4),
    ("missing-second-buffer", "OneBuffer", 2),
    ("missing-second-buffer", "Stepwise", 2),
    ("needless-barrier", fenced, 4),
    ("needless-barrier", "Fenced", 2),
    ("needless-barrier", row_barriers, 4),
    ("needless-barrier", in_lockstep, 4),
    ("blocking-scalar-read", scaled_rows, 2),
    ("blocking-scalar-read", "FactorsInGm", 2),
    ("blocking-scalar-read", "ByElement", 1),
    ("bank-conflicts", same_banks, 1),
    ("bank-conflicts", "Strided", 2),
    ("half-empty-repeats", narrow_mask, 1),
    ("half-empty-repeats", "ShortCounts", 2),
    ("small-mmads", thin_steps, 1),
    ("small-mmads", "SmallTiles", 2),
]
EXCERPTED = columns, one_buffer, fenced, "ShortCounts"


def launch(cause, function, cores, fixed):
    """C++ kernels go by their names. A small L2 keeps the launches that overfill it short."""
    Path("chip.toml").write_text('extends = "910B1"\n' + "l2_mib = 4" * (cause == "l2-misses"))
    function = getattr(compiled(CPP), function) if isinstance(function, str) else function
    with npusim.Device("chip.toml", values=False, ignore=["portability"]):
        return function[cores](placeholder(1 << 23, np.float32), placeholder(1 << 23, np.float32), fixed)


@pytest.mark.parametrize(("cause", "function", "cores"), TWINS, ids=lambda each: getattr(each, "__name__", each))
def test_a_cause_comes_first_at_its_line_with_the_twins_gain(cause, function, cores, empty_folder):
    slow, twin = (launch(cause, function, cores, fixed) for fixed in (False, True))
    print(slow.diagnosis, twin.diagnosis, sep="\n\n")
    first = slow.diagnosis.causes[0]
    assert first.cause == cause
    assert first.source.endswith((" slow", f" slow: {cause}"))
    assert first.source == Path(first.file).read_text().splitlines()[first.line - 1].strip()
    assert first.saves_us == pytest.approx(slow.time_us - twin.time_us, rel=0.25)
    assert cause not in [other.cause for other in twin.diagnosis.causes]


@pytest.mark.parametrize("twins", [twins for twins in TWINS if twins[1] in EXCERPTED], ids=lambda twins: twins[0])
def test_a_long_launch_is_priced_from_an_excerpt(twins, empty_folder, monkeypatch):
    run = launch(*twins, False)
    whole = run.diagnosis.causes[0]
    monkeypatch.setattr(inquiry, "EXCERPT_RECORDS", len(run._stream) // 3)
    part = run.with_l2().diagnosis.causes[0]
    assert (part.cause, part.line) == (whole.cause, whole.line)
    assert part.saves_us == pytest.approx(whole.saves_us, rel=0.2) and part.saves_us != whole.saves_us


def test_the_fix_is_spelt_in_the_kernels_language(empty_folder):
    python, cpp = (launch("", each, 2, False).diagnosis.causes[0].fix for each in (fenced, "Fenced"))
    assert (python, cpp) == ("remove asc.pipe_barrier(asc.PipeID.PIPE_ALL)", "remove AscendC::PipeBarrier<PIPE_ALL>();")


def test_the_summary_starts_with_the_causes_and_gives_the_bounds_and_the_idle_cores(empty_folder):
    run = launch("", one_buffer, 4, False)
    text, bounds = str(run.diagnosis), run.diagnosis.bounds_us
    assert text.startswith("save ") and "44 of 48" in text and f"HBM {bounds['HBM']:.2f} us" in text
    assert bounds["HBM"] == pytest.approx(4 * 32 * TILE * 4 / (run.chip.hbm_tb_s * 1e6))
    assert bounds["vector"] == pytest.approx(4 * 32 * 64 * 4 / 48 / run.chip.mhz)
