"""When a stream's models are learnt again, and when from scratch."""

from dataclasses import dataclass

import numpy as np

from gapmend.engine.recovery.auto.layout import varied
from gapmend.engine.recovery.method import Frame
from gapmend.engine.recovery.sampling import doubling_interval
from gapmend.models.arrays import Arrays, Bools, Floats, Ints
from gapmend.models.times import DAY_MS

_CHECK_TICKS = 144
_LONGEST_PAUSE_MS = 21 * DAY_MS
_SHORTEST_PAUSE, _LONGEST_PAUSE = 2 * _CHECK_TICKS, 30 * _CHECK_TICKS
# A series with fewer readings than this is young: what it is like is still far from known.
_GROWN_UP = 1000
_FIRST_READINGS = 8
_LESSONS_BETWEEN_FRESH_STARTS = 16
_NEVER = -(2**62)


def _count_readings(values: Floats, series: Ints) -> Ints:
    counts: Ints = (~np.isnan(values[-2 * _LONGEST_PAUSE :].take(series, axis=1))).sum(axis=0)
    return counts


@dataclass
class Syllabus:
    taught: int  # the tick of the last lesson
    joined: int  # about the tick at which a series last joined; `_NEVER` until the next check
    refreshers: int  # lessons since the last fresh start
    readings: Ints  # [series]: at the last fresh start

    @classmethod
    def blank(cls, series_count: int) -> "Syllabus":
        return cls(_NEVER, _NEVER, 0, np.zeros(series_count, np.int64))

    def next_check(self, tick: int) -> int:
        age = tick - self.joined
        if self.joined == _NEVER:
            age = 0 if self.taught == _NEVER else 2 * _FIRST_READINGS
        interval = _CHECK_TICKS if age >= 2 * _CHECK_TICKS else doubling_interval(age, _CHECK_TICKS)
        return (tick // interval + 1) * interval

    def decide(self, frame: Frame, modelled: Bools) -> tuple[bool, bool]:
        """Whether to learn now, and whether from scratch. Takes note that it will be done."""
        values, tick = frame.values, frame.first_tick + len(frame.values) - 1
        if self.joined == _NEVER:
            self.joined = frame.first_tick if self.taught == _NEVER else tick - 2 * _FIRST_READINGS
        young = np.flatnonzero(modelled & (self.readings < _GROWN_UP))
        growth = 2 if len(values) < _GROWN_UP else 4
        grown = _count_readings(values, young) > growth * self.readings[young]
        # Everybody is learnt anew for a newcomer, so it has to show that it is here to stay.
        others = values[-_CHECK_TICKS:].compress(~modelled, axis=1)
        staying = (~np.isnan(others)).sum(axis=0) >= min(_FIRST_READINGS, len(values) // 4)
        afresh = bool(grown.any() or (staying & varied(others)).any()) or self.taught == _NEVER
        pause = min(max(_LONGEST_PAUSE_MS // frame.step_ms, _SHORTEST_PAUSE), _LONGEST_PAUSE)
        if not afresh and tick - self.taught < min(pause, len(values) // 5):
            return False, False
        afresh |= self.refreshers >= _LESSONS_BETWEEN_FRESH_STARTS
        self.taught, self.refreshers = tick, 0 if afresh else self.refreshers + 1
        if afresh:
            self.readings = _count_readings(values, np.arange(len(modelled)))
        return True, afresh

    def reindex(self, old: Ints) -> None:
        self.readings = np.append(self.readings, 0)[old]
        if (old < 0).any():
            self.joined = _NEVER

    def save(self) -> Arrays:
        ticks = np.array([self.taught, self.joined, self.refreshers])
        return {"ticks": ticks, "readings": self.readings.copy()}

    @classmethod
    def load(cls, state: Arrays) -> "Syllabus":
        taught, joined, refreshers = state["ticks"].tolist()
        return cls(taught, joined, refreshers, state["readings"])
