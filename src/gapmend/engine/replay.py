"""Running a table through the streaming engine."""

from collections.abc import Iterator

import msgspec
import numpy as np

from gapmend.engine.grid import Grid
from gapmend.engine.mending.mender import Mender
from gapmend.engine.mending.window import positions
from gapmend.engine.network import Network
from gapmend.engine.ordering.sequencer import Sequencer
from gapmend.engine.output import Cells, Outbox, Output
from gapmend.engine.recovery.method import Estimates, Progress
from gapmend.engine.table import Table
from gapmend.models.arrays import Ints
from gapmend.models.errors import GapmendError
from gapmend.models.limits import MAX_SERIES
from gapmend.models.network_settings import NetworkSettings
from gapmend.models.readings import Readings
from gapmend.models.times import HOUR_MS, Span

_CELLS_AT_ONCE = 1 << 16


def table_readings(table: Table, start: int = 0, stop: int | None = None) -> Readings:
    """The observed cells of these rows, in time order."""
    values = table.values[start:stop]
    rows, series = np.nonzero(~np.isnan(values))
    time_ms = table.grid.times_ms(rows + start + table.first_tick)
    return Readings(table.names, series, time_ms, values[rows, series])


def fill_live(
    table: Table, settings: NetworkSettings, progress: Progress | None = None
) -> tuple[Ints, Ints, Estimates]:
    """The row, series and estimate of every cell that the stream answers as its tick closes."""
    if len(table.names) > MAX_SERIES:
        raise GapmendError(f"a live network holds at most {MAX_SERIES:,} series")
    found = [(np.zeros(0, np.int64), np.zeros(0, np.int64), Estimates.empty(0))]
    names: list[str] = []
    for output in _replay(table, settings, progress):
        for cells in output.parts:
            if isinstance(cells, Cells):
                if cells.names is not names:
                    names, columns = cells.names, positions([*cells.names, ""], table.names)
                cells.estimates.references[:] = columns[cells.estimates.references]
                rows = table.grid.ticks(cells.time_ms) - table.first_tick
                found.append((rows, columns[cells.series], cells.estimates))
    rows_found, series, estimates = zip(*found, strict=True)
    fields = (np.concatenate(x) for x in zip(*(vars(e).values() for e in estimates), strict=True))
    return np.concatenate(rows_found), np.concatenate(series), Estimates(*fields)


def _replay(table: Table, settings: NetworkSettings, progress: Progress | None) -> Iterator[Output]:
    step = Span(table.grid.step_ms)
    settings = msgspec.structs.replace(settings, step=step, publish_completed=False)
    sequencer = Sequencer(settings, Outbox("", 0, live_only=True))
    mender = sequencer.feeder.mender = Mender(
        settings, table.grid, table.first_tick, sequencer.feeder.outbox
    )
    ticks, rows_at_once = len(table.values), max(_CELLS_AT_ONCE // max(len(table.names), 1), 1)
    for start in range(0, ticks, rows_at_once):
        stop = min(start + rows_at_once, ticks)
        sequencer.admit(table_readings(table, start, stop), None)
        yield from sequencer.feeder.close_until(
            mender, table.grid.time_ms(table.first_tick + stop - 1)
        )
        if progress:
            progress(stop / ticks)


def warm_up(settings: NetworkSettings) -> None:
    """Compile, or load from disk, every kernel that a network with these settings needs."""
    keys = {key: getattr(settings, key) for key in ("method", "kind", "cd_rank")}
    network = Network(step="1h", window=200, **keys)
    hours = np.arange(300)[:, None]
    values = (3 + np.sin(hours / 4 + np.arange(4) / 5) + np.cos(hours * np.arange(1, 5)) / 9).round(
        2
    )
    values[40:44, 0] = values[280:290, 1] = np.nan
    values[200:260, 3] = 1.0
    table = Table(list("abcd"), values, Grid(HOUR_MS), 480_000)
    for _ in network.push(table_readings(table)):
        pass
    network.add("b", table.grid.time_ms(480_285), 3.0)
    network.flush()
    if mender := network.mender:
        mender.ledger.recovery.stuck(mender.ledger.frame, mender.window.observed)
