"""Hands readings to the mender, tick by tick or late, and accounts for each one."""

from collections.abc import Iterator

import numpy as np

from gapmend.engine.grid import Grid
from gapmend.engine.mending.mender import Mender
from gapmend.engine.ordering.roster import Roster
from gapmend.engine.ordering.steps import Refiner
from gapmend.engine.ordering.waiting import Batch, Waiting
from gapmend.engine.output import Outbox, Output
from gapmend.engine.placing import CORRECTED, FIRST, LOST, SILENT, WON, Placed, place
from gapmend.models.arrays import Bools, Floats, Ints
from gapmend.models.readings import Refusal
from gapmend.models.times import format_duration, format_time

OUTCOMES = ("accepted", "repeated", "missing", "refused")
# Also counted under their outcome: another stamp for a tick, or the same stamp, with a new value.
CLASHES = ("conflicts", "corrections")


class Feeder:
    """Every reading either waits, or has been counted under exactly one of OUTCOMES."""

    def __init__(self, outbox: Outbox) -> None:
        self.outbox = outbox
        self.roster = Roster()
        self.waiting = Waiting()
        self.refiner = Refiner()
        self.counts = dict.fromkeys(OUTCOMES + CLASHES, 0)
        self.mender: Mender | None = None
        self._ids: tuple[list[str], Ints] = ([], np.zeros(0, np.int64))

    def ids(self, mender: Mender) -> Ints:
        """The roster id of each of the window's columns."""
        if self._ids[0] is not mender.window.names:
            self._ids = mender.window.names, self.roster.ids(mender.window.names)
        return self._ids[1]

    def take(self, batch: Batch) -> None:
        if (mender := self.mender) is not None:
            late = batch.time_ms < mender.grid.end_ms(mender.window.stop - 1)
            if late.any():
                self.waiting.add(batch[~late])
                self._take_late(mender, batch[late])
                return
        self.waiting.add(batch)

    def close_until(self, mender: Mender, last_ms: int) -> Iterator[Output]:
        """Close the ticks up to this time, a block at a time."""
        while (last := mender.grid.tick(last_ms)) >= mender.window.stop:
            if not self._wake(mender, last):
                return
            mender.revise()
            self._close_block(mender, min(last, mender.next_stop()))
            yield from self.outbox.drain()

    def refuse(self, batch: Batch, cause: str, reason: str, names: list[str] | None = None) -> None:
        names = names or self.roster.names
        self.counts["refused"] += len(batch)
        columns = batch.series.tolist(), batch.time_ms.tolist(), batch.offset.tolist()
        self.outbox.output.refusals += [
            Refusal(
                batch.source,
                offset,
                names[i],
                ms,
                cause,
                f"{names[i]} at {format_time(ms)} {reason}",
            )
            for i, ms, offset in zip(*columns, strict=True)
        ]

    def refine(self, mender: Mender, step_ms: int) -> None:
        """Move to a finer grid, on which readings that had lost their tick may have their own."""
        mender.revise()
        displaced, self.refiner = self.refiner.displaced(), Refiner()
        ids, moved = self.ids(mender), mender.refine(step_ms)
        self.waiting_to_late(mender)
        for batch in (displaced, Batch.again(ids[moved.series], moved.time_ms, moved.value)):
            self.take(batch[mender.grid.ticks(batch.time_ms) >= mender.oldest])
        self.outbox.output.notices.append(f"the step is now {format_duration(step_ms)}")

    def waiting_to_late(self, mender: Mender) -> None:
        closed_ms = mender.grid.end_ms(mender.window.stop - 1)
        for batch in self.waiting.remove(lambda batch: batch.time_ms < closed_ms):
            self._take_late(mender, batch)

    def _wake(self, mender: Mender, last: int) -> bool:
        """While all series are retired, go straight to the next reading, if it comes by `last`."""
        grid = mender.grid
        while mender.window.stop >= mender.asleep_from:
            if not self.waiting or (tick := grid.tick(self.waiting.earliest_ms)) > last:
                return False
            values = self.waiting.before(grid.end_ms(tick)).value
            if not np.isnan(values).all():
                mender.wake_at(tick)
                break
            self.counts["missing"] += len(values)
            self.waiting.drop_before(grid.end_ms(tick))
        return True

    def _close_block(self, mender: Mender, last: int) -> None:
        grid, first = mender.grid, mender.window.stop
        batch = self.waiting.before(grid.end_ms(last))
        ticks = grid.ticks(batch.time_ms)
        columns = self._columns(mender)[batch.series]
        early_nulls = ticks[:0]
        if (columns < 0).any():
            # A series joins with its first value, and only at the start of a block.
            has_value = ~np.isnan(batch.value)
            self._join(mender, batch.series[(columns < 0) & has_value & (ticks == first)])
            columns = self._columns(mender)[batch.series]
            next_join = int(ticks[(columns < 0) & has_value].min(initial=last + 1))
            last = min(next_join - 1, mender.next_stop())
            early_nulls = ticks[columns < 0]
            kept = (columns >= 0) & (ticks <= last)
            batch, ticks, columns = batch[kept], ticks[kept], columns[kept]

        observed = np.full((last + 1 - first, len(mender.window.names)), np.nan)
        off_ticks = np.full(observed.shape, SILENT, np.int32)
        off_tick = batch.time_ms - grid.times_ms(ticks)
        placed = place(observed, off_ticks, ticks - first, columns, off_tick, batch.value)
        if len(odd := self._odd(mender, off_tick, placed)):
            # The block ends where the step is looked at, since the grid may change there.
            odd = odd[np.argsort(ticks[odd], kind="stable")]
            last = int(ticks[odd[self.refiner.due_for_a_look(batch.series[odd])]].min(initial=last))
            odd = odd[ticks[odd] <= last]
        self._count(batch.value, placed, batch.uncounted & (ticks <= last))
        self.counts["missing"] += int((early_nulls <= last).sum())
        self.waiting.drop_before(grid.end_ms(last))
        mender.close(observed[: last + 1 - first], off_ticks[: last + 1 - first])
        self._look_at_step(mender, grid, batch.series[odd], ticks[odd], placed[odd])

    def _take_late(self, mender: Mender, batch: Batch) -> None:
        grid = mender.grid
        ticks = grid.ticks(batch.time_ms)
        if (expired := ticks < mender.oldest).any():
            start = format_time(grid.time_ms(mender.oldest))
            self.refuse(
                batch[expired], "too-old", f"is older than the window, which begins at {start}"
            )
            batch, ticks = batch[~expired], ticks[~expired]
        self._join(
            mender, batch.series[(self._columns(mender)[batch.series] < 0) & ~np.isnan(batch.value)]
        )
        columns = self._columns(mender)[batch.series]
        members = columns >= 0
        self.counts["missing"] += int((~members).sum())
        if members.any():
            batch, ticks = batch[members], ticks[members]
            off_tick = batch.time_ms - grid.times_ms(ticks)
            placed = mender.amend(ticks, columns[members], off_tick, batch.value)
            self._count(batch.value, placed, batch.uncounted)
            odd = self._odd(mender, off_tick, placed)
            self._look_at_step(mender, grid, batch.series[odd], ticks[odd], placed[odd])

    def _join(self, mender: Mender, series: Ints) -> None:
        if len(series):
            mender.join([self.roster.names[i] for i in np.unique(series).tolist()])

    def _columns(self, mender: Mender) -> Ints:
        ids = self.ids(mender)
        columns = np.full(len(self.roster.names), -1)
        columns[ids] = np.arange(len(ids))
        return columns

    def _odd(self, mender: Mender, off_tick: Ints, placed: Placed) -> Ints:
        inferred = mender.ledger.settings.step is None
        return Refiner.odd(off_tick, placed, mender.grid) if inferred else off_tick[:0]

    def _look_at_step(
        self, mender: Mender, grid: Grid, series: Ints, ticks: Ints, placed: Placed
    ) -> None:
        if not len(series):
            return
        due = self.refiner.due_for_a_look(series)
        self.refiner.note(series, grid.times_ms(ticks), placed)
        columns = self._columns(mender)
        last_looks = dict(zip(series[due].tolist(), ticks[due].tolist(), strict=True))
        step_ms = min(
            (
                self.refiner.finer_step(mender.window, grid, i, int(columns[i]), tick)
                for i, tick in last_looks.items()
                if columns[i] >= 0 and tick >= mender.window.first
            ),
            default=grid.step_ms,
        )
        if step_ms < grid.step_ms:
            self.refine(mender, step_ms)

    def _count(self, value: Floats, placed: Placed, counted: Bools) -> None:
        tally = np.bincount(placed.outcome[counted & ~np.isnan(value)], minlength=LOST + 1).tolist()
        accepted = tally[FIRST] + tally[CORRECTED] + tally[WON]
        counts, clashes_before = self.counts, self.counts["conflicts"] + self.counts["corrections"]
        counts["accepted"] += accepted
        counts["repeated"] += sum(tally) - accepted
        counts["missing"] += int(counted.sum()) - sum(tally)
        counts["conflicts"] += tally[WON] + tally[LOST]
        counts["corrections"] += tally[CORRECTED]
        clashes = counts["conflicts"] + counts["corrections"]
        doubled = clashes >= 64 and clashes.bit_length() > clashes_before.bit_length()
        if doubled and clashes > (counts["accepted"] + counts["repeated"]) / 4:
            self.outbox.output.notices.append(
                f"{clashes:,} readings disagreed with another for the same series and tick; if "
                "several quantities share a series name, give each its own network, and if the "
                "readings are finer than `step`, shorten it"
            )
