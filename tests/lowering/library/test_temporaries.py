"""The library uses memory as the vendor's does, whatever our own method needs."""

import numpy as np
import pytest

import npusim
from npusim import asc, viz
from npusim.asc import adv

ALL, UB = asc.PipeID.PIPE_ALL, 192 * 1024
X = np.linspace(0.1, 0.9, 512)


@asc.jit
def kernel(x, z, body: asc.ConstExpr, lengths: asc.ConstExpr):
    pipe, source, target, tensors = asc.TPipe(), asc.GlobalTensor(), asc.GlobalTensor(), []
    source.set_global_buffer(x)
    target.set_global_buffer(z)
    for length in (2048, 2048, *lengths):
        buffer = asc.TBuf()
        pipe.init_buffer(buffer, length)
        tensors.append(buffer.get(x.dtype, 512) if len(tensors) < 2 else buffer.get(asc.uint8))
    asc.data_copy(tensors[1], source, 512)
    asc.pipe_barrier(ALL)
    result = body(*tensors)
    asc.pipe_barrier(ALL)
    asc.data_copy(target, tensors[0] if result is None else result, 512)


def launch(body, *lengths, dtype=np.float32):
    """`body(dst, src, *buffers of those lengths)` may return the tensor to store."""
    z = np.zeros(512, dtype)
    with npusim.Device(keep_going=True, ignore=["portability"]):
        return kernel[1](X.astype(dtype), npusim.output(z), body, lengths), z


def rules(body, *lengths, **options):
    return [finding.rule for finding in launch(body, *lengths, **options)[0].findings]


def rmsnorm(dst, src, temp, basic=False, step=1):
    tiling = adv.RmsNormTiling(h_length=128, original_h_length=128, reciprocal_of_h_length=1 / 128)
    tiling.main_bs_length, tiling.loop_round = step, 4 // step
    adv.rmsnorm(dst, src, src, 0.5, tiling, temp, basic)


CALLS = {
    "exp": lambda dst, src, temp: adv.exp(dst, src, 512, 8, temp),
    "power": lambda dst, src, temp: adv.power(dst, src, src, 512, temp),
    "quant": lambda dst, src, temp: adv.quant(dst.reinterpret_cast(asc.int8), src, 2.0, 0.0, 512, temp) or src,
    "rmsnorm": rmsnorm,
}
# For float16 and for float32.
LEAST = {
    **{"sin": (2048, 768), "tan": (2560, 1024), "atan": (3072, 1280), "tanh": (1024, 256), "asinh": (768, 768)},
    **{"erfc": (4096, 1792), "lgamma": (6656, 2048), "ceil": (512, 256), "sign": (768, 768), "exp": (1024, 768)},
    **{"power": (2048, 1280), "quant": (512, 512), "rmsnorm": (1056, 544)},
}


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize("name", LEAST)
def test_the_minimum_is_needed_and_enough(name, wide):
    call = CALLS.get(name) or (lambda dst, src, temp: getattr(adv, name)(dst, src, 512, temp))
    least, dtype = LEAST[name][wide], np.float32 if wide else np.float16
    assert rules(call, least, dtype=dtype) == []
    assert rules(call, least - 32, dtype=dtype) == ["local-overrun.work"]
    assert (
        rules(lambda dst, src, _: call(dst, src, None), UB - 4096 - 96 - least, dtype=dtype)[0]
        == "capacity.library-work"
    )


def test_a_full_ub_is_no_obstacle_unless_the_vendors_function_takes_the_scratch_memory():
    run, y = launch(lambda dst, src, temp, _: adv.atan(dst, src, 512, temp), 1280, UB - 4096 - 1280)
    assert not run.findings
    np.testing.assert_allclose(y, np.arctan(X), rtol=1e-5)
    assert rules(lambda dst, src, temp, _: adv.sign(dst, src, 512, temp), 768, UB - 4096 - 768) == []
    assert rules(lambda dst, src, temp, _: adv.power(dst, src, src, 512, temp), 1280, UB - 4096 - 1280) == [
        "overlap.library-scratch"
    ]


@pytest.mark.parametrize(("name", "lost"), [("sin", True), ("floor", False)])
def test_the_far_end_of_a_temp_is_lost_if_the_function_takes_any(name, lost):
    def body(dst, src, temp):
        kept = temp.reinterpret_cast(asc.float32)[8192:]
        asc.duplicate(kept, 3.0, 512)
        asc.pipe_barrier(ALL)
        getattr(adv, name)(dst, src, 64, temp)
        return kept

    assert [rule.split(".")[0] for rule in rules(body, 40000)] == ["undefined"] * lost


@pytest.mark.parametrize(
    ("name", "dtype", "lost"),
    [("cos", np.float32, True), ("digamma", np.float32, True), ("cos", np.float16, False), ("erf", np.float32, False)],
)
def test_a_reused_source_is_lost_where_the_vendor_works_in_it(name, dtype, lost):
    found = rules(lambda dst, src: getattr(adv, name)(dst, src, is_reuse_source=True) or src, dtype=dtype)
    assert [rule.split(".")[0] for rule in found] == ["undefined"] * lost


def test_a_tiling_is_held_to_its_buffer_and_a_basic_block_to_its_shape():
    assert rules(lambda *tensors: rmsnorm(*tensors, step=2), 1056) == []
    assert rules(lambda *tensors: rmsnorm(*tensors, step=2), 1024) == ["local-overrun.work-tiling"]
    assert rules(lambda *tensors: rmsnorm(*tensors, basic=True), 1056) == ["argument.library-basic-block"]


def test_more_room_is_quicker_until_it_holds_all():
    small, enough, ample = (
        launch(lambda y, x, temp: adv.sin(y, x, 512, temp), n)[0].time_us for n in (768, 6144, 99968)
    )
    assert small > 1.5 * enough and enough == ample


def test_a_repeated_call_is_judged_by_the_size_of_its_temp():
    def body(dst, src, temp):
        for length in (768, 512):
            temp.set_size(length)
            adv.sin(dst, src, 512, temp)

    assert rules(body, 768) == ["local-overrun.work"]


def test_the_librarys_own_memory_is_no_part_of_ub():
    run, _ = launch(lambda dst, src: adv.erf(dst, src))
    assert not run.findings and run.peak_bytes["UB"] == 4096
    assert viz.occupancy(run).capacity == UB


def test_a_stream_that_used_it_replays_and_is_drawn(tmp_path):
    z = np.zeros(512, np.float32)
    with npusim.Device(streams=tmp_path, ignore=["portability"]):
        run = kernel[1](X.astype(np.float32), npusim.output(z), lambda dst, src: adv.erf(dst, src), ())
    again = npusim.run_stream(run.stream_file)
    assert (again.tensors["z"] == z).all() and again.time_us == run.time_us and not again.findings
    assert "UB" in viz.notebook_html(run)
