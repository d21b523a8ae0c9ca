"""Reductions: a binary tree over adjacent lanes, each level rounded in the source type."""

from functools import partialmethod

import numpy as np

from oracle.lanes import Lanes, at, counted
from oracle.memory import ANYTHING
from oracle.numbers import larger, rounded, smaller, wide

SUM, MAX, MIN = (np.add, -0.0), (larger, -np.inf), (smaller, np.inf)


def _tree(kind, values, lanes, width, group, dtype):
    """A result for each group of lanes. Those that are masked off count for nothing."""
    combine, identity = kind
    level = np.full(width, identity)
    level[lanes] = values
    while len(level) > width // group:
        level = rounded(combine(level[::2], level[1::2]), dtype)
    return level


def _first(values, best):
    return np.flatnonzero((values == best) | np.isnan(values))[0]


def _store_index(dst, place, index):
    dst.as_type(f"uint{dst.bits}")[place] = index


class Reductions(Lanes):
    def _active(self, src, mask, repeats, src_strides):
        for repeat, lanes in enumerate(self.by_repeats(src.lanes, mask, repeats)):
            if len(lanes):
                yield repeat, lanes, wide(src[at(src, repeat, lanes, src_strides)])

    def _groups(self, kind, group, dst, src, repeats, mask, pitch, *src_strides):
        """A group with no active lane leaves its result unwritten."""
        group = group or src.c0
        for repeat, lanes, values in self._active(src, mask, repeats, src_strides):
            results, used = _tree(kind, values, lanes, src.lanes, group, src.dtype), np.unique(lanes // group)
            dst[repeat * pitch * len(results) + used] = results[used]

    block_reduce_sum = partialmethod(_groups, SUM, None)
    block_reduce_max = partialmethod(_groups, MAX, None)
    block_reduce_min = partialmethod(_groups, MIN, None)
    pair_reduce_sum = partialmethod(_groups, SUM, 2)

    def whole_reduce_sum(self, dst, src, mask, repeats, *strides):
        self._groups(SUM, src.lanes, dst, src, repeats, mask, *strides)

    def repeat_reduce_sum(self, dst, src, repeats, mask, _, src_block, pitch, src_repeat):
        self.whole_reduce_sum(dst, src, mask, repeats, pitch, src_block, src_repeat)

    def _whole(self, kind, dst, src, mask, repeats, pitch, src_block, src_repeat, order):
        for repeat, lanes, values in self._active(src, mask, repeats, (src_block, src_repeat)):
            [best] = _tree(kind, values, lanes, src.lanes, src.lanes, src.dtype)
            index, place = lanes[_first(values, best)], repeat * pitch
            if order.name == "ORDER_ONLY_VALUE":
                dst[place] = best
            elif order.name == "ORDER_ONLY_INDEX":
                dst.as_type("uint32")[place] = index
            else:
                swapped = order.name == "ORDER_INDEX_VALUE"
                dst[2 * place + swapped] = best
                _store_index(dst, 2 * place + 1 - swapped, index)

    whole_reduce_max = partialmethod(_whole, MAX)
    whole_reduce_min = partialmethod(_whole, MIN)

    def _places(self, src, extent):
        if len(extent) == 1:
            return [(lanes, at(src, i, lanes, (1, 8))) for i, lanes in enumerate(self.by_count(src.lanes, *extent))]
        repeats = self.by_repeats(src.lanes, *extent[:2])
        return [(lanes, at(src, i, lanes, (1, extent[2]))) for i, lanes in enumerate(repeats)]

    def reduce_sum(self, dst, src, work, *extent):
        """The count form adds the repeats' sums in order, and the other by further trees."""

        def total(values, lanes):
            return _tree(SUM, values, lanes, src.lanes, src.lanes, src.dtype)[0]

        sums = [total(wide(src[place]), lanes) for lanes, place in self._places(src, extent)]
        if len(extent) > 1:
            work.mark(np.arange(len(sums)), ANYTHING)
        while len(sums) > 1:
            if len(extent) == 1:
                sums[:2] = [rounded(sums[0] + sums[1], src.dtype)]
            else:
                parts = counted(len(sums), src.lanes)
                sums = [total(np.array(sums)[i * src.lanes + lanes], lanes) for i, lanes in enumerate(parts)]
        dst[0] = sums[0]

    def _extreme(self, kind, dst, src, work, *extent, cal_index):
        repeats = self._places(src, extent)
        places = np.concatenate([place for _, place in repeats])
        values, width = wide(src[places]), 1 << len(places).bit_length()
        [best] = _tree(kind, values, np.arange(len(places)), width, width, src.dtype)
        work.mark(np.arange(3 * len(repeats) + 3 * src.c0), ANYTHING)
        dst[0] = best
        if cal_index:
            _store_index(dst, 1, places[_first(values, best)])

    reduce_max = partialmethod(_extreme, MAX)
    reduce_min = partialmethod(_extreme, MIN)
