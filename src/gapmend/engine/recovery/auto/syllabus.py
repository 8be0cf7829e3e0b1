"""When a stream's models are learnt again, and when from scratch."""

from dataclasses import dataclass

import numpy as np

from gapmend.engine.recovery.auto.layout import varied
from gapmend.engine.recovery.method import Frame
from gapmend.engine.recovery.sampling import doubling_interval
from gapmend.models.arrays import Arrays, Bools, Ints
from gapmend.models.times import DAY_MS

_CHECK_TICKS = 144
_LONGEST_PAUSE_MS = 21 * DAY_MS
_SHORTEST_PAUSE, _LONGEST_PAUSE = 2 * _CHECK_TICKS, 30 * _CHECK_TICKS
# A series with fewer readings than this is young: what it is like is still far from known.
_GROWN_UP = 1000
_LESSONS_BETWEEN_FRESH_STARTS = 16
_NEVER = -(2**62)


@dataclass
class Syllabus:
    taught: int  # the tick of the last lesson
    joined: int  # the last lesson's tick when a series last joined, or the first row's
    refreshers: int  # lessons since the last fresh start
    readings: Ints  # [series]: at the last fresh start, counting up to `_GROWN_UP`

    @classmethod
    def blank(cls, series_count: int) -> "Syllabus":
        return cls(_NEVER, _NEVER, 0, np.zeros(series_count, np.int64))

    def next_check(self, tick: int) -> int:
        age = 0 if self.joined == _NEVER else tick - self.joined
        interval = _CHECK_TICKS if age >= 2 * _CHECK_TICKS else doubling_interval(age, _CHECK_TICKS)
        return (tick // interval + 1) * interval

    def decide(self, frame: Frame, modelled: Bools) -> tuple[bool, bool]:
        """Whether to learn now, and whether from scratch. Takes note that it will be done."""
        values, tick = frame.values, frame.first_tick + len(frame.values) - 1
        if self.joined == _NEVER:
            self.joined = frame.first_tick if self.taught == _NEVER else tick
        young = np.flatnonzero(self.readings < _GROWN_UP)
        recent = values[-4 * _LONGEST_PAUSE :].take(young, axis=1)
        readings = (~np.isnan(recent)).sum(axis=0) * varied(recent)
        afresh = bool((readings > 2 * self.readings[young]).any()) or self.taught == _NEVER
        afresh |= bool(varied(values[-_CHECK_TICKS:].compress(~modelled, axis=1)).any())
        pause = min(max(_LONGEST_PAUSE_MS // frame.step_ms, _SHORTEST_PAUSE), _LONGEST_PAUSE)
        if not afresh and tick - self.taught < min(pause, len(values) // 5):
            return False, False
        afresh |= self.refreshers >= _LESSONS_BETWEEN_FRESH_STARTS
        self.taught, self.refreshers = tick, 0 if afresh else self.refreshers + 1
        if afresh:
            self.readings[young] = np.minimum(readings, _GROWN_UP)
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
