"""Keeps spikes and stuck sensors from the methods. The readings themselves stay as they are."""

import numpy as np

from gapmend.engine.recovery.faults import is_stuck, judge_rows
from gapmend.engine.recovery.habits import learn_habits, unknown_habits
from gapmend.engine.recovery.method import Frame
from gapmend.engine.recovery.sampling import AGE_AFTER_A_JOIN, doubling_interval
from gapmend.models.arrays import Arrays, Bools, Floats, Ints
from gapmend.models.network_settings import Kind

REVISED_ROWS = 1024
# Rows that had too little after them at the last revision to be sure.
_OPEN_ROWS = 48
_LONGEST_INTERVAL = 4096
_NEVER = -(2**62)
# Faults that add this share of the window's squared spread move a correlation by about 0.01.
_SPOILING_SHARE = 1e-3


class Screening:
    """Writes `frame.values`: the `observed` window, with NaN where it is not to be trusted."""

    def __init__(self, kind: Kind, series_count: int) -> None:
        self._kind = kind
        self.habits = unknown_habits(series_count)
        self._learned_tick = self._revised_tick = self._joined_tick = _NEVER
        self._spoiled_tick = np.full(series_count, _NEVER)

    def screen(self, frame: Frame, observed: Floats, first_row: int, stop_row: int) -> None:
        """Judge rows, each from itself and the earlier ones alone."""
        judge_rows(observed, frame.values, self.habits, first_row, stop_row, stop_row)

    def rescreen(self, frame: Frame, observed: Floats, depth: int = REVISED_ROWS) -> None:
        """Learn the habits again if they are out of date, and revise rows with hindsight."""
        stop = len(observed)
        if not observed.size:
            return
        age = min(stop, frame.first_tick + stop - self._joined_tick + AGE_AFTER_A_JOIN)
        if frame.first_tick + stop - self._learned_tick >= doubling_interval(
            age, _LONGEST_INTERVAL
        ):
            self.habits = learn_habits(observed, frame.step_ms, self._kind)
            self._learned_tick = frame.first_tick + stop
        earliest = max(stop - depth, 0)
        first = max(min(self._revised_tick - frame.first_tick, stop) - _OPEN_ROWS, earliest)
        judge_rows(observed, frame.values, self.habits, first, stop, earliest)
        self._revised_tick = frame.first_tick + stop
        self._drop_disproved(frame.values[first:])

        rows, series = _doubted(frame.values[first:], observed[first:])
        offsets = observed[first + rows, series] - self.habits["middle"][series]
        harm = np.bincount(series, offsets * offsets, len(self.habits))
        spoiled = harm > _SPOILING_SHARE * stop * self.habits["spread"] ** 2
        self._spoiled_tick[spoiled] = self._revised_tick

    def spoiled(self, frame: Frame) -> Ints:
        """The series with enough faults in the window to distort their rankings."""
        return np.flatnonzero(self._spoiled_tick > frame.first_tick)

    def _drop_disproved(self, trusted: Floats) -> None:
        """Forget a bound that readings have clearly passed, and a constant that has changed."""
        habits, low, high = self.habits, np.fmin.reduce(trusted), np.fmax.reduce(trusted)
        margin = np.fmax(habits["step"], 0)
        habits["lowest"][low < habits["lowest"] - margin] = -np.inf
        habits["highest"][high > habits["highest"] + margin] = np.inf
        habits["constant"][(low < habits["constant"]) | (high > habits["constant"])] = np.nan

    def stuck(self, observed: Floats) -> Bools:
        """For each series, whether it is stuck at its latest reading."""
        recent = ~np.isnan(observed[-_OPEN_ROWS:])
        stuck = np.zeros(len(self.habits), np.bool_)
        for series in np.flatnonzero(recent.any(axis=0)).tolist():
            row = len(observed) - 1 - int(recent[::-1, series].argmax())
            stuck[series] = is_stuck(observed, self.habits, row, series)
        return stuck

    def stuck_readings(self, frame: Frame, observed: Floats) -> Ints:
        """For each series of a screened table, how many readings belong to a stuck run."""
        counts = np.zeros(len(self.habits), np.int64)
        doubted = np.bincount(_doubted(frame.values, observed)[1], minlength=len(counts))
        # A series that never moved stays in the frame, where no method can make use of it.
        constant = ~np.isnan(self.habits["constant"])
        for series in np.flatnonzero(constant | (doubted >= self.habits["run"])).tolist():
            suspect = np.isnan(frame.values[:, series]) | constant[series]
            rows = np.flatnonzero(suspect & ~np.isnan(observed[:, series]))
            for run in np.split(rows, np.flatnonzero(np.diff(observed[rows, series])) + 1):
                spots = run[:: -max(len(run) // 8, 1)].tolist()
                if any(is_stuck(observed, self.habits, row, series) for row in spots):
                    counts[series] += len(run)
        return counts

    def reindex(self, old: Ints) -> None:
        self.habits = np.concatenate([self.habits, unknown_habits(1)])[old]
        self._spoiled_tick = np.append(self._spoiled_tick, _NEVER)[old]
        if (old < 0).any():
            self._joined_tick = self._revised_tick

    def save(self) -> Arrays:
        return {
            "habits": self.habits[:, None].view(np.float64),
            "spoiled": self._spoiled_tick,
            "ticks": np.array([self._learned_tick, self._revised_tick, self._joined_tick]),
        }

    def load(self, state: Arrays) -> None:
        self.habits = state["habits"].copy().view(self.habits.dtype).ravel()
        self._spoiled_tick = state["spoiled"].copy()
        self._learned_tick, self._revised_tick, self._joined_tick = state["ticks"].tolist()


def _doubted(trusted: Floats, observed: Floats) -> tuple[Ints, Ints]:
    """The rows and series of the readings that screening took out."""
    return np.divmod(np.flatnonzero(np.isnan(trusted) > np.isnan(observed)), observed.shape[1])
