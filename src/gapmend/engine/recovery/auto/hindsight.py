"""Fill a whole table. Time grows in step with its rows, and working memory not at all."""

import numpy as np

from gapmend.engine.recovery.auto.calibration import Calibration, hide_blocks
from gapmend.engine.recovery.auto.finishing import as_estimates, from_edges
from gapmend.engine.recovery.auto.layout import Layout
from gapmend.engine.recovery.auto.learning import Evidence, learn_afresh
from gapmend.engine.recovery.auto.model import Scene
from gapmend.engine.recovery.auto.regimes import member_count, seasonal_course, smooth_by_regimes
from gapmend.engine.recovery.auto.timeline import (
    Timeline,
    reach_ticks,
    rows_near_readings,
    short_history_ticks,
    training_rows,
)
from gapmend.engine.recovery.method import Blocks, Estimates, Frame, Progress, Rank
from gapmend.models.arrays import Floats, Ints
from gapmend.models.network_settings import Kind

_DAY_PARTS = 4
_ROUNDS = 2
_SEASON_DAYS = 30
# Less than on a stream, since an average of autoregressions is better than one.
_DRIFT_SHARE = 0.42
_SAMPLE_CELLS = 1_000_000
_REHEARSED_CELLS = 250_000
# A longer table is cut into eras, each with a model of its own that starts from the sample's.
_ERA_CELLS = 2_500_000
_MARGIN_ROWS = 1000


class Hindsight:
    def __init__(self, frame: Frame, rank: Rank, kind: Kind) -> None:
        self._frame, self._kind, self._rain = frame, kind, kind == "precipitation"
        self._timeline = Timeline(frame.first_tick + np.arange(len(frame.values)), frame.step_ms)
        width = min(max(frame.values.shape[1], 50), 150)
        self._era_rows = _ERA_CELLS // width
        sample = training_rows(frame.values, _SAMPLE_CELLS // width)
        values, timeline = frame.values[sample], self._timeline[sample]
        self._layout = layout = Layout.plan(kind, values, rank)

        hidden = np.zeros(values.shape, np.bool_)
        stage = training_rows(values, _REHEARSED_CELLS // width)
        if len(stage):
            hidden[stage] = hide_blocks(values[stage], seed=0)
        masked, ones = np.where(hidden, np.nan, values), np.ones(len(values))
        self._models = [
            learn_afresh(layout.inputs(index, masked), timeline, ones, _ROUNDS).model(1)
            for index in range(layout.model_count)
        ]
        rows, series = np.divmod(
            np.flatnonzero(hidden[stage] & (layout.home >= 0)), len(layout.home)
        )

        def rehearse(index: int, cells: Ints) -> Floats:
            inputs, places = layout.inputs(index, masked[stage]), layout.place[series[cells]]
            return self._models[index].look_back(inputs, timeline[stage], rows[cells], places)

        guesses, truth = layout.guess(series, rehearse, False), values[stage[rows], series]
        self._calibration = Calibration().extended(guesses, truth, layout.coding, self._rain)

    def fill(self, blocks: Blocks, progress: Progress) -> Estimates:
        values, reach = self._frame.values, reach_ticks(self._frame.step_ms)
        estimates = Estimates.empty(int(blocks.lengths.sum()))
        first_cell = np.cumsum(blocks.lengths) - blocks.lengths
        supported = rows_near_readings(values, reach)
        modelled = self._layout.home[blocks.series] >= 0
        bounds = np.linspace(0, len(values), -(-len(values) // self._era_rows) + 1).astype(np.int64)
        for start, stop in zip(bounds[:-1].tolist(), bounds[1:].tolist(), strict=True):
            progress(start / len(values))
            within = Blocks(
                blocks.series, *(e.clip(start, stop) for e in (blocks.start, blocks.stop))
            )
            rows, series = within.cells()
            cells = rows + np.repeat(first_cell - blocks.start, within.lengths)
            chosen = supported[rows] & np.repeat(modelled, within.lengths)
            if chosen.any():
                era = np.arange(max(start - _MARGIN_ROWS, 0), min(stop + _MARGIN_ROWS, len(values)))
                era = era[supported[era]]
                estimates[cells[chosen]] = self._fill_era(era, rows[chosen], series[chosen])
        if not modelled.all():
            rows, series = blocks[~modelled].cells()
            horizon, circular = np.full(len(rows), len(values)), self._kind == "direction"
            others = from_edges(values, rows, series, horizon, reach, circular)
            estimates[np.repeat(~modelled, blocks.lengths)] = others
        progress(1)
        return estimates

    def _fill_era(self, era: Ints, rows: Ints, series: Ints) -> Estimates:
        layout, values, timeline = self._layout, self._frame.values[era], self._timeline[era]
        era_rows, models = np.searchsorted(era, rows), list(self._models)
        weight = rows_near_readings(values, 8).astype(np.float64)

        def refine(index: int, cells: Ints) -> Floats:
            inputs, first = layout.inputs(index, values), self._models[index]
            evidence = Evidence.expected(inputs, timeline, weight, first.scale, first.dynamics)
            course = seasonal_course(evidence, _SEASON_DAYS)
            evidence, course = evidence.without(course), course * evidence.scale.spread
            if member_count(inputs) > 2:
                dynamics = evidence.plain_dynamics()
                evidence = Evidence.expected(
                    inputs - course, timeline, weight, evidence.scale, dynamics
                )
            models[index] = evidence.model(_DAY_PARTS)
            solution = smooth_by_regimes(inputs, evidence)
            scene = Scene(timeline, np.isfinite(inputs), solution, _DRIFT_SHARE)
            asked = era_rows[cells], layout.place[series[cells]]
            return models[index].guess(scene, *asked, course=course[asked])

        guesses = layout.guess(series, refine, False)
        history = len(era) / short_history_ticks(timeline.step_ms)
        found = self._calibration.estimate(guesses, layout.coding, self._rain, history)
        return as_estimates(found, self._frame.values, layout.references(models), rows, series)
