import linecache
import runpy
import shlex
from contextlib import suppress
from pathlib import Path

import pytest
from command_line import in_process_of_its_own, run_npusim

import npusim
from npusim.cli.lists import numbers, values_of
from npusim.tune import sweep, swept

FILE = Path(__file__).with_name("scaling.py")
run = runpy.run_path(str(FILE))["run"]


def swept_with(fault):
    return sweep(run, {"n": range(1, 20000), "buffers": [2], "fault": [fault]}, tiles=[200], cores=3, jobs=0)


def test_a_sound_kernel_passes():
    result = swept_with("")
    assert result.passed and len(result.trials) > 100 and all(trial.compared for trial in result.trials)


def test_a_planted_tail_fault_is_found_and_shrunk():
    [failure] = swept_with("tail").failures
    assert (failure.status, failure.params["n"]) == ("wrong", 65)


def test_a_planted_ring_fault_is_found_shrunk_and_repeated():
    """Three cores with two buffers of 200 each hold 1,200 elements."""
    result = swept_with("ring")
    [failure] = result.failures
    assert (failure.kind, failure.params["n"]) == ("local-overrun", 1201)
    assert "local-overrun" in in_process_of_its_own(*shlex.split(result.command(failure.params))[1:], status=1)


@pytest.mark.parametrize(
    "form",
    [
        lambda *pairs: list(pairs),
        lambda *pairs: dict(zip("ab", pairs, strict=True)),
        lambda *pairs: tuple(zip(*pairs, strict=True)),
        lambda *pairs: tuple(dict(zip("ab", side, strict=True)) for side in zip(*pairs, strict=True)),
    ],
)
@pytest.mark.parametrize("n", [64, 72])
def test_each_output_is_judged_on_its_own_scale(form, n):
    def both(factor):
        z, expected = run(n)
        return form(run(64), (z * factor, expected * 1e-9))

    right, wrong = sweep(both, {"factor": [1e-9, 1.03e-9]}, jobs=0).trials
    assert right.ok and wrong.status == "wrong" and wrong.reason.startswith(("output 1:", "output b:"))


def test_a_worker_has_the_kernels_source_as_it_was_imported(tmp_path):
    (file := tmp_path / FILE.name).write_text(FILE.read_text())
    run = runpy.run_path(str(file))["run"]
    file.write_text("edited")
    linecache.clearcache()
    space = {"n": [1201], "buffers": [2], "fault": ["ring"]}
    [there], [here] = (sweep(run, space, jobs=jobs).failures for jobs in (1, 0))
    assert there == here and "scaling.py:" in there.details


def test_a_missing_output_is_no_pass():
    for returned in ([], ({"a": 1.0}, {"a": 1.0, "b": 2.0}), [None]):
        assert not sweep(lambda n, returned=returned: run(n) and returned, {"n": 8}, jobs=0)


@pytest.mark.parametrize("caught", [(), Exception])
def test_a_failed_launch_fails_even_if_it_is_caught(caught):
    def launch(cores, tile):
        if cores == 2:
            raise npusim.InputError("not on two cores")
        with suppress(caught):
            run(64, tile, cores=cores)

    trials = sweep(launch, {"cores": [0, 1, 2], "tile": [64, 65536]}, jobs=0).trials
    assert [trial.status for trial in trials] == ["refused", "refused", "ok", "error", "rejected", "rejected"]


def test_a_sweep_with_its_checks_off_has_not_passed():
    def careless(n):
        with npusim.Device(check=False):
            return run(n)

    result = sweep(careless, {"n": [8]}, jobs=0)
    assert (result.passed, result.failures, result.verdict.outcome) == (False, [], "not checked")
    assert "passed" not in str(result)


@pytest.mark.parametrize("text", ["64,128", "64 128", "64\uff0c128", "[64, 128]", "64;128,", "\uff16\uff14\u3001128"])
def test_lists_as_people_type_them(text):
    assert values_of(text) == [64, 128] and numbers(text, "--tile") == (64, 128)


def test_words_ranges_and_quoted_text():
    assert values_of("fp16 bf16, true") == ["fp16", "bf16", True]
    assert values_of("8..32:8") == range(8, 33, 8)
    assert values_of("'a b..c',(1, 2)") == ["a b..c", (1, 2)]


@swept({"n": range(1, 300)}, tiles=[200], cores=3)
def test_the_pytest_form(n):
    return run(n)


def test_the_pytest_form_fails_with_the_smallest_shape():
    with pytest.raises(AssertionError, match="the smallest is n=65"):
        swept({"n": range(1, 300)})(lambda n: run(n, fault="tail"))()


def test_attention(capsys):
    flags = "--batch 1 --heads 1 --head-dim 16 --causal -p seq=1..18 -p kv_seq=17,65 -j 0"
    assert "passed" in run_npusim(capsys, f"sweep attention {flags}")
