"""One reference's buckets, each with the sums of every base (algorithms 5 to 7)."""

from dataclasses import dataclass

import numpy as np

from gapmend.engine.compiled import Whole, kernel
from gapmend.engine.similarity.exact import comoment
from gapmend.engine.similarity.layout import Layout, Words
from gapmend.engine.similarity.widths import lower_edges
from gapmend.models.arrays import Floats, Ints

# A day's rows touch few of the buckets, and mostly the same ones as the day before. So a bucket
# that has stayed untouched from one `measure` to the next is put into a tally and not read again.
_TOUCHED, _UNTOUCHED, _TALLIED = 0, 1, 2


@dataclass(frozen=True)
class Totals:
    """What all buckets add up to, in integer steps, over the ticks that each pair shares."""

    overlap: Ints  # [reference, base]
    sums: Words  # [reference, channel, base]
    figures: Floats  # [reference, CMS or spread, base]

    @classmethod
    def empty(cls, layout: Layout) -> "Totals":
        count = layout.bases
        sums = np.empty((count, layout.channels, count), np.uint64)
        return cls(np.empty((count, count), np.int64), sums, np.empty((count, 2, count)))

    def cms(self, step: Floats) -> Floats:
        """[base, reference], given what one integer step of each base is worth."""
        return np.multiply(self.figures[:, 0].T, step[:, None], order="C")

    @property
    def spread(self) -> Floats:
        """The square of overlap times the base's standard deviation."""
        return self.figures[:, 1]


class Buckets:
    """Sums by cell, for the cells that readings fall in and no others.

    A cell lies within one bucket at either of two widths. So when a reference's range hovers where
    its default width changes, neighbouring cells are joined and nothing is rebuilt.
    """

    def __init__(self, edges: Floats, layout: Layout, unit: float) -> None:
        self.edges = edges  # [cell]: lower edges, rising
        self.sums = layout.zeros(len(edges) + 1)  # one row for each cell, and last their total
        self._layout, self._unit = layout, unit
        self._width = float("nan")  # the one that the tally is for
        self._forget_tally()

    def add(self, row_edges: Floats, running: Words) -> None:
        """Count each row in the cell with its edge."""
        while not _add(
            row_edges, running, self.edges, self.sums,
            self._cells, self._tally, self._layout.channels, self._unit,
        ):  # fmt: skip
            self._make_room(row_edges[~np.isnan(row_edges)])

    def copy_bases(self, bases: Ints, source: "Buckets", source_bases: Ints | slice) -> None:
        """Take some bases' sums from buckets that have the same cells."""
        for view in Layout.words, Layout.counts:
            given = view(source._layout, source.sums)[..., source_bases]
            view(self._layout, self.sums)[..., bases] = given
        self._forget_tally()

    def measure(self, width: float, totals: Totals, reference: int) -> int:
        """Fill in the reference's totals. Returns the number of its buckets that hold readings."""
        if width != self._width:
            self._forget_tally()
            self._width = width
            lower = lower_edges(self.edges, width)
            self._cells[:, 0] = np.searchsorted(lower, lower)
            self._cells[:, 1] = np.searchsorted(lower, lower, "right")
        return _measure(
            self.sums, self._cells, self._tally, self._layout.channels, self._unit,
            reference, totals.overlap, totals.sums, totals.figures,
        )  # fmt: skip

    def _forget_tally(self) -> None:
        self._width = np.nan
        # For each cell: the first cell of its bucket, the one after the last, and its state.
        self._cells: Ints = np.zeros((len(self.edges), 3), np.int64)
        # For each base: the sum of the buckets' sizes times deviations, and their number.
        self._tally: Ints = np.zeros((2, self._layout.lanes), np.int64)

    def _make_room(self, needed: Floats) -> None:
        """Open cells, and on that occasion let go of those that have emptied."""
        used = np.flatnonzero(self._layout.counts(self.sums)[:-1].any(axis=1))
        edges = np.union1d(self.edges[used], needed)
        sums = self._layout.zeros(len(edges) + 1)
        sums[np.searchsorted(edges, self.edges[used])], sums[-1] = self.sums[used], self.sums[-1]
        self.edges, self.sums = edges, sums
        self._forget_tally()


@kernel
def _add(
    row_edges: Floats,
    running: Words,
    edges: Floats,
    sums: Words,
    cells: Ints,
    tally: Ints,
    channels: int,
    unit: float,
) -> bool:
    """If a row's cell is missing, nothing is added and the result is False."""
    runs = np.empty((2 * len(row_edges) + 1, 3), np.int64)
    spread = np.empty(tally.shape[1])
    found = _find_runs(row_edges, edges, runs)
    for run in range(found):
        cell, start, stop = runs[run, 0], runs[run, 1], runs[run, 2]
        if cell < len(cells):
            first = cells[cell, 0]
            if cells[first, 2] == _TALLIED:
                _count_bucket(
                    sums, first, cells[cell, 1], channels, unit, np.int64(-1), tally, spread
                )
            cells[first, 2] = _TOUCHED
        for word in range(sums.shape[1]):
            sums[cell, word] += running[stop, word] - running[start, word]
    return found >= 0


@kernel
def _find_runs(row_edges: Floats, edges: Floats, runs: Ints) -> int:
    """Runs of rows that share a cell, and for the total, runs that have one. -1 if one has none."""
    starts, count, previous = np.empty(len(row_edges) + 1, np.int64), 0, np.nan
    for row in range(len(row_edges)):
        starts[count] = row
        count += row_edges[row] != previous
        previous = row_edges[row]
    starts[count] = len(row_edges)
    wanted, places = np.empty(count), np.zeros(count, np.uint64)
    for run in range(count):
        wanted[run] = row_edges[starts[run]]
    # All binary searches take their steps together, so that none waits for its last comparison.
    left = len(edges)
    while left > 1:
        half = np.uint64(left >> 1)
        for run in range(count):
            places[run] += half * np.uint64(edges[places[run] + half] <= wanted[run])
        left -= left >> 1
    found = since = 0
    for run in range(count):
        start, stop, cell = starts[run], starts[run + 1], places[run]
        if np.isnan(wanted[run]):
            since = stop
            continue
        if left == 0 or edges[cell] != wanted[run]:
            return -1
        runs[found, 0], runs[found, 1], runs[found, 2] = cell, start, stop
        found += 1
        if stop == len(row_edges) or np.isnan(row_edges[stop]):
            runs[found, 0], runs[found, 1], runs[found, 2] = len(edges), since, stop
            found += 1
    return found


@kernel
def _measure(
    sums: Words,
    cells: Ints,
    tally: Ints,
    channels: int,
    unit: float,
    reference: int,
    overlap: Ints,
    total_sums: Words,
    figures: Floats,
) -> int:
    """Equation 35 for every base."""
    lanes, recent = tally.shape[1], np.empty((2, tally.shape[1]), np.int64)
    for base in range(lanes):
        recent[0, base] = recent[1, base] = 0
    spread, first, one = np.empty(lanes), np.int64(0), np.int64(1)
    while first < len(cells):
        stop, state = cells[first, 1], cells[first, 2]
        if state != _TALLIED:
            _count_bucket(
                sums, first, stop, channels, unit, one, tally if state else recent, spread
            )
            cells[first, 2] = state + 1
        first = stop
    _count_bucket(sums, first, first + 1, channels, unit, one - 1, recent, spread)
    total = sums[first]
    counts = total[3 * channels * lanes :].view(np.int32)
    for base in range(len(overlap)):
        buckets = tally[1, base] + recent[1, base]
        figures[reference, 0, base] = (tally[0, base] + recent[0, base]) / (counts[base] * buckets)
        overlap[reference, base] = counts[base]
        figures[reference, 1, base] = spread[base]
    for channel in range(channels):
        for base in range(len(overlap)):
            total_sums[reference, channel, base] = total[3 * channel * lanes + base]
    return int(tally[1, reference] + recent[1, reference])


@kernel
def _count_bucket(
    sums: Words,
    first: Whole,
    stop: Whole,
    channels: int,
    unit: float,
    sign: Whole,
    tally: Ints,
    spread: Floats,
) -> None:
    """Tally one bucket's size times its standard deviation (equation 34), for every base.

    That product is the root of `spread`, which is filled in on the way.
    """
    bucket, lanes = sums[first], len(spread)
    if stop > first + 1:
        joined = np.empty(sums.shape[1], np.uint64)
        for cell in range(first + 1, stop):
            for word in range(len(joined)):
                joined[word] = bucket[word] + sums[cell, word]
            bucket = joined
    counts = bucket[3 * channels * lanes :].view(np.int32)
    for channel in range(channels):
        x = bucket[3 * channel * lanes :]
        lows, highs = x[lanes:], x[2 * lanes :]
        weight = sign if channel == channels - 1 else 0
        for base in range(lanes):
            count = np.int64(counts[base])
            whole = comoment(count, x[base], x[base], lows[base], highs[base], unit)
            spread[base] = whole = whole + (spread[base] if channel else 0.0)
            tally[0, base] += weight * np.int64(np.rint(np.sqrt(whole)))
    for base in range(lanes):
        tally[1, base] += sign * (counts[base] > 0)
