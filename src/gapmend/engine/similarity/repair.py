"""The rare pairs that a series' integers are too coarse for.

A spike stretches a series' scale. That does no harm where the spike counts, since the standard
deviation grows with it, but a reference that is missing at that tick needs the bits that it took.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from gapmend.engine.similarity.buckets import Buckets, Totals
from gapmend.engine.similarity.exact import STEPS_NEEDED
from gapmend.engine.similarity.layout import Layout
from gapmend.engine.similarity.products import add_products, correlations, no_products
from gapmend.engine.similarity.result import Similarities
from gapmend.engine.similarity.terms import Coding, running_terms
from gapmend.engine.similarity.widths import WIDEST, cell_edges, decimal
from gapmend.models.arrays import Bools, Floats, Ints

# A spike stays for a whole window, so up to this many pairs keep their own sums meanwhile.
_MOST_KEPT = 5000


class Repairs:
    """Measures such pairs on their shared ticks alone. What it keeps only saves time."""

    def __init__(self, coding: Coding) -> None:
        self._coding = coding
        self._kept: dict[tuple[int, int], _LonePair] = {}

    def count(self, columns: Floats, signs: Ints) -> None:
        for (first, second), pair in self._kept.items():
            pair.count(_masked(columns[first], columns[second]), signs)

    def apply(self, found: Similarities, ranked: Bools, totals: Totals, window: Floats) -> None:
        """Correct `found`, and strike from `ranked` the pairs that are constant where they meet."""
        before, self._kept = self._kept, {}
        coarse = ranked & (totals.spread < (STEPS_NEEDED * totals.overlap) ** 2)
        if not coarse.any():
            return
        column = lru_cache(128)(lambda series: self._coding.wrap(window[:, series].copy()))
        _strike_constants(ranked, coarse & (totals.spread == 0), column)
        widths = found.bucket_width.copy()
        widths[found.crowded] = WIDEST
        for first, second in np.argwhere(np.tril((coarse | coarse.T) & ranked)).tolist():
            both, chosen = _masked(column(first), column(second)), [first, second]
            scales = self._coding.scales(np.fmin.reduce(both, 1), np.fmax.reduce(both, 1))
            pair = before.pop((first, second), None)
            if pair is None or not pair.serves(scales, widths[chosen]):
                pair = _LonePair(self._coding, scales, widths[chosen])
                pair.count(both, np.ones(len(window), np.int64))
            cells = np.ix_(chosen, chosen)
            found.pcc[cells], found.cms[cells] = pair.measure()
            if len(self._kept) < _MOST_KEPT:
                self._kept[first, second] = pair


class _LonePair:
    """The sums of two series, on scales that fit just their shared ticks."""

    def __init__(self, coding: Coding, scales: Floats, widths: Floats) -> None:
        self._coding, self._scales, self._layout = coding, scales, Layout(2, coding.channels)
        self._cuts = np.array([decimal(width) * 2 for width in widths.tolist()])
        self._buckets = [Buckets(np.empty(0), self._layout, coding.unit) for _ in widths]
        self._products = no_products(2, coding.channels)

    def serves(self, scales: Floats, widths: Floats) -> bool:
        return bool((scales == self._scales).all() and (widths == self._cuts[:, 0]).all())

    def count(self, both: Floats, signs: Ints) -> None:
        integers, unit = self._coding.integers(both.T, self._scales), self._coding.unit
        add_products(self._products, integers, signs, np.ones(2, np.bool_), unit)
        terms = running_terms(both.T, integers, signs, unit)
        for buckets, edges in zip(self._buckets, cell_edges(both, self._cuts), strict=True):
            buckets.add(edges, terms)

    def measure(self) -> tuple[Floats, Floats]:
        totals = Totals.empty(self._layout)
        for reference, buckets in enumerate(self._buckets):
            buckets.measure(self._cuts[reference, 0].item(), totals, reference)
        pcc = correlations(self._products, totals, self._coding.unit)
        return pcc, totals.cms(self._coding.step(self._scales))


def _strike_constants(ranked: Bools, flat: Bools, column: Callable[[int], Floats]) -> None:
    """Where a base's integers are all equal, only its readings can tell whether it varies."""
    for base in np.flatnonzero(flat.any(axis=0)).tolist():
        references = np.flatnonzero(flat[:, base])
        shared = column(base) + 0 * np.array([column(other) for other in references.tolist()])
        constant = references[np.fmin.reduce(shared, 1) == np.fmax.reduce(shared, 1)]
        ranked[base, constant] = ranked[constant, base] = False


def _masked(first: Floats, second: Floats) -> Floats:
    """[2, tick]: both are NaN where either is."""
    return np.array([first + 0 * second, second + 0 * first])
