"""pandas, Polars and NumPy in, and the same kind out. Inputs are only ever read."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from gapmend.engine.grid import Grid
from gapmend.engine.table import Table
from gapmend.models.errors import GapmendError
from gapmend.models.limits import MAX_CELLS, MAX_SERIES
from gapmend.models.settings import DEFAULT_NETWORK, Settings
from gapmend.models.times import MINUTE_MS

if TYPE_CHECKING:
    import polars as pl

    from gapmend.engine.filling import Filled

READ_KEYS = (
    "time",
    "series",
    "values",
    "quantity",
    "ignore",
    "timezone",
    "time_format",
    "day_first",
    "drop_invalid",
)
# For rows without a time. A day of 144 ticks also repeats if the rows are hours or half hours.
UNTIMED_STEP_MS = 10 * MINUTE_MS


class Given(ABC):
    """A caller's table as networks, and the way back."""

    kind: str  # "pandas", "polars" or "numpy"
    networks: dict[str, Table]
    warnings: list[str]

    @abstractmethod
    def restore(self, filled: Mapping[str, "Filled"], flags: bool = False) -> Any:
        """The table with its estimates, in the caller's kind and shape."""

    @abstractmethod
    def report(self, filled: Mapping[str, "Filled"], live: bool = False) -> Any:
        """One row for each missing cell."""

    def like(self, columns: "Mapping[str, Any] | pl.DataFrame") -> Any:
        """A frame of the caller's kind. NumPy has none, so its callers get Polars."""
        import polars as pl

        return pl.DataFrame(columns if isinstance(columns, pl.DataFrame) else dict(columns))


def read_frame(table: Any, settings: Settings, **columns: Any) -> Given:
    """`columns` are the reading options in READ_KEYS."""
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if pandas and isinstance(table, pandas.DataFrame | pandas.Series):
        from gapmend.api.pandas_frames import PandasGiven

        return PandasGiven(table, settings, columns)
    if polars and isinstance(table, polars.DataFrame | polars.LazyFrame | polars.Series):
        from gapmend.api.polars_frames import PolarsGiven

        return PolarsGiven(table, settings, columns)
    if named := [key for key, value in columns.items() if value]:
        raise GapmendError(f"`{named[0]}` applies to data frames, not to an array")
    return ArrayGiven(table, settings)


class ArrayGiven(Given):
    """Time by series. A series is named by its position, and a time by its row."""

    kind = "numpy"

    def __init__(self, array: Any, settings: Settings) -> None:
        try:
            if isinstance(array, np.ma.MaskedArray):
                array = np.ma.filled(array.astype(np.result_type(array.dtype, np.float32)), np.nan)
            array = np.asarray(array)
            values = array.astype(np.float64, copy=False) if array.dtype.kind in "fiuO" else None
        except (TypeError, ValueError):
            values = None
        if values is None or values.ndim not in (1, 2) or not values.size:
            raise GapmendError(
                "expected a pandas or Polars frame, or an array of numbers that is time by series"
            )
        self._shape = values.shape
        self._dtype = array.dtype if array.dtype.kind == "f" else values.dtype
        values = values.reshape(len(values), -1)
        if values.shape[1] > MAX_SERIES or values.size > MAX_CELLS:
            raise GapmendError(
                f"{values.shape[1]:,} series of {len(values):,} ticks are past the limit of "
                f"{MAX_SERIES:,} series and {MAX_CELLS:,} cells; rows are ticks, columns are series"
            )
        names = [str(column) for column in range(values.shape[1])]
        grid = Grid(settings.defaults.step_ms or UNTIMED_STEP_MS)
        self.networks = {DEFAULT_NETWORK: Table(names, values, grid, 0)}
        self.warnings = []

    def restore(self, filled: Mapping[str, "Filled"], flags: bool = False) -> Any:
        if flags:
            raise GapmendError("an array has no place for flags; ask for the report instead")
        cells = filled[DEFAULT_NETWORK]
        values = self.networks[DEFAULT_NETWORK].values.astype(self._dtype)
        values[cells.rows, cells.series] = cells.estimates.value
        return values.reshape(self._shape)

    def report(self, filled: Mapping[str, "Filled"], live: bool = False) -> Any:
        import polars as pl

        from gapmend.files.restoring import report_rows

        table = self.networks[DEFAULT_NETWORK]
        rows = pl.Series(np.arange(len(table.values)))
        return pl.concat(
            report_rows(DEFAULT_NETWORK, table.names, rows, filled[DEFAULT_NETWORK], live)
        )
