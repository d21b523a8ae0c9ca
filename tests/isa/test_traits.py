"""The table of opcodes, and that nothing goes round it."""

import ctypes
import re
from pathlib import Path

import numpy as np
import pytest

from npusim.engine import routines
from npusim.isa import records
from npusim.isa.machine import Pipe, Type
from npusim.isa.records import MODES, Function, Op
from npusim.isa.traits import IS_BULK, IS_SCALAR, IS_SYNC, OPCODES
from npusim.isa.validation import validation_routine


def test_each_opcode_is_of_one_family():
    assert list(OPCODES) == list(Op)
    assert np.sum([IS_BULK, IS_SCALAR, IS_SYNC], axis=0).tolist() == [1] * len(Op) + [0] * (256 - len(Op))


def test_each_kind_of_record_has_a_place_of_its_own_in_the_index():
    kinds = np.ix_(*(list(map(int, values)) for values in (Op, Function, range(MODES), Type, Type)))
    keys = routines._key.py_func(*kinds).ravel()
    assert np.bincount(keys).max() == 1 and keys.max() < len(routines.VALUES.index) < len(routines.VALUES.rows)


@pytest.mark.parametrize(
    ("op", "pipe", "function", "valid"),
    [
        (Op.CACHE_CLEAN, Pipe.S, 0, True),
        (Op.CACHE_CLEAN, Pipe.V, 0, False),
        (Op.BARRIER, Pipe.V, 0, True),
        (Op.BARRIER, Pipe.V, len(Function), False),
        (len(Op), Pipe.V, 0, False),
    ],
)
def test_a_record_must_be_in_the_table(op, pipe, function, valid):
    record = np.zeros(1, records.ANY.dtype)
    record[["op", "pipe", "function"]] = op, pipe, function
    assert ctypes.CFUNCTYPE(*[ctypes.c_int64] * 4)(validation_routine())(record.ctypes.data, 1, 1) == valid


def test_no_code_depends_on_the_order_of_the_numbers():
    ordered = re.compile(r" [<>]=? (Op|Function)\.[A-Z]|\b(Op|Function)\.[A-Z_0-9]+ [<>]=? ")
    root = Path(__file__).parents[2]
    files = [file for folder in ("npusim", "kernels", "viz", "benchmarks") for file in (root / folder).rglob("*.py")]
    assert files and [file for file in files if ordered.search(file.read_text(encoding="utf-8"))] == []
