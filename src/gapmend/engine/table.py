"""A whole network on its grid, as files and data frames give it."""

from dataclasses import dataclass

import numpy as np

from gapmend.engine.grid import Grid
from gapmend.models.arrays import Floats, Ints


@dataclass(frozen=True)
class Table:
    """Row `i` is tick `first_tick + i`. Values may be read-only, and are never written to."""

    names: list[str]
    values: Floats  # [tick, series]; NaN where missing
    grid: Grid
    first_tick: int

    def times_ms(self) -> Ints:
        return self.grid.times_ms(self.first_tick + np.arange(len(self.values)))
