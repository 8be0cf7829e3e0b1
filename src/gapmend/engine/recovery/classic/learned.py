"""All that a classic method keeps from one lesson to the next."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gapmend.engine.recovery.classic import bridge, intervals, kinds
from gapmend.engine.recovery.sampling import AGE_AFTER_A_JOIN
from gapmend.models.arrays import Floats, Ints

# The sorts of estimate, each with intervals of its own: from references, from a straight line,
# and no rain.
TIED, LINE, DRY = range(3)


@dataclass
class Learned:
    mean: Floats  # [channel, series]
    scale: Floats
    references: Ints  # [base, place]
    worth: Floats  # [base, place]: 1 / (1 - PCC²)
    model: Floats  # [channel, series, ...]; of one dimension before the first lesson
    bridge: Floats
    widths: Floats  # [sort, parameter]
    factor: Floats  # [series]: for the widths of tied estimates
    rain: Floats
    tick: Ints  # of the last lesson
    age: Ints  # in ticks, by then

    @classmethod
    def nothing(cls, channels: int, series_count: int) -> Self:
        return cls(
            mean=np.zeros((channels, series_count)),
            scale=np.ones((channels, series_count)),
            references=np.full((series_count, 1), -1),
            worth=np.ones((series_count, 1)),
            model=np.empty(0),
            bridge=np.array(bridge.UNFITTED),
            widths=np.array([intervals.UNFITTED] * 3),
            factor=np.ones(series_count),
            rain=np.array(kinds.UNFITTED_RAIN),
            tick=np.array(0),
            age=np.array(0),
        )

    def standardise(self, samples: Floats) -> None:
        """Take means and scales from [channel, row, series], and apply them to it in place.

        A series that does not vary in the sample borrows the others' scale.
        """
        for channel, sample in enumerate(samples):
            lowest, missing = np.fmin.reduce(sample), np.isnan(sample)
            lowest[np.isnan(lowest)] = np.nan_to_num(np.fmin.reduce(lowest))
            count = np.maximum(len(sample) - missing.sum(axis=0), 1)
            above = np.fmax(sample - lowest, 0)
            centre = above.sum(axis=0) / count
            variance = np.einsum("ij,ij->j", above, above) / count - centre * centre
            varies = variance > 0
            variance[~varies] = np.median(variance[varies]) if varies.any() else 1
            self.mean[channel], self.scale[channel] = lowest + centre, np.sqrt(variance)
            sample -= self.mean[channel]
            sample *= 1 / self.scale[channel]

    def reindex(self, old: Ints) -> None:
        joined = old < 0
        new = np.full(len(self.factor) + 1, -1)
        new[old[~joined]] = np.flatnonzero(~joined)

        def moved(array: NDArray[Any], axis: int, unknown: Any) -> NDArray[Any]:
            padding = [(0, int(other == axis)) for other in range(array.ndim)]
            return np.pad(array, padding, constant_values=unknown).take(old, axis)

        # Until the next lesson a new series is taken to be like the others.
        self.mean = moved(self.mean, 1, np.median(self.mean) if self.mean.size else 0)
        self.scale = moved(self.scale, 1, np.median(self.scale) if self.scale.size else 1)
        self.references = new[moved(self.references, 0, -1)]
        self.worth, self.factor = moved(self.worth, 0, 1), moved(self.factor, 0, 1)
        if self.model.ndim > 1:
            self.model = moved(self.model, 1, 0)
        if joined.any():
            self.age = np.array(min(self.age, AGE_AFTER_A_JOIN))
