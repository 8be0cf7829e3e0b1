"""All that is learnt about one group of series, and the blend of its two estimators."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gapmend.engine.compiled import kernel
from gapmend.engine.recovery.auto.drift import Drift, Memory
from gapmend.engine.recovery.auto.dynamics import Dynamics
from gapmend.engine.recovery.auto.kalman import ESTIMATE, UNREST, surprises
from gapmend.engine.recovery.auto.regression import Regression
from gapmend.engine.recovery.auto.solver import Solution
from gapmend.engine.recovery.auto.timeline import HARMONICS, Timeline
from gapmend.models.arrays import Arrays, Bools, Floats, Ints

# The columns of a guess, which has one row for each cell. Its signs tell of larger errors.
VALUE, DEVIATION, SIGNS, GUESS_WIDTH = 0, 1, slice(2, None), 10
# The first sign: the logarithm of the deviation, relative to that far from a gap's edges.
UNEXPLAINED = 2
_FAMILIAR = 3.0  # standard deviations
# In standard deviations. Beyond it, single precision and squares would overflow.
_FARTHEST = 1e6


@dataclass(frozen=True)
class Scale:
    """Each series' daily cycle, mean included, and its standard deviation."""

    cycle: Floats  # [wave, series]
    spread: Floats

    def usual(self, timeline: Timeline, rows: Ints, series: Ints) -> Floats:
        usual: Floats = (timeline.waves[rows] * self.cycle.T[series]).sum(axis=1)
        return usual

    def anomalies(self, values: Floats, timeline: Timeline) -> Floats:
        """How far each value is from the usual, in standard deviations."""
        anomalies = np.empty(values.shape)
        _standardise(values, timeline.waves, self.cycle, 1 / self.spread, anomalies)
        return anomalies


@kernel
def _standardise(values: Floats, waves: Floats, cycle: Floats, gain: Floats, out: Floats) -> None:
    """A row's result does not depend on how many rows there are, as it would with BLAS."""
    for row in range(len(values)):
        for series in range(len(gain)):
            rest = values[row, series]
            for wave in range(1 + 2 * HARMONICS):
                rest -= waves[row, wave] * cycle[wave, series]
            rest *= gain[series]
            out[row, series] = np.copysign(_FARTHEST, rest) if abs(rest) > _FARTHEST else rest


@dataclass(frozen=True)
class Scene:
    """Rows with their gaps filled by the autoregression, as anomalies."""

    timeline: Timeline
    observed: Bools
    solution: Solution
    # The drifting regression's weight in the blend. It alone adapts between lessons.
    drift_share: float = 0.65


@dataclass(frozen=True)
class Model:
    scale: Scale
    dynamics: Dynamics  # its regimes are the parts of the day
    regression: Regression
    step_ms: int

    @cached_property
    def drift(self) -> Drift:
        return Drift(self.regression, self.step_ms)

    def smooth(self, anomalies: Floats, timeline: Timeline) -> Solution:
        parts, ones = timeline.day_parts(self.dynamics.regime_count), np.ones(len(timeline))
        return self.dynamics.smooth(anomalies, timeline, parts, ones, variances=True)

    def look_back(self, values: Floats, timeline: Timeline, rows: Ints, series: Ints) -> Floats:
        """Guess these cells from all rows."""
        solution = self.smooth(self.scale.anomalies(values, timeline), timeline)
        return self.guess(Scene(timeline, np.isfinite(values), solution), rows, series)

    def guess(
        self,
        scene: Scene,
        rows: Ints,
        series: Ints,
        memory: Memory | None = None,
        course: Floats | float = 0.0,
    ) -> Floats:
        """Blend the autoregression with the drifting regression, which goes on from `memory`.

        `course` is what was taken from each cell's series beside its daily cycle.
        """
        solution = scene.solution
        drifted = self.drift.follow(
            solution.mean, scene.observed, scene.timeline, rows, series, memory
        )
        guesses = np.empty((len(rows), GUESS_WIDTH))
        guesses[:, VALUE] = self.scale.usual(scene.timeline, rows, series) + course
        _blend(
            solution.mean, solution.variance, scene.observed, rows, series, drifted,
            scene.drift_share, self.scale.cycle[0], self.scale.spread, self.regression.spread,
            guesses,
        )  # fmt: skip
        return guesses

    def save(self) -> Arrays:
        regression = {f"regression.{name}": array for name, array in vars(self.regression).items()}
        return vars(self.scale) | {"whiteners": self.dynamics.whiteners} | regression

    @classmethod
    def load(cls, state: Arrays, step_ms: int) -> "Model":
        scale = Scale(state["cycle"], state["spread"])
        regression = Regression(**section(state, "regression"))
        return cls(scale, Dynamics(state["whiteners"]), regression, step_ms)


@kernel
def _blend(
    mean: Floats,
    variance: Floats,
    observed: Bools,
    rows: Ints,
    series: Ints,
    drifted: Floats,
    share: float,
    centres: Floats,
    spreads: Floats,
    unexplained: Floats,
    guesses: Floats,
) -> None:
    """Complete guesses that so far hold their usual values."""
    for cell in range(len(rows)):
        row, column, spread = rows[cell], series[cell], spreads[series[cell]]
        joint, own = mean[row, column], drifted[cell, ESTIMATE]
        guesses[cell, VALUE] += spread * (joint + share * (own - joint))
        level = (guesses[cell, VALUE] - centres[column]) / spread
        deviation = np.sqrt(max(variance[row, column], 1e-18))
        # The further a value is from those that were learnt from, the less the slopes are known.
        guesses[cell, DEVIATION] = deviation * spread * np.sqrt(1 + (level / _FAMILIAR) ** 2)
        brief, long = surprises(drifted, cell)
        disagreement = 1 + abs(own - joint) / deviation
        ratios = deviation / unexplained[column], brief, long, drifted[cell, UNREST], disagreement
        for sign, ratio in enumerate(ratios):
            guesses[cell, UNEXPLAINED + sign] = np.log(min(max(ratio, 1e-3), 1e3))
        present = 0
        for other in range(len(spreads)):
            present += observed[row, other]
        guesses[cell, 7] = (1 - present / len(spreads)) ** 2
        guesses[cell, 8] = min(max(level, 0.0), _FAMILIAR / 2)
        guesses[cell, 9] = min(max(-level, 0.0), _FAMILIAR / 2)


def section(state: Arrays, name: str) -> Arrays:
    """The arrays that were saved as `name.key`, by their keys."""
    prefix = f"{name}."
    return {key[len(prefix) :]: array for key, array in state.items() if key.startswith(prefix)}
