"""One reference's buckets, each with the sums of every base (algorithms 5 to 7)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gapmend.engine.compiled import kernel
from gapmend.engine.similarity.exact import comoment
from gapmend.engine.similarity.terms import HIGH, LOW, SUM, Counts, RunningTerms, Words
from gapmend.engine.similarity.widths import decimal, lower_edge
from gapmend.models.arrays import Floats, Ints


@dataclass(frozen=True)
class Totals:
    """What the buckets add up to, over the ticks that each pair shares, in integer steps."""

    overlap: Ints  # [reference, base]
    sums: Words  # [reference, channel * base]
    spread: Floats  # [reference, base]: the square of overlap times standard deviation
    cms: Floats  # [reference, base]

    @classmethod
    def zeros(cls, series_count: int, channels: int) -> Self:
        square = series_count, series_count
        sums = np.zeros((series_count, channels * series_count), np.uint64)
        return cls(np.zeros(square, np.int64), sums, np.zeros(square), np.zeros(square))


class Buckets:
    """Sums by cell, for the cells that readings fall in and no others.

    A cell lies within one bucket at either of two widths. So when a reference's range hovers where
    its default width changes, neighbouring cells are joined and nothing is rebuilt.
    """

    def __init__(self, edges: Floats, counts: Counts, words: Words) -> None:
        self.edges = edges  # [cell]: lower edges, rising
        self.counts = counts  # [cell, base]
        self.words = words  # [cell, word * channel * base]

    @classmethod
    def zeros(cls, edges: Floats, bases: int, channels: int) -> Self:
        words = np.zeros((len(edges), 3 * channels * bases), np.uint64)
        return cls(edges, np.zeros((len(edges), bases), np.int32), words)

    @staticmethod
    def bytes_per_cell(bases: int, channels: int) -> int:
        return bases * (4 + 3 * 8 * channels)

    def add(self, row_edges: Floats, terms: RunningTerms, own: int) -> None:
        """Count each row in its cell. `own` is the reference's own place among the bases."""
        if not _add(row_edges, terms.counts, terms.words, self.edges, self.counts, self.words):
            self._make_room(np.unique(row_edges[~np.isnan(row_edges)]), own)
            _add(row_edges, terms.counts, terms.words, self.edges, self.counts, self.words)

    def replace_bases(self, bases: Ints, rebuilt: "Buckets") -> None:
        """Take these bases' sums from buckets that have the same cells and only those bases."""
        by_base = self._by_base()
        by_base[:, :, bases] = rebuilt._by_base()
        self.counts[:, bases] = rebuilt.counts

    def reindexed(self, old: Ints) -> "Buckets":
        counts, words = self.counts.take(old, axis=1), self._by_base().take(old, axis=2)
        counts[:, old < 0], words[:, :, old < 0] = 0, 0
        return Buckets(self.edges, counts, words.reshape(len(words), words.shape[1] * len(old)))

    def measure(self, width: float, unit: float, totals: Totals, reference: int) -> int:
        """Fill in the reference's totals. Returns the number of its buckets that hold readings."""
        return _measure(
            self.edges, self.counts, self.words, *decimal(width), unit, reference,
            totals.overlap, totals.sums, totals.spread, totals.cms,
        )  # fmt: skip

    def _by_base(self) -> Words:
        cells, bases = self.counts.shape
        return self.words.reshape(cells, self.words.shape[1] // bases, bases)

    def _make_room(self, needed: Floats, own: int) -> None:
        """Open cells, and on that occasion let go of those that have emptied."""
        used = np.flatnonzero(self.counts[:, own])
        edges = np.union1d(self.edges[used], needed)
        counts = np.zeros((len(edges), self.counts.shape[1]), np.int32)
        words = np.zeros((len(edges), self.words.shape[1]), np.uint64)
        places = np.searchsorted(edges, self.edges[used])
        counts[places], words[places] = self.counts[used], self.words[used]
        self.edges, self.counts, self.words = edges, counts, words


@kernel
def _add(
    row_edges: Floats,
    running_counts: Counts,
    running_words: Words,
    edges: Floats,
    counts: Counts,
    words: Words,
) -> bool:
    """Add each run of rows that share a cell. If a cell is missing: False, and nothing is added."""
    runs = np.empty((len(row_edges), 3), np.int64)
    found = start = 0
    for stop in range(1, len(row_edges) + 1):
        edge = row_edges[start]
        if stop < len(row_edges) and row_edges[stop] == edge:
            continue
        if not np.isnan(edge):
            cell, left = 0, len(edges)
            while left > 1:
                half = left >> 1
                cell += half * (edges[cell + half] <= edge)
                left -= half
            if left == 0 or edges[cell] != edge:
                return False
            runs[found, 0], runs[found, 1], runs[found, 2] = cell, start, stop
            found += 1
        start = stop
    for run in range(found):
        cell, start, stop = runs[run, 0], runs[run, 1], runs[run, 2]
        for base in range(counts.shape[1]):
            counts[cell, base] += running_counts[stop, base] - running_counts[start, base]
        for word in range(words.shape[1]):
            words[cell, word] += running_words[stop, word] - running_words[start, word]
    return True


@kernel
def _measure(
    edges: Floats,
    counts: Counts,
    words: Words,
    width: float,
    excess: float,
    unit: float,
    reference: int,
    overlap: Ints,
    sums: Words,
    spreads: Floats,
    cms: Floats,
) -> int:
    """Equation 35 for every base. A bucket's size times its deviation is `sqrt(spread)`."""
    bases = counts.shape[1]
    bucket_counts, all_counts = np.zeros(bases, np.int32), np.zeros(bases, np.int32)
    bucket_words, all_words = (
        np.zeros(words.shape[1], np.uint64),
        np.zeros(words.shape[1], np.uint64),
    )
    occupied, spread, weighted = np.zeros(bases, np.int32), spreads[reference], cms[reference]
    for cell in range(len(edges)):
        if counts[cell, reference] > 0:
            for base in range(bases):
                bucket_counts[base] += counts[cell, base]
            for word in range(len(bucket_words)):
                bucket_words[word] += words[cell, word]
        ends_bucket = cell + 1 == len(edges) or (
            lower_edge(edges[cell + 1], width, excess) > edges[cell]
        )
        if ends_bucket and bucket_counts[reference] > 0:
            _spread(bucket_counts, bucket_words, unit, spread)
            for base in range(bases):
                weighted[base] += np.sqrt(spread[base])
            for base in range(bases):
                occupied[base] += bucket_counts[base] > 0
                all_counts[base] += bucket_counts[base]
                bucket_counts[base] = 0
            for word in range(len(bucket_words)):
                all_words[word] += bucket_words[word]
                bucket_words[word] = 0
    _spread(all_counts, all_words, unit, spread)
    for base in range(bases):
        overlap[reference, base] = all_counts[base]
        weighted[base] /= float(all_counts[base]) * occupied[base]
    for column in range(sums.shape[1]):
        sums[reference, column] = all_words[column]
    return int(occupied[reference])


@kernel
def _spread(counts: Counts, words: Words, unit: float, spread: Floats) -> None:
    """Each base's count times its standard deviation, squared (equation 34), over all channels."""
    bases, size = len(counts), len(words) // 3
    for first in range(0, size, bases):
        sums = words[SUM * size + first :]
        lows, highs = words[LOW * size + first :], words[HIGH * size + first :]
        for base in range(bases):
            part = comoment(counts[base], sums[base], sums[base], lows[base], highs[base], unit)
            spread[base] = part + spread[base] if first else part
