"""`npusim run` on the examples and on scripts written for the card, and the pytest plugin."""

import importlib.util
import json
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from command_line import in_process_of_its_own

EXAMPLES = Path(__file__).parents[2] / "examples"
KERNEL = """
import asc
import numpy as np

@asc.jit
def copy(x, z, flagged: asc.ConstExpr[bool]):
    x_gm, z_gm, tile = asc.GlobalTensor(), asc.GlobalTensor(), asc.LocalTensor(x.dtype, asc.TPosition.VECIN, 0, 8)
    x_gm.set_global_buffer(x)
    z_gm.set_global_buffer(z)
    asc.data_copy(tile, x_gm, 8)
    if flagged:
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(z_gm, tile, 8)
"""
pytestmark = pytest.mark.usefixtures("empty_folder")


def script(text, name="script.py"):
    Path(name).write_text(KERNEL + textwrap.dedent(text))
    return name


def findings_of(path, status):
    printed = in_process_of_its_own("run", "--json", "run.json", path, status=status)
    launches = json.loads(Path("run.json").read_text())["launches"]
    return printed, [(finding["severity"], finding["kind"]) for each in launches for finding in each["findings"]]


@pytest.mark.parametrize("path", sorted([*EXAMPLES.glob("*.py"), *EXAMPLES.glob("*.asc")]), ids=lambda path: path.name)
def test_each_example_is_correct_and_clean(path):
    printed, findings = findings_of(path, 0)
    assert ": correct" in printed
    assert findings == []


@pytest.mark.parametrize(
    ("name", "finding"),
    [
        ("frozen_constant", ("error", "portability")),
        ("lost_tail", ("error", "granularity")),
        ("reused_buffer", ("error", "race")),
        ("stale_lanes", ("error", "undefined")),
        ("starved_queue", ("error", "queue")),
    ],
)
def test_each_broken_example_is_caught(name, finding):
    assert findings_of(EXAMPLES / "broken" / f"{name}.py", int(finding[0] == "error"))[1][0] == finding


def test_a_script_for_the_card():
    name = script("""
        import torch, torch_npu
        from asc.runtime import config
        import asc.lib.runtime as rt

        config.set_platform(config.Backend.NPU, config.Platform.Ascend910B4)
        x, z = torch.arange(8.0, device="npu"), (on_host := torch.zeros(8)).npu()
        copy[1, rt.current_stream()](x, z, True)
        torch.npu.synchronize()
        assert z.cpu().tolist() == list(range(8)) and not on_host.any()
        q = torch.randn(1, 2, 16, 32).half().to("npu:0")
        out = torch_npu.npu_fusion_attention(q, q, q, 2, "BNSD", scale=32**-0.5)[0]
        torch.testing.assert_close(out, torch.nn.functional.scaled_dot_product_attention(q, q, q), atol=4e-3, rtol=0)
    """)
    assert "copy on Ascend910B4" in in_process_of_its_own("run", name)


def test_arguments_and_the_exit_status_pass_through():
    name = script("import sys; print(sys.argv[1:]); sys.exit(7)")
    assert "['--json', 'x']" in in_process_of_its_own("run", name, "--json", "x", status=7)
    assert "[]" in in_process_of_its_own("run", "-m", "script", status=7)


def test_a_traceback_shows_only_the_authors_lines():
    name = script("""
        @asc.jit
        def failing():
            raise_it = [][1]
        failing[1]()
    """)
    printed = in_process_of_its_own("run", name, status=1)
    files = [line.split('"')[1] for line in printed.splitlines() if line.startswith('  File "')]
    assert [Path(file).name for file in files] == ["script.py"] * 2
    assert "IndexError" in printed


def test_what_is_not_supported_says_so():
    name = script("import asc.lib.runtime as rt; rt.malloc(8, 0, 0)")
    assert "npusim does not support lib.runtime.malloc" in in_process_of_its_own("run", name, status=2)


def test_ctrl_c_stops_a_long_launch_and_names_the_line():
    name = script("""
        @asc.jit
        def long():
            tile = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, 64)
            for turn in range(2**31 - 1):
                asc.duplicate(tile, 1.0, 64)
                if turn == 20000:
                    print("running", flush=True)
        long[1]()
    """)
    command = [sys.executable, "-m", "npusim", "run", name]
    default = lambda: signal.signal(signal.SIGINT, signal.default_int_handler)  # noqa: E731
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, preexec_fn=default
    ) as job:
        assert job.stdout.readline() == "running\n"
        job.send_signal(signal.SIGINT)
        _, printed = job.communicate(timeout=60)
    assert job.returncode == 130
    assert "script.py:" in printed and "Traceback" not in printed


def run_pytest(*flags):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *flags]
    return subprocess.run(command, capture_output=True, text=True, timeout=600).stdout


def test_the_plugin_fails_a_test_on_an_error_finding_and_is_inert_unasked():
    tests = """
        def test_sound(npusim_device):
            copy[1](np.ones(8, np.float32), np.zeros(8, np.float32), True)
            assert len(npusim_device.runs) == 1

        def test_racy():
            copy[1](np.ones(8, np.float32), np.zeros(8, np.float32), False)
    """
    script(tests, "test_it.py")
    for flags in (["--npusim"], ["--npusim", "--npusim-keep-going"]):
        printed = run_pytest(*flags)
        assert "1 failed, 1 passed" in printed and "error[race]" in printed
    assert "No module named 'asc'" in run_pytest()


def test_the_plugin_holds_a_marked_test_to_its_time_budget_even_unasked():
    Path("test_it.py").write_text(
        textwrap.dedent("""
        import numpy as np, pytest
        from npusim import kernels

        @pytest.mark.npusim_max_time_us(5)
        @pytest.mark.parametrize("launches", [0, 1, 9])
        def test_quick(launches):
            for _ in range(launches):
                kernels.softmax(np.zeros((8, 64), np.float16))
        """)
    )
    printed = run_pytest("--strict-markers")
    assert "2 failed, 1 passed" in printed and "9 launches took" in printed and "no kernel was launched" in printed


def test_the_plugin_fails_an_error_that_is_caught_but_not_one_that_is_expected():
    tests = """
        import contextlib, threading, unittest
        import npusim, pytest

        def launch(blocks, flagged):
            copy[blocks](np.ones(8, np.float32), np.zeros(8, np.float32), flagged)

        @pytest.mark.parametrize("how", [(0, True), (1, False)])
        class TestEach:
            def test_expected(self, how):
                with pytest.raises((npusim.InputError, npusim.KernelError)):
                    launch(*how)
                unittest.TestCase().assertRaises(Exception, launch, *how)

            def test_caught(self, how):
                with contextlib.suppress(Exception):
                    launch(*how)

            def test_in_a_thread(self, how):
                (thread := threading.Thread(target=launch, args=how)).start()
                thread.join()

        def test_expected_as_data():
            with npusim.Device(keep_going=True) as device:
                launch(1, False)
            assert device.runs[0].errors

        @pytest.fixture(scope="module")
        def prepared():
            with contextlib.suppress(Exception):
                launch(1, False)

        def test_with_a_fixture(prepared):
            pass

        def test_unchecked():
            with npusim.Device(check=False):
                launch(1, False)
    """
    script(tests, "test_it.py")
    printed = run_pytest("--npusim")
    assert (
        "4 failed, 4 passed" in printed
        and "ERROR test_it.py::test_with_a_fixture" in printed
        and "::test_expected" not in printed
    )
    assert "npusim, in 1 of the tests: not checked: the checks were off" in printed


@pytest.mark.parametrize("line", ["asc.jitt", "asc.jit(lambda: asc.adv.expp())[1]()"])
def test_a_misspelt_name_shows_none_of_our_lines(line):
    printed = in_process_of_its_own("run", script(line), status=1)
    assert "AttributeError" in printed and printed.count('File "') == printed.count('script.py", line') > 0


def test_pyascs_class_of_types():
    name = script(
        "from asc.language.core.dtype import KnownTypes as K; assert (K.half, K.bool_) == (asc.half, asc.int8)"
    )
    in_process_of_its_own("run", name)


def test_a_kernel_in_an_ipython_cell():
    driver = "import sys; from IPython import InteractiveShell as S; S.instance().run_cell(sys.stdin.read())"
    cell = KERNEL.replace("import asc", "from npusim import asc") + "copy[1](*np.ones((2, 8), np.float32), False)"
    done = subprocess.run([sys.executable, "-c", driver], input=cell, capture_output=True, text=True, timeout=600)
    assert "error[race]" in done.stdout
    assert "MTE3 reads tile[0:8]" in done.stdout


def test_a_hugging_face_llama_agrees_with_its_eager_run_forward_and_backward():
    if not importlib.util.find_spec("transformers"):
        pytest.skip("it needs transformers")
    printed, findings = findings_of(Path(__file__).with_name("llama.py"), 0)
    assert "4 x flash_attention_grad" in printed and "lengths [37, 20]" in printed
    assert findings == []


def test_any_other_name_of_torch_npu_says_that_it_is_not_supported():
    text = """
    import pytest, torch_npu
    from torch_npu import npu_rms_norm
    with pytest.raises(AttributeError, match="'npu_gelu' in npusim: it is not supported"):
        torch_npu.npu_gelu
    from torch_npu import npu_gelu
    """
    assert "torch_npu.npu_gelu in npusim: it is not supported" in in_process_of_its_own("run", script(text), status=1)
