"""The time grid: which step a network keeps, and which reading stands for a tick."""

from dataclasses import dataclass
from math import gcd

import numpy as np

from gapmend.models.arrays import Bools, Ints
from gapmend.models.times import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS

_USUAL_STEPS_MS = np.array(
    [10, 20, 50, 100, 200, 250, 500]
    + [n * SECOND_MS for n in (1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30)]
    + [n * MINUTE_MS for n in (1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30)]
    + [n * HOUR_MS for n in (1, 2, 3, 4, 6, 8, 12)]
    + [DAY_MS, 7 * DAY_MS]
)
# Stamps of one series that suffice to tell its spacing; more would only cost time.
_SAMPLE = 2000


@dataclass(frozen=True)
class Grid:
    """Tick `k` is at `k * step_ms + phase_ms`."""

    step_ms: int
    phase_ms: int = 0

    def ticks(self, time_ms: Ints) -> Ints:
        """The nearest tick to each stamp."""
        return (time_ms + (self.step_ms // 2 - self.phase_ms)) // self.step_ms

    def tick(self, time_ms: int) -> int:
        return (time_ms + self.step_ms // 2 - self.phase_ms) // self.step_ms

    def times_ms(self, ticks: Ints) -> Ints:
        return ticks * self.step_ms + self.phase_ms

    def time_ms(self, tick: int) -> int:
        return tick * self.step_ms + self.phase_ms

    def end_ms(self, tick: int) -> int:
        """The first stamp that belongs to the next tick."""
        return self.time_ms(tick + 1) - self.step_ms // 2


def infer_grid(series: Ints, time_ms: Ints, step_ms: int | None = None) -> Grid | None:
    """The grid that these stamps keep, or None if no series has two of them.

    The step is the largest that divides the spacing of every series that keeps a regular one.
    """
    if step_ms is None:
        order = np.argsort(series, kind="stable")
        cuts = np.flatnonzero(np.diff(series[order])) + 1
        found = [spacing(stamps[:_SAMPLE]) for stamps in np.split(time_ms[order], cuts)]
        spacings = [entry for entry in found if entry is not None]
        if not spacings:
            return None
        regular = [ms for ms, is_regular in spacings if is_regular]
        step_ms = common_step(regular) if regular else min(ms for ms, _ in spacings)
    return Grid(step_ms, _phase_ms(time_ms, step_ms))


def spacing(stamps_ms: Ints) -> tuple[int, bool] | None:
    """One series' usual time between readings, and whether it keeps to it."""
    intervals = np.diff(np.unique(stamps_ms))
    if not len(intervals):
        return None
    nearest = _USUAL_STEPS_MS[np.abs(np.log(intervals[:, None] / _USUAL_STEPS_MS)).argmin(axis=1)]
    tidy = np.where(np.abs(intervals / nearest - 1) <= 0.08, nearest, intervals)
    lengths, counts = np.unique(tidy, return_counts=True)
    # Gaps only lengthen intervals, so a shorter one that is common and divides the rest wins.
    usual = int(lengths[counts.argmax()])
    for length, count in zip(lengths.tolist(), counts.tolist(), strict=True):
        if usual % length == 0 and count >= counts.max() / 3 and (count > 1 or len(tidy) < 4):
            usual = length
            break
    if counts.max() < len(tidy) / 4:
        typical = np.quantile(intervals, 0.4)
        usual = int(_USUAL_STEPS_MS[np.abs(np.log(typical / _USUAL_STEPS_MS)).argmin()])
    off_beat = np.abs(intervals / usual - np.maximum(np.rint(intervals / usual), 1))
    return usual, bool(len(tidy) >= 3 and (off_beat <= 0.1).mean() >= 0.8)


def is_usual_step(step_ms: int) -> bool:
    return step_ms in _USUAL_STEPS_MS


def common_step(spacings_ms: list[int]) -> int:
    """Their common divisor, unless an odd spacing would make the grid needlessly fine."""
    step_ms = finest_ms = min(spacings_ms)
    for spacing_ms in sorted(set(spacings_ms)):
        if gcd(step_ms, spacing_ms) * 3 >= finest_ms:
            step_ms = gcd(step_ms, spacing_ms)
    return step_ms


def _phase_ms(time_ms: Ints, step_ms: int) -> int:
    """Zero, unless most stamps agree on another offset, as daily values at 06:00 do."""
    offsets = time_ms[:: max(len(time_ms) // _SAMPLE, 1)] % step_ms
    if not len(offsets):
        return 0
    distinct, counts = np.unique(offsets, return_counts=True)
    commonest = int(distinct[counts.argmax()])
    if commonest % (5 * MINUTE_MS) == 0 and counts.max() > len(offsets) / 2:
        return commonest
    # A logger that always stamps a quarter past keeps its stamps; one a little late does not.
    if counts.max() > 0.9 * len(offsets) and 0.1 < commonest / step_ms < 0.9:
        return commonest
    centre = np.exp(2j * np.pi * offsets / step_ms).mean()
    turns = float(np.angle(centre)) / (2 * np.pi)
    if abs(centre) < 0.7 or abs(turns) <= 0.35:
        return 0
    if counts.max() > len(offsets) / 2:
        return commonest
    unit_ms = max(step_ms // 60, 1)
    return round(turns * step_ms / unit_ms) * unit_ms % step_ms


def precedence(off_tick_ms: Ints) -> Ints:
    """Of two readings for one tick the lower number wins: the nearer stamp, then the later."""
    rank: Ints = 2 * np.abs(off_tick_ms) + (off_tick_ms < 0)
    return rank


def winners(cell: Ints, off_tick_ms: Ints) -> Bools:
    """Mark the one reading that stands for each cell. Between equals, the later one wins."""
    order = np.lexsort((-precedence(off_tick_ms), cell))
    wins = np.zeros(len(cell), np.bool_)
    wins[order[np.flatnonzero(np.diff(cell[order], append=np.iinfo(np.int64).min))]] = True
    return wins
