"""The lowest and highest readings of each series, kept sorted while the window moves."""

from dataclasses import dataclass

import numpy as np

from gapmend.engine.compiled import kernel
from gapmend.engine.similarity.terms import Coding, columns_of
from gapmend.models.arrays import Floats, Ints

_UNKNOWN = -1


@dataclass(frozen=True)
class Ranges:
    """One entry for each series. The extremes are 0 for a series without readings."""

    count: Ints
    lowest: Floats
    highest: Floats
    inner_range: Floats  # from the 1st to the 99th percentile
    inner_count: Ints


class Tails:
    """Side 0 holds a series' `length` lowest readings, and side 1 the lowest of its negation.

    A tail is a few times longer than the 1% that is needed. It shortens as its readings expire,
    and only when it has become too short is the series read again.
    """

    def __init__(self, series_count: int) -> None:
        self._sorted = np.zeros((2, series_count, 1))
        self._length = np.zeros((2, series_count), np.int64)
        self._count = np.full(series_count, _UNKNOWN)

    @property
    def nbytes(self) -> int:
        return self._sorted.nbytes

    def update(self, columns: Floats, signs: Ints) -> None:
        """`columns` is [series, tick]. A row must be added before it is removed."""
        _update(columns, signs, self._sorted, self._length, self._count)

    def reindex(self, old: Ints) -> None:
        known = old >= 0
        kept = self._sorted[:, old[known]], self._length[:, old[known]], self._count[old[known]]
        self._sorted = np.zeros((2, len(old), self._sorted.shape[2]))
        self._length, self._count = np.zeros((2, len(old)), np.int64), np.zeros(len(old), np.int64)
        self._sorted[:, known], self._length[:, known], self._count[known] = kept

    def ranges(self, window: Floats, coding: Coding) -> Ranges:
        self._refill(window, coding)
        count, series = self._count.copy(), np.arange(len(self._count))
        lowest, highest = np.where(count > 0, self._sorted[:, :, 0] * [[1], [-1]], 0.0)
        outer = (count - 1).clip(0) // 100
        inner_range = np.where(count > 0, -self._sorted[:, series, outer].sum(axis=0), 0.0)
        inner_count = count - 2 * outer
        for flat in np.flatnonzero((inner_range == 0) & (lowest < highest)):
            # One value fills nearly all ticks, as zero does for rain: the others decide.
            tails = self._sorted[:, flat, : outer[flat] + 1]
            others = (tails < tails[:, -1:]).sum(axis=1)
            inner_range[flat] = -tails[[0, 1], others // 100].sum()
            inner_count[flat] = others.sum() + 1
        return Ranges(count, lowest, highest, inner_range, inner_count)

    def _refill(self, window: Floats, coding: Coding) -> None:
        needed = len(window) // 100 + 1
        if self._sorted.shape[2] < 2 * needed + 30:
            room = 3 * needed + 60 - self._sorted.shape[2]
            self._sorted = np.pad(self._sorted, [(0, 0), (0, 0), (0, room)])
        too_short = self._length.min(axis=0) <= (self._count - 1) // 100
        chosen = np.flatnonzero(too_short | (self._count == _UNKNOWN))
        for series, column in columns_of(window, chosen):
            values = coding.wrap(column[~np.isnan(column)])
            self._count[series] = len(values)
            for side, signed in enumerate((values, -values)):
                tail = _lowest(signed, needed)[: self._sorted.shape[2]]
                self._sorted[side, series, : len(tail)], self._length[side, series] = (
                    tail,
                    len(tail),
                )


def _lowest(values: Floats, needed: int) -> Floats:
    """At least `needed` of the lowest values, sorted. A sample tells where the lowest 2.5% end."""
    if len(values) > 2000:
        sample = values[::50]
        few = values[values <= np.partition(sample, len(sample) // 40)[len(sample) // 40]]
        values = few if len(few) >= needed else values
    return np.sort(values)


@kernel
def _update(columns: Floats, signs: Ints, tails: Floats, lengths: Ints, counts: Ints) -> None:
    for series in range(len(columns)):
        if counts[series] == _UNKNOWN:
            continue
        count = 0
        for side in range(2):
            tail, length, count = tails[side, series], lengths[side, series], counts[series]
            for tick in range(len(signs)):
                value = (1 - 2 * side) * columns[series, tick]
                if np.isnan(value):
                    continue
                holds_all = length == count
                count += signs[tick]
                if not (holds_all or (length > 0 and value <= tail[length - 1])):
                    continue
                place, beyond = 0, length
                while place < beyond:
                    middle = (place + beyond) >> 1
                    place, beyond = (
                        (middle + 1, beyond) if tail[middle] <= value else (place, middle)
                    )
                if signs[tick] < 0:
                    moved = tail[max(place - 1, 0) : length]
                    for i in range(len(moved) - 1):
                        moved[i] = moved[i + 1]
                    length = max(length - 1, 0)
                elif place < len(tail):
                    length = min(length + 1, len(tail))
                    moved = tail[place:length]
                    # Unsigned indices need no check for being negative, so the loop vectorises.
                    for i in range(len(moved) - 1, 0, -1):
                        moved[np.uint64(i)] = moved[np.uint64(i - 1)]
                    moved[0] = value
            lengths[side, series] = length
        counts[series] = count
