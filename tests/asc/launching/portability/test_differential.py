"""Kernels run as Python and as pyasc's C++ differ only where npusim has said so."""

import textwrap

import numpy as np
import pytest
from differential import comparing
from differential.programs import HEAD, KERNEL, program
from pyasc import pyasc_python

import npusim
from npusim import asc
from npusim.asc import tensors
from npusim.asc.python import scalars


def test_random_kernels(tmp_path):
    report = comparing.compare({f"k{seed}": program(seed) for seed in range(40)}, pyasc_python(), tmp_path)
    assert report.misses == {}
    assert report.tally["the same"] >= 20 and report.tally["refused, and reported"] >= 5


def test_what_only_a_run_reveals_would_be_missed_without_its_finding(tmp_path, monkeypatch):
    bodies = {
        "rounding": "out.set_value(0, a.ceildiv(b))",
        "back": "out.set_global_buffer(z + 3 + -1)\nout.set_value(0, a)",
    }
    programs = {name: HEAD + KERNEL.format(name=name, body=textwrap.indent(bodies[name], "    ")) for name in bodies}
    for module in (scalars, tensors):
        monkeypatch.setattr(module, "report_mistranslation", lambda rule, **fields: None)
    assert comparing.compare(programs, pyasc_python(), tmp_path).tally == {"differs without a finding": 2}


@asc.jit
def kernel(z: asc.GlobalAddress, a: int, b: int, offset: int):
    out = asc.GlobalTensor()
    out.set_global_buffer(z + 1 + offset)
    out.set_value(0, a.ceildiv(b))


@pytest.mark.parametrize(
    ("a", "b", "offset", "rules"),
    [
        (5, 3, 0, []),
        (-2, 3, 0, []),
        (-6, 3, 0, ["portability.negative-ceildiv"]),
        (7, -2, 0, ["portability.negative-ceildiv"]),
        (2**31 - 1, 2, 0, ["portability.negative-ceildiv"]),
        (5, 3, -1, ["portability.negative-offset"]),
    ],
)
def test_values_that_pyasc_gets_wrong(a, b, offset, rules):
    with npusim.Device(keep_going=True):
        assert [error.rule for error in kernel[1](np.zeros(2, np.int32), a, b, offset).errors] == rules
