"""Runs one network's closed ticks: when to learn, rank and expire, and who belongs to it."""

import numpy as np

from gapmend.engine.cadence import INTERVALS, PERIOD, new_rhythms
from gapmend.engine.grid import Grid
from gapmend.engine.mending.ledger import Ledger
from gapmend.engine.mending.ranker import Coverage, Ranker
from gapmend.engine.mending.revising import Revision
from gapmend.engine.mending.tracks import NEVER, TICK_FIELDS, new_tracks
from gapmend.engine.mending.window import CHANGED, WAS_OBSERVED, Window, positions
from gapmend.engine.output import Outbox
from gapmend.engine.placing import SILENT, OffTick, Placed, place
from gapmend.engine.recovery.recovery import Recovery
from gapmend.engine.similarity.ranking import rankings
from gapmend.engine.similarity.result import Similarities
from gapmend.models.arrays import Floats, Ints
from gapmend.models.limits import MAX_CELLS
from gapmend.models.network_settings import NetworkSettings
from gapmend.models.readings import Readings
from gapmend.models.records import Ranking
from gapmend.models.times import format_time

# Expiry happens at fixed ticks, since where a frame begins must not depend on batching.
_EXPIRE_EVERY = 144
_RESCREENED_ROWS = 1024


class Mender:
    """Its output depends on the ticks that it is given, not on how they are grouped in calls.

    The window ends at the last tick with a reading. Empty ticks after it push nothing out, so
    silence never expires data.
    """

    def __init__(self, settings: NetworkSettings, grid: Grid, first: int, outbox: Outbox) -> None:
        self.ledger = Ledger(settings, grid, first, outbox)
        self.ranker = Ranker(settings, 0)
        self.lesson_at = first
        # Ticks that closed or changed since rankings were last published.
        self.unranked = 0
        # For those who watch: the last rankings, until a restart. Replaced, never changed.
        self.published: dict[str, Ranking] = {}
        self._complaint: str | None = None

    @property
    def window(self) -> Window:
        return self.ledger.window

    @property
    def grid(self) -> Grid:
        return self.ledger.grid

    @property
    def time_ms(self) -> int:
        """The last closed tick."""
        return self.grid.time_ms(self.window.stop - 1)

    @property
    def window_ticks(self) -> int:
        fitting = MAX_CELLS // max(len(self.window.names), 1)
        return min(self.ledger.settings.window_ticks(self.grid.step_ms), fitting)

    @property
    def rank_every(self) -> int:
        return max(self.ledger.settings.rank_every.ticks(self.grid.step_ms), 1)

    @property
    def last_observed(self) -> int:
        return int(self.ledger.tracks["last_observed"].max(initial=self.window.first - 1))

    @property
    def oldest(self) -> int:
        """The first tick for which a reading is still taken."""
        return self.last_observed - self.window_ticks + 1

    @property
    def asleep_from(self) -> int:
        """The tick from which every series has retired, so that no empty tick needs closing."""
        latest = int(self.ledger.tracks["last_observed"].max(initial=NEVER))
        return latest + self.ledger.retire_ticks + 2

    def next_stop(self) -> int:
        """The last tick that the next call of `close` may cover."""
        tick = self.window.stop
        stop = min(self.lesson_at, self.asleep_from - 1, tick + -tick % _EXPIRE_EVERY)
        return max(tick, min(stop, self._next_ranking(tick)))

    def close(self, observed: Floats, off_tick: OffTick) -> None:
        ledger = self.ledger
        tick = self.window.stop + len(observed) - 1
        ranking_due = self._next_ranking(self.window.stop) <= tick
        self.unranked += len(observed)
        while len(observed):
            closed = ledger.close(observed, off_tick)
            observed, off_tick = observed[closed:], off_tick[closed:]
            self.revise()
        if tick >= self.lesson_at or tick % _EXPIRE_EVERY == 0:
            self._expire()
        if tick >= self.lesson_at:
            self._learn()
        if ranking_due:
            self.publish_rankings()

    def wake_at(self, tick: int) -> None:
        """Skip a stretch in which the whole network has retired."""
        if self.window.names and tick - self.last_observed < self.window_ticks:
            self.window.cover(self.window.first, tick)
            return
        self._reindex([])
        settings = self.ledger.settings
        self.ledger = Ledger(settings, self.grid, tick, self.ledger.outbox)
        self.ranker, self.lesson_at = Ranker(settings, 0), tick

    def join(self, names: list[str]) -> None:
        self._reindex([*self.window.names, *sorted(names)])
        wanted = self.ledger.recovery.next_lesson(self.window.stop - 1)
        self.lesson_at = min(self.lesson_at, wanted)

    def amend(self, ticks: Ints, columns: Ints, off_tick: Ints, value: Floats) -> Placed:
        """Put late readings in place. What follows from them waits for `revise`."""
        window = self.window
        if ticks.min() < window.first:
            window.cover(int(ticks.min()), window.stop)
            self.ranker.stored = Coverage()
        rows = ticks - window.first
        held = window.observed[rows, columns]
        differs = (held != value) & ~(np.isnan(held) & np.isnan(value))
        self.ranker.before_change(window, np.unique(ticks[differs]))
        placed = place(window.observed, window.off_tick, rows, columns, off_tick, value)
        window.touch_rows(rows)
        changed = placed.changed
        self._note_changes(rows[changed], columns[changed], held[changed])
        return placed

    def revise(self) -> None:
        """Bring the gaps and estimates of every series with late readings up to date."""
        ledger, window = self.ledger, self.window
        columns = np.flatnonzero(ledger.tracks["changed_from"] != NEVER).tolist()
        if not columns:
            return
        revisions = [Revision(ledger, column) for column in columns]
        if ledger.tracks["unlearned"].max() > max(len(window) // 4, 8):
            self._relearn()
        else:
            rows = np.unique(np.concatenate([r.low + np.flatnonzero(r.changed) for r in revisions]))
            for run in np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1) if len(rows) else ():
                ledger.recovery.screen(ledger.frame, window.observed, int(run[0]), int(run[-1]) + 1)
        for revision in revisions:
            revision.publish()

    def similarities(self) -> Similarities:
        return self.ranker.measure(self.window, *self._ranked_ticks())

    def rankings(self) -> list[Ranking]:
        """For every series, even one that has no reference yet; numbered when published."""
        ledger, names = self.ledger, self.window.names
        if not names:
            return []
        time = format_time(self.grid.time_ms(self._ranked_ticks()[1] - 1))
        ranked = rankings(self.similarities(), names, ledger.settings.top)
        return [
            Ranking(ledger.outbox.network, name, time, pcc, cms, 0)
            for name, (pcc, cms) in zip(names, ranked, strict=True)
        ]

    def publish_rankings(self) -> None:
        self.unranked = 0
        if self.ledger.outbox.live_only:
            return
        outbox, was_ranked = self.ledger.outbox, self.ledger.tracks["ranked"]
        self.published = {ranking.series: ranking for ranking in self.rankings()}
        for column, ranking in enumerate(self.published.values()):
            if ranking.pcc or ranking.cms or was_ranked[column]:
                was_ranked[column] = True
                ranking.revision = outbox.next_revision()
                outbox.output.parts.append(ranking)
        complaint = self.similarities().complaint(self.window.names) if self.published else None
        if complaint and not self._complaint:
            outbox.output.notices.append(complaint)
        self._complaint = complaint

    def configure(self, settings: NetworkSettings) -> None:
        old, self.ledger.settings = self.ledger.settings, settings
        if (old.bucket_width, old.kind) != (settings.bucket_width, settings.kind):
            self.ranker = Ranker(settings, len(self.window.names))
        self.ranker.configure(settings)
        self._expire()
        if any(getattr(old, key) != getattr(settings, key) for key in _LEARNED_UNDER):
            self._relearn()

    def refine(self, step_ms: int) -> Readings:
        """Move to a finer step. Returns the readings whose stamps now belong to other ticks."""
        ledger, coarse = self.ledger, self.grid
        factor, shift = coarse.step_ms // step_ms, coarse.phase_ms // step_ms
        ledger.grid = Grid(step_ms, coarse.phase_ms % step_ms)
        fitting = self.window_ticks // factor + 1
        ledger.grid, fine = coarse, ledger.grid
        if len(self.window) > fitting:
            ledger.expire(self.window.stop - fitting)
        ledger.grid = fine
        ledger.window = window = self.window.refined(factor, shift)
        ledger.archive = ledger.archive.refined(factor, shift)
        for name in TICK_FIELDS:
            ticks = ledger.tracks[name]
            ticks[ticks != NEVER] = ticks[ticks != NEVER] * factor + shift
        ledger.rhythms[:, PERIOD] *= factor
        ledger.rhythms[:, INTERVALS:] *= factor
        self.ranker = Ranker(ledger.settings, len(window.names))

        off_tick = window.off_tick
        astray = (off_tick >= step_ms - step_ms // 2) | (off_tick < -(step_ms // 2))
        rows, columns = np.nonzero(astray & (off_tick != SILENT))
        time_ms = fine.times_ms(rows + window.first) + off_tick[rows, columns]
        moved = Readings(window.names, columns, time_ms, window.observed[rows, columns])
        window.observed[rows, columns], off_tick[rows, columns] = np.nan, SILENT
        self._note_changes(rows, columns, moved.value)
        self._relearn()
        return moved

    def _note_changes(self, rows: Ints, columns: Ints, held: Floats) -> None:
        window, tracks = self.window, self.ledger.tracks
        state = window.state[rows, columns]
        newly = (state & CHANGED == 0) & ~np.isnan(held)
        window.state[rows, columns] = state | CHANGED | newly * np.uint8(WAS_OBSERVED)
        window.usable[rows, columns] = window.observed[rows, columns]
        fresh = columns[tracks["changed_from"][columns] == NEVER]
        tracks["changed_from"][fresh] = -NEVER
        np.minimum.at(tracks["changed_from"], columns, rows + window.first)
        np.maximum.at(tracks["changed_to"], columns, rows + window.first)
        tracks["unlearned"] += np.bincount(columns, minlength=len(tracks))
        self.unranked += len(np.unique(rows))

    def _ranked_ticks(self) -> tuple[int, int]:
        return max(self.oldest, self.window.first), self.last_observed + 1

    def _next_ranking(self, tick: int) -> int:
        every, ranked = self.rank_every, self.ledger.tracks["ranked"]
        if len(ranked) > 1 and not ranked.any() and not self.ledger.outbox.live_only:
            # The first rankings go out as soon as there are any.
            every = min(every, 1 if len(self.window) < 64 else 16)
        return tick + -tick % every

    def _expire(self) -> None:
        window, oldest = self.window, self.oldest
        if oldest <= window.first:
            return
        self.ranker.uncount(window.observed[: oldest - window.first], window.first)
        self.ledger.expire(oldest)
        tracks = self.ledger.tracks
        retired = window.stop - tracks["last_observed"] > self.ledger.retire_ticks + 1
        if (gone := retired & (tracks["last_observed"] < oldest)).any():
            self._reindex([name for name, x in zip(window.names, gone, strict=True) if not x])

    def _learn(self) -> None:
        ledger, window = self.ledger, self.window
        recent = window.usable[-_RESCREENED_ROWS:]
        hidden = np.isnan(recent)
        ledger.recovery.rescreen(ledger.frame, window.observed)
        revised = np.flatnonzero(hidden != np.isnan(recent)) // max(len(window.names), 1)
        window.touch_rows(len(window) - len(recent) + revised)
        ledger.recovery.learn(ledger.frame, self.similarities)
        self.lesson_at = ledger.recovery.next_lesson(window.stop - 1)

    def _relearn(self) -> None:
        """Learn the window from its start, for when much of it is not what was learned."""
        ledger, window = self.ledger, self.window
        ledger.recovery = Recovery(ledger.settings, self.grid.step_ms, len(window.names))
        ledger.tracks["unlearned"] = 0
        if window.observed.size:
            window.usable[:] = window.observed
            ledger.recovery.rescreen(ledger.frame, window.observed, depth=len(window))
            window.touch(window.first, window.stop)
            self._learn()

    def _reindex(self, names: list[str]) -> None:
        ledger, outbox = self.ledger, self.ledger.outbox
        old = positions(names, self.window.names)
        leaving = np.setdiff1d(np.flatnonzero(ledger.tracks["ranked"]), old).tolist()
        for column in leaving:
            time = format_time(self.time_ms)
            name, revision = self.window.names[column], outbox.next_revision()
            outbox.output.parts.append(Ranking(outbox.network, name, time, [], [], revision))
        if len(names) < len(self.window.names):
            ledger.archive.drop_series(old)
            # A series that returns must not find its old cells in a stored chunk.
            self.window.touch(self.window.first, self.window.stop)
            self.ranker.stored = Coverage()
        ledger.tracks = np.concatenate([ledger.tracks, new_tracks(1)])[old]
        ledger.rhythms = np.concatenate([ledger.rhythms, new_rhythms(1)])[old]
        self.window.reindex(names, old)
        ledger.recovery.reindex(old)
        self.ranker.reindex(old)


_LEARNED_UNDER = ("method", "cd_rank", "kind", "bounds")
