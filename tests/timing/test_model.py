"""Times of small kernels, worked out from the chip's figures."""

import csv
import itertools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from command_line import run_npusim
from cpp import compiled
from outside import shared
from twins import ALL, POS, TYPES, E, V, f16, f32, gm, kernel, order, ub

import npusim
from npusim import asc, chips, placeholder
from npusim.kernels import flash_attention

CHIP = chips.load(chips.DEFAULT)
FIGURES = CHIP.timing


@kernel
def looped(x, turns: int, body: asc.ConstExpr):
    for turn in range(turns):
        body(x, turn)


def launch(body, turns, cores=1, **options):
    with npusim.Device(check=False, values=False):
        return looped[cores](placeholder(cores * 200 * 8192, np.float32), turns, body, **options)


def cycles_per_turn(body, warm=False, **options):
    """The slope, in which the launch and the latencies at either end cancel."""
    short, long = (launch(body, turns, **options).with_l2(warm).time_us for turns in (100, 200))
    return pytest.approx((long - short) * CHIP.mhz / 100, rel=0.01)


def add(second):
    return lambda x, turn: asc.add(ub(131072, 4096), ub(0, 4096), ub(second, 4096), 4096)


def load(x, turn, count=8192):
    asc.data_copy(ub(65536, count), gm(x)[(asc.get_block_idx() * 200 + turn) * 8192 :], count)


def test_an_empty_kernel_takes_the_launch():
    overhead = FIGURES["launch"]["overhead_us"] + FIGURES["launch"]["startup_us"]
    assert launch(None, 0).time_us == pytest.approx(overhead, abs=0.01)


def test_a_repeat_takes_a_cycle_and_two_with_both_sources_in_the_same_banks():
    assert cycles_per_turn(add(16384 + 256)) == 64
    assert cycles_per_turn(add(16384)) == 128
    assert "bank-conflicts" in str(launch(add(16384), 200).diagnosis)


def test_a_barrier_exposes_the_latency():
    latency = FIGURES["vector"]["instructions"]["other"][2] + FIGURES["sync"]["barrier"]
    assert cycles_per_turn(lambda x, turn: (add(16640)(x, turn), asc.pipe_barrier(V))) == 64 + latency


def test_an_mmad_takes_its_products_over_the_cubes_rate():
    def multiply(x, turn):
        a, b = (asc.LocalTensor(f16, position, 0, 128 * 128) for position in (POS.A2, POS.B2))
        asc.mmad(asc.LocalTensor(f32, POS.CO1, 0, 128 * 128), a, b, asc.MmadParams(128, 128, 128))

    expected = 128**3 / FIGURES["cube"]["macs"] + FIGURES["cube"]["interval"]
    assert cycles_per_turn(multiply, kernel_type=TYPES.AIC_ONLY) == expected


def test_a_load_is_limited_by_its_route_in_l2_by_its_core_in_hbm_and_by_hbm_on_all_cores():
    route, gm_figures = FIGURES["routes"]["GM->UB"], FIGURES["gm"]
    assert cycles_per_turn(load, warm=True) == 32768 / route["bytes"]
    assert cycles_per_turn(load) == 32768 / route["sustained"]
    hbm = CHIP.hbm_tb_s * 1e6 / CHIP.mhz * gm_figures["hbm_read"]
    assert cycles_per_turn(load, cores=48) == 48 * (32768 + gm_figures["hbm_row_bytes"]) / hbm


def test_nd2nz_pays_for_each_row_even_where_rows_adjoin():
    def rows(x, turn):
        tile, source = asc.LocalTensor(f32, POS.A1, 0, 8192), gm(x)[turn * 8192 :]
        asc.data_copy(tile, source, asc.Nd2NzParams(1, 1024, 8, 0, 8, 1024, 1, 0))

    piece = FIGURES["routes"]["GM->L1 nd2nz"]["piece"]
    assert cycles_per_turn(rows, ["x"], kernel_type=TYPES.AIC_ONLY) == 1024 * piece


def test_a_line_on_its_way_from_hbm_comes_no_faster_to_a_second_core():
    def shared_load(x, turn):
        asc.data_copy(ub(65536, 8192), gm(x)[turn * 8192 :], 8192)

    run = launch(shared_load, 200, cores=2)
    first, second = (row["aiv_time(us)"] for row in run.diagnosis.pipe_rows())
    assert second == pytest.approx(first, rel=0.02)


def test_cores_that_read_the_same_lines_in_step_are_slower_than_in_rotated_order():
    def time_us(shift):
        def body(x, turn):
            asc.data_copy(ub(65536, 8192), gm(x)[(turn + shift * asc.get_block_idx()) % 200 * 8192 :], 8192)

        return launch(body, 200, cores=48).with_l2(True).time_us

    assert time_us(0) > 1.05 * time_us(4)


def test_l2_loses_what_is_reused_gradually_as_that_nears_its_size(empty_folder):
    def missed(tiles):
        def body(x, turn):
            asc.data_copy(ub(65536, 8192), gm(x)[turn % tiles * 8192 :], 8192)

        with npusim.Device("small.toml", check=False, values=False):
            run = looped[1](placeholder(tiles * 8192, np.float32), 2 * tiles, body)
        return run._timeline.model.struct["hbm_read_bytes"] / (tiles * 32768) - 1

    Path("small.toml").write_text('extends = "910B1"\nl2_mib = 1')  # 32 tiles
    assert missed(12) == 0 < missed(22) < 0.5 < missed(28) < missed(64) == 1


@kernel
def counting(x, turns: int):
    total = 0
    for turn in range(turns):
        total = total ^ turn
    gm(x).set_value(0, total)


def test_a_scalar_loop_costs_its_turns_unless_it_is_short_enough_to_unroll():
    none, short, long = (counting[1](np.zeros(16, np.int32), turns) for turns in (0, 8, 5000))
    assert short.time_us == none.time_us
    assert (long.time_us - none.time_us) * CHIP.mhz == pytest.approx(5000 * FIGURES["work"]["loop_turn"])
    assert "for turn in range(turns)" in long.diagnosis.lines[0].location.source


COUNTING = """
#include "kernel_operator.h"
__aicore__ inline int Mixed(int x) { for (int i = 0; i < 3; ++i) { x ^= x >> 3; } return x; }
extern "C" __global__ __vector__ void counting(GM_ADDR x, int turns) {
    int total = 0;
    for (int turn = 0; turn < turns; ++turn) { total = Mixed(total ^ turn); }
    AscendC::GlobalTensor<int> out;
    out.SetGlobalBuffer((__gm__ int*)x);
    out.SetValue(0, total);
}
"""


def test_a_scalar_loop_costs_as_much_in_cpp_where_small_functions_and_short_loops_are_folded():
    none, short, long = (compiled(COUNTING).counting[1](np.zeros(16, np.int32), n).time_us for n in (0, 8, 5000))
    assert short == none
    assert (long - none) * CHIP.mhz == pytest.approx(5000 * FIGURES["work"]["loop_turn"], rel=0.01)


@asc.jit(matmul_cube_only=True)
def small_tiles(a, c, workspace, k: asc.ConstExpr[int], basic: asc.ConstExpr[int]):
    types = [asc.adv.MatmulType(POS.GM, asc.CubeFormat.ND, x.dtype) for x in (a, a, c)]
    config = asc.adv.MatmulConfig(do_norm=False, do_multi_data_load=True, basic_m=basic, basic_n=basic, basic_k=basic)
    matmul = asc.adv.Matmul(*types, matmul_config=config)
    tiling = asc.adv.TCubeTiling(
        **dict.fromkeys(("m", "n", "single_core_m", "single_core_n", "base_m", "base_n", "base_k"), 16),
        **dict.fromkeys(("k_a", "k_b", "single_core_k"), k),
        **dict.fromkeys(("used_core_num", "step_m", "step_n"), 1),
        **dict.fromkeys(("step_k_a", "step_k_b", "depth_a1", "depth_b1"), k // 16),
    )
    asc.adv.register_matmul(asc.TPipe(), workspace, matmul, tiling)
    matmul.set_tensor_a(gm(a))
    matmul.set_tensor_b(gm(a))
    matmul.iterate_all(gm(c))
    matmul.end()


def test_matmuls_own_scalar_code_is_shorter_with_a_constant_tiling():
    tensors = placeholder(16 * 1024, np.float16), placeholder(256, np.float32), placeholder(16 << 20, np.uint8)
    with npusim.Device(check=False, values=False):
        plain, constant = (small_tiles[1](*tensors, 1024, basic) for basic in (0, 16))
    work = FIGURES["work"]
    cycles = work["matmul_start"] + work["matmul_tile"] + 64 * work["matmul_step"] + 2 * work["matmul_copy"]
    scalar = [run.diagnosis.pipe_rows()[0]["aic_scalar_time(us)"] * CHIP.mhz for run in (plain, constant)]
    assert scalar[0] - scalar[1] == pytest.approx(cycles * (1 - work["folded"]), rel=0.01)
    assert plain.diagnosis.limiting_pipe == "cube S" and constant.time_us < plain.time_us


def test_pipes_overlap_unless_flags_order_them():
    def side_by_side(x, turn):
        load(x, turn)
        add(16640)(x, turn)

    def in_turn(x, turn):
        load(x, turn)
        order(E.MTE2_V)
        add(16640)(x, turn)
        order(E.V_MTE2)

    route, vector = FIGURES["routes"]["GM->UB"], 64 + FIGURES["vector"]["instructions"]["other"][2]
    assert cycles_per_turn(side_by_side, warm=True) == 32768 / route["bytes"]
    chain = 32768 / route["bytes"] + route["latency"] + vector + 2 * FIGURES["sync"]["flag"]
    assert cycles_per_turn(in_turn, warm=True) == chain


def test_a_needless_barrier_is_named_with_its_cost():
    def body(x, turn):
        asc.data_copy(ub(65536 + 512 * turn, 128), gm(x), 128)
        asc.pipe_barrier(ALL)

    run = launch(body, 100)
    [barrier] = run.diagnosis.barriers
    assert "asc.pipe_barrier(ALL)" in barrier.location.source
    assert "needless-barrier" in str(run.diagnosis)


def test_timing_only_gives_the_time_of_a_full_run():
    q = np.ones((1, 2, 100, 64), np.float16)
    with npusim.Device() as full, npusim.Device(values=False) as timed:
        flash_attention(*[placeholder(q.shape, q.dtype)] * 3, layout="BNSD")
    with full:
        flash_attention(q, q.copy(), q.copy(), layout="BNSD")
    assert timed.runs[0].time_us == pytest.approx(full.runs[0].time_us)


def test_time_does_not_depend_on_where_the_host_keeps_the_tensors():
    @kernel
    def k(x, y, z):
        for turn in range(20):
            gm(x).get_value(61 * 16)  # where y[0] would lie in the scalar cache, were y the next allocation
            gm(y).get_value(turn % 16)

    def time_us(*tensors):
        with npusim.Device():
            return k[1](*tensors).time_us

    assert len({time_us(*rows) for rows in itertools.permutations(np.zeros((3, 2048), np.float32))}) == 1


def test_causal_attention_takes_at_most_60_percent_of_the_full():
    q = placeholder((1, 24, 4096, 128), np.float16)
    with npusim.Device(values=False, check=False) as device:
        for causal in (False, True):
            flash_attention(q, q, q, layout="BNSD", causal=causal)
    assert device.runs[1].time_us <= 0.6 * device.runs[0].time_us


def test_a_chip_file_of_ones_own(capsys, empty_folder):
    assert "Ascend910B4" in run_npusim(capsys, "chips")
    figures = run_npusim(capsys, "chips 910b1")
    Path("slow.toml").write_text(figures.replace(f"mhz = {CHIP.mhz}", f"mhz = {CHIP.mhz // 2}"))
    assert chips.load("slow.toml").timing == FIGURES
    Path("typo.toml").write_text('extends = "910B1"\nmzh = 3')
    assert "try mhz" in run_npusim(capsys, "chips typo.toml", 2)


def test_the_micro_programs_are_predicted_without_their_measurements(empty_folder):
    rows = list(csv.DictReader(shared("calibration/micro_programs.csv").read_text().splitlines()))
    with open("blind.csv", "w", newline="") as file:
        csv.writer(file).writerows([("chip", "name", "program"), *((r["chip"], r["name"], "") for r in rows)])
    script = Path(__file__).parents[2] / "benchmarks/predict.py"
    subprocess.run([sys.executable, script, "blind.csv", "out.csv"], check=True, capture_output=True)
    times = [row["predicted_us"] for row in csv.DictReader(Path("out.csv").read_text().splitlines())]
    errors = [abs(float(time) / float(row["time_us"]) - 1) for time, row in zip(times, rows, strict=True) if time]
    assert len(errors) >= 0.8 * len(rows) and np.median(errors) <= 0.1


def test_advice_on_a_barrier_does_not_depend_on_its_name_in_the_source():
    fence = asc.pipe_barrier

    def body(x, turn):
        asc.data_copy(ub(65536 + 512 * turn, 128), gm(x), 128)
        fence(ALL)

    assert len(launch(body, 100).diagnosis.barriers) == 1


@kernel
def hinted(x, at: asc.ConstExpr[int]):
    source = gm(x)
    for turn in range(9):
        if turn == at:
            source.set_l2_cache_hint(asc.CacheMode.CACHE_MODE_DISABLE)
        if turn < 8:
            asc.data_copy(ub(0, 1024), source, 1024)
            asc.pipe_barrier(ALL)


def test_a_cache_hint_slows_only_the_loads_behind_it():
    first, middle, last, never = (hinted[1](np.zeros(1024, np.float32), at).time_us for at in (0, 4, 8, 9))
    assert first > middle > last == never
