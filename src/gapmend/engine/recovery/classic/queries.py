"""Cells to be estimated, with what may be known about each."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from gapmend.models.arrays import Bools, Ints


@dataclass(frozen=True)
class Queries:
    """A method may read the references up to each `row`, and all series in its `context`."""

    row: Ints  # -1 for an edge that does not exist, at which all references are NaN
    series: Ints
    left: Ints  # the rows of the readings that enclose the gap; -1 if there is none
    right: Ints
    horizon: Ints  # the first row that may not be read; 0 if there is no right edge

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, chosen: Ints | Bools | slice) -> "Queries":
        return Queries(*(column[chosen] for column in vars(self).values()))

    def opens_gap(self) -> Bools:
        """Where a query is about another gap than the one before it."""
        opens = np.zeros(len(self), np.bool_)
        opens[:1] = True
        for column in (self.series, self.left, self.right, self.horizon):
            opens[1:] |= column[1:] != column[:-1]
        return opens

    def with_edges(self) -> tuple["Queries", Ints, Ints, Ints]:
        """The queries with each gap's left edge before its cells and its right edge after them.

        Also where the cells went, where the edges [side, gap] are, and each cell's gap.
        """
        opens = self.opens_gap()
        firsts, gap = opens.nonzero()[0], opens.cumsum() - 1
        counts = np.diff(firsts, append=len(self)) + 2
        stops, inside = counts.cumsum(), np.arange(len(self)) + 2 * gap + 1
        edges = np.stack([stops - counts, stops - 1])
        wider = Queries(*(column[firsts].repeat(counts) for column in vars(self).values()))
        wider.row[inside], wider.row[edges] = self.row, (self.left[firsts], self.right[firsts])
        return wider, inside, edges, gap

    def gaps(self) -> Iterator[slice]:
        """The runs of queries that share a series and a context."""
        bounds = [*np.flatnonzero(self.opens_gap()).tolist(), len(self)]
        return (slice(first, stop) for first, stop in pairwise(bounds))

    def context(self, gap: slice, reach: int) -> tuple[Ints, Ints]:
        """Up to `reach` rows before a gap and after it. Its edges are left out, as tests."""
        left, after = self.left[gap.start], self.right[gap.start] + 1
        stop = min(self.horizon[gap.start], after + reach)
        return np.arange(max(left - reach, 0), left), np.arange(after, stop)
