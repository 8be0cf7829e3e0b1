"""Station files in, networks out."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from gapmend.engine.grid import infer_grid, winners
from gapmend.engine.table import Table
from gapmend.files.options import ReadOptions
from gapmend.models.errors import GapmendError
from gapmend.models.readings import Readings
from gapmend.models.settings import DEFAULT_NETWORK, Settings


@dataclass(frozen=True)
class Dataset:
    networks: dict[str, Table]
    readings: dict[str, Readings]
    summary: str
    warnings: list[str]


def read_files(
    paths: Sequence[Path | str], options: ReadOptions, settings: Settings, readings: bool = False
) -> Dataset:
    frames = [
        pl.read_parquet(path)
        if str(path).endswith(".parquet")
        else pl.read_csv(path, try_parse_dates=True, infer_schema_length=None)
        for path in paths
    ]
    return read_table(pl.concat(frames, how="diagonal_relaxed"), settings)


def read_table(frame: pl.DataFrame, settings: Settings) -> Dataset:
    time = next(name for name, dtype in frame.schema.items() if dtype.is_temporal())
    if "series" not in frame.columns:
        frame = frame.unpivot(index=time, variable_name="series")
    names = frame["series"].unique(maintain_order=True).to_list()
    series = frame["series"].cast(pl.Enum(names)).to_physical().to_numpy().astype(np.int64)
    time_ms = frame[time].dt.epoch("ms").to_numpy()
    value = frame["value"].cast(pl.Float64).to_numpy()
    grid = infer_grid(series, time_ms, settings.defaults.step_ms)
    if grid is None:
        raise GapmendError("no series has two stamps")
    ticks = grid.ticks(time_ms)
    first = int(ticks.min())
    values = np.full((int(ticks.max()) - first + 1, len(names)), np.nan)
    wins = winners(ticks * len(names) + series, time_ms - grid.times_ms(ticks))
    values[ticks[wins] - first, series[wins]] = value[wins]
    order = np.argsort(time_ms, kind="stable")
    order = order[~np.isnan(value[order])]
    return Dataset(
        {DEFAULT_NETWORK: Table(names, values, grid, first)},
        {DEFAULT_NETWORK: Readings(names, series[order], time_ms[order], value[order])},
        f"{len(names)} series",
        [],
    )
