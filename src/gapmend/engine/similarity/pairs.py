"""PCC and CMS for all pairs of series, kept up to date while a window moves.

The sums are integers, and their scales and the bucket widths follow from the window alone. So what
`measure` returns depends on the window's rows, to the last bit, and never on how they got there.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from gapmend.engine.similarity.buckets import Buckets, Totals
from gapmend.engine.similarity.exact import unit_for
from gapmend.engine.similarity.layout import Layout
from gapmend.engine.similarity.products import add_products, correlations, no_products
from gapmend.engine.similarity.repair import Repairs
from gapmend.engine.similarity.result import Similarities, default_overlap, max_buckets
from gapmend.engine.similarity.summing import (
    PASSING_BYTES,
    cells_of,
    chunk_rows,
    fill_buckets,
    renew_bases,
    renew_products,
)
from gapmend.engine.similarity.tails import Ranges, Tails
from gapmend.engine.similarity.terms import FULL_CIRCLE, Coding, columns_of, running_terms
from gapmend.engine.similarity.widths import (
    BUCKETS_IN_RANGE,
    WIDEST,
    cell_edges,
    decimal,
    default_widths,
    next_wider,
)
from gapmend.models.arrays import Arrays, Bools, Floats, Ints
from gapmend.models.limits import MAX_BUCKET_BYTES, MAX_WINDOW_TICKS


@dataclass(frozen=True)
class _Change:
    """Rows that enter the window (sign 1) and, after them, rows that leave it (sign -1)."""

    rows: Floats
    columns: Floats
    signs: Ints


class PairState:
    """Running sums for all pairs. Rows are [tick, series], finite or NaN for missing.

    Whatever the sums lack, `measure` takes from the window: everything at first, and later the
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
        self._width = None if bucket_width is None else float(bucket_width)
        self._coding = Coding(circular, unit_for(longest_window))
        self._budget_bytes = budget_bytes
        self._start(series_count)

    def _start(self, series_count: int) -> None:
        self._added: list[Floats] = []
        self._removed: list[Floats] = []
        self._waiting_rows = 0
        self._moves: Ints | None = None
        self._layout = Layout(series_count, self._coding.channels)
        self._tails, self._repairs = Tails(series_count), Repairs(self._coding)
        self._scales = np.full((series_count, 2), np.nan)
        self._products = no_products(series_count, self._coding.channels)
        # The two widths that each reference's cells serve, as `decimal` gives them.
        self._cuts = np.full((series_count, 4), np.nan)
        self._buckets: dict[int, Buckets] = {}

    @property
    def nbytes(self) -> int:
        return self._bucket_bytes() + self._products.nbytes + self._tails.nbytes

    def add(self, rows: Floats) -> None:
        self._queue(rows, leaving=False)

    def remove(self, rows: Floats) -> None:
        """The rows must be as they were added. A late reading is one removed row and one added."""
        self._queue(rows, leaving=True)

    def measure(self, window: Floats, min_overlap: int | None) -> Similarities:
        """Both measures over `window`, which must hold exactly the rows that now count."""
        coding, change = self._coding, self._take_change()
        ranges = self._tails.ranges(window, coding)
        widths = self._choose_widths(ranges)
        scales = coding.scales(ranges.lowest, ranges.highest)
        stale = np.flatnonzero((scales != self._scales).any(axis=1))
        if len(stale):
            self._rescale(window, change, scales, stale)
            change = None

        totals, crowded = Totals.empty(self._layout), np.zeros(len(widths), np.bool_)
        limit, width_of = self._bucket_limit(), widths.tolist()
        for reference, buckets in chain(self._updated(change), self._summed(window, crowded)):
            if buckets.measure(width_of[reference], totals, reference) > limit:
                crowded[reference] = True
        for reference in np.flatnonzero(crowded).tolist():
            self._buckets.pop(reference, None)

        found = Similarities(
            correlations(self._products, totals, coding.unit),
            totals.cms(coding.step(scales)),
            totals.overlap,
            np.where(widths == WIDEST, np.nan, widths),
            np.flatnonzero(crowded),
        )
        varies = ranges.lowest < ranges.highest
        least = min_overlap or default_overlap(int(ranges.count.max(initial=0)))
        ranked = (totals.overlap >= least) & varies & varies[:, None]
        np.fill_diagonal(ranked, False)
        self._repairs.apply(found, ranked, totals, window)
        found.pcc[~ranked], found.cms[~ranked | crowded] = np.nan, np.nan
        return found

    def reindex(self, old: Ints) -> None:
        """Series `i` was `old[i]`, or is new (-1) and missing in all rows so far.

        Moving the sums copies them all, so that waits until they are needed.
        """
        if not self._buckets or (old < 0).all():
            self._start(len(old))
            return
        for waiting in self._added, self._removed:
            waiting[:] = [np.where(old < 0, np.nan, rows[:, old]) for rows in waiting]
        self._moves = old.copy() if self._moves is None else np.where(old < 0, -1, self._moves[old])

    def save(self) -> list[Arrays]:
        """One entry for each series. Its arrays are views, which later calls change."""
        self._catch_up(self._take_change())
        state: list[Arrays] = [
            {"scale": scale, "cuts": cuts, "products": products}
            for scale, cuts, products in zip(self._scales, self._cuts, self._products, strict=True)
        ]
        for series, buckets in self._buckets.items():
            state[series] |= {"edges": buckets.edges, "sums": buckets.sums}
        return state

    def load(self, state: list[Arrays]) -> None:
        self._start(len(state))
        for series, saved in enumerate(state):
            self._scales[series], self._cuts[series] = saved["scale"], saved["cuts"]
            self._products[series] = saved["products"]
            if "edges" in saved:
                self._buckets[series] = self._empty_buckets(np.array(saved["edges"]))
                self._buckets[series].sums[:] = saved["sums"]

    def _queue(self, rows: Floats, leaving: bool) -> None:
        """Rows wait for company, since much of the cost is for each pass over the buckets."""
        if np.isnan(self._scales[:, 1]).all():
            return
        size = chunk_rows(rows.shape[1])
        for start in range(0, len(rows), size):
            chunk = self._coding.wrap(np.array(rows[start : start + size], np.float64, order="C"))
            (self._removed if leaving else self._added).append(chunk)
            self._waiting_rows += len(chunk)
            if self._waiting_rows >= 2 * size:
                self._catch_up(self._take_change())

    def _take_change(self) -> _Change | None:
        """The waiting rows. The sums of all pairs have yet to count them."""
        if self._moves is not None:
            self._move(self._moves)
            self._moves = None
        if not self._waiting_rows:
            return None
        rows = np.concatenate(self._added + self._removed)
        signs = np.where(np.arange(len(rows)) < sum(map(len, self._added)), 1, -1)
        self._added, self._removed, self._waiting_rows = [], [], 0
        change = _Change(rows, np.ascontiguousarray(rows.T), signs)
        self._tails.update(change.columns, signs)
        self._repairs.count(change.columns, signs)
        return change

    def _move(self, old: Ints) -> None:
        new = old < 0
        self._layout = Layout(len(old), self._coding.channels)
        self._tails.reindex(old)
        self._repairs = Repairs(self._coding)
        self._scales, self._cuts = self._scales[old], self._cuts[old]
        self._scales[new], self._cuts[new] = np.nan, np.nan
        self._products = self._products[old].take(old, axis=2)
        self._products[new], self._products[:, :, new] = 0, 0
        before, self._buckets = self._buckets, {}
        for series, was in enumerate(old.tolist()):
            if was in before:
                self._buckets[series] = self._empty_buckets(before[was].edges)
                self._buckets[series].copy_bases(np.flatnonzero(~new), before.pop(was), old[~new])

    def _updated(self, change: _Change | None) -> Iterator[tuple[int, Buckets]]:
        """Count the change, and yield each reference's buckets while they are in the cache."""
        if change is None:
            yield from self._buckets.items()
            return
        integers, unit = self._coding.integers(change.rows, self._scales), self._coding.unit
        add_products(self._products, integers, change.signs, np.ones(len(self._cuts), bool), unit)
        terms = running_terms(change.rows, integers, change.signs, unit)
        edges = cell_edges(change.columns, self._cuts)
        room = self._budget_bytes - self._bucket_bytes()
        for reference in list(self._buckets):
            buckets = self._buckets[reference]
            room += buckets.sums.nbytes
            buckets.add(edges[reference], terms)
            if buckets.sums.nbytes > room:
                del self._buckets[reference]
            else:
                room -= buckets.sums.nbytes
                yield reference, buckets

    def _catch_up(self, change: _Change | None) -> None:
        for _ in self._updated(change):
            pass

    def _summed(self, window: Floats, crowded: Bools) -> Iterator[tuple[int, Buckets]]:
        """The buckets of the references that have none. They are kept while the budget lasts."""
        everyone, row_bytes = np.arange(len(crowded)), self._layout.row_bytes
        absent = np.array([r for r in range(len(crowded)) if r not in self._buckets], np.int64)
        room, passing = self._budget_bytes - self._bucket_bytes(), 0
        group: dict[int, Buckets] = {}
        for reference, column in columns_of(window, absent):
            edges = cells_of(self._coding.wrap(column), self._cuts[reference])
            if len(edges) > self._bucket_limit():
                # Its PCC is still wanted, and one cell on each side of zero serves that.
                crowded[reference], self._cuts[reference] = True, decimal(WIDEST) * 2
                edges = np.array([-WIDEST, 0.0])
            group[reference] = self._empty_buckets(edges)
            size = (len(edges) + 1) * row_bytes
            if size <= room:
                self._buckets[reference], room = group[reference], room - size
            else:
                passing += size
            if passing > PASSING_BYTES or reference == absent[-1]:
                fill_buckets(window, self._coding, self._scales, self._cuts, everyone, group)
                yield from group.items()
                group, passing = {}, 0

    def _choose_widths(self, ranges: Ranges) -> Floats:
        """Each reference's width. Buckets whose cells do not serve it well are dropped."""
        fine, coarse = self._cuts[:, 0], self._cuts[:, 2]
        if self._width is None:
            value_range, count = ranges.inner_range, ranges.inner_count
            if self._coding.circular:
                value_range, count = np.where(value_range > 0, FULL_CIRCLE, 0.0), ranges.count
            # Cells are cut for a range a little smaller, and kept until it is a good deal larger.
            # That can double their number, which the largest networks have no room for.
            roomy = 2 * BUCKETS_IN_RANGE * len(fine) * self._layout.row_bytes <= self._budget_bytes
            shrunk = value_range / np.array([1, 1.12, 1.3] if roomy else [1, 1, 1.02])[:, None]
            widths, finer, finest = default_widths(shrunk, count)
            served = (widths == fine) | ((widths == coarse) & (finest == fine))
            wider = next_wider(finer)
        else:
            widths = finer = wider = np.full(len(fine), self._width)
            served = (widths == fine) & (widths == coarse)
        for reference in np.flatnonzero(~served).tolist():
            self._buckets.pop(reference, None)
            self._cuts[reference] = decimal(finer[reference]) + decimal(wider[reference])
        return widths  # type: ignore[no-any-return]

    def _rescale(self, window: Floats, change: _Change | None, scales: Floats, stale: Ints) -> None:
        if len(stale) > len(scales) / 2:
            self._buckets.clear()
        self._catch_up(change)
        self._scales = scales
        renew_products(window, self._coding, scales, stale, self._products)
        renew_bases(window, self._coding, scales, self._cuts, stale, self._buckets)

    def _empty_buckets(self, edges: Floats) -> Buckets:
        return Buckets(edges, self._layout, self._coding.unit)

    def _bucket_bytes(self) -> int:
        return sum([buckets.sums.nbytes for buckets in self._buckets.values()])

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
