"""A kernel's own arithmetic is the device's: C's division, fixed widths, and pyasc's choice of types."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from twins import findings, gm, i32, kernel, ub, zeros

import npusim
from npusim import asc

INT32 = st.integers(-(2**31), 2**31 - 1) | st.integers(-40, 40)
WIDE = 1 << 32


def outcome(function, *arguments):
    """What the kernel appends to its first argument."""
    seen = []
    with npusim.Device(keep_going=True, timing=False):
        function[1](seen, *arguments)
    return seen


@kernel
def arithmetic(seen: asc.ConstExpr, a: int, b: int):
    seen.extend((a + b, a - b, a * b, -a, a & b, a | b, a ^ b, a >> (b & 31), a << (b & 31), a < b, a == b))
    if b != 0:
        seen.extend((a // b, a % b))


@given(INT32, INT32)
def test_int32_agrees_with_numpys(a, b):
    x, y = np.array([a], np.int32), np.array([b], np.int32)
    expected = [x + y, x - y, x * y, -x, x & y, x | y, x ^ y, x >> (y & 31), x << (y & 31), x < y, x == y]
    if b:
        rest = np.fmod(x.astype(np.int64), y)
        expected += [((x - rest) // y).astype(np.int32), rest]
    assert list(map(int, outcome(arithmetic, a, b))) == [int(each[0]) for each in expected]


def test_constants_are_pythons():
    @kernel
    def k(seen: asc.ConstExpr, fixed: asc.ConstExpr[int], passed: int):
        seen.extend((fixed // 2, passed // 2, fixed % 2, passed % 2, fixed * WIDE))

    assert outcome(k, -7, -7) == [-4, -3, 1, -1, -7 * WIDE]


def test_a_result_has_the_type_of_its_left_operand():
    @kernel
    def k(seen: asc.ConstExpr, n: int):
        seen.extend((n.cast(asc.int64) * n, n * n.cast(asc.int64), n.cast(asc.uint8) - 1))

    assert list(map(int, outcome(k, 65536))) == [WIDE, 0, 255]


def test_floats_are_float32_and_their_remainder_is_cs():
    @kernel
    def k(seen: asc.ConstExpr, x: float):
        seen.extend((x / 3.0, x % 2.0, x / 0.0))

    assert outcome(k, -7.0) == [float(np.float32(-7) / np.float32(3)), -1.0, -np.inf]


def test_a_comprehension_follows_what_it_runs_over():
    @kernel
    def k(seen: asc.ConstExpr, n: int):
        seen.extend([each // 2 for each in (n,)] + [each // 2 for each in (-7,)])

    assert outcome(k, -7) == [-3, -4]


def test_an_augmented_assignment_calls_once_and_keeps_a_list():
    @kernel
    def k(seen: asc.ConstExpr, n: int):
        alias, places, totals = seen, [0, 1], [10, 20]
        totals[places.pop()] += n
        alias += [*totals, len(places), n]

    assert outcome(k, 3) == [10, 23, 1, 3]


@pytest.mark.parametrize(("x", "kinds"), [(3.0, []), (np.nan, ["undefined"])])
def test_storing_a_nan_as_an_integer_is_reported(x, kinds):
    @kernel
    def k(x: float):
        ub(0, 8, i32).set_value(0, x)

    assert [finding.kind for finding in findings(k, x)] == kinds


@pytest.mark.parametrize(("divisor", "kinds"), [(4, []), (0, ["undefined"])])
def test_a_quotient_by_zero_is_reported_where_it_picks_an_address(divisor, kinds):
    @kernel
    def k(x, divisor: int):
        gm(x).get_value(8 // divisor)

    assert [finding.kind for finding in findings(k, zeros(8), divisor)] == kinds
