"""Which ticks some rows stand for, and which rows are worth working on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gapmend.engine.compiled import kernel
from gapmend.engine.recovery.auto.solver import LAGS
from gapmend.engine.recovery.edges import is_silent
from gapmend.models.arrays import Bools, Floats, Ints
from gapmend.models.times import DAY_MS

HARMONICS = 3
_STRETCH_ROWS = 256
_FEW_READINGS = 64


@dataclass(frozen=True)
class Timeline:
    """Rising ticks, in stretches of consecutive ones."""

    ticks: Ints
    step_ms: int

    def __len__(self) -> int:
        return len(self.ticks)

    def __getitem__(self, chosen: Ints | Bools | slice) -> "Timeline":
        return Timeline(self.ticks[chosen], self.step_ms)

    @cached_property
    def phase(self) -> Floats:
        """The share of the day that has passed."""
        return self.ticks * self.step_ms % DAY_MS / DAY_MS

    @cached_property
    def waves(self) -> Floats:
        """[row, wave]: a constant, then the cosine and sine of each daily harmonic."""
        waves = np.empty((len(self), 1 + 2 * HARMONICS))
        _write_waves(self.phase, waves)
        return waves

    @cached_property
    def depth(self) -> Ints:
        """How many rows of its own stretch lie before each row, counting up to `LAGS`."""
        depth = np.zeros(len(self), np.int64)
        for lag in range(1, LAGS + 1):
            depth[lag:] += self.ticks[lag:] - self.ticks[:-lag] == lag
        return depth

    @property
    def spans_days(self) -> bool:
        return len(self) * self.step_ms >= 2 * DAY_MS

    def learnable_waves(self) -> Floats:
        """Those of the waves that these rows are many and close enough to tell apart."""
        harmonics = max((DAY_MS // self.step_ms - 1) // 2, 0) if self.spans_days else 0
        return self.waves[:, : 1 + 2 * harmonics]

    def day_parts(self, count: int) -> Ints:
        return (self.phase * count).astype(np.int64)


@kernel
def _write_waves(phase: Floats, waves: Floats) -> None:
    for row in range(len(phase)):
        wave = turn = complex(np.cos(2 * np.pi * phase[row]), np.sin(2 * np.pi * phase[row]))
        waves[row, 0] = 1.0
        for harmonic in range(HARMONICS):
            waves[row, 1 + 2 * harmonic], waves[row, 2 + 2 * harmonic] = wave.real, wave.imag
            wave *= turn


def reach_ticks(step_ms: int) -> int:
    """How far into a silence of the whole network its last readings support an estimate."""
    return min(max(7 * DAY_MS // step_ms, 64), 1008)


def short_history_ticks(step_ms: int) -> int:
    """About one spell of weather: too little to tell how series stand to each other in others."""
    return min(max(6 * DAY_MS // step_ms, 144), 1008)


def rows_near_readings(values: Floats, reach: int) -> Bools:
    near = np.zeros(len(values), np.bool_)
    _mark_near(values, reach, near)
    return near


@kernel
def _mark_near(values: Floats, reach: int, near: Bools) -> None:
    marked = 0
    for row in range(len(values)):
        if not is_silent(values, row):
            for other in range(max(marked, row - reach), min(row + reach + 1, len(near))):
                near[other] = True
            marked = row + reach + 1


def training_rows(values: Floats, count: int, recent: int = 0) -> Ints:
    """About `count` rows in stretches: the last `recent` ones, and others spread over the rest."""
    rows = np.arange(len(values))
    if len(rows) > count:
        chosen = rows >= len(rows) - recent
        starts = np.linspace(
            0, len(rows) - recent - _STRETCH_ROWS, (count - recent) // _STRETCH_ROWS
        )
        chosen[starts.astype(np.int64)[:, None] + np.arange(_STRETCH_ROWS)] = True
        readings = (~np.isnan(values[chosen])).sum(axis=0)
        for column in np.flatnonzero(readings < _FEW_READINGS).tolist():
            for row in np.flatnonzero(~np.isnan(values[:, column]))[-1:].tolist():
                chosen[max(row + 1 - _STRETCH_ROWS, 0) : row + 1] = True
        rows = rows[chosen]
    # The depths of a silence teach nothing, and are the dearest rows to solve.
    return rows[rows_near_readings(values[rows], 8)]
