"""Fill a whole table: with hindsight, or as the stream would have."""

from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from gapmend.engine.cadence import due_cells
from gapmend.engine.cleaning import clean_table
from gapmend.engine.compiled import kernel
from gapmend.engine.recovery.method import Blocks, Estimates, Frame, Progress, Withheld
from gapmend.engine.recovery.recovery import Recovery
from gapmend.engine.similarity.pairs import measure_window
from gapmend.engine.similarity.result import Similarities
from gapmend.engine.table import Table
from gapmend.models.arrays import Bools, Codes, Ints
from gapmend.models.network_settings import NetworkSettings

_NAMES_IN_A_WARNING = 10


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
    table, step_ms = clean_table(table, settings), table.grid.step_ms
    reported = np.ascontiguousarray(~np.isnan(table.values).T)
    missing = np.ascontiguousarray(due_cells(table.values).T & ~reported)
    gaps, verdicts = _gaps(missing, reported, settings, step_ms)
    recovery = Recovery(settings, step_ms, len(table.names))
    frame, stuck_readings = screen_table(table, recovery)
    warnings = _warnings(table.names, np.count_nonzero(reported, axis=1), stuck_readings)

    with threadpool_limits(1):
        if live:
            estimates = _as_published(table, settings, gaps, progress)
        else:
            found = _with_hindsight(frame, recovery, settings, gaps[verdicts == 0], progress)
            del frame, recovery  # a large table has no room for them beside two sets of estimates
            estimates = _among_withheld(found, np.repeat(verdicts, gaps.lengths))
            del found
    rows, series = gaps.cells()
    if not (due := missing[series, rows]).all():
        rows, series, estimates = rows[due], series[due], estimates[due]
    progress(1)
    return Filled(rows, series, estimates, settings.method, warnings)


def screen_table(table: Table, recovery: Recovery) -> tuple[Frame, Ints]:
    """The readings that can be trusted, and how many of each series' are stuck."""
    observed = np.require(table.values, np.float64, ["C", "W"])
    frame = Frame(np.empty_like(observed), table.first_tick, table.grid.step_ms)
    recovery.rescreen(frame, observed, depth=len(observed))
    return frame, recovery.stuck_readings(frame, observed)


def _with_hindsight(
    frame: Frame, recovery: Recovery, settings: NetworkSettings, gaps: Blocks, progress: Progress
) -> Estimates:
    def rank() -> Similarities:
        circular = settings.kind == "direction"
        return measure_window(frame.values, settings.bucket_width, circular, settings.min_overlap)

    return recovery.fill(frame, rank, gaps, progress) if len(gaps) else Estimates.empty(0)


def _among_withheld(found: Estimates, verdicts: Codes) -> Estimates:
    if not verdicts.any():
        return found
    estimates = Estimates.empty(len(verdicts))
    estimates.withheld[:] = verdicts
    estimates[verdicts == Withheld.NO] = found
    return estimates


def _gaps(
    missing: Bools, reported: Bools, settings: NetworkSettings, step_ms: int
) -> tuple[Blocks, Codes]:
    """Each gap from its first to its last missing tick, and any reason to leave it empty.

    Both masks are [series, tick].
    """
    most = np.count_nonzero(missing[:, 1:] > missing[:, :-1]) + len(missing)
    found = np.empty((5, most), np.int64)
    series, start, stop, before, after = found[:, : _find_gaps(missing, reported, found)]
    # The gap of a slow series lasts until the next tick at which it is due.
    ticks = np.where(before >= 0, stop - 1 - before, after - start)
    verdicts = np.full(len(ticks), Withheld.NO, np.uint8)
    if settings.max_gap is not None:
        verdicts[ticks > settings.max_gap.ticks(step_ms)] = Withheld.TOO_LONG
    at_an_end = (before < 0) | (after < 0)
    verdicts[at_an_end & (ticks > settings.retire_after.ticks(step_ms))] = Withheld.RETIRED
    verdicts[(before < 0) & (after < 0)] = Withheld.NO_READINGS
    return Blocks(series, start, stop), verdicts


@kernel
def _find_gaps(missing: Bools, reported: Bools, found: Ints) -> int:
    """Write each gap's series, start, stop, and the rows of the readings around it or -1."""
    count = 0
    for series in range(len(missing)):
        before, is_open = -1, False
        for row in range(missing.shape[1]):
            if reported[series, row]:
                if is_open:
                    found[4, count - 1] = row
                before, is_open = row, False
            elif missing[series, row]:
                if not is_open:
                    found[0, count], found[1, count] = series, row
                    found[3, count], found[4, count] = before, -1
                    count, is_open = count + 1, True
                found[2, count - 1] = row + 1
    return count


def _as_published(
    table: Table, settings: NetworkSettings, gaps: Blocks, progress: Progress
) -> Estimates:
    """What the stream publishes for the gaps' cells, and for the others why it does not."""
    from gapmend.engine.replay import fill_live

    if not len(gaps):
        return Estimates.empty(0)
    live_rows, live_series, published = fill_live(table, settings, progress)
    rows, series = gaps.cells()
    estimates = Estimates.empty(len(rows), Withheld.NOT_DUE)
    elapsed = rows - np.repeat(gaps.start, gaps.lengths) + 1
    if settings.max_gap is not None:
        estimates.withheld[elapsed > settings.max_gap.ticks(table.grid.step_ms)] = Withheld.TOO_LONG
    retired = elapsed > settings.retire_after.ticks(table.grid.step_ms)
    estimates.withheld[retired] = Withheld.RETIRED
    started = np.logical_or.accumulate(~np.isnan(table.values))
    estimates.withheld[~started[rows, series]] = Withheld.NO_READINGS

    cells, wanted = series * len(table.values) + rows, live_series * len(table.values) + live_rows
    place = cells.searchsorted(wanted).clip(max=len(cells) - 1)
    in_a_gap = cells[place] == wanted
    estimates[place[in_a_gap]] = published[in_a_gap]
    return estimates


def _warnings(names: list[str], readings: Ints, stuck_readings: Ints) -> list[str]:
    findings = {
        "no readings, so left empty": [names[series] for series in np.flatnonzero(readings == 0)],
        "stuck at one value; kept, but not used for estimates": [
            f"{names[series]} ({stuck_readings[series]:,} readings)"
            for series in np.flatnonzero(stuck_readings)
        ],
    }
    warnings = []
    for finding, entries in findings.items():
        if entries:
            more = len(entries) - _NAMES_IN_A_WARNING
            listed = ", ".join(entries[:_NAMES_IN_A_WARNING])
            warnings.append(f"{finding}: {listed}" + (f" and {more:,} more" if more > 0 else ""))
    return warnings
