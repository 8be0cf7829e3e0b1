"""Writing times the way a table had them: the same columns, type and zone."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from gapmend.files.time_columns import TimeColumn
from gapmend.files.zones import Zone
from gapmend.models.arrays import Ints
from gapmend.models.times import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS

_PARTS = {"day of year": "ordinal_day"}


@dataclass(frozen=True)
class TimeStyle:
    columns: list[TimeColumn]
    zone: Zone
    states_zone: bool  # or else the stamps show the wall clock alone
    typed: bool

    def write(self, time_ms: Ints, as_text: bool) -> dict[str, pl.Series]:
        """The time columns. Stamps from a text file become real times unless `as_text`."""
        return {column.name: self._write(column, time_ms, as_text) for column in self.columns}

    def stamps(self, time_ms: Ints, as_text: bool) -> pl.Series:
        """The time as one column, however many the table used."""
        if len(self.columns) == 1 and self.columns[0].role in ("stamp", "epoch"):
            return self._write(self.columns[0], time_ms, as_text)
        return replace(self, typed=False)._write(
            TimeColumn("", "stamp", pl.String()), time_ms, as_text
        )

    def _write(self, column: TimeColumn, time_ms: Ints, as_text: bool) -> pl.Series:
        if column.role == "epoch":
            return _epochs(column, time_ms, self.typed)
        wall_ms = self.zone.wall_ms(time_ms)
        wall = pl.Series(wall_ms).cast(pl.Datetime("ms"))
        if column.role not in ("stamp", "date", "clock"):
            part: pl.Series = getattr(wall.dt, _PARTS.get(column.role, column.role))()
            return part.cast(column.dtype if self.typed else pl.Int64)
        as_text |= self.typed and column.dtype == pl.String
        if column.role == "date":
            dates = wall.dt.date()
            return dates.cast(pl.String) if as_text else dates.cast(_own(column, pl.Date()))
        if column.role == "clock":
            if column.unit_ms == HOUR_MS and not (wall_ms % HOUR_MS).any():
                return wall.dt.hour().cast(column.dtype if self.typed else pl.Int64)
            if column.dtype == pl.Time and not as_text:
                return wall.dt.time()
            return wall.dt.to_string("%H:%M:%S%.f") + self._offsets(wall_ms - time_ms, column)
        whole_days = not self.states_zone and not (wall_ms % DAY_MS).any()
        if as_text:
            text = wall.dt.to_string(_iso_format(column, wall_ms, whole_days))
            return text + self._offsets(wall_ms - time_ms, column)
        if whole_days and (column.dtype == pl.Date or column.iso_format == "%Y-%m-%d"):
            return wall.dt.date()
        if self.states_zone:
            instants = pl.Series(time_ms).cast(pl.Datetime("ms", "UTC"))
            return instants.cast(_own(column, pl.Datetime("us", "UTC")))
        return wall.cast(column.dtype if column.dtype == pl.Datetime else pl.Datetime("us"))

    def _offsets(self, offset_ms: Ints, column: TimeColumn) -> pl.Series | str:
        if not self.states_zone:
            return ""
        if not offset_ms.any() and (column.iso_format or "Z").endswith("Z"):
            return "Z"
        minutes = pl.Series(offset_ms // MINUTE_MS)
        spelled = {
            m: f"{'-' if m < 0 else '+'}{abs(m) // 60:02}:{abs(m) % 60:02}"
            for m in minutes.unique()
        }
        return minutes.replace_strict(spelled, return_dtype=pl.String)


def _own(column: TimeColumn, otherwise: pl.DataType) -> pl.DataType:
    return column.dtype if column.dtype.is_temporal() else otherwise


def _iso_format(column: TimeColumn, wall_ms: Ints, whole_days: bool) -> str:
    """The user's own, unless it is too coarse for these times."""
    own = (column.iso_format or "").removesuffix("Z")
    if whole_days and "%H" not in own:
        return "%Y-%m-%d"
    resolution_ms = 1 if "%.f" in own else SECOND_MS if "%S" in own else MINUTE_MS
    if "%H" in own and not (wall_ms % resolution_ms).any():
        return own.replace("%.f", "%.3f")
    return "%Y-%m-%dT%H:%M:%S%.f"


def _epochs(column: TimeColumn, time_ms: Ints, typed: bool) -> pl.Series:
    if column.unit_ms < 1:
        counts = pl.Series(time_ms * round(1 / column.unit_ms))
    elif np.any(time_ms % round(column.unit_ms)):
        return pl.Series(time_ms / column.unit_ms)
    else:
        counts = pl.Series(time_ms // round(column.unit_ms))
    return counts.cast(column.dtype) if typed else counts
