"""The chosen method, with what all methods share."""

import numpy as np

from gapmend.engine.recovery.method import (
    Blocks,
    Estimates,
    Frame,
    Method,
    Progress,
    Rank,
    Withheld,
)
from gapmend.models.arrays import Arrays, Bools, Floats, Ints
from gapmend.models.network_settings import NetworkSettings


class _LastValue:
    def next_lesson(self, tick: int) -> int:
        return (tick // 144 + 1) * 144

    def learn(self, frame: Frame, rank: Rank) -> None: ...

    def live(self, frame: Frame, first_row: int, rows: Ints, series: Ints) -> Estimates:
        out = Estimates.empty(len(rows))
        for cell, (row, column) in enumerate(zip(rows, series, strict=True)):
            past = frame.values[max(row - 500, 0) : row, column]
            past = past[~np.isnan(past)]
            if len(past):
                out.value[cell], out.withheld[cell] = past[-1], Withheld.NO
                out.lower[cell], out.upper[cell] = past.min(), past.max()
        return out

    def final(self, frame: Frame, blocks: Blocks, horizon: Ints) -> Estimates:
        return self.live(frame, 0, *blocks.cells())

    def fill(self, frame: Frame, rank: Rank, blocks: Blocks, progress: Progress) -> Estimates:
        return self.live(frame, 0, *blocks.cells())

    def reindex(self, old: Ints) -> None: ...

    def save(self) -> Arrays:
        return {}

    def load(self, state: Arrays) -> None: ...


def _method(settings: NetworkSettings, step_ms: int, series_count: int) -> Method:
    if settings.method == "auto":
        try:
            from gapmend.engine.recovery.auto import Auto
        except ImportError:
            return _LastValue()
        return Auto(settings, step_ms, series_count)
    return _LastValue()


class Recovery:
    def __init__(self, settings: NetworkSettings, step_ms: int, series_count: int) -> None:
        self._method = _method(settings, step_ms, series_count)

    def screen(self, frame: Frame, observed: Floats, first_row: int, stop_row: int) -> None:
        frame.values[first_row:stop_row] = observed[first_row:stop_row]

    def rescreen(self, frame: Frame, observed: Floats) -> None: ...

    def stuck(self, frame: Frame, observed: Floats) -> Bools:
        return np.zeros(observed.shape[1], np.bool_)

    def next_lesson(self, tick: int) -> int:
        return self._method.next_lesson(tick)

    def learn(self, frame: Frame, rank: Rank) -> None:
        self._method.learn(frame, rank)

    def live(self, frame: Frame, first_row: int, rows: Ints, series: Ints) -> Estimates:
        return self._method.live(frame, first_row, rows, series)

    def final(self, frame: Frame, blocks: Blocks, horizon: Ints) -> Estimates:
        return self._method.final(frame, blocks, horizon)

    def fill(self, frame: Frame, rank: Rank, blocks: Blocks, progress: Progress) -> Estimates:
        return self._method.fill(frame, rank, blocks, progress)

    def reindex(self, old: Ints) -> None:
        self._method.reindex(old)

    def save(self) -> Arrays:
        return self._method.save()

    def load(self, state: Arrays) -> None:
        self._method.load(state)
