"""`auto` as a recovery method. docs/accuracy.md explains how it works."""

import numpy as np

from gapmend.engine.recovery.auto.calibration import Calibration, hide_blocks
from gapmend.engine.recovery.auto.finishing import as_estimates, from_edges
from gapmend.engine.recovery.auto.follower import Follower
from gapmend.engine.recovery.auto.hindsight import Hindsight
from gapmend.engine.recovery.auto.kinds import Coding
from gapmend.engine.recovery.auto.layout import Layout, varied
from gapmend.engine.recovery.auto.learning import Evidence, learn_afresh
from gapmend.engine.recovery.auto.model import GUESS_WIDTH, section
from gapmend.engine.recovery.auto.syllabus import Syllabus
from gapmend.engine.recovery.auto.timeline import (
    Timeline,
    reach_ticks,
    rows_near_readings,
    short_history_ticks,
    training_rows,
)
from gapmend.engine.recovery.method import Blocks, Estimates, Frame, Progress, Rank
from gapmend.models.arrays import Arrays, Floats, Ints
from gapmend.models.network_settings import NetworkSettings

_DAY_PARTS = 4
_ROUNDS = 2
# A lesson samples this many cells, within these numbers of rows. Half of the rows are the latest.
_SAMPLE_CELLS, _SAMPLE_ROWS = 500_000, (4500, 6000)
# The newest row counts this many times more than a very old one, fading over so many rows.
_RECENCY, _RECENCY_ROWS = 6.0, 1000
_REHEARSED_ROWS = 320
# A new model first follows this many old rows, and a final looks at most this far back.
_CONTEXT_ROWS = 512
_CONTEXT_FACTOR = 2  # times the gap's length
# A final solves the whole group only from about this far before its gap to this far after it.
_LEAD_IN_ROWS, _LEAD_OUT_ROWS = 8, 48
_NO_CELLS = np.zeros(0, np.int64)


class Auto:
    def __init__(self, settings: NetworkSettings, step_ms: int, series_count: int) -> None:
        self._kind, self._step_ms = settings.kind, step_ms
        self._rain = settings.kind == "precipitation"
        # Rows at the very start of a short window may or may not have expired yet.
        self._context_rows = min(_CONTEXT_ROWS, settings.window_ticks(step_ms) // 4)
        self._reach = reach_ticks(step_ms)
        self._syllabus = Syllabus.blank(series_count)
        self._calibrations = {"live": Calibration(), "final": Calibration()}
        self._use(Layout(Coding.PLAIN, np.zeros((0, 0), np.int64), np.full(series_count, -1)), [])

    def _use(self, layout: Layout, followers: list[Follower]) -> None:
        self._layout, self._followers = layout, followers
        self._references = layout.references([follower.model for follower in followers])

    def _timeline(self, frame: Frame, rows: Ints) -> Timeline:
        return Timeline(frame.first_tick + rows, self._step_ms)

    def next_lesson(self, tick: int) -> int:
        return self._syllabus.next_check(tick)

    def learn(self, frame: Frame, rank: Rank) -> None:
        count = len(frame.values)
        unseen = min(frame.first_tick + count - 1 - self._syllabus.taught, _REHEARSED_ROWS)
        due, afresh = self._syllabus.decide(frame, self._layout.home >= 0)
        if not due:
            return
        rehearsed = bool(self._followers)
        if rehearsed:
            self._rehearse(frame, unseen)
        size = int(np.clip(_SAMPLE_CELLS // max(frame.values.shape[1], 1), *_SAMPLE_ROWS))
        sample = training_rows(frame.values, size, size // 2)
        values, timeline = frame.values[sample], self._timeline(frame, sample)
        afresh |= not np.array_equal(varied(values), self._layout.home >= 0)
        afresh |= bool((self._layout.groups < 0).any())
        layout = Layout.plan(self._kind, values, rank) if afresh else self._layout
        weight = 1 + _RECENCY * np.exp((sample - count) / _RECENCY_ROWS)
        weight /= weight.sum() / max(len(weight), 1)

        context = np.arange(max(count - _CONTEXT_ROWS, 0), count)
        followers = []
        for index in range(layout.model_count):
            inputs = layout.inputs(index, values)
            if afresh:
                evidence = learn_afresh(inputs, timeline, weight, _ROUNDS)
            else:
                old = self._followers[index].model
                evidence = Evidence.expected(inputs, timeline, weight, old.scale, old.dynamics)
            follower = Follower.start(
                evidence.model(_DAY_PARTS), frame.first_tick + int(context[0])
            )
            inputs = layout.inputs(index, frame.values[context[0] :])
            follower.advance(inputs, self._timeline(frame, context), _NO_CELLS, _NO_CELLS)
            followers.append(follower)
        self._use(layout, followers)
        if followers and not rehearsed and count > _REHEARSED_ROWS:
            self._rehearse(frame, _REHEARSED_ROWS)

    def _rehearse(self, frame: Frame, row_count: int) -> None:
        """Hide readings in the last rows, and see how well the models would have guessed them."""
        layout, stage = (
            self._layout,
            np.arange(len(frame.values))[-row_count - _CONTEXT_ROWS // 4 :],
        )
        values, timeline = frame.values[stage], self._timeline(frame, stage)
        hidden = hide_blocks(values, seed=abs(int(timeline.ticks[-1]))) & (layout.home >= 0)
        hidden[:-row_count] = False
        rows, series = np.divmod(np.flatnonzero(hidden), hidden.shape[1])
        truth, values[hidden] = values[hidden], np.nan

        def task(index: int, cells: Ints) -> tuple[Floats, Timeline, Ints, Ints]:
            return layout.inputs(index, values), timeline, rows[cells], layout.place[series[cells]]

        def live(index: int, cells: Ints) -> Floats:
            follower = Follower.start(self._followers[index].model, int(timeline.ticks[0]))
            return follower.advance(*task(index, cells))

        def final(index: int, cells: Ints) -> Floats:
            return self._followers[index].model.look_back(*task(index, cells))

        for name, ask in (("live", live), ("final", final)):
            guesses, known = layout.guess(series, ask, False), self._calibrations[name]
            self._calibrations[name] = known.extended(guesses, truth, layout.coding, self._rain)

    def live(self, frame: Frame, first_row: int, rows: Ints, series: Ints) -> Estimates:
        layout, values = self._layout, frame.values[first_row:]
        if not len(values):
            return Estimates.empty(0)
        timeline = self._timeline(frame, np.arange(first_row, len(frame.values)))

        def advance(index: int, cells: Ints) -> Floats:
            if self._followers[index].next_tick != timeline.ticks[0]:
                model = self._followers[index].model
                self._followers[index] = Follower.start(model, int(timeline.ticks[0]))
            inputs, places = layout.inputs(index, values), layout.place[series[cells]]
            return self._followers[index].advance(inputs, timeline, rows[cells] - first_row, places)

        guesses = layout.guess(series, advance, True)
        for row in (first_row + np.flatnonzero(~rows_near_readings(values, 0))).tolist():
            if np.isnan(frame.values[max(row - self._reach, 0) : row]).all():
                guesses[rows == row] = np.nan
        return self._finish("live", guesses, frame, rows, series, rows + 1)

    def final(self, frame: Frame, blocks: Blocks, horizon: Ints) -> Estimates:
        rows, series = blocks.cells()
        horizon = np.minimum(horizon, len(frame.values))
        # Gaps that start and end together, as in an outage of many series, share their work.
        start = blocks.start - _LEAD_IN_ROWS - (frame.first_tick + blocks.start) % _LEAD_IN_ROWS
        stop = np.minimum(horizon, blocks.stop + _LEAD_OUT_ROWS)
        spans = list(zip(start.clip(0).tolist(), stop.tolist(), strict=True))
        numbers = {span: number for number, span in enumerate(dict.fromkeys(spans))}
        span_of = np.repeat([numbers[span] for span in spans], blocks.lengths)
        guesses = np.full((len(rows), GUESS_WIDTH), np.nan)
        for span, number in numbers.items():
            cells = np.flatnonzero(span_of == number)
            guesses[cells] = self._look_back(frame, *span, rows[cells], series[cells])
        return self._finish(
            "final", guesses, frame, rows, series, np.repeat(horizon, blocks.lengths)
        )

    def _look_back(self, frame: Frame, start: int, stop: int, rows: Ints, series: Ints) -> Floats:
        layout = self._layout
        first = max(start - min(_CONTEXT_FACTOR * (stop - start), self._context_rows), 0)
        values = frame.values[first:stop]
        supported = rows_near_readings(values, self._reach)
        kept = first + np.flatnonzero(supported)
        values = values if len(kept) == len(values) else values[supported]
        timeline = self._timeline(frame, kept)
        asked = supported[rows - first]
        rows, series = np.searchsorted(kept, rows[asked]), series[asked]

        def ask(index: int, cells: Ints) -> Floats:
            inputs, places = layout.inputs(index, values), layout.place[series[cells]]
            first_row = int(np.searchsorted(kept, start))
            return self._followers[index].look_back(
                inputs, timeline, first_row, rows[cells], places
            )

        guesses = np.full((len(asked), GUESS_WIDTH), np.nan)
        guesses[asked] = layout.guess(series, ask, False)
        return guesses

    def _finish(
        self, name: str, guesses: Floats, frame: Frame, rows: Ints, series: Ints, horizon: Ints
    ) -> Estimates:
        history = horizon / short_history_ticks(self._step_ms)
        found = self._calibrations[name].estimate(guesses, self._layout.coding, self._rain, history)
        estimates = as_estimates(found, frame.values, self._references, rows, series)
        unknown = self._layout.home[series] < 0
        if unknown.any():
            cells, circular = (rows[unknown], series[unknown]), self._kind == "direction"
            estimates[unknown] = from_edges(
                frame.values, *cells, horizon[unknown], self._reach, circular
            )
        return estimates

    def fill(self, frame: Frame, rank: Rank, blocks: Blocks, progress: Progress) -> Estimates:
        if not len(blocks):
            return Estimates.empty(0)
        return Hindsight(frame, rank, self._kind).fill(blocks, progress)

    def reindex(self, old: Ints) -> None:
        self._syllabus.reindex(old)
        self._use(self._layout.reindexed(old), self._followers)

    def save(self) -> Arrays:
        layout = vars(self._layout)
        parts = {
            "layout": {name: np.asarray(layout[name]) for name in ("coding", "groups", "home")},
            "syllabus": self._syllabus.save(),
        }
        for name, calibration in self._calibrations.items():
            parts[name] = {"trials": calibration.trials, "amounts": calibration.amounts}
        parts |= {str(index): follower.save() for index, follower in enumerate(self._followers)}
        return {f"{part}.{name}": array for part in parts for name, array in parts[part].items()}

    def load(self, state: Arrays) -> None:
        state = {key: np.array(array, order="C") for key, array in state.items()}
        self._syllabus = Syllabus.load(section(state, "syllabus"))
        self._calibrations = {
            name: Calibration(**section(state, name)) for name in self._calibrations
        }
        coding = Coding(state["layout.coding"].item())
        layout = Layout(coding, state["layout.groups"], state["layout.home"])
        parts = [section(state, str(index)) for index in range(layout.model_count)]
        self._use(layout, [Follower.load(part, self._step_ms) for part in parts])
