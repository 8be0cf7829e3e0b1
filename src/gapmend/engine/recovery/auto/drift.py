"""What the regression leaves unexplained, followed through time by a Kalman filter per series.

The residual is a sum of terms whose sizes wander, each at its own pace: a quick, a medium and a
slow offset, a daily wave, a share of the estimate, and the contrasts between the references.
So a gap inherits from its edges, from the same hour on nearby days, and from how the series has
lately stood to its references.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gapmend.engine.compiled import kernel
from gapmend.engine.recovery.auto.lanes import LANES, add_product, load, repeat, store, total
from gapmend.engine.recovery.auto.regression import Regression
from gapmend.engine.recovery.auto.solver import LAGS
from gapmend.engine.recovery.auto.timeline import Timeline
from gapmend.models.arrays import Bools, Floats, Ints
from gapmend.models.times import HOUR_MS

ESTIMATE, UNREST = 0, 1
_TERMS = 2 * LANES
# Each term's share of the residual's variance, and the hours in which it forgets.
_SHARES = np.array([0.5, 0.15, 0.12, 0.03, 0.03, 0.015, 0.015, 0.03, *[0.1] * LANES])
_HOURS = np.array([1.0, 12, 240, 240, 240, 240, 240, 240, *[100] * LANES])
_FIRST_COVARIANCE = np.diag(_SHARES)
_NOISE = 0.05
# Sizes of recent surprises are averaged with these weights per tick: briefly, and at length.
_BRIEF, _LONG = 0.88, 0.995
# Below the covariance, a series' state has a row for the terms and one for running averages.
_MEAN, _AVERAGES = _TERMS, _TERMS + 1


@dataclass
class Memory:
    """Where the filters of all series stand."""

    rows: Floats  # the last `LAGS` rows, without gaps; none at first
    state: Floats  # [series, row, term]


class Drift:
    def __init__(self, regression: Regression, step_ms: int) -> None:
        self._regression = regression
        self._step_hours = min(max(step_ms / HOUR_MS, 1 / 12), 1)

    @cached_property
    def _pace(self) -> Floats:
        """[series, 3, term]: the share kept per tick, the variance, and then noise and spread."""
        memory = self._regression.memory
        pace = np.zeros((len(memory), 3, _TERMS))
        pace[:, 0], pace[:, 1] = np.exp(-self._step_hours / _HOURS), _SHARES
        pace[:, 0, 0] = np.clip(1 - 0.9 * (1 - memory) / _SHARES[0], 0.1, 0.9995)
        pace[:, 0, 1] = np.maximum(pace[:, 0, 0], pace[:, 0, 1])
        pace[:, 2, 0] = _NOISE * np.maximum(1 - memory, 1e-4)
        pace[:, 2, 1] = self._regression.spread
        return pace

    @cached_property
    def _weights(self) -> Floats:
        """[series, lead and day part, weight]"""
        weights = self._regression.weights.astype(np.float64, order="C")
        return weights.reshape(len(weights), -1, weights.shape[-1])

    @cached_property
    def _contrasts(self) -> Floats:
        return self._regression.contrasts.astype(np.float64, order="C")

    def blank_memory(self) -> Memory:
        return Memory(np.zeros((0, len(self._pace))), _blank_state(len(self._pace)))

    def follow(
        self,
        completed: Floats,
        observed: Bools,
        timeline: Timeline,
        rows: Ints,
        series: Ints,
        memory: Memory | None,
    ) -> Floats:
        """[cell, column]: its estimate, its references' unrest, and the sums for `surprises`.

        `completed` holds anomalies without gaps. With a `memory`, every series goes on from it
        and only the past is used; without, the series that are asked for look both ways.
        """
        hindsight = memory is None
        followed = np.unique(series) if hindsight else np.arange(completed.shape[1])
        slots = np.full((len(followed), len(timeline)), -1, np.int32)
        slots[np.searchsorted(followed, series), rows] = np.arange(len(rows))
        lead = np.zeros(len(timeline), np.int64)
        lead[:-1] = hindsight & (timeline.depth[1:] > 0)
        memory = memory or Memory(completed[:0], _blank_state(len(followed)))
        before = memory.rows if len(memory.rows) else completed[[0] * LAGS]
        memory.rows = np.concatenate([before, completed[-LAGS:]])[-LAGS:]
        found = np.empty((len(rows), 6))
        _follow(
            before,
            completed,
            observed,
            timeline.phase,
            timeline.waves,
            lead,
            self._regression.references,
            self._weights,
            self._contrasts,
            self._pace,
            followed,
            slots,
            hindsight,
            memory.state,
            found,
        )
        return found


@kernel
def surprises(found: Floats, cell: int) -> tuple[float, float]:
    """How large the series' surprises have been around a cell: briefly, and at length."""
    long = (found[cell, 4] + 0.7 * 5) / (found[cell, 5] + 5)
    return (found[cell, 2] + long) / (found[cell, 3] + 1), long


def _blank_state(series_count: int) -> Floats:
    state = np.zeros((series_count, _TERMS + 2, _TERMS))
    state[:, :_TERMS] = _FIRST_COVARIANCE
    return state


@kernel
def _follow(
    before: Floats,
    completed: Floats,
    observed: Bools,
    phase: Floats,
    waves: Floats,
    lead: Ints,
    references: Ints,
    weights: Floats,
    contrasts: Floats,
    pace: Floats,
    followed: Ints,
    slots: Ints,
    hindsight: bool,
    state: Floats,
    found: Floats,
) -> None:
    count, width, parts = len(phase), references.shape[1], weights.shape[1] // 2
    near = np.empty((count + LAGS, width))
    terms, gains = np.empty((count, _TERMS)), np.empty((count, _TERMS))
    # For each row: the regression's estimate, the scaled surprise, and its size or else -1.
    notes = np.empty((count, 3))
    fading = np.empty((_TERMS, _TERMS))
    zero = repeat(0.0)
    for turn, series in enumerate(followed):
        own, weight, contrast = state[turn], weights[series], contrasts[series]
        kept, shares = pace[series, 0], pace[series, 1]
        noise, spread = pace[series, 2, 0], pace[series, 2, 1]
        chosen, averages = references[series], own[_AVERAGES]
        for a in range(_TERMS):
            for b in range(_TERMS):
                fading[a, b] = kept[a] * kept[b]
        for start, rows in ((0, before), (LAGS, completed)):
            for row in range(len(rows)):
                for k in range(width):
                    near[start + row, k] = rows[row, np.uint64(chosen[k])]

        for row in range(count):
            # The weights glide from one part of the day to the next.
            place = phase[row] * parts + parts - 0.5
            part = int(place)
            first, second = lead[row] * parts + part % parts, lead[row] * parts + (part + 1) % parts
            early, late = zero, zero
            for k in range(0, (LAGS + 1) * width, LANES):
                inputs = load(near, row + lead[row], k)
                early = add_product(early, inputs, load(weight, first, k))
                late = add_product(late, inputs, load(weight, second, k))
            estimate = (total(early) + weight[first, -1]) * (1 + part - place)
            estimate += (total(late) + weight[second, -1]) * (place - part)

            signs, unrest, heard = zero, 0.0, 0.0
            for k in range(LANES):
                departure = near[row + LAGS, k] - estimate
                signs = add_product(signs, repeat(departure), load(contrast, k, 0))
                counts = observed[row, np.uint64(chosen[k])] & (chosen[k] != series)
                change = departure - near[row + LAGS - 1, k] + averages[8]
                unrest, heard = unrest + counts * abs(change), heard + counts
            averages[8] = estimate
            averages[4], averages[5] = 0.6 * averages[4] + unrest, 0.6 * averages[5] + heard
            averages[6], averages[7] = 0.998 * averages[6] + unrest, 0.998 * averages[7] + heard
            usual = (averages[6] + 1e-9) / (averages[7] + 1e-6)
            unrest = (averages[4] / usual + 4) / (averages[5] + 4)
            terms[row, 0], terms[row, 1], terms[row, 2], terms[row, 7] = unrest, 1.0, 1.0, estimate
            for k in range(4):
                terms[row, 3 + k] = waves[row, 1 + k]
            store(terms, row, LANES, signs)

            both = add_product(zero, load(terms, row, 0), load(own, _MEAN, 0))
            expected = total(add_product(both, signs, load(own, _MEAN, LANES)))
            slot = slots[turn, row]
            if slot >= 0:
                found[slot, ESTIMATE], found[slot, UNREST] = estimate + spread * expected, unrest
                for k in range(4):
                    found[slot, 2 + k] = averages[k]

            low, high, inverse, surprise, size = zero, zero, 0.0, 0.0, -1.0
            if observed[row, series]:
                for k in range(_TERMS):
                    low = add_product(low, repeat(terms[row, k]), load(own, k, 0))
                    high = add_product(high, repeat(terms[row, k]), load(own, k, LANES))
                both = add_product(add_product(zero, low, load(terms, row, 0)), high, signs)
                inverse = 1 / (total(both) + noise * unrest**2)
                surprise = (completed[row, series] - estimate) / spread - expected
                size = abs(surprise) * np.sqrt(inverse)
            _average(averages, size)
            notes[row, 0], notes[row, 1], notes[row, 2] = estimate, surprise * inverse, size
            store(gains, row, 0, add_product(zero, low, repeat(inverse)))
            store(gains, row, LANES, add_product(zero, high, repeat(inverse)))
            for k in range(_TERMS):
                own[_MEAN, k] = (own[_MEAN, k] + gains[row, k] * surprise) * kept[k]
                gain = repeat(-gains[row, k])
                for column, pull in ((0, low), (LANES, high)):
                    updated = add_product(load(own, k, column), gain, pull)
                    store(own, k, column, add_product(zero, updated, load(fading, k, column)))
            for k in range(_TERMS):
                own[k, k] += shares[k] * (1 - fading[k, k])

        if hindsight:
            _look_back(terms, gains, notes, kept, shares, spread, slots[turn], found)


@kernel
def _average(averages: Floats, size: float) -> None:
    counts = size >= 0
    averages[0], averages[1] = _BRIEF * averages[0] + counts * size, _BRIEF * averages[1] + counts
    averages[2], averages[3] = _LONG * averages[2] + counts * size, _LONG * averages[3] + counts


@kernel
def _look_back(
    terms: Floats,
    gains: Floats,
    notes: Floats,
    kept: Floats,
    shares: Floats,
    spread: float,
    slots: Ints,
    found: Floats,
) -> None:
    """Durbin and Koopman's fast state smoother. It writes its pulls over the gains."""
    running, averages = np.zeros(_TERMS), np.zeros(4)
    for row in range(len(terms) - 1, -1, -1):
        shock = notes[row, 1]
        for k in range(_TERMS):
            running[k] *= kept[k]
            shock -= gains[row, k] * running[k]
        for k in range(_TERMS):
            running[k] += terms[row, k] * shock
            gains[row, k] = running[k]
        if slots[row] >= 0:
            for k in range(4):
                found[slots[row], 2 + k] += averages[k]
        _average(averages, notes[row, 2])
    for k in range(_TERMS):
        running[k] *= shares[k]
    for row in range(len(terms)):
        for k in range(_TERMS if row else 0):
            running[k] = kept[k] * running[k] + shares[k] * (1 - kept[k] ** 2) * gains[row, k]
        if slots[row] >= 0:
            residual = 0.0
            for k in range(_TERMS):
                residual += terms[row, k] * running[k]
            found[slots[row], ESTIMATE] = notes[row, 0] + spread * residual
