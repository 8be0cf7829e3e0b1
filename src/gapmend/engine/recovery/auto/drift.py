"""What the regression leaves unexplained, followed through time by a Kalman filter per series.

The residual is a sum of terms whose sizes wander, each at its own pace: a quick, a medium and a
slow offset, a daily wave, a share of the estimate, and the contrasts between the references.
So a gap inherits from its edges, from the same hour on nearby days, and from how the series has
lately stood to its references.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gapmend.engine.compiled import aligned, kernel
from gapmend.engine.recovery.auto import kalman
from gapmend.engine.recovery.auto.kalman import AVERAGES, FADING, FRESH, TERMS
from gapmend.engine.recovery.auto.lanes import (
    LANES,
    absolute,
    add_product,
    load,
    repeat,
    store,
    total,
)
from gapmend.engine.recovery.auto.regression import Regression
from gapmend.engine.recovery.auto.solver import LAGS
from gapmend.engine.recovery.auto.timeline import Timeline
from gapmend.models.arrays import Bools, Floats, Ints
from gapmend.models.times import HOUR_MS

# Each term's share of the residual's variance, and the hours in which it forgets.
_SHARES = np.array([0.35, 0.2, 0.22, 0.03, 0.03, 0.015, 0.015, 0.04, *[0.1] * LANES])
_HOURS = np.array([1.0, 12, 240, 240, 240, 240, 240, 240, *[100] * LANES])
_FIRST_COVARIANCE = np.diag(_SHARES)
_NOISE = 0.05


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
        """[series, row, term]"""
        memory = self._regression.memory
        kept = np.tile(np.exp(-self._step_hours / _HOURS), (len(memory), 1))
        kept[:, 0] = np.clip(1 - 0.9 * (1 - memory) / _SHARES[0], 0.1, 0.9995)
        kept[:, 1] = np.maximum(kept[:, 0], kept[:, 1])
        pace = aligned(np.zeros, (len(memory), FRESH + TERMS, TERMS))
        pace[:, kalman.KEPT], pace[:, kalman.VARIANCE] = kept, _SHARES
        pace[:, kalman.RENEWED] = _SHARES * (1 - kept**2)
        pace[:, kalman.SCALARS, 0] = _NOISE * np.maximum(1 - memory, 1e-4)
        pace[:, kalman.SCALARS, 1] = self._regression.spread
        pace[:, FADING:FRESH] = kept[:, :, None] * kept[:, None]
        pace[:, FRESH:] = pace[:, kalman.RENEWED, None] * np.eye(TERMS)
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
        slots = np.full((len(followed), len(timeline)), -1, np.int64)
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


def _blank_state(series_count: int) -> Floats:
    state = aligned(np.zeros, (series_count, TERMS + 2, TERMS))
    state[:, :TERMS] = _FIRST_COVARIANCE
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
    # The weights glide from one part of the day to the next: which two, and how far along.
    pairs, glide = np.empty((count, 2), np.int64), np.empty(count)
    # The first terms, with room for the unrest and the estimate. Two more rows mark those places.
    clock = np.zeros((count + 2, LANES))
    clock[count, 0] = clock[count + 1, LANES - 1] = 1.0
    for row in range(count):
        place = phase[row] * parts + parts - 0.5
        glide[row] = place - int(place)
        for side in range(2):
            pairs[row, side] = lead[row] * parts + (int(place) + side) % parts
        clock[row, 1] = clock[row, 2] = 1.0
        for k in range(4):
            clock[row, 3 + k] = waves[row, 1 + k]

    near, heard = np.empty((count + LAGS, width)), np.empty((count, LANES))
    terms, gains = np.empty((count, TERMS)), np.empty((count, TERMS))
    # For each row: the regression's estimate, the scaled surprise, and its size or else -1.
    notes = np.empty((count, 3))
    for turn, series in enumerate(followed):
        chosen = references[series]
        for start, rows in ((0, before), (LAGS, completed)):
            for row in range(len(rows)):
                for k in range(width):
                    near[start + row, k] = rows[row, np.uint64(chosen[k])]
        for row in range(count):
            for k in range(LANES):
                heard[row, k] = observed[row, np.uint64(chosen[k])] & (chosen[k] != series)
        _regress(
            near, heard, lead, pairs, glide, clock, weights[series], contrasts[series],
            state[turn, AVERAGES], terms,
        )  # fmt: skip
        kalman.filter_terms(
            completed, observed, series, terms, pace[series], state[turn], slots[turn],
            gains, notes, found,
        )  # fmt: skip
        if hindsight:
            kalman.smooth_terms(terms, gains, notes, pace[series], slots[turn], found)


@kernel
def _regress(
    near: Floats,
    heard: Floats,
    lead: Ints,
    pairs: Ints,
    glide: Floats,
    clock: Floats,
    weight: Floats,
    contrast: Floats,
    averages: Floats,
    terms: Floats,
) -> None:
    """Write one series' terms, from its references' anomalies `near`."""
    zero, count = repeat(0.0), len(terms)
    brief, brief_count, long, long_count, last = averages[4:9]
    for row in range(count):
        first, second = pairs[row, 0], pairs[row, 1]
        early, late = zero, zero
        for k in range(0, (LAGS + 1) * near.shape[1], LANES):
            inputs = load(near, row + lead[row], k)
            early = add_product(early, inputs, load(weight, first, k))
            late = add_product(late, inputs, load(weight, second, k))
        stays, moves = 1 - glide[row], glide[row]
        both = add_product(add_product(zero, early, repeat(stays)), late, repeat(moves))
        estimate = total(both) + weight[first, -1] * stays + weight[second, -1] * moves

        signs = zero
        for k in range(LANES):
            signs = add_product(signs, repeat(near[row + LAGS, k] - estimate), load(contrast, k, 0))
        step = add_product(load(near, row + LAGS, 0), repeat(-1.0), load(near, row + LAGS - 1, 0))
        change = absolute(add_product(step, repeat(1.0), repeat(last - estimate)))
        counts = load(heard, row, 0)
        moved, reporting, last = total(add_product(zero, change, counts)), total(counts), estimate
        brief, brief_count = 0.6 * brief + moved, 0.6 * brief_count + reporting
        long, long_count = 0.998 * long + moved, 0.998 * long_count + reporting
        unrest = (brief * (long_count + 1e-6) / (long + 1e-9) + 4) / (brief_count + 4)
        plain = add_product(load(clock, row, 0), repeat(unrest), load(clock, count, 0))
        store(terms, row, 0, add_product(plain, repeat(estimate), load(clock, count + 1, 0)))
        store(terms, row, LANES, signs)
    for k, average in enumerate((brief, brief_count, long, long_count, last)):
        averages[4 + k] = average
