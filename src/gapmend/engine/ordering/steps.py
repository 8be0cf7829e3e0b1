"""Finding a stream's step from its first readings, and a finer one when finer readings come."""

from dataclasses import dataclass, field

import numpy as np

from gapmend.engine.grid import Grid, common_step, infer_grid, is_usual_step, spacing
from gapmend.engine.mending.window import Window
from gapmend.engine.ordering.waiting import Batch
from gapmend.engine.placing import SILENT, Placed
from gapmend.models.arrays import Bools, Floats, Ints
from gapmend.models.limits import MAX_SERIES
from gapmend.models.times import MINUTE_MS

_UNEVEN_STAMPS = 12
_RECENT_STAMPS = 8
_DISPLACED_KEPT = 4096


def first_grid(
    readings: Batch, step_ms: int | None, at_rest: bool, at_end: bool
) -> tuple[Grid, int] | None:
    """The grid and the stamp by which it was clear, from readings complete up to their last.

    It uses the shortest stretch that tells, so that batching does not change the answer.
    It settles for less when the input is `at_rest`, and for anything `at_end`.
    """
    order = np.lexsort((readings.time_ms, readings.series))
    series, time_ms = readings.series[order], readings.time_ms[order]
    distinct = (np.diff(series, prepend=-1) != 0) | (np.diff(time_ms, prepend=0) != 0)
    series, time_ms = series[distinct], time_ms[distinct]
    telling = time_ms[_tells(series, time_ms, step_ms is not None)]
    if not len(series) or not (len(telling) or at_rest or at_end):
        return None
    until_ms = int(telling.min() if len(telling) else time_ms.max())
    used = np.flatnonzero(time_ms <= until_ms)
    used = used[np.argsort(time_ms[used], kind="stable")]
    grid = infer_grid(series[used], time_ms[used], step_ms)
    if grid is None:
        return None
    # A few stamps settle the grid for good only if it is an ordinary one that they all keep.
    ordinary = (step_ms or is_usual_step(grid.step_ms)) and grid.phase_ms % MINUTE_MS == 0
    off_tick = np.abs(time_ms - grid.times_ms(grid.ticks(time_ms)))
    plain = ordinary and off_tick.max() <= grid.step_ms // 5
    return (grid, until_ms) if len(telling) or at_end or plain else None


def _tells(series: Ints, time_ms: Ints, step_is_set: bool) -> Bools:
    """Marks the stamps that end three even intervals of a series, or enough uneven ones."""
    nth = np.arange(len(series)) - np.searchsorted(series, series)
    intervals = np.diff(time_ms, prepend=0)
    last_three = np.stack([np.roll(intervals, back) for back in range(3)])
    even = (nth >= 3) & (last_three.max(axis=0) <= 1.2 * last_three.min(axis=0))
    tells: Bools = even | (nth >= (1 if step_is_set else _UNEVEN_STAMPS))
    return tells


@dataclass
class Refiner:
    """Watches for readings that do not fit an inferred grid, and keeps those that lost a tick."""

    odd_readings: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # by roster id
    series: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    time_ms: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    value: Floats = field(default_factory=lambda: np.zeros(0))

    @staticmethod
    def odd(off_tick: Ints, placed: Placed, grid: Grid) -> Ints:
        far_off = np.abs(off_tick) > grid.step_ms // 4
        return np.flatnonzero(far_off | (placed.loser_off_tick != SILENT))

    def due_for_a_look(self, series: Ints) -> Ints:
        """Of these odd readings, in order, each series' 4th, 8th, 16th, and every 32nd."""
        order = np.argsort(series, kind="stable")
        grouped = series[order]
        count = self._counts()[grouped] + np.arange(len(order)) - np.searchsorted(grouped, grouped)
        count += 1
        due: Ints = order[np.isin(count, (4, 8, 16)) | (count % 32 == 0)]
        return due

    def note(self, series: Ints, tick_ms: Ints, placed: Placed) -> None:
        counts = self._counts() + np.bincount(series, minlength=MAX_SERIES)
        self.odd_readings = np.trim_zeros(counts, "b")
        lost = placed.loser_off_tick != SILENT
        kept = slice(-_DISPLACED_KEPT, None)
        lost_ms = tick_ms[lost] + placed.loser_off_tick[lost]
        self.series = np.concatenate([self.series[kept], series[lost]])
        self.time_ms = np.concatenate([self.time_ms[kept], lost_ms])
        self.value = np.concatenate([self.value[kept], placed.loser_value[lost]])

    def finer_step(self, window: Window, grid: Grid, series: int, column: int, tick: int) -> int:
        """The step that this series' latest stamps up to this tick call for."""
        stop = tick + 1 - window.first
        start = max(stop - 2 * _RECENT_STAMPS, 0)
        off_tick = window.off_tick[start:stop, column]
        rows = np.flatnonzero(off_tick != SILENT)
        lost_ms = self.time_ms[(self.series == series) & (self.time_ms < grid.end_ms(tick))]
        kept_ms = grid.times_ms(rows + start + window.first) + off_tick[rows]
        found = spacing(np.unique(np.concatenate([kept_ms, lost_ms]))[-_RECENT_STAMPS:])
        if found is None or not found[1]:
            return grid.step_ms
        step_ms = common_step([grid.step_ms, found[0]])
        return step_ms if grid.step_ms % step_ms == 0 else grid.step_ms

    def displaced(self) -> Batch:
        return Batch.again(self.series, self.time_ms, self.value)

    def _counts(self) -> Ints:
        return np.pad(self.odd_readings, (0, MAX_SERIES - len(self.odd_readings)))
