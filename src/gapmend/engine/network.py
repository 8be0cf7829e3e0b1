"""The streaming engine for one network, without Kafka."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from typing import Any, Self

import numpy as np

from gapmend.engine.cleaning import is_discarded
from gapmend.engine.mending.mender import Mender
from gapmend.engine.ordering.sequencer import Sequencer
from gapmend.engine.output import Outbox, Output
from gapmend.engine.placing import SILENT
from gapmend.engine.storage import Storage
from gapmend.models.errors import GapmendError
from gapmend.models.limits import MAX_NAME_LENGTH
from gapmend.models.network_settings import NetworkSettings
from gapmend.models.readings import Clock, Origin, Readings, Refusal
from gapmend.models.records import Ranking, Record
from gapmend.models.settings import DEFAULT_NETWORK, network_settings, to_plain
from gapmend.models.times import format_duration, parse_time

Stamp = str | float | date

_CHECKPOINTS_PER_WINDOW = 32
_FEWEST_READINGS_PER_CHECKPOINT = 500


class Network:
    """Readings go in; rankings, gaps and estimates come out. Not thread-safe.

    >>> network = Network("temperature", step="10min")
    >>> for tick, value in enumerate([1.0, 2.0, 3.0, None, 5.0]):
    ...     records = network.add("SIO", 1735689600 + 600 * tick, value)
    >>> [(record.topic, record.status) for record in records]
    [('imputations', 'final'), ('gaps', 'closed')]

    Its state is a pure function of the calls that it has had, so a replay repeats its output.
    `push`, `clock` and `configure` are generators, so that a backlog never piles up records:
    exhaust each before the next call.
    """

    def __init__(
        self, name: str = DEFAULT_NETWORK, settings: NetworkSettings | None = None, **keys: Any
    ) -> None:
        settings = network_settings((to_plain(settings) if settings else {}) | keys)
        self.sequencer = Sequencer(settings, Outbox(name, 0))
        self._storage = Storage()
        self._unsaved_readings = 0
        self._saved_ms: int | None = None

    @property
    def name(self) -> str:
        return self._outbox.network

    @property
    def settings(self) -> NetworkSettings:
        return self.sequencer.settings

    @property
    def counts(self) -> dict[str, int]:
        """Readings by outcome. With those `waiting`, the first four add up to all that came."""
        return self.sequencer.feeder.counts

    @property
    def waiting(self) -> int:
        return len(self.sequencer.feeder.waiting)

    @property
    def mender(self) -> Mender | None:
        """None until the step is known."""
        return self.sequencer.feeder.mender

    @property
    def time_ms(self) -> int | None:
        """The last closed tick."""
        return None if self.mender is None else self.mender.time_ms

    def add(self, series: str, time: Stamp, value: float | None) -> list[Record | Refusal]:
        """Take one reading, and return what follows from it. None means missing."""
        return self.add_many([(series, time, value)])

    def add_many(
        self, readings: Iterable[tuple[str, Stamp, float | None]]
    ) -> list[Record | Refusal]:
        names: dict[str, int] = {}
        rows = [(names.setdefault(s, len(names)), parse_time(t), v) for s, t, v in readings]
        if not rows:
            return []
        for name in names:
            if not isinstance(name, str) or not 0 < len(name) <= MAX_NAME_LENGTH:
                raise GapmendError(f"a series' name is text of 1 to {MAX_NAME_LENGTH} characters")
        series, time_ms, values = zip(*rows, strict=True)
        try:
            value = np.array(values, np.float64)
        except (TypeError, ValueError) as error:
            raise GapmendError(f"a value is neither a number nor None: {error}") from None
        return _listed(self.push(Readings(list(names), np.array(series), np.array(time_ms), value)))

    def flush(self) -> list[Record | Refusal]:
        """Close every tick that has a reading, and rank: for when no more readings will come."""
        return _listed(self.sequencer.flush()) + _listed(self._rest(publish_rankings=True))

    def rankings(self) -> list[Ranking]:
        """Every series' ranking over the closed ticks of the window."""
        return self.mender.rankings() if self.mender else []

    def push(self, readings: Readings, origin: Origin | None = None) -> Iterator[Output]:
        """Take a batch. With an origin, offsets seen before are dropped, and `clock` must run."""
        if origin is not None:
            self._outbox.keep_up_with(origin.now_ms)
        unseen = self.sequencer.admit(readings, origin)
        self._unsaved_readings += unseen
        self._storage.readings_since_pairs += unseen
        if unseen:
            yield from self.sequencer.advance()
        if origin is None and (mender := self.mender):
            self.sequencer.refuse_strays(mender, at_rest=False)
            mender.revise()
        yield from self._outbox.drain()

    def clock(self, clock: Clock) -> Iterator[Output]:
        sequencer = self.sequencer
        self._outbox.keep_up_with(clock.now_ms)
        sequencer.sources.note(clock)
        yield from sequencer.advance()
        if mender := self.mender:
            sequencer.refuse_strays(mender, at_rest=sequencer.sources.quiet)
            if sequencer.sources.quiet:
                # History ends with the rankings of its last window; the present keeps its pace.
                is_history = sequencer.timing.delay_ms is None
                yield from self._rest(is_history or mender.unranked > mender.rank_every)
        yield from self._outbox.drain()

    def check_settings(self, settings: NetworkSettings) -> None:
        if (mender := self.mender) and settings.step_ms and mender.grid.step_ms % settings.step_ms:
            raise GapmendError(
                f"network {self.name!r} keeps a step of {format_duration(mender.grid.step_ms)}, "
                f"which cannot become {settings.step}: set a step that divides it, or start the "
                f"network afresh with `gapmend reset {self.name}`"
            )

    def configure(self, settings: NetworkSettings) -> Iterator[Output]:
        """Apply new settings to the window that is there."""
        old, sequencer = self.settings, self.sequencer
        if settings == old:
            return
        self.check_settings(settings)
        sequencer.settings = settings
        if mender := self.mender:
            mender.revise()
            if settings.step_ms and settings.step_ms < mender.grid.step_ms:
                sequencer.feeder.refine(mender, settings.step_ms)
                mender.revise()
            mender.configure(settings)
            if (settings.exclude, settings.missing) != (old.exclude, old.missing):
                _discard(mender, settings)
            mender.unranked += 1
        yield from self._rest(publish_rankings=True)

    @property
    def checkpoint_due(self) -> bool:
        """Whether a restart would have more than a small part of a window to replay."""
        mender, readings = self.mender, self._unsaved_readings
        if mender is None or readings < _FEWEST_READINGS_PER_CHECKPOINT:
            return False
        ticks = mender.window_ticks / _CHECKPOINTS_PER_WINDOW
        saved = mender.window.first if self._saved_ms is None else mender.grid.tick(self._saved_ms)
        series = len(self.sequencer.feeder.roster.names)
        return readings >= ticks * series or mender.window.stop - saved > ticks

    def save(self) -> dict[str, bytes | None]:
        """The parts of the state that changed since the last save or load. None means delete."""
        self._unsaved_readings, self._saved_ms = 0, self.time_ms
        return self._storage.save(self.sequencer)

    @classmethod
    def load(cls, parts: Mapping[str, bytes]) -> Self:
        network = cls()
        network.sequencer = network._storage.load(parts)
        network._saved_ms = network.time_ms
        return network

    @property
    def _outbox(self) -> Outbox:
        return self.sequencer.feeder.outbox

    def _rest(self, publish_rankings: bool) -> Iterator[Output]:
        if mender := self.mender:
            mender.revise()
            if publish_rankings and mender.unranked:
                mender.publish_rankings()
        yield from self._outbox.drain()


def _discard(mender: Mender, settings: NetworkSettings) -> None:
    """Withdraw the readings in the window that the settings now count as missing."""
    window = mender.window
    for column, name in enumerate(window.names):
        rows = np.flatnonzero(window.off_tick[:, column] != SILENT)
        ticks, off_tick = rows + window.first, window.off_tick[rows, column].astype(np.int64)
        value, time_ms = window.observed[rows, column], mender.grid.times_ms(ticks) + off_tick
        gone = is_discarded(Readings([name], rows * 0, time_ms, value), settings) & ~np.isnan(value)
        if count := int(gone.sum()):
            mender.amend(
                ticks[gone], np.full(count, column), off_tick[gone], np.full(count, np.nan)
            )


def _listed(outputs: Iterable[Output]) -> list[Record | Refusal]:
    return [each for output in outputs for each in (*output.records(), *output.refusals)]
