"""The chosen method, with what all methods share: screening, bounds and withholding."""

from importlib import import_module

import numpy as np

from gapmend.engine.recovery.bounds import confine
from gapmend.engine.recovery.method import (
    Blocks,
    Estimates,
    Frame,
    Method,
    Progress,
    Rank,
    Withheld,
)
from gapmend.engine.recovery.reranking import remeasured
from gapmend.engine.recovery.screening import REVISED_ROWS, Screening
from gapmend.engine.recovery.withholding import hold_constants, withhold_unmeasured_rain
from gapmend.models.arrays import Arrays, Bools, Floats, Ints
from gapmend.models.network_settings import MethodName, NetworkSettings

# Each method's module and class. Only the chosen one is imported.
METHODS: dict[MethodName, tuple[str, str]] = {
    "auto": ("auto", "Auto"),
    "cd": ("classic.cd", "Cd"),
    "cd-segmented": ("classic.cd_segmented", "CdSegmented"),
    "tkcm": ("classic.tkcm", "Tkcm"),
}


class Recovery:
    """A `Method` whose frames come from its own `screen` and `rescreen`.

    `observed` is always the raw window, shaped like `frame.values`.
    """

    def __init__(self, settings: NetworkSettings, step_ms: int, series_count: int) -> None:
        module, name = METHODS[settings.method]
        method_class = getattr(import_module(f"{__package__}.{module}"), name)
        self._method: Method = method_class(settings, step_ms, series_count)
        self._settings = settings
        self._screening = Screening(settings.kind, series_count)

    def screen(self, frame: Frame, observed: Floats, first_row: int, stop_row: int) -> None:
        """Write these rows of the frame, each judged from itself and the earlier ones alone."""
        self._screening.screen(frame, observed, first_row, stop_row)

    def rescreen(self, frame: Frame, observed: Floats, depth: int = REVISED_ROWS) -> None:
        """Before each lesson: revise, with hindsight, at most the last `depth` rows."""
        self._screening.rescreen(frame, observed, depth)

    def stuck(self, frame: Frame, observed: Floats) -> Bools:
        """For each series, whether it is stuck at its latest reading."""
        return self._screening.stuck(observed)

    def stuck_readings(self, frame: Frame, observed: Floats) -> Ints:
        """For each series, how many of its readings belong to a stuck run."""
        return self._screening.stuck_readings(frame, observed)

    def next_lesson(self, tick: int) -> int:
        return self._method.next_lesson(tick)

    def learn(self, frame: Frame, rank: Rank) -> None:
        spoiled = self._screening.spoiled(frame)
        self._method.learn(frame, lambda: remeasured(rank(), frame.values, spoiled, self._settings))

    def live(self, frame: Frame, first_row: int, rows: Ints, series: Ints) -> Estimates:
        estimates = self._method.live(frame, first_row, rows, series)
        if len(rows):
            self._finish(estimates, frame, rows, series, rows + 1)
        return estimates

    def final(self, frame: Frame, blocks: Blocks, horizon: Ints) -> Estimates:
        estimates = self._method.final(frame, blocks, horizon)
        self._finish(estimates, frame, *blocks.cells(), np.repeat(horizon, blocks.lengths))
        return estimates

    def fill(self, frame: Frame, rank: Rank, blocks: Blocks, progress: Progress) -> Estimates:
        estimates = self._method.fill(frame, rank, blocks, progress)
        for batch, cells in blocks.batches():
            rows, series = blocks[batch].cells()
            horizon = np.full(len(rows), len(frame.values))
            self._finish(estimates[cells], frame, rows, series, horizon)
        return estimates

    def _finish(
        self, estimates: Estimates, frame: Frame, rows: Ints, series: Ints, horizon: Ints
    ) -> None:
        habits = self._screening.habits
        if self._settings.kind == "precipitation":
            withhold_unmeasured_rain(estimates, frame, rows, horizon)
        else:
            hold_constants(estimates, frame, rows, series, horizon, habits)
        usable = np.isfinite(estimates.value) & np.isfinite(estimates.lower)
        usable &= np.isfinite(estimates.upper)
        if not usable.all():
            estimates.withhold(~usable & (estimates.withheld == 0), Withheld.NO_SUPPORT)
        confine(estimates, habits["lowest"][series], habits["highest"][series], self._settings)

    def reindex(self, old: Ints) -> None:
        self._method.reindex(old)
        self._screening.reindex(old)

    def save(self) -> Arrays:
        parts = {"method": self._method.save(), "screening": self._screening.save()}
        return {f"{part}.{name}": array for part in parts for name, array in parts[part].items()}

    def load(self, state: Arrays) -> None:
        parts: dict[str, Arrays] = {"method": {}, "screening": {}}
        for key, array in state.items():
            part, _, name = key.partition(".")
            parts[part][name] = array
        self._method.load(parts["method"])
        self._screening.load(parts["screening"])
