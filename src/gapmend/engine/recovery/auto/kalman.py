"""The Kalman filter and smoother of one series' drifting terms."""

import numpy as np

from gapmend.engine.compiled import Whole, kernel
from gapmend.engine.recovery.auto.lanes import LANES, add_product, load, repeat, store, total
from gapmend.models.arrays import Bools, Floats, Ints

# The first columns of what is found for a cell. Four sums of surprises follow.
ESTIMATE, UNREST = 0, 1
TERMS = 2 * LANES
# Sizes of recent surprises are averaged with these weights per tick: briefly, and at length.
_BRIEF, _LONG = 0.88, 0.995
# Below the covariance, a series' state has a row for the terms and one for running averages.
_MEAN, AVERAGES = TERMS, TERMS + 1
# The rows of a series' pace: the share of each term kept per tick, its variance, the variance that
# a tick adds, and the noise and spread. Then the first and third again, for the covariance.
KEPT, VARIANCE, RENEWED, SCALARS, FADING, FRESH = 0, 1, 2, 3, 4, 4 + TERMS


@kernel
def filter_terms(
    completed: Floats,
    observed: Bools,
    series: int,
    terms: Floats,
    pace: Floats,
    own: Floats,
    slots: Ints,
    gains: Floats,
    notes: Floats,
    found: Floats,
) -> None:
    """Whole vectors are stored, or the next loads would stall."""
    zero, noise, spread = repeat(0.0), pace[SCALARS, 0], pace[SCALARS, 1]
    for row in range(len(terms)):
        unrest, estimate = terms[row, 0], terms[row, LANES - 1]
        plain, signs = load(terms, row, 0), load(terms, row, LANES)
        both = add_product(zero, plain, load(own, _MEAN, 0))
        expected = total(add_product(both, signs, load(own, _MEAN, LANES)))
        slot = slots[row]
        if slot >= 0:
            found[slot, ESTIMATE], found[slot, UNREST] = estimate + spread * expected, unrest
            for k in range(4):
                found[slot, 2 + k] = own[AVERAGES, k]

        low, high, inverse, surprise, size = zero, zero, 0.0, 0.0, -1.0
        if observed[row, series]:
            for k in range(TERMS):
                low = add_product(low, repeat(terms[row, k]), load(own, k, 0))
                high = add_product(high, repeat(terms[row, k]), load(own, k, LANES))
            both = add_product(add_product(zero, low, plain), high, signs)
            inverse = 1 / (total(both) + noise * unrest**2)
            surprise = (completed[row, series] - estimate) / spread - expected
            size = abs(surprise) * np.sqrt(inverse)
        _average(own, AVERAGES, size)
        notes[row, 0], notes[row, 1], notes[row, 2] = estimate, surprise * inverse, size
        for column, pull in ((0, low), (LANES, high)):
            gain = add_product(zero, pull, repeat(inverse))
            store(gains, row, column, gain)
            mean = add_product(load(own, _MEAN, column), gain, repeat(surprise))
            store(own, _MEAN, column, add_product(zero, mean, load(pace, KEPT, column)))
        for k in range(TERMS):
            gain = repeat(-gains[row, k])
            for column, pull in ((0, low), (LANES, high)):
                updated = add_product(load(own, k, column), gain, pull)
                fading, fresh = load(pace, FADING + k, column), load(pace, FRESH + k, column)
                store(own, k, column, add_product(fresh, updated, fading))


@kernel
def _average(sums: Floats, row: Whole, size: float) -> None:
    counts = size >= 0
    for k, kept in ((0, _BRIEF), (2, _LONG)):
        sums[row, k] = kept * sums[row, k] + counts * size
        sums[row, k + 1] = kept * sums[row, k + 1] + counts


@kernel
def smooth_terms(
    terms: Floats, gains: Floats, notes: Floats, pace: Floats, slots: Ints, found: Floats
) -> None:
    """Durbin and Koopman's fast state smoother. It writes its pulls over the gains."""
    zero, averages = repeat(0.0), np.zeros((1, 4))
    kept_low, kept_high = load(pace, KEPT, 0), load(pace, KEPT, LANES)
    low, high = zero, zero
    for row in range(len(terms) - 1, -1, -1):
        low, high = add_product(zero, low, kept_low), add_product(zero, high, kept_high)
        both = add_product(
            add_product(zero, low, load(gains, row, 0)), high, load(gains, row, LANES)
        )
        shock = repeat(notes[row, 1] - total(both))
        low = add_product(low, shock, load(terms, row, 0))
        high = add_product(high, shock, load(terms, row, LANES))
        store(gains, row, 0, low)
        store(gains, row, LANES, high)
        if slots[row] >= 0:
            for k in range(4):
                found[slots[row], 2 + k] += averages[0, k]
        _average(averages, np.int64(0), notes[row, 2])
    low, high = zero, zero
    for row in range(len(terms)):
        variance = RENEWED if row else VARIANCE
        low, high = add_product(zero, low, kept_low), add_product(zero, high, kept_high)
        low = add_product(low, load(pace, variance, 0), load(gains, row, 0))
        high = add_product(high, load(pace, variance, LANES), load(gains, row, LANES))
        if slots[row] >= 0:
            both = add_product(zero, low, load(terms, row, 0))
            residual = total(add_product(both, high, load(terms, row, LANES)))
            found[slots[row], ESTIMATE] = notes[row, 0] + pace[SCALARS, 1] * residual


@kernel
def surprises(found: Floats, cell: int) -> tuple[float, float]:
    """How large the series' surprises have been around a cell: briefly, and at length."""
    long = (found[cell, 4] + 0.7 * 5) / (found[cell, 5] + 5)
    return (found[cell, 2] + long) / (found[cell, 3] + 1), long
