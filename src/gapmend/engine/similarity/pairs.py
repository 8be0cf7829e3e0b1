"""PCC and CMS for all pairs of series, kept up to date while a window moves.

The sums are integers, and their scales and the bucket widths follow from the window alone. So what
`measure` returns depends on the window's rows, to the last bit, and never on how they got there.
"""

from collections.abc import Iterator

import numpy as np

from gapmend.engine.similarity.buckets import Buckets, Totals
from gapmend.engine.similarity.exact import unit_for
from gapmend.engine.similarity.products import add_products, correlations, no_products
from gapmend.engine.similarity.repair import doubtful_pairs
from gapmend.engine.similarity.result import Similarities, default_overlap, max_buckets
from gapmend.engine.similarity.tails import Ranges, Tails
from gapmend.engine.similarity.terms import FULL_CIRCLE, Coding, RunningTerms, columns_of
from gapmend.engine.similarity.widths import (
    WIDEST,
    cell_edges,
    decimal,
    default_widths,
    next_wider,
)
from gapmend.models.arrays import Arrays, Bools, Floats, Ints
from gapmend.models.limits import MAX_BUCKET_BYTES, MAX_WINDOW_TICKS

# Buckets that are summed for one `measure` and then dropped take at most this much at a time.
_PASSING_BYTES = 250_000_000


class PairState:
    """Running sums for all pairs. Rows are [tick, series], finite or NaN for missing.

    Whatever the sums lack, `measure` rebuilds from the window: everything at first, and later the
    bases whose scale has changed and the references whose width has.
    """

    def __init__(
        self,
        series_count: int,
        bucket_width: float | None,
        circular: bool,
        *,
        longest_window: int = MAX_WINDOW_TICKS,
        budget_bytes: int = MAX_BUCKET_BYTES,
    ) -> None:
        """References whose buckets exceed the budget are summed anew at every `measure`."""
        self._width = bucket_width
        self._coding = Coding(circular, unit_for(longest_window))
        self._budget_bytes = budget_bytes
        self._start(series_count)

    def _start(self, series_count: int) -> None:
        self._added: list[Floats] = []
        self._removed: list[Floats] = []
        self._waiting_rows = 0
        self._tails = Tails(series_count)
        self._scales = np.full((series_count, 2), np.nan)
        self._products = no_products(series_count, self._coding.channels)
        # The two widths that each reference's cells serve, as `decimal` gives them.
        self._cuts = np.full((series_count, 4), np.nan)
        self._buckets: dict[int, Buckets] = {}

    @property
    def nbytes(self) -> int:
        return self._bucket_bytes() + self._products.nbytes + self._tails.nbytes

    def add(self, rows: Floats) -> None:
        self._queue(self._added, rows)

    def remove(self, rows: Floats) -> None:
        """The rows must be as they were added. A late reading is one removed row and one added."""
        self._queue(self._removed, rows)

    def measure(self, window: Floats, min_overlap: int | None) -> Similarities:
        """Both measures over `window`, which must hold exactly the rows that now count."""
        found, doubtful = self._estimate(window, min_overlap)
        for pair in doubtful:
            self._repair(window, pair, found)
        return found

    def reindex(self, old: Ints) -> None:
        """Series `i` was `old[i]`, or is new (-1) and missing in all rows so far."""
        self._apply()
        if not self._buckets:
            self._start(len(old))
            return
        new = old < 0
        self._tails.reindex(old)
        self._scales, self._cuts = self._scales[old], self._cuts[old]
        self._scales[new], self._cuts[new] = np.nan, np.nan
        self._products = self._products[old].take(old, axis=2)
        self._products[new], self._products[:, :, new] = 0, 0
        before, self._buckets = self._buckets, {}
        for series, was in enumerate(old.tolist()):
            if was in before:
                self._buckets[series] = before.pop(was).reindexed(old)

    def save(self) -> list[Arrays]:
        """One entry for each series. Its arrays are views, which later calls change."""
        self._apply()
        state: list[Arrays] = [
            {"scale": scale, "cuts": cuts, "products": products}
            for scale, cuts, products in zip(self._scales, self._cuts, self._products, strict=True)
        ]
        for series, buckets in self._buckets.items():
            state[series] |= vars(buckets)
        return state

    def load(self, state: list[Arrays]) -> None:
        self._start(len(state))
        for series, saved in enumerate(state):
            self._scales[series], self._cuts[series] = saved["scale"], saved["cuts"]
            self._products[series] = saved["products"]
            if "edges" in saved:
                arrays = (np.array(saved[name]) for name in ("edges", "counts", "words"))
                self._buckets[series] = Buckets(*arrays)

    def _queue(self, queue: list[Floats], rows: Floats) -> None:
        """Rows wait for company, since much of the cost is for each pass over the references."""
        if np.isnan(self._scales[:, 1]).all():
            return
        size = _chunk_rows(rows.shape[1])
        for start in range(0, len(rows), size):
            queue.append(self._coding.wrap(np.array(rows[start : start + size], np.float64)))
            self._waiting_rows += len(queue[-1])
            if self._waiting_rows >= 2 * size:
                self._apply()

    def _apply(self) -> None:
        if not self._waiting_rows:
            return
        rows = np.concatenate(self._added + self._removed)
        signs = np.where(np.arange(len(rows)) < sum(map(len, self._added)), 1, -1)
        self._added, self._removed, self._waiting_rows = [], [], 0
        columns = np.ascontiguousarray(rows.T)
        self._tails.update(columns, signs)
        integers, unit = self._coding.integers(rows, self._scales), self._coding.unit
        add_products(self._products, integers, signs, np.ones(len(columns), np.bool_), unit)
        terms = RunningTerms.of(rows, integers, signs, unit)
        edges = cell_edges(columns, self._cuts)
        for reference, buckets in self._buckets.items():
            buckets.add(edges[reference], terms, reference)
        while self._bucket_bytes() > self._budget_bytes:
            del self._buckets[max(self._buckets, key=lambda kept: len(self._buckets[kept].edges))]

    def _estimate(self, window: Floats, min_overlap: int | None) -> tuple[Similarities, Ints]:
        """What the sums give, and the pairs for which that may not be precise enough."""
        self._apply()
        coding = self._coding
        ranges = self._tails.ranges(window, coding)
        widths = self._choose_widths(ranges)
        self._rescale(window, coding.scales(ranges.lowest, ranges.highest))

        totals = Totals.zeros(len(widths), coding.channels)
        crowded = np.zeros(len(widths), np.bool_)
        limit, width_list = self._bucket_limit(), widths.tolist()
        for reference, buckets in self._all_buckets(window, crowded):
            if buckets.measure(width_list[reference], coding.unit, totals, reference) > limit:
                crowded[reference] = True
                del self._buckets[reference]

        varies = ranges.lowest < ranges.highest
        least = min_overlap or default_overlap(int(ranges.count.max(initial=0)))
        ranked = (totals.overlap >= least) & varies & varies[:, None]
        np.fill_diagonal(ranked, False)
        doubtful = doubtful_pairs(window, totals, ranked, coding)
        pcc = correlations(self._products, totals, coding.unit)
        cms = np.multiply(totals.cms.T, coding.step(self._scales)[:, None], order="C")
        pcc[~ranked], cms[~ranked | crowded] = np.nan, np.nan
        widths[widths == WIDEST] = np.nan
        return Similarities(pcc, cms, totals.overlap, widths, np.flatnonzero(crowded)), doubtful

    def _repair(self, window: Floats, pair: Ints, found: Similarities) -> None:
        """Measure two series on their shared ticks alone, where a spike elsewhere costs no bits."""
        both = window[:, pair]
        both = both[~np.isnan(both).any(axis=1)]
        for base, reference in (0, 1), (1, 0):
            cell = pair[base], pair[reference]
            if np.isnan(found.cms[cell]) and base:
                continue
            width = WIDEST if np.isnan(found.cms[cell]) else found.bucket_width[cell[1]]
            alone = PairState(2, width, self._coding.circular, longest_window=len(both))
            again, _ = alone._estimate(both, 2)
            found.pcc[cell] = found.pcc[cell[::-1]] = again.pcc[0, 1]
            if width != WIDEST:
                found.cms[cell] = again.cms[base, reference]

    def _choose_widths(self, ranges: Ranges) -> Floats:
        """Each reference's width. Buckets whose cells do not serve it well are dropped."""
        fine, coarse = self._cuts[:, 0], self._cuts[:, 2]
        if self._width is not None:
            self._cuts[:] = decimal(self._width) * 2
            return fine.copy()
        value_range, count = ranges.inner_range, ranges.inner_count
        if self._coding.circular:
            value_range, count = np.where(value_range > 0, FULL_CIRCLE, 0.0), ranges.count
        # Cells are cut as for a slightly smaller range, and kept until the range is well past that.
        widths, finest, coarsest = default_widths(value_range / [[1], [1.25], [1.05]], count)
        served = (widths == fine) | ((widths == coarse) & (finest == fine))
        for reference in np.flatnonzero(~served).tolist():
            self._buckets.pop(reference, None)
            cut = coarsest[reference : reference + 1]
            self._cuts[reference] = decimal(cut.item()) + decimal(next_wider(cut).item())
        return widths  # type: ignore[no-any-return]

    def _rescale(self, window: Floats, scales: Floats) -> None:
        """Sum again all that belongs to the bases whose scale has changed."""
        stale = (scales != self._scales).any(axis=1)
        if not stale.any():
            return
        self._scales = scales
        if stale.mean() > 0.5:
            self._buckets.clear()
        bases, coding = np.flatnonzero(stale), self._coding
        self._products[bases], self._products[:, :, bases] = 0, 0
        for rows, signs in self._chunks(window, bases):
            add_products(self._products, coding.integers(rows, scales), signs, stale, coding.unit)
        for group in _groups(self._buckets, Buckets.bytes_per_cell(len(bases), coding.channels)):
            rebuilt = {
                reference: Buckets.zeros(
                    self._buckets[reference].edges, len(bases), coding.channels
                )
                for reference in group
            }
            self._fill(window, rebuilt, bases)
            for reference, buckets in rebuilt.items():
                self._buckets[reference].replace_bases(bases, buckets)

    def _all_buckets(self, window: Floats, crowded: Bools) -> Iterator[tuple[int, Buckets]]:
        """Every reference's buckets: those that were kept, then the others, summed anew."""
        count, channels = len(crowded), self._coding.channels
        kept = list(self._buckets.items())
        absent = np.array([series for series in range(count) if series not in self._buckets], int)
        yield from kept
        cell_bytes = Buckets.bytes_per_cell(count, channels)
        room = self._budget_bytes - self._bucket_bytes()
        group: dict[int, Buckets] = {}
        passing = 0
        for reference, column in columns_of(window, absent):
            values = self._coding.wrap(column[~np.isnan(column)])
            edges = np.unique(cell_edges(values[None], self._cuts[reference][None]))
            if len(edges) > self._bucket_limit():
                # Its PCC is still wanted, and one cell on each side of zero serves that.
                crowded[reference], self._cuts[reference] = True, decimal(WIDEST) * 2
                edges = np.array([-WIDEST, 0.0])
            group[reference] = Buckets.zeros(edges, count, channels)
            if len(edges) * cell_bytes <= room and not crowded[reference]:
                room -= len(edges) * cell_bytes
                self._buckets[reference] = group[reference]
            else:
                passing += len(edges) * cell_bytes
            if passing > _PASSING_BYTES or reference == absent[-1]:
                self._fill(window, group, np.arange(count))
                yield from group.items()
                group, passing = {}, 0

    def _fill(self, window: Floats, empty: dict[int, Buckets], bases: Ints) -> None:
        """Sum the window into buckets that have all its cells, for these bases."""
        references = np.array(list(empty))
        scales, cuts, coding = self._scales[bases], self._cuts[references], self._coding
        for rows, signs in self._chunks(window, bases):
            own = rows.take(bases, axis=1)
            terms = RunningTerms.of(own, coding.integers(own, scales), signs, coding.unit)
            edges = cell_edges(np.ascontiguousarray(rows.T[references]), cuts)
            for row_edges, buckets in zip(edges, empty.values(), strict=True):
                buckets.add(row_edges, terms, 0)

    def _chunks(self, window: Floats, bases: Ints) -> Iterator[tuple[Floats, Ints]]:
        """The window in pieces, without those in which the bases have no reading."""
        size = min(_chunk_rows(len(bases)), 16 * _chunk_rows(window.shape[1]))
        for start in range(0, len(window), size):
            rows = window[start : start + size]
            if len(bases) == window.shape[1] or not np.isnan(rows[:, bases]).all():
                yield self._coding.wrap(rows), np.ones(len(rows), np.int64)

    def _bucket_bytes(self) -> int:
        cells = sum([len(buckets.edges) for buckets in self._buckets.values()])
        return cells * Buckets.bytes_per_cell(len(self._scales), self._coding.channels)

    def _bucket_limit(self) -> float:
        return np.inf if self._width is None else max_buckets(len(self._scales))


def measure_window(
    window: Floats, bucket_width: float | None, circular: bool, min_overlap: int | None
) -> Similarities:
    """Both measures for one window, keeping nothing."""
    state = PairState(
        window.shape[1], bucket_width, circular, longest_window=len(window), budget_bytes=0
    )
    return state.measure(window, min_overlap)


def _chunk_rows(series_count: int) -> int:
    """Enough rows to outweigh a call for each reference, few enough for the processor's cache."""
    return max(192, 24_000 // max(series_count, 1))


def _groups(buckets: dict[int, Buckets], cell_bytes: int) -> list[list[int]]:
    groups: dict[int, list[int]] = {}
    total = 0
    for reference, kept in buckets.items():
        total += len(kept.edges) * cell_bytes
        groups.setdefault(total // _PASSING_BYTES, []).append(reference)
    return list(groups.values())
