"""The account of missing cells: which there are, and what has been published about each."""

from dataclasses import replace
from typing import Literal

import numpy as np

from gapmend.engine.cadence import new_rhythms
from gapmend.engine.grid import Grid
from gapmend.engine.mending.archive import Archive
from gapmend.engine.mending.tracks import (
    CLOSED,
    NEVER,
    NEW_RHYTHM,
    OPENED,
    OUTGREW,
    follow,
    new_tracks,
    note_expired,
)
from gapmend.engine.mending.window import (
    AWAITED,
    FINAL,
    PROVISIONAL,
    RETRACTED,
    STATUS,
    WITHHELD,
    Window,
)
from gapmend.engine.output import Cells, CellStatus, Outbox
from gapmend.engine.placing import OffTick
from gapmend.engine.recovery.method import Blocks, Estimates, Frame, Withheld
from gapmend.engine.recovery.recovery import Recovery
from gapmend.models.arrays import Bools, Codes, Floats, Ints
from gapmend.models.limits import MAX_WINDOW_TICKS
from gapmend.models.network_settings import NetworkSettings
from gapmend.models.records import Gap
from gapmend.models.times import format_time

GapStatus = Literal["open", "closed", "withdrawn"]


class Ledger:
    """Every `provisional` that it publishes, it later makes final, retracts or withdraws."""

    def __init__(self, settings: NetworkSettings, grid: Grid, first: int, outbox: Outbox) -> None:
        self.settings = settings
        self.grid = grid
        self.outbox = outbox
        self.window = Window([], first)
        self.archive = Archive()
        self.tracks = new_tracks(0)
        self.rhythms = new_rhythms(0)
        self.recovery = Recovery(settings, grid.step_ms, 0)

    @property
    def frame(self) -> Frame:
        return Frame(self.window.usable, self.window.first, self.grid.step_ms)

    @property
    def retire_ticks(self) -> int:
        return min(max(self.settings.retire_after.ticks(self.grid.step_ms), 1), MAX_WINDOW_TICKS)

    @property
    def max_gap_ticks(self) -> int:
        longest = self.settings.max_gap
        return -NEVER if longest is None else longest.ticks(self.grid.step_ms)

    def close(self, observed: Floats, off_tick: OffTick) -> int:
        """Close the next ticks. Returns how many, which is fewer if gaps now need revising."""
        window, first_row = self.window, len(self.window)
        state = np.zeros(observed.shape, np.uint8)
        events = np.empty((observed.size + len(self.tracks), 7), np.int64)
        limits = self.retire_ticks, self.max_gap_ticks
        closed, event_count = follow(
            observed, off_tick, window.stop, self.tracks, self.rhythms, *limits, state, events
        )
        window.cover(window.first, window.stop + closed)
        window.observed[first_row:] = observed[:closed]
        window.off_tick[first_row:] = off_tick[:closed]
        window.state[first_row:] = state[:closed]

        frame = self.frame
        self.recovery.screen(frame, window.observed, first_row, len(window))
        rows, series = np.divmod(np.flatnonzero(state[:closed] == AWAITED), len(self.tracks))
        rows += first_row
        estimates = self.recovery.live(frame, first_row, rows, series)
        if self.outbox.live_only:
            self._add_cells(rows, series, estimates, "provisional")
        self.issue(rows, series, estimates, "provisional")
        if self.settings.publish_completed:
            self._complete_rows(first_row)
        self._follow_up(events[:event_count])
        grown = (self.tracks["gap_ticks"] > 0) & (self.tracks["gap_end"] >= window.stop - closed)
        for column in np.flatnonzero(grown).tolist():
            self.announce_open(column)
        return closed

    def issue(
        self,
        rows: Ints,
        series: Ints,
        estimates: Estimates,
        status: Literal["provisional", "final"],
    ) -> None:
        """Publish estimates. Where one is withheld, whatever was published before is withdrawn."""
        if not len(rows):
            return
        state, withheld = self.window.state, estimates.withheld != 0
        before = state[rows, series]
        published = is_estimated(before) | (before & RETRACTED != 0)
        code = PROVISIONAL if status == "provisional" else FINAL
        state[rows, series] = np.where(withheld, WITHHELD + estimates.withheld, code)
        self.window.touch_rows(rows)
        self.archive.note(rows + self.window.first, series, estimates)
        self.complete(rows, series, estimates)
        if withheld.any():
            gone = withheld & published
            self.publish(rows[gone], series[gone], estimates[gone], "withdrawn")
            self._note_reasons(rows[withheld], series[withheld], estimates.withheld[withheld])
            rows, series, estimates = rows[~withheld], series[~withheld], estimates[~withheld]
        self.publish(rows, series, estimates, status)

    def withhold(self, rows: Ints, column: int, why: Withheld) -> None:
        self.issue(rows, np.full(len(rows), column), Estimates.empty(len(rows), why), "final")

    def finalise(self, blocks: Blocks, horizon: Ints) -> Codes:
        """Publish finals for the blocks' missing cells. Returns why each block lacks any."""
        reasons = np.zeros(len(blocks), np.uint8)
        in_view = np.flatnonzero(blocks.lengths > 0)
        if not len(in_view) or self.outbox.live_only:
            return reasons
        blocks, horizon = blocks[in_view], horizon[in_view]
        rows, series = blocks.cells()
        estimates = self.recovery.final(self.frame, blocks, horizon)
        block = np.repeat(in_view, blocks.lengths)
        missing = self.window.state[rows, series] & STATUS != 0
        if not missing.all():
            rows, series, block = rows[missing], series[missing], block[missing]
            estimates = estimates[missing]
        self.issue(rows, series, estimates, "final")
        np.maximum.at(reasons, block, estimates.withheld)
        return reasons

    def publish(
        self,
        rows: Ints,
        series: Ints,
        estimates: Estimates,
        status: CellStatus,
    ) -> None:
        if not self.outbox.live_only:
            self._add_cells(rows, series, estimates, status)

    def _add_cells(
        self, rows: Ints, series: Ints, estimates: Estimates, status: CellStatus
    ) -> None:
        if len(rows):
            outbox, names, method = self.outbox, self.window.names, self.settings.method
            time_ms = self.grid.times_ms(rows.astype(np.int64) + self.window.first)
            revision = outbox.next_revision(len(rows))
            outbox.output.parts.append(
                Cells(outbox.network, names, series, time_ms, estimates, status, method, revision)
            )

    def complete(self, rows: Ints, series: Ints, estimates: Estimates) -> None:
        if self.settings.publish_completed:
            self.publish(rows, series, estimates, "completed")

    def as_observed(self, rows: Ints, series: Ints) -> Estimates:
        value = self.window.observed[rows, series]
        why = np.where(np.isnan(value), Withheld.NOT_DUE, Withheld.NO).astype(np.uint8)
        return replace(Estimates.empty(len(rows), Withheld.NO), value=value, withheld=why)

    def announce(
        self, column: int, start: int, end: int, ticks: int, status: GapStatus, why: int = 0
    ) -> None:
        outbox = self.outbox
        span = format_time(self.grid.time_ms(start)), format_time(self.grid.time_ms(end))
        name, reason = self.window.names[column], Withheld(why).reason if why else None
        outbox.output.parts.append(
            Gap(outbox.network, name, *span, ticks, status, reason, outbox.next_revision())
        )

    def announce_open(self, column: int) -> None:
        track = self.tracks[column]
        start, end, ticks, why = (
            int(track[f"gap_{x}"]) for x in ("start", "end", "ticks", "reason")
        )
        self.announce(column, start, end, ticks, "open", why)

    def expire(self, first: int) -> None:
        """Drop the ticks before `first`. A gap still open gets its finals for them first."""
        window = self.window
        count = first - window.first
        waits = (self.tracks["gap_ticks"] > 0) & (self.tracks["gap_start"] < first)
        columns = np.flatnonzero(waits & (self.tracks["gap_reason"] != Withheld.TOO_LONG))
        start = np.maximum(self.tracks["gap_start"][columns] - window.first, 0)
        self.finalise(
            Blocks(columns, start, np.full(len(columns), count)), np.full(len(columns), len(window))
        )
        note_expired(window.observed[:count], window.state[:count], window.first, self.tracks)
        self.archive.expire(window.first, first)
        window.first = first

    def _follow_up(self, events: Ints) -> None:
        if not len(events):
            return
        first = self.window.first
        kind, series, tick, start, end, _, why = events.T
        ended = np.flatnonzero((kind == CLOSED) & (why != Withheld.TOO_LONG))
        blocks = Blocks(series[ended], np.maximum(start[ended] - first, 0), end[ended] + 1 - first)
        why[ended] = self.finalise(blocks, tick[ended] + 1 - first)
        for event, column, at, *gap, reason in events.tolist():
            if event == OUTGREW:
                from_row = max(gap[0] - first, 0)
                rows = from_row + np.flatnonzero(self.window.state[from_row:, column] & STATUS)
                self.withhold(rows, column, Withheld.TOO_LONG)
            elif event == NEW_RHYTHM:
                self.tracks["changed_from"][column] = self.tracks["changed_to"][column] = at
            elif event == CLOSED:
                self.announce(column, gap[0], gap[1], gap[2], "closed", reason)
            elif event == OPENED and at < self.window.stop - 1:
                self.announce(column, at, at, 1, "open")

    def _note_reasons(self, rows: Ints, series: Ints, why: Codes) -> None:
        """An open gap carries the highest reason of its cells, unless it has outgrown `max_gap`."""
        tracks = self.tracks[series]
        in_open_gap = (tracks["gap_ticks"] > 0) & (rows + self.window.first >= tracks["gap_start"])
        counts = in_open_gap & (tracks["gap_reason"] != Withheld.TOO_LONG)
        np.maximum.at(self.tracks["gap_reason"], series[counts], why[counts])

    def _complete_rows(self, first_row: int) -> None:
        """The cells that `issue` did not cover: observed, not due, retired or past `max_gap`."""
        status = self.window.state[first_row:] & STATUS
        too_long = status == WITHHELD + Withheld.TOO_LONG
        rows, series = np.nonzero((status == 0) | too_long)
        cells = self.as_observed(rows + first_row, series)
        cells.withheld[too_long[rows, series]] = Withheld.TOO_LONG
        self.complete(rows + first_row, series, cells)


def is_estimated(state: Codes) -> Bools:
    estimated: Bools = (state & STATUS == PROVISIONAL) | (state & STATUS == FINAL)
    return estimated
