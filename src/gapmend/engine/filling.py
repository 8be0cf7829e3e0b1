"""Fill a whole table: with hindsight, or as the stream would have."""

from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from gapmend.engine.cadence import due_cells
from gapmend.engine.cleaning import clean_table
from gapmend.engine.recovery.method import Blocks, Estimates, Frame, Progress, Withheld
from gapmend.engine.recovery.recovery import Recovery
from gapmend.engine.similarity.pairs import measure_window
from gapmend.engine.table import Table
from gapmend.models.arrays import Bools, Floats, Ints
from gapmend.models.network_settings import NetworkSettings


@dataclass(frozen=True)
class Filled:
    """One entry for each cell that was due and had no usable reading, by series and then row."""

    rows: Ints
    series: Ints
    estimates: Estimates
    method: str
    warnings: list[str]


def fill_table(
    table: Table, settings: NetworkSettings, live: bool = False, progress: Progress | None = None
) -> Filled:
    progress = progress or (lambda share: None)
    table = clean_table(table, settings)
    values = np.ascontiguousarray(table.values)
    missing = np.isnan(values) & due_cells(values)
    series, rows = (np.ascontiguousarray(index) for index in np.nonzero(missing.T))
    with threadpool_limits(1):
        if live:
            from gapmend.engine.replay import fill_live

            live_rows, live_series, published = fill_live(table, settings, progress)
            estimates = Estimates.empty(len(rows), Withheld.NO_READINGS)
            asked = missing[live_rows, live_series]
            keys = live_series[asked] * len(values) + live_rows[asked]
            estimates[np.searchsorted(series * len(values) + rows, keys)] = published[asked]
        else:
            estimates = _with_hindsight(table, values, missing, settings, progress)
    return Filled(rows, series, estimates, settings.method, [])


def _with_hindsight(
    table: Table, values: Floats, missing: Bools, settings: NetworkSettings, progress: Progress
) -> Estimates:
    edges = np.diff(missing.T.astype(np.int8), axis=1, prepend=0, append=0)
    series, start = (np.ascontiguousarray(index) for index in np.nonzero(edges == 1))
    blocks = Blocks(series, start, np.nonzero(edges == -1)[1].copy())
    frame = Frame(values, table.first_tick, table.grid.step_ms)
    circular = settings.kind == "direction"
    return Recovery(settings, frame.step_ms, len(table.names)).fill(
        frame,
        lambda: measure_window(values, settings.bucket_width, circular, settings.min_overlap),
        blocks,
        progress,
    )
