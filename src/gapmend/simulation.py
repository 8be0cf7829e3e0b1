"""A simulated alpine temperature network, for the demo, tests and benchmarks."""

import numpy as np
from numpy.random import Generator

from gapmend.engine.grid import Grid
from gapmend.engine.table import Table
from gapmend.models.arrays import Floats, Ints
from gapmend.models.times import DAY_MS, HOUR_MS, parse_time

_DEFAULT_END = "2025-01-01T00:00:00Z"
_YEAR_MS = 365.25 * DAY_MS
_LONGEST_OUTAGE_TICKS = 432
# Rows are made in blocks of this many cells, so that only the two results take up memory.
_BLOCK_CELLS = 250_000


def simulate(
    series: int,
    ticks: int,
    step_ms: int = 600_000,
    missing: float = 0.05,
    seed: int = 0,
    end_ms: int | None = None,
) -> tuple[Table, Table]:
    """True temperatures in °C, and the same with the share `missing` lost in outages.

    The last tick is at or just before `end_ms`. No outage touches the first or the last tick.
    """
    grid = Grid(step_ms)
    first_tick = (parse_time(_DEFAULT_END) if end_ms is None else end_ms) // step_ms - ticks + 1
    weather_rng, outage_rng = np.random.default_rng(seed).spawn(2)
    climate = _Climate(series, step_ms, weather_rng)
    truth = np.empty((ticks, series))
    block = max(_BLOCK_CELLS // max(series, 100), 1)
    for start in range(0, ticks, block):
        rows = np.arange(start, min(start + block, ticks))
        temperatures = climate.advance(grid.times_ms(first_tick + rows))
        np.round(temperatures, 1, out=truth[start : start + block])

    observed = truth.copy()
    flakiness = outage_rng.uniform(-0.5, 0.5, series)
    shares = missing + (flakiness - flakiness.mean()) * min(missing, 1 - missing)
    for column, share in enumerate(shares.tolist()):
        observed[_outage_rows(ticks, share, outage_rng), column] = np.nan
    names = climate.names()
    return Table(names, truth, grid, first_tick), Table(names, observed, grid, first_tick)


class _Drift:
    """Independent processes of unit variance that forget their past over `memory_ms`."""

    def __init__(self, count: int, memory_ms: float, step_ms: int, rng: Generator) -> None:
        self._rng = rng
        self._kept = np.exp(-step_ms / memory_ms)
        self._last = rng.standard_normal(count)

    def advance(self, ticks: int) -> Floats:
        rows = self._rng.standard_normal((ticks, len(self._last)))
        rows *= np.sqrt(1 - self._kept**2)
        rows[0] += self._kept * self._last
        # Each pass doubles the number of earlier rows that a row has taken in.
        lag = 1
        while lag < ticks and self._kept**lag > 1e-4:
            rows[lag:] += self._kept**lag * rows[:-lag]
            lag *= 2
        self._last = rows[-1].copy()
        return rows


class _Field:
    """Weather that drifts in time, and is shared by stations less than about `reach` apart."""

    def __init__(
        self, places: Floats, reach: float, memory_ms: float, step_ms: int, rng: Generator
    ) -> None:
        centres = rng.uniform(-0.1, 1.1, (round(4 / reach), 1, 3))
        weights = np.exp(-np.square(centres - places).sum(axis=2) / reach**2)
        self._weights = weights / np.linalg.norm(weights, axis=0)
        self._centres = _Drift(len(centres), memory_ms, step_ms, rng)

    def advance(self, ticks: int) -> Floats:
        felt: Floats = self._centres.advance(ticks) @ self._weights
        return felt


class _Climate:
    """Stations from valley floors to summits, and the weather over them."""

    def __init__(self, series: int, step_ms: int, rng: Generator) -> None:
        self._height = rng.beta(1.2, 2.2, series)
        self._altitude_m = np.round(300 + 3000 * self._height, -1)
        self._shelter = (1 - self._height) * rng.uniform(0.5, 1, series)
        self._mean = 12.5 - 0.0056 * self._altitude_m + rng.normal(0, 0.6, series)
        self._warmest_hour = rng.normal(14, 0.7, series)
        places = np.column_stack([rng.random((series, 2)), self._height])
        self._air_mass = _Field(places, 1.0, 5 * DAY_MS, step_ms, rng)
        self._clouds = _Field(places, 0.6, 2 * DAY_MS, step_ms, rng)
        self._regional = _Field(places, 0.3, 12 * HOUR_MS, step_ms, rng)
        self._local = _Drift(series, 1.5 * HOUR_MS, step_ms, rng)

    def names(self) -> list[str]:
        digits = max(len(str(len(self._altitude_m))), 2)
        return [f"S{i + 1:0{digits}}-{metres:.0f}m" for i, metres in enumerate(self._altitude_m)]

    def advance(self, time_ms: Ints) -> Floats:
        """The next rows of temperatures, [tick, series]."""
        ticks = len(time_ms)
        summer = -np.cos(2 * np.pi * (time_ms[:, None] - 18 * DAY_MS) / _YEAR_MS)
        hour, peak = 2 * np.pi * time_ms[:, None] / DAY_MS, 2 * np.pi * self._warmest_hour / 24
        afternoon = np.cos(hour) * np.cos(peak) + np.sin(hour) * np.sin(peak)
        clear = np.clip(0.55 + 0.3 * self._clouds.advance(ticks), 0.1, 1)
        # Clear skies widen the daily swing, and in winter let cold air pool in the valleys.
        sunshine = afternoon * (1.5 + 6 * self._shelter) * (1 + 0.3 * summer)
        inversion = 2.5 * self._shelter * (summer - 1)
        temperatures: Floats = (
            self._mean
            + summer * (9 - 3 * self._height)
            + clear * (sunshine + inversion)
            + 3.2 * self._air_mass.advance(ticks)
            + 1.1 * self._regional.advance(ticks)
            + (0.25 + 0.35 * self._shelter) * self._local.advance(ticks)
        )
        return temperatures


def _outage_rows(ticks: int, share: float, rng: Generator) -> Ints:
    """One series' missing rows, in blocks whose lengths are uniform on a log scale."""
    lost = min(round(share * ticks), ticks - 2)
    if lost <= 0:
        return np.empty(0, np.int64)
    longest = max(min(_LONGEST_OUTAGE_TICKS, lost), 2)
    ends = np.cumsum((longest ** rng.random(lost)).astype(np.int64))
    present = ticks - lost
    lengths = np.diff(ends[ends < lost][: present - 2], prepend=0, append=lost)
    present_before = np.sort(rng.choice(present - 1, len(lengths), replace=False)) + 1
    return np.repeat(present_before, lengths) + np.arange(lost)
