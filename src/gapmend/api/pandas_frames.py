"""A pandas frame is read as a Polars one, column by column, so that pyarrow is not needed."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import polars as pl

from gapmend.api.polars_frames import PolarsGiven
from gapmend.files.dates import is_stamp
from gapmend.files.sheet import listed
from gapmend.files.vocabulary import is_time
from gapmend.models.errors import GapmendError
from gapmend.models.settings import Settings

if TYPE_CHECKING:
    from gapmend.engine.filling import Filled


class PandasGiven(PolarsGiven):
    kind = "pandas"

    def __init__(self, table: Any, settings: Settings, columns: Mapping[str, Any]) -> None:
        self._given = table
        self._frame = frame = table.to_frame() if isinstance(table, pd.Series) else table
        self._labels = {_name(label): label for label in frame.columns}
        if len(self._labels) < frame.shape[1]:
            names = [_name(label) for label in frame.columns]
            twice = [name for name in self._labels if names.count(name) > 1]
            raise GapmendError(f"the table has several columns named {listed(twice)}")
        self._columns = {name: frame.iloc[:, j] for j, name in enumerate(self._labels)}
        levels = self._index_levels(columns)
        self._levels = list(levels)
        self._columns = levels | self._columns
        converted = pl.DataFrame([_to_polars(name, cells) for name, cells in self._columns.items()])
        super().__init__(converted, settings, columns)

    def _index_levels(self, columns: Mapping[str, Any]) -> dict[str, Any]:
        """The index as columns, if it holds the time or the series rather than row labels."""
        index = self._frame.index
        named = index.name is not None and (
            is_time(str(index.name)) or index.name in (columns.get("time"), columns.get("series"))
        )
        dated = isinstance(index, pd.DatetimeIndex | pd.PeriodIndex) or (
            len(index) and not pd.api.types.is_numeric_dtype(index) and is_stamp(str(index[0]))
        )
        if not (named or dated or index.nlevels > 1):
            return {}
        levels = {}
        for level, label in enumerate(index.names):
            cells = index.get_level_values(level)
            name = (
                _name(label)
                if label is not None
                else "series"
                if index.nlevels > 1 and not is_stamp(str(cells[0]))
                else "time"
            )
            while name in self._labels or name in levels:
                name += "_"
            levels[name] = pd.Series(cells)
        return levels

    def restore(self, filled: Mapping[str, "Filled"], flags: bool = False) -> Any:
        restored, shape = self.restored(filled, flags), self.dataset.shape
        same_rows = np.array_equal(restored.rows, np.arange(len(self._frame)))
        same_times = same_rows and np.array_equal(restored.time_ms, shape.time_ms)
        times = {} if same_times else shape.style.write(restored.time_ms, as_text=False)
        columns = {}
        for name in restored.columns:
            given = self._columns.get(name)
            if name in restored.computed:
                columns[name] = _measurements(restored.computed[name], given)
            elif name in times:
                columns[name] = _times(times[name], given)
            else:
                rows = restored.taken_from.get(name, restored.rows)
                if shape.source_rows is not None:
                    rows = np.where(rows < 0, -1, shape.source_rows[rows])
                columns[name] = self._columns[name].array.take(rows, allow_fill=True)

        levels = [columns.pop(name) for name in self._levels]
        index = self._frame.index if same_times or (same_rows and not levels) else None
        if index is None and len(levels) == 1:
            index = pd.Index(levels[0], name=self._frame.index.name)
        elif index is None and levels:
            index = pd.MultiIndex.from_arrays(levels, names=self._frame.index.names)
        frame = pd.DataFrame(columns, index=index)
        if not flags:
            frame.columns = self._frame.columns
        frame.attrs = dict(self._given.attrs)
        if isinstance(self._given, pd.Series) and not flags:
            return frame.iloc[:, 0].rename(self._given.name)
        return frame

    def like(self, columns: Mapping[str, Any] | pl.DataFrame) -> Any:
        return pd.DataFrame({cells.name: _to_pandas(cells) for cells in super().like(columns)})


def _name(label: object) -> str:
    return "/".join(map(str, label)) if isinstance(label, tuple) else str(label)


def _to_polars(name: str, cells: Any) -> pl.Series:
    """Shares the memory of plain floats."""
    dtype = cells.dtype
    if isinstance(dtype, pd.PeriodDtype):
        return _to_polars(name, cells.dt.to_timestamp())
    if dtype.kind == "M" or (dtype == np.object_ and pd.api.types.infer_dtype(cells) == "datetime"):
        zone = getattr(pd.DatetimeIndex(cells[:1]), "tz", None)
        instants = pd.DatetimeIndex(pd.to_datetime(cells, utc=True)).tz_localize(None)
        stamps = pl.Series(name, instants.as_unit("us").to_numpy())
        key = str(getattr(zone, "key", getattr(zone, "zone", "UTC")))
        return stamps if zone is None else stamps.cast(pl.Datetime("us", key))
    if dtype.kind in "iu" and isinstance(dtype, np.dtype):
        return pl.Series(name, cells.to_numpy())
    if dtype.kind in "fiu":
        plain = dtype in (np.float64, np.float32)
        return pl.Series(
            name, cells.to_numpy() if plain else cells.to_numpy(float, na_value=np.nan)
        )
    codes, distinct = pd.factorize(cells if dtype != np.object_ else cells.astype("string"))
    words = pl.Series(name, [*map(str, distinct), None], dtype=pl.String)
    return words.gather(np.where(codes < 0, len(distinct), codes))


def _to_pandas(cells: pl.Series) -> Any:
    if isinstance(cells.dtype, pl.Datetime) and cells.dtype.time_zone:
        return pd.DatetimeIndex(cells.to_numpy(), tz="UTC").tz_convert(cells.dtype.time_zone)
    if isinstance(cells.dtype, pl.Enum):
        return pd.Categorical(cells.to_list(), categories=cells.dtype.categories.to_list())
    if cells.dtype.is_nested():
        return pd.Series(cells.to_list(), dtype=object).array
    return cells.to_numpy()


def _measurements(cells: pl.Series, given: Any) -> Any:
    """Integers become floats, since estimates are; a nullable column stays nullable."""
    values = _to_pandas(cells)
    if given is None or isinstance(given.dtype, np.dtype) or given.dtype.kind not in "fiu":
        return values
    return pd.array(values, dtype=given.dtype if given.dtype.kind == "f" else "Float64")


def _times(cells: pl.Series, given: Any) -> Any:
    times = pd.Series(_to_pandas(cells))
    if isinstance(given.dtype, pd.PeriodDtype):
        return times.dt.to_period(given.dtype.freq).array
    if given.dtype.kind == "M":
        return times.astype(given.dtype).array
    if given.dtype == np.object_ and pd.api.types.infer_dtype(given) == "date":
        return pd.to_datetime(times).dt.date.array
    return times.array
