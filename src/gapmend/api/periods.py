"""The rows of a table that a ranking covers."""

import re
from dataclasses import dataclass, replace
from datetime import date
from difflib import get_close_matches
from typing import TYPE_CHECKING

import numpy as np

from gapmend.engine.cleaning import clean_table
from gapmend.engine.similarity.one_base import measure_base
from gapmend.engine.similarity.pairs import measure_window
from gapmend.engine.similarity.result import Similarities
from gapmend.engine.table import Table
from gapmend.models.arrays import Ints
from gapmend.models.errors import GapmendError
from gapmend.models.network_settings import NetworkSettings
from gapmend.models.times import DAY_MS, format_time, parse_time

if TYPE_CHECKING:
    from gapmend.files.dataset import Dataset
    from gapmend.files.zones import Zone

Moment = str | date | None


@dataclass(frozen=True)
class Period:
    """One network's usable readings over the ticks that were asked for."""

    network: str
    table: Table
    times_ms: Ints
    settings: NetworkSettings

    @classmethod
    def of(
        cls,
        network: str,
        table: Table,
        settings: NetworkSettings,
        dataset: "Dataset | None" = None,
        start: Moment = None,
        end: Moment = None,
    ) -> "Period":
        """`start` to `end`, both included, and of that the last `window` if one was set."""
        times_ms = dataset.shape.lanes[network].times_ms() if dataset else table.times_ms()
        zone = dataset.shape.style.zone if dataset else None
        first, stop = 0, len(times_ms)
        if start is not None:
            first = int(np.searchsorted(times_ms, _instant_ms(start, zone, is_end=False)))
        if end is not None:
            stop = int(np.searchsorted(times_ms, _instant_ms(end, zone, is_end=True), "right"))
        if first >= stop:
            raise GapmendError(
                f"no row lies in that period; the table runs from {format_time(int(times_ms[0]))} "
                f"to {format_time(int(times_ms[-1]))}"
            )
        # By identity, since a window that is set to the stream's default still counts as set.
        if settings.window is not NetworkSettings().window:
            first = max(first, stop - settings.window_ticks(table.grid.step_ms))
        rows = replace(table, values=table.values[first:stop], first_tick=table.first_tick + first)
        return cls(network, clean_table(rows, settings), times_ms[first:stop], settings)

    def measure(self, base: str | None = None, last_rows: int = 0) -> Similarities:
        """For all bases or for one, over all rows or the last so many."""
        values, settings = self.table.values[-last_rows:], self.settings
        how = settings.bucket_width, settings.kind == "direction", settings.min_overlap
        if base is None:
            found = measure_window(values, *how)
        else:
            found = measure_base(values, self.table.names.index(base), *how)
        if complaint := found.complaint(self.table.names):
            raise GapmendError(complaint)
        return found


def networks_with(networks: dict[str, Table], series: str | None) -> dict[str, Table]:
    """The networks that have this series, or all of them."""
    having = {name: t for name, t in networks.items() if series is None or series in t.names}
    if series is not None and not having:
        names = [name for table in networks.values() for name in table.names]
        nearest = get_close_matches(series, names, n=1, cutoff=0)[0]
        raise GapmendError(f"there is no series {series!r}; did you mean {nearest!r}?")
    return having


def _instant_ms(moment: str | date, zone: "Zone | None", is_end: bool) -> int:
    """A time without an offset is in the table's zone, and a date as an end includes its day."""
    if not isinstance(moment, str | date):
        raise GapmendError(f"{moment!r} is not a time; write it like 2025-01-01T00:10:00Z")
    text = moment.strip() if isinstance(moment, str) else moment.isoformat()
    has_clock = len(text) > len("2025-01-01")
    time_ms = np.array([parse_time(text) + (DAY_MS - 1 if is_end and not has_clock else 0)])
    if zone is not None and not (has_clock and re.search(r"Z|[-+]", text[10:])):
        wall_ms = time_ms
        for _ in range(2):  # the first guess may lie across a change of the clocks
            time_ms = time_ms + wall_ms - zone.wall_ms(time_ms)
    return int(time_ms[0])
