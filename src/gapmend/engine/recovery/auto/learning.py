"""Fit a model to rows with gaps, by expectation and maximisation."""

from dataclasses import dataclass, replace

import numpy as np

from gapmend.engine.recovery.auto.dynamics import Dynamics
from gapmend.engine.recovery.auto.model import Model, Scale
from gapmend.engine.recovery.auto.moments import SPAN, Moments, lagged, persistence
from gapmend.engine.recovery.auto.regression import Regression
from gapmend.engine.recovery.auto.solver import LAGS
from gapmend.engine.recovery.auto.timeline import Timeline
from gapmend.engine.recovery.edges import edge_rows
from gapmend.models.arrays import Floats
from gapmend.models.times import DAY_MS

_FIRST_RANKS = (1, 1, 3, 6, 10)
_FIRST_MEMORY = 0.85
# A row counts half as much as a still one if its shocks have this many times the usual energy:
# its own shocks when gaps are filled, and those of the spell around it when models are fitted.
_CALM = 0.7
_OWN_ROWS, _SPELL_ROWS = 1, 4
# With fewer readings than this, what a series seems to share with the others may be chance.
_CONVINCING_READINGS = 30


@dataclass(frozen=True)
class Evidence:
    """Rows whose gaps hold expected values."""

    scale: Scale
    timeline: Timeline
    anomalies: Floats
    variance: Floats
    calm: Floats  # low for rows that move wildly
    moments: Moments

    @classmethod
    def from_scratch(cls, values: Floats, timeline: Timeline, weight: Floats) -> "Evidence":
        """Gaps are filled from a few common factors, and bridged from their edges."""
        missing = np.isnan(values)
        centre = np.nanmean(values, axis=0)
        # Dividing first keeps the squares of tiny and huge numbers in range.
        size = np.nanmax(np.abs(values - centre), axis=0)
        size[size == 0] = max(size.max(), 1e-300)
        spread = size * np.maximum(np.nanstd((values - centre) / size, axis=0), 1e-3)
        completed, unexplained = _factor_fill((values - centre) / spread)
        cycle = np.zeros((timeline.waves.shape[1], len(centre)))
        cycle[0] = centre
        weight = weight * (timeline.depth == LAGS)
        doubt = np.zeros((SPAN * len(centre) + 1,) * 2)
        doubt[:-1, :-1] = np.kron(
            persistence(_FIRST_MEMORY), np.diag(weight @ missing * unexplained)
        )
        scale, anomalies = _recentre(Scale(cycle, spread), completed, timeline)
        moments = Moments(anomalies, weight, doubt)
        return cls(scale, timeline, anomalies, np.zeros(0), np.ones(len(values)), moments)

    @classmethod
    def expected(
        cls,
        values: Floats,
        timeline: Timeline,
        weight: Floats,
        scale: Scale,
        dynamics: Dynamics,
    ) -> "Evidence":
        """Gaps are filled by an earlier fit."""
        weight = weight * (timeline.depth == LAGS)
        anomalies = scale.anomalies(values, timeline)
        parts = timeline.day_parts(dynamics.regime_count)
        solution = dynamics.smooth(anomalies, timeline, parts, np.ones(len(values)), True, weight)
        calm, spell = _calm(solution.mean, np.isnan(values).mean(axis=1), dynamics)
        scale, anomalies = _recentre(scale, solution.mean, timeline)
        moments = Moments(anomalies, weight * spell, solution.covariance)
        return cls(scale, timeline, anomalies, solution.variance, calm, moments)

    def without(self, course: Floats) -> "Evidence":
        anomalies = self.anomalies - course
        return replace(self, anomalies=anomalies, moments=self.moments.of(anomalies))

    def plain_dynamics(self) -> Dynamics:
        overall = self.moments.overall()
        return Dynamics.fit(overall, [overall])

    def model(self, day_parts: int) -> Model:
        step_ms = self.timeline.step_ms
        day_parts = max(min(day_parts, DAY_MS // step_ms), 1) if self.timeline.spans_days else 1
        parts, overall = self.moments.by_day_part(self.timeline, day_parts), self.moments.overall()
        return Model(
            self.scale, Dynamics.fit(overall, parts), Regression.fit(overall, parts), step_ms
        )


def learn_afresh(values: Floats, timeline: Timeline, weight: Floats, rounds: int) -> Evidence:
    evidence = Evidence.from_scratch(values, timeline, weight)
    for _ in range(rounds):
        dynamics = evidence.plain_dynamics()
        evidence = Evidence.expected(values, timeline, weight, evidence.scale, dynamics)
    return evidence


def _recentre(scale: Scale, anomalies: Floats, timeline: Timeline) -> tuple[Scale, Floats]:
    """Move what is left of a mean and a daily cycle from the anomalies into the scale."""
    waves = timeline.learnable_waves()
    left = np.linalg.solve(waves.T @ waves + np.eye(waves.shape[1]), waves.T @ anomalies)
    cycle = scale.cycle.copy()
    cycle[: len(left)] += left * scale.spread
    return Scale(cycle, scale.spread), anomalies - waves @ left


def _calm(anomalies: Floats, missing_share: Floats, dynamics: Dynamics) -> tuple[Floats, Floats]:
    """Row weights as under Student's t: by the row's own shocks, and by those of its spell."""
    ones = np.ones(len(anomalies))
    stacked = lagged(anomalies, np.arange(len(anomalies)), ones, np.float32)
    shocks = stacked @ dynamics.whiteners[LAGS].T
    energy = np.einsum("rs,rs->r", shocks, shocks).astype(np.float64)
    energy *= (1 - missing_share.mean()) / (energy.mean() + 1e-300)
    spell = (_around(energy, _SPELL_ROWS) + 0.02) / (_around(1 - missing_share, _SPELL_ROWS) + 0.02)
    own = _around(energy + missing_share * spell, _OWN_ROWS)
    calm, calm_spell = 1 / (_CALM + own), 1 / (_CALM + spell)
    return calm / calm.mean(), calm_spell / calm_spell.mean()


def _around(numbers: Floats, reach: int) -> Floats:
    """The mean of each number's surroundings, weighted by a triangle."""
    weights = np.bartlett(2 * reach + 3)[1:-1] / (reach + 1)
    return np.convolve(numbers, weights)[reach : reach + len(numbers)]


def _factor_fill(scores: Floats) -> tuple[Floats, Floats]:
    """The table without gaps, and the variance that each series' factors leave unexplained."""
    count, width = scores.shape
    missing = np.isnan(scores)
    present, readings = (~missing).astype(np.float64), np.where(missing, 0, scores)
    heard = np.flatnonzero(present.any(axis=1))
    fitted = np.zeros_like(readings)
    if width > 1:
        fitted += (readings.sum(axis=1) / np.maximum(present.sum(axis=1), 1))[:, None]
        for rank in _FIRST_RANKS:
            rank = max(min(rank, width // 3, len(heard) // 10), 1)
            np.copyto(fitted, readings, where=~missing)
            axes = np.linalg.eigh(fitted.T @ fitted)[1][:, -rank:]
            factors = np.ones((count, rank + 1))
            for factor, known in zip(factors.T[1:], (fitted @ axes)[heard].T, strict=True):
                factor[:] = np.interp(np.arange(count), heard, known)
            # Each series is fitted on its own readings alone, however few they are.
            products = present.T @ (factors[:, :, None] * factors[:, None]).reshape(count, -1)
            products = products.reshape(width, rank + 1, rank + 1) + np.eye(rank + 1)
            fitted = (
                factors @ np.linalg.solve(products, (readings.T @ factors)[:, :, None])[..., 0].T
            )
    residuals = scores - fitted
    unexplained = (np.nansum(residuals**2, axis=0) + 0.1) / present.sum(axis=0)
    chance = (_CONVINCING_READINGS / present.sum(axis=0) * missing.mean(axis=0)) ** 2
    unexplained += chance * (1 + fitted.var(axis=0))
    series, rows = (np.ascontiguousarray(index) for index in np.nonzero(missing.T))
    edges = np.array(edge_rows(residuals, rows, series, np.full(len(rows), count)))
    pulls = np.where(edges < 0, 0, 0.95 ** np.abs(edges - rows))
    # The mean of a first-order autoregression between its two nearest readings.
    pulls = pulls * (1 - pulls[::-1] ** 2) / (1 - pulls.prod(axis=0) ** 2)
    bridge = (pulls * np.nan_to_num(residuals[edges, series])).sum(axis=0)
    readings[rows, series] = fitted[rows, series] + bridge
    return readings, unexplained
