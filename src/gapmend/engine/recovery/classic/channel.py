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
        """[row, series]. Here and below, an index under 0 gives NaN."""
        return self.references(rows, np.zeros(len(rows), np.int64), series[None])

    def cells(self, rows: Ints, series: Ints) -> Floats:
        return self.references(rows, np.arange(len(rows)), series.reshape(-1, 1))[:, 0]

    def references(self, rows: Ints, bases: Ints, references: Ints) -> Floats:
        """[row, place]: at each row, the references of its base."""
        taken = np.empty((len(rows), references.shape[1]))
        scaling = int(self.wave), self.mean, 1 / self.scale
        _gather(self.values, *scaling, rows, bases, np.ascontiguousarray(references), taken)
        return taken


@kernel
def _gather(
    values: Floats,
    wave: int,
    mean: Floats,
    gain: Floats,
    rows: Ints,
    bases: Ints,
    references: Ints,
    taken: Floats,
) -> None:
    for i in range(len(rows)):
        row, base = rows[i], bases[i]
        for place in range(references.shape[1]):
            series = references[base, place]
            if row < 0 or series < 0:
                taken[i, place] = np.nan
                continue
            value = values[row, series]
            if wave:
                angle = np.radians(value)
                value = np.sin(angle) if wave == Wave.SINE else np.cos(angle)
            taken[i, place] = (value - mean[series]) * gain[series]
