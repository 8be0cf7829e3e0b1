"""Simulated networks with known truth, and ways to run a method over them."""

from dataclasses import dataclass

import numpy as np

from gapmend.engine.filling import fill_table
from gapmend.engine.grid import Grid
from gapmend.engine.recovery.method import Estimates, Frame
from gapmend.engine.recovery.recovery import Recovery
from gapmend.engine.similarity.pairs import measure_window
from gapmend.engine.table import Table
from gapmend.models.settings import network_settings
from gapmend.models.times import HOUR_MS

FIRST_TICK = 480_000  # a midnight, at hourly steps


def drift(random, ticks, columns, memory):
    """Noise of unit variance that forgets its past over about `memory` ticks."""
    keep = np.exp(-1 / memory)
    noise = random.normal(size=(ticks, columns))
    for row in range(1, ticks):
        noise[row] = keep * noise[row - 1] + np.sqrt(1 - keep * keep) * noise[row]
    return noise


def temperatures(ticks=1000, series=6, seed=0):
    random = np.random.default_rng(seed)
    day = 4 * np.sin(2 * np.pi * np.arange(ticks) / 24)[:, None]
    shared = (day + 3 * drift(random, ticks, 1, 100)) * random.uniform(0.8, 1.2, series)
    local = 0.6 * drift(random, ticks, series, 12)
    return (15 + random.normal(0, 2, series) + shared + local).round(2)


def humidities(ticks=1000, series=6):
    return np.minimum(88 + 2.5 * (15 - temperatures(ticks, series)), 100).round(1)


def radiation(ticks=1000, series=6):
    random = np.random.default_rng(0)
    sun = np.maximum(np.sin(2 * np.pi * (np.arange(ticks) - 6) / 24), 0)[:, None]
    clear = 0.6 + 0.2 * drift(random, ticks, 1, 10) + 0.08 * drift(random, ticks, series, 3)
    return (900 * sun * clear.clip(0.05, 1)).round()


def rain(ticks=3000, series=6):
    random = np.random.default_rng(0)
    lift = drift(random, ticks, 1, 4) + 0.3 * drift(random, ticks, series, 2)
    return (4 * np.maximum(lift - 1, 0) ** 1.5).round(1)


def directions(ticks=1000, series=6):
    """Winds that swing about north."""
    random = np.random.default_rng(0)
    return (50 * drift(random, ticks, 1, 20) + 10 * drift(random, ticks, series, 3)).round() % 360


def with_gaps(truth, seed=1, share=0.1, longest=40):
    random = np.random.default_rng(seed)
    observed = truth.copy()
    while np.isnan(observed).mean() < share:
        start, length = random.integers(30, len(truth) - longest), longest ** random.random()
        observed[start : start + int(length), random.integers(truth.shape[1])] = np.nan
    return observed


def hide(values, rows, series=0):
    values = np.array(values, np.float64)
    values[rows, series] = np.nan
    return values


def as_table(values, step_ms=HOUR_MS):
    values = np.asarray(values, np.float64).reshape(len(values), -1)
    return Table([f"s{i}" for i in range(values.shape[1])], values, Grid(step_ms), FIRST_TICK)


@dataclass
class Result:
    """The estimates laid out like the table, with NaN wherever there is none."""

    value: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    withheld: np.ndarray
    references: np.ndarray
    warnings: list

    @classmethod
    def of(cls, shape, rows, series, estimates, warnings=()):
        whole = Estimates.empty(shape[0] * shape[1], 0)
        whole[rows * shape[1] + series] = estimates
        flat = (whole.value, whole.lower, whole.upper, whole.withheld)
        references = whole.references.reshape(*shape, -1)
        return cls(*(column.reshape(shape) for column in flat), references, list(warnings))

    @property
    def width(self):
        return self.upper - self.lower

    def rmse(self, truth):
        return np.sqrt(np.nanmean((self.value - truth) ** 2))

    def coverage(self, truth):
        return ((self.lower <= truth) & (truth <= self.upper))[~np.isnan(self.value)].mean()

    def assert_same(self, other, rows=slice(None)):
        for name in ("value", "lower", "upper", "withheld", "references"):
            np.testing.assert_array_equal(getattr(self, name)[rows], getattr(other, name)[rows])


def fill(values, live=False, step_ms=HOUR_MS, **settings):
    table = as_table(values, step_ms)
    filled = fill_table(table, network_settings(settings), live)
    found = filled.rows, filled.series, filled.estimates, filled.warnings
    return Result.of(table.values.shape, *found)


class Stream:
    """Calls a `Recovery` as the engine does, in groups of rows that the test chooses."""

    def __init__(self, observed, **settings):
        self.settings = network_settings(settings)
        self.observed, self.trusted = observed.copy(), np.full_like(observed, np.nan)
        self.recovery = Recovery(self.settings, HOUR_MS, observed.shape[1])
        self.closed, self._found = 0, []
        self._lesson = self.recovery.next_lesson(FIRST_TICK - 1)

    @property
    def frame(self):
        return Frame(self.trusted[: self.closed], FIRST_TICK, HOUR_MS)

    def run(self, stop=None, group=144, restart=False):
        stop = stop or len(self.observed)
        while self.closed < stop:
            first = self.closed
            self.closed = min(first + group, stop, self._lesson - FIRST_TICK + 1)
            observed = self.observed[: self.closed]
            self.recovery.screen(self.frame, observed, first, self.closed)
            rows, series = map(np.array, np.nonzero(np.isnan(observed[first:])))
            estimates = self.recovery.live(self.frame, first, rows + first, series)
            self._found.append((rows + first, series, estimates))
            if FIRST_TICK + self.closed - 1 == self._lesson:
                self.recovery.rescreen(self.frame, observed)
                self.recovery.learn(self.frame, self._rank)
                self._lesson = self.recovery.next_lesson(self._lesson)
            if restart:
                state = {name: np.array(array) for name, array in self.recovery.save().items()}
                self.recovery = Recovery(self.settings, HOUR_MS, observed.shape[1])
                self.recovery.load(state)
        return self

    def reindex(self, old):
        old = np.array(old)
        self.recovery.reindex(old)
        self.observed, self.trusted = (
            np.where(old < 0, np.nan, values.take(old, axis=1))
            for values in (self.observed, self.trusted)
        )
        self._found = []
        self._lesson = self.recovery.next_lesson(FIRST_TICK + self.closed - 1)

    def _rank(self):
        circular = self.settings.kind == "direction"
        return measure_window(self.observed[: self.closed], None, circular, None)

    @property
    def result(self):
        rows, series, parts = zip(*self._found, strict=True)
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        estimates = Estimates(*map(np.concatenate, columns))
        return Result.of(self.observed.shape, *map(np.concatenate, (rows, series)), estimates)
