"""What the engine gives out. Cells stay in arrays until someone asks for records."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count, repeat
from typing import Literal

import numpy as np

from gapmend.engine.recovery.method import Estimates, Withheld
from gapmend.models.arrays import Floats, Ints
from gapmend.models.readings import Refusal
from gapmend.models.records import Completed, Imputation, ImputationStatus, Record
from gapmend.models.times import format_time

CellStatus = ImputationStatus | Literal["completed"]

_REASONS = [why.reason for why in Withheld]
# Bounds the memory that records take while they are made.
_AT_ONCE = 20_000


@dataclass(frozen=True)
class Cells:
    """Records for many cells, numbered on from `revision`. `completed` goes to that topic."""

    network: str
    names: list[str]
    series: Ints
    time_ms: Ints
    estimates: Estimates
    status: CellStatus
    method: str
    revision: int

    def records(self) -> Iterator[Record]:
        for start in range(0, len(self.series), _AT_ONCE):
            yield from self._records(slice(start, start + _AT_ONCE))

    def _records(self, part: slice) -> Iterator[Record]:
        names, estimates = self.names, self.estimates[part]
        times_ms = self.time_ms[part].tolist()
        spelled = {ms: format_time(ms) for ms in set(times_ms)}
        keys = (
            repeat(self.network),
            [names[series] for series in self.series[part].tolist()],
            [spelled[ms] for ms in times_ms],
        )
        value, lower, upper = map(_nullable, (estimates.value, estimates.lower, estimates.upper))
        revisions = count(self.revision + part.start)
        reasons = [_REASONS[why] for why in estimates.withheld.tolist()]
        if self.status == "completed":
            marks = [
                "withheld" if reason else "observed" if low is None else "estimated"
                for reason, low in zip(reasons, lower, strict=True)
            ]
            return map(Completed, *keys, value, marks, revisions, lower, upper, reasons)
        labels = repeat(self.status), repeat(self.method), self._references(estimates)
        return map(Imputation, *keys, value, lower, upper, *labels, revisions, reasons)

    def _references(self, estimates: Estimates) -> list[list[str]]:
        named = np.array([*self.names, ""], object)[estimates.references].tolist()
        return [row if row[-1] else [name for name in row if name] for row in named]


def _nullable(values: Floats) -> list[float | None]:
    plain: list[float | None] = values.tolist()
    return [None if x != x else x for x in plain] if np.isnan(values).any() else plain


@dataclass
class Output:
    """Everything that one step of the engine brought about, in order."""

    parts: list[Cells | Record] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)

    def records(self) -> Iterator[Record]:
        for part in self.parts:
            if isinstance(part, Cells):
                yield from part.records()
            else:
                yield part


@dataclass
class Outbox:
    """Collects one network's output, and numbers its records so that every key's revision rises."""

    network: str
    revision: int
    # Wanted is only what each cell got as its tick closed, withheld or not; the rest is spared.
    live_only: bool = False
    output: Output = field(default_factory=Output)

    def keep_up_with(self, now_ms: int) -> None:
        """Revisions then go on rising after a reset, or a replay by another version."""
        self.revision = max(self.revision, now_ms * 1000)

    def next_revision(self, records: int = 1) -> int:
        self.revision += records
        return self.revision - records

    def drain(self) -> Iterator[Output]:
        output, self.output = self.output, Output()
        if output.parts or output.refusals or output.notices:
            yield output
