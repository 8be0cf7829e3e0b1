"""How a method reads the window: standardised, and a direction as its sine or its cosine."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from gapmend.engine.compiled import kernel
from gapmend.models.arrays import Floats, Ints


class Wave(IntEnum):
    PLAIN = 0
    SINE = 1
    COSINE = 2


@dataclass(frozen=True)
class Channel:
    values: Floats  # [tick, series]
    wave: Wave
    mean: Floats  # [series]
    scale: Floats

    def take(self, rows: Ints, series: Ints) -> Floats:
        """[row, column], for `series` [column] or [row, column]. An index below 0 gives NaN."""
        series = np.atleast_2d(np.ascontiguousarray(series))
        taken = np.empty((len(rows), series.shape[1]))
        _gather(self.values, int(self.wave), self.mean, self.scale, rows, series, taken)
        return taken

    def cells(self, rows: Ints, series: Ints) -> Floats:
        return self.take(rows, series[:, None])[:, 0]


@kernel
def _gather(
    values: Floats, wave: int, mean: Floats, scale: Floats, rows: Ints, series: Ints, taken: Floats
) -> None:
    for i in range(len(rows)):
        for j in range(series.shape[1]):
            column = series[min(i, len(series) - 1), j]
            value = values[rows[i], column] if rows[i] >= 0 and column >= 0 else np.nan
            if wave:
                angle = np.radians(value)
                value = np.sin(angle) if wave == Wave.SINE else np.cos(angle)
            taken[i, j] = (value - mean[column]) / scale[column]
