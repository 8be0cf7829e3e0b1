"""Hide readings that are known, fill them, and measure how far off each method is."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec
import numpy as np
from numpy.typing import NDArray

from gapmend.engine.cleaning import clean_table
from gapmend.engine.filling import fill_table, screen_table
from gapmend.engine.recovery.method import Estimates, Progress
from gapmend.engine.recovery.recovery import Recovery
from gapmend.engine.table import Table
from gapmend.models.arrays import Bools, Floats, Ints
from gapmend.models.errors import GapmendError
from gapmend.models.network_settings import Kind, MethodName, NetworkSettings

# Shortest and longest hidden block of each class, in ticks.
GAP_CLASSES = ((1, 6), (7, 48), (49, 336))
# Of each series, for each class. More would leave the methods less than they really have.
_HIDDEN_SHARE = 0.03


@dataclass(frozen=True)
class Score:
    """One method over all hidden readings, over those of one gap length, or of one series.

    Errors and widths are in the data's units, and None if nothing was estimated.
    """

    method: str
    gap_ticks: str | None
    series: str | None
    hidden: int
    withheld: int
    mae: float | None
    rmse: float | None
    coverage: float | None  # the share of readings inside their 90% interval
    width: float | None  # of that interval, on average


def backtest(
    table: Table,
    settings: NetworkSettings,
    methods: Sequence[MethodName],
    live: bool = False,
    seed: int = 0,
    progress: Progress | None = None,
) -> list[Score]:
    """Every method gets the same blocks. With `live` they lie in the second half."""
    table = clean_table(table, settings)
    observed = table.values
    # A spike or a stuck sensor is no truth to measure against.
    frame, _ = screen_table(table, Recovery(settings, table.grid.step_ms, len(table.names)))
    classes = hide_blocks(~np.isnan(frame.values), len(observed) // 2 * live, seed)
    del frame
    series, rows = np.nonzero(classes)
    if not len(rows):
        raise GapmendError("too few readings to hide any; a backtest needs about 30 in a series")
    masked = replace(table, values=np.where(classes.T, np.nan, observed))
    truth, lengths = observed[rows, series], classes[series, rows]
    groups: list[tuple[str | None, str | None, Bools | slice]] = [(None, None, slice(None))]
    for number, (shortest, longest) in enumerate(GAP_CLASSES, 1):
        groups.append((f"{shortest}-{longest}", None, lengths == number))
    bounds = series.searchsorted(np.arange(len(table.names) + 1))
    groups += [(None, name, slice(*bounds[i : i + 2])) for i, name in enumerate(table.names)]

    scores = []
    for done, method in enumerate(methods):

        def advance(share: float, done: int = done) -> None:
            if progress:
                progress((done + share) / len(methods))

        chosen = msgspec.structs.replace(settings, method=method)
        estimates = _estimate(masked, chosen, live, rows, series, advance)
        scores += [
            Score(method, gap_ticks, name, *_measure(estimates[cells], truth[cells], settings.kind))
            for gap_ticks, name, cells in groups
            if len(truth[cells])
        ]
    return scores


def hide_blocks(known: Bools, first_row: int, seed: int) -> NDArray[np.int8]:
    """[series, tick]: the class of each hidden reading, counted from 1, and 0 for the others.

    A block has a reading on either side that stays, so it never joins another gap's end.
    """
    random = np.random.default_rng(seed)
    classes = np.zeros(known.shape[::-1], np.int8)
    for series, own in enumerate(classes):
        readings = np.flatnonzero(known[first_row:, series]) + first_row
        if len(readings) < 15:
            continue
        span = readings[-1] - readings[0]
        for number, (shortest, longest) in reversed(list(enumerate(GAP_CLASSES, 1))):
            longest = min(longest, span // 6)
            if longest < shortest:
                continue
            # Rounded by chance, so that a short table still gets a long block in some series.
            count = int(2 * _HIDDEN_SHARE * span / (shortest + longest) + random.random())
            count = max(count, number == 1)
            starts = random.integers(1, len(readings) - 1, count)
            stops = readings.searchsorted(
                readings[starts] + random.integers(shortest, longest + 1, count)
            )
            for start, stop in zip(starts.tolist(), stops.tolist(), strict=True):
                if stop == len(readings) or own[readings[start - 1 : stop + 1]].any():
                    continue
                # Next to a real gap, a short block would be part of a long one.
                before, first, last, after = readings[[start - 1, start, stop - 1, stop]]
                if max(first - before, after - last) <= 2 * span / len(readings):
                    own[readings[start:stop]] = number
    return classes


def _estimate(
    table: Table, settings: NetworkSettings, live: bool, rows: Ints, series: Ints, tell: Progress
) -> Estimates:
    filled = fill_table(table, settings, live, tell)
    ticks = len(table.values)
    cells = np.append(filled.series * ticks + filled.rows, table.values.size)
    place = cells.searchsorted(series * ticks + rows)
    found = cells[place] == series * ticks + rows
    estimates = Estimates.empty(len(rows))
    estimates[found] = filled.estimates[place[found]]
    return estimates


def _measure(
    estimates: Estimates, truth: Floats, kind: Kind
) -> tuple[int, int, float | None, float | None, float | None, float | None]:
    hidden, given = len(truth), ~np.isnan(estimates.value)
    if not given.any():
        return hidden, hidden, None, None, None, None
    estimates, truth = estimates[given], truth[given]
    miss, width = estimates.value - truth, estimates.upper - estimates.lower
    above_lower = truth - estimates.lower
    if kind == "direction":
        miss, width, above_lower = (miss + 180) % 360 - 180, width % 360, above_lower % 360
    return (
        hidden,
        hidden - len(truth),
        float(np.abs(miss).mean()),
        float(np.sqrt((miss * miss).mean())),
        float(((above_lower >= 0) & (above_lower <= width)).mean()),
        float(width.mean()),
    )
