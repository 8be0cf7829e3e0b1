"""Keeps the running sums for all pairs in step with the window, a batch of rows at a time."""

from dataclasses import dataclass, field

import numpy as np

from gapmend.engine.mending.window import Window, pick_columns
from gapmend.engine.similarity.pairs import PairState
from gapmend.engine.similarity.result import Similarities
from gapmend.models.arrays import Floats, Ints
from gapmend.models.network_settings import NetworkSettings


@dataclass
class Coverage:
    """The ticks that some sums count, and the rows as counted of those that have changed since."""

    first: int = 0
    stop: int = 0
    originals: dict[int, Floats] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.stop - self.first

    def keep_originals(self, window: Window, ticks: Ints, most: int) -> bool:
        """Call before the ticks change. False if that would be more than `most` rows to keep."""
        counted = ticks[(ticks >= self.first) & (ticks < self.stop)].tolist()
        new = [tick for tick in counted if tick not in self.originals]
        if len(self.originals) + len(new) > most:
            return False
        self.originals |= {tick: window.observed[tick - window.first].copy() for tick in new}
        return True

    def reindex(self, old: Ints) -> None:
        for tick, row in self.originals.items():
            self.originals[tick] = pick_columns(row[None], old)[0]


class Ranker:
    """Rows are counted only when a ranking is asked for, so that they go in as large batches."""

    def __init__(self, settings: NetworkSettings, series_count: int) -> None:
        self.settings = settings
        self.counted: Coverage
        self._start_over(series_count)
        # What the stored copy of the sums covers; a restart rolls it forward from there.
        self.stored = Coverage()
        self._latest: Similarities | None = None

    def measure(self, window: Window, first: int, stop: int) -> Similarities:
        """Both measures over these ticks."""
        if self._latest is None or (first, stop) != (self.counted.first, self.counted.stop):
            self._count(window, first, stop)
            rows = window.observed[first - window.first : stop - window.first]
            self._latest = self.pairs.measure(rows, self.settings.min_overlap)
        return self._latest

    def configure(self, settings: NetworkSettings) -> None:
        self.settings, self._latest = settings, None

    def before_change(self, window: Window, ticks: Ints) -> None:
        self._latest = None
        if not self.counted.keep_originals(window, ticks, max(len(window) // 4, 64)):
            self._start_over(len(window.names))
        if not self.stored.keep_originals(window, ticks, max(len(window) // 64, 16)):
            self.stored = Coverage()

    def uncount(self, rows: Floats, first: int) -> None:
        """Take out these rows, which begin at tick `first` and are about to leave the window."""
        counted = self.counted
        start, stop = max(counted.first, first), min(counted.stop, first + len(rows))
        if start < stop:
            rows = rows[start - first : stop - first]
            if changed := [tick for tick in counted.originals if tick < stop]:
                rows = rows.copy()
                for tick in changed:
                    rows[tick - start] = counted.originals.pop(tick)
            self.pairs.remove(rows)
            counted.first, self._latest = stop, None

    def reindex(self, old: Ints) -> None:
        self._latest = None
        self.pairs.reindex(old)
        self.counted.reindex(old)
        self.stored.reindex(old)

    def _count(self, window: Window, first: int, stop: int) -> None:
        if stop < self.counted.stop:
            self._start_over(len(window.names))
        observed, offset, counted = window.observed, window.first, self.counted
        self.uncount(observed[: first - offset], offset)
        if counted.originals:
            self.pairs.remove(np.array(list(counted.originals.values())))
            self.pairs.add(observed[np.array(list(counted.originals)) - offset])
        if not len(counted):
            counted = Coverage(first, first)
        for start, end in ((first, counted.first), (counted.stop, stop)):
            if start < end:
                self.pairs.add(observed[start - offset : end - offset])
        self.counted = Coverage(first, stop)

    def _start_over(self, series_count: int) -> None:
        circular = self.settings.kind == "direction"
        self.pairs: PairState = PairState(series_count, self.settings.bucket_width, circular)
        self.counted = Coverage()
