"""Rows as the integer terms that the sums of all pairs are made of."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from gapmend.engine.compiled import kernel
from gapmend.engine.similarity.exact import product, scale, to_integer
from gapmend.models.arrays import Floats, Ints

Counts = NDArray[np.int32]
Words = NDArray[np.uint64]
# The words kept for a series: the sum of its integers, and the two words of their squares.
SUM, LOW, HIGH = 0, 1, 2
FULL_CIRCLE = 360.0


@dataclass(frozen=True)
class Coding:
    """How readings become integers. A direction has two channels: its cosine and its sine."""

    circular: bool
    unit: float

    @property
    def channels(self) -> int:
        return 2 if self.circular else 1

    def wrap(self, values: Floats) -> Floats:
        """Directions from 0 up to 360 degrees; anything else as it is."""
        # Twice, since a tiny negative angle rounds up to 360.
        return values % FULL_CIRCLE % FULL_CIRCLE if self.circular else values

    def scales(self, lowest: Floats, highest: Floats) -> Floats:
        """[series, 2]: the centre and gain for series with these extremes."""
        scales = np.empty((len(lowest), 2))
        if self.circular:
            scales[:] = 0.0, self.unit
        else:
            _scales(lowest, highest, self.unit, scales)
        return scales

    def step(self, scales: Floats) -> Floats:
        """What one integer step is worth. On the circle, a short chord is read as its arc."""
        return np.degrees(1 / scales[:, 1]) if self.circular else 1 / scales[:, 1]

    def integers(self, rows: Floats, scales: Floats) -> Ints:
        """[tick, channel, series], zero where missing."""
        if self.circular:
            angles = np.radians(rows)
            channels = np.stack([np.cos(angles), np.sin(angles)], axis=1)
        else:
            channels = np.require(rows, np.float64, "CW")[:, None]
        integers = np.empty(channels.shape, np.int64)
        _integers(channels, scales[:, 0].copy(), scales[:, 1].copy(), self.unit, integers)
        return integers


@dataclass(frozen=True)
class RunningTerms:
    """Sums from the first row up to each row, so that any run of rows costs one subtraction."""

    counts: Counts  # [tick + 1, series]
    words: Words  # [tick + 1, word * channel * series]

    @classmethod
    def of(cls, rows: Floats, integers: Ints, signs: Ints, unit: float) -> Self:
        """A row's sign is 1 if it enters the window and -1 if it leaves."""
        flat = integers.reshape(len(rows), -1)
        counts = np.empty((len(rows) + 1, rows.shape[1]), np.int32)
        words = np.empty((len(rows) + 1, 3 * flat.shape[1]), np.uint64)
        counts[0], words[0] = 0, 0
        _run(np.require(rows, np.float64, "CW"), flat, signs, unit, counts, words)
        return cls(counts, words)


def columns_of(window: Floats, chosen: Ints) -> Iterator[tuple[int, Floats]]:
    """Each chosen series with its readings. Neighbours share cache lines, so they go together."""
    for start in range(0, len(chosen), 8):
        group = chosen[start : start + 8]
        yield from zip(group.tolist(), window[:, group].T, strict=True)


@kernel
def _scales(lowest: Floats, highest: Floats, unit: float, scales: Floats) -> None:
    for series in range(len(scales)):
        scales[series, 0], scales[series, 1] = scale(lowest[series], highest[series], unit)


@kernel
def _integers(channels: Floats, centre: Floats, gain: Floats, unit: float, out: Ints) -> None:
    for tick in range(channels.shape[0]):
        for channel in range(channels.shape[1]):
            for series in range(channels.shape[2]):
                value = channels[tick, channel, series]
                out[tick, channel, series] = to_integer(value, centre[series], gain[series], unit)


@kernel
def _run(
    rows: Floats, integers: Ints, signs: Ints, unit: float, counts: Counts, words: Words
) -> None:
    size = integers.shape[1]
    for tick in range(len(rows)):
        sign = signs[tick]
        for series in range(rows.shape[1]):
            counts[tick + 1, series] = counts[tick, series] + sign * (rows[tick, series] < np.inf)
        sums, lows, highs = words[tick + 1], words[tick + 1, size:], words[tick + 1, 2 * size :]
        for column in range(size):
            x = integers[tick, column]
            sums[column] = np.uint64(sign * x)
            lows[column], highs[column] = product(sign * x, x, unit)
        for word in range(3 * size):
            sums[word] += words[tick, word]
