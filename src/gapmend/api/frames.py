"""pandas, Polars and NumPy in, and the same kind out."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from gapmend.engine.grid import Grid
from gapmend.engine.table import Table
from gapmend.files.reader import read_table
from gapmend.models.settings import DEFAULT_NETWORK, Settings


@dataclass(frozen=True)
class Given:
    kind: str
    networks: dict[str, Table]
    warnings: list[str]

    def like(self, columns: Mapping[str, Any]) -> Any:
        frame = pl.DataFrame(dict(columns))
        return frame.to_pandas() if self.kind == "pandas" else frame


def read_frame(table: Any, settings: Settings) -> Given:
    if isinstance(table, np.ndarray):
        values = np.asarray(table, np.float64).reshape(len(table), -1)
        names = [str(column) for column in range(values.shape[1])]
        grid = Grid(settings.defaults.step_ms or 600_000)
        return Given("numpy", {DEFAULT_NETWORK: Table(names, values, grid, 0)}, [])
    if isinstance(table, pl.DataFrame):
        return Given("polars", read_table(table, settings).networks, [])
    return Given(
        "pandas", read_table(pl.from_pandas(table, include_index=True), settings).networks, []
    )
