"""Putting readings into cells, so that each tick counts exactly one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gapmend.engine.compiled import kernel
from gapmend.models.arrays import Bools, Codes, Floats, Ints

OffTick = NDArray[np.int32]  # a stamp's distance from its tick in milliseconds, or SILENT
SILENT = np.iinfo(np.int32).min

# What became of a reading. The last two are conflicts: another stamp, with another value.
FIRST, REPEATED, CORRECTED, WON, LOST = range(5)


@dataclass(frozen=True)
class Placed:
    """Per reading. Where two stamps met in a cell, `loser_*` describe the one that is not kept."""

    outcome: Codes
    loser_off_tick: OffTick
    loser_value: Floats

    @property
    def changed(self) -> Bools:
        changed: Bools = (self.outcome != REPEATED) & (self.outcome != LOST)
        return changed

    def __getitem__(self, chosen: Any) -> "Placed":
        return Placed(self.outcome[chosen], self.loser_off_tick[chosen], self.loser_value[chosen])


def place(
    observed: Floats, off_ticks: OffTick, rows: Ints, columns: Ints, off_tick: Ints, value: Floats
) -> Placed:
    """The stamp nearer the tick wins, then the later stamp, then the later reading."""
    count = len(rows)
    placed = Placed(np.empty(count, np.uint8), np.full(count, SILENT, np.int32), np.empty(count))
    results = placed.outcome, placed.loser_off_tick, placed.loser_value
    _place(observed, off_ticks, rows, columns, off_tick, value, *results)
    return placed


@kernel
def _place(
    observed: Floats,
    off_ticks: OffTick,
    rows: Ints,
    columns: Ints,
    off_tick: Ints,
    value: Floats,
    outcome: Codes,
    loser_off_tick: OffTick,
    loser_value: Floats,
) -> None:
    for i in range(len(rows)):
        row, column, off = rows[i], columns[i], min(max(off_tick[i], SILENT + 1), -SILENT - 1)
        held_off, held = off_ticks[row, column], observed[row, column]
        same = held == value[i] or (np.isnan(held) and np.isnan(value[i]))
        if held_off == SILENT:
            outcome[i] = FIRST
        elif off == held_off:
            outcome[i] = REPEATED if same else CORRECTED
        elif abs(off) < abs(held_off) or (abs(off) == abs(held_off) and off > 0):
            outcome[i] = REPEATED if same else WON
            loser_off_tick[i], loser_value[i] = held_off, held
        else:
            outcome[i] = REPEATED if same else LOST
            loser_off_tick[i], loser_value[i] = off, value[i]
            continue
        off_ticks[row, column], observed[row, column] = off, value[i]
