"""Tuning and sweeping C++ kernels."""

import functools
import shutil
from pathlib import Path

import numpy as np
import pytest
from distributed import LocalCluster

from npusim import ascendc
from npusim.tune import read_results, sweep, tune

KERNEL = """
#include "kernel_operator.h"
#include "step.h"
using namespace AscendC;
static_assert(TILE % 8 == 0, "whole blocks");

__global__ __vector__ void twice(__gm__ float* x, __gm__ float* z, int n)
{
    TPipe pipe;
    TBuf<> buf;
    pipe.InitBuffer(buf, 4 * TILE);
    GlobalTensor<float> xGm, zGm;
    xGm.SetGlobalBuffer(x);
    zGm.SetGlobalBuffer(z);
    LocalTensor<float> a = buf.Get<float>();
    for (int i = 0; i < n; i += TILE) {
        DataCopy(a, xGm[i], TILE);
        PipeBarrier<PIPE_ALL>();
        STEP;
        PipeBarrier<PIPE_ALL>();
        DataCopy(zGm[i], a, TILE);
        PipeBarrier<PIPE_ALL>();
    }
}
"""
RIGHT, WRONG = "#define STEP Add(a, a, a, TILE)\n", "#define STEP\n"


@pytest.fixture(autouse=True)
def program(empty_folder):
    Path("work/headers").mkdir(parents=True)
    Path("work/twice.asc").write_text(KERNEL)
    Path("work/headers/step.h").write_text(RIGHT)


def loaded(tile):
    return ascendc.load("work/twice.asc", ["work/headers"], {"TILE": tile})


def launch(kernel, n=1024):
    x, z = np.arange(n, dtype=np.float32), np.zeros(n, np.float32)
    kernel[1](x, z, n)
    return z, 2 * x


def run(tile):
    return launch(loaded(tile).twice)


def verdicts(outcome):
    return [trial.verdict for trial in outcome.trials]


def test_defines_are_searched_and_an_edited_header_outdates_the_trials():
    search = functools.partial(tune, run, {"tile": [64, 512, 3]}, values=True, jobs=0, results="r.jsonl")
    tuning = search()
    assert verdicts(tuning) == ["ok", "ok", "rejected[CompileError]"] and tuning.best.params == {"tile": 512}
    assert "whole blocks" in tuning.trials[2].reason
    search()
    assert [trial.status for trial in read_results("r.jsonl")].count("ok") == 2
    Path("work/headers/step.h").write_text(WRONG)
    assert verdicts(search())[:2] == ["wrong", "wrong"]
    Path("work/headers/step.h").write_text("#define STEP )\n")
    assert verdicts(search())[:2] == ["exception[CompileError]"] * 2


def test_a_loaded_kernel_travels_with_its_files_and_goes_stale_too():
    def swept(**settings):
        function = functools.partial(launch, loaded(64).twice)
        if settings["jobs"]:
            shutil.move("work", "gone")
        return verdicts(sweep(function, {"n": [64, 128]}, results="r.jsonl", **settings))

    assert swept(jobs=0) == ["ok", "ok"]
    Path("work/headers/step.h").write_text(WRONG)
    assert swept(jobs=1)[:2] == ["wrong", "wrong"]


def test_a_clusters_worker_gets_the_files_from_the_client(empty_folder, monkeypatch):
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=1, processes=True, **options) as cluster:
        Path("client").mkdir()
        shutil.move("work", "client")
        monkeypatch.chdir("client")
        where = {"scheduler": cluster.scheduler_address, "results": "r.jsonl"}
        search = functools.partial(tune, run, {"tile": [64, 3]}, values=True, **where)
        assert verdicts(search()) == ["ok", "rejected[CompileError]"]
        Path("work/headers/step.h").write_text(WRONG)
        assert verdicts(search())[0] == "wrong"
