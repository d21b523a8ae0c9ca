"""A loop that cannot end is reported with its line, and one that is merely long is not."""

import types

import numpy as np
import pytest
from twins import findings, gm, kernel, zeros

from npusim import asc
from npusim.asc.python import loops

TURNS = 2000


def test_a_loop_whose_state_stands_still():
    @kernel
    def k(n: int):
        while n > 0:  # fault
            n = n | 1

    [finding] = findings(k, 4)
    assert "never ends" in finding.message
    assert "# fault" in finding.source


def test_a_loop_that_counts_the_wrong_way(monkeypatch):
    monkeypatch.setattr(loops, "MOST_TURNS", 4096)

    @kernel
    def k(n: int):
        while n > 0:  # fault
            n += 1

    [finding] = findings(k, 4)
    assert "4,096 times" in finding.message
    assert "# fault" in finding.source


def test_progress_inside_an_object_counts():
    @kernel
    def k(state: asc.ConstExpr):
        while state.inner.left[0]:
            state.inner.left[0] -= 1

    left = [TURNS]
    assert not findings(k, types.SimpleNamespace(inner=types.SimpleNamespace(left=left)))
    assert left == [0]


def test_progress_inside_an_iterator_counts():
    @kernel
    def k(turns: asc.ConstExpr):
        while next(turns, False):
            pass

    turns = iter([True] * TURNS)
    assert not findings(k, turns)
    assert not list(turns)


@pytest.mark.parametrize("invalidates", [True, False])
def test_polling_ends_only_if_the_cache_is_invalidated(invalidates):
    @kernel
    def k(word, invalidates: asc.ConstExpr[bool]):
        word_gm = gm(word)
        if asc.get_block_idx() == 1:
            word_gm.set_value(0, 1)
            asc.data_cache_clean_and_invalid(asc.CacheLine.SINGLE_CACHE_LINE, word_gm)
        while word_gm.get_value(0) == 0:
            if invalidates:
                asc.data_cache_clean_and_invalid(asc.CacheLine.SINGLE_CACHE_LINE, word_gm)

    found = findings(k, zeros(16, np.int32), invalidates, cores=2)
    assert any("never ends" in finding.message for finding in found) != invalidates
