"""Which sources to pause, so that readings do not pile up waiting for a slower partition.

Only a source that is being read, and has records left, holds others back. So one source always
moves, whatever the stamps say, and wrong clocks or networks at different times cannot deadlock.
"""

import zlib
from collections import defaultdict, deque
from collections.abc import Collection, Iterable

from gapmend.models.limits import MAX_WAITING_READINGS

# The event time that a source has reached, by a short hash of each network's name.
Reached = dict[int, int]

_MOST_AHEAD = 500_000
_MOST_BATCHES = 10_000
# What other workers are told must fit in the 4 kB of a commit's metadata.
_MOST_TOLD = 100
_NEVER = -(2**63)


class Pace:
    def __init__(self, source_count: int) -> None:
        self.paused: set[str] = set()
        self._allowance = min(_MOST_AHEAD, MAX_WAITING_READINGS // (4 * max(source_count, 1)))
        self._reached: dict[str, Reached] = defaultdict(dict)
        # Batches that slower sources may not have passed: network, time, number of readings.
        self._ahead: dict[str, deque[tuple[int, int, int]]] = defaultdict(
            lambda: deque(maxlen=_MOST_BATCHES)
        )

    def sent(self, source: str, network: str, time_ms: int, count: int) -> None:
        key = zlib.crc32(network.encode())
        reached = self._reached[source]
        reached.pop(key, None)
        reached[key] = time_ms
        self._ahead[source].append((key, time_ms, count))

    def told(self, source: str) -> Reached:
        """The progress of the networks last seen in a source, for other workers."""
        return dict(list(self._reached[source].items())[-_MOST_TOLD:])

    def choose(self, behind: Collection[str], elsewhere: Iterable[Reached]) -> None:
        """Update `paused`. `elsewhere` is the progress of other workers' moving sources."""
        self.paused.intersection_update(behind)
        others = list(elsewhere)
        for source in behind:
            moving = [self._reached[other] for other in {*behind} - self.paused - {source}]
            # Resuming only at half the allowance spares refetching.
            limit = self._allowance // (2 if source in self.paused else 1)
            if self._lead(source, moving + others) > limit:
                self.paused.add(source)
            else:
                self.paused.discard(source)

    def _lead(self, source: str, moving: list[Reached]) -> int:
        """How many of a source's readings wait for the others."""
        ahead = self._ahead[source]
        waiting = [
            (key, time_ms, count)
            for key, time_ms, count in ahead
            if any(reached.get(key, _NEVER) < time_ms for reached in moving)
        ]
        ahead.clear()
        ahead.extend(waiting)
        return sum(count for _, _, count in waiting)
