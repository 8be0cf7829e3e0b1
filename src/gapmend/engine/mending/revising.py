"""Revising one series' gaps after late readings, or after its rhythm turned out otherwise."""

from typing import NamedTuple

import numpy as np

from gapmend.engine.cadence import MEMORY, PERIOD, mark_due, new_rhythms
from gapmend.engine.mending.ledger import GapStatus, Ledger, is_estimated
from gapmend.engine.mending.tracks import NEVER
from gapmend.engine.mending.window import (
    AWAITED,
    CHANGED,
    RETRACTED,
    STATUS,
    WAS_OBSERVED,
    WITHHELD,
)
from gapmend.engine.output import CellStatus
from gapmend.engine.placing import SILENT
from gapmend.engine.recovery.method import Blocks, Withheld
from gapmend.models.arrays import Bools, Ints


class _Run(NamedTuple):
    """A gap, in ticks."""

    start: int
    end: int
    ticks: int
    is_open: bool


class Revision:
    """Works out the gaps around the changed cells afresh, and publishes what differs.

    It covers the rows from `low` up to `high`, which end at the window's edge or at an unchanged
    reading, so that every gap, old or new, lies wholly inside or outside.
    """

    def __init__(self, ledger: Ledger, column: int) -> None:
        self.ledger, self.column = ledger, column
        self.track = ledger.tracks[column]
        window = ledger.window
        learn_from, self.low, self.high = self._extent()
        self.first_tick = window.first + self.low
        self.reaches_now = self.high == len(window)
        self.state = window.state[self.low : self.high, column]
        self.observed = ~np.isnan(window.observed[self.low : self.high, column])
        self.changed = self.state & CHANGED != 0

        reported = window.off_tick[learn_from : self.high, column] != SILENT
        due, self.rhythm = np.zeros_like(reported), new_rhythms(1)
        mark_due(reported, due, self.rhythm, 0, 0)
        self.reported, self.due = reported[self.low - learn_from :], due[self.low - learn_from :]

    def publish(self) -> None:
        ticks = self.first_tick + np.arange(len(self.state))
        before = self.track["edge_observed"] if self.low == 0 else NEVER
        last_observed = np.maximum.accumulate(np.where(self.observed, ticks, before))
        was_missing = self.state & STATUS != 0
        # Before the first reading in view, the rhythm cannot be told: what was due stays due.
        due = np.where(last_observed < self.first_tick, was_missing | self.reported, self.due)
        awake = ticks - last_observed <= self.ledger.retire_ticks
        missing = due & awake & ~self.observed

        was_observed = np.where(self.changed, self.state & WAS_OBSERVED != 0, self.observed)
        old = self._gaps(was_missing, was_observed, bool(self.track["gap_ticks"]))
        new = self._gaps(missing, self.observed, bool(awake[-1]))
        self._update_cells(missing, was_missing)
        if self.reaches_now:
            self._update_track(ticks, int(last_observed[-1]), new)
        self.track["changed_from"] = self.track["changed_to"] = NEVER

        starts = {gap.start for gap in new}
        for gap in old:
            if gap.start not in starts:
                self.ledger.announce(self.column, gap.start, gap.end, gap.ticks, "withdrawn")
        # A corrected edge changes the estimates even where the gap stays as it was.
        near_change = np.convolve(self.changed, np.ones(3))[1:-1] > 0
        stirred = ticks[near_change & missing]
        unchanged = set(old)
        self._estimate([g for g in new if g not in unchanged or _holds_any(g, stirred)])

    def _extent(self) -> tuple[int, int, int]:
        """Where to learn the rhythm from, and the rows to revise: MEMORY readings either way."""
        window = self.ledger.window
        start = max(self.track["changed_from"] - window.first, 0)
        stop = self.track["changed_to"] - window.first + 1
        reach = 4 * MEMORY
        while True:
            low, high = max(start - reach, 0), min(stop + reach, len(window))
            before = low + np.flatnonzero(~np.isnan(window.observed[low:start, self.column]))
            after = stop + np.flatnonzero(~np.isnan(window.observed[stop:high, self.column]))
            enough_before, enough_after = len(before) > 2 * MEMORY, len(after) > MEMORY
            if (enough_before or low == 0) and (enough_after or high == len(window)):
                return (
                    low,
                    int(before[-MEMORY]) if enough_before else 0,
                    int(after[MEMORY]) + 1 if enough_after else len(window),
                )
            reach *= 4

    def _gaps(self, missing: Bools, observed: Bools, may_be_open: bool) -> list[_Run]:
        rows = np.flatnonzero(missing)
        readings_before = np.cumsum(observed)
        groups, firsts, counts = np.unique(
            readings_before[rows], return_index=True, return_counts=True
        )
        starts, ends = (rows[i] + self.first_tick for i in (firsts, firsts + counts - 1))
        spans = dict(
            zip(groups.tolist(), np.stack([starts, ends, counts], 1).tolist(), strict=True)
        )
        if self.low == 0 and (expired := int(self.track["edge_ticks"])):
            _, end, count = spans.get(0, (0, int(self.track["edge_end"]), 0))
            spans[0] = [int(self.track["edge_start"]), end, count + expired]
        open_group = readings_before[-1] if may_be_open and self.reaches_now else -1
        return [
            _Run(start, end, count, bool(group == open_group))
            for group, (start, end, count) in sorted(spans.items())
        ]

    def _update_cells(self, missing: Bools, was_missing: Bools) -> None:
        ledger, state = self.ledger, self.state
        estimated = is_estimated(state)
        retracted = self.observed & (estimated | (self.changed & (state & RETRACTED != 0)))
        void = ~missing & ~self.observed & (estimated | (state & RETRACTED != 0))
        completed = ~missing & (self.changed | was_missing)
        endings: dict[CellStatus, Bools] = {"retracted": retracted, "withdrawn": void}
        for status, cells in endings.items():
            if cells.any():
                rows, series = self._cells(cells)
                ledger.publish(rows, series, ledger.as_observed(rows, series), status)
        if ledger.settings.publish_completed:
            rows, series = self._cells(completed)
            ledger.complete(rows, series, ledger.as_observed(rows, series))

        # A cell whose retracted reading is gone again must be answered like a published one.
        reopened = missing & (state & RETRACTED != 0)
        revised = np.where(missing, np.where(was_missing, state & STATUS, AWAITED), 0)
        revised[self.observed & (retracted | (state & RETRACTED != 0))] = RETRACTED
        revised[reopened] = AWAITED | RETRACTED
        ledger.window.touch_rows(self.low + np.flatnonzero(revised != state))
        state[:] = revised

    def _update_track(self, ticks: Ints, last_observed: int, gaps: list[_Run]) -> None:
        track = self.track
        track["last_observed"] = last_observed
        if last_observed == NEVER:
            track["last_report"] = NEVER
        elif self.reported.any():
            track["last_report"] = ticks[self.reported][-1]
        self.ledger.rhythms[self.column] = self.rhythm[0]
        was_open_from = track["gap_start"] if track["gap_ticks"] else NEVER
        track["gap_ticks"] = 0
        if gaps and gaps[-1].is_open:
            track["gap_start"], track["gap_end"], track["gap_ticks"], _ = gaps[-1]
            if track["gap_start"] != was_open_from:
                track["gap_reason"] = Withheld.NO

    def _estimate(self, gaps: list[_Run]) -> None:
        ledger, window, column = self.ledger, self.ledger.window, self.column
        period = max(int(self.rhythm[0, PERIOD]), 1)
        too_long = [gap for gap in gaps if gap.end - gap.start + period > ledger.max_gap_ticks]
        for gap in too_long:
            ledger.withhold(self._missing_rows(gap), column, Withheld.TOO_LONG)
            stands: GapStatus = "open" if gap.is_open else "closed"
            ledger.announce(column, gap.start, gap.end, gap.ticks, stands, Withheld.TOO_LONG)
            if gap.is_open:
                self.track["gap_reason"] = Withheld.TOO_LONG
        gaps = sorted(set(gaps) - set(too_long))

        closed = [gap for gap in gaps if not gap.is_open]
        horizon = np.full(len(closed), len(window))
        reasons = ledger.finalise(self._blocks(closed), horizon).tolist()
        for gap, why in zip(closed, reasons, strict=True):
            ledger.announce(column, gap.start, gap.end, gap.ticks, "closed", why)

        if gaps and gaps[-1].is_open:
            self.track["gap_reason"] = Withheld.NO
            rows = self._missing_rows(gaps[-1])
            status = window.state[rows, column] & STATUS
            rows = rows[(status == AWAITED) | (status >= WITHHELD)]
            if len(rows):
                block = self._blocks(gaps[-1:])
                estimates = ledger.recovery.final(ledger.frame, block, np.array([len(window)]))
                series = np.full(len(rows), column)
                ledger.issue(rows, series, estimates[rows - block.start[0]], "provisional")
            ledger.announce_open(column)

    def _blocks(self, gaps: list[_Run]) -> Blocks:
        first = self.ledger.window.first
        start = np.array([max(gap.start - first, 0) for gap in gaps], np.int64)
        stop = np.array([max(gap.end + 1 - first, 0) for gap in gaps], np.int64)
        return Blocks(np.full(len(gaps), self.column), start, stop)

    def _missing_rows(self, gap: _Run) -> Ints:
        window = self.ledger.window
        start, stop = max(gap.start - window.first, 0), max(gap.end + 1 - window.first, 0)
        return start + np.flatnonzero(window.state[start:stop, self.column] & STATUS)

    def _cells(self, chosen: Bools) -> tuple[Ints, Ints]:
        rows = self.low + np.flatnonzero(chosen)
        return rows, np.full(len(rows), self.column)


def _holds_any(gap: _Run, ticks: Ints) -> bool:
    return bool(np.searchsorted(ticks, gap.start) < np.searchsorted(ticks, gap.end, side="right"))
