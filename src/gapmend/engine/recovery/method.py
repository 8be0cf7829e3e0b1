"""What every recovery method takes and gives."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray

from gapmend.engine.similarity.result import Similarities
from gapmend.models.arrays import Arrays, Bools, Codes, Floats, Ints

NAMED_REFERENCES = 5

# Ranking costs time, so a method asks for it only when it needs it.
Rank = Callable[[], Similarities]
# Told the share of the work that is done, from 0 to 1.
Progress = Callable[[float], None]


class Withheld(IntEnum):
    """Why a cell has no estimate. The numbers are stored, so they never change."""

    NO = 0
    TOO_LONG = 1
    RETIRED = 2
    NO_READINGS = 3
    NO_SUPPORT = 4
    NOT_DUE = 5

    @property
    def reason(self) -> str | None:
        return _REASONS.get(self)


_REASONS = {
    Withheld.TOO_LONG: "the gap is longer than max_gap",
    Withheld.RETIRED: "the series was silent for longer than retire_after",
    Withheld.NO_READINGS: "the series has too few readings to learn from",
    Withheld.NO_SUPPORT: "no reference or nearby reading supports an estimate",
    Withheld.NOT_DUE: "the series was not due at this tick",
}


@dataclass(frozen=True)
class Frame:
    """Consecutive ticks of a network. Row `i` is tick `first_tick + i`.

    A tick's time is `tick * step_ms` plus less than one step, so it tells the time of day.
    """

    values: Floats  # [tick, series], C-contiguous; NaN where missing or not to be trusted
    first_tick: int
    step_ms: int


@dataclass(frozen=True)
class Blocks:
    """Rows `start` up to, but without, `stop` of one series each."""

    series: Ints
    start: Ints
    stop: Ints

    def __len__(self) -> int:
        return len(self.series)

    def __getitem__(self, chosen: Ints | Bools | slice) -> "Blocks":
        return Blocks(self.series[chosen], self.start[chosen], self.stop[chosen])

    @property
    def lengths(self) -> Ints:
        return self.stop - self.start

    def cells(self) -> tuple[Ints, Ints]:
        """The row and the series of every cell, block after block."""
        lengths = self.lengths
        rows = np.repeat(self.stop - np.cumsum(lengths), lengths)
        rows += np.arange(len(rows))
        return rows, np.repeat(self.series, lengths)

    def batches(self, size: int = 100_000) -> Iterator[tuple[slice, slice]]:
        """Runs of whole blocks with about `size` cells: which blocks, and which cells."""
        offsets = np.concatenate([[0], np.cumsum(self.lengths)])
        firsts = np.flatnonzero(np.diff(offsets[:-1] // size, prepend=-1)).tolist()
        for first, stop in pairwise([*firsts, len(self)]):
            yield slice(first, stop), slice(offsets[first], offsets[stop])


@dataclass(frozen=True)
class Estimates:
    """One entry for each cell that was asked for, in the order asked."""

    value: Floats  # NaN where withheld
    lower: Floats
    upper: Floats
    references: NDArray[np.int16]  # [cell, NAMED_REFERENCES]: those that mattered most, then -1
    withheld: Codes

    @classmethod
    def empty(cls, count: int, why: Withheld = Withheld.NO_SUPPORT) -> Self:
        """Cells that are all withheld, to be written into."""
        value, lower, upper = (np.full(count, np.nan) for _ in range(3))
        references = np.full((count, NAMED_REFERENCES), -1, np.int16)
        return cls(value, lower, upper, references, np.full(count, why, np.uint8))

    def __len__(self) -> int:
        return len(self.value)

    def __getitem__(self, chosen: Ints | Bools | slice) -> "Estimates":
        return Estimates(*(column[chosen] for column in vars(self).values()))

    def __setitem__(self, chosen: Ints | Bools | slice, other: "Estimates") -> None:
        for name, column in vars(self).items():
            column[chosen] = getattr(other, name)

    def withhold(self, chosen: Ints | Bools | slice, why: Withheld) -> None:
        self[chosen] = Estimates.empty(1, why)


class Method(Protocol):
    """A way to estimate missing readings, made with `(settings, step_ms, series_count)`.

    A crash is repaired by replay, so results must repeat to the last bit: they may depend on
    the frames and on where the lessons fell, never on how the ticks in between were grouped
    into calls, nor on a `save` and `load` in between. Frames are never written to.
    """

    def next_lesson(self, tick: int) -> int:
        """The first tick after `tick` at whose close the method wants to `learn`."""

    def learn(self, frame: Frame, rank: Rank) -> None:
        """Learn from the window, whose last row has just closed."""

    def live(self, frame: Frame, first_row: int, rows: Ints, series: Ints) -> Estimates:
        """Estimate cells, ordered by row, each from its own row and the earlier ones alone.

        The rows from `first_row` on are new. Every closed row is new in exactly one call, even
        if no cell is asked for, except in stretches in which the whole network has retired.
        """

    def final(self, frame: Frame, blocks: Blocks, horizon: Ints) -> Estimates:
        """Estimate each block from the rows before its `horizon`. Changes no state."""

    def fill(self, frame: Frame, rank: Rank, blocks: Blocks, progress: Progress) -> Estimates:
        """Learn from a whole table and estimate its blocks, with hindsight."""

    def reindex(self, old: Ints) -> None:
        """Series `i` is from now on the one that was `old[i]`, or a new one where that is -1."""

    def save(self) -> Arrays: ...

    def load(self, state: Arrays) -> None: ...
