"""All that is learnt about one group of series, and the blend of its two estimators."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gapmend.engine.compiled import kernel
from gapmend.engine.recovery.auto.drift import Drift, Memory
from gapmend.engine.recovery.auto.dynamics import Dynamics
from gapmend.engine.recovery.auto.regression import Regression
from gapmend.engine.recovery.auto.solver import Solution
from gapmend.engine.recovery.auto.timeline import Timeline
from gapmend.models.arrays import Arrays, Bools, Floats, Ints

# The columns of a guess, which has one row for each cell. Its signs tell of larger errors.
VALUE, DEVIATION, SIGNS, GUESS_WIDTH = 0, 1, slice(2, None), 10
# Live, the drifting regression gets the larger share, as it alone adapts between lessons.
_LIVE_DRIFT_SHARE, _FINAL_DRIFT_SHARE = 0.65, 0.42
_FAMILIAR = 3.0  # standard deviations
# In standard deviations. Beyond it, single precision and squares would overflow.
_FARTHEST = 1e6


@dataclass(frozen=True)
class Scale:
    """Each series' daily cycle, mean included, and its standard deviation."""

    cycle: Floats  # [wave, series]
    spread: Floats

    def usual(self, timeline: Timeline) -> Floats:
        usual = np.zeros((len(timeline), len(self.spread)))
        _add_waves(timeline.waves, self.cycle, usual)
        return usual

    def anomalies(self, values: Floats, usual: Floats) -> Floats:
        anomalies: Floats = np.subtract(values, usual, order="C")
        anomalies /= self.spread
        return anomalies.clip(-_FARTHEST, _FARTHEST, out=anomalies)


@kernel
def _add_waves(waves: Floats, cycle: Floats, usual: Floats) -> None:
    """A product whose rows, unlike those of BLAS, do not depend on how many there are."""
    for row in range(len(waves)):
        for wave in range(len(cycle)):
            for series in range(cycle.shape[1]):
                usual[row, series] += waves[row, wave] * cycle[wave, series]


@dataclass(frozen=True)
class Scene:
    """Rows with their gaps filled by the autoregression, as anomalies from what is `usual`."""

    timeline: Timeline
    usual: Floats
    observed: Bools
    solution: Solution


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
        usual = self.scale.usual(timeline)
        solution = self.smooth(self.scale.anomalies(values, usual), timeline)
        return self.guess(Scene(timeline, usual, np.isfinite(values), solution), rows, series)

    def guess(self, scene: Scene, rows: Ints, series: Ints, memory: Memory | None = None) -> Floats:
        """Blend the autoregression with the drifting regression, which goes on from `memory`."""
        solution, spread = scene.solution, self.scale.spread[series]
        drifted = self.drift.follow(
            solution.mean, scene.observed, scene.timeline, rows, series, memory
        )
        joint, (own, brief, long, unrest) = solution.mean[rows, series], drifted.T
        share = _FINAL_DRIFT_SHARE if memory is None else _LIVE_DRIFT_SHARE
        value = scene.usual[rows, series] + spread * (joint + share * (own - joint))
        level = (value - self.scale.cycle[0, series]) / spread
        deviation = np.sqrt(solution.variance[rows, series].clip(1e-18))
        unexplained = deviation / self.regression.spread[series]
        ratios = [unexplained, brief, long, unrest, 1 + abs(own - joint) / deviation]
        absent = 1 - scene.observed.sum(axis=1)[rows] / len(self.scale.spread)
        # The further a value is from those that were learnt from, the less the slopes are known.
        deviation *= spread * np.sqrt(1 + (level / _FAMILIAR) ** 2)
        signs = np.log(np.column_stack(ratios).clip(1e-3, 1e3))
        sides = level.clip(0, _FAMILIAR / 2), (-level).clip(0, _FAMILIAR / 2)
        return np.column_stack([value, deviation, signs, absent**2, *sides])

    def save(self) -> Arrays:
        regression = {f"regression.{name}": array for name, array in vars(self.regression).items()}
        return vars(self.scale) | {"whiteners": self.dynamics.whiteners} | regression

    @classmethod
    def load(cls, state: Arrays, step_ms: int) -> "Model":
        scale = Scale(state["cycle"], state["spread"])
        regression = Regression(**section(state, "regression"))
        return cls(scale, Dynamics(state["whiteners"]), regression, step_ms)


def section(state: Arrays, name: str) -> Arrays:
    """The arrays that were saved as `name.key`, by their keys."""
    prefix = f"{name}."
    return {key[len(prefix) :]: array for key, array in state.items() if key.startswith(prefix)}
