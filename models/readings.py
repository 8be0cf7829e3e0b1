"""What the engine takes in."""

from dataclasses import dataclass

from gapmend.models.arrays import Floats, Ints


@dataclass(frozen=True)
class Readings:
    """One network's readings, in the order in which they arrived. NaN is a null value."""

    names: list[str]
    series: Ints  # positions in `names`
    time_ms: Ints
    value: Floats

    def __len__(self) -> int:
        return len(self.series)


@dataclass(frozen=True)
class Origin:
    """Where a batch of readings came from. A source is one partition of one input topic."""

    source: str
    offset: Ints  # of each reading's record; never falls, and one record is never split
    now_ms: int  # the wall clock when the batch was read


@dataclass(frozen=True)
class Clock:
    """What one ingest agent knew of the sources at one moment."""

    now_ms: int
    sources: list[str]  # all that exist, whoever reads them
    drained: dict[str, int]  # this agent's that are read to their end, with the next offset
    behind: list[str]  # this agent's that have unread records


@dataclass(frozen=True)
class Refusal:
    """A reading that the engine cannot use. Its record belongs in the dead letters."""

    source: str
    offset: int
    series: str
    time_ms: int
    cause: str  # one of a few fixed words, fit for a metric's label
    reason: str
