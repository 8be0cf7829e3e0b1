"""Makes a whole `Method` of a way to guess a cell from its references."""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from gapmend.engine.recovery.classic import bridge, intervals, kinds
from gapmend.engine.recovery.classic.bridge import Evidence, joint_distance
from gapmend.engine.recovery.classic.channel import Channel
from gapmend.engine.recovery.classic.intervals import Risks
from gapmend.engine.recovery.classic.learned import DRY, LINE, TIED, Learned
from gapmend.engine.recovery.classic.queries import Queries
from gapmend.engine.recovery.classic.support import nearest_supported, support
from gapmend.engine.recovery.classic.trials import draw_trials
from gapmend.engine.recovery.edges import edge_rows
from gapmend.engine.recovery.method import Blocks, Estimates, Frame, Progress, Rank, Withheld
from gapmend.engine.recovery.sampling import SAMPLE_ROWS, doubling_interval, scattered_rows
from gapmend.models.arrays import Arrays, Bools, Floats, Ints
from gapmend.models.network_settings import NetworkSettings

_LONGEST_INTERVAL = 2048
# Cells estimated at a time, few enough for the processor's cache.
_BATCH = 8192


class Classic(ABC):
    """A subclass chooses references and guesses from them, and may `fit` a model to do so.

    This class ties guesses to the gap's edges, draws a straight line where there is no guess,
    fits the intervals, handles the kinds, and keeps the state.
    """

    references_used = 5  # how many of the best that are present shape a guess

    def __init__(self, settings: NetworkSettings, step_ms: int, series_count: int) -> None:
        self.settings = settings
        # Most ticks of rain say nothing, so it takes this many times as many to learn from.
        self.rarity = 4 if settings.kind == "precipitation" else 1
        self._waves = kinds.waves(settings.kind)
        self._line_reach = kinds.line_reach(settings.kind, step_ms)
        self._learned = Learned.nothing(len(self._waves), series_count)

    @abstractmethod
    def choose_references(self, samples: Floats, rank: Rank) -> tuple[Ints, Floats]:
        """The new `references`, and the PCC of all pairs. `samples` is [channel, row, series]."""

    def fit(self, sample: Floats, references: Ints) -> Floats:
        """The model, [series, ...], from rows [row, series] of one channel."""
        return np.empty((len(references), 0))

    @abstractmethod
    def guess(
        self, channel: Channel, model: Floats, queries: Queries, references: Floats
    ) -> tuple[Floats, Floats]:
        """The base at each query or NaN, and any variance beyond what the references imply.

        `references` is [query, place]: their values at the query's row.
        """

    @property
    def references(self) -> Ints:
        """[base, place], best first, with -1 for none."""
        return self._learned.references

    def next_lesson(self, tick: int) -> int:
        interval = doubling_interval(int(self._learned.age), _LONGEST_INTERVAL)
        return (tick // interval + 1) * interval

    def learn(self, frame: Frame, rank: Rank) -> None:
        before, tick = self._learned, frame.first_tick + len(frame.values)
        age = before.age + tick - before.tick if before.model.ndim > 1 else len(frame.values)
        self._learn(frame.values, rank, stream=True)
        self._learned.tick, self._learned.age = np.array(tick), np.array(age)

    def live(self, frame: Frame, first_row: int, rows: Ints, series: Ints) -> Estimates:
        estimates, order = Estimates.empty(len(rows)), np.argsort(series, kind="stable")
        estimates[order] = self._estimate(frame.values, rows[order], series[order], rows[order] + 1)
        return estimates

    def final(self, frame: Frame, blocks: Blocks, horizon: Ints) -> Estimates:
        return self._estimate_blocks(frame, blocks, horizon, lambda share: None)

    def fill(self, frame: Frame, rank: Rank, blocks: Blocks, progress: Progress) -> Estimates:
        self._learn(frame.values, rank, stream=False)
        horizon = np.full(len(blocks), len(frame.values))
        return self._estimate_blocks(frame, blocks, horizon, progress)

    def reindex(self, old: Ints) -> None:
        self._learned.reindex(old)

    def save(self) -> Arrays:
        return dict(vars(self._learned))

    def load(self, state: Arrays) -> None:
        self._learned = Learned(**{name: array.copy() for name, array in state.items()})

    def _learn(self, values: Floats, rank: Rank, stream: bool) -> None:
        self._learned = learned = Learned.nothing(len(self._waves), values.shape[1])
        rows = scattered_rows(len(values), SAMPLE_ROWS * self.rarity, recent=stream)
        everyone = np.arange(values.shape[1])
        unscaled = np.zeros(len(everyone)), np.ones(len(everyone))
        samples = np.stack(
            [Channel(values, w, *unscaled).take(rows, everyone) for w in self._waves]
        )
        learned.standardise(samples)
        learned.references, pcc = self.choose_references(samples, rank)
        pcc = np.take_along_axis(pcc, learned.references, axis=1)
        learned.worth = 1 / np.nan_to_num(1 - pcc * pcc, nan=1).clip(1e-6, 1)
        learned.model = np.stack([self.fit(sample, self.references) for sample in samples])
        self._calibrate(values, draw_trials(values, rows, self.rarity, stream))

    def _calibrate(self, values: Floats, trials: Queries) -> None:
        learned, kind, series = self._learned, self.settings.kind, trials.series
        evidence, truth = self._evidence(values, trials), values[trials.row, series]
        learned.bridge[:] = bridge.fit_bridge(evidence, self._readings(values, trials.row, series))
        tied = evidence.tied(*learned.bridge)
        if kind == "precipitation":
            amounts = learned.mean[0, series] + learned.scale[0, series] * tied[0]
            known = ~np.isnan(amounts)
            learned.rain[:] = kinds.fit_rain(amounts[known], truth[known])

        def fit(sort: int, estimate: Floats, risks: Risks) -> Floats:
            """Fit one sort of width. Returns the errors in its units, NaN for other sorts."""
            errors = kinds.absolute_errors(kind, estimate, truth)
            chosen = ~np.isnan(errors) & (self._is_dry(estimate) == (sort == DRY))
            learned.widths[sort] = intervals.fit_widths(
                risks[chosen], errors[chosen], learned.widths[sort]
            )
            widths = risks.half_widths(learned.widths[sort])
            return errors / np.where(chosen & (widths > 0), widths, np.nan)

        estimate, risks = self._quantity(series, tied, evidence.doubt, evidence.distances)
        fit(DRY, estimate, risks)
        ratios = fit(TIED, estimate, risks)
        known, factors = ~np.isnan(ratios), np.ones(len(ratios))
        learned.factor, factors[known] = intervals.series_factors(
            ratios[known], series[known], values.shape[1]
        )
        fit(TIED, estimate, replace(risks, spread=risks.spread * factors))
        ends = np.stack([trials.left, trials.right])
        line, distances = self._line(trials.row, ends, self._ends(values, ends, series))
        fit(LINE, *self._quantity(series, line, np.ones(len(series)), distances))

    def _estimate_blocks(
        self, frame: Frame, blocks: Blocks, horizon: Ints, progress: Progress
    ) -> Estimates:
        estimates = Estimates.empty(int(blocks.lengths.sum()))
        for batch, cells in blocks.batches():
            horizons = np.repeat(horizon[batch], blocks[batch].lengths)
            estimates[cells] = self._estimate(frame.values, *blocks[batch].cells(), horizons)
            progress(cells.stop / len(estimates))
        return estimates

    def _estimate(self, values: Floats, rows: Ints, series: Ints, horizon: Ints) -> Estimates:
        estimates = Estimates.empty(len(rows), Withheld.NO_READINGS)
        if not len(rows) or self._learned.model.ndim == 1:
            return estimates
        left, right = edge_rows(values, rows, series, horizon)
        queries = Queries(rows, series, left, right, np.where(right < 0, 0, horizon))
        value, width = estimates.value, np.empty(len(rows))
        for first in range(0, len(rows), _BATCH):
            cells = slice(first, first + _BATCH)
            evidence = self._evidence(values, queries[cells])
            _, value[cells], width[cells] = self._tied(evidence, series[cells])
            estimates.references[cells] = evidence.named
        if (lonely := np.isnan(value)).any():
            estimates.references[lonely] = -1
            value[lonely], width[lonely] = self._across(values, queries[lonely], horizon[lonely])
        if self.settings.kind == "direction":
            width = np.minimum(width, 179.9)
        estimates.lower[:], estimates.upper[:] = value - width, value + width
        estimates.withheld[(left >= 0) | (right >= 0)] = Withheld.NO_SUPPORT
        estimates.withheld[~np.isnan(value)] = Withheld.NO
        return estimates

    def _tied(self, evidence: Evidence, series: Ints) -> tuple[Floats, Floats, Floats]:
        """Estimates from the references: by channel, as the quantity, and their half-widths."""
        learned = self._learned
        tied = evidence.tied(*learned.bridge)
        value, risks = self._quantity(series, tied, evidence.doubt, evidence.distances)
        width = risks.half_widths(learned.widths[TIED]) * learned.factor[series]
        if (dry := self._is_dry(value)).any():
            width[dry] = risks[dry].half_widths(learned.widths[DRY])
        return tied, value, width

    def _across(self, values: Floats, queries: Queries, horizon: Ints) -> tuple[Floats, Floats]:
        """Where no reference reports: a line between the nearest readings or tied estimates."""
        ends = np.stack([queries.left, queries.right])
        at_ends, end_widths = self._ends(values, ends, queries.series), np.zeros(ends.shape)
        nearest = nearest_supported(values, queries, horizon, self.references, self._line_reach)
        for side, rows in enumerate(nearest):
            if not len(cells := np.flatnonzero(rows >= 0)):
                continue
            moved = replace(queries, row=rows)[cells]
            tied, value, width = self._tied(self._evidence(values, moved), moved.series)
            found = ~np.isnan(value)
            cells = cells[found]
            ends[side, cells], end_widths[side, cells] = rows[cells], width[found]
            at_ends[side][:, cells] = tied[:, found]
        line, distances = self._line(queries.row, ends, at_ends)
        value, risks = self._quantity(queries.series, line, np.ones(len(queries)), distances)
        own = risks.half_widths(self._learned.widths[LINE])
        return value, np.sqrt(own**2 + end_widths.max(axis=0) ** 2)

    def _line(self, rows: Ints, ends: Ints, at_ends: Floats) -> tuple[Floats, Floats]:
        """[channel, cell], NaN if both ends are too far to say anything; and their distances."""
        distances = np.where(ends < 0, np.inf, np.abs(ends - rows))
        near = distances.min(axis=0) <= self._line_reach
        left, right = np.where(ends[:, None] < 0, at_ends[::-1], at_ends)
        share = np.where((ends < 0).any(axis=0), 0, (rows - ends[0]) / (ends[1] - ends[0]).clip(1))
        return np.where(near, left + share * (right - left), np.nan), distances

    def _evidence(self, values: Floats, queries: Queries) -> Evidence:
        # Each gap's edges are guessed along with its cells, to see how the guesses miss.
        asked, inside, at_edges, gap = queries.with_edges()
        guesses, extra = np.empty((2, len(self._waves), len(asked)))
        for i, channel in enumerate(self._channels(values)):
            references = channel.references(asked.row, asked.series, self.references)
            guesses[i], extra[i] = self.guess(channel, self._learned.model[i], asked, references)
        doubt, named = support(references, asked.series, self._learned, self.references_used)
        doubt += extra.max(axis=0)
        edges, series = asked.row[at_edges], asked.series[at_edges[0]]
        misses = self._ends(values, edges, series) - guesses[:, at_edges].swapaxes(0, 1)
        unknown = np.isnan(misses.sum(axis=1))
        misses = np.where(unknown[:, None], 0, misses).take(gap, axis=2)
        distances = np.abs(np.where(unknown, np.inf, edges).take(gap, axis=1) - queries.row)
        inner = guesses.take(inside, axis=1), doubt[inside], named.take(inside, axis=0)
        return Evidence(*inner, misses, distances)

    def _quantity(
        self, series: Ints, standard: Floats, doubt: Floats, distances: Floats
    ) -> tuple[Floats, Risks]:
        learned = self._learned
        mean, scale = learned.mean.take(series, axis=1), learned.scale.take(series, axis=1)
        value, spread, level = kinds.to_quantity(
            self.settings.kind, standard, mean, scale, learned.rain
        )
        return value, Risks(spread * np.sqrt(doubt), joint_distance(distances), level)

    def _is_dry(self, value: Floats) -> Bools:
        dry: Bools = (value == 0) & (self.settings.kind == "precipitation")
        return dry

    def _channels(self, values: Floats) -> list[Channel]:
        scales = zip(self._waves, self._learned.mean, self._learned.scale, strict=True)
        return [Channel(values, *entry) for entry in scales]

    def _readings(self, values: Floats, rows: Ints, series: Ints) -> Floats:
        """[channel, cell]"""
        return np.stack([channel.cells(rows, series) for channel in self._channels(values)])

    def _ends(self, values: Floats, ends: Ints, series: Ints) -> Floats:
        """[side, channel, cell]"""
        return np.stack([self._readings(values, rows, series) for rows in ends])
