"""Carry a series on from the edges of its gap by the changes of its best references."""

import numpy as np

from gapmend.engine.compiled import kernel
from gapmend.engine.recovery.method import (
    NAMED_REFERENCES,
    Blocks,
    Estimates,
    Frame,
    Progress,
    Rank,
    Withheld,
)
from gapmend.models.arrays import Arrays, Floats, Ints
from gapmend.models.network_settings import NetworkSettings


@kernel
def _carry(
    values: Floats, best: Ints, rows: Ints, series: Ints, horizon: Ints, out: Floats
) -> None:
    for cell in range(len(rows)):
        row, base = rows[cell], series[cell]
        total = weight = 0.0
        for way in (-1, 1):
            edge = row + way
            while 0 <= edge < horizon[cell] and np.isnan(values[edge, base]):
                edge += way
            if not 0 <= edge < horizon[cell]:
                continue
            change, count = 0.0, 0
            for reference in best[base]:
                if reference >= 0 and not np.isnan(
                    values[row, reference] - values[edge, reference]
                ):
                    change += values[row, reference] - values[edge, reference]
                    count += 1
            total += (values[edge, base] + change / max(count, 1)) / abs(edge - row)
            weight += 1 / abs(edge - row)
        out[0, cell] = total / weight
        out[1, cell] = np.sqrt(min(1 / weight, 9.0))


class Auto:
    def __init__(self, settings: NetworkSettings, step_ms: int, series_count: int) -> None:
        self._best = np.full((series_count, NAMED_REFERENCES), -1)
        self._spread = np.zeros(series_count)

    def next_lesson(self, tick: int) -> int:
        return (tick // 144 + 1) * 144

    def learn(self, frame: Frame, rank: Rank) -> None:
        pcc = np.nan_to_num(rank().pcc, nan=-1)
        order = np.argsort(-pcc, axis=1, kind="stable")[:, :NAMED_REFERENCES]
        self._best[:, : order.shape[1]] = np.where(np.take_along_axis(pcc, order, 1) > 0, order, -1)
        steps = np.abs(np.diff(frame.values[-500:], axis=0))
        self._spread = np.nansum(steps, 0) / np.maximum(np.isfinite(steps).sum(0), 1)

    def live(self, frame: Frame, first_row: int, rows: Ints, series: Ints) -> Estimates:
        return self._estimate(frame, rows, series, rows + 1)

    def final(self, frame: Frame, blocks: Blocks, horizon: Ints) -> Estimates:
        return self._estimate(frame, *blocks.cells(), np.repeat(horizon, blocks.lengths))

    def fill(self, frame: Frame, rank: Rank, blocks: Blocks, progress: Progress) -> Estimates:
        self.learn(frame, rank)
        return self.final(frame, blocks, np.full(len(blocks), len(frame.values)))

    def _estimate(self, frame: Frame, rows: Ints, series: Ints, horizon: Ints) -> Estimates:
        out = np.empty((2, len(rows)))
        _carry(frame.values, self._best, rows, series, np.minimum(horizon, len(frame.values)), out)
        value, half = out[0], out[1] * self._spread[series]
        withheld = np.where(np.isnan(value), Withheld.NO_READINGS, Withheld.NO).astype(np.uint8)
        named = self._best[series].astype(np.int16)
        return Estimates(value, value - half, value + half, named, withheld)

    def reindex(self, old: Ints) -> None:
        self._best = np.full((len(old), NAMED_REFERENCES), -1)
        self._spread = np.append(self._spread, 0)[old]

    def save(self) -> Arrays:
        return {"best": self._best, "spread": self._spread}

    def load(self, state: Arrays) -> None:
        self._best, self._spread = state["best"].copy(), state["spread"].copy()
