"""Where a tensor differs from what it should be, and the pattern that the wrong elements follow."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from npusim.messages.phrases import counted
from npusim.reference.comparison import compare

MOST_PLACES, MOST_RANGES = 12, 6  # that are printed
TILES = [1 << power for power in range(3, 11)]
NEARLY_ALL = 0.9  # a wrong row can fall within the bound by chance
SAMPLE, PROBES, PROBE_COLUMNS = 1 << 15, 7, 16
FEWEST_VALUES = 4  # with fewer, any shift would fit by chance
Runs = tuple[tuple[int, int], ...]
"""The first and last of each run of numbers."""


class Place(NamedTuple):
    """These rows are wrong in each of these heads, in each of these sequences."""

    batch: Runs
    heads: Runs
    rows: Runs


class Difference:
    """Compares two arrays of [tokens, heads, columns], which hold sequences of these `lengths` end to end."""

    def __init__(
        self, name: str, got: np.ndarray, want: np.ndarray, lengths: list[int], atol: float | None, rtol: float | None
    ) -> None:
        self.name, self.got, self.want, self.lengths = name, got, want, np.array(lengths)
        self.starts, self._atol, self._rtol = np.cumsum([0, *lengths]), atol, rtol
        self.comparison = compare(got, want, atol=atol, rtol=rtol, layout="TND", seq_lens=lengths)
        outside = self.comparison.outside
        self.wrong = np.zeros(got.shape, bool) if outside is None else outside
        self.wrong_rows, self.columns = self.wrong.any(axis=2), _runs(np.flatnonzero(self.wrong.any(axis=(0, 1))))

    def __str__(self) -> str:
        lines = [f"{self.name} {'matches' if self.comparison else 'DIFFERS'}: {self.comparison}"]
        lines += [f"  {self._place_text(place)}" for place in self.places[:MOST_PLACES]]
        lines += [f"  and {counted(len(self.places) - MOST_PLACES, 'more place')}"] * (len(self.places) > MOST_PLACES)
        count = sum(last - first + 1 for first, last in self.columns)
        if 0 < count < NEARLY_ALL * self.got.shape[2]:
            lines.append(f"  only in {_named('column', self.columns)}")
        return "\n".join(lines + [f"  pattern: {text}" for _, text in self.patterns])

    def to_json(self) -> dict[str, Any]:
        """The comparison's figures, with every place and pattern."""
        figures = {name: value for name, value in self.comparison.to_json().items() if name != "first_wrong"}
        places = {"places": [place._asdict() for place in self.places], "columns": self.columns}
        return figures | places | {"patterns": [{"kind": kind, "text": text} for kind, text in self.patterns]}

    @cached_property
    def _rows(self) -> dict[tuple[int, int], Runs]:
        """The wrong rows of each sequence and head that has any."""
        heads, tokens = np.nonzero(self.wrong_rows.T)
        batch = np.searchsorted(self.starts, tokens, "right") - 1
        cuts = np.flatnonzero(np.diff(batch, prepend=-1) | np.diff(heads, prepend=-1))
        groups = np.split(tokens - self.starts[batch], cuts)[1:]
        found = {(int(batch[cut]), int(heads[cut])): _runs(rows) for cut, rows in zip(cuts, groups, strict=True)}
        return dict(sorted(found.items()))

    @cached_property
    def places(self) -> list[Place]:
        """Heads with the same wrong rows are joined, and then sequences."""
        heads, batches = defaultdict(list), defaultdict(list)
        for (batch, head), rows in self._rows.items():
            heads[batch, rows].append(head)
        for (batch, rows), own in heads.items():
            batches[_runs(own), rows].append(batch)
        return [Place(_runs(batch), *rest) for rest, batch in batches.items()]

    def _place_text(self, place: Place) -> str:
        where = f"{_named('batch', place.batch)}, {_named('head', place.heads)}"
        return f"{where}: {_named('row', place.rows)}"

    @cached_property
    def patterns(self) -> list[tuple[str, str]]:
        """Each as its kind and its words."""
        if self.comparison:
            return []
        shifts = [("shift", text) for text in self._shifts()]
        whole = [each for each in self._whole() if each[0] != "all" or not shifts]
        extent = whole or ([] if shifts else [("tail", text) for text in self._tails()])
        return [*extent, *shifts, *(("values", text) for text in self._values())]

    def _whole(self) -> Iterator[tuple[str, str]]:
        wrong = sum(last - first + 1 for rows in self._rows.values() for first, last in rows)
        batches, heads = (sorted(set(each)) for each in zip(*self._rows, strict=True))
        rows = sum(self.lengths[batch] for batch, _ in self._rows)
        if wrong < NEARLY_ALL * rows or self.wrong.sum() < wrong * self.got.shape[2] / 2 or self._tiles():
            return
        everywhere = len(batches) == np.count_nonzero(self.lengths)
        if len(heads) < self.got.shape[1]:
            where = "every sequence" if everywhere else _named("batch", _runs(batches))
            what = "one head" if len(heads) == 1 else "whole heads"
            yield "head", f"{what}: all of {_named('head', _runs(heads))}, in {where}"
        elif everywhere:
            yield "all", "nearly every row is wrong: check both layouts, the types and the scale"
        else:
            yield "sequence", f"whole sequences: all of {_named('batch', _runs(batches))}"

    def _tiles(self) -> list[int]:
        """The sizes of tile for which just the last tile is wrong, wherever anything is."""
        firsts, lengths = [], []
        for (batch, _), rows in self._rows.items():
            if len(rows) > 1 or rows[0][1] != self.lengths[batch] - 1:
                return []
            firsts.append(rows[0][0])
            lengths.append(self.lengths[batch])
        return [tile for tile in TILES if any(firsts) and ((np.array(lengths) - 1) // tile * tile == firsts).all()]

    def _tails(self) -> Iterator[str]:
        ends = [(rows, self.lengths[batch]) for (batch, _), rows in self._rows.items()]
        counts = {rows[0][1] - rows[0][0] + 1 for rows, _ in ends}
        last = f"last {counted(min(counts), 'row')}" if len(counts) == 1 else "last rows"
        if tiles := self._tiles():
            sizes = " or ".join(filter(None, [", ".join(map(str, tiles[:-1])), str(tiles[-1])]))
            yield f"a tile's tail: the {last} of the sequence, in its last tile of {sizes} rows"
        elif all(len(rows) == 1 and rows[0][1] == n - 1 for rows, n in ends) and any(r[0][0] for r, _ in ends):
            yield f"a tail: the {last} of the sequence"
        elif periodic := self._periodic():
            yield periodic
        (first, end), width = self.columns[0], self.got.shape[2]
        if len(self.columns) == 1 and first and end == width - 1 and self.wrong.sum() > 1:
            yield f"the tail of a row: the last {counted(width - first, 'column')} of {width:,}"

    def _periodic(self) -> str:
        """Where the same rows are wrong in tile after tile."""
        rows, length = max(((r, self.lengths[b]) for (b, _), r in self._rows.items()), key=lambda each: len(each[0]))
        if len(rows) < 2 or (tile := rows[1][0] - rows[0][0]) < TILES[0] or rows[0][1] >= tile:
            return ""
        first, last = rows[0]
        if len(rows) < max(length // tile, 2 if tile in TILES else 3):
            return ""
        inner = [run for (batch, _), own in self._rows.items() for run in own if run[1] < self.lengths[batch] - 1]
        if any(start % tile < first or start % tile + end - start > last for start, end in inner):
            return ""
        if last == tile - 1:
            return f"a tile's tail: the last {counted(tile - first, 'row')} of each tile of {tile}"
        return f"{_named('row', rows[:1])} of each tile of {tile}"

    @cached_property
    def _sample(self) -> np.ndarray:
        """Indices [3, n] of wrong elements, from evenly spread rows."""
        rows = np.argwhere(self.wrong_rows)
        rows = rows[:: -(-len(rows) // max(SAMPLE // self.got.shape[2], PROBES))]
        which, columns = np.nonzero(self.wrong[*rows.T])
        return np.vstack([rows[which].T, columns])[:, :: len(which) // SAMPLE + 1]

    def _shifts(self) -> Iterator[str]:
        """Offsets at which the wrong values do stand in the expected tensor."""
        sample, values = self._sample, self.got[*self._sample]
        if len(np.unique(values.astype(np.float64))) < FEWEST_VALUES:
            return
        left, found, limits = np.ones(len(values), bool), [], np.array(self.got.shape)[:, None]
        probes = sample[:, np.linspace(0, len(values) - 1, PROBES + 2).astype(int)[1:-1]].T.tolist()
        fitting = {}
        for offset in dict.fromkeys(offset for probe in probes for offset in self._offsets(*probe)):
            source = sample + np.array(offset)[:, None]
            fits = ((source >= 0) & (source < limits)).all(axis=0)
            outside = compare(values[fits], self.want[*source[:, fits]], atol=self._atol, rtol=self._rtol).outside
            fits[fits] = True if outside is None else ~outside
            fitting[offset] = fits
        for offset, fits in sorted(fitting.items(), key=lambda item: -item[1].sum()):
            if (count := (fits & left).sum()) >= max(len(values) / 4, FEWEST_VALUES):
                found.append((offset, count / len(values)))
                left &= ~fits
        for offset, share in found if left.mean() <= 0.55 else ():
            moves = (
                f"{counted(abs(step), noun)} {'later' if step > 0 else 'earlier'}"
                for step, noun in zip(offset, ("row", "head", "column"), strict=True)
                if step
            )
            some = "the" if share > 0.995 else f"{share:.0%} of the"
            yield f"a shift: {some} wrong values are those that belong {' and '.join(moves)}"

    def _offsets(self, token: int, head: int, column: int) -> Iterator[tuple[int, int, int]]:
        """To the expected row that is most like this one, and to the values most like this one in its own row."""
        near = slice(column, column + PROBE_COLUMNS)
        with np.errstate(invalid="ignore", over="ignore"):
            row = self.got[token, head, near].astype(np.float32)
            distance = np.nan_to_num(np.abs(self.want[:, :, near].astype(np.float32) - row).sum(axis=2), nan=np.inf)
            along = np.abs(self.want[token, head].astype(np.float32) - row[0])
        best = np.argwhere(distance == distance.min()) - (token, head)
        rows, heads = best[np.abs(best).sum(axis=1).argmin()].tolist()
        yield rows, heads, 0
        yield from ((0, 0, int(other) - column) for other in np.argsort(along)[:3])

    def _values(self) -> Iterator[str]:
        found, wanted = self.got[self.wrong].astype(np.float32), self.want[self.wrong].astype(np.float32)
        if not found.any() and self.got.dtype != bool:
            yield "every wrong value is 0, as if it was never written"
        for values, side in ((found, "GOT"), (wanted, "WANT")):
            if count := int(np.isnan(values).sum()):
                yield f"{side} has NaN in {counted(count, 'place')}, and NaN never passes"


def _runs(numbers: Any) -> Runs:
    """Of sorted numbers."""
    numbers = np.asarray(numbers, int)
    firsts = np.flatnonzero(np.diff(numbers, prepend=-2) != 1)
    return tuple(zip(numbers[firsts].tolist(), np.roll(numbers, 1)[np.roll(firsts, -1)].tolist(), strict=True))


def _named(noun: str, runs: Runs) -> str:
    """ "head 2", "rows 0 to 4, 7"."""
    plural = ("es" if noun == "batch" else "s") * (runs[0][0] != runs[-1][1])
    text = ", ".join(str(first) if first == last else f"{first} to {last}" for first, last in runs[:MOST_RANGES])
    more = sum(last - first + 1 for first, last in runs[MOST_RANGES:])
    return f"{noun}{plural} {text}" + f" and {more:,} more" * (more > 0)
