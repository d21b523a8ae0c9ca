"""How fast the simulator is, as ratios to torch in the same run. docs/performance.md has the method.

python benchmarks/speed.py [--no-peers] [--rounds 15]
"""

import argparse
import functools
import os
import statistics
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # threads that share one core would only slow a peer down

import numpy as np
import torch
from peers import ADD_TILE
from queued_add import add

import npusim
from npusim import ascendc, export
from npusim.export import running
from npusim.kernels import flash_attention

Work = Callable[[], Any]
CORES = sorted(os.sched_getaffinity(0))
PEER_ROUNDS = 2
PYASC = Path(__file__).parents[1] / ".venv-pyasc" / "bin" / "python"


def medians(works: dict[str, Work], rounds: int) -> dict[str, float]:
    """Seconds. The works take turns, so that a change in the machine's speed meets them all."""
    times: dict[str, list[float]] = {name: [] for name in works}
    for _ in range(rounds + 1):
        for name, work in works.items():
            start = time.perf_counter()
            work()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(each[1:]) for name, each in times.items()}


def repeated(work: Work, times: int) -> Work:
    """Short work is timed in a loop, which finds its data in the cache: the harder mark for us."""

    def loop() -> None:
        for _ in range(times):
            work()

    return loop


def simulated(work: Work, cores: int = 1, **options: bool) -> Work:
    def run() -> Any:
        os.sched_setaffinity(0, CORES[:cores])
        with npusim.Device(**options) as device:
            result = work()
        _ = device.runs[-1].time_us  # it is worked out when asked for
        os.sched_setaffinity(0, CORES[:1])
        return result

    return run


def show(what: str, figure: float, target: str = "", seconds: float = 0.0) -> None:
    print(f"  {what:58}{figure:9.2f}  {target:14}{f'{seconds * 1e3:9.1f} ms' * bool(seconds)}", flush=True)


def attention_inputs(heads: int, seq: int) -> list[np.ndarray]:
    return list(np.random.default_rng(0).standard_normal((3, 1, heads, seq, 128)).astype(np.float16))


def exported(work: Work) -> Work:
    """The launch that `work` makes, as the C++ that pyasc gives for it. Its results are compared once."""
    with export.recording() as launches:
        work()
    with tempfile.TemporaryDirectory() as folder:
        export.write(launches[-1], folder, PYASC)
        with mock.patch.object(running, "launch_kernel", wraps=running.launch_kernel) as launch:
            assert export.run_bundle(folder).comparison == {"passed": True, "max_abs_error": 0}
    return functools.partial(running.launch_kernel, *launch.call_args.args)


def beside_peers(works: dict[str, Work], expected: np.ndarray, base: float) -> None:
    for name, work in works.items():
        np.testing.assert_allclose(work(), expected, atol=2e-3)
        seconds = min(timeit.repeat(work, number=1, repeat=PEER_ROUNDS))
        show(name, seconds / base, seconds=seconds)


def attention(seq: int, rounds: int, with_peers: bool) -> None:
    inputs = attention_inputs(2, seq)
    sdpa = functools.partial(torch.nn.functional.scaled_dot_product_attention, *torch.tensor(np.array(inputs)).float())
    ours = functools.partial(flash_attention, *inputs, layout="BNSD")
    works = {
        "torch": sdpa,
        "all": simulated(ours),
        "bare": simulated(ours, check=False, timing=False),
        "checks": simulated(ours, timing=False),
        "two cores": simulated(ours, cores=2),
        "C++": simulated(exported(ours)),
    }
    np.testing.assert_allclose(works["all"](), sdpa(), atol=2e-3)
    np.testing.assert_array_equal(works["all"](), works["two cores"]())
    took = medians(works, rounds)
    print(f"Attention fp16 B1 N2 S{seq} D128, in times torch's fp32 SDPA ({took['torch'] * 1e3:.1f} ms)")
    show("npusim with values, all checks and timing", took["all"] / took["torch"], "at most 5", took["all"])
    show("npusim with check=False, timing=False", took["bare"] / took["torch"], "at most 3.5", took["bare"])
    show("the same kernel as C++, everything on", took["C++"] / took["torch"], "at most 4", took["C++"])
    if with_peers:
        from peers import pallas_interpreter, triton_interpreter

        peers = {
            "Triton's interpreter": functools.partial(triton_interpreter.attention, *inputs),
            "Pallas's interpret mode": functools.partial(pallas_interpreter.attention, *inputs),
            "Pallas with race detection": functools.partial(pallas_interpreter.attention, *inputs, True),
        }
        beside_peers(peers, sdpa().numpy(), took["torch"])
    show("checks multiply the time by", took["checks"] / took["bare"], "at most 2")
    show("timing multiplies it by", took["all"] / took["checks"], "at most 1.2")
    if len(CORES) > 1:
        show("a second core divides it by", took["all"] / took["two cores"], "at least 1.5", took["two cores"])


def linearity(rounds: int) -> None:
    """Twenty-four heads give every core the same work, so ten times the batch is ten times the instructions."""
    few, many = (attention_inputs(heads, 256) for heads in (24, 240))
    works = {len(x[0][0]): simulated(functools.partial(flash_attention, *x, layout="BNSD")) for x in (few, many)}
    took = medians({str(heads): work for heads, work in works.items()}, rounds)
    print("Attention fp16 S256 D128, 240 heads against 24")
    show("ten times the instructions multiply the time by", took["240"] / took["24"], "at most 12")


def queued_add(rounds: int, with_peers: bool) -> None:
    x, y = np.random.default_rng(0).standard_normal((2, 1 << 20), np.float32)
    ours, times = functools.partial(add, x, y, ADD_TILE), 20
    np.testing.assert_array_equal(ours(), x + y)
    in_cpp = functools.partial(ours, ascendc.load(Path(__file__).with_name("queued_add.asc")).add_kernel)
    np.testing.assert_array_equal(in_cpp(), x + y)
    theirs = functools.partial(torch.add, torch.from_numpy(x), torch.from_numpy(y), out=torch.empty(len(x)))
    took = medians({"torch": repeated(theirs, times), "all": simulated(ours), "C++": simulated(in_cpp)}, rounds)
    base = took["torch"] / times
    print(f"Add of 2^20 fp32 in tiles of {ADD_TILE}, in times torch's add ({base * 1e3:.2f} ms)")
    show("npusim through queues, everything on", took["all"] / base, "at most 100", took["all"])
    show("the same in C++", took["C++"] / base, "at most 25", took["C++"])
    if with_peers:
        from peers import pallas_interpreter, triton_interpreter

        peers = {"Triton's interpreter": triton_interpreter.add, "Pallas's interpret mode": pallas_interpreter.add}
        beside_peers({name: functools.partial(peer, x, y) for name, peer in peers.items()}, x + y, base)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--no-peers", action="store_true", help="leave out Triton and Pallas")
    parser.add_argument("--rounds", type=int, default=15, help="of the short cases; the median counts")
    options = parser.parse_args()
    torch.set_num_threads(1)
    if not options.no_peers:
        import jax

        jax.devices()  # started on one core, it would have too few threads for Pallas's callbacks, and hang
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), CORES[:1])
    attention(1024, options.rounds, not options.no_peers)
    attention(4096, max(options.rounds // 3, 1), False)
    queued_add(options.rounds, not options.no_peers)
    linearity(max(options.rounds // 3, 1))


if __name__ == "__main__":
    main()
