"""Turn guesses into estimates with 90% intervals, by how guesses fared on hidden readings."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gapmend.engine.recovery.auto.kinds import Coding
from gapmend.engine.recovery.auto.model import DEVIATION, GUESS_WIDTH, SIGNS, UNEXPLAINED, VALUE
from gapmend.engine.recovery.auto.solver import Singles
from gapmend.models.arrays import Bools, Floats

# A little over 90%, as real gaps are longer and come at worse times than hidden ones.
_COVERAGE = 0.904
_TRIALS = 5000
# Older rehearsals are forgotten, so a small network's state stops growing early too.
_REHEARSALS = 5
_ROWS_PER_SILENCE = 800
_RAIN_TRIALS = 30_000
# Until trials say otherwise, an interval is this many deviations to either side, times each of
# the guess's signs to these powers. That belief weighs as much as so many trials.
_PRIOR_WIDTH = 1.8
_PRIOR_SLOPES = np.array([0, 0.3, 0.3, 0.3, 0.2, 0.6, 0, 0])
_LEAST_SLOPES = np.array([-0.5, 0, 0, 0, 0, 0, -0.6, -0.6])
_PRIOR_TRIALS = 30
# A short history has room only for short trials, which flatter the depths of a gap. Intervals
# there are wider by this share at first, and by half of it after `short_history_ticks`.
_WIDENING = 0.7


def hide_blocks(values: Floats, seed: int) -> Bools:
    """Readings to rehearse on: blocks of all lengths, silences, and the table's outages, moved."""
    count, width = values.shape
    rng, missing = np.random.default_rng(seed), np.isnan(values)
    longest = min(max(count // 8, 2), 300)
    # As many cells in short blocks as in long ones: the chance of a length falls as its square.
    block_count = round(0.06 * values.size / np.log(longest + 1))
    lengths = (1 / rng.uniform(1 / (longest + 1), 1, block_count)).astype(np.int64)
    starts, series = rng.integers(count, size=block_count), rng.integers(width, size=block_count)
    edges = np.zeros((count + longest + 1, width), np.int16)
    np.add.at(edges, (starts, series), 1)
    np.add.at(edges, (starts + lengths, series), -1)
    hidden = edges[:count].cumsum(axis=0, dtype=np.int16) > 0
    share = missing.mean(axis=1)
    outage = share > (1 + np.median(share)) / 2
    if outage.mean() < 0.1:
        outage &= np.arange(count) % 1000 < 250
        hidden |= np.roll(missing & outage[:, None], rng.integers(count), axis=0)
    for start in rng.integers(count, size=rng.poisson(count / _ROWS_PER_SILENCE)).tolist():
        hidden[start : start + rng.integers(1, 5)] = True
    hidden &= ~missing
    # A series that has few readings needs them all.
    hidden[:, (~missing).sum(axis=0) < np.maximum(24, 2 * hidden.sum(axis=0))] = False
    return hidden


@dataclass(frozen=True)
class Calibration:
    # [trial, column]: the logarithm of the error in deviations, and then the guess's signs.
    trials: Singles = field(default_factory=lambda: np.zeros((0, GUESS_WIDTH - 1), np.float32))
    # [trial, 2], for precipitation only: the square roots of the guess and of the truth.
    amounts: Singles = field(default_factory=lambda: np.zeros((0, 2), np.float32))

    def extended(self, guesses: Floats, truth: Floats, coding: Coding, rain: bool) -> "Calibration":
        errors = coding.errors(guesses, truth) / guesses[:, DEVIATION]
        trials = np.column_stack([np.log(errors.clip(1e-3, 1e3)), guesses[:, SIGNS]])
        amounts = np.column_stack([guesses[:, VALUE], coding.encode(truth)]).clip(0, 1e30)
        return Calibration(
            _pool(self.trials, trials, _TRIALS),
            _pool(self.amounts, amounts, _RAIN_TRIALS) if rain else self.amounts,
        )

    def estimate(
        self, guesses: Floats, coding: Coding, rain: bool, history: Floats | float
    ) -> tuple[Floats, Floats, Floats]:
        """The value, and the lower and upper edge. `history` is in units of a short one."""
        width, slopes = self._width
        exponent = np.zeros(len(guesses))
        for sign, slope in zip(guesses[:, SIGNS].T, slopes, strict=True):
            exponent += slope * sign
        half = guesses[:, DEVIATION] * np.exp(width + exponent)
        depth = np.exp(2 * np.minimum(guesses[:, UNEXPLAINED], 0))
        half *= 1 + depth * _WIDENING / (1 + history**2)
        half = np.minimum(half, 179.9) if coding == Coding.ANGLE else half
        centre = guesses[:, VALUE].copy()
        value, lower, upper = (coding.decode(x) for x in (centre, centre - half, centre + half))
        if rain:
            driest, linear, square = self._rain
            value = np.where(centre > driest, centre * (linear + square * centre), 0)
        return value, np.minimum(lower, value), np.maximum(upper, value)

    @cached_property
    def _width(self) -> tuple[float, Floats]:
        """The logarithm of the half width, as a constant and a slope for each sign."""
        if not len(self.trials):
            return float(np.log(_PRIOR_WIDTH)), _PRIOR_SLOPES
        trials = self.trials.astype(np.float64)
        errors, signs = trials[:, 0], trials[:, 1:]
        centred, slopes = signs - signs.mean(axis=0), _PRIOR_SLOPES
        products = centred.T @ centred + _PRIOR_TRIALS * np.eye(len(slopes))
        # Quantile regression, by scoring steps that take the errors' density there as known.
        for _ in range(12):
            scores = errors - signs @ slopes
            outside = (scores > np.quantile(scores, _COVERAGE)) - (1 - _COVERAGE)
            pull = centred.T @ outside / 0.35 - _PRIOR_TRIALS * (slopes - _PRIOR_SLOPES)
            slopes = np.maximum(slopes + np.linalg.solve(products, pull), _LEAST_SLOPES)
        trust = len(errors) / (len(errors) + _PRIOR_TRIALS)
        found = np.quantile(errors - signs @ slopes, _COVERAGE)
        return float(trust * found + (1 - trust) * np.log(_PRIOR_WIDTH)), slopes

    @cached_property
    def _rain(self) -> tuple[float, float, float]:
        """The guess up to which it is dry, and amounts as a quadratic in the guess above it.

        The first keeps the number of wet ticks right, and the second their total.
        """
        guess, truth = self.amounts.astype(np.float64).T
        wet_count = np.count_nonzero(truth)
        if wet_count < 20 or np.count_nonzero(guess) < 20:
            return 0.25 * float(np.mean(truth[truth > 0])) if wet_count else 0.0, 0.0, 1.0
        driest = float(np.quantile(guess, 1 - wet_count / len(truth)))
        wet, amounts = guess >= driest, truth**2
        shapes = np.array([guess[wet], guess[wet] ** 2])
        factors = amounts.sum() / shapes.sum(axis=1)
        linear, square = shapes * factors[:, None]
        apart = square - linear
        share = np.clip((amounts[wet] - linear) @ apart / (apart @ apart + 1e-300), 0, 1)
        return driest, float((1 - share) * factors[0]), float(share * factors[1])


def _pool(old: Singles, new: Floats, size: int) -> Singles:
    """The latest trials. One rehearsal replaces at most a third of them, so seasons mix."""
    size = min(size, max(_REHEARSALS * len(new), size // 5))
    room = max(size - len(old), size // 3)
    if len(new) > room:
        new = new[np.linspace(0, len(new) - 1, room).astype(np.int64)]
    return np.concatenate([old, new.astype(np.float32)])[-size:]
