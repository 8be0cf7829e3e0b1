"""A window, cut down to what a chart can show."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from gapmend.engine.compiled import kernel
from gapmend.engine.mending.ledger import is_estimated
from gapmend.engine.mending.window import AWAITED, CHUNK, FINAL, PROVISIONAL, STATUS, WITHHELD
from gapmend.engine.recovery.method import Withheld
from gapmend.engine.views import WindowView
from gapmend.models.arrays import Bools, Codes, Floats, Ints

# A cell of the map. FILLED up to FILLED + 3 say what share was estimated, in quarters.
NOT_DUE, OBSERVED, FILLED, HELD_BACK = 0, 1, 2, 6
_NOT_DUE_STATE = WITHHELD + int(Withheld.NOT_DUE)


@dataclass(frozen=True)
class Map:
    """A row of digits for each series. Column `i` begins at `first_ms + i * column_ms`."""

    series: list[str]
    rows: list[str]
    first_ms: int
    column_ms: int


@dataclass(frozen=True)
class Trace:
    """Real ticks of one series, never averages. Thinning keeps extremes and the widest interval.

    `spacing_ms` is the most that two points lie apart where the series was due throughout.
    """

    series: str
    time_ms: Ints
    status: list[str]
    observed: Floats
    estimate: NDArray[np.float32]
    lower: NDArray[np.float32]
    upper: NDArray[np.float32]
    thinned: bool
    spacing_ms: int


@dataclass(frozen=True)
class PastGap:
    start: str
    end: str
    ticks: int
    status: Literal["open", "closed"]
    reason: str | None


def rows_between(view: WindowView, first_ms: int | None, last_ms: int | None) -> slice:
    """The window's rows from one instant to another, both included. None leaves an end open."""
    step_ms, origin_ms = view.grid.step_ms, view.grid.time_ms(view.first)
    length = view.stop - view.first
    start = 0 if first_ms is None else -((origin_ms - first_ms) // step_ms)
    stop = length if last_ms is None else (last_ms - origin_ms) // step_ms + 1
    start = min(max(start, 0), length)
    return slice(start, min(max(stop, start), length))


def status_map(view: WindowView, rows: slice, most_columns: int) -> Map:
    """A column shows the worst of its ticks: withheld, then filled, then observed."""
    length = rows.stop - rows.start
    width = max(-(-length // most_columns), 1)
    # Columns begin at fixed ticks, so that they keep their colour as the window moves on.
    lead = (view.first + rows.start) % width
    cells = np.zeros((-(-(length + lead) // width) if length else 0, len(view.names)), np.uint8)
    _mark(view.observed[rows], view.state[rows], view.periods, width, lead, cells)
    digits = (cells.T + ord("0")).tobytes().decode()
    size, first_ms = len(cells), view.grid.time_ms(view.first + rows.start - lead)
    lines = [digits[series * size : (series + 1) * size] for series in range(len(view.names))]
    return Map(view.names, lines, first_ms, width * view.grid.step_ms)


def warm_up() -> None:
    """Compile the map's kernel, or load it from disk, before anyone waits for it."""
    state = np.zeros((1, 1), np.uint8)
    _mark(np.zeros((1, 1)), state, np.ones(1, np.int64), 1, 0, state.copy())


@kernel
def _mark(
    observed: Floats, state: Codes, periods: Ints, width: int, lead: int, cells: Codes
) -> None:
    """Reads all of `state`, but of the eight times larger `observed` as little as it can."""
    count = state.shape[1]
    filled, withheld = np.empty(count, np.int32), np.empty(count, np.int32)
    for column in range(len(cells)):
        start, stop = max(column * width - lead, 0), min((column + 1) * width - lead, len(state))
        for series in range(count):
            filled[series] = withheld[series] = 0
        for row in range(start, stop):
            for series in range(count):
                status = state[row, series] & STATUS
                filled[series] += (status > 0) & (status < WITHHELD)
                withheld[series] += (status > WITHHELD) & (status != _NOT_DUE_STATE)
        for series in range(count):
            if withheld[series]:
                cells[column, series] = HELD_BACK
            elif filled[series]:
                quarters = (4 * filled[series] * periods[series] - 1) // (stop - start)
                cells[column, series] = FILLED + min(quarters, 3)
            else:
                for row in range(start, stop):
                    if not np.isnan(observed[row, series]):
                        cells[column, series] = OBSERVED
                        break


def trace(view: WindowView, column: int, rows: slice, points: int, estimates: bool = True) -> Trace:
    """At most `points` of a series' due ticks; without `estimates`, of its trusted readings."""
    observed, status = (
        (view.observed if estimates else view.usable)[rows, column].copy(),
        view.state[rows, column] & np.uint8(STATUS),
    )
    first = view.first + rows.start
    seen = ~np.isnan(observed)
    missing = _is_missing(status) & ~seen & estimates
    estimated = missing & is_estimated(status)
    value, lower, upper = _published(view, column, first, estimated)

    shown, width = np.flatnonzero(seen | missing), 1
    if thinned := len(shown) > points:
        width = -(-len(observed) // max(points // 4 - 1, 1))
        either = np.where(seen, observed, value)
        held_back = np.where(missing & ~estimated, 0.0, np.nan)
        scores = np.stack([either, -either, upper.astype(float) - lower, held_back])
        shown = _highest_of_each_bin(scores, width, first % width)

    labels = np.full(len(shown), "withheld", object)
    labels[status[shown] == PROVISIONAL] = "provisional"
    labels[status[shown] == FINAL] = "final"
    labels[seen[shown]] = "observed"
    labels[seen[shown] & np.isnan(view.usable[rows, column][shown])] = "doubted"
    spacing_ms = (int(view.periods[column]) + 2 * (width - 1)) * view.grid.step_ms
    return Trace(
        view.names[column],
        view.grid.times_ms(first + shown),
        labels.tolist(),
        observed[shown],
        value[shown],
        lower[shown],
        upper[shown],
        thinned,
        spacing_ms,
    )


def gaps_of(view: WindowView, column: int, most: int) -> list[PastGap]:
    """A series' latest gaps, as far as they lie in the window, the newest first."""
    status = view.state[:, column] & np.uint8(STATUS)
    missing = np.flatnonzero(_is_missing(status))
    readings = np.cumsum(~np.isnan(view.observed[:, column]))
    runs = np.split(missing, np.flatnonzero(np.diff(readings[missing]))[-most:] + 1)
    track = view.tracks[column]
    open_from = track["gap_start"] - view.first if track["gap_ticks"] else len(status)
    return [
        PastGap(
            view.time(view.first + int(run[0])),
            view.time(view.first + int(run[-1])),
            len(run),
            "open" if run[-1] >= open_from else "closed",
            Withheld(max(int(status[run].max()) - WITHHELD, 0)).reason,
        )
        for run in runs[::-1][:most]
        if len(run)
    ]


def _published(view: WindowView, column: int, first: int, estimated: Bools) -> NDArray[np.float32]:
    """[3, tick]: value, lower and upper edge. Only the chunks that hold any are searched."""
    figures = np.full((len(estimated), 3), np.nan, np.float32)
    rows = np.flatnonzero(estimated)
    for part in np.split(rows, np.flatnonzero(np.diff((first + rows) // CHUNK)) + 1):
        if len(part):
            found = view.archive.of_series(column, first + part[0], first + part[-1] + 1)
            figures[part] = found[part - part[0]]
    return figures.T


def _is_missing(status: Codes) -> Bools:
    missing: Bools = (status != 0) & (status != AWAITED) & (status != _NOT_DUE_STATE)
    return missing


def _highest_of_each_bin(scores: Floats, width: int, lead: int) -> Ints:
    """The rows, in order, at which any of the scores [score, row] peaks in a bin. NaN is none."""
    padding = (0, 0), (lead, -(scores.shape[1] + lead) % width)
    ranked = np.pad(np.where(np.isnan(scores), -np.inf, scores), padding, constant_values=-np.inf)
    bins = ranked.reshape(len(scores), -1, width)
    rows: Ints = bins.argmax(axis=2) + np.arange(bins.shape[1]) * width - lead
    return np.unique(rows[bins.max(axis=2) > -np.inf])
