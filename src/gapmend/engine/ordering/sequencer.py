"""Takes readings in as they arrive, and decides when ticks close."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from gapmend.engine.cleaning import is_discarded
from gapmend.engine.mending.mender import Mender
from gapmend.engine.mending.tracks import NEVER
from gapmend.engine.ordering.feeder import Feeder
from gapmend.engine.ordering.pace import Pace, far_ms, present_ms
from gapmend.engine.ordering.roster import LATEST, SECOND
from gapmend.engine.ordering.sources import Source, Sources, count_votes
from gapmend.engine.ordering.steps import Refiner, first_grid
from gapmend.engine.ordering.strays import Strays
from gapmend.engine.ordering.waiting import Batch
from gapmend.engine.output import Outbox, Output
from gapmend.models.limits import MAX_MAGNITUDE, MAX_SERIES, MAX_WAITING_READINGS
from gapmend.models.network_settings import NetworkSettings
from gapmend.models.readings import Origin, Readings
from gapmend.models.times import SECOND_MS, format_duration, format_time


@dataclass
class Timing:
    """What the sequencer remembers of the order in which readings came."""

    # How long after its stamp a reading arrives; None until the network reports the present.
    delay_ms: int | None = None
    agreed_ms: int = NEVER
    unsourced: Source = field(default_factory=Source)


class Sequencer:
    """History that is in order within each source closes the same ticks with the same readings,
    however the sources interleave: no tick closes before every busy source has passed it.
    """

    def __init__(self, settings: NetworkSettings, outbox: Outbox) -> None:
        self.settings = settings
        self.feeder = Feeder(outbox)
        self.sources = Sources()
        self.timing = Timing()
        self.strays = Strays()

    def admit(self, readings: Readings, origin: Origin | None) -> int:
        """Returns how many of the readings had not been seen before."""
        feeder = self.feeder
        value = np.where(is_discarded(readings, self.settings), np.nan, readings.value)
        offset = np.zeros(len(readings), np.int64) if origin is None else origin.offset
        # The kernels are compiled for writable, contiguous arrays.
        series, time_ms, offset = (
            np.require(column, np.int64, ["C", "W"])
            for column in (readings.series, readings.time_ms, offset)
        )
        batch = Batch(origin.source if origin else "", series, time_ms, value, offset)
        source = self.timing.unsourced
        if origin is not None:
            source = self.sources.source(origin.source)
            batch = batch[int(offset.searchsorted(source.next_offset)) :]
            if len(batch):
                self.sources.hear(origin.source, int(offset[-1]) + 1, origin.now_ms)
        unseen = len(batch)

        if (huge := np.abs(batch.value) > MAX_MAGNITUDE).any():
            reason = f"has a value past the limit of {MAX_MAGNITUDE:g}"
            feeder.refuse(batch[huge], "value", reason, readings.names)
            batch = batch[~huge]
        batch = self._enrol(batch, readings.names)
        if not len(batch):
            return unseen

        mender = feeder.mender
        step_ms = mender.grid.step_ms if mender else self.settings.step_ms or 0
        leaps = count_votes(source, batch, feeder.roster, step_ms, far_ms(step_ms))
        self.strays.note(batch, leaps, mender.time_ms if mender else NEVER, step_ms)
        feeder.take(batch)
        return unseen

    def advance(self) -> Iterator[Output]:
        """Close every tick that may close now."""
        feeder = self.feeder
        overfull = len(feeder.waiting) > MAX_WAITING_READINGS
        mender = feeder.mender or self._begin(overfull)
        if mender is not None:
            self._note_delay(mender)
            while (last := self._last_closable(mender, overfull)) >= mender.window.stop:
                before = mender.grid, mender.window.stop
                yield from feeder.close_until(mender, mender.grid.time_ms(last))
                if before == (mender.grid, mender.window.stop):
                    break
        if len(feeder.waiting) > MAX_WAITING_READINGS:
            self._shed()

    def flush(self) -> Iterator[Output]:
        """Close every tick that has a reading, as at the end of a file."""
        feeder = self.feeder
        if (mender := feeder.mender or self._begin(True)) is not None:
            yield from self.advance()
            self.refuse_strays(mender, at_rest=False)
            while feeder.waiting:
                last_ms = max(int(batch.time_ms[-1]) for batch in feeder.waiting.remaining())
                yield from feeder.close_until(mender, last_ms)

    def refuse_strays(self, mender: Mender, at_rest: bool) -> None:
        refused = self.strays.remove(self.feeder.waiting, mender, self.sources.now_ms, at_rest)
        time = format_time(mender.time_ms)
        reason = f"is far ahead of the network's time, {time}; check its clock"
        self._refuse_waiting(refused, "too-new", reason)

    def _enrol(self, batch: Batch, names: list[str]) -> Batch:
        feeder, roster = self.feeder, self.feeder.roster
        if not roster.has_room(names):
            members = [feeder.ids(feeder.mender)] if feeder.mender else []
            in_use = [*members, *(waiting.series for waiting in feeder.waiting.remaining())]
            roster.keep_only(np.concatenate([*in_use, np.zeros(0, np.int64)]))
            feeder.refiner = Refiner()
        ids = roster.ids(names)
        if (ids < 0).any():
            used = np.unique(batch.series)
            ids[used] = roster.enrol([names[i] for i in used.tolist()])
        series = ids[batch.series]
        enrolled = Batch(batch.source, series, batch.time_ms, batch.value, batch.offset)
        if (series >= 0).all():
            return enrolled
        reason = f"is refused: a network holds at most {MAX_SERIES:,} series"
        feeder.refuse(batch[series < 0], "too-many-series", reason, names)
        return enrolled[series >= 0]

    def _begin(self, at_end: bool) -> Mender | None:
        feeder, settings = self.feeder, self.settings
        complete_ms = -NEVER if at_end else self.sources.progress_ms(0)
        if not feeder.waiting or complete_ms <= feeder.waiting.earliest_ms:
            return None
        readings = feeder.waiting.before(complete_ms)
        believed = readings[~self.strays.include(readings)]
        found = first_grid(believed, settings.step_ms, self.sources.quiet, at_end)
        if found is None:
            return None
        grid, clear_ms = found
        ticks = np.unique(grid.ticks(readings.time_ms[readings.time_ms <= clear_ms]))
        # A lone stamp from long ago is too old, not the network's beginning.
        breaks = np.flatnonzero(np.diff(ticks) > settings.window_ticks(grid.step_ms))
        first = int(ticks[breaks[-1] + 1 if len(breaks) and len(ticks) > 2 else 0])
        feeder.mender = mender = Mender(settings, grid, first, feeder.outbox)
        if settings.step is None:
            notice = f"the step is {format_duration(grid.step_ms)}, inferred from the readings"
            feeder.outbox.output.notices.append(notice)
        feeder.waiting_to_late(mender)
        return mender

    def _pace(self, mender: Mender) -> Pace:
        return Pace(mender, self.feeder.roster, self.feeder.waiting, self.feeder.ids(mender))

    def _note_delay(self, mender: Mender) -> None:
        timing, step_ms = self.timing, mender.grid.step_ms
        near_ms = self.sources.pushed_ms - present_ms(step_ms)
        if self.feeder.roster.votes[:, LATEST].max() < near_ms or self.sources.pushed_ms == NEVER:
            return
        agreed_ms = mender.grid.time_ms(self._pace(mender).agreed_tick())
        delay_ms = self.sources.pushed_ms - agreed_ms
        if agreed_ms > timing.agreed_ms and abs(delay_ms) <= present_ms(step_ms):
            timing.agreed_ms, timing.delay_ms = agreed_ms, delay_ms

    def _last_closable(self, mender: Mender, overfull: bool) -> int:
        grid, sources, delay_ms = mender.grid, self.sources, self.timing.delay_ms
        grace = self.settings.grace
        grace_ticks = grace.amount if grace.in_ticks else -(-grace.amount // grid.step_ms)
        pace, upcoming = self._pace(mender), mender.window.stop
        read = grid.tick(-NEVER if overfull else sources.progress_ms(grid.step_ms)) - 1
        last = NEVER
        if read >= upcoming and self.feeder.waiting:
            agreed = pace.agreed_tick()
            last = agreed - grace_ticks
            if last < upcoming:
                survivors = pace.survivors_tick(agreed)
                if delay_ms is not None:
                    survivors = min(survivors, grid.tick(sources.now_ms - delay_ms))
                last = survivors - max(grace_ticks, 1) - 1
            last = min(last, read)
        if delay_ms is not None:
            waited_ms = max(grace_ticks * grid.step_ms, SECOND_MS)
            last = max(
                last, (sources.read_until_ms - delay_ms - waited_ms - grid.phase_ms) // grid.step_ms
            )
        # History waits for the sources even so: a series that is not due yet may be among them.
        unhurried = delay_ms is None and sources.pushed_ms != NEVER and not sources.quiet
        if last < upcoming and self.feeder.waiting and not unhurried and pace.is_complete(upcoming):
            return upcoming
        return last

    def _shed(self) -> None:
        stamps = np.concatenate([batch.time_ms for batch in self.feeder.waiting.remaining()])
        kept = MAX_WAITING_READINGS * 99 // 100
        limit_ms = np.partition(stamps, kept)[kept]
        reason = (
            f"is refused: {MAX_WAITING_READINGS:,} readings already wait for the network's time; "
            "send history merged in time order"
        )
        removed = self.feeder.waiting.remove(lambda batch: batch.time_ms >= limit_ms)
        self._refuse_waiting(removed, "too-many-waiting", reason)

    def _refuse_waiting(self, batches: list[Batch], cause: str, reason: str) -> None:
        feeder = self.feeder
        votes = feeder.roster.votes
        closed_ms = feeder.mender.time_ms if feeder.mender else NEVER
        for batch in batches:
            feeder.refuse(batch, cause, reason)
            votes[batch.series, LATEST] = votes[batch.series, SECOND] = np.minimum(
                votes[batch.series, SECOND], closed_ms
            )
        for batch in feeder.waiting.remaining() if batches else ():
            np.maximum.at(votes[:, LATEST], batch.series, batch.time_ms)
