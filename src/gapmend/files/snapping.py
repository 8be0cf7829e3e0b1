"""Putting a table's readings on a grid, by the same rules as the stream."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl

from gapmend.engine.grid import Grid, infer_grid, spacing, winners
from gapmend.files.zones import Zone
from gapmend.models.arrays import Floats, Ints
from gapmend.models.times import DAY_MS, HOUR_MS, format_duration

MONTH_MS = 2_629_746_000  # on average
_STRETCH = 200


@dataclass(frozen=True)
class Timeline:
    """A grid, and how its ticks are dated where the calendar or the clocks are not as even."""

    grid: Grid
    zone: Zone
    first_month_ms: int | None = None  # on the wall clock, if the step is whole months
    month_ends: bool = False
    wall_phase_ms: int | None = None  # if the stamps follow daylight saving

    @property
    def is_even(self) -> bool:
        return self.first_month_ms is None and self.wall_phase_ms is None

    @property
    def step(self) -> str:
        months = self.first_month_ms is not None
        return (
            f"{self.grid.step_ms // MONTH_MS}mo" if months else format_duration(self.grid.step_ms)
        )

    def times_ms(self, ticks: Ints) -> Ints:
        time_ms = self.grid.times_ms(ticks)
        if self.first_month_ms is not None:
            months = np.rint((time_ms - self.first_month_ms) / MONTH_MS).astype(np.int64)
            first = pl.Series(np.full(len(ticks), self.first_month_ms)).cast(pl.Datetime("ms"))
            wall = first.dt.offset_by(pl.Series(months).cast(pl.String) + "mo")
            wall_ms = (wall.dt.month_end() if self.month_ends else wall).dt.epoch("ms").to_numpy()
        elif self.wall_phase_ms is not None:
            wall_grid = Grid(self.grid.step_ms, self.wall_phase_ms)
            wall_ms = wall_grid.times_ms(wall_grid.ticks(self.zone.wall_ms(time_ms)))
        else:
            return time_ms
        for _ in range(2):  # the first guess may lie across a change of the clocks
            time_ms = time_ms + wall_ms - self.zone.wall_ms(time_ms)
        return time_ms


def find_timeline(stamps: list[Ints], step_ms: int | None, zone: Zone) -> Timeline | None:
    """`stamps` holds each series' sorted stamps. None if no series has two."""
    stretches = [stretch for series in stamps for stretch in _telling_stretches(series)]
    time_ms = np.concatenate(stretches)
    series = np.repeat(np.arange(len(stretches)), [len(stretch) for stretch in stretches])
    grid = infer_grid(series, time_ms, step_ms)
    if grid is None:
        return None
    if step_ms is None and grid.step_ms >= 7 * DAY_MS and (months := _months(time_ms, zone)):
        return months
    if grid.step_ms > 2 * HOUR_MS and not zone.is_fixed:
        phases = np.unique(zone.wall_ms(time_ms) % grid.step_ms)
        if len(phases) == 1:
            return Timeline(grid, zone, wall_phase_ms=int(phases[0]))
    return Timeline(grid, zone)


def _telling_stretches(stamps: Ints) -> list[Ints]:
    """A series' first stamps, and its densest stretch if it later reports more often."""
    first = stamps[: 5 * _STRETCH]
    spans = np.diff(stamps[::_STRETCH])
    if len(spans) < 2 or (
        spans.min() > 0.8 * np.median(spans[:5]) and spans.min() > 0.8 * spans.max()
    ):
        return [first]
    start = int(spans.argmin()) * _STRETCH
    densest = stamps[start : start + _STRETCH]
    # A burst, as when a logger is being serviced, would multiply the rows for nothing.
    worthwhile = (stamps[-1] - stamps[0]) * _STRETCH <= 100 * len(stamps) * int(spans.min())
    found = spacing(densest)
    return [first, densest] if worthwhile and found and found[1] else [first]


def _months(time_ms: Ints, zone: Zone) -> Timeline | None:
    wall_ms = np.unique(zone.wall_ms(time_ms))
    wall = pl.Series(wall_ms).cast(pl.Datetime("ms"))
    month_ends = bool((wall == wall.dt.month_end()).all())
    if len(np.unique(wall_ms % DAY_MS)) > 1 or not (month_ends or wall.dt.day().n_unique() == 1):
        return None
    months = np.rint((wall_ms - wall_ms[0]) / MONTH_MS).astype(np.int64)
    step_ms = max(int(np.gcd.reduce(months)), 1) * MONTH_MS
    return Timeline(Grid(step_ms, int(wall_ms[0]) % step_ms), zone, int(wall_ms[0]), month_ends)


def stamps_by_group(group: Ints, time_ms: Ints) -> list[Ints]:
    """Each group's stamps, sorted."""
    counts = np.bincount(group)
    if len(counts) > 1:
        time_ms = time_ms[np.argsort(group.astype(np.min_scalar_type(len(counts))), kind="stable")]
    each = [stamps for stamps in np.split(time_ms, np.cumsum(counts)[:-1]) if len(stamps)]
    return [stamps if (stamps[1:] >= stamps[:-1]).all() else np.sort(stamps) for stamps in each]


class Snap:
    """Where some rows fall in a table of ticks by groups, for any of their columns."""

    def __init__(self, grid: Grid, first_tick: int, width: int, group: Ints, time_ms: Ints) -> None:
        ticks = grid.ticks(time_ms)
        off_tick_ms = time_ms - grid.times_ms(ticks)
        self.moved = int(np.count_nonzero(off_tick_ms))
        self.cell = (ticks - first_tick) * width + group
        self.contested = np.empty(0, np.int64)
        self._in_order = (self.cell[1:] > self.cell[:-1]).all()
        if not self._in_order:
            self.contested = np.flatnonzero((np.bincount(self.cell) > 1)[self.cell])
        self._off_tick_ms = off_tick_ms[self.contested]

    def place(self, values: Floats, cells: Floats, tally: Counter[str]) -> tuple[int, int] | None:
        """Write a column into `cells`. Returns two rows that disagree on a cell, if any do."""
        if self._in_order and len(values) == len(cells):
            cells[:] = values
            return None
        cells.fill(np.nan)
        cells[self.cell] = values
        if not len(self.contested):
            return None
        present = ~np.isnan(values[self.contested])
        rows = self.contested[present]
        wins = winners(self.cell[rows], self._off_tick_ms[present])
        cells[self.cell[rows[wins]]] = values[rows[wins]]
        losers = rows[~wins]
        overruled = losers[values[losers] != cells[self.cell[losers]]]
        tally.update(repeated=len(losers) - len(overruled), conflicting=len(overruled))
        if not len(overruled):
            return None
        winner = rows[wins & (self.cell[rows] == self.cell[overruled[0]])][0]
        return int(overruled[0]), int(winner)

    def standing_rows(self) -> Ints:
        """For each cell, the one row whose other columns are kept."""
        stands = np.ones(len(self.cell), np.bool_)
        stands[self.contested] = winners(self.cell[self.contested], self._off_tick_ms)
        return np.flatnonzero(stands)
