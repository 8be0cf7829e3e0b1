"""How far each input partition has been read, so that an unread one causes no gap."""

from dataclasses import dataclass, field

import numpy as np

from gapmend.engine.compiled import kernel
from gapmend.engine.mending.tracks import NEVER
from gapmend.engine.ordering.roster import DOUBTED, HEARD, LATEST, SECOND, Roster
from gapmend.engine.ordering.waiting import Batch
from gapmend.models.arrays import Ints
from gapmend.models.readings import Clock

# A producer fills its partitions one batch at a time, so one at its end may still be behind.
IDLE_MS = 2000
# Of a pause between two batches, this much counts as time in which the network was busy.
_BUSY_PAUSE_MS = 500

# The entries of `Source.tail`: its last reading, and the last trusted one before that.
_BEFORE_MS, _BEFORE_SERIES, _LAST_MS, _LAST_SERIES = range(4)


@dataclass
class Source:
    next_offset: int = 0
    tail: Ints = field(default_factory=lambda: np.full(4, NEVER))
    heard_ms: int = NEVER
    heard_busy_ms: int = 0
    drained_ms: int = NEVER
    behind: bool = False
    dormant: bool = False
    exists: bool = True

    def progress_ms(self, step_ms: int) -> int:
        """Its last stamp, but a jump counts only once a second reading has confirmed it."""
        return int(min(self.tail[_LAST_MS], self.tail[_BEFORE_MS] + step_ms))


@dataclass
class Sources:
    """A source stops holding the network back only when it is at its end and has stayed there.

    That is so when the whole input has been quiet for IDLE_MS, or when the others have been
    busy for that long without it. A stall of all producers thus singles out none of them.
    """

    known: dict[str, Source] = field(default_factory=dict)
    listed_ms: int = NEVER
    now_ms: int = NEVER
    pushed_ms: int = NEVER
    busy_ms: int = 0

    def hear(self, name: str, next_offset: int, now_ms: int) -> None:
        self.now_ms = max(self.now_ms, now_ms)
        self.busy_ms += min(max(now_ms - self.pushed_ms, 0), _BUSY_PAUSE_MS)
        self.pushed_ms = max(self.pushed_ms, now_ms)
        source = self.source(name)
        source.next_offset, source.dormant = next_offset, False
        source.heard_ms, source.heard_busy_ms = now_ms, self.busy_ms

    def source(self, name: str) -> Source:
        if name not in self.known:
            self.known[name] = Source(heard_busy_ms=self.busy_ms)
        return self.known[name]

    def note(self, clock: Clock) -> None:
        self.now_ms = max(self.now_ms, clock.now_ms)
        if clock.now_ms >= self.listed_ms:
            self.listed_ms = clock.now_ms
            listed = set(clock.sources)
            for name in sorted(listed | self.known.keys()):
                self.source(name).exists = name in listed
        for name in clock.behind:
            source = self.source(name)
            if clock.now_ms >= source.drained_ms:
                source.behind, source.dormant = True, False
        for name, end in clock.drained.items():
            source = self.source(name)
            # Anything else is an old report from a worker that had been paused.
            if end >= source.next_offset and clock.now_ms >= source.drained_ms:
                source.behind, source.drained_ms = False, clock.now_ms
                silent_ms = min(self.busy_ms - source.heard_busy_ms, clock.now_ms - source.heard_ms)
                source.dormant = silent_ms >= IDLE_MS

    @property
    def read_until_ms(self) -> int:
        """The wall-clock time up to which every source has been read."""
        present = [source for source in self.known.values() if source.exists]
        if self.listed_ms == NEVER or any(source.behind for source in present):
            return NEVER
        return min((source.drained_ms for source in present), default=self.listed_ms)

    @property
    def quiet(self) -> bool:
        return self.read_until_ms >= self.pushed_ms + IDLE_MS

    def progress_ms(self, step_ms: int) -> int:
        """The event time that every source has reached, of those that hold the network back."""
        if self.pushed_ms == NEVER or self.quiet:
            return -NEVER
        if self.listed_ms == NEVER:
            return NEVER
        fresh_ms = self.now_ms - IDLE_MS
        return min(
            (
                source.progress_ms(step_ms)
                for source in self.known.values()
                if source.exists and not (source.dormant and source.drained_ms >= fresh_ms)
            ),
            default=-NEVER,
        )


def count_votes(source: Source, batch: Batch, roster: Roster, step_ms: int, far_ms: int) -> Ints:
    """Note each series' progress. Returns the readings stamped far ahead of those around them.

    Each is a row of: series, stamp, and the stamp of the reading that followed.
    """
    strays = np.empty((len(batch), 3), np.int64)
    arrays = batch.series, batch.time_ms, source.tail, roster.votes, strays
    found = _count_votes(*arrays, roster.arrivals, step_ms, far_ms)
    roster.arrivals += len(batch)
    return strays[:found]


@kernel
def _count_votes(
    series: Ints,
    time_ms: Ints,
    tail: Ints,
    votes: Ints,
    strays: Ints,
    arrivals: int,
    step_ms: int,
    far_ms: int,
) -> int:
    """History in order is never doubted: no reading in it is ahead of the next one."""
    found = 0
    before, before_series, last, last_series = tail
    for i in range(len(series)):
        stamp = time_ms[i]
        if last != NEVER:
            stride = far_ms if before_series == last_series else step_ms + step_ms // 2
            jumped = before != NEVER and last > before + stride
            doubted = jumped and last > stamp + step_ms // 2
            votes[last_series, DOUBTED] = doubted
            if not doubted:
                before, before_series = last, last_series
            elif votes[last_series, LATEST] == last:
                votes[last_series, LATEST] = votes[last_series, SECOND]
            if doubted and last > stamp + far_ms and -step_ms <= stamp - before <= far_ms // 3:
                strays[found, 0], strays[found, 1], strays[found, 2] = last_series, last, stamp
                found += 1
        last, last_series = stamp, series[i]
        votes[last_series, HEARD] = arrivals + i
        if stamp > votes[last_series, LATEST]:
            votes[last_series, SECOND] = votes[last_series, LATEST]
            votes[last_series, LATEST] = stamp
        elif votes[last_series, SECOND] < stamp < votes[last_series, LATEST]:
            votes[last_series, SECOND] = stamp
    tail[_BEFORE_MS], tail[_BEFORE_SERIES] = before, before_series
    tail[_LAST_MS], tail[_LAST_SERIES] = last, last_series
    return found
