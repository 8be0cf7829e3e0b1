"""Read-only questions about a network, answered while its engine runs on."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from gapmend.engine.cadence import PERIOD
from gapmend.engine.mending.mender import Mender
from gapmend.engine.mending.tracks import NEVER
from gapmend.engine.network import Network
from gapmend.engine.recovery.method import Withheld
from gapmend.engine.similarity.pairs import measure_window
from gapmend.engine.similarity.ranking import rankings
from gapmend.models.arrays import Ints
from gapmend.models.network_settings import NetworkSettings
from gapmend.models.records import Ranking
from gapmend.models.times import format_time

Condition = Literal["reporting", "missing", "stuck", "retired"]
CONDITIONS: tuple[Condition, ...] = ("reporting", "missing", "stuck", "retired")

# Pairs times ticks that `rank_recent` may cover: a few seconds' work.
_RANKING_BUDGET = 2_000_000_000
_MOST_COPIED_CELLS = 20_000_000


@dataclass(frozen=True)
class OpenGap:
    network: str
    series: str
    start: str
    end: str
    ticks: int
    reason: str | None
    status: Literal["open"] = "open"


@dataclass(frozen=True)
class SeriesSummary:
    name: str
    condition: Condition
    last_reading: str | None
    last_value: float  # NaN once it has left the window
    gap_ticks: int


class WindowView:
    """A window as it stood between two steps of the engine, for any thread to read.

    The large arrays are the engine's own, so their cells may be newer than the rest. Once in a
    while the engine slides its rows along: trust what you read only if `is_intact` afterwards.
    """

    def __init__(self, network: str, mender: Mender) -> None:
        ledger, window = mender.ledger, mender.window
        self.network, self.grid, self.names = network, mender.grid, window.names
        self.first, self.stop = window.first, window.stop
        self.observed, self.usable, self.state = window.observed, window.usable, window.state
        self.archive = ledger.archive
        self.tracks = ledger.tracks.copy()
        # Ticks from one of a series' turns to the next.
        self.periods: Ints = np.maximum(ledger.rhythms[:, PERIOD], 1)
        self.rankings = mender.published
        self.last_observed = mender.last_observed

        rows = self.tracks["last_observed"] - self.first
        latest = self.observed[np.maximum(rows, 0), np.arange(len(rows))]
        self._last_values = np.where(rows < 0, np.nan, latest)
        self._conditions = np.zeros(len(self.names), np.int64)
        silence = self.stop - 1 - self.tracks["last_observed"]
        stuck = ledger.recovery.stuck(ledger.frame, window.observed)
        self._conditions[stuck] = CONDITIONS.index("stuck")
        self._conditions[self.tracks["gap_ticks"] > 0] = CONDITIONS.index("missing")
        self._conditions[silence > ledger.retire_ticks] = CONDITIONS.index("retired")
        self._window, self._moves = window, window.moves

    @property
    def is_intact(self) -> bool:
        # New series are appended, but one that leaves renumbers the archive.
        return self._window.moves == self._moves and len(self._window.names) >= len(self.names)

    def time(self, tick: int) -> str:
        return format_time(self.grid.time_ms(tick))

    def condition_counts(self) -> dict[Condition, int]:
        counts = np.bincount(self._conditions, minlength=len(CONDITIONS)).tolist()
        return dict(zip(CONDITIONS, counts, strict=True))

    def series(self) -> list[SeriesSummary]:
        last = self.tracks["last_observed"].tolist()
        spelled = {tick: None if tick == NEVER else self.time(tick) for tick in set(last)}
        conditions = [CONDITIONS[index] for index in self._conditions.tolist()]
        gap_ticks = self.tracks["gap_ticks"].tolist()
        fields = conditions, map(spelled.get, last), self._last_values.tolist(), gap_ticks
        return list(map(SeriesSummary, self.names, *fields))

    def open_gaps(self) -> list[OpenGap]:
        columns = np.flatnonzero(self.tracks["gap_ticks"])
        gaps = self.tracks[["gap_start", "gap_end", "gap_ticks", "gap_reason"]][columns].tolist()
        names, time = [self.names[column] for column in columns.tolist()], self.time
        return [
            OpenGap(self.network, name, time(start), time(end), ticks, Withheld(why).reason)
            for name, (start, end, ticks, why) in zip(names, gaps, strict=True)
        ]

    def withheld_gap_count(self) -> int:
        return int(((self.tracks["gap_ticks"] > 0) & (self.tracks["gap_reason"] > 0)).sum())

    def longest_outage_ms(self) -> int:
        """How far the network's last reading is past that of the series missing the longest.

        Unlike the length of a gap, this stands still while the whole network is silent.
        """
        last = self.tracks["last_observed"][self.tracks["gap_ticks"] > 0]
        return int(self.last_observed - last.min(initial=self.last_observed)) * self.grid.step_ms

    def rank_recent(self, settings: NetworkSettings) -> tuple[dict[str, Ranking], int]:
        """Rankings over as many of the last ticks as can be ranked quickly, and their number.

        They stand in for the published ones, which are not stored, after a restart.
        """
        series = max(len(self.names), 1)
        most = min(_RANKING_BUDGET // series**2, _MOST_COPIED_CELLS // series)
        most = min(most, settings.window_ticks(self.grid.step_ms))
        rows = self.observed[: self.last_observed + 1 - self.first][-most:].copy()
        circular = settings.kind == "direction"
        found = measure_window(rows, settings.bucket_width, circular, settings.min_overlap)
        ranked = zip(self.names, rankings(found, self.names, settings.top), strict=True)
        time = self.time(self.last_observed)
        by_name = {name: Ranking(self.network, name, time, *both, 0) for name, both in ranked}
        return by_name, len(rows)


class Snapshot:
    """Make it between two steps of the engine; it copies a few numbers for each series."""

    def __init__(self, network: Network) -> None:
        self.name, self.settings = network.name, network.settings
        self.counts, self.waiting = dict(network.counts), network.waiting
        mender = network.mender
        has_ticks = mender is not None and mender.window.observed.size > 0
        self.window = WindowView(self.name, mender) if mender and has_ticks else None
        self._version = _version(network)

    def is_current(self, network: Network) -> bool:
        return self._version == _version(network) and (not self.window or self.window.is_intact)


def _version(network: Network) -> tuple[object, ...]:
    revision = network.sequencer.feeder.outbox.revision
    return (revision, network.time_ms, network.waiting, network.settings, *network.counts.values())
