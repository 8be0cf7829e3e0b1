"""Filled networks, back in the shape of the user's table, and the report on each missing cell."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from gapmend.engine.filling import Filled
from gapmend.engine.recovery.method import Withheld
from gapmend.engine.table import Table
from gapmend.files.dataset import Dataset, Shape
from gapmend.files.networks import Lane
from gapmend.files.snapping import Snap
from gapmend.files.time_style import TimeStyle
from gapmend.models.arrays import Codes, Floats, Ints

FLAGS = pl.Enum(["observed", "estimated", "withheld"])
_OBSERVED, _ESTIMATED, _WITHHELD, _NOT_DUE = range(4)
_REPORT_ROWS_AT_ONCE = 200_000


@dataclass(frozen=True)
class Restored:
    """The rows of the filled table."""

    columns: list[str]  # in order, flags included
    time_ms: Ints
    computed: dict[str, pl.Series]  # measurements and their flags
    rows: Ints  # the row of the input that each stands for; -1 where there was none
    taken_from: dict[str, Ints]  # the same for each other column; a station's facts carry over


def restore(
    dataset: Dataset, filled: Mapping[str, Filled], flags: bool, keep_order: bool = False
) -> Restored:
    """Rows are sorted by time. With `keep_order`, only if rows had to be added or merged."""
    shape = dataset.shape
    times = {lane: lane.times_ms() for lane in set(shape.lanes.values())}
    axis = np.unique(np.concatenate(list(times.values())))
    on_axis = {lane: np.searchsorted(axis, time_ms) for lane, time_ms in times.items()}
    source = _source_rows(shape, on_axis, len(axis))
    present = source >= 0
    for name, cells in filled.items():
        groups = np.array(shape.placements[name].groups)
        for start in range(0, len(cells.rows), _REPORT_ROWS_AT_ONCE):
            some = slice(start, start + _REPORT_ROWS_AT_ONCE)
            at = on_axis[shape.lanes[name]][cells.rows[some]]
            present[at, groups[cells.series[some] % len(groups)]] = True

    # Stations that came one after another stay so.
    stacked = np.count_nonzero(np.diff(shape.group)) < 2 * len(shape.quantities) < len(shape.group)
    at, group = np.nonzero(present.T)[::-1] if stacked else np.nonzero(present)
    rows = source[at, group].astype(np.int64)
    if keep_order and np.array_equal(np.sort(rows), np.arange(len(shape.group))):
        order = np.argsort(rows)
        at, group, rows = at[order], group[order], rows[order]

    columns, computed = [], {}
    for column in shape.columns:
        columns.append(column)
        if measured := _measured_column(dataset, filled, column, on_axis, present.shape):
            values, states = measured[0][at, group], measured[1][at, group]
            dtype = pl.Float32 if shape.dtypes[column] == pl.Float32 else pl.Float64
            computed[column] = pl.Series(column, values, nan_to_null=True).cast(dtype)
            if flags:
                columns.append(_flag_name(column, [*shape.columns, *columns]))
                computed[columns[-1]] = flag_column(states)
    return Restored(columns, axis[at], computed, rows, _taken_from(shape, rows, group))


def to_frame(shape: Shape, restored: Restored, as_text: bool = False) -> pl.DataFrame:
    columns = restored.computed | shape.style.write(restored.time_ms, as_text)
    for name, rows in restored.taken_from.items():
        columns[name] = shape.others[name].gather(pl.Series(rows).replace(-1, None))
    return pl.DataFrame([columns[name].alias(name) for name in restored.columns])


def _source_rows(shape: Shape, on_axis: dict[Lane, Ints], length: int) -> Ints:
    """[time, group]: the row of the input that was snapped there, or -1."""
    width = len(shape.quantities)
    source = np.full((length, width), -1, np.int64)
    for lane, at in on_axis.items():
        ours = np.array([quantity == lane.quantity for quantity in shape.quantities])
        ticks = lane.timeline.grid.ticks(shape.time_ms) - lane.first_tick
        rows = np.flatnonzero(ours[shape.group] & (ticks >= 0) & (ticks < lane.tick_count))
        snap = Snap(
            lane.timeline.grid, lane.first_tick, width, shape.group[rows], shape.time_ms[rows]
        )
        rows = rows[snap.standing_rows()]
        source[at[ticks[rows]], shape.group[rows]] = rows
    return source


def _measured_column(
    dataset: Dataset,
    filled: Mapping[str, Filled],
    column: str,
    on_axis: dict[Lane, Ints],
    size: tuple[int, ...],
) -> tuple[Floats, Codes] | None:
    """[time, group]: a column's values and what each is. None if it is no measurement."""
    places = {n: place for n, place in dataset.shape.placements.items() if column in place.columns}
    if not places:
        return None
    values, states = np.full(size, np.nan), np.full(size, _NOT_DUE, np.uint8)
    for name, place in places.items():
        at = on_axis[dataset.shape.lanes[name]]
        for position, group in enumerate(place.groups):
            series = position + place.columns.index(column)
            found = filled_series(dataset.networks[name], filled[name], series)
            values[at, group], states[at, group] = found
    return values, states


def filled_series(table: Table, filled: Filled, series: int) -> tuple[Floats, Codes]:
    """One series with its estimates, and what each value is."""
    values = table.values[:, series].copy()
    states = np.where(np.isnan(values), _NOT_DUE, _OBSERVED).astype(np.uint8)
    ends = np.array([series, series + 1], filled.series.dtype)
    cells = slice(*np.searchsorted(filled.series, ends))
    estimates = filled.estimates.value[cells]
    values[filled.rows[cells]] = estimates
    states[filled.rows[cells]] = np.where(np.isnan(estimates), _WITHHELD, _ESTIMATED)
    values[np.isinf(values)] = np.nan
    return values, states


def flag_column(states: Codes) -> pl.Series:
    return pl.Series([*FLAGS.categories, None], dtype=FLAGS).gather(states)


def _flag_name(column: str, taken: list[str]) -> str:
    name = f"{column}_flag"
    return _flag_name(name, taken) if name in taken else name


def _taken_from(shape: Shape, rows: Ints, group: Ints) -> dict[str, Ints]:
    example = np.zeros(len(shape.quantities), np.int64)
    example[shape.group] = np.arange(len(shape.group))
    carried = np.where(rows < 0, example[group], rows)

    def is_constant(name: str) -> bool:
        column = shape.others[name]
        if name in shape.marks or column.dtype == pl.Object or not (rows < 0).any():
            return False
        return bool(column.eq_missing(column.gather(example[shape.group])).all())

    return {
        name: carried if name in shape.keys or is_constant(name) else rows
        for name in shape.others.columns
    }


def report_parts(
    dataset: Dataset, filled: Mapping[str, Filled], live: bool, as_text: bool = False
) -> Iterator[pl.DataFrame]:
    """One row for each missing cell, in pieces, so that a long report never fills the memory."""
    style: TimeStyle = dataset.shape.style
    times = [dataset.shape.lanes[name].times_ms() for name in filled]
    stamps = style.stamps(np.concatenate(times), as_text)
    starts = np.cumsum([0, *map(len, times)])
    for (name, cells), start, time_ms in zip(filled.items(), starts, times, strict=False):
        own = stamps.slice(start, len(time_ms))
        yield from report_rows(name, dataset.networks[name].names, own, cells, live)


def report_rows(
    network: str, names: list[str], stamps: pl.Series, filled: Filled, live: bool
) -> Iterator[pl.DataFrame]:
    series_names = pl.Series(names, dtype=pl.String)
    reasons = pl.Series([code.reason for code in Withheld], dtype=pl.String)
    for start in range(0, max(len(filled.rows), 1), _REPORT_ROWS_AT_ONCE):
        some = slice(start, start + _REPORT_ROWS_AT_ONCE)
        estimates = filled.estimates
        numbers = {edge: getattr(estimates, edge)[some] for edge in ("value", "lower", "upper")}
        frame = pl.DataFrame(numbers, nan_to_null=True)
        status = pl.when(pl.col("value").is_null()).then(pl.lit("withheld"))
        yield frame.with_columns(
            network=pl.lit(network),
            series=series_names.gather(filled.series[some]),
            time=stamps.gather(filled.rows[some]),
            status=status.otherwise(pl.lit("provisional" if live else "final")),
            method=pl.lit(filled.method),
            references=_reference_lists(estimates.references[some], names),
            reason=reasons.gather(estimates.withheld[some]),
        ).select("network", "series", "time", *numbers, "status", "method", "references", "reason")


def _reference_lists(references: np.ndarray, names: list[str]) -> pl.Series:
    """The cells of one gap mostly share their references, so each run is spelled out once."""
    begins = np.ones(len(references), np.bool_)
    begins[1:] = (references[1:] != references[:-1]).any(axis=1)
    lists = [[names[i] for i in row if i >= 0] for row in references[begins].tolist()]
    return pl.Series(lists, dtype=pl.List(pl.String)).gather(np.cumsum(begins) - 1)
