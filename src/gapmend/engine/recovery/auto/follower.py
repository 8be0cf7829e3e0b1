"""One model at work on a stream."""

from dataclasses import dataclass

import numpy as np

from gapmend.engine.compiled import kernel
from gapmend.engine.recovery.auto.drift import Memory
from gapmend.engine.recovery.auto.model import Model, Scene
from gapmend.engine.recovery.auto.solver import Past, Singles, Solution, filter_rows
from gapmend.engine.recovery.auto.timeline import Timeline
from gapmend.models.arrays import Arrays, Bools, Floats, Ints


@dataclass
class Follower:
    model: Model
    first_tick: int
    count: int  # of the rows that it has followed
    past: Past
    memory: Memory
    # What the missing cells were taken to be, from `first_tick` on; NaN in all other cells.
    trail: Singles

    @classmethod
    def start(cls, model: Model, first_tick: int) -> "Follower":
        width = len(model.scale.spread)
        past, trail = Past.none(width), np.empty((0, width), np.float32)
        return cls(model, first_tick, 0, past, model.drift.blank_memory(), trail)

    @property
    def next_tick(self) -> int:
        return self.first_tick + self.count

    def advance(self, values: Floats, timeline: Timeline, rows: Ints, series: Ints) -> Floats:
        """Take in the next rows, and guess these cells of them."""
        model = self.model
        parts = timeline.day_parts(model.dynamics.regime_count)
        chosen = model.dynamics.choose(timeline.ticks - self.first_tick, parts)
        anomalies, observed = model.scale.anomalies(values, timeline), np.isfinite(values)
        solution, self.past = filter_rows(anomalies, model.dynamics.precisions, chosen, self.past)
        start, self.count = self.count, self.count + len(values)
        if self.count > len(self.trail):
            self.trail = np.resize(self.trail, (2 * self.count, values.shape[1]))
        self.trail[start : self.count] = np.where(observed, np.nan, solution.mean)
        return model.guess(Scene(timeline, observed, solution), rows, series, self.memory)

    def look_back(
        self, values: Floats, timeline: Timeline, first_row: int, rows: Ints, series: Ints
    ) -> Floats:
        """Guess cells from all these rows, which is dear only from `first_row` on.

        The rows before it give context, with their gaps filled as they were live. So are the gaps
        of series that hardly bear on these cells, as a row costs the cube of its unknowns.
        """
        model = self.model
        mean, observed = model.scale.anomalies(values, timeline), np.isfinite(values)
        distant = np.ones(mean.shape[1], np.bool_)
        distant[series] = distant[model.regression.references[np.unique(series)]] = False
        steps = timeline.ticks - self.first_tick
        start = _retrace(self.trail[: self.count], steps, first_row, distant, mean)
        smoothed = model.smooth(mean[first_row:], timeline[first_row:])
        variance = np.zeros(mean.shape)
        mean[first_row:], variance[first_row:] = smoothed.mean, smoothed.variance
        solution = Solution(mean[start:], variance[start:], smoothed.covariance)
        scene = Scene(timeline[start:] if start else timeline, observed[start:], solution)
        return model.guess(scene, rows - start, series)

    def save(self) -> Arrays:
        trail = self.trail[: self.count]
        return self.model.save() | {
            "span": np.array([self.first_tick, self.count]),
            "rows": self.past.rows,
            "front": self.past.front,
            "completed": self.memory.rows,
            "drift": self.memory.state.copy(),
            "gaps": np.packbits(~np.isnan(trail)),
            "trail": trail[~np.isnan(trail)],
        }

    @classmethod
    def load(cls, state: Arrays, step_ms: int) -> "Follower":
        first_tick, count = state["span"].tolist()
        trail = np.full((count, len(state["spread"])), np.nan, np.float32)
        trail.flat[np.flatnonzero(np.unpackbits(state["gaps"]))] = state["trail"]
        model, past = Model.load(state, step_ms), Past(state["rows"], state["front"])
        return cls(
            model, first_tick, count, past, Memory(state["completed"], state["drift"]), trail
        )


@kernel
def _retrace(trail: Singles, steps: Ints, first_row: int, distant: Bools, mean: Floats) -> int:
    """Fill gaps from the trail. Returns the row from which the context has none left."""
    for row in range(len(steps) - 1, -1, -1):
        is_context = row < first_row
        # Where most series are missing, even distant ones move together with the cells asked for.
        if 0 <= steps[row] < len(trail) and (is_context or 2 * _gaps(mean, row) < len(distant)):
            for series in range(len(distant)):
                own, guessed = mean[row, series], trail[steps[row], series]
                taken = np.isnan(own) & (is_context | distant[series])
                mean[row, series] = guessed if taken else own
        if is_context and _gaps(mean, row):
            return row + 1
    return 0


@kernel
def _gaps(values: Floats, row: int) -> int:
    count = 0
    for series in range(values.shape[1]):
        count += np.isnan(values[row, series])
    return count
