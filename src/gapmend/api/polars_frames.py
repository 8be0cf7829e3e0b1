"""A Polars frame goes the way of a Parquet file."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from gapmend.api.frames import READ_KEYS, UNTIMED_STEP_MS, Given
from gapmend.files import columns as roles
from gapmend.files import restoring
from gapmend.files.dataset import Dataset, read_dataset
from gapmend.files.options import ReadOptions
from gapmend.files.sheet import NoTableError, listed, typed_sheet
from gapmend.files.time_columns import find_time_columns
from gapmend.models.errors import GapmendError
from gapmend.models.settings import Settings

if TYPE_CHECKING:
    from gapmend.engine.filling import Filled

# Stands in for the time in a frame that has none.
_ROW_TIME = "\0time"


class PolarsGiven(Given):
    kind = "polars"

    def __init__(self, table: Any, settings: Settings, columns: Mapping[str, Any]) -> None:
        self._is_series = isinstance(table, pl.Series)
        frame: pl.DataFrame = table.to_frame() if self._is_series else table.lazy().collect()
        self._dtypes = frame.schema
        try:
            self.dataset = self._read(frame, settings, _read_options(columns))
        except GapmendError as error:
            raise GapmendError(_in_python(str(error))) from None
        self.networks = self.dataset.networks
        self.warnings = [_in_python(warning) for warning in self.dataset.warnings]
        for why in (roles.FLAG, roles.COUNTER, roles.IDENTIFIER, roles.POSITION):
            names = [name for name, reason in self.dataset.left_out.items() if reason == why]
            if gappy := [
                name
                for name in names
                if frame[name].cast(float, strict=False).fill_nan(None).has_nulls()
            ]:
                self.warnings.append(f"{listed(gappy)} left out as {why}; see `values`")

    def _read(self, frame: pl.DataFrame, settings: Settings, options: ReadOptions) -> Dataset:
        sheet = typed_sheet("the table", "table", frame, first_row=0)
        try:
            find_time_columns(sheet, options)
            self.is_timed = True
        except NoTableError:
            self.is_timed = False
            step_ms = settings.defaults.step_ms or UNTIMED_STEP_MS
            time = pl.Series(_ROW_TIME, np.arange(len(frame)) * step_ms).cast(pl.Datetime("ms"))
            sheet = replace(sheet, frame=sheet.frame.with_columns(time))
            options = replace(options, time=(_ROW_TIME,), timezone=None)
        dataset = read_dataset([sheet], options, settings)
        if not self.is_timed and len(dataset.shape.quantities) > 1:
            raise GapmendError("a long table needs a time column; name it with --time")
        return dataset

    def restored(self, filled: Mapping[str, "Filled"], flags: bool) -> restoring.Restored:
        restored = restoring.restore(self.dataset, filled, flags, keep_order=True)
        return replace(restored, columns=[name for name in restored.columns if name != _ROW_TIME])

    def restore(self, filled: Mapping[str, "Filled"], flags: bool = False) -> Any:
        frame = restoring.to_frame(self.dataset.shape, self.restored(filled, flags))
        frame = frame.cast(
            {
                n: t
                for n, t in self._dtypes.items()
                if t == pl.Categorical and n in self.dataset.shape.others
            }
        )
        return frame.to_series() if self._is_series and not flags else frame

    def report(self, filled: Mapping[str, "Filled"], live: bool = False) -> Any:
        report = pl.concat(restoring.report_parts(self.dataset, filled, live))
        if not self.is_timed:
            step_ms = next(iter(self.networks.values())).grid.step_ms
            report = report.with_columns(pl.col("time").dt.epoch("ms") // step_ms)
        return self.like(report)


def _read_options(columns: Mapping[str, Any]) -> ReadOptions:
    given = {key: value for key, value in columns.items() if value is not None}
    if unknown := given.keys() - READ_KEYS:
        raise GapmendError(f"unknown option `{unknown.pop()}`")
    for key in given.keys() & {"time", "series", "values", "ignore"}:
        names = given[key]
        given[key] = tuple(map(str, [names] if isinstance(names, str | int) else names))
    return ReadOptions(**given)


def _in_python(message: str) -> str:
    """The reader's messages name options as the command line spells them."""
    message = message.replace("--month-first", "`day_first=False`").replace("--value", "`values`")
    return re.sub(r"--([a-z][a-z-]+)", lambda flag: f"`{flag[1].replace('-', '_')}`", message)
