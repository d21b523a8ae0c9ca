"""Time each conversion beside NumPy's and torch's own way, then `npusim convert` on a small and a huge file.

python benchmarks/layouts.py [--mb 256] [--file-gb 4] [--one-core]
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from npusim import layouts

BATCH, HEADS, DIM, PAGE = 8, 32, 128, 16
AXES = {"BSH": (0, 1, 2, 3), "SBH": (1, 0, 2, 3), "BNSD": (0, 2, 1, 3)}
Case = tuple[str, Callable[[], Any], Callable[[], Any], Callable[[], Any]]  # name, ours, NumPy's, torch's


def noise(shape: tuple[int, ...], dtype: Any = np.int16) -> np.ndarray:
    return np.random.default_rng(0).integers(0, 100, shape, dtype)


def transposing(name: str, ours: Callable[[], Any], x: np.ndarray, order: tuple[int, ...]) -> Case:
    return name, ours, x.transpose(order).copy, torch.from_numpy(x).permute(order).contiguous


def padded_cases(nbytes: int) -> Iterator[Case]:
    bsnd = noise((BATCH, nbytes // (2 * BATCH * HEADS * DIM), HEADS, DIM))
    for old, new in itertools.permutations(AXES, 2):
        x = bsnd.transpose(AXES[old]).copy()
        ours = partial(layouts.convert, x.reshape(*x.shape[:2], -1) if "H" in old else x, old, new, heads=HEADS)
        yield transposing(f"{old} to {new}", ours, x, tuple(AXES[old].index(axis) for axis in AXES[new]))
    tnd = bsnd.reshape(-1, HEADS, DIM)
    yield transposing("TND to NTD", partial(layouts.convert, tnd, "TND", "NTD"), tnd, (1, 0, 2))
    ntd = tnd.transpose(1, 0, 2).copy()
    yield transposing("NTD to TND", partial(layouts.convert, ntd, "NTD", "TND"), ntd, (1, 0, 2))


def packing_cases(nbytes: int, layout: str, batch: int, heads: int) -> Iterator[Case]:
    """The peers slice long sequences, and index short ones with a mask, which is the faster way for each."""
    seq = nbytes // (2 * batch * heads * DIM)
    lengths = np.random.default_rng(0).integers(seq // 2, seq + 1, batch).tolist()
    lengths[0] = seq
    used, order = np.arange(seq) < np.array(lengths)[:, None], (0, 2, 1, 3) if layout == "BNSD" else (0, 1, 2, 3)
    x = noise((batch, seq, heads, DIM)).transpose(order).copy()
    packed = x.transpose(order)[used].copy()

    def pack(library: Any, wrap: Any) -> Any:
        bsnd = wrap(x.transpose(order))
        if batch > seq:
            return bsnd[wrap(used)]
        out = library.empty(packed.shape, dtype=library.int16)  # or the result would keep BNSD's order in memory
        return library.concatenate([bsnd[b, :length] for b, length in enumerate(lengths)], out=out)

    def unpack(library: Any, wrap: Any) -> Any:
        out, tokens = library.zeros(x.shape, dtype=library.int16), wrap(packed)
        bsnd = out.swapaxes(1, 2) if layout == "BNSD" else out
        if batch > seq:
            bsnd[wrap(used)] = tokens
        else:
            for b, end in enumerate(itertools.accumulate(lengths)):
                bsnd[b, : lengths[b]] = tokens[end - lengths[b] : end]
        return out

    for source, old, new, peer in ((x, layout, "TND", pack), (packed, "TND", layout, unpack)):
        ours = partial(layouts.convert, source, old, new, seq_lens=lengths)
        yield (
            f"{old} to {new}, {batch} sequences",
            ours,
            partial(peer, np, np.asarray),
            partial(peer, torch, torch.from_numpy),
        )


def fractal_cases(nbytes: int, dtype: Any) -> Iterator[Case]:
    size = np.dtype(dtype).itemsize
    x, c0 = noise((8192, nbytes // (8192 * size)), dtype), 32 // size
    for name, order in (("NZ", (2, 0, 1, 3)), ("ZZ", (0, 2, 1, 3)), ("ZN", (0, 2, 3, 1))):
        split = x.reshape(8192 // c0, c0, -1, 16) if name == "ZN" else x.reshape(8192 // 16, 16, -1, c0)
        yield transposing(f"ND to {name}, {8 * size} bits", partial(layouts.convert, x, "ND", name), split, order)
        y, back = split.transpose(order).copy(), tuple(np.argsort(order).tolist())
        yield transposing(f"{name} to ND, {8 * size} bits", partial(layouts.convert, y, name, "ND"), y, back)


def paging_cases(nbytes: int) -> Iterator[Case]:
    x = noise((BATCH, nbytes // (2 * BATCH * 8 * DIM), 8, DIM))
    pages = x.reshape(-1, PAGE, 8, DIM)
    order = np.random.default_rng(0).permutation(len(pages))
    table, options = order.reshape(BATCH, -1), {"page_layout": "BSND", "seq_lens": [x.shape[1]] * BATCH}

    def scatter(library: Any, wrap: Any) -> Any:
        pool = library.empty_like(wrap(pages))
        pool[wrap(order)] = wrap(pages)
        return pool

    yield (
        "BSND to paged",
        lambda: layouts.to_paged(x, "BSND", page_size=PAGE, page_table=table, **options)[0],
        partial(scatter, np, np.asarray),
        partial(scatter, torch, torch.from_numpy),
    )
    yield (
        "paged to BSND",
        partial(layouts.from_paged, pages, table, "BSND", **options),
        lambda: pages[order],
        lambda: torch.from_numpy(pages).index_select(0, torch.from_numpy(order)),
    )


def compare(case: Case, clock: Callable[[], float]) -> None:
    name, *ways = case
    tracemalloc.start()
    ours = ways[0]()
    extra = tracemalloc.get_traced_memory()[1] - ours.nbytes
    tracemalloc.stop()
    for way in ways[1:]:
        assert np.array_equal(ours.ravel(), np.asarray(way()).ravel()), name
    del ours
    best = [np.inf] * 3
    for _, (index, way) in itertools.product(range(5), enumerate(ways)):
        start = clock()
        result = way()
        best[index] = min(best[index], clock() - start)
        del result
    ratios = f"{best[0] / best[1]:8.2f}{best[0] / best[2]:8.2f}"
    print(f"{name:32}{1e3 * best[0]:8.0f}{ratios}{extra / 2**20:10.1f}", flush=True)


def convert_file(folder: Path, seq: int) -> tuple[float, float]:
    """Seconds, and the peak of anonymous memory in MB (on Linux), to convert a BSND file to BNSD."""
    with (folder / "in.bin").open("wb") as file:
        token = noise((HEADS, DIM)).tobytes()
        file.writelines(itertools.repeat(token, BATCH * seq))
    options = f"--from BSND --to BNSD --shape {BATCH},{seq},{HEADS},{DIM} --dtype bf16".split()
    command = [sys.executable, "-m", "npusim", "convert", "in.bin", "out.safetensors", *options]
    start, peak = time.perf_counter(), 0
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = max([peak, *(int(line.split()[1]) for line in status.splitlines() if line.startswith("RssAnon"))])
            time.sleep(0.01)
    assert process.returncode == 0
    return time.perf_counter() - start, peak / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mb", type=int, default=256, help="size of each tensor, a power of two; 0 for none")
    parser.add_argument("--file-gb", type=int, default=4, help="size of the huge file; 0 for none")
    parser.add_argument("--one-core", action="store_true", help="one thread each, by CPU time: for a busy machine")
    arguments = parser.parse_args()
    if arguments.one_core:
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        torch.set_num_threads(1)
    if nbytes := arguments.mb << 20:
        print(f"{'':32}{'ms':>8}{'/NumPy':>8}{'/torch':>8}{'extra MB':>10}")
        for case in itertools.chain(
            padded_cases(nbytes),
            *(packing_cases(nbytes, *how) for how in (("BSND", 8, HEADS), ("BNSD", 8, HEADS), ("BSND", 16384, 2))),
            *(fractal_cases(nbytes, dtype) for dtype in (np.int8, np.int16, np.int32)),
            paging_cases(nbytes),
        ):
            compare(case, time.process_time if arguments.one_core else time.perf_counter)
    with tempfile.TemporaryDirectory() as folder:
        print(f"npusim convert, 64 KB file: {min(convert_file(Path(folder), 1)[0] for _ in range(3)):.2f} s")
        if arguments.file_gb:
            seconds, heap = convert_file(Path(folder), (arguments.file_gb << 30) // (2 * BATCH * HEADS * DIM))
            print(f"npusim convert, {arguments.file_gb} GB file: {seconds:.1f} s, {heap:.0f} MB of heap")


if __name__ == "__main__":
    main()
